"""Choosing how to read what is not plain numbers: strings, records, arrays and sequences.

The engine writes items of a fixed size straight into their target, by a map. For others it gathers
the stored bytes, which are then decoded. Off the fast path, the core gives them decoded.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._native._items import ItemReader, read_items
from .._native._nodes import Node, Type, check_limit
from .._native._plan import ItemMap
from .._native._selection import Selection
from .._types.casting import as_key
from .._types.item_maps import item_map, stored_map
from .._types.items import (
    ItemType,
    bytes_needed,
    detached,
    elements_of,
    fields_dtype,
    item_of,
    item_type,
    own_dtype,
    with_fields,
)

if TYPE_CHECKING:
    from numpy.typing import NDArray


class DatasetFields:
    """A dataset and the names of some of its fields, which ``read_batch`` takes as a dataset."""

    _dset: Any
    _names: str | list[str]


class MappedTarget(NamedTuple):
    target: NDArray[Any]  # with one element for each item
    items: ItemMap


def selected_dtype(node: Node, fields: str | Sequence[str] | None) -> np.dtype[Any]:
    """Of the whole item, of one field, or of a record of several."""
    dtype = own_dtype(item_of(node))
    if fields is None:
        return dtype
    record = fields_dtype(dtype, fields, node.where)
    return record[fields] if isinstance(fields, str) else record


def read_values(
    node: Node, selection: Selection, allocated: int = 0, threads: int = 0
) -> NDArray[Any]:
    """A new array of the selection's own type, which is that of its fields if it names any."""
    item, fields = item_of(node), selection.fields
    if fields is not None:
        item = with_fields(item, [fields] if isinstance(fields, str) else fields)
    values = read_selection(node, item, selection, allocated, threads)
    return values[fields] if isinstance(fields, str) else values


def read_selection(
    node: Node, item: ItemType, selection: Selection, allocated: int = 0, threads: int = 0
) -> NDArray[Any]:
    """The result has the selection's shape, then that of an array type."""
    if reader := reader_of(node, item):
        return reader.read(node, selection, allocated, threads)
    allocated += bytes_needed(math.prod(selection.shape), item)
    check_limit(node, allocated)
    raw = np.zeros(selection.shape, item.raw)
    values = read_items(node, item.selected, selection, raw, item.decode, allocated, threads)
    return detached(np.asarray(values, elements_of(item.dtype)[0]))


def reader_of(node: Node, item: ItemType) -> ItemReader | None:
    """None if the core must give the items in their memory form."""
    return _reader(node.type, node.slow_reason is None, item)


def own_reader(node: Node) -> ItemReader | None:
    """The same, for whole items as h5py gives them."""
    item_of(node)  # raises if NumPy has no such type
    return _own_reader(node.type, node.slow_reason is None)


def mapped_reader(node: Node, dtype: np.dtype[Any]) -> ItemReader | None:
    """One that converts to ``dtype`` as it reads, saturating. None if there is no map for that."""
    return _mapped_reader(node.type, node.slow_reason is None, as_key(dtype))


def map_into(
    node: Node,
    selection: Selection | None,
    target: NDArray[Any],
    saturate: bool,
    is_scaled: bool = False,
) -> MappedTarget | None:
    """How the engine can write ``target`` itself, if it can. The cast must have been checked."""
    if node.number_dtype is not None or target.dtype.hasobject or not target.size:
        return None
    if not _engine_moves(node.type, node.slow_reason is None):
        return None
    fields = None if selection is None else selection.fields
    inner = elements_of(selected_dtype(node, fields))[1]
    dtype = np.dtype((target.dtype, inner))
    if isinstance(fields, str):
        dtype = np.dtype({"names": [fields], "formats": [dtype]})
    owns_gaps = target.base is None or getattr(target.base, "dtype", None) == target.dtype
    items = item_map(node.type, as_key(dtype), saturate, owns_gaps, is_scaled)
    whole_items = _with_whole_items(target, inner) if inner else target
    return None if items is None or whole_items is None else MappedTarget(whole_items, items)


def _with_whole_items(target: NDArray[Any], inner: tuple[int, ...]) -> NDArray[Any] | None:
    """A view whose elements are arrays of this shape, if each lies in one piece."""
    outer = target.shape[: -len(inner)]
    if target.flags.c_contiguous:
        outer = (-1,)
    elif target.shape != outer + inner or not target[(0,) * len(outer)].flags.c_contiguous:
        return None
    length = math.prod(inner)
    return target.reshape(*outer, length).view(f"V{length * target.itemsize}")[..., 0]


def _engine_moves(stored: Type, is_fast: bool) -> bool:
    """From libhdf5 it gets the memory form, which may not be laid out as the stored one is."""
    return is_fast or not (stored.has_pointers or stored.widened)


def _mapped_reader(stored: Type, is_fast: bool, dtype: np.dtype[Any]) -> ItemReader | None:
    if dtype.hasobject or not _engine_moves(stored, is_fast):
        return None
    items = item_map(stored, dtype, saturate=True, owns_gaps=True)
    return None if items is None else ItemReader(dtype, items)


def _reader(stored: Type, is_fast: bool, item: ItemType) -> ItemReader | None:
    reader = _mapped_reader(stored, is_fast, item.dtype)
    if reader or not is_fast:
        return reader
    gathered = stored_map(stored, item.selected)
    return ItemReader(item.dtype, gathered, item.raw, item.decode, item.selected)


@functools.lru_cache(maxsize=1024)
def _own_reader(stored: Type, is_fast: bool) -> ItemReader | None:
    return _reader(stored, is_fast, item_type(stored, str))
