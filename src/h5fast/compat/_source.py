"""A file that h5fast serves for h5py, and libhdf5's own objects in it, made as needed."""

from __future__ import annotations

import contextlib
import os
import types
import weakref
from collections.abc import Callable
from typing import Any

from h5py import AttributeManager, Dataset, File, Group, h5d, h5f, h5g, h5i, h5o, h5p, h5s, h5z
from h5py._objects import phil

from .._native import _patch
from .._native._patch import DESCRIPTOR_FOLDER, Descriptor, Shadow, leave
from ._reading import reading_for, type_id_of

#: What libhdf5 raises for a closed or damaged file. The program's own call will then say so.
H5PY_ERRORS = (KeyError, OSError, RuntimeError, TypeError, ValueError)

#: h5py's own functions, by their class or module and their name.
originals: dict[tuple[Any, str], Any] = {}
#: For each bit of ``Shadow.used``, a call that has h5py remember what such a use would have.
replays: list[Callable[[Any], object]] = []
#: Each source for as long as an object uses it. h5py's lock guards the set.
sources: weakref.WeakSet[Source] = weakref.WeakSet()


class Source(_patch.Source):
    """Until something needs libhdf5, only h5fast has the file open. After that libhdf5 has too,
    through ``anchor``, but an object gets an identifier only when it needs one. A program that has
    seen the file's own identifier can count and close the others, so then all have theirs."""

    reading_for = staticmethod(reading_for)
    descriptor: Descriptor | None = None  # what h5fast reads through, until it can use libhdf5's
    filename: str | None = None  # None for a file that libhdf5 opened unasked
    open_theirs: Callable[[Source], Any] | None = None  # makes the anchor
    open_ours: Callable[[Source], None] | None = None  # makes the handle, if libhdf5 came first
    is_closed = False

    def __init__(self) -> None:
        sources.add(self)

    def connect(self) -> Any:
        if self.anchor is None and self.open_theirs:
            leave("a file that libhdf5 had to open too, as for .id or an error")
            self.anchor, self.is_open_twice = self.open_theirs(self), True
        return self.anchor

    def open_path(self, name: bytes, absolute: bytes, flags: int, access: Any) -> Any:
        """libhdf5's open of the very file that we have open, whatever has become of its name."""
        assert self.descriptor is not None
        inode, path = self.handle.stamp[:2], name if absolute_path(name) == absolute else absolute
        if inode_at(path) != inode:
            self.folder = os.path.dirname(absolute)
            path = b"%s/%d" % (DESCRIPTOR_FOLDER, self.descriptor.number)
            if inode_at(os.path.realpath(path)) != inode:
                # Only this driver opens a file without a name. It has no SWMR.
                (access := access.copy()).set_fapl_stdio()
                return originals[h5f, "open"](path, h5f.ACC_RDONLY, access)
        file_id = originals[h5f, "open"](path, flags, access)
        if inode_at(number := file_id.get_vfd_handle()) != inode:  # replaced at this very moment
            return self.open_path(name, absolute, flags, access)
        self.anchor = file_id  # first, since its descriptor is good only while it is open
        if self.borrow(number):
            self.descriptor = None
        return file_id

    def open_beside(self, location: Any, path: bytes) -> Any:
        """libhdf5 would look for linked files and virtual sources beside the file's new name."""
        links, data = h5p.create(h5p.LINK_ACCESS), h5p.create(h5p.DATASET_ACCESS)
        links.set_elink_prefix(self.folder)
        found = h5o.open(location, path, links)
        if isinstance(found, h5d.DatasetID) and found.fileno == location.fileno:
            found.close()
            data.set_virtual_prefix(self.folder)
            return h5d.open(location, path, data)
        return found

    def location_of(self, shadow: Shadow) -> Any:
        """For our own use. A File's identifier stays unseen by the program, so others stay lazy."""
        if shadow.is_file and not self.is_closed:
            return self.connect()
        return self.identifier_of(shadow)

    def identifier_of(self, shadow: Shadow) -> Any:
        if shadow.identifier is None:
            if self.is_closed or (self.anchor is not None and not self.anchor.id):
                kind = h5d.DatasetID if shadow.node.kind == "dataset" else h5g.GroupID
                return (h5f.FileID if shadow.is_file else kind)(0)
            if shadow.is_file:
                self.make_eager()
            else:
                name = shadow.node.name.encode(errors="surrogateescape")
                shadow.identifier = h5o.open(self.connect(), name)
                self.note_waste()
        return shadow.identifier

    def make_eager(self) -> None:
        anchor = self.connect()
        self.is_eager, spare = True, [anchor]
        for shadow in self.shadows():
            if shadow.is_file:
                shadow.identifier = spare.pop() if spare else h5i.get_file_id(anchor)
            else:
                with contextlib.suppress(*H5PY_ERRORS):
                    self.identifier_of(shadow)
        self.anchor = self.open_theirs = None

    def stop(self) -> None:
        """End h5fast's part. Whatever has no identifier by now is closed."""
        self.is_serving, self.is_closed = False, True
        if self.handle is not None:
            self.handle.close()
        self.descriptor = self.stream = self.image = self.open_theirs = self.open_ours = None

    def hand_back(self) -> None:
        """Leave the file and all its objects to h5py."""
        if not (self.is_eager or self.is_closed):
            with contextlib.suppress(*H5PY_ERRORS):
                self.make_eager()
        self.stop()
        self.is_open_twice = False  # which says nothing of the program
        for shadow in self.shadows():
            dataset = shadow.owner() if shadow.used and shadow.owner else None
            if dataset is not None and dataset._h5fast is shadow:
                self.remember(dataset)

    def remember(self, dataset: Any) -> None:
        """Fill h5py's caches as its own calls would have. They decide how a Dataset behaves once
        its file is closed: whether ``shape`` still answers, and which exception a read raises."""
        with phil:
            shadow = dataset._h5fast
            if self.identifier_of(shadow).id:
                return _replay(dataset, shadow)
            name = f"h5fast stand-in {id(dataset)}"
            with unserved_file(name, "w", "core", backing_store=False) as file:
                _replay(stand_in := Dataset(_stand_in(file.id, shadow), readonly=True), shadow)
            for name, value in vars(stand_in).items():
                if type(own := vars(dataset).setdefault(name, value)) is dict:
                    own.update(value | own)


