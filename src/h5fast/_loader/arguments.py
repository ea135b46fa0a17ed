"""Checks on the arguments that all loaders share."""

from __future__ import annotations

import operator
from typing import Any


def at_least(least: int, name: str, value: Any) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    return number


def refuse_set(name: str, value: object) -> None:
    if isinstance(value, set | frozenset):
        raise TypeError(f"a set's order differs from one process to the next; pass sorted({name})")


def rank_in_world(rank: Any, world_size: Any) -> tuple[int, int]:
    rank, world_size = at_least(0, "rank", rank), at_least(1, "world_size", world_size)
    if rank >= world_size:
        raise ValueError(f"rank must be below world_size ({world_size}), not {rank}")
    return rank, world_size
