"""h5py's own tests, and unedited libraries that both read and write, under the patch."""

import importlib.util
import subprocess
import sys
import textwrap
from pathlib import Path
from xml.etree import ElementTree

import h5py
import pytest

from support.isolation import PATIENCE, child_environment

pytestmark = pytest.mark.slow

PLUGIN = """
import h5fast.compat

report = h5fast.compat.patch()

def pytest_unconfigure():
    with open("taken", "a") as out:
        print(report.reads, file=out)
"""


def test_h5pys_own_suite_has_the_same_results(tmp_path):
    suite = Path(h5py.__file__).parent / "tests"

    def results(name, plugins, *choice):
        (folder := tmp_path / name).mkdir()
        (folder / "pytest.ini").touch()  # in place of the settings of any folder above the suite
        (folder / "patching.py").write_text(PLUGIN)
        # Through the environment, these also reach the tests that run in a process of their own.
        options = f"-c pytest.ini -p no:cacheprovider {plugins}"
        environment = child_environment(PYTEST_ADDOPTS=options, PYTHONDONTWRITEBYTECODE="1")
        # All that uses a network is in test_ros3.py, and not all of it is marked so.
        command = [sys.executable, "-m", "pytest", suite, "--ignore", suite / "test_ros3.py"]
        command += ["-q", "--rootdir", suite, "--basetemp=temporary", "--junitxml=out.xml", *choice]
        # Its status is no guide: some tests fail as root, or without MPI.
        subprocess.run(command, cwd=folder, env=environment, timeout=PATIENCE)
        cases = ElementTree.parse(folder / "out.xml").iter("testcase")
        return {(c.get("classname"), c.get("name")): [child.tag for child in c] for c in cases}

    patched = results("patched", "-p patching")
    assert list(patched.values()).count([]) > 600
    if failed := {case for case, tags in patched.items() if {"failure", "error"} & set(tags)}:
        plain = results("plain", "", "-k", " or ".join(name.split("[")[0] for _, name in failed))
        assert all(plain[case] == patched[case] for case in failed)
    assert sum(map(int, (tmp_path / "patched/taken").read_text().split())) >= 10


# Each defines save(path), and load(path), which gives `values` and `words` back.
CLIENTS = {
    "datasets": """
        import datasets, h5py

        def save(path):
            with h5py.File(path, "w") as file:
                file.create_dataset("audio", data=values, compression="gzip")
                file["text"] = words

        def load(path):
            # A cache of its own, or the second call would not read the file.
            cache = tempfile.mkdtemp(dir=".")
            table = datasets.load_dataset("hdf5", data_files=path, split="train", cache_dir=cache)
            return table.with_format("numpy")[:]["audio"].astype("f4"), list(table["text"])
    """,
    "pynwb": """
        import datetime, pynwb

        def save(path):
            start = datetime.datetime(2020, 1, 1, tzinfo=datetime.timezone.utc)
            session = pynwb.NWBFile("a recording", "first", start, keywords=words)
            data = pynwb.H5DataIO(values, compression="gzip")
            session.add_acquisition(pynwb.TimeSeries(name="trace", data=data, unit="V", rate=1.0))
            with pynwb.NWBHDF5IO(path, "w") as io:
                io.write(session)

        def load(path):
            with pynwb.NWBHDF5IO(path) as io:
                session = io.read()
                return session.acquisition["trace"].data[:], list(session.keywords[:])
    """,
    "anndata": """
        import anndata, pandas, scipy.sparse

        anndata.settings.allow_write_nullable_strings = True

        def save(path):
            cells = pandas.DataFrame(index=pandas.Index(words, dtype=object))
            layers = {"sparse": scipy.sparse.csr_matrix(values)}
            anndata.AnnData(values, obs=cells, layers=layers).write_h5ad(path, compression="gzip")

        def load(path):
            data, backed = anndata.read_h5ad(path), anndata.read_h5ad(path, backed="r")
            np.testing.assert_array_equal(data.layers["sparse"].toarray(), data.X)
            np.testing.assert_array_equal(backed[[7, 2]].X, data.X[[7, 2]])
            backed.file.close()
            return data.X, list(data.obs_names)
    """,
    "keras": """
        import keras

        def model():
            return keras.Sequential([keras.Input((64,)), keras.layers.Dense(4096)])

        def save(path):
            (saved := model()).set_weights([values, values[0]])
            saved.save(path)

        def load(path):
            return keras.saving.load_model(path, compile=False).get_weights()[0], words
    """,
    "xarray": """
        import xarray

        def save(path):
            data = xarray.Dataset({"field": (("site", "time"), values)}, {"site": words})
            data.to_netcdf(path, engine="h5netcdf", encoding={"field": {"zlib": True}})

        def load(path):
            with xarray.open_dataset(path, engine="h5netcdf") as data:
                return data["field"].values, data["site"].values.tolist()
    """,
}
PREPARE = """
import tempfile
import h5fast.compat
import numpy as np

values = np.random.default_rng(0).integers(9, size=(64, 4096)).astype("f4")
words = [f"é{number}" for number in range(64)]
"""
ROUND_TRIP = """
def check():
    found, names = load("data.h5")
    np.testing.assert_array_equal(found, values, strict=True)
    assert names == words

save("data.h5")
check()
report = h5fast.compat.patch()  # after the library's own imports
check()
assert (reads := report.reads)
values += 1
save("data.h5")  # over the file that was just read
check()
assert report.reads > reads
"""


@pytest.mark.parametrize("client", CLIENTS)
def test_a_library_reads_the_same_and_then_writes(tmp_path, client):
    if importlib.util.find_spec(client) is None:
        pytest.skip(f"{client} is not installed")
    environment = child_environment(
        KERAS_BACKEND="numpy",
        KERAS_HOME=str(tmp_path),
        HF_HUB_OFFLINE="1",
        HF_DATASETS_OFFLINE="1",
        HF_HUB_DISABLE_TELEMETRY="1",
        HF_HOME=str(tmp_path),
        XDG_CACHE_HOME=str(tmp_path),
    )
    script = PREPARE + textwrap.dedent(CLIENTS[client]) + ROUND_TRIP
    command = [sys.executable, "-c", script]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=PATIENCE)
