"""Usage: fresh_machine.py COMMAND... Runs it as on a Debian machine that never had libhdf5.

The codecs' -dev packages are hidden too. Files are only mounted over, in a mount namespace of the
command's own, so nothing changes for any other process.
"""

import os
import re
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

HEADERS = ["hdf5.h", "libdeflate.h", "zstd.h", "lz4.h", "lzf.h", "blosc.h", "szlib.h", "bzlib.h"]
# Debian itself needs the shared libraries of zstd, lz4, bzip2 and libdeflate, so those stay.
PACKAGES = re.compile(r"lib(hdf5-.*|blosc.*|lzf.*|aec.*|sz2|(deflate|zstd|lz4|bz2)-dev)")
FOLDERS = [Path("/usr/include"), Path("/usr/lib")]
STATUS = Path("/var/lib/dpkg/status")


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def hide_files(packages, scratch):
    """In an overlay, a character device numbered 0 hides the file of that name below it."""
    files = [Path(line) for line in output("dpkg", "--listfiles", *packages).splitlines()]
    for folder in FOLDERS:
        layer = scratch / folder.name
        layer.mkdir()
        for file in files:
            if file.is_relative_to(folder) and not file.is_dir():
                whiteout = layer / file.relative_to(folder)
                whiteout.parent.mkdir(parents=True, exist_ok=True)
                os.mknod(whiteout, stat.S_IFCHR, 0)
        output("mount", "-t", "overlay", "overlay", "-o", f"lowerdir={layer}:{folder}", folder)


def hide_from_apt(packages, scratch):
    records = STATUS.read_text().split("\n\n")
    gone = tuple(f"Package: {name}\n" for name in packages)
    (scratch / "status").write_text("\n\n".join(r for r in records if not r.startswith(gone)))
    output("mount", "--bind", scratch / "status", STATUS)


def hide_packages(scratch):
    installed = output("dpkg-query", "--show", "--showformat=${Package} ").split()
    # Whatever depends on them goes too. With no package lists to read, apt answers sooner.
    remove = ["apt-get", f"-oDir::State::Lists={scratch}", "--simulate", "remove"]
    plan = output(*remove, *filter(PACKAGES.fullmatch, installed))
    if packages := re.findall(r"^Remv (\S+)", plan, re.MULTILINE):
        hide_files(packages, scratch)
        hide_from_apt(packages, scratch)
    left = [path for name in HEADERS for path in Path("/usr/include").rglob(name)]
    left += Path("/usr/lib").glob("*/libhdf5*")
    assert not left, f"not hidden: {left}"


def run_inside_namespace(command):
    with tempfile.TemporaryDirectory() as scratch:
        output("mount", "-t", "tmpfs", "tmpfs", scratch)
        try:
            hide_packages(Path(scratch))
        finally:
            output("umount", "--lazy", scratch)  # the mounts above keep what they use of it
    os.execvp(command[0], command)


if __name__ == "__main__":
    if sys.argv[1] == "--inside":
        run_inside_namespace(sys.argv[2:])
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
    os.execvp("unshare", [*unshare, sys.executable, __file__, "--inside", *sys.argv[1:]])
