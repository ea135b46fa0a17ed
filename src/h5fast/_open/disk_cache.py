"""Copies on disk, for URLs that chain one of fsspec's caches.

fsspec names a copy by its URL alone and fills it in place, so it may hold blocks of two versions,
or half of a download. Here the name holds the version too, and a copy appears whole or not at all.
"""

from __future__ import annotations

import atexit
import functools
import hashlib
import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from io import FileIO
from pathlib import Path
from typing import Any

from .transport import Piece, Settings, Stamp, Transport

_BLOCK_BYTES = 4 << 20
_REQUEST_BYTES = 8 << 20


class CachedTransport(Transport):
    def __init__(
        self, source: Transport, place: str, storage: Any, in_blocks: bool, settings: Settings
    ) -> None:
        super().__init__(source.name, settings)
        self._source = source
        self.size, self.version, self.commit = source.size, source.version, source.commit
        version = f"{self.size} {self.version} {self._detect_changes}"
        if isinstance(storage, list | tuple):
            storage = storage[-1]
        self._folder = Path(_temporary_folder() if storage == "TMP" else storage).absolute()
        self._stem = f"{place}-{hashlib.sha256(version.encode()).hexdigest()[:32]}"
        self._block_bytes = _BLOCK_BYTES if in_blocks else max(self.size, 1)
        self.buffer_bytes = 16 << 10
        self.concurrency = source.concurrency if in_blocks else 1
        #: A whole copy stays open, so that it outlasts a reader of a newer version.
        self._whole: FileIO | None = None
        for copy in self._folder.glob(f"{place}-*"):
            if not copy.name.startswith(self._stem):
                copy.unlink(missing_ok=True)
        if not in_blocks:
            self._whole = self._open_block(0)
            weakref.finalize(self, self._whole.close)

    def stamp_now(self) -> Stamp:
        return self._source.stamp_now()

    def pieces(self, start: int, end: int) -> Iterator[Piece]:
        while start < end:
            offset = start % self._block_bytes
            length = min(end - start, self._block_bytes - offset, _REQUEST_BYTES)
            with (
                nullcontext(self._whole)
                if self._whole
                else self._open_block(start - offset) as block
            ):
                piece = os.pread(block.fileno(), length, offset)
            if len(piece) < length:
                raise OSError(f"{block.name}: this cached copy is cut short; delete it")
            yield piece
            start += length

    def _open_block(self, start: int) -> FileIO:
        end = min(start + self._block_bytes, self.size)
        path = self._folder / f"{self._stem}-{start}-{end}"
        with self.lock(start):
            if not path.exists():
                self._download(start, end, path)
            return FileIO(path)

    def _download(self, start: int, end: int, path: Path) -> None:
        def fetch(first: int) -> bytes:
            return self._source.read(first, min(first + _REQUEST_BYTES, end))

        self._folder.mkdir(parents=True, exist_ok=True)
        draft = self._folder / f"{uuid.uuid4().hex}.part"
        try:
            with open(draft, "wb") as copy, ThreadPoolExecutor(self._source.concurrency) as pool:
                copy.writelines(pool.map(fetch, range(start, end, _REQUEST_BYTES)))
            if self._source.needs_verifying:
                self._source.verify()
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@functools.cache
def _temporary_folder() -> str:
    folder = tempfile.mkdtemp(prefix="h5fast-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
