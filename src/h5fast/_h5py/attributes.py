"""``obj.attrs``."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from .._native._files import FileHandle, not_found
from .._native._handles import Attribute, AttributesHandle
from .._native._nodes import Node, attribute_names, check_limit
from .._types.dtypes import Empty, check_string_dtype
from .._types.items import bytes_needed, detached, item_type, own_dtype
from .._types.names import as_str, encode_name, escape_name
from .identifiers import AttrID
from .mappings import ReadOnlyMapping
from .refusals import writer


class AttributeManager(AttributesHandle, ReadOnlyMapping):
    """An object's attributes: in creation order where the file tracks that, else by name."""

    # Compiled, but not as slots, which would lose their arguments' names.
    __init__ = AttributesHandle._attach
    __getitem__ = AttributesHandle._require
    __contains__ = AttributesHandle._contains
    __iter__ = AttributesHandle._iterate
    __len__ = AttributesHandle._count

    def get(self, name: str | bytes, default: Any = None) -> Any:
        """The attribute's value, or ``default`` if there is none."""
        value = None if self._owner._closed else self._value(name)
        return default if value is None else value

    def get_id(self, name: str | bytes) -> AttrID:
        """The attribute's shape and type, without its value."""
        attribute = self._find(name)
        if attribute is None:
            raise self._missing(name)
        return AttrID(self._owner, attribute)

    def __repr__(self) -> str:
        if self._owner._closed:
            return "<Attributes of closed HDF5 object>"
        return f"<Attributes of HDF5 object at {id(self._owner)}>"

    create = modify = writer("write an attribute")

    @property
    def _where(self) -> str:
        return str(self._owner._where)

    def _missing(self, name: str | bytes) -> Exception:
        text, owner = escape_name(encode_name(name)), self._owner
        message = f"{owner._where}: no attribute {text!r}"
        return not_found(message, owner._file, owner._node, partial(_suggest, message, text))

    def _decode(self, attribute: Attribute, name: str | bytes) -> Any:
        """The value of an attribute that is not just numbers or strings."""
        item = item_type(attribute.type, lambda: f"{self._where}: attribute {name!r}")
        shape = attribute.shape
        if shape is None:
            return Empty(own_dtype(item))
        check_limit(self._owner._node, bytes_needed(math.prod(shape), item))
        if 0 in shape:
            return np.zeros(shape, own_dtype(item))
        raw = np.zeros(shape, item.raw)
        attribute.read_into(raw)
        values = item.decode(raw) if item.decode else raw
        if values.dtype.kind == "O" and check_string_dtype(values.dtype):
            # An attribute's variable-length strings are text, within an array type too.
            values.reshape(-1)[:] = [escape_name(text) for text in values.flat]
        values = detached(values)
        return values if values.ndim else values[()]


def _suggest(message: str, name: str, file: FileHandle, owner: Node) -> str | None:
    import difflib

    names = [as_str(own) for own in attribute_names(owner)]
    closest = difflib.get_close_matches(name, names)
    return f"{message}; did you mean {' or '.join(map(repr, closest))}?" if closest else None
