"""Which of h5py's opens h5fast takes, and keeping them in step with those that libhdf5 makes."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import io
import os
import tempfile
import weakref
from typing import Any, NamedTuple

from h5py import Dataset, File, Group, h5f, h5fd, h5g, h5i, h5p
from h5py._objects import ObjectID, phil

from .._errors import Error
from .._native._files import FileHandle
from .._native._handles import wrap
from .._native._patch import (
    Descriptor,
    Pending,
    Shadow,
    can_serve,
    count_open,
    leave,
    skips_open,
)
from .._open.opening import open_content
from .._open.options import make_settings
from .._open.urls import transport_of_fsspec_file
from ._source import H5PY_ERRORS, Source, absolute_path, inode_at, originals, sources, unserved_file

_OPTIONS = {"driver", "libver", "locking", "swmr", "track_order"}
_OPTIONS |= {"rdcc_nbytes", "rdcc_nslots", "rdcc_w0"}
_MAY_OVERRIDE = {"__init__", "__enter__", "__exit__", "__repr__", "close", "__abstractmethods__"}
HOLDERS = h5f.OBJ_FILE | h5f.OBJ_GROUP | h5f.OBJ_DATASET  # which keep a file open
_NO_FILE = b"\0"
_MOST_MODES = 4096
_READING = h5f.ACC_RDONLY, h5f.ACC_SWMR_READ

is_enabled = False
# h5py's lock guards these three.
_descriptors: weakref.WeakValueDictionary[object, Descriptor] = weakref.WeakValueDictionary()
_adopted: weakref.WeakValueDictionary[object, Source] = weakref.WeakValueDictionary()
_modes: dict[object, object] = {}  # how libhdf5 last opened each inode for reading


class _Declined(Exception):
    pass


_FAILURES = Error, MemoryError, OverflowError, *H5PY_ERRORS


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
    if not is_enabled or name is None or isinstance(name, ObjectID):
        return NotImplemented
    if type(mode) is not str or mode != "r":
        return leave("a file opened for writing")
    if rest or not options.keys() <= _OPTIONS:
        return leave("an unusual option of File")
    if type(file) is not File and _overrides(file.__class__):
        return leave("a subclass of File that overrides its methods")
    is_stream = hasattr(name, "read") and hasattr(name, "seek")
    if options.pop("driver", None) not in (None, "fileobj" if is_stream else "sec2"):
        return leave("another driver")
    try:
        access = _access(**options)
        path = repr(name).encode("ascii", "replace") if is_stream else os.fsencode(name)
    except _Declined as reason:
        return leave(str(reason))
    except _FAILURES:
        return leave("a bad name or option, or no temporary folder to try a lock in")
    if is_stream and access.flags:
        return leave("an unusual option of File")
    with phil:
        _open(file, path, name if is_stream else None, access)
    return None


def _open(file: Any, path: bytes, stream: Any, access: _Access) -> None:
    source = Source()
    source.filename = os.fsdecode(path)
    if skips_open():
        leave("an open after several that libhdf5 had to repeat")
        return _open_pending(file, source, _open_theirs(file, path, stream, access), stream, access)
    try:
        if stream is None:
            _open_path(source, path, access)
        else:
            _open_ours(source, stream, access.settings)
            source.open_theirs = lambda _: _open_stream(path, stream, access)
        shadow = Shadow(source, wrap(*source.handle.find(None, "/")))
    except _Declined as reason:
        leave(str(reason))
    except _FAILURES:
        leave("a file that is missing, locked or damaged")
    else:
        shadow.is_file, file._h5fast = True, shadow
        return count_open()
    source.stop()
    _open_theirs(file, path, stream, access)


def _open_pending(file: Any, source: Source, file_id: Any, stream: Any, access: _Access) -> None:
    """Have h5fast open the file at the first read, if it is then as libhdf5 found it."""
    if file_id.get_intent() not in _READING:  # this process is writing it
        return
    content = file_id.get_vfd_handle() if stream is None else stream
    status = os.fstat(content) if stream is None else None

    def open_ours(source: Source) -> None:
        _open_ours(source, content, access.settings)
        if status and source.handle.stamp[2:] != (status.st_size, status.st_mtime_ns):
            raise _Declined("a file that has changed")

    source.open_ours, source.is_eager = open_ours, True
    file._h5fast = Pending(source)


def _open_theirs(file: Any, path: bytes, stream: Any, access: _Access) -> Any:
    """What ``File.__init__`` does, but with properties that are made only once."""
    if stream is None:
        file_id = h5f.open(path, access.flags, access.properties)
    else:
        file_id = _open_stream(path, stream, access)
    Group.__init__(file, file_id)
    return file_id


def _open_stream(name: bytes, stream: Any, access: _Access) -> Any:
    (properties := access.properties.copy()).set_fileobj_driver(h5fd.fileobj_driver, stream)
    return originals[h5f, "open"](name, access.flags, properties)


@functools.lru_cache(maxsize=64)
def _overrides(cls: type) -> bool:
    own = {name for base in cls.__mro__ if base not in File.__mro__ for name in vars(base)}
    members = (getattr(File, name, None) for name in own - _MAY_OVERRIDE)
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


@functools.lru_cache(maxsize=64)
def _settings(cache_bytes: int | None) -> dict[str, Any]:
    # Untrusted, h5fast never calls libhdf5, which may be the very copy that h5py is calling in
    # another thread, under a different lock.
    return make_settings("", external="none", locking=False, trusted=False, rdcc_nbytes=cache_bytes)


def _attach(source: Source, handle: FileHandle, descriptor: int = -1, size: int = 0) -> None:
    source.handle = handle
    if descriptor >= 0:
        source.borrow(descriptor)
        size = handle.stamp[2]
    head = handle.read_bytes(handle.userblock_size, 24)
    if handle.size != size:  # h5fast has opened its one member, and h5py would not
        raise _Declined("an archive")
    if head[20 if head[8] < 2 else 11]:
        raise _Declined("a file that is marked as open for writing")


def _open_path(source: Source, path: bytes, access: _Access) -> None:
    held = source.descriptor = Descriptor(os.open(path, os.O_RDONLY | os.O_NONBLOCK), access.mode)
    if access.locks:
        fcntl.flock(held.number, fcntl.LOCK_SH | fcntl.LOCK_NB)
    handle = FileHandle.open_descriptor(held.number, 0, -1, "", access.settings)
    # A file has one descriptor however often it is open, as in libhdf5.
    held = source.descriptor = _descriptors.setdefault(inode := handle.stamp[:2], held)
    if held.mode != access.mode or _modes.get(inode, access.mode) != access.mode:
        raise _Declined("a file that has been opened with other locking or SWMR")
    _attach(source, handle, held.number)
    absolute = absolute_path(path)

    def open_theirs(source: Source) -> Any:
        _note_mode(inode, access.mode)
        return source.open_path(path, absolute, access.flags, access.properties)

    source.open_theirs = open_theirs


def _open_ours(source: Source, content: Any, settings: dict[str, Any]) -> None:
    """Read through somebody else's descriptor or file object."""
    if type(content) is int:
        return _attach(source, open_content("", (content, 0, -1), settings), content)
    # Only these classes are known to pass on their bytes unchanged.
    is_opener = type(content).__qualname__ == "LocalFileOpener"
    inner = content.f if is_opener and type(content).__module__.startswith("fsspec.") else content
    raw = inner.raw if type(inner) is io.BufferedReader else inner
    source.stream = inner
    if type(raw) is io.FileIO and raw.mode == "rb":
        _open_ours(source, raw.fileno(), settings)
    elif type(inner) is io.BytesIO and (image := inner.getvalue()) is inner.getvalue():
        source.image = image
        _attach(source, open_content("", image, settings), size=len(image))
    else:
        _open_remote(source, content, settings)


