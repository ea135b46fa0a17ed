"""What travels in a pickle: the origin of a file, once for all the objects that are in it."""

from __future__ import annotations

import weakref

from .._errors import printable
from .._native._engine import FileHandle
from .origin import Origin
from .remote_origin import remote_origin_of

# A pickler keeps what it has seen alive until it is done, and writes it only once.
_being_pickled: weakref.WeakValueDictionary[object, Origin] = weakref.WeakValueDictionary()


def origin_of(handle: FileHandle) -> Origin:
    options = handle.options | ({"driver": "core"} if handle.in_memory else {})
    origin: Origin
    if handle.url is not None:
        origin = remote_origin_of(handle, options)
    elif handle.path is not None:
        origin = Origin(handle.path, options, *handle.stamp[2:])
    else:
        raise TypeError(
            f"{printable(handle.name)}: cannot pickle a file that was not opened by its path or URL"
        )
    key = id(handle), handle.path, handle.stamp, repr(options)
    return _being_pickled.setdefault(key, origin)
