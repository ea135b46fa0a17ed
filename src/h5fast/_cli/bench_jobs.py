"""The jobs that ``h5fast bench`` times besides loading: random rows, conversion and the walk."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._errors import printable
from .._inspect.listing import count
from .._types.names import encode_name

_MOST_ROWS = 1000
_MOST_DECODED_BYTES = 64 << 20  # for all the rows of one round

#: A function that reads from an open file.
Read = Callable[[Any], Any]


class Job(NamedTuple):
    label: str
    nbytes: int | None
    ours: Read
    theirs: list[Read]  # h5py's ways to do it, of which the fastest counts


def random_rows(dataset: Any, name: str) -> Job | None:
    """A job that reads single rows. None if there are too few rows, or one is too long."""
    shape, item_size = dataset.shape, dataset._node.item_size
    if not shape or shape[0] < 2 or 0 in shape:
        return None
    row_bytes = math.prod(shape[1:]) * item_size
    decoded = row_bytes * (dataset.chunks[0] if dataset._node.filters else 1)
    rows = min(_MOST_ROWS, shape[0], _MOST_DECODED_BYTES // decoded)
    if rows == 0:
        return None

    def reader() -> Read:
        """Each round has other rows, or they would be in the processor's cache."""
        seeds = itertools.count()

        def read(file: Any) -> Any:
            found = file[encode_name(name)]
            places = np.random.default_rng(next(seeds)).integers(shape[0], size=rows)
            return [found[place] for place in places.tolist()]

        return read

    label = f"{count(rows, 'random row')} of {printable(name)}, one at a time"
    return Job(label, rows * row_bytes, reader(), [reader()])


def conversion(dataset: Any, name: str, selection: tuple[slice, ...], nbytes: int) -> Job | None:
    """A job that converts to what a model would take. None if h5py cannot convert the type."""
    stored = dataset.dtype
    if stored.kind not in "iuf" or stored.metadata or not dataset.shape:
        return None
    wanted = np.dtype(np.float16 if stored == np.float32 else np.float32)

    def by_numpy(file: Any) -> Any:
        with np.errstate(over="ignore", invalid="ignore"):
            return file[encode_name(name)][selection].astype(wanted)

    return Job(
        f"{printable(name)}, from {stored.name} to {wanted}",
        nbytes,
        lambda file: file[name].read(selection, dtype=wanted, casting="unsafe"),
        [by_numpy, lambda file: file[encode_name(name)].astype(wanted)[selection]],
    )


def walk(objects: int) -> Job:
    return Job(f"the shapes and attributes of {count(objects, 'object')}", None, _walk, [_walk])


def _walk(file: Any) -> int:
    """The number of facts that were read."""
    facts = []

    def look(_: object, found: Any) -> None:
        facts.append(getattr(found, "shape", None))
        attributes = found.attrs
        for name in attributes:
            facts.append(name)
            with contextlib.suppress(OSError, TypeError, ValueError):  # NumPy has no such type
                attributes[name]

    look("/", file)
    file.visititems(look)
    return len(facts)
