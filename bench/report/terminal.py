"""The table that is printed as a run goes, and the comparison of two runs."""

from __future__ import annotations

from collections.abc import Iterator

from ..case import H5FAST, REFERENCE
from . import figures
from .figures import Record, Result, duration, median, times

_LINE = "{:<13}{:>9} {:>9} {:>7} {:<12}{:>9} {:>6}  {}"
_HEADINGS = {
    "warm": "Warm cache",
    "cold": "Cold cache, opening included",
    "one-thread": "Warm cache, one thread",
    "scaling": "Warm cache: time on one thread, and speed-up on more",
    "memory": "Rise in peak memory, MiB",
    "large": "Warm cache, ten times the size",
}


def heading(mode: str, quick: bool) -> str:
    text = f"\n{_HEADINGS[mode]}"
    if quick or mode in ("scaling", "memory"):
        return text
    columns = "", "h5fast", "baseline", "ratio", "spread", "reference", "gap", "floor"
    return f"{text}\n{_LINE.format(*columns)}"


def describe(result: Result, verbose: bool) -> Iterator[str]:
    name, contenders = result["row"], result["contenders"]
    if "error" in result:
        yield f"{name:<13}FAILED: {result['error']}"
        yield result["traceback"].strip('\n"')
    elif "unavailable" in result:
        yield f"{name:<13}skipped: {result['unavailable']}"
    elif result["mode"] == "memory":
        peaks = (f"{c} {figures.peak_mib(result, c):.1f}" for c in contenders)
        yield f"{name:<13}{', '.join([*peaks, *figures.misses(result)])}"
    elif result["mode"] == "scaling" and figures.samples(result, H5FAST):
        cells = (f"{count:>4}: {text:<8}" for count, text in figures.scaling(result).items())
        yield f"{name:<13}{''.join(cells)}{'[busy]' * figures.disturbed(result)}".rstrip()
    elif (gain := figures.speed_up(result)) is None:
        yield f"{name:<13}equal to NumPy: {', '.join(contenders)}"
    else:
        yield _LINE.format(
            name,
            duration(median(result, H5FAST)),
            duration(median(result, result["baseline"])),
            times(gain.value),
            figures.spread(gain),
            duration(median(result, REFERENCE)),
            figures.from_reference(result),
            figures.verdict(result) + (" [busy]" if figures.disturbed(result) else ""),
        ).rstrip()
        others = [c for c in figures.others(result) if c != result["baseline"]]
        if others and not verbose:
            yield " " * 15 + ", ".join(f"{c} {duration(median(result, c))}" for c in others)
    yield from _details(result, verbose)


def _details(result: Result, verbose: bool) -> Iterator[str]:
    for contender, found in result["contenders"].items():
        if traffic := figures.traffic(result, contender):
            yield f"{'':15}{contender}: {traffic}"
        for label, seconds in found.get("tried", {}).items() if verbose else ():
            mark = "*" if label == found["spelling"] else " "
            yield f"{duration(seconds):>22} {mark} {contender}: {label}"
    for spelling, why in result["failed"].items():
        yield f"{'':15}left out {spelling}: {why}"
    for contender, why in result["skipped"].items():
        if verbose or contender == REFERENCE:
            yield f"{'':15}skipped {contender}: {why}"


def summary(record: Record) -> Iterator[str]:
    results = record["results"]
    absent = {c for r in results for c, why in r["skipped"].items() if why == "not installed"}
    if absent:
        yield f"Skipped, as not installed: {', '.join(sorted(absent))}."
    if busy := sum(map(figures.disturbed, results)):
        yield f"Other work was running during {busy} rows: do not trust those marked [busy]."
    for result in results:
        where = f"{result['row']} ({result['mode']})"
        if "error" in result:
            yield f"FAILED {where}: {result['error']}"
        for miss in figures.misses(result):
            yield f"MISSED {where}: {miss}"
    held = [r for r in results if figures.verdict(r)]
    if held:
        yield f"{sum(not figures.misses(r) for r in held)} of {len(held)} floors met."


def compare(before: Record, after: Record) -> Iterator[str]:
    for section in "hardware", "versions":
        for key, value in after[section].items():
            if before[section].get(key) != value:
                yield f"{key} differs: {before[section].get(key)}, then {value}"
    if before["scale"] != after["scale"]:
        yield f"The scale differs: {before['scale']:g}, then {after['scale']:g}"
    line = "{:<13}{:<11}{:>9} {:>9} {:>7}  {:>7} {:>7}  {}"
    yield line.format("", "", "before", "after", "change", "ratio", "now", "").rstrip()
    earlier = {(r["row"], r["mode"]): r for r in before["results"]}
    for new in after["results"]:
        if (old := earlier.get((new["row"], new["mode"]))) and (cells := _change(old, new)):
            yield line.format(new["row"], new["mode"], *cells).rstrip()


def _change(old: Result, new: Result) -> list[str] | None:
    peaks = [figures.peak_mib(result, H5FAST) for result in (old, new)]
    if None not in peaks:
        return [*(f"{peak:.1f} MiB" for peak in peaks), "", "", "", ""]
    was, now = figures.speed_up(old), figures.speed_up(new)
    if not was or not now:
        return None
    change = figures.ratio(figures.samples(new, H5FAST), figures.samples(old, H5FAST))
    # A change must show in the time and in the ratio, or it may be the machine that changed.
    if change.high < 1 and now.low > was.high:
        words = "faster"
    elif change.low > 1 and now.high < was.low:
        words = "SLOWER"
    else:
        words = "within the spread"
    cells = [duration(median(result, H5FAST)) for result in (old, new)]
    return [*cells, f"{change.value - 1:+.0%}", times(was.value), times(now.value), words]
