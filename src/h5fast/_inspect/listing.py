"""The nodes of a tree, and how they are shown as text and as JSON records."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal

import numpy as np

from .._errors import printable

Kind = Literal["group", "dataset", "datatype", "link"]

_WIDEST_COLUMN = 40  # a longer cell sticks out, so that the others stay close


class TreeNode:
    """One name in a :class:`Tree`. ``shape`` and ``dtype`` are None where there is none."""

    __slots__ = ("_facts", "_level", "_name", "_parent", "dtype", "kind", "shape")

    def __init__(self, parent: TreeNode | None, name: str) -> None:
        self.kind: Kind = "link"
        self.shape: tuple[int, ...] | None = None
        self.dtype: np.dtype[Any] | None = None
        self._parent = parent
        self._name = name
        self._level: int = parent._level + 1 if parent else 0
        self._facts: dict[str, Any] = {}  # the rest of its JSON record

    @property
    def path(self) -> str:
        """The absolute path."""
        names = []
        node = self
        while node._parent:
            names.append(node._name)
            node = node._parent
        return "/".join([node._name.rstrip("/"), *reversed(names)]) or "/"

    def __repr__(self) -> str:
        return f"<{self.kind} {printable(self.path)}  {'  '.join(details(self))}".rstrip() + ">"


class Style:
    """How a drawing is dressed. This one is plain; a terminal's is not."""

    is_interactive = False

    def bold(self, text: str) -> str:
        return text

    faint = accent = bold


def drawing(
    nodes: Sequence[TreeNode],
    style: Style,
    notes: Callable[[TreeNode, int], Iterable[str]] = lambda node, indent: (),
) -> Iterator[str]:
    """A line for each node but the first. Under any node come its ``notes``, at that indent."""
    last_child = {node._parent: node for node in nodes}
    columns = _columns(nodes) if style.is_interactive else {}
    rails: list[str] = []
    for node in nodes:
        if node._level:
            is_last = last_child[node._parent] is node
            del rails[node._level - 1 :]
            branch = style.faint("".join(rails) + ("└── " if is_last else "├── "))
            yield branch + _row(node, style, columns.get(node._parent, ()))
            rails.append("    " if is_last else "│   ")
        indent = "".join(rails) + ("│ " if node in last_child else "  ")
        for note in notes(node, len(indent)):
            yield style.faint(indent) + note


def _columns(nodes: Sequence[TreeNode]) -> dict[TreeNode | None, list[int]]:
    """For each group, the widths that line up its datasets' names, shapes and types."""
    columns: dict[TreeNode | None, list[int]] = {}
    for node in nodes:
        if node.kind == "dataset" and "folded" not in node._facts:
            widths = columns.setdefault(node._parent, [0, 0, 0])
            for at, cell in enumerate([label(node), *details(node)[:2]]):
                if len(cell) <= _WIDEST_COLUMN:
                    widths[at] = max(widths[at], len(cell))
    return columns


def _row(node: TreeNode, style: Style, widths: Sequence[int]) -> str:
    cells = [label(node), *details(node)]
    if "folded" in node._facts:
        return style.faint("  ".join(cells))
    if node.kind == "dataset":
        cells[: len(widths)] = map(str.ljust, cells, widths)
        return "  ".join(filter(None, [*cells[:3], style.faint("  ".join(cells[3:]))]))
    name = style.bold(cells[0]) if node.kind == "group" else cells[0]
    return "  ".join([name, *map(style.faint, cells[1:])])


def title_of(file_name: str, node: TreeNode) -> str:
    return printable(file_name if node.path == "/" else f"{file_name}: {node.path}")


def totals(nodes: Sequence[TreeNode]) -> str:
    groups = sum(node.kind == "group" for node in nodes[1:])
    sizes = [node._facts["nbytes"] for node in nodes if node.kind == "dataset"]
    counts = f"{count(groups, 'group')}, {count(len(sizes), 'dataset')}"
    total = format_size(sum(size or 0 for size in sizes))
    return f"{counts}, {total}{' plus variable-length data' if None in sizes else ''}"


def record_of(node: TreeNode) -> dict[str, Any]:
    return {"path": node.path, "kind": node.kind, "shape": node.shape, "dtype": None} | node._facts


def label(node: TreeNode) -> str:
    return printable(node._name) + ("/" if node.kind == "group" else "")


def details(node: TreeNode) -> list[str]:
    facts = node._facts
    if "folded" in facts:
        return list(facts["folded"])
    parts = []
    if node.kind == "dataset":
        parts += ["null" if node.shape is None else str(node.shape), facts.get("dtype", "?")]
        parts.append("variable size" if facts["nbytes"] is None else format_size(facts["nbytes"]))
        if facts["chunks"]:
            parts.append(f"chunks {facts['chunks']}")
        if facts["filters"]:
            parts.append("+".join(facts["filters"]))
        if facts["storage"] in ("virtual", "external"):
            parts.append(facts["storage"])
    elif node.kind == "datatype":
        parts.append(f"type {facts.get('dtype', '?')}")
    elif "target_file" in facts:
        parts.append(f"-> {facts['target_file']}:{facts['target']}")
    elif "target" in facts:
        parts.append(f"-> {facts['target'] or '(a user-defined link)'}")
    if "cycle_to" in facts:
        parts.append(f"(cycle: back to {facts['cycle_to']})")
    if "same_as" in facts:
        parts.append(f"(same group as {facts['same_as']})")
    if "not_shown" in facts:
        parts.append(f"… ({count(facts['not_shown'], 'member')} past the depth limit)")
    if "members" in facts:
        parts.append(count(facts["members"], "member"))
    if "error" in facts:
        parts.append(f"(unreadable: {facts['error']})")
    return [printable(part) for part in parts]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_size(nbytes: int) -> str:
    """Write a size as people read it, such as ``1.5 MiB``."""
    if nbytes >= 1 << 70:  # a damaged shape can overflow a float
        return f"2^{nbytes.bit_length() - 1} B"
    power = max(nbytes.bit_length() - 1, 0) // 10
    return f"{nbytes / 1024**power:.1f} {' KMGTPE'[power]}iB" if power else f"{nbytes} B"
