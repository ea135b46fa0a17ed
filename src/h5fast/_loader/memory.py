"""Memory that is used again once nothing refers to it. Fresh pages cost more than reading does."""

from __future__ import annotations

import math
import weakref
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native._arrays import allocate

_BYTE = np.dtype(np.uint8)
_ALIGNMENT = 64
#: malloc reuses anything smaller by itself.
_SMALLEST_POOLED_BYTES = 64 << 10
_MOST_SPARE_BLOCKS = 6
#: Spare blocks of this size are given up once a larger one is needed.
_LARGE_BYTES = 16 << 20
#: Sizes are rounded up, since untouched pages cost nothing. But the system refuses a block that is
#: larger than its memory.
_LONGEST_STEP_BYTES = 256 << 20

#: Gives a block of so many bytes.
NewBlock = Callable[[int], NDArray[np.uint8]]


def plain_block(size: int) -> NDArray[np.uint8]:
    return allocate((size,), _BYTE)


class Pool:
    """It takes no lock, since a block may come back during any collection of garbage."""

    def __init__(self, new_block: NewBlock = plain_block) -> None:
        self._new_block = new_block
        self._spare: dict[int, deque[Any]] = defaultdict(partial(deque, maxlen=_MOST_SPARE_BLOCKS))

    def take(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        nbytes = math.prod(shape) * dtype.itemsize
        if dtype.hasobject or not nbytes:
            return np.empty(shape, dtype)
        if nbytes < _SMALLEST_POOLED_BYTES:
            return allocate(shape, dtype)
        step = min(1 << (nbytes - 1).bit_length(), _LONGEST_STEP_BYTES)
        size = -(-nbytes // step) * step
        spare = self._spare[size]
        try:
            block = spare.pop()
        except IndexError:
            for smaller in [each for each in list(self._spare) if _LARGE_BYTES <= each < size]:
                self._spare[smaller].clear()
            block = self._new_block(size)
        # The memoryview keeps NumPy from skipping the lease, so every view and tensor holds that.
        lease = np.frombuffer(block.data, _BYTE)
        weakref.finalize(lease, _give_back, weakref.ref(spare), block).atexit = False
        return np.ndarray(shape, dtype, lease)

    def clear(self) -> None:
        self._spare.clear()


class Arena:
    """Arrays of about ``nbytes`` in all, which share one of a pool's blocks and end together."""

    def __init__(self, pool: Pool, nbytes: int) -> None:
        self._pool, self.nbytes, self._used = pool, nbytes, 0
        self._block: NDArray[Any] | None = None

    def take(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        start = -(-self._used // _ALIGNMENT) * _ALIGNMENT
        end = start + math.prod(shape) * dtype.itemsize
        if end > 2 * self.nbytes:
            return allocate(shape, dtype)
        if self._block is None:
            self._block = self._pool.take((2 * self.nbytes,), _BYTE)  # untouched pages are free
        self._used = end
        return np.ndarray(shape, dtype, self._block, start)


def _give_back(spare: Callable[[], deque[Any] | None], block: NDArray[np.uint8]) -> None:
    if (blocks := spare()) is not None:
        blocks.append(block)
