"""``h5fast show``."""

from __future__ import annotations

import json
import math
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from .. import Dataset, File, Group
from .._errors import FormatError, printable
from .._inspect.facts import add_storage, fact_rows
from .._inspect.folding import fold
from .._inspect.listing import TreeNode, count, drawing, record_of, title_of
from .._inspect.statistics import Statistics, has_numbers, summarise
from .._inspect.tree import node_of, walk
from .._inspect.values import Formatter, Unreadable, attributes_of
from .._read.progress import reporting
from .preview import Preview, read
from .selection import Key, resolve, spell
from .terminal import Terminal

_MOST_UNSELECTED_VALUES = 10_000  # in JSON
_JSON_BLOCK_ITEMS = 1 << 16
_LEAST_BYTES_FOR_BAR = 64 << 20
_MOST_ATTRIBUTE_LINES = 8  # on a terminal
_LEAST_FOR_HISTOGRAM = 20  # fewer values are all in view
_LONGEST_BAR = 40

Axes = list[int | range]


def run(path: str, name: str, selection: Key | None, as_json: bool, **options: Any) -> int:
    with File(path, **options) as file:
        found = file[name]
        node, attributes = node_of(found._node), attributes_of(found)
        try:
            axes = _select(node, selection)
        except IndexError as error:
            print(f"h5fast: {found._where}: {error}", file=sys.stderr)
            return 2
        if isinstance(found, Dataset):
            add_storage(found, node)
        show = _print_json if as_json else _print_text
        show(found, node, attributes, axes, selected=selection is not None)
        if unreadable := sum(isinstance(value, Unreadable) for value in attributes.values()):
            raise FormatError(f"{found._where}: {count(unreadable, 'attribute')} could not be read")
    return 0


def _select(node: TreeNode, selection: Key | None) -> Axes | None:
    """The selected axes, or None if the object has no values."""
    if node.shape is not None:
        return resolve(selection or (), node.shape)
    if selection is not None:
        raise IndexError(f"this {node.kind} has no values to select from")
    return None


def _shape_of(axes: Axes) -> list[int]:
    return [len(axis) for axis in axes if isinstance(axis, range)]


def _statistics(dataset: Dataset, axes: Axes) -> Statistics:
    ranges = [range(axis, axis + 1) if isinstance(axis, int) else axis for axis in axes]
    nbytes = math.prod(map(len, ranges)) * dataset._node.item_size
    has_bar = sys.stderr.isatty() and nbytes >= _LEAST_BYTES_FOR_BAR
    sys.stdout.flush()
    with reporting(has_bar) as progress:
        return summarise(dataset, ranges, progress)


# JSON


def _print_json(
    found: Any, node: TreeNode, attributes: dict[str, Any], axes: Axes | None, selected: bool
) -> None:
    formatter = Formatter(found)
    record = record_of(node) | formatter.attribute_data(attributes)
    if "fillvalue" in record:
        record["fillvalue"] = formatter.data(record["fillvalue"])
    if isinstance(found, Group):
        record["members"] = [member._name for member in walk(found._node, 1)][1:]
    if axes is not None:
        record["selection"] = spell(axes, found.shape)
        if has_numbers(node.dtype):
            record["statistics"] = _statistics_data(_statistics(found, axes), formatter)
    lines = [f"  {_dumps(key)}: {_dumps(value)}" for key, value in record.items()]
    sys.stdout.write("{\n" + ",\n".join(lines))
    if axes is not None and (selected or math.prod(_shape_of(axes)) <= _MOST_UNSELECTED_VALUES):
        sys.stdout.write(',\n  "values": ')
        sys.stdout.writelines(_values_json(found, node, axes, formatter))
    print("\n}")


def _dumps(data: object) -> str:
    return json.dumps(data, allow_nan=False)


def _statistics_data(found: Statistics, formatter: Formatter) -> dict[str, Any]:
    data = {
        key: formatter.data(getattr(found, key))
        for key in ("count", "nan", "infinite", "least", "greatest", "mean")
    }
    edges = [int(edge) if _is_whole(found) else formatter.data(edge) for edge in found.edges]
    return data | {"histogram": {"edges": edges, "counts": found.counts}}


def _values_json(dataset: Any, node: TreeNode, axes: Axes, formatter: Formatter) -> Iterator[str]:
    """Nested lists, from a block at a time."""
    shape = _shape_of(axes)
    if 0 in shape:  # whatever its other lengths
        yield "[]"
        return
    if math.prod(shape) <= _JSON_BLOCK_ITEMS:
        yield _dumps(formatter.data(read(dataset, node, axes)))
        return
    at, axis = next((at, axis) for at, axis in enumerate(axes) if isinstance(axis, range))
    rows = _JSON_BLOCK_ITEMS // math.prod(shape[1:])
    for start in range(0, len(axis), rows or 1):
        yield ", " if start else "["
        part = [*axes[:at], axis[start : start + rows] if rows else axis[start], *axes[at + 1 :]]
        for text in _values_json(dataset, node, part, formatter):
            yield text[1:-1] if rows else text
    yield "]"


# Text


