"""A column of plain numbers, which the engine reads with no Python for each row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native._gather import Boxes, put_rows
from .._native._nodes import Node
from .._native._selection import Selection
from .._read.shapes import shape_of
from .._types.casting import source_dtype
from .columns import Call, Column, grains_of, runs_of
from .field import Field
from .nodes import Nodes
from .numbering import Integers, Numbering, intervals_of

#: Runs of fewer rows than this, on average, are quicker as an index array than as ranges.
_SHORT_RUN = 4
#: A request of its own costs such a row less than a copy to its slot does.
_LONG_ROW_BYTES = 8 << 10


class NumberColumn(Column):
    def __init__(
        self,
        key: str,
        field: Field,
        nodes: Nodes,
        numbering: Numbering,
        by_rows: bool,
        selections: list[Selection],
        kinds: Integers,
    ) -> None:
        """Part i takes ``selections[kinds[i]]`` from each row, as `is_box` allows."""
        super().__init__(key, field, nodes, numbering)
        self._settle_types([source_dtype(node) for node in nodes])
        self._by_rows = by_rows
        self.grains = grains_of(nodes, numbering)
        self.shapes = np.array([each.shape for each in selections], np.int64)[kinds]
        self._is_read_by_row = self.row_bytes >= _LONG_ROW_BYTES and all(
            map(_has_whole_rows, nodes)
        )
        picked = [each.axes for each in selections]
        counts = np.array([[len(axis) for axis in axes] for axes in picked], np.int64)
        starts = np.zeros_like(counts)
        self._steps: list[int | Integers] = []
        for axis, picks in enumerate(zip(*picked, strict=True)):
            if all(isinstance(each, range) for each in picks):
                starts[:, axis] = [each.start for each in picks]
                self._steps.append(picks[0].step)
            else:
                starts[:, axis] = counts[:, axis].cumsum() - counts[:, axis]
                self._steps.append(np.concatenate(picks).astype(np.int64))
        # With a first column for the rows, which `add_boxes` fills in.
        self._starts, self._counts = (np.insert(a, 0, 1, 1)[kinds] for a in (starts, counts))
        # An integer in `sel` drops an axis. Which of those of length 1 it was makes no difference.
        self._kept = _kept_axes(counts[kinds], self.shapes)
        self._pitches = np.array([s if isinstance(s, int) else 1 for s in self._steps], np.int64)

    @property
    def staged_bytes(self) -> int:
        return 0 if self._is_read_by_row else self.row_bytes

    def add_boxes(
        self,
        boxes: Boxes,
        parts: Integers,
        rows: tuple[Any, Any, int | Integers],
        out: NDArray[Any],
        offsets: Integers,
        strides: Sequence[int],
        cut: tuple[Integers, Integers] | None = None,
        **conversion: Any,
    ) -> None:
        """A box from each of these parts, as in `Boxes.add`.

        ``rows`` has the starts, the counts and the step along the rows of a part. ``strides`` is
        for that axis and those of a row, and ``cut`` has corners and counts within a row.
        """
        starts, counts = self._starts[parts], self._counts[parts]
        starts[:, 0], counts[:, 0], row_step = rows
        kept = self._kept + 1
        if cut is not None:
            starts[:, kept] += cut[0] * self._pitches[self._kept]
            counts[:, kept] = cut[1]
        steps, all_strides = [row_step, *self._steps], [0] * starts.shape[1]
        for axis, stride in zip([0, *kept.tolist()], strides, strict=True):
            all_strides[axis] = stride
        if not self._by_rows:
            starts, counts, steps, all_strides = (
                starts[:, 1:],
                counts[:, 1:],
                steps[1:],
                all_strides[1:],
            )
        nodes, which = self.nodes.take(parts)
        boxes.add(nodes, which, starts, counts, steps, out, offsets, all_strides, **conversion)

    def load(self, store: Any, slots: Integers, rows: Integers, call: Call) -> None:
        boxes = Boxes()
        # Short rows that lie together in the file are read together, so their slots must too.
        if self._is_read_by_row or (np.diff(slots) == 1).all():
            self.add_rows(boxes, store, slots, rows)
            boxes.run(call.threads, call.poll)
            return
        staged = (call.staging or self.scratch).take((len(rows), *store.shape[1:]), self.dtype)
        self.add_rows(boxes, staged, np.arange(len(rows)), rows)
        boxes.run(call.threads, call.poll)
        put_rows(store, slots, staged)

    def add_rows(self, boxes: Boxes, store: NDArray[Any], slots: Integers, rows: Integers) -> None:
        parts = intervals_of(self.numbering.row_starts, rows)
        rows = rows - self.numbering.row_starts[parts]
        edges = runs_of(rows, slots, slots + parts)
        along: tuple[Any, Any, int | Integers] = rows[edges[:-1]], np.diff(edges), 1
        if (len(edges) - 1) * _SHORT_RUN > len(rows):
            edges = runs_of(slots, slots + parts)
            along = edges[:-1], np.diff(edges), rows
        firsts = edges[:-1]
        offsets, saturate = slots[firsts] * store.strides[0], self.field.casting == "unsafe"
        self.add_boxes(
            boxes, parts[firsts], along, store, offsets, store.strides, saturate=saturate
        )


def is_box(selection: Selection) -> bool:
    """False for a mask of several axes, or an index array of several."""
    lengths = iter(len(axis) for axis in selection.axes)
    return not selection.flat and all(length in lengths for length in selection.shape)


def _has_whole_rows(node: Node) -> bool:
    """True if the engine reads each row in one piece, and decodes a chunk once for all its rows."""
    is_cut = node.chunks and node.chunks[1:] != shape_of(node)[1:]
    return not (is_cut or node.slow_reason or node.storage == "virtual")


def _kept_axes(counts: Integers, shapes: Integers) -> Integers:
    kept: list[int] = []
    for axis in range(counts.shape[1]):
        if len(kept) < shapes.shape[1] and (counts[:, axis] == shapes[:, len(kept)]).all():
            kept.append(axis)
    return np.array(kept, np.int64)
