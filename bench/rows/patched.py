"""The same calls of the real h5py, with and without ``h5fast.compat.patch()``."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import h5py
import numpy as np

from ..case import H5FAST, H5PY, Case, Opener, Read, Row, aligned_empty, identical
from ..data import Data, seeded
from . import peers, same_code
from .small_rows import RandomRows

EPISODES = 40
STEPS = 120
HORIZON = 12
SAMPLES = 512
BATCH = 32
_CAMERAS = "head", "hand"


def _add_both(case: Case, label: str, open_plain: Opener) -> None:
    def open_patched(stack: ExitStack) -> Read:
        from h5fast.compat import patch

        stack.enter_context(patch())
        return open_plain(stack)

    case.spelling(H5PY, label)(open_plain)
    case.spelling(H5FAST, f"h5py's {label}, patched")(open_patched)


def _add_read(case: Case, label: str, read: Callable[[Any], Any]) -> None:
    _add_both(case, label, lambda stack: partial(read, peers.open_h5py(stack, case.files[0])))


def demonstrations(file: h5py.File, data: Data, rng: np.random.Generator) -> None:
    for number in range(data.scaled(EPISODES)):
        episode = file.create_group(f"episodes/{number}")
        episode.attrs["steps"] = STEPS
        for name, width in ("joints", 7), ("gripper", 2), ("action", 8):
            episode[name] = rng.normal(0, 0.02, (STEPS, width)).cumsum(axis=0)
        for camera in _CAMERAS:
            episode[f"cameras/{camera}"] = rng.integers(256, size=(STEPS, 64, 64, 3), dtype="u1")


def robot_loader(data: Data, threads: int) -> Case:
    """Shuffled batches, each sample being two frames, a state, and the actions that follow."""
    path = same_code.written(data, demonstrations)
    draws = seeded("demonstrations").integers(1 << 30, size=(SAMPLES // BATCH, BATCH, 2)).tolist()

    def sample(episodes: Any, names: list[str], which: int, when: int) -> tuple[Any, ...]:
        episode = episodes[names[which % len(names)]]
        step = when % (int(episode.attrs["steps"]) - HORIZON)
        frames = [episode["cameras"][camera][step] for camera in _CAMERAS]
        state = np.concatenate([episode["joints"][step], episode["gripper"][step]])
        return *frames, state.astype("f4"), episode["action"][step : step + HORIZON].astype("f4")

    def job() -> list[Any]:
        with h5py.File(path, "r") as file:
            episodes = file["episodes"]
            names = sorted(episodes)
            batches = ([sample(episodes, names, *draw) for draw in batch] for batch in draws)
            return [list(map(np.stack, zip(*batch, strict=True))) for batch in batches]

    case = Case([path], partial(same_code.equal, expected=job()), threads)
    _add_both(case, "loader", lambda stack: job)
    return case


def gzip_audio(data: Data, threads: int) -> Case:
    path, audio = data.compressed_audio("gzip")
    out = aligned_empty(audio.shape, audio.dtype)
    case = Case([path], partial(identical, expected=audio), threads, [out], allocates=True)
    _add_read(case, "ds[...]", lambda dataset: dataset[...])
    _add_read(case, "read_direct", lambda dataset: dataset.read_direct(out) or out)
    return case


def single_rows(most: int, data: Data, threads: int) -> Case:
    draw = RandomRows(data, most)
    case = Case([draw.path], lambda rows: draw.check(np.array(rows)), threads, advance=draw.advance)
    _add_read(case, "ds[i]", lambda dataset: [dataset[i] for i in draw.numbers])
    return case


_MODES = ("warm", "one-thread")
_NO_SLOWER = 0.97

ROWS = [
    Row("patch-loader", "A robot loader, by patched h5py", robot_loader, 3, modes=_MODES),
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
