"""Real servers (nginx, and moto for S3), fsspec's own file systems, and mocks of the rest."""

import contextlib
import json
import os
import pickle
import traceback
import zipfile
from urllib.parse import quote

import h5py
import numpy as np
import pytest

import h5fast
from support import servers
from support.corpus import corpus_files
from support.oracle import describe, visited

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:os.fork")


def written(path, **members):
    with h5py.File(path, "w") as file:
        file.update(members)
    return path


# ---- nginx


@pytest.fixture(scope="module")
def nginx(tmp_path_factory, sample_file):
    pytest.importorskip("urllib3")
    roots = {"sample": sample_file.parent}
    if corpus := os.environ.get("H5FAST_CORPUS"):
        roots["corpus"] = os.path.abspath(corpus)
    with servers.nginx(tmp_path_factory.mktemp("nginx"), roots) as addresses:
        yield addresses


def test_https(nginx, values, monkeypatch):
    _, secure, certificate = nginx
    with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"):
        h5fast.File(f"{secure}/sample/f.h5")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with h5fast.File(f"{secure}/sample/f.h5") as file:
        for name in "raw", "packed":
            np.testing.assert_array_equal(file[name][:], values)
        assert servers.in_a_fork(lambda: (file["raw"][:] == values).all())
        assert not file.changed()
    with pytest.raises(FileNotFoundError):
        h5fast.File(f"{secure}/sample/absent.h5")


def everything_in(source, accelerate):
    """Each answer, or else the kind of its error."""

    def outcome(question, *arguments):
        try:
            return describe(question(*arguments), file)
        except (h5fast.Error, IndexError, TypeError, ValueError) as error:
            return type(error).__name__

    with h5fast.File(source, accelerate=accelerate) as file:
        found = {}
        for name in ["/", *(name for (name,) in visited(file.visit_links))][:300]:
            found[name] = [outcome(file.get, name)]
            with contextlib.suppress(h5fast.Error):
                member = file[name]
                found[name] += [(key, outcome(member.attrs.get, key)) for key in member.attrs]
                if isinstance(member, h5fast.Dataset):
                    found[name].append(outcome(member.__getitem__, ()))
        return found, outcome(lambda: str(h5fast.tree(file)).partition("\n")[2])


@pytest.mark.parametrize("name", corpus_files())
def test_a_corpus_file_reads_the_same_by_url(nginx, corpus, name, accelerate, monkeypatch):
    # Most of these files would fit in the first request, and then nothing would ever be missed.
    monkeypatch.setattr("h5fast._open.http.HEAD_BYTES", 1)
    expected = everything_in(corpus / name, accelerate)
    assert everything_in(f"{nginx[0]}/corpus/{quote(name)}", accelerate) == expected


# ---- S3


@pytest.fixture(scope="module")
def s3(sample_file, only_loopback):
    for module in "s3fs", "moto", "flask":
        pytest.importorskip(module)
    import s3fs

    with servers.s3_server() as options:
        store = s3fs.S3FileSystem(**options)
        store.mkdir("bucket")
        store.put(str(sample_file), "bucket/f.h5")
        yield store


def test_s3(s3, values):
    with h5fast.File("s3://bucket/f.h5", storage_options=s3.storage_options) as file:
        np.testing.assert_array_equal(file["packed"][1500], values[1500])
        assert servers.in_a_fork(lambda: (file["raw"][:900] == values[:900]).all())
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(file["raw"]))[:], values)
        assert file.filename == "s3://bucket/f.h5" and not file.changed()


def test_s3_check(s3, tmp_path):
    s3.put(str(written(tmp_path / "small.h5", x=[1])), "bucket/small.h5")
    assert h5fast.check("s3://bucket/small.h5", storage_options=s3.storage_options).problems == []


def test_an_s3_file_object_is_lazy_and_may_be_closed(s3, values):
    with s3.open("bucket/f.h5") as stream:
        file = h5fast.File(stream)
        assert stream.cache.total_requested_bytes == 0
    np.testing.assert_array_equal(file["packed"][1500], values[1500])


@pytest.mark.parametrize("url", ["s3://bucket/absent.h5", "s3://absent/f.h5"])
def test_s3_missing(s3, url):
    with pytest.raises(FileNotFoundError, match=url):
        h5fast.File(url, storage_options=s3.storage_options)


