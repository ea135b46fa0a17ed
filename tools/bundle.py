"""Makes a wheel self-contained: copies in the libraries that it links, with their licences.

auditwheel alone gives those libraries new file names, but the loader binds by symbol: in a program
that has a libhdf5 or a zstd of its own, we would call that one, or it would call ours. So each
symbol that a bundled library defines is first renamed to start with h5fast_.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import elf

# Every manylinux system has these.
PLATFORM = ("ld-", "libc.", "libdl.", "libgcc_s.", "libm.", "libpthread.", "libresolv.", "librt.",
            "libstdc++.", "libz.")  # fmt: skip
PREFIX = "h5fast_bundled_"
# Notices of other people's code inside a library, which its own package leaves out.
NOTICES = Path(__file__).with_name("notices")


def run_module(*arguments: str | Path) -> None:
    elf.output(sys.executable, "-m", *arguments)


def unpack(wheel: Path, folder: Path) -> Path:
    run_module("wheel", "unpack", wheel, "--dest", folder)
    (tree,) = folder.iterdir()
    return tree


def copy_libraries(ours: list[Path], staging: Path) -> dict[str, Path]:
    """Copy all that `ours` need into `staging`, and return where each copy came from."""
    locations = {name: path for library in ours for name, path in elf.locate(library).items()}
    known = {library.name for library in ours} | {elf.STAND_IN}
    origins = {}
    waiting = list(ours)
    while waiting:
        for name in elf.needed(waiting.pop()):
            if name == elf.STAND_IN and not (staging / name).exists():
                shutil.copy(locations[name], staging / name)
            if name in known or name.startswith(PLATFORM):
                continue
            known.add(name)
            origins[name] = locations[name]
            copy = Path(shutil.copy(locations[name], staging / name))
            elf.output(os.getenv("STRIP", "strip"), "--strip-unneeded", copy)
            if name.startswith("libhdf5"):
                elf.drop_s3(copy, locations)
            waiting.append(copy)
    return origins


def rename_symbols(bundled: list[Path], ours: list[Path], scratch: Path) -> None:
    names = {name for library in bundled for name in elf.symbols(library, defined=True)}
    table = scratch / "renames"
    table.write_text("".join(f"{name} {PREFIX}{name}\n" for name in sorted(names)))
    for library in bundled + ours:
        elf.patch(library, "--rename-dynamic-symbols", table)


def find_licences(library: Path) -> list[Path]:
    for folder in library.parents:
        if (kept := folder / "licenses" / library.name).is_dir():
            return sorted(kept.iterdir())
    for query, listing in (
        ("dpkg", "/usr/share/doc/{}/copyright"),
        ("rpm", "/usr/share/licenses/{}"),
    ):
        if not shutil.which(query):
            continue
        ask = ["-S", f"*/{library.name}"] if query == "dpkg" else ["-qf", "--qf=%{NAME}", library]
        result = subprocess.run([query, *ask], capture_output=True, text=True)
        place = Path(listing.format(result.stdout.partition(":")[0]))
        if result.returncode == 0 and place.exists():
            return sorted(place.iterdir()) if place.is_dir() else [place]
    return []


def add_licences(tree: Path, origins: dict[str, Path], required: bool) -> None:
    (info,) = tree.glob("*.dist-info")
    for name, origin in origins.items():
        if not (licences := find_licences(origin)):
            lack = f"Found no licence for {origin}. Put it in <its prefix>/licenses/{origin.name}/."
            if required:
                sys.exit(lack)
            print(lack, file=sys.stderr)
        folder = info / "licenses" / "bundled" / name.partition(".so")[0]
        folder.mkdir(parents=True)
        for licence in (*licences, *NOTICES.glob(f"{folder.name}/*")):
            shutil.copyfile(licence, folder / licence.name)


def stage(wheel: Path, scratch: Path, require_licences: bool) -> Path:
    """Return a copy of the wheel that links renamed copies of its libraries, for auditwheel."""
    tree = unpack(wheel, scratch / "unpacked")
    ours = sorted(filter(elf.is_elf, tree.rglob("*")))
    staging = scratch / "libraries"
    staging.mkdir()
    add_licences(tree, copy_libraries(ours, staging), require_licences)
    bundled = sorted(staging.iterdir())
    rename_symbols(bundled, ours, scratch)
    for library in bundled:
        elf.patch(library, "--set-rpath", "$ORIGIN")
    for library in ours:
        to_libh5fast = os.path.relpath(tree / "h5fast" / "lib", library.parent)
        folders = [f"$ORIGIN/{to_libh5fast}"]
        # auditwheel replaces the staging folder only in libraries that lead to a bundled one.
        if not all(name.startswith(PLATFORM) for name in elf.needed(library)):
            folders.append(str(staging))
        elf.patch(library, "--set-rpath", ":".join(folders))
    run_module("wheel", "pack", tree, "--dest-dir", scratch)
    (staged,) = scratch.glob("*.whl")
    return staged


def bundle(wheel: Path, destination: Path, *, require_licences: bool) -> Path:
    """Write the self-contained wheel into the folder `destination`, and return its path."""
    with tempfile.TemporaryDirectory() as scratch:
        staged = stage(wheel, Path(scratch), require_licences)
        run_module("auditwheel", "repair", staged, "--wheel-dir", Path(scratch, "repaired"))
        (repaired,) = Path(scratch, "repaired").iterdir()
        destination.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(repaired, destination))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("destination", type=Path, help="the folder for the finished wheel")
    arguments = parser.parse_args()
    print(bundle(arguments.wheel, arguments.destination, require_licences=True))
