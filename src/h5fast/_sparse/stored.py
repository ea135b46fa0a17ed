"""A sparse matrix in a file: recognising its group, and reading its rows with every check."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._errors import FormatError, printable
from .._h5py.dataset import Dataset
from .._h5py.group import Group
from .._native._arrays import allocate
from .._native._nodes import check_limit
from .._native._selection import Selection
from .._read.progress import Callback
from .._read.transfer import Transfer
from .._types.casting import Casting, kind_of, native
from .._types.conversion import convert_checked
from .rows import Band, Integers, SparseRows, column_dtype, from_bands, offsets_of, summed

_MEMBERS = ("data", "indices", "indptr")
#: Up to this many offsets are read at once and kept, which saves each later read a plan.
_FEW_OFFSETS = 2**17
#: Runs of fewer entries than this, on average, are quicker as one index array than as slices.
_SHORT_RUN = 64
#: A matrix that is stored by columns is read in *spans*. Sifting takes more memory for each entry,
#: so it goes by shorter *bands*.
_SPAN_BYTES, _SPAN_ENTRY_BYTES = 24 << 20, 20
_BANDS_PER_SPAN = 6

NewArray = Callable[[tuple[int, ...], np.dtype[Any]], NDArray[Any]]
_Entries = TypeVar("_Entries", SparseRows, Band)


def is_sparse(found: object) -> bool:
    return isinstance(found, Group) and all(name in found for name in _MEMBERS)


class StoredMatrix:
    """A *line* is what one offset starts: a row, or a column if ``by_columns``."""

    def __init__(self, group: Group) -> None:
        self.where = group._where
        self.shape, self.by_columns = _layout(group)
        self.line_count, self.line_length = self.shape[::-1] if self.by_columns else self.shape
        self.data = _member(group, "data", "biufc", "numbers")
        self.indices = _member(group, "indices", "iu", "integers")
        self.indptr = _member(group, "indptr", "iu", "integers")
        self.dtype = native(self.data.dtype)
        self._offsets: Integers | None = None
        if len(self.indices) != len(self.data):
            fault = f"it has {len(self.indices)} indices for {len(self.data)} values"
            raise _damaged(self.indices, fault)
        if len(self.indptr) != self.line_count + 1:
            fault = f"it has {len(self.indptr)} offsets, but the shape {self.shape} needs"
            raise _damaged(self.indptr, f"{fault} {self.line_count + 1}")
        first, self.nnz = self.indptr[[0, -1]].tolist()
        if first != 0 or not 0 <= self.nnz <= len(self.data):
            fault = f"its offsets run from {first} to {self.nnz}, for {len(self.data)} values"
            raise _damaged(self.indptr, fault)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_offsets": None}

    def offsets(self) -> Integers:
        """Where each line's entries start, and then their end. They are read once, and kept."""
        if self._offsets is None:
            self._offsets = self._read_offsets(...)
        return self._offsets

    def convert(self, block: _Entries, dtype: np.dtype[Any], casting: Casting) -> _Entries:
        """The entries with values of another type. The cast must have been checked."""
        if dtype == block.values.dtype:
            return block
        values = np.empty(len(block.values), dtype)
        convert_checked(self.where, values, block.values, casting == "unsafe")
        return block._replace(values=values)

    def _read_offsets(self, lines: Any) -> Integers:
        offsets: Integers = self.indptr.read(lines, dtype=np.int64, casting="unsafe")
        if (offsets[1:] < offsets[:-1]).any():
            raise _damaged(self.indptr, "its offsets fall")
        if offsets.size and (offsets[0] < 0 or offsets[-1] > self.nnz):
            raise _damaged(self.indptr, f"an offset is not between 0 and {self.nnz}")
        return offsets

    def _bounds(self, lines: Integers) -> Integers:
        """The start and stop of each of these rising lines, as two rows."""
        pairs = np.add.outer(lines, (0, 1)).ravel()
        has_all = self._offsets is not None or self.line_count < _FEW_OFFSETS
        return (self.offsets()[pairs] if has_all else self._read_offsets(pairs)).reshape(-1, 2).T

    def _check_indices(self, indices: NDArray[Any]) -> None:
        # As an unsigned number, a negative index is too large.
        if indices.size and indices.view(f"u{indices.itemsize}").max() >= self.line_length:
            fault = f"an index is out of range for an axis of length {self.line_length}"
            raise _damaged(self.indices, fault)

    def _plan(self, transfer: Transfer, rows: Integers, new_array: NewArray) -> SparseRows:
        """Rising rows, which are there once the transfer has run, but are not yet checked."""
        starts, stops = self._bounds(rows)
        offsets = offsets_of(stops - starts)
        total = int(offsets[-1])
        column_type = column_dtype(self.shape[1])
        transfer.allocated += total * (column_type.itemsize + self.dtype.itemsize)
        check_limit(self.data._node, transfer.allocated)
        columns, values = new_array((total,), column_type), new_array((total,), self.dtype)
        for selection, place in _runs(starts, offsets) if total else ():
            transfer.add(self.indices._node, selection, columns[place])
            transfer.add(self.data._node, selection, values[place])
        return SparseRows(offsets, columns, values, self.shape[1])

    def search(
        self, rows: Integers, threads: int, progress: Callback | None, span_bytes: int
    ) -> Iterator[Band]:
        """The entries of rising rows of a matrix that is stored by columns, which may be anywhere.

        It holds about ``span_bytes`` meanwhile, or what one chunk needs.
        """
        offsets = self.offsets()
        # The entries of a column that a band cuts short, whose duplicates may be in the next.
        held_places, held_values = np.empty(0, np.int32), np.empty(0, self.dtype)
        for band, hits, places, values in self._hits(rows, threads, progress, span_bytes):
            first, last = offsets.searchsorted([band.start, band[-1]], "right") - 1
            edges = hits.searchsorted(offsets[first : last + 2] - band.start)
            edges[1:] += len(held_places)
            places, values = np.append(held_places, places), np.append(held_values, values)
            edges, places, values, _ = summed(SparseRows(edges, places, values, len(rows)))
            edges = edges[:-1] if offsets[last + 1] > band.stop else edges
            held_places, held_values = places[edges[-1] :].copy(), values[edges[-1] :].copy()
            columns = np.arange(first, first + len(edges) - 1).repeat(np.diff(edges))
            yield Band(places[: edges[-1]], columns, values[: edges[-1]])

    def _hits(
        self, rows: Integers, threads: int, progress: Callback | None, span_bytes: int
    ) -> Iterator[tuple[range, Integers, NDArray[Any], NDArray[Any]]]:
        """Each band, which of its entries are in these rows, their places in those, and values."""
        index_type = column_dtype(self.line_length)
        place_of = _finder(rows, index_type, self.nnz)
        wants_few = len(rows) * _SHORT_RUN < self.line_length  # so most values need no reading
        members = [(self.indices, index_type), (self.data, self.dtype)][: 2 - wants_few]
        chunk = (self.indices.chunks or (1,))[0] if self.indices._node.filters else 1
        step = max(span_bytes // _SPAN_ENTRY_BYTES // chunk, 1) * chunk
        for span in _divided(range(self.nnz if rows.size else 0), step):
            if progress is not None:
                progress(span.start, self.nnz)
            indices, *values = _read(members, span, threads)
            self._check_indices(indices)
            for band in _divided(span, step if wants_few else -(-step // _BANDS_PER_SPAN)):
                own = slice(band.start - span.start, band.stop - span.start)
                places = place_of(indices[own])
                hits = np.flatnonzero(places >= 0)
                if wants_few:
                    (found,) = _read([(self.data, self.dtype)], band.start + hits, threads)
                else:
                    found = values[0][own][hits]
                yield band, hits, places[hits], found

    def _transposed(self, rows: Integers, threads: int, progress: Callback | None) -> SparseRows:
        bands: deque[Band] = deque()
        counts, held = np.zeros(len(rows), np.int64), 0
        for band in self.search(rows, threads, progress, _SPAN_BYTES):
            bands.append(band._replace(columns=band.columns.astype(column_dtype(self.shape[1]))))
            np.add.at(counts, band.rows, 1)
            held += sum(array.nbytes for array in bands[-1])
            check_limit(self.data._node, 2 * held)
        return from_bands(bands, counts, self.shape[1], self.dtype)


def _finder(
    rows: Integers, dtype: np.dtype[Any], entries: int
) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """What gives the place of each index among these rising rows, or else -1."""
    if rows.size and rows[-1] - rows[0] < entries:  # so a table is no longer than the search
        table = np.full(rows[-1] - rows[0] + 3, -1, dtype)
        table[rows - rows[0] + 1] = np.arange(len(rows))
        return lambda indices: table.take(indices - int(rows[0] - 1), mode="clip")
    return lambda indices: np.where(np.isin(indices, rows), rows.searchsorted(indices), -1)


def read_rows(
    requests: Iterable[tuple[StoredMatrix, range | Integers]],
    threads: int = 0,
    progress: Callback | None = None,
    new_array: NewArray = allocate,
) -> list[SparseRows]:
    """Rows that are in range, in any order, from any matrices. One plan reads all their entries.

    A matrix that is stored by columns is searched from end to end for each request.
    """
    transfer = Transfer("unsafe")  # an index saturates, and then fails its check
    planned = []
    for matrix, wanted in requests:
        matrix.data._require_open()
        check_limit(matrix.data._node, 8 * len(wanted))
        if isinstance(wanted, range):
            wanted = np.arange(wanted.start, wanted.stop, wanted.step)
        rises = (wanted[1:] > wanted[:-1]).all()
        rows, order = (wanted, None) if rises else np.unique(wanted, return_inverse=True)
        if matrix.by_columns:
            planned.append((matrix, matrix._transposed(rows, threads, progress), order))
        else:
            planned.append((matrix, matrix._plan(transfer, rows, new_array), order))
    transfer.run(threads, progress)

    blocks = []
    for matrix, block, order in planned:
        if not matrix.by_columns:
            matrix._check_indices(block.columns)
            block = summed(block)
        if order is not None:
            entries = int(np.diff(block.offsets)[order].sum())
            check_limit(
                matrix.data._node, entries * (block.columns.itemsize + block.values.itemsize)
            )
            block = block.take(order)
        blocks.append(block)
    return blocks


def _runs(starts: Integers, offsets: Integers) -> list[tuple[Selection, slice]]:
    """What to read so that the entries from ``starts[i]`` land at ``offsets[i]``."""
    shifts, total = starts - offsets[:-1], int(offsets[-1])
    firsts = np.flatnonzero(np.diff(shifts, prepend=-1))
    if len(firsts) > 1 and len(firsts) * _SHORT_RUN > total:
        entries = np.repeat(shifts, np.diff(offsets)) + np.arange(total)
        return [(Selection.of_axes(1, [entries]), slice(None))]
    places = itertools.pairwise([*offsets[firsts].tolist(), total])
    return [
        (Selection.of_axes(1, [range(start + shift, stop + shift)]), slice(start, stop))
        for shift, (start, stop) in zip(shifts[firsts].tolist(), places, strict=True)
    ]


def _divided(entries: range, step: int) -> Iterator[range]:
    return (entries[start : start + step] for start in range(0, len(entries), step))


def _read(
    members: list[tuple[Dataset, np.dtype[Any]]], entries: range | Integers, threads: int
) -> list[NDArray[Any]]:
    transfer, arrays = Transfer("unsafe"), []
    for dataset, dtype in members:
        arrays.append(transfer.allocate(dataset._node, (len(entries),), dtype))
        transfer.add(dataset._node, Selection.of_axes(1, [entries]), arrays[-1])
    transfer.run(threads)
    return arrays


def _layout(group: Group) -> tuple[tuple[int, int], bool]:
    """The shape to show, and whether that is stored by columns."""
    attrs = group.attrs
    for order_name, shape_name in ("encoding-type", "shape"), ("h5sparse_format", "h5sparse_shape"):
        if order_name in attrs:
            order = "".join(map(_text, np.ravel(attrs[order_name]).tolist()))
            if order not in ("csr", "csc", "csr_matrix", "csc_matrix"):
                raise _damaged(group, f"its {order_name} is '{printable(order)}', not CSR or CSC")
            return _shape(group, attrs.get(shape_name)), order.startswith("csc")
    shape = group.get("shape")
    if not isinstance(shape, Dataset) or shape.size != 2:
        raise _damaged(group, "it has neither AnnData's encoding-type nor 10x's shape")
    genes, cells = _shape(group, shape[...])  # 10x stores a column for each cell
    return (cells, genes), False


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _shape(group: Group, stored: Any) -> tuple[int, int]:
    array = np.ravel(stored)
    lengths = array.tolist() if array.dtype.kind in "iuf" else []  # R may write floats
    if len(lengths) != 2 or not all(0 <= length < 2**62 and length % 1 == 0 for length in lengths):
        raise _damaged(group, "its shape is not two lengths")
    return int(lengths[0]), int(lengths[1])


def _member(group: Group, name: str, kinds: str, noun: str) -> Dataset:
    member = group[name]
    if not isinstance(member, Dataset) or member.ndim != 1:
        raise _damaged(member, "it is not a dataset with one axis")
    kind = kind_of(native(member.dtype))
    # An empty list is often written as floats, whatever it is a list of.
    if kind is None or (kind not in kinds and (len(member) or kind != "f")):
        raise _damaged(member, f"it holds {member.dtype}, not {noun}")
    return member


def _damaged(found: Dataset | Group, fault: str) -> FormatError:
    return FormatError(f"{found._where}: not a valid sparse matrix: {fault}; write the file again")
