"""Saying how a Loader orders and reads its samples, and what would help."""

from __future__ import annotations

import math

from .._inspect.listing import format_size
from .columns import Column
from .strategy import MIXED_BLOCKS, Job, Strategy, is_costly, total_bytes


class LoaderExplanation(str):
    """Text for people, with its facts as attributes."""

    #: "sequential", "uniform" or "blocks".
    order: str
    #: A rank's blocks, and how many the buffer mixes at once. 0 unless the order is by blocks.
    blocks: int
    mixed_blocks: int
    #: How often a chunk is decoded in an epoch, on average.
    decodes: float
    #: The most that the buffer holds.
    buffer_bytes: int
    #: How each field is read: "kept" in memory, through the "rolling" buffer, or "direct".
    fields: dict[str, str]
    #: The most rows that a chunk should have, or None if the chunks are no hindrance.
    chunk_rows: int | None
    advice: list[str]

    def __repr__(self) -> str:
        return str(self)


_WAYS = {
    "kept": "read once, and kept in memory",
    "rolling": "read through the rolling buffer",
    "direct": "read straight into each batch",
}


def explain(
    columns: list[Column], strategy: Strategy, job: Job, samples: int, steps: int
) -> LoaderExplanation:
    plan = strategy.rolling
    ways = {column.key: "direct" for column in columns}
    ways |= {c.key: "kept" for c in columns if c in strategy.resident or c.field.attribute}
    ways |= {column.key: "rolling" for column in (plan.columns if plan else ())}
    buffer_bytes = sum(map(total_bytes, strategy.resident))
    blocks = mixed = 0
    decodes, chunk_rows, advice = 1.0, None, []
    order = "a uniform shuffle" if job.shuffle else "sequential"
    if plan:
        row_bytes = sum(column.row_bytes for column in plan.columns)
        buffer_bytes += plan.slots * row_bytes
        decodes = plan.decodes
    if plan and strategy.order == "blocks":
        blocks = math.ceil((len(plan.edges) - 1) / job.world_size)
        length = samples / (len(plan.edges) - 1)
        entering = length / math.ceil(length / plan.share)
        mixed = min(blocks, max(int(plan.slots / (entering + plan.reach[1] - plan.reach[0])), 1))
        taken = "whole" if entering == length else f"{entering:,.0f} samples of each"
        order = (
            f"{blocks:,} blocks of about {length:,.0f} samples, in random order; the buffer mixes "
            f"{mixed:,} at a time, {taken}"
        )
    if plan and decodes >= 1.5:
        needed = sum(total_bytes(c) for c in columns if c in plan.columns + strategy.resident)
        advice.append(f"buffer_bytes={needed} would hold everything, and decode it only once")
        widest = max(len(column.offsets) for column in plan.columns)
        most = 1 if strategy.order == "uniform" else max(plan.slots // MIXED_BLOCKS, 1)
        longest = max(int(c.grains.max()) for c in plan.columns if is_costly(c))
        if longest > most >= widest and strategy.order != "sequential":
            chunk_rows = most
            advice.append(
                f"chunks of at most {most:,} rows, not {longest:,}, would suit this buffer"
            )
        if strategy.order == "uniform":
            advice.append("shuffle=True would mix blocks, and so decode far less")

    parts = len(columns[0].nodes)
    lines = [
        f"{samples:,} samples in {parts:,} part{'s' * (parts > 1)}; {steps:,} batches an epoch",
        f"Order: {order}",
        *(f"Field {key!r}: {_WAYS[way]}" for key, way in ways.items()),
        f"Buffer: {format_size(buffer_bytes)} of {format_size(job.buffer_bytes)}",
    ]
    if any(column.grains.any() for column in columns if not column.field.attribute):
        often = f"about {decodes:.1f} times an epoch" if decodes >= 1.05 else "once"
        lines.append(f"Each chunk is decoded {often}")
    text = LoaderExplanation("\n".join(lines + [f"To do better: {each}" for each in advice]))
    text.order, text.blocks, text.mixed_blocks = strategy.order, blocks, mixed
    text.decodes, text.buffer_bytes, text.fields = decodes, buffer_bytes, ways
    text.chunk_rows, text.advice = chunk_rows, advice
    return text
