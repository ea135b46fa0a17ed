"""Members of an archive that lies behind another transport, which holds it to one version."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Any

from .stores import LocalTransport, StoreTransport
from .transport import Piece, Settings, Stamp, Transport


class StoredMemberTransport(Transport):
    """A member that is not compressed, and whose place is known."""

    def __init__(self, archive: Transport, start: int, size: int, settings: Settings) -> None:
        super().__init__(archive.name, settings)
        self._archive, self._start = archive, start
        self.size, self.version = size, archive.version
        self.concurrency, self.needs_verifying = archive.concurrency, archive.needs_verifying

    def stamp_now(self) -> Stamp:
        return _stamp_within(self._archive, self)

    def pieces(self, start: int, end: int) -> Iterator[Piece]:
        return self._archive.pieces(self._start + start, self._start + end)


class MemberTransport(StoreTransport):
    """A member that one of fsspec's archive file systems finds and unpacks."""

    def __init__(
        self,
        archive: Transport,
        kind: Any,
        options: dict[str, Any],
        path: str,
        name: str,
        settings: Settings,
    ) -> None:
        self._archive, self._kind, self._options = archive, kind, options
        self.needs_verifying, self.commit = archive.needs_verifying, archive.commit
        super().__init__(None, path, name, settings)

    def _make_fs(self) -> Any:
        if isinstance(self._archive, LocalTransport):
            stream = self._archive.open_file()
        else:
            stream = io.BufferedReader(_Stream(self._archive), self._archive.buffer_bytes)
        # fsspec would reuse a file system, and with it the directory of an older version.
        return self._kind(fo=stream, **self._options | {"skip_instance_cache": True})

    def _first_stamp(self) -> Stamp:
        size, _ = super().stamp_now()
        return size, self._archive.version

    def stamp_now(self) -> Stamp:
        return _stamp_within(self._archive, self)


def _stamp_within(archive: Transport, member: Transport) -> Stamp:
    size, version = archive.stamp_now()
    return member.size if size == archive.size else -1, version


class _Stream(io.RawIOBase):
    def __init__(self, transport: Transport) -> None:
        self._transport, self._position = transport, 0
        self.name = transport.name  # from which fsspec infers a tar's compression

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._transport.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        block = self._transport.read(self._position, self._position + len(buffer))
        buffer[: len(block)] = block
        self._position += len(block)
        return len(block)
