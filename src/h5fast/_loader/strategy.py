"""Choosing where each column's rows wait, and how well the order can be mixed.

The order follows from this choice, so it rests only on the data's layout and the arguments. A change
to any constant here changes orders, and so needs a new format of state.
"""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from .columns import Column
from .field import offsets_of
from .numbering import Integers, Numbering, subdivide

DEFAULT_BUFFER_BYTES = 2**30
#: Mixing this many blocks trains about as well as a uniform shuffle, even on sorted data.
MIXED_BLOCKS = 256
#: A sample with less than this is quicker to take from memory than from a file.
_WORTH_A_READ_BYTES = 4 << 10
_WORTH_A_REQUEST_BYTES = 1 << 20
#: Smaller chunks are joined into blocks of this size, where the buffer holds plenty.
_LEAST_BLOCK_BYTES = 64 << 10
#: In order, a larger buffer would only delay the first batch.
_IN_ORDER_BYTES = 64 << 20
#: The buffer is refilled in about this many reads, so that reading and serving overlap.
_READS_PER_BUFFER = 32
_MOST_READ_SAMPLES = 2**17
#: With fewer blocks than this, each read takes a share of every one.
_FEW_BLOCKS = 32
_SLOT_OVERHEAD_BYTES = 32
_MEASURED_BLOCKS = 4096


class Rolling(NamedTuple):
    """How samples pass through the rolling buffer."""

    columns: list[Column]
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


class Strategy(NamedTuple):
    order: Literal["sequential", "uniform", "blocks"]
    #: The columns that are kept whole, once read. Any that neither stay nor roll are read by batch.
    resident: list[Column]
    rolling: Rolling | None
    #: The samples of an epoch, unless that is all of them. Sorted, if the order is by blocks.
    chosen: Integers | None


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
    return len(offsets_of(column.field.window))


def is_costly(column: Column) -> bool:
    """True if reading samples one by one would repeat work, or wait for a server over each."""
    has_window = _width(column) > 1
    if column.is_remote and (has_window or column.row_bytes < _WORTH_A_REQUEST_BYTES):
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
    if not by_rows or not count:
        return Strategy(plain_order, [], None, job.subset)

    columns = sorted(columns, key=total_bytes)
    costly = [column for column in columns if is_costly(column)]
    small = [column for column in columns if column not in costly and _is_small(column)]
    if sum(map(total_bytes, costly)) <= job.buffer_bytes:
        decoded = [c for c in columns if c not in costly + small and c.grains.any()]
        resident = _fitting(costly + small + decoded, job.buffer_bytes)
        return Strategy(plain_order, resident, None, job.subset)

    # A label's chunks are long, and would be decoded again for every block of images.
    buffered = sorted(costly + small, key=total_bytes)
    resident = _fitting(buffered, job.buffer_bytes // 8)
    budget = job.buffer_bytes - sum(map(total_bytes, resident))
    order = "blocks" if job.shuffle is True else plain_order
    chosen = np.sort(job.subset) if order == "blocks" and job.subset is not None else job.subset
    rolling = _plan_rolling(buffered[len(resident) :], budget, order, chosen, count, job)
    return Strategy(order, resident, rolling, chosen)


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
    offsets = np.concatenate([offsets_of(column.field.window) for column in columns])
    reach = np.array([offsets.min(), offsets.max()])
    span = int(reach[1] - reach[0])
    row_bytes = max(sum(column.row_bytes for column in columns), 1)
    is_remote = any(column.is_remote for column in columns)
    fewest_slots = min(job.batch_size, count) * (span + 1)
    _check_buffer(job, fewest_slots * row_bytes, columns)
    slots = budget // (row_bytes + _SLOT_OVERHEAD_BYTES)
    if order == "sequential":
        longest = max(int(column.grains.max()) for column in columns)
        slots = min(slots, max(_IN_ORDER_BYTES // row_bytes, 4 * longest, 2 * fewest_slots))
    slots = max(min(slots, 2**31 - 1), fewest_slots)

    # The rows that a block may have, and that it had better have.
    most = max(slots // (MIXED_BLOCKS if order == "blocks" else 8), 1)
    wanted = max(4 * span, *(column.best_rows for column in columns))
    if is_remote:
        wanted = max(wanted, _WORTH_A_REQUEST_BYTES // row_bytes)
    wanted = min(max(wanted, min(_LEAST_BLOCK_BYTES // row_bytes, most // 16)), most)
    # A block that is a little too long is not worth decoding twice.
    share = most * 4 // 3 if order == "blocks" else max(slots // 2, 1)

    def blocks_of(leader: Column) -> Integers:
        numbering = leader.numbering
        starts = np.maximum(leader.edges(wanted) - reach[0], 0)
        edges = np.concatenate([numbering.samples_from(starts), numbering.sample_starts])
        if chosen is not None:  # in any other order than the file's, blocks are only sizes
            edges = np.sort(chosen).searchsorted(edges)
        edges.sort(kind="stable")
        edges = edges[np.diff(edges, prepend=-1) > 0]
        # Windows overlap, so their shares are runs of a block rather than a scattering.
        return subdivide(edges, share) if span or order != "blocks" else edges

    def decodes_for(edges: Integers, share: int) -> float:
        return _count_decodes(columns, reach, edges, share, chosen)

    edges = min(map(blocks_of, columns), key=lambda edges: decodes_for(edges, share))
    read_samples = max(slots // (_READS_PER_BUFFER if order == "blocks" else 8), 1)
    own_blocks = -(-(len(edges) - 1) // job.world_size)
    if order == "blocks" and not span and own_blocks < _FEW_BLOCKS:
        share, read_samples = max(slots // 2 // own_blocks, 1), max(slots // 2, 1)
    elif order == "blocks" and not span and own_blocks < MIXED_BLOCKS:
        share = max(share, slots // own_blocks)
    if order == "blocks" and -(-count // job.world_size) <= slots and not span:
        share = slots
    decodes = decodes_for(edges, share)
    if order == "uniform":  # each read decodes the chunks of all its samples once
        read_samples = max(slots // 2 // (span + 1), 1)
        decodes = min(decodes * count / read_samples, max(c.grains.mean() for c in columns) + span)
    else:
        read_samples = min(read_samples, max(_MOST_READ_SAMPLES, min(own_blocks, _FEW_BLOCKS)))
    reads = 6 if is_remote else 2
    return Rolling(columns, reach, slots, edges, share, read_samples, reads, max(decodes, 1.0))


def _count_decodes(
    columns: list[Column], reach: Integers, edges: Integers, share: int, chosen: Integers | None
) -> float:
    """The bytes decoded for each byte in the blocks, from some of those blocks."""
    numbering = columns[0].numbering
    step = -(-(len(edges) - 1) // _MEASURED_BLOCKS)
    firsts, lasts = edges[:-1:step], edges[1::step] - 1
    shares = (lasts - firsts) // share + 1
    if chosen is not None:
        firsts, lasts = np.sort(chosen)[[firsts, lasts]]
    first, last = numbering.locate(firsts), numbering.locate(lasts)
    starts = numbering.window(first, reach[:1])[:, 0]
    stops = numbering.window(last, reach[1:])[:, 0] + 1
    decoded = sum(c.row_bytes * float(c.decoded_rows(starts, stops) @ shares) for c in columns)
    return decoded / max(sum(c.row_bytes for c in columns) * float((lasts + 1 - firsts).sum()), 1)
