"""One rank's share of an epoch: which samples come when. It is arithmetic, with no reading."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._native._order import even_permutation, key_of, permuted, random_below
from .numbering import Integers, groups_of, ramps
from .strategy import Rolling, Strategy


class Share(NamedTuple):
    """A run of the epoch's positions, and its division into batches."""

    start: int
    length: int
    batch_size: int
    steps: int

    @classmethod
    def of(cls, total: int, batch_size: int, drop_last: bool, rank: int, world_size: int) -> Share:
        least, extra = divmod(total, world_size)
        steps = least // batch_size if drop_last else -(-(least + (extra > 0)) // batch_size)
        return cls(rank * least + min(rank, extra), least + (rank < extra), batch_size, steps)

    def before(self, step: int) -> int:
        """How many samples the batches before this one have."""
        # A rank that is a sample short holds one back for the last step, if it can spare one.
        if step == self.steps - 1 and self.batch_size > 1:
            return min(step * self.batch_size, max(self.length - 1, 0))
        return min(step * self.batch_size, self.length)


class Keys(NamedTuple):
    """An epoch's seeds, one for each use."""

    order: int
    shares: int
    mixing: int
    crops: int

    @classmethod
    def of(cls, seed: int, epoch: int, rank: int) -> Keys:
        order, shares, mixing, crops = (key_of(seed, epoch, use) for use in range(4))
        return cls(order, shares, key_of(mixing, rank), crops)


def samples_at(strategy: Strategy, total: int, keys: Keys, start: int, stop: int) -> Integers:
    """Those at these positions of a sequential or a uniform epoch."""
    samples = np.arange(start, stop)
    if strategy.order == "uniform":
        samples = permuted(samples, np.full_like(samples, total), samples * 0, keys.order)
    return samples if strategy.chosen is None else strategy.chosen[samples]


def reads_in_order(
    strategy: Strategy, rolling: Rolling, keys: Keys, start: int, stop: int
) -> Iterator[Integers]:
    """The samples to read together, for a buffer that they leave as they came."""
    edges = rolling.edges
    while start < stop:
        end = min(start + rolling.read_samples, stop)
        if rolling.is_in_file_order:
            end = min(int(edges[edges.searchsorted(end)]), stop)
        yield samples_at(strategy, int(edges[-1]), keys, start, end)
        start = end


def laps_from(step: int, rolling: Rolling, share: Share) -> dict[int, int]:
    """The first step and the number of samples of each lap, from the lap that has this step.

    All of a lap's samples leave the buffer before any of the next's. So the order has no memory of
    earlier laps, and resuming need not replay them.
    """
    count = max(min(share.length // rolling.lap_samples, share.steps // 2), 1)
    steps = [lap * share.steps // count for lap in range(count)]
    steps = steps[bisect_right(steps, step) - 1 :]
    lengths = np.diff([*map(share.before, steps), share.length])
    return dict(zip(steps, lengths.tolist(), strict=True))


def reads_by_blocks(
    strategy: Strategy, rolling: Rolling, keys: Keys, share: Share, cuts: Integers
) -> Iterator[Integers]:
    """The samples to read together, for a buffer that mixes them.

    The rank goes round its blocks in turns. A block gives a random share of its samples in each
    turn, or in as many of the turns as its length calls for. The reads begin at the first of the
    positions in ``cuts``, and none crosses another.
    """
    starts, lengths = _own_blocks(rolling.edges, keys, share)
    shares = -(-lengths // rolling.share)
    turns = int(shares.max(initial=0))
    phases = random_below(np.broadcast_to(turns, starts.shape), starts, keys.shares)
    end = 0
    for turn in range(turns):
        given, due = ((shares * t + phases) // turns for t in (turn, turn + 1))
        firsts = lengths * given // shares
        counts = lengths * due // shares - firsts
        for run in groups_of(counts, rolling.read_samples):
            start, end = end, end + counts[run].sum()
            if end <= cuts[0]:
                continue
            places = ramps(counts[run]) + firsts[run].repeat(counts[run])
            origins = starts[run].repeat(counts[run])
            if turns > 1:
                places = permuted(places, lengths[run].repeat(counts[run]), origins, keys.shares)
            samples = origins + places
            samples = samples if strategy.chosen is None else strategy.chosen[samples]
            pieces = np.split(samples, cuts[(start < cuts) & (cuts < end)] - start)
            yield from pieces[1:] if start < cuts[0] else pieces


def _own_blocks(edges: Integers, keys: Keys, share: Share) -> tuple[Integers, Integers]:
    """The starts and lengths of a rank's blocks. The first and last may be parts of blocks."""
    order = even_permutation(len(edges) - 1, keys.order)
    lengths = np.diff(edges)[order]
    before = lengths.cumsum() - lengths
    low = np.clip(share.start - before, 0, lengths)
    high = np.clip(share.start + share.length - before, 0, lengths)
    is_own = high > low
    return (edges[order] + low)[is_own], (high - low)[is_own]
