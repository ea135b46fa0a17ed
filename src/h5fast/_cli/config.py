"""``h5fast config``."""

from __future__ import annotations

import shlex

from .. import __version__
from .._inspect.listing import format_size
from .._native._calls import configuration
from .._native.locations import get_include, inside_package


def _build_settings() -> dict[str, str]:
    """The flags for building against the very libh5fast that this package uses."""
    lib = inside_package("lib")
    return {
        "cflags": shlex.quote(f"-I{get_include()}"),
        "libs": shlex.join([f"-L{lib}", f"-Wl,-rpath,{lib}", "-lh5fast"]),
        "cmake-dir": inside_package("lib", "cmake", "h5fast"),
    }


def run(item: str | None) -> int:
    if item:
        print(_build_settings()[item])
        return 0
    found = configuration()
    rows = {
        "h5fast": __version__,
        "libhdf5": ".".join(map(str, found["hdf5"])),
        "codecs": found["codecs"],
        "instruction set": found["instruction_set"],
        "threads": found["threads"],
        "max_bytes": format_size(found["max_bytes"]),
    }
    for name, value in rows.items():
        print(f"{name + ':':17}{value}")
    return 0
