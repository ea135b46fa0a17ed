"""A Loader over HTTP."""

import threading

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from h5fast import Loader
from h5fast._loader.residents import Residents
from h5fast._open.transport import Transport
from support.isolation import PATIENCE, run_python
from support.servers import wait_until


@pytest.mark.parametrize("buffer_bytes", [14 << 20, 2**30])
@pytest.mark.parametrize("name", ["raw", "packed"])
def test_an_epoch_fetches_each_byte_about_once(site, sample_file, values, name, buffer_bytes):
    (site.folder / "f.h5").write_bytes(sample_file.read_bytes())
    options = {"shuffle": True, "index": "i", "buffer_bytes": buffer_bytes}
    seen = []
    for batch in Loader(site.url("f.h5"), [name], 128, **options):
        assert_array_equal(batch[name], values[batch["i"]])
        seen += batch["i"].tolist()
    assert sorted(seen) == list(range(len(values)))
    log = site.take_log()
    assert sum(entry["bytes"] for entry in log) < 1.2 * values.nbytes
    assert len(log) < len(values) / 5


@pytest.mark.parametrize("samples", ["rows", "parts"])
def test_small_neighbours_share_their_requests_and_are_fetched_once(site, values, samples):
    frames = values.reshape(256, 8, -1)
    with h5py.File(site.folder / "f.h5", "w", meta_block_size=1 << 20) as file:
        for number, each in enumerate(frames):
            file[f"{number:03}/frames"], file[f"{number:03}/actions"] = each, each[:, :7]
    options = {"parts": "*", "samples": samples, "shuffle": True, "index": "i"}
    loader = Loader(site.url("f.h5"), ["frames", "actions"], 16, **options)
    expected = frames if samples == "parts" else values
    site.take_log()
    for _ in range(2):
        for batch in loader:
            assert_array_equal(batch["frames"], expected[batch["i"]])
            assert_array_equal(batch["actions"], expected[batch["i"], ..., :7])
    log = site.take_log()
    assert sum(entry["bytes"] for entry in log) < 1.1 * values.nbytes
    assert len(log) < 32


def test_the_first_batch_waits_only_for_its_own_rows(site, sample_file, values, monkeypatch):
    (site.folder / "f.h5").write_bytes(sample_file.read_bytes())
    monkeypatch.setattr("h5fast._loader.transit._READERS", (1, 1))
    batch_came, read, pieces = threading.Event(), Residents._read, []

    def read_the_rest_later(*arguments):
        assert not pieces or batch_came.wait(PATIENCE)
        pieces.append(read(*arguments))

    monkeypatch.setattr(Residents, "_read", read_the_rest_later)
    batches = iter(Loader(site.url("f.h5"), ["raw"], 1, shuffle=True, index="i"))
    first = next(batches)
    fetched = sum(entry["bytes"] for entry in site.take_log())
    batch_came.set()
    assert fetched < values.nbytes / 3
    assert_array_equal(first["raw"], values[first["i"]])
    assert sum(1 for _ in batches) == len(values) - 1


def test_data_that_rolls_by_is_not_cached(site, sample_file, values):
    (site.folder / "f.h5").write_bytes(sample_file.read_bytes())
    loader = Loader(site.url("f.h5"), ["packed"], 128, buffer_bytes=4 << 20)
    list(loader)
    site.take_log()
    list(loader)
    assert sum(entry["bytes"] for entry in site.take_log()) == pytest.approx(values.nbytes, rel=0.1)


def test_a_failure_while_filling_is_raised_and_skips_nothing(site, sample_file, values):
    (site.folder / "f.h5").write_bytes(sample_file.read_bytes())
    batches = iter(Loader(site.url("f.h5"), ["raw"], 128))
    (site.folder / "f.h5").rename(site.folder / "away.h5")
    with pytest.raises(FileNotFoundError, match="f.h5"):
        next(batches)
    (site.folder / "away.h5").rename(site.folder / "f.h5")
    assert_array_equal(np.concatenate([batch["raw"] for batch in batches]), values)


def test_the_chunk_indexes_of_many_files_are_fetched_together(site, monkeypatch):
    values = np.random.RandomState(0).bytes(12 << 18)
    with h5py.File(site.folder / "f.h5", "w") as file:
        rows = np.frombuffer(values, "u1").reshape(-1, 8192)
        file.create_dataset("x", data=rows, chunks=(1, 8192), compression="lzf")
    loader = Loader([site.url("f.h5")] * 8, ["x"], 1, samples="parts", buffer_bytes=4 << 20)
    batches, start = [], Transport.start_batch
    monkeypatch.setattr(Transport, "start_batch", lambda _: batches.append(1) or start())
    assert loader.read(range(8))["x"].tobytes() == 8 * values
    assert len(batches) <= 4


def test_a_remote_order_is_the_same_in_every_release(site, sample_file):
    (site.folder / "f.h5").write_bytes(sample_file.read_bytes())
    loader = Loader(site.url("f.h5"), ["raw"], 3, shuffle=True, index="i", buffer_bytes=4 << 20)
    assert loader.state_dict()["order"] == "7bbc6f118cadceed"
    assert next(iter(loader))["i"].tolist() == [795, 1675, 1522]


def test_orders_with_the_default_buffer_are_the_same_in_every_release(site):
    with h5py.File(site.folder / "f.h5", "w") as file:
        file.create_dataset("x", (10**7, 1024), "f4", chunks=(4, 1024), compression="lzf")
    sources = site.folder / "f.h5", site.url("f.h5")
    orders = [Loader(each, ["x"], 64, shuffle=True).state_dict()["order"] for each in sources]
    assert orders == ["d99fffbf9d8e85e8", "a7374630fa79e23a"]


def test_ctrl_c_does_not_wait_for_a_silent_server(site, sample_file):
    (site.folder / "f.h5").write_bytes(sample_file.read_bytes())
    code = """
        import signal, sys, threading, time, h5fast
        from h5fast._open.http import HTTPTransport
        def interrupt_and_stay_silent(*_):
            if signals:
                signal.pthread_kill(threading.main_thread().ident, signals.pop())
            time.sleep(3600)
        loader, signals = h5fast.Loader(sys.argv[1], ["raw"], 8), [signal.SIGINT]
        HTTPTransport.pieces = interrupt_and_stay_silent
        try:
            loader.read([1000])
        except KeyboardInterrupt:
            print(threading.active_count())
    """
    assert run_python(code, site.url("f.h5")) == "1"


def test_closing_does_not_wait_for_a_silent_server(site, sample_file):
    (site.folder / "f.h5").write_bytes(sample_file.read_bytes())
    loader = Loader(site.url("f.h5"), ["raw"], 128, buffer_bytes=4 << 20)
    batches = iter(loader)
    next(batches)
    site.inject("silence")
    next(batches)
    loader.close()
    site.lift()
    wait_until(lambda: not any(each.name.startswith("h5fast") for each in threading.enumerate()))
