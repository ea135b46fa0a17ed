"""Load HDF5 into torch, with the calls of ``safetensors.torch``."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch

from ._devices.tensors import numpy_dtype
from ._errors import DTypeError
from ._models.checkpoint import opened_checkpoint
from ._models.model import Rename, result_dtypes
from ._read.dataset import refuse_copy
from ._read.progress import Progress, reporting
from ._safe_open import check_backend, one_source
from ._torch.module_loading import load_module
from ._torch.new_tensors import PrivateMappings, as_device, read_tensors
from ._types import casting as _casting
from ._types.casting import Casting

__all__ = ["load_file", "load_model"]


def load_file(
    source: Any = None,
    device: torch.device | str | int = "cpu",
    *,
    dtype: torch.dtype | str | None = None,
    group: str = ".",
    names: str | Iterable[str] | None = None,
    stored: torch.dtype | str | None = None,
    copy: bool | None = True,
    progress: Progress = None,
    filename: Any = None,
    backend: str = "mmap",
    **options: Any,
) -> dict[str, torch.Tensor]:
    """Read a model's tensors onto ``device``, keyed by their paths with dots for slashes.

    The arguments are those of :func:`h5fast.load`, but by default no other file is opened than an
    index's shards. With ``copy=None``, a tensor that needs no conversion lies on a copy-on-write
    mapping of the file. safetensors' ``filename`` is ``source``, and its ``backend`` has no effect.
    """
    check_backend(backend)
    source = one_source(source, filename)
    device = as_device(device)
    wanted = None if dtype is None else _casting.as_dtype(_for_numpy(dtype))
    restated = _casting.as_stored(_for_numpy(stored))
    with opened_checkpoint(source, group, options, like_safetensors=True) as checkpoint:
        nodes = checkpoint.choose(names, has_stored=restated is not None)
        dtypes = result_dtypes(nodes, wanted, restated)
        tensors: dict[str, Any] = dict.fromkeys(nodes)
        mappings = PrivateMappings(copy)
        for key, node in nodes.items():
            if device.type == "cpu":
                tensors[key] = mappings.tensor(checkpoint.file_of(node), node, *dtypes[key])
            elif copy is False:
                refuse_copy(node, f"it goes to {device}")
        unread = [key for key, tensor in tensors.items() if tensor is None]
        with reporting(progress) as callback:
            copies = read_tensors(
                [nodes[key] for key in unread],
                [dtypes[key].result for key in unread],
                device,
                checkpoint.threads,
                restated,
                callback,
            )
        return tensors | dict(zip(unread, copies, strict=True))


def load_model(
    model: torch.nn.Module,
    source: Any = None,
    strict: bool = True,
    device: torch.device | str | int | None = None,
    *,
    rename: Rename = None,
    transpose: str | Iterable[str] = (),
    group: str = ".",
    stored: torch.dtype | str | None = None,
    casting: Casting = "same_kind",
    copy: bool | None = True,
    progress: Progress = None,
    filename: Any = None,
    backend: str = "mmap",
    **options: Any,
) -> tuple[set[str], list[str]]:
    """Fill a module's parameters and buffers, and return the names ``(missing, unexpected)``.

    Everything is checked before anything is written. Each tensor keeps its type, and is filled
    where it is; a DTensor reads only its shard. Tensors on ``meta`` get memory on ``device``, or
    with ``copy=None`` a copy-on-write mapping of the file where that is possible, and stay tied.
    ``transpose`` lists ``fnmatchcase`` patterns of the model's names whose axes are stored in
    reverse. The other arguments are those of :func:`h5fast.load_into` and :func:`load_file`.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(
            f"the model comes first, and must be a torch.nn.Module, not a {type(model).__name__}; "
            "h5fast.load_into fills a mapping of tensors"
        )
    check_backend(backend)
    source = one_source(source, filename)
    with opened_checkpoint(source, group, options, like_safetensors=True) as checkpoint:
        report = load_module(
            model,
            checkpoint,
            strict=strict,
            device=None if device is None else as_device(device),
            rename=rename,
            transpose=transpose,
            copy=copy,
            stored=_for_numpy(stored),
            casting=casting,
            progress=progress,
        )
    return set(report.missing), report.unexpected


def _for_numpy(dtype: Any) -> Any:
    if not isinstance(dtype, torch.dtype):
        return dtype
    if (converted := numpy_dtype(dtype)) is None:
        raise DTypeError(f"h5fast cannot convert to {dtype}; load another type, and call to()")
    return converted
