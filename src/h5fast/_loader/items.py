"""Columns that NumPy helps to read: strings, records, sequences and attributes."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import DTypeError, FormatError, ShapeError
from .._native._selection import Selection, split_fields
from .._read.items import read_values, selected_dtype
from .._read.shapes import shape_of
from .._types.casting import as_dtype, check_cast, kind_of, native
from .._types.conversion import convert_checked
from .._types.dtypes import check_string_dtype, check_vlen_dtype
from .._types.items import elements_of, fields_dtype
from .columns import Call, Column, Unpacked, grains_of, runs_of
from .field import Field, is_scaled
from .memory import Pool
from .nodes import Nodes
from .numbering import Integers, Numbering, intervals_of

_OBJECT = np.dtype(object)
#: Values of variable length are taken to be as long as this many, spread over the first part.
_MEASURED_ROWS = 16
_OBJECT_OVERHEAD_BYTES = 112


def selections_for(
    shapes: list[tuple[int, ...]], sel: Any, nodes: Nodes, key: str
) -> tuple[list[Selection], Integers]:
    """``sel`` applied to each distinct shape, and which of those each part has."""
    kinds: dict[tuple[int, ...], int] = {}
    selections: list[Selection] = []
    for shape, node in zip(shapes, nodes, strict=True):
        if shape in kinds:
            continue
        if len(shape) != len(shapes[0]):
            raise ShapeError(
                f"{node.where}: field {key!r} has samples of shape {shape}, but {shapes[0]} in "
                f"{nodes[0].where}; they must have as many axes"
            )
        kinds[shape] = len(selections)
        selections.append(Selection(shape, sel, f"{node.where}: field {key!r}"))
    return selections, np.array([kinds[shape] for shape in shapes], np.int64)


def select(rows: NDArray[Any], selection: Selection) -> NDArray[Any]:
    """Apply the selection to each row."""
    if selection.flat:
        rows = rows.reshape(len(rows), math.prod(rows.shape[1:]))
    for axis, picks in enumerate(selection.axes, 1):
        if not (isinstance(picks, range) and picks == range(rows.shape[axis])):
            rows = rows.take(np.asarray(picks, np.int64), axis)
    return rows.reshape(len(rows), *selection.shape)


def split_sel(field: Field) -> tuple[Any, str | list[str] | None]:
    """The field's index, and the names of a record's fields in it."""
    sel = field.sel
    if isinstance(sel, list) and sel and all(isinstance(name, str) for name in sel):
        return ..., sel
    return split_fields(sel)


class _ValueColumn(Column):
    def _describe(self, dtypes: list[np.dtype[Any]], shapes: list[tuple[int, ...]]) -> None:
        """From each part's type and shape of row, with a record's fields already chosen."""
        field = self.field
        self._selections, self._kinds = selections_for(
            shapes, split_sel(field)[0], self.nodes, self.key
        )
        self.shapes = np.array([each.shape for each in self._selections], np.int64)[self._kinds]
        wanted = None if field.dtype is None else as_dtype(field.dtype)
        is_number = wanted is not None and kind_of(wanted) is not None
        self._is_text = all(map(_is_string, dtypes)) and not is_number and not is_scaled(field)
        self._stacked = dtypes[0].names if is_number else None
        if self._is_text:
            self.dtype = np.result_type(*{np.dtype(dtype.str) for dtype in dtypes})
            self.result_dtype = wanted if wanted is not None and wanted.kind == "S" else _OBJECT
        elif wanted is not None and self._stacked:
            self._check_members(dtypes, wanted)
            self._settle_types([wanted])
            if is_scaled(field):
                self.dtype = np.promote_types(wanted, "float32")
            self.shapes = np.insert(self.shapes, self.shapes.shape[1], len(self._stacked), 1)
        elif _element_of(dtypes[0]) is not None and (
            is_number or is_scaled(field) or (field.crop, field.pad) != (None, None)
        ):
            if self.shapes.shape[1] or field.window is not None:
                raise ShapeError(
                    f"{self.where()} has several sequences in a sample, so they cannot be stacked; "
                    "choose one, or leave out dtype, crop and pad"
                )
            self._settle_types([np.dtype(_element_of(dtype) or dtype) for dtype in dtypes])
            self._element, self.dtype, self.is_ragged = self.dtype, _OBJECT, True
        else:
            self._settle_types([native(dtype) for dtype in dtypes])

    def _check_members(self, dtypes: list[np.dtype[Any]], wanted: np.dtype[Any]) -> None:
        for dtype, part in {dtype: part for part, dtype in enumerate(dtypes)}.items():
            if dtype.names is None or dtype.names != self._stacked:
                raise DTypeError(f"{self.where(part)} is {dtype}, unlike the first, {dtypes[0]}")
            for name in dtype.names:
                check_cast(f"{self.where(part)}: {name!r}", dtype[name], wanted, self.field.casting)

    def _put(self, store: NDArray[Any], slots: Any, part: int, rows: NDArray[Any]) -> None:
        rows = select(rows, self._selections[self._kinds[part]])
        if self._stacked or not (self._is_text or self.dtype.hasobject):
            converted = np.zeros((len(rows), *self.shapes[part]), self.dtype)
            pairs = [(converted[..., i], rows[name]) for i, name in enumerate(self._stacked or ())]
            for out, values in pairs or [(converted, rows)]:
                convert_checked(self.where(part), out, values, self.field.casting == "unsafe")
            rows = converted
        store[(slots, *map(slice, rows.shape[1:]))] = rows

    def unpack(self, store: Any, index: Integers) -> Unpacked:
        if not (self._is_text or self.dtype == _OBJECT):
            return Unpacked(store, index)
        values, index = store[index.ravel()], np.arange(index.size).reshape(index.shape)
        if self.is_ragged:
            lengths = np.array([len(each) for each in values], np.int64)
            array = self.scratch.take((len(values), int(lengths.max(initial=0))), self._element)
            for row, sequence in zip(array, values, strict=True):
                saturate = self.field.casting == "unsafe"
                convert_checked(self.where(), row[: len(sequence)], sequence, saturate)
            return Unpacked(array, index, lengths[:, None])
        if self.result_dtype.kind == "S":
            return Unpacked(_each_as_bytes(values).astype(self.result_dtype), index)
        return Unpacked(_each_for_batch(values), index)


class ItemColumn(_ValueColumn):
    """Any dataset. Whole rows are read, with a call for each part, and NumPy selects from them."""

    def __init__(
        self,
        key: str,
        field: Field,
        nodes: Nodes,
        numbering: Numbering,
        by_rows: bool,
        labels: dict[int, NDArray[Any]],
    ) -> None:
        """The parts in ``labels`` hold codes, which index those."""
        super().__init__(key, field, nodes, numbering)
        self._by_rows, self._members, self._labels = by_rows, split_sel(field)[1], labels
        types = [elements_of(selected_dtype(node, self._members)) for node in nodes]
        shapes = [shape_of(n)[by_rows:] + inner for n, (_, inner) in zip(nodes, types, strict=True)]
        self._describe([_OBJECT if i in labels else t for i, (t, _) in enumerate(types)], shapes)
        self.grains = grains_of(nodes, numbering)
        self._heap_bytes = self._measure_values() if self.dtype.hasobject and not labels else 0

    @property
    def row_bytes(self) -> int:
        return super().row_bytes + self._heap_bytes

    @property
    def staged_bytes(self) -> int:
        """Whole rows are read, then selected from, and then converted."""
        return self.stored_bytes + 2 * self.row_bytes

    def load(self, store: Any, slots: Integers, rows: Integers, call: Call) -> None:
        parts = intervals_of(self.numbering.row_starts, rows)
        for start, stop in pairwise(runs_of(parts, step=0).tolist()):
            call.stop_if_unwanted()
            part = int(parts[start])
            values = self._read(part, rows[start:stop] - self.numbering.row_starts[part], call)
            self._put(store, slots[start:stop], part, values)

    def _read(self, part: int, rows: Integers, call: Call) -> NDArray[Any]:
        node = self.nodes[part]
        key: Any = rows if self._by_rows else ...
        if self._by_rows and (np.diff(rows) == 1).all():
            key = slice(rows[0], rows[-1] + 1)
        selection = Selection(shape_of(node), key)
        selection.fields = self._members
        values = read_values(node, selection, threads=call.threads)
        if (labels := self._labels.get(part)) is not None:
            if values.dtype.kind not in "iu" or ((values < -1) | (values >= len(labels) - 1)).any():
                raise FormatError(f"{node.where}: a code has no category; write the file again")
            values = labels[values]
        return values if self._by_rows else values[None].repeat(len(rows), 0)

    def _measure_values(self) -> int:
        length = int(self.numbering.lengths[0])
        values = self._read(0, np.arange(0, length, -(-length // _MEASURED_ROWS)), Call())
        arrays = [values[name] for name in values.dtype.names or ()] or [values]
        objects = [each for array in arrays if array.dtype == _OBJECT for each in array.flat]
        sizes = (
            len(each) if type(each) is bytes else getattr(each, "nbytes", 0) for each in objects
        )
        return (sum(sizes) + _OBJECT_OVERHEAD_BYTES * len(objects)) // len(values)


class AttributeColumn(_ValueColumn):
    """It is read at the start, into a store with a slot for each part."""

    def __init__(
        self, key: str, field: Field, nodes: Nodes, numbering: Numbering, values: list[NDArray[Any]]
    ) -> None:
        super().__init__(key, field, nodes, numbering)
        if (members := split_sel(field)[1]) is not None:
            for part, value in enumerate(values):
                fields_dtype(value.dtype, members, self.where(part))  # for its errors
            values = [value[members] for value in values]
        self._describe([value.dtype for value in values], [value.shape for value in values])
        self.store = self.new_store(len(values), Pool())
        for part, value in enumerate(values):
            self._put(self.store, slice(part, part + 1), part, value[None])

    def load(self, store: Any, slots: Integers, rows: Integers, call: Call) -> None:
        store[slots] = self.store[intervals_of(self.numbering.row_starts, rows)]


def _is_string(dtype: np.dtype[Any]) -> bool:
    return bool(check_string_dtype(dtype)) or (dtype == _OBJECT and not dtype.metadata)


def _element_of(dtype: np.dtype[Any]) -> str | None:
    """The type of the numbers in a sequence of variable length."""
    element = check_vlen_dtype(dtype)
    return element.name if isinstance(element, np.dtype) and kind_of(element) else None


def _for_batch(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return value.copy() if isinstance(value, np.ndarray) else value  # the store keeps its own


def _as_bytes(value: Any) -> Any:
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value


_each_for_batch = np.frompyfunc(_for_batch, 1, 1)
_each_as_bytes = np.frompyfunc(_as_bytes, 1, 1)
