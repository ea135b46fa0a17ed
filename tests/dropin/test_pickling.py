"""Pickles, Dask tokens and File.changed()."""

import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5fast


def write(path, values):
    with h5py.File(path, "w") as f:
        f["g/x"] = f["g/y"] = values
        f["type"] = np.dtype("i2")
        f["outside"] = h5py.ExternalLink("other.h5", "/g")
        f["via"] = h5py.SoftLink("/outside/x")
    return path


@pytest.fixture
def path(tmp_path):
    write(tmp_path / "other.h5", [7])
    return write(tmp_path / "f.h5", [1, 2, 3])


def again(value):
    return pickle.loads(pickle.dumps(value))


def test_objects_come_back_as_themselves(path):
    with h5fast.File(path) as f:
        by_reference = f[f["g"].ref]
        for obj in (f, f["/"], f["g/x"], f["type"], f["via"], by_reference, by_reference["y"]):
            for restored in (again(obj), again(again(obj)), copy.copy(obj), copy.deepcopy(obj)):
                assert (type(restored), restored.name) == (type(obj), obj.name)
                assert restored == obj
        assert again(f["via"])[0] == 7
        assert again(f["g/x"].astype("f4"))[:].tolist() == [1, 2, 3]


def test_helper_objects(path):
    with h5fast.File(path) as f:
        assert f["g/x"][again(h5fast.MultiBlockSlice(stride=2, count=2))].tolist() == [1, 3]
        assert len(again(f["g/x"].dims)) == 1
        assert "/g/x" in [node.path for node in again(h5fast.tree(f))]
    assert again(h5fast.check_string_dtype(h5fast.string_dtype())).encoding == "utf-8"


def test_the_path_is_absolute_and_the_options_are_kept(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    with h5fast.File("f.h5", external="none") as f:
        pickled = pickle.dumps(f)
    monkeypatch.chdir("/")
    with pickle.loads(pickled) as restored:
        assert restored["g/x"][2] == 3
        with pytest.raises(h5fast.ExternalDataError):
            restored["outside"]


def test_objects_pickled_together_open_the_file_once_and_on_first_use(path):
    with h5fast.File(path) as f:
        pickled = pickle.dumps([f, f["g/x"], f["g/y"]])
    before = len(os.listdir("/dev/fd"))
    f, x, y = pickle.loads(pickled)
    assert f and not f.changed() and x.__dask_tokenize__()
    assert len(os.listdir("/dev/fd")) == before
    assert x[0] == y[0] == 1
    assert len(os.listdir("/dev/fd")) == before + 1
    f.close()
    assert not f and not x
    assert len(os.listdir("/dev/fd")) == before


def test_closing_before_first_use(path):
    restored = again(h5fast.File(path))
    restored.close()
    with pytest.raises(ValueError, match="closed"):
        restored["g"]


@pytest.mark.parametrize("rewrite", [lambda p: write(p, [4, 5, 6]), lambda p: p.write_bytes(b"")])
def test_a_rewritten_file_is_refused(path, rewrite):
    os.utime(path, (1, 1))
    f = h5fast.File(path)
    restored_file, restored = again((f, f["g/x"]))
    f.close()
    rewrite(path)
    assert restored_file.changed()
    with pytest.raises(h5fast.FileChangedError, match="f.h5.*pickled"):
        restored[0]


def test_only_paths_pickle(path):
    with open(path, "rb") as raw:
        for source in (raw, path.read_bytes()):
            with h5fast.File(source) as f, pytest.raises(TypeError, match="path"):
                pickle.dumps(f["g/x"])


def test_changed(path):
    with h5fast.File(path) as f:
        assert not f.changed()
        status = path.stat()
        new = write(path.with_name("new.h5"), [4, 5, 6])
        os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))
        new.replace(path)
        assert f.changed()
        path.unlink()
        assert f.changed()
        assert f["g/x"][0] == 1


def test_tokens_name_the_data(path):
    def token(source, name):
        return h5fast.File(source)[name].__dask_tokenize__()

    os.utime(path, (1, 1))
    first = token(path, "g/x")
    assert first == token(path, "/g/x") == again(h5fast.File(path)["g/x"]).__dask_tokenize__()
    assert first != token(path, "g/y")
    image = bytearray(path.read_bytes())
    of_image = token(image, "g/x")
    write(path, [4, 5, 6])
    image[:] = path.read_bytes()
    assert first != token(path, "g/x")
    assert of_image != token(image, "g/x")


@pytest.mark.slow
def test_a_dask_cluster_sums_a_gzip_dataset(tmp_path):
    pytest.importorskip("distributed")
    values = np.random.default_rng(0).integers(0, 1000, (600, 500), dtype="i2")
    with h5py.File(tmp_path / "f.h5", "w") as f:
        f.create_dataset("x", data=values, chunks=(50, 250), compression="gzip")
    example = Path(__file__).parents[2] / "examples" / "dask_sum.py"
    command = [sys.executable, example, tmp_path / "f.h5", "x"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=300)
    assert printed.stdout.split()[-1] == str(values.sum())
