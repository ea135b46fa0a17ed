"""Virtual datasets equal h5py's, and raise where libhdf5 would fill in silence."""

import os
import shutil
import zlib

import h5py
import numpy as np
import pytest
from h5py import h5d, h5p, h5s, h5t

import h5fast
from support.isolation import read_calls, run_python

UNLIMITED = h5s.UNLIMITED


def write_source(path, values, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=values, **options)
    os.utime(path, (1, 1))


def write_rows(folder, count, **options):
    """One source file for each row, and a last row that is not mapped."""
    layout = h5py.VirtualLayout((count + 1, 4), "i8")
    for row in range(count):
        write_source(folder / f"{row}.h5", np.arange(4) + row * 4, **options)
        layout[row] = h5py.VirtualSource(f"{row}.h5", "x", (4,))
    with h5py.File(folder / "f.h5", "w") as file:
        file.create_virtual_dataset("x", layout, fillvalue=-1)
    return folder / "f.h5"


def space(shape, limit=None, **hyperslab):
    result = h5s.create_simple(shape, limit)
    if hyperslab:
        result.select_hyperslab(**hyperslab)
    return result


def write_mappings(path, extent, mappings):
    plist = h5p.create(h5p.DATASET_CREATE)
    plist.set_fill_value(np.array(-1))
    for part, file_name, name, source_part in mappings:
        plist.set_virtual(part, file_name.encode(), name.encode(), source_part)
    with h5py.File(path, "a") as file:
        h5d.create(file.id, b"x", h5t.NATIVE_INT64, extent, dcpl=plist)
    return path


def endless(start, stride, block, width=2, column=0):
    return space(
        (0, 2),
        (UNLIMITED, 2),
        start=(start, column),
        stride=(stride, 1),
        count=(UNLIMITED, 1),
        block=(block, width),
    )


def assert_as_h5py(path, *keys):
    with h5py.File(path) as theirs, h5fast.File(path) as ours:
        assert ours["x"].shape == theirs["x"].shape
        for key in (*keys, ...):
            np.testing.assert_array_equal(ours["x"][key], theirs["x"][key])


def test_rows_and_an_unmapped_part(tmp_path):
    assert_as_h5py(write_rows(tmp_path, 3, compression="lzf"), 3, (1, 2), np.s_[::2, 1:])


def test_a_scalar(tmp_path):
    write_source(tmp_path / "0.h5", 5)
    scalar = h5s.create(h5s.SCALAR)
    assert_as_h5py(write_mappings(tmp_path / "f.h5", scalar, [(scalar, "0.h5", "x", scalar)]))


def remove_the_dataset(path):
    h5py.File(path, "w").close()


def shrink_the_dataset(path):
    write_source(path, [1, 2])


@pytest.mark.parametrize("lose", [os.remove, remove_the_dataset, shrink_the_dataset])
def test_a_missing_source_is_an_error_only_where_it_is_read(tmp_path, lose):
    path = write_rows(tmp_path, 3)
    lose(tmp_path / "1.h5")
    with h5fast.File(path) as file:
        assert file["x"][0].tolist() == [0, 1, 2, 3]
        assert file["x"][2:, 0].tolist() == [8, -1]
        for key in (..., 1, [0, 1]):
            with pytest.raises(h5fast.ExternalDataError, match="f.h5: /x: .*1.h5"):
                file["x"][key]


def test_a_source_that_is_too_small_for_its_hyperslab(tmp_path):
    write_source(tmp_path / "0.h5", np.arange(6))
    mapping = (space((4,)), "0.h5", "x", space((8,), start=(4,), count=(4,)))
    with h5fast.File(write_mappings(tmp_path / "f.h5", space((4,)), [mapping])) as file:
        assert file["x"][:2].tolist() == [4, 5]
        with pytest.raises(h5fast.ExternalDataError, match=r"\(6,\)"):
            file["x"][...]


def test_a_source_that_is_not_hdf5(tmp_path):
    path = write_rows(tmp_path, 2)
    (tmp_path / "1.h5").write_text("<html></html>")
    with pytest.raises(h5fast.FormatError, match="1.h5.*HTML"):
        h5fast.read(path, "x")


