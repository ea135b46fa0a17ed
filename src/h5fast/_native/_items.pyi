from collections.abc import Callable
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from ._nodes import Node
from ._plan import ItemMap
from ._selection import Selection

_Decode: TypeAlias = Callable[[NDArray[Any]], NDArray[Any]] | None

def read_items(
    node: Node,
    members: tuple[int, ...],
    selection: Selection,
    raw: NDArray[Any],
    decode: _Decode,
    used: int,
    threads: int,
) -> NDArray[Any]:
    """Read items in their memory form into ``raw``, which is zeroed, and return it decoded.

    ``members`` numbers the fields wanted, unless all are. ``used`` bytes count against max_bytes.
    """

def read_fill(node: Node, raw: NDArray[Any], decode: _Decode) -> NDArray[Any] | None:
    """None unless the writer chose a fill value."""

class ObjectMaker:
    """Turns an array of memory forms, of type ``raw``, into one of objects, of type ``dtype``."""

    def __call__(self, raw: NDArray[Any]) -> NDArray[Any]: ...

@final
class StringMaker(ObjectMaker):
    """From fixed or variable-length strings: bytes or, given an encoding, str."""

    def __init__(
        self,
        dtype: np.dtype[Any],
        raw: np.dtype[Any],
        encoding: str | None = None,
        errors: str = "strict",
    ) -> None: ...

@final
class SequenceMaker(ObjectMaker):
    """Arrays of ``element``, their items' memory form; or what ``finish`` makes of those."""

    def __init__(
        self,
        dtype: np.dtype[Any],
        raw: np.dtype[Any],
        element: np.dtype[Any],
        finish: _Decode = None,
    ) -> None: ...

@final
class ReferenceMaker(ObjectMaker):
    def __init__(self, dtype: np.dtype[Any], raw: np.dtype[Any], cls: type) -> None: ...

@final
class ItemReader:
    """Reads datasets of one type into new arrays of ``dtype``, by the engine.

    Without ``raw``, ``items`` maps to ``dtype``. With it, ``items`` gathers the stored bytes of the
    ``members`` with these numbers, or of whole items, and ``decode`` gets their memory form.
    """

    def __new__(
        cls,
        dtype: np.dtype[Any],
        items: ItemMap,
        raw: np.dtype[Any] | None = None,
        decode: _Decode = None,
        members: tuple[int, ...] = (),
    ) -> ItemReader: ...
    def read(
        self, node: Node, selection: Selection, allocated: int = 0, threads: int = 0
    ) -> NDArray[Any]: ...
    def index(self, node: Node, key: Any) -> Any:
        """As h5py's indexing. None for a closed file, no shape, or a key that Selection refuses."""
