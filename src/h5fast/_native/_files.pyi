from collections.abc import Callable, Iterator
from typing import Any, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Buffer

from .._errors import NotFoundError
from ._nodes import Link, Node

def not_found(
    message: str, file: FileHandle, node: Node, explain: Callable[[FileHandle, Node], str | None]
) -> NotFoundError:
    """An error that, when first shown, asks ``explain`` for a fuller message.

    If the file has been closed by then, ``explain`` gets the same object of a new open.
    """

@final
class FileVersion:
    """One version of a local file. It pickles, for any process that sees the same file system."""

    token: tuple[int, ...]  # equal in all those processes
    def __init__(self, state: bytes) -> None: ...
    def is_at(self, path: str) -> bool:
        """True if the path still leads to this version of this file."""

def virtual_sources(node: Node) -> Iterator[Node | None]:
    """Opens each of a virtual dataset's own sources in turn. None stands for one that fails."""

@final
class FileHandle:
    """An open file. It closes when it and all its nodes are gone. Use after close(): ValueError."""

    name: str  # as given, or a stand-in such as "<bytes>"
    path: str | None  # absolute
    transport: Any  # the Transport of a file that is read by ranges, or None
    url: str | None  # as given, secrets and all
    size: int
    options: dict[str, Any]  # the keywords that would open it in the same way
    stamp: tuple[int, int, int, int]  # device, inode, size, mtime_ns; zeros for memory
    version: FileVersion  # of a local file
    identity: tuple[int, ...]  # equal for two opens of the same unchanged bytes
    max_bytes: int
    userblock_size: int
    closed: bool
    in_memory: bool
    @staticmethod
    def open_path(path: str, settings: dict[str, Any]) -> FileHandle: ...
    @staticmethod
    def open_descriptor(
        descriptor: int, base: int, size: int, name: str, settings: dict[str, Any]
    ) -> FileHandle: ...
    @staticmethod
    def open_image(buffer: Buffer, name: str, settings: dict[str, Any]) -> FileHandle: ...
    def read_bytes(self, start: int, size: int) -> bytes: ...
    def close(self) -> None: ...
    def verify(self) -> None:
        """Raise FileChangedError if the open file's bytes were rewritten."""
    def was_rewritten(self) -> bool:
        """True if the open file's bytes were rewritten, even with ``detect_changes=False``."""
    def give_way(self, always: bool = False) -> None:
        """Do without a descriptor between reads, if those are scarce. Call it before any use."""
    def stream(self) -> None:
        """The caller will read remote data ahead and keep it, so the core need not."""
    def read_into_memory(self) -> None:
        """Load the whole file, if ``max_bytes`` holds it. Call it before any use."""
    def export(self) -> bytes | tuple[int, int, int]:
        """A copy of the file's bytes, or a new descriptor with their start and size."""
    def find(
        self, group: Node | None, path: str | bytes, suggest: bool = True
    ) -> tuple[FileHandle, Node]:
        """Follow a path. Past an external link the handle is the other file's."""
    def at(self, address: int, name: str) -> Node: ...
    def links(self, group: Node, as_created: bool = False) -> list[Link]: ...
    def follow(self, group: Node, link: Link) -> Node | None:
        """The link's object, or None if it dangles or leads out of this file."""
    def holder(self, node: Node) -> FileHandle:
        """The handle of the file that holds the node: this one, unless a link led out of it."""
    def view(self, node: Node, dtype: np.dtype[Any], private: object = None) -> NDArray[Any]:
        """Contiguous numbers as an array that outlives close(). Read-only, unless it lies on a
        mapping from this file's map_private()."""
    def map_private(self) -> object:
        """A new copy-on-write mapping of a file on a disk."""
    def offset_of(self, node: Node) -> int:
        """A number with the alignment that view() would have."""
