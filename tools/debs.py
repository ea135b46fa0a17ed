"""Unpacks Debian packages into a folder, without root and without touching the system."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path


def unpack(packages: Sequence[str], root: Path, architecture: str = "") -> dict[str, list[Path]]:
    """Unpack what apt would add to install `packages`. Return each one's files; {} on failure.

    With an `architecture`, apt plans for a machine of that kind on which nothing is installed.
    """
    if not shutil.which("apt-get"):
        return {}
    with tempfile.TemporaryDirectory() as folder:
        # A new machine has no package lists, and only root may update the system's.
        Path(folder, "lists", "partial").mkdir(parents=True)
        Path(folder, "cache", "archives", "partial").mkdir(parents=True)
        apt = ["apt-get", f"-oDir::State::Lists={folder}/lists", f"-oDir::Cache={folder}/cache"]
        if architecture:
            apt += [f"-oAPT::{key}={architecture}" for key in ("Architecture", "Architectures")]
            apt += ["-oDir::State::status=/dev/null"]

        def run(*command: str | Path, check: bool = True) -> str:
            return subprocess.run(
                command, cwd=folder, check=check, capture_output=True, text=True
            ).stdout

        try:
            run(*apt, "update", check=False)  # one unreachable source among several is no matter
            plan = run(*apt, "install", "--simulate", "--no-install-recommends", *packages)
            # An upgrade has its old version in brackets. Leave those alone: libc may be one.
            run(*apt, "download", *re.findall(r"^Inst (\S+) \(", plan, re.MULTILINE))
        except subprocess.CalledProcessError:
            return {}
        root.mkdir(parents=True, exist_ok=True)
        listings = {
            deb.name: run("dpkg-deb", "-X", deb, root.resolve())
            for deb in Path(folder).glob("*.deb")
        }
    return {
        name.partition("_")[0]: [root / line for line in listing.splitlines()]
        for name, listing in listings.items()
    }
