"""Ranges of an object over HTTP(S), by urllib3."""

from __future__ import annotations

import errno
import re
from collections.abc import Iterator, Mapping
from typing import Any

from urllib3 import BaseHTTPResponse, Retry, exceptions

from .._errors import LimitError, printable
from .discretion import discreetly
from .http_client import Client, release
from .transport import Piece, Settings, Stamp, Transport
from .url_text import describe_failure

RETRIES = Retry(
    total=None,
    connect=2,
    read=5,  # resets, short bodies and silence
    status=5,
    other=0,  # such as a bad certificate
    status_forcelist=(408, 429, 500, 502, 503, 504),
    raise_on_status=False,
    backoff_factor=0.25,
    backoff_jitter=0.1,
    retry_after_max=30,
)
# The first request is for these bytes, not a HEAD: it saves a round trip, and a URL that is signed
# for GET refuses HEAD.
HEAD_BYTES = 256 << 10
_PIECE_BYTES = 512 << 10
_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")
_BROKEN_BODY = (exceptions.ProtocolError, exceptions.ReadTimeoutError, exceptions.SSLError)
# Stores repeat whatever Content-Encoding an upload had, such as "aws-chunked" or "UTF-8".
_COMPRESSED = re.compile(r"(?i)\b(?:gzip|deflate|br|zstd|compress)\b")


