"""A Loader's place, as plain JSON, with what it takes to know that the place means the same."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._types.casting import as_dtype
from .arguments import at_least
from .columns import Column
from .field import Field, offsets_of
from .strategy import Strategy

#: It rises whenever a state would give other batches than it did.
FORMAT = 1

_ORDER = "the order, which follows from the chunks and from which files are remote,"
_DIGESTS = {
    "data": "the data (the names, lengths, shapes or types of the files or their parts)",
    "subset": "the subset",
    "order": _ORDER,
}


def digest(*values: Any) -> str:
    hasher = hashlib.sha256()
    for value in values:
        is_array = isinstance(value, np.ndarray)
        hasher.update(np.asarray(value, "<i8").tobytes() if is_array else _json(value).encode())
    return hasher.hexdigest()[:16]


def _json(value: Any) -> str:
    def plain(each: Any) -> Any:
        if isinstance(each, slice):  # whose repr would show NumPy's, which varies
            return {"slice": [each.start, each.stop, each.step]}
        return each.tolist() if hasattr(each, "tolist") else repr(each)

    return json.dumps(value, default=plain)


def describe_field(field: Field) -> str:
    """A digest in which two spellings of a type or a window are alike.

    It leaves out defaults, so that a release can add an argument and still load old states.
    """
    defaults = {each.name: _json(each.default) for each in dataclasses.fields(field)}
    facts = {name: getattr(field, name) for name in defaults}
    facts["dtype"] = None if field.dtype is None else as_dtype(field.dtype).name
    facts["window"] = None if field.window is None else offsets_of(field.window)
    return digest(sorted(fact for fact in facts.items() if _json(fact[1]) != defaults[fact[0]]))


def describe_data(names: str, columns: list[Column]) -> str:
    layouts = [fact for column in columns for fact in (column.dtype.name, column.shapes)]
    return digest(names, columns[0].numbering.lengths, *layouts)


def describe_order(strategy: Strategy) -> str:
    plan = strategy.rolling
    if plan is None or strategy.order != "blocks":
        return strategy.order
    sizes = plan.slots, plan.share, plan.read_samples, plan.reads, plan.lap_samples
    return digest(plan.edges, plan.reach, *sizes)


def place_in(state: Mapping[str, Any], identity: dict[str, Any], steps: int) -> tuple[int, int]:
    """The epoch and the next batch, if the state is of a Loader with this identity."""
    if not isinstance(state, Mapping) or not {"format", "epoch", "batch"} <= state.keys():
        raise ValueError("this is not what Loader.state_dict() gave")
    if state["format"] != FORMAT:
        raise ValueError(
            f"the state has format {state['format']!r}, and this h5fast reads format {FORMAT}; "
            "use the h5fast that saved it, or start its epoch again with set_epoch()"
        )
    faults = [
        _difference(name, state.get(name), value)
        for name, value in identity.items()
        if state.get(name) != value
    ]
    if len(faults) > 1 and state.get("order") != identity["order"]:  # which the others explain
        faults.remove(_difference("order", None, None))
    if faults:
        raise ValueError(
            f"the state is of another Loader: {'; '.join(faults)}. Use the same data and "
            f"arguments, or start its epoch again with set_epoch({state['epoch']!r})"
        )
    batch = at_least(0, "the state's batch", state["batch"])
    if batch > steps:
        raise ValueError(f"the state is at batch {batch}, but an epoch has {steps}")
    return at_least(0, "the state's epoch", state["epoch"]), batch


def _difference(name: str, saved: Any, own: Any) -> str:
    if name in _DIGESTS:
        return f"{_DIGESTS[name]} differs"
    if name == "fields" and isinstance(saved, Mapping):
        keys = [key for key in {**saved, **own} if saved.get(key) != own.get(key)]
        return f"the fields {keys} differ, in their arguments or their window"
    return f"{name} was {saved!r} and is now {own!r}"
