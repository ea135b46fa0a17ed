"""What a new process pays before it has any numbers.

Most of it is NumPy's import, so the rows have little room above their floors.
"""

from __future__ import annotations

import os
import subprocess
import sys
from typing import Any

from ..case import H5FAST, H5PY, HIDEFIX, PYFIVE, PYTABLES, SAFETENSORS, Case, Row, SelfTimed
from ..data import Data
from .models import big_tensors, model_files

_PROGRAM = """\
import sys, time
paths, key = sys.argv[2:], sys.argv[1]
start = time.perf_counter()
{statements}
seconds = time.perf_counter() - start
sys.stdout.buffer.write(repr(seconds).encode() + b"\\n" + {result})
"""


def _add(case: Case, contender: str, statements: str, result: str, key: str = "") -> None:
    program = _PROGRAM.format(statements=statements, result=result)
    # Installed packages have their bytecode; a checkout must be allowed to write its own.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}

    def read() -> SelfTimed:
        command: list[Any] = [sys.executable, "-c", program, key, *case.files]
        done = subprocess.run(command, capture_output=True, env=environment)
        if done.returncode != 0:
            raise RuntimeError(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
        seconds, _, output = done.stdout.partition(b"\n")
        return SelfTimed(float(seconds), output)

    case.spelling(contender, statements)(lambda stack: read)


def import_only(data: Data, threads: int) -> Case:
    # NumPy must be loaded by the end, so that putting it off until the first read wins nothing.
    case = Case([], lambda output: output == b"True", threads)
    modules = {H5FAST: "h5fast", H5PY: "h5py", PYFIVE: "pyfive", PYTABLES: "tables"}
    for contender, module in modules.items():
        loaded = f"str({module!r} in sys.modules).encode()"
        _add(case, contender, f"import {module}, numpy", loaded)
    return case


def first_tensor(data: Data, threads: int) -> Case:
    tensors = big_tensors(data)
    key = list(tensors)[-1]
    expected = tensors[key].tobytes()
    case = Case(model_files(data, "model", tensors), lambda output: output == expected, threads)
    programs = {
        H5FAST: "import h5fast; x = h5fast.read(paths[0], key)",
        H5PY: "import h5py; x = h5py.File(paths[0])[key][()]",
        HIDEFIX: "import hidefix; x = hidefix.Index(paths[0]).dataset(*key.split('/')[::-1])[()]",
        PYFIVE: "import pyfive; x = pyfive.File(paths[0])[key][...].copy()",
        PYTABLES: "import tables; x = tables.open_file(paths[0]).get_node('/' + key).read()",
        SAFETENSORS: "import safetensors as s; x = s.safe_open(paths[1], 'np').get_tensor(key)",
    }
    for contender, statements in programs.items():
        _add(case, contender, statements, "x.tobytes()", key)
    return case


ROWS = [
    Row("import", "import", import_only, 1, modes=("warm",)),
    Row("first-tensor", "import, open and first tensor", first_tensor, modes=("warm",)),
]