def absolute_path(path: bytes) -> bytes:
    try:
        return path if path.startswith(b"/") else os.getcwdb() + b"/" + path
    except FileNotFoundError:  # the working directory has been removed
        return b""


def inode_at(path: Any) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, TypeError, ValueError):
        return None
    return status.st_dev, status.st_ino


def unserved_file(*arguments: Any, **options: Any) -> Any:
    originals[File, "__init__"](file := File.__new__(File), *arguments, **options)
    return file


def _complete(theirs: Any) -> None:
    """Give a served object the state that h5py's own methods need."""
    shadow: Shadow = theirs._h5fast
    identifier = shadow.source.identifier_of(shadow)
    if type(theirs) is AttributeManager:
        AttributeManager.__init__(theirs, types.SimpleNamespace(id=identifier))
        return
    shadow.owner = weakref.ref(theirs)
    if shadow.node.kind == "group":
        Group.__init__(theirs, identifier)
        return
    if identifier.id:
        Dataset.__init__(theirs, identifier, readonly=True)
    if shadow.source.is_closed or not identifier.id:
        shadow.source.remember(theirs)


def _replay(dataset: Any, shadow: Shadow) -> None:
    used, shadow.used = shadow.used, 0
    for bit, replay in enumerate(replays):
        if used >> bit & 1:
            with contextlib.suppress(ZeroDivisionError, *H5PY_ERRORS):
                replay(dataset)


def _stand_in(file_id: Any, shadow: Shadow) -> Any:
    """An empty dataset like one whose file has been closed, for h5py to remember."""
    node, creation = shadow.node, h5p.create(h5p.DATASET_CREATE)
    space = h5s.create(h5s.NULL) if node.shape is None else h5s.create_simple(node.shape)
    if node.chunks:
        space = h5s.create_simple(node.shape, (h5s.UNLIMITED,) * node.rank)
        creation.set_chunk(node.chunks)
    for number, values, _ in node.pipeline:
        creation.set_filter(number, h5z.FLAG_OPTIONAL, values)
    return h5d.create(file_id, None, type_id_of(node.type), space, creation)


class Deferred:
    """An attribute that h5py's ``__init__`` sets. A served object gets them all at its first use of
    one. These stay on h5py's classes after the patch is undone, for the objects that outlive it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, theirs: Any, cls: type) -> Any:
        if theirs is not None and type(theirs._h5fast) is Shadow:
            with phil:
                if self._name not in vars(theirs):
                    _complete(theirs)
                return vars(theirs)[self._name]
        raise AttributeError(f"{cls.__name__!r} object has no attribute {self._name!r}")