def test_s3_refusal(s3, site):
    site.inject("status", status=403)
    with pytest.raises(PermissionError, match="credentials.*s3://bucket/f.h5") as caught:
        options = s3.storage_options | {"endpoint_url": site.server.url}
        h5fast.File("s3://bucket/f.h5", storage_options=options)
    assert "dummy" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("length", [400_000, 10], ids=["same size", "shorter"])
def test_s3_object_replaced(s3, tmp_path, length):
    s3.put(str(written(tmp_path / "old.h5", x=np.zeros(400_000))), "bucket/live.h5")
    with h5fast.File("s3://bucket/live.h5", storage_options=s3.storage_options) as file:
        s3.put(str(written(tmp_path / "new.h5", x=np.ones(length))), "bucket/live.h5")
        with pytest.raises(h5fast.FileChangedError):
            file["x"][:]
        assert file.changed()


@pytest.mark.parametrize("chain", ["", "blockcache::", "dir://f.h5::"])
def test_an_s3_store_that_ignores_if_match(s3, site, url, chain):
    options = {"s3": s3.storage_options | {"endpoint_url": site.server.url}}
    url = url.replace(site.server.url, "s3:/").removesuffix("/f.h5" if "dir" in chain else "")
    with h5fast.File(chain + url, storage_options=options) as file:
        dataset = file["raw"]
        site.inject("headers", headers={"ETag": '"other"'})
        with pytest.raises(h5fast.FileChangedError):
            dataset[:]


def test_a_pickle_keeps_the_endpoint_and_not_the_keys(s3):
    with h5fast.File("s3://bucket/f.h5", storage_options=s3.storage_options) as file:
        pickled = pickle.dumps(file["last"])
    assert b"dummy" not in pickled and s3.storage_options["endpoint_url"].encode() in pickled
    assert pickle.loads(pickled)[:].tolist() == [1, 2, 3]


def test_s3_versions(s3, tmp_path):
    s3.mkdir("versioned")
    s3.make_bucket_versioned("versioned")
    options = s3.storage_options | {"version_aware": True}
    s3.put(str(written(tmp_path / "old.h5", x=np.zeros(400_000))), "versioned/f.h5")
    with h5fast.File("s3://versioned/f.h5", storage_options=options) as file:
        s3.put(str(written(tmp_path / "new.h5", x=np.ones(400_000))), "versioned/f.h5")
        assert not file["x"][:].any()


def test_s3_through_a_cache_on_disk(s3, tmp_path):
    s3.put(str(written(tmp_path / "a.h5", x=[1])), "bucket/cached.h5")
    options = {"s3": s3.storage_options, "simplecache": {"cache_storage": str(tmp_path / "cache")}}
    assert h5fast.read("simplecache::s3://bucket/cached.h5", "x", storage_options=options) == [1]
    assert len(list((tmp_path / "cache").iterdir())) == 1


def test_the_arguments_of_ros3(s3, site):
    site.inject("status", status=403)
    keys = {"aws_region": b"eu-west-1", "secret_id": b"dummy-id", "secret_key": b"dummy"}
    endpoint = {"endpoint_url": site.server.url}
    with pytest.raises(PermissionError):
        h5fast.File("s3://bucket/f.h5", driver="ros3", storage_options=endpoint, **keys)
    signature = site.take_log()[0]["headers"]["Authorization"]
    assert "Credential=dummy-id/" in signature and "/eu-west-1/" in signature


def test_s3_links(s3, tmp_path):
    links = {name: h5py.ExternalLink(name, "last") for name in ("f.h5", "absent.h5")}
    s3.put(str(written(tmp_path / "a.h5", **links)), "bucket/a.h5")
    with h5fast.File("s3://bucket/a.h5", storage_options=s3.storage_options) as file:
        assert file["f.h5"][:].tolist() == [1, 2, 3]
        assert file.get("absent.h5") is None


# ---- Other file systems


def test_file_systems_with_one_connection(sample_file, tmp_path, values):
    pytest.importorskip("fsspec")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(sample_file, "in/f.h5")
        archive.write(written(tmp_path / "a.h5", x=h5py.ExternalLink("f.h5", "raw")), "in/a.h5")
    np.testing.assert_array_equal(h5fast.read(f"file://{sample_file}", "packed"), values)
    np.testing.assert_array_equal(h5fast.read(f"zip://in/a.h5::{tmp_path}/all.zip", "x"), values)
    with pytest.raises(IsADirectoryError):
        h5fast.File(f"file://{tmp_path}")
    with pytest.raises(OSError, match="unheard"):
        h5fast.File("unheard://of/f.h5")


