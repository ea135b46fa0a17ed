"""Rows of a sparse matrix in memory: choosing among them, and making them dense."""

from __future__ import annotations

from collections import deque
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._native import _sparse

Integers = NDArray[np.int64]


class SparseRows(NamedTuple):
    """CSR arrays that have been checked, and in which no row has a column twice."""

    offsets: Integers
    columns: NDArray[Any]  # of `column_dtype(width)`
    values: NDArray[Any]
    width: int

    @property
    def height(self) -> int:
        return len(self.offsets) - 1

    def take(self, rows: Integers) -> SparseRows:
        starts, offsets = self.offsets[:-1][rows], offsets_of(np.diff(self.offsets)[rows])
        columns = _sparse.take(self.columns, starts, offsets)
        return SparseRows(offsets, columns, _sparse.take(self.values, starts, offsets), self.width)

    def scatter(self, out: NDArray[Any]) -> None:
        """Write every element of ``out``, which has the values' type and a row for each row."""
        if out.dtype != self.values.dtype or not out.flags.writeable:
            raise ValueError(f"the target must be writable {self.values.dtype}")
        if out.shape[-1:] != (self.width,) or out.size != self.height * self.width:
            raise ValueError(f"the target must have {self.height} rows of {self.width}")
        shape = self.height, self.width
        if out.flags.c_contiguous or (out.shape == shape and out.strides[1] == out.itemsize):
            _sparse.scatter(self.offsets, self.columns, self.values, out.reshape(shape))
        else:
            dense = np.empty(out.shape, out.dtype)
            self.scatter(dense)
            out[...] = dense


class Band(NamedTuple):
    """Some entries of a matrix, in range and with no duplicates here or in another band."""

    rows: NDArray[Any]
    columns: NDArray[Any]
    values: NDArray[Any]


def column_dtype(width: int) -> np.dtype[Any]:
    """A type whose largest value is out of range, so that a saturated index is noticed."""
    return np.dtype(np.int32 if width < 2**31 else np.int64)


def offsets_of(counts: Integers) -> Integers:
    return np.concatenate([[0], counts]).cumsum()


def from_bands(
    bands: deque[Band], counts: Integers, width: int, dtype: np.dtype[Any]
) -> SparseRows:
    """Uses up the bands. ``counts`` is of each row."""
    offsets = offsets_of(counts)
    columns, values = np.empty(offsets[-1], column_dtype(width)), np.empty(offsets[-1], dtype)
    ends = offsets.copy()
    while bands:
        rows, band_columns, band_values = bands.popleft()
        places = _sparse.next_places(rows, ends)
        columns[places], values[places] = band_columns, band_values
    return SparseRows(offsets, columns, values, width)


def summed(block: SparseRows) -> SparseRows:
    """Add up each row's duplicates as SciPy does: in the stored type, from first to last."""
    if not _sparse.may_repeat(block.offsets, block.columns, block.width):
        return block
    rows = np.repeat(np.arange(block.height), np.diff(block.offsets))
    order = np.lexsort((block.columns, rows))
    columns = block.columns[order]
    is_first = (np.diff(rows, prepend=-1) != 0) | (np.diff(columns, prepend=-1) != 0)
    values = np.zeros(np.count_nonzero(is_first), block.values.dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        np.add.at(values, is_first.cumsum() - 1, block.values[order])
    offsets = offsets_of(np.bincount(rows[is_first], minlength=block.height))
    return SparseRows(offsets, columns[is_first], values, block.width)
