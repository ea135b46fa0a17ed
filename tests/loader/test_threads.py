"""Working ahead: who owns a batch, where errors surface, and that nothing is left behind."""

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import h5py
import pytest
from numpy.testing import assert_array_equal

import h5fast
from h5fast import Loader
from support.isolation import bytes_read, open_descriptors, run_python

SMALL = {"shuffle": True, "index": "i", "buffer_bytes": 300_000}
WAYS = pytest.mark.parametrize("name", ["raw", "packed"])


def own_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("h5fast")]


@WAYS
def test_memory_is_reused_only_when_nothing_refers_to_it(shards, rows, name):
    loader = Loader(shards, [name], 256, **SMALL)
    views = [(batch[name][3:][::2].T, batch["i"]) for batch in loader]
    addresses = {batch[name].ctypes.data for _ in range(3) for batch in loader}
    assert len(addresses) <= 8
    for view, samples in views:
        assert_array_equal(view.T, rows[samples[3::2]])


@WAYS
def test_no_thread_or_descriptor_is_left(shards, name):
    before = open_descriptors()
    loader = Loader(shards, [name], 16, **SMALL)
    for _ in loader:
        assert own_threads()
        break
    assert not own_threads()
    next(batches := iter(loader))
    loader.close()
    assert (own_threads(), open_descriptors()) == ([], before)
    for use in batches.__next__, loader.__iter__, lambda: loader.read([0]):
        with pytest.raises(ValueError, match="closed"):
            use()
    next(iter(Loader(shards, [name], 16, **SMALL)))
    with pytest.raises(h5fast.NotFoundError):
        Loader(shards, ["absent"], 16)
    assert (own_threads(), open_descriptors()) == ([], before)


@pytest.mark.parametrize("failure", [KeyError, StopIteration])
def test_a_transform_runs_in_order_and_its_error_skips_nothing(shards, failure):
    failures, threads = [failure], set()

    def transform(batch):
        threads.add(threading.current_thread())
        if batch["i"][0] == 1024 and failures:
            raise failures.pop()
        return int(batch["i"][0])

    batches = iter(Loader(shards, ["raw"], 512, index="i", transform=transform))
    assert [next(batches), next(batches)] == [0, 512]
    with pytest.raises(KeyError if failure is KeyError else RuntimeError):
        next(batches)
    assert not own_threads()
    assert list(batches) == list(range(1024, 4096, 512))
    assert threading.current_thread() not in threads


@pytest.mark.parametrize("buffer_bytes", [300_000, 2**30])
def test_a_damaged_chunk_raises_in_the_loop(shards, buffer_bytes):
    path = shards.with_name("shard2.h5")
    with h5py.File(path) as file:
        offset = file["packed"].id.get_chunk_info(9).byte_offset
    with open(path, "r+b") as file:
        os.pwrite(file.fileno(), b"damage", offset + 20)
    batches = iter(Loader(shards, ["packed"], 64, **SMALL | {"buffer_bytes": buffer_bytes}))
    for _ in range(2):
        with pytest.raises(h5fast.FormatError, match="shard2.h5: /packed"):
            list(batches)
    assert not own_threads()


@pytest.mark.parametrize("name", ["raw", "packed"])
@pytest.mark.parametrize("buffer_bytes", [300_000, 2**30])
def test_a_changed_file_raises_in_the_loop(shards, name, buffer_bytes):
    loader = Loader(shards, [name], 64, **SMALL | {"buffer_bytes": buffer_bytes})
    list(loader)
    with open(shards.with_name("shard1.h5"), "ab") as file:
        file.write(b"more")
    with pytest.raises(h5fast.FileChangedError, match="shard1.h5"):
        list(loader)


@pytest.mark.parametrize("samples", ["rows", "parts"])
def test_a_subset_can_leave_out_a_damaged_part(tmp_path, samples):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for number in range(5):
            file.create_dataset(f"{number}", data=[number], compression="gzip")
        file["2"].id.write_direct_chunk((0,), b"not gzip")
    loader = Loader(tmp_path / "a.h5", ["."], 4, parts="*", samples=samples, subset=[0, 1, 3, 4])
    assert loader.explain().fields == {".": "kept"}
    assert [batch["."].ravel().tolist() for batch in loader] == [[0, 1, 3, 4]]
    with pytest.raises(h5fast.FormatError, match="a.h5: /2"):
        loader.read([2])


