"""Caffe's HDF5 data layer: an endless stream of rows from a list of files."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .._errors import ShapeError, printable, some
from .._h5py.file import File
from .._loader.arguments import at_least, rank_in_world
from .._loader.memory import Pool
from .._native._arrays import allocate
from .._native._caffe import Gather
from .._native._nodes import Node, check_limit
from .._native._order import permutation
from .._open.options import label_of
from .._open.urls import at_one_commit
from .._read.shapes import shape_of
from .._read.targets import Target, as_target, written
from .._turns import Turns
from .._types.casting import as_dtype, check_cast, is_long_double, source_dtype
from ._arguments import LayoutCasting, check_layout_casting
from ._caffe_rows import Arrays, DataFile, Rows
from ._file_lists import StrPath, absolute_paths, read_list_file
from ._objects import class_fault, require

_LAYOUT = "a Caffe data file (a dataset for each name, with a row for each example)"

_NO_ROWS = Gather({}, 0, 0)


class _Visit(NamedTuple):
    """One pass of the stream through one file."""

    number: int  # of the visits before it
    end: int  # how many rows the stream has had, over all ranks, when it ends
    path: str
    rows: Rows  # this rank's, in the order in which they are served


class Batches:
    """An endless iterator of `{name: array}`, as Caffe's HDF5Data layer fills its tops.

    `files` is a list file or a sequence of paths. Rows run through each file in turn and wrap
    round, so every batch is full. `shuffle` permutes the files on each pass, and the rows within
    each. Rank r of `world_size` takes rows r, r + world_size, ... of that one stream: give every
    rank the same `seed`, and their shares are disjoint. A value that does not fit an integer
    type is an error, unless `casting="unsafe"` lets it saturate.
    """

    __module__ = "h5fast.layouts.caffe"

    def __init__(
        self,
        files: StrPath | Iterable[StrPath],
        names: str | Iterable[str],
        batch_size: int,
        *,
        dtype: DTypeLike = "float32",
        casting: LayoutCasting = None,
        shuffle: bool = False,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        **options: Any,
    ) -> None:
        self._names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
        if not self._names:
            raise ValueError("names is empty; name at least one dataset, such as 'data'")
        self._batch_size = at_least(1, "batch_size", batch_size)
        check_layout_casting(casting)
        self._dtype, self._casting = as_dtype(dtype), casting
        self._shuffle = shuffle
        self._seed = at_least(0, "seed", seed)
        self._rank, self._world_size = rank_in_world(rank, world_size)
        self._options = options
        listed = isinstance(files, str | os.PathLike)
        paths = read_list_file(files, options) if listed else absolute_paths(files)  # type: ignore[arg-type]
        self._paths = at_one_commit(paths, options)
        self._file_order = (-1, self._paths)  # of the latest pass

        self._first_shapes: dict[str, tuple[int, ...]] = {}
        self._first_path = ""
        self._file: DataFile | None = None
        self._gather = _NO_ROWS  # of the current visit
        self._pool = Pool()  # for the rows that are read ahead, file after file
        self._closed = False
        self._turns = Turns()
        self._visit, self._served = self._start_visit(0, 0), 0
        self._shapes = {
            name: (self._batch_size, *shape[1:]) for name, shape in self._first_shapes.items()
        }

    def __iter__(self) -> Batches:
        return self

    def __next__(self) -> Arrays:
        batch = {name: allocate(shape, self._dtype) for name, shape in self._shapes.items()}
        self.next_into(batch)
        return batch

    def next_into(self, buffers: Mapping[str, Any]) -> Mapping[str, Any]:
        """Write the next batch into `buffers`, an `out` for each name, and return them.

        Each has the batch's shape, and any numeric type.
        """
        with self._turns.lock:
            if self._gather.read_usual(self._served, self._batch_size, buffers, self._dtype):
                self._served += self._batch_size
                return buffers
        if not isinstance(buffers, Mapping) or buffers.keys() != self._shapes.keys():
            raise _wrong_buffers(buffers, self._names)
        targets = {name: self._checked_buffer(name, buffers[name]) for name in self._names}
        # Rows are gathered on the host, so a device or a DTensor gets a copy of the batch.
        batch = {
            name: target if isinstance(target, np.ndarray) else allocate(target.shape, target.dtype)
            for name, target in targets.items()
        }
        with self._turns.lock:
            self._fill(batch)
        for name, target in targets.items():
            if target is not batch[name]:
                target[...] = batch[name]
        for out in buffers.values():
            written(out)
        return buffers

    def close(self) -> None:
        """Close the current file and free the rows that were read ahead."""
        with self._turns.lock:
            self._closed, self._gather = True, _NO_ROWS
            self._leave_file()
            self._pool.clear()

    def __enter__(self) -> Batches:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _checked_buffer(self, name: str, out: Any) -> Target:
        where, shape = printable(f"{label_of(self._visit.path)}: /{name}"), self._shapes[name]
        target = as_target(out, where)
        if target.shape != shape:
            raise ShapeError(
                f"{where}: a batch has shape {shape}, but its buffer has {target.shape}"
            )
        check_cast(where, self._dtype, target.dtype, "unsafe")
        return target

    def _fill(self, batch: Arrays) -> None:
        if self._closed:
            raise ValueError("these Batches are closed")
        visit, served, filled = self._visit, self._served, 0
        gather, self._gather = self._gather, _NO_ROWS  # so that only `gather` holds its rows
        dtypes = (self._dtype, *(out.dtype for out in batch.values()))
        needs_long_double = any(map(is_long_double, dtypes))
        while filled < self._batch_size:
            count = min(self._batch_size - filled, len(visit.rows) - served)
            if count == 0:
                gather = _NO_ROWS
                visit, served = self._start_visit(visit.number + 1, visit.end), 0
                continue
            file = self._enter_file(visit.path)
            if not file.can_gather or needs_long_double:
                file.read_rows(visit.rows[served : served + count], batch, filled, self._casting)
            else:
                if not gather.covers(served, count):
                    gather = _NO_ROWS  # lets go of its memory, for the next to use
                    gather = file.gather(visit.rows, served, served + count, self._casting)
                gather.read(served, count, batch, filled)
            served += count
            filled += count
        # Only now, so that an error skips no rows.
        self._visit, self._served, self._gather = visit, served, gather

    def _start_visit(self, number: int, start: int) -> _Visit:
        passes, position = divmod(number, len(self._paths))
        if self._shuffle and self._file_order[0] != passes:
            order = permutation(len(self._paths), self._seed, 0, passes)
            self._file_order = (passes, [self._paths[i] for i in order.tolist()])
        path = self._file_order[1][position]
        length = self._enter_file(path).length
        share = slice((self._rank - start) % self._world_size, None, self._world_size)
        rows: Rows = range(length)[share]
        if self._shuffle:
            rows = np.ascontiguousarray(permutation(length, self._seed, 1, number)[share])
        return _Visit(number, start + length, path, rows)

    def _enter_file(self, path: str) -> DataFile:
        if self._file is None or self._file.path != path:
            self._leave_file()
            source = File(path, **self._options)
            try:
                file, root = source._file, source._node
                datasets = {n: require(file, root, n, "dataset", _LAYOUT)[1] for n in self._names}
                self._check(path, datasets)
                in_order = not self._shuffle and self._world_size == 1
                run = self._batch_size if in_order else self._world_size
                self._file = DataFile(path, file, datasets, run, self._pool)
            except BaseException:
                source.close()
                raise
        return self._file

    def _leave_file(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    def _check(self, path: str, datasets: dict[str, Node]) -> None:
        leader = datasets[self._names[0]]
        batch_bytes = 0
        for name, dataset in datasets.items():
            shape = shape_of(dataset)
            first = self._first_shapes.get(name, shape)
            if shape[:1] in ((), (0,)):
                raise ShapeError(f"{dataset.where}: expected at least one row, found shape {shape}")
            if shape[0] != shape_of(leader)[0]:
                raise ShapeError(
                    f"{dataset.where}: shape {shape} has not as many rows as {leader.where}, "
                    f"of shape {leader.shape}"
                )
            if shape[1:] != first[1:]:
                raise ShapeError(
                    f"{dataset.where}: shape {shape} does not match {first} in the first file, "
                    f"{label_of(self._first_path)!r}; only the number of rows may differ"
                )
            if fault := class_fault(dataset):
                raise fault
            check_cast(dataset, source_dtype(dataset), self._dtype, "unsafe")
            batch_bytes += self._batch_size * math.prod(shape[1:]) * self._dtype.itemsize
            check_limit(dataset, max(batch_bytes, 8 * shape[0] if self._shuffle else 0))
        if not self._first_shapes:
            self._first_shapes = {name: shape_of(dataset) for name, dataset in datasets.items()}
            self._first_path = path


def _wrong_buffers(buffers: Any, names: list[str]) -> Exception:
    if isinstance(buffers, Mapping):
        return KeyError(f"expected buffers for {some(names)}, got {list(buffers)}")
    return TypeError(f"buffers must map names to arrays, not be a {type(buffers).__name__}")
