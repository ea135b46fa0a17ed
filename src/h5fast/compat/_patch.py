"""``patch``, and the object that reports on it and undoes it."""

from __future__ import annotations

import multiprocessing
import warnings
from collections import Counter
from typing import Any

_active: list[Patch] = []


class Patch:
    """Call it, or leave its ``with`` block, to undo one ``patch()``. A second call does nothing.

    ``opens`` and ``reads`` count what h5fast has served in this process meanwhile, and ``left``
    what it left to h5py, by reason.
    """

    def __init__(self) -> None:
        self._first = self._last = 0, 0, Counter[str]()

    @property
    def opens(self) -> int:
        return self._now()[0] - self._first[0]

    @property
    def reads(self) -> int:
        return self._now()[1] - self._first[1]

    @property
    def left(self) -> Counter[str]:
        return self._now()[2] - self._first[2]

    def __repr__(self) -> str:
        left = "".join(f"\n  {count} left to h5py: {why}" for why, count in self.left.most_common())
        return f"<h5fast served {self.opens} opens and {self.reads} reads{left}>"

    def __call__(self) -> None:
        if self not in _active:
            return
        from h5py._objects import phil

        from . import _hooks

        with phil:
            if self in _active:
                self._last = self._now()
                _active.remove(self)
            if not _active:
                _inherited().pop(__name__, None)
                _hooks.remove()

    def __enter__(self) -> Patch:
        return self

    def __exit__(self, *error: object) -> None:
        self()

    def _now(self) -> tuple[int, int, Counter[str]]:
        if self not in _active:
            return self._last
        from .._native._patch import counts

        return counts()


class _Inheritance:
    """Patches the process that unpickles it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return patch, ()


def _inherited() -> dict[str, Any]:
    """What multiprocessing pickles for each worker that it does not fork."""
    config: dict[str, Any] = vars(multiprocessing.current_process())["_config"]
    return config


def patch() -> Patch:
    """Have h5fast serve the files that the real h5py opens for reading, here and in new workers.

    h5py keeps all its API and its writing, and gives the same results and exceptions. It may be
    imported, and files opened, before or after. The patch holds for the whole process until each
    call has been undone, by calling what it returned or by using that as a context manager.

    If h5py does not behave as the patch needs, this warns and changes nothing.
    """
    import h5py

    result = Patch()
    if vars(h5py).get("_is_h5fast"):  # after install(), every read is ours already
        return result
    try:
        from h5py._objects import phil

        from . import _hooks

        with phil:
            _hooks.prepare()
    except Exception as error:
        warnings.warn(
            f"h5fast.compat.patch() changed nothing: h5py {h5py.__version__} failed its check "
            f"({error!r}). Install a newer h5fast.",
            RuntimeWarning,
            stacklevel=2,
        )
        return result
    with phil:
        _hooks.install()
        _active.append(result)
        _inherited()[__name__] = _Inheritance()
        result._first = result._now()
    return result
