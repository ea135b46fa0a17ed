"""Taking rows from one Caffe data file: straight into the batch, or from what was read ahead."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._engine import Node, Plan, Selection, allocate
from .._reading.casting import source_dtype
from .._reading.shapes import shape_of

_MOST_HELD_BYTES = 512 << 20
_WORTH_A_CALL_BYTES = 4 << 10  # a system call costs about as much as copying this

Rows = range | NDArray[np.int64]
Arrays = dict[str, NDArray[Any]]


class DataFile:
    """An open data file, whose datasets have been checked."""

    def __init__(
        self,
        path: str,
        datasets: dict[str, Node],
        stack: ExitStack,
        *,
        threads: int,
        run: int,
        max_bytes: int,
    ) -> None:
        """`run` is how many rows we would have to read ahead to save one system call."""
        self.path = path
        self.close = stack.close
        self._datasets = datasets
        self._shapes = {name: shape_of(dataset) for name, dataset in datasets.items()}
        self.length = next(iter(self._shapes.values()))[0]
        self._threads = threads
        self._budget = min(_MOST_HELD_BYTES, max_bytes // 4)
        self._ahead = [name for name, node in datasets.items() if _is_better_ahead(node, run)]
        self._direct = [name for name in datasets if name not in self._ahead]
        self._held: Arrays = {}
        self._held_for: dict[str, np.dtype[Any]] = {}
        # None if whole datasets are held. Else (rows, start, stop): they hold rows[start:stop].
        self._window: tuple[Rows, int, int] | None = None

    def read(self, rows: Rows, start: int, stop: int, outs: Arrays) -> None:
        """Write `rows[start:stop]` of each dataset to its `out`."""
        wanted = rows[start:stop]
        if self._direct:
            self._gather(self._direct, wanted, outs)
        if not self._holds(rows, start, stop, outs):
            self._read_ahead(rows, start, stop, outs)
        if self._window is not None:
            wanted = range(start - self._window[1], stop - self._window[1])
        for name, held in self._held.items():
            out = outs[name]
            if isinstance(wanted, range):
                out[...] = held[wanted.start : wanted.stop : wanted.step]
            elif out.dtype == held.dtype:
                held.take(wanted, 0, out, "clip")  # the default mode copies twice
            else:
                out[...] = held.take(wanted, 0)

    def _holds(self, rows: Rows, start: int, stop: int, outs: Arrays) -> bool:
        for name in self._ahead:
            if name not in self._held or outs[name].dtype != self._held_for[name]:
                return False
        window = self._window
        return window is None or (window[0] is rows and window[1] <= start and stop <= window[2])

    def _read_ahead(self, rows: Rows, start: int, stop: int, outs: Arrays) -> None:
        self._held = {}
        self._held_for = {name: outs[name].dtype for name in self._ahead}
        kinds = {
            name: (self._shapes[name][1:], _holding_dtype(self._datasets[name], dtype))
            for name, dtype in self._held_for.items()
        }
        row_bytes = sum(math.prod(shape) * dtype.itemsize for shape, dtype in kinds.values())
        wanted: Rows = range(self.length)
        self._window = None
        if self.length * row_bytes > self._budget:
            stop = max(stop, min(len(rows), start + self._budget // row_bytes))
            self._window, wanted = (rows, start, stop), rows[start:stop]
        held = {
            name: allocate((len(wanted), *shape), dtype) for name, (shape, dtype) in kinds.items()
        }
        self._gather(held, wanted, held)
        self._held = held

    def _gather(self, names: Iterable[str], rows: Rows, outs: Arrays) -> None:
        key = slice(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows
        plan = Plan()
        for name in names:
            selection = Selection(self._shapes[name], key)
            plan.add(self._datasets[name], selection, outs[name], None, True)
        plan.run(self._threads)


def _is_better_ahead(dataset: Node, run: int) -> bool:
    """Else each batch would decode whole chunks again, or make a system call for a few bytes."""
    if dataset.filters or dataset.slow_reason:
        return True
    if run == 1 and dataset.is_cold():  # storage gives every row far sooner in order than shuffled
        return True
    rows, *row_shape = dataset.chunks or shape_of(dataset)
    return min(run, rows) * math.prod(row_shape) * dataset.item_size < _WORTH_A_CALL_BYTES


def _holding_dtype(dataset: Node, target: np.dtype[Any]) -> np.dtype[Any]:
    """Pixels wait in their own narrow type: NumPy widens them exactly, a batch at a time."""
    own = source_dtype(dataset)
    exact = own.kind in "iu" and own.itemsize <= 2 and target in (np.float32, np.float64)
    return own if exact else target
