"""Enough to open the same remote file again, and to know it is the same."""

from __future__ import annotations

from typing import Any

from .._native._engine import FileHandle
from .._open.opening import open_handle, transport_for
from .._open.transport import Transport
from .._open.url_text import without_secrets
from .origin import Origin


class RemoteOrigin(Origin):
    """Its `path` is safe to show, and its `url` and `storage_options` are not."""

    def __init__(
        self,
        url: str,
        storage_options: dict[str, Any],
        options: dict[str, Any],
        size: int,
        version: str | None,
    ) -> None:
        super().__init__(without_secrets(url), options, size, version)
        self._url, self._storage_options = url, storage_options

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteOrigin, (self._url, self._storage_options, self.options, *self.stamp)

    @property
    def token(self) -> tuple[object, ...]:
        return self._url, *self.stamp

    def changed(self) -> bool:
        try:
            now = self._connect()
        except FileNotFoundError:
            return True
        return (now.size, now.version) != self.stamp

    def _connect(self) -> Transport:
        return transport_for(self._url, self.options, {"storage_options": self._storage_options})

    def _open(self) -> FileHandle:
        transport = self._connect()
        self._require_same((transport.size, transport.version))
        return open_handle(transport, **self.options)


def remote_origin_of(handle: FileHandle, options: dict[str, Any]) -> RemoteOrigin:
    remote = handle.transport
    return RemoteOrigin(remote.url, remote.storage_options, options, remote.size, remote.version)
