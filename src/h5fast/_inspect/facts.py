"""What there is to say about one object, besides its attributes and values."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from .._errors import Error, printable
from .._types.dtypes import check_enum_dtype
from .._types.names import as_str
from .listing import TreeNode, count, format_size
from .values import Formatter

_MOST_LISTED = 20  # sources, raw files and names of an enum


def add_storage(dataset: Any, node: TreeNode) -> None:
    """Add the facts that cost too much to find for every dataset of a tree."""
    facts = node._facts
    facts["maxshape"] = dataset.maxshape
    if names := node.dtype is not None and check_enum_dtype(node.dtype):
        facts["enum"] = {as_str(name): int(number) for name, number in names.items()}
    with contextlib.suppress(Error):  # reading the values will tell of any damage
        if facts["storage"] == "virtual":
            sources = dataset.virtual_sources()
            facts["sources"] = [f"{s.file_name}:{as_str(s.dset_name)}" for s in sources]
        elif facts["storage"] == "external":
            facts["sources"] = [name for name, _, _ in dataset.external]
        else:
            facts["stored_bytes"] = dataset.id.get_storage_size()
        if node.dtype is not None and node.dtype.kind in "biufc":
            facts["fillvalue"] = dataset.fillvalue


def fact_rows(node: TreeNode, formatter: Formatter) -> list[tuple[str, str]]:
    """Labels and text, for a dataset or a named type."""
    facts = node._facts
    rows = [("type", facts["dtype"])]
    if names := facts.get("enum"):
        by_number = sorted(names, key=names.get)
        rows.append(("names", _some([f"{names[name]} = {name}" for name in by_number])))
    if node.kind == "dataset":
        size = "variable" if facts["nbytes"] is None else format_size(facts["nbytes"])
        rows = [("shape", _shape(node)), *rows, ("size", size + _on_disk(facts))]
        rows.append(("storage", _storage(facts)))
    if sources := facts.get("sources"):
        rows.append(("sources", _some(list(dict.fromkeys(sources)))))
    if np.any(facts.get("fillvalue")):
        rows.append(("fill", formatter.text(facts["fillvalue"])))
    return [(label, printable(text)) for label, text in rows]


def _shape(node: TreeNode) -> str:
    if not node.shape:
        return "none, and no data" if node.shape is None else "scalar"
    if (greatest := node._facts.get("maxshape", node.shape)) == node.shape:
        return str(node.shape)
    return f"{node.shape}, can grow to {str(greatest).replace('None', 'any')}"


def _on_disk(facts: dict[str, Any]) -> str:
    size, stored = facts["nbytes"], facts.get("stored_bytes")
    if size is None or stored is None or stored == size:
        return ""
    ratio = f" ({size / stored:.1f}x smaller)" if facts["filters"] and 0 < stored < size else ""
    return f", {format_size(stored)} in the file{ratio}"


def _storage(facts: dict[str, Any]) -> str:
    if facts["storage"] == "chunked":
        return ", ".join([f"chunks of {facts['chunks']}", *facts["filters"]])
    return {
        "compact": "compact, inside its header",
        "unwritten": "never written, so it reads as the fill value",
        "virtual": f"virtual, with {count(len(facts.get('sources', ())), 'mapping')}",
        "external": "in raw files",
    }.get(facts["storage"], str(facts["storage"]))


def _some(items: list[str]) -> str:
    more = f", and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(items[:_MOST_LISTED]) + more
