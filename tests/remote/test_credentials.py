"""Where logins, cookies and signatures go, and where they do not."""

import base64
import copy
import logging
import pickle
import traceback
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest

import h5fast
from h5fast._open.url_text import without_secrets
from support import servers

pytestmark = pytest.mark.usefixtures("no_backoff")


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


def sent(log, header):
    return {v for entry in log for k, v in entry["headers"].items() if k.lower() == header}


@pytest.fixture
def other(site):
    """The same folder, on a server of another name."""
    with servers.faulty_server(site.folder) as server:
        other = servers.Site(server, site.folder, site.folder)
        other.base = server.url.replace("127.0.0.1", "localhost")
        yield other


@pytest.fixture
def netrc(tmp_path, monkeypatch):
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    return tmp_path / "netrc"


def test_headers_and_passwords_are_sent(site, url):
    site.inject("demand", header="Authorization", value="Basic dXNlcjpAcHc=")
    with pytest.raises(PermissionError):
        h5fast.File(url)
    assert h5fast.read(url.replace("//", "//user:%40pw@"), "last").tolist() == [1, 2, 3]
    options = {"storage_options": {"Authorization": "Basic dXNlcjpAcHc="}}
    assert h5fast.read(url, "last", **options).tolist() == [1, 2, 3]
    assert h5fast.check(url, **options).problems == []


@pytest.mark.parametrize("value", [{"Authorization": "hunter2"}, "hunter2\r\nHost: other", 5])
def test_a_header_must_be_a_line_of_text(url, value):
    with pytest.raises(TypeError, match="storage_options are the request's headers") as caught:
        h5fast.File(url, storage_options={"headers": value})
    assert "hunter2" not in str(caught.value)


def test_credentials_do_not_follow_a_redirect_to_another_host(site, url, values):
    with servers.faulty_server(site.folder) as other:
        site.inject("redirect", to=f"{other.url}/f.h5")
        headers = {"X-Token": "hunter2", "Cookie": "hunter2"}
        found = h5fast.read(url.replace("//", "//user:hunter2@"), "raw", storage_options=headers)
        np.testing.assert_array_equal(found, values)
        (first,) = site.take_log()  # the target is remembered
        assert {"X-Token", "Cookie", "authorization"} <= first["headers"].keys()
        sent = {name for entry in other.take_log() for name in entry["headers"]}
        assert sent == {"Host", "Range", "Accept-Encoding", "User-Agent"}


def test_credentials_follow_a_redirect_on_the_same_host(site, url):
    site.inject("redirect", "moved", to="f.h5")
    site.inject("demand", header="X-Token", value="hunter2")
    found = h5fast.read(site.url("moved"), "last", storage_options={"X-Token": "hunter2"})
    assert found.tolist() == [1, 2, 3]


def test_a_redirect_that_expires_is_followed_again(site, url, values):
    site.inject("redirect", "moved", to="f.h5?first", times=1)
    site.inject("redirect", "moved", to="f.h5?second")
    site.inject("status", "?first", status=403, after=2)
    np.testing.assert_array_equal(h5fast.read(site.url("moved"), "packed"), values)


def test_a_proxy_is_used(site, url, monkeypatch):
    monkeypatch.setenv("http_proxy", site.server.url)  # which takes absolute URLs too
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.delenv("NO_PROXY")
    elsewhere = url.replace(f":{site.server.port}", f":{servers.free_port()}")
    assert h5fast.read(elsewhere, "last").tolist() == [1, 2, 3]
    assert {entry["url"] for entry in site.take_log()} == {elsewhere}


@pytest.mark.parametrize(
    ("no_proxy", "is_used"), [("", True), ("10.0.0.0/8", True), ("a.test, 127.0.0.0/8", False)]
)
def test_all_proxy_and_networks(site, url, monkeypatch, no_proxy, is_used):
    monkeypatch.setenv("all_proxy", site.server.url.replace("//", "//me:p%40@"))
    monkeypatch.setenv("no_proxy", no_proxy)
    monkeypatch.delenv("NO_PROXY")
    h5fast.File(url).close()
    assert sent(site.take_log(), "proxy-authorization") == ({basic("me:p@")} if is_used else set())


def test_the_proxy_is_chosen_for_each_server(site, url, other, monkeypatch):
    monkeypatch.setenv("http_proxy", site.server.url)
    monkeypatch.setenv("no_proxy", "localhost")
    other.inject("redirect", to=url)
    h5fast.File(other.url("f.h5")).close()
    assert [entry["url"] for entry in site.take_log()] == [url]


@pytest.mark.parametrize("fault", [{"fault": "reset"}, {"fault": "status", "status": 503}], ids=str)
def test_a_mirror_that_fails_is_given_up(site, url, other, values, fault):
    site.inject("redirect", to=other.url("f.h5"), times=1)
    with h5fast.File(url) as file:
        other.inject(**fault)
        np.testing.assert_array_equal(file["packed"][:], values)


@pytest.mark.parametrize(("given", "login"), [("key", "key:"), ("me:%E2%82%AC a@b", "me:€ a@b")])
def test_a_login_in_the_url(site, url, given, login):
    h5fast.File(url.replace("//", f"//{given}@")).close()
    assert sent(site.take_log(), "authorization") == {basic(login)}


