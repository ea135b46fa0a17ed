"""A selection as it is typed on the command line. It is parsed, and never evaluated."""

from __future__ import annotations

import argparse
import re
from types import EllipsisType

Key = tuple[int | slice | EllipsisType, ...]

_NUMBER = r"\s*([+-]?[0-9]{1,19})?\s*"
_PART = re.compile(f"{_NUMBER}(?:(:){_NUMBER}(?::{_NUMBER})?)?")


def parse(text: str) -> Key:
    inner = text.strip()
    if inner.startswith("[") and inner.endswith("]"):
        inner = inner[1:-1]
    key = tuple(map(_parse_part, inner.strip().removesuffix(",").split(",")))
    if None in key or key.count(...) > 1:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a selection; give an integer or a slice for each axis, "
            "such as 3, 0:10 or '..., ::2'"
        )
    return tuple(part for part in key if part is not None)


def _parse_part(text: str) -> int | slice | EllipsisType | None:
    if text.strip() == "...":
        return ...
    if (match := _PART.fullmatch(text)) is None:
        return None
    start, stop, step = (None if n is None else int(n) for n in match.group(1, 3, 4))
    if not match[2]:
        return start
    return None if step == 0 else slice(start, stop, step)


def resolve(key: Key, shape: tuple[int, ...]) -> list[int | range]:
    """For each axis, the one position that drops it, or the positions that it keeps."""
    parts = [part for part in key if not isinstance(part, EllipsisType)]
    if len(parts) > len(shape):
        raise IndexError(f"the selection has too many axes for the shape {shape}")
    at = key.index(...) if ... in key else len(parts)
    parts[at:at] = [slice(None)] * (len(shape) - len(parts))
    for part, length in zip(parts, shape, strict=True):
        if isinstance(part, int) and not -length <= part < length:
            raise IndexError(f"index {part} is out of range for the shape {shape}")
    # Slicing a range multiplies its step without limit, and the engine takes only 64 bits.
    axes = [range(length)[part] for part, length in zip(parts, shape, strict=True)]
    return [
        range(axis.start, axis.start + 1) if isinstance(axis, range) and len(axis) == 1 else axis
        for axis in axes
    ]


def spell(axes: list[int | range], shape: tuple[int, ...]) -> str:
    """Write a selection as one would type it."""

    def part(axis: int | range, length: int) -> str:
        if isinstance(axis, int):
            return str(axis)
        if axis == range(length):
            return ":"
        stop = axis.stop if axis.stop >= 0 else ""
        return f"{axis.start}:{stop}" + (f":{axis.step}" if axis.step != 1 else "")

    return f"[{', '.join(map(part, axes, shape))}]"
