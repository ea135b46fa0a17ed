"""Lists of objects in files, which stay small when there is one for each of a million samples."""

from __future__ import annotations

from array import array
from collections.abc import Iterator

import numpy as np

from .._native._files import FileHandle
from .._native._nodes import Node
from .numbering import Integers

#: A Node takes a few kilobytes, so after this many only the way to each is kept.
_MOST_KEPT = 4096


class Nodes:
    def __init__(self) -> None:
        self._kept: list[Node] = []
        self.files: list[FileHandle] = []
        self._addresses = array("Q")
        self._names: list[str] = []
        self.is_remote = False

    def append(self, file: FileHandle, node: Node) -> None:
        self.files.append(file)
        self.is_remote |= node.is_remote
        # A remote header that has left the cache would cost a round trip.
        if not self._names and (len(self._kept) < _MOST_KEPT or node.is_remote):
            self._kept.append(node)
            return
        self._addresses.append(node.address)
        self._names.append(node.name)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, number: int) -> Node:
        if (later := number - len(self._kept)) < 0:
            return self._kept[number]
        return self.files[number].at(self._addresses[later], self._names[later])

    def __iter__(self) -> Iterator[Node]:
        return map(self.__getitem__, range(len(self)))

    def addresses(self) -> Integers:
        return np.array([*(node.address for node in self._kept), *self._addresses], np.int64)

    def take(self, numbers: Integers) -> tuple[list[Node], Integers]:
        """A list that has these nodes, and the place of each in it."""
        if not self._names:
            return self._kept, numbers
        distinct, places = np.unique(numbers, return_inverse=True)
        return [self[number] for number in distinct.tolist()], places
