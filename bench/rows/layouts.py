"""The loaders in h5fast.layouts, against the h5py that one would first write in their place.

The `caffe` rows read plain rows about as fast as the reference loop, and `caffe-gzip` is mostly the
codec, so they have little room above their floors. `caffe` needs io_uring.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import h5py
import numpy as np

from ..case import (
    BY_HAND,
    H5FAST,
    H5PY,
    Array,
    Case,
    Read,
    Row,
    aligned_empty,
    all_identical,
    identical,
)
from ..data import Data, seeded
from ..native import reference
from . import models, peers

BATCH = 64


def caffe_batches(data: Data, threads: int, gzip: bool = False, mmap: bool = False) -> Case:
    """One shuffled pass over two files of CIFAR-shaped images. A label is its image's number."""
    rows = BATCH * data.scaled(64)
    images = data.weights((2 * rows, 3, 32, 32))
    numbers = np.arange(2 * rows, dtype="f4")
    parts = np.s_[:rows], np.s_[rows:]
    # Level 1, like Caffe's own sample data, in chunks of h5py's choosing.
    stem = "caffe-gzip" if gzip else "caffe"
    storage = {"compression": "gzip", "compression_opts": 1} if gzip else {}
    paths = [
        data.hdf5(f"{stem}-{i}", {"data": images[part], "label": numbers[part]}, **storage)
        for i, part in enumerate(parts)
    ]
    out, labels = aligned_empty(images.shape, "f4"), aligned_empty(numbers.shape, "f4")
    batches = [
        {"data": out[i : i + BATCH], "label": labels[i : i + BATCH]}
        for i in range(0, 2 * rows, BATCH)
    ]

    def check(_: object) -> bool:
        shuffled = identical(np.sort(labels), numbers) and not identical(labels, numbers)
        return shuffled and identical(out, images[labels.astype(int)])

    case = Case(paths, check, threads, [out, labels], allocates=True)

    @case.spelling(H5FAST, "caffe.Batches.next_into")
    def _(stack: ExitStack) -> Read:
        from h5fast.layouts import caffe

        def read() -> None:
            with caffe.Batches(paths, ["data", "label"], BATCH, shuffle=True, mmap=mmap) as stream:
                for buffers in batches:
                    stream.next_into(buffers)

        return read

    def whole_files() -> Iterator[dict[str, Array]]:
        for path in paths:
            with h5py.File(path, "r") as file:
                arrays = {name: file[name].astype("f4")[()] for name in ("data", "label")}
            for chosen in seeded("caffe").permutation(rows).reshape(-1, BATCH):
                yield {name: array[chosen] for name, array in arrays.items()}

    def rows_as_needed() -> Iterator[dict[str, Array]]:
        for path in paths:
            with h5py.File(path, "r") as file:
                datasets = {name: file[name] for name in ("data", "label")}
                for chosen in np.sort(seeded("caffe").permutation(rows).reshape(-1, BATCH)):
                    yield {name: dataset[chosen] for name, dataset in datasets.items()}

    def fill(stream: Any) -> None:
        for buffers, batch in zip(batches, stream(), strict=True):
            for name, values in batch.items():
                buffers[name][...] = values

    case.spelling(H5PY, "a file at a time, as Caffe does")(lambda _: partial(fill, whole_files))
    if gzip:  # to read each batch's rows would decode most of the file for every batch
        return case
    case.spelling(H5PY, "ds[sorted rows] for each batch")(lambda _: partial(fill, rows_as_needed))

    order = np.concatenate([seeded("caffe").permutation(rows) + i * rows for i in range(2)])
    offsets = [_offset(path, "data") for path in paths]
    pieces = [
        piece
        for (file, row), place in zip(map(divmod, order, [rows] * len(order)), out, strict=True)
        for piece in reference.blocks(offsets[file] + row * place.nbytes, out.dtype, place, file)
    ]
    reference.Loop(case, data).add(
        "pread", pieces, lambda _: identical(out, images[order]), claim=16
    )
    return case


