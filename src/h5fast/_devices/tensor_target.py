"""A target that no one NumPy array can stand for: a tensor on a device, or a DTensor."""

from __future__ import annotations

import math
from collections.abc import Hashable
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np

from .._boxes import Box, slices
from .tensors import as_tensor

_Index = int | slice | EllipsisType


class Block(NamedTuple):
    """A part of a target that this process holds."""

    box: Box
    #: The box's elements: an array if they are in host memory, else a tensor.
    memory: Any


class TensorTarget:
    """A tensor of the whole shape, with as much of an array's interface as the loaders use.

    What is assigned outside its blocks belongs to other ranks, and is dropped.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        blocks: list[Block],
        identity: Hashable = None,
    ) -> None:
        self.shape, self.dtype, self.blocks = shape, dtype, blocks
        #: A key that is equal for tied targets, on every rank. Views have none.
        self.identity = identity

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def T(self) -> TensorTarget:
        axes = tuple(reversed(range(len(self.shape))))
        blocks = [
            Block(box[::-1], memory.T if isinstance(memory, np.ndarray) else memory.permute(axes))
            for box, memory in self.blocks
        ]
        return TensorTarget(self.shape[::-1], self.dtype, blocks)

    def __getitem__(self, key: _Index | tuple[_Index, ...]) -> TensorTarget:
        """Integers and slices of step 1, for the first axes."""
        items = [item for item in (key if isinstance(key, tuple) else (key,)) if item is not ...]
        items += [slice(None)] * (len(self.shape) - len(items))
        picks = [range(length)[item] for length, item in zip(self.shape, items, strict=True)]
        shape = tuple(len(pick) for pick in picks if isinstance(pick, range))
        blocks = [kept for block in self.blocks if (kept := _intersect(block, picks))]
        return TensorTarget(shape, self.dtype, blocks)

    def __setitem__(self, key: _Index | tuple[_Index, ...], values: Any) -> None:
        """Assign one value, or an array of the view's shape, from the host."""
        values = np.asarray(values, self.dtype)
        for box, memory in self[key].blocks:
            share = values[slices(box)] if values.ndim else values
            if isinstance(memory, np.ndarray):
                memory[...] = share
            else:
                write_tensor(memory, as_tensor(share) if share.ndim else share.item())

    def reshaped(self, shape: tuple[int, ...]) -> TensorTarget | None:
        """The same elements in C order, or None if no view of its blocks has that shape."""
        if shape == self.shape:
            return self
        if [n for n in shape if n != 1] == [n for n in self.shape if n != 1]:
            blocks = []
            for box, memory in self.blocks:
                runs = (run for run, n in zip(box, self.shape, strict=True) if n != 1)
                new_box = tuple(range(1) if n == 1 else next(runs) for n in shape)
                blocks.append(Block(new_box, memory.reshape(tuple(map(len, new_box)))))
            return TensorTarget(shape, self.dtype, blocks, self.identity)
        if len(self.blocks) == 1 and math.prod(shape) == self.size:
            memory = self.blocks[0].memory
            is_whole = tuple(memory.shape) == self.shape
            if is_whole and not isinstance(memory, np.ndarray) and memory.is_contiguous():
                block = Block(tuple(map(range, shape)), memory.view(shape))
                return TensorTarget(shape, self.dtype, [block], self.identity)
        return None


def write_tensor(tensor: Any, source: Any, non_blocking: bool = False) -> None:
    """Copy a tensor, or one number, into a detached tensor."""
    import torch

    # A tensor that was made in inference mode can be changed only there.
    with torch.inference_mode(tensor.is_inference()):
        if isinstance(source, torch.Tensor):
            tensor.copy_(source, non_blocking=non_blocking)
        else:
            tensor.fill_(source)


def _intersect(block: Block, picks: list[int | range]) -> Block | None:
    box: list[range] = []
    index: list[int | slice] = []
    for run, pick in zip(block.box, picks, strict=True):
        if isinstance(pick, int):
            if pick not in run:
                return None
            index.append(pick - run.start)
            continue
        start, stop = max(run.start, pick.start), min(run.stop, pick.stop)
        if start >= stop:
            return None
        box.append(range(start - pick.start, stop - pick.start))
        index.append(slice(start - run.start, stop - run.start))
    return Block(tuple(box), block.memory[(*index, ...)])
