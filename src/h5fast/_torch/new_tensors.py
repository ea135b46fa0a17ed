"""Datasets as new torch tensors: read on the host or a device, or mapped copy-on-write."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._devices.tensors import TYPE_CODES, as_tensor, torch_dtype
from .._errors import DTypeError
from .._native._files import FileHandle
from .._native._nodes import Node
from .._read.dataset import refuse_copy, why_needs_copy
from .._read.progress import Callback
from .._read.targets import as_target
from .._read.transfer import Transfer, read_whole
from .._types import casting as _casting


def as_device(device: Any) -> Any:
    """A torch device that can hold values. An integer is an index of the accelerator's."""
    import torch

    device = torch.device(device)
    if device.type == "meta":
        raise ValueError("the meta device holds no values; h5fast.tree gives shapes and types")
    return device


def check_torch_has(node: Node, dtype: np.dtype[Any]) -> None:
    if dtype.name not in TYPE_CODES:
        raise DTypeError(f"{node.where}: torch has no {dtype}; convert it with dtype=")


def empty_tensor(node: Node, shape: tuple[int, ...], dtype: np.dtype[Any], device: Any) -> Any:
    import torch

    check_torch_has(node, dtype)
    return torch.empty(shape, dtype=torch_dtype(dtype), device=device)


def read_tensors(
    nodes: list[Node],
    dtypes: list[np.dtype[Any]],
    device: Any,
    threads: int,
    stored: np.dtype[Any] | None = None,
    progress: Callback | None = None,
) -> list[Any]:
    """As ``read_whole``, on a torch device."""
    for node, dtype in zip(nodes, dtypes, strict=True):
        check_torch_has(node, dtype)
    if device.type == "cpu":
        return [as_tensor(array) for array in read_whole(nodes, dtypes, threads, stored, progress)]
    tensors, transfer = [], Transfer("unsafe")
    for node, dtype in zip(nodes, dtypes, strict=True):
        tensors.append(empty_tensor(node, node.shape or (), dtype, device))
        transfer.add(node, None, as_target(tensors[-1], node), _casting.stored_for(node, stored))
    transfer.run(threads, progress)
    return tensors


class PrivateMappings:
    """Tensors on mappings of their files. A page that is written becomes this process's own.

    Each call has its own, so that a change to one call's tensor shows in no other.
    """

    def __init__(self, copy: bool | None) -> None:
        self._copy = copy
        self._mappings: dict[tuple[int, ...], object] = {}
        self._taken: set[tuple[tuple[int, ...], int]] = set()

    def tensor(self, file: FileHandle, node: Node, own: np.dtype[Any], dtype: np.dtype[Any]) -> Any:
        """The dataset as a tensor, or None if it is to be copied, as ``copy=`` asks or allows."""
        if self._copy:
            return None
        identity = file.identity
        reason = why_needs_copy(file, node, own, dtype)
        if file.in_memory:
            reason = "its file is not on a disk"
        elif (identity, node.address) in self._taken:
            reason = "another tensor is the same dataset"
        if reason is not None:
            if self._copy is False:
                refuse_copy(node, reason)
            return None
        shape = node.shape or ()
        if not math.prod(shape):
            return empty_tensor(node, shape, dtype, "cpu")
        self._taken.add((identity, node.address))
        if identity not in self._mappings:
            self._mappings[identity] = file.map_private()
        return as_tensor(file.view(node, dtype, self._mappings[identity]))
