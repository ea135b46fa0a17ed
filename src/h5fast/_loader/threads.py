"""Working ahead of the consumer, on threads that end as soon as they are not wanted."""

from __future__ import annotations

import os
import threading
import time
import traceback
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any

_NAME = "h5fast-loader"
#: A thread that a silent server or a transform holds up for longer is left to end by itself.
_PATIENCE_SECONDS = 2.0
#: Python misses a Ctrl-C that comes just as a wait begins, until that wait ends.
_LONGEST_WAIT_SECONDS = 0.2


class _StoppedError(Exception):
    pass


def _start_thread(work: Callable[[], None], threads: list[threading.Thread]) -> None:
    """It joins ``threads`` first, since Ctrl-C may interrupt its start with it running."""
    threads.append(threading.Thread(target=work, name=_NAME, daemon=True))
    threads[-1].start()


def _without_locals(error: BaseException) -> BaseException:
    """Its frames would keep the buffer alive, while the next pass fills another."""
    traceback.clear_frames(error.__traceback__)
    return error


class Readers:
    """Threads that start calls in the order in which they were submitted.

    A ThreadPoolExecutor's would hold up the interpreter's exit until they had run them all.
    """

    def __init__(self, count: int) -> None:
        self._count = count
        self._due: SimpleQueue[tuple[Future[None], Callable[[], None]] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._is_closed = False

    def submit(self, call: Callable[[], None]) -> Future[None]:
        future: Future[None] = Future()
        self._due.put((future, call))
        if len(self._threads) < self._count:
            _start_thread(self._work, self._threads)
        return future

    def stop_if_closed(self) -> None:
        """For a long call to poll."""
        if self._is_closed:
            raise _StoppedError

    def close(self) -> None:
        """Fail the calls that have not started, and wait for the others."""
        self._is_closed = True
        for _ in range(self._count):
            self._due.put(None)
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join()

    def _work(self) -> None:
        while due := self._due.get():
            try:
                self.stop_if_closed()
                due[0].set_result(due[1]())
            except BaseException as error:
                due[0].set_exception(_without_locals(error))


def wait_for(calls: Iterable[Future[None]]) -> None:
    """Raise what the first to have failed, in their order, raised."""
    for call in calls:
        while not call.done():
            wait([call], _LONGEST_WAIT_SECONDS)
        call.result()


#: Calls that each make one result. The source is given a poll, which raises once it should stop.
Jobs = Generator[Callable[[], Any], None, None]


class Ahead:
    """Runs jobs side by side, then ``finish`` on each result, one at a time and in order.

    A thread calls ``prepare`` before each job.
    """

    def __init__(
        self,
        make_jobs: Callable[[Callable[..., None]], Jobs],
        prepare: Callable[[], None],
        finish: Callable[[Any], Any],
        workers: int,
        most_ahead: int,
    ) -> None:
        self._stopped = stopped = threading.Event()

        def poll(*_: object) -> None:
            if stopped.is_set():
                raise _StoppedError

        self.pid = os.getpid()
        self._jobs, self._prepare, self._finish = make_jobs(poll), prepare, finish
        self._most_ahead = most_ahead
        self._taking = threading.Lock()  # guards the jobs
        self._changed = threading.Condition()  # guards the rest
        self._taken = self._finished = self._given = 0
        self._results: dict[int, tuple[Any, BaseException | None]] = {}
        self._workers = workers
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        for _ in range(self._workers):
            _start_thread(self._work, self._threads)

    def next(self) -> Any:
        """The next result. An exception is raised here when its job's turn comes."""
        with self._changed:
            if not self._wait_for(lambda: self._given in self._results, is_consumer=True):
                raise ValueError("the Loader was closed")
            result, error = self._results.pop(self._given)
            self._given += 1
            self._changed.notify_all()
        if error is None:
            return result
        try:
            raise error
        finally:
            del error  # or its traceback would hold the pass in a cycle

    def stop(self) -> None:
        if self.pid != os.getpid():  # a forked child has none of the threads, and no usable lock
            return
        self._stopped.set()
        with self._changed:
            self._changed.notify_all()
        # The collector may call this from one of the threads that it would wait for.
        if threading.current_thread().name != _NAME:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            for thread in filter(threading.Thread.is_alive, self._threads):
                thread.join(deadline - time.monotonic())
            self._results.clear()

    def _wait_for(self, condition: Callable[[], bool], is_consumer: bool = False) -> bool:
        while not (self._stopped.is_set() or condition()):
            self._changed.wait(_LONGEST_WAIT_SECONDS if is_consumer else None)
        return not self._stopped.is_set()

    def _work(self) -> None:
        try:
            while self._do_one():
                pass
        finally:
            with self._taking:
                self._jobs.close()

    def _do_one(self) -> bool:
        result = error = None
        try:
            with self._taking:
                with self._changed:
                    if not self._wait_for(lambda: self._taken - self._given < self._most_ahead):
                        return False
                    number = self._taken
                    self._taken += 1
                self._prepare()
                if (job := next(self._jobs, None)) is None:
                    return False
            result = job()
        except BaseException as caught:
            job, error = None, _without_locals(caught)
        with self._changed:
            if not self._wait_for(lambda: self._finished == number):
                return False
        try:
            result = None if error else self._finish(result)
        except StopIteration as caught:  # which would end the consumer's loop in silence
            error = RuntimeError("the transform raised StopIteration")
            error.__cause__ = caught
        except BaseException as caught:
            error = caught
        with self._changed:
            self._results[number] = result, error
            self._finished += 1
            self._changed.notify_all()
        return True
