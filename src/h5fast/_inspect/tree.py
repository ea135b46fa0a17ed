"""Walking a file to describe what it holds."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._errors import Error
from .._native import _walks
from .._native._nodes import Node
from .._open.opening import find, opened
from .._types.items import item_of, own_dtype
from .listing import Style, TreeNode, details, drawing, title_of, totals

_DEEPEST = 2**31 - 1  # a C int


class Tree:
    """What :func:`tree` found. Print it, iterate over its nodes, or show it in a notebook."""

    def __init__(self, file_name: str, nodes: list[TreeNode]) -> None:
        self._file_name = file_name
        self._nodes = nodes

    def __iter__(self) -> Iterator[TreeNode]:
        """The starting group, then each name below it, parents first and siblings by name."""
        return iter(self._nodes)

    def __str__(self) -> str:
        heading = "  ".join([self._title(), *details(self._nodes[0])])
        return "\n".join([heading, *drawing(self._nodes, Style()), totals(self._nodes)])

    __repr__ = __str__

    def _title(self) -> str:
        return title_of(self._file_name, self._nodes[0])

    def _repr_html_(self) -> str:
        from .notebook import Page

        return Page().tree(self._title(), self._nodes, totals(self._nodes))


def tree(source: Any, group: str = ".", *, depth: int = 100, **options: Any) -> Tree:
    """Describe everything below ``group``, down to ``depth`` levels, without reading any data.

    Soft and external links are shown, not followed. A group that has several names is listed
    under the first. An object that cannot be opened is marked, and the rest is still shown.
    """
    if operator.index(depth) < 0:
        raise ValueError(f"depth must be 0 or more, not {depth}")
    with opened(source, options) as (file, top, _):
        file, start = find(file, top, group, "group")
        nodes = list(walk(start, depth))
        file.verify()
        return Tree(file.name, nodes)


def walk(start: Node, depth: int) -> Iterator[TreeNode]:
    ancestors: list[TreeNode] = []
    for entry in _walks.walk(start, min(depth, _DEEPEST)):
        del ancestors[entry.depth :]
        node = TreeNode(ancestors[-1], entry.name) if ancestors else TreeNode(None, start.name)
        ancestors.append(node)
        if entry.node is not None:
            try:
                _describe(entry.node, node)
            except Error as error:  # a named type that cannot be read
                node._facts["error"] = str(error)
        if entry.kind != "hard":
            node._facts["target"] = entry.path
        if entry.kind == "external":
            node._facts["target_file"] = entry.filename
        if entry.listed_under is not None and entry.link_count:
            node._facts["cycle_to" if entry.is_cycle else "same_as"] = entry.listed_under
        if entry.is_cut:
            node._facts["not_shown"] = entry.link_count
        if isinstance(entry.error, Error):
            node._facts["error"] = str(entry.error)
        elif entry.error:
            raise entry.error
        yield node


def node_of(found: Node) -> TreeNode:
    """One object, as the top of a tree."""
    node = TreeNode(None, found.name)
    _describe(found, node)
    return node


def _describe(found: Node, node: TreeNode) -> None:
    node.kind = found.kind
    if found.kind == "group":
        return
    if found.kind == "dataset":
        node.shape = found.shape
        node._facts.update(
            nbytes=0 if found.shape is None else math.prod(found.shape) * found.item_size,
            storage=found.storage,
            chunks=found.chunks,
            filters=found.filters,
        )
    node.dtype = _dtype(found)
    node._facts["dtype"] = found.type_class if node.dtype is None else _type_name(node.dtype)
    varies = found.type_class == "vlen" if node.dtype is None else _varies_in_length(node.dtype)
    if varies and node._facts.get("nbytes"):
        node._facts["nbytes"] = None  # only reading the data would tell


def _varies_in_length(dtype: np.dtype[Any]) -> bool:
    if dtype.subdtype:
        return _varies_in_length(dtype.base)
    if dtype.names is not None:
        return any(_varies_in_length(dtype[name]) for name in dtype.names)
    return "vlen" in (dtype.metadata or {})


def _dtype(found: Node) -> np.dtype[Any] | None:
    number = found.number_dtype
    if number is not None and (found.stored_dtype is not None or number.name == "bfloat16"):
        return number
    try:
        return own_dtype(item_of(found))
    except (TypeError, ValueError):  # NumPy has no such type
        return None


def _type_name(dtype: np.dtype[Any]) -> str:
    metadata = dict(dtype.metadata or {})
    if dtype.names is not None:
        return "{" + ", ".join(f"{name}: {_type_name(dtype[name])}" for name in dtype.names) + "}"
    if dtype.subdtype:
        return f"{_type_name(dtype.subdtype[0])}{list(dtype.subdtype[1])}"
    if (item := metadata.get("vlen")) is not None:
        return "string" if isinstance(item, type) else f"vlen {_type_name(item)}"
    if "ref" in metadata:
        return "reference"
    if dtype.kind == "S":
        return f"string({dtype.itemsize})"
    if dtype.name.startswith("void"):
        return f"opaque({dtype.itemsize})"
    name = f"big-endian {dtype.name}" if dtype.byteorder == ">" else dtype.name
    return f"enum {name}" if "enum" in metadata else name