def test_a_source_chunk_of_the_wrong_size(tmp_path):
    path = write_rows(tmp_path, 1, chunks=(2,), compression="gzip")
    with h5py.File(tmp_path / "0.h5", "a") as file:
        file["x"].id.write_direct_chunk((2,), zlib.compress(b"short"))
    with h5fast.File(path) as file:
        assert file["x"][0, :2].tolist() == [0, 1]
        with pytest.raises(h5fast.FormatError, match="chunk"):
            file["x"][...]


@pytest.mark.parametrize("accident", ["truncated", "copied over", "renamed over"])
def test_a_source_that_changes_while_open(tmp_path, accident):
    path = write_rows(tmp_path, 2)
    with h5fast.File(path) as file:
        data = file["x"]
        assert data[1, 0] == 4
        if accident == "truncated":
            os.truncate(tmp_path / "1.h5", 100)
        else:
            move = shutil.copyfile if accident == "copied over" else os.replace
            move(tmp_path / "0.h5", tmp_path / "1.h5")
        with pytest.raises(h5fast.FileChangedError, match="1.h5"):
            data[1, 0]


@pytest.mark.parametrize("file_name", [".", "f.h5"])
@pytest.mark.parametrize("unlimited", [False, True])
def test_a_dataset_that_is_its_own_source(tmp_path, file_name, unlimited):
    part = endless(0, 1, 1) if unlimited else space((4,))
    path = write_mappings(tmp_path / "f.h5", part, [(part, file_name, "x", part)])
    with pytest.raises(h5fast.FormatError, match="its own source"):
        h5fast.read(path, "x")


def test_a_chain_of_sources_has_a_limit(tmp_path):
    write_source(tmp_path / "0.h5", np.arange(4))
    for level in range(1, 18):
        mapping = (space((4,)), f"{level - 1}.h5", "x", space((4,)))
        write_mappings(tmp_path / f"{level}.h5", space((4,)), [mapping])
    assert_as_h5py(tmp_path / "16.h5")
    with pytest.raises(h5fast.FormatError, match="nested"):
        h5fast.read(tmp_path / "17.h5", "x")


def test_interleaved_sources_that_grow(tmp_path):
    growing = {"maxshape": (None, 2), "chunks": (2, 2), "compression": "gzip"}
    write_source(tmp_path / "a.h5", np.arange(14).reshape(7, 2), **growing)
    write_source(tmp_path / "100%.h5", -np.arange(4).reshape(2, 2), **growing)
    whole = space((0, 2), (UNLIMITED, 2), start=(0, 0), count=(1, 1), block=(UNLIMITED, 2))
    mappings = [(endless(0, 3, 2), "a.h5", "x", whole), (endless(2, 3, 1), "100%%.h5", "x", whole)]
    path = write_mappings(tmp_path / "f.h5", endless(0, 1, 1), mappings)
    assert_as_h5py(path, 8, 9, np.s_[1:6], np.s_[:, 1])
    os.remove(tmp_path / "100%.h5")
    assert h5fast.read(path, "x", 3).tolist() == [4, 5]
    with pytest.raises(h5fast.ExternalDataError, match="100%.h5"):
        h5fast.read(path, "x")


@pytest.mark.parametrize("folder", ["", "{}/", "/moved/"])
def test_numbered_sources(tmp_path, folder):
    for column in "ab":
        for block in range(12):
            write_source(tmp_path / f"{column}{block}.h5", np.arange(3) + block * ord(column))
    mappings = [
        (endless(0, 4, 3, 1, index), f"{folder.format(tmp_path)}{column}%b.h5", "x", space((3,)))
        for index, column in enumerate("ab")
    ]
    path = write_mappings(tmp_path / "f.h5", endless(0, 1, 1), mappings)
    assert_as_h5py(path, 3, 45, np.s_[6:21, 1])
    os.remove(tmp_path / "b5.h5")
    with h5fast.File(path) as file:
        assert file["x"][:20].shape == (20, 2)
        assert file["x"][:, 0].shape == (47,)
        for key in (..., 20, 44):
            with pytest.raises(h5fast.ExternalDataError, match="b5.h5"):
                file["x"][key]


