"""What h5fast knows of torch's tensors. torch is imported only by a call that needs it."""

from __future__ import annotations

import functools
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._types.casting import as_dtype, is_bfloat16

#: The types that the engine and torch share, by the name that both use, with safetensors' code.
TYPE_CODES = {
    "bool": "BOOL",
    "int8": "I8",
    "int16": "I16",
    "int32": "I32",
    "int64": "I64",
    "uint8": "U8",
    "uint16": "U16",
    "uint32": "U32",
    "uint64": "U64",
    "float16": "F16",
    "bfloat16": "BF16",
    "float32": "F32",
    "float64": "F64",
    "complex64": "C64",
    "complex128": "C128",
}


class UnwritableError(BufferError):
    """Why a target cannot be written, and a remedy that is particular to it."""

    def __init__(self, reason: str, remedy: str) -> None:
        super().__init__(reason)
        self.remedy = remedy


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


@functools.cache
def numpy_dtype(dtype: Any) -> np.dtype[Any] | None:
    """NumPy's equivalent of a torch dtype, or None if the engine lacks that type."""
    name = str(dtype).removeprefix("torch.")
    return as_dtype(name) if name in TYPE_CODES else None


def torch_dtype(dtype: np.dtype[Any]) -> Any:
    import torch

    return getattr(torch, dtype.name)


def as_tensor(array: NDArray[Any]) -> Any:
    """A tensor on a writable, native array's memory."""
    import torch

    if is_bfloat16(array.dtype):
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


class Memory(NamedTuple):
    """A key that tied tensors share, even those that have no address, as on ``meta``."""

    storage: Any
    offset: int
    shape: Any
    strides: tuple[int, ...]
    dtype: Any


def memory_of_tensor(tensor: Any) -> Memory:
    storage, offset = tensor.untyped_storage(), tensor.storage_offset()
    return Memory(storage, offset, tensor.shape, tensor.stride(), tensor.dtype)


def check_writable(tensor: Any) -> None:
    """Refuse tensors that a write would not fill, though torch would export or copy into some."""
    import torch

    if torch.nn.parameter.is_lazy(tensor):
        raise UnwritableError("it has no shape yet", "run the lazy module once first")
    if tensor.is_meta:
        raise UnwritableError(
            "it is on the meta device, which has no memory",
            "load the module with h5fast.torch.load_model, which gives it memory",
        )
    if tensor.layout != torch.strided or tensor.is_nested:
        raise UnwritableError(
            "it is not a dense tensor", "read into one that is, and copy_() from it"
        )
    if tensor.is_neg() or tensor.is_conj():
        raise UnwritableError(
            "it is a negated or conjugated view", "pass the tensor that it is a view of"
        )
    if tensor.numel():
        _check_storage(tensor)


def _check_storage(tensor: Any) -> None:
    import torch

    try:
        storage = tensor.untyped_storage()
        # The tensors of some devices, such as XLA's, have no address.
        has_memory = storage.device.type != "meta" and (not tensor.is_cpu or storage.data_ptr())
    except RuntimeError:
        has_memory = False
    is_wrapper = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    if is_wrapper and not tensor.is_cpu:
        # A wrapper's slices need not write through to it, unless a backend that is written in
        # Python makes all its tensors that way.
        has_memory &= tensor.device.type == torch._C._get_privateuse1_backend_name()
    if hasattr(tensor, "__tensor_flatten__") or (is_wrapper and not has_memory):
        raise UnwritableError(
            "it wraps other tensors, and has no memory of its own",
            "load the model before it is quantised or otherwise wrapped",
        )
    last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    needed = (tensor.storage_offset() + last + 1) * tensor.element_size()
    had = storage.nbytes() if has_memory else 0
    if had < needed:
        raise UnwritableError(
            f"its storage has {had} bytes of the {needed} that it needs",
            "load it before its storage is freed, as sharding and offloading do",
        )
