"""Enough to open the same file again, and to know it is the same."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from typing import Any

from .._errors import ClosedError, FileChangedError, printable
from .._native._files import FileHandle, FileVersion
from .._native._nodes import Node
from .._open.opening import open_handle
from .lazy import lazy


class Origin(ABC):
    """Objects that were pickled together from one File share this, and so one descriptor."""

    def __init__(self, path: str, options: dict[str, Any], *stamp: object) -> None:
        self.path = path
        self.options = options
        self.stamp = stamp
        self._closed = False

    @lazy
    def handle(self) -> FileHandle:
        if self._closed:
            raise ClosedError(f"{printable(self.path)}: the file is closed")
        return self._open()

    def find(self, name: str) -> tuple[FileHandle, Node]:
        handle = self.handle
        if self._closed:  # by another thread, while this one was opening it
            handle.close()
        return handle.find(None, name)

    @abstractmethod
    def _open(self) -> FileHandle: ...

    @abstractmethod
    def changed(self) -> bool: ...

    @property
    def token(self) -> tuple[object, ...]:
        """A key that is the same in every process, for as long as the file is unchanged."""
        return self.path, *self.stamp

    @property
    def closed(self) -> bool:
        return self.handle.closed if "handle" in vars(self) else self._closed

    def close(self) -> None:
        self._closed = True
        if "handle" in vars(self):
            self.handle.close()

    def _refuse_change(self) -> None:
        if self.options["detect_changes"]:
            raise FileChangedError(
                f"{printable(self.path)}: the file was rewritten or replaced since this object was "
                "pickled; open it again. If it is a copy, or is only touched or appended to, pass "
                "detect_changes=False"
            )


class LocalOrigin(Origin):
    def __init__(self, path: str, options: dict[str, Any], version: FileVersion) -> None:
        super().__init__(path, options, *version.token)
        self._version = version

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalOrigin, (self.path, self.options, self._version)

    def changed(self) -> bool:
        return not self._version.is_at(self.path)

    def require_unchanged(self) -> None:
        if self.changed():
            os.stat(self.path)  # which raises if the file has gone
            self._refuse_change()

    def _open(self) -> FileHandle:
        self.require_unchanged()  # first, as what is there now may not be HDF5
        handle = open_handle(self.path, **self.options)
        self.require_unchanged()
        return handle