def test_numbered_datasets_in_the_same_file(tmp_path):
    with h5py.File(tmp_path / "f.h5", "w") as file:
        for block in range(3):
            file[f"frame{block}"] = [block, -block]
    mapping = (endless(0, 1, 1), ".", "frame%b", space((2,)))
    assert_as_h5py(write_mappings(tmp_path / "f.h5", endless(0, 1, 1), [mapping]), 1)


def test_numbered_sources_outside_the_folder(tmp_path, watch_opens):
    write_source(tmp_path / "0.h5", [1, 2])
    (tmp_path / "model").mkdir()
    mapping = (endless(0, 1, 1), "../%b.h5", "x", space((2,)))
    path = write_mappings(tmp_path / "model" / "f.h5", endless(0, 1, 1), [mapping])
    was_opened = watch_opens(tmp_path / "0.h5")
    with pytest.raises(h5fast.ExternalDataError, match="0.h5"):
        h5fast.read(path, "x")
    assert not was_opened()
    assert h5fast.read(path, "x", external="any").tolist() == [[1, 2]]


def test_a_series_that_would_never_end(tmp_path):
    write_source(tmp_path / "0.h5", [1, 2])
    mapping = (endless(0, 1, 1), "/moved%b/0.h5", "x", space((2,)))
    with pytest.raises(h5fast.ExternalDataError, match="numbered"):
        h5fast.read(write_mappings(tmp_path / "f.h5", endless(0, 1, 1), [mapping]), "x")


def test_more_sources_than_descriptors(tmp_path):
    code = """
        import resource, sys, numpy as np, h5fast
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
        data = h5fast.File(sys.argv[1])["x"]
        for _ in range(2):
            print((data[:-1].ravel() == np.arange(1200)).all())
    """
    assert run_python(code, write_rows(tmp_path, 300)).split() == ["True", "True"]


def test_sources_are_vetted_once_and_only_when_touched(tmp_path, watch_opens):
    path = write_rows(tmp_path, 50)
    was_opened = watch_opens(tmp_path / "30.h5")
    with h5fast.File(path) as file:
        data = file["x"]
        data[:20]
        calls = read_calls()
        data[:20]
        assert read_calls() - calls < 2 * 20
    assert not was_opened()


@pytest.mark.slow
def test_memory_levels_off_over_many_compressed_sources(tmp_path):
    count, length = 200, 4 << 20
    write_source(tmp_path / "0.h5", np.ones(length, "u1"), chunks=(length,), compression=1)
    layout = h5py.VirtualLayout((count, length), "u1")
    for row in range(count):
        os.link(tmp_path / "0.h5", tmp_path / f"row{row}.h5")
        layout[row] = h5py.VirtualSource(f"row{row}.h5", "x", (length,))
    with h5py.File(tmp_path / "f.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    code = """
        import sys, h5fast
        from support.isolation import peak_bytes
        data = h5fast.File(sys.argv[1])["x"]
        assert all(data[row, 7] == 1 for row in range(len(data)))
        print(peak_bytes())
    """
    assert int(run_python(code, tmp_path / "f.h5")) < count * length / 2


@pytest.mark.parametrize(
    ("link", "named"),
    [
        (h5py.ExternalLink("gone.h5", "/x"), "'gone.h5'"),
        (h5py.ExternalLink("0.h5", "/gone"), "0.h5:/ has no 'gone'"),
        (h5py.SoftLink("/gone"), "has no 'gone'"),
        (h5py.SoftLink("/"), "/link: it is not a dataset"),
    ],
)
def test_what_is_missing_behind_a_link_is_named(tmp_path, accelerate, link, named):
    write_source(tmp_path / "0.h5", [1])
    path = write_mappings(tmp_path / "f.h5", space((1,)), [(space((1,)), ".", "link", space((1,)))])
    with h5py.File(path, "a") as file:
        file["link"] = link
    with pytest.raises(h5fast.ExternalDataError, match=f"/x: .*virtual source.*{named}"):
        h5fast.read(path, "x", accelerate=accelerate)
