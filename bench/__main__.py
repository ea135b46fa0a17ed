"""python -m bench"""

from __future__ import annotations

import argparse
import fnmatch
import importlib.util
import json
import os
import sys
import time
from pathlib import Path

for _module in "h5fast", "h5py", "hdf5plugin":
    if importlib.util.find_spec(_module) is None:
        sys.exit(f"The benchmarks need {_module}. `make bench` installs everything and runs them.")

from . import case, run  # noqa: E402
from .data import Data  # noqa: E402
from .report import chart, figures, manual, terminal  # noqa: E402
from .rows import ROWS  # noqa: E402

HERE = Path(__file__).parent
QUICK_SCALE = 1 / 128
CONTENDERS = {
    {case.BY_HAND: "by-hand", case.REFERENCE: "reference"}.get(name, name.lower()): name
    for name in (case.H5PY, case.REFERENCE, *case.OPTIONAL)
}


def _positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError("must be more than 0")
    return float(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m bench",
        description="Time h5fast against other readers and a reference loop in C.",
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="names or patterns such as 'c-*' (default: all)")
    add("--only", metavar="A,B", help=f"besides h5fast and the baseline: {', '.join(CONTENDERS)}")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: every CPU")
    add("--seconds", type=_positive, help="time to spend on each row, after its least rounds")
    add("--scale", type=_positive, default=1, help="multiply the sizes; floors hold only at 1")
    add("--quick", action="store_true", help="tiny sizes: check every result, time nothing")
    add("--strict", action="store_true", help="exit with 1 if a floor is missed")
    add("-v", "--verbose", action="store_true", help="show every spelling that was tried")
    add("--data", type=Path, default=HERE / "data", metavar="DIR", help="default: bench/data")
    add("--save", type=Path, metavar="JSON", help="default: a dated file in bench/results")

    modes = parser.add_argument_group("modes (default: --warm --cold --scaling)")
    for mode, words in {
        "warm": "files in the page cache",
        "cold": "files dropped from the page cache before each read",
        "one-thread": "warm, on one thread",
        "scaling": "h5fast alone on 1, 2, 4, 8 and 16 threads, as far as --threads",
        "memory": "rise in peak memory",
        "large": "warm, at ten times the size",
        "all": "all of these",
    }.items():
        modes.add_argument(f"--{mode}", action="append_const", const=mode, dest="modes", help=words)

    add = (
        parser.add_argument_group("instead of measuring")
        .add_mutually_exclusive_group()
        .add_argument
    )
    add("--list", action="store_true", help="list the rows")
    add("--prepare", action="store_true", help="only write the data for these rows and modes")
    add("--compare", nargs=2, type=Path, metavar=("BEFORE", "AFTER"), help="two saved runs")
    add("--publish", nargs="+", type=Path, metavar="JSON", help="fill the manual from runs")
    return parser


def _settings(parser: argparse.ArgumentParser, options: argparse.Namespace) -> run.Settings:
    rows = []
    for pattern in options.rows:
        rows += fnmatch.filter(ROWS, pattern) or parser.error(
            f"no row is called {pattern!r}. The rows: {', '.join(ROWS)}"
        )
    only = None
    if options.only is not None:
        names = [name for name in options.only.lower().split(",") if name != case.H5FAST]
        if unknown := set(names) - set(CONTENDERS):
            parser.error(f"--only takes {', '.join(CONTENDERS)}, not {', '.join(sorted(unknown))}")
        only = tuple(CONTENDERS[name] for name in names)
    if options.threads < 1:
        parser.error("--threads must be at least 1")
    asked = options.modes or ["warm", "cold", "scaling"]
    modes = [mode for mode in run.EFFORT if mode in asked or "all" in asked]
    data = Data(options.data.resolve(), QUICK_SCALE if options.quick else options.scale)
    rows = list(dict.fromkeys(rows))
    return run.Settings(data, rows, modes, options.threads, only, options.seconds, options.quick)


def _measure(settings: run.Settings, options: argparse.Namespace) -> int:
    started, record = time.monotonic(), run.start_record(settings)
    print(f"h5fast {record['versions']['h5fast']}, h5py {record['versions']['h5py']}")
    print(f"{record['hardware']['Processor']}; {settings.threads} threads")
    if not settings.quick and not settings.data.folder.exists():
        print(f"The first run is slower: it writes its data to {settings.data.root}")
    mode, path = None, options.save
    if not path and not settings.quick:
        path = HERE / "results" / time.strftime("%Y%m%d-%H%M%S.json")
    for result in run.results(settings):
        if result["mode"] != mode:
            print(terminal.heading(mode := result["mode"], settings.quick))
        print(*terminal.describe(result, options.verbose), sep="\n", flush=True)
        record["results"].append(result)
        if path:  # after every row, so that a run that is cut short can still be published
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(record, indent=1))
    print("", *terminal.summary(record), f"Took {time.monotonic() - started:.0f} s.", sep="\n")

    if path and record["results"]:
        if picture := chart.draw(record):
            path.with_suffix(".svg").write_text(picture, "utf-8")
        print(f"Saved {path}" + (", and its chart beside it" if picture else ""))
    failed = any("error" in result for result in record["results"])
    return int(failed or (options.strict and any(map(figures.misses, record["results"]))))


def main() -> int:
    parser = _parser()
    options = parser.parse_intermixed_args()
    if options.list:
        for row in ROWS.values():
            floor = f"at least {row.floor:g}x {row.baseline}" if row.floor else ""
            print(f"{row.name:<14}{row.title:<50}{floor}".rstrip())
    elif options.compare:
        print(*terminal.compare(*map(figures.read_record, options.compare)), sep="\n")
    elif options.publish:
        record = manual.merge([figures.read_record(path) for path in options.publish])
        manual.publish(record, HERE.parent)
        written = *manual.PAGES, manual.CHART, manual.FIGURES
        print(f"Wrote {', '.join(written)}", *terminal.summary(record), sep="\n")
    elif options.prepare:
        run.prepare(_settings(parser, options))
    else:
        return _measure(_settings(parser, options), options)
    return 0


if __name__ == "__main__":
    sys.exit(main())
