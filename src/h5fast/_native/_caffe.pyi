from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from ._nodes import Node

@final
class Gather:
    """Rows `start` to `stop` of a stream that is drawn from several datasets side by side.

    A source is a dataset, the rows to take, and perhaps a native, C-ordered array to take them from
    in the dataset's place. Without `saturate`, a value that does not fit is an error.
    """

    def __new__(
        cls,
        sources: dict[str, tuple[Node, range | NDArray[np.int64], NDArray[Any] | None]],
        start: int,
        stop: int,
        saturate: bool = False,
    ) -> Gather: ...
    def covers(self, start: int, count: int) -> bool: ...
    def read(self, start: int, count: int, outs: dict[str, NDArray[Any]], place: int) -> None:
        """Write `count` rows to each `outs[name][place:]`."""
    def read_usual(self, start: int, count: int, outs: object, dtype: np.dtype[Any]) -> bool:
        """The same from place 0, if those rows are here and `outs` is a dict of just the C-ordered
        arrays of `dtype` that they fill. Otherwise do nothing and return False."""
