"""h5fast_load from C: against H5LTread_dataset_float on the same libhdf5, and on two threads.

Against H5LT, the time covers opening, reading as float32 and closing. A libhdf5 that was built
without _Float16 converts float16 very slowly, which makes `c-f16`'s ratio far larger than on other
builds. `c-threads` needs two whole cores.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from .. import native
from ..case import (
    H5FAST,
    H5LT,
    ONE_THREAD,
    Array,
    Case,
    Read,
    Row,
    Unavailable,
    aligned_empty,
    all_identical,
    identical,
)
from ..data import Data, seeded
from ..native import reference
from .models import Tensors

H5FAST_F32 = 12


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int),
        ("ndim", ctypes.c_int),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.c_void_p),
    )


def crepe(data: Data) -> tuple[Path, Tensors]:
    """The 38 tensors of the smallest CREPE pitch model, in shape and name."""
    shapes = {
        "classifier/classifier_3/kernel:0": (256, 360),
        "classifier/classifier_3/bias:0": (360,),
    }
    channels = 1, 128, 16, 16, 16, 32, 64
    for n in range(1, 7):
        kernel = 512 if n == 1 else 64, 1, channels[n - 1], channels[n]
        shapes[f"conv{n}/conv{n}_3/kernel:0"] = kernel
        shapes[f"conv{n}/conv{n}_3/bias:0"] = (channels[n],)
        for part in "gamma", "beta", "moving_mean", "moving_variance":
            shapes[f"conv{n}-BN/conv{n}-BN_3/{part}:0"] = (channels[n],)
    ends = np.cumsum([np.prod(shape) for shape in shapes.values()])
    parts = np.split(data.weights((int(ends[-1]),)), ends[:-1])
    tensors = {key: part.reshape(shapes[key]) for key, part in zip(shapes, parts, strict=True)}
    return data.hdf5("crepe", tensors), tensors


def large_gzip(data: Data) -> tuple[Path, Tensors]:
    tensors = {"x": data.weights((32 * data.scaled(256), 1024))}
    storage = {"chunks": (32, 1024), "shuffle": True, "compression": "gzip"}
    return data.hdf5("matrix-gzip", tensors, **storage), tensors


def large_float16(data: Data) -> tuple[Path, Tensors]:
    tensors = {"x": data.weights((32 * data.scaled(128), 1024), "float16")}
    return data.hdf5("matrix-f16", tensors), tensors


def build(make: Callable[[Data], tuple[Path, Tensors]], data: Data, threads: int) -> Case:
    path, tensors = make(data)
    library = native.load_c_api(data)
    expected = [tensor.astype("f4") for tensor in tensors.values()]
    outs = [aligned_empty(tensor.shape, "f4") for tensor in expected]
    names = (ctypes.c_char_p * len(outs))(*map(str.encode, tensors))
    targets = (_Tensor * len(outs))(*map(_describe, outs))

    def check(status: int) -> bool:
        return status == 0 and all_identical(outs, expected)

    calls = 5 if make is crepe else 1
    case = Case([path], check, threads, outs, calls=calls)
    spellings = [
        (H5FAST, "h5fast_load", library.bench_with_h5fast),
        (H5LT, "with no check", library.bench_with_h5lt_unchecked),
    ]
    if len(outs) > 1:  # for one large tensor, the check is lost in the read
        spellings.append((H5LT, "after a check of each shape", library.bench_with_h5lt))
    for contender, label, function in spellings:
        read = partial(function, bytes(path), len(outs), names, targets)
        case.spelling(contender, label)(lambda stack, read=read: read)

    bare = reference.Loop(case, data)
    with h5py.File(path) as file:
        if make is large_gzip:
            corners = [(row, 0) for row in range(0, len(outs[0]), file["x"].chunks[0])]
            pieces = reference.chunks(file["x"], corners, "gzip")
            bare.add("pread and the codec", pieces, lambda produced: produced == outs[0].nbytes)
        else:
            pieces = [
                piece
                for key, out in zip(tensors, outs, strict=True)
                for piece in reference.blocks(file[key].id.get_offset(), file[key].dtype, out)
            ]
            bare.add_both_stores(pieces, check=lambda _: check(0))
            bare.add("pread, one thread", pieces, lambda _: check(0), threads=1)
    return case


def two_threads(data: Data, threads: int) -> Case:
    """Each looks up and reads small datasets of one open file, whose metadata is cached."""
    if threads < 2:
        raise Unavailable("needs two CPUs")
    vectors = data.weights((data.scaled(2000), 64))
    keys = [f"speaker{number % 20}/vector{number}" for number in range(len(vectors))]
    path = data.hdf5("vectors", dict(zip(keys, vectors, strict=True)))
    numbers = seeded("vectors").integers(len(keys), size=(2, data.scaled(10_000)))
    expected = vectors[numbers]
    out = aligned_empty(expected.shape, "f4")
    case = Case([path], partial(identical, expected=expected), 2, [out], calls=3)
    library, count = native.load_c_api(data), numbers.shape[1]
    halves = [
        (
            (ctypes.c_char_p * count)(*(keys[number].encode() for number in half)),
            (_Tensor * count)(*map(_describe, rows)),
        )
        for half, rows in zip(numbers, out, strict=True)
    ]

    def opener(parallel: bool, stack: ExitStack) -> Read:
        file = ctypes.c_void_p()
        if library.h5fast_open(bytes(path), None, ctypes.byref(file), None):
            raise OSError(f"h5fast_open failed on {path}")
        stack.callback(library.h5fast_close, file)

        def work(worker: int, share: Sequence[Any]) -> None:
            for names, targets in share:
                library.bench_look_up_and_read(file, count, names, targets)

        return lambda: (case.in_parallel(work, halves) if parallel else work(0, halves)) or out

    case.spelling(H5FAST, "h5fast_load, from two threads")(partial(opener, True))
    case.spelling(ONE_THREAD, "h5fast_load, from one")(partial(opener, False))
    return case


def _describe(out: Array) -> Any:
    shape = (ctypes.c_int64 * out.ndim)(*out.shape)
    return _Tensor(out.ctypes.data, H5FAST_F32, out.ndim, shape, None)


ROWS = [
    Row("c-crepe", "C: CREPE-sized model", partial(build, crepe), 1, H5LT),
    Row("c-gzip", "C: gzip float32", partial(build, large_gzip), 3, H5LT),
    Row("c-f16", "C: float16 to float32", partial(build, large_float16), 3, H5LT),
    Row(
        "c-threads", "C: two threads, small datasets", two_threads, 1.7, ONE_THREAD, modes=("warm",)
    ),
]
