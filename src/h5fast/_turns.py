"""A lock that a fork cannot leave held."""

import os
import threading
import weakref


class Turns:
    """A forked child gets a new ``lock``, since the thread that held the old one is not there."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        _everyone.add(self)


def _renew_locks() -> None:
    for turns in _everyone:
        turns.lock = threading.RLock()


_everyone: weakref.WeakSet[Turns] = weakref.WeakSet()
os.register_at_fork(after_in_child=_renew_locks)
