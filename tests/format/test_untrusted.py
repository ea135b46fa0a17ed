"""With trusted=False nothing reaches libhdf5, and by default only what is rare does."""

import os
import pickle
from pathlib import Path

import h5py
import hdf5plugin
import pytest
from numpy.testing import assert_array_equal

import h5fast
from format import specimens
from support.isolation import as_linked, run_python

# libhdf5 shows in this variable whether it has been started, since 2.0.
IS_STARTED = as_linked("""
    import ctypes, pathlib, sys, h5fast
    from h5fast._native import _hdf5
    def is_started():
        return ctypes.c_bool.in_dll(ctypes.CDLL(_hdf5.__file__), "H5_libinit_g").value
""")
can_tell = pytest.mark.skipif(
    h5fast._native._calls.configuration()["hdf5"] < (2,), reason="this libhdf5 cannot tell"
)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "a.h5"
    path.write_bytes(specimens.image(specimens.filters, "v110"))
    with h5py.File(path, "a") as f:
        f.create_dataset("plugin", data=specimens.GRID, **hdf5plugin.Blosc2())
    return path


def test_what_only_libhdf5_reads_is_refused_by_name(path):
    with h5fast.File(path, trusted=False) as f:
        for name in specimens.FILTERS:
            assert_array_equal(f[name], specimens.GRID // 4)
        assert f["plugin"].shape == specimens.GRID.shape
        with pytest.raises(h5fast.UnsupportedError, match="a.h5: /plugin: .*blosc2.*trusted="):
            f["plugin"][0]


def test_it_holds_for_linked_files_and_pickles(path):
    with h5py.File(path.with_name("index.h5"), "w") as f:
        f["x"] = h5py.ExternalLink("a.h5", "plugin")
    assert_array_equal(h5fast.read(path.with_name("index.h5"), "x"), specimens.GRID)
    with h5fast.File(path.with_name("index.h5"), trusted=False) as f:
        for dataset in f["x"], pickle.loads(pickle.dumps(f["x"])):
            with pytest.raises(h5fast.UnsupportedError, match="trusted=False"):
                dataset[0]


def test_it_contradicts_accelerate_false(path):
    with pytest.raises(ValueError, match="trusted.*accelerate"):
        h5fast.File(path, trusted=False, accelerate=False)


@can_tell
def test_libhdf5_starts_only_when_it_is_needed(path):
    code = """
    f = h5fast.File(sys.argv[1])
    f["gzip"][...], dict(f.attrs), str(h5fast.tree(f))
    print(is_started(), f["plugin"][0, 1], is_started())
    """
    assert run_python(IS_STARTED + code, path) == "False 1 True"


@can_tell
@pytest.mark.slow
@pytest.mark.skipif("H5FAST_CORPUS" not in os.environ, reason="H5FAST_CORPUS is not set")
def test_the_corpus_needs_libhdf5_only_for_what_is_rare():
    """Each file is read in a forked child, by default. If that started libhdf5, trusted=False must
    name a reason."""
    code = """
    import os, traceback
    sys.path.append(sys.argv[2])
    from support.everything import read_everything

    def refusals(path, **options):
        found = set()
        def attempt(call):
            try:
                return call()
            except h5fast.Error as error:
                if "trusted=False" in str(error):
                    found.add(str(error))
        if file := attempt(lambda: h5fast.File(path, **options)):
            read_everything(file, attempt)
        return found

    for path in sorted(pathlib.Path(sys.argv[1]).rglob("*")):
        if not path.is_file() or path.suffix in (".md", ".txt", ".json"):
            continue
        if os.fork() == 0:
            found = refusals(path, trusted=False)
            assert not is_started()
            refusals(path)
            assert bool(found) or not is_started(), path
            print(*found or ["parsed"], sep="\\n", flush=True)
            os._exit(0)
        assert os.wait()[1] == 0
    """
    tests = Path(__file__).parents[1]
    lines = run_python(IS_STARTED + code, os.environ["H5FAST_CORPUS"], tests).splitlines()
    rare = ("is not built in", "unusual precision", "raw files", ": it uses ")
    assert [line for line in lines if line != "parsed" and not any(r in line for r in rare)] == []
    assert lines.count("parsed") > 50
