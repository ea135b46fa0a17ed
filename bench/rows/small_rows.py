"""Random rows of 256 bytes from an uncompressed table, as in an embedding look-up.

`rows` needs io_uring, which Docker's defaults forbid. `rows-each` makes two system calls a row, the
read and the check that the file has not changed, where the reference loop makes one.
"""

from __future__ import annotations

import mmap
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import h5py
import numpy as np

from ..case import (
    BY_HAND,
    H5FAST,
    H5PY,
    HIDEFIX,
    PYFIVE,
    PYTABLES,
    REFERENCE,
    Array,
    Case,
    Read,
    Row,
    aligned_empty,
    identical,
)
from ..data import Data, seeded
from ..native import reference
from . import peers

WIDTH = 64
CALLS = 5


class RandomRows:
    """The rows to read. They change before each read, so none is in the processor's cache."""

    def __init__(self, data: Data, most: int = 4096) -> None:
        self._table = data.weights((data.scaled(512 << 10), WIDTH))
        self._rng = seeded("rows")
        self.path = data.hdf5("table", {"x": self._table})
        with h5py.File(self.path) as file:
            self._offset = file["x"].id.get_offset()
        count = min(most, data.scaled(4096))
        self.out = aligned_empty((count, WIDTH), self._table.dtype)
        # The same unsorted rows in three forms, each of which is changed in place.
        self.indices = np.empty(count, np.int64)
        self.numbers: list[int] = []
        self.pieces = np.array(
            [(0, 0, row.nbytes, 0, row.ctypes.data) for row in self.out], np.int64
        )
        self.advance()

    def advance(self) -> None:
        self.indices[:] = self._rng.choice(len(self._table), len(self.indices), replace=False)
        self.numbers[:] = self.indices.tolist()
        self.pieces[:, 1] = self._offset + self.indices * self.out[0].nbytes

    def check(self, rows: Array) -> bool:
        return identical(rows, self._table[self.indices])


def by_index_array(mapped: bool, data: Data, threads: int) -> Case:
    draw = RandomRows(data)
    path, indices, out, pieces = draw.path, draw.indices, draw.out, draw.pieces
    case = Case([path], draw.check, threads, [out], calls=CALLS, advance=draw.advance)

    @case.spelling(H5FAST, "ds[indices]")
    def _(stack: ExitStack) -> Read:
        dataset = peers.open_h5fast(stack, path, mmap=mapped)
        return lambda: dataset[indices]

    def in_order(dataset: Any) -> Read:
        def read() -> Array:
            order = np.argsort(indices)
            out[order] = dataset[indices[order]]
            return out

        return read

    def one_by_one(dataset: Any) -> Read:
        def read() -> Array:
            for place, index in enumerate(indices.tolist()):
                out[place] = dataset[index]
            return out

        return read

    @case.spelling(H5PY, "read it all, then NumPy")
    def _(stack: ExitStack) -> Read:
        dataset = peers.open_h5py(stack, path)
        whole = case.scratch(dataset.shape, dataset.dtype)
        return lambda: dataset.read_direct(whole) or whole.take(indices, 0, out, "clip")

    case.spelling(H5PY, "ds[sorted indices]")(lambda s: in_order(peers.open_h5py(s, path)))
    case.spelling(H5PY, "ds[i] for each")(lambda s: one_by_one(peers.open_h5py(s, path)))
    case.spelling(PYTABLES, "node[i] for each")(
        lambda stack: one_by_one(peers.open_pytables(stack, path).root.x)
    )
    case.unable[HIDEFIX] = "takes no index array"

    @case.spelling(PYFIVE, "ds[indices], which maps the file")
    def _(stack: ExitStack) -> Read:
        dataset = peers.open_pyfive(stack, path)["x"]
        return lambda: dataset[indices]

    bare = reference.Loop(case, data)
    if not mapped:
        case.spelling(BY_HAND, "ds[sorted indices], no sieve buffer")(
            lambda stack: in_order(peers.open_h5py_unsieved(stack, path)["x"])
        )
        bare.add("pread", pieces, claim=64)
        return case

    @case.spelling(BY_HAND, "numpy.memmap at get_offset()")
    def _(stack: ExitStack) -> Read:
        dataset = peers.open_h5py(stack, path)
        table = np.memmap(path, dataset.dtype, "r", dataset.id.get_offset(), dataset.shape)
        held = [np.asarray(table)]
        stack.callback(held.clear)
        return lambda: held[0].take(indices, 0, out, "clip")

    def copy_from_mapping(workers: int, stack: ExitStack) -> Read:
        descriptor = peers.open_descriptor(stack, path)
        mapping = stack.enter_context(mmap.mmap(descriptor, 0, prot=mmap.PROT_READ))
        address = np.frombuffer(mapping, np.uint8).ctypes.data
        return lambda: bare.run(pieces, claim=64, threads=workers, mapping=address) and out

    for workers in sorted({1, threads}) if bare.available else ():
        case.spelling(REFERENCE, f"memcpy, threads={workers}")(partial(copy_from_mapping, workers))
    return case


def one_call_each(data: Data, threads: int) -> Case:
    draw = RandomRows(data)
    path, numbers = draw.path, draw.numbers
    case = Case(
        [path], lambda rows: draw.check(np.array(rows)), threads, [draw.out], advance=draw.advance
    )

    def add(contender: str, label: str, open_dataset: Callable[[ExitStack], Any]) -> None:
        @case.spelling(contender, label)
        def _(stack: ExitStack) -> Read:
            dataset = open_dataset(stack)
            return lambda: [dataset[i] for i in numbers]

    add(H5FAST, "ds[i]", lambda stack: peers.open_h5fast(stack, path))
    add(H5PY, "ds[i]", lambda stack: peers.open_h5py(stack, path))
    add(BY_HAND, "ds[i], no sieve buffer", lambda s: peers.open_h5py_unsieved(s, path)["x"])
    add(PYFIVE, "ds[i], which maps the file", lambda stack: peers.open_pyfive(stack, path)["x"])
    add(PYTABLES, "node[i]", lambda stack: peers.open_pytables(stack, path).root.x)

    case.unable[HIDEFIX] = "takes as long for one contiguous row as for them all"
    reference.Loop(case, data).add("pread, one thread", draw.pieces, threads=1)
    return case


ROWS = [
    Row("rows", "4,096 random rows, by index array", partial(by_index_array, False), 4),
    Row("rows-mmap", "4,096 random rows, mmap=True", partial(by_index_array, True), 20),
    Row("rows-each", "4,096 random rows, ds[i] each", one_call_each, 5),
]
