"""Provides libhdf5 and the codecs, and prints their prefix: an empty line for the system's own.

Used by the Makefile and by backend.py. What it installs goes into .deps/, and it never needs root.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import debs
import elf
import locks
from locks import FINISHED

ROOT = Path(__file__).resolve().parent.parent
DEPS = (ROOT / ".deps").resolve()
CONDA_PREFIX = DEPS / "conda"
DEBIAN_PACKAGES = [
    f"lib{name}-dev" for name in ("hdf5", "deflate", "zstd", "lz4", "lzf", "blosc", "aec", "bz2")
]


def keep_licences(prefix: Path, files: Iterable[Path], licences: Iterable[Path]) -> None:
    """File a package's licences under the name of each of its libraries, for bundle.py."""
    texts = [path for path in licences if path.is_file()]
    for library in (path for path in files if ".so" in path.name and elf.is_elf(path)):
        folder = prefix / "licenses" / library.name
        for number, text in enumerate(texts):
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(text, folder / (f"{number}-{text.name}" if number else text.name))


def cmake_complaint(prefix: Path | None) -> str:
    """Return what CMake says if it cannot configure h5fast with this prefix, else ''."""
    with tempfile.TemporaryDirectory() as build:
        command = ["cmake", "-GNinja", ROOT, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix or ''}"]
        result = subprocess.run(command, capture_output=True, text=True)
    return result.stderr if result.returncode else ""


def add_debians_lzf(prefix: Path) -> None:
    """Fill the gap in aarch64's lock. Debian's liblzf runs on any glibc.

    If this fails, CMake takes the system's copy or says how to install one.
    """
    with tempfile.TemporaryDirectory() as root:
        contents = debs.unpack(["liblzf-dev"], Path(root), architecture="arm64")
        for path in contents.get("liblzf1", []) + contents.get("liblzf-dev", []):
            if path.name == "lzf.h":
                shutil.copy(path, prefix / "include")
            elif path.name.startswith("liblzf.so"):
                shutil.copy(path, prefix / "lib", follow_symlinks=False)
        licence = Path(root, "usr/share/doc/liblzf1/copyright")
        keep_licences(prefix, prefix.glob("lib/liblzf.so*"), [licence])


def from_conda(prefix: Path = CONDA_PREFIX, machine: str = locks.HERE) -> Path | None:
    pins = locks.pinned("libraries", machine)
    if not locks.is_installed(prefix, pins) and not install_from_conda(prefix, pins, machine):
        return None
    if machine == locks.AARCH64 and not (prefix / "include" / "lzf.h").exists():
        add_debians_lzf(prefix)
    return prefix


def install_from_conda(prefix: Path, pins: list[str], machine: str) -> bool:
    packages = pins or [*locks.LIBRARIES, locks.LZF]
    if not locks.install(prefix, packages, "libhdf5 and the codecs", machine):
        return False
    for record in (json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json")):
        licences = Path(record["extracted_package_dir"], "info", "licenses").rglob("*")
        keep_licences(prefix, (prefix / name for name in record["files"]), sorted(licences))
    if sys.platform == "linux":
        libhdf5 = (prefix / "lib" / "libhdf5.so").resolve()
        elf.drop_s3(libhdf5, elf.locate(libhdf5))
    (prefix / FINISHED).touch()
    return True


def from_debian() -> Path | None:
    root = DEPS / "debian"
    prefix = root / "usr"
    if (prefix / FINISHED).exists():
        return prefix
    print(f"Trying to unpack the missing system packages into {root}", file=sys.stderr)
    shutil.rmtree(root, ignore_errors=True)
    if not (contents := debs.unpack(DEBIAN_PACKAGES, root)):
        return None
    for package, files in contents.items():
        keep_licences(prefix, files, [prefix / "share" / "doc" / package / "copyright"])

    paths = [path for path in root.rglob("*") if ".so" in path.name]
    libraries = [path for path in paths if elf.is_elf(path)]
    folders = sorted({str(library.parent) for library in libraries})
    for library in libraries:
        elf.patch(library, "--set-rpath", ":".join(folders))
    # A -dev package's link may lead to a library that the system already has.
    for link in (path for path in paths if path.is_symlink() and not path.exists()):
        target = Path("/", link.parent.relative_to(root), link.readlink())
        link.unlink()
        link.symlink_to(target)
    (prefix / FINISHED).touch()
    return prefix


def provide(source: str) -> Path | None:
    DEPS.mkdir(exist_ok=True)
    if source != "system" and (prefix := from_conda()):
        return prefix
    if source == "conda":
        sys.exit("LIBRARIES=conda needs micromamba, mamba or conda, and the pinned packages.")
    if not (complaint := cmake_complaint(None)):
        return None
    if "h5fast cannot find" in complaint and (prefix := from_debian()):
        complaint = cmake_complaint(prefix)
        if not complaint:
            return prefix
    sys.exit(complaint)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=["auto", "conda", "system"])
    print(provide(parser.parse_args().source) or "")
