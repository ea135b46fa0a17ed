"""A column of sparse rows, which stay sparse until they are written to a batch."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import ShapeError
from .._native._gather import SparseSlots
from .._native._selection import Selection
from .._sparse.rows import column_dtype
from .._sparse.stored import StoredMatrix, read_rows
from .columns import Call, Column, Unpacked, grain_of, runs_of
from .field import Field, is_scaled
from .items import select
from .memory import Pool
from .nodes import Nodes
from .numbering import Integers, Numbering, intervals_of, subdivide

#: A slot's own bytes, and a page's link to the next.
_SLOT_BYTES, _LINK_BYTES = 16, 8
#: A row wastes half a page, so an average one has about this many.
_PAGES_PER_ROW = 12
#: Rows do not end where chunks do, so a run of this many chunks decodes one more.
_BEST_CHUNKS = 8
#: With less, a matrix that is stored by columns is slow to search.
_LEAST_SPAN_BYTES = 4 << 20


class SparseColumn(Column):
    def __init__(
        self,
        key: str,
        field: Field,
        nodes: Nodes,
        numbering: Numbering,
        matrices: list[StoredMatrix],
    ) -> None:
        super().__init__(key, field, nodes, numbering)
        self._matrices, self._width = matrices, matrices[0].shape[1]
        for part, matrix in enumerate(matrices):
            if matrix.shape[1] != self._width:
                raise ShapeError(
                    f"{self.where(part)} has {matrix.shape[1]} columns, but {self._width} in "
                    f"{matrices[0].where}; all parts must have the same"
                )
        self._settle_types([each.dtype for each in matrices])
        #: True if a batch takes the rows as they are, so that they can be written straight to it.
        self.is_plain = field.sel is ... and field.crop is None and not is_scaled(field)
        if self.is_plain:
            self.dtype = self.result_dtype
        self._column_size = 2 if self._width <= 2**16 else column_dtype(self._width).itemsize
        self._row_entries = sum(int(each.nnz) for each in matrices) // numbering.row_count
        self._page_entries = 8 * (self._row_entries // (8 * _PAGES_PER_ROW) + 1)
        self._selection = Selection((self._width,), field.sel, self.where())
        self.shapes = np.tile(np.array(self._selection.shape, np.int64), (len(matrices), 1))
        # Each matrix's entries in a chunk, or 0 if they need no decoding.
        chunks = [max(grain_of(m.data._node), grain_of(m.indices._node)) for m in matrices]
        grains = [
            # Any column of a matrix that is stored by columns may have an entry in any row.
            each.shape[0] if each.by_columns else -(-chunk * each.shape[0] // max(each.nnz, 1))
            for each, chunk in zip(matrices, chunks, strict=True)
        ]
        self.grains = np.minimum(grains, numbering.lengths)
        self.is_staged = not all(each.by_columns for each in matrices)

    @property
    def row_bytes(self) -> int:
        """On average."""
        entries = self._page_entries
        page_bytes = _LINK_BYTES + entries * (self._column_size + self.dtype.itemsize)
        return _SLOT_BYTES + page_bytes * max(self._row_entries + entries // 2, entries) // entries

    @property
    def staged_bytes(self) -> int:
        return self.stored_bytes * self.is_staged

    @property
    def stored_bytes(self) -> int:
        return self._row_entries * (column_dtype(self._width).itemsize + self.dtype.itemsize)

    @property
    def best_rows(self) -> int:
        return _BEST_CHUNKS * int(self.grains.max())

    def edges(self, rows: int) -> Integers:
        return subdivide(self.numbering.row_starts, np.maximum(self.grains, rows))

    def decoded_rows(self, starts: Integers, stops: Integers) -> NDArray[Any]:
        parts = intervals_of(self.numbering.row_starts, starts)
        return np.minimum(stops - starts + self.grains[parts], self.numbering.lengths[parts])

    def new_store(self, slots: int, pool: Pool, parts: Any = None) -> SparseSlots:
        # A slab's pages cost nothing until they are used. Long rows may need a second slab.
        new_slab = partial(pool.take, ((slots + 1) * self.row_bytes,), np.dtype(np.uint8))
        sizes = self._column_size, self.dtype.itemsize
        return SparseSlots(slots, self._width, *sizes, self._page_entries, new_slab)

    def load(self, store: SparseSlots, slots: Integers, rows: Integers, call: Call) -> None:
        parts = intervals_of(self.numbering.row_starts, rows)
        rows = rows - self.numbering.row_starts[parts]
        runs = [slice(*run) for run in pairwise(runs_of(parts, step=0).tolist())]
        by_rows = []
        for run in runs:
            if (matrix := self._matrices[parts[run.start]]).by_columns:
                self._search(matrix, store, slots[run], rows[run], call)
            else:
                by_rows.append((matrix, run))
        requests = [(matrix, rows[run]) for matrix, run in by_rows]
        blocks = read_rows(requests, call.threads, call.poll, (call.staging or self.scratch).take)
        for (matrix, run), block in zip(by_rows, blocks, strict=True):
            store.put(slots[run], *matrix.convert(block, self.dtype, self.field.casting)[:3])

    def _search(
        self, matrix: StoredMatrix, store: SparseSlots, slots: Integers, rows: Integers, call: Call
    ) -> None:
        """Each entry goes to its slot as soon as it is found, so no copy of the rows is held."""
        edges = runs_of(rows, step=0)
        span_bytes = max(call.staging.nbytes if call.staging else 0, _LEAST_SPAN_BYTES)
        store.clear(slots)
        for band in matrix.search(rows[edges[:-1]], call.threads, call.poll, span_bytes):
            places, columns, values = matrix.convert(band, self.dtype, self.field.casting)
            store.append(slots, edges, places.astype(np.int64), columns, values)

    def unpack(self, store: SparseSlots, index: Integers) -> Unpacked:
        dense = self.scratch.take((index.size, self._width), self.dtype)
        store.scatter(index.ravel(), dense)
        return Unpacked(select(dense, self._selection), np.arange(index.size).reshape(index.shape))
