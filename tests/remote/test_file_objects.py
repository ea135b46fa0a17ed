"""Which file objects are read lazily, and what the program may then do with them."""

import gc
import gzip
import io
import pickle
import tarfile
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest

import h5fast
from support.isolation import bytes_read
from support.servers import in_a_fork

MIB = 1 << 20


class Counting(io.RawIOBase):
    def __init__(self, path):
        self.inner, self.fetched, self.threads = io.BytesIO(path.read_bytes()), 0, set()
        self.seek, self.tell = self.inner.seek, self.inner.tell

    def read(self, size=-1):
        self.threads.add(threading.get_ident())
        self.fetched += len(block := self.inner.read(min(size, 100_000)))
        return block


@pytest.mark.parametrize("options", [{"lazy": True}, {"max_bytes": 20 * MIB}], ids=str)
def test_a_lazy_stream_is_read_in_part_by_the_calling_thread(
    sample_file, values, accelerate, options
):
    stream = Counting(sample_file)
    with h5fast.File(stream, accelerate=accelerate, **options) as file:
        np.testing.assert_array_equal(file["packed"][1500], values[1500])
        assert stream.fetched < MIB
        for name in "packed", "raw":
            np.testing.assert_array_equal(file[name][:], values)
        assert file.driver == "fileobj" and not file.changed()
        with pytest.raises(TypeError, match="cannot pickle"):
            pickle.dumps(file)
    assert stream.threads == {threading.get_ident()} and not stream.closed


def test_threads_take_turns_with_a_lazy_stream(sample_file, values):
    with h5fast.File(Counting(sample_file), lazy=True) as file, ThreadPoolExecutor(8) as pool:
        rows = range(0, 2048, 17)
        np.testing.assert_array_equal(list(pool.map(file["packed"].read, rows)), values[rows])


def test_an_unknown_stream_may_be_closed_after_opening(sample_file, values):
    with Counting(sample_file) as stream:
        file = h5fast.File(stream)
    np.testing.assert_array_equal(file["raw"][2000], values[2000])


def test_a_lazy_stream_may_not(sample_file):
    with Counting(sample_file) as stream:
        file = h5fast.File(stream, lazy=True)
    with pytest.raises(ValueError, match="was closed.*lazy=False"):
        file["raw"][2000]


def test_lazy_false_is_held_to_max_bytes(sample_file):
    with pytest.raises(h5fast.LimitError, match="lazy=True"):
        h5fast.File(Counting(sample_file), lazy=False, max_bytes=MIB)


def test_reading_a_large_stream_whole_warns(sample_file, monkeypatch, recwarn):
    monkeypatch.setattr("h5fast._open.file_objects.WARN_ABOVE_BYTES", MIB)
    h5fast.File(Counting(sample_file), lazy=False).close()
    assert not recwarn
    with pytest.warns(UserWarning, match="lazy=True") as caught:
        h5fast.read(Counting(sample_file), "last")
    assert caught[0].filename == __file__


def test_the_streams_own_exception_comes_through(sample_file, accelerate):
    stream = Counting(sample_file)
    with h5fast.File(stream, lazy=True, accelerate=accelerate) as file:
        stream.read = lambda size: 1 / 0
        with pytest.raises(ZeroDivisionError):
            file["packed"][:]


@pytest.mark.parametrize("text", ["", "\x1b[0m é", "long " * 500])
def test_each_failure_raises_its_own_exception_whatever_it_says(sample_file, accelerate, text):
    stream = Counting(sample_file)
    with h5fast.File(stream, lazy=True, accelerate=accelerate) as file:
        dataset = file["packed"]
        for failure in (OSError(text), OSError(text), KeyboardInterrupt(text)):
            stream.read = Mock(side_effect=failure)
            with pytest.raises(type(failure)) as caught:
                dataset[:]
            assert caught.value is failure


def test_a_stream_that_shrinks(sample_file):
    stream = Counting(sample_file)
    with h5fast.File(stream, lazy=True) as file:
        stream.inner.truncate(MIB)
        assert file.changed()
        with pytest.raises(h5fast.FileChangedError):
            file["raw"][:]


def test_a_lazy_stream_is_checked(sample_file):
    assert h5fast.check(Counting(sample_file), lazy=True).problems == []
    with h5fast.File(Counting(sample_file), lazy=True) as file:
        assert h5fast.check(file).problems == []


@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_tar_member(tmp_path, sample_file, values, is_compressed):
    path = tmp_path / "all.tar"
    with tarfile.open(path, "w") as archive:
        archive.add(__file__, "first")
        archive.add(sample_file, "f.h5")
    if is_compressed:
        path.write_bytes(gzip.compress(path.read_bytes(), 0))
    before = bytes_read()
    with tarfile.open(path) as archive:
        file = h5fast.File(archive.extractfile("f.h5"))
    np.testing.assert_array_equal(file["packed"][1500], values[1500])
    assert is_compressed or bytes_read() - before < MIB


@pytest.mark.parametrize("options", [{}, {"client_kwargs": {"trust_env": False}}], ids=str)
def test_an_fsspec_file_over_http_is_lazy_and_may_be_closed(site, url, values, options):
    fsspec = pytest.importorskip("fsspec")
    pytest.importorskip("aiohttp")
    site.inject("demand", header="X-Token", value="a")
    with fsspec.filesystem("http", **options).open(url, headers={"X-Token": "a"}) as stream:
        file = h5fast.File(stream)
    np.testing.assert_array_equal(file["packed"][1500], values[1500])
    requests, fetched = site.take_traffic()
    assert requests <= (16 if options else 8) and fetched < MIB
    np.testing.assert_array_equal(file["raw"][:], values)
    site.lift()
    site.inject("headers", headers={"ETag": '"other"'})
    with pytest.raises(h5fast.FileChangedError):
        file["packed"][:]


@pytest.mark.parametrize("options", [{}, {"client_kwargs": {"trust_env": False}}], ids=str)
def test_an_fsspec_file_on_a_server_that_ignores_range(site, url, values, options):
    fsspec = pytest.importorskip("fsspec")
    pytest.importorskip("aiohttp")
    site.inject("ignore range")
    with fsspec.open(url, **options) as stream:
        np.testing.assert_array_equal(h5fast.read(stream, "packed"), values)
    assert sum(entry["bytes"] > 0 for entry in site.take_log()) == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:os.fork")
def test_a_forked_child_leaves_its_parents_connections_alone(url):
    fsspec = pytest.importorskip("fsspec")
    pytest.importorskip("aiohttp")
    with fsspec.open(url, headers={"X-Test": "fork"}) as stream:
        h5fast.File(stream).close()
        file_system = weakref.ref(stream.fs)
    del stream

    def is_alive():
        gc.collect()
        return file_system() is not None

    assert in_a_fork(is_alive)


def test_fsspecs_local_file_is_a_descriptor(sample_file, values):
    fsspec = pytest.importorskip("fsspec")
    before = bytes_read()
    with fsspec.open(sample_file) as stream:
        file = h5fast.File(stream)
    np.testing.assert_array_equal(file["packed"][1500], values[1500])
    assert bytes_read() - before < 4 * MIB
