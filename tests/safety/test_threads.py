"""Threads that share files, and a read that is stopped part way."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import h5py
import hdf5plugin
import numpy as np
import pytest

import h5fast
from support.isolation import PATIENCE, bytes_read, open_descriptors, run_python

VALUES = np.arange(1 << 18, dtype="f4").reshape(512, 512)


@pytest.fixture
def path(tmp_path):
    with h5py.File(tmp_path / "shared.h5", "w") as file:
        file["plain"] = VALUES
        file.create_dataset("packed", data=VALUES, chunks=(32, 64), compression="gzip")
        file.create_dataset(
            "general", data=VALUES.astype("i4"), chunks=(64, 64), **hdf5plugin.Blosc2()
        )
        file["words"] = ["a", "bc"]
        file.attrs["answer"] = 42
    return tmp_path / "shared.h5"


def read_something(file, random):
    name = random.choice(["plain", "packed", "general"])
    first = random.integers(512)
    rows = [slice(None), slice(first, first + 3), random.integers(512, size=5)][random.integers(3)]
    np.testing.assert_array_equal(file[name][rows], VALUES[rows])
    assert file["words"][1] == b"bc"
    assert file.attrs["answer"] == 42


def test_eight_threads_open_read_and_close(path):
    def work(seed):
        random = np.random.default_rng(seed)
        for _ in range(25):
            with h5fast.File(path, threads=3, mmap=seed % 2 == 1) as own:
                read_something(own, random)
            read_something(shared, random)

    before = open_descriptors()
    with h5fast.File(path, threads=3) as shared, ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert open_descriptors() <= before


@pytest.mark.parametrize("kind", ["descriptor", "mapping", "memory"])
def test_closing_under_readers_gives_right_data_or_a_clean_error(path, kind):
    def work(file, seed, reading):
        random = np.random.default_rng(seed)
        read_something(file, random)
        reading.wait(PATIENCE)
        with pytest.raises((ValueError, KeyError, RuntimeError), match="closed"):
            for _ in range(100_000):
                read_something(file, random)

    before = open_descriptors()
    with ThreadPoolExecutor(7) as pool:
        for turn in range(10):
            source = bytearray(path.read_bytes()) if kind == "memory" else path
            file = h5fast.File(source, threads=3, mmap=kind == "mapping")
            del source
            reading = threading.Barrier(8)
            workers = [pool.submit(work, file, turn * 7 + n, reading) for n in range(7)]
            reading.wait(PATIENCE)
            file["packed"][...]
            file.close()
            for worker in workers:
                worker.result()
    assert open_descriptors() <= before


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """1 GiB of bytes that take a while to inflate, in a file of a few MiB."""
    path = tmp_path_factory.mktemp("large") / "large.h5"
    row = np.resize(np.arange(251, dtype="u1"), 1 << 20)
    with h5py.File(path, "w") as file:
        data = file.create_dataset("x", (1024, 1 << 20), "u1", chunks=(1, 1 << 20), compression=1)
        data[0] = row
        _, chunk = data.id.read_direct_chunk((0, 0))
        for index in range(1, 1024):
            data.id.write_direct_chunk((index, 0), chunk)
    return path


def test_a_small_read_does_not_wait_for_a_large_one(path, large):
    out = np.zeros((1024, 1 << 20), "u1")
    with h5fast.File(large, threads=2) as big, ThreadPoolExecutor(1) as pool:
        loading = pool.submit(big["x"].read, out=out)
        while not (out[:, 1].any() or loading.done()):
            pass
        assert h5fast.read(path, "packed", (3, 4)) == VALUES[3, 4]
        rows_read_by_then = out[:, 1].sum()
        loading.result()
    assert 0 < rows_read_by_then < out[:, 1].sum() == 1024


@contextmanager
def stopped_by_ctrl_c(is_under_way):
    """A read answers the timer whenever it looks for Ctrl-C, so no thread has to win a race."""

    def on_timer(*_):
        if is_under_way():
            signal.raise_signal(signal.SIGINT)
        signal.setitimer(signal.ITIMER_REAL, 0.0002)

    previous = signal.signal(signal.SIGALRM, on_timer)
    try:
        with pytest.raises(KeyboardInterrupt):
            on_timer()
            yield
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


@pytest.mark.parametrize("accelerate", [True, False])
def test_ctrl_c_stops_a_long_read_and_the_file_stays_usable(large, accelerate):
    out = np.zeros((1024, 1 << 20), "u1")
    with h5fast.File(large, threads=2, accelerate=accelerate) as file:
        with stopped_by_ctrl_c(out[:, 1].any):
            h5fast.load_into(file, {"x": out})
        assert 0 < out[:, 1].sum() < 1024
        assert file["x"][1000:, 250].tolist() == [250] * 24


def test_ctrl_c_stops_a_long_read_of_strings(tmp_path):
    with h5py.File(tmp_path / "words.h5", "w") as file:
        file["words"] = np.array([b"word" * 40] * 400_000, h5py.string_dtype())
    with h5fast.File(tmp_path / "words.h5") as file:
        before = bytes_read()
        with stopped_by_ctrl_c(lambda: bytes_read() - before > 1 << 20):
            file["words"][()]
        assert bytes_read() - before < (tmp_path / "words.h5").stat().st_size / 2
        assert file["words"][-1] == b"word" * 40


@pytest.mark.parametrize("name", ["packed", "general", "words"])
def test_the_interpreter_exits_with_reads_in_flight(path, name):
    code = """
        import sys, threading, h5fast
        file = h5fast.File(open(sys.argv[1], "rb").read(), threads=3)
        reading = threading.Barrier(5)
        def work():
            file[sys.argv[2]][...]
            reading.wait()
            while True:
                file[sys.argv[2]][...]
                h5fast.File(sys.argv[1], threads=3)[sys.argv[2]][...]
        for _ in range(4):
            threading.Thread(target=work, daemon=True).start()
        reading.wait()
        print(file["packed"][...].size)
    """
    assert run_python(code, path, name) == str(VALUES.size)
