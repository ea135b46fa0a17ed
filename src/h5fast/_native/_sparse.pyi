"""These trust their arrays, which are contiguous, and checked by _sparse/."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_Integers = NDArray[np.int64]

def may_repeat(offsets: _Integers, columns: NDArray[Any], width: int) -> bool:
    """False if no row has a column twice."""

def next_places(rows: NDArray[Any], ends: _Integers) -> _Integers:
    """The place of each entry, which is at the end of its row so far. Advances ``ends``."""

def take(entries: NDArray[Any], starts: _Integers, offsets: _Integers) -> NDArray[Any]:
    """A new array in which the entries from ``starts[i]`` lie between ``offsets[i : i + 2]``."""

def scatter(
    offsets: _Integers, columns: NDArray[Any], values: NDArray[Any], out: NDArray[Any]
) -> None:
    """Writes the dense rows to ``out``, which has the values' type and contiguous rows."""
