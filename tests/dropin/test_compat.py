"""Unedited libraries on compat.install(), each in a process that never loads the real h5py."""

import importlib.util
import os
import pickle
import subprocess
import sys
import textwrap

import h5py
import numpy as np
import pytest

INSTALL = "import h5fast.compat; h5fast.compat.install()\n"
NO_REAL_H5PY = "\nimport sys; assert 'h5py.defs' not in sys.modules\n"


def needs(*packages):
    """Like pytest.importorskip, without loading the package into this process."""
    for package in packages:
        if importlib.util.find_spec(package) is None:
            pytest.skip(f"{package} is not installed")


def run(folder, script, *arguments, installed):
    script = textwrap.dedent(script)
    if installed:
        script = INSTALL + script + NO_REAL_H5PY
    environment = {**os.environ, "KERAS_BACKEND": "torch", "KERAS_HOME": str(folder)}
    command = [sys.executable, "-c", script, *arguments]
    subprocess.run(command, cwd=folder, env=environment, check=True, timeout=600)


def test_the_stand_in(tmp_path):
    with h5py.File(tmp_path / "f.h5", "w") as f:
        f["x"] = [1, 2]
    script = """
        import io, pickle, pytest
        import h5py, h5py.h5t
        from h5py._hl.dataset import AsStrView, Dataset

        h5fast.compat.install()
        assert h5py.__version__.startswith("3.") and h5fast.__version__.startswith("0.")
        f = h5py.File(b"f.h5")
        assert type(f["x"]) is Dataset and type(f["x"].file) is h5py.File
        assert h5py.h5o.get_info(h5py.h5r.dereference(f["x"].ref, f.id)).addr > 0
        assert f["x"].id.get_type().get_class() == h5py.h5t.INTEGER
        assert h5fast.File(open("f.h5", "rb").read())["x"][0] == 1
        with pytest.raises(io.UnsupportedOperation):
            h5py.File("f.h5", "w")
        with pytest.raises(AttributeError, match="h5py.h5s.create_simple"):
            h5py.h5s.create_simple
        with open("pickled", "wb") as out:
            pickle.dump((f, f["x"]), out)
    """
    run(tmp_path, script, installed=True)
    f, x = pickle.loads((tmp_path / "pickled").read_bytes())
    assert f["x"][1] == x[1] == 2


def test_it_refuses_to_replace_the_real_h5py():
    import h5fast.compat

    with pytest.raises(RuntimeError, match="already imported"):
        h5fast.compat.install()
    assert sys.modules["h5py"] is h5py


def test_importing_hdf5plugin_still_gives_its_filters(tmp_path):
    hdf5plugin = pytest.importorskip("hdf5plugin")
    with h5py.File(tmp_path / "f.h5", "w") as f:
        f.create_dataset("x", data=np.arange(1000), **hdf5plugin.Blosc2())
    script = "import hdf5plugin, h5py; assert h5py.File('f.h5')['x'][999] == 999"
    run(tmp_path, script, installed=True)


KERAS_MODEL = """
    import keras, numpy as np

    def build(dtype="float32"):
        return keras.Sequential([
            keras.Input((8, 3)),
            keras.layers.Conv1D(4, 3, name="conv"),
            keras.layers.BatchNormalization(name="norm"),
            keras.layers.Flatten(),
            keras.layers.Dense(2, name="dense", dtype=dtype),
        ])

    def predict(model):
        inputs = np.linspace(-1, 1, 48, dtype="f4").reshape(2, 8, 3)
        return keras.ops.convert_to_numpy(keras.ops.cast(model(inputs), "float32"))
"""


@pytest.mark.slow
def test_keras(tmp_path):
    needs("keras", "torch")
    save = """
    import h5py, shutil
    model, half = build(), build("bfloat16")
    model.save("m.h5"), model.save("m.keras"), model.save_weights("m.weights.h5")
    half.save_weights("half.weights.h5")
    np.savez("expected.npz", model=predict(model), half=predict(half))

    KERNEL = "layers/dense/vars/0"
    for trap in ("link", "raw", "huge"):
        with h5py.File(shutil.copy("m.weights.h5", f"{trap}.weights.h5"), "a") as f:
            kernel = f[KERNEL][()]
            del f[KERNEL]
            if trap == "link":
                f[KERNEL] = h5py.ExternalLink("m.weights.h5", KERNEL)
            elif trap == "raw":
                f.create_dataset(KERNEL, data=kernel, external="kernel.raw")
            else:
                f.create_dataset(KERNEL, (2**20, 2**20), "f4", chunks=(4, 4))
    """
    load = """
    expected = np.load("expected.npz")
    for name in ("m.h5", "m.keras"):
        assert np.array_equal(predict(keras.saving.load_model(name)), expected["model"]), name
    for name in ("m.h5", "m.keras", "m.weights.h5"):
        model = build()
        assert not np.array_equal(predict(model), expected["model"])
        model.load_weights(name)
        assert np.array_equal(predict(model), expected["model"]), name
    half = build("bfloat16")
    half.load_weights("half.weights.h5")
    assert np.array_equal(predict(half), expected["half"])

    import pytest
    for trap, keras_says in ("link", "ExternalLink"), ("raw", "external"), ("huge", "Not allowed"):
        with pytest.raises(ValueError, match=keras_says) as refusal:
            build().load_weights(f"{trap}.weights.h5")
        assert "max_bytes" not in str(refusal.value) and "external=" not in str(refusal.value)
    """
    run(tmp_path, KERAS_MODEL + save, installed=False)
    run(tmp_path, KERAS_MODEL + load, installed=True)


