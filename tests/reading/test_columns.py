"""Dataset.columns gives NumPy's fields, as arrays that others take without a copy."""

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import h5fast
from support.strategies import select, selections

FIXED = [("a", "i1"), ("b", ">f8"), ("c", "<u2"), ("d", ">i4", (2, 3)), ("e", "S3"), ("f", "f2")]
STORAGES = [{}, {"chunks": True}, {"compression": "lzf", "shuffle": True}, {"compression": "gzip"}]


def write(path, shape, fields=FIXED, **storage):
    records = np.zeros(shape, fields)
    rng = np.random.default_rng(0)
    for name in records.dtype.names:
        numbers = rng.integers(0, 100, records[name].shape)
        records[name] = numbers.astype("S") if records[name].dtype.hasobject else numbers
    with h5py.File(path, "w") as file:
        return file.create_dataset("x", data=records, **storage)[...]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("columns") / "x.h5"


@given(
    data=st.data(),
    shape=st.sampled_from([(), (1,), (50,), (9, 7), (30_000,)]),
    storage=st.sampled_from(STORAGES),
    has_text=st.booleans(),
    accelerate=st.booleans(),
)
def test_columns_are_numpys_fields(path, data, shape, storage, has_text, accelerate):
    fields = [*FIXED, ("text", h5py.string_dtype())] if has_text and shape != (30_000,) else FIXED
    records = write(path, shape, fields, **(storage if shape else {}))
    names = data.draw(st.none() | st.lists(st.sampled_from(records.dtype.names), unique=True))
    wanted = list(records.dtype.names) if names is None else names
    dtypes = {name: "f4" for name in wanted if name in "abd" and data.draw(st.booleans())}
    key = data.draw(selections(shape))
    with h5fast.File(path, accelerate=accelerate) as file:
        columns = file["x"].columns(names, key, dtypes)
    assert list(columns) == wanted
    places = select(np.arange(records.size).reshape(shape), key)
    for name, column in columns.items():
        expected = records.reshape(-1)[name][places, ...]
        expected = expected.astype(dtypes.get(name, expected.dtype.newbyteorder("=")))
        np.testing.assert_array_equal(column, expected, strict=True)
        assert column.flags.c_contiguous
        assert name == "text" or column.ctypes.data % 64 == 0


def test_pandas_and_arrow_take_them_without_a_copy(path):
    pandas, pyarrow = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    write(path, (100,))
    with h5fast.File(path) as file:
        columns = file["x"].columns(["b", "c"])
    frame, table = pandas.DataFrame(columns, copy=False), pyarrow.table(columns)
    for name, column in columns.items():
        assert np.shares_memory(frame[name].to_numpy(), column)
        assert table[name].chunk(0).buffers()[1].address == column.ctypes.data


@pytest.mark.parametrize("storage", STORAGES)
def test_conversions_follow_reads_rules(path, storage):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=np.array([(300, 1.5)], [("n", "i4"), ("x", "f4")]), **storage)
        file["plain"] = [1]
    with h5fast.File(path) as file:
        table = file["x"]
        for error, message, call in [
            (ValueError, "no field 'y'", lambda: table.columns(["n", "y"])),
            (ValueError, "dtype names 'x'", lambda: table.columns("n", dtype={"x": "f8"})),
            (h5fast.DTypeError, "field 'x': cannot read", lambda: table.columns(dtype="i8")),
            (h5fast.DTypeError, "does not fit", lambda: table.columns(dtype={"n": "i1"})),
            (h5fast.DTypeError, "not a dataset of records", file["plain"].columns),
        ]:
            with pytest.raises(error, match=f"x.h5: /.*{message}"):
                call()
        assert table.columns(dtype="i1", casting="unsafe") == {"n": [127], "x": [1]}
