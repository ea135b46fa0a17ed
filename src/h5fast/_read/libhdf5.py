"""Reading items that only libhdf5 can decode: cutting a selection into the parts that it takes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._native._arrays import allocate
from .._native._items import read_items
from .._native._nodes import check_limit
from .._types.items import elements_of

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from .._native._nodes import Node
    from .._native._selection import Selection
    from .._types.items import ItemType

# Selecting an item by its coordinates costs libhdf5 about as much as reading this many in a row.
_ITEMS_PER_POINT = 16
_BYTES_PER_POINT = 64
_EFFORT_PER_CALL = 8 << 20


def read_by_libhdf5(node: Node, item: ItemType, selection: Selection) -> NDArray[Any]:
    """The result has the selection's shape, then that of an array type."""
    axes = selection.axes
    if 0 in selection.shape:
        return np.zeros(selection.shape, item.dtype)
    if selection.flat:
        assert node.shape is not None
        values = _read_points(node, item, np.stack(np.unravel_index(axes[0], node.shape), 1))
        return values.reshape(selection.shape + values.shape[1:])
    values = _read_product(node, item, axes)
    return values.reshape(selection.shape + values.shape[len(axes) :])


def _read_product(
    node: Node, item: ItemType, axes: Sequence[range | NDArray[np.int64]]
) -> NDArray[Any]:
    """The outer product of indices along each axis, none of them empty."""
    spans = [_span(axis) for axis in axes]
    counts = tuple(len(axis) for axis in axes)
    is_slab = all(isinstance(axis, range) for axis in axes)
    if not is_slab and not _worth_a_slab(node, item, spans, math.prod(counts)):
        check_limit(node, math.prod(counts) * (_BYTES_PER_POINT + 16 * len(axes)))
        grid = np.meshgrid(*map(np.asarray, axes), indexing="ij", copy=False)
        values = _read_points(node, item, np.stack(grid, -1).reshape(-1, len(axes)))
        return values.reshape(counts + values.shape[1:])

    # Of NumPy's ways to rearrange records, only `take` fills the gaps between their fields.
    values = _read(node, item, spans, None)
    for number, (axis, span) in enumerate(zip(axes, spans, strict=True)):
        if not isinstance(axis, range):
            check_limit(node, values.nbytes + values.nbytes // len(span) * len(axis))
            values = values.take(axis - span.start, number)
        elif axis.step < 0:
            values = values.take(np.arange(len(axis))[::-1], number)
    return values


def _read_points(node: Node, item: ItemType, points: NDArray[np.int64]) -> NDArray[Any]:
    """The items at these rows of coordinates, of which there is at least one."""
    spans = [_span(column) for column in points.T]
    if _worth_a_slab(node, item, spans, len(points)):
        box = _read(node, item, spans, None)
        check_limit(node, box.nbytes + len(points) * item.dtype.itemsize)
        within = tuple((points - [span.start for span in spans]).T)
        rows = box.reshape(-1, *box.shape[len(spans) :])
        return np.asarray(rows.take(np.ravel_multi_index(within, box.shape[: len(spans)]), 0))
    return _read(node, item, spans, np.ascontiguousarray(points, np.int64))


def _allocate_raw(shape: Sequence[int], item: ItemType) -> NDArray[Any]:
    dtype, inner = elements_of(item.raw)
    return allocate((*shape, *inner), dtype)


def bytes_needed(count: int, item: ItemType) -> int:
    return count * (item.raw.itemsize + (item.dtype.itemsize if item.decode else 0))


def _span(axis: range | NDArray[np.int64]) -> range:
    """An ascending range that holds every index."""
    if isinstance(axis, range):
        return axis[::-1] if axis.step < 0 else axis
    return range(int(axis.min()), int(axis.max()) + 1)


def _worth_a_slab(node: Node, item: ItemType, spans: Sequence[range], wanted: int) -> bool:
    # Pointed-to values and large items cost too much to read in vain.
    spare = 1 if item.decode else max(1, min(_ITEMS_PER_POINT, 256 // item.raw.itemsize))
    return math.prod(len(span) for span in spans) <= spare * wanted


def _read(
    node: Node, item: ItemType, spans: Sequence[range], points: NDArray[np.int64] | None
) -> NDArray[Any]:
    shape = [len(span) for span in spans] if points is None else [len(points)]
    used = bytes_needed(math.prod(shape), item)
    check_limit(node, used)
    raw = _allocate_raw(shape, item)
    if points is not None or not spans or _effort(math.prod(shape), item) <= _EFFORT_PER_CALL:
        return read_items(node, item.selected, spans, points, raw, item.decode, used)[0]

    # One long call would keep other threads out of libhdf5, and Ctrl-C unanswered.
    out = np.zeros(shape, item.dtype) if item.decode else raw
    done = 0
    for rows in _bands(node, spans[0], _effort(math.prod(shape[1:]), item)):
        band = slice(done, done + len(rows))
        box = [rows, *spans[1:]]
        values, used = read_items(node, item.selected, box, None, raw[band], item.decode, used)
        if item.decode:
            out[band] = values
        done = band.stop
    return out


def _effort(count: int, item: ItemType) -> int:
    """Roughly, in bytes copied."""
    return count * (item.raw.itemsize + (256 if item.decode else 0))


def _bands(node: Node, rows: range, effort_per_row: int) -> Iterator[range]:
    """Cuts between chunks, so that none is decoded twice."""
    side = node.chunks[0] if node.chunks else 1
    height = math.ceil(max(1, _EFFORT_PER_CALL // effort_per_row) * rows.step / side) * side
    while rows:
        band = range(rows.start, min(rows.stop, (rows.start // height + 1) * height), rows.step)
        yield band
        rows = rows[len(band) :]
