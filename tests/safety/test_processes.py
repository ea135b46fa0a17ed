"""fork, pickling, and the worker processes of a data loader."""

import importlib.util
import os
import pickle
import subprocess
import sys
import textwrap

import h5py
import hdf5plugin
import numpy as np
import pytest

import h5fast
from support.isolation import PATIENCE, child_environment, run_python

VALUES = np.arange(1 << 18, dtype="f4").reshape(64, 4096)


def write(path, values=VALUES):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=values, chunks=(4, 4096), compression="gzip")
        file["words"] = ["a", "bc"]
    return path


@pytest.mark.parametrize("forks", [20, pytest.param(200, marks=pytest.mark.slow)])
def test_forks_while_other_threads_read(tmp_path, forks):
    code = """
        import os, signal, sys, threading, warnings
        import numpy as np, h5fast
        warnings.simplefilter("ignore", DeprecationWarning)  # about fork with threads
        values = np.arange(1 << 18, dtype="f4").reshape(64, 4096)
        shared = h5fast.File(sys.argv[1], threads=3)
        def read():
            with h5fast.File(sys.argv[1], threads=3, accelerate=False) as own:
                assert (own["x"][5] == values[5]).all()
            assert (shared["x"][...] == values).all()
            assert shared["x"][9, 7] == values[9, 7]
            assert shared["words"][1] == b"bc"
        read()
        stop = threading.Event()
        def work():
            while not stop.is_set():
                read()
        threads = [threading.Thread(target=work) for _ in range(3)]
        for thread in threads:
            thread.start()
        good = 0
        for turn in range(int(sys.argv[2])):
            if (child := os.fork()) == 0:
                signal.alarm(100)
                read()
                shared.close()
                sys.exit(0) if turn % 10 == 0 else os._exit(0)
            if os.waitpid(child, 0)[1] != 0:
                break
            good += 1
        stop.set()
        print(good)
    """
    assert run_python(code, write(tmp_path / "f.h5"), forks) == str(forks)


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_data_loader_workers(tmp_path, method):
    script = """
        import sys, torch, h5fast
        if __name__ == "__main__":
            rows = h5fast.File(sys.argv[1], threads=2)["x"]
            rows[...], rows[0]  # the parent has a pool and a warm cache
            loader = torch.utils.data.DataLoader(
                rows, batch_size=8, num_workers=2, multiprocessing_context=sys.argv[2]
            )
            assert torch.cat(list(loader)).flatten().equal(torch.arange(1 << 18).float())
    """
    (tmp_path / "train.py").write_text(textwrap.dedent(script))
    command = [sys.executable, tmp_path / "train.py", write(tmp_path / "f.h5"), method]
    subprocess.run(command, env=child_environment(), timeout=PATIENCE, check=True)


def test_a_pickled_dataset_survives_chdir(tmp_path, monkeypatch):
    for folder, values in [("here", VALUES), ("there", -VALUES)]:
        (tmp_path / folder).mkdir()
        write(tmp_path / folder / "f.h5", values)
    monkeypatch.chdir(tmp_path / "here")
    with h5fast.File("f.h5") as file:
        monkeypatch.chdir(tmp_path / "there")
        pickled = pickle.dumps(file["x"])
    np.testing.assert_array_equal(pickle.loads(pickled)[...], VALUES)


def test_a_pickled_dataset_refuses_a_replaced_file(tmp_path):
    path = write(tmp_path / "f.h5")
    os.utime(path, (1, 1))
    with h5fast.File(path) as file:
        os.replace(write(tmp_path / "new.h5", -VALUES), path)
        pickled = pickle.dumps(file["x"])
    with pytest.raises(h5fast.FileChangedError, match="f.h5"):
        pickle.loads(pickled)[...]


def test_a_pickled_dataset_keeps_its_guards(tmp_path):
    write(tmp_path / "other.h5")
    with h5py.File(write(tmp_path / "f.h5"), "a") as file:
        file["link"] = h5py.ExternalLink("other.h5", "/x")
    with h5fast.File(tmp_path / "f.h5", external="none", max_bytes=1 << 19) as file:
        copy = pickle.loads(pickle.dumps(file))
    with pytest.raises(h5fast.ExternalDataError):
        copy["link"]
    with pytest.raises(h5fast.LimitError):
        copy["x"][...]


def test_a_program_that_we_start_inherits_no_descriptor(tmp_path):
    with h5fast.File(write(tmp_path / "f.h5")):
        assert "f.h5" in "".join(map(os.path.realpath, os.scandir("/proc/self/fd")))
        listing = subprocess.check_output(["ls", "-l", "/proc/self/fd/"], close_fds=False)
    assert b"f.h5" not in listing


def test_forks_while_libhdf5_asks_our_parser(tmp_path):
    """The reader holds libhdf5's lock and wants the metadata's, so a fork must take them so too."""
    with h5py.File(tmp_path / "f.h5", "w") as file:
        file.create_dataset("x", data=np.arange(20_000), chunks=(20,), **hdf5plugin.Blosc2())
    code = """
        import os, sys, threading, time, warnings, h5fast
        warnings.simplefilter("ignore", DeprecationWarning)  # about fork with threads
        def work():
            while True:
                h5fast.read(sys.argv[1], "x")
        threading.Thread(target=work, daemon=True).start()
        for _ in range(60):
            time.sleep(0.002)
            if (child := os.fork()) == 0:
                os._exit(int(h5fast.read(sys.argv[1], "x", 7)))
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        print("done")
    """
    assert run_python(code, tmp_path / "f.h5") == "done"