@pytest.mark.parametrize("key", ["generation", "etag"], ids=["as gcsfs", "as adlfs"])
def test_a_store_whose_replies_have_no_version(sample_file, values, accelerate, key):
    fsspec = pytest.importorskip("fsspec")
    content, state = sample_file.read_bytes(), {"version": 1, "changes": False}

    class Store(pytest.importorskip("fsspec.asyn").AsyncFileSystem):
        cachable = False

        async def _info(self, path, **options):
            return {"name": path, "type": "file", "size": len(content), key: state["version"]}

        async def _cat_file(self, path, start=None, end=None, **options):
            state["version"] += state["changes"]
            return content[start:end]

    fsspec.register_implementation("store", Store, clobber=True)
    with h5fast.File("store://bucket/f.h5", accelerate=accelerate) as file:
        dataset = file["raw"]
        np.testing.assert_array_equal(file["packed"][:], values)
        state["changes"] = True
        for rows in 1000, 1000, np.s_[:]:  # twice, since the first must not have been cached
            with pytest.raises(h5fast.FileChangedError):
                dataset[rows]


def test_a_refusal_that_has_no_status():
    fsspec = pytest.importorskip("fsspec")

    class Store(fsspec.AbstractFileSystem):
        def info(self, path, **options):
            raise OSError(f"Forbidden: {path}")  # as gcsfs does

    fsspec.register_implementation("store", Store, clobber=True)
    with pytest.raises(PermissionError, match="credentials"):
        h5fast.File("store://bucket/f.h5")


@pytest.fixture
def hub(site, monkeypatch, tmp_path):
    """Gives the storage_options that reach a mock of it."""
    monkeypatch.setenv("HF_ENDPOINT", site.server.url)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    pytest.importorskip("huggingface_hub")
    names = "f.h5", "a.h5", "b.h5", "index.json"
    entries = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in names]
    site.inject("status", "/tree/", status=200, body=json.dumps(entries))
    site.inject("status", "/api/models/org/model", status=200, body='{"id": "org/model"}')
    return {"endpoint": site.server.url, "token": "dummy"}


@pytest.mark.parametrize("way", ["index", "list", "link", "pickled link", "cache", "http"])
def test_files_on_the_hub_come_from_one_commit(site, hub, way):
    commits = "1" * 40, "2" * 40
    for commit in commits:
        (folder := site.folder / commit).mkdir()
        written(folder / "a.h5", a=int(commit[0]))
        written(folder / "b.h5", b=int(commit[0]))
        written(folder / "f.h5", b=h5py.ExternalLink("b.h5", "b"))
        (folder / "index.json").write_text(json.dumps({"weight_map": {"a": "a.h5", "b": "b.h5"}}))
    first = {"list": "a.h5", "link": "f.h5", "pickled link": "f.h5"}.get(way, "index.json")

    def serve(revision, name, commit, folder=None, **details):
        headers = {"Location": site.url(f"{folder or commit}/{name}"), "X-Repo-Commit": commit}
        site.inject("status", f"/resolve/{revision}/{name}", status=302, headers=headers, **details)

    serve("main", first, commits[0], times=1)  # and then the branch moves on
    for name in "a.h5", "b.h5", "f.h5", "index.json":
        serve("main", name, commits[1], commits[0] if name == "f.h5" else None)
        serve(commits[0], name, commits[0])
    root, options = "hf://org/model", {"storage_options": hub}
    if way == "cache":
        root, options = f"simplecache::{root}", {"storage_options": {"hf": hub}}
    if way == "http":
        root, options = f"{site.server.url}/org/model/resolve/main", {}
    if "link" in way:
        file = h5fast.File(f"{root}/f.h5", **options)
        assert (file if way == "link" else pickle.loads(pickle.dumps(file)))["b"][()] == 1
    else:
        source = [f"{root}/a.h5", f"{root}/b.h5"] if way == "list" else f"{root}/index.json"
        assert h5fast.load(source, **options) == {"a": 1, "b": 1}


def test_the_hub(site, url, values, hub):
    with servers.faulty_server(site.folder) as storage:
        site.inject("redirect", "/org/model/resolve/main/f.h5", to=f"{storage.url}/f.h5")
        found = h5fast.read("hf://org/model/f.h5", "packed", storage_options=hub)
        assert not any("Authorization" in entry["headers"] for entry in storage.take_log())
    np.testing.assert_array_equal(found, values)
    (asked,) = [entry for entry in site.take_log() if "/resolve/" in entry["url"]]
    assert {k.lower(): v for k, v in asked["headers"].items()}["authorization"] == "Bearer dummy"
