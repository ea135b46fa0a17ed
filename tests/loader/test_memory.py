"""Memory stays within the buffer, however the data is stored and ordered."""

import gc
import itertools
import sysconfig
import weakref

import h5py
import numpy as np
import pytest

from h5fast import Loader
from h5fast._loader.numbers import NumberColumn
from support.isolation import bytes_read, run_python

ROWS, WIDTH, BUFFER_MIB = 2**15, 1024, 48

WITH_THE_GIL = pytest.mark.skipif(
    bool(sysconfig.get_config_var("Py_GIL_DISABLED")), reason="each thread has a heap of its own"
)
PEAK = f"""
    import json, sys
    from h5fast import Loader
    from h5fast._loader import transit
    from support.isolation import peak_bytes
    transit._LEAST_BYTES = 0, 0  # which would hide what a larger buffer adds
    path, name, options = sys.argv[1:]
    Loader(path, ["small"], 1).read([0])  # which imports all that a Loader needs
    start = peak_bytes()
    loader = Loader(path, [name], 32, shuffle=json.loads(options), buffer_bytes={BUFFER_MIB} << 20)
    assert loader.explain().fields == {{name: "rolling"}}
    assert sum(int(batch[name].sum()) for batch in loader) == {ROWS * WIDTH // 2}
    print(peak_bytes() - start >> 20)
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """128 MiB with a 1 in every other column, in several ways. As a sparse matrix, 96 MiB."""
    path = tmp_path_factory.mktemp("memory") / "a.h5"
    values = np.tile(np.float32([1, 0]), (ROWS, WIDTH // 2))
    lines = {
        "csr": (np.tile(np.arange(0, WIDTH, 2, "i4"), ROWS), np.full(ROWS, WIDTH // 2)),
        "csc": (np.tile(np.arange(ROWS, dtype="i4"), WIDTH // 2), [ROWS, 0] * (WIDTH // 2)),
    }
    with h5py.File(path, "w") as file:
        file["small"] = [1]
        for name, chunks in {"rows": (8, WIDTH), "tiles": (512, 32), "columns": (ROWS, 4)}.items():
            file.create_dataset(name, data=values, chunks=chunks, compression="lzf")
        for name, (indices, lengths) in lines.items():
            matrix = file.create_group(name)
            matrix.attrs.update({"encoding-type": f"{name}_matrix", "shape": values.shape})
            matrix["indptr"] = np.cumsum([0, *lengths])
            for key, array in ("indices", indices), ("data", np.ones(len(indices), "f4")):
                matrix.create_dataset(key, data=array, chunks=(2**14,), compression="lzf")
    return path


@WITH_THE_GIL
@pytest.mark.parametrize(
    ("name", "shuffle"),
    [
        *((name, "true") for name in ("rows", "tiles", "columns", "csr", "csc")),
        ("rows", '"exact"'),
        ("tiles", "false"),
        ("csr", "false"),
    ],
)
def test_rows_on_their_way_in_count_towards_the_buffer(path, name, shuffle):
    assert int(run_python(PEAK, path, name, shuffle, H5FAST_NUM_THREADS="2")) < BUFFER_MIB + 14


@pytest.mark.parametrize("buffer_bytes", [BUFFER_MIB << 20, 2**30])
@pytest.mark.parametrize("ending", ["break", "failure"])
def test_a_pass_that_ends_early_leaves_no_buffer_to_the_collector(
    path, monkeypatch, ending, buffer_bytes
):
    new_store, add_rows = NumberColumn.new_store, NumberColumn.add_rows
    stores, calls = [], itertools.count()

    def remember(*arguments):
        stores.append(weakref.ref(store := new_store(*arguments)))
        return store

    def fail_later(*arguments):
        if next(calls) > 3 and ending == "failure":
            raise OSError("no disk")
        add_rows(*arguments)

    monkeypatch.setattr(NumberColumn, "new_store", remember)
    monkeypatch.setattr(NumberColumn, "add_rows", fail_later)
    gc.disable()
    try:
        with Loader(path, ["rows"], 32, buffer_bytes=buffer_bytes) as loader:
            if ending == "break":
                next(iter(loader))
            else:
                with pytest.raises(OSError, match="no disk") as _still_held:
                    list(loader)
        assert [store() for store in stores] == [None]
    finally:
        gc.enable()


@WITH_THE_GIL
def test_memory_stays_within_the_buffer_whatever_the_data(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (2**15, 4096), "u1", chunks=(8, 4096), compression="lzf")[:] = 1
        file.create_dataset("vast", (10**8, 2048), "f4")
    code = """
        import ctypes, sys
        from h5fast import Loader
        from support.isolation import peak_bytes
        ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)  # no huge pages, which add a few MiB by chance
        start = peak_bytes()
        loader = Loader(sys.argv[1], ["x"], 64, shuffle=True, buffer_bytes=2**24)
        assert sum(len(batch["x"]) for batch in loader) == 2**15
        next(iter(Loader(sys.argv[1], ["vast"], 64, shuffle=True)))
        print(peak_bytes() - start >> 20)
    """
    assert int(run_python(code, tmp_path / "a.h5")) < 32


@pytest.mark.parametrize("buffer_bytes", [600_000, 2**30])
def test_small_pieces_decode_no_chunk_again(shards, rows, monkeypatch, buffer_bytes):
    monkeypatch.setattr("h5fast._loader.transit._MOST_PIECE_BYTES", 1000)
    loader = Loader(shards, ["long"], 64, buffer_bytes=buffer_bytes)
    start = bytes_read()
    assert np.array_equal(np.concatenate([batch["long"] for batch in loader]), rows)
    assert bytes_read() - start < 1.2 * rows.nbytes
