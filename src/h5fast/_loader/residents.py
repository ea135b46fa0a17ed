"""The columns that are kept in memory once they have been read.

A column's rows are divided into *blocks* of whole chunks. Blocks that lie together in a file, of
whichever columns and parts, make up a *stretch*, which is read as one when a sample first needs it.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from itertools import pairwise

import numpy as np

from .._native._gather import Boxes
from .._turns import Turns
from .columns import Call, Column
from .memory import Pool
from .numbering import Integers, Located, intervals_of, ramps
from .numbers import NumberColumn
from .strategy import Strategy
from .threads import Readers, wait_for
from .transit import Transit, even_runs

_BLOCK_BYTES = 256 << 10
#: For local files, and for remote ones.
_STRETCH_BYTES = 256 << 10, 4 << 20
#: Planning stays only this far ahead of reading, so that it stops when a read fails.
_MOST_PIECES_DUE = 8


class Resident:
    """A column with a slot for every row."""

    #: The stretch that each block is in.
    stretches: Integers

    def __init__(self, column: Column) -> None:
        self.column = column
        self._edges = column.edges(max(_BLOCK_BYTES // max(column.row_bytes, 1), column.best_rows))
        #: Of each block.
        self.lengths = np.diff(self._edges)
        self.store = column.new_store(column.numbering.row_count, Pool())

    def places(self, chosen: Integers | None) -> Integers:
        """What to sort the blocks by: first, that an epoch has no use for one, and then its file,
        and the address of its dataset's header, which is near the data."""
        nodes, numbering = self.column.nodes, self.column.numbering
        is_unused = np.full(len(self.lengths), chosen is not None)
        for samples in () if chosen is None else np.array_split(chosen, len(chosen) // 2**16 + 1):
            if not is_unused.any():
                break
            is_unused[self.blocks_of(numbering.locate(samples))] = False
        files = np.cumsum([0, *(a.name != b.name for a, b in pairwise(nodes.files))])
        parts = intervals_of(numbering.row_starts, self._edges[:-1])
        return np.stack([is_unused, files[parts], nodes.addresses()[parts]])

    def blocks_of(self, located: Located) -> Integers:
        """Between a window's ends, every row counts as needed."""
        ends = self.column.numbering.window(located, self.column.reach)
        firsts, lasts = intervals_of(self._edges, ends.ravel()).reshape(-1, 2).T
        blocks: Integers = firsts.repeat(lasts - firsts + 1) + ramps(lasts - firsts + 1)
        return blocks

    def rows_in(self, stretches: Integers) -> Integers:
        blocks = np.isin(self.stretches, stretches)
        lengths = self.lengths[blocks]
        return ramps(lengths) + self._edges[:-1][blocks].repeat(lengths)


class Residents:
    """All the columns that are kept. Passes share them, and one at a time reads what is missing."""

    def __init__(self, strategy: Strategy) -> None:
        self.by_key = {column.key: Resident(column) for column in strategy.resident}
        self._all, self._strategy, self._turns = list(self.by_key.values()), strategy, Turns()
        #: For each stretch.
        self._is_missing = np.ones(_number_stretches(self._all, strategy.chosen), bool)
        self.is_whole = not self._all

    def lack(self, located: Located) -> bool:
        return not self.is_whole and bool(self._is_missing[self._stretches_of(located)].any())

    def require(self, located: Located, call: Call) -> None:
        if self.lack(located):
            self.fill([located], call)

    def fill(
        self, groups: Iterable[Located], call: Call, announce: Callable[[], None] = lambda: None
    ) -> None:
        """Read what these groups of samples need, the earliest first, and announce each piece."""
        due: deque[Future[None]] = deque()
        with self._turns.lock, closing(Transit(self._strategy, Pool(), call)) as transit:
            for stretches in self._pieces(groups, transit, call):
                due.append(transit.start(partial(self._read, stretches, announce)))
                if len(due) == _MOST_PIECES_DUE:
                    wait_for([due.popleft()])
            wait_for(due)
            self.is_whole = not self._is_missing.any()

    def _stretches_of(self, located: Located) -> Integers:
        return np.concatenate([each.stretches[each.blocks_of(located)] for each in self._all])

    def _pieces(
        self, groups: Iterable[Located], transit: Transit, call: Call
    ) -> Iterator[Integers]:
        is_unasked, costs = self._is_missing.copy(), np.zeros(len(self._is_missing))
        for each in self._all:
            np.add.at(costs, each.stretches, transit.cost(each.column, each.lengths, each.lengths))
        wanted = np.empty(0, np.int64)
        for number, located in enumerate(groups):
            call.stop_if_unwanted()
            needed = self._stretches_of(located)
            wanted = np.union1d(wanted, needed[is_unasked[needed]])
            is_unasked[wanted] = False
            if not is_unasked.any():
                break
            # Small reads are slow, so later groups wait for enough to fill a piece.
            if not number or costs[wanted].sum() >= 1:
                yield from (wanted[run] for run in even_runs(costs[wanted]))
                wanted = wanted[:0]
        yield from (wanted[run] for run in even_runs(costs[wanted]))

    def _read(self, stretches: Integers, announce: Callable[[], None], call: Call) -> None:
        boxes = Boxes()  # one plan, in which neighbours share their requests
        for each in self._all:
            if not len(rows := each.rows_in(stretches)):
                continue
            if isinstance(each.column, NumberColumn):
                each.column.add_rows(boxes, each.store, rows, rows)
            else:
                each.column.load(each.store, rows, rows, call)
        boxes.run(call.threads, call.poll)
        self._is_missing[stretches] = False
        announce()


def _number_stretches(residents: list[Resident], chosen: Integers | None) -> int:
    """Tell each which stretches its blocks are in, and return how many there are."""
    if not residents:
        return 0
    stretch_bytes = _STRETCH_BYTES[any(each.column.is_remote for each in residents)]
    places = np.hstack([each.places(chosen) for each in residents])
    order = np.lexsort(places[::-1])
    sizes = np.concatenate([each.lengths * each.column.row_bytes for each in residents])[order]
    numbers = np.empty_like(order)
    # What a subset leaves out is never read with the rest: it may have been left out as damaged.
    rough = (sizes.cumsum() - sizes) // stretch_bytes + places[0, order]
    numbers[order] = np.unique(rough, return_inverse=True)[1]
    ends = np.cumsum([len(each.lengths) for each in residents])
    for each, own in zip(residents, np.split(numbers, ends[:-1]), strict=True):
        each.stretches = own
    return int(numbers.max()) + 1


class Filling:
    """Fills the residents for one pass, on a thread, so that batches are served meanwhile."""

    def __init__(self, residents: Residents, groups: Iterable[Located], call: Call) -> None:
        self._residents, self._call = residents, call
        self._news = news = threading.Event()
        self._reader = Readers(1)
        self.close = self._reader.close
        if not residents.is_whole:
            self._filled = self._reader.submit(partial(residents.fill, groups, call, news.set))
            self._filled.add_done_callback(lambda _: news.set())

    def wait_for(self, located: Located) -> None:
        """A failure is raised for the first samples that it deprives."""
        while self._residents.lack(located):
            if self._filled.done():
                self._filled.result()
                self._residents.require(located, self._call)
            else:
                self._news.wait()
                self._news.clear()
