"""How each reader opens a dataset, always with its cache of decoded chunks off."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..case import Array


def open_h5fast(stack: ExitStack, path: Path, **options: Any) -> Any:
    import h5fast

    return stack.enter_context(h5fast.File(path, rdcc_nbytes=0, **options))["x"]


def open_h5py(stack: ExitStack, path: Path) -> Any:
    return stack.enter_context(h5py.File(path, "r", rdcc_nbytes=0))["x"]


def open_h5py_unsieved(stack: ExitStack, path: Path) -> Any:
    """The file, without the buffer that turns each small read into one of 64 KiB."""
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_sieve_buf_size(0)
    return stack.enter_context(h5py.File(h5py.h5f.open(bytes(path), h5py.h5f.ACC_RDONLY, access)))


def open_descriptor(stack: ExitStack, path: Path) -> int:
    descriptor = os.open(path, os.O_RDONLY)
    stack.callback(os.close, descriptor)
    return descriptor


def open_hidefix(path: Path) -> Any:
    import hidefix

    return hidefix.Index(path).dataset("x", None)


def open_pyfive(stack: ExitStack, path: Path) -> Any:
    import pyfive

    return stack.enter_context(pyfive.File(str(path)))


def open_pytables(stack: ExitStack, path: Path) -> Any:
    import tables

    return stack.enter_context(tables.open_file(str(path), chunk_cache_size=0))


def chunk_decoder(codec: str, chunk_bytes: int) -> Callable[[Any, tuple[int, ...]], Array]:
    """For one thread: gives a shuffled int16 chunk's values, in a buffer that it reuses."""
    import imagecodecs

    decode = getattr(imagecodecs, f"{'deflate' if codec == 'gzip' else codec}_decode")
    shuffled, plain = np.empty((2, chunk_bytes), np.uint8)
    values, half = plain.view(np.uint16), chunk_bytes // 2

    def read(dataset_id: Any, corner: tuple[int, ...]) -> Array:
        skipped, raw = dataset_id.read_direct_chunk(corner)
        if skipped:
            shuffled[:] = np.frombuffer(raw, np.uint8)
        else:
            decode(raw, out=shuffled)
        # Arithmetic is vectorised; a transposed copy of the bytes is not.
        np.left_shift(shuffled[half:], 8, out=values, dtype=np.uint16)
        np.bitwise_or(values, shuffled[:half], out=values)
        return values.view(np.int16)

    return read


def convert(values: Array, out: Array, scale: float | None) -> Array:
    if scale is None:
        np.copyto(out, values, casting="same_kind")
    else:
        np.multiply(values, np.float32(scale), out=out)
    return out
