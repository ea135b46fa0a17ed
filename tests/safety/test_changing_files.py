"""Files that are replaced, rewritten or locked while we have them open."""

import fcntl
import os
import shutil
import subprocess
import sys

import h5py
import hdf5plugin
import numpy as np
import pytest

import h5fast
from support.isolation import run_python

COUNT = 50_000


def write(path, value):
    with h5py.File(path, "w") as file:
        values = np.full(COUNT, value, "i4")
        file["plain"] = values
        file.create_dataset("packed", data=values, chunks=(5000,), compression="gzip")
        file.create_dataset("general", data=values, chunks=(5000,), **hdf5plugin.Blosc2())
        file["words"] = [f"model {value}"] * 3
        file["plain"].attrs["version"] = value
    os.utime(path, (value, value))  # a rewrite within one tick of the clock would not show
    return path


READS = {
    "contiguous": lambda file: file["plain"][...],
    "one element": lambda file: file["plain"][COUNT - 1],
    "gather": lambda file: file["plain"][[7, 3]],
    "chunked": lambda file: file["packed"][...],
    "cached chunk": lambda file: file["packed"][3],
    "general path": lambda file: file["general"][3],
    "strings": lambda file: file["words"][...],
    "attribute": lambda file: file["plain"].attrs["version"],
    "load": h5fast.load,
    "batch": lambda file: h5fast.read_batch([file["plain"], file["packed"]]),
}


def test_a_model_renamed_over_the_path(tmp_path):
    path = write(tmp_path / "model.h5", 1)
    with h5fast.File(path) as old:
        assert not old.changed()
        os.replace(write(tmp_path / "new.h5", 2), path)
        assert old.changed()
        with h5fast.File(path) as new:
            assert not new.changed()
            for name in ("plain", "packed", "general"):
                assert (set(old[name][:9]), set(new[name][:9])) == ({1}, {2})
            path.unlink()
            assert new.changed()
            assert new["words"][0] == b"model 2"


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("warm", [False, True], ids=["cold", "warm"])
@pytest.mark.parametrize("accident", ["emptied", "halved", "copied over"])
def test_a_file_rewritten_while_open_is_an_error(tmp_path, accident, warm, read):
    path = write(tmp_path / "model.h5", 1)
    with h5fast.File(path) as file:
        if warm:
            READS[read](file)
        if accident == "copied over":
            shutil.copyfile(write(tmp_path / "new.h5", 2), path)
        else:
            os.truncate(path, 0 if accident == "emptied" else path.stat().st_size // 2)
        with pytest.raises(h5fast.FileChangedError, match="model.h5"):
            READS[read](file)
        assert file.changed()


def test_a_new_open_after_a_copy_over_sees_only_the_new_file(tmp_path):
    path = write(tmp_path / "model.h5", 1)
    with h5fast.File(path) as old:
        assert old["packed"][3] == 1
        shutil.copyfile(write(tmp_path / "new.h5", 2), path)
        with h5fast.File(path) as new:
            assert (new["packed"][3], new["plain"].attrs["version"]) == (2, 2)


def test_a_file_copied_over_in_the_middle_of_a_load(tmp_path):
    path, new = write(tmp_path / "model.h5", 1), write(tmp_path / "new.h5", 2)
    with pytest.raises(h5fast.FileChangedError):
        h5fast.load(path, progress=lambda done, total: done < total and shutil.copyfile(new, path))


def test_a_file_that_a_writer_has_open_is_refused(tmp_path):
    path = write(tmp_path / "model.h5", 1)
    code = "import sys, h5py; f = h5py.File(sys.argv[1], 'a', locking=True); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", code, path], **pipes) as writer:
        writer.stdout.readline()
        with pytest.raises(h5fast.FileChangedError, match="writ"):
            h5fast.File(path)
        assert h5fast.read(path, "plain", 0, locking=False) == 1
        writer.communicate(b"\n")
    assert h5fast.read(path, "plain", 0) == 1


def test_we_never_block_a_writer_or_ask_to_write(tmp_path):
    path = write(tmp_path / "model.h5", 1)
    with h5fast.File(path) as file:
        h5fast.load(file)
        ours = [fd for fd in os.scandir("/proc/self/fd") if os.path.realpath(fd) == str(path)]
        modes = [fcntl.fcntl(int(fd.name), fcntl.F_GETFL) & os.O_ACCMODE for fd in ours]
        assert modes == [os.O_RDONLY]  # all that a read-only mount asks
        with h5py.File(path, "a", locking=True) as writer:
            writer["more"] = 1


def test_opening_takes_no_lock_that_a_writer_could_meet(tmp_path, preload):
    """libhdf5 empties a file before it asks for its lock, and gives up if that is refused."""
    library = preload("#include <stdlib.h>\nint flock(int f, int o) { abort(); }")
    code = """
        import sys, h5fast
        for path in sys.argv[1:]:
            try:
                print(h5fast.read(path, "packed", 0))
            except h5fast.FileChangedError:
                print("refused")
    """
    paths = [write(tmp_path / f"{name}.h5", 7) for name in ("finished", "live", "emptied")]
    with h5py.File(paths[1], "a", locking=True), paths[2].open("wb") as emptied:
        fcntl.flock(emptied, fcntl.LOCK_EX)
        printed = run_python(code, *paths, LD_PRELOAD=library)
    assert printed.split() == ["7", "refused", "refused"]
