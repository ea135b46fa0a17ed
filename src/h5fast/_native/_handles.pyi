from collections.abc import Iterator
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from ._files import FileHandle
from ._nodes import Link, Node, Type

@final
class Attribute:
    name: bytes
    shape: tuple[int, ...] | None
    type: Type
    def read_into(self, raw: NDArray[Any]) -> None:
        """The memory form. Its pointers are good for as long as this object lives."""

class AttributesHandle:
    """Reads numbers and strings. The rest go to self._decode, and misses to self._missing."""

    _owner: Any
    def _attach(self, parent: Handle) -> None: ...
    def _find(self, name: object) -> Attribute | None: ...
    def _value(self, name: object) -> Any:
        """None if there is no such attribute."""
    def _require(self, name: Any) -> Any: ...
    def _contains(self, name: object) -> bool: ...
    def _iterate(self) -> Iterator[Any]: ...
    def _count(self) -> int: ...

class Handle:
    """Base of Group, Dataset and Datatype. Instances come from wrap(), without __init__."""

    # While unbound, as after unpickling, reading either binds what self._find_again() gives.
    _file: FileHandle
    _node: Node
    _bound: bool
    def _bind(self, file: FileHandle, node: Node) -> None: ...

class GroupHandle(Handle):
    def __getitem__(self, name: Any, /) -> Any:
        """A str path in an open file is handled here; all else goes to self._getitem(name)."""
    def _value(self, name: object) -> Any:
        """As __getitem__, with self._get(name) behind it, but None for a missing name."""
    def _find_link(self, name: object) -> Link | None: ...
    def _contains(self, name: object) -> bool:
        """True if there is such a link, even one that leads nowhere."""
    def _iterate(self) -> Iterator[Any]: ...
    def _count(self) -> int: ...

class DatasetHandle(Handle):
    @property
    def dtype(self) -> np.dtype[Any]:
        """The stored_dtype if there is one, and otherwise self._dtype."""
    def __getitem__(self, key: Any, /) -> Any:
        """Reads as h5py would: data that has a stored_dtype, or else by self._find_reader(). With
        no reader, a closed file, no shape or a key that Selection refuses, self._getitem(key)."""

def register_classes(
    group: type[Handle], dataset: type[Handle], datatype: type[Handle]
) -> None: ...
def wrap(file: FileHandle, node: Node) -> Any: ...
