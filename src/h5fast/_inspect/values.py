"""Values from a file, as strict JSON data and as text that is safe to print."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from .._errors import Error, FileChangedError, describe_error, printable
from .._types.dtypes import Empty
from .._types.names import as_str
from .._types.references import Reference, RegionReference
from .listing import TreeNode

_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


class Unreadable(str):
    """Stands for an attribute that could not be read, and says why."""


def attributes_of(owner: Any) -> dict[str, Any]:
    """An object's attributes. One that cannot be read does not hide the others."""
    found = {}
    for name in owner.attrs:
        try:
            value = owner.attrs[name]
        except FileChangedError:
            raise
        except (Error, TypeError, ValueError) as error:  # the last two if NumPy has no such type
            value = Unreadable(describe_error(error))
        found[as_str(name)] = value
    return found


def add_attributes(group: Any, nodes: Iterable[TreeNode]) -> None:
    """Add their attributes to nodes of the tree below ``group``."""
    objects: dict[int, Any] = {}  # the last at each level
    for node in nodes:
        if node.kind == "link" or "folded" in node._facts:
            continue
        try:
            found = objects[node._level - 1][node._name] if node._level else group
            objects[node._level] = found
            node._facts["attrs"] = attributes_of(found)
        except FileChangedError:
            raise
        except Error as error:
            node._facts.setdefault("error", str(error))


class Formatter:
    """Formats the values of one object's file, which it needs to say where a reference leads."""

    def __init__(self, owner: Any, most_searched: float = math.inf) -> None:
        self._owner, self._most_searched = owner, most_searched

    def data(self, value: Any) -> Any:
        """Lists, dicts, strings, finite numbers and None."""
        if isinstance(value, np.ndarray):
            if value.dtype.kind in "biu" or (
                value.dtype.char in "efd" and np.isfinite(value).all()
            ):
                return value.tolist()
            return [self.data(item) for item in value] if value.ndim else self.data(value[()])
        if isinstance(value, np.void):
            if value.dtype.names is None:
                return value.tobytes().hex()
            return {name: self.data(value[name]) for name in value.dtype.names}
        if isinstance(value, bytes | str):
            return as_str(value)
        if isinstance(value, Reference):
            kind = "region_of" if isinstance(value, RegionReference) else "reference"
            return {kind: self._path_of(value)}
        if value is None or isinstance(value, Empty):
            return None
        if isinstance(value, np.datetime64 | np.timedelta64):
            return str(value)
        if isinstance(value, np.complexfloating):
            return {"real": self.data(value.real), "imag": self.data(value.imag)}
        if isinstance(value, np.integer | np.bool_):
            return value.item()
        return value if isinstance(value, int) else _json_float(value)

    def attribute_data(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """The keys that attributes add to a JSON record."""
        errors = {name: why for name, why in attributes.items() if isinstance(why, Unreadable)}
        values = {name: self.data(v) for name, v in attributes.items() if name not in errors}
        return {"attrs": values, **({"attr_errors": errors} if errors else {})}

    def text(self, value: Any, most: float = math.inf) -> str:
        """One line, of at most ``most`` characters."""
        return shorten(self._text(value, most), most)

    def _text(self, value: Any, most: float) -> str:
        if isinstance(value, Unreadable):
            return f"(unreadable: {value})"
        if isinstance(value, np.ndarray):
            return self._list_text(value, most) if value.ndim else self._text(value[()], most)
        if isinstance(value, np.void):
            if value.dtype.names is None:
                return f"0x{value.tobytes().hex()}"
            fields = (f"{printable(n)}: {self._text(value[n], most)}" for n in value.dtype.names)
            return "{" + ", ".join(fields) + "}"
        if isinstance(value, bytes | str):
            text = printable(shorten(as_str(value), most))
            return f"'{text}'" if '"' in text and "'" not in text else f'"{text}"'
        if isinstance(value, Reference):
            kind = "region of " if isinstance(value, RegionReference) else ""
            return f"-> {kind}{printable(self._path_of(value) or '')}" if value else "-> null"
        return "empty" if isinstance(value, Empty) else str(value)

    def _list_text(self, items: Any, most: float) -> str:
        parts = []
        for item in items:
            if most < 0:
                break  # what there is already will be cut short
            parts.append(self._text(item, most))
            most -= len(parts[-1]) + 2
        return f"[{', '.join(parts)}{', …' if len(parts) < len(items) else ''}]"

    def _path_of(self, reference: Reference) -> str | None:
        if not reference:
            return None
        try:
            address = self._owner._dereference(reference)._node.address
        except Error:
            return "<no object>"
        return self._paths.get(address, f"<object at {address}>")

    @cached_property
    def _paths(self) -> dict[int, str]:
        """Each object's path by address, from one walk. ``name`` would search the file for each."""
        root = self._owner.file
        paths = {root._node.address: "/"}

        def note(path: str | bytes, found: Any) -> bool | None:
            paths[found._node.address] = "/" + as_str(path)
            return len(paths) > self._most_searched or None

        with contextlib.suppress(Error):
            root.visititems(note)
        return paths


def shorten(text: str, most: float) -> str:
    return text if len(text) <= most else text[: max(int(most) - 1, 0)] + "…"


def _json_float(value: Any) -> float | str:
    number = float(value)
    if math.isfinite(number):
        return number
    if isinstance(value, Decimal | np.longdouble) and str(value) not in _NOT_FINITE:
        return str(value)  # it is finite, but too large for a double
    return _NOT_FINITE[str(number)]
