"""Taking rows from one Caffe data file: straight into the batch, or from what was read ahead."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._loader.memory import Pool
from .._native._caffe import Gather
from .._native._files import FileHandle
from .._native._nodes import Node, check_limit
from .._native._selection import Selection
from .._read.shapes import shape_of
from .._read.transfer import Transfer
from .._types.casting import source_dtype
from ._arguments import LayoutCasting

_MOST_AHEAD_BYTES = 512 << 20
_WORTH_A_CALL_BYTES = 4 << 10  # a system call costs about as much as copying this

Rows = range | NDArray[np.int64]
Arrays = dict[str, NDArray[Any]]
_Sources = dict[str, tuple[Node, Rows, NDArray[Any] | None]]


class DataFile:
    """An open data file, whose datasets have been checked."""

    def __init__(
        self, path: str, file: FileHandle, datasets: dict[str, Node], run: int, pool: Pool
    ) -> None:
        """`run` is how many rows we would have to read ahead to save one system call."""
        self.path = path
        self.close = file.close
        self._datasets = datasets
        self._pool = pool
        self.length = shape_of(next(iter(datasets.values())))[0]
        self._budget = min(_MOST_AHEAD_BYTES, file.max_bytes // 4)
        self._ahead = [name for name, node in datasets.items() if _is_better_ahead(node, run)]
        self._whole: Arrays = {}
        #: False if the engine has no kernels for one of the types, such as long double.
        self.can_gather = all(node.number_dtype is not None for node in datasets.values())

    def gather(self, rows: Rows, start: int, stop: int, casting: LayoutCasting) -> Gather:
        """What serves `rows[start:stop]`, and as many of the rows that follow as it can."""
        row_bytes = sum(_row_bytes(self._datasets[name]) for name in self._ahead)
        if self.length * row_bytes <= self._budget:
            ahead = self._whole = self._whole or self._read_ahead(range(self.length))
            wanted = ahead_rows = rows[start:]
        else:
            wanted = rows[start : max(stop, start + self._budget // row_bytes)]
            ahead, ahead_rows = self._read_ahead(wanted), range(len(wanted))
        sources: _Sources = {
            name: (node, ahead_rows, ahead[name]) if name in ahead else (node, wanted, None)
            for name, node in self._datasets.items()
        }
        return Gather(sources, start, start + len(wanted), saturate=casting == "unsafe")

    def read_rows(self, rows: Rows, batch: Arrays, place: int, casting: LayoutCasting) -> None:
        """Fill `batch` from row `place` on. Slower than a gather, but for any type of number."""
        key = slice(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows
        transfer = Transfer(casting)
        for name, node in self._datasets.items():
            target = batch[name][place : place + len(rows)]
            transfer.add(node, Selection(shape_of(node), key, node), target)
        transfer.run()

    def _read_ahead(self, rows: Rows) -> Arrays:
        nodes = {name: self._datasets[name] for name in self._ahead}
        ahead: Arrays = {}
        for name, node in nodes.items():
            check_limit(node, len(rows) * _row_bytes(node) + sum(a.nbytes for a in ahead.values()))
            ahead[name] = self._pool.take((len(rows), *shape_of(node)[1:]), source_dtype(node))
        sources: _Sources = {name: (node, rows, None) for name, node in nodes.items()}
        Gather(sources, 0, len(rows)).read(0, len(rows), ahead, 0)
        return ahead


def _row_bytes(dataset: Node) -> int:
    return math.prod(shape_of(dataset)[1:]) * source_dtype(dataset).itemsize


def _is_better_ahead(dataset: Node, run: int) -> bool:
    """Else each batch would decode whole chunks again, or make a call for a few bytes."""
    if dataset.filters or dataset.slow_reason or dataset.is_remote or dataset.storage == "virtual":
        return True
    if run == 1 and dataset.is_cold():  # storage gives every row far sooner in order than shuffled
        return True
    rows, *row_shape = dataset.chunks or shape_of(dataset)
    return min(run, rows) * math.prod(row_shape) * dataset.item_size < _WORTH_A_CALL_BYTES
