"""Ranges of a seekable file object."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from .._errors import ClosedError, printable
from .transport import Piece, Settings, Stamp, Transport

_READ_BYTES = 4 << 20


def size_of(stream: Any) -> int:
    position = stream.tell()
    stream.seek(0, os.SEEK_END)
    size: int = stream.tell()
    stream.seek(position)
    return size


def read_range(stream: Any, start: int, end: int) -> bytearray:
    """Read a range, or less if the stream ends first. The stream is left where the read ended."""
    stream.seek(start)
    block = bytearray(end - start)
    done = 0
    with memoryview(block) as rest:
        while done < len(block) and (got := _read_into(stream, rest[done : done + _READ_BYTES])):
            done += got
    return block if done == len(block) else block[:done]


def _read_into(stream: Any, buffer: memoryview) -> int:
    if hasattr(stream, "readinto"):
        try:
            return int(stream.readinto(buffer) or 0)
        except NotImplementedError:  # inherited from RawIOBase by a class that has only read()
            pass
    block = stream.read(len(buffer))
    buffer[: len(block)] = block
    return len(block)


class StreamTransport(Transport):
    """The object is used by one thread at a time, and only by threads that call h5fast."""

    def __init__(self, stream: Any, name: str, size: int, settings: Settings) -> None:
        super().__init__(name, settings)
        self._stream = stream
        self.size = size

    def stamp_now(self) -> Stamp:
        with self.lock():
            self._require_open()
            return size_of(self._stream), None

    def pieces(self, start: int, end: int) -> Iterator[Piece]:
        with self.lock():
            self._require_open()
            piece = read_range(self._stream, start, end)
        if len(piece) < end - start:
            raise self.change_error()
        yield piece

    def _require_open(self) -> None:
        if getattr(self._stream, "closed", False):
            raise ClosedError(
                f"{printable(self.name)}: its file object was closed, and is read lazily; keep it "
                "open, or pass lazy=False"
            )
