"""Selections of what is not plain numbers, and region references."""

import math

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import h5fast
from support.oracle import Pair

SHAPE = (9, 30, 5)
NUMBERS = np.arange(math.prod(SHAPE)).reshape(SHAPE)
FIXED = NUMBERS.astype("S4")
EXPECTED = {
    "fixed": FIXED,
    "virtual": FIXED,
    "variable": FIXED.astype(object),
    "array": np.stack([NUMBERS, -NUMBERS], -1),
}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    path = tmp_path_factory.mktemp("selections") / "selections.h5"
    with h5py.File(path, "w") as f:
        f.create_dataset("fixed", data=FIXED, chunks=(2, 7, 3), compression="gzip")
        f.create_dataset("variable", data=EXPECTED["variable"], dtype=h5py.string_dtype())
        f.create_dataset("array", SHAPE, "(2,)i8")[...] = EXPECTED["array"]
        layout = h5py.VirtualLayout(SHAPE, "S4")
        layout[...] = h5py.VirtualSource(".", "fixed", SHAPE)
        f.create_virtual_dataset("virtual", layout)
        f["numbers"] = NUMBERS
        f["scalar"] = 1.5
        f["scalar"].attrs["all"] = f["scalar"].regionref[...]
        for dataset in (f["numbers"], f["variable"]):
            space = dataset.id.get_space()
            space.select_hyperslab((0, 0, 0), (1, 2, 2))
            space.select_hyperslab((0, 1, 1), (1, 2, 3), op=h5py.h5s.SELECT_OR)
            bent = h5py.h5r.create(dataset.id, b".", h5py.h5r.DATASET_REGION, space)
            space.select_elements([(8, 0, 0), (0, 29, 4), (3, 3, 3)])
            unsorted = h5py.h5r.create(dataset.id, b".", h5py.h5r.DATASET_REGION, space)
            keys = np.s_[..., 1, 2:2, ::4, [1, 2, 7], NUMBERS % 97 == 0, (1, 2, 3)]
            regions = [bent, unsorted, *(dataset.regionref[key] for key in keys)]
            dataset.attrs["regions"] = np.array(regions, h5py.regionref_dtype)
    with Pair(path) as opened:
        yield opened


@st.composite
def keys(draw):
    key = [draw(st.slices(n) | st.integers(-n, n - 1)) for n in SHAPE]
    if draw(st.booleans()):
        axis = draw(st.integers(0, 2))
        n = SHAPE[axis]
        indices = st.lists(st.integers(-n, n - 1), max_size=4)
        key[axis] = draw(
            indices.map(lambda listed: np.array(listed, int))
            | indices.map(lambda listed: np.array([listed, listed[::-1]], int))
            | indices.map(lambda listed: np.isin(np.arange(n), listed))
        )
    return tuple(key)


def select(array, key):
    """NumPy's indexing, with an index array's axes left in its place."""
    for axis in reversed(range(len(key))):
        array = array[(*[slice(None)] * axis, key[axis], ...)]
    return array


@settings(max_examples=150, derandomize=True, deadline=None)
@given(key=keys())
def test_selections_match_numpy(pair, key):
    for name, array in EXPECTED.items():
        expected = select(array, key)
        np.testing.assert_array_equal(
            np.asarray(pair.ours[name][key], array.dtype), expected, strict=True
        )


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("every", [2, 97, 10_000])
def test_masks_over_the_whole_shape(pair, name, every):
    mask = NUMBERS % every == every - 1
    np.testing.assert_array_equal(pair.ours[name][mask], EXPECTED[name][mask], strict=True)


@pytest.mark.parametrize("name", ["numbers", "fixed", "variable"])
def test_multi_block_slices(pair, name):
    pair.agree(f"f['{name}'][h5.MultiBlockSlice(1, 3, 2, 2), h5.MultiBlockSlice(0, 20, 2, 3), 1]")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(key=keys())
def test_read_direct_fills_only_the_selection(pair, key):
    dest, expected = np.full(SHAPE, -1.0), np.full(NUMBERS.size, -1.0)
    pair.ours["numbers"].read_direct(dest, key, key)
    chosen = select(NUMBERS, key)
    expected[chosen] = chosen
    np.testing.assert_array_equal(dest.ravel(), expected)


@pytest.mark.parametrize("name", ["numbers", "variable"])
def test_region_references(pair, name):
    pair.run(f"d = f['{name}']; regions = d.attrs['regions']")
    pair.agree("[(f[r], d[r], d.regionref.shape(r), d.regionref.selection(r)) for r in regions]")
    pair.both_raise("f['fixed'][regions[0]]", ValueError)
    pair.both_raise("d[h5.RegionReference()]", ValueError)


def test_a_region_of_a_scalar(pair):
    pair.agree("f['scalar'][f['scalar'].attrs['all']]")


def test_a_region_beyond_a_shrunk_dataset_is_refused(tmp_path):
    with h5py.File(tmp_path / "shrunk.h5", "w") as f:
        x = f.create_dataset("x", data=np.arange(10), chunks=(2,))
        f.attrs["region"] = x.regionref[6:]
        x.resize((7,))
    with h5fast.File(tmp_path / "shrunk.h5") as f, pytest.raises(h5fast.FormatError):
        f["x"][f.attrs["region"]]
