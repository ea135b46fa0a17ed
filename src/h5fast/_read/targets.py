"""The caller's buffers: NumPy arrays over the same memory, wherever there can be one."""

from __future__ import annotations

import operator
import sys
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._boxes import slices
from .._devices.dtensors import is_dtensor, local_boxes, local_tensor
from .._devices.tensor_target import Block, TensorTarget
from .._devices.tensors import (
    UnwritableError,
    check_writable,
    is_tensor,
    memory_of_tensor,
    numpy_dtype,
)
from .._errors import DTypeError, TargetError
from .._native._arrays import allocate, from_dlpack
from .._native._nodes import Node
from .._types.casting import as_dtype

Target = NDArray[Any] | TensorTarget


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
    return allocate((*lengths, *element.shape), element.base, max(align, 64))


def as_target(out: Any, where: str | Node) -> Target:
    """Something to write to that shares ``out``'s memory."""
    try:
        if isinstance(out, np.ndarray):
            return _writable(np.asarray(out))
        return _from_tensor(out) if is_tensor(out) else _writable(_share(out))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        remedy = getattr(error, "remedy", "pass a writable array, buffer or torch tensor")
        raise TargetError(
            f"{where if isinstance(where, str) else where.where}: cannot write to the "
            f"{type(out).__name__} given: {error}; {remedy}"
        ) from None


def written(out: Any) -> None:
    """Tell autograd of the write, or it would use the new values to differentiate the old."""
    if is_tensor(out) and not out.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(out)


def memory_of(target: Target) -> Hashable:
    """A key that tied targets share. Empty arrays may share an address without being tied."""
    if isinstance(target, TensorTarget):
        return target.identity
    if not target.size:
        return object()
    return target.ctypes.data, target.shape, target.strides, target.dtype


def _writable(array: NDArray[Any]) -> NDArray[Any]:
    if not array.flags.writeable:
        raise BufferError("it is read-only")
    if not array.flags.forc:
        _check_no_overlap(array.shape, array.strides, array.itemsize)
    return array


def _from_tensor(tensor: Any) -> Target:
    local = local_tensor(tensor)
    check_writable(local)
    memory = local.detach()
    dtype = numpy_dtype(memory.dtype)
    if dtype is None:
        raise UnwritableError(
            f"h5fast cannot convert to {memory.dtype}", "read another type, and copy_() from it"
        )
    if memory.is_cpu:
        memory = _writable(from_dlpack(memory))
        if local is tensor:
            return memory
    elif not memory.is_contiguous():
        _check_no_overlap(memory.shape, memory.stride(), 1)
    shape = tuple(tensor.shape)
    if is_dtensor(tensor):
        blocks = [Block(box, memory[slices(place)]) for box, place in local_boxes(tensor)]
    else:
        blocks = [Block(tuple(map(range, shape)), memory)]
    return TensorTarget(shape, dtype, blocks, memory_of_tensor(local))


def _share(out: Any) -> NDArray[Any]:
    has_dlpack = hasattr(out, "__dlpack__") and hasattr(out, "__dlpack_device__")
    try:
        array = np.asarray(memoryview(out))
        is_immutable = has_dlpack and not array.flags.writeable
    except (BufferError, TypeError):
        if not has_dlpack:
            raise BufferError("it offers neither a buffer nor DLPack") from None
        array = from_dlpack(out)
        is_immutable = _is_immutable(out)
    if is_immutable:
        raise UnwritableError(
            "it is immutable", "read into a NumPy array, and convert that, as jax.device_put does"
        )
    return array


def _is_immutable(producer: Any) -> bool:
    """DLPack before 1.0 has no read-only flag, but the NumPy view of a JAX or Arrow array does.

    TensorFlow gives NumPy a copy, so it is known by name.
    """
    if type(producer).__module__.startswith("tensorflow."):
        return True
    try:
        return hasattr(producer, "__array__") and not np.asarray(producer).flags.writeable
    except (RuntimeError, TypeError, ValueError):  # such as a type that NumPy lacks
        return False


def _check_no_overlap(shape: Sequence[int], strides: Sequence[int], item_size: int) -> None:
    reach = item_size
    for stride, length in sorted(zip(map(abs, strides), shape, strict=True)):
        if length > 1 and stride < reach:
            raise BufferError("its elements overlap, as those of a broadcast array do")
        reach += stride * (length - 1)
