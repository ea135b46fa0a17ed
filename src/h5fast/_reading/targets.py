"""The caller's buffers, as NumPy arrays over the same memory."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _engine
from .._engine import Node
from .._errors import DTypeError, TargetError
from .casting import as_dtype


def empty(
    shape: int | Sequence[int], dtype: DTypeLike = "float32", *, align: int = 64
) -> NDArray[Any]:
    """Allocate an uninitialised, C-ordered array whose address is a multiple of ``align``."""
    if operator.index(align) < 1 or align & (align - 1):
        raise ValueError(f"align must be a power of two, not {align}")
    element = as_dtype(dtype)
    if element.hasobject or not element.itemsize:
        raise DTypeError(f"cannot align an array of {element}; use numpy.empty")
    lengths = [operator.index(length) for length in np.atleast_1d(np.asarray(shape, object))]
    return _engine.allocate((*lengths, *element.shape), element.base, max(align, 64))


def as_array(out: Any, where: str | Node) -> NDArray[Any]:
    """A writable array that shares ``out``'s memory."""
    try:
        array = np.asarray(out) if isinstance(out, np.ndarray) else _share(out)
        if not array.flags.writeable:
            raise BufferError("it is read-only")
        if not array.flags.forc and _may_overlap(array):
            raise BufferError("its elements overlap, as those of a broadcast array do")
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise TargetError(
            f"{where if isinstance(where, str) else where.where}: cannot write to the "
            f"{type(out).__name__} given: {error}; pass a writable array, buffer or CPU tensor"
        ) from None
    return array


def written(out: Any) -> None:
    """Tell autograd, which would otherwise use the new values to differentiate the old."""
    if _is_tensor(out) and not out.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(out)


def _is_tensor(out: Any) -> bool:
    return isinstance(out, getattr(sys.modules.get("torch"), "Tensor", ()))


def _share(out: Any) -> NDArray[Any]:
    if _is_tensor(out):
        if out.is_neg() or out.is_conj():
            raise BufferError("it is a negated or conjugated view")
        return _engine.from_dlpack(out.detach())
    try:
        return np.asarray(memoryview(out))
    except (BufferError, TypeError):
        if not hasattr(out, "__dlpack__"):
            raise BufferError("it offers neither a buffer nor DLPack") from None
    return _engine.from_dlpack(out)


def _may_overlap(array: NDArray[Any]) -> bool:
    reach = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < reach:
            return True
        reach += stride * (length - 1)
    return False
