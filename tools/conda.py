"""Usage: conda.py FOLDER PACKAGE... Installs from conda-forge, with any conda tool at hand."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path


def create(prefix: Path, packages: Sequence[str], description: str) -> bool:
    """Make `prefix` afresh. Return False if no tool is there, or none succeeds."""
    # conda's shell hook defines a function, so the program itself is often not on PATH.
    names = ["micromamba", "mamba", "conda", os.getenv("MAMBA_EXE"), os.getenv("CONDA_EXE")]
    # pip isolates a build through PYTHONPATH, which would hide conda's own modules from it.
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    for tool in filter(None, map(shutil.which, filter(None, names))):
        print(f"Installing {description} from conda-forge into {prefix}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        channel = ["--override-channels", "--channel", "conda-forge"]
        command = [tool, "create", "-y", "--prefix", str(prefix), *channel, *packages]
        result = subprocess.run(command, env=variables, capture_output=True, text=True)
        if result.returncode == 0:
            return True
        print(*(result.stdout + result.stderr).splitlines()[-10:], sep="\n", file=sys.stderr)
    return False


if __name__ == "__main__":
    folder, *packages = sys.argv[1:]
    if not create(Path(folder).absolute(), packages, " ".join(packages)):
        sys.exit(f"Installing {' '.join(packages)} needs micromamba, mamba or conda.")
