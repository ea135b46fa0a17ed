"""Handles on one file share a descriptor and what was parsed, and nothing that could go stale."""

import os
import time

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import h5fast
from support.isolation import read_calls, run_python


def write(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)
    return path


def descriptors_on(path):
    links = (os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd"))
    return sum(link == str(path.resolve()) for link in links)


def test_one_descriptor_lasts_until_the_last_handle_closes(tmp_path):
    path = write(tmp_path / "a.h5", x=[1, 2])
    files = [h5fast.File(path, mmap=number % 2) for number in range(50)]
    in_memory = h5fast.File(path, driver="core")
    assert descriptors_on(path) == 1
    for file in files:
        assert_array_equal(file["x"], [1, 2])
        file.close()
    assert descriptors_on(path) == 0
    assert_array_equal(in_memory["x"], [1, 2])


def test_a_new_open_sees_a_rewrite_that_kept_size_and_time(tmp_path):
    path = write(tmp_path / "a.h5", x=[1, 2])
    before = path.stat()
    with h5fast.File(path) as old:
        assert list(old) == ["x"]
        path.write_bytes(write(tmp_path / "b.h5", y=[3, 4]).read_bytes())
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert path.stat().st_size == before.st_size
        assert_array_equal(h5fast.load(path)["y"], [3, 4])


@pytest.mark.slow
def test_a_second_handle_parses_nothing_again_once_the_file_has_settled(tmp_path):
    path = write(tmp_path / "a.h5", **{f"d{number}": np.ones(2000) for number in range(200)})
    time.sleep(2.1)
    files, reads = [], []
    for options in {}, {}, {"detect_changes": False}:
        start = read_calls()
        files.append(h5fast.File(path, **options))
        assert {dataset.shape for dataset in files[-1].values()} == {(2000,)}
        reads.append(read_calls() - start)
    assert reads[1] < reads[0] / 5 < reads[2]


@pytest.mark.slow
def test_two_handles_in_one_batch_keep_their_datasets_apart(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=[1, 2], compression="gzip")
        file.create_dataset("y", data=[3, 4], compression="gzip")
    time.sleep(2.1)
    with h5fast.File(tmp_path / "a.h5") as one, h5fast.File(tmp_path / "a.h5") as other:
        assert_array_equal(h5fast.read_batch([one["x"], other["y"]]), [[1, 2], [3, 4]])


@pytest.mark.slow
def test_all_open_files_are_under_one_budget(tmp_path):
    """Each header lies in a page of its own, so 40 files have 160 MiB of pages."""
    image = write(tmp_path / "0.h5", **{f"d{number}": np.ones(512) for number in range(1000)})
    for number in range(1, 40):
        (tmp_path / f"{number}.h5").write_bytes(image.read_bytes())
    code = """
        import pathlib, sys, h5fast
        from support.isolation import resident_bytes
        start, files = resident_bytes(), list(map(h5fast.File, pathlib.Path(sys.argv[1]).iterdir()))
        for file in files:
            file.visit(lambda name: None)
        print(resident_bytes() - start >> 20)
    """
    assert 30 < int(run_python(code, tmp_path)) < 100


def test_a_fast_read_does_not_wait_for_libhdf5(tmp_path):
    """Another thread is stuck in libhdf5, under its lock, on a plugin folder that is a pipe."""
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=np.arange(9), chunks=(2,)).attrs["unit"] = "m"
        unknown = file.create_dataset(
            "y", (1,), "f4", chunks=(1,), compression=40123, allow_unknown_filter=True
        )
        unknown.id.write_direct_chunk((0,), b"abcd")
    os.mkfifo(tmp_path / "libplugin.so")
    code = """
        import os, sys, threading, h5fast
        path, pipe = (os.path.join(sys.argv[1], name) for name in ("a.h5", "libplugin.so"))
        threading.Thread(target=h5fast.read, args=(path, "y"), daemon=True).start()
        with open(pipe, "wb"):  # returns once libhdf5 has opened the other end
            with h5fast.File(path) as file:
                print(list(file), file["x"][7], file["x"].attrs["unit"], flush=True)
            os._exit(0)
    """
    assert run_python(code, tmp_path, HDF5_PLUGIN_PATH=str(tmp_path)) == "['x', 'y'] 7 m"


@pytest.mark.slow
def test_objects_kept_for_names_are_under_one_limit(tmp_path):
    """Without it, these 150,000 would take about 140 MiB."""
    write(tmp_path / "x.h5", **{f"d{number}": [number] for number in range(1000)})
    code = """
        import sys, h5fast
        from support.isolation import resident_bytes
        start, files = resident_bytes(), [h5fast.File(sys.argv[1], "r") for _ in range(150)]
        for file in files:
            for number in 2 * list(range(1000)):
                assert file[f"d{number}"][0] == number
        print(resident_bytes() - start >> 20)
    """
    assert int(run_python(code, tmp_path / "x.h5")) < 110