ANNDATA = """
    import anndata, numpy as np, pandas as pd, scipy.sparse

    counts = np.arange(60, dtype="f4").reshape(10, 6) % 4
    cells = pd.DataFrame(
        {"kind": pd.Categorical(list("abcababcab")), "kept": np.arange(10) > 3},
        index=pd.Index([f"cellule é{i}" for i in range(10)], dtype=object),
    )
    notes = {"title": "text", "nested": {"sizes": np.arange(3)}, "names": np.array(["a", "bc"])}
"""


@pytest.mark.slow
def test_anndata(tmp_path):
    needs("anndata")
    save = """
    anndata.settings.allow_write_nullable_strings = True
    layers = {"sparse": scipy.sparse.csr_matrix(counts)}
    data = anndata.AnnData(counts, obs=cells, uns=notes, layers=layers)
    data.write_h5ad("a.h5ad", compression="gzip")
    """
    load = """
    data = anndata.read_h5ad("a.h5ad")
    np.testing.assert_array_equal(data.X, counts, strict=True)
    np.testing.assert_array_equal(data.layers["sparse"].toarray(), counts)
    assert data.obs.to_dict() == cells.to_dict() and data.obs["kind"].dtype == "category"
    np.testing.assert_equal(dict(data.uns), notes)
    backed = anndata.read_h5ad("a.h5ad", backed="r")
    np.testing.assert_array_equal(backed[[7, 2]].X, counts[[7, 2]])
    """
    run(tmp_path, ANNDATA + save, installed=False)
    run(tmp_path, ANNDATA + load, installed=True)


@pytest.mark.slow
def test_mat73(tmp_path, corpus):
    needs("mat73")
    script = """
        import logging, pickle, sys, mat73
        import numpy as np, scipy.sparse

        def plain(value):
            if isinstance(value, dict):
                return {key: plain(item) for key, item in value.items()}
            if isinstance(value, list):
                return [plain(item) for item in value]
            if scipy.sparse.issparse(value):
                return value.shape, plain([value.data, value.indices, value.indptr])
            if isinstance(value, np.ndarray) and not value.dtype.hasobject:
                return value.dtype.str, value.shape, value.tobytes()
            return type(value).__name__, repr(value)

        def load(path):
            try:
                return plain(mat73.loadmat(path))
            except Exception:
                return None

        logging.disable()
        with open(sys.argv[1], "wb") as out:
            pickle.dump([load(path) for path in sys.argv[2:]], out)
    """
    files = sorted(corpus.rglob("*.mat"))
    run(tmp_path, script, "theirs", *files, installed=False)
    run(tmp_path, script, "ours", *files, installed=True)
    theirs, ours = (pickle.loads((tmp_path / name).read_bytes()) for name in ("theirs", "ours"))
    assert sum(map(bool, theirs)) > len(files) / 2
    assert ours == theirs


@pytest.mark.slow
def test_xarray_through_h5netcdf(tmp_path, corpus):
    needs("xarray", "h5netcdf")
    script = """
        import pickle, sys, warnings, numpy as np, xarray

        def load(path):
            options = {"engine": "h5netcdf", "phony_dims": "sort", "decode_times": False}
            with xarray.open_dataset(path, **options) as data:
                return data.load().copy(), {name: data[name].encoding for name in data}

        warnings.simplefilter("ignore")
        loaded = [load(path) for path in sys.argv[2:]]
        if sys.argv[1] == "save":
            with open("expected", "wb") as out:
                pickle.dump(loaded, out)
        else:
            with open("expected", "rb") as expected:
                for ours, theirs in zip(loaded, pickle.load(expected), strict=True):
                    xarray.testing.assert_identical(ours[0], theirs[0])
                    np.testing.assert_equal(ours[1], theirs[1])
    """
    files = sorted(corpus.rglob("*.nc"))
    assert files
    run(tmp_path, script, "save", *files, installed=False)
    run(tmp_path, script, "compare", *files, installed=True)
