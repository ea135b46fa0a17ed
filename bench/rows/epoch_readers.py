"""The ways to make a shuffled epoch: the Loader, h5py, scDataset, and a converted copy."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from ..case import Array, SelfTimed

#: The key under which a batch holds its samples' numbers.
NUMBER = "number"
Batch = dict[str, Any]


@dataclass
class Column:
    """One field of a job. `values` is its converted copy: a memory map of every part's rows."""

    values: Any  # in the stored type, with the axes in the batch's order
    options: dict[str, Any] = field(default_factory=dict)  # h5fast.Field's

    def convert(self, stored: Array, out: Array) -> Array:
        if "scale" in self.options:
            np.multiply(stored, np.float32(self.options["scale"]), out=out)
        else:
            out[...] = stored
        if "bias" in self.options:
            out += np.float32(self.options["bias"])
        return out

    def read(self, part: Any, name: str, rows: int | slice) -> Any:
        """From h5py, in the batch's order of axes."""
        if "attribute" in self.options:
            return part.attrs[self.options["attribute"]]
        stored = part[name][rows]
        if "axes" not in self.options:
            return stored
        return np.moveaxis(stored, [axis - 3 for axis in self.options["axes"]], (-3, -2, -1))


@dataclass
class Job:
    parts: list[tuple[Path, str]]  # each a file and a group, with the same number of rows
    columns: dict[str, Column]
    batch_size: int
    options: dict[str, Any] = field(default_factory=dict)  # h5fast.Loader's
    epochs: int = 1
    #: What h5py's users keep open in such a job: "datasets", "files" or "nothing".
    keeps: str = "datasets"
    #: The rows that share their compressed chunks.
    block_rows: int | None = None

    def __post_init__(self) -> None:
        self.files = list(dict.fromkeys(path for path, _ in self.parts))
        self.part_rows = next(iter(self.columns.values())).values.shape[0] // len(self.parts)
        self.reach = max(column.options.get("window", 1) for column in self.columns.values()) - 1
        self.part_samples = self.part_rows - self.reach
        self.samples = self.part_samples * len(self.parts)

    def order(self) -> list[Array]:
        """The sample numbers of each batch, in a uniform shuffle."""
        rng = np.random.default_rng(0)
        epochs = (rng.permutation(self.samples) for _ in range(self.epochs))
        return [batch for epoch in epochs for batch in self.cut(epoch)]

    def cut(self, numbers: Array) -> list[Array]:
        return np.split(numbers, range(self.batch_size, len(numbers), self.batch_size))

    def rows_of(self, numbers: Array) -> Array:
        return numbers + numbers // self.part_samples * self.reach


class Tasted(NamedTuple):
    """A few values of each sample, which stand for it in the check."""

    numbers: Array
    values: dict[str, Array]
    is_whole: bool


def consume(
    batches: Iterable[Batch], steps: int = 0, patience: float = np.inf, step_seconds: float = 0
) -> SelfTimed:
    """After `patience` seconds, the rest of the `steps` are reckoned from the pace so far."""
    start, arrivals, tastes = time.perf_counter(), [], []
    reckoned = None
    for batch in batches:
        tastes.append({key: _taste(values) for key, values in batch.items()})
        if step_seconds:
            time.sleep(step_seconds)
        arrivals.append(time.perf_counter() - start)
        done = len(arrivals)
        # Two workers give batches in pairs, and the first pair includes their start.
        if arrivals[-1] > patience and done % 2 == 0 and 4 <= done < steps:
            reckoned = arrivals[-1] + (arrivals[-1] - arrivals[1]) / (done - 2) * (steps - done)
            break
    seconds = reckoned or time.perf_counter() - start
    values = {key: np.concatenate([taste[key] for taste in tastes]) for key in tastes[0]}
    return SelfTimed(seconds, Tasted(values.pop(NUMBER)[:, 0], values, reckoned is None))


