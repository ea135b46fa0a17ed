from collections.abc import Callable, Sequence
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from ._nodes import Node

_Integers = NDArray[np.int64]

@final
class InMemory:
    """An array of numbers for the engine to read. Errors call it by the dataset's name."""

    def __new__(cls, array: NDArray[Any], named: Node) -> InMemory: ...

@final
class Boxes:
    """Requests on datasets of numbers, which are added many at a time and run as one call."""

    def add(
        self,
        sources: list[Node] | list[InMemory],
        which: _Integers,
        starts: _Integers,
        counts: _Integers,
        steps: list[int | _Integers],
        out: NDArray[Any],
        offsets: _Integers,
        strides: Sequence[int],
        saturate: bool = False,
        scaling: tuple[Any, Any, int] = ...,
    ) -> None:
        """Box i is read from `sources[which[i]]`, and lands `offsets[i]` bytes into `out`.

        It has a start and a count on each axis of its dataset. Each axis has a stride in `out`,
        and either a step or an array of indices, into which the starts then point.
        """
    def run(self, threads: int = 0, poll: Callable[[int, int], object] | None = None) -> None: ...

def put_rows(target: NDArray[Any], slots: _Integers, rows: NDArray[Any]) -> None:
    """`target[slots] = rows`, for C-ordered arrays of one type, without the GIL."""

@final
class SparseSlots:
    """Slots that each hold one sparse row. Threads may use different slots at once."""

    def __new__(
        cls, length: int, column_type: np.dtype[Any], value_type: np.dtype[Any]
    ) -> SparseSlots: ...
    def put(
        self, slots: _Integers, offsets: _Integers, columns: NDArray[Any], values: NDArray[Any]
    ) -> None: ...
    def take(self, slots: _Integers) -> tuple[_Integers, NDArray[Any], NDArray[Any]]:
        """The offsets, columns and values of these slots' rows."""