@pytest.mark.parametrize("name", ["packed", "sparse"])
def test_passes_and_reads_fill_the_kept_rows_together(shards, rows, monkeypatch, name):
    monkeypatch.setattr("h5fast._loader.residents._BLOCK_BYTES", 2000)
    monkeypatch.setattr("h5fast._loader.residents._STRETCH_BYTES", (2000, 2000))
    monkeypatch.setattr("h5fast._loader.transit._MOST_PIECE_BYTES", 8000)
    loader = Loader(shards, [name], 16, shuffle=True, index="i")

    def take(count):
        reads = (loader.read(range(first, 4096, 511)) for first in range(100))
        batches = list(itertools.islice(loader, count) if count else reads)
        for batch in batches:
            assert_array_equal(batch[name], rows[batch["i"]])
        return len(batches)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(take, [1, 0, 256, 3])) == [1, 100, 256, 3]


def test_a_ctrl_c_that_wakes_no_wait_is_still_seen(shards):
    code = """
        import _thread, sys, threading, time, h5fast
        def interrupt(batch):
            time.sleep(0.05)  # so that the loop is waiting
            _thread.interrupt_main()  # which only sets Python's flag
            threading.Event().wait()
        try:
            next(iter(h5fast.Loader(sys.argv[1], ["raw"], 4096, transform=interrupt)))
        except KeyboardInterrupt:
            print("seen")
    """
    assert run_python(code, shards) == "seen"


def test_many_files_need_few_descriptors(tmp_path):
    with h5py.File(tmp_path / "image", "w") as file:
        file["x"] = [1, 2]
    for number in range(300):
        (tmp_path / f"{number}.h5").write_bytes((tmp_path / "image").read_bytes())
    before = open_descriptors()
    loader = Loader(tmp_path / "*.h5", ["x"], 64, samples="parts", shuffle=True)
    assert sum(batch["x"].sum() for batch in loader) == 900
    assert open_descriptors() - before <= 128


@pytest.mark.parametrize(("name", "buffer"), [("raw", 3e5), ("packed", 3e5), ("sparse", 1e9)])
def test_ctrl_c_a_fork_and_exit_while_it_reads_ahead(shards, name, buffer):
    code = """
        import os, signal, sys, threading, warnings, h5fast
        warnings.simplefilter("ignore", DeprecationWarning)  # of a fork with threads
        options = {"shuffle": True, "index": "i", "buffer_bytes": float(sys.argv[3])}
        make = lambda **more: h5fast.Loader(sys.argv[1], sys.argv[2], 64, **options, **more)
        numbers = lambda batches: [batch["i"].tolist() for batch in batches]
        expected = numbers(make())

        next(batches := iter(make()))
        if os.fork() == 0:
            sys.exit(numbers(batches) != expected[1:])
        assert os.wait()[1] == 0 and numbers(batches) == expected[1:]

        signals, handled = [signal.SIGINT], threading.Event()
        signal.signal(signal.SIGINT, lambda *_: handled.set() or signal.default_int_handler(*_))
        def interrupt(batch):
            if signals:
                signal.pthread_kill(threading.main_thread().ident, signals.pop())
                handled.wait()
            return batch
        try:
            next(batches := iter(make(transform=interrupt)))
        except KeyboardInterrupt:
            assert numbers(batches) == expected
            print(threading.active_count())
        next(batches := iter(make()))
    """
    assert run_python(code, shards, name, buffer) == "1"


@pytest.mark.parametrize("field", ["sparse", h5fast.Field("packed", dtype="g")])
def test_filling_the_buffer_stops_when_it_is_not_wanted(shards, field):
    def interrupt(*_):
        raise KeyboardInterrupt

    loader = Loader(shards, [field], 64, shuffle=True)
    jobs = loader._batcher.jobs(4096, loader._share, loader._keys(0), 0, interrupt)
    start = bytes_read()
    with pytest.raises(KeyboardInterrupt):
        next(jobs)
    assert bytes_read() - start < 100_000
