"""Publishes saved runs: a summary in the manual, a chart, and every figure in a CSV file."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..case import H5FAST, H5PY
from ..rows import ROWS
from . import chart, figures
from .figures import Record, Result, duration, median, times

PAGES = "README.md", "docs/performance.md", "bench/README.md"
CHART = "docs/speed.svg"
FIGURES = "bench/figures.csv"
#: The columns of FIGURES, which has a line for each reader of each row in each mode.
COLUMNS = (
    *("row", "mode", "reader", "time", "speed-up", "spread", "floor"),
    *("peak MiB", "traffic", "spelling", "also tried"),
)
#: The rows that the README quotes, in its words.
HEADLINES = {
    "epoch-images": "A shuffled epoch of gzip images, against two DataLoader workers",
    "gzip": "Read gzip audio as scaled float32",
    "f16-f32": "Read float16 as float32",
    "f32": "Read float32 as stored",
    "model": "Load a 128 MiB model",
    "clips": "`f[name][:]` among 10,000 small datasets",
    "attributes": "Read the attributes of 2,000 datasets",
    "visit": "`visititems` over 3,500 objects",
    "files": "Open, read and close 500 small files",
    "url-crops": "Fetch 128 scattered crops over HTTP",
    "patch-loader": "A robot loader of small samples, in h5py after `patch()`",
}
NOT_MEASURED = "Not measured in the published run."

_PLACE = re.compile(r"(<!-- bench:([\w-]+) -->\n).*?(<!-- /bench -->)", re.DOTALL)
_MODES = {
    "warm": "",
    "cold": ", cold",
    "one-thread": ", on one thread",
    "large": ", ten times over",
}


def merge(records: Sequence[Record]) -> Record:
    """One record from several. A later result for a row and mode replaces an earlier one."""
    for record in records:
        if any(record[key] != records[0][key] for key in ("hardware", "versions", "scale")):
            raise SystemExit("these runs differ in hardware, versions or scale")
    results = {(r["row"], r["mode"]): r for record in records for r in record["results"]}
    return records[-1] | {"results": list(results.values())}


def publish(record: Record, project: Path) -> None:
    """Rewrites every marked place, so that no figure of an earlier run is left."""
    if record["scale"] != 1:
        raise SystemExit("only a run at the default size can be published")
    if failed := [result["row"] for result in record["results"] if "error" in result]:
        raise SystemExit(f"these rows failed: {', '.join(failed)}. Run them again, or others alone")
    picture = chart.draw(record)
    if picture is None:
        raise SystemExit("the run has no warm rows")
    filling = sections(record)
    for page in (project / name for name in PAGES):
        text = _PLACE.sub(lambda m: f"{m[1]}{filling[m[2]]}\n{m[3]}", page.read_text("utf-8"))
        page.write_text(text, "utf-8")
    (project / CHART).write_text(picture, "utf-8")
    with (project / FIGURES).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        for mode in *_MODES, "memory":
            for result in _in_order(record, mode):
                writer.writerows(_lines(result))


def sections(record: Record) -> dict[str, str]:
    return {
        "headlines": _headlines(record),
        "speed": _speed(_in_order(record, "warm")),
        "scaling": _scaling(_in_order(record, "scaling")),
        "losses": _losses([result for mode in _MODES for result in _in_order(record, mode)]),
        "hardware": _hardware(record),
        "misses": _misses(record["results"]),
    }


def _in_order(record: Record, mode: str) -> list[Result]:
    groups = figures.grouped(figures.timed(record, mode))
    return [result for results in groups.values() for result in results]


def _gain(result: Result) -> str:
    gain, baseline = figures.speed_up(result), result["baseline"]
    assert gain is not None
    return f"**{times(gain.value)}**" + ("" if baseline == H5PY else f" ({baseline})")


def _headlines(record: Record) -> str:
    warm = {result["row"]: result for result in figures.timed(record, "warm")}
    rows = [f"| {job} | {_gain(warm[row])} |" for row, job in HEADLINES.items() if row in warm]
    if not rows:
        return NOT_MEASURED
    setting = f"Against h5py at its best, with a warm cache, on {record['hardware']['Processor']}:"
    return "\n".join([setting, "", "| Job | Speed-up |", "| --- | --: |", *rows])


def _speed(results: list[Result]) -> str:
    lines = ["| Workload | h5fast | Speed-up |", "| --- | --: | --: |"]
    for heading, group in figures.grouped(results).items():
        lines.append(f"| **{heading}** |")
        lines += [f"| {r['title']} | {duration(median(r, H5FAST))} | {_gain(r)} |" for r in group]
    measured = {result["row"] for result in results}
    if absent := [f"`{name}`" for name in ROWS if name not in measured]:
        lines += ["", f"Not measured: {', '.join(absent)}."]
    return "\n".join(lines)


def _scaling(results: list[Result]) -> str:
    if not results:
        return NOT_MEASURED
    rows = {result["title"]: figures.scaling(result) for result in results}
    counts = list(max(rows.values(), key=len))
    lines = [["Threads", *counts], ["---", *["--:"] * len(counts)]]
    lines += [[title, *(cells.get(n, "") for n in counts)] for title, cells in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _losses(results: list[Result]) -> str:
    """Names the fastest rival of each row that h5fast loses by more than the spread."""
    lines = []
    for result in results:
        for rival in figures.others(result)[:1]:
            if (gain := figures.speed_up(result, rival)) and gain.high < 1:
                work = result["title"] + _MODES[result["mode"]]
                lines.append(f"- {work}: {rival} is {times(1 / gain.value)} as fast.")
    return "\n".join(lines) or "No other reader was clearly faster on a row that was measured."


def _misses(results: list[Result]) -> str:
    lines = [
        f"- `{result['row']}`, {result['mode']}: {'; '.join(misses)}."
        for result in results
        if (misses := figures.misses(result))
    ]
    return "\n".join(lines) or "No row that was measured missed its floor."


def _hardware(record: Record) -> str:
    results = record["results"]
    facts = {
        **record["hardware"],
        "Threads": max(result["threads"] for result in results),
        "Software": ", ".join(f"{name} {text}" for name, text in record["versions"].items()),
        "Disturbed by other load": ", ".join(
            f"`{r['row']}` ({r['mode']})" for r in results if figures.disturbed(r)
        ),
        "Date": record["date"][:10],
    }
    return "\n".join(f"- {name}: {fact}" for name, fact in facts.items() if fact)


def _lines(result: Result) -> Iterator[dict[str, str]]:
    """A line of FIGURES for each reader. Its speed-up is h5fast's over that reader."""
    for reader, found in result["contenders"].items():
        gain = None if reader == H5FAST else figures.speed_up(result, reader)
        peak = figures.peak_mib(result, reader)
        yield {
            "row": result["row"],
            "mode": result["mode"],
            "reader": reader,
            "time": duration(median(result, reader)),
            "speed-up": times(gain.value) if gain else "",
            "spread": figures.spread(gain) if gain else "",
            "floor": figures.verdict(result) if reader == result["baseline"] else "",
            "peak MiB": "" if peak is None else f"{peak:.0f}",
            "traffic": figures.traffic(result, reader),
            "spelling": found["spelling"],
            "also tried": "; ".join(
                f"{spelling} ({duration(seconds)})"
                for spelling, seconds in found.get("tried", {}).items()
                if spelling != found["spelling"]
            ),
        }
