"""Choosing where each column's rows wait, and how well the order can be mixed.

The order follows from this choice, so it rests only on the data's layout and the arguments. A
change to any constant here changes orders, and so needs a new format of state.
"""

from __future__ import annotations

from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from .columns import Column
from .numbering import Integers, Numbering, subdivide

DEFAULT_BUFFER_BYTES = 2**30
#: Mixing this many blocks trains about as well as a uniform shuffle, even on sorted data.
MIXED_BLOCKS = 256
#: Short requests are so slow that a small buffer mixes as few as this, which costs under a point.
_FEWEST_REMOTE_BLOCKS = 128
#: A sample with less than this is quicker to take from memory than from a file.
_WORTH_A_READ_BYTES = 4 << 10
_WORTH_A_REQUEST_BYTES = 1 << 20
#: Smaller chunks are joined into blocks of these sizes, where the buffer holds plenty.
_LEAST_BLOCK_BYTES, _LEAST_REMOTE_BLOCK_BYTES = 64 << 10, 4 << 20
#: In order, a larger buffer would only delay the first batch.
_IN_ORDER_BYTES = 64 << 20
#: A block also reads the rows that its last windows reach, so it is made this many times as long.
_WINDOWS_PER_BLOCK = 8
#: The buffer is refilled in this many reads, in order and when mixing, so that serving goes on.
_READS_PER_BUFFER = 8, 16
_MOST_READ_SAMPLES, _MOST_REMOTE_READ_BYTES = 2**17, 24 << 20
#: For local files, and for remote ones.
_READS_AT_ONCE = 2, 5
#: Resuming replays the order of up to twice this many samples, or of two buffers.
_LEAST_LAP_SAMPLES = 2**22
#: With fewer blocks than this, each read takes a share of every one.
_FEW_BLOCKS = 32
#: The bookkeeping for each slot, and for each sample of a read.
_SLOT_BYTES, _PLANNING_BYTES = 36, 128
#: At least this part of the buffer is set aside for rows on their way to their slots: from
#: local files, and from remote ones.
_TRANSIT_PART = 16, 8
_MOST_SLOTS = 2**31 - 1
_MEASURED_BLOCKS = 4096


class Rolling(NamedTuple):
    """How samples pass through the rolling buffer."""

    columns: list[Column]
    #: True if the samples come as they lie in the files, so that reads should end where blocks do.
    is_in_file_order: bool
    #: The offsets of the first and last row that a sample needs.
    reach: Integers
    slots: int
    #: Where the blocks start among the epoch's samples, and the end.
    edges: Integers
    #: A block with more samples than this enters in several shares.
    share: int
    #: About how many samples are read at once, and how many such reads run at once.
    read_samples: int
    reads: int
    #: How often a chunk is decoded in an epoch, on average.
    decodes: float
    #: The most that one read takes from chunks that are decoded together.
    indivisible_bytes: int

    @property
    def lap_samples(self) -> int:
        return max(self.slots, _LEAST_LAP_SAMPLES)


class Strategy(NamedTuple):
    order: Literal["sequential", "uniform", "blocks"]
    #: The columns that are kept whole, once read. Any that neither stay nor roll are read by batch.
    resident: list[Column]
    rolling: Rolling | None
    #: The samples of an epoch, unless that is all of them. Sorted, if the order is by blocks.
    chosen: Integers | None
    #: What the rows that are kept, and the slots, leave of the buffer.
    spare_bytes: int

    @property
    def buffered(self) -> list[Column]:
        return self.resident + (self.rolling.columns if self.rolling else [])


class Job(NamedTuple):
    """The arguments that bear on the order."""

    batch_size: int
    shuffle: bool | str
    buffer_bytes: int
    world_size: int
    subset: Integers | None


def total_bytes(column: Column) -> int:
    return column.row_bytes * column.numbering.row_count


def _width(column: Column) -> int:
    return len(column.offsets)


