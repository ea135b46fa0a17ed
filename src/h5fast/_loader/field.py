"""What to take from each sample, as the user says it."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._types.casting import Casting, check_casting
from .arguments import at_least, refuse_set

Window = int | Sequence[int]


@dataclass(frozen=True, eq=False)
class Field:
    """One entry of a :class:`Loader`'s batches. Its steps apply in the order below.

    Parameters
    ----------
    name
        A dataset or a sparse matrix below each part. ``"."`` is the part itself.
    attribute
        Take this attribute of that object instead. All of a part's rows get the same value.
    sel
        An index into each sample, or into each row of its window. It may name a record's fields;
        with ``dtype``, several become a last axis.
    window
        The rows to take around the sample's own, as a new first axis: a count from that row
        onwards, or offsets such as ``range(-1, 15)``. The default is the Loader's.
    crop
        A length to cut from the first axis, or a shape for the first few, in which ``None`` keeps
        an axis whole. The cut is at a seeded random place when shuffling, and else at the start.
        Fields of one size and crop are cut at the same place.
    pad
        A value, which is not scaled, or ``"edge"`` to repeat the nearest one. It fills the rows of
        a window that lie outside the part, and the batch gains ``KEY_mask``, true for real rows.
        It also fills short samples, up to ``crop`` or else the batch's largest, and the batch
        gains ``KEY_lengths``, with a column for each axis if ``crop`` has several.
    axes
        The order of the sample's axes in the result. A window's axis stays first unless it is
        counted too.
    dtype, scale, bias, casting
        As in :meth:`Dataset.read`. ``scale`` and ``bias`` broadcast against the result. Strings
        become ``str``, unless ``dtype`` is one of bytes.
    """

    name: str
    _: KW_ONLY
    sel: Any = ...
    attribute: str | None = None
    dtype: DTypeLike | None = None
    scale: ArrayLike | None = None
    bias: ArrayLike | None = None
    casting: Casting = "same_kind"
    axes: Sequence[int] | None = None
    window: Window | None = None
    crop: int | Sequence[int | None] | None = None
    pad: complex | Literal["edge"] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise TypeError(f"a Field's name must be a str, not {type(self.name).__name__}")
        if self.attribute is not None and self.window is not None:
            raise ValueError(f"the attribute {self.attribute!r} has no rows to take a window of")
        check_casting(self.casting)
        offsets_of(self.window)
        crop_of(self)


Field.__module__ = "h5fast"


def is_scaled(field: Field) -> bool:
    return field.scale is not None or field.bias is not None


def offsets_of(window: Any) -> NDArray[np.int64]:
    """The rows of a window, counted from the sample's own. With no window there is just that."""
    if window is None:
        return np.zeros(1, np.int64)
    if not np.iterable(window):
        return np.arange(at_least(1, "window", window))
    if not (offsets := [operator.index(offset) for offset in window]):
        raise ValueError(f"the window {window!r} has no rows")
    return np.array(offsets, np.int64)


def crop_of(field: Field) -> list[int | None]:
    if field.crop is None:
        return []
    lengths: Any = field.crop if np.iterable(field.crop) else [field.crop]
    return [None if length is None else at_least(1, "crop", length) for length in lengths]


def as_fields(fields: Any, window: Window | None) -> dict[str, Field]:
    """A Loader's ``fields`` by their keys, each with the Loader's window if it has none."""
    offsets_of(window)
    refuse_set("fields", fields)
    named: dict[str, Field] = {}
    if isinstance(fields, str | Field):
        fields = [fields]
    for key, value in (
        fields.items() if isinstance(fields, Mapping) else ((None, f) for f in fields)
    ):
        field = value if isinstance(value, Field) else Field(value)
        if field.window is None and field.attribute is None:
            field = replace(field, window=window)
        if type(field.dtype).__module__ == "torch":
            field = replace(field, dtype=str(field.dtype).removeprefix("torch."))
        own_key = (field.attribute or field.name) if key is None else key
        if own_key in named:
            raise ValueError(f"two fields have the key {own_key!r}; give a mapping of keys to them")
        named[own_key] = field
    if not named:
        raise ValueError("fields is empty; name at least one dataset")
    return named
