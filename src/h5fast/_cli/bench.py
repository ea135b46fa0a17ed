"""``h5fast bench``: time a user's own file against h5py, and say what holds it back."""

from __future__ import annotations

import contextlib
import importlib
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import File, load, tree
from .._errors import Error, describe_error, printable
from .._inspect.listing import format_size
from .._models.omissions import why_left_out
from .._native._calls import configuration
from .._native._nodes import Node
from .._open.options import label_of
from .._open.url_text import is_url
from .._types.names import encode_name
from . import bench_epoch, bench_jobs
from .bench_jobs import Job

_MOST_BYTES = 1 << 30  # read no more than this of a large file
_LARGEST = 5  # datasets that are also timed singly
_MOST_NAMES = 5  # listed for one reason
_LEAST_ROUNDS, _MOST_ROUNDS, _SECONDS = 3, 25, 0.5

_Open = Callable[..., Any]


class _Part(NamedTuple):
    """A dataset, or as much of its start as the limit allows."""

    name: str
    selection: tuple[slice, ...]  # empty for all of it
    nbytes: int


class _Findings:
    """The datasets of each kind that need a word, by reason."""

    def __init__(self) -> None:
        self.slow: dict[str, list[str]] = defaultdict(list)
        self.not_timed: dict[str, list[str]] = defaultdict(list)
        self.unreadable: dict[str, list[str]] = defaultdict(list)
        self.beyond_h5py: dict[str, list[str]] = defaultdict(list)
        self.different: dict[str, list[str]] = defaultdict(list)


def run(path: str, **options: Any) -> int:
    h5py = _import_h5py() if options["trusted"] and not is_url(path) else None
    open_ours: _Open = partial(File, **options)
    findings = _Findings()
    with open_ours(path, rdcc_nbytes=0) as file:
        parts, names, total_bytes = _survey(file, findings)
        readable, agreed = _check(file, path, parts, h5py, findings)
        jobs = _other_jobs(file, agreed or readable)
    jobs = [
        job for job in jobs if _check_job(job, open_ours, path, h5py if agreed else None, findings)
    ]

    threads = configuration()["threads"]
    print(f"{label_of(path)}: {format_size(total_bytes)} of numbers")
    if timed := agreed or readable:
        state = "Fetched anew each time" if is_url(path) else "Warm cache"
        print(f"{state}, threads={threads}, opening and allocation included.\n")
        _print_times(open_ours, path, timed, jobs, h5py if agreed else None)
        if sum(part.nbytes for part in timed) < total_bytes:
            print("This is only a part of the file.")
        _print_epoch(open_ours, path, names, findings)
    else:
        print(f"There is nothing to time: {_why_nothing(findings)}.")

    print()
    if is_url(path):
        print("h5py opens no URL, so nothing was compared.")
    elif not options["trusted"]:
        print("h5py would give the file to libhdf5, so nothing was compared.")
    elif h5py is None:
        print("h5py is not installed, so nothing was compared: pip install h5py")
    elif agreed:
        print(f"Equal to h5py's result: {len(agreed)} of {len(parts)} datasets read.")
    if readable and not findings.slow:
        print("Every dataset takes the fast path.")
    _print_reasons("Not timed", findings.not_timed)
    _print_reasons("Not on the fast path", findings.slow)
    _print_reasons("h5py cannot read these", findings.beyond_h5py)
    _print_reasons("h5fast cannot read these", findings.unreadable)
    _print_reasons("DIFFERENT from h5py's result; please report this", findings.different)
    return 1 if findings.unreadable or findings.different else 0


def _why_nothing(findings: _Findings) -> str:
    if findings.unreadable or findings.not_timed:
        return "it has no dataset of plain numbers that could be read; see below"
    return "the file has no datasets"


def _import_h5py() -> Any:
    try:
        h5py = importlib.import_module("h5py")
    except ImportError:
        return None
    with contextlib.suppress(ImportError):
        importlib.import_module("hdf5plugin")  # gives h5py the codecs that we have built in
    return h5py