def is_costly(column: Column) -> bool:
    """True if reading samples one by one would repeat work, or wait for a server over each."""
    has_window = _width(column) > 1
    if column.is_remote and (has_window or column.row_bytes < _WORTH_A_REQUEST_BYTES // 4):
        return True
    return bool(column.grains.max() > (0 if has_window else 1))


def _is_small(column: Column) -> bool:
    return column.row_bytes * _width(column) < _WORTH_A_READ_BYTES


def choose(columns: list[Column], numbering: Numbering, by_rows: bool, job: Job) -> Strategy:
    count = numbering.sample_count if job.subset is None else len(job.subset)
    batch_size = min(job.batch_size, count)
    whole = [column for column in columns if column.field.crop is None]
    batch_bytes = batch_size * sum(column.row_bytes * _width(column) for column in whole)
    _check_buffer(job, min(batch_bytes, DEFAULT_BUFFER_BYTES), columns)
    plain_order: Any = "uniform" if job.shuffle else "sequential"
    # One part says little about the size of another's objects.
    columns = sorted((c for c in columns if by_rows or not c.dtype.hasobject), key=total_bytes)
    costly = [column for column in columns if is_costly(column)]
    small = [column for column in columns if column not in costly and _is_small(column)]
    if not by_rows or sum(map(total_bytes, costly)) <= job.buffer_bytes:
        # Keeping these saves decoding or fetching them again in each epoch.
        others = [c for c in columns if c not in costly + small and (c.grains.any() or c.is_remote)]
        resident = _fitting(costly + small + others, job.buffer_bytes)
        spare_bytes = job.buffer_bytes - sum(map(total_bytes, resident))
        return Strategy(plain_order, resident, None, job.subset, spare_bytes)

    # A label's chunks are long, and would be decoded again for every block of images.
    buffered = sorted(costly + small, key=total_bytes)
    resident = _fitting(buffered, job.buffer_bytes // 8)
    budget = job.buffer_bytes - sum(map(total_bytes, resident))
    order: Any = "blocks" if job.shuffle is True else plain_order
    chosen = np.sort(job.subset) if order == "blocks" and job.subset is not None else job.subset
    rest = buffered[len(resident) :]
    leader = next(column for column in reversed(rest) if column in costly)
    rolled = [column for column in rest if _rolls_with(leader, column)]
    is_jumbled = order == "sequential" and chosen is not None and (np.diff(chosen) < 0).any()
    rolling = _plan_rolling(rolled, budget, "uniform" if is_jumbled else order, chosen, count, job)
    slot_bytes = sum(column.row_bytes for column in rolled) + _SLOT_BYTES
    return Strategy(order, resident, rolling, chosen, budget - rolling.slots * slot_bytes)


def _rolls_with(leader: Column, column: Column) -> bool:
    """Columns share their slots, so a long window of actions would hold as many frames of video."""
    is_longer = column.reach[0] < leader.reach[0] or column.reach[1] > leader.reach[1]
    sample_bytes = column.row_bytes * (int(column.grains.max()) + _width(column))
    is_slight = not is_costly(column) or (sample_bytes < leader.row_bytes and not column.is_remote)
    return not (is_longer and is_slight)


def _fitting(columns: list[Column], budget: int) -> list[Column]:
    """As many of the first as fit."""
    totals = np.cumsum([float(total_bytes(column)) for column in columns])
    return columns[: np.count_nonzero(totals <= budget)]


def _check_buffer(job: Job, needed: int, columns: list[Column]) -> None:
    if job.buffer_bytes < needed:
        largest = max(columns, key=lambda column: column.row_bytes)
        raise ValueError(
            f"{largest.where()}: buffer_bytes={job.buffer_bytes} is too small for one batch of "
            f"{job.batch_size}, which needs {needed}; raise it, or lower batch_size"
        )


def _plan_rolling(
    columns: list[Column], budget: int, order: str, chosen: Integers | None, count: int, job: Job
) -> Rolling:
    offsets = np.concatenate([column.reach for column in columns])
    reach = np.array([offsets.min(), offsets.max()])
    span = int(reach[1] - reach[0])
    row_bytes = max(sum(column.row_bytes for column in columns), 1)
    longest = max(int(column.grains.max()) for column in columns)
    is_remote = any(column.is_remote for column in columns)
    batch_slots = min(job.batch_size, count) * (span + 1)
    _check_buffer(job, batch_slots * row_bytes, columns)
    indivisible = max(map(_indivisible_bytes, columns))
    if order != "sequential":  # the buffer then has only its share of a chunk's rows
        indivisible = min(indivisible, indivisible * budget * job.world_size // (count * row_bytes))
    indivisible = min(indivisible, budget // 2)
    budget -= max(budget // _TRANSIT_PART[is_remote], indivisible)

    def slots_with(overhead: int) -> int:
        return max(min(budget // (row_bytes + overhead), _MOST_SLOTS), batch_slots)

    slots = slots_with(_SLOT_BYTES)
    if order == "sequential":
        slots = min(slots, max(_IN_ORDER_BYTES // row_bytes, 4 * longest, 2 * batch_slots))
    # A block that is a little too long for its place in the mix is not worth decoding twice.
    share = max(slots * 4 // 3 // MIXED_BLOCKS if order == "blocks" else slots // 2, 1)
    block_rows = max(
        _WINDOWS_PER_BLOCK * span,
        min(_LEAST_BLOCK_BYTES // row_bytes, share // 16),
        *(column.best_rows for column in columns),
    )
    if is_remote:
        request_rows = _WORTH_A_REQUEST_BYTES // row_bytes
        share = max(share, min(round(slots / _FEWEST_REMOTE_BLOCKS), request_rows))
        ample_rows = min(_LEAST_REMOTE_BLOCK_BYTES // row_bytes, slots // MIXED_BLOCKS)
        block_rows = max(block_rows, request_rows, ample_rows)
    ascending = chosen if chosen is None or order == "blocks" else np.sort(chosen)
    candidates = [_blocks(c, min(block_rows, share), reach[0], ascending) for c in columns]
    if span or order != "blocks":  # windows overlap, so a share of them is a run of the block
        candidates = [subdivide(edges, share) for edges in candidates]
    decodes_for = partial(_count_decodes, columns, reach, ascending)
    edges = min(candidates, key=partial(decodes_for, share))

    read_samples = min(slots // _READS_PER_BUFFER[order == "blocks"], _MOST_READ_SAMPLES)
    if is_remote:
        read_samples = min(read_samples, _MOST_REMOTE_READ_BYTES // row_bytes)
    own_blocks = -(-(len(edges) - 1) // job.world_size)
    is_scattered = order == "blocks" and not span
    if is_scattered and -(-count // job.world_size) <= slots:
        share = slots
    elif order == "uniform" or (is_scattered and own_blocks < _FEW_BLOCKS):
        # Each read decodes nearly every chunk, so it had better fill all the buffer.
        slots = slots_with(_SLOT_BYTES + _PLANNING_BYTES)
        read_samples = max(slots - batch_slots, slots // 2) // (span + 1)
        share = max(read_samples // own_blocks, 1) if is_scattered else share
    elif is_scattered:
        share = max(share, slots // own_blocks)
    read_samples = max(read_samples, 1)
    decodes, density = decodes_for(share, edges), count / columns[0].numbering.sample_count
    if order == "uniform":
        decodes = min(count / read_samples, (longest + span) * density)
    elif chosen is not None:  # the rows that a subset skips are decoded, but not again
        decodes = max(decodes / decodes_for(count, edges), decodes * density)
    reads = _READS_AT_ONCE[is_remote]
    sizes = slots, edges, share, read_samples, reads
    return Rolling(columns, order == "sequential", reach, *sizes, max(decodes, 1.0), indivisible)


def _indivisible_bytes(column: Column) -> int:
    """The rows that are decoded together, if they are held on their way to their slots."""
    return column.is_staged * column.row_bytes * max(int(column.grains.max()), column.best_rows)


def _blocks(leader: Column, rows: int, first_offset: int, chosen: Integers | None) -> Integers:
    """The edges, among the epoch's samples, of blocks whose windows start where chunks do."""
    numbering = leader.numbering
    own_rows = np.maximum(leader.edges(rows) - first_offset, 0)
    edges = np.concatenate([numbering.samples_from(own_rows), numbering.sample_starts])
    if chosen is not None:
        edges = chosen.searchsorted(edges)
    edges.sort(kind="stable")
    return edges[np.diff(edges, prepend=-1) > 0]


def _count_decodes(
    columns: list[Column], reach: Integers, chosen: Integers | None, share: int, edges: Integers
) -> float:
    """The bytes decoded for each byte in the blocks, from some of those blocks."""
    numbering = columns[0].numbering
    step = -(-(len(edges) - 1) // _MEASURED_BLOCKS)
    firsts, lasts = edges[:-1:step], edges[1::step] - 1
    shares = (lasts - firsts) // share + 1
    if chosen is not None:
        firsts, lasts = chosen[firsts], chosen[lasts]
    first, last = numbering.locate(firsts), numbering.locate(lasts)
    starts = numbering.window(first, reach[:1])[:, 0]
    stops = numbering.window(last, reach[1:])[:, 0] + 1
    decoded = sum(c.row_bytes * float(c.decoded_rows(starts, stops) @ shares) for c in columns)
    return decoded / max(sum(c.row_bytes for c in columns) * float((lasts + 1 - firsts).sum()), 1)
