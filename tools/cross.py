"""Usage: cross.py FOLDER. Installs what builds h5fast for Linux aarch64 on another machine.

FOLDER gets `compiler` and `conda`, as pinned, and the aarch64 headers of this version of Python.
"""

import os
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

import compiler
import libraries
import locks

VERSION = sysconfig.get_python_version() + ("t" if "t" in sys.abiflags else "")


def provide_headers(destination: Path) -> bool:
    if destination.exists():
        return True
    build = f"cp{VERSION.replace('.', '')}" if sys.version_info >= (3, 13) else "cpython"
    python = ["--no-deps", f"python={sysconfig.get_python_version()}.*=*_{build}"]
    with tempfile.TemporaryDirectory(dir=destination.parent) as scratch:
        prefix = Path(scratch, "python")
        if not locks.install(prefix, python, "Python's headers", locks.AARCH64):
            return False
        shutil.move(prefix / "include" / f"python{VERSION}", destination)
    return True


def provide(folder: Path) -> bool:
    if not (gcc := compiler.install(folder / "compiler", locks.AARCH64)):
        return False
    os.environ["CC"] = str(gcc)
    found = libraries.from_conda(folder / "conda", locks.AARCH64)
    return bool(found) and provide_headers(folder / f"python{VERSION}")


if __name__ == "__main__":
    if not provide(Path(sys.argv[1])):
        sys.exit("Building for aarch64 needs Linux, conda-forge, and micromamba, mamba or conda.")