def _survey(file: File, findings: _Findings) -> tuple[list[_Part], list[str], int]:
    """The parts to read, and the names and the size of all the numeric datasets."""
    parts, names, total_bytes = [], [], 0
    bytes_left = min(_MOST_BYTES, configuration()["max_bytes"] // 4)
    for node in tree(file):
        if error_text := node._facts.get("error"):
            findings.unreadable[error_text].append(node.path)
            continue
        if "target_file" in node._facts:
            findings.not_timed["links into other files; run this on those"].append(node.path)
        if node.kind != "dataset":
            continue
        try:
            dataset = file[node.path]
            explanation, dtype = dataset.explain(), dataset._node.number_dtype
        except Error as error:
            findings.unreadable[describe_error(error)].append(node.path)
            continue
        if not explanation.fast:
            findings.slow[explanation.reason].append(node.path)
        if dtype is None or dtype.type is np.void or node.shape is None:
            findings.not_timed[_why_not_timed(dataset._node)].append(node.path)
            continue
        names.append(node.path)
        total_bytes += math.prod(node.shape) * dtype.itemsize
        if part := _leading_part(node.path, node.shape, dtype.itemsize, bytes_left):
            parts.append(part)
            bytes_left = 0 if part.selection else bytes_left - part.nbytes
    return parts, names, total_bytes


def _why_not_timed(node: Node) -> str:
    if node.shape is None:
        return "no shape and no data"
    if node.type_class == "opaque" and node.item_size == 2:
        return 'opaque 2-byte items, which h5fast.load reads with stored="bfloat16"'
    return why_left_out(node) or f"{node.type_class} data; this times only plain numbers"


def _leading_part(
    name: str, shape: tuple[int, ...], item_size: int, bytes_left: int
) -> _Part | None:
    if (nbytes := math.prod(shape) * item_size) <= bytes_left:
        return _Part(name, (), nbytes)
    for axis in range(len(shape)):
        if (step := math.prod(shape[axis + 1 :]) * item_size) <= bytes_left:
            return _Part(
                name, (*[slice(1)] * axis, slice(bytes_left // step)), bytes_left // step * step
            )
    return None


def _check(
    file: File, path: str, parts: Sequence[_Part], h5py: Any, findings: _Findings
) -> tuple[list[_Part], list[_Part]]:
    """The parts that we can read, and those of them for which h5py gives the same."""
    readable, agreed = [], []
    with contextlib.ExitStack() as stack:
        their_file = None
        for part in parts:
            # We go first, so that h5py never follows a reference to a file that we refuse.
            try:
                ours = file[part.name].read(part.selection)
            except Error as error:
                findings.unreadable[describe_error(error)].append(part.name)
                continue
            readable.append(part)
            if h5py is None:
                continue
            try:
                if their_file is None:
                    their_file = stack.enter_context(h5py.File(path, "r"))
                theirs = _read_one_with_h5py(their_file, part)
            except Exception as error:  # h5py raises most built-in classes
                findings.beyond_h5py[describe_error(error)].append(part.name)
                continue
            if _agree(ours, np.asarray(theirs)):
                agreed.append(part)
            else:
                findings.different["the values or the shape"].append(part.name)
    return readable, agreed


def _other_jobs(file: File, parts: Sequence[_Part]) -> list[Job]:
    """The jobs besides loading, each on the largest dataset that suits it."""
    if not parts:
        return []
    largest = sorted(parts, key=lambda part: -part.nbytes)
    rows = (bench_jobs.random_rows(file[part.name], part.name) for part in largest)
    conversions = (bench_jobs.conversion(file[part.name], *part) for part in largest)
    jobs = [job for each in (rows, conversions) if (job := next(filter(None, each), None))]
    return [*jobs, bench_jobs.walk(sum(node.kind != "link" for node in tree(file)))]


def _check_job(job: Job, open_ours: _Open, path: str, h5py: Any, findings: _Findings) -> bool:
    """True if h5fast and h5py can both do the job, with the same result."""
    try:
        ours = _on_file(open_ours, path, job.ours)
    except Error as error:
        findings.not_timed[describe_error(error)].append(job.label)
        return False
    if h5py is None:
        return True
    try:
        theirs = _on_file(h5py.File, path, job.theirs[0])
    except Exception as error:
        findings.beyond_h5py[describe_error(error)].append(job.label)
        return False
    if not (agrees := _agree(np.asarray(ours), np.asarray(theirs))):
        findings.different["the result"].append(job.label)
    return agrees


def _on_file(open_file: _Open, path: str, read: bench_jobs.Read) -> object:
    with open_file(path) as file:
        return read(file)


def _agree(ours: NDArray[Any], theirs: NDArray[Any]) -> bool:
    if ours.shape != theirs.shape:
        return False
    if theirs.dtype.kind == "V":  # h5py gives Keras's bfloat16 as raw bytes
        return ours.tobytes() == theirs.tobytes()
    if ours.dtype.kind == "V":  # and HDF5's own as a wider float
        ours = ours.astype(theirs.dtype)
    with np.errstate(invalid="ignore"):
        return bool(np.all((ours == theirs) | ((ours != ours) & (theirs != theirs))))


def _read_with_h5fast(open_ours: _Open, path: str, parts: Sequence[_Part]) -> object:
    with open_ours(path, rdcc_nbytes=0) as file:
        if len(parts) == 1:
            return file[parts[0].name].read(parts[0].selection)
        whole = load(file, names=[part.name[1:] for part in parts if not part.selection])
        return whole, [file[part.name].read(part.selection) for part in parts if part.selection]


def _read_with_h5py(h5py: Any, path: str, parts: Sequence[_Part]) -> object:
    with h5py.File(path, "r") as file:
        return [_read_one_with_h5py(file, part) for part in parts]


def _read_one_with_h5py(file: Any, part: _Part) -> Any:
    return file[encode_name(part.name)][part.selection]


def _median_seconds(readers: Sequence[Callable[[], object]]) -> list[float]:
    """The readers take turns, and a different one starts each round."""
    samples: list[list[float]] = [[] for _ in readers]
    turns = list(zip(readers, samples, strict=True))
    deadline = time.perf_counter() + _SECONDS
    for done in range(_MOST_ROUNDS):
        if done >= _LEAST_ROUNDS and time.perf_counter() > deadline:
            break
        for read, seconds in turns:
            start = time.perf_counter()
            result = read()
            seconds.append(time.perf_counter() - start)
            del result  # freeing is not timed
        turns.reverse()
    return [statistics.median(seconds) for seconds in samples]


def _print_times(
    open_ours: _Open, path: str, parts: list[_Part], jobs: list[Job], h5py: Any
) -> None:
    largest = sorted(parts, key=lambda part: -part.nbytes)[:_LARGEST]
    loads = [(printable(part.name), [part]) for part in largest]
    if len(parts) > 1:
        loads.insert(0, (f"all {len(parts)} datasets", parts))
    columns = ["size", "h5fast", *(["h5py", "speed-up"] if h5py else [])]
    print("".join(f"{column:>11}" for column in columns))
    for label, chosen in loads:
        readers = [partial(_read_with_h5fast, open_ours, path, chosen)]
        if h5py:
            readers.append(partial(_read_with_h5py, h5py, path, chosen))
        _print_row(label, sum(part.nbytes for part in chosen), readers)
    print()
    for job in jobs:
        readers = [partial(_on_file, open_ours, path, job.ours)]
        readers += [partial(_on_file, h5py.File, path, read) for read in job.theirs if h5py]
        _print_row(job.label, job.nbytes, readers)


def _print_epoch(open_ours: _Open, path: str, names: list[str], findings: _Findings) -> None:
    try:
        with open_ours(path) as file:
            if family := bench_epoch.largest_family(file, names):
                print("", *bench_epoch.describe(file, family), sep="\n")
    except (Error, ValueError) as error:  # such as a row that is larger than the buffer
        findings.not_timed[describe_error(error)].append("a shuffled epoch")


def _print_row(label: str, nbytes: int | None, readers: Sequence[Callable[[], object]]) -> None:
    """The first reader is ours, and any others are h5py's."""
    ours, *theirs = _median_seconds(readers)
    cells = ["" if nbytes is None else format_size(nbytes), f"{ours * 1000:.2f} ms"]
    if theirs:
        cells += [f"{min(theirs) * 1000:.2f} ms", f"{min(theirs) / ours:.1f}x"]
    print("".join(f"{cell:>11}" for cell in cells), "", label, flush=True)


def _print_reasons(heading: str, reasons: dict[str, list[str]]) -> None:
    if reasons:
        print(f"{heading}:")
    for reason, names in reasons.items():
        print(f"  {printable(reason)}")
        for name in names[:_MOST_NAMES]:
            print(f"    {printable(name)}")
        if len(names) > _MOST_NAMES:
            print(f"    and {len(names) - _MOST_NAMES} more")
