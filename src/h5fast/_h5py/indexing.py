"""h5py's ways to read a dataset: indexing, and ``read_direct``."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._boxes import as_slice
from .._errors import BroadcastError, TargetError
from .._native._arrays import allocate
from .._native._nodes import check_limit, read_region
from .._native._plan import Plan
from .._native._selection import Selection, h5py_index, split_fields
from .._read.items import map_into, mapped_reader, read_selection
from .._read.regions import Region
from .._read.transfer import engine_dtype
from .._types.conversion import check_conversion, convert_into
from .._types.dtypes import Empty
from .._types.items import ItemType, as_text, detached, elements_of, fields_dtype, with_fields
from .._types.references import RegionReference
from .handle import ObjectHandle


def index(
    dataset: ObjectHandle,
    key: Any,
    dtype: np.dtype[Any] | None = None,
    fields: str | Sequence[str] | None = None,
) -> Any:
    """``dataset[key]``, as ``dtype`` and cut down to ``fields`` if they are given."""
    dataset._require_open()
    node = dataset._node
    key, named = split_fields(key)
    fields = fields if named is None else named
    parts = key if isinstance(key, tuple) else (key,)
    item = None
    if fields is not None and dtype is None:
        item = with_fields(
            dataset._item, fields_dtype(dataset._dtype, fields, node.where).names or ()
        )
    if fields is not None:
        dtype = fields_dtype(dataset._dtype if dtype is None else dtype, fields, node.where)

    if node.shape is None:
        if len(parts) > 1 or (parts and parts[0] is not Ellipsis):
            raise ValueError(f"{node.where}: an empty dataset cannot be sliced")
        return Empty(dataset._dtype)
    if len(parts) == 1 and isinstance(parts[0], RegionReference):
        values = _read_region(dataset, parts[0], dtype)
        if values is None:
            return Empty(dataset._dtype)
    else:
        selection = Selection(node.shape, h5py_index(key), node.where)
        if item is None:
            values = read(dataset, selection, dtype)
        else:
            values = detached(read_selection(node, item, selection))
    if isinstance(fields, str):
        values = values[fields]
    # Only `...` or a region of a scalar dataset keeps a 0-d array.
    return values if values.ndim or (parts and node.shape == ()) else values[()]


def read(dataset: ObjectHandle, selection: Selection, dtype: np.dtype[Any] | None) -> NDArray[Any]:
    """A new array of ``dtype``, or of the dataset's own."""
    node = dataset._node
    target = dataset._dtype if dtype is None else dtype
    through = engine_dtype(node, target)
    if through is None:
        return _read_items(dataset, selection, dtype)
    check_limit(node, math.prod(selection.shape) * target.itemsize)
    out = allocate(selection.shape, target)
    _run(dataset, selection, out.view(through), out.nbytes)
    return out


def _read_items(
    dataset: ObjectHandle, selection: Selection, dtype: np.dtype[Any] | None
) -> NDArray[Any]:
    node, item = dataset._node, _item_for(dataset, dtype)
    if dtype is not None and (reader := mapped_reader(node, dtype)):
        return reader.read(node, selection)
    if dtype is not None and dtype.kind == "T":
        return read_selection(node, as_text(item, "utf-8")._replace(dtype=dtype), selection)
    return _converted(dataset, read_selection(node, item, selection), item, dtype)


def read_direct(dataset: ObjectHandle, dest: NDArray[Any], source_key: Any, dest_key: Any) -> None:
    dataset._require_open()
    node = dataset._node
    if node.shape is None:
        raise TypeError(f"{node.where}: an empty dataset has no values to read")
    if not isinstance(dest, np.ndarray) or not (dest.flags.c_contiguous and dest.flags.writeable):
        raise TargetError(
            f"{node.where}: read_direct needs a writable, C-ordered ndarray; "
            "read(out=...) takes other buffers"
        )
    if isinstance(source_key, RegionReference):
        _scatter(dataset, dest, dest_key, index(dataset, source_key, dest.dtype))
        return
    source_key, dest_key = h5py_index(source_key), h5py_index(dest_key)
    source = Selection(node.shape, ... if source_key is None else source_key, node.where)
    through = engine_dtype(node, dest.dtype)
    if through is not None:
        view = _view(dest, dest_key, node.where)
        if view is not None and view.size == math.prod(source.shape):
            _broadcast_shape(source.shape, view.shape, node.where)
            _run(dataset, source, view.view(through), 0)
        else:
            _scatter(dataset, dest, dest_key, read(dataset, source, dest.dtype))
        return
    item = _item_for(dataset, np.dtype((dest.dtype, dataset._dtype.shape)))
    view = _view(dest, dest_key, node.where)
    fits = view is not None and view.shape == source.shape + elements_of(item.dtype)[1]
    if view is not None and fits and (found := map_into(node, source, view, saturate=True)):
        plan = Plan()
        plan.add(node, source, found.target, items=found.items)
        plan.run()
    else:
        _scatter(dataset, dest, dest_key, read_selection(node, item, source))