def test_a_login_on_another_server_sets_a_cookie(site, url, other, netrc, values):
    """As NASA's Earthdata does."""
    netrc.write_text("machine localhost login me password mine\ndefault login any password other")
    site.inject("redirect", "f.h5", to=other.url("login"), times=1)
    other.inject("redirect", to=site.url("back"))
    ticket = {"Location": "f.h5", "Set-Cookie": "ticket=1; Path=/"}
    site.inject("status", "back", status=302, headers=ticket)
    site.inject("demand", header="Cookie", value="ticket=1")
    np.testing.assert_array_equal(h5fast.read(url, "packed"), values)
    (login,) = other.take_log()
    assert sent([login], "authorization") == {basic("me:mine")}
    assert not sent(site.take_log(), "authorization")


def test_a_cookie_and_netrc_stay_with_their_host(site, url, other, netrc):
    netrc.write_text("machine 127.0.0.1 login me password mine")
    site.inject("status", status=302, headers={"Location": other.url("f.h5"), "Set-Cookie": "a=1"})
    for headers in {}, {"authorization": "given"}:
        h5fast.File(url, storage_options=headers).close()
    assert sent(site.take_log(), "authorization") == {basic("me:mine"), "given"}
    log = other.take_log()
    assert len(log) == 2 and not sent(log, "authorization") | sent(log, "cookie")


# ---- Text


@pytest.mark.parametrize("scheme", ["https", "sftp", "zip://a.h5::ftp"])
@pytest.mark.parametrize(
    "password", ["a/b", "a#b", "a?b", "a b", "a@b", "12/b", "/", "a@b/c", "a\nb"]
)
def test_a_password_is_hidden_whatever_it_holds(scheme, password):
    shown = without_secrets(f"{scheme}://me:{password}@data.test/f.h5?sig=1")
    assert shown == f"{scheme}://data.test/f.h5"


@pytest.mark.parametrize(
    "url",
    [
        "http://data.test:80/a@b.test/f.h5",
        "http://[::1]:80/a@2x.h5",
        "http://store:9000/a@2x.h5",
        "hf://org/model@v1.0/f.h5",
        "abfs://container@account.test/f.h5",
        "zip://f.h5::/a@b/all.zip",
    ],
)
def test_an_at_sign_is_not_always_a_login(url):
    assert without_secrets(url) == url


@pytest.mark.parametrize("chain", ["", "zip://a.h5::"])
def test_a_password_that_needs_encoding(url, chain):
    pytest.importorskip("aiohttp")
    secret = "hunter2"
    with pytest.raises(ValueError, match="percent-encode") as caught:
        h5fast.File(chain + url.replace("//", f"//me:{secret}/{secret}@"))
    assert secret not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


def test_libraries_log_no_signature(site, url, caplog):
    fsspec = pytest.importorskip("fsspec")
    pytest.importorskip("aiohttp")
    site.inject("headers", headers={"Two Words": "1", "Set-Cookie": "hunter2"}, times=1)
    with caplog.at_level(logging.DEBUG):
        h5fast.File(f"{url}?signature=it's-hunter2").close()
    stream = fsspec.filesystem("http", client_kwargs={}).open(f"{url}?signature=hunter2")
    with caplog.at_level(logging.DEBUG):
        assert h5fast.read(stream, "last").tolist() == [1, 2, 3]
    assert "f.h5" in caplog.text and "hunter2" not in caplog.text


# ---- Pickles


@pytest.mark.parametrize("where", ["login", "query", "header"])
def test_only_multiprocessing_pickles_credentials(site, url, netrc, where):
    source, options = {
        "login": (url.replace("//", "//me:hunter2@"), {}),
        "query": (f"{url}?signature=hunter2", {}),
        "header": (url, {"storage_options": {"X-Token": "hunter2"}}),
    }[where]
    dataset = h5fast.File(source, **options)["last"]
    opted_in = h5fast.File(source, pickle_credentials=True, **options)["last"]
    (first, *_) = site.take_log()
    from_worker = pickle.loads(ForkingPickler.dumps(dataset))
    assert b"hunter2" not in pickle.dumps([dataset, from_worker])
    assert "hunter2" not in repr(dataset.__dask_tokenize__())
    for whole in from_worker, copy.deepcopy(dataset), pickle.loads(pickle.dumps(opted_in)):
        assert whole[:].tolist() == [1, 2, 3]
        (again, *_) = site.take_log()
        assert (again["url"], again["headers"]) == (first["url"], first["headers"])

    bare = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(dataset))))
    assert bare.__dask_tokenize__() == dataset.__dask_tokenize__()
    site.inject("demand", header="Authorization", value=basic("worker:own"))
    with pytest.raises(PermissionError, match="pickle_credentials=True"):
        bare[:]
    netrc.write_text("machine 127.0.0.1 login worker password own")
    assert bare[:].tolist() == [1, 2, 3]


def test_a_pickle_does_not_guess_what_a_query_meant(site, url):
    known, unknown, another = (
        h5fast.File(f"{url}?{query}")["last"] for query in ("id=7&sig=a", "run=7", "run=8")
    )
    assert unknown.__dask_tokenize__() != another.__dask_tokenize__()
    site.take_log()
    pickle.loads(pickle.dumps(known))[:]
    assert all(entry["url"].endswith("f.h5?id=7") for entry in site.take_log())
    with pytest.raises(PermissionError, match="pickle_credentials=True"):
        pickle.loads(pickle.dumps(unknown))[:]
