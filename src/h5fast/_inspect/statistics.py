"""The range, mean and histogram of a dataset's numbers, a block at a time.

The first pass finds the range and the second counts, so the bins have round edges and exact counts.
Sums and edges are Decimals, which hold any 64-bit integer and do not overflow.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._boxes import blocks
from .._read.progress import Callback

_BLOCK_BYTES = 16 << 20
_SLICE_ITEMS = 1 << 17  # NumPy goes over each several times, so it should stay in the core's cache
_MOST_BINS = 14
_SUM_SCALE = 2 * _SLICE_ITEMS  # a slice that is divided by this cannot overflow its sum


@dataclass
class Statistics:
    """``least``, ``greatest``, ``mean`` and the histogram are of the finite values."""

    count: int = 0
    nan: int = 0
    infinite: int = 0
    least: Any = None
    greatest: Any = None
    mean: Decimal | None = None
    #: Bin i has edges[i] <= x < edges[i + 1]. For floats, the last has its upper edge too.
    edges: list[Decimal] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)


def has_numbers(dtype: np.dtype[Any] | None) -> bool:
    return dtype is not None and (dtype.base.kind in "biufc" or dtype.name == "bfloat16")


def summarise(dataset: Any, axes: Sequence[range], progress: Callback | None = None) -> Statistics:
    """The statistics of a selection. Complex numbers count by their magnitudes."""
    found = Statistics()
    if not all(axes):
        return found
    slices = _Slices(dataset, [axis if axis.step > 0 else axis[::-1] for axis in axes], progress)
    total = Decimal(0)
    for values in slices:
        finite = _finite(values)
        found.count += values.size
        if finite.size < values.size:
            nan = int(np.count_nonzero(np.isnan(values)))
            found.nan += nan
            found.infinite += values.size - finite.size - nan
        if finite.size:
            least, greatest = finite.min(), finite.max()
            found.least = least if found.least is None else min(found.least, least)
            found.greatest = greatest if found.greatest is None else max(found.greatest, greatest)
            total += _sum(finite)
    if found.least is not None:
        _add_mean_and_histogram(found, total, slices)
    slices.finish()
    return found


def _add_mean_and_histogram(found: Statistics, total: Decimal, slices: _Slices) -> None:
    finite_count = found.count - found.nan - found.infinite
    found.mean, found.edges = total / finite_count, _edges(found.least, found.greatest)
    inner = [found.least.dtype.type(str(edge)) for edge in found.edges[1:-1]]
    below = [0] * len(inner)
    for values in slices if inner else ():
        finite = _finite(values)
        for index, edge in enumerate(inner):
            below[index] += int(np.count_nonzero(finite < edge))
    found.counts = [high - low for low, high in itertools.pairwise([0, *below, finite_count])]


class _Slices:
    """The selected numbers as flat, real arrays. A selection of one block is read only once."""

    def __init__(self, dataset: Any, axes: Sequence[range], progress: Callback | None) -> None:
        self._dataset, self._axes, self._progress = dataset, axes, progress
        self._item_size = max(dataset._node.item_size, 1)
        self._total = math.prod(map(len, axes)) * self._item_size
        self._done = 0  # items, in both passes
        self._last: tuple[object, Any] = None, None

    def __iter__(self) -> Iterator[NDArray[Any]]:
        for block in blocks(self._axes, self._dataset.chunks, _BLOCK_BYTES // self._item_size):
            if block != self._last[0]:
                self._last = None, None  # free it first
                self._last = block, self._dataset.read(block).reshape(-1)
            values = self._last[1]
            for start in range(0, values.size, _SLICE_ITEMS):
                yield _as_real(values[start : start + _SLICE_ITEMS])
            self._done += math.prod(len(range(s.start, s.stop, s.step)) for s in block)
            del values
            if self._progress:
                self._progress(self._done * self._item_size // 2, self._total)

    def finish(self) -> None:
        if self._progress:
            self._progress(self._total, self._total)


def _as_real(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind == "c":
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.abs(values.astype(np.result_type(values, np.complex128)))
    if values.dtype.kind == "b":
        return values.view(np.uint8)
    if values.dtype.kind not in "iu" and values.dtype.itemsize < 4:
        return values.astype(np.float32)  # NumPy is slow at narrower floats
    return values


def _finite(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind != "f" or (is_finite := np.isfinite(values)).all():
        return values
    finite: NDArray[Any] = values[is_finite]
    return finite


def _sum(values: NDArray[Any]) -> Decimal:
    with np.errstate(over="ignore", invalid="ignore"):
        total = values.sum(dtype=np.result_type(values, np.float64))
    if np.isfinite(total):
        return Decimal(str(total))
    return Decimal(str((values / _SUM_SCALE).sum())) * _SUM_SCALE


def _edges(least: Any, greatest: Any) -> list[Decimal]:
    """The finest steps of 1, 2 or 5 times a power of ten that keep the bins few."""
    is_whole = least.dtype.kind != "f"
    low, high = Decimal(str(least)), Decimal(str(greatest)) + is_whole
    if low == high:
        return [low, high]
    # No bin is narrower than the gap between two neighbouring values of the type.
    finest = Decimal(1 if is_whole else str(4 * np.spacing(max(-least, greatest) / 2)))
    powers = itertools.count((high - low).adjusted() - 2)
    for step in (Decimal(digit).scaleb(power) for power in powers for digit in (1, 2, 5)):
        first, last = math.floor(low / step), math.ceil(high / step)
        if step >= finest and last - first <= _MOST_BINS:
            break
    edges = [index * step for index in range(first, last + 1)]
    return [Decimal(int(edge)) for edge in edges] if is_whole else edges
