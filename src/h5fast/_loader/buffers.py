"""Where rows wait for their batches: kept whole, or passing through a rolling buffer."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from .._native._order import Mixer
from .._turns import Turns
from .collating import Held
from .columns import Call, Column
from .memory import Pool
from .numbering import Integers, Located, groups_of, intervals_of, ramps
from .numbers import NumberColumn
from .strategy import Rolling
from .threads import Task, run_all

#: Rows are read in pieces of about this size, to bound the memory on their way to their slots.
_PIECE_BYTES = 32 << 20
_MOST_PIECE_ROWS = 2**19
#: Raw bytes do not wait to be decoded, and a longer piece is fetched in longer requests.
_RAW_REMOTE_PIECE_BYTES = 96 << 20
#: A column that is kept is read in blocks of this size, or of one chunk.
_BLOCK_BYTES = 256 << 10
#: Reads of remote columns overlap, so that none leaves the network idle as it starts and ends.
_REMOTE_READS = 4


def _piece_rows(column: Column) -> int:
    is_raw = isinstance(column, NumberColumn) and not column.grains.any()
    nbytes = _RAW_REMOTE_PIECE_BYTES if is_raw and column.is_remote else _PIECE_BYTES
    rows = min(nbytes // max(column.row_bytes, 1), _MOST_PIECE_ROWS)
    return max(rows, 4 * int(column.grains.max()), 1)


def _runs(count: int, step: int) -> Iterator[slice]:
    return (slice(start, start + step) for start in range(0, count, step))


def _reads_at_once(columns: list[Column]) -> int:
    return _REMOTE_READS if any(column.is_remote for column in columns) else 1


class Resident:
    """A column with a slot for every row. Only the blocks that are asked for are read."""

    def __init__(self, column: Column) -> None:
        self.column = column
        self._edges = column.edges(max(_BLOCK_BYTES // max(column.row_bytes, 1), column.best_rows))
        #: For each block.
        self.is_missing = np.ones(len(self._edges) - 1, bool)
        self.store = column.new_store(column.numbering.row_count, Pool())

    def blocks_of(self, rows: Integers) -> Integers:
        return intervals_of(self._edges, rows.ravel())

    def reads(self, blocks: Integers, call: Call) -> list[Callable[[], None]]:
        """Calls that between them read those of the blocks that are missing."""
        blocks = np.unique(blocks[self.is_missing[blocks]])
        lengths = self._edges[blocks + 1] - self._edges[blocks]
        runs = groups_of(lengths, _piece_rows(self.column))
        return [partial(self._read, blocks[run], lengths[run], call) for run in runs]

    def _read(self, blocks: Integers, lengths: Integers, call: Call) -> None:
        call.stop_if_unwanted()
        rows = ramps(lengths) + self._edges[blocks].repeat(lengths)
        self.column.load(self.store, rows, rows, call)
        self.is_missing[blocks] = False


class Residents:
    """All the columns that are kept, which are read together."""

    def __init__(self, columns: list[Column]) -> None:
        self.by_key = {column.key: Resident(column) for column in columns}
        self._unfinished = list(self.by_key.values())
        self._at_once = _reads_at_once(columns)
        self._turns = Turns()

    def require(self, groups: Iterable[Located], call: Call) -> None:
        """Read what these samples need."""
        if not self._unfinished:
            return
        with self._turns.lock:
            unasked = {each: each.is_missing.copy() for each in self._unfinished}
            for located in groups:
                for each, flags in unasked.items():
                    column = each.column
                    # Between a window's ends, every row counts as needed.
                    ends = column.numbering.window(located, column.reach)
                    firsts, lasts = each.blocks_of(ends).reshape(-1, 2).T
                    flags[firsts.repeat(lasts - firsts + 1) + ramps(lasts - firsts + 1)] = False
                if not any(flags.any() for flags in unasked.values()):
                    break
            wanted = (each.reads(np.flatnonzero(~flags), call) for each, flags in unasked.items())
            run_all(chain.from_iterable(wanted), self._at_once)
            self._unfinished = [each for each in unasked if each.is_missing.any()]


class RollingBuffer:
    """One pass's buffer. Samples enter a read at a time, and leave a batch at a time.

    A read runs on a thread of its own, and its samples become ready a fixed number of reads later.
    So timing never bears on the order, and the reading can be left out to skip batches.
    """

    def __init__(self, plan: Rolling, reads: Iterator[Integers], pool: Pool, call: Call) -> None:
        self._plan, self._reads, self._pool, self._call = plan, reads, pool, call
        self._numbering = plan.columns[0].numbering
        self._mixer, self._width = Mixer(plan.slots), int(np.ptp(plan.reach)) + 1
        self.start_lap = self._mixer.start_lap
        self._stores: dict[str, Any] = {}
        self._under_way: deque[tuple[int, Task | None]] = deque()
        self._prepare(next(reads, None))

    def start_reading(self) -> None:
        """Until now, batches were only skipped. Read the rows that are still to come."""
        plan = self._plan
        self._stores = {c.key: c.new_store(plan.slots, self._pool) for c in plan.columns}
        self._load(*self._mixer.held())

    def draw(self, count: int) -> tuple[Integers, Integers]:
        """The next batch's samples and their slots, which are good until the next call."""
        mixer = self._mixer
        while self._next is not None:
            room = min(mixer.free, self._plan.slots - mixer.waiting)
            if self._costs[-1] <= room:
                self._admit(len(self._costs))
            elif mixer.waiting < count:  # the buffer is too small to wait for a whole read
                self._admit(int(self._costs.searchsorted(room, "right")))
            else:
                break
        while mixer.ready < count or (self._under_way and self._next is None):
            self._release()
        return mixer.draw(count, self._width)

    def held(self, column: Column, located: Located, slots: Integers, offsets: Integers) -> Held:
        if slots.shape[1] > 1 or len(offsets) > 1:
            first = self._numbering.window(located, self._plan.reach[:1])
            slots = np.take_along_axis(slots, self._numbering.window(located, offsets) - first, 1)
        return Held(self._stores[column.key], slots)

    def close(self) -> None:
        for _, task in self._under_way:
            if task is not None:
                task.join()

    def _prepare(self, samples: Integers | None) -> None:
        """Work out which rows the next read needs. Neighbours share those that they both need."""
        self._next = None
        if samples is None:
            return
        starts, lasts = self._numbering.window(self._numbering.locate(samples), self._plan.reach).T
        stops = lasts + 1
        fresh = stops - starts
        shares = (starts[:-1] <= starts[1:]) & (starts[1:] < stops[:-1]) & (stops[:-1] <= stops[1:])
        fresh[1:] = np.where(shares, np.diff(stops), fresh[1:])
        self._next = samples, starts, stops, fresh
        self._costs = np.maximum(fresh, 1).cumsum()
        if not len(samples):
            self._prepare(next(self._reads, None))

    def _admit(self, count: int) -> None:
        assert self._next is not None
        rows, slots = self._mixer.admit(*(each[:count] for each in self._next))
        self._under_way.append((count, Task(self._load, rows, slots) if self._stores else None))
        rest = self._next[0][count:]
        self._prepare(rest if len(rest) else next(self._reads, None))
        if len(self._under_way) > self._plan.reads:
            self._release()

    def _release(self) -> None:
        count, task = self._under_way.popleft()
        if task is not None:
            task.wait()
        self._mixer.release(count)

    def _load(self, rows: Integers, slots: Integers) -> None:
        order = rows.argsort(kind="stable")
        rows, slots = rows[order], slots[order]
        pieces = (
            partial(each.load, self._stores[each.key], slots[run], rows[run], self._call)
            for each in self._plan.columns
            for run in _runs(len(rows), _piece_rows(each))
        )
        run_all(pieces, _reads_at_once(self._plan.columns))
