"""Whether Python threads read at the same time, h5fast's own threads being off.

The row needs two whole cores to meet its floor.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import h5py
import numpy as np

from ..case import H5FAST, H5PY, ONE_THREAD, Case, Read, Row, Unavailable, aligned_empty, identical
from ..data import CHUNK_FRAMES, CLIP_FRAMES, Data
from ..native import reference
from . import peers
from .arrays import PCM_SCALE

CLIPS_PER_CALL = 8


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


ROWS = [Row("threads", "two Python threads, gzip", build, 1.7, ONE_THREAD, modes=("warm",))]
