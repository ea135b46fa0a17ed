"""Samsung ONE's calibration records."""

import h5py
import numpy as np
import pytest

import h5fast
from h5fast.layouts import one
from support.isolation import open_descriptors
from support.layouts import same, write

VALUES = np.arange(6, dtype="f4").reshape(1, 2, 3)


@pytest.fixture
def path(tmp_path):
    """The file of ONE's own test."""
    return write(tmp_path / "data.h5", {"value/0/0": VALUES.astype(">f4")})


def test_a_big_endian_record_reads_as_native(path):
    records = one.Records(path)
    assert (len(records), records.num_inputs(0), records.raw) == (1, 1, False)
    same(records[0], [VALUES])
    same(records.read(0, 0), VALUES)
    out = np.zeros((3, 2, 1), "f4").T
    assert records.read(0, 0, out) is out
    same(out, VALUES)


def test_the_failures_of_ones_own_test(path):
    with pytest.raises(FileNotFoundError):
        one.Records(path.with_name("absent.h5"))
    with pytest.raises(h5fast.NotFoundError, match="'wrong'.*found 'value'"):
        one.Records(path, "wrong")
    records = one.Records(path)
    for absent in [h5fast.NotFoundError, IndexError]:
        with pytest.raises(absent, match="data.h5: /value: there is no record 1"):
            records.read(1, 0)
        with pytest.raises(absent, match="no record 1"):
            records[1]
        with pytest.raises(absent, match="/value/0: there is no input 1"):
            records.read(0, 1)
    with pytest.raises(h5fast.Error):
        records.read(0, 0, bytearray(1))


def test_a_typed_read_needs_the_same_type_and_shape(path):
    records = one.Records(path)
    with pytest.raises(h5fast.DTypeError, match="float32.*float64"):
        records.read(0, 0, np.zeros((1, 2, 3)))
    with pytest.raises(h5fast.ShapeError, match=r"\(1, 2, 3\).*\(2, 3\)"):
        records.read(0, 0, np.zeros((2, 3), "f4"))


def test_every_numeric_type_and_bool(tmp_path):
    dtypes = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8"]
    inputs = [VALUES.astype(dtype) for dtype in dtypes] + [np.array(5), np.zeros((0, 2))]
    swapped = [array.astype(array.dtype.newbyteorder()) for array in inputs]
    contents = {f"value/{r}/{i}": a for r in (0, 1) for i, a in enumerate((inputs, swapped)[r])}
    same(list(one.Records(write(tmp_path / "x.h5", contents))), [inputs, inputs])


@pytest.mark.parametrize(
    "value",
    ["text", np.zeros(1, h5py.enum_dtype({"A": 0})), np.zeros(1, "V2"), np.zeros(1, "i4,f4")],
)
def test_other_types_are_refused(tmp_path, value):
    with pytest.raises(h5fast.DTypeError, match="/value/0/0"):
        one.Records(write(tmp_path / "x.h5", {"value/0/0": value}))[0]


def test_order_is_numeric_across_blocks_of_records(tmp_path):
    expected = [[np.array([r, i]) for i in range(1 + r % 3)] for r in range(150)]
    contents = {f"runs/a/{r}/{i}": a for r, row in enumerate(expected) for i, a in enumerate(row)}
    records = one.Records(write(tmp_path / "x.h5", contents), "runs/a")
    same(list(records), expected)
    same([records[np.int64(r)] for r in range(-150, 0)], expected)


def test_iterating_yields_the_records_before_a_bad_one(tmp_path):
    path = write(tmp_path / "x.h5", {"value/0/0": VALUES, "value/1/0": "text"})
    records = iter(one.Records(path))
    same(next(records), [VALUES])
    with pytest.raises(h5fast.DTypeError):
        next(records)


def test_iterating_stays_within_max_bytes(tmp_path):
    path = write(tmp_path / "x.h5", {f"value/{r}/0": np.full(1 << 15, r) for r in range(9)})
    assert [inputs[0][-1] for inputs in one.Records(path, max_bytes=1 << 20)] == list(range(9))


def test_raw_data_needs_only_as_many_bytes(tmp_path):
    raw = VALUES.ravel().view("u1")
    contents = {"value/0/0": raw, "value/1/0": VALUES.astype(">f4")}
    records = one.Records(write(tmp_path / "x.h5", contents, {"value": {"rawData": "0"}}))
    assert records.raw
    same(records[0], [raw])
    same(records.read(0, 0, np.zeros((1, 2, 3), "f4")), VALUES)
    assert records.read(1, 0, bytearray(24)) == VALUES.tobytes()
    same(records.read(0, 0, np.zeros((3, 2, 1), "f4").T), VALUES)
    with pytest.raises(h5fast.ShapeError, match=r"24 bytes \(shape \(24,\)\).*25"):
        records.read(0, 0, bytearray(25))


@pytest.mark.parametrize(
    ("contents", "error", "message"),
    [
        ({"value/0/0": 1, "value/2/0": 1}, h5fast.NotFoundError, "'1' is missing; found '2'"),
        ({"value/00/0": 1}, h5fast.NotFoundError, "'0' is missing; found '00'"),
        ({"value/0/image": 1}, h5fast.NotFoundError, "/value/0: expected inputs.*'image'"),
        ({"value/0": 1}, h5fast.FormatError, "expected a group.*found a dataset"),
        ({"value/0/0": {}}, h5fast.FormatError, "expected a dataset.*found a group"),
        ({"value": 1}, h5fast.FormatError, "expected a group"),
    ],
)
def test_wrong_layout(tmp_path, contents, error, message):
    with pytest.raises(error, match=message):
        list(one.Records(write(tmp_path / "x.h5", contents)))


def test_closes_only_what_it_opened(path):
    before = open_descriptors()
    with one.Records(path) as records:
        records[0]
    assert open_descriptors() <= before
    with pytest.raises(ValueError, match="closed"):
        records[0]
    with h5fast.File(path) as file:
        one.Records(file).close()
        assert len(one.Records(file["value"], ".")) == 1
