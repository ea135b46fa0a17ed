"""Puts our own files in or out of the page cache, and asks the kernel whether that worked."""

from __future__ import annotations

import ctypes
import mmap
import os
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .case import Unavailable, libc

libc.mincore.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p]


def resident_share(path: Path) -> float:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapping:
        address = np.frombuffer(mapping, np.uint8).ctypes.data
        pages = np.zeros(-(-len(mapping) // mmap.PAGESIZE), np.uint8)
        if libc.mincore(address, len(mapping), pages.ctypes.data) != 0:
            raise Unavailable(f"mincore: {os.strerror(ctypes.get_errno())}")
    return float(np.mean(pages & 1))


def make_cold(paths: Sequence[Path]) -> None:
    for path in paths:
        for _ in range(50):  # read-ahead that is still under way holds on to its pages
            _drop(path)
            if (share := resident_share(path)) == 0:
                break
            time.sleep(0.02)
        else:
            raise Unavailable(f"{share:.1%} of {path.name} will not leave the page cache")


def make_warm(paths: Sequence[Path]) -> None:
    # How a file came into the cache sets the size of its folios, and so the speed of every read.
    # Dropping it first makes that the same in each run.
    block = bytearray(1 << 20)
    for path in paths:
        _drop(path)
        with open(path, "rb", buffering=0) as file:
            while file.readinto(block):
                pass
    for path in paths:
        if (share := resident_share(path)) < 0.99:
            raise Unavailable(f"only {share:.0%} of {path.name} stays in the page cache")


def _drop(path: Path) -> None:
    with open(path, "rb") as file:
        os.fdatasync(file.fileno())  # dirty pages cannot be dropped
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
