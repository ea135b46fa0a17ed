"""The process that ``check`` starts. It writes its journal as it goes, since it may die."""

from __future__ import annotations

import contextlib
import json
import math
import os
import pickle
import resource
import signal
import sys
import threading
import time
import zlib
from collections.abc import Iterator
from typing import Any

from .._boxes import blocks
from .._errors import Error, FileChangedError, printable
from .._native._calls import configuration, volunteer_for_oom_kill
from .._native._files import FileHandle
from .._native._handles import wrap
from .._native._nodes import Node
from .._native._walks import WalkEntry, walk
from .._open.opening import open_content, open_handle, transport_for
from .._open.transport import CONCURRENCY
from .listing import format_size

MOST_PROBLEMS = 100
BLOCK_BYTES = 32 << 20  # read at a time, unless one chunk is larger
SPARE_BYTES = 512 << 20  # for libhdf5 and Python, on top of max_bytes
STACK_BYTES = 16 << 20  # for each thread
PLAUSIBLE_RATIO = 100  # of data to file size, where the data is larger than memory
NEEDS_MEMORY = "reading it needs more memory than the check allows"


class _StopChecking(BaseException):
    """The file changed, or enough problems were found."""


class Journal:
    """Lines of "at PLACE", "problem TEXT" and, last, "done"."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._problems: set[str] = set()

    def write(self, event: str, text: str = "") -> None:
        os.write(self._descriptor, f"{event} {printable(text)}\n".encode())

    def problem(self, text: str) -> None:
        if text not in self._problems:
            self._problems.add(text)
            self.write("problem", text)
        if len(self._problems) == MOST_PROBLEMS:
            raise _StopChecking

    def note(self, place: str) -> str:
        """Note where we are, and return that as it is shown."""
        if len(place) > 400:
            place = f"{place[:200]}...{place[-200:]}"
        self.write("at", place)
        return place

    @contextlib.contextmanager
    def attempt(self, place: str) -> Iterator[None]:
        """Note where we are, and turn a failure there into a problem."""
        place = self.note(place)
        try:
            yield
        except FileChangedError as error:
            self.problem(str(error))
            raise _StopChecking from None
        except Error as error:
            self.problem(str(error))
        except MemoryError:
            self.problem(f"{place}: {NEEDS_MEMORY}")
        except Exception as error:
            self.problem(f"{place}: {type(error).__name__}: {error}")


def main() -> None:
    job = json.loads(sys.argv[1])
    journal = Journal(job["journal"])
    _limit_resources(job["timeout"], job["settings"], CONCURRENCY if "is_url" in job else 0)
    with contextlib.suppress(_StopChecking), journal.attempt(job["name"]):
        file, start = _open(job)
        _verify_member(file, job.get("member_crc", start.member_crc), journal)
        datasets = _walk(file, start, journal)
        if _fits(file, datasets, job["settings"]["max_bytes"], journal):
            for holder, node in sorted(datasets, key=lambda found: found[1].name):
                with journal.attempt(node.where):
                    _read_dataset(holder, node)
        with journal.attempt(job["name"]):
            file.verify()
            file.close()  # some damage crashes libhdf5 only now
    journal.write("done")
    os._exit(0)


def _limit_resources(timeout: float, settings: dict[str, Any], fetching_threads: int) -> None:
    # The parent ends us at the timeout. This is for when the parent has itself been killed.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    signal.alarm(min(math.ceil(timeout) + 1, 2**31 - 1))
    _lower_limit(resource.RLIMIT_CORE, 0)
    with contextlib.suppress(ValueError, OSError):  # every linked file stays open until it is read
        _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))

    machine = configuration()
    threads = (settings["threads"] or machine["threads"]) + fetching_threads
    allowed = settings["max_bytes"] or machine["max_bytes"] // 2
    allowed += SPARE_BYTES + threads * STACK_BYTES
    if sys.platform == "darwin":  # which refuses a limit on memory, or ignores it
        threading.Thread(target=_end_when_larger_than, args=[allowed], daemon=True).start()
    else:
        _lower_limit(resource.RLIMIT_DATA, allowed)
    # If memory runs out all the same, the kernel should end us and not the server.
    volunteer_for_oom_kill()


def _end_when_larger_than(most_bytes: int) -> None:
    while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss <= most_bytes:  # bytes, on macOS
        time.sleep(0.01)
    print(NEEDS_MEMORY, flush=True)
    os._exit(1)


def _lower_limit(kind: int, value: int) -> None:
    limits = [limit for limit in resource.getrlimit(kind) if limit != resource.RLIM_INFINITY]
    value = min([value, sys.maxsize, *limits])
    resource.setrlimit(kind, (value, value))


Found = tuple[FileHandle, Node]


def _open(job: dict[str, Any]) -> Found:
    if "path" in job:
        file = open_handle(job["path"], **job["settings"])
    elif "is_url" in job:
        lent = os.pread(job["descriptor"], os.fstat(job["descriptor"]).st_size, 0)
        url, storage_options, stamp = pickle.loads(lent)
        transport = transport_for(url, job["settings"], {"storage_options": storage_options})
        transport.require_same(stamp)
        file = open_handle(transport, **job["settings"])
    else:
        content = (job["descriptor"], job["start"], job["size"])
        file = open_content(job["name"], content, job["settings"])
    if tuple(job.get("stamp", file.stamp)) != file.stamp:
        raise FileChangedError(f"{job['name']}: it was replaced as the check began; check it again")
    return (file, file.at(*job["group"])) if "group" in job else file.find(None, "/")


def _verify_member(file: FileHandle, expected: int | None, journal: Journal) -> None:
    """Reads verify a stored zip member only once they have taken most of it."""
    if expected is None:
        return
    crc = 0
    for done in range(0, file.size, BLOCK_BYTES):
        crc = zlib.crc32(file.read_bytes(done, min(BLOCK_BYTES, file.size - done)), crc)
    file.verify()
    if crc != expected:
        journal.problem(
            f"{file.name}: this zip archive is damaged: the checksum of its HDF5 member does not "
            "match; download or copy it again"
        )
        raise _StopChecking  # every read of it would say so again


def _walk(file: FileHandle, start: Node, journal: Journal) -> list[Found]:
    """Visit each object once, read all but its data, and return the datasets."""
    datasets = []
    files = {file.identity: file}  # one handle for each, however many links lead there
    seen = set()
    tops = [(file, start)]  # it grows by where soft and external links lead
    for file, top in tops:
        if (file.identity, top.address) in seen:
            continue
        with journal.attempt(top.where):
            for entry in walk(top, announce=journal.note):
                node = entry.node
                if entry.error:
                    journal.problem(str(entry.error))
                if entry.kind != "hard":
                    with journal.attempt(f"{entry.parent.where.rstrip('/')}/{entry.name}"):
                        tops += _follow(file, entry, files, journal)
                elif node is not None and (file.identity, node.address) not in seen:
                    seen.add((file.identity, node.address))
                    if node.kind == "dataset":
                        datasets.append((file, node))
                    with journal.attempt(node.where):
                        _read_metadata(wrap(file, node))
    return datasets


def _follow(
    file: FileHandle,
    link: WalkEntry,
    files: dict[tuple[int, ...], FileHandle],
    journal: Journal,
) -> list[Found]:
    if link.kind != "external":
        node = file.follow(link.parent, link)
        return [] if node is None else [(file, node)]  # a dangling soft link is legal
    holder, node = file.find(link.parent, link.name)
    known = files.setdefault(holder.identity, holder)
    if known is not holder:
        node = known.at(node.address, node.name)
    elif holder is not file:
        _verify_member(holder, node.member_crc, journal)
    return [(known, node)]


def _read_metadata(item: Any) -> None:
    for name in item.attrs:
        with contextlib.suppress(TypeError):  # a sound type that NumPy cannot hold
            item.attrs[name]
    with contextlib.suppress(TypeError):
        getattr(item, "dtype", None)


def _size(node: Node) -> int:
    return 0 if node.shape is None else math.prod(node.shape) * node.item_size


def _fits(file: FileHandle, datasets: list[Found], max_bytes: int | None, journal: Journal) -> bool:
    """Refuse at once a tiny file that declares terabytes, rather than read them."""
    allowed = max_bytes or max(file.max_bytes, PLAUSIBLE_RATIO * file.stamp[2])
    total = sum(_size(node) for _, node in datasets)
    if total > allowed:
        largest = max((node for _, node in datasets), key=_size)
        journal.problem(
            f"{file.name}: its datasets hold {format_size(total)}, over the limit of "
            f"{format_size(allowed)} (the largest is {largest.name}, at "
            f"{format_size(_size(largest))}); if that is expected, raise max_bytes"
        )
    return total <= allowed


def _read_dataset(file: FileHandle, node: Node) -> None:
    dataset = wrap(file, node)
    if node.number_dtype is None:
        try:
            dataset.dtype  # noqa: B018
        except TypeError:
            if node.type_class in ("integer", "float", "complex"):  # load would raise too
                raise
            return
    if node.shape is None or 0 in node.shape:
        return
    budget = min(BLOCK_BYTES, file.max_bytes // 4) // max(node.item_size, 1)
    for block in blocks([range(length) for length in node.shape], node.chunks, budget):
        if node.number_dtype is None:
            dataset[block]
        else:
            dataset.read(block)
