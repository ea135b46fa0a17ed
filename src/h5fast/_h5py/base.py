"""What groups, datasets and named types have in common."""

from __future__ import annotations

import os
import posixpath
import sys
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .._errors import Error, FormatError, NotFoundError, printable
from .._native._handles import Handle, wrap
from .._native._nodes import read_region
from .._native._walks import walk
from .._read.regions import Region
from .._types.items import own_dtype
from .._types.names import escape_name, unescape_name
from .._types.references import Reference, RegionReference
from .attributes import AttributeManager
from .handle import ObjectHandle
from .identifiers import ObjectID, TypeID
from .lazy import lazy
from .origin import LocalOrigin, Origin
from .pickling import ELSEWHERE, Sources, origin_of, sources_of
from .refusals import writer

if TYPE_CHECKING:
    from .file import File
    from .group import Group


class HLObject(ObjectHandle):
    """Base of Group, Dataset and Datatype."""

    # By kind. The classes import this module, so file.py fills it in.
    _classes: ClassVar[dict[str, Any]] = {}
    _is_file: ClassVar[bool] = False
    _kind: ClassVar[str]

    def __init__(self, bind: ObjectID) -> None:
        """Objects come from indexing a File. As in h5py, one can also be made from an ``id``."""
        owner = bind._owner if isinstance(bind, ObjectID) else None
        if not isinstance(owner, HLObject) or owner._kind != self._kind:
            raise ValueError(f"{bind!r} is not the id of a {self._kind}")
        self._bind(owner._file, owner._node)

    @property
    def name(self) -> Any:
        """The path by which this was reached: bytes if it is not UTF-8, None once closed."""
        if self._closed:
            return None
        name = self._node.name
        return unescape_name(name if name.startswith("/") else self._searched_name) or None

    @property
    def file(self) -> File:
        """The file that holds this object."""
        self._require_open()
        file_class = self._classes["file"]
        file: File = file_class.__new__(file_class)
        file._bind(*self._file.find(None, "/"))
        return file

    @property
    def parent(self) -> Group:
        """The group that ``name`` is in."""
        self._require_open()
        if self.name is None:
            raise ValueError(f"{self._where}: no group links to this object")
        parent: Group = wrap(*self._file.find(None, posixpath.dirname(self.name)))
        return parent

    attrs = property(AttributeManager, doc="The attributes, as a mapping.")

    @property
    def id(self) -> ObjectID:
        """A small, read-only part of h5py's low-level object."""
        return ObjectID(self)

    @property
    def ref(self) -> Reference:
        """A reference to this object."""
        self._require_open()
        return Reference(self._node.address.to_bytes(8, sys.byteorder))

    @property
    def regionref(self) -> RegionInspector:
        """Tells the shapes behind a region reference."""
        return RegionInspector(self)

    def _repr_html_(self) -> str | None:
        from .._inspect.reprs import html_of  # which only a notebook needs

        return html_of(self)

    def __reduce__(self) -> tuple[Any, ...]:
        self._require_open()
        # Not the class itself, which claims to be h5py's under compat.install().
        kind = "file" if self._is_file else self._kind
        if not self._bound:
            origin, name, sources = self._origin, self._pickled_name, self._pickled_sources
        else:
            origin, name, sources = origin_of(self._file), self._name_in_file(), None
            if self._reads_other_files:  # checking remote ones would take a request for each
                sources = self._sources.local if isinstance(origin, LocalOrigin) else ()
        return _unpickle, (kind, origin, name, sources)

    def __copy__(self) -> Any:
        copy = type(self).__new__(type(self))
        copy._bind(self._file, self._node)
        return copy

    def __dask_tokenize__(self) -> tuple[object, ...]:
        """A key that every process agrees on while the file and its sources are unchanged."""
        if not self._bound and self._pickled_sources is None:
            return "h5fast", *self._origin.token, self._pickled_name
        file = self._file
        sources = self._sources.token if self._reads_other_files else ()
        if file.path is None and file.url is None:
            return "h5fast", os.getpid(), *self._identity, *sources
        return "h5fast", *origin_of(file).token, self._name_in_file(), *sources

    @property
    def _reads_other_files(self) -> bool:
        return self._kind == "dataset" and self._node.storage in ELSEWHERE

    @lazy
    def _sources(self) -> Sources:
        return sources_of(self._file, self._node)

    def _name_in_file(self) -> str:
        """``name`` may have come from a reference, or have begun in another file."""
        node = self._node
        if node.name.startswith("/"):
            try:
                file, found = self._file.find(None, node.name, suggest=False)
            except (KeyError, OSError):
                pass
            else:
                if (file.identity, found.address) == self._identity:
                    return node.name
        if not self._searched_name:
            raise TypeError(f"{self._where}: cannot pickle an object that no group links to")
        return self._searched_name

    @lazy
    def _searched_name(self) -> str:
        """The first path that leads here, or "". This may search the whole file."""
        address = self._node.address
        for entry in walk(self._file.find(None, "/")[1]):
            if entry.node is not None and entry.node.address == address:
                return f"/{entry.relative_path}"
        return ""

    def _dereference(self, reference: Reference) -> Any:
        self._require_open()
        if not reference:
            raise ValueError(f"{self._where}: a null reference points to nothing")
        try:
            if isinstance(reference, RegionReference):
                address = read_region(self._node, reference._stored)[0]
            else:
                address = int.from_bytes(reference._stored, sys.byteorder)
            # Finding a real name means searching the file, so that waits until one is asked for.
            return wrap(self._file, self._file.at(address, f"<object at {address}>"))
        except FormatError as error:
            raise NotFoundError(f"{error} (is the reference from another file?)") from None

    def _short_name(self) -> str:
        name = self.name
        if name is None:
            return "(anonymous)"
        text = name if isinstance(name, str) else escape_name(name)
        return f'"{printable(text if self._kind == "group" else posixpath.basename(text))}"'


def _unpickle(
    kind: str, origin: Origin, name: str, sources: tuple[LocalOrigin, ...] | None
) -> HLObject:
    cls = HLObject._classes[kind]
    restored: HLObject = cls.__new__(cls)
    restored._origin, restored._pickled_name, restored._pickled_sources = origin, name, sources
    return restored


class Datatype(HLObject, Handle):
    """A type that has a name in the file."""

    _kind = "datatype"

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy equivalent."""
        return own_dtype(self._item)

    @property
    def id(self) -> TypeID:
        return TypeID(self, self._node.type)

    def __repr__(self) -> str:
        if self._closed:
            return "<Closed HDF5 named type>"
        try:
            return f"<HDF5 named type {self._short_name()} (dtype {self.dtype.str})>"
        except Error:
            return f"<HDF5 named type {self._short_name()} (unreadable)>"


class RegionInspector:
    """``obj.regionref``. Making a region reference writes to the file, so that is refused."""

    def __init__(self, owner: HLObject) -> None:
        self._owner = owner
        self._where = owner._where

    def shape(self, ref: RegionReference) -> tuple[int, ...] | None:
        """The shape of the dataset that ``ref`` points into."""
        return self._region(ref).extent

    def selection(self, ref: RegionReference) -> tuple[int, ...] | None:
        """The shape of what ``ref`` selects."""
        return self._region(ref).shape

    def _region(self, ref: RegionReference) -> Region:
        if not isinstance(ref, RegionReference) or not ref:
            raise ValueError(f"{self._where}: {ref!r} does not point to a region")
        self._owner._require_open()
        return Region(read_region(self._owner._node, ref._stored)[1], self._owner._node)

    __getitem__ = writer("make a region reference")
