"""The buffer through which rows pass, when they are too many to keep."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any

import numpy as np

from .._native._order import Mixer
from .collating import Held
from .columns import Column
from .memory import Pool
from .numbering import Integers, Located
from .strategy import Rolling
from .threads import wait_for
from .transit import Transit


class RollingBuffer:
    """One pass's buffer. Samples enter a read at a time, and leave a batch at a time.

    A read runs on other threads, and its samples become ready a fixed number of reads later.
    So timing never bears on the order, and the reading can be left out to skip batches.
    """

    def __init__(
        self, plan: Rolling, reads: Iterator[Integers], pool: Pool, transit: Transit
    ) -> None:
        self._plan, self._reads, self._pool, self._transit = plan, reads, pool, transit
        self._numbering = plan.columns[0].numbering
        self._mixer, self._width = Mixer(plan.slots), int(np.ptp(plan.reach)) + 1
        self.start_lap = self._mixer.start_lap
        self._stores: dict[str, Any] = {}
        self._under_way: deque[tuple[int, list[Future[None]]]] = deque()
        self._prepare(next(reads, None))

    def start_reading(self) -> None:
        """Until now, batches were only skipped. Read the rows that are still to come."""
        plan = self._plan
        self._stores = {c.key: c.new_store(plan.slots, self._pool) for c in plan.columns}
        rows, slots = self._mixer.held()
        order, step = rows.argsort(), plan.read_samples * self._width
        for run in np.split(order, range(step, len(order), step)):  # as planning takes memory too
            wait_for(self._load(rows[run], slots[run]))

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
        self._under_way.append((count, self._load(rows, slots) if self._stores else []))
        rest = self._next[0][count:]
        self._prepare(rest if len(rest) else next(self._reads, None))
        if len(self._under_way) > self._plan.reads:
            self._release()

    def _release(self) -> None:
        count, pieces = self._under_way.popleft()
        wait_for(pieces)
        self._mixer.release(count)

    def _load(self, rows: Integers, slots: Integers) -> list[Future[None]]:
        order = rows.argsort()
        rows, slots = rows[order], slots[order]
        return [
            self._transit.start(
                partial(column.load, self._stores[column.key], slots[run], rows[run])
            )
            for column in self._plan.columns
            for run in self._transit.pieces(column, rows)
        ]
