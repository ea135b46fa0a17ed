"""Files that a file server has leased, and files in a container's overlay."""

import fcntl
import os
import subprocess
import sys

import h5py
import numpy as np
import pytest

import h5fast
from support.isolation import PATIENCE, child_environment, run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's features")

HOLD_A_LEASE = """
import fcntl, os, signal, sys
descriptor = os.open(sys.argv[1], os.O_RDWR)
signal.signal(signal.SIGIO, lambda *_: fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK))
fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
print("held", flush=True)
sys.stdin.read()
"""


@pytest.fixture
def leasable(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["x"] = [1, 2]
    with open(tmp_path / "data.h5", "rb") as stream:
        try:
            fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        except OSError:
            pytest.skip("this file system has no leases")
    return tmp_path / "data.h5"


@pytest.mark.parametrize(
    ("name", "dataset"), [("data.h5", "x"), ("index.h5", "linked"), ("index.h5", "virtual")]
)
def test_a_lease_is_waited_for(tmp_path, leasable, name, dataset):
    layout = h5py.VirtualLayout((2,), "i8")
    layout[:] = h5py.VirtualSource("data.h5", "x", (2,))
    with h5py.File(tmp_path / "index.h5", "w") as file:
        file["linked"] = h5py.ExternalLink("data.h5", "x")
        file.create_virtual_dataset("virtual", layout)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD_A_LEASE, leasable], **pipes) as holder:
        assert holder.stdout.readline() == b"held\n"
        assert h5fast.read(tmp_path / name, dataset).tolist() == [1, 2]


def test_the_callers_own_lease_is_not_broken(leasable):
    code = """
        import fcntl, sys, h5fast
        stream = open(sys.argv[1], "rb")
        fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        print(h5fast.read(stream, "x"), fcntl.fcntl(stream, fcntl.F_GETLEASE) == fcntl.F_WRLCK)
    """
    assert run_python(code, leasable) == "[1 2] True"


COUNT_HINTS = """
#include <fcntl.h>
int hints;
int posix_fadvise64(int descriptor, long offset, long size, int advice) {
  hints += advice == POSIX_FADV_WILLNEED;
  return 0;
}
"""
READ_COLD_THEN_WARM = """
import ctypes, os, pathlib, h5fast
hints = ctypes.c_int.in_dll(ctypes.CDLL(None), "hints")
for _ in range(2):
    hints.value = 0
    rows = h5fast.read("merged/x.h5", "x", slice(None, None, 8), threads=1)
    print((rows == 7).all(), hints.value > 0)
    pathlib.Path("merged/x.h5").read_bytes()
"""


@pytest.mark.linux
def test_cold_data_on_overlayfs_is_announced_to_storage(tmp_path, preload):
    for name in ("top", "bottom", "merged"):
        (tmp_path / name).mkdir()
    with h5py.File(tmp_path / "bottom/x.h5", "w") as file:
        file["x"] = np.full((8000, 1024), 7, "i2")
    with open(tmp_path / "bottom/x.h5", "rb") as stream:
        os.fsync(stream.fileno())
        os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        try:
            os.preadv(stream.fileno(), [bytearray(1)], 0, os.RWF_NOWAIT)
            pytest.skip("the file stays in memory")
        except BlockingIOError:
            pass
        except OSError:
            pytest.skip("this file system cannot say what is in memory")

    def in_overlay(*command):
        script = 'mount -t overlay overlay -o lowerdir=top:bottom merged && exec "$@"'
        private = ["env", "unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
        return subprocess.run(
            [*private, *command],
            cwd=tmp_path,
            env=child_environment(),
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    if in_overlay("true").returncode:
        pytest.skip("an overlay cannot be mounted here")
    done = in_overlay(
        "env", f"LD_PRELOAD={preload(COUNT_HINTS)}", sys.executable, "-c", READ_COLD_THEN_WARM
    )
    assert done.stdout.splitlines() == ["True True", "True False"], done.stderr
