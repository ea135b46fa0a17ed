"""The ``h5fast`` command: its arguments, and how it ends. Each subcommand has its own module."""

from __future__ import annotations

import argparse
import io
import os
import re
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NoReturn

from .. import __version__
from .._errors import Error, describe_error, printable
from . import selection

_INTERRUPTED = 130  # as a shell reports death by SIGINT
_PIPE_CLOSED = 141  # and by SIGPIPE


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. The status is 0 if all is well, 1 for a bad file, 2 for bad arguments."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            arguments = vars(
                _parser().parse_args(_bracketed(sys.argv[1:] if argv is None else argv))
            )
            command = import_module(f".{arguments.pop('command')}", __name__)
            status: int = command.run(**arguments)
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        _discard_output()
        return _PIPE_CLOSED
    except KeyboardInterrupt:
        return _INTERRUPTED
    except (Error, OSError, MemoryError) as error:
        _discard_output_if_stuck()
        print(f"h5fast: {describe_error(error)}", file=sys.stderr)
        return 1
    return status


def _bracketed(argv: Sequence[str]) -> list[str]:
    """argparse would take a selection such as ``-5:`` for an option."""
    return [f"[{word}]" if re.match(r"-[0-9]+\s*[:,]", word) else word for word in argv]


def _discard_output() -> None:
    """Keep Python from failing, and saying so, when it flushes once more at exit."""
    with open(os.devnull, "wb") as sink:
        os.dup2(sink.fileno(), sys.stdout.fileno())


def _discard_output_if_stuck() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        _discard_output()


def _number(convert: Callable[[str], float], least: float, wanted: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if least <= (number := convert(text)) < 2**63:
                return number
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")

    return parse


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """The message may quote an argument, such as a name that the shell took from a download."""
        super().error(printable(message))


def _add_file_options(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--untrusted",
        dest="trusted",
        action="store_false",
        help="keep the file from libhdf5, and refuse what needs it, as trusted=False does",
    )
    command.add_argument(
        "--external",
        choices=("none", "nearby", "any"),
        default="nearby",
        help="which other files a file may refer to (default: nearby)",
    )


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="h5fast", description="Look into, check and time HDF5 files.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"h5fast {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    tree = command("tree", "show a file's groups, datasets and links")
    tree.add_argument("path", metavar="FILE")
    tree.add_argument("group", nargs="?", default="/", metavar="GROUP", help="where to start")
    tree.add_argument("--attrs", action="store_true", help="show attributes too")
    tree.add_argument(
        "--all", dest="whole", action="store_true", help="on a terminal, fold and shorten nothing"
    )
    tree.add_argument("--json", dest="as_json", action="store_true", help="print a JSON array")
    tree.add_argument(
        "--depth",
        type=_number(int, 0, "a whole number, 0 or more"),
        default=100,
        metavar="N",
        help="levels to show (default: 100)",
    )

    show = command("show", "show one object: its storage, attributes, values and statistics")
    show.add_argument("path", metavar="FILE")
    show.add_argument("name", metavar="NAME", help="a dataset or group; / is the file itself")
    show.add_argument(
        "selection",
        nargs="?",
        type=selection.parse,
        metavar="SELECTION",
        help="integers and slices, such as 3 or '0:10, ..., -1'",
    )
    show.add_argument("--json", dest="as_json", action="store_true", help="print a JSON object")

    check = command("check", "read every part of each file in a child process, and give a verdict")
    check.add_argument("paths", nargs="+", metavar="FILE")
    check.add_argument(
        "--timeout",
        type=_number(float, sys.float_info.min, "a positive number"),
        default=60,
        metavar="SECONDS",
        help="for each file (default: 60)",
    )
    check.add_argument(
        "--max-bytes",
        type=_number(int, 1, "a positive whole number"),
        metavar="N",
        help="most data that a file may hold once decoded (default: from the machine's memory)",
    )

    bench = command(
        "bench", "time loading, rows, conversion and the walk, against h5py if that is installed"
    )
    bench.add_argument("path", metavar="FILE")
    for reader in tree, show, check, bench:
        _add_file_options(reader)

    config = command("config", "show versions and settings, or the flags for building against us")
    flags = config.add_mutually_exclusive_group()
    for flag, summary in (
        ("cflags", "compiler flags for h5fast.h"),
        ("libs", "linker flags for libh5fast"),
        ("cmake-dir", "the value for CMake's h5fast_DIR"),
    ):
        flags.add_argument(f"--{flag}", dest="item", action="store_const", const=flag, help=summary)
    return parser
