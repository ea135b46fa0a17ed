"""For each stored type, the reads that give exactly what h5py's would."""

from __future__ import annotations

import functools
from typing import Any

import h5py
import numpy as np
from h5py import h5t

from .._native._items import ItemReader
from .._native._nodes import Type
from .._native._patch import Shadow, leave
from .._native._plain_keys import is_plain_key
from .._types.item_maps import stored_map
from .._types.items import item_type

_NUMBERS = list(map(np.dtype, "bBhHiIlLefd"))
_CONVERSION = "a conversion that libhdf5 makes in its own way"


class Reading:
    def __init__(self, stored: Type) -> None:
        self._stored = stored
        self.type_id = type_id = type_id_of(stored)
        self.dtype = dtype = type_id.dtype
        self._is_copied = not dtype.hasobject and _is_copied(type_id)
        self.is_decoded = _is_decoded(type_id) and item_type(stored, str).dtype == dtype
        self.is_simple = self._is_copied and dtype.kind in "iuf" and not dtype.metadata
        self._exact = {each for each in (dtype, *_NUMBERS) if _is_exact(dtype, each)}
        self._copier = ItemReader(dtype, stored_map(stored, ())) if self._is_copied else None

    def own_dtype(self) -> Any:
        """Records and enums can be changed in place, so each dataset has its own."""
        return self.dtype if self.is_simple else self.type_id.copy().dtype

    def index(self, shadow: Shadow, key: Any, dtype: Any) -> Any:
        if self.is_simple and isinstance(dtype, np.dtype):
            is_exact = dtype in self._exact and not dtype.metadata
            return shadow.ours.astype(dtype)[key] if is_exact else leave(_CONVERSION)
        if dtype is None or (isinstance(dtype, np.dtype) and _is_same(dtype, self.dtype)):
            if self._copier and not h5py.check_enum_dtype(self.dtype):
                return self._copier.index(shadow.node, key)
            return shadow.ours[key] if self.is_decoded else leave("an unusual type")
        names = list(getattr(dtype, "names", None) or ())
        if names and _is_same(dtype, self._record(names)):
            if self._copier:
                members = tuple(map(self.dtype.names.index, names))
                return ItemReader(dtype, stored_map(self._stored, members)).index(shadow.node, key)
            if self.is_decoded:
                return shadow.ours.fields(names)[key]
        return leave(_CONVERSION)

    def index_fields(self, shadow: Shadow, key: Any, dtype: Any) -> Any:
        """For a key that is not plain, as in ``dataset["name", 5:]``."""
        parts = key if type(key) is tuple else (key,)
        names = [part for part in parts if type(part) is str]
        if not names or dtype is not None or (record := self._record(names)) is None:
            return leave("an unusual index")
        values = shadow.index(tuple(part for part in parts if type(part) is not str), record)
        return values if values is NotImplemented or names[1:] else values[names[0]]

    def read_direct(self, shadow: Shadow, dest: Any, key: Any, dest_key: Any) -> Any:
        if not (isinstance(dest, np.ndarray) and dest.flags.carray and dest.size):
            return leave("an unusual destination")
        is_exact = self._is_copied and dest.dtype in self._exact and not dest.dtype.metadata
        if not (is_exact or _is_same(dest.dtype, self.dtype)):
            return leave(_CONVERSION)
        whole, dest_key = np.asarray(dest), ... if dest_key is None else dest_key
        parts = dest_key if type(dest_key) is tuple else (dest_key,)
        is_view = not any(isinstance(part, list | np.ndarray) for part in parts)
        out = whole[dest_key] if is_view and is_plain_key(whole, dest_key) else None
        if not isinstance(out, np.ndarray) or not out.size or self.dtype.subdtype:
            return leave("an unusual destination")
        if is_exact:
            return shadow.ours.read(key, out=out)
        if (values := self.index(shadow, key, None)) is NotImplemented:
            return values
        if not isinstance(values, np.ndarray) or values.shape != out.shape:
            return leave("an unusual destination")
        out[...] = values

    def _record(self, names: list[str]) -> np.dtype[Any] | None:
        if len(set(names) & set(self.dtype.names or ())) < len(names):
            return None
        return np.dtype([(name, self.dtype[name]) for name in names])


def type_id_of(stored: Type) -> Any:
    return h5t.decode(b"\x03\x00" + stored.message)  # what H5Tencode puts before the message


@functools.lru_cache(maxsize=1024)
def reading_for(stored: Type) -> Reading:
    try:
        return Reading(stored)
    except (KeyError, RuntimeError) as error:  # libhdf5's, which h5py is to raise for itself
        raise TypeError from error


def _is_copied(type_id: Any) -> bool:
    """If the type that h5py asks for is the stored one, libhdf5 only copies."""
    return bool(type_id == h5t.py_create(type_id.dtype, logical=True))


def _is_decoded(type_id: Any) -> bool:
    """Whether h5fast's decoding is h5py's. They differ on references and on odd numbers."""
    kind, dtype = type_id.get_class(), type_id.dtype
    if kind == h5t.COMPOUND and dtype.names:
        return all(_is_decoded(type_id.get_member_type(i)) for i in range(len(dtype.names)))
    if kind == h5t.ARRAY:
        return _is_decoded(type_id.get_super())
    if kind == h5t.VLEN:
        base = type_id.get_super()
        return (
            base.get_class() in (h5t.INTEGER, h5t.FLOAT)
            and base.dtype.isnative
            and _is_decoded(base)
        )
    return kind == h5t.STRING or (dtype.char in "?bBhHiIlLqQefdFD" and _is_copied(type_id))


def _is_same(one: np.dtype[Any], other: np.dtype[Any] | None) -> bool:
    return other is not None and one == other and one.metadata == other.metadata


def _is_exact(stored: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    """Whether there is only one right answer. libhdf5 has its own ways with rounding and NaN."""
    if stored.metadata or wanted.metadata or wanted.char not in "bBhHiIlLqQefdFD":
        return False
    if stored == wanted:
        return True
    if stored.kind not in "iu" or not wanted.isnative:
        return False
    if wanted.kind == "f":
        return wanted.itemsize in (4, 8) and wanted.itemsize > stored.itemsize
    return wanted.kind in "iu" and np.can_cast(stored, wanted)
