"""``h5fast tree``."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from .. import File, tree
from .._errors import FormatError, printable
from .._inspect.folding import fold
from .._inspect.listing import TreeNode, details, drawing, record_of, title_of, totals
from .._inspect.values import Formatter, Unreadable, add_attributes
from .._open.options import label_of
from .terminal import Terminal

_SHORTEST_VALUE = 20  # however narrow the terminal


def run(
    path: str, group: str, attrs: bool, whole: bool, as_json: bool, depth: int, **options: Any
) -> int:
    terminal = Terminal()
    is_brief = terminal.is_interactive and not (whole or as_json)
    with File(path, **options) as file:
        nodes = list(tree(file, group, depth=depth))
        shown = fold(nodes) if is_brief else nodes
        top = file[group]
        if attrs:
            add_attributes(top, shown)
        if as_json:
            _print_json(shown, Formatter(top))
        else:
            title = terminal.bold(title_of(top._file.name, nodes[0]))
            terminal.print("  ".join([title, *details(nodes[0])]))
            _print_drawing(
                shown, Formatter(top), terminal, terminal.width if is_brief else math.inf
            )
            hint = " (--all lists every name)" if len(shown) < len(nodes) else ""
            terminal.print(totals(nodes) + terminal.faint(hint))
    if unreadable := sum(map(_is_unreadable, shown)):
        raise FormatError(
            f"{label_of(path)}: {unreadable} of its objects could not be read, as marked"
        )
    return 0


def _is_unreadable(node: TreeNode) -> bool:
    values = node._facts.get("attrs", {}).values()
    return "error" in node._facts or any(isinstance(value, Unreadable) for value in values)


def _print_json(nodes: Sequence[TreeNode], formatter: Formatter) -> None:
    opener = "[\n"
    for record in map(record_of, nodes):
        if "attrs" in record:
            record |= formatter.attribute_data(record["attrs"])
        sys.stdout.write(f"{opener}  {json.dumps(record, allow_nan=False)}")
        opener = ",\n"
    print("\n]")


def _print_drawing(
    nodes: Sequence[TreeNode], formatter: Formatter, terminal: Terminal, width: float
) -> None:
    def attribute_lines(node: TreeNode, indent: int) -> Iterator[str]:
        for name, value in node._facts.get("attrs", {}).items():
            label = f"@{printable(name)}"
            room = max(width - indent - len(label) - len(" = "), _SHORTEST_VALUE)
            yield f"{terminal.accent(label)} = {formatter.text(value, room)}"

    for line in drawing(nodes, terminal, attribute_lines):
        terminal.print(line)
