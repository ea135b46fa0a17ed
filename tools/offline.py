"""Makes an environment of this Python's own packages, with h5fast's wheel and what else it lacks.

It needs no network, and changes nothing outside the new environment. Used by the Makefile.
"""

import argparse
import os
import site
import subprocess
import sys
import venv
from pathlib import Path


def create(wheels: Path, folder: Path) -> None:
    if not (ours := sorted(wheels.glob("h5fast-*.whl"))):
        sys.exit(f"{wheels} has no wheel of h5fast. Run `make offline` where there is a network.")
    venv.create(folder, clear=True, symlinks=True)
    # --system-site-packages would miss this Python's packages if it is itself in a venv.
    known = [site.getusersitepackages(), *site.getsitepackages()]
    borrowed = [path for path in sys.path if path in known]
    (own,) = folder.glob("lib/python*/site-packages")
    lines = (f"import site; site.addsitedir({path!r})\n" for path in borrowed)
    (own / "borrowed.pth").write_text("".join(lines))

    # pip runs from its own wheel, since this Python may have none.
    search_path = [*map(str, wheels.glob("pip-*.whl")), os.getenv("PYTHONPATH", "")]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, search_path))}
    pip = [folder / "bin/python", "-m", "pip", "install", "-qq", "--no-compile"]
    pip += ["--no-index", "--find-links", wheels]
    for request in ["--ignore-installed", "--no-deps", "h5fast"], ["h5fast", "--group", "offline"]:
        if subprocess.run([*pip, *request], env=variables).returncode:
            sys.exit(f"{wheels} does not suit {sys.executable}. Make it with the same version.")
    print(f"Using {ours[-1]} with the packages of {sys.executable}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheels", type=Path)
    parser.add_argument("folder", type=Path)
    create(**vars(parser.parse_args()))