def _taste(values: Any) -> Array:
    array = np.asarray(values)
    if array.dtype.kind in "OSU":
        array = array.astype("S20").view(np.uint8).reshape(len(array), -1)
    flat = array.reshape(len(array), -1)
    return flat[:, :: flat.shape[1] // 32 | 1].copy()


def by_h5fast(job: Job) -> Iterator[Batch]:
    import h5fast

    fields = {
        name: h5fast.Field("." if "attribute" in column.options else name, **column.options)
        for name, column in job.columns.items()
    }
    options = {"shuffle": True, "index": NUMBER, "framework": "pt", **job.options}
    with h5fast.Loader(job.files, fields, job.batch_size, **options) as loader:
        for _ in range(job.epochs):
            yield from loader


class _Samples:
    """A DataLoader's dataset, which reads one sample at a time with h5py."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.kept: dict[Any, Any] = {}  # filled in each worker

    def __getitem__(self, number: int) -> Batch:
        job = self.job
        part, row = divmod(number, job.part_samples)
        path, group = job.parts[part]
        if job.keeps == "nothing":
            with h5py.File(path, "r") as file:
                return self.read(file[group], row) | {NUMBER: number}
        if path not in self.kept:
            self.kept[path] = h5py.File(path, "r")
        if part not in self.kept:
            found = self.kept[path][group]
            self.kept[part] = _opened(job, found) if job.keeps == "datasets" else found
        return self.read(self.kept[part], row) | {NUMBER: number}

    def read(self, part: Any, row: int) -> Batch:
        sample = {}
        for name, column in self.job.columns.items():
            window = column.options.get("window")
            value = column.read(part, name, slice(row, row + window) if window else row)
            if "dtype" in column.options:
                value = column.convert(value, np.empty(value.shape, column.options["dtype"]))
            sample[name] = value.decode() if isinstance(value, bytes) else value
        return sample


class _Csr:
    """A sparse group in h5py. One row comes dense, and a slice of rows as SciPy's."""

    def __init__(self, group: h5py.Group) -> None:
        self.data, self.indices, self.indptr = group["data"], group["indices"], group["indptr"][:]
        self.width = group.attrs["shape"][1]

    def __getitem__(self, rows: int | slice) -> Any:
        if isinstance(rows, slice):
            from scipy.sparse import csr_array

            offsets = self.indptr[rows.start : rows.stop + 1]
            entries = slice(offsets[0], offsets[-1])
            arrays = self.data[entries], self.indices[entries], offsets - offsets[0]
            return csr_array(arrays, (len(offsets) - 1, self.width))
        entries = slice(*self.indptr[rows : rows + 2])
        dense = np.zeros(self.width, self.data.dtype)
        dense[self.indices[entries]] = self.data[entries]
        return dense


def _opened(job: Job, group: h5py.Group) -> dict[str, Any]:
    members = {name: group[name] for name in job.columns}
    return {name: _Csr(m) if isinstance(m, h5py.Group) else m for name, m in members.items()}


def by_data_loader(job: Job, workers: int) -> Iterator[Batch]:
    from torch.utils.data import DataLoader

    yield from DataLoader(
        _Samples(job),
        batch_sampler=[batch.tolist() for batch in job.order()],
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,
    )


class _Assembler:
    """Makes batches from rows that are in memory, in buffers that it uses again."""

    def __init__(self, job: Job) -> None:
        self.job, self.buffers = job, {}
        for name, column in job.columns.items():
            window = [column.options["window"]] if "window" in column.options else []
            shape = job.batch_size, *window, *column.values.shape[1:]
            self.buffers[name] = np.empty(shape, column.options.get("dtype", column.values.dtype))

    def fill(self, arrays: dict[str, Any], rows: Array, places: range) -> None:
        for name, column in self.job.columns.items():
            values, out = arrays[name], self.buffers[name][places.start : places.stop]
            picks = rows[places.start : places.stop]
            if window := column.options.get("window"):
                picks = np.add.outer(picks, np.arange(window))
            if not isinstance(values, np.ndarray):
                values[picks].toarray(out=out)
            elif "dtype" in column.options:
                column.convert(values[picks], out)
            else:
                values.take(picks, 0, out, mode="clip")  # the default mode makes a copy

    def batch(self, numbers: Array) -> Batch:
        return {name: out[: len(numbers)] for name, out in self.buffers.items()} | {NUMBER: numbers}


def by_memory_map(job: Job, in_parallel: Any = None) -> Iterator[Batch]:
    assembler = _Assembler(job)
    arrays = {name: column.values for name, column in job.columns.items()}
    for numbers in job.order():
        rows, places = job.rows_of(numbers), range(len(numbers))
        if in_parallel:
            in_parallel(lambda _, share, rows=rows: assembler.fill(arrays, rows, share), places)
        else:
            assembler.fill(arrays, rows, places)
        yield assembler.batch(numbers)


def by_blocks(job: Job, pools: int) -> Iterator[Batch]:
    """h5py reads blocks in random order, one of `pools` shares at a time, and mixes each share."""
    rng, assembler = np.random.default_rng(0), _Assembler(job)
    assert job.block_rows
    starts = range(0, job.part_rows, job.block_rows)
    blocks = rng.permutation(list(itertools.product(range(len(job.parts)), starts)))
    with ExitStack() as stack:
        files = {path: stack.enter_context(h5py.File(path, "r")) for path in job.files}
        parts = [_opened(job, files[path][group]) for path, group in job.parts]
        for pool in np.array_split(blocks, min(pools, len(blocks))):
            spans = [(p, slice(at, min(at + job.block_rows, job.part_rows))) for p, at in pool]
            arrays = {
                name: _joined([column.read(parts[part], name, span) for part, span in spans])
                for name, column in job.columns.items()
            }
            rows = np.concatenate([np.arange(span.start, span.stop) for _, span in spans])
            lengths = [span.stop - span.start for _, span in spans]
            numbers = rows + np.repeat(pool[:, 0] * job.part_samples, lengths)
            for picks in job.cut(rng.permutation(np.flatnonzero(rows < job.part_samples))):
                assembler.fill(arrays, picks, range(len(picks)))
                yield assembler.batch(numbers[picks])


def _joined(blocks: list[Any]) -> Any:
    if isinstance(blocks[0], np.ndarray):
        shape = sum(map(len, blocks)), *blocks[0].shape[1:]
        return np.concatenate(blocks, out=np.empty(shape, blocks[0].dtype))  # in C order
    from scipy.sparse import vstack

    return vstack(blocks, format="csr")


def by_scdataset(job: Job, pools: int, workers: int) -> Iterator[Batch]:
    """Over anndata's backed matrix. Its workers hold as many cells between them as one pool has."""
    from anndata.io import sparse_dataset
    from scdataset import BlockShuffling, scDataset
    from torch.utils.data import DataLoader

    with h5py.File(job.files[0], "r") as file:
        matrix = sparse_dataset(file["X"])
        dataset = scDataset(
            range(job.samples),
            BlockShuffling(block_size=job.block_rows),
            job.batch_size,
            fetch_factor=max(job.samples // (pools * job.batch_size * max(workers, 1)), 1),
            fetch_callback=lambda _, numbers: (matrix[numbers], np.asarray(numbers)),
            batch_callback=lambda held, at: {"X": held[0][at].toarray(), NUMBER: held[1][at]},
        )
        context = "fork" if workers else None
        yield from DataLoader(dataset, None, num_workers=workers, multiprocessing_context=context)
