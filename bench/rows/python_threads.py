"""Whether Python threads read at the same time, h5fast's own threads being off.

The rows need two whole cores to meet their floors. `by-name` also needs Python without the
GIL: `make develop-free-threaded`, then `.venv-free-threaded/bin/python -m bench by-name`.
"""

from __future__ import annotations

import sysconfig
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import h5py
import numpy as np

import h5fast

from ..case import (
    H5FAST,
    H5PY,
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
from ..data import CHUNK_FRAMES, CLIP_FRAMES, Data, seeded
from ..native import reference
from . import objects, peers, same_code
from .arrays import PCM_SCALE

CLIPS_PER_CALL = 8
NAMES = 2000
PASSES = 10


def build(data: Data, threads: int) -> Case:
    if threads < 2:
        raise Unavailable("needs two CPUs")
    path, audio = data.compressed_audio("gzip")
    expected = audio.astype("f4") * np.float32(PCM_SCALE)
    out = aligned_empty(audio.shape, "f4")
    case = Case([path], partial(identical, expected=expected), 2, [out])
    parts = [np.s_[i : i + CLIPS_PER_CALL] for i in range(0, len(audio), CLIPS_PER_CALL)]

    def with_h5fast(parallel: bool, stack: ExitStack) -> Read:
        dataset = peers.open_h5fast(stack, path, threads=1)

        def work(worker: int, share: Sequence[slice]) -> None:
            for part in share:
                dataset.read(part, out=out[part], scale=PCM_SCALE)

        return lambda: (case.in_parallel(work, parts) if parallel else work(0, parts)) or out

    case.spelling(H5FAST, "threads=1, from two Python threads")(partial(with_h5fast, True))
    case.spelling(ONE_THREAD, "threads=1, from one")(partial(with_h5fast, False))

    @case.spelling(H5PY, "from two Python threads")
    def _(stack: ExitStack) -> Read:
        dataset = peers.open_h5py(stack, path)

        def work(worker: int, share: Sequence[slice]) -> None:
            for part in share:
                peers.convert(dataset[part], out[part], PCM_SCALE)

        return lambda: case.in_parallel(work, parts) or out

    corners = [(i, j) for i in range(len(audio)) for j in range(0, CLIP_FRAMES, CHUNK_FRAMES)]
    with h5py.File(path) as file:
        pieces = reference.chunks(file["x"], corners, "gzip")
    reference.Loop(case, data).add("pread and the codec", pieces, lambda n: n == audio.nbytes)
    return case


def by_name(data: Data, threads: int) -> Case:
    """Each thread reads its share of some small datasets, over and over, from one File."""
    if threads < 2 or not sysconfig.get_config_var("Py_GIL_DISABLED"):
        raise Unavailable("needs two CPUs and free-threaded Python")
    path = same_code.written(data, objects.spectrograms)
    with h5py.File(path) as file:
        names = seeded("names").choice(list(file), data.scaled(NAMES), replace=False).tolist()
        expected = [file[name][:] for name in names]
    case = Case([path], partial(all_identical, expected=expected), threads)

    def with_library(h5: Any, parallel: bool, stack: ExitStack) -> Read:
        file = stack.enter_context(h5.File(path))

        def read() -> list[Array]:
            shares: list[dict[str, Array]] = [{} for _ in range(threads)]

            def work(worker: int, share: Sequence[str]) -> None:
                shared, clips = file, shares[worker]
                for name in [*share] * PASSES:
                    clips[name] = shared[name][:]

            case.in_parallel(work, names) if parallel else work(0, names)
            return [clip for clips in shares for clip in clips.values()]

        return read

    case.spelling(H5FAST, "from a Python thread for each CPU")(partial(with_library, h5fast, True))
    case.spelling(ONE_THREAD, "from one")(partial(with_library, h5fast, False))
    case.spelling(H5PY, "from one Python thread")(partial(with_library, h5py, False))
    return case


ROWS = [
    Row("threads", "two Python threads, gzip", build, 1.7, ONE_THREAD, modes=("warm",)),
    Row(
        "by-name",
        "f[name][:] from threads, no GIL",
        by_name,
        1.6,
        ONE_THREAD,
        modes=("warm",),
    ),
]
