"""From a stored type to h5py's dtype for it, and to a way of decoding its values.

Values arrive in their type's memory form, which csrc/model/type.h defines.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._errors import DTypeError
from .._native._items import ReferenceMaker, SequenceMaker, StringMaker
from .._native._nodes import Node, Type
from . import dtypes
from .names import decode_name, escape_name
from .references import Reference, RegionReference

Decode = Callable[[NDArray[Any]], NDArray[Any]]

_LARGEST_ITEM = 2**31 - 1  # NumPy's
_POINTER = np.dtype(np.uintp)
_SEQUENCE = np.dtype([("length", np.uintp), ("address", np.uintp)])  # h5fast_sequence


class ItemType(NamedTuple):
    dtype: np.dtype[Any]  # h5py's
    raw: np.dtype[Any]  # the memory form
    decode: Decode | None = None  # from `raw` to `dtype`, if they differ
    fields: tuple[Field, ...] = ()
    selected: tuple[int, ...] = ()  # if it has only some of the stored fields, their numbers


class Field(NamedTuple):
    name: str
    item: ItemType


class _NoEquivalent(Exception):
    pass


def item_type(stored: Type, where: Callable[[], str]) -> ItemType:
    try:
        return _translate(stored)
    except _NoEquivalent as error:
        raise DTypeError(f"{where()}: NumPy has no equivalent of {error}") from None


def item_of(node: Node) -> ItemType:
    """The item type of a dataset or named type."""
    return item_type(node.type, lambda: node.where)


def own_dtype(item: ItemType) -> np.dtype[Any]:
    """Item types are remembered, so callers get a copy of any dtype that they could change."""
    return _copy(item.dtype)


def bytes_needed(count: int, item: ItemType) -> int:
    """To read that many items in their memory form, and decode them."""
    return count * (item.raw.itemsize + (item.dtype.itemsize if item.decode else 0))


def detached(values: NDArray[Any]) -> NDArray[Any]:
    """The same values, with fields that can be renamed without effect on later reads."""
    if values.dtype.names is not None:
        values = np.asarray(values, _copy(values.dtype))
    return values


def _copy(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.subdtype:
        return np.dtype((_copy(dtype.base), dtype.shape))
    if dtype.names is not None:
        return dtype.newbyteorder("|")  # changes nothing, but copies every level
    members = dtypes.check_enum_dtype(dtype)
    return dtype if members is None else dtypes.enum_dtype(dict(members), dtype.str)


def default_fill(item: ItemType) -> Any:
    """What h5py reports where the writer chose no fill value: zeros, and None for objects."""
    value = np.zeros((), own_dtype(item))
    is_text = dtypes.check_string_dtype(value.dtype)
    parts = [value]
    while parts:
        part = parts.pop()
        parts += [part[name] for name in part.dtype.names or ()]
        if part.dtype.kind == "O":
            part[...] = b"" if is_text else None
    return value[()]


def with_fields(item: ItemType, names: Sequence[str]) -> ItemType:
    """Some of a compound's fields, packed in the order given."""
    by_name = {field.name: number for number, field in enumerate(item.fields)}
    numbers = tuple(by_name[name] for name in names)
    fields = [item.fields[number] for number in numbers]
    return _record(fields, _packed(fields, "dtype"), _packed(fields, "raw"))._replace(
        selected=numbers
    )


def fields_dtype(dtype: np.dtype[Any], fields: str | Sequence[str], where: str) -> np.dtype[Any]:
    """The record of just these fields, packed."""
    if dtype.names is None:
        raise ValueError(f"{where}: only compound types have fields, and this is {dtype}")
    names = [fields] if isinstance(fields, str) else list(fields)
    for name in names:
        if name not in dtype.names:
            raise ValueError(f"{where}: no field {name!r} among {dtype.names}")
    return np.dtype({"names": names, "formats": [dtype[name] for name in names]})


def as_text(item: ItemType, encoding: str, errors: str = "strict") -> ItemType:
    """A type of strings, read as ``str``."""
    dtype = np.dtype(object)
    return ItemType(dtype, item.raw, StringMaker(dtype, item.raw, encoding, errors))


def elements_of(dtype: np.dtype[Any]) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """What NumPy makes of an array type, or of arrays of arrays: a base type, and more axes."""
    shape: tuple[int, ...] = ()
    while dtype.subdtype:
        dtype, shape = dtype.base, shape + dtype.shape
    return dtype, shape


@functools.lru_cache(maxsize=1024)
def _translate(stored: Type) -> ItemType:
    if max(stored.size, stored.memory_size) > _LARGEST_ITEM:
        raise _NoEquivalent(f"an item of {stored.size} bytes")
    item = _BY_CLASS[stored.type_class](stored)
    if item.raw.itemsize != stored.memory_size:
        raise _NoEquivalent("a type whose size is not that of its parts")
    return item


