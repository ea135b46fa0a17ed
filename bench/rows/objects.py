"""Everyday jobs on files of many small objects, where the time goes to metadata."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.random import Generator

from ..case import Case, Row
from ..data import Data, seeded
from . import same_code

CLIPS = 10_000
EPISODES = 500
STEPS = 100
WINDOW = 10


def _clip_name(number: int) -> str:
    return f"clip_{number:05}"


def spectrograms(file: h5py.File, data: Data, rng: Generator) -> None:
    for number in range(data.scaled(CLIPS)):
        frames = int(rng.integers(10, 40))
        clip = file.create_dataset(_clip_name(number), data=rng.random((frames, 40), np.float32))
        clip.attrs["transcript"] = f"sentence number {number}"
        clip.attrs["speaker"] = int(rng.integers(100))
        clip.attrs["duration"] = frames / 100


def gzip_waveforms(file: h5py.File, data: Data, rng: Generator) -> None:
    for number in range(data.scaled(CLIPS)):
        samples = rng.normal(0, 50, rng.integers(400, 1200)).astype(np.int16)
        clip = file.create_dataset(
            _clip_name(number), data=samples, shuffle=True, compression="gzip"
        )
        clip.attrs["transcript"] = f"sentence number {number}"


def robot_episodes(file: h5py.File, data: Data, rng: Generator) -> None:
    widths = {"action": 7, "reward": 1, "state": 45, "sensors/joints": 6, "sensors/gripper": 2}
    for number in range(data.scaled(EPISODES)):
        episode = file.create_group(f"episodes/{number}")
        episode.attrs["steps"] = STEPS
        for name, width in widths.items():
            episode[name] = rng.random((STEPS, width))


def annotated_tensors(file: h5py.File, data: Data, rng: Generator) -> None:
    for layer in range(data.scaled(1000)):
        for name in "weight", "bias", "scale":
            tensor = file.create_dataset(f"layer{layer}/{name}", data=rng.random(256, np.float32))
            tensor.attrs["role"] = name


def appended_rows(file: h5py.File, data: Data, rng: Generator) -> None:
    rows = rng.random((data.scaled(200_000), 8), np.float32)
    file.create_dataset("x", data=rows, chunks=(1, 8), maxshape=(None, 8))


def random_clips(
    write: same_code.Writer, count: int, read: Callable[[Any], Any], data: Data, threads: int
) -> Case:
    path = same_code.written(data, write, libver="latest" if write is gzip_waveforms else None)
    numbers = seeded("clips").integers(data.scaled(CLIPS), size=data.scaled(count))
    names = list(map(_clip_name, numbers))

    def program(h5: Any) -> list[Any]:
        with h5.File(path) as file:
            return [read(file[name]) for name in names]

    return same_code.case(program, [path], threads)


def shapes(h5: Any, path: Path) -> list[Any]:
    with h5.File(path) as file:
        return [(name, clip.shape, clip.dtype) for name, clip in file.items()]


def visit(h5: Any, path: Path) -> list[Any]:
    seen: list[Any] = []
    with h5.File(path) as file:
        file.visititems(lambda name, item: seen.append((name, isinstance(item, h5.Group))))
    return seen


def windows(data: Data, threads: int) -> Case:
    path = same_code.written(data, robot_episodes)
    numbers = seeded("windows").integers(data.scaled(EPISODES), size=data.scaled(1000)).tolist()

    def program(h5: Any) -> list[Any]:
        batch = []
        with h5.File(path) as file:
            for number in numbers:
                episode = file[f"episodes/{number}"]
                for name in "action", "sensors/joints":
                    batch.append(episode[name][int(episode.attrs["steps"]) - WINDOW :])
        return batch

    return same_code.case(program, [path], threads)


def small_files(data: Data, threads: int) -> Case:
    images = data.weights((data.scaled(500), 32, 32))
    paths = [
        data.hdf5(f"samples/{number}", {"image": image, "label": np.array(number)})
        for number, image in enumerate(images)
    ]

    def program(h5: Any) -> list[Any]:
        samples = []
        for path in paths:
            with h5.File(path) as file:
                samples.append((file["image"][()], file["label"][()]))
        return samples

    return same_code.case(program, paths, threads)


def every_tensor(h5: Any, path: Path) -> list[Any]:
    if h5 is not h5py:  # which has no call for a whole model
        return list(h5.load(path).values())
    with h5py.File(path) as file:
        return [tensor[()] for layer in file.values() for tensor in layer.values()]


def whole(h5: Any, path: Path) -> Any:
    with h5.File(path) as file:
        return file["x"][()]


_row = partial(Row, modes=("warm",))
_clips = partial(random_clips, spectrograms, 4000, lambda clip: clip[:])
_gzip_clips = partial(random_clips, gzip_waveforms, 4000, lambda clip: clip[:])
_attributes = partial(random_clips, spectrograms, 2000, lambda clip: list(clip.attrs.items()))
_latest = partial(same_code.row, libver="latest")

ROWS = [
    _row("clips", "f[name][:] among 10,000 clips", _clips, 18),
    _row("clips-gzip", "gzip clips, newest format", _gzip_clips, 8),
    _row("attributes", "attributes of 2,000 clips", _attributes, 12),
    _latest("shapes", "shape and type of 10,000 clips", 12, gzip_waveforms, shapes),
    same_code.row("visit", "visititems, 3,500 objects", 12, robot_episodes, visit),
    _row("windows", "windows of robot episodes", windows, 15),
    _row("files", "open, read and close 500 files", small_files, 8),
    _latest("annotated", "3,000 tensors with attributes", 25, annotated_tensors, every_tensor),
    same_code.row("tiny-chunks", "200,000 one-row chunks", 20, appended_rows, whole),
]
