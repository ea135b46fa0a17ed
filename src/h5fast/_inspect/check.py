"""A verdict on a whole file, from a child process that may crash or hang in our place."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from collections.abc import Iterable
from typing import IO, Any

from .._errors import printable
from .._native._handles import Handle
from .._open.file_objects import Content, resolve_file_object
from .._open.opening import opened, transport_for
from .._open.options import make_settings
from .._open.transport import Transport
from .._open.url_text import is_url

# Nothing is imported until the path is ours: the working directory may hold untrusted modules.
_START_CHILD = (
    "import sys; sys.path[:] = sys.argv[2:]; import h5fast._inspect.check_child as c; c.main()"
)


class CheckReport:
    """What :func:`check` found. It is true if the file is sound."""

    __slots__ = ("_name", "problems")

    def __init__(self, name: str, problems: Iterable[str]) -> None:
        self._name = printable(name)
        #: One line for each fault, naming the file and the object.
        self.problems: list[str] = [printable(problem) for problem in problems]

    @property
    def ok(self) -> bool:
        """True if every object and attribute was read without a fault."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join(self.problems) or f"{self._name}: ok"

    def __repr__(self) -> str:
        return f"CheckReport(ok={self.ok}, problems={self.problems})"


def check(source: Any, *, timeout: float = 60, **options: Any) -> CheckReport:
    """Walk and read all of ``source`` in a child process, under time and memory caps.

    libhdf5 can crash or hang on a damaged file. Here either becomes one of the report's
    ``problems``, as does every error that reading would raise. ``options`` are those of
    :class:`File`; with ``max_bytes``, so is a file whose datasets add up to more than that.
    A path that cannot be opened at all raises, as it does elsewhere.
    """
    if timeout is None or not 0 < timeout < float("inf"):
        raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
    with contextlib.ExitStack() as stack:
        job = _describe_job(source, options, stack)
        return CheckReport(job["name"], _run_child(job, float(timeout)))


def _describe_job(
    source: Any, options: dict[str, Any], stack: contextlib.ExitStack
) -> dict[str, Any]:
    """Say how the child can reach the source. Nothing here may parse it."""
    if isinstance(source, Handle):
        with opened(source, options) as (file, group, threads):
            settings = file.options | ({"threads": threads} if threads else {})
            job = {"name": file.name, "settings": settings, "group": (group.address, group.name)}
            if file.path is not None and not source.file.changed():  # type: ignore[attr-defined]
                return job | {"path": file.path, "stamp": file.stamp}
            if file.url is not None:
                return job | _lend_url(file.transport, stack)
            file.verify()
            content: Content = file.export()
            if isinstance(content, tuple):
                stack.callback(os.close, content[0])
            # The child sees only the member of an archive, and not its directory.
            return job | {"member_crc": group.member_crc} | _share(content, stack)

    settings = make_settings(source, **options)
    if is_url(source):
        transport = transport_for(source, settings, options)
        return {"name": transport.name, "settings": settings} | _lend_url(transport, stack)
    if isinstance(source, (str, os.PathLike)):
        name = os.fsdecode(source)
        if not stat.S_ISFIFO(os.stat(name).st_mode):
            open(name, "rb").close()  # raise the OSError here, not in the child
        return {"name": name, "settings": settings, "path": name}
    try:
        name, content = f"<{type(source).__name__}>", memoryview(source)
    except TypeError:
        name, content = resolve_file_object(source, settings, lazy=False)
    return {"name": name, "settings": settings} | _share(content, stack)


def _lend_url(transport: Transport, stack: contextlib.ExitStack) -> dict[str, Any]:
    """Pass the URL in a file, since anyone can read a process's arguments."""
    import pickle

    address = transport.url, transport.storage_options, (transport.size, transport.version)
    return {"is_url": True} | _share(pickle.dumps(address), stack)


def _share(content: Content, stack: contextlib.ExitStack) -> dict[str, int]:
    assert not isinstance(content, Transport)
    if not isinstance(content, tuple):
        from tempfile import TemporaryFile

        copy = stack.enter_context(TemporaryFile())  # noqa: SIM115
        copy.write(content)
        copy.flush()
        content = (copy.fileno(), 0, -1)
    return {
        "descriptor": _inheritable_copy(content[0], stack),
        "start": content[1],
        "size": content[2],
    }


def _inheritable_copy(descriptor: int, stack: contextlib.ExitStack) -> int:
    """A copy that the child's standard streams will not replace, even if ours are closed."""
    import fcntl

    copy = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 3)
    stack.callback(os.close, copy)
    return copy


def _run_child(job: dict[str, Any], timeout: float) -> list[str]:
    import json
    import subprocess
    from tempfile import TemporaryFile

    package_folder = os.path.abspath(os.path.join(__file__, "..", "..", ".."))
    search_path = [entry for entry in map(str, sys.path) if os.path.isabs(entry)]
    # Files, not pipes: a process that another thread forks now would hold a pipe open.
    with TemporaryFile() as journal, TemporaryFile() as output, contextlib.ExitStack() as stack:
        job = job | {"timeout": timeout, "journal": _inheritable_copy(journal.fileno(), stack)}
        command = [sys.executable, "-c", _START_CHILD, json.dumps(job)]
        try:
            status: int | None = subprocess.run(
                [*command, *search_path, package_folder],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[job[key] for key in ("journal", "descriptor") if key in job],
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                timeout=timeout,
            ).returncode
        except subprocess.TimeoutExpired:
            status = None

        problems, place = [], job["name"]
        journal.seek(0)
        for line in journal:
            event, _, text = line.decode(errors="replace").rstrip("\n").partition(" ")
            if event == "problem":
                problems.append(text)
            elif event == "at":
                place = text
            elif event == "done" and status == 0:
                return problems
        return [*problems, f"{place}: {_why_it_ended(status, timeout, output)}"]


def _why_it_ended(status: int | None, timeout: float, output: IO[bytes]) -> str:
    import signal

    if status is None or status == -signal.SIGALRM:
        return (
            f"the check timed out after {timeout:g} s; the file is damaged, "
            "or is so large that it needs a longer timeout"
        )
    if status < 0:
        cause = signal.strsignal(-status) or f"signal {-status}"
        return f"reading it crashed the checking process ({cause}); do not open this file"
    output.seek(max(output.seek(0, os.SEEK_END) - 300, 0))
    last_line = output.read().decode(errors="replace").strip().rpartition("\n")[2]
    return f"the checking process ended with status {status} and no verdict: {last_line}"