def _ordered(code: str, stored: Type) -> np.dtype[Any]:
    return np.dtype((">" if stored.is_big_endian else "<") + code)


def _cast(raw: np.dtype[Any], dtype: np.dtype[Any]) -> ItemType:
    if raw == dtype:
        return ItemType(dtype, dtype)
    return ItemType(dtype, raw, lambda items: items.astype(dtype))


def _integer(stored: Type) -> ItemType:
    if stored.precision > 64:
        raise _NoEquivalent(f"a {stored.precision}-bit integer")
    code = f"{'i' if stored.is_signed else 'u'}{stored.memory_size}"
    dtype = _ordered(code, stored)
    return _cast(np.dtype(code) if stored.widened else dtype, dtype)


def _float(stored: Type) -> ItemType:
    dtype = _ordered(_smallest_float_for(stored).char, stored)
    if stored.widened:
        return _cast(np.dtype(f"f{stored.memory_size}"), dtype)
    if stored.size == dtype.itemsize:
        return ItemType(dtype, dtype)
    if stored.size == 1:
        return ItemType(dtype, np.dtype(np.uint8), _from_float8_e4m3)

    def from_bfloat16(bits: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(np.asarray(bits.astype(np.uint32) << np.uint32(16)).view("f4"), dtype)

    return ItemType(dtype, _ordered("u2", stored), from_bfloat16)


def _from_float8_e4m3(bits: NDArray[Any]) -> NDArray[Any]:
    """libhdf5 takes this format's largest values for infinity and NaN."""
    import ml_dtypes

    return np.asarray(bits.view(ml_dtypes.float8_e4m3fn), np.float16)


def _smallest_float_for(stored: Type) -> np.dtype[Any]:
    bias = stored.exponent_bias
    for candidate in (np.float16, np.float32, np.float64, np.longdouble):
        limits = np.finfo(candidate)
        stores_leading_bit = limits.nmant == 63  # x87
        if (
            stored.size <= limits.dtype.itemsize
            and stored.mantissa_bits <= limits.nmant + stores_leading_bit
            and 2 ** min(stored.exponent_bits, 64) - 1 - bias <= limits.maxexp
            and 1 - bias >= limits.minexp
        ):
            return np.dtype(candidate)
    raise _NoEquivalent(
        f"a float with {stored.mantissa_bits} bits of mantissa "
        f"and {stored.exponent_bits} of exponent"
    )


def _time(stored: Type) -> ItemType:
    raise _NoEquivalent("HDF5's time type")


def _string(stored: Type) -> ItemType:
    length = None if stored.is_variable else stored.size
    dtype = dtypes.string_dtype("utf-8" if stored.is_utf8 else "ascii", length)
    if length is not None:
        return ItemType(dtype, dtype)
    return ItemType(dtype, _POINTER, StringMaker(dtype, _POINTER))


def _opaque(stored: Type) -> ItemType:
    dtype: np.dtype[Any] = np.dtype(f"V{stored.size}")
    tag = stored.tag or ""
    if tag.startswith("NUMPY:"):
        # The tag comes from the file: it must not turn bytes into pointers, or change their size.
        try:
            tagged = dtypes.opaque_dtype(tag[6:])
        except (TypeError, ValueError, SyntaxError):
            pass
        else:
            if tagged.itemsize == dtype.itemsize and not tagged.hasobject:
                dtype = tagged
    return ItemType(dtype, dtype)


def _compound(stored: Type) -> ItemType:
    """Fields stay at their stored offsets, unless one has been widened and no longer fits."""
    fields = [Field(escape_name(member.name), _translate(member.type)) for member in stored.members]
    if len({field.name for field in fields}) < len(fields):
        raise _NoEquivalent("a compound with two fields of one name")
    dtype = _packed(fields, "dtype")
    pair = dtypes.check_complex_dtype(dtype)
    offsets = [member.offset for member in stored.members]
    if pair is None and _fit([field.item.dtype for field in fields], offsets, stored.size):
        dtype = _placed(fields, "dtype", offsets, stored.size)
    memory_offsets = [member.memory_offset for member in stored.members]
    record = _record(fields, dtype, _placed(fields, "raw", memory_offsets, stored.memory_size))
    return record if pair is None else _as_complex(record, pair)


def _as_complex(parts: ItemType, dtype: np.dtype[Any]) -> ItemType:
    decode = parts.decode
    if decode is None:
        return ItemType(dtype, dtype)
    return ItemType(dtype, parts.raw, lambda items: decode(items).view(dtype))


def _packed(fields: Sequence[Field], which: str) -> np.dtype[Any]:
    formats = [getattr(field.item, which) for field in fields]
    if sum(dtype.itemsize for dtype in formats) > _LARGEST_ITEM:
        raise _NoEquivalent("a compound of more than 2 GiB")
    return np.dtype({"names": [field.name for field in fields], "formats": formats})


def _placed(fields: Sequence[Field], which: str, offsets: list[int], size: int) -> np.dtype[Any]:
    names = [field.name for field in fields]
    formats = [getattr(field.item, which) for field in fields]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})


