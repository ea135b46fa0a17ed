"""Cutting a selection into slabs of bounded size, without cutting through a compressed chunk."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from .._native._engine import Node, Selection
from .dtensors import Box


def cut(node: Node, selection: Selection, box: Box, most_items: int) -> Iterator[Box]:
    """Cover a box of ``selection.axes``. A slab is larger only if it lies within one chunk."""
    axes = selection.axes
    sides = node.chunks if node.filters and not selection.flat else None
    return _cut_axis(box, 0, most_items, axes, sides or (1,) * len(axes))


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
        slab = (*box[:axis], range(start, min(stop, end)), *box[axis + 1 :])
        yield from _cut_axis(slab, axis + 1, most_items, axes, sides)
        start = stop


def _rows_of_chunk(positions: Any, row: int, side: int) -> range:
    """The rows around ``row`` whose positions are in its chunk. An index array has no order."""
    if not isinstance(positions, range):
        return range(row, row + 1)
    below = positions[row] % side
    before, after = (below, side - 1 - below)[:: 1 if positions.step > 0 else -1]
    return range(row - before // abs(positions.step), row + after // abs(positions.step) + 1)
