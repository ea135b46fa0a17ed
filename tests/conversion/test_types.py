"""Every conversion against NumPy, through h5fast.read, on each instruction set."""

import math
import os
import subprocess
import sys

import h5py
import ml_dtypes
import numpy as np
import pytest

import h5fast
from h5fast._native._calls import configuration

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype("f2"), BFLOAT16, np.dtype("f4"), np.dtype("f8")]
REALS = [np.dtype(bool), *INTEGERS, *FLOATS]
COMPLEX = [np.dtype("c8"), np.dtype("c16")]
LAYOUTS = ["little", "big", "little-shuffled", "big-shuffled"]


def name_of(dtype):
    return dtype.name


def cast(values, dtype):
    with np.errstate(all="ignore"):
        return values.astype(dtype)


def samples(dtype):
    """Every pattern of a narrow type; the edges of every range and random bits of a wide one."""
    if dtype.kind == "b":
        return np.arange(99) % 3 == 0
    if dtype.itemsize <= 2:
        return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    if dtype.kind == "c":
        parts = samples(np.dtype(f"f{dtype.itemsize // 2}"))
        return parts[: parts.size // 2 * 2].view(dtype)
    rng = np.random.default_rng(dtype.num)
    noise = np.frombuffer(rng.bytes(1001 * dtype.itemsize), dtype)
    edges = [
        sign * (2**power + nudge) for sign in (1, -1) for power in range(65) for nudge in (-1, 0, 1)
    ]
    if dtype.kind == "f":
        edges += [0.5, -0.5, -0.0, -128.5, 255.5, 65504, 65519.99, 65520, 2**-25, 2**-134, 2**-150]
        edges += [3.4028235e38, 3.4028236e38, math.inf, -math.inf, math.nan]
        exact = cast(np.array(edges, "f8"), dtype)
        with np.errstate(all="ignore"):
            near = [np.nextafter(exact, dtype.type(way)) for way in (-math.inf, math.inf)]
        return np.concatenate([noise, exact, *near, rng.normal(0, 100, 500).astype(dtype)])
    info = np.iinfo(dtype)
    return np.concatenate([noise, np.array([n for n in edges if info.min <= n <= info.max], dtype)])


def saturated(values, dtype):
    info = np.iinfo(dtype)
    if values.dtype.kind == "b":
        return values.astype(dtype)
    if values.dtype in FLOATS:
        values = np.nan_to_num(cast(values, "f8"), nan=0)
    result = cast(values, dtype)
    result[values <= info.min] = info.min
    result[values >= info.max] = info.max
    return result


def assert_same(got, expected):
    """The same bits, except that any NaN is as good as another."""
    assert got.dtype == expected.dtype
    assert got.shape == expected.shape
    if got.tobytes() == expected.tobytes():
        return
    if got.dtype.kind == "c":
        got, expected = got.view(got.real.dtype), expected.view(got.real.dtype)
    with np.errstate(all="ignore"):
        both_nan = np.isnan(got) & np.isnan(expected)
    bits = f"u{got.itemsize}"
    np.testing.assert_array_equal(got.view(bits)[~both_nan], expected.view(bits)[~both_nan])


def write(group, name, values, layout="little"):
    if values.dtype == BFLOAT16:
        values = values.view("u2")
    if layout.startswith("big"):
        values = values.byteswap().view(values.dtype.newbyteorder())
    chunked = {"shuffle": True, "chunks": (min(values.size, 5003),)}
    group.create_dataset(name, data=values, **(chunked if layout.endswith("shuffled") else {}))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Reads samples(source) from each layout by both paths, yielding every result."""
    path = tmp_path_factory.mktemp("types") / "types.h5"
    with h5py.File(path, "w") as f:
        for dtype in REALS + COMPLEX:
            for layout in LAYOUTS:
                write(f, f"{dtype.name}/{layout}", samples(dtype), layout)

    with h5fast.File(path) as fast, h5fast.File(path, accelerate=False) as general:

        def read_each(source, **arguments):
            stored = "bfloat16" if source == BFLOAT16 else None
            for file in (fast, general):
                for layout in LAYOUTS:
                    yield h5fast.read(file, f"{source.name}/{layout}", stored=stored, **arguments)

        yield read_each


@pytest.fixture
def read_values(tmp_path):
    def write_and_read(values, **arguments):
        with h5py.File(tmp_path / "values.h5", "w") as f:
            write(f, "x", values)
        return h5fast.read(tmp_path / "values.h5", "x", **arguments)

    return write_and_read


@pytest.mark.parametrize("source", REALS, ids=name_of)
def test_every_pair_of_real_types(read, source):
    values = samples(source)
    for target in REALS:
        expected = saturated(values, target) if target in INTEGERS else cast(values, target)
        for got in read(source, dtype=target, casting="unsafe"):
            assert_same(got, expected)


@pytest.mark.parametrize("source", COMPLEX, ids=name_of)
@pytest.mark.parametrize("target", COMPLEX, ids=name_of)
def test_complex(read, source, target):
    for got in read(source, dtype=target):
        assert_same(got, cast(samples(source), target))


@pytest.mark.parametrize("source", FLOATS + COMPLEX, ids=name_of)
def test_an_unconverted_nan_keeps_its_bits(read, source):
    for got in read(source):
        assert got.tobytes() == samples(source).tobytes()


@pytest.mark.parametrize("target", [t for t in REALS + COMPLEX if t != BFLOAT16], ids=name_of)
def test_a_destination_of_the_other_byte_order(read, target):
    source = np.dtype("c8" if target.kind == "c" else "u1")
    expected = next(read(source, dtype=target, casting="unsafe"))
    out = np.zeros(expected.size, target.newbyteorder())
    for got in read(source, out=out, casting="unsafe"):
        assert_same(got.byteswap().view(target), expected)
        out[:] = 0


@pytest.mark.parametrize("step", [-1, 2, -3])
@pytest.mark.parametrize("source", ["i2", "f4", "f8"])
def test_strides_on_either_side(read, source, step):
    expected = cast(samples(np.dtype(source))[::step], "f4")
    for got in read(np.dtype(source), sel=np.s_[::step], dtype="f4"):
        assert_same(got, expected)
    room = np.zeros(expected.size * 2, "f4")
    for got in read(np.dtype(source), sel=np.s_[::step], out=room[::-2]):
        assert_same(got.copy(), expected)
        assert not room[::2].any()
        room[:] = 0


@pytest.mark.parametrize("source", REALS, ids=name_of)
def test_scale_and_bias(read, source):
    for target in FLOATS:
        working = np.float64 if target == np.float64 else np.float32
        for steps in ({"scale": 1 / 3}, {"bias": -0.1}, {"scale": 1e-3, "bias": 0.7}):
            expected = cast(samples(source), working)
            with np.errstate(all="ignore"):
                if "scale" in steps:
                    expected = expected * working(steps["scale"])
                if "bias" in steps:
                    expected = expected + working(steps["bias"])
            for got in read(source, dtype=target, **steps):
                assert_same(got, cast(expected, target))


def test_scaled_integers_are_float32(read_values):
    got = read_values(np.array([-32768, 16384], "i2"), scale=1 / 32768)
    assert_same(got, np.array([-1, 0.5], "f4"))


@pytest.mark.parametrize(
    ("value", "source", "target", "expected"),
    [
        (1 + 2**-11 + 2**-40, "f8", "f2", 1 + 2**-10),
        (1 + 2**-8 + 2**-40, "f8", BFLOAT16, 1 + 2**-7),
        (2**-134 + 2**-170, "f8", BFLOAT16, 2**-133),
        (2**30 + 2**22 + 1, "i4", BFLOAT16, 2**30 + 2**23),
        (2**63 + 2**55 + 1, "u8", BFLOAT16, 2**63 + 2**56),
        (2**60 + 2**36 + 1, "i8", "f4", 2**60 + 2**37),
    ],
)
def test_there_is_one_rounding(read_values, value, source, target, expected):
    got = read_values(np.full(40, value, source), dtype=target)
    assert got.astype("f8").tolist() == [expected] * 40


@pytest.mark.parametrize("source", INTEGERS, ids=name_of)
def test_an_integer_must_fit(read_values, source):
    for target in INTEGERS:
        if not np.can_cast(source, target, "same_kind"):
            continue
        ours, theirs = np.iinfo(source), np.iinfo(target)
        fitting = [max(ours.min, theirs.min), min(ours.max, theirs.max)] * 50
        assert read_values(np.array(fitting, source), dtype=target).tolist() == fitting
        for beyond in (theirs.min - 1, theirs.max + 1):
            if ours.min <= beyond <= ours.max:
                with pytest.raises(h5fast.DTypeError, match=target.name):
                    read_values(np.array([*fitting, beyond, 0], source), dtype=target)


@pytest.mark.parametrize(
    ("source", "arguments"),
    [
        ("f4", {"dtype": "i4"}),
        ("i4", {"dtype": "u4"}),
        ("i1", {"dtype": bool}),
        ("f8", {"dtype": "f4", "casting": "safe"}),
        ("c8", {"dtype": "f4", "casting": "unsafe"}),
        ("f4", {"dtype": "c8", "casting": "unsafe"}),
    ],
)
def test_a_forbidden_cast_names_both_types(read_values, source, arguments):
    with pytest.raises(h5fast.DTypeError) as caught:
        read_values(np.ones(3, source), **arguments)
    assert np.dtype(source).name in str(caught.value)
    assert np.dtype(arguments["dtype"]).name in str(caught.value)


@pytest.mark.parametrize("target", [bool, "u1", "f4"])
def test_any_stored_byte_but_zero_is_true(read_values, target):
    stored = np.arange(256, dtype="u1")
    got = read_values(stored.view(bool), dtype=target)
    assert got.tobytes() == (stored != 0).astype(target).tobytes()


def test_a_destination_larger_than_the_caches(read_values):
    values = np.resize(samples(np.dtype("i2")), 12_000_001)
    out = np.zeros(values.size + 2, "f8")
    read_values(values, out=out[1:-1])
    assert np.array_equal(out[1:-1], values)
    assert out[0] == out[-1] == 0


def test_the_portable_kernels_pass_too():
    if os.environ.get("H5FAST_PORTABLE") == "1":
        assert configuration()["instruction_set"] == "portable"
        return
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    environment = {**os.environ, "H5FAST_PORTABLE": "1"}
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