def one_records(data: Data, threads: int) -> Case:
    inputs = data.weights((data.scaled(2000), 1, 16, 16))
    tensors = {f"value/{i}/0": values for i, values in enumerate(inputs)}
    path = data.hdf5("one", tensors)

    def check(records: list[list[Array]]) -> bool:
        return all_identical([only for (only,) in records], inputs)

    case = Case([path], check, threads)

    @case.spelling(H5FAST, "list(one.Records)")
    def _(stack: ExitStack) -> Read:
        from h5fast.layouts import one

        def read() -> list[list[Array]]:
            with one.Records(path) as records:
                return list(records)

        return read

    def with_h5py() -> list[list[Array]]:
        with h5py.File(path, "r") as file:
            group = file["value"]
            records = (group[str(i)] for i in range(len(group)))
            return [[record[str(j)][()] for j in range(len(record))] for record in records]

    def read_low_level(record: Any, name: bytes) -> Array:
        dataset = h5py.h5d.open(record, name)
        stored = dataset.get_type()
        values = np.empty(dataset.shape, stored.dtype)
        dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, values, stored)
        return values

    def by_hand() -> list[list[Array]]:
        with ExitStack() as stack:
            group = peers.open_h5py_unsieved(stack, path)["value"].id
            records = (h5py.h5g.open(group, b"%d" % i) for i in range(len(group)))
            return [[read_low_level(r, b"%d" % j) for j in range(len(r))] for r in records]

    case.spelling(H5PY, "group[i][j][()]")(lambda stack: with_h5py)
    case.spelling(BY_HAND, "h5g and h5d, no sieve buffer")(lambda stack: by_hand)
    models.add_reference(case, data, tensors)
    return case


def lbann_slabs(data: Data, threads: int) -> Case:
    """The first of two ranks reads its half of each CosmoFlow-shaped sample, two to a batch."""
    count, side = max(2, data.scaled(8) // 2 * 2), 128 if data.scale >= 0.25 else 16
    shape = count, 4, side, side, side
    cubes = data.array("cubes", lambda rng: rng.geometric(0.1, shape).astype(np.int16))
    responses = data.weights((count, 4))
    paths = [
        data.hdf5(f"cube-{i:03}", {"full": cubes[i], "unitPar": responses[i]}) for i in range(count)
    ]
    slabs = cubes[:, :, : side // 2].astype("f4", order="C")
    expected = [array[i : i + 2] for i in range(0, count, 2) for array in (slabs, responses)]

    def check(batches: list[tuple[Array, Array]]) -> bool:
        return all_identical([array for batch in batches for array in batch], expected)

    case = Case(paths, check, threads, allocates=True)

    @case.spelling(H5FAST, "lbann.Samples.batches")
    def _(stack: ExitStack) -> Read:
        from h5fast.layouts import lbann

        def read() -> list[tuple[Array, Array]]:
            ranks = {"partitions": 2, "rank": 0, "world_size": 2}
            samples = lbann.Samples(paths, data="full", responses="unitPar", **ranks)
            return [(batch.data, batch.responses) for batch in samples.batches(2)]

        return read

    def sample(path: Any) -> tuple[Array, Array]:
        with h5py.File(path, "r") as file:
            return file["full"][:, : side // 2].astype("f4"), file["unitPar"][()]

    def stacked() -> list[tuple[Array, ...]]:
        pairs = (map(sample, paths[i : i + 2]) for i in range(0, count, 2))
        return [tuple(map(np.stack, zip(*pair, strict=True))) for pair in pairs]

    def in_place() -> list[tuple[Array, Array]]:
        batches, staging = [], case.scratch(slabs.shape[1:], "i2")
        for first in range(0, count, 2):
            batch = np.empty((2, *staging.shape), "f4"), np.empty((2, 4), "f4")
            for slot in range(2):
                with h5py.File(paths[first + slot], "r") as file:
                    file["full"].read_direct(staging, np.s_[:, : side // 2])
                    batch[0][slot], batch[1][slot] = staging, file["unitPar"][()]
            batches.append(batch)
        return batches

    case.spelling(H5PY, "ds[slab].astype, then stack")(lambda stack: stacked)
    case.spelling(BY_HAND, "read_direct, cast into the batch")(lambda stack: in_place)

    pieces = [
        (*piece[:4], piece[4] - slabs.ctypes.data)
        for file, offset in enumerate(_offset(path, "full") for path in paths)
        for channel, run in enumerate(slabs[file])
        for piece in reference.blocks(offset + channel * cubes[0, 0].nbytes, cubes.dtype, run, file)
    ]
    reference.Loop(case, data).add_allocating(pieces, slabs, claim=4)
    return case


def _offset(path: Any, name: str) -> int:
    with h5py.File(path) as file:
        return int(file[name].id.get_offset())


ROWS = [
    Row("caffe", "Caffe: shuffled batches", caffe_batches, 3),
    Row("caffe-mmap", "Caffe: shuffled batches, mmap=True", partial(caffe_batches, mmap=True), 3),
    Row("caffe-gzip", "Caffe: shuffled batches of gzip", partial(caffe_batches, gzip=True), 3),
    Row("one", "ONE: 2,000 small records", one_records, 3),
    Row("lbann", "LBANN: int16 slabs to float32", lbann_slabs, 3),
]
