"""Whole shuffled epochs with the Loader, its creation included, in the layouts that people have.

The baseline is h5py in a DataLoader with two workers. A converted copy, mapped from .npy files,
shows the limit.
"""

from __future__ import annotations

import importlib.util
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..case import (
    H5FAST,
    H5PY,
    IN_BLOCKS,
    IN_TURN,
    NO_WORKERS,
    NPY,
    SCDATASET,
    Array,
    Case,
    Row,
    SelfTimed,
    Unavailable,
)
from ..data import Data
from . import epoch_readers as readers
from .epoch_readers import Batch, Column, Job, Tasted, consume

#: The Loader's buffer, where a job stands for data that does not fit in memory: a fifth of it.
SMALL_BUFFER, POOLS = {"buffer_bytes": 64 << 20}, 5
#: A DataLoader's epoch is timed for this many seconds, and the rest is reckoned from its pace.
PATIENCE = 1.5
PLANES = {"dtype": "float32", "axes": (2, 0, 1)}
STEPS = 128  # of an episode

Reader = Callable[[Job], Iterator[Batch]]


def _pictures(rng: np.random.Generator, count: int, height: int, width: int, grain: int) -> Array:
    """Planes of RGB: light and a faint tint that change every 8 pixels, and grain."""

    def stretch(length: int) -> Array:
        distances = np.arange(length)[:, None] / 8 - np.arange(length // 8 + 2)
        return np.maximum(1 - abs(distances), 0).astype("f4")

    down, across = stretch(height), stretch(width).T
    pictures = np.empty((count, 3, height, width), np.uint8)
    for some in np.array_split(pictures, count // 256 + 1):
        coarse = rng.standard_normal((len(some), 1, down.shape[1], len(across)), "f4")
        tints = rng.standard_normal((len(some), 3, *coarse.shape[2:]), "f4")
        light = down @ (coarse * 80 + tints * 4 + 128) @ across
        light += rng.integers(0, grain, (len(some), 1, height, width), np.uint8)
        some[...] = light.clip(0, 255)
    return pictures


def _films(rng: np.random.Generator, count: int, height: int, width: int) -> Array:
    """The frames of cameras that slide past rendered scenes, which have few shades."""
    scenes = _pictures(rng, count, height, width + STEPS - 1, grain=1) & 0xFC
    frames = np.lib.stride_tricks.sliding_window_view(scenes, width, axis=3)
    return frames.transpose(0, 3, 1, 2, 4).reshape(-1, 3, height, width)


def _column(data: Data, name: str, make: Callable[..., Array], **options: Any) -> Column:
    return Column(data.array(f"epoch-{name.replace('/', '-')}", make), options)


def _normal(data: Data, name: str, shape: tuple[int, ...], stored: str, **options: Any) -> Column:
    return _column(data, name, lambda rng: rng.standard_normal(shape, stored), **options)


def _fill(group: h5py.Group, columns: dict[str, Column], rows: slice, storage: Any) -> None:
    """`storage` is for the columns of pictures."""
    for name, column in columns.items():
        values = column.values[rows]
        if "attribute" in column.options:
            group.attrs[column.options["attribute"]] = values[0]
            continue
        values = values.transpose(0, 2, 3, 1) if "axes" in column.options else values
        group.create_dataset(name, data=values, **(storage if values.ndim == 4 else {}))


def _files(
    data: Data, name: str, count: int, columns: dict[str, Column], **storage: Any
) -> list[tuple[Path, str]]:
    """The rows, shared equally among files."""
    rows = len(next(iter(columns.values())).values) // count

    def write(number: int, path: Path) -> None:
        with h5py.File(path, "w") as file:
            _fill(file, columns, slice(number * rows, (number + 1) * rows), storage)

    return [(data.file(f"{name}/{n:02}.h5", partial(write, n)), "/") for n in range(count)]


def images(data: Data, chunk_rows: int | None = 16) -> Job:
    """300 MB of 64 x 64 pictures in 16 gzip files, sorted by label, to normalised planes."""
    rows = data.scaled(1536)
    count = 16 * rows
    mean, deviation = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    scaling = {"scale": 1 / (255 * deviation), "bias": -mean / deviation}
    pictures = partial(_pictures, count=count, height=64, width=64, grain=3)
    columns = {
        "images": _column(data, "images", pictures, **PLANES, **scaling),
        "labels": _column(data, "labels", lambda _: np.arange(count) * 96 // count),
    }
    chunks = (min(chunk_rows, rows), 64, 64, 3) if chunk_rows else True
    parts = _files(data, f"images-{chunk_rows}", 16, columns, chunks=chunks, compression="gzip")
    with h5py.File(parts[0][0], "r") as file:
        block_rows = file["images"].chunks[0]
    return Job(parts, columns, 128, SMALL_BUFFER if chunk_rows else {}, block_rows=block_rows)


def cells(data: Data) -> Job:
    """Counts of about 1,200 of 20,000 genes a cell, as gzip CSR, to dense rows."""
    from scipy.sparse import csr_array

    count, genes = data.scaled(24_576), 20_000

    def find(rng: np.random.Generator) -> Array:
        """The flat places of the genes that are seen. A few are common, and most are rare."""
        chances = rng.lognormal(-4.4, 1.9, genes).astype("f4")
        depths = rng.lognormal(0, 0.35, count).astype("f4")
        seen = (np.flatnonzero(rng.random(genes, "f4") < chances * depth) for depth in depths)
        return np.concatenate([row + cell * genes for cell, row in enumerate(seen)])

    places = data.array("cells-places", find)
    makers: dict[str, Callable[..., Array]] = {
        "data": lambda rng: rng.geometric(0.45, len(places)).astype("f4"),
        "indices": lambda _: (places % genes).astype("i4"),
        "indptr": lambda _: np.searchsorted(places, np.arange(count + 1) * genes).astype("i4"),
    }
    arrays = {name: data.array(f"cells-{name}", make) for name, make in makers.items()}

    def write(path: Path) -> None:
        with h5py.File(path, "w") as file:
            for name, values in arrays.items():
                file.create_dataset(f"X/{name}", data=values, maxshape=(None,), compression="gzip")
            encoding = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0"}
            file["X"].attrs.update(encoding, shape=(count, genes))

    columns = {"X": Column(csr_array(tuple(arrays.values()), (count, genes)))}
    return Job([(data.file("cells.h5ad", write), "/")], columns, 128, SMALL_BUFFER, block_rows=32)


def demos(data: Data, compression: str | None = None) -> Job:
    """robomimic's layout: 260 MB of episodes as groups of one file, in windows of 10 steps."""
    count = data.scaled(48)
    widths = {"obs/position": 3, "obs/rotation": 4, "obs/gripper": 2, "actions": 7}
    columns = {
        name: _normal(data, name, (count * STEPS, width), "f8", dtype="float32", window=10)
        for name, width in widths.items()
    }

    def frames(rng: np.random.Generator) -> Array:
        return _films(rng, count, 84, 84).transpose(0, 2, 3, 1).copy()

    columns |= {name: _column(data, name, frames, window=10) for name in ("obs/front", "obs/hand")}
    groups = [f"data/demo_{number:03}" for number in range(count)]

    def write(path: Path) -> None:
        with h5py.File(path, "w") as file:
            for number, name in enumerate(groups):
                rows = slice(number * STEPS, (number + 1) * STEPS)
                _fill(file.create_group(name), columns, rows, {"compression": compression})

    path = data.file(f"demos-{compression}.h5", write)
    parts, block_rows = [(path, name) for name in groups], STEPS if compression else None
    return Job(parts, columns, 32, {"parts": "data/*"}, keeps="files", block_rows=block_rows)


def episodes(data: Data) -> Job:
    """ALOHA's layout: 350 MB in a file for each episode. A sample has the next 16 actions."""
    count = data.scaled(24)
    films = partial(_films, count=count, height=120, width=160)
    columns = {
        "joints": _normal(data, "joints", (count * STEPS, 14), "f4"),
        "action": _normal(data, "action", (count * STEPS, 14), "f4", window=16),
        "images/top": _column(data, "top", films, **PLANES, scale=1 / 255),
        "images/wrist": _column(data, "wrist", films, **PLANES, scale=1 / 255),
    }
    parts = _files(data, "episodes", count, columns, chunks=(1, 120, 160, 3))
    return Job(parts, columns, 16, keeps="nothing")


def audio(data: Data) -> Job:
    """PANNs' layout: 330 MB of int16 in rows of ten seconds, with names and tags. Four epochs."""
    count = data.scaled(512)

    def noise(rng: np.random.Generator) -> Array:
        return rng.integers(-3000, 3000, (count, 320_000), np.int16)

    columns = {
        "waveform": _column(data, "waveform", noise, dtype="float32", scale=1 / 32767),
        "tags": _column(data, "tags", lambda rng: rng.random((count, 527)) < 0.1, dtype="float32"),
        "name": _column(data, "name", lambda rng: rng.integers(2**50, size=count).astype("S20")),
    }
    return Job(_files(data, "waveforms", 1, columns), columns, 32, epochs=4, keeps="nothing")


def mri(data: Data) -> Job:
    """fastMRI's layout: 330 MB in a file for each volume, with an attribute. Eight epochs."""
    count, slices = data.scaled(12), min(data.scaled(12), 12)

    def kspace(rng: np.random.Generator) -> Array:
        return rng.standard_normal((count * slices, 640, 2 * 368), "f4").view("c8")

    columns = {
        "kspace": _column(data, "kspace", kspace),
        "target": _normal(data, "target", (count * slices, 320, 320), "f4"),
        "max": _column(data, "max", lambda rng: rng.random(count).repeat(slices), attribute="max"),
    }
    return Job(_files(data, "volumes", count, columns), columns, 4, epochs=8, keeps="nothing")


def job_and_case(make: Callable[[Data], Job], data: Data, threads: int) -> tuple[Job, Case]:
    for module in "torch", "scipy":
        if importlib.util.find_spec(module) is None:
            raise Unavailable(f"{module} is not installed")
    job = make(data)
    job.batch_size = min(job.batch_size, data.scaled(8 * job.batch_size))  # for --quick
    expected = consume(readers.by_memory_map(replace(job, epochs=1))).result
    places = np.argsort(expected.numbers)

    def check(result: Tasted) -> bool:
        """Each sample came once an epoch, shuffled, with its own values."""
        visits = np.bincount(result.numbers, minlength=job.samples)
        if visits.max() > job.epochs or (result.is_whole and visits.min() < job.epochs):
            return False
        return (np.diff(result.numbers) < 0).any() and all(
            result.values[name].dtype == values.dtype
            and np.allclose(result.values[name], values[places[result.numbers]], 0, 1e-6)
            for name, values in expected.values.items()
        )

    return job, Case(job.files, check, threads, allocates=True)


def build(make: Callable[[Data], Job], patience: float, data: Data, threads: int) -> Case:
    job, case = job_and_case(make, data, threads)
    steps = len(job.order())

    def add(who: str, label: str, read: Reader) -> None:
        case.spelling(who, label)(lambda stack: lambda: consume(read(job)))

    def add_data_loader(who: str, workers: int, seconds: float) -> None:
        limits = itertools.chain([0], itertools.repeat(seconds))  # a few batches warm it up
        case.spelling(who, f"DataLoader, {workers} workers")(
            lambda stack: lambda: consume(readers.by_data_loader(job, workers), steps, next(limits))
        )

    add(H5FAST, "Loader", readers.by_h5fast)
    add_data_loader(H5PY, 2, patience)
    add_data_loader(NO_WORKERS, 0, PATIENCE)
    add(NPY, "one thread", readers.by_memory_map)
    add(NPY, "threads", partial(readers.by_memory_map, in_parallel=case.in_parallel))
    if job.block_rows:  # for the others, the Loader's order is the DataLoader's
        pools = POOLS if job.options is SMALL_BUFFER else 1
        add(IN_BLOCKS, "no workers", partial(readers.by_blocks, pools=pools))
    for workers in (0, 2) if make is cells else ():
        add(
            SCDATASET,
            f"{workers} workers",
            partial(readers.by_scdataset, pools=POOLS, workers=workers),
        )
    return case


def build_overlap(data: Data, threads: int) -> Case:
    """A step that sleeps, as one waits for a GPU, for as long as a batch takes to load.

    Loading and steps in turn take twice as long as either, so 2x is a perfect overlap. Here the
    first step must wait for a fifth of the data, which leaves 1.67x.
    """
    job, case = job_and_case(images, data, threads)
    steps = len(job.order())
    step_seconds = min(consume(readers.by_h5fast(job)).seconds for _ in range(3)) / steps

    def in_turn() -> SelfTimed:
        loading, tasted = consume(readers.by_h5fast(job))
        start = time.perf_counter()
        for _ in range(steps):
            time.sleep(step_seconds)
        return SelfTimed(loading + time.perf_counter() - start, tasted)

    case.spelling(IN_TURN, "the epoch, then its steps")(lambda stack: in_turn)
    case.spelling(H5FAST, "Loader")(
        lambda stack: lambda: consume(readers.by_h5fast(job), step_seconds=step_seconds)
    )
    return case


def _row(name: str, title: str, floor: float, make: Any, patience: float = PATIENCE) -> Row:
    return Row(f"epoch-{name}", title, partial(build, make, patience), floor, modes=("warm",))


ROWS = [
    _row("images", "gzip images, 16 to a chunk", 10, images, np.inf),  # the README quotes it
    _row("auto", "gzip images, h5py's own chunks", 60, partial(images, chunk_rows=None)),
    _row("cells", "gzip CSR cells, to dense", 15, cells),
    _row("demos", "robot windows", 10, demos),
    _row("gzip", "robot windows, gzip", 35, partial(demos, compression="gzip")),
    _row("files", "a file for each episode", 12, episodes),
    _row("audio", "ten-second clips", 15, audio),
    _row("mri", "MRI slices", 11, mri),
    Row("epoch-step", "gzip images beside a step", build_overlap, 1.5, IN_TURN, modes=("warm",)),
]
