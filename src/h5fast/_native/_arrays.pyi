from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

def allocate(shape: Sequence[int], dtype: np.dtype[Any], align: int = 64) -> NDArray[Any]: ...
def from_dlpack(producer: Any) -> NDArray[Any]: ...
def bfloat16() -> np.dtype[Any]: ...
def number_kind(dtype: np.dtype[Any]) -> Literal["b", "i", "u", "f", "c"] | None:
    """NumPy's kind, with bfloat16 a float; None for a type that the engine does not convert."""
