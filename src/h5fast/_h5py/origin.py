"""Enough to open the same local file again, and to know it is the same."""

from __future__ import annotations

import os
from typing import Any

from .._errors import ClosedError, FileChangedError, printable
from .._native._engine import FileHandle
from .._open.opening import open_handle
from .lazy import lazy


class Origin:
    """Objects that were pickled together from one File share this, and so one descriptor."""

    def __init__(self, path: str, options: dict[str, Any], size: int, version: object) -> None:
        self.path = path
        self.options = options
        self.stamp = size, version  # for a local file, its modification time
        self._closed = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Origin, (self.path, self.options, *self.stamp)

    @lazy
    def handle(self) -> FileHandle:
        if self._closed:
            raise ClosedError(f"{printable(self.path)}: the file is closed")
        return self._open()

    def _open(self) -> FileHandle:
        self._require_same(_stamp_at(self.path))  # first, as what is there now may not be HDF5
        handle = open_handle(self.path, **self.options)
        self._require_same(handle.stamp[2:])
        return handle

    @property
    def token(self) -> tuple[object, ...]:
        """The same in every process, for as long as the file is unchanged."""
        return self.path, *self.stamp

    @property
    def closed(self) -> bool:
        return self.handle.closed if "handle" in vars(self) else self._closed

    def close(self) -> None:
        self._closed = True
        if "handle" in vars(self):
            self.handle.close()

    def _require_same(self, stamp: tuple[object, ...]) -> None:
        if stamp != self.stamp and self.options.get("detect_changes", True):
            raise FileChangedError(
                f"{printable(self.path)}: the file was rewritten since this object was pickled; "
                "open it again. If it is only touched or appended to, pass detect_changes=False"
            )


def _stamp_at(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns
