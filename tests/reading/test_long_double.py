"""Long doubles, which NumPy converts in place of the engine, in every call that converts."""

import h5py
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import h5fast
from h5fast.layouts import caffe, keras, lbann, one
from support.stored import write

THIRDS = np.arange(-6, 6, dtype=np.longdouble).reshape(4, 3) / 3


def into(call):
    def read(path, dtype):
        call(path, out := np.zeros((3, 4), dtype).T)
        return out

    return read


CALLS = {
    "read": lambda path, dtype: h5fast.read(path, "x", dtype=dtype),
    "out": into(lambda path, out: h5fast.read(path, "x", out=out)),
    "read_batch": lambda path, dtype: h5fast.read_batch(
        [(h5fast.File(path)["x"], row) for row in range(4)], dtype=dtype
    ),
    "load": lambda path, dtype: h5fast.load(path, dtype=dtype, copy=None)["x"],
    "load_into": into(lambda path, out: h5fast.load_into(path, {"x": out}, strict=False)),
    "keras read": lambda path, dtype: keras.read_weights(path, dtype=dtype)["."][0],
    "keras load": into(lambda path, out: keras.load_weights(path, {".": [out]})),
    "caffe read": lambda path, dtype: caffe.read_weights(path, dtype=dtype)["layer"][0],
    "caffe load": into(lambda path, out: caffe.load_weights(path, {"layer": [out]})),
    "caffe dataset": into(lambda path, out: caffe.load_nd_dataset(path, "x", out)),
    "caffe batch": lambda path, dtype: next(caffe.Batches([path], "x", 4, dtype=dtype))["x"],
    "caffe into": into(lambda path, out: caffe.Batches([path], "x", 4).next_into({"x": out})),
    "lbann": lambda path, dtype: lbann.Samples([path], data="cube", dtype=dtype)[0].data[0, 0],
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("source", "target"), [("g", "f8"), ("g", ml_dtypes.bfloat16), ("g", "g"), (">f4", "g")]
)
def test_every_call_converts(tmp_path, call, source, target):
    data = THIRDS.astype(source)
    names = dict.fromkeys(["x", "vars__0", "data__layer__0"], data)
    path = write(tmp_path / "x.h5", cube=data[None, None], **names)
    assert_array_equal(CALLS[call](path, target), data.astype(target), strict=True)


@pytest.mark.parametrize("shuffle", [False, True])
def test_caffe_serves_the_same_rows(tmp_path, shuffle):
    options = {"shuffle": shuffle, "rank": 1, "world_size": 2}
    plain, long = (
        caffe.Batches([write(tmp_path / f"{code}.h5", x=THIRDS.astype(code))], "x", 3, **options)
        for code in "fg"
    )
    for _ in range(3):
        assert_array_equal(next(long)["x"], next(plain)["x"], strict=True)


def test_one_keeps_the_type(tmp_path):
    records = one.Records(write(tmp_path / "x.h5", value__0__0=THIRDS))
    assert_array_equal(records[0][0], THIRDS, strict=True)
    assert_array_equal(records.read(0, 0, np.zeros_like(THIRDS)), THIRDS)


def test_the_rules_are_those_of_other_floats(tmp_path):
    values = np.array([1.75, -1e300, np.nan, 0], np.longdouble)
    path = write(tmp_path / "x.h5", x=values, z=THIRDS * 1j)
    for arguments in [
        {"dtype": "i2", "casting": "unsafe"},
        {"dtype": "?", "casting": "unsafe"},
        {"dtype": "f2", "scale": 0.1, "bias": 3},
        {"dtype": "f8", "scale": 0.1, "sel": [3, 0]},
        {"dtype": "f8", "bias": 1, "sel": 0},
    ]:
        expected = h5fast.read(write(tmp_path / "f8.h5", x=values.astype("f8")), "x", **arguments)
        assert_array_equal(h5fast.read(path, "x", **arguments), expected, strict=True)
    assert_array_equal(h5fast.read(path, "x", scale=2), values * 2, strict=True)
    assert_array_equal(h5fast.read(path, "z", dtype="c8"), (THIRDS * 1j).astype("c8"), strict=True)
    for name, arguments in [
        ("x", {"dtype": "i8"}),
        ("x", {"dtype": "f8", "casting": "safe"}),
        ("z", {"dtype": "f8"}),
    ]:
        with pytest.raises(h5fast.DTypeError, match="cannot read"):
            h5fast.read(path, name, **arguments)


def test_integers_that_numpy_converts_must_fit_too(tmp_path):
    path = write(tmp_path / "x.h5", x={"shape": (1,), "dtype": np.dtype(("i4", 2))})
    with h5py.File(path, "a") as file:
        file["x"][0] = [1, 300]
    with pytest.raises(h5fast.DTypeError, match="does not fit int8"):
        h5fast.read(path, "x", dtype="i1")
    assert h5fast.read(path, "x", dtype="i1", casting="unsafe").tolist() == [[1, 127]]


# The long doubles of x86-64 and of Linux on Arm: bits of mantissa, and whether its 1 is stored.
MACHINES = {"x87": (64, True), "binary128": (112, False)}
# Significands and powers of two. Both formats hold these exactly, and float64 only the first four.
EXACT = [(0, 0), (1, 0), (-3, -1), (5, 100), (2**63 + 1, -63), (1 - 2**64, 9000), (7, -9000)]


def write_long_doubles(path, machine, order):
    bits, stores_one = MACHINES[machine]
    stored = h5py.h5t.IEEE_F64LE.copy()
    stored.set_size(16)
    stored.set_precision(bits + 16)
    stored.set_fields(bits + 15, bits, 15, 0, bits)
    stored.set_ebias(16383)
    stored.set_norm(h5py.h5t.NORM_NONE if stores_one else h5py.h5t.NORM_IMPLIED)
    stored.set_order(h5py.h5t.ORDER_LE if order == "little" else h5py.h5t.ORDER_BE)

    def encode(significand, power):
        length = significand.bit_length()
        mantissa = (abs(significand) << bits + 1 - stores_one - length) % 2**bits
        exponent = 16383 + power + length - 1 if significand else 0
        return (significand < 0) << bits + 15 | exponent << bits | mantissa

    infinity = 0x7FFF << bits | stores_one << bits - 1
    words = [*(encode(*pair) for pair in EXACT), infinity, infinity | 1 << bits - 2]
    raw = np.frombuffer(b"".join(word.to_bytes(16, order) for word in words), "V16")
    with h5py.File(path, "w") as file:
        space = h5py.h5s.create_simple(raw.shape)
        h5py.h5d.create(file.id, b"x", stored, space).write(space, space, raw, stored)
    return path


@pytest.mark.parametrize("order", ["little", "big"])
@pytest.mark.parametrize("machine", MACHINES)
def test_another_machines_are_exact_or_refused(tmp_path, machine, order, accelerate):
    path = write_long_doubles(tmp_path / "x.h5", machine, order)
    with h5fast.File(path, accelerate=accelerate) as file:
        if MACHINES[machine][0] > np.finfo(np.longdouble).nmant + 1:
            with pytest.raises(h5fast.DTypeError, match="bits of mantissa"):
                file["x"][()]
            return
        finite = [np.ldexp(np.longdouble(significand), power) for significand, power in EXACT]
        assert_array_equal(file["x"][()], np.array([*finite, np.inf, np.nan], np.longdouble))
        narrowed = [0, 1, -1.5, 5 * 2.0**100, 1, -np.inf, 0, np.inf, np.nan]
        assert_array_equal(file["x"].read(dtype="f8"), np.array(narrowed), strict=True)
