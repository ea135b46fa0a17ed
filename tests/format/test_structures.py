"""Each structure of the format reads through the parser as it does in h5py."""

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import h5fast
from format import structures
from h5fast._native._calls import configuration
from support.oracle import describe

WRITERS = [
    structures.write_links,
    structures.write_attributes,
    structures.write_values,
    structures.write_references,
    structures.write_chunk_indexes,
]
# libhdf5 cannot read back its own references or unlimited axes from a file with narrow fields.
NARROW_WRITERS = WRITERS[:3]


def contents(library, path, **options):
    def of(obj):
        found = {"attributes": [(name, describe(value, f)) for name, value in obj.attrs.items()]}
        if isinstance(obj, library.Group):
            found["links"] = [(name, name in obj) for name in obj if name != "external"]
        elif isinstance(obj, library.Dataset) and not obj.external:
            found["layout"] = obj.shape, obj.maxshape, obj.chunks
            found["values"] = describe(obj[()], f)
        return found

    with library.File(path, "r", **options) as f:
        names = ["/"]
        f.visit(names.append)
        return {name: of(f[name]) for name in names}


def check(folder, write, libver, *arguments, **options):
    path = folder / "a.h5"
    with structures.create(path, libver, **options) as f:
        write(f, *arguments)
    expected = contents(h5py, path)
    assert contents(h5fast, path) == expected
    if libver != "latest" or configuration()["hdf5"] >= (2,):  # an older one cannot read it
        assert contents(h5fast, path, accelerate=False) == expected


@pytest.mark.parametrize("libver", structures.LIBVERS)
@pytest.mark.parametrize("write", WRITERS)
def test_every_version(tmp_path, write, libver):
    check(tmp_path, write, libver)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("write", WRITERS)
def test_shared_messages_behind_a_user_block(tmp_path, write, libver):
    check(tmp_path, write, libver, shared_messages=True, user_block=1024)


@pytest.mark.parametrize("sizes", [(4, 4), (4, 8), (8, 4)])
@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("write", NARROW_WRITERS)
def test_narrow_offsets_and_lengths(tmp_path, write, libver, sizes):
    check(tmp_path, write, libver, sizes=sizes)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("write", "count", "libver"),
    [
        # Groups that track their order are dense in any version, so one version has both kinds.
        (structures.write_links, 27_000, "earliest"),
        (structures.write_attributes, 1_500, "earliest"),
        (structures.write_attributes, 1_500, "latest"),
    ],
)
def test_the_deepest_levels(tmp_path, write, count, libver):
    check(tmp_path, write, libver, count)


@pytest.mark.parametrize("libver", ["earliest", "v110", "latest"])
def test_the_deepest_chunk_indexes(tmp_path, libver):
    """libhdf5 is slow over unwritten chunks, so it reads only those beside the written ones."""
    with structures.create(path := tmp_path / "a.h5", libver) as f:
        spans = structures.write_many_chunks(f, 150_000)
    expected = np.zeros((150_000, 1), "i4")
    for start, stop in spans:
        expected[start:stop, 0] = np.arange(start, stop)
    with h5fast.File(path) as fast, h5fast.File(path, accelerate=False) as general:
        assert len(fast) == 6
        for name, dataset in fast.items():
            np.testing.assert_array_equal(dataset[()], expected, strict=True)
            if libver != "latest" or configuration()["hdf5"] >= (2,):
                for rows in (slice(max(start - 100, 0), stop + 100) for start, stop in spans):
                    np.testing.assert_array_equal(general[name][rows], expected[rows], strict=True)


@settings(max_examples=10)
@given(st.sampled_from(WRITERS[:2]), st.sampled_from(structures.LIBVERS), st.integers(10, 200))
def test_any_number_of_names(tmp_path, write, libver, count):
    check(tmp_path, write, libver, count)
