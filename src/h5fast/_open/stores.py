"""Ranges of an object in any of fsspec's file systems."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from .._errors import Error
from .discretion import discreetly
from .streams import read_range
from .transport import Piece, Settings, Stamp, Transport
from .url_text import describe_failure

# The entries of `info()` by which file systems tell versions apart, best first.
_VERSION_KEYS = (
    "generation",
    "ETag",
    "etag",
    "blob_id",
    "sha",
    "Last-Modified",
    "last_modified",
    "LastModified",
    "mtime",
    "modify",
    "modificationTime",
    "updated",
    "created",
)


def explained(name: str) -> AbstractContextManager[None]:
    """Turn a library's failure into an OSError of the same kind that quotes no signature."""
    return discreetly(partial(_explain, name))


def _explain(name: str, error: Exception) -> Exception:
    is_ours = isinstance(error, Error) or getattr(error, "filename", None) == name
    if is_ours or isinstance(error, ImportError | MemoryError | TypeError):
        return error
    # Over HTTP, fsspec calls any failure to find the size "not found".
    cause = error.__cause__ if hasattr(error.__cause__, "status") else error
    status = next(
        (vars(cause)[key] for key in ("status", "status_code", "code") if key in vars(cause)), 0
    )
    # gcsfs gives a refusal no status, and the SDKs have classes of their own for missing keys.
    is_refusal = re.match(
        r"\w*(Credential|Authentication)|\w+ Forbidden", f"{type(error).__name__} {error}"
    )
    if isinstance(error, PermissionError) or status in (401, 403) or is_refusal:
        code, remedy = errno.EACCES, "check the credentials in storage_options"
    elif isinstance(error, FileNotFoundError) or status == 404:
        return OSError(errno.ENOENT, "there is no such object; check the URL", name)
    else:
        code = errno.ETIMEDOUT if "Timeout" in type(error).__name__ else errno.EIO
        remedy = "check the URL, storage_options and the network"
    return OSError(code, f"{describe_failure(cause or error)}; {remedy}", name)


class StoreTransport(Transport):
    """Replies say nothing of versions, so the store is asked again after each batch of them."""

    needs_verifying = True

    def __init__(self, fs: Any, path: str, name: str, settings: Settings) -> None:
        super().__init__(name, settings)
        self._path = path
        self._first_fs = fs
        self._file_systems = {} if fs is None else {os.getpid(): fs}
        self._files: dict[int, Any] = {}
        self._content: Piece | None = None
        # A synchronous file system may have one connection, or one position in an archive.
        self._is_async = getattr(type(fs), "async_impl", False)
        self.concurrency = self._most_requests if self._is_async else 1
        self.size, self.version = self._first_stamp()

    def _first_stamp(self) -> Stamp:
        return self.stamp_now()

    @property
    def _fs(self) -> Any:
        if (pid := os.getpid()) not in self._file_systems:
            self._file_systems[pid] = self._make_fs()
        return self._file_systems[pid]

    def _make_fs(self) -> Any:
        """A file system does not survive a fork, but can be made again from its arguments."""
        first = self._first_fs
        return type(first)(*first.storage_args, **first.storage_options)

    @property
    def _file(self) -> Any:
        with self.lock():
            if (pid := os.getpid()) not in self._files:
                self._files[pid] = self.open_file()
            return self._files[pid]

    def open_file(self) -> Any:
        return self._fs.open(self._path, "rb", cache_type="none")

    def _forget_listings(self) -> None:
        for path in self._path, self._path.rpartition("/")[0]:
            self._fs.invalidate_cache(path)

    def stamp_now(self) -> Stamp:
        with explained(self.name):
            self._forget_listings()
            return self._stamp_of(self._fs.info(self._path))

    def close(self) -> None:
        self._content = None

    def _stamp_of(self, info: dict[str, Any]) -> Stamp:
        if info.get("type") == "directory" or info.get("size") is None:
            raise NotAFileError(
                errno.EISDIR, "this is a folder, or has no size; give one file's URL", self.name
            )
        version = next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), None)
        return int(info["size"]), version and version.removeprefix("W/")

    def pieces(self, start: int, end: int) -> Iterator[Piece]:
        if (piece := self._content) is None:
            with explained(self.name):
                piece = self._read(start, end)
        if len(piece) == self.size > end - start:  # the server ignores ranges
            self._content, piece = piece, memoryview(piece)[start:end]
        if len(piece) != end - start:
            self.verify()
            raise OSError(
                errno.EIO,
                f"{len(piece)} bytes came for a range of {end - start}; download the file instead",
                self.name,
            )
        yield piece

    def _read(self, start: int, end: int) -> Piece:
        try:
            if self._is_async:
                return self._fs.cat_file(self._path, start=start, end=end)  # type: ignore[no-any-return]
            with self.lock():
                return read_range(self._file, start, end)
        except Exception:
            self.verify()  # a read of another version fails in many ways
            raise


class LocalTransport(StoreTransport):
    """`cp -p` keeps a file's size and date, and leaves only a new change time."""

    _last: os.stat_result | None = None
    _was_rewritten = False

    def stamp_now(self) -> Stamp:
        size, date = super().stamp_now()
        with self.lock():
            now = os.stat(self._path)
            last, self._last = self._last or now, now
            # A new mode, link or owner moves the change time as well.
            is_explained = any(
                getattr(now, field) != getattr(last, field)
                for field in ("st_mode", "st_nlink", "st_uid", "st_gid")
            )
            self._was_rewritten |= now.st_ino != last.st_ino or (
                now.st_ctime_ns != last.st_ctime_ns and not is_explained
            )
        return size, "rewritten" if self._was_rewritten else f"{date} {now.st_ino}"


class NotAFileError(Error, IsADirectoryError):
    """The URL names a prefix, or a stream of unknown length."""


class S3Transport(StoreTransport):
    """s3fs compares each reply's ETag. If-Match would not do, since some stores ignore it."""

    def __init__(
        self, fs: Any, path: str, name: str, settings: Settings, version_id: str | None = None
    ) -> None:
        self._version_id = version_id
        self.size = -1
        super().__init__(fs, path, name, settings)

    def _first_stamp(self) -> Stamp:
        with explained(self.name):
            details = self._file.details
        is_compared = getattr(self._fs, "local_expiry_check", False) and details.get("ETag")
        self.needs_verifying = not (is_compared or self._version_id)
        return self._stamp_of(details)

    def open_file(self) -> Any:
        self._forget_listings()
        file = self._fs.open(self._path, "rb", cache_type="none", version_id=self._version_id)
        self._version_id = file.version_id
        if self.size >= 0:  # in a forked child
            self.require_same(self._stamp_of(file.details))
        return file

    def _read(self, start: int, end: int) -> Piece:
        from s3fs.utils import FileExpired

        if self.needs_verifying or not (self._detect_changes or self._version_id):
            return super()._read(start, end)
        try:
            # fsspec's hook for one range. Unlike seek and read, threads can share it.
            return self._file._fetch_range(start, end)  # type: ignore[no-any-return]
        except FileExpired:
            raise self.change_error() from None
        except OSError:
            self.verify()
            raise