def _open_remote(source: Source, stream: Any, settings: dict[str, Any]) -> None:
    # These caches hold what the program has fetched or stored already.
    is_cached = getattr(getattr(stream, "cache", None), "name", "") in ("mmap", "all", "parts")
    try:
        if transport := None if is_cached else transport_of_fsspec_file(stream, settings):
            handle = open_content(transport.name, transport, settings)
            return _attach(source, handle, size=stream.size)
    except Exception as error:  # each file system has classes of its own
        raise _Declined(f"a remote file that raised {type(error).__name__}") from None
    raise _Declined("an unknown kind of file object")


def before_libhdf5_opens(
    name: Any = None, flags: Any = None, fapl: Any = None, *_: Any, **__: Any
) -> Any:
    """libhdf5 shares or refuses a file that it has open, so it must know of those that we have."""
    if name is _NO_FILE:
        raise _Declined(flags, fapl)
    is_reading = flags in _READING and type(fapl) is h5p.PropFAID and fapl.get_driver() == h5fd.SEC2
    with phil:
        if not (is_reading or _descriptors) or (inode := inode_at(name)) is None:
            return NotImplemented
        if held := _descriptors.get(inode):
            for source in [source for source in sources if source.descriptor is held]:
                with contextlib.suppress(*H5PY_ERRORS):
                    source.connect()
        if is_reading:
            mode = flags, fapl.get_file_locking()
            # After a refusal the old mode still holds, so two in turn match neither.
            differs = _modes.get(inode, mode) != mode
            _note_mode(inode, None if differs and h5f.get_obj_count(types=HOLDERS) else mode)
    return NotImplemented


