"""Reads that come back to their chunks, with each reader's chunk cache as it is by default."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..data import Data, seeded
from .same_code import row


def image_shards(file: h5py.File, data: Data, rng: np.random.Generator) -> None:
    images = rng.integers(0, 64, (data.scaled(512), 64, 64, 3), "u1")
    file.create_dataset("0", data=images, chunks=(min(16, len(images)), 64, 64, 3), compression=1)
    for number in range(1, 16):
        file.copy("0", str(number))


def shuffled_epoch(h5: Any, path: Path) -> list[Any]:
    with h5.File(path, "r") as file:
        shards = list(file.values())
        order = seeded("epoch").permutation(len(shards) * len(shards[0])).tolist()
        return [shards[index % len(shards)][index // len(shards)][0, 0, 0] for index in order]


def game_frames(file: h5py.File, data: Data, rng: np.random.Generator) -> None:
    frames = rng.integers(0, 16, (data.scaled(1000) + 15, 84, 84, 3), "u1")
    file.create_dataset("x", data=frames, chunks=(1, 84, 84, 3), compression="gzip")


def every_window(h5: Any, path: Path) -> list[Any]:
    with h5.File(path, "r") as file:
        frames = file["x"]
        return [frames[start : start + 16][:, 0, 0].copy() for start in range(len(frames) - 15)]


ROWS = [
    row("shards", "Shuffled rows of 16 gzip shards of 6 MB", 1.2, image_shards, shuffled_epoch),
    row("overlaps", "Overlapping windows of gzip frames", 1.2, game_frames, every_window),
]
