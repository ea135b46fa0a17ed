"""Samples and rows are each numbered through the parts in order. This maps one to the other."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._sparse.rows import offsets_of as starts_of
from .field import Field, offsets_of

Integers = NDArray[np.int64]


def ramps(lengths: Integers) -> Integers:
    """``range(length)`` for each length, end to end."""
    numbers: Integers = np.arange(lengths.sum())
    numbers -= np.repeat(lengths.cumsum() - lengths, lengths)
    return numbers


def subdivide(edges: Integers, steps: Any) -> Integers:
    """The edges of the pieces that cutting each interval after every so many gives."""
    counts = -(-np.diff(edges) // steps)
    cuts = ramps(counts) * np.repeat(np.broadcast_to(steps, counts.shape), counts)
    return np.append(np.repeat(edges[:-1], counts) + cuts, edges[-1])


def groups_of(lengths: NDArray[Any], total: float) -> Iterator[slice]:
    """Runs of these lengths that each add up to about ``total``."""
    cuts = np.flatnonzero(np.diff((lengths.cumsum() - lengths) // total, prepend=-1, append=-1))
    return map(slice, cuts, cuts[1:])


def intervals_of(edges: Integers, numbers: Integers) -> Integers:
    """Which interval each number is in. It is never an empty one."""
    return edges.searchsorted(numbers, "right") - 1


class Located(NamedTuple):
    samples: Integers
    parts: Integers
    rows: Integers  # each sample's own


class Numbering:
    def __init__(self, lengths: list[int], fields: Iterable[Field]) -> None:
        unpadded = [offsets_of(field.window) for field in fields if field.pad is None]
        reach = np.concatenate([[0], *unpadded])
        #: The rows at the start of each part that are not samples, as their windows do not fit.
        self._skipped = -int(reach.min())
        self.lengths = np.array(lengths, np.int64)
        self.row_starts = starts_of(self.lengths)
        self.sample_starts = starts_of(np.maximum(self.lengths - np.ptp(reach), 0))
        self._shifts = self.row_starts - self.sample_starts + self._skipped
        self.row_count, self.sample_count = int(self.row_starts[-1]), int(self.sample_starts[-1])

    def locate(self, samples: Integers) -> Located:
        parts = intervals_of(self.sample_starts, samples)
        return Located(samples, parts, samples + self._shifts[parts])

    def window(self, located: Located, offsets: Integers) -> Integers:
        """Each sample's rows at these offsets. The part's nearest stands in for one outside it."""
        rows = located.rows[:, None] + offsets
        if not offsets.any():
            return rows
        parts = located.parts[:, None]
        np.maximum(rows, self.row_starts[parts], out=rows)
        np.minimum(rows, self.row_starts[parts + 1] - 1, out=rows)
        return rows

    def samples_from(self, rows: Integers) -> Integers:
        """The first sample whose own row is at or after each of these."""
        parts = intervals_of(self.row_starts[:-1], rows)
        samples = np.maximum(rows - self._shifts[parts], self.sample_starts[parts])
        return np.minimum(samples, self.sample_starts[parts + 1])

    def checked(self, numbers: Any, name: str) -> Integers:
        """A copy of a caller's sample numbers, or the numbers that a mask picks."""
        if isinstance(numbers, slice):
            numbers = range(self.sample_count)[numbers]
        if isinstance(numbers, range):
            numbers = np.arange(numbers.start, numbers.stop, numbers.step)
        array, count = np.asarray(numbers), self.sample_count
        if array.ndim != 1 or (array.size and array.dtype.kind not in "biu"):
            raise TypeError(
                f"{name} must be a sequence of sample numbers or a mask, not {array.dtype} of "
                f"shape {array.shape}"
            )
        if array.dtype.kind == "b":
            if len(array) != count:
                raise ValueError(f"{name} is a mask of {len(array)}, but there are {count} samples")
            return np.flatnonzero(array)
        for number in (int(array.min()), int(array.max())) if array.size else ():
            if not -count <= number < count:
                raise IndexError(f"{name} has sample {number}, but there are {count} samples")
        samples = array.astype(np.int64)
        samples[samples < 0] += count
        return samples
