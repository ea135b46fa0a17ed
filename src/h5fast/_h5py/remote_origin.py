"""Enough to open the same remote file again, and to know it is the same."""

from __future__ import annotations

from typing import Any

from .._native._files import FileHandle
from .._open.opening import open_handle
from .._open.transport import Stamp, Transport
from .._open.url_text import without_secrets
from .._open.urls import connect
from .origin import Origin


class RemoteOrigin(Origin):
    def __init__(
        self,
        urls: list[str],
        options: dict[str, Any],
        stamp: Stamp,
        commit: str | None,
        stamps_beside: dict[str, Stamp],
    ) -> None:
        """``urls`` holds the one URL, and ``options`` the storage options too."""
        super().__init__(without_secrets(urls[0]), options, *stamp)
        self._urls, self._commit, self._stamps_beside = urls, commit, stamps_beside

    def __reduce__(self) -> tuple[Any, ...]:
        beside = self._commit, self._stamps_beside.copy()
        return RemoteOrigin, (self._urls, self.options, self.stamp, *beside)

    @property
    def token(self) -> tuple[object, ...]:
        from .._open.credentials import fingerprint  # late, to keep importing h5fast quick

        place = fingerprint(self._urls[0], self.options["storage_options"])
        return place, *self.stamp, self._commit

    def changed(self) -> bool:
        try:
            now = self._connect()
        except FileNotFoundError:
            return True
        return (now.size, now.version) != self.stamp

    def _connect(self) -> Transport:
        return connect(self._urls[0], self.options["storage_options"], self.options)

    def _open(self) -> FileHandle:
        transport = self._connect()
        if (transport.size, transport.version) != self.stamp:
            self._refuse_change()
        transport.commit, transport.stamps_beside = self._commit, self._stamps_beside
        return open_handle(transport, **self.options | {"storage_options": None})


def remote_origin_of(handle: FileHandle, options: dict[str, Any]) -> RemoteOrigin:
    from .._open.credentials import guarded  # late, to keep importing h5fast quick

    remote = handle.transport
    urls, options = guarded([remote.url], options | {"storage_options": remote.storage_options})
    stamp = remote.size, remote.version
    return RemoteOrigin(urls, options, stamp, remote.commit, remote.stamps_beside)
