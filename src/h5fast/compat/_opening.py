"""Which of h5py's opens h5fast takes, and keeping them in step with those that libhdf5 makes."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import io
import math
import os
import tempfile
import weakref
from typing import Any, NamedTuple

import h5py
from h5py import h5f, h5fd, h5g, h5i
from h5py._objects import phil

from .._errors import Error
from .._native._files import FileHandle
from .._native._handles import wrap
from .._native._patch import (
    Descriptor,
    Shadow,
    can_serve,
    count_open,
    descriptor_of,
    leave,
    open_sources,
)
from .._open.opening import open_content
from .._open.options import make_settings
from .._open.urls import transport_of_fsspec_file
from ._source import H5PY_ERRORS, Source, absolute_path, inode_at, originals, unserved_file

_OPTIONS = {"driver", "libver", "locking", "swmr", "track_order"}
_OPTIONS |= {"rdcc_nbytes", "rdcc_nslots", "rdcc_w0"}
_MAY_OVERRIDE = {"__init__", "__enter__", "__exit__", "__repr__", "close", "__abstractmethods__"}
HOLDERS = h5f.OBJ_FILE | h5f.OBJ_GROUP | h5f.OBJ_DATASET  # which keep a file open
_NO_FILE = b"\0"
_LEAST_ADOPTED_ITEMS = 1 << 16  # reading fewer would not pay for h5fast's own open
_MOST_MODES = 4096

is_enabled = False
_modes: dict[object, object] = {}  # how libhdf5 last opened each inode for reading


class _Declined(Exception):
    pass


class _Access(NamedTuple):
    flags: int
    properties: Any
    mode: tuple[object, ...]  # libhdf5 refuses a second open of a file in another
    locks: bool
    settings: dict[str, Any]


def open_file(
    file: Any = None, /, name: Any = None, mode: Any = "r", *rest: Any, **options: Any
) -> Any:
    """In place of ``File.__init__``."""
    vars(file).pop("_h5fast", None)
    if "_id" in vars(file):
        return leave("a File object that is opened again")
    if not is_enabled or name is None or isinstance(name, h5py._objects.ObjectID):
        return NotImplemented
    if type(mode) is not str or mode != "r":
        return leave("a file opened for writing")
    if rest or not options.keys() <= _OPTIONS:
        return leave("an unusual option of File")
    if type(file) is not h5py.File and _overrides(file.__class__):
        return leave("a subclass of File that overrides its methods")
    config = h5py.get_config()
    if (config.complex_names, config.bool_names) != (("r", "i"), (b"FALSE", b"TRUE")):
        return leave("other names for complex numbers or truth values")
    is_stream = hasattr(name, "read") and hasattr(name, "seek")
    with phil:
        try:
            source = _open_stream(name, options) if is_stream else _open_path(name, options)
            shadow = Shadow(source, wrap(*source.handle.find(None, "/")))
        except _Declined as reason:
            return leave(str(reason))
        except (Error, MemoryError, OverflowError, *H5PY_ERRORS):
            return leave("a file that is missing, locked or damaged, or a bad option")
        shadow.is_file = True
        vars(file)["_h5fast"] = shadow
        count_open()
    return None


@functools.lru_cache(maxsize=64)
def _overrides(cls: type) -> bool:
    own = {name for base in cls.__mro__ if base not in h5py.File.__mro__ for name in vars(base)}
    members = (getattr(h5py.File, name, None) for name in own - _MAY_OVERRIDE)
    return any(callable(member) or isinstance(member, property) for member in members)


@functools.lru_cache(maxsize=64, typed=True)
def _access(**options: Any) -> _Access:
    """Have h5py check the options, and see what it asks of libhdf5 for them."""
    try:
        unserved_file(_NO_FILE, **options)
    except _Declined as asked:
        flags, properties = asked.args
    if properties.get_driver() != h5fd.SEC2:
        raise _Declined("another driver")
    # libhdf5 read HDF5_USE_FILE_LOCKING when it started, so only a trial tells whether it locks.
    with tempfile.NamedTemporaryFile() as trial:
        fcntl.flock(trial, fcntl.LOCK_EX)
        try:
            originals[h5f, "open"](os.fsencode(trial.name), flags, properties)
        except OSError as error:
            locks = isinstance(error, BlockingIOError)
    mode = flags, properties.get_file_locking()
    return _Access(flags, properties, mode, locks, _settings(options.get("rdcc_nbytes")))


def _settings(cache_bytes: int | None) -> dict[str, Any]:
    # Untrusted, h5fast never calls libhdf5, which may be the very copy that h5py is calling in
    # another thread, under a different lock.
    return make_settings("", external="none", locking=False, trusted=False, rdcc_nbytes=cache_bytes)


def _source(handle: FileHandle, descriptor: int | None = None, size: int = 0) -> Source:
    source = Source(handle)
    if descriptor is not None:
        source.borrow(descriptor)
        size = handle.stamp[2]
    head = handle.read_bytes(handle.userblock_size, 24)
    if handle.size != size:  # h5fast has opened its one member, and h5py would not
        raise _Declined("an archive")
    if head[20 if head[8] < 2 else 11]:
        raise _Declined("a file that is marked as open for writing")
    return source


def _open_path(name: Any, options: dict[str, Any]) -> Source:
    access, path = _access(**options), os.fsencode(name)
    held = Descriptor(os.open(path, os.O_RDONLY | os.O_NONBLOCK), access.mode)
    if access.locks:
        fcntl.flock(held.number, fcntl.LOCK_SH | fcntl.LOCK_NB)
    handle = FileHandle.open_descriptor(held.number, 0, -1, "", access.settings)
    held = held.shared(inode := handle.stamp[:2])
    if held.mode != access.mode or _modes.get(inode, access.mode) != access.mode:
        raise _Declined("a file that has been opened with other locking or SWMR")
    source = _source(handle, held.number)
    absolute = absolute_path(path)
    source.descriptor, source.filename = held, name if type(name) is str else os.fsdecode(path)

    def opener(source: Source) -> Any:
        _modes[inode] = access.mode
        return source.open_path(path, absolute, access.flags, access.properties)

    source.opener = opener
    return source


def _open_stream(stream: Any, options: dict[str, Any]) -> Source:
    if options.get("swmr") or options.get("driver") not in (None, "fileobj"):
        raise _Declined("an unusual option of File")
    settings = _access(**options | {"driver": None}).settings
    # Only these classes are known to pass on their bytes unchanged.
    is_opener = type(stream).__qualname__ == "LocalFileOpener"
    inner = stream.f if is_opener and type(stream).__module__.startswith("fsspec.") else stream
    raw = inner.raw if type(inner) is io.BufferedReader else inner
    if type(raw) is io.FileIO and raw.mode == "rb":
        source = _source(open_content("", (raw.fileno(), 0, -1), settings), raw.fileno())
    elif type(inner) is io.BytesIO and (image := inner.getvalue()) is inner.getvalue():
        source = _source(open_content("", image, settings), size=len(image))
        source.image = image
    else:
        source = _open_remote(stream, settings)
    source.stream, source.filename = inner, repr(stream).encode("ascii", "replace").decode()
    source.opener = lambda _: unserved_file(stream, **options).id
    return source


def _open_remote(stream: Any, settings: dict[str, Any]) -> Source:
    # These caches hold what the program has fetched or stored already.
    is_cached = getattr(getattr(stream, "cache", None), "name", "") in ("mmap", "all", "parts")
    try:
        transport = None if is_cached else transport_of_fsspec_file(stream, settings)
        source = transport and _source(
            open_content(transport.name, transport, settings), size=stream.size
        )
    except Exception as error:  # each file system has classes of its own
        raise _Declined(f"a remote file that raised {type(error).__name__}") from None
    if not source:
        raise _Declined("an unknown kind of file object")
    return source


def before_libhdf5_opens(
    name: Any = None, flags: Any = 0, fapl: Any = None, *_: Any, **__: Any
) -> Any:
    """libhdf5 shares or refuses a file that it has open, so it must know of those that we have."""
    if name is _NO_FILE:
        raise _Declined(flags, fapl)
    with phil, contextlib.suppress(*H5PY_ERRORS):
        inode = inode_at(name)
        if inode and (held := descriptor_of(inode)):
            for source in open_sources():
                if source.descriptor is held and not source.is_eager:
                    source.connect()
        if len(_modes) >= _MOST_MODES:
            _modes.clear()
        if (
            inode
            and flags in (h5f.ACC_RDONLY, h5f.ACC_SWMR_READ)
            and isinstance(fapl, h5py.h5p.PropFAID)
        ):
            mode = flags, fapl.get_file_locking()
            # After a refusal the old mode still holds, so two in turn match neither.
            differs = _modes.get(inode, mode) != mode
            _modes[inode] = None if differs and h5f.get_obj_count(types=HOLDERS) else mode
    return NotImplemented


def adopt(theirs: Any, parent: Source | None = None) -> None:
    """Serve an object that h5py has made: behind an external link, or before the patch."""
    cls = type(theirs)
    with phil, contextlib.suppress(*H5PY_ERRORS):
        if cls is h5py.Dataset and math.prod(theirs.id.shape or ()) < _LEAST_ADOPTED_ITEMS:
            return
        if cls in (h5py.File, h5py.Group, h5py.Dataset) and (
            shadow := shadow_for(theirs.id, parent)
        ):
            shadow.owner, shadow.is_file = weakref.ref(theirs), cls is h5py.File
            theirs._h5fast = shadow


def shadow_for(identifier: Any, parent: Source | None) -> Shadow | None:
    """For an object that libhdf5 has opened. h5fast reads through libhdf5's own descriptor."""
    found, source = h5g.get_objinfo(identifier), parent and parent.linked
    try:
        if not (source and source.is_serving and source.serial == found.fileno):
            file_id = h5i.get_file_id(identifier)
            access = file_id.get_access_plist()
            # The numbers differ for a file that is mounted in another.
            if (
                file_id.get_intent()
                or access.get_driver() != h5fd.SEC2
                or file_id.fileno != found.fileno
            ):
                return None
            descriptor, settings = file_id.get_vfd_handle(), _settings(access.get_cache()[2])
            source = _source(open_content("", (descriptor, 0, -1), settings), descriptor)
            source.serial, source.is_eager = found.fileno, True
        if parent:
            parent.linked = source
        node = source.handle.at(found.objno[0], ".")
    except (Error, _Declined):
        return None
    return Shadow(source, wrap(source.handle, node), identifier) if can_serve(node) else None
