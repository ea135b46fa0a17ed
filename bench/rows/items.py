"""Everyday jobs on what is not plain numbers, and on the rarer filters."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import numpy as np
from numpy.random import Generator

from ..case import Row
from ..data import Data
from . import same_code

BLOBS = 2000
EVENT = np.dtype(
    [("time", "i8"), ("row", "u2"), ("column", "u2"), ("energy", "f4"), ("detector", "S8")]
)
FILTERS = {
    "bitshuffle": dict(hdf5plugin.Bitshuffle()),
    "blosc2": dict(hdf5plugin.Blosc2(cname="zstd")),
    "szip": {"compression": "szip"},
    "scale-offset": {"scaleoffset": 0},
}


def identifiers(file: h5py.File, data: Data, rng: Generator) -> None:
    batches = rng.integers(10_000, size=data.scaled(500_000)).tolist()
    names = [f"item_{number}_{batch}" for number, batch in enumerate(batches)]
    file.create_dataset("x", data=names, dtype=h5py.string_dtype())


def barcodes(file: h5py.File, data: Data, rng: Generator) -> None:
    numbers = rng.integers(10**9, size=data.scaled(2_000_000)).astype("S11")
    file.create_dataset("x", data=np.char.add(b"code:", numbers), compression="gzip")


def encoded_images(file: h5py.File, data: Data, rng: Generator) -> None:
    images = file.create_dataset("x", (data.scaled(BLOBS),), h5py.vlen_dtype(np.uint8))
    for number, size in enumerate(rng.integers(10_000, 40_000, len(images)).tolist()):
        images[number] = np.frombuffer(rng.bytes(size), np.uint8)


def event_table(file: h5py.File, data: Data, rng: Generator) -> None:
    events = np.zeros(data.scaled(1_500_000), EVENT)
    events["time"] = 3 * np.arange(len(events))
    events["row"] = rng.integers(640, size=len(events))
    events["energy"] = rng.integers(100, size=len(events))
    file.create_dataset("x", data=events, shuffle=True, compression="gzip")


def filtered_audio(codec: str) -> same_code.Writer:
    def write(file: h5py.File, data: Data, rng: Generator) -> None:
        clips = data.audio(data.scaled(64))
        file.create_dataset("x", data=clips, chunks=(1, clips.shape[1] // 2), **FILTERS[codec])

    write.__name__ = f"audio_{codec}"  # which names the file
    return write


def one_by_one(images: Any) -> list[Any]:
    return [images[number] for number in np.random.default_rng(0).permutation(len(images)).tolist()]


def _program(read: Callable[[Any], Any], h5: Any, path: Path) -> Any:
    with h5.File(path) as file:
        return read(file["x"])


def _row(
    name: str,
    title: str,
    floor: float,
    write: same_code.Writer,
    read: Callable[[Any], Any] = lambda dataset: dataset[()],
) -> Row:
    return same_code.row(name, title, floor, write, partial(_program, read))


ROWS = [
    _row("strings", "500,000 variable-length strings", 3.5, identifiers),
    _row("text", "500,000 strings, with asstr()", 4, identifiers, lambda names: names.asstr()[()]),
    _row("fixed-text", "2 million fixed strings, gzip", 4.5, barcodes),
    _row("blobs", "2,000 blobs, one at a time", 5, encoded_images, one_by_one),
    _row("records", "1.5 million records, gzip", 3.5, event_table),
    _row("field", "one field of gzip records", 3.5, event_table, lambda events: events["energy"]),
    # Only libhdf5 reads blosc2, so that row compares two builds of libhdf5.
    *(
        _row(codec, f"audio with {codec}", 0.9 if codec == "blosc2" else 1.6, filtered_audio(codec))
        for codec in FILTERS
    ),
]
