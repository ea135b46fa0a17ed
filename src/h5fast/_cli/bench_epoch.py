"""What ``h5fast bench`` says of training: a shuffled epoch's cost, and which chunks would help."""

from __future__ import annotations

import glob
import math
import posixpath
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from .. import File, Loader, SparseMatrix
from .._errors import printable
from .._inspect.listing import count, format_size
from .._sparse.stored import is_sparse

_MOST_BATCH_ROWS, _MOST_BATCH_BYTES = 128, 16 << 20
#: How long batches are taken after the first. The rest of the epoch is reckoned from their pace.
_SECONDS = 1.0
#: Chunks of this size compress about as well as larger ones, and decode in well under 1 ms.
_GOOD_CHUNK_BYTES = 64 << 10


def largest_family(file: File, names: Iterable[str]) -> list[str]:
    """The datasets that look most like samples: many bytes, in rows of one shape and type.

    Names that differ only in their numbers, as episodes do, count together.
    """
    families: dict[object, list[str]] = defaultdict(list)
    for name in names:
        dataset = file[name]
        if dataset.shape and dataset.shape[0] > 1 and dataset.size:
            families[re.sub(r"\d+", "", name), dataset.shape[1:], dataset.dtype].append(name)
    family = max(families.values(), key=lambda f: sum(file[n].nbytes for n in f), default=[])
    groups = [posixpath.dirname(name) for name in family]
    return groups if all(is_sparse(file[group]) for group in groups) else family


def describe(file: File, names: list[str]) -> Iterator[str]:
    first = file[names[0]]
    rows = SparseMatrix(first) if is_sparse(first) else first
    row_bytes = max(math.prod(rows.shape[1:]) * rows.dtype.itemsize, 1)
    batch_size = max(min(_MOST_BATCH_ROWS, _MOST_BATCH_BYTES // row_bytes), 1)
    start = time.perf_counter()
    parts = [glob.escape(name) for name in names]
    with Loader(file, {"rows": "."}, batch_size, parts=parts, shuffle=True) as loader:
        seconds, is_whole = _time_epoch(loader, start)
        explanation = loader.explain()

    others = f" and {len(names) - 1:,} like it" if len(names) > 1 else ""
    cost = f"takes {seconds:.3f} s" if is_whole else f"would take about {seconds:,.0f} s"
    yield f"A shuffled epoch of {printable(names[0])}{others} {cost} with h5fast.Loader:"
    yield from (f"  {line}" for line in explanation.splitlines())
    if isinstance(rows, SparseMatrix):
        if rows._stored.by_columns:
            yield "  It is stored by columns, so every read searches all of it. CSR would help."
    elif advice := _chunk_advice(first, row_bytes, explanation.chunk_rows):
        yield f"  {advice}"


def _time_epoch(loader: Loader, start: float) -> tuple[float, bool]:
    """The seconds since ``start`` at which it ends, and whether they were all measured."""
    for done, _ in enumerate(loader):
        now = time.perf_counter()
        if not done:
            first = now
        elif now - first > _SECONDS and done < len(loader) - 1:
            return first - start + (now - first) / done * (len(loader) - 1), False
    return time.perf_counter() - start, True


def _chunk_advice(dataset: Any, row_bytes: int, most_rows: int | None) -> str | None:
    shape, chunks = dataset.shape, dataset.chunks
    if chunks is None:
        return None
    rows = max(min(_GOOD_CHUNK_BYTES // row_bytes, most_rows or shape[0], shape[0]), 1)
    remedy = f"Chunks of {(rows, *shape[1:])} would help any reader."
    if dataset._node.filters and min(chunks[0], shape[0]) > 4 * rows:
        decoded = format_size(chunks[0] * row_bytes)
        return f"One row, read alone, decodes {decoded} to give {format_size(row_bytes)}. {remedy}"
    pieces = math.prod(
        -(-length // side) for length, side in zip(shape[1:], chunks[1:], strict=True)
    )
    if pieces > 4 * (row_bytes // _GOOD_CHUNK_BYTES + 1):
        return f"Each row lies in {count(pieces, 'chunk')}. {remedy}"
    return None
