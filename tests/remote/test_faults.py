"""Servers that fail, stall, lie or change their minds."""

import logging
import shutil
import traceback

import h5py
import numpy as np
import pytest

import h5fast
from support import servers

MIB = 1 << 20
pytestmark = pytest.mark.usefixtures("no_backoff")


@pytest.mark.parametrize(
    ("status", "error"),
    [(404, FileNotFoundError), (401, PermissionError), (403, PermissionError), (400, OSError)],
)
@pytest.mark.parametrize("after", [0, 1, 6], ids=["opening", "metadata", "data"])
def test_a_refusal_is_final(site, url, accelerate, status, error, after):
    site.inject("status", status=status, after=after)
    with pytest.raises(error, match=f"answered {status}.*f.h5") as caught:
        h5fast.read(url, "packed", accelerate=accelerate)
    assert type(caught.value) is error
    ranges = [entry["headers"]["Range"] for entry in site.take_log()]
    assert len(ranges) == len(set(ranges))


PASSING = [
    *({"fault": "status", "status": status} for status in (408, 429, 500, 502, 503, 504)),
    {"fault": "status", "status": 429, "headers": {"Retry-After": "0"}},
    {"fault": "reset"},
    {"fault": "short"},
]


def label(fault):
    return "-".join(map(str, fault.values()))


@pytest.mark.parametrize("fault", PASSING, ids=label)
@pytest.mark.parametrize("after", [0, 6], ids=["opening", "data"])
def test_a_passing_fault_is_retried(site, url, values, fault, after):
    site.inject(**fault, after=after, times=5)
    np.testing.assert_array_equal(h5fast.read(url, "packed"), values)
    assert site.faults_met() == 5


@pytest.mark.parametrize("fault", PASSING, ids=label)
def test_retries_end(site, url, fault):
    site.inject(**fault)
    with pytest.raises(OSError, match="(try later|breaking off).*f.h5"):
        h5fast.File(url)
    assert site.faults_met() == 6


def test_retries_back_off(site, url, monkeypatch):
    from h5fast._open import http

    monkeypatch.setattr(http, "RETRIES", http.RETRIES.new(backoff_factor=0.25))
    monkeypatch.setattr("urllib3.util.retry.time.sleep", (pauses := []).append)
    site.inject("status", status=503, times=5)
    h5fast.File(url).close()
    site.inject("status", status=429, headers={"Retry-After": "86400"}, times=1)
    h5fast.File(url).close()
    assert pauses == [0.5, 1, 2, 4, 30]


def test_a_failed_read_can_be_tried_again(site, url, values, accelerate):
    with h5fast.File(url, accelerate=accelerate) as file:
        for read, expected in [
            (lambda: file["last"][:], [1, 2, 3]),
            (lambda: file["packed"][1000:], values[1000:]),
        ]:
            site.inject("status", status=403)
            with pytest.raises(PermissionError):
                read()
            site.lift()
            np.testing.assert_array_equal(read(), expected)


@pytest.mark.parametrize("call", [h5fast.tree, h5fast.load, lambda file: "last/x" in file])
def test_a_failure_is_not_taken_for_damage_or_absence(site, url, call):
    with h5fast.File(url) as file:
        site.inject("status", status=403)
        with pytest.raises(PermissionError):
            call(file)


@pytest.mark.parametrize("fault", ["silence", "stall"])
def test_a_silent_server_times_out(site, url, monkeypatch, fault):
    monkeypatch.setattr("h5fast._open.http_client.TIMEOUT", 0.05)
    site.inject(fault)
    with pytest.raises(TimeoutError, match="silent.*f.h5"):
        h5fast.File(url)


def test_nobody_listens(server):
    with pytest.raises(ConnectionError, match="cannot connect"):
        h5fast.File(f"http://127.0.0.1:{servers.free_port()}/f.h5")


@pytest.mark.parametrize("after", [0, 1], ids=["at once", "later"])
def test_a_server_that_ignores_range_is_read_once(site, url, values, after):
    site.inject("ignore range", after=after)
    with h5fast.File(url) as file:
        for name in "packed", "raw":
            np.testing.assert_array_equal(file[name][:], values)
    assert site.faults_met() == 1
    with pytest.raises(h5fast.LimitError, match="ignores Range"):
        h5fast.read(url, "last", max_bytes=MIB)


