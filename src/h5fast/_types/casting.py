"""Which type a read has, which it gives, and whether the one may become the other."""

from __future__ import annotations

import functools
from typing import Any, Literal

import numpy as np

from .._errors import DTypeError
from .._native._arrays import bfloat16, number_kind
from .._native._nodes import Node
from .items import item_of

Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
_CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")
NUMERIC_CLASSES = frozenset(("integer", "float", "bool", "complex", "enum", "bitfield"))
_FLOAT16, _FLOAT32 = np.dtype("float16"), np.dtype("float32")


def as_dtype(dtype: Any) -> np.dtype[Any]:
    """A dtype in this machine's byte order. NumPy knows "bfloat16" only after an import."""
    if isinstance(dtype, str) and dtype == "bfloat16":
        return bfloat16()
    return native(np.dtype(dtype))


def native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    # `isnative` overlooks the fields that are arrays.
    return dtype if dtype.isnative and dtype.names is None else dtype.newbyteorder("=")


def as_key(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """A caller's dtype, for a cache. Inner fields can be renamed without changing its hash."""
    return dtype if dtype.base.names is None else dtype.newbyteorder("|")


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.kind != "f" and number_kind(dtype) == "f"


def is_long_double(dtype: np.dtype[Any]) -> bool:
    """True for long doubles, real or complex. The engine has no kernels for them."""
    return dtype.char in "gG"


def kind_of(dtype: np.dtype[Any]) -> str | None:
    """NumPy's letter for a number that converts, with "f" for bfloat16."""
    return dtype.kind if is_long_double(dtype) else number_kind(dtype)


def as_stored(stored: Any) -> np.dtype[Any] | None:
    """Check a ``stored=`` argument."""
    if stored is None:
        return None
    if not is_bfloat16(dtype := as_dtype(stored)):
        raise ValueError(f'stored must be "bfloat16" or None, not {stored!r}')
    return dtype


def source_dtype(node: Node, stored: Any = None) -> np.dtype[Any]:
    """The type of a dataset of numbers, in this machine's byte order."""
    dtype = node.number_dtype
    if dtype is None and node.type_class in NUMERIC_CLASSES:  # such as long double
        dtype = item_of(node).dtype
    if dtype is None:
        raise DTypeError(
            f"{node.where}: its type is {node.type_class}, {node.item_size} bytes wide, which is "
            "not a number that h5fast converts; read it by itself, with no dtype"
        )
    restated = as_stored(stored)
    if restated is None:
        return native(dtype)
    if node.item_size != 2 or node.widened or node.number_dtype is None:
        raise DTypeError(
            f"{node.where}: its type is {native(dtype)}, so it cannot be stored as bfloat16, "
            "which has 2 bytes; leave out stored="
        )
    return restated


def stored_for(
    node: Node, stored: np.dtype[Any] | None, target: np.dtype[Any] | None = None
) -> np.dtype[Any] | None:
    """What a whole model's ``stored=`` says of one dataset.

    A model may hold real 2-byte integers too, so those are bits only for a bfloat16 target.
    """
    if stored is None or node.item_size != 2:
        return None
    if node.type_class == "opaque":
        return stored
    return stored if target is not None and is_bfloat16(target) and may_be_bits(node) else None


def may_be_bits(node: Node) -> bool:
    """True for a dataset of 2-byte integers, which is how some programs save bfloat16."""
    return (
        node.item_size == 2
        and node.type_class in ("integer", "bitfield")
        and node.number_dtype is not None
        and not node.widened
    )


def scaled_dtype(source: np.dtype[Any], is_scaled: bool) -> np.dtype[Any]:
    """What a read gives when nobody says."""
    return _FLOAT32 if is_scaled and source.kind in "biu" else source


def check_casting(casting: str) -> None:
    if casting not in _CASTINGS:
        raise ValueError(f"casting must be one of {_CASTINGS}, not {casting!r}")


def check_cast(
    where: str | Node,
    source: np.dtype[Any],
    target: np.dtype[Any],
    casting: str,
    is_scaled: bool = False,
) -> None:
    remedy = _find_obstacle(source, as_key(target), casting, is_scaled)
    if remedy is not None:
        place = where if isinstance(where, str) else where.where
        raise DTypeError(f"{place}: cannot read {native(source)} as {native(target)}; {remedy}")


@functools.lru_cache(maxsize=1024)
def _find_obstacle(
    source: np.dtype[Any], target: np.dtype[Any], casting: str, is_scaled: bool
) -> str | None:
    check_casting(casting)
    source, target = native(source), native(target)
    source_kind, target_kind = kind_of(source), kind_of(target)
    if is_scaled and target_kind != "f":
        return "scale and bias need a floating-point target"
    if source == target:
        return None
    if source == np.dtype("V2"):
        return 'if these opaque bytes are bfloat16, say so with stored="bfloat16"'
    if source_kind is None or target_kind is None:
        return "only bool, integers, floats and complex numbers convert"
    if (source_kind == "c") != (target_kind == "c"):
        return "complex numbers convert only to and from complex ones"
    if _can_cast(source, target, casting):
        return None
    enough = next(rule for rule in _CASTINGS if _can_cast(source, target, rule))
    return f'casting="{casting}" forbids it, so choose another type or pass casting="{enough}"'


def _can_cast(source: np.dtype[Any], target: np.dtype[Any], casting: Any) -> bool:
    """Compare two different types. bfloat16 holds the integers float16 does, and fits float32."""
    if casting in ("no", "equiv"):
        return False
    if is_bfloat16(target):
        if casting == "safe" and source.kind == "f":
            return False
        target = _FLOAT16
    return np.can_cast(_FLOAT32 if is_bfloat16(source) else source, target, casting)
