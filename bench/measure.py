"""Measures one row in one mode. Each call here gets a process of its own."""

from __future__ import annotations

import gc
import importlib
import os
import random
import re
import statistics
import time
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import machine, page_cache
from .case import H5FAST, REFERENCE, Case, Row, SelfTimed, Spelling, Unavailable, installed, libc
from .data import Data
from .rows import ROWS

#: After the trials, a spelling stays in the race if it is this close to its contender's best.
CLOSE = 1.15
MOST_ROUNDS = 41


class WrongResult(Exception):
    pass


@dataclass(frozen=True)
class Job:
    row: str
    mode: str
    data: Data
    threads: int
    only: tuple[str, ...] | None  # contenders besides h5fast and the baseline; None for all
    rounds: int  # at least; 0 checks each spelling's result and times nothing
    seconds: float  # more rounds follow until this much time has passed


def race(job: Job) -> dict[str, Any]:
    """Time each contender's best spelling, in turns."""
    row, case = _set_up(job)
    load = machine.OtherLoad()
    runner = _Race(job, row, case)
    if job.mode != "cold":
        page_cache.make_warm(case.files)
    runner.warm_up()
    if job.rounds:
        runner.run()
    elif job.mode == "cold":
        runner.round(runner.entrants)
    return {
        "contenders": runner.results(),
        "skipped": runner.reasons,
        "failed": runner.failed(),
        "file_bytes": sum(path.stat().st_size for path in case.files),
        "other_load": load.cpus(),
    }


def peak_memory(job: Job, contender: str, label: str) -> int:
    """Bytes by which opening and reading raise the peak, the caller's buffers already resident."""
    _, case = _set_up(job)
    spelling = next(s for s in case.spellings if (s.contender, s.label) == (contender, label))
    importlib.import_module("h5fast")  # the other readers came imported with the process
    _reset(case)
    _trim_heap()
    try:
        Path("/proc/self/clear_refs").write_text("5")  # starts the peak afresh
    except OSError as error:
        raise Unavailable(f"cannot reset the peak: {error}") from None
    before = _status_bytes("VmRSS")
    with ExitStack() as stack:
        result = spelling.open(stack)()
        peak = _status_bytes("VmHWM")
        _check(spelling, result)
    return max(0, peak - before)


