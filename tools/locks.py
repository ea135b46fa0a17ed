"""Pins what comes from conda-forge. `make lock` runs this file, which rewrites conda.lock.

The lock gives each package's version, build and checksum, but no address, so any mirror serves it.
"""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import conda

LOCK = Path(__file__).with_name("conda.lock")
# conda's names for machines.
X86_64, AARCH64 = "linux-64", "linux-aarch64"
HERE = f"{sys.platform}-{platform.machine().removeprefix('x86_')}"
LIBRARIES = ["hdf5>=1.14,<3=nompi*", "libdeflate", "zstd", "lz4-c", "blosc", "libaec", "bzip2"]
# Not every mirror has this for every machine. libraries.py then takes Debian's.
LZF = "liblzf"
FINISHED = ".finished"


def pinned(name: str, machine: str = HERE) -> list[str]:
    """Return the pins of a set of packages. A machine that the lock lacks has none."""
    return json.loads(LOCK.read_text()).get(machine, {}).get(name, [])


def is_installed(prefix: Path, pins: list[str]) -> bool:
    """Return whether `prefix` was finished, and from these pins and not an earlier lock's."""
    builds = (pin.partition("[")[0].replace("=", "-") for pin in pins)
    records = [prefix / "conda-meta" / f"{build}.json" for build in builds]
    return all(path.exists() for path in (prefix / FINISHED, *records))


def install(prefix: Path, packages: list[str], description: str, machine: str = HERE) -> bool:
    options = [] if machine == HERE else ["--platform", machine]
    return conda.create(prefix, [*options, *packages], description)


def solve(packages: list[str], machine: str) -> list[str]:
    """Return pins for the newest builds that run on glibc 2.28, or none if there are no such."""
    command = ["micromamba", "create", "-qy", "--dry-run", "--json", "--name", "h5fast-lock"]
    command += ["--override-channels", "--channel", "conda-forge", "--platform", machine, *packages]
    variables = os.environ | {"CONDA_OVERRIDE_GLIBC": "2.28"}
    result = subprocess.run(command, env=variables, stdout=subprocess.PIPE)
    records = [] if result.returncode else json.loads(result.stdout)["actions"]["LINK"]
    return sorted("{name}={version}={build}[sha256={sha256}]".format(**each) for each in records)


def lock(machine: str) -> dict[str, list[str]]:
    sets = {"libraries": solve([*LIBRARIES, LZF], machine) or solve(LIBRARIES, machine)}
    for target in sorted({machine, AARCH64}):
        compiler = [f"gcc_impl_{target}>=13,<15", f"sysroot_{target}=2.28"]
        sets[f"compiler for {target}"] = solve(compiler, machine)
    if missing := [name for name, pins in sets.items() if not pins]:
        sys.exit(f"micromamba found no {missing[0]} on {machine}, so the lock is unchanged.")
    return sets


if __name__ == "__main__":
    machines = {machine: lock(machine) for machine in (X86_64, AARCH64)}
    LOCK.write_text(json.dumps(machines, indent=2) + "\n")