def _run(dataset: ObjectHandle, selection: Selection, out: NDArray[Any], allocated: int) -> None:
    plan = Plan()
    plan.add(dataset._node, selection, out, saturate=True)
    plan.run(allocated=allocated)


def _item_for(dataset: ObjectHandle, dtype: np.dtype[Any] | None) -> ItemType:
    """What to read: of a compound, only the fields that ``dtype`` has."""
    item = dataset._item
    if dtype is None:
        return item
    check_conversion(item.dtype, dtype, dataset._where)
    names = [name for name in dtype.names or () if name in (item.dtype.names or ())]
    return with_fields(item, names) if names else item


def _converted(
    dataset: ObjectHandle, values: NDArray[Any], item: ItemType, dtype: np.dtype[Any] | None
) -> NDArray[Any]:
    if dtype is None or (dtype == item.dtype and not dtype.hasobject):
        return detached(values) if dtype is None else values.view(dtype.base)
    if dtype.kind == "O" and not dtype.metadata and values.dtype.kind == "O":
        return values
    check_limit(dataset._node, values.nbytes + values.size * dtype.base.itemsize)
    out = np.zeros(values.shape, dtype.base)
    convert_into(out, values)
    return out


def _read_region(
    dataset: ObjectHandle, reference: RegionReference, dtype: np.dtype[Any] | None
) -> NDArray[Any] | None:
    address, space = read_region(dataset._node, reference._stored) if reference else (None, None)
    if space is None or address != dataset._node.address:
        raise ValueError(f"{dataset._where}: the region reference does not point to this dataset")
    region = Region(space, dataset._node)
    if region.shape is None:
        return None
    item = _item_for(dataset, dtype)
    return _converted(dataset, region.read(item), item, dtype)


def _view(dest: NDArray[Any], key: Any, where: str) -> NDArray[Any] | None:
    """``dest[key]``, if that is a view."""
    if key is None:
        return np.asarray(dest)
    selection = Selection(dest.shape, key, where)
    slices: list[Any] = [as_slice(axis) for axis in selection.axes if isinstance(axis, range)]
    if len(slices) < len(selection.axes):
        return None
    if 0 in selection.shape:
        return np.empty(selection.shape, dest.dtype)
    return np.asarray(dest)[(*slices, ...)].reshape(selection.shape)  # drops axes of length 1


def _broadcast_shape(
    source: tuple[int, ...], target: tuple[int, ...], where: str
) -> tuple[int, ...]:
    extra = max(len(source) - len(target), 0)
    kept = source[extra:]
    if math.prod(source[:extra]) != 1 or any(
        length not in (1, wanted) for length, wanted in zip(kept[::-1], target[::-1], strict=False)
    ):
        raise BroadcastError(f"{where}: cannot broadcast the shape {source} to {target}")
    return kept


def _scatter(dataset: ObjectHandle, dest: NDArray[Any], key: Any, values: NDArray[Any]) -> None:
    """``dest[key] = values``, by our rules of selection and conversion."""
    where = dataset._where
    values = np.asarray(values)
    view = _view(dest, key, where)
    if view is not None:
        values = values.reshape(_broadcast_shape(values.shape, view.shape, where))
        convert_into(view, np.broadcast_to(values, view.shape))
        return
    selection = Selection(dest.shape, key, where)
    array = np.asarray(dest).reshape(-1) if selection.flat else np.asarray(dest)
    places = np.ix_(*map(np.asarray, selection.axes))
    picked = array[places]
    _scatter(dataset, picked.reshape(selection.shape), None, values)
    array[places] = picked
