from typing import final

import numpy as np
from numpy.typing import NDArray

_Integers = NDArray[np.int64]

def key_of(*keys: int) -> int:
    """64 bits that depend on nothing but the keys, which are 0 or more."""

def permutation(length: int, *keys: int) -> _Integers:
    """`range(length)` in an order that depends on nothing but the keys."""

def random_below(limits: _Integers, numbers: _Integers, key: int) -> _Integers:
    """For each number, a value below its limit that depends only on those two and the key."""

def permuted(positions: _Integers, lengths: _Integers, numbers: _Integers, key: int) -> _Integers:
    """What is at each position of a permutation of `range(length)`, which is never stored.

    Each number has a permutation of its own.
    """

def even_permutation(length: int, key: int) -> _Integers:
    """`range(length)` in a random order of which every stretch covers the whole range evenly."""

@final
class Mixer:
    """The bookkeeping of a rolling buffer: the row in each slot, and the next sample to leave.

    Samples leave at random during a lap, and otherwise as they came. A slot is free once every
    sample that needs its row has left.
    """

    free: int  # slots
    waiting: int  # samples
    ready: int  # those of them that may leave
    def __new__(cls, capacity: int) -> Mixer: ...
    def start_lap(self, length: int, key: int) -> None:
        """The oldest `length` samples, some of which may be yet to come, are the next to leave."""
    def admit(
        self, samples: _Integers, starts: _Integers, stops: _Integers, fresh: _Integers
    ) -> tuple[_Integers, _Integers]:
        """Take samples that each need a range of rows, and return the rows to read and their slots.

        The last `fresh` rows of a range get new slots. The rest are those of the sample before.
        """
    def release(self, count: int) -> None:
        """Make the next `count` samples ready."""
    def draw(self, count: int, width: int) -> tuple[_Integers, _Integers]:
        """Samples, and for each the slots of its first `width` rows."""
    def held(self) -> tuple[_Integers, _Integers]:
        """The rows that samples still need, and their slots."""
