"""Usage: compiler.py SOURCE PREFIX. Prints the C compiler for a wheel of the libraries in PREFIX.

A library needs the glibc that it was linked against, or a newer one. conda-forge's libraries run on
old systems, so with them we use conda-forge's GCC and its glibc 2.28. The system's libraries need
the system's glibc whatever compiles us. SOURCE is as for libraries.py.
"""

import os
import sys
from pathlib import Path

import locks
from libraries import CONDA_PREFIX, DEPS


def install(prefix: Path, target: str = locks.HERE) -> Path | None:
    """Return the pinned GCC that builds for `target`, or None if it cannot be had."""
    pins = locks.pinned(f"compiler for {target}")
    if not locks.is_installed(prefix, pins):
        if not pins or not locks.install(prefix, pins, "GCC and glibc 2.28"):
            return None
        (prefix / locks.FINISHED).touch()
    return next(prefix.glob("bin/*-conda-linux-gnu-gcc"))


def choose(source: str, libraries: Path) -> str:
    systems = os.getenv("CC", "cc")
    if libraries.resolve() != CONDA_PREFIX:
        return systems
    if gcc := install(DEPS / "compiler"):
        # Debian keeps part of Python's headers in a folder of /usr/include.
        return f"{gcc} -idirafter /usr/include"
    if source == "conda":
        sys.exit("The pinned compiler did not install. LIBRARIES=auto falls back to the system's.")
    print(f"Building with {systems} instead, so the wheel needs a newer glibc.", file=sys.stderr)
    return systems


if __name__ == "__main__":
    print(choose(sys.argv[1], Path(sys.argv[2])))
