"""Warnings about tensors that a whole-model read leaves out, or reads as plain integers."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np

from .._errors import DTypeError, some, warn_caller
from .._native._nodes import Node
from .._types.casting import may_be_bits
from .._types.dtypes import check_vlen_dtype
from .._types.items import item_of

EXTERNAL_LINKS = (
    "links into other files; list the datasets in names=, or pass a linked group as group="
)
_COMPLEX_FIELDS = ({"real", "imag"}, {"re", "im"}, {"r", "i"})


def why_left_out(node: Node) -> str | None:
    """For a dataset that is not plain numbers: what it is and how to read it, if it is a tensor.

    Text, references, tables and datasets without a shape are not.
    """
    if node.shape is None or node.type_class not in ("opaque", "compound", "array", "vlen"):
        return None
    if node.type_class == "opaque" and node.item_size == 2:
        return 'opaque 2-byte items; if they are bfloat16, pass stored="bfloat16"'
    try:
        dtype = item_of(node).dtype
    except DTypeError:  # NumPy has no type for it, so there is no remedy either
        return None
    if node.type_class == "opaque":
        return "opaque items; h5fast.read gives their bytes" if dtype.kind == "V" else None
    if node.type_class == "compound":
        is_complex = {name.lower() for name in dtype.names or ()} in _COMPLEX_FIELDS
        return "(real, imag) records; h5fast.read gives both fields" if is_complex else None
    element = check_vlen_dtype(dtype)
    if np.dtype(dtype if element is None else element).base.kind in "biufc":
        return "items that are themselves arrays; h5fast.read gives them"
    return None


def may_match_below(link: str, pattern: str, separator: str) -> bool:
    """True if the pattern matches the link, or could match a path that goes through it."""
    literal, *wildcard = re.split(r"[*?[]", pattern, maxsplit=1)
    return (
        fnmatchcase(link, pattern)
        or literal.startswith(link + separator)
        or (bool(wildcard) and link.startswith(literal))
    )


def warn_left_out(where: str, names_by_reason: Mapping[str, Sequence[str]]) -> None:
    lines = [f"{some(names, 5)}: {reason}" for reason, names in names_by_reason.items() if names]
    if lines:
        warn_caller("\n  ".join([f"{where}: these were not loaded:", *lines]))


def warn_if_stored_is_unused(datasets: Collection[Node]) -> None:
    """Warn after a read into new arrays, where ``stored=`` applies only to opaque data."""
    if not any(node.type_class == "opaque" for node in datasets):
        warn_integers_kept([node for node in datasets if may_be_bits(node)])


def warn_integers_kept(datasets: Sequence[Node]) -> None:
    """Warn that a read with ``stored=`` takes these 2-byte integers as numbers."""
    if datasets:
        rest = [node.name for node in datasets[1:]]
        others = f", as are those of {some(rest, 4)}" if rest else ""
        warn_caller(
            f'{datasets[0].where}: despite stored="bfloat16", its 2-byte integers are read as '
            f"numbers{others}; if they are bfloat16's bits, load them into bfloat16 targets, or "
            'use h5fast.read with stored="bfloat16"'
        )
