"""Bringing rows from their files to their slots, in pieces that bound the memory on the way.

Nothing here bears on the order.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .columns import Call, Column, runs_of
from .memory import Arena, Pool
from .numbering import Integers, groups_of, intervals_of
from .strategy import Strategy
from .threads import Readers

#: For local files, and for remote ones: the pieces that are read at once, so that neither the cores
#: nor the network idle as one ends. And what they may hold between them, if the buffer has less.
_READERS = 2, 5
_LEAST_BYTES = 10 << 20, 40 << 20
#: A longer piece is no quicker, and delays the batches that wait for it.
_MOST_PIECE_BYTES = 32 << 20
#: The indices that a read works out for each row.
_INDEX_BYTES = 64


class Transit:
    """It has threads, so it must be closed."""

    def __init__(self, strategy: Strategy, pool: Pool, call: Call) -> None:
        plan = strategy.rolling
        is_remote = any(column.is_remote for column in strategy.buffered)
        allowed = max(strategy.spare_bytes, _LEAST_BYTES[is_remote])
        indivisible = plan.indivisible_bytes if plan else 0
        readers = int(np.clip(allowed // max(indivisible, 1), 1, _READERS[is_remote]))
        self._piece_bytes = min(allowed // readers, _MOST_PIECE_BYTES)
        self._pool, self._call, self._readers = pool, call, Readers(readers)
        self.close = self._readers.close

    def cost(self, column: Column, rows: Any, decoded_rows: Any) -> Any:
        """How many pieces' worth of memory it takes to read so many rows.

        Remote bytes also wait to be decoded, and are taken to be no smaller than they then will be.
        """
        fetched = decoded_rows * float(column.is_remote * column.stored_bytes)
        return (rows * float(column.staged_bytes + _INDEX_BYTES) + fetched) / self._piece_bytes

    def pieces(self, column: Column, rows: Integers) -> list[slice]:
        """Runs of these rising rows. None ends within a chunk, which two would then decode."""
        if not len(rows):
            return []
        if not column.is_remote and self.cost(column, len(rows), 0) <= 1:
            return [slice(None)]
        row_starts = column.numbering.row_starts
        parts = intervals_of(row_starts, rows)
        together = np.maximum(column.grains, column.best_rows)[parts]
        edges = runs_of(rows - (rows - row_starts[parts]) % together, step=0)
        decoded_rows = column.decoded_rows(rows[edges[:-1]], rows[edges[1:] - 1] + 1)
        costs = self.cost(column, np.diff(edges), decoded_rows)
        return [slice(edges[run.start], edges[run.stop]) for run in even_runs(costs)]

    def start(self, read_piece: Callable[[Call], None]) -> Future[None]:
        return self._readers.submit(partial(self._read, read_piece))

    def _read(self, read_piece: Callable[[Call], None]) -> None:
        self._call.stop_if_unwanted()
        read_piece(Call(self._call.threads, self._poll, Arena(self._pool, self._piece_bytes)))

    def _poll(self, *progress: int) -> None:
        self._readers.stop_if_closed()
        self._call.stop_if_unwanted()


def even_runs(costs: NDArray[np.float64]) -> Iterator[slice]:
    """As few runs of about the same cost as keep that below 1."""
    total = float(costs.sum())
    return groups_of(costs, total / math.ceil(total) if total else 1)
