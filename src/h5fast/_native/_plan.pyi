from collections.abc import Callable
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from ._nodes import Node
from ._selection import Selection

@final
class ItemMap:
    """How the engine turns a stored item into one of ``size`` bytes. See _types/item_maps.py."""

    size: int
    steps: tuple[tuple[str, int, int, int, Any], ...]
    covers: bool  # the steps write every byte
    def __new__(
        cls,
        stored_size: int,
        size: int,
        steps: tuple[tuple[str, int, int, int, Any], ...],
        covers: bool,
    ) -> ItemMap: ...

@final
class Plan:
    """Requests that run as one call."""

    nbytes: int  # of all the targets

    def add(
        self,
        node: Node,
        selection: Selection | None,
        out: NDArray[Any],
        stored: np.dtype[Any] | None = None,
        saturate: bool = False,
        scale: float | NDArray[np.float64] | None = None,
        bias: float | NDArray[np.float64] | None = None,
        scale_axis: int = 0,
        items: ItemMap | None = None,
        is_fresh: bool = False,
    ) -> None:
        """None selects everything. `out` has as many elements as the selection, and any strides
        and byte order. The caller has applied the casting rule. A vector of scales or biases lies
        along `scale_axis` of `out`, counted from the end. What is not numbers needs `items`."""
    def add_copies(self, nodes: list[Node], arrays: list[NDArray[Any]]) -> list[int]:
        """Adds the new arrays that need no conversion. Returns the others' places."""
    def run(
        self,
        threads: int = 0,
        progress: Callable[[int, int], object] | None = None,
        allocated: int = 0,
    ) -> None: ...

def allocate_whole(nodes: list[Node], dtypes: list[np.dtype[Any]]) -> list[NDArray[Any]]:
    """An array for each dataset, after checking their total against max_bytes."""
