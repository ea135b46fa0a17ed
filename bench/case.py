"""What a benchmark is: a Row names a workload, and its Case holds every way of doing it."""

from __future__ import annotations

import ctypes
import importlib.util
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .data import Data

H5FAST = "h5fast"
H5PY = "h5py"
BY_HAND = "h5py by hand"
NO_WORKERS = "h5py with no workers"
IN_BLOCKS = "h5py in blocks"
NPY = "a .npy copy"
SCDATASET = "scDataset"
HIDEFIX = "hidefix"
PYFIVE = "pyfive"
PYTABLES = "PyTables"
SAFETENSORS = "safetensors"
H5LT = "H5LT"
ONE_THREAD = "one thread"
IN_TURN = "in turn"
PLAIN_READ = "plain read"
DOWNLOAD = "download"
REFERENCE = "reference loop"

#: The contenders that may be absent, and the module that each needs.
OPTIONAL = {
    BY_HAND: "imagecodecs",
    HIDEFIX: "hidefix",
    PYFIVE: "pyfive",
    PYTABLES: "tables",
    SAFETENSORS: "safetensors",
    SCDATASET: "scdataset",
}

Array = NDArray[Any]
Read = Callable[[], Any]
Check = Callable[[Any], bool]
#: Opens what it needs, leaves the closing to the stack, and returns the call to time.
Opener = Callable[[ExitStack], Read]

libc = ctypes.CDLL(None, use_errno=True)
libc.memcmp.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]


class Unavailable(Exception):
    """This machine cannot make the measurement. The message says why."""


class SelfTimed(NamedTuple):
    """What a read returns when it held the clock itself, as in another process."""

    seconds: float
    result: Any


class Spelling(NamedTuple):
    """One way in which one contender can do the work."""

    contender: str
    label: str
    open: Opener
    check: Check


@dataclass
class Case:
    files: Sequence[Path]
    check: Check
    threads: int
    #: Overwritten before each read, so that a stale result cannot pass the check.
    outputs: Sequence[Array] = ()
    #: The result is allocated by the read, which must not find the last one's pages in the heap.
    allocates: bool = False
    #: Reads on each open of a warm file. Only uncompressed data may have more than one.
    calls: int = 1
    #: Called before each read, off the clock, for a workload that changes from one to the next.
    advance: Callable[[], None] | None = None
    spellings: list[Spelling] = field(default_factory=list)
    #: Contenders that are known not to manage this workload, and why.
    unable: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._pool = ThreadPoolExecutor(self.threads)
        self._scratch: dict[Any, Array] = {}

    def spelling(
        self, contender: str, label: str, check: Check | None = None
    ) -> Callable[[Opener], Opener]:
        def add(opener: Opener) -> Opener:
            self.spellings.append(Spelling(contender, label, opener, check or self.check))
            return opener

        return add

    def take_traffic(self) -> dict[str, int] | None:
        """For a file on a server: the "requests" and "bytes" since the last call."""
        return None

    def scratch(self, shape: int | tuple[int, ...], dtype: DTypeLike, owner: int = 0) -> Array:
        """A staging buffer. It is kept, so only the warm-up pays for its pages."""
        key = shape, np.dtype(dtype), owner
        if key not in self._scratch:
            self._scratch[key] = np.empty(shape, dtype)
        return self._scratch[key]

    def in_parallel(self, work: Callable[[int, Sequence[Any]], None], items: Sequence[Any]) -> None:
        """Call work(worker, share) on each thread: a task for each item would cost more."""
        share = -(-len(items) // self.threads)
        tasks = [
            self._pool.submit(work, worker, items[worker * share : (worker + 1) * share])
            for worker in range(self.threads)
        ]
        for task in tasks:
            task.result()


@dataclass(frozen=True)
class Row:
    name: str
    title: str  # at the default size
    build: Callable[[Data, int], Case]  # given the data and the number of threads
    floor: float | None = None  # the least ratio to the baseline: warm, on two threads or more
    baseline: str = H5PY
    ahead_of: str | None = None  # a contender that h5fast must also beat
    most_memory_mib: int | None = None
    most_traffic: dict[str, int] | None = None  # h5fast's "requests" and "bytes"
    modes: tuple[str, ...] = ("warm", "cold", "one-thread", "memory")


def installed(contender: str) -> bool:
    return contender not in OPTIONAL or importlib.util.find_spec(OPTIONAL[contender]) is not None


def identical(result: Any, expected: Array) -> bool:
    """Same type, shape and bits."""
    if not isinstance(result, np.ndarray):
        return False
    if (result.dtype, result.shape) != (expected.dtype, expected.shape):
        return False
    result, expected = np.ascontiguousarray(result), np.ascontiguousarray(expected)
    return bool(libc.memcmp(result.ctypes.data, expected.ctypes.data, result.nbytes) == 0)


def all_identical(results: Sequence[Any], expected: Sequence[Array] | Array) -> bool:
    return len(results) == len(expected) and all(map(identical, results, expected))


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """A destination on a page boundary, the same one for every contender."""
    nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.empty(nbytes + 4096, np.uint8)
    start = -raw.ctypes.data % 4096
    return raw[start : start + nbytes].view(dtype).reshape(shape)
