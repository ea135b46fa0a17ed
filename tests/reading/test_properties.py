"""Any storage, selection, type and target agrees with NumPy, by both paths."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import h5fast
from support.stored import Storage

STORED_TYPES = [
    "?",
    "i1",
    "u1",
    "<i2",
    ">i2",
    "<u4",
    ">i4",
    "<i8",
    "<f2",
    "<f4",
    ">f4",
    "<f8",
    ">f8",
]
PIPELINES = [
    (),
    ("gzip",),
    ("shuffle",),
    ("shuffle", "gzip"),
    ("shuffle", "gzip", "fletcher32"),
    ("fletcher32", "shuffle", "gzip"),
    ("shuffle", "lzf"),
    ("lz4",),
    ("shuffle", "zstd"),
    ("blosc",),
]
MORE = settings(max_examples=max(settings().max_examples, 500))


@st.composite
def storages(draw, shape):
    storage = Storage(
        libver=draw(st.sampled_from(["earliest", "v110"])),
        userblock=draw(st.sampled_from([0, 0, 512])),
        fill=draw(st.sampled_from([None, 1])),
    )
    part = tuple(slice(draw(st.integers(0, length)), None) for length in shape)
    storage.written = draw(st.sampled_from([(), (), (), part, None]))
    layout = draw(st.sampled_from(["chunked"] * 4 + ["contiguous"] * 2 + ["compact"]))
    if layout == "chunked" and shape and all(shape):
        storage.chunks = tuple(draw(st.integers(1 + length // 9, length)) for length in shape)
        storage.filters = draw(st.sampled_from(PIPELINES))
        storage.unlimited = tuple(draw(st.sets(st.integers(0, len(shape) - 1), max_size=2)))
        storage.raw_edges = storage.libver == "v110" and draw(st.booleans())
    storage.compact = layout == "compact" and 0 < math.prod(shape) < 4000
    return storage


@st.composite
def selections(draw, shape):
    generator = np.random.default_rng(draw(st.integers(0, 1000)))
    if shape and draw(st.integers(0, 9)) == 0:
        return (generator.random(shape) < draw(st.sampled_from([0, 0.01, 0.5, 1])),)
    array_axis = draw(st.integers(-2, len(shape) - 1)) if shape else -1
    key = []
    for axis, length in enumerate(shape):
        if axis == array_axis and length and draw(st.integers(0, 3)):
            size = draw(st.sampled_from([(0,), (1,), (3,), (40,), (2, 3), (1, 2, 2)]))
            key.append(generator.integers(-length, length, size))
        elif axis == array_axis:
            key.append(generator.random(length) < 0.5)
        else:
            integers = [st.integers(-length, length - 1)] if length else []
            key.append(draw(st.one_of(st.just(slice(None)), st.slices(length + 1), *integers)))
    if draw(st.booleans()):
        start = draw(st.integers(0, len(key)))
        key[start : draw(st.integers(start, len(key)))] = [...]
    return tuple(key)


def select(array, key):
    """NumPy's result, with an index array's axes left in its place."""
    plain = tuple(slice(None) if isinstance(item, np.ndarray) else item for item in key)
    for place, item in enumerate(key):
        if not isinstance(item, np.ndarray):
            continue
        if item.dtype == bool and item.ndim > 1:
            return array[item]
        axis = sum(isinstance(before, slice) for before in key[:place])
        if any(before is ... for before in key[:place]):
            axis += array.ndim - len(key) + 1
        return array[plain][(slice(None),) * axis + (item,)]
    return np.asarray(array[key])


@st.composite
def targets(draw, shape, dtype):
    """A view with any order of axes, gaps and directions, and the array around it."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, 2, -1])) for _ in shape]
    whole = np.full([shape[axis] * abs(steps[axis]) + 1 for axis in order], 99, dtype)
    view = whole.transpose(np.argsort(order))[(*[slice(1, None)] * len(shape), ...)]
    return view[(*[slice(None, None, step) for step in steps], ...)], whole


def check_reads(data, folder, shape):
    stored_type = np.dtype(data.draw(st.sampled_from(STORED_TYPES)))
    values = np.random.default_rng(0).integers(0, 2 if stored_type.kind == "b" else 98, shape)
    everything = data.draw(storages(shape)).write(folder / "x.h5", values.astype(stored_type))
    options = {
        "mmap": data.draw(st.booleans()),
        "rdcc_nbytes": data.draw(st.sampled_from([0, None])),
    }
    with (
        h5fast.File(folder / "x.h5", threads=3, **options) as fast,
        h5fast.File(folder / "x.h5", accelerate=False, **options) as general,
    ):
        for _ in range(3):
            key = data.draw(selections(shape))
            expected = select(everything, key)
            target_type = data.draw(st.sampled_from([stored_type, "f4", "f2", ">f8", "i2", "u8"]))
            out, whole = data.draw(targets(expected.shape, target_type))
            blank = whole.copy()
            out[...] = expected
            filled = whole.copy()
            for file in (fast, general):
                np.testing.assert_array_equal(file["x"][key], expected)
                assert np.shape(file["x"][key]) == expected.shape
                whole[...] = blank
                assert file["x"].read(key, out=out, casting="unsafe") is out
                np.testing.assert_array_equal(whole, filled, strict=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


@MORE
@given(data=st.data(), shape=st.lists(st.integers(0, 12), max_size=4).map(tuple))
def test_small_datasets(folder, data, shape):
    check_reads(data, folder, shape)


LARGE_SHAPES = [(400_000,), (3000, 130), (7, 70_000), (90, 70, 60), (40_000, 3), (600, 700)]


@given(data=st.data(), shape=st.sampled_from(LARGE_SHAPES))
def test_datasets_that_span_blocks_and_threads(folder, data, shape):
    check_reads(data, folder, shape)


@given(data=st.data(), shape=st.lists(st.integers(1, 30), min_size=1, max_size=3).map(tuple))
def test_padded_batches(folder, data, shape):
    values = np.arange(math.prod(shape), dtype="i2").reshape(shape)
    everything = data.draw(storages(shape)).write(folder / "x.h5", values)
    keys = data.draw(st.lists(st.tuples(*map(st.slices, shape)), min_size=1, max_size=9))
    expected = np.full((len(keys), *shape), -1, "f4")
    for place, key in zip(expected, keys, strict=True):
        place[tuple(map(slice, everything[key].shape))] = everything[key] * 0.5
    lengths = np.zeros(len(keys), "i8")
    with h5fast.File(folder / "x.h5", accelerate=data.draw(st.booleans())) as file:
        items = [(file["x"], key) for key in keys]
        batch = h5fast.read_batch(items, shape=shape, pad=-1, scale=0.5, lengths=lengths)
    np.testing.assert_array_equal(batch, expected, strict=True)
    assert lengths.tolist() == [len(everything[key]) for key in keys]