class HTTPTransport(Transport):
    def __init__(
        self, url: str, headers: Mapping[str, Any], name: str, max_bytes: int, settings: Settings
    ) -> None:
        super().__init__(name, settings)
        for key, value in headers.items():
            if not (
                isinstance(key, str) and isinstance(value, str) and (key + value).isprintable()
            ):
                raise TypeError(
                    f"{printable(name)}: over HTTP, storage_options are the request's headers, so "
                    f"{key!r} must be one line of text"
                )
        try:
            self._client = Client(url, headers)
        except exceptions.LocationValueError:
            raise ValueError(f"{printable(name)}: this is not a valid URL") from None
        self._max_bytes, self.concurrency = max_bytes, self._most_requests
        #: All of the object, if the server ignores Range.
        self._content: bytearray | None = None
        self.size = -1
        self.head = b"".join(self.pieces(0, HEAD_BYTES))
        self.commit = self._client.commit

    def pieces(self, start: int, end: int) -> Iterator[Piece]:
        pieces = self._pieces(start, end)
        while True:
            with discreetly(self._explain):
                piece = next(pieces, None)
            if piece is None:
                return
            yield piece

    def stamp_now(self) -> Stamp:
        with discreetly(self._explain):
            response = self._client.get_afresh(_asking_for(0, 1), RETRIES)
        try:
            self._require_success(response)
            if response.status == 206:
                return self._range_of(response)[2], _version_of(response)
            length = 0 if response.status == 416 else response.headers.get("Content-Length")
            return int(self.size if length is None else length), _version_of(response)
        finally:
            release(response)

    def close(self) -> None:
        self._content = None

    def _pieces(self, start: int, end: int) -> Iterator[Piece]:
        """A body that breaks off is resumed where it broke."""
        retries = RETRIES
        while start < end and start != self.size:
            if (content := self._content) is not None:
                part = memoryview(content)[start:end]
                start += len(part)
                yield part
                break
            response = self._client.get(_asking_for(start, end), retries)
            try:
                self._require_success(response)
                if response.status == 416:  # the object ends before `start`
                    if self.size >= 0:
                        raise self.change_error()
                    self.size = 0
                elif response.status == 200:
                    self._download(response)
                else:
                    for piece in self._body(response, start, end):
                        start += len(piece)
                        yield piece
            except _BROKEN_BODY as error:
                broken = exceptions.ProtocolError(error) if _is_tls(error) else error
                retries = retries.increment("GET", self.name, error=broken)
                retries.sleep()
            finally:
                release(response)
        if start < min(end, self.size):
            raise self.change_error()

    def _hold_to_first(self, size: int, response: BaseHTTPResponse) -> None:
        if self.size < 0:
            self.size, self.version = size, _version_of(response)
        self.require_same((size, _version_of(response)))

    def _range_of(self, response: BaseHTTPResponse) -> tuple[int, int, int]:
        found = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        if not found or int(found[3]) >> 63:
            raise self._misbehaviour("does not say which bytes it sent, or of how many")
        return int(found[1]), int(found[2]) + 1, int(found[3])

    def _body(self, response: BaseHTTPResponse, start: int, end: int) -> Iterator[bytes]:
        first, stop, size = self._range_of(response)
        self._hold_to_first(size, response)
        if first != start or not start < stop <= min(end, size):
            raise self._misbehaviour(f"sent bytes {first} to {stop} for {start} to {end}")
        if _COMPRESSED.search(response.headers.get("Content-Encoding", "")):
            raise self._misbehaviour("sends ranges of a compressed copy")
        for piece in response.stream(_PIECE_BYTES, decode_content=False):
            if (start := start + len(piece)) > stop:
                raise self._misbehaviour("sent more bytes than it promised")
            yield piece
        if start < stop:
            raise exceptions.ProtocolError("the body is short")

    def _download(self, response: BaseHTTPResponse) -> None:
        with self.lock():
            if self._content is not None:
                return
            self._require_room(response.length_remaining or 0)
            content = bytearray()
            for piece in response.stream(_PIECE_BYTES, decode_content=True):
                content += piece
                self._require_room(len(content))
            self._hold_to_first(len(content), response)
            self._content = content

    def _require_room(self, needed: int) -> None:
        if needed > self._max_bytes:
            raise LimitError(
                f"{printable(self.name)}: the server ignores Range, so the whole file must be held "
                f"in memory, and it is larger than max_bytes, which is {self._max_bytes}; download "
                "it to disk, or raise the limit"
            )

    def _require_success(self, response: BaseHTTPResponse) -> None:
        status = response.status
        if status in (200, 206, 416):
            return
        if status in (404, 410):
            code, remedy = errno.ENOENT, "check the URL"
        elif status in (401, 403, 407):
            code, remedy = errno.EACCES, "check its signature, ~/.netrc or storage_options"
        elif status in RETRIES.status_forcelist:
            code, remedy = errno.EIO, f"it was asked {RETRIES.status} more times, so try later"
        else:
            code, remedy = errno.EIO, "check the URL and the headers"
        raise OSError(code, f"the server answered {status}; {remedy}", self.name)

    def _misbehaviour(self, what: str) -> OSError:
        return OSError(errno.EIO, f"the server {what}; download the file instead", self.name)

    def _explain(self, error: Exception) -> Exception:
        if not isinstance(error, exceptions.HTTPError):
            return error
        cause = getattr(error, "reason", None) or error
        if isinstance(cause, exceptions.ProxySchemeUnknown):
            return OSError(errno.EINVAL, "the proxy must be an http:// or https:// one", self.name)
        if isinstance(cause, exceptions.LocationValueError):
            return OSError(errno.EINVAL, "this is not a valid URL, or leads to none", self.name)
        if isinstance(cause, exceptions.NewConnectionError):
            code, what = errno.ECONNREFUSED, f"cannot connect ({describe_failure(cause)})"
        elif isinstance(cause, exceptions.TimeoutError):
            code, what = errno.ETIMEDOUT, "the server stayed silent"
        elif isinstance(cause, exceptions.ProtocolError):
            code, what = errno.ECONNRESET, f"replies kept breaking off ({describe_failure(cause)})"
        else:
            code, what = errno.EIO, describe_failure(cause)
        return OSError(code, f"{what}; check the URL and the network", self.name)


def _asking_for(start: int, end: int) -> dict[str, str]:
    return {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}


def _version_of(response: BaseHTTPResponse) -> str | None:
    """Apache calls an ETag weak until the file is a second old."""
    etag = response.headers.get("ETag", "").removeprefix("W/")
    return etag or response.headers.get("Last-Modified")


def _is_tls(error: Exception) -> bool:
    """urllib3 retries no TLS error, but within a body it is just a broken connection."""
    return isinstance(error, exceptions.SSLError)
