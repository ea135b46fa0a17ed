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
    """Slots that each hold one sparse row. Threads may use different slots at once.

    A row is a chain of equal pages, so any freed memory fits any later row. With malloc, rows that
    come and go on several threads take twice their size.
    """

    def __new__(
        cls,
        length: int,
        width: int,
        column_size: int,
        value_size: int,
        page_entries: int,
        new_slab: Callable[[], NDArray[Any]],
    ) -> SparseSlots:
        """`page_entries` is a multiple of 8, which keeps the pages aligned."""
    def put(
        self, slots: _Integers, offsets: _Integers, columns: NDArray[Any], values: NDArray[Any]
    ) -> None:
        """The slots must differ, and the columns, of 4 or 8 bytes, must be below the width."""
    def clear(self, slots: _Integers) -> None: ...
    def append(
        self,
        slots: _Integers,
        edges: _Integers,
        rows: _Integers,
        columns: _Integers,
        values: NDArray[Any],
    ) -> None:
        """Add entries to rows that do not have their columns yet.

        Row i is held in each of `slots[edges[i] : edges[i + 1]]`. All indices must be in range.
        """
    def scatter(self, slots: _Integers, out: NDArray[Any]) -> None:
        """Write these slots' rows to `out`, densely."""
