"""Short reads that share a system call, where Linux lets them."""

import fcntl
import os
import platform
import re
import shutil
import tempfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import h5fast
from support.isolation import open_descriptors, run_python

VALUES = np.random.default_rng(0).integers(0, 30000, (6000, 700), "i2")
ROWS = np.random.default_rng(1).permutation(600) * 10


def write(path, values):
    with h5py.File(path, "w") as file:
        file["x"] = values
    return path


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "x.h5", VALUES)


@pytest.fixture
def rings(path):
    """Skips the test on a system that has none for us."""
    version = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    switch = Path("/proc/sys/kernel/io_uring_disabled")
    filtered = "Seccomp:\t0" not in Path("/proc/self/status").read_text()
    if version < (6, 6) or filtered or not switch.exists() or switch.read_text() != "0\n":
        pytest.skip("io_uring is not to be had here")
    with open(path, "rb") as file:
        try:
            os.preadv(file.fileno(), [bytearray(1)], 0, os.RWF_NOWAIT)
        except OSError:
            pytest.skip("this file system cannot read without waiting")


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("dtype", ["i2", ">i2", "f8"])
@pytest.mark.parametrize(
    "index",
    [ROWS, ROWS[:40], ROWS // 3, np.s_[::9], np.s_[::-5, 3], np.s_[ROWS, 5:600:7], np.s_[::4, :9]],
    ids=["rows", "few", "clustered", "strided", "column", "sparse rows", "corner"],
)
def test_values(path, index, dtype, threads):
    with h5fast.File(path, threads=threads) as file:
        for _ in range(8):  # the first few are not enough for a ring
            assert_array_equal(file["x"].read(index, dtype=dtype), VALUES[index])


@pytest.mark.linux
@pytest.mark.parametrize(("setting", "fewest", "most"), [("1", 0, 30), ("0", 600, 630)])
def test_system_calls(path, rings, setting, fewest, most):
    code = """
        import sys, h5fast
        from support.isolation import read_calls
        dataset = h5fast.File(sys.argv[1], threads=1)["x"]
        dataset[::10]
        before = read_calls()
        dataset[::10]
        print(read_calls() - before)
    """
    assert fewest <= int(run_python(code, path, H5FAST_IO_URING=setting)) <= most


def test_files_take_turns_on_many_threads(tmp_path):
    datasets = [h5fast.File(write(tmp_path / f"{i}.h5", VALUES + i))["x"] for i in range(3)]
    with ThreadPoolExecutor(4) as pool:
        for turn, rows in enumerate(pool.map(lambda i: datasets[i % 3][ROWS], range(60))):
            assert_array_equal(rows, VALUES[ROWS] + turn % 3)


@pytest.mark.linux
def test_parent_and_child_read_at_once(path, rings):
    code = """
        import os, sys, numpy as np, h5fast
        from support.isolation import read_calls
        dataset = h5fast.File(sys.argv[1], threads=1)["x"]
        whole, _ = dataset[...], dataset[::10]
        child = os.fork()
        first, before = 1 if child else 2, read_calls()
        right = all(np.array_equal(dataset[first::10], whole[first::10]) for _ in range(100))
        by_ring = read_calls() - before < 3000
        if not child:
            os._exit(not (right and by_ring))
        print(right, by_ring, os.waitpid(child, 0)[1])
    """
    assert run_python(code, path).split() == ["True", "True", "0"]


def test_nothing_outlasts_the_file_or_the_thread(path):
    """A lock lasts for as long as anything holds the file open."""

    def read_while_locked():
        with open(path, "rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH)
            with h5fast.File(stream, threads=1, locking=False) as file:
                right = np.array_equal(file["x"][ROWS], VALUES[ROWS])
        with open(path, "rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        results.append((right, open_descriptors()))

    results, before = [], open_descriptors()
    for _ in range(5):
        thread = threading.Thread(target=read_while_locked)
        thread.start()
        thread.join()
    assert results == [(True, before)] * 5


def test_a_file_that_is_partly_in_the_page_cache(path):
    with h5fast.File(path) as file, open(path, "rb") as stream:
        os.fsync(stream.fileno())
        for start in range(0, 8 << 20, 1 << 20):
            os.posix_fadvise(stream.fileno(), start, 3 << 20, os.POSIX_FADV_DONTNEED)
            assert_array_equal(file["x"][ROWS], VALUES[ROWS])


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs tmpfs")
def test_a_file_system_that_cannot_read_without_waiting(path):
    """The kernel would start threads of its own for reads that might."""
    code = """
        import os, sys, numpy as np, h5fast
        dataset = h5fast.File(sys.argv[1], threads=1)["x"]
        whole, threads = dataset[...], os.listdir("/proc/self/task")
        right = all(np.array_equal(dataset[first::10], whole[first::10]) for first in range(10))
        print(right, os.listdir("/proc/self/task") == threads)
    """
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        assert run_python(code, shutil.copy(path, folder)) == "True True"


def test_a_member_of_an_archive(path, tmp_path):
    with zipfile.ZipFile(tmp_path / "x.keras", "w") as archive:
        archive.writestr("config.json", "{}" * 5000)
        archive.write(path, "model.weights.h5")
    with h5fast.File(tmp_path / "x.keras") as file:
        for _ in range(3):
            assert_array_equal(file["x"][ROWS], VALUES[ROWS])


def test_a_file_that_is_cut_short(path):
    with h5fast.File(path) as file:
        dataset = file["x"]
        dataset[ROWS]
        os.truncate(path, 4_000_001)
        with pytest.raises(h5fast.FileChangedError):
            dataset[ROWS]


def test_a_value_that_does_not_fit(tmp_path):
    values = np.zeros_like(VALUES)
    values[ROWS[300], 9] = 300
    with h5fast.File(write(tmp_path / "x.h5", values)) as file:
        for _ in range(3):
            with pytest.raises(h5fast.DTypeError, match="does not fit"):
                file["x"].read(ROWS, dtype="i1")


def test_opening_marks_the_file_as_used(path):
    """Scratch file systems purge what nobody has read for a while."""

    def marks(read):
        os.utime(path, (1, path.stat().st_mtime))
        read()
        return path.stat().st_atime > 1

    assert marks(lambda: h5fast.File(path).close()) == marks(path.read_bytes)
