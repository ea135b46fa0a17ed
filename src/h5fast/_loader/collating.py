"""From a column's rows to its arrays in a batch: cropped, padded, converted and transposed."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._errors import ShapeError
from .._native._arrays import number_kind
from .._native._gather import Boxes, InMemory
from .._native._order import key_of, random_below
from .._read.batch import as_padding
from .._read.scaling import Scaling, as_scaling
from .._types.conversion import convert_checked
from .columns import Call, Column, Unpacked
from .field import crop_of
from .memory import Pool
from .numbering import Integers, Located
from .numbers import NumberColumn
from .sparse import SparseColumn

Batch = dict[str, Any]


class Held(NamedTuple):
    """A store, and the slot in it of each row of each sample."""

    store: Any
    slots: Integers


class _Target(NamedTuple):
    out: NDArray[Any]
    view: NDArray[Any]  # with an axis of samples, one of a window's rows, then a row's own
    scaling: Scaling
    #: The corner and the counts to take from each sample's rows, unless all is taken of each.
    cut: tuple[Integers, Integers] | None


class Collator:
    def __init__(self, column: Column, pool: Pool) -> None:
        self.column, self.pool = column, pool
        field, key = column.field, column.key
        self.offsets = column.offsets
        self._has_window = field.window is not None
        self._rank = 1 if column.is_ragged else column.shapes.shape[1]
        crop = crop_of(field)
        if len(crop) > self._rank:
            raise ShapeError(
                f"{column.where()} has samples of shape {tuple(column.shapes[0].tolist())}, with "
                f"too few axes for crop={field.crop}"
            )
        #: 0 for an axis that is kept whole.
        self._crop = np.array([n or 0 for n in crop] + [0] * (self._rank - len(crop)), np.int64)
        self._varies = column.is_ragged or bool((column.shapes != column.shapes[0]).any())
        self._is_cut = self._varies or bool(crop)
        self._order = self._order_of_axes()
        self._inverse = np.argsort(self._order).tolist()
        self._conversion = {"saturate": field.casting == "unsafe"}
        self._repeats_edge = isinstance(field.pad, str) and field.pad == "edge"

        self.keys = [key]
        self._lengths: int | slice | None = None
        if field.pad is not None:
            pad = 0 if self._repeats_edge else field.pad
            self._padding = as_padding(column.nodes[0], pad, column.result_dtype)
            if self._has_window:
                self.keys.append(f"{key}_mask")
            if self._is_cut or (self._rank and not self._has_window):
                self._lengths = slice(len(crop)) if len(crop) > 1 else 0
                self.keys.append(f"{key}_lengths")
        self._size: tuple[int, ...] = ()
        if not column.is_ragged:
            self._check_shapes(column.shapes, np.arange(len(column.shapes)))
            self._size = self._size_for(column.shapes)
            self._scaling = self._scaling_for(self._size)

    @property
    def sample_bytes(self) -> int:
        """In a batch, without what its objects point to."""
        return len(self.offsets) * math.prod(self._size) * self.column.result_dtype.itemsize

    def _order_of_axes(self) -> list[int]:
        """The axes of `_Target.view` in the order of the result's."""
        axes, rank = self.column.field.axes, self._rank
        if axes is None:
            return list(range(rank + 2))
        counts_window = self._has_window and len(axes) == rank + 1
        rank += counts_window
        order = [axis + rank * (axis < 0) for axis in map(operator.index, axes)]
        if sorted(order) != list(range(rank)):
            raise ShapeError(
                f"{self.column.where()} has samples with {rank} axes, so axes={tuple(axes)} must "
                f"be an order of {tuple(range(rank))}"
            )
        first = [0] if counts_window else [0, 1]
        return [*first, *(axis + len(first) for axis in order)]

    def _check_shapes(self, shapes: Integers, parts: Integers) -> None:
        """Without padding, all must be long enough for the crop, and otherwise alike."""
        column = self.column
        if column.field.pad is not None or not len(shapes):
            return
        is_short: Any = (shapes < self._crop).any(1)
        is_wrong = is_short | ((shapes != shapes[0]) & (self._crop == 0)).any(1)
        if is_wrong.any():
            i = int(is_wrong.argmax())
            fault = f"but {tuple(shapes[0].tolist())} in {column.nodes[parts[0]].where}"
            if is_short[i]:
                fault = f"too small for crop={column.field.crop}"
            raise ShapeError(
                f"{column.where(parts[i])} has samples of shape {tuple(shapes[i].tolist())}, "
                f"{fault}; give the Field a pad, or a crop that all of them fit"
            )

    def _size_for(self, shapes: Integers) -> tuple[int, ...]:
        return tuple(np.where(self._crop, self._crop, shapes.max(0, initial=0)).tolist())

    def _shape_for(self, count: int, size: tuple[int, ...]) -> tuple[int, ...]:
        lengths = (count, len(self.offsets), *size)
        return tuple(lengths[axis] for axis in self._order if axis != 1 or self._has_window)

    def _scaling_for(self, size: tuple[int, ...]) -> Scaling:
        field = self.column.field
        return as_scaling(
            self.column.nodes[0], field.scale, field.bias, self._shape_for(1, size)[1:]
        )

    def start(
        self, located: Located, held: Held | None, crop_key: int | None, boxes: Boxes, call: Call
    ) -> tuple[Batch, _Target]:
        """Make this field's arrays. They are whole once ``boxes`` has run, and then `finish`."""
        column, key = self.column, self.column.key
        rows = column.numbering.window(located, self.offsets) if held is None else None
        if rows is not None and not (
            isinstance(column, NumberColumn) and number_kind(column.result_dtype)
        ):
            held = self._read_now(located.parts, rows, call)
        if (
            isinstance(column, SparseColumn)
            and held
            and column.is_plain
            and column.field.axes is None
        ):
            batch, target = self._allocate(located, None, crop_key)
            held.store.scatter(held.slots.ravel(), target.out)
        elif held:
            source = column.unpack(*held)
            batch, target = self._allocate(located, source.shapes, crop_key)
            self._copy(source, target, boxes)
        else:
            batch, target = self._allocate(located, None, crop_key)
            self._add_from_files(located.parts, rows, target, boxes)
        if self._has_window and column.field.pad is not None:
            wanted = located.rows[:, None] + self.offsets
            batch[f"{key}_mask"] = column.numbering.window(located, self.offsets) == wanted
        return batch, target

    def finish(self, batch: Batch, target: _Target) -> None:
        """Do the padding that had to wait for the values."""
        if not self._repeats_edge:
            if len(self.keys) > 1 and self._has_window:
                target.view[~batch[self.keys[1]]] = self._padding
        elif target.cut is not None:
            counts = target.cut[1]
            is_short = (counts < target.view.shape[2:]) & (counts > 0)
            for sample, axis in np.argwhere(is_short).tolist():
                along, count = target.view[sample].swapaxes(0, axis + 1), counts[sample, axis]
                along[count:] = along[count - 1]

    def _read_now(self, parts: Integers, rows: Integers, call: Call) -> Held:
        distinct, index = np.unique(rows, return_inverse=True)
        store = self.column.new_store(len(distinct), self.column.scratch, parts)
        if len(distinct):
            self.column.load(store, np.arange(len(distinct)), distinct, call)
        return Held(store, index.reshape(rows.shape))

    def _allocate(
        self, located: Located, shapes: Integers | None, crop_key: int | None
    ) -> tuple[Batch, _Target]:
        column, size, cut = self.column, self._size, None
        if shapes is not None:
            self._check_shapes(shapes, located.parts)
        elif self._is_cut or self._lengths is not None:
            shapes = column.shapes[located.parts]
        if shapes is not None and self._is_cut:
            if column.is_ragged or len(shapes):
                size = self._size_for(shapes)
            cut = self._corners(located.samples, shapes, crop_key), np.minimum(shapes, size)
        is_usual = size == self._size and not column.is_ragged
        scaling = self._scaling if is_usual else self._scaling_for(size)
        out = self.pool.take(self._shape_for(len(located.samples), size), column.result_dtype)
        view = (out if self._has_window else out[:, None]).transpose(self._inverse)
        batch = {column.key: out}
        if shapes is not None and self._lengths is not None:
            counts = shapes if cut is None else cut[1]
            out[(counts < size).any(1)] = self._padding
            batch[self.keys[-1]] = counts[:, self._lengths].copy()
        return batch, _Target(out, view, scaling, cut)

    def _corners(self, samples: Integers, shapes: Integers, crop_key: int | None) -> Integers:
        corners = np.zeros_like(shapes)
        if crop_key is not None:
            slack = np.maximum(shapes - self._crop, 0) * (self._crop > 0)
            # Axes are counted among those with room to move, so that an image and its mask agree
            # wherever the image has its channels.
            ordinals = (slack > 0).cumsum(1)
            numbers = samples[:, None] * 64 + ordinals
            corners = random_below(slack.ravel() + 1, numbers.ravel(), key_of(crop_key))
        return corners.reshape(shapes.shape)

    def _along_rows(self, index: Integers, target: _Target, is_one_source: bool) -> Any:
        """The boxes' offsets in the target, their rows' starts, counts and indices, and strides."""
        count, width = index.shape
        between_samples, between_rows, *strides = target.view.strides
        is_even = width == 1 or between_samples == width * between_rows
        if is_one_source and is_even and target.cut is None:  # one box can take every sample
            whole = 0, index.size, index.ravel()
            return np.zeros(1, np.int64), whole, [between_samples // width, *strides]
        samples = np.arange(count)
        along = samples * width, width, index.ravel()
        return samples * between_samples, along, [between_rows, *strides]

    def _add_from_files(self, parts: Integers, rows: Any, target: _Target, boxes: Boxes) -> None:
        column: Any = self.column
        if not target.out.size:
            return
        rows = rows - column.numbering.row_starts[parts, None]
        is_one_part = rows.shape[1] == 1 and bool((parts == parts[0]).all())
        offsets, along, strides = self._along_rows(rows, target, is_one_part)
        if len(offsets) == len(parts) and (rows[:, 1:] - rows[:, :-1] == 1).all():
            along = rows[:, 0], rows.shape[1], 1
        column.add_boxes(
            boxes,
            parts[: len(offsets)],
            along,
            target.out,
            offsets,
            strides,
            target.cut,
            scaling=target.scaling[:],
            **self._conversion,
        )

    def _copy(self, source: Unpacked, target: _Target, boxes: Boxes) -> None:
        array, out = source.array, target.out
        if not out.size:
            return
        if not (number_kind(array.dtype) and number_kind(out.dtype)):
            self._copy_by_numpy(source, target)
            return
        offsets, along, strides = self._along_rows(source.slots, target, True)
        starts, counts = np.zeros((2, len(offsets), array.ndim), np.int64)
        starts[:, 0], counts[:, 0], indices = along
        starts[:, 1:], counts[:, 1:] = target.cut or (0, self._size)
        boxes.add(
            [InMemory(array, self.column.nodes[0])],
            np.zeros(len(offsets), np.int64),
            starts,
            counts,
            [indices, *[1] * self._rank],
            out,
            offsets,
            strides,
            scaling=target.scaling[:],
            **self._conversion,
        )

    def _copy_by_numpy(self, source: Unpacked, target: _Target) -> None:
        values, view = source.array[source.slots], target.view
        is_real: Any = ...
        if target.cut is not None:
            rows, values = values, np.zeros(view.shape, values.dtype)
            is_real = np.zeros(view.shape, bool)
            for i, (corner, counts) in enumerate(zip(*target.cut, strict=True)):
                place: Any = (i, slice(None), *map(slice, counts))
                taken: Any = (i, slice(None), *map(slice, corner, corner + counts))
                values[place] = rows[taken]
                is_real[place] = True
        if target.scaling.is_scaled:
            ordered = values.transpose(self._order).reshape(target.out.shape)
            scaled = target.scaling.apply(ordered, view.dtype)
            values = (scaled if self._has_window else scaled[:, None]).transpose(self._inverse)
        converted = np.zeros(view.shape, view.dtype)
        convert_checked(self.column.where(), converted, values, self._conversion["saturate"])
        view[is_real] = converted[is_real]
