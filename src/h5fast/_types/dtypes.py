"""HDF5 types that NumPy lacks, spelt in dtype metadata exactly as h5py spells them."""

from __future__ import annotations

import codecs
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .references import Reference, RegionReference


class Empty:
    """The value of a dataset or attribute that has a type but no shape and no data."""

    shape = None
    size = None

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype: np.dtype[Any] = np.dtype(dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Empty) and self.dtype == other.dtype

    def __repr__(self) -> str:
        return f"Empty(dtype={self.dtype!r})"


class string_info(NamedTuple):
    encoding: str
    length: int | None  # in bytes; None if it varies


def _tagged(dtype: DTypeLike, **metadata: object) -> np.dtype[Any]:
    return np.dtype(np.dtype(dtype), metadata=metadata)


def _tag(dtype: np.dtype[Any], key: str) -> Any:
    return (getattr(dtype, "metadata", None) or {}).get(key)


ref_dtype = _tagged(object, ref=Reference)
regionref_dtype = _tagged(object, ref=RegionReference)


def string_dtype(encoding: str = "utf-8", length: int | None = None) -> np.dtype[Any]:
    """The dtype of strings of ``length`` bytes, or of any length."""
    encoding = codecs.lookup(encoding).name
    if encoding not in ("ascii", "utf-8"):
        raise ValueError(f"HDF5 strings are 'utf-8' or 'ascii', not {encoding!r}")
    if length is None:
        return _tagged(object, vlen=str if encoding == "utf-8" else bytes)
    if not isinstance(length, int):
        raise TypeError(f"length is an int or None, not {length!r}")
    return _tagged(f"S{length}", h5py_encoding=encoding)


def vlen_dtype(basetype: Any) -> np.dtype[Any]:
    """The dtype of variable-length sequences of ``basetype``."""
    return _tagged(object, vlen=basetype)


def enum_dtype(values_dict: Mapping[Any, int], basetype: DTypeLike = np.uint8) -> np.dtype[Any]:
    """The dtype of integers with named values."""
    if np.dtype(basetype).kind not in "iu":
        raise TypeError(f"an enum is based on an integer type, not {np.dtype(basetype)}")
    return _tagged(basetype, enum=values_dict)


def opaque_dtype(np_dtype: DTypeLike) -> np.dtype[Any]:
    """The dtype of NumPy values, such as dates, that HDF5 holds as plain bytes."""
    dtype = np.dtype(np_dtype)
    if dtype.kind == "O" or dtype.names or dtype.subdtype or not dtype.itemsize:
        raise TypeError(f"{dtype} cannot be opaque data")
    return _tagged(dtype, h5py_opaque=True)


def complex_compat_dtype(
    complex_dtype: DTypeLike, names: Sequence[str] = ("r", "i")
) -> np.dtype[Any]:
    """The pair of floats that stands for a complex type before HDF5 2."""
    dtype = np.dtype(complex_dtype)
    if dtype.kind != "c":
        raise TypeError(f"{dtype} is not a complex type")
    real, imaginary = names
    part = f"{dtype.str[0]}f{dtype.itemsize // 2}"
    return np.dtype([(real, part), (imaginary, part)])


def check_string_dtype(dt: np.dtype[Any]) -> string_info | None:
    """The encoding and length of a string type; None for other types."""
    base = check_vlen_dtype(dt)
    if base is str or base is bytes:
        return string_info("utf-8" if base is str else "ascii", None)
    if dt.kind == "S":
        return string_info(_tag(dt, "h5py_encoding") or "ascii", dt.itemsize)
    return None


def check_vlen_dtype(dt: np.dtype[Any]) -> Any:
    """The base of a variable-length type (str or bytes for strings); None for other types."""
    return str if getattr(dt, "kind", None) == "T" else _tag(dt, "vlen")


def check_enum_dtype(dt: np.dtype[Any]) -> dict[Any, int] | None:
    """The names and values of an enum; None for other types."""
    members: dict[Any, int] | None = _tag(dt, "enum")
    return members


def check_ref_dtype(dt: np.dtype[Any]) -> type[Reference] | None:
    """Reference or RegionReference for a reference type; None for other types."""
    cls: type[Reference] | None = _tag(dt, "ref")
    return cls


def check_opaque_dtype(dt: np.dtype[Any]) -> bool:
    """True for the dtype of NumPy values that the file holds as plain bytes."""
    return bool(_tag(dt, "h5py_opaque"))


def check_complex_dtype(
    dt: np.dtype[Any], names: Sequence[str] | None = ("r", "i")
) -> np.dtype[Any] | None:
    """The complex type that ``dt`` is or, as a pair of floats, stands for; else None."""
    if dt.kind == "c":
        return dt
    if dt.names is None or len(dt.names) != 2 or (names is not None and dt.names != tuple(names)):
        return None
    part = dt[0]
    if part != dt[1] or part.kind != "f" or part.itemsize < 4:
        return None
    return np.dtype(f"{part.str[0]}c{2 * part.itemsize}")


def special_dtype(**kwds: Any) -> np.dtype[Any]:
    """The older spelling: one of ``vlen=base``, ``enum=(base, members)`` or ``ref=cls``."""
    kind, value = _one_special(kwds)
    if kind == "vlen":
        return vlen_dtype(value)
    if kind == "enum":
        base, members = value
        return enum_dtype(members, base)
    if value not in (Reference, RegionReference):
        raise ValueError("ref is Reference or RegionReference")
    return _tagged(object, ref=value)


def check_dtype(**kwds: np.dtype[Any]) -> Any:
    """The older spelling: one of ``vlen=dtype``, ``enum=dtype`` or ``ref=dtype``."""
    kind, dtype = _one_special(kwds)
    return _tag(dtype, kind)


def _one_special(keywords: dict[str, Any]) -> tuple[str, Any]:
    if len(keywords) != 1 or not keywords.keys() <= {"vlen", "enum", "ref"}:
        raise TypeError(f"give one of vlen=, enum= and ref=, not {sorted(keywords)}")
    return next(iter(keywords.items()))
