"""Planning how the engine turns stored items of a fixed size into NumPy's.

The steps are those of csrc/convert/item_map.h. Fields match by name, as in h5py.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from .._native._arrays import number_kind
from .._native._nodes import Type
from .._native._plan import ItemMap
from .casting import NUMERIC_CLASSES, native
from .items import ItemType, elements_of, item_type
from .names import escape_name

_MENDS = {0: "end at NUL", 2: "strip spaces"}  # by h5fast_padding


class Step(NamedTuple):
    kind: str
    stored_offset: int
    offset: int
    size: int  # in bytes, or for an array in elements
    detail: Any = None  # a number's (Type, dtype, saturate), or an array's ItemMap


class _NoMap(Exception):
    pass


@functools.lru_cache(maxsize=1024)
def item_map(
    stored: Type, target: np.dtype[Any], saturate: bool, owns_gaps: bool, scales: bool = False
) -> ItemMap | None:
    """The map of a conversion that the caller has allowed, or None if the engine cannot make it.

    Unless ``owns_gaps``, the bytes between fields are not written: in a view of some fields, they
    hold the others. With ``scales``, the map is of one number, which a plan may then scale.
    """
    try:
        steps = _steps(stored, target, 0, 0, saturate, scales)
    except _NoMap:
        return None
    if not steps or target.hasobject or (scales and [step.kind for step in steps] != ["number"]):
        return None
    same_size = stored.stored_size == target.itemsize
    if owns_gaps and same_size and not scales and native(target) == native(_item(stored).dtype):
        # One long copy, which is then mended, is quicker than many short ones.
        mends = [step for step in steps if step.kind != "copy" or step.stored_offset != step.offset]
        if len(mends) < len(steps) or not _covers(steps, target.itemsize):
            steps = [Step("copy", 0, 0, target.itemsize), *mends]
    return _as_map(stored, target.itemsize, steps)


@functools.lru_cache(maxsize=1024)
def stored_map(stored: Type, members: tuple[int, ...]) -> ItemMap:
    """Copies items as they are stored: whole, or just these members, side by side."""
    parts = [stored.members[number] for number in members]
    spans = [(part.stored_offset, part.type.stored_size) for part in parts]
    steps, end = [], 0
    for start, size in spans or [(0, stored.stored_size)]:
        steps.append(Step("copy", start, end, size))
        end += size
    return _as_map(stored, end, steps)


def _item(stored: Type) -> ItemType:
    return item_type(stored, str)  # it cannot fail: the caller has the whole type's dtype


def _as_map(stored: Type, size: int, steps: list[Step]) -> ItemMap:
    joined = steps[:1]
    for step in steps[1:]:
        last = joined[-1]
        ends = last.stored_offset + last.size, last.offset + last.size
        if last.kind == step.kind == "copy" and ends == (step.stored_offset, step.offset):
            joined[-1] = last._replace(size=last.size + step.size)
        else:
            joined.append(step)
    return ItemMap(stored.stored_size, size, tuple(joined), _covers(joined, size))


def _covers(steps: list[Step], size: int) -> bool:
    """True if the steps write every byte of an item."""
    end = 0
    for step in sorted(steps, key=lambda step: step.offset):
        if step.offset > end:
            return False
        if step.kind != "array":
            end = max(end, step.offset + step.size)
        elif step.detail.covers:
            end = max(end, step.offset + step.size * step.detail.size)
    return end == size


def _steps(
    stored: Type, target: np.dtype[Any], start: int, offset: int, saturate: bool, scales: bool
) -> list[Step]:
    """The steps for a value at ``start`` in the stored item, which goes to ``offset``."""
    if stored.type_class == "array":
        return _array_steps(stored, target, start, offset, saturate)
    if stored.type_class == "compound" and target.names is not None and target.fields is not None:
        members = {escape_name(member.name): member for member in stored.members}
        return [
            step
            for name, (dtype, place, *_) in target.fields.items()
            if (member := members.get(name))
            for step in _steps(
                member.type, dtype, start + member.stored_offset, offset + place, saturate, scales
            )
        ]
    if stored.has_pointers or stored.widened:
        raise _NoMap
    item = _item(stored)
    if item.decode is None and item.dtype == target and not scales:
        kinds = ["copy"]
        if stored.type_class == "string" and stored.padding in _MENDS:
            kinds.append(_MENDS[stored.padding])
        return [Step(kind, start, offset, target.itemsize) for kind in kinds]
    kind = number_kind(target)
    is_number = stored.number_type and stored.type_class in NUMERIC_CLASSES
    if not (is_number and kind and (kind == "c") == (stored.type_class == "complex")):
        raise _NoMap
    return [Step("number", start, offset, target.itemsize, (stored, target, saturate))]


def _array_steps(
    stored: Type, target: np.dtype[Any], start: int, offset: int, saturate: bool
) -> list[Step]:
    shape: tuple[int, ...] = ()
    while stored.type_class == "array":
        stored, shape = stored.base, shape + stored.shape
    element, target_shape = elements_of(target)
    steps = _steps(stored, element, 0, 0, saturate, scales=False)
    if shape != target_shape or not steps:
        raise _NoMap
    inner, size = _as_map(stored, element.itemsize, steps), element.itemsize
    if stored.stored_size == size and inner.steps == (Step("copy", 0, 0, size),):
        return [Step("copy", start, offset, target.itemsize)]
    return [Step("array", start, offset, math.prod(shape), inner)]
