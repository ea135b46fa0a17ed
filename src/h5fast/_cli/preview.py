"""A dataset's values as a table that fits the screen. Only what is shown is read."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._boxes import as_slice
from .._errors import printable
from .._inspect.listing import TreeNode
from .._inspect.statistics import has_numbers
from .._inspect.values import Formatter, shorten
from .._types.names import as_str
from .selection import spell
from .terminal import Terminal

_MOST_ROWS, _MOST_SELECTED_ROWS = 20, 200  # beyond that, only the two ends are shown
_END_ROWS = 4
_MOST_COLUMNS = 40
_LONGEST_CELL = 40
_GAP = "…"


def read(dataset: Any, node: TreeNode, axes: Sequence[int | range]) -> Any:
    key = tuple(
        axis if isinstance(axis, int) else as_slice(axis) if axis else slice(0) for axis in axes
    )
    # Indexing follows h5py, which gives bfloat16 as raw bytes.
    return dataset.read(key)[()] if has_numbers(node.dtype) else dataset[key]


class Preview:
    def __init__(
        self, dataset: Any, node: TreeNode, formatter: Formatter, terminal: Terminal, selected: bool
    ) -> None:
        self._dataset, self._node, self._formatter = dataset, node, formatter
        self._terminal, self._width = terminal, terminal.width - 2
        self._most_rows = _MOST_SELECTED_ROWS if selected else _MOST_ROWS
        self._names = {number: name for name, number in node._facts.get("enum", {}).items()}

    def lines(self, axes: list[int | range]) -> Iterator[str]:
        """The last two axes that have a length make a table, and any others a series of them."""
        ranges = {at: axis for at, axis in enumerate(axes) if isinstance(axis, range)}
        long = [at for at, axis in ranges.items() if len(axis) > 1]
        if not long:
            yield from self._one([axis if isinstance(axis, int) else axis[0] for axis in axes])
            return
        inner = long[-2:]
        outer = {at: axis for at, axis in ranges.items() if at not in inner}
        rows = math.prod(len(ranges[at]) for at in long[:-1])
        firsts = [axis if rows <= self._most_rows else axis[:1] for axis in outer.values()]
        for places in itertools.product(*firsts):
            part = list(axes)
            for at, place in zip(outer, places, strict=True):
                part[at] = place
            if len(long) > 2:
                yield self._terminal.faint(spell(part, self._dataset.shape))
            yield from (self._plane if len(inner) == 2 else self._line)(part, *inner)
        if len(long) > 2 and rows > self._most_rows:
            more = math.prod(map(len, outer.values())) - 1
            yield self._terminal.faint(f"{_GAP} and {more:,} more; give a selection to see others")

    def _read(self, axes: list[int | range], changes: dict[int, range]) -> Any:
        return read(self._dataset, self._node, [changes.get(at, a) for at, a in enumerate(axes)])

    def _one(self, axes: list[int | range]) -> Iterator[str]:
        value = self._read(axes, {})
        if isinstance(value, bytes | str) and value:
            yield from map(printable, as_str(value).expandtabs().split("\n"))
        elif self._names:
            yield self._cell(value, math.inf)
        else:
            yield self._formatter.text(value)

    def _line(self, axes: list[int | range], at: int) -> Iterator[str]:
        axis, dtype = axes[at], self._node.dtype
        assert isinstance(axis, range)
        assert dtype is not None
        if has_numbers(dtype) and not dtype.shape:
            yield from self._numbers(axes, at, axis)
            return
        rows = [["", *map(printable, dtype.names)]] if dtype.names else []
        room = self._width - len(str(max(axis[0], axis[-1]))) - 2
        for end in _ends(axis, self._most_rows, _END_ROWS):
            if not end:
                rows.append([_GAP])
            for place, item in zip(end, self._read(axes, {at: end}) if end else (), strict=True):
                if dtype.names:
                    rows.append([str(place), *(self._cell(item[name]) for name in dtype.names)])
                else:
                    rows.append([str(place), self._cell(item, room)])
        if dtype.names and _table_width(rows) > self._width:
            rows = self._sideways(rows)
        yield from self._table(rows, has_header=bool(dtype.names), is_numeric=bool(dtype.names))

    def _sideways(self, rows: list[list[str]]) -> list[list[str]]:
        """A line for each field, with as many of the first records as fit."""
        turned = [list(line) for line in itertools.zip_longest(*rows, fillvalue=_GAP)]
        kept = len(rows)
        while kept > 2 and _table_width(turned) > self._width:
            kept -= 1
            turned = [[*line[:kept], _GAP] for line in turned]
        return turned

    def _numbers(self, axes: list[int | range], at: int, axis: range) -> Iterator[str]:
        """Numbers, several to a line, each line after the position of its first."""
        for per_line in 10, 5, 2, 1:
            rows = []
            for end in _ends(range(0, len(axis), per_line), self._most_rows, _END_ROWS):
                if not end:
                    rows.append([_GAP])
                    continue
                part = axis[end[0] : end[-1] + per_line]
                cells = [self._cell(item) for item in self._read(axes, {at: part})]
                starts = range(0, len(part), per_line)
                rows += [[str(part[first]), *cells[first : first + per_line]] for first in starts]
            if _table_width(rows) <= self._width:
                break
        yield from self._table(rows, has_header=False, is_numeric=True)

    def _plane(self, axes: list[int | range], down: int, across: int) -> Iterator[str]:
        tall, wide = axes[down], axes[across]
        assert isinstance(tall, range)
        assert isinstance(wide, range)
        sides = _ends(wide, _MOST_COLUMNS, _MOST_COLUMNS // 2)
        rows = [["", *(str(place) for side in sides for place in side)]]
        for end in _ends(tall, self._most_rows, _END_ROWS):
            if not end:
                rows.append([_GAP])
                continue
            boxes = [self._read(axes, {down: end, across: side}) for side in sides if side]
            for place, *parts in zip(end, *boxes, strict=True):
                rows.append([str(place), *(self._cell(item) for part in parts for item in part)])
        # Drop columns from the middle until the rest fit.
        kept, fitted = min(len(wide) - 1, _MOST_COLUMNS) // 2, rows
        while kept and (len(fitted[0]) <= len(wide) or _table_width(fitted) > self._width):
            fitted = [[*r[: 1 + kept], _GAP, *r[-kept:]] if r[1:] else r for r in rows]
            if _table_width(fitted) <= self._width:
                break
            kept -= 1
        yield from self._table(fitted, has_header=True, is_numeric=has_numbers(self._node.dtype))

    def _cell(self, item: Any, most: float = _LONGEST_CELL) -> str:
        if self._names and item in self._names:
            return shorten(printable(self._names[item]), most)
        if isinstance(item, np.floating | np.complexfloating) and np.isfinite(complex(item)):
            return f"{item:.6g}"
        return self._formatter.text(item, most)

    def _table(self, rows: list[list[str]], has_header: bool, is_numeric: bool) -> Iterator[str]:
        widths, faint = _widths(rows), self._terminal.faint
        justify = str.rjust if is_numeric else str.ljust
        for number, (place, *cells) in enumerate(rows):
            text = "  ".join(map(justify, cells, widths[1:])).rstrip()
            line = faint(text) if has_header and number == 0 else text
            yield f"{faint(place.rjust(widths[0]))}  {line}".rstrip()


def _ends(axis: range, most: int, each: int) -> list[range]:
    """The whole axis, or its two ends with an empty range between them."""
    return [axis] if len(axis) <= most else [axis[:each], range(0), axis[-each:]]


def _widths(rows: list[list[str]]) -> list[int]:
    return [max(map(len, column)) for column in itertools.zip_longest(*rows, fillvalue="")]


def _table_width(rows: list[list[str]]) -> int:
    return sum(width + 2 for width in _widths(rows)) - 2
