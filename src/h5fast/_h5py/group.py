"""Groups: mappings from names to objects."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from .._errors import (
    ClosedLookupError,
    MissingFeatureError,
    NotFoundError,
    UnsupportedError,
    refuse_write,
)
from .._native._files import FileHandle
from .._native._handles import GroupHandle, wrap
from .._native._nodes import Link
from .._native._walks import walk
from .._open.opening import open_handle
from .._open.options import wants_locking
from .._types.names import encode_name, unescape_name
from .._types.references import Reference
from .base import HLObject
from .dataset import Dataset
from .identifiers import GroupID
from .links import ExternalLink, HardLink, SoftLink
from .mappings import ReadOnlyMapping
from .refusals import writer

_T = TypeVar("_T")
_AnyLink = HardLink | SoftLink | ExternalLink


class Group(HLObject, GroupHandle, ReadOnlyMapping):
    """A mapping from names, paths and references to groups, datasets and named types.

    Names are listed in creation order where the file tracks that, and otherwise sorted.
    """

    _kind = "group"

    @property
    def id(self) -> GroupID:
        return GroupID(self)

    def _getitem(self, name: object) -> Any:
        if isinstance(name, Reference):
            return self._dereference(name)
        encoded = encode_name(name)
        self._require_open(ClosedLookupError)
        return wrap(*self._file.find(self._node, encoded))

    def get(
        self,
        name: Any,
        default: Any = None,
        getclass: bool = False,
        getlink: bool = False,
        elink_mode: str | None = None,
        elink_locking: bool | str | None = None,
        elink_swmr: bool | None = None,
    ) -> Any:
        """The member, or ``default`` if there is none.

        With ``getlink``, the link of that name instead, unfollowed. With ``getclass``, the class
        of the member or link.
        """
        self._check_link_options(elink_mode, elink_swmr)
        locks = elink_locking is not None and wants_locking(elink_locking)
        found: Any = self._link(name) if getlink else self._value(name)
        if found is None:
            return default
        if locks and not getlink:
            self._refuse_a_writer(found._file)
        return type(found) if getclass else found

    # Compiled, but not as slots, which would lose their arguments' names.
    __contains__ = GroupHandle._contains
    __iter__ = GroupHandle._iterate
    __len__ = GroupHandle._count

    def __reversed__(self) -> Iterator[Any]:
        return iter(list(self)[::-1])

    def visit(self, func: Callable[[Any], _T | None]) -> _T | None:
        """Call ``func(path)`` once for each object below, until it returns something."""
        return self._visit(func, of_links=False, with_items=False)

    def visititems(self, func: Callable[[Any, Any], _T | None]) -> _T | None:
        """Call ``func(path, object)`` once for each object below, until it returns something."""
        return self._visit(func, of_links=False, with_items=True)

    def visit_links(self, func: Callable[[Any], _T | None]) -> _T | None:
        """Call ``func(path)`` once for each link below, until it returns something."""
        return self._visit(func, of_links=True, with_items=False)

    def visititems_links(self, func: Callable[[Any, Any], _T | None]) -> _T | None:
        """Call ``func(path, link)`` once for each link below, until it returns something."""
        return self._visit(func, of_links=True, with_items=True)

    def require_group(self, name: str | bytes) -> Group:
        """The group of that name. It cannot be created if it is missing."""
        return self._require(name, Group)

    def require_dataset(
        self, name: str | bytes, shape: Any, dtype: DTypeLike, exact: bool = False, **kwds: Any
    ) -> Dataset:
        """The dataset of that name, if it has this shape and type. It cannot be created."""
        dataset = self._require(name, Dataset)
        shape = (shape,) if isinstance(shape, int) else shape
        if shape != dataset.shape and (
            "maxshape" not in kwds or kwds["maxshape"] != dataset.maxshape
        ):
            raise TypeError(f"{dataset._where}: the shape is {dataset.shape}, not {shape}")
        if not (dataset.dtype == dtype if exact else np.can_cast(np.dtype(dtype), dataset.dtype)):
            raise TypeError(f"{dataset._where}: the type is {dataset.dtype}, not {dtype}")
        return dataset

    create_group = writer("create a group")
    create_dataset = create_dataset_like = writer("create a dataset")
    create_virtual_dataset = build_virtual_dataset = writer("create a virtual dataset")
    copy = writer("copy an object")
    move = writer("move an object")

    def __repr__(self) -> str:
        if self._closed:
            return "<Closed HDF5 group>"
        return f"<HDF5 group {self._short_name()} ({len(self)} members)>"

    def _ipython_key_completions_(self) -> list[str]:
        return [name for name in self if isinstance(name, str)]

    def _get(self, name: object) -> Any:
        try:
            if isinstance(name, Reference):
                return self._dereference(name)
            path = name if isinstance(name, str) else encode_name(name)
            return None if self._closed else wrap(*self._file.find(self._node, path, suggest=False))
        except NotFoundError:
            return None

    def _require(self, name: str | bytes, cls: type[_T]) -> _T:
        self._require_open()
        if name not in self:
            refuse_write(self._where, f"create {name!r}")
        found = self[name]
        if not isinstance(found, cls):
            raise TypeError(f"{found._where}: is a {found._kind}, not a {cls.__name__.lower()}")
        return found

    def _link(self, name: object) -> _AnyLink | None:
        link = self._find_link(name)
        return None if link is None else self._describe(link)

    def _describe(self, link: Link) -> _AnyLink:
        if link.kind == "hard":
            return HardLink()
        if link.kind == "other" or link.path is None:
            raise UnsupportedError(f"{self._where}: {link.name!r} is a user-defined link")
        if link.filename is None:
            return SoftLink(link.path)
        return ExternalLink(os.fsdecode(encode_name(link.filename)), unescape_name(link.path))

    def _visit(self, func: Callable[..., _T | None], of_links: bool, with_items: bool) -> _T | None:
        self._require_open()
        file, needs_no_datasets = self._file, of_links or not with_items
        for entry in walk(self._node):
            node: Any = entry.node
            # As in h5py, a dataset need not be opened for its name or link to be visited.
            if (error := entry.error) and entry.is_unopened_dataset and needs_no_datasets:
                error = None
            if error and node is None:
                raise error
            if entry.depth and (of_links or (entry.kind == "hard" and not entry.is_repeat)):
                path = unescape_name(entry.relative_path)
                if not with_items:
                    result = func(path)
                else:
                    result = func(path, self._describe(entry) if of_links else wrap(file, node))
                if result is not None:
                    return result
            # A group that cannot be listed has been visited first, as in h5py.
            if error:
                raise error
        return None

    def _check_link_options(self, mode: str | None, swmr: bool | None) -> None:
        if mode not in (None, "r"):
            refuse_write(self._where, f"follow a link with elink_mode={mode!r}")
        if swmr:
            raise MissingFeatureError(f"{self._where}: elink_swmr=True is not supported")

    def _refuse_a_writer(self, linked: FileHandle) -> None:
        """Make the check that a linked file skipped, if it was opened with ``locking=False``."""
        if linked.identity != self._file.identity and not linked.options["locking"]:
            remote = linked.transport and {"storage_options": linked.transport.storage_options}
            open_handle(linked.url or linked.path, locking=True, **remote or {}).close()
