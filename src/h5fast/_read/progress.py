"""The ``progress=`` argument. The bar is tqdm's, which suits notebooks too."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Callback = Callable[[int, int], object]
Progress = bool | Callback | None


@contextmanager
def reporting(progress: Progress) -> Iterator[Callback | None]:
    """Give the callable that a ``progress=`` argument stands for."""
    if callable(progress):
        yield progress
    elif progress is None or progress is False:
        yield None
    elif progress is not True:
        raise TypeError(f"progress must be True or a callable (done, total), not {progress!r}")
    else:
        from tqdm.auto import tqdm  # late, to keep importing h5fast quick

        with tqdm(desc="h5fast", unit="B", unit_scale=True, unit_divisor=1024) as bar:
            yield lambda done, total: _advance(bar, done, total)


def _advance(bar: Any, done: int, total: int) -> None:
    bar.total = total
    bar.update(done - bar.n)
