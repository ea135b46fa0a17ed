"""Reading one dataset: converted, checked and in place."""

from __future__ import annotations

from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._errors import DTypeError
from .._native._files import FileHandle
from .._native._nodes import Node
from .._native._selection import Selection
from .._open.opening import find, opened
from .._types import casting as _casting
from .._types.casting import Casting
from .._types.items import elements_of
from . import shapes as _shapes
from .items import selected_dtype
from .scaling import as_scaling
from .shapes import PatternLike
from .targets import Target, as_target, written
from .transfer import Transfer


class Explanation(NamedTuple):
    """How a dataset is read."""

    #: True if h5fast's own threads move the dataset's bytes, rather than libhdf5.
    fast: bool
    #: True if ``view()`` works.
    viewable: bool
    #: Why the dataset is not fast, or else why it is not viewable.
    reason: str


def read(
    source: Any,
    name: str,
    sel: Any = ...,
    *,
    out: Any = None,
    dtype: DTypeLike | None = None,
    shape: PatternLike | None = None,
    ndim: int | tuple[int, int] | None = None,
    reshape: bool = False,
    scale: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    stored: DTypeLike | None = None,
    casting: Casting = "same_kind",
    **options: Any,
) -> Any:
    """Read the dataset ``name``, as :meth:`Dataset.read` does.

    ``source`` is an open File or Group, or anything that :class:`File` takes, with its options.
    """
    with opened(source, options) as (handle, group, threads):
        return read_node(
            find(handle, group, name, "dataset")[1],
            sel,
            out=out,
            dtype=dtype,
            shape=shape,
            ndim=ndim,
            reshape=reshape,
            scale=scale,
            bias=bias,
            stored=stored,
            casting=casting,
            threads=threads,
        )


def read_node(
    node: Node,
    sel: Any = ...,
    *,
    out: Any = None,
    dtype: DTypeLike | None = None,
    shape: PatternLike | None = None,
    ndim: int | tuple[int, int] | None = None,
    reshape: bool = False,
    scale: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    stored: DTypeLike | None = None,
    casting: Casting = "same_kind",
    threads: int = 0,
) -> Any:
    selection = Selection(_shapes.shape_of(node), sel, node)
    target = None if out is None else as_target(out, node)
    source, source_shape = source_of(node, selection, stored)
    if ndim is not None:
        _shapes.check_rank(node, source_shape, ndim)
    out_shape = None if target is None else target.shape
    result_shape = _shapes.result_shape(node, source_shape, out_shape, shape, reshape)
    scaling = as_scaling(node, scale, bias, result_shape)

    transfer = Transfer(casting)
    result = wanted_dtype(node, target, dtype)
    if result is None:
        result = _casting.scaled_dtype(source, scaling.is_scaled)
    _casting.check_cast(node, source, result, casting, scaling.is_scaled)
    if target is None:
        target = transfer.allocate(node, result_shape, result)
    transfer.add(node, selection, target, stored=_casting.as_stored(stored), scaling=scaling)
    transfer.run(threads)
    if out is None:
        return target
    written(out)
    return out


def source_of(
    node: Node, selection: Selection, stored: DTypeLike | None
) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """The type and shape of what is selected. Items that are arrays add their own axes."""
    if node.number_dtype is not None or stored is not None:
        return _casting.source_dtype(node, stored), selection.shape
    dtype, inner = elements_of(selected_dtype(node, selection.fields))
    return _casting.native(dtype), selection.shape + inner


def wanted_dtype(
    node: Node, target: Target | None, dtype: DTypeLike | None
) -> np.dtype[Any] | None:
    wanted = None if dtype is None else _casting.as_dtype(dtype)
    if target is None:
        return wanted
    if wanted is not None and wanted != _casting.native(target.dtype):
        raise DTypeError(f"{node.where}: dtype is {wanted} but out is {target.dtype}; give one")
    return target.dtype


def why_not_viewable(node: Node) -> str | None:
    if node.shape is None:
        return node.slow_reason
    if node.widened:
        return "its numbers have an unusual precision"
    if node.number_dtype is None:
        return "its type is not a plain number"
    if node.number_dtype.itemsize != node.item_size:
        return "its truth values are wider than NumPy's"
    if node.swapped and node.item_size > 1 and node.number_dtype.isnative:
        return "it is bfloat16 in the other byte order, which NumPy has no type for"
    if node.storage == "contiguous" and node.is_remote and 0 not in node.shape:
        return "its file is fetched by ranges, so there is nothing to map"
    if node.storage == "contiguous" or 0 in node.shape:
        return None
    if node.storage == "chunked":
        return "it is stored in chunks" + (f" ({', '.join(node.filters)})" if node.filters else "")
    if node.storage == "compact":
        return "it is compact: stored inside its own header"
    if node.storage == "unwritten":
        return "it was never written, so the file holds only its fill value"
    if node.storage == "virtual":
        return "it is virtual: a view of other datasets"
    return node.slow_reason


def why_needs_copy(
    file: FileHandle, node: Node, own: np.dtype[Any], result: np.dtype[Any]
) -> str | None:
    """Why a dataset of type ``own`` cannot be a native, aligned view of type ``result``."""
    if reason := why_not_viewable(node):
        return reason
    if result != own:
        return f"it is {own}, not {result}"
    if node.swapped:
        return "it is in the other byte order"
    if node.storage == "contiguous" and file.offset_of(node) % own.itemsize:
        return "it is not aligned in the file"
    return None


def refuse_copy(node: Node, reason: str) -> NoReturn:
    raise ValueError(f"{node.where}: it needs a copy, because {reason}; pass copy=None")


def view_node(handle: FileHandle, node: Node, dtype: np.dtype[Any] | None) -> NDArray[Any]:
    reason = why_not_viewable(node)
    if reason is not None or node.shape is None or dtype is None:
        raise ValueError(f"{node.where}: cannot view it, because {reason}; use read()")
    if 0 not in node.shape:
        return handle.view(node, dtype)
    handle.verify()
    nothing = np.empty(node.shape, dtype)
    nothing.flags.writeable = False
    return nothing


def explain_node(node: Node) -> Explanation:
    obstacle = why_not_viewable(node)
    reason = node.slow_reason or obstacle or "it is one raw run of bytes"
    if node.slow_reason and node.filters:
        reason += f" (its filters: {', '.join(node.filters)})"
    if node.declined:
        reason += f"; its metadata is left to libhdf5, because it uses {node.declined}"
    return Explanation(node.slow_reason is None, obstacle is None, reason)
