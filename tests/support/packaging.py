"""Running programs and virtual environments, for the packaging tests."""

import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# For builds that only have to show that they work: they finish several times sooner.
UNOPTIMISED = {
    "CMAKE_ARGS": "-DCMAKE_C_FLAGS_RELEASE=-DNDEBUG -DH5FAST_CYTHON_CFLAGS=-O0",
    # These let ccache, if it is in use, match sources that pip unpacked into different folders.
    "SKBUILD_BUILD_DIR": "build",
    "CCACHE_BASEDIR": tempfile.gettempdir(),
}
LOCK = json.loads((ROOT / "tools" / "conda.lock").read_text())

_HIDDEN = ("PYTHONPATH", "LD_LIBRARY_PATH", "HDF5_PLUGIN_PATH")
_BUNDLED = re.compile(r"lib(hdf5|deflate|zstd|lz4|lzf|blosc|snappy|sz|aec)")
_LOAD = """
import json, sys
import numpy as np
import h5fast

for model, answers in json.loads(sys.argv[1]):
    with np.load(answers) as expected:
        for accelerate in (True, False):
            arrays = h5fast.load(model, accelerate=accelerate)
            assert sorted(arrays) == sorted(expected), sorted(arrays)
            for name, array in arrays.items():
                assert np.array_equal(array, expected[name]), name
print(open("/proc/self/maps").read())
"""


def run(*command, cwd="/", quiet=False, **variables):
    """Return the output of a command that must succeed, and if `quiet` leave stderr empty."""
    environment = {name: value for name, value in os.environ.items() if name not in _HIDDEN}
    environment.update({name: str(value) for name, value in variables.items()})
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
    assert not (quiet and result.stderr), result.stderr
    return result.stdout


def pinned_libhdf5():
    pins = LOCK[f"linux-{platform.machine().removeprefix('x86_')}"]["libraries"]
    return only(pin.split("=")[1] for pin in pins if pin.startswith("hdf5="))


def only(items):
    (item,) = items
    return item


def exported(library):
    options = ["-g"] if library.suffix == ".a" else ["-D"]
    rows = (line.split() for line in run("nm", "--defined-only", *options, library).splitlines())
    return {row[2] for row in rows if len(row) == 3 and row[1] != "A"}


def mapped_libraries(maps):
    return {Path(path) for path in re.findall(r" (/.*\.so[.\d]*)$", maps, re.MULTILINE)}


class Environment:
    """A virtual environment with nothing in it, not even pip.

    Its commands all run behind `machine`, the words that start a command on a simulated machine.
    """

    def __init__(self, folder, python=sys.executable, machine=()):
        run(python, "-m", "venv", "--without-pip", folder)
        self.folder = folder
        self.machine = machine
        self.python = folder / "bin" / "python"
        self.site = only(folder.glob("lib/python*/site-packages"))

    def pip(self, *arguments, **variables):
        pip = [sys.executable, "-m", "pip", "--python", self.python]
        return run(*self.machine, *pip, *arguments, **variables)

    def install(self, *requirements, **variables):
        self.pip("install", "--no-compile", *requirements, **variables)
        return self

    def execute(self, code, *arguments, **variables):
        return run(*self.machine, self.python, "-c", code, *arguments, quiet=True, **variables)

    def h5fast(self, *arguments):
        return run(*self.machine, self.folder / "bin" / "h5fast", *arguments, quiet=True).strip()

    def load(self, models):
        """Check that the models load correctly, and return the shared libraries that did it."""
        return mapped_libraries(self.execute(_LOAD, json.dumps(models, default=str)))

    def assert_self_contained(self, models):
        libraries = self.load(models)
        # Python's own modules may load a zstd or an lz4 of the system's, which is not our concern.
        before = self.execute("import numpy, zipfile; print(open('/proc/self/maps').read())")
        ours = [path for path in libraries if _BUNDLED.match(path.name) and str(path) not in before]
        assert {path.parent for path in ours} == {self.site / "h5fast.libs"}
        assert any(path.name.startswith("libhdf5") for path in ours)
        only(path for path in libraries if path.name.startswith("libh5fast.so"))

    def libhdf5_version(self):
        return re.search(r"libhdf5: +(\S+)", self.h5fast("config"))[1]
