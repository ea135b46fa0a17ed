"""Reading many datasets whole, into new arrays, by one plan."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._engine import Node, Plan, allocate, check_limit
from .._reading import source_dtype
from ._objects import shape_of


def native_dtype(dataset: Node, stored: Any = None) -> np.dtype[Any]:
    """The dataset's own type, in this machine's byte order."""
    dtype = source_dtype(dataset, stored)
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def allocate_for(datasets: Sequence[Node], dtypes: Sequence[np.dtype[Any]]) -> list[NDArray[Any]]:
    """An array for each dataset, if all of them together are within `max_bytes`."""
    shapes = [shape_of(dataset) for dataset in datasets]
    needed = 0
    for dataset, shape, dtype in zip(datasets, shapes, dtypes, strict=True):
        needed += math.prod(shape) * dtype.itemsize
        check_limit(dataset, needed)
    return [allocate(shape, dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]


def read_whole(
    datasets: Sequence[Node], dtypes: Sequence[np.dtype[Any]], threads: int
) -> list[NDArray[Any]]:
    """Each dataset as its dtype, converted under "unsafe"."""
    arrays = allocate_for(datasets, dtypes)
    plan = Plan()
    allocated = 0
    for dataset, array in zip(datasets, arrays, strict=True):
        plan.add(dataset, None, array, None, True)
        allocated += array.nbytes
    plan.run(threads, None, allocated)
    return arrays
