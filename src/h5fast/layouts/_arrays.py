"""Reading many datasets whole, into new arrays, by one plan."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._engine import Node, Plan, allocate_whole
from .._reading.shapes import shape_of


def read_whole(
    datasets: list[Node], dtypes: list[np.dtype[Any]], threads: int
) -> list[NDArray[Any]]:
    """Each dataset as its dtype, converted under "unsafe"."""
    for dataset in datasets:
        shape_of(dataset)
    arrays = allocate_whole(datasets, dtypes)
    plan = Plan()
    for dataset, array in zip(datasets, arrays, strict=True):
        plan.add(dataset, None, array, None, True)
    plan.run(threads, None, plan.nbytes)
    return arrays
