"""These trust their arrays, which are contiguous, and checked by _sparse/."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Integers = NDArray[np.int64]

def may_repeat(offsets: _Integers, columns: NDArray[Any], width: int) -> bool:
    """False if no row has a column twice."""

def order_by_row(rows: _Integers, starts: _Integers) -> _Integers:
    """The stable order that sorts ``rows``, given where each row starts. Overwrites ``starts``."""

def gather(
    blocks: Sequence[tuple[_Integers, NDArray[Any], NDArray[Any], int]],
    which: _Integers,
    rows: _Integers,
) -> tuple[_Integers, NDArray[Any], NDArray[Any]]:
    """The offsets, columns and values of row ``rows[i]`` of ``blocks[which[i]]``, for each i."""

def scatter(
    offsets: _Integers, columns: NDArray[Any], values: NDArray[Any], out: NDArray[Any]
) -> None:
    """Writes the dense rows to ``out``, which has the values' type and contiguous rows."""
