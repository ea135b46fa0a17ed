"""The same calls of the real h5py, with and without ``h5fast.compat.patch()``.

`patch-few` reads too few rows for the patch to take over, so it times only the patch's overhead.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from ..case import H5FAST, H5PY, Case, Read, Row, aligned_empty, identical
from ..data import Data
from . import peers
from .small_rows import RandomRows


def _add_both(case: Case, label: str, read: Callable[[Any], Any]) -> None:
    def open_plain(stack: ExitStack) -> Read:
        return partial(read, peers.open_h5py(stack, case.files[0]))

    def open_patched(stack: ExitStack) -> Read:
        from h5fast.compat import patch

        stack.enter_context(patch())
        return open_plain(stack)  # h5fast opens the file during the read, so that is timed

    case.spelling(H5PY, label)(open_plain)
    case.spelling(H5FAST, f"h5py's {label}, patched")(open_patched)


def gzip_audio(data: Data, threads: int) -> Case:
    path, audio = data.compressed_audio("gzip")
    out = aligned_empty(audio.shape, audio.dtype)
    case = Case([path], partial(identical, expected=audio), threads, [out], allocates=True)
    _add_both(case, "ds[...]", lambda dataset: dataset[...])
    _add_both(case, "read_direct", lambda dataset: dataset.read_direct(out) or out)
    return case


def single_rows(most: int, data: Data, threads: int) -> Case:
    draw = RandomRows(data, most)
    case = Case([draw.path], lambda rows: draw.check(np.array(rows)), threads, advance=draw.advance)
    _add_both(case, "ds[i]", lambda dataset: [dataset[i] for i in draw.numbers])
    return case


_MODES = ("warm", "one-thread")
_NO_SLOWER = 0.91  # a tenth longer at most

ROWS = [
    Row("patch-gzip", "gzip audio, by patched h5py", gzip_audio, 3.5, modes=_MODES),
    Row(
        "patch-rows",
        "4,096 single rows, by patched h5py",
        partial(single_rows, 4096),
        _NO_SLOWER,
        modes=_MODES,
    ),
    Row(
        "patch-few",
        "512 single rows, by patched h5py",
        partial(single_rows, 512),
        _NO_SLOWER,
        modes=_MODES,
    ),
]
