"""A Loader over HTTP."""

import threading

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from h5fast import Loader
from h5fast._open.transport import Transport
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
    assert loader.state_dict()["order"] == "b79be5ccddbdd308"
    assert next(iter(loader))["i"].tolist() == [1003, 886, 812]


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
