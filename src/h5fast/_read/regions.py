"""The part of a dataset that a region reference or a virtual mapping selects."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import FormatError, UnsupportedError
from .._native._nodes import Node, Space, check_limit
from .._native._selection import Selection
from .._types.items import ItemType
from .items import read_selection


class Region:
    """A dataspace's selection, as an outer product of ``axes`` where it is one, else ``points``."""

    def __init__(self, space: Space, node: Node) -> None:
        self._node = node
        self.extent = space.shape
        self.axes: list[range | NDArray[np.int64]] | None = None
        self.points: NDArray[np.int64] | None = None
        extent = self.extent or ()
        if space.kind == "all" and self.extent is not None:
            self.axes = [range(length) for length in extent]
        elif space.kind == "regular":
            self.axes = [self._regular_axis(*column) for column in space.rows.T.tolist()]
        elif space.kind == "points" and len(space.rows):
            self.points = space.rows
        elif space.kind == "blocks" and len(space.rows):
            self._take_blocks(space.rows.reshape(-1, 2, len(extent)))
        elif extent:
            self.axes = [range(0)] * len(extent)

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The selection's shape. None if a scalar or null dataspace has nothing selected."""
        if self.axes is not None:
            return tuple(len(axis) for axis in self.axes)
        return None if self.points is None else (len(self.points),)

    @property
    def bounds(self) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
        """The first and last corner of a box around the selection, unless it is empty."""
        if self.shape is None or 0 in self.shape:
            return None
        if self.points is not None:
            return tuple(self.points.min(0).tolist()), tuple(self.points.max(0).tolist())
        axes = self.axes or ()
        return tuple(int(axis[0]) for axis in axes), tuple(int(axis[-1]) for axis in axes)

    def read(self, item: ItemType) -> NDArray[Any]:
        if self.bounds is None:
            return np.zeros(self.shape or (0,), item.dtype)
        first, last = self.bounds
        shape, where = self._node.shape or (), self._node.where
        if len(last) != len(shape) or not all(
            0 <= low <= high < length for low, high, length in zip(first, last, shape, strict=True)
        ):
            raise FormatError(
                f"{where}: the region from {first} to {last} is outside the shape {shape}"
            )
        if self.points is not None:
            positions = np.ravel_multi_index(tuple(self.points.T), shape)
            selection = Selection.of_axes(len(shape), [positions], flat=True)
        else:
            selection = Selection.of_axes(len(shape), self.axes or ())
        return read_selection(self._node, item, selection)

    def _regular_axis(
        self, start: int, stride: int, count: int, block: int
    ) -> range | NDArray[np.int64]:
        if count < 0 or block < 0:
            raise UnsupportedError(f"{self._node.where}: an unlimited selection has no end")
        if count == 1 or stride <= block:
            return range(start, start + count * block)
        if block == 1:
            return range(start, start + count * stride, stride)
        check_limit(self._node, 16 * count * block)
        return np.add.outer(start + stride * np.arange(count), np.arange(block)).ravel()

    def _take_blocks(self, blocks: NDArray[np.int64]) -> None:
        """Blocks do not overlap, so they fill the product of their sides if the counts agree."""
        corners = blocks.tolist()
        boxes = [[range(low, high + 1) for low, high in zip(*box, strict=True)] for box in corners]
        count = sum(math.prod(map(len, box)) for box in boxes)
        if count > math.prod(self.extent or ()):
            raise FormatError(
                f"{self._node.where}: a region has {count} items, more than fit in the shape "
                f"{self.extent}; the file is damaged, so copy or write it again"
            )
        sides = [set(column) for column in zip(*boxes, strict=True)]
        check_limit(self._node, 16 * sum(len(side) for column in sides for side in column))
        axes = [
            np.unique(np.concatenate([np.arange(side.start, side.stop) for side in column]))
            for column in sides
        ]
        if math.prod(map(len, axes)) == count:
            self.axes = list(axes)
            return
        check_limit(self._node, 24 * count * len(axes))
        points = np.concatenate(
            [np.stack(np.meshgrid(*box, indexing="ij"), -1).reshape(-1, len(axes)) for box in boxes]
        )
        self.points = points[np.lexsort(points.T[::-1])]
