"""A *column* is one field through all the parts: how it is stored, and how to read its rows.

Rows are read into a *store*, which has a slot for each. There they have had the field's ``sel``
applied, and no other step. Where each part is one sample, it counts as a single row.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._errors import DTypeError
from .._native._files import virtual_sources
from .._native._nodes import Node
from .._types.casting import as_dtype, check_cast, scaled_dtype
from .field import Field, is_scaled, offsets_of
from .memory import Arena, Pool
from .nodes import Nodes
from .numbering import Integers, Numbering, intervals_of, subdivide

#: How many of a virtual dataset's sources are opened to learn how they are stored.
_SOURCES_ASKED = 4


class Call(NamedTuple):
    """How to run a plan. ``poll`` is called now and then, and stops the plan by raising."""

    threads: int = 0
    poll: Callable[[int, int], object] | None = None
    #: Where rows wait on their way to their slots. By default, in the column's `scratch`.
    staging: Arena | None = None

    def stop_if_unwanted(self) -> None:
        if self.poll is not None:
            self.poll(0, 0)


class Unpacked(NamedTuple):
    """A batch's rows, as an array: sample i has ``array[slots[i]]``, up to ``shapes[i]``."""

    array: NDArray[Any]
    slots: Integers
    shapes: Integers | None = None  # if they are not the column's


class Column(ABC):
    #: Of the rows in a store, and of the batch.
    dtype: np.dtype[Any]
    result_dtype: np.dtype[Any]
    #: The shape of a row in each part, after ``sel``.
    shapes: Integers
    #: How many rows of each part are decoded together, or 0 if they need no decoding.
    grains: Integers
    #: True if the rows' own lengths, which ``unpack`` gives, replace ``shapes``.
    is_ragged = False
    #: False if `load` holds no copy of the rows, however many they are.
    is_staged = True

    def __init__(self, key: str, field: Field, nodes: Nodes, numbering: Numbering) -> None:
        self.key, self.field, self.nodes, self.numbering = key, field, nodes, numbering
        self.is_remote = nodes.is_remote
        self.scratch = Pool()
        #: The rows of a sample, counted from its own; and the lowest and highest of those.
        self.offsets = offsets_of(field.window)
        self.reach = np.array([self.offsets.min(), self.offsets.max()])

    def where(self, part: int = 0) -> str:
        return f"{self.nodes[part].where}: field {self.key!r}"

    @property
    def row_bytes(self) -> int:
        """In a store."""
        return math.prod(self.shapes.max(0).tolist()) * self.dtype.itemsize

    @property
    def staged_bytes(self) -> int:
        """What `load` holds for each row, besides its slot."""
        return self.row_bytes

    @property
    def stored_bytes(self) -> int:
        """Of a row in the file, once it is decoded, going by the first part."""
        node = self.nodes[0]
        return math.prod(node.shape or ()) * node.item_size // int(self.numbering.lengths[0])

    @property
    def best_rows(self) -> int:
        """How many rows to read at a time, where whole chunks are not enough to avoid waste."""
        return 1

    def edges(self, rows: int) -> Integers:
        """Where runs of whole chunks start, and the end. A run has up to ``rows``, or one chunk."""
        grains = np.maximum(self.grains, 1)
        return subdivide(self.numbering.row_starts, grains * np.maximum(rows // grains, 1))

    def decoded_rows(self, starts: Integers, stops: Integers) -> NDArray[Any]:
        """How many rows are decoded to read each of these runs, none of which leaves its part."""
        row_starts = self.numbering.row_starts
        parts = intervals_of(row_starts, starts)
        grains, origins = np.maximum(self.grains[parts], 1), row_starts[parts]
        ends = np.minimum(stops + (origins - stops) % grains, row_starts[parts + 1])
        return np.asarray(ends - starts + (starts - origins) % grains)

    def new_store(self, slots: int, pool: Pool, parts: Integers | slice = slice(None)) -> Any:
        """With room for a row of any of these parts in each slot."""
        return pool.take((slots, *self.shapes[parts].max(0, initial=0).tolist()), self.dtype)

    @abstractmethod
    def load(self, store: Any, slots: Integers, rows: Integers, call: Call) -> None:
        """Read rows, which do not fall, into their slots."""

    def unpack(self, store: Any, index: Integers) -> Unpacked:
        return Unpacked(store, index)

    def _settle_types(self, dtypes: Sequence[np.dtype[Any]]) -> None:
        """Check each part's type against the field's, and choose those of the store and batch."""
        field, first = self.field, dtypes[0]
        parts = {dtype: part for part, dtype in reversed(list(enumerate(dtypes)))}
        self.result_dtype = scaled_dtype(first, is_scaled(field))
        if field.dtype is not None:
            self.result_dtype = as_dtype(field.dtype)
        for dtype, part in parts.items():
            if field.dtype is None and dtype != first:
                raise DTypeError(
                    f"{self.where(part)} is {dtype}, but {first} in {self.nodes[0].where}; give "
                    "the Field a dtype to convert both to"
                )
            check_cast(self.where(part), dtype, self.result_dtype, field.casting, is_scaled(field))
        self.dtype = first if len(parts) == 1 else self.result_dtype
        if len(parts) > 1 and is_scaled(field):  # which must not round before it is scaled
            self.dtype = np.dtype("float64" if self.dtype.itemsize > 4 else "float32")


def grain_of(node: Node) -> int:
    """How many of a dataset's rows are decoded together, or 0 if none is decoded.

    Raw chunks count too, if they cut a row into so many short pieces that it is slow to read alone.
    """
    if node.storage == "virtual":
        sources = islice(virtual_sources(node), _SOURCES_ASKED)
        return max((grain_of(each) for each in sources if each is not None), default=0)
    if not node.chunks or node.shape is None:
        return 0
    piece = math.prod(node.chunks[1:])
    is_scattered = piece * node.item_size < 1024 and math.prod(node.shape[1:]) >= 8 * piece
    return node.chunks[0] if node.filters or is_scattered else 0


def grains_of(nodes: Nodes, numbering: Numbering) -> Integers:
    return np.minimum([grain_of(node) for node in nodes], numbering.lengths)


def runs_of(*sequences: Integers, step: int = 1) -> Integers:
    """The edges of the stretches in which all the sequences rise by ``step``."""
    breaks = np.logical_or.reduce([np.diff(each) != step for each in sequences])
    return np.concatenate([[0], np.flatnonzero(breaks) + 1, [len(sequences[0])]])
