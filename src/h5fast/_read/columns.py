"""Reading fields of records, each into an array of its own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import DTypeLike, NDArray

from .._boxes import cut, slices
from .._errors import DTypeError, some
from .._native._nodes import Node
from .._native._selection import Selection
from .._types.casting import Casting, as_dtype, check_cast, native
from .._types.conversion import convert_checked
from .._types.items import elements_of
from .items import read_values, selected_dtype
from .shapes import shape_of
from .transfer import Transfer

#: Records are parted in blocks that stay in the cache while each field is taken.
_BLOCK_BYTES = 512 << 10


def read_columns(
    node: Node,
    names: str | Iterable[str] | None,
    sel: Any,
    dtype: DTypeLike | Mapping[str, DTypeLike] | None,
    casting: Casting,
) -> dict[str, NDArray[Any]]:
    fields = selected_dtype(node, None).names
    if fields is None:
        raise DTypeError(f"{node.where}: it is not a dataset of records; use read()")
    if names is not None:
        fields = tuple(dict.fromkeys([names] if isinstance(names, str) else names))
    dtypes: Any
    dtypes = dtype if isinstance(dtype, Mapping) else dict.fromkeys(fields, dtype)
    if unused := [name for name in dtypes if name not in fields]:
        raise ValueError(f"{node.where}: dtype names {some(unused)}, which is not being read")
    selection = Selection(shape_of(node), sel, node.where)

    transfer = Transfer(casting)
    columns = {}
    for name in fields:
        source, inner = elements_of(selected_dtype(node, name))
        result = native(source) if dtypes.get(name) is None else as_dtype(dtypes[name])
        check_cast(f"{node.where}: field {some([name])}", source, result, casting)
        columns[name] = transfer.allocate(node, selection.shape + inner, result)

    # The engine decodes a chunk once for all the requests of a plan. Any other storage would be
    # read again for each field, so there the wanted fields are read together, and then parted.
    shares_chunks = node.filters and node.slow_reason is None
    has_objects = any(column.dtype.hasobject for column in columns.values())
    if len(columns) < 2 or (shares_chunks and not has_objects):
        for name, column in columns.items():
            selection.fields = name
            transfer.add(
                node, selection.part([range(len(axis)) for axis in selection.axes]), column
            )
        transfer.run()
        return columns
    selection.fields = list(columns)
    records = read_values(node, selection, transfer.allocated)
    whole = tuple(map(range, records.shape))
    for box in cut(whole, whole, None, _BLOCK_BYTES // records.itemsize + 1):
        block = slices(box)
        for name, column in columns.items():
            convert_checked(node.where, column[block], records[name][block], casting == "unsafe")
    return columns
