"""The shape checks of a read."""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Sequence
from typing import Any

from .._errors import ShapeError
from .._native._nodes import Node

Shape = tuple[int, ...]
Pattern = tuple[int | None, ...]
PatternLike = int | Sequence[int | None]


def shape_of(node: Node) -> Shape:
    if node.shape is None:
        raise ShapeError(
            f"{node.where}: it has a null dataspace, so no shape and no data; [()] gives its Empty"
        )
    return node.shape


def as_pattern(shape: Any) -> Pattern:
    lengths = shape if hasattr(shape, "__iter__") else (shape,)
    pattern = tuple(None if length is None else operator.index(length) for length in lengths)
    if any(length is not None and length < 0 for length in pattern):
        raise ValueError(f"shape {pattern} has a negative length; None stands for any length")
    return pattern


def matches(shape: Shape, pattern: Pattern) -> bool:
    return len(shape) == len(pattern) and all(
        wanted is None or wanted == length for length, wanted in zip(shape, pattern, strict=True)
    )


def mismatch(node: Node, source: Shape, target: Pattern, remedy: str | None = None) -> ShapeError:
    return ShapeError(
        f"{node.where}: source shape {source} does not match target shape {target}; "
        + (
            transposition_advice(source, target)
            or remedy
            or "check the name and the selection, or give a target of the source's shape"
        )
    )


def transposition_advice(source: Shape, target: Pattern) -> str | None:
    """For shapes with the same lengths in another order, which a reshape would scramble."""
    if Counter(source) != Counter(target) or source == target:
        return None
    if len(source) == 2:
        return "they match when transposed, so read into a transposed view, such as target.T"
    return (
        "they match when transposed, so read into a view of the target with its axes in the "
        "source's order, from NumPy's transpose or torch's permute"
    )


def check_rank(node: Node, source: Shape, ndim: int | tuple[int, int]) -> None:
    least, most = ndim if isinstance(ndim, Sequence) else (ndim, ndim)
    if not operator.index(least) <= len(source) <= operator.index(most):
        wanted = str(least) if least == most else f"{least} to {most}"
        raise ShapeError(
            f"{node.where}: source shape {source} has {len(source)} axes, not {wanted}; "
            "check the name and the selection"
        )


def result_shape(
    node: Node, source: Shape, out: Shape | None, shape: PatternLike | None, reshape: bool
) -> Shape:
    """The shape that a read gives, if ``out`` and ``shape`` allow it."""
    result = source if out is None else out
    if result != source:
        if math.prod(result) != math.prod(source):
            raise mismatch(node, source, result)
        if not reshape:
            raise mismatch(node, source, result, "their sizes agree, so reshape=True would read it")
    if shape is None:
        return result
    pattern = as_pattern(shape)
    if matches(result, pattern):
        return result
    if reshape and out is None:
        return _infer(node, source, pattern)
    raise mismatch(node, source, pattern)


def _infer(node: Node, source: Shape, pattern: Pattern) -> Shape:
    size = math.prod(source)
    known = math.prod(length for length in pattern if length is not None)
    if pattern.count(None) > 1 or (None in pattern and known == size == 0):
        raise mismatch(node, source, pattern, "give enough lengths to leave one answer")
    shape = tuple(size // max(known, 1) if length is None else length for length in pattern)
    if math.prod(shape) != size:
        raise mismatch(node, source, pattern, "a reshape must keep the number of elements")
    return shape
