"""One whole dataset into a preallocated buffer, converted on the way.

The contiguous rows read 32 Mi elements. `big-endian` and `i16-f32` wait for the kernel's copy and
for stores to memory, as the reference loop does, so they may fall on either side of their floors.
Cold `f32` is one long read for h5py, which a virtual disk may serve faster than two streams.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..case import (
    BY_HAND,
    H5FAST,
    H5PY,
    HIDEFIX,
    PYFIVE,
    PYTABLES,
    Array,
    Case,
    Read,
    Row,
    aligned_empty,
    identical,
)
from ..data import CHUNK_FRAMES, CLIP_FRAMES, Data
from ..native import reference
from . import peers
from .peers import convert

PCM_SCALE = 1 / 32768
BLOCK_ITEMS = 128 * 1024


def contiguous_file(data: Data, stored: str) -> tuple[Path, Array]:
    dtype, count = np.dtype(stored), data.scaled(32 << 20)
    if dtype == np.int16:
        values = data.audio(-(-count // CLIP_FRAMES)).reshape(-1)[:count]
    else:
        values = data.weights((count,), dtype.name).astype(dtype, copy=False)
    name = dtype.name if dtype.isnative else f"{dtype.name}-swapped"
    return data.hdf5(name, {"x": values}), values


def contiguous(stored: str, target: str, data: Data, threads: int) -> Case:
    path, values = contiguous_file(data, stored)
    scale = PCM_SCALE if values.dtype == np.int16 else None
    case = _whole_dataset(path, values, target, scale, threads)
    (out,), dtype = case.outputs, values.dtype
    direct = dtype == out.dtype
    starts = range(0, out.size, BLOCK_ITEMS)

    @case.spelling(BY_HAND, "blocks read at get_offset() and cast, on a thread pool")
    def _(stack: ExitStack) -> Read:
        offset = peers.open_h5py(stack, path).id.get_offset()
        descriptor = peers.open_descriptor(stack, path)

        def work(worker: int, share: Sequence[int]) -> None:
            staging = case.scratch(BLOCK_ITEMS, dtype, worker)
            for start in share:
                part = out[start : start + BLOCK_ITEMS]
                block = part if direct else staging[: len(part)]
                os.preadv(descriptor, [block], offset + start * dtype.itemsize)
                if not direct:
                    convert(block, part, scale)

        return lambda: case.in_parallel(work, starts) or out

    with h5py.File(path) as file:
        pieces = reference.blocks(file["x"].id.get_offset(), dtype, out)
    reference.Loop(case, data).add_both_stores(pieces, claim=8, scale=scale or 1)
    return case


def compressed(codec: str, data: Data, threads: int) -> Case:
    path, audio = data.compressed_audio(codec)
    case = _whole_dataset(path, audio, "float32", PCM_SCALE, threads, codec)
    (out,) = case.outputs
    corners = [(i, j) for i in range(len(audio)) for j in range(0, CLIP_FRAMES, CHUNK_FRAMES)]

    @case.spelling(BY_HAND, "raw chunks decoded on a thread pool")
    def _(stack: ExitStack) -> Read:
        dataset = peers.open_h5py(stack, path).id

        def work(worker: int, share: Sequence[tuple[int, int]]) -> None:
            decode = peers.chunk_decoder(codec, CHUNK_FRAMES * 2)
            for i, j in share:
                convert(decode(dataset, (i, j)), out[i, j : j + CHUNK_FRAMES], PCM_SCALE)

        return lambda: case.in_parallel(work, corners) or out

    with h5py.File(path) as file:
        pieces = reference.chunks(file["x"], corners, codec)
    reference.Loop(case, data).add("pread and the codec", pieces, lambda n: n == audio.nbytes)
    return case


def _whole_dataset(
    path: Path, values: Array, target: str, scale: float | None, threads: int, codec: str = ""
) -> Case:
    expected = values.astype(target)
    if scale is not None:
        expected *= np.float32(scale)
    out = aligned_empty(values.shape, target)
    case = Case([path], partial(identical, expected=expected), threads, [out])
    as_stored = values.dtype == out.dtype

    def staging() -> Array:
        return out if as_stored else case.scratch(values.shape, values.dtype)

    def finish(array: Array) -> Array:
        if array is not out:
            return convert(array, out, scale)
        return out if scale is None else convert(out, out, scale)

    @case.spelling(H5FAST, "read(out=)")
    def _(stack: ExitStack) -> Read:
        return partial(peers.open_h5fast(stack, path).read, out=out, scale=scale)

    def h5py_into(buffer: Array, stack: ExitStack) -> Read:
        dataset = peers.open_h5py(stack, path)
        return lambda: dataset.read_direct(buffer) or finish(buffer)

    case.spelling(H5PY, "read_direct")(partial(h5py_into, out))
    if not as_stored:
        case.spelling(H5PY, "read_direct as stored, then NumPy")(lambda s: h5py_into(staging(), s))

    if values.dtype == np.float16 or not values.dtype.isnative or codec not in ("", "gzip"):
        case.unable[HIDEFIX] = f"does not read {codec or values.dtype}"
    else:

        @case.spelling(HIDEFIX, "ds[()], then NumPy")
        def _(stack: ExitStack) -> Read:
            dataset = peers.open_hidefix(path)
            # It cannot fill a buffer, so where there is nothing to convert its own array counts.
            return lambda: dataset[()] if as_stored else finish(dataset[()])

    def with_pyfive(workers: int, stack: ExitStack) -> Read:
        dataset = peers.open_pyfive(stack, path)["x"]
        dataset.id.set_parallelism(workers)
        return lambda: finish(dataset[...])

    if codec in ("zstd", "lzf"):  # its lzf fails on chunks as h5py writes them here
        case.unable[PYFIVE] = f"does not read {codec}"
    else:
        case.spelling(PYFIVE, "ds[...], then NumPy")(partial(with_pyfive, 0))
        if codec and threads > 1:
            case.spelling(PYFIVE, "the same, on threads")(partial(with_pyfive, threads))

    if codec == "lzf":
        case.unable[PYTABLES] = "does not read lzf"
    else:

        @case.spelling(PYTABLES, "read(out=), then NumPy")
        def _(stack: ExitStack) -> Read:
            node: Any = peers.open_pytables(stack, path).root.x
            return lambda: finish(node.read(out=staging()))

    return case


_LARGE = (*Row.modes, "scaling", "large")

ROWS = [
    Row("f32", "float32 as stored", partial(contiguous, "f4", "f4"), 1.15, modes=_LARGE),
    Row("f16-f32", "float16 to float32", partial(contiguous, "f2", "f4"), 8, modes=_LARGE),
    Row("f64-f32", "float64 to float32", partial(contiguous, "f8", "f4"), 2.2, most_memory_mib=32),
    Row("f32-f16", "float32 to float16", partial(contiguous, "f4", "f2"), 12),
    Row("big-endian", "big-endian float32", partial(contiguous, ">f4", "f4"), 4.5),
    Row("i16-f32", "int16 to scaled float32", partial(contiguous, "i2", "f4"), 4),
    Row("gzip", "gzip audio", partial(compressed, "gzip"), 4.5, ahead_of=HIDEFIX, modes=_LARGE),
    Row("zstd", "zstd audio", partial(compressed, "zstd"), 2.6),
    Row("lzf", "lzf audio", partial(compressed, "lzf"), 3),
]
