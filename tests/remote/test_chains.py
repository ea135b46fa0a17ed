"""Archives and caches in front of a store give one version of a file."""

import io
import os
import pickle
import tarfile
import zipfile
from contextlib import suppress

import h5py
import numpy as np
import pytest

import h5fast
from support import servers

fsspec = pytest.importorskip("fsspec")
pytest.importorskip("aiohttp")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:os.fork")

LENGTH = 3 << 19  # 12 MiB, which no buffer or block holds
CACHES = ["simplecache", "filecache", "blockcache"]


def publish(path, value, length=LENGTH):
    """In place, and with nothing but the archive's own date to tell versions apart."""
    with h5py.File(image := io.BytesIO(), "w") as file:
        file["x"] = np.full(length, float(value))
    if path.suffix == ".h5":
        path.write_bytes(image.getvalue())
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(zipfile.ZipInfo("f.h5"), image.getvalue())
    else:
        with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
            member = tarfile.TarInfo("f.h5")
            member.size = len(image.getvalue())
            archive.addfile(member, io.BytesIO(image.getvalue()))
    os.utime(path, (value, value))


@pytest.mark.parametrize("kind", ["zip", "tar"])
@pytest.mark.parametrize("way", ["http", "path", "options", "blockcache", "file object"])
def test_an_archive_that_is_replaced(site, kind, way):
    path = site.folder / f"all.{kind}"

    def open_member():
        url = f"{kind}://f.h5::{site.url(path.name)}"
        if way == "options":
            return h5fast.File(f"{kind}://f.h5", storage_options={"fo": str(path)})
        if way == "file object":
            with fsspec.open(url, skip_instance_cache=True) as stream:
                return h5fast.File(stream, lazy=True)
        urls = {"path": f"{kind}://f.h5::{path}", "blockcache": url.replace("::", "::blockcache::")}
        return h5fast.File(urls.get(way, url))

    publish(path, 1)
    with open_member() as file:
        assert file["x"][0] == 1 and not file.changed()
        publish(path, 2)
        with suppress(h5fast.FileChangedError):
            assert (file["x"][:] == 1).all()
        assert file.changed()
    with open_member() as file:
        assert servers.in_a_fork(lambda: (file["x"][:] == 2).all())
        assert (file["x"][:] == 2).all()


def test_a_member_whose_archive_was_replaced_before_it_is_given(site):
    publish(site.folder / "all.tar", 1, 10)
    with fsspec.open(f"tar://f.h5::{site.url('all.tar')}") as stream:
        publish(site.folder / "all.tar", 2, 10_000)
        with pytest.raises(h5fast.FileChangedError):
            h5fast.File(stream)


def test_a_compressed_tar_with_headers(site):
    publish(site.folder / "all.tar.gz", 1, 10)
    site.inject("demand", header="X-Token", value="a")
    options = {"http": {"headers": {"X-Token": "a"}}}
    url = f"tar://f.h5::{site.url('all.tar.gz')}"
    assert h5fast.read(url, "x", storage_options=options).tolist() == [1] * 10


@pytest.mark.parametrize("url", ["file://{}/f.h5", "tar://f.h5::{}/f.tar"])
def test_a_local_rewrite_that_keeps_the_date(tmp_path, url):
    path = tmp_path / url.rpartition("/")[2]
    publish(path, 1)
    with h5fast.File(url.format(tmp_path)) as file:
        path.chmod(0o600)
        assert file["x"][LENGTH // 2] == 1
        publish(path, 2)
        os.utime(path, (1, 1))
        with pytest.raises(h5fast.FileChangedError):
            file["x"][:]


@pytest.mark.parametrize("cache", CACHES)
def test_a_cache_is_filled_once_for_each_version(site, cache):
    def read(key=()):
        options = {cache: {"cache_storage": str(site.folder / "cache")}}
        return h5fast.read(f"{cache}::{site.url('f.h5')}", "x", key, storage_options=options)

    publish(site.folder / "f.h5", 1)
    assert read(0) == 1
    assert (site.take_traffic()[1] < 8 * LENGTH) == (cache == "blockcache")
    publish(site.folder / "f.h5", 2)
    assert (read() == 2).all()
    site.take_log()
    assert (read() == 2).all() and site.take_traffic()[0] == 1
    kept = sum(copy.stat().st_size for copy in (site.folder / "cache").iterdir())
    assert kept == (site.folder / "f.h5").stat().st_size


@pytest.mark.parametrize("cache", CACHES)
def test_a_change_during_a_download_leaves_nothing_in_the_cache(site, cache):
    publish(site.folder / "f.h5", 1)
    site.inject("headers", headers={"ETag": '"other"'}, after=1)
    options = {"cache_storage": str(site.folder / "cache")}
    with pytest.raises(h5fast.FileChangedError):
        h5fast.File(f"{cache}::{site.url('f.h5')}", storage_options=options)
    assert not list((site.folder / "cache").iterdir())


def test_workers_share_a_cached_copy(site):
    publish(site.folder / "f.h5", 1)
    dataset = h5fast.File(f"simplecache::{site.url('f.h5')}")["x"]
    site.take_log()
    assert servers.in_a_fork(lambda: dataset[:].all()) and not site.take_log()
    pickled = pickle.dumps(dataset)
    publish(site.folder / "f.h5", 2)
    with pytest.raises(h5fast.FileChangedError):
        pickle.loads(pickled)[0]
    assert (dataset[:] == 1).all()


def test_an_fsspec_file_that_is_read_whole(site):
    publish(site.folder / "f.h5", 1)
    with fsspec.open(site.url("f.h5")) as stream:
        stream.read(1)
        publish(site.folder / "f.h5", 2)
        assert (h5fast.read(stream, "x", lazy=False) == 2).all()
