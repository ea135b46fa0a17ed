"""A file that h5fast serves for h5py, and libhdf5's own objects in it, made as needed."""

from __future__ import annotations

import contextlib
import os
import types
import weakref
from collections.abc import Callable
from typing import Any

import h5py
from h5py import h5d, h5f, h5g, h5i, h5o, h5p, h5s, h5z
from h5py._objects import phil

from .._native import _patch
from .._native._patch import DESCRIPTOR_FOLDER, Shadow, leave
from ._reading import reading_for

#: What libhdf5 raises for a closed or damaged file. The program's own call will then say so.
H5PY_ERRORS = (KeyError, OSError, RuntimeError, TypeError, ValueError)

#: h5py's own functions, by their class or module and their name.
originals: dict[tuple[Any, str], Any] = {}
#: For each bit of ``Shadow.used``, a call that has h5py remember what such a use would have.
replays: list[Callable[[Any], object]] = []


class Source(_patch.Source):
    """Until something needs libhdf5, only h5fast has the file open. After that libhdf5 has too,
    through ``anchor``, but an object gets an identifier only when it needs one. A program that has
    seen the file's own identifier can count and close the others, so then all have theirs."""

    __slots__ = ()  # so that nothing is freed before it leaves the list of sources
    reading_for = staticmethod(reading_for)
    has_filter = staticmethod(h5z.filter_avail)

    def connect(self) -> Any:
        if self.anchor is None:
            leave("a file that libhdf5 had to open too, as for .id or an error")
            self.anchor = self.opener(self)
        return self.anchor

    def open_path(self, name: bytes, absolute: bytes, flags: int, access: Any) -> Any:
        """libhdf5's open of the very file that we have open, whatever has become of its name."""
        inode, path = self.descriptor.inode, name if absolute_path(name) == absolute else absolute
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

    def identifier_of(self, shadow: Shadow) -> Any:
        if shadow.identifier is None:
            if self.is_closed or (self.anchor is not None and not self.anchor.id):
                kind = h5d.DatasetID if shadow.node.kind == "dataset" else h5g.GroupID
                return (h5f.FileID if shadow.is_file else kind)(0)
            if shadow.is_file:
                self.make_eager()
            else:
                shadow.identifier = h5o.open(self.connect(), _name(shadow))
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
        self.anchor = None

    def open_below(self, parent: Shadow, child: Shadow, path: str) -> None:
        with phil:
            try:
                child.identifier = h5o.open(parent.identifier, path.encode())
            except H5PY_ERRORS as error:
                raise OSError from error  # h5py will try for itself

    def describe_link(self, shadow: Shadow, name: str, default: Any, as_class: bool) -> Any:
        link = shadow.ours._find_link(name)
        if link is None:
            return default if shadow.lacks(name) else NotImplemented
        if link.kind != "hard" or name.endswith("/"):
            return NotImplemented
        return h5py.HardLink if as_class else h5py.HardLink()

    def stop(self) -> None:
        """End h5fast's part. Whatever has no identifier by now is closed."""
        self.is_serving, self.is_closed = False, True
        self.handle.close()
        self.descriptor = self.linked = self.stream = self.image = self.opener = None
        for shadow in self.shadows():
            if shadow.used and shadow.owner and (dataset := shadow.owner()) is not None:
                _replay(dataset, shadow)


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
    originals[h5py.File, "__init__"](file := h5py.File.__new__(h5py.File), *arguments, **options)
    return file


def _name(shadow: Shadow) -> bytes:
    return shadow.node.name.encode(errors="surrogateescape")


def complete(theirs: Any) -> None:
    """Give a served object the state that h5py's own methods need."""
    shadow: Shadow = theirs._h5fast
    identifier = shadow.source.identifier_of(shadow)
    if type(theirs) is h5py.AttributeManager:
        h5py.AttributeManager.__init__(theirs, types.SimpleNamespace(id=identifier))
        return
    shadow.owner = weakref.ref(theirs)
    if shadow.node.kind == "group":
        h5py.Group.__init__(theirs, identifier)
    elif identifier.id:
        h5py.Dataset.__init__(theirs, identifier, readonly=True)
        if shadow.source.is_closed:
            _replay(theirs, shadow)
    else:
        name = f"h5fast stand-in {id(theirs)}"
        with unserved_file(name, "w", "core", backing_store=False) as file:
            h5py.Dataset.__init__(theirs, _stand_in(file.id, shadow), readonly=True)
            _replay(theirs, shadow)


def _replay(dataset: Any, shadow: Shadow) -> None:
    """What h5py remembers decides how a Dataset behaves once its file is closed: whether ``shape``
    still answers, say, and which exception a read raises."""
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
    return h5d.create(file_id, None, shadow.reading_of().type_id.copy(), space, creation)


class Deferred:
    """An attribute that h5py's ``__init__`` sets. A served object gets them all at its first use of
    one. These stay on h5py's classes after the patch is undone, for the objects that outlive it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, theirs: Any, cls: type) -> Any:
        if theirs is not None and theirs._h5fast is not None:
            with phil:
                if self._name not in vars(theirs):
                    complete(theirs)
                return vars(theirs)[self._name]
        raise AttributeError(f"{cls.__name__!r} object has no attribute {self._name!r}")
