"""What the core needs of a file that it reads by ranges, and the threads that fetch them.

The core decides which ranges to ask for, and caches them. A transport does retries, credentials
and versions. The core calls here only on the thread that called h5fast, with no lock held.
"""

from __future__ import annotations

import _thread
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, Protocol

from .._errors import FileChangedError, printable

#: Requests in flight for one call. They wait rather than compute, so cores do not come into it.
CONCURRENCY = 32
_POLL_SECONDS = 0.05

Piece = bytes | bytearray | memoryview
#: An object's size, and its ETag, generation or date if it has one.
Stamp = tuple[int, str | None]
#: File's options, as `make_settings` gives them.
Settings = dict[str, Any]


class Transport:
    """One version of one object."""

    #: The name is safe to show: it holds no password or signature.
    name: str
    size: int
    version: str | None = None
    #: The object's first bytes, if opening has fetched them anyway.
    head = b""
    #: With 1, ranges are fetched on the calling thread.
    concurrency = 1
    #: True if replies carry no version, so that each batch of them must be followed by `verify`.
    needs_verifying = False
    #: How much to fetch at a time for a reader that takes a little at a time.
    buffer_bytes = 4 << 20
    #: On Hugging Face's hub, the commit that the object came from.
    commit: str | None = None

    #: For an object opened by URL: how to open it again, and how to open a file below its prefix.
    url: str | None = None
    storage_options: dict[str, Any] | None = None
    open_beside: Callable[[str], Transport] | None = None

    def __init__(self, name: str, settings: Settings) -> None:
        self.name = name
        #: The stamps of the files that `open_beside` has given, by their paths.
        self.stamps_beside: dict[str, Stamp] = {}
        self._detect_changes = settings["detect_changes"]
        self._most_requests = settings["max_requests"] or CONCURRENCY
        self._locks: dict[tuple[int, object], threading.RLock] = {}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {printable(self.name)}>"

    def pieces(self, start: int, end: int) -> Iterator[Piece]:
        """Give exactly these bytes, in order, or raise."""
        raise NotImplementedError

    def stamp_now(self) -> Stamp:
        """Ask the store what is there now."""
        raise NotImplementedError

    def read(self, start: int, end: int) -> bytes:
        """Read a range, cut short where the object ends. The caller verifies it, if need be."""
        end = min(end, self.size)
        known = self.head[start:end]
        start += len(known)
        rest = self.pieces(start, end) if start < end else ()
        return b"".join([known, *rest] if known else rest)

    def read_all(self) -> bytes:
        content = self.read(0, self.size)
        if self.needs_verifying:
            self.verify()
        return content

    def close(self) -> None:
        """Give up memory. Files beside this one can still be opened."""

    def changed(self) -> bool:
        try:
            return self.stamp_now() != (self.size, self.version)
        except FileNotFoundError:
            return True

    def verify(self) -> None:
        if self._detect_changes:
            self.require_same(self.stamp_now())

    def require_same(self, stamp: Stamp) -> None:
        if self._detect_changes and stamp != (self.size, self.version):
            raise self.change_error()

    def change_error(self) -> FileChangedError:
        return FileChangedError(
            f"{printable(self.name)}: the object was replaced since it was opened; open it again, "
            "and publish new versions under new names"
        )

    def lock(self, part: object = None) -> threading.RLock:
        """A lock for each process, since a forked child may inherit one that is held."""
        return self._locks.setdefault((os.getpid(), part), threading.RLock())

    @staticmethod
    def start_batch() -> Batch:
        return Batch()


class Range(Protocol):
    """Bytes that the core wants. `_native/_remote.pyx` implements it."""

    @property
    def transport(self) -> Transport: ...
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    def write(self, piece: Piece) -> bool:
        """Take the next bytes. False, with nothing written, once the call has ended."""


def _fetch(wanted: Range) -> None:
    if not wanted.write(b""):
        return
    for piece in wanted.transport.pieces(wanted.start, wanted.end):
        if not wanted.write(piece):
            return


class Batch:
    """The requests of one call.

    It has threads of its own, so a slow server holds up nobody else and a fork inherits nothing.
    Nobody waits for them, even at exit: after Ctrl-C, one may sit in a system call until
    it times out, but its ranges no longer take bytes.
    """

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._transports: set[Transport] = set()
        self._serial: deque[Callable[[], None]] = deque()
        self._parallel: deque[Callable[[], None]] = deque()
        self._lock = threading.Lock()  # guards the two counts
        self._threads = 0
        self._most_threads = CONCURRENCY
        self._unfinished = 0
        self._news = threading.Event()
        self._failures: list[BaseException] = []

    def advance(self, ranges: Iterable[Range]) -> None:
        """Start these ranges as well. Return when any range has arrived, or after a moment."""
        for wanted in ranges:
            self._transports.add(wanted.transport)
            self._add(wanted.transport, partial(_fetch, wanted))
        self._step()

    def verify(self) -> None:
        """Check the objects' versions, once every range has arrived or the read has failed in a
        way that a change could explain."""
        with self._lock:
            self._unfinished -= len(self._parallel)
            self._parallel.clear()
        self._serial.clear()
        for transport in self._transports:
            if transport.needs_verifying:
                self._add(transport, transport.verify)
        while self._serial or self._unfinished:
            self._step()
        self._raise_failure()

    def _add(self, transport: Transport, job: Callable[[], None]) -> None:
        if transport.concurrency == 1:
            self._serial.append(job)
            return
        with self._lock:
            self._unfinished += 1
            self._most_threads = min(self._most_threads, transport.concurrency)
            self._parallel.append(job)

    def _step(self) -> None:
        if os.getpid() != self._pid:
            raise RuntimeError("this process was forked during the read; read it again")
        with self._lock:
            if self._unfinished == 1 and not self._threads:  # not worth a thread
                self._unfinished = 0
                self._serial.append(self._parallel.popleft())
            lacking = min(len(self._parallel), max(self._most_threads - self._threads, 0))
            self._threads += lacking
        for _ in range(lacking):
            # Thread.start would wait for each to run, which on a busy machine takes a round trip.
            _thread.start_new_thread(self._work, ())
        if self._serial:
            self._serial.popleft()()
        else:
            self._news.wait(_POLL_SECONDS)
            self._news.clear()
        self._raise_failure()

    def _raise_failure(self) -> None:
        if self._failures:
            raise self._failures[0]

    def _work(self) -> None:
        while job := self._take():
            try:
                job()
            except BaseException as error:
                self._failures.append(error)
            with self._lock:
                self._unfinished -= 1
            self._news.set()

    def _take(self) -> Callable[[], None] | None:
        with self._lock:
            if self._parallel and not self._failures:
                return self._parallel.popleft()
            self._threads -= 1
            return None
