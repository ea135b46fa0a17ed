"""What travels in a pickle: the origin of a file, once for all the objects that are in it."""

from __future__ import annotations

import os
import weakref
from typing import NamedTuple

from .._errors import printable
from .._native._files import FileHandle, virtual_sources
from .._native._nodes import Node
from .origin import LocalOrigin, Origin
from .remote_origin import remote_origin_of

#: The kinds of storage whose values may lie in other files.
ELSEWHERE = ("virtual", "external")

# A pickler keeps what it has seen alive until it is done, and writes it only once.
_being_pickled: weakref.WeakValueDictionary[object, Origin] = weakref.WeakValueDictionary()


def origin_of(handle: FileHandle) -> Origin:
    options = handle.options | ({"driver": "core"} if handle.in_memory else {})
    origin: Origin
    if handle.url is not None:
        origin = remote_origin_of(handle, options)
    elif handle.path is not None:
        origin = LocalOrigin(handle.path, options, handle.version)
    else:
        raise TypeError(
            f"{printable(handle.name)}: cannot pickle a file that was not opened by its path or URL"
        )
    key = id(handle), handle.stamp, origin.token, repr(options)
    return _being_pickled.setdefault(key, origin)


class Sources(NamedTuple):
    """The other files on which a dataset's values depend."""

    token: tuple[object, ...]
    local: tuple[LocalOrigin, ...]


def sources_of(file: FileHandle, dataset: Node) -> Sources:
    """Opens every source of a virtual dataset, and theirs in turn, but keeps none of them open."""
    token: list[object] = []
    origins: dict[object, Origin] = {}
    seen = {(file.identity, dataset.address)}
    unvisited = [dataset]
    while unvisited:
        node = unvisited.pop()
        if node.storage == "external":  # raw files are not watched, so no two tokens may agree
            token.append(os.urandom(16))
        for source in virtual_sources(node):
            if source is None:
                token.append(None)
                continue
            holder = file.holder(source)
            if holder is not file and holder.identity not in origins:
                origins[holder.identity] = origin = origin_of(holder)
                token.append(origin.token)
            place = holder.identity, source.address
            if source.storage in ELSEWHERE and place not in seen:
                seen.add(place)
                unvisited.append(source)
    local = (origin for origin in origins.values() if isinstance(origin, LocalOrigin))
    return Sources(tuple(token), tuple(local))