def _set_up(job: Job) -> tuple[Row, Case]:
    os.environ["H5FAST_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = str(job.threads)
    row = ROWS[job.row]
    return row, row.build(job.data, job.threads)


class _Race:
    def __init__(self, job: Job, row: Row, case: Case) -> None:
        self.job, self.case = job, case
        self.judged = {H5FAST, row.baseline, row.ahead_of, REFERENCE}
        self.required = {H5FAST, row.baseline, REFERENCE}
        # Reads are slow in these modes, so by default only the readers that a floor names run.
        usual = {"cold": {row.ahead_of}, "large": {row.ahead_of, REFERENCE}}.get(job.mode)
        named = usual if job.only is None else job.only
        wanted = None if named is None else {H5FAST, row.baseline, *named}
        if job.mode == "scaling":
            wanted = {H5FAST}

        chosen = [s for s in case.spellings if wanted is None or s.contender in wanted]
        self.entrants = [s for s in chosen if installed(s.contender)]
        self.reasons = {c: why for c, why in case.unable.items() if wanted is None or c in wanted}
        self.reasons |= {s.contender: "not installed" for s in chosen if s not in self.entrants}
        self.failures: dict[Spelling, str] = {}
        self.first: dict[Spelling, float] = {}
        self.traffic: dict[Spelling, dict[str, int] | None] = {}
        self.samples: dict[Spelling, list[float]] = defaultdict(list)
        self.order = random.Random(0)

    def warm_up(self) -> None:
        """Run everything once, off the record: imports, thread pools and staging buffers."""
        for spelling in self.entrants:
            try:
                self.first[spelling] = _turn(self.case, spelling, cold=False, calls=1)
            except Exception as error:
                if spelling.contender in (H5FAST, REFERENCE):
                    raise
                self.failures[spelling] = f"{type(error).__name__}: {error}".splitlines()[0][:200]
            self.traffic[spelling] = self.case.take_traffic()
        self.entrants = list(self.first)
        for spelling, failure in self.failures.items():
            if spelling.contender in self.required and not self._of(spelling.contender):
                raise RuntimeError(f"{spelling.contender} failed: {failure}")

    def run(self) -> None:
        deadline = time.perf_counter() + self.job.seconds
        if self.job.mode != "cold":
            # A second try would be a long wait, and no warm-up explains a gap like this.
            self._keep_best(self.first, within=2, plus=0.1)
        for done in range(MOST_ROUNDS):
            if done >= self.job.rounds and time.perf_counter() > deadline:
                break
            self.round([s for s in self.entrants if self._worth_the_wait(s)])
            if done in (1, 2):
                fastest = {s: min(self.samples[s]) for s in self.entrants}
                self._keep_best(fastest, within=1.5 if done == 1 else CLOSE)

    def round(self, spellings: list[Spelling]) -> None:
        cold = self.job.mode == "cold"
        for spelling in self.order.sample(spellings, len(spellings)):
            seconds = _turn(self.case, spelling, cold, calls=1 if cold else self.case.calls)
            self.samples[spelling].append(seconds)

    def _worth_the_wait(self, spelling: Spelling) -> bool:
        """The time goes to the figures that a floor depends on. Long reads vary least."""
        samples = self.samples[spelling]
        if not samples:
            return True
        spent, least = sum(samples) * self.case.calls, len(samples) < 3
        if spelling.contender in self.judged and spelling is self._best(spelling.contender):
            return least or spent < self.job.seconds
        return spent < self.job.seconds / (5 if least else 15)

    def _best(self, contender: str) -> Spelling:
        return min(self._of(contender), key=self._median)

    def _of(self, contender: str) -> list[Spelling]:
        return [s for s in self.entrants if s.contender == contender]

    def _keep_best(self, times: dict[Spelling, float], within: float, plus: float = 0) -> None:
        self.entrants = [
            spelling
            for spelling in self.entrants
            if times[spelling]
            <= min(times[s] for s in self._of(spelling.contender)) * within + plus
        ]

    def _median(self, spelling: Spelling) -> float:
        return statistics.median(self.samples[spelling] or [self.first[spelling]])

    def results(self) -> dict[str, Any]:
        results = {}
        for contender in dict.fromkeys(s.contender for s in self.entrants):
            best = self._best(contender)
            results[contender] = {
                "spelling": best.label,
                "traffic": self.traffic[best],
                "seconds": self.samples[best] if self.job.rounds else [],
                "tried": {s.label: self._median(s) for s in self.first if s.contender == contender},
            }
        return results

    def failed(self) -> dict[str, str]:
        """The spellings that raised or gave a wrong result, and so were not timed."""
        return {f"{s.contender} ({s.label})": why for s, why in self.failures.items()}


def _turn(case: Case, spelling: Spelling, cold: bool, calls: int) -> float:
    """Open afresh, so that no cache of chunks or their index outlives a turn; then read."""
    if cold:
        page_cache.make_cold(case.files)
    times = []
    with ExitStack() as stack:
        # When cold, opening is timed too: some readers fetch their whole index then.
        read = (lambda: spelling.open(stack)()) if cold else spelling.open(stack)
        for _ in range(calls):
            _reset(case)
            gc.disable()
            try:
                start = time.perf_counter()
                result = read()
                seconds = time.perf_counter() - start
            finally:
                gc.enable()
            if isinstance(result, SelfTimed):
                seconds, result = result
            _check(spelling, result)
            del result
            times.append(seconds)
    if cold:
        gc.collect()  # a mapping that is left in a cycle would pin the file's pages
    return statistics.median(times)


def _check(spelling: Spelling, result: Any) -> None:
    if not spelling.check(result):
        raise WrongResult(f"{spelling.contender} ({spelling.label}) differs from NumPy")


def _reset(case: Case) -> None:
    if case.advance:
        case.advance()
    for output in case.outputs:
        output.view(np.uint8).fill(0xFF)
    if case.allocates:
        _trim_heap()


def _trim_heap() -> None:
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)


def _status_bytes(name: str) -> int:
    match = re.search(rf"{name}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    if match is None:
        raise Unavailable(f"the kernel does not report {name}")
    return int(match[1]) * 1024
