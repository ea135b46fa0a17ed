"""Virtual datasets that join the shards of a corpus.

`virtual-rows` makes three system calls a row: the read, a check of the source by its path, and a
check of the virtual file. The two checks take twice as long as the read.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.random import Generator

from ..case import Row
from ..data import Data
from . import same_code

SHARDS = 16


def _join(file: h5py.File, data: Data, name: str, values: Any, **storage: Any) -> None:
    layout = h5py.VirtualLayout(values.shape, values.dtype)
    start = 0
    for number, shard in enumerate(np.split(values, SHARDS)):
        path = data.folder / f"{name}-{number}.h5"
        with h5py.File(path, "w") as source:
            source.create_dataset("x", data=shard, **storage)
        layout[start : start + len(shard)] = h5py.VirtualSource(path.name, "x", shard.shape)
        start += len(shard)
    file.create_virtual_dataset("x", layout)


def virtual_audio(file: h5py.File, data: Data, rng: Generator) -> None:
    samples = rng.normal(0, 300, (4 * SHARDS, 4 * data.scaled(32768))).astype(np.int16)
    chunks = 1, samples.shape[1] // 4
    _join(file, data, "audio-shard", samples, chunks=chunks, shuffle=True, compression="gzip")


def virtual_features(file: h5py.File, data: Data, rng: Generator) -> None:
    _join(file, data, "feature-shard", rng.random((SHARDS * data.scaled(10_000), 64), np.float32))


def random_rows(features: Any) -> list[Any]:
    return [features[row] for row in np.random.default_rng(0).choice(len(features), 2000).tolist()]


def _row(
    name: str, title: str, floor: float, write: same_code.Writer, read: Callable[[Any], Any]
) -> Row:
    def program(h5: Any, path: Path) -> Any:
        with h5.File(path) as file:
            return read(file["x"])

    return same_code.row(name, title, floor, write, program)


ROWS = [
    _row("virtual", "virtual, over 16 gzip shards", 3.3, virtual_audio, lambda x: x[()]),
    _row("virtual-rows", "2,000 rows of a virtual table", 6, virtual_features, random_rows),
    _row("virtual-col", "a virtual table's column", 2, virtual_features, lambda x: x[:, 5]),
]
