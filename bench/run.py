"""Runs the chosen rows in the chosen modes, and gathers a record that can be saved as JSON."""

from __future__ import annotations

import contextlib
import datetime
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from . import machine, measure
from .case import H5FAST, OPTIONAL, REFERENCE, Row, Unavailable
from .data import Data
from .measure import Job
from .rows import ROWS

FORMAT = 1
THREAD_COUNTS = 1, 2, 4, 8, 16
T = TypeVar("T")

#: For each mode, the least rounds and the seconds to go on for.
EFFORT = {
    "warm": (7, 2.0),
    "cold": (5, 1.5),
    "one-thread": (5, 1.5),
    "scaling": (5, 1.0),
    "memory": (0, 0.0),
    "large": (5, 3.0),
}


@dataclass(frozen=True)
class Settings:
    data: Data
    rows: Sequence[str]  # empty for each mode's own rows
    modes: Sequence[str]
    threads: int
    only: tuple[str, ...] | None
    seconds: float | None
    quick: bool


def start_record(settings: Settings) -> dict[str, Any]:
    # Children are forked from a process that has imported the readers, but has run none of them.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its threads spin when they start
    readers = [module for c, module in OPTIONAL.items() if c in (settings.only or OPTIONAL)]
    if not settings.rows or any(name.startswith(("epoch-", "url-")) for name in settings.rows):
        readers.append("torch")  # which takes longer to import than these rows take to check
    multiprocessing.set_forkserver_preload([__name__, *readers])
    settings.data.root.mkdir(parents=True, exist_ok=True)
    return {
        "format": FORMAT,
        "date": datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
        "commit": machine.commit(),
        "hardware": machine.hardware(settings.data.root),
        "versions": _isolated(machine.versions),
        "scale": settings.data.scale,
        "quick": settings.quick,
        "results": [],
    }


def results(settings: Settings) -> Iterator[dict[str, Any]]:
    """Each row's result in each mode, as it comes."""
    chosen: dict[str, dict[str, str]] = {}  # the spellings that won when warm
    for job in _jobs(settings):
        result = _measure(ROWS[job.row], job, chosen.get(job.row))
        if job.mode == "warm" and result["contenders"]:
            chosen[job.row] = {c: r["spelling"] for c, r in result["contenders"].items()}
        yield result


def prepare(settings: Settings) -> None:
    for name, data in dict.fromkeys((job.row, job.data) for job in _jobs(settings)):
        with contextlib.suppress(Unavailable):
            ROWS[name].build(data, settings.threads)


def _jobs(settings: Settings) -> Iterator[Job]:
    for mode in settings.modes:
        for row in (ROWS[name] for name in settings.rows or ROWS):
            # Large files are costly, so only some rows have them unless asked by name.
            asked_for = mode == "large" and settings.rows and "cold" in row.modes
            if mode in row.modes or asked_for:
                yield _job(settings, row, mode)


def _job(settings: Settings, row: Row, mode: str) -> Job:
    rounds, seconds = EFFORT[mode]
    data = replace(settings.data, scale=settings.data.scale * (10 if mode == "large" else 1))
    return Job(
        row.name,
        mode,
        data,
        1 if mode == "one-thread" else settings.threads,
        settings.only,
        0 if settings.quick else rounds,
        seconds if settings.seconds is None else settings.seconds,
    )


def _measure(row: Row, job: Job, spellings: dict[str, str] | None) -> dict[str, Any]:
    result: dict[str, Any] = {
        "row": row.name,
        "title": row.title,
        "mode": job.mode,
        "threads": job.threads,
        "baseline": row.baseline,
        "contenders": {},
        "skipped": {},
        "failed": {},
        **_demands(row, job),
    }
    try:
        if job.mode == "memory":
            result["contenders"] = _peaks(job, spellings)
        elif job.mode == "scaling":
            result |= _on_more_and_more_threads(job)
        else:
            result |= _isolated(measure.race, job)
    except Unavailable as error:
        result["unavailable"] = str(error)
    except Exception as error:
        result["error"] = f"{type(error).__name__}: {error}"
        result["traceback"] = str(error.__cause__ or "")
    return result


def _demands(row: Row, job: Job) -> dict[str, Any]:
    """What this result is held to. The floors were set for the default size and two threads."""
    if job.data.scale != 1 or job.threads < 2:
        return {}
    return {
        "warm": {"floor": row.floor, "ahead_of": row.ahead_of, "most_traffic": row.most_traffic},
        "cold": {"floor": 1},
        "memory": {"most_memory_mib": row.most_memory_mib},
    }.get(job.mode, {})


def _on_more_and_more_threads(job: Job) -> dict[str, Any]:
    """The race that was most disturbed, with h5fast's times from all of them."""
    counts = [count for count in THREAD_COUNTS if count <= job.threads]
    races = {str(count): _isolated(measure.race, replace(job, threads=count)) for count in counts}
    times = {count: race["contenders"][H5FAST]["seconds"] for count, race in races.items()}
    return max(races.values(), key=lambda race: race["other_load"]) | {"by_threads": times}


def _peaks(job: Job, spellings: dict[str, str] | None) -> dict[str, Any]:
    """The memory that each contender's fastest spelling takes."""
    if spellings is None:
        trial = _isolated(measure.race, replace(job, mode="warm"))
        spellings = {c: result["spelling"] for c, result in trial["contenders"].items()}
    return {
        contender: {
            "spelling": label,
            "peak_bytes": _isolated(measure.peak_memory, job, contender, label),
        }
        for contender, label in spellings.items()
        if contender != REFERENCE
    }


def _isolated(function: Callable[..., T], *arguments: Any) -> T:
    """In a new process: no row inherits another's heap or threads, and a crash loses one row."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        return process.submit(function, *arguments).result()
