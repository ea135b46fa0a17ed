"""Reads and edits shared libraries, with binutils and patchelf."""

import itertools
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

# What libhdf5 links only for its S3 driver. h5fast opens every file through a driver of its own.
_NETWORK_LIBRARIES = ("libaws-", "libcurl", "libcrypto", "libssl")
STAND_IN = "libh5fast_no_s3.so"
_EM_AARCH64 = 183


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def patch(library: Path, *edit: str | Path) -> None:
    output("patchelf", *edit, library)


def is_elf(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def needed(library: Path) -> list[str]:
    """Return the names of the libraries that this one links directly."""
    return output("patchelf", "--print-needed", library).split()


def is_foreign(library: Path) -> bool:
    """Return whether a library was cross-built for aarch64, so that ldd cannot load it."""
    with library.open("rb") as file:
        return file.read(20)[18] == _EM_AARCH64 and platform.machine() != "aarch64"


def follow_rpaths(library: Path, found: dict[str, Path]) -> dict[str, Path]:
    rpath = output("patchelf", "--print-rpath", library).strip()
    folders = filter(None, rpath.replace("$ORIGIN", str(library.parent)).split(":"))
    for folder, name in itertools.product(folders, needed(library)):
        if name not in found and Path(folder, name).exists():
            found[name] = Path(folder, name).resolve()
            follow_rpaths(found[name], found)
    return found


def locate(library: Path) -> dict[str, Path]:
    """Return where the loader finds each library that this one needs, at any depth."""
    if is_foreign(library):
        return follow_rpaths(library, {})
    found = re.findall(r"(\S+) => (/.*) \(0x", output("ldd", library))
    return {name: Path(path).resolve() for name, path in found}


def symbols(library: Path, *, defined: bool) -> dict[str, str]:
    """Return the dynamic symbols that a library defines or uses, each with its version or ''."""
    listing = output("nm", "-D", "--defined-only" if defined else "--undefined-only", library)
    rows = (line.split()[-2:] for line in listing.splitlines())
    # Kind A marks the name of a version.
    parts = (symbol.partition("@") for kind, symbol in rows if kind != "A")
    return {name: version.lstrip("@") for name, _, version in parts}


def drop_s3(libhdf5: Path, locations: dict[str, Path]) -> None:
    """Link libhdf5 to a stand-in, written beside it, in place of its network libraries.

    They triple its size and its time to load, and conda-forge's cannot be loaded at all into a
    Python that already has an older OpenSSL. Every function of the stand-in returns NULL, so the
    S3 driver fails to start if anything asks for it.
    """
    network = [name for name in needed(libhdf5) if name.startswith(_NETWORK_LIBRARIES)]
    if not network:
        return
    provided = {symbol for name in network for symbol in symbols(locations[name], defined=True)}
    used = {n: v for n, v in symbols(libhdf5, defined=False).items() if n in provided}
    by_version = defaultdict(list)
    for name, version in used.items():
        by_version[version].append(name)

    with tempfile.TemporaryDirectory(dir=libhdf5.parent) as folder:
        source, script = Path(folder, "stand_in.c"), Path(folder, "versions")
        source.write_text("".join(f"void *{name}(void) {{ return 0; }}\n" for name in used))
        script.write_text("".join(f"{v} {{ {';'.join(n)}; }};" for v, n in by_version.items() if v))
        versions = [f"-Wl,--version-script={script}"] if script.read_text() else []
        link = ["-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,{STAND_IN}", *versions]
        compiler = shlex.split(os.getenv("CC", "cc"))
        output(*compiler, "-O2", *link, source, "-o", libhdf5.with_name(STAND_IN))

        # Edit a copy: conda's files are hard links into its package cache.
        edited = Path(shutil.copy(libhdf5, folder))
        patch(edited, *(word for name in network for word in ("--replace-needed", name, STAND_IN)))
        patch(edited, "--set-rpath", "$ORIGIN")
        edited.replace(libhdf5)
