"""Cutting a selection into boxes of bounded size that share no chunk, so each is decoded once."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

#: A run of positions along each axis.
Box = tuple[range, ...]


def as_slice(axis: range) -> slice:
    return slice(axis.start, axis.stop if axis.stop >= 0 else None, axis.step)


def slices(box: Box) -> tuple[Any, ...]:
    """An index that gives a view of the box, even of one with no axes."""
    return (*(slice(run.start, run.stop) for run in box), ...)


def cut(
    box: Box, axes: Sequence[Any], chunks: Sequence[int] | None, most_items: int
) -> Iterator[Box]:
    """Cover a box of a selection's result. A part is larger only if it lies within one chunk."""
    return _cut_axis(box, 0, most_items, axes, chunks or (1,) * len(axes))


def blocks(
    axes: Sequence[range], chunks: Sequence[int] | None, most_items: int
) -> Iterator[tuple[slice, ...]]:
    """Cut a whole selection, which is not empty, and give each part as an index of the dataset."""
    for box in cut(tuple(range(len(axis)) for axis in axes), axes, chunks, most_items):
        yield tuple(as_slice(a[run.start : run.stop]) for a, run in zip(axes, box, strict=True))


def _cut_axis(
    box: Box, axis: int, most_items: int, axes: Sequence[Any], sides: Sequence[int]
) -> Iterator[Box]:
    """Take as many rows along this axis as fit. Where one is too many, cut it along the next."""
    items = math.prod(map(len, box))
    if items <= most_items or axis == len(box):
        yield box
        return
    rows = most_items * len(box[axis]) // items
    start, end = box[axis].start, box[axis].stop
    while start < end:
        stop = start + rows
        if stop < end:
            stop = _rows_of_chunk(axes[axis], stop, sides[axis]).start
        if stop <= start:
            stop = _rows_of_chunk(axes[axis], start, sides[axis]).stop
        part = (*box[:axis], range(start, min(stop, end)), *box[axis + 1 :])
        yield from _cut_axis(part, axis + 1, most_items, axes, sides)
        start = stop


def _rows_of_chunk(positions: Any, row: int, side: int) -> range:
    """The rows around ``row`` whose positions are in its chunk. An index array has no order."""
    if not isinstance(positions, range):
        return range(row, row + 1)
    below = positions[row] % side
    before, after = (below, side - 1 - below)[:: 1 if positions.step > 0 else -1]
    return range(row - before // abs(positions.step), row + after // abs(positions.step) + 1)