def _print_text(
    found: Any, node: TreeNode, attributes: dict[str, Any], axes: Axes | None, selected: bool
) -> None:
    terminal, formatter = Terminal(), Formatter(found)

    def section(heading: str, lines: Iterable[str]) -> None:
        terminal.print(f"\n{terminal.bold(heading)}")
        for line in lines:
            terminal.print(f"  {line}".rstrip())

    terminal.print(terminal.bold(title_of(found._file.name, node)))
    if not isinstance(found, Group):
        for line in _pairs(fact_rows(node, formatter), terminal):
            terminal.print(f"  {line}")
    if attributes:
        section("Attributes", _attribute_lines(attributes, formatter, terminal))
    if isinstance(found, Group):
        nodes = list(walk(found._node, 1))
        for member in nodes:
            if "not_shown" in member._facts:
                member._facts["members"] = member._facts.pop("not_shown")
        shown = fold(nodes) if terminal.is_interactive else nodes
        section(count(len(nodes) - 1, "member"), drawing(shown, terminal))
    if axes is None or 0 in _shape_of(axes):
        return
    preview = list(Preview(found, node, formatter, terminal, selected).lines(axes))
    section(f"Values {spell(axes, found.shape)}" if selected else "Values", preview)
    if node.dtype is not None and has_numbers(node.dtype) and math.prod(_shape_of(axes)) > 1:
        summary = _statistics(found, axes)
        what = "magnitude" if node.dtype.base.kind == "c" else "value"
        section(f"Statistics of {count(summary.count, what)}", _summary_lines(summary, terminal))
        if len(summary.counts) > 1 and summary.count >= _LEAST_FOR_HISTOGRAM:
            terminal.print()
            for line in _histogram_lines(summary, node, terminal):
                terminal.print(f"  {line}".rstrip())


def _pairs(rows: Sequence[tuple[str, str]], terminal: Terminal) -> Iterator[str]:
    width = max(len(label) for label, _ in rows)
    return (f"{terminal.faint(label.ljust(width))}  {text}" for label, text in rows)


def _attribute_lines(
    attributes: dict[str, Any], formatter: Formatter, terminal: Terminal
) -> Iterator[str]:
    widest = min(max(len(printable(name)) for name in attributes), terminal.width // 3)
    room = max(terminal.width - widest - 4, 20)
    for name, value in attributes.items():
        if terminal.is_interactive:
            most = room * _MOST_ATTRIBUTE_LINES
            text = formatter.text(value, most + room)
            lines = textwrap.wrap(text, room, break_on_hyphens=False)
            if len(lines) > _MOST_ATTRIBUTE_LINES:
                lines[_MOST_ATTRIBUTE_LINES - 1 :] = [terminal.faint("… pipe this to see it all")]
        else:
            lines = [formatter.text(value)]
        yield f"{terminal.accent(printable(name).ljust(widest))}  {lines[0]}"
        yield from (f"{'':{widest}}  {line}" for line in lines[1:])


def _is_whole(found: Statistics) -> bool:
    return bool(found.least.dtype.kind != "f")


def _summary_lines(found: Statistics, terminal: Terminal) -> Iterator[str]:
    rows = []
    if found.mean is not None:
        rows += [("least", str(found.least)), ("greatest", str(found.greatest))]
        # Timestamps, say, differ only in their last digits.
        spread = found.edges[-1] - found.edges[0]
        shared = found.mean.adjusted() - spread.adjusted() if spread else 0
        rows.append(("mean", _number(Decimal(f"{found.mean:.{min(7 + max(shared, 0), 16)}g}"))))
    if found.least is None or not _is_whole(found):
        rows += [("NaN", f"{found.nan:,}"), ("infinite", f"{found.infinite:,}")]
    return _pairs(rows, terminal)


def _number(number: Decimal) -> str:
    number = number.normalize()
    return f"{number:f}" if -7 < number.adjusted() < 16 else f"{number:e}"


def _histogram_lines(found: Statistics, node: TreeNode, terminal: Terminal) -> Iterator[str]:
    edges = found.edges
    if not _is_whole(found):
        lows, highs = list(map(_number, edges[:-1])), list(map(_number, edges[1:]))
    else:
        lows = [str(max(int(edge), found.least.item())) for edge in edges[:-1]]
        highs = [str(min(int(edge) - 1, found.greatest.item())) for edge in edges[1:]]
    if lows == highs:
        names = {str(number): name for name, number in node._facts.get("enum", {}).items()}
        names = {"0": "False", "1": "True"} if node.dtype == bool else names
        labels = [printable(names.get(low, low)) for low in lows]
    else:
        left, right = max(map(len, lows)), max(map(len, highs))
        labels = [
            f"{low:>{left}} to {high:>{right}}" for low, high in zip(lows, highs, strict=True)
        ]
    counts = [f"{each:,}" for each in found.counts]
    label_width, count_width = max(map(len, labels)), max(map(len, counts))
    room = max(min(_LONGEST_BAR, terminal.width - label_width - count_width - 7), 1)
    for label, text, each in zip(labels, counts, found.counts, strict=True):
        whole, eighths = divmod(-(-each * room * 8 // max(found.counts)), 8)  # one value shows
        bar = terminal.accent("█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip())
        yield f"{terminal.faint(label.rjust(label_width))}  {text:>{count_width}}  {bar}"
