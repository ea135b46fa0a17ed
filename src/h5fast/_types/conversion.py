"""Conversions that the engine does not make: of records, strings, sequences and long doubles."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import ConversionError, DTypeError
from .casting import is_bfloat16, native
from .dtypes import check_ref_dtype, check_string_dtype, check_vlen_dtype


def check_conversion(source: np.dtype[Any], target: np.dtype[Any], where: str) -> None:
    if not _converts(source, target):
        raise ConversionError(f"{where}: cannot read {_describe(source)} as {_describe(target)}")


def convert_checked(where: str, out: NDArray[Any], values: NDArray[Any], saturate: bool) -> None:
    """Convert by the rules of ``read``: an integer that does not fit saturates, or is an error."""
    if native(values.dtype) == native(out.dtype):
        out[...] = values
        return
    if not saturate and out.dtype.kind in "iu" and values.size:
        limits = np.iinfo(out.dtype)
        least, most = values.min(), values.max()
        is_finite = np.isfinite([least, most]).all()
        if not is_finite or int(least) < limits.min or int(most) > limits.max:
            raise DTypeError(
                f"{where}: a value does not fit {out.dtype}; choose a wider type, or pass "
                'casting="unsafe" to saturate'
            )
    convert_into(out, values)


def convert_into(out: NDArray[Any], values: NDArray[Any]) -> None:
    """Fields match by name, and those that ``values`` lacks are left as they are."""
    target = out.dtype
    if target.names is not None:
        for name in target.names:
            if name in (values.dtype.names or ()):
                convert_into(out[name], values[name])
    elif target.kind in "iu" and values.dtype.kind != "b":
        _saturate_into(out, values)
    elif target.kind == "T":
        texts = [text.decode() for text in values.ravel().tolist()]
        out[...] = np.array(texts, target).reshape(values.shape)
    elif (base := _sequence_base(target)) is not None:
        is_broadcast = 0 in values.strides and values.size > 1
        for index, sequence in zip(np.ndindex(values.shape), values.flat, strict=True):
            if sequence.dtype == base and not base.metadata and not is_broadcast:
                out[index] = sequence
            else:
                out[index] = np.zeros(len(sequence), base)
                convert_into(out[index], sequence)
    elif target.kind == "V" and not _is_real(values.dtype):
        out[...] = values.view(target)
    else:
        with np.errstate(over="ignore", invalid="ignore"):
            out[...] = values


def _saturate_into(out: NDArray[Any], values: NDArray[Any]) -> None:
    limits = np.iinfo(out.dtype)
    if values.dtype.kind in "iu":
        own = np.iinfo(values.dtype)
        out[...] = np.clip(values, max(limits.min, own.min), min(limits.max, own.max))
        return
    values = values.astype(np.promote_types(values.dtype, np.float64))
    high = values >= float(limits.max + 1)  # a power of two, so exact
    out[...] = np.where(high | np.isnan(values), 0, np.maximum(values, float(limits.min)))
    out[high] = limits.max


def _converts(source: np.dtype[Any], target: np.dtype[Any]) -> bool:
    if source.subdtype or target.subdtype:
        return source.shape == target.shape and _converts(source.base, target.base)
    if source.names is not None and target.names is not None:
        return all(
            _converts(source[name], target[name]) for name in {*source.names} & {*target.names}
        )
    if source.names is not None or target.names is not None:
        return False
    if check_string_dtype(source):
        return bool(check_string_dtype(target)) or (target.kind == "O" and not target.metadata)
    if source.kind == "O":
        return target.kind == "O" and _objects_convert(source, target)
    if _is_real(source):
        return _is_real(target)
    if source.kind == "V":  # opaque bytes can be taken for another type that HDF5 does not know
        return target.kind == "V" and source.itemsize == target.itemsize
    return source == target or source.kind == target.kind == "c"


def _objects_convert(source: np.dtype[Any], target: np.dtype[Any]) -> bool:
    if not target.metadata:
        return True
    from_base, to_base = _sequence_base(source), _sequence_base(target)
    if from_base is not None:
        return to_base is not None and _converts(from_base, to_base)
    return check_ref_dtype(source) is check_ref_dtype(target)


def _sequence_base(dtype: np.dtype[Any]) -> np.dtype[Any] | None:
    base = check_vlen_dtype(dtype)
    return None if base is None or base is str or base is bytes else np.dtype(base)


def _is_real(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf" or is_bfloat16(dtype)


def _describe(dtype: np.dtype[Any]) -> str:
    if dtype.kind != "O" or not dtype.metadata:
        return str(dtype)
    if check_string_dtype(dtype):
        return "variable-length strings"
    return "references" if check_ref_dtype(dtype) else f"sequences of {_sequence_base(dtype)}"
