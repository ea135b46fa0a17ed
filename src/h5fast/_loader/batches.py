"""Making batches of NumPy arrays: one from given samples, or all of a pass."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from .._errors import ShapeError
from .._native._arrays import number_kind
from .._native._gather import Boxes
from .._native._nodes import Node
from .._native._order import key_of
from .._read.shapes import shape_of
from .._types.casting import is_long_double
from .collating import Batch, Collator, Held
from .columns import Call, Column
from .field import Field
from .items import AttributeColumn, ItemColumn, selections_for, split_sel
from .memory import NewBlock, Pool
from .numbering import Integers, Located, Numbering
from .numbers import NumberColumn, is_box
from .order import Keys, Share, laps_from, reads_by_blocks, reads_in_order, samples_at
from .parts import Found
from .residents import Filling, Residents
from .rolling import RollingBuffer
from .sparse import SparseColumn
from .strategy import Strategy
from .threads import Jobs
from .transit import Transit

#: Samples are looked up this many at a time, or as many as have this much in the kept columns.
_GROUP_SAMPLES = 4096
_GROUP_BYTES = 16 << 20
#: It takes about this much under way to keep a network busy.
_FETCHED_AHEAD_BYTES = 64 << 20
#: Such batches take less time to copy than threads take to hand over the GIL, so one thread makes
#: many in a row.
_SMALL_BATCH_BYTES, _SMALL_BATCHES_AHEAD = 512 << 10, 16
#: Each batch asks whether the files of about this many of its samples have changed.
_VERIFIED_PARTS = 8


def column_of(key: str, field: Field, found: Found, numbering: Numbering, by_rows: bool) -> Column:
    nodes = found.nodes
    if field.attribute is not None:
        return AttributeColumn(key, field, nodes, numbering, found.values)
    if found.values:
        if not by_rows:
            raise ShapeError(f'{nodes[0].where}: field {key!r} is sparse, so needs samples="rows"')
        return SparseColumn(key, field, nodes, numbering, found.values)
    if not found.labels and all(map(_holds_numbers, nodes)) and split_sel(field)[1] is None:
        shapes = [shape_of(node)[by_rows:] for node in nodes]
        selections, kinds = selections_for(shapes, field.sel, nodes, key)
        if all(map(is_box, selections)):
            column = NumberColumn(key, field, nodes, numbering, by_rows, selections, kinds)
            if not is_long_double(column.dtype):
                return column
    return ItemColumn(key, field, nodes, numbering, by_rows, found.labels)


def _holds_numbers(node: Node) -> bool:
    return node.number_dtype is not None and number_kind(node.number_dtype) is not None


class Batcher:
    def __init__(
        self,
        columns: list[Column],
        strategy: Strategy,
        batch_size: int,
        index_key: str | None,
        new_block: NewBlock,
        threads: int,
    ) -> None:
        self.collators = [Collator(column, Pool(new_block)) for column in columns]
        keys = [key for collator in self.collators for key in collator.keys] + [index_key]
        for key in keys:
            if keys.count(key) > 1:
                raise ValueError(f"a batch would have two entries called {key!r}; rename a field")
        self._strategy, self._index_key, self._threads = strategy, index_key, threads
        self._numbering = columns[0].numbering
        self._residents = Residents(strategy)
        self._pool = Pool()  # for the rolling buffer, and the rows on their way to it
        buffered = strategy.buffered
        self._watched = [column.nodes for column in buffered if not column.is_remote]
        self._is_remote = any(column.is_remote for column in columns)
        #: How many batches to make at once. A rolling buffer serves one, and reads meanwhile.
        self.workers = 1 if strategy.rolling else min(threads, 2)
        sample_bytes = sum(max(c.sample_bytes, c.column.row_bytes) for c in self.collators)
        if not strategy.rolling and any(c.is_remote and c not in buffered for c in columns):
            ahead_bytes = min(_FETCHED_AHEAD_BYTES, strategy.spare_bytes)
            self.workers = int(np.clip(ahead_bytes // max(batch_size * sample_bytes, 1), 3, 16))
        #: How many batches may be made and not yet taken.
        self.ahead = self.workers + 1
        is_held = all(c in buffered or c.field.attribute is not None for c in columns)
        if is_held and batch_size * sample_bytes <= _SMALL_BATCH_BYTES:
            self.workers, self.ahead = 1, _SMALL_BATCHES_AHEAD

    def read(self, samples: Integers, keys: Keys) -> Batch:
        located, call = self._numbering.locate(samples), Call(self._threads)
        self._residents.require(located, call)
        return self._make(located, {}, keys, call)

    def jobs(self, total: int, share: Share, keys: Keys, first: int, poll: Any) -> Jobs:
        """A call that makes each batch of a pass, from the batch numbered ``first``."""
        source = self._rolling_jobs if self._strategy.rolling else self._plain_jobs
        return source(total, share, keys, first, Call(self._threads, poll))

    def _groups(
        self, total: int, share: Share, keys: Keys, first: int
    ) -> Iterator[tuple[Located, Integers]]:
        """What remains of a sequential or uniform pass: runs of batches, with their edges."""
        row_bytes = sum(column.row_bytes for column in self._strategy.resident)
        most = max(min(_GROUP_SAMPLES, _GROUP_BYTES // max(row_bytes, 1)) // share.batch_size, 1)
        end = first
        while (step := end) < share.steps:
            end = min(step + min(step - first + 1, most), share.steps)  # so the first waits least
            cuts = [share.before(each) for each in range(step, end + 1)]
            ends = share.start + cuts[0], share.start + cuts[-1]
            samples = samples_at(self._strategy, total, keys, *ends)
            yield self._numbering.locate(samples), np.subtract(cuts, cuts[0])

    def _plain_jobs(self, total: int, share: Share, keys: Keys, first: int, call: Call) -> Jobs:
        groups = partial(self._groups, total, share, keys, first)
        own_call = call._replace(threads=-(-call.threads // self.workers))
        with closing(Filling(self._residents, (each for each, _ in groups()), call)) as filling:
            for located, edges in groups():
                filling.wait_for(located)
                for run in map(slice, edges, edges[1:]):
                    batch = Located(*(each[run] for each in located))
                    yield partial(self._make, batch, {}, keys, own_call)

    def _rolling_jobs(self, total: int, share: Share, keys: Keys, first: int, call: Call) -> Jobs:
        strategy, plan = self._strategy, self._strategy.rolling
        assert plan is not None
        laps = laps_from(first, plan, share) if strategy.order == "blocks" else {}
        if laps:
            cuts = np.array([*map(share.before, laps)])
            reads = partial(reads_by_blocks, strategy, plan, keys, share, cuts)
        else:
            ends = (share.start + share.before(step) for step in (first, share.steps))
            reads = partial(reads_in_order, strategy, plan, keys, *ends)
        # Local rows that are kept are read as batches need them, so resuming reads no earlier one.
        early = map(self._numbering.locate, reads() if self._is_remote else ())
        with (
            closing(Filling(self._residents, early, call)) as filling,
            closing(Transit(strategy, self._pool, call)) as transit,
        ):
            buffer = RollingBuffer(plan, reads(), self._pool, transit)
            for step in range(min(laps, default=first), share.steps):
                call.stop_if_unwanted()
                if step in laps:
                    buffer.start_lap(laps[step], key_of(keys.mixing, step))
                if step == first:
                    buffer.start_reading()
                samples, slots = buffer.draw(share.before(step + 1) - share.before(step))
                if step < first:
                    continue
                located = self._numbering.locate(samples)
                filling.wait_for(located)
                held = {
                    each.column.key: buffer.held(each.column, located, slots, each.offsets)
                    for each in self.collators
                    if each.column in plan.columns
                }
                yield partial(self._make, located, held, keys, call)

    def _make(self, located: Located, rolled: dict[str, Held], keys: Keys, call: Call) -> Batch:
        crop_key = None if self._strategy.order == "sequential" else keys.crops
        batch: Batch = {}
        boxes, targets = Boxes(), []
        # Rows that are in memory already would otherwise hide a change to their file.
        step = len(located.parts) // _VERIFIED_PARTS + 1
        parts = set(located.parts[::step].tolist())
        for file in {nodes.files[part] for nodes in self._watched for part in parts}:
            file.verify()
        for collator in self.collators:
            column = collator.column
            held = rolled.get(column.key)
            if isinstance(column, AttributeColumn):
                held = Held(column.store, located.parts[:, None])
            elif resident := self._residents.by_key.get(column.key):
                held = Held(resident.store, self._numbering.window(located, collator.offsets))
            arrays, target = collator.start(located, held, crop_key, boxes, call)
            batch |= arrays
            targets.append(target)
        boxes.run(call.threads, call.poll if self._is_remote else None)
        for collator, target in zip(self.collators, targets, strict=True):
            collator.finish(batch, target)
        if self._index_key is not None:
            batch[self._index_key] = located.samples.copy()
        return batch
