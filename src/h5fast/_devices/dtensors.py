"""Which part of a DTensor this rank holds, worked out without communication."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Iterator
from typing import Any

from .._boxes import Box
from .tensors import UnwritableError


def is_dtensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ()))


def local_tensor(tensor: Any) -> Any:
    """A DTensor's shard, or any other tensor itself."""
    if not is_dtensor(tensor):
        return tensor
    with sys.modules["torch"].no_grad():
        return tensor.to_local()


def local_boxes(dtensor: Any) -> list[tuple[Box, Box]]:
    """Each block of this rank's shard: where it lies in the whole tensor, and in the shard.

    There is one, unless an axis is sharded twice, as by FSDP2 over tensor parallelism.
    """
    runs = _runs_by_axis(dtensor)
    if runs is None:
        return []
    expected = tuple(sum(map(len, axis)) for axis in runs)
    found = tuple(local_tensor(dtensor).shape)
    if found != expected and (math.prod(found) or math.prod(expected)):
        raise UnwritableError(
            f"its placements give this rank a shard of shape {expected}, but it has {found}",
            "shard it as torch.chunk does, and give from_local() the whole tensor's shape",
        )
    blocks = itertools.product(*map(_with_places, runs))
    return [(tuple(run for run, _ in block), tuple(at for _, at in block)) for block in blocks]


def _runs_by_axis(dtensor: Any) -> list[list[range]] | None:
    """The positions that this rank has along each axis. None if it is not in the mesh."""
    for placement in dtensor.placements:
        is_shard = type(placement).__name__ in ("Shard", "_StridedShard")
        if not is_shard and not placement.is_replicate():
            raise UnwritableError(
                f"it is placed as {placement!r}, so no rank holds its values",
                "redistribute() it to Shard or Replicate first",
            )
    mesh = dtensor.device_mesh
    coordinate = mesh.get_coordinate()
    if coordinate is None:
        return None
    runs = [[range(length)] for length in dtensor.shape]
    for placement, ranks, rank in zip(dtensor.placements, mesh.shape, coordinate, strict=True):
        if not placement.is_replicate():
            # A strided shard takes its share of each of the pieces that a later placement makes.
            pieces = getattr(placement, "split_factor", 1)
            runs[placement.dim] = [
                run
                for piece in range(pieces)
                for run in _chunk(_chunk(runs[placement.dim], pieces, piece), ranks, rank)
            ]
    return runs


def _chunk(runs: list[range], count: int, index: int) -> list[range]:
    """As torch.chunk cuts: equal sizes, rounded up, so that the last are short or empty."""
    size = -(-sum(map(len, runs)) // count)
    start, stop = index * size, (index + 1) * size
    kept = (
        run[max(start - at.start, 0) : max(stop - at.start, 0)] for run, at in _with_places(runs)
    )
    return [run for run in kept if run]


def _with_places(runs: list[range]) -> Iterator[tuple[range, range]]:
    """Each run, with its place when they are laid end to end."""
    start = 0
    for run in runs:
        yield run, range(start, start + len(run))
        start += len(run)