@pytest.mark.parametrize(
    "headers",
    [
        {"Content-Range": None},
        {"Content-Range": "bytes 0-262143/*"},
        {"Content-Range": "bytes 1-262144/99999999"},
        {"Content-Range": "bytes 0-99/99999999"},
        {"Content-Range": "bytes 0-999999/99999999"},
        {"Content-Encoding": "gzip"},
    ],
    ids=str,
)
def test_a_reply_that_is_not_the_range_is_refused(site, url, headers):
    site.inject("headers", headers=headers)
    with pytest.raises(OSError, match="download the file instead"):
        h5fast.File(url)


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"", "empty"), (b"<!DOCTYPE html><html>Sign in</html>", "HTML|web page")],
)
def test_what_is_not_hdf5_is_named(site, content, words):
    (site.folder / "f.h5").write_bytes(content)
    with pytest.raises(h5fast.FormatError, match=words):
        h5fast.File(site.url("f.h5"))


@pytest.mark.parametrize("after", [1, 3, 8])
@pytest.mark.parametrize("new_size", ["same", "shorter"])
def test_an_object_replaced_in_mid_read(site, url, accelerate, after, new_size):
    shutil.copy(site.folder / "f.h5", site.folder / "new.h5")
    with h5py.File(site.folder / "new.h5", "r+" if new_size == "same" else "w") as file:
        file.require_dataset("raw", (2048, 2048), "i4")[0] = 0
    paths = {"source": str(site.folder / "new.h5"), "target": str(site.folder / "f.h5")}
    site.inject("replace", after=after, times=1, **paths)
    with h5fast.File(url, accelerate=accelerate) as file:
        assert not file.changed() or after == 1
        with pytest.raises(h5fast.FileChangedError, match="f.h5: the object was replaced"):
            file["packed"][:]
        assert file.changed()


def test_detect_changes_off_allows_servers_that_disagree_on_etags(site, url, values):
    site.inject("headers", headers={"ETag": '"other"'}, after=1)
    np.testing.assert_array_equal(h5fast.read(url, "raw", detect_changes=False), values)


def test_a_weak_etag_is_the_same_version_as_its_strong_form(site, url, values):
    site.inject("headers", headers={"ETag": 'W/"1"'}, times=1)
    site.inject("headers", headers={"ETag": '"1"'}, times=3)
    site.inject("headers", headers={"ETag": 'W/"2"'})
    with h5fast.File(url) as file:
        assert [file.changed() for _ in range(4)] == [False, False, False, True]


@pytest.mark.parametrize("encoding", ["aws-chunked", "UTF-8", "Identity"])
def test_an_encoding_that_is_no_compression(site, url, encoding):
    site.inject("headers", headers={"Content-Encoding": encoding})
    assert h5fast.read(url, "last").tolist() == [1, 2, 3]


@pytest.mark.parametrize("most", [1, 3])
def test_max_requests(url, values, monkeypatch, most):
    from h5fast._open import transport

    active, counts, fetch = [], [], transport._fetch

    def counted(wanted):
        active.append(wanted)
        counts.append(len(active))
        fetch(wanted)
        active.remove(wanted)

    monkeypatch.setattr(transport, "_fetch", counted)
    found = h5fast.read(url, "raw", np.s_[::128], max_requests=most)
    np.testing.assert_array_equal(found, values[::128])
    assert len(counts) > most >= max(counts)


@pytest.mark.parametrize(
    "fault",
    [
        *PASSING[-3:],
        {"fault": "status", "status": 403},
        {"fault": "redirect", "to": "f.h5?signature=hunter2"},
        {"fault": "redirect", "to": "file:///f.h5?signature=hunter2"},
        {"fault": "headers", "headers": {"ETag": '"other"'}},
    ],
    ids=label,
)
def test_no_message_holds_a_secret(site, url, caplog, fault):
    caplog.set_level(logging.DEBUG, "urllib3")
    secret = "hunter2"
    signed = f"{url.replace('//', f'//user:{secret}@')}?signature={secret}"
    file = h5fast.File(signed, storage_options={"X-Token": secret})
    shown = [repr(file), file.filename, repr(file["raw"]), str(h5fast.tree(file, depth=0))]
    site.inject(**fault)
    for mistake in [
        lambda: file["raw"][:],
        lambda: file["absent"],
        lambda: h5fast.File(signed, "w"),
    ]:
        with pytest.raises((OSError, KeyError)) as caught:
            mistake()
        assert secret not in repr(caught.value.__context__)
        shown += [repr(caught.value), *traceback.format_exception(caught.value)]
    assert file.filename == url
    assert secret not in "".join(shown) + caplog.text
