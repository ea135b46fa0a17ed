"""Many selections, from any files, stacked into one array by one plan."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._errors import DTypeError, ShapeError, refuse_h5py_object
from .._native._arrays import allocate
from .._native._files import FileHandle
from .._native._handles import DatasetHandle, Handle
from .._native._nodes import Node
from .._native._selection import Selection
from .._types import casting as _casting
from .._types.casting import Casting
from . import shapes as _shapes
from .dataset import source_of, wanted_dtype
from .items import DatasetFields
from .scaling import as_scaling
from .shapes import Pattern, PatternLike, Shape
from .targets import Target, as_target, written
from .transfer import Transfer


class _Item(NamedTuple):
    file: FileHandle
    node: Node
    selection: Selection
    dtype: np.dtype[Any]
    shape: Shape


def read_batch(
    items: Iterable[Any],
    *,
    out: Any = None,
    dtype: DTypeLike | None = None,
    shape: PatternLike | None = None,
    pad: complex | None = None,
    lengths: Any = None,
    scale: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    stored: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Any:
    """Stack Datasets, or ``(Dataset, sel)`` pairs, on a new first axis.

    For a field of records, name it in ``sel``, or give ``dataset.fields(name)`` as the Dataset.

    Their shapes must agree with each other and with ``shape``, unless ``pad`` gives a value (which
    is not scaled) to fill the end of each axis with: up to ``out.shape[1:]``, else ``shape``, else
    the largest item. ``lengths``, an int64 array, receives each item's length on its first axis.
    The other arguments are those of :meth:`Dataset.read`.
    """
    refuse_h5py_object(items)
    if isinstance(items, Handle):
        raise TypeError(f"{items._node.where}: read_batch takes a list of items, not one object")
    batch = [_parse(item, stored) for item in items]
    pattern = None if shape is None else _shapes.as_pattern(shape)
    if not batch:
        return _read_nothing(out, dtype, pattern)
    first = batch[0].node
    target = None if out is None else as_target(out, first)
    slot = _slot_shape(batch, None if target is None else target.shape, pattern, pad is not None)
    length_array = None if lengths is None else _as_lengths(lengths, batch)
    scaling = as_scaling(first, scale, bias, (len(batch), *slot))

    transfer = Transfer(casting)
    restated = _casting.as_stored(stored)
    result = wanted_dtype(first, target, dtype)
    if result is None:
        result = _casting.scaled_dtype(_common_dtype(batch), scaling.is_scaled)
    for source, node in {item.dtype: item.node for item in reversed(batch)}.items():
        _casting.check_cast(node, source, result, casting, scaling.is_scaled)
    padding = None if pad is None else as_padding(first, pad, result)
    if target is None:
        strictest = min(batch, key=lambda item: item.file.max_bytes)
        target = transfer.allocate(strictest.node, (len(batch), *slot), result)

    def add_items(transfer: Transfer, run: range, rows: Target) -> None:
        for row, index in enumerate(run):
            item = batch[index]
            corner = () if item.shape == slot else map(slice, item.shape)
            place, share = rows[(row, *corner, ...)], scaling.of_item(index, item.shape)
            transfer.add(item.node, item.selection, place, stored=restated, scaling=share)
            if item.shape != slot:
                _pad(transfer, rows[row], item.shape, padding)

    transfer.add_batch(target, add_items, first.threads)
    transfer.run()
    if length_array is not None:
        length_array[:] = [item.shape[0] for item in batch]
        written(lengths)
    written(out)
    return target if out is None else out


def _parse(item: Any, stored: DTypeLike | None) -> _Item:
    dataset, sel = item if isinstance(item, (tuple, list)) and len(item) == 2 else (item, ...)
    fields = None
    if isinstance(dataset, DatasetFields):
        dataset, fields = dataset._dset, dataset._names
    if not isinstance(dataset, DatasetHandle):
        refuse_h5py_object(dataset)
        raise TypeError(
            f"an item must be a Dataset or a (Dataset, sel) pair, not {type(dataset).__name__}"
        )
    node = dataset._node
    selection = Selection(_shapes.shape_of(node), sel, node)
    if fields is not None and selection.fields is None:
        selection.fields = fields
    return _Item(dataset._file, node, selection, *source_of(node, selection, stored))


def _read_nothing(out: Any, dtype: DTypeLike | None, pattern: Pattern | None) -> Any:
    if out is not None:
        shape = as_target(out, "read_batch").shape
        if shape[:1] != (0,):
            raise ShapeError(f"read_batch: source shape (0,) does not match target shape {shape}")
        return out
    if dtype is None or pattern is None:
        raise ValueError("read_batch: there are no items; give out, or both shape and dtype")
    return allocate((0, *(length or 0 for length in pattern)), _casting.as_dtype(dtype))


def _slot_shape(
    batch: list[_Item], out: Shape | None, pattern: Pattern | None, pads: bool
) -> Shape:
    """The shape of one item's place in the result."""
    first = batch[0]
    nodes = {item.shape: item.node for item in reversed(batch)}
    if out is not None:
        slot = out[1:]
        if out[:1] != (len(batch),):
            remedy = "its first axis must have one place for each item"
            raise _shapes.mismatch(first.node, (len(batch), *first.shape), out, remedy)
    elif pads:
        alike = [shape for shape in nodes if len(shape) == len(first.shape)]
        slot = tuple(map(max, zip(*alike, strict=True)))
        if pattern is not None and len(pattern) == len(slot):
            slot = tuple(a if b is None else b for a, b in zip(slot, pattern, strict=True))
    else:
        slot = first.shape
    if pattern is not None and not _shapes.matches(slot, pattern):
        raise _shapes.mismatch(first.node, slot, pattern)

    for shape, node in reversed(nodes.items()):
        fits = len(shape) == len(slot) and all(a <= b for a, b in zip(shape, slot, strict=True))
        if not fits:
            raise _shapes.mismatch(node, shape, slot, "select less of it, or give a larger target")
        if shape != slot and not pads:
            raise _shapes.mismatch(node, shape, slot, "pad=0 would pad the shorter items")
    return slot


def _common_dtype(batch: list[_Item]) -> np.dtype[Any]:
    for item in batch:
        if item.dtype != batch[0].dtype:
            raise DTypeError(
                f"{item.node.where}: it is {item.dtype} but the first item is {batch[0].dtype}; "
                "give dtype or out to say which the batch should be"
            )
    return batch[0].dtype


def _as_lengths(lengths: Any, batch: list[_Item]) -> Target:
    node = batch[0].node
    array = as_target(lengths, node)
    if _casting.native(array.dtype) != np.int64:
        raise DTypeError(f"{node.where}: lengths must be int64, not {array.dtype}")
    if array.shape != (len(batch),):
        raise _shapes.mismatch(node, (len(batch),), array.shape, "lengths has one for each item")
    if not batch[0].shape:
        raise ShapeError(f"{node.where}: items of shape () have no length; leave out lengths")
    return array


def as_padding(node: Node, pad: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    try:
        with np.errstate(all="ignore"):
            padding = np.array(pad, dtype)
    except (OverflowError, TypeError, ValueError):
        padding = None
    if padding is None or padding.ndim or (dtype.kind in "biu" and padding.item() != pad):
        raise DTypeError(f"{node.where}: pad={pad!r} is not a value of {dtype}; choose one that is")
    return padding


def _pad(transfer: Transfer, slot: Target, filled: Shape, padding: NDArray[Any] | None) -> None:
    for axis, length in enumerate(filled):
        transfer.assign(slot[(*map(slice, filled[:axis]), slice(length, None))], padding)
