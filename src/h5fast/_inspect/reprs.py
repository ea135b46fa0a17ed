"""Files, groups and datasets in a notebook. No dataset's values are read."""

from __future__ import annotations

import itertools
from typing import Any

from .._errors import Error
from .facts import add_storage, fact_rows
from .folding import fold
from .listing import TreeNode, title_of, totals
from .notebook import MOST_NODES, Page
from .tree import node_of, walk
from .values import Formatter, add_attributes, attributes_of

# Typing a file's name should answer at once, however much the file holds.
_MOST_WALKED = 20_000
_DEPTHS = (100, 2, 1)


def html_of(owner: Any) -> str | None:
    """An object as HTML. None if it cannot be read, so that the notebook shows its ``repr``."""
    try:
        owner._require_open()
        formatter = Formatter(owner, _MOST_WALKED)
        return (_group_html if owner._kind == "group" else _other_html)(owner, formatter)
    except Error:
        return None


def _group_html(group: Any, formatter: Formatter) -> str:
    nodes: list[TreeNode] = []
    for depth in _DEPTHS:
        nodes = list(itertools.islice(walk(group._node, depth), _MOST_WALKED + 1))
        if len(nodes) <= _MOST_WALKED:
            break
    shown = fold(nodes)
    add_attributes(group, shown[:MOST_NODES])
    is_whole = len(nodes) <= _MOST_WALKED and not any("not_shown" in n._facts for n in nodes)
    footer = totals(nodes) if is_whole else "This is only a part; h5fast.tree() lists it all."
    return Page(formatter).tree(title_of(group._file.name, nodes[0]), shown, footer)


def _other_html(owner: Any, formatter: Formatter) -> str:
    node = node_of(owner._node)
    if node.kind == "dataset":
        add_storage(owner, node)
    title = title_of(owner._file.name, node)
    return Page(formatter).one_object(title, fact_rows(node, formatter), attributes_of(owner))