def _record(fields: Sequence[Field], dtype: np.dtype[Any], raw: np.dtype[Any]) -> ItemType:
    if raw == dtype and not any(field.item.decode for field in fields):
        return ItemType(dtype, dtype, None, tuple(fields))

    def decode(items: NDArray[Any]) -> NDArray[Any]:
        records = np.zeros(items.shape, dtype)
        for name, item in fields:
            records[name] = item.decode(items[name]) if item.decode else items[name]
        return records

    return ItemType(dtype, raw, decode, tuple(fields))


def _fit(formats: Sequence[np.dtype[Any]], offsets: Sequence[int], size: int) -> bool:
    end = 0
    for offset, width in sorted(zip(offsets, (dtype.itemsize for dtype in formats), strict=True)):
        if offset < end:
            return False
        end = offset + width
    return end <= size


def _reference(stored: Type) -> ItemType:
    kinds = (Reference, dtypes.ref_dtype), (RegionReference, dtypes.regionref_dtype)
    if stored.reference_kind >= len(kinds):
        raise _NoEquivalent("the references that HDF5 1.12 added (H5T_STD_REF)")
    cls, dtype = kinds[stored.reference_kind]
    raw = np.dtype(f"V{stored.memory_size}")
    return ItemType(dtype, raw, ReferenceMaker(dtype, raw, cls))


def _enum(stored: Type) -> ItemType:
    base = _translate(stored.base)
    members = {decode_name(each.name): _value(each.value, stored.base) for each in stored.members}
    if members == {"FALSE": 0, "TRUE": 1}:
        return _cast(base.raw, np.dtype(bool))
    return _cast(base.raw, dtypes.enum_dtype(members, base.dtype))


def _value(value: bytes, stored: Type) -> int:
    bits = int.from_bytes(value, "big" if stored.is_big_endian else "little") >> stored.bit_offset
    span = 1 << stored.precision
    bits %= span
    return bits - span if stored.is_signed and 2 * bits >= span else bits


def _sequence(stored: Type) -> ItemType:
    base = _translate(stored.base)
    dtype = dtypes.vlen_dtype(base.dtype)
    # As in h5py, the sequences themselves are native and carry no metadata.
    plain = base.dtype
    if plain.kind in "iufcO":
        plain = np.dtype(plain.str.lstrip("<>"))
    element = elements_of(plain)[0]

    def finish(values: NDArray[Any]) -> NDArray[Any]:
        if base.decode:
            values = base.decode(values)
        return detached(np.asarray(values, element).view(element))

    if base.decode is None and plain == base.raw and element.kind != "V":
        return ItemType(dtype, _SEQUENCE, SequenceMaker(dtype, _SEQUENCE, plain))
    return ItemType(dtype, _SEQUENCE, SequenceMaker(dtype, _SEQUENCE, base.raw, finish))


def _array(stored: Type) -> ItemType:
    # NumPy moves these axes into an array's shape, so the base's decoder serves as it is.
    base, shape = _translate(stored.base), stored.shape
    if math.prod(shape) * max(base.dtype.itemsize, base.raw.itemsize) > _LARGEST_ITEM:
        raise _NoEquivalent(f"an array type of shape {shape}")
    return ItemType(np.dtype((base.dtype, shape)), np.dtype((base.raw, shape)), base.decode)


def _complex(stored: Type) -> ItemType:
    if stored.members:
        return _compound(stored)
    part = _translate(stored.base)
    if part.decode or part.dtype.itemsize < 4 or stored.widened:
        raise _NoEquivalent(f"complex numbers of {stored.size} bytes in this format")
    dtype = np.dtype(f"{part.dtype.str[0]}c{2 * part.dtype.itemsize}")
    return ItemType(dtype, dtype)


_BY_CLASS = {
    "integer": _integer,
    "float": _float,
    "bool": _enum,
    "complex": _complex,
    "enum": _enum,
    "bitfield": _integer,
    "opaque": _opaque,
    "string": _string,
    "compound": _compound,
    "reference": _reference,
    "vlen": _sequence,
    "array": _array,
    "time": _time,
}
