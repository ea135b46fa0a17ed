"""Run code in an interpreter of its own, and count the work that a process does."""

import gc
import os
import re
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

PATIENCE = 300  # seconds; only a hang should reach it, even on a loaded machine


def child_environment(**variables):
    tests = str(Path(__file__).parents[1])
    search_path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), tests]))
    return os.environ | {"PYTHONPATH": search_path} | variables


def as_linked(code):
    """Give libhdf5's symbols in `code` the names that they have if h5fast carries its own copy."""
    is_bundled = Path(find_spec("h5fast").origin).parent.with_suffix(".libs").exists()
    return re.sub(r"\bH5", "h5fast_bundled_H5", code) if is_bundled else code


def run_python(code, *arguments, **variables):
    """Return what `code` prints. It must exit with 0, and leave stderr empty."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env=child_environment(**variables),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout.strip()


def _field(file, name):
    with open(f"/proc/self/{file}") as lines:
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def resident_bytes():
    return _field("status", "VmRSS") * 1024


def peak_bytes():
    return _field("status", "VmHWM") * 1024


def bytes_read():
    return _field("io", "rchar")


def read_calls():
    return _field("io", "syscr")


def open_descriptors():
    gc.collect()
    return len(os.listdir("/proc/self/fd"))