def _note_mode(inode: object, mode: object) -> None:
    if len(_modes) >= _MOST_MODES:
        _modes.clear()
    _modes[inode] = mode


def adopt(theirs: Any) -> Shadow | None:
    """Serve an object that libhdf5 opened first, if h5fast can."""
    with phil:
        state, shadow = theirs._h5fast, None
        if isinstance(state, Shadow) and state.source.is_serving:  # another thread was quicker
            return state
        if is_enabled and (state or type(theirs) in (File, Group, Dataset)):
            try:
                shadow = _shadow_for(theirs._id, state if isinstance(state, Pending) else None)
            except _Declined as reason:
                leave(str(reason))
            except _FAILURES:
                leave("a file that is closed or damaged")
        if shadow:
            shadow.identifier, shadow.owner = theirs._id, weakref.ref(theirs)
            shadow.is_file = isinstance(theirs, File)
        theirs._h5fast = shadow
        return shadow


def _shadow_for(identifier: Any, pending: Pending | None) -> Shadow | None:
    found, source = h5g.get_objinfo(identifier), pending and pending.source
    if pending and source and (pending.is_file or source.serial == found.fileno):
        path = pending.path
    else:
        path, source = ".", _adopted_source(identifier, found.fileno)
    if source.is_serving and source.open_ours:
        source.is_serving = False  # for good, if this raises
        source.open_ours(source)
        source.is_serving, source.open_ours = True, None
    if not source.is_serving:
        return None
    node = source.handle.at(found.objno[0], path)
    return Shadow(source, wrap(source.handle, node)) if can_serve(node) else None


def _adopted_source(identifier: Any, serial: object) -> Source:
    """For a file behind an external link, or one that was open before the patch."""
    if (source := _adopted.get(serial)) is not None and not source.is_closed:
        return source
    file_id = h5i.get_file_id(identifier)
    access = file_id.get_access_plist()
    if file_id.get_intent():
        raise _Declined("a file opened for writing, or with SWMR before the patch")
    # The numbers differ for a file that is mounted in another.
    if access.get_driver() != h5fd.SEC2 or file_id.fileno != serial:
        raise _Declined("another driver")
    descriptor, settings = file_id.get_vfd_handle(), _settings(access.get_cache()[2])
    source = _adopted[serial] = Source()
    source.serial, source.is_eager = serial, True
    source.open_ours = lambda source: _open_ours(source, descriptor, settings)
    return source
