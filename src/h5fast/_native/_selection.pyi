from collections.abc import Sequence
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from ._nodes import Node

def h5py_index(key: object) -> object:
    """The index with each tensor of one integer replaced by that integer, as h5py takes it."""

@final
class MultiBlockSlice:
    start: int
    stride: int
    count: int | None
    block: int
    def __init__(
        self, start: int = 0, stride: int = 1, count: int | None = None, block: int = 1
    ) -> None: ...
    def indices(self, length: int) -> tuple[int, int, int, int]: ...

def split_fields(key: Any) -> tuple[Any, str | list[str] | None]:
    """An index without the names of fields, and the one name or the several that it had."""

@final
class Selection:
    """An index into a shape, checked. Raises IndexError, TypeError or ValueError as h5py does.

    A read writes its strides here, so two threads must not read by the same Selection.
    """

    shape: tuple[int, ...]  # of the result
    # For each axis of the dataset, a range (of any step) or 1-D non-negative indices. The result
    # is their outer product, reshaped. With `flat` there is one array, of C-order positions.
    axes: tuple[range | NDArray[np.int64], ...]
    flat: bool
    fields: str | list[str] | None  # those that the key names, if `where` is a dataset of records
    def __init__(self, shape: tuple[int, ...], key: Any, where: str | Node = "") -> None: ...
    @staticmethod
    def of_axes(
        rank: int, axes: Sequence[range | NDArray[np.int64]], flat: bool = False
    ) -> Selection:
        """A selection of these `axes`, which the engine checks. Its shape is their lengths."""
    def part(self, box: Sequence[range]) -> Selection:
        """A run of each of `axes`. Its shape is the runs' lengths."""
