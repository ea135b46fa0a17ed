"""The private state of a group, dataset or named type, which its helper classes share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import ClosedError, printable
from .._native._files import FileHandle
from .._native._handles import Handle
from .._native._nodes import Node
from .._types.items import ItemType, item_of, own_dtype
from .lazy import lazy
from .origin import LocalOrigin, Origin

if TYPE_CHECKING:
    _Base = Handle
else:
    _Base = object  # each subclass brings its own kind of Handle


class ObjectHandle(_Base):
    # Unpickling sets these three, and leaves the file unopened until it is first used.
    _origin: Origin
    _pickled_name: str
    _pickled_sources: tuple[LocalOrigin, ...] | None  # None unless it reads other files

    def __bool__(self) -> bool:
        return not self._closed

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ObjectHandle):
            return NotImplemented
        return self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def _find_again(self) -> tuple[FileHandle, Node]:
        for source in self._pickled_sources or ():
            source.require_unchanged()
        return self._origin.find(self._pickled_name)

    @property
    def _identity(self) -> tuple[object, ...]:
        return self._file.identity, self._node.address

    @property
    def _closed(self) -> bool:
        return self._file.closed if self._bound else self._origin.closed

    @property
    def _where(self) -> str:
        if self._bound:
            return self._node.where
        return printable(f"{self._origin.path}: {self._pickled_name}")

    def _require_open(self, error: type[ClosedError] = ClosedError) -> None:
        if self._closed:
            raise error(f"{self._where}: the file is closed")

    @lazy
    def _item(self) -> ItemType:
        """The item type of a dataset or named type."""
        self._require_open()
        return item_of(self._node)

    @property
    def _dtype(self) -> np.dtype[Any]:
        """A dataset's dtype, as h5py gives it."""
        stored = self._node.stored_dtype
        return own_dtype(self._item) if stored is None else stored
