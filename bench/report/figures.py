"""The figures that follow from one row's samples, and how numbers are written."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..case import DOWNLOAD, H5FAST, ONE_THREAD, PLAIN_READ, REFERENCE
from ..rows import GROUPS

Record = dict[str, Any]
Result = dict[str, Any]

#: A row counts as disturbed if other processes kept more CPUs than this busy.
BUSY = 0.2


class Ratio(NamedTuple):
    """Of two medians. The bounds set each one's lower quartile against the other's upper."""

    value: float
    low: float
    high: float


def ratio(slower: Sequence[float], faster: Sequence[float]) -> Ratio:
    a, b = (np.percentile(samples, [25, 50, 75]) for samples in (slower, faster))
    return Ratio(float(a[1] / b[1]), float(a[0] / b[2]), float(a[2] / b[0]))


def samples(result: Result, contender: str) -> list[float]:
    return list(result["contenders"].get(contender, {}).get("seconds", ()))


def median(result: Result, contender: str) -> float | None:
    seconds = samples(result, contender)
    return float(np.median(seconds)) if seconds else None


def timed(record: Record, mode: str) -> list[Result]:
    """The results of one mode, less the rows that could not run."""
    return [r for r in record["results"] if r["mode"] == mode and r["contenders"]]


def grouped(results: Sequence[Result]) -> dict[str, list[Result]]:
    """One mode's results under their headings, in the order of the rows."""
    by_row = {result["row"]: result for result in results}
    groups = {
        heading: [by_row[row.name] for row in rows if row.name in by_row]
        for heading, rows in GROUPS.items()
    }
    return {heading: found for heading, found in groups.items() if found}


def speed_up(result: Result, over: str | None = None) -> Ratio | None:
    """How many times faster h5fast is than a contender, by default the baseline."""
    theirs, ours = samples(result, over or result["baseline"]), samples(result, H5FAST)
    return ratio(theirs, ours) if theirs and ours else None


def scaling(result: Result) -> dict[str, str]:
    """For each number of threads, h5fast's speed-up over one, and for one its time."""
    (_, alone), *more = result["by_threads"].items()
    gains = {count: times(ratio(alone, seconds).value) for count, seconds in more}
    return {"1": duration(float(np.median(alone)))} | gains


def others(result: Result) -> list[str]:
    """The timed readers besides h5fast, fastest first."""
    names = [
        c
        for c in result["contenders"]
        if c not in (H5FAST, REFERENCE, ONE_THREAD, PLAIN_READ, DOWNLOAD)
    ]
    return sorted((c for c in names if samples(result, c)), key=lambda c: median(result, c) or 0)


def misses(result: Result) -> list[str]:
    """Each demand on this result that it fails."""
    found = []
    floor, rival, most = (result.get(key) for key in ("floor", "ahead_of", "most_memory_mib"))
    if floor and (gain := speed_up(result)) and gain.value < floor:
        found.append(f"{gain.value:.3g}x is under the floor of {floor:g}x")
    if rival and (gain := speed_up(result, rival)) and gain.value <= 1:
        found.append(f"not ahead of {rival}")
    if most and (peak := peak_mib(result, H5FAST)) is not None and peak >= most:
        found.append(f"{peak:.0f} MiB is not under {most} MiB")
    for unit, limit in (result.get("most_traffic") or {}).items():
        if H5FAST in result["contenders"] and result["contenders"][H5FAST]["traffic"][unit] > limit:
            found.append(f"{traffic(result, H5FAST)} is more than {limit} {unit}")
    return found


def verdict(result: Result) -> str:
    floor, rival, gain = result.get("floor"), result.get("ahead_of"), speed_up(result)
    if not floor or not gain:
        return ""
    if gain.value < floor:
        return f"{floor:g}x MISSED"
    if misses(result):
        return f"{floor:g}x, but BEHIND {rival}"
    words = f"{floor:g}x met" + (", narrowly" if gain.low < floor else "")
    return words + (f" ({rival} not run)" if rival and not samples(result, rival) else "")


def from_reference(result: Result) -> str:
    """How much longer h5fast takes than the reference loop."""
    gain = speed_up(result, REFERENCE)
    if gain is None:
        return ""
    return f"{1 / gain.value - 1:+.0%}" if gain.value > 1 / 3 else times(1 / gain.value)


def peak_mib(result: Result, contender: str) -> float | None:
    peak = result["contenders"].get(contender, {}).get("peak_bytes")
    return None if peak is None else float(peak / 2**20)


def traffic(result: Result, contender: str) -> str:
    """What one read took from the server, or nothing if the file is local."""
    found = result["contenders"].get(contender, {}).get("traffic")
    return f"{found['requests']} requests, {found['bytes'] / 2**20:.1f} MiB" if found else ""


def disturbed(result: Result) -> bool:
    # When cold, the kernel's own work for our reads cannot be told from other load.
    timed = result["mode"] != "cold" and bool(samples(result, H5FAST))
    return timed and result["other_load"] > BUSY


def number(value: float) -> str:
    return f"{value:.2f}" if value < 10 else f"{value:.1f}" if value < 100 else f"{value:.0f}"


def times(value: float) -> str:
    return f"{number(value)}x"


def spread(gain: Ratio) -> str:
    return f"{number(gain.low)}-{number(gain.high)}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds >= 1:
        return f"{number(seconds)} s"
    return f"{number(seconds * 1e3)} ms" if seconds >= 1e-3 else f"{number(seconds * 1e6)} µs"


def read_record(path: Path) -> Record:
    try:
        record = json.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise SystemExit(f"cannot read {path}: {error}") from None
    if not isinstance(record, dict) or "results" not in record or "hardware" not in record:
        raise SystemExit(f"{path} is not a run saved by python -m bench")
    if record["quick"]:
        raise SystemExit(f"{path} is a --quick run, which holds no timings")
    return record
