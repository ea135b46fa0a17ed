"""szip, n-bit, scale-offset and bitshuffle depend on the type and on their own parameters."""

import io
import itertools
import struct

import h5py
import hdf5plugin
import numpy as np
import pytest
from h5py import h5p, h5s, h5t

import h5fast
from support.filters import create_nbit, narrowed, record_of, short_float

INTEGERS = ["u1", "i1", "<i2", ">u2", "<u4", ">i4", "<i8", ">u8"]
FLOATS = ["<f4", ">f4", "<f8", ">f8"]


@pytest.fixture
def file(request):
    image = io.BytesIO()
    # libhdf5 allows very narrow numbers only under a checksum, which `replace_values` would spoil.
    with h5py.File(image, "w", libver="v110" if "nbit_of" in request.node.name else None) as f:
        f.image = image
        yield f


def assert_same_as_h5py(file, fast=True):
    """Compares every dataset bit for bit, on both paths, once it has passed through its filter."""
    file.close()
    image = file.image.getvalue()
    with h5py.File(io.BytesIO(image)) as f:
        expected = {name: dataset[()] for name, dataset in f.items()}
        assert any(d.id.get_chunk_info(0).filter_mask == 0 for d in f.values())
    for options in {"trusted": not fast}, {"accelerate": False}:
        with h5fast.File(image, **options) as f:
            for name, values in expected.items():
                found = f[name][()]
                assert found.dtype == values.dtype, name
                for field in values.dtype.names or [...]:
                    assert found[field].tobytes() == values[field].tobytes(), (name, options)


def add(file, values, **storage):
    return file.create_dataset(f"{len(file)} {storage}", data=values, **storage)


def noise(shape, bits, dtype):
    """Integers that span `bits` bits, around zero if they are signed."""
    values = np.random.default_rng(bits).integers(0, 2**bits, shape, "u8")
    return (values - np.uint64(2**bits // 2 * (np.dtype(dtype).kind == "i"))).astype(dtype)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_szip(file, dtype):
    layouts = [((900,), (333,)), ((20, 70), (8, 50)), ((40, 9), (30, 3)), ((9000,), (9000,))]
    for (shape, chunks), coding, block in itertools.product(layouts, ["ec", "nn"], [2, 10, 32]):
        values = noise(shape, 3, "u1").astype(dtype)
        values[len(values) // 2 :] = 0
        for shuffle in False, True:
            options = {"compression_opts": (coding, block), "shuffle": shuffle}
            add(file, values, chunks=chunks, compression="szip", **options)
    assert_same_as_h5py(file)


def test_szip_of_fewer_bits_than_the_type_has(file):
    for dtype, precision in ("u1", 5), ("<u2", 12), (">u2", 9), ("<u4", 24), (">u4", 17):
        stored = h5py.Datatype(narrowed(np.dtype(dtype), precision))
        add(file, noise((30, 50), 4, "u1"), dtype=stored, chunks=(20, 37), compression="szip")
    assert_same_as_h5py(file)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_scale_offset_of_integers(file, dtype):
    most = 8 * np.dtype(dtype).itemsize
    for bits, fill in itertools.product(range(most + 1), [None, 1, np.iinfo(dtype).max]):
        values = noise(150, bits, dtype)
        values[::7] = fill or 0
        add(file, values, chunks=(67,), scaleoffset=0, fillvalue=fill)
    for kept, extras in itertools.product([1, 7, most - 1, most], [{}, {"compression": "gzip"}]):
        add(file, noise((9, 11), 6, dtype), chunks=(4, 5), scaleoffset=kept, **extras)
    assert_same_as_h5py(file)


@pytest.mark.parametrize("dtype", FLOATS)
def test_scale_offset_of_floats(file, dtype):
    spreads, fills = [0, 1e-3, 1, 1e4, 1e9, 1e17, 1e24], [None, -9999.25]
    if "8" in dtype:
        fills.append(np.nan)  # libhdf5 cannot read back what it makes of this in a float32
    for digits, spread, fill in itertools.product([0, 1, 3, 7, 12], spreads, fills):
        if "4" in dtype and (digits, spread) == (12, 0):
            continue  # on Arm, libhdf5 gives this 64-bit codes, which it cannot read back either
        values = (np.random.default_rng(digits).normal(size=150) * spread + 0.3).astype(dtype)
        values[::7] = fill or 0
        add(file, values, chunks=(67,), scaleoffset=digits, fillvalue=fill, shuffle=digits == 3)
    assert_same_as_h5py(file)


def values_of(dataset):
    return dataset.id.get_create_plist().get_filter(0)[2]


def replace_values(file, dataset, changes):
    """Closes the file, and changes the values of the dataset's first filter."""
    before = values_of(dataset)
    after = [changes.get(index, value) % 2**32 for index, value in enumerate(before)]
    file.close()
    before, after = (struct.pack(f"<{len(before)}I", *values) for values in (before, after))
    assert file.image.getvalue().count(before) == 1
    file.image = io.BytesIO(file.image.getvalue().replace(before, after))


@pytest.mark.parametrize("dtype", ["i2", ">f4", "f8"])
def test_scale_offset_with_no_fill_value(file, dtype):
    values = np.concatenate([np.arange(50) % 4, np.zeros(50)]).astype(dtype)
    replace_values(file, add(file, values, chunks=(50,), scaleoffset=0), {7: 0})
    assert_same_as_h5py(file)


def test_scale_offset_to_the_nearest_hundred(file):
    creation = h5p.create(h5p.DATASET_CREATE)
    creation.set_chunk((50,))
    creation.set_filter(h5py.h5z.FILTER_SCALEOFFSET, 1, (h5py.h5z.SO_FLOAT_DSCALE, 2**32 - 2))
    for dtype in "f4", "f8":
        file.create_dataset(dtype, data=np.arange(90, dtype=dtype) ** 3, dcpl=creation)
    assert_same_as_h5py(file)


def add_nbit(file, type_id, **options):
    dataset = create_nbit(file, str(len(file)), type_id, (70,), (33,), **options)
    stored = np.frombuffer(np.random.default_rng(0).bytes(70 * type_id.get_size()), "u1")
    dataset.id.write(h5s.ALL, h5s.ALL, stored, type_id)
    return dataset


@pytest.mark.parametrize("dtype", INTEGERS)
def test_nbit_of_integers(file, dtype):
    most = 8 * np.dtype(dtype).itemsize
    for precision in range(1, most + 1):
        for offset in {0, (most - precision) // 2, most - precision}:
            add_nbit(file, narrowed(np.dtype(dtype), precision, offset), gzip=precision % 8 == 0)
    assert_same_as_h5py(file)


def test_nbit_of_records_and_arrays(file):
    small, large = narrowed(np.dtype("i2"), 11, 3), narrowed(np.dtype(">u8"), 41, 9)
    text, pair = h5t.py_create(np.dtype("S3")), record_of(small, large)
    for type_id in (
        record_of(small, text, h5t.IEEE_F64BE, large, gap=1),
        record_of(h5t.array_create(small, (2, 3)), h5t.array_create(text, (2,)), pair, small),
        record_of(small, h5t.array_create(pair, (3,))),
        record_of(*[small] * 60),
        record_of(
            small,
            narrowed(np.dtype(">i4"), 20),
            h5t.array_create(narrowed(np.dtype(">i2"), 9), (3,)),
        ),
        record_of(h5t.STD_I32LE, h5t.IEEE_F32LE),
        h5t.array_create(large, (5,)),
        h5t.array_create(pair, (2, 2)),
        text,
    ):
        add_nbit(file, type_id)
    assert_same_as_h5py(file)


def test_nbit_of_floats_that_libhdf5_converts(file):
    for base in h5t.IEEE_F32LE, h5t.IEEE_F32BE:
        create_nbit(file, str(len(file)), short_float(base), (70,), (33,))[:] = np.arange(70) / 3
    assert_same_as_h5py(file, fast=False)


@pytest.mark.parametrize("compressor", ["none", "lz4", "zstd"])
@pytest.mark.parametrize("dtype", ["u1", ">i2", "f4", "f8", "c16", "S3", "S100"])
def test_bitshuffle(file, dtype, compressor):
    size = np.dtype(dtype).itemsize
    for count, block in itertools.product([1, 7, 8, 131, 9001], [0, 8, 136, 8200]):
        values = noise(count * size, 8 if block else 2, "u1").view(dtype)
        add(file, values, chunks=(count,), **hdf5plugin.Bitshuffle(block, compressor))
    assert_same_as_h5py(file)


def assert_damaged(image, name, accelerate):
    with (
        h5fast.File(image.getvalue(), accelerate=accelerate) as f,
        pytest.raises(h5fast.FormatError, match=r"/x: the chunk at \(0,( 0)?\) is damaged"),
    ):
        f[name][()]


PARAMETERS = {
    "szip": [{1: 0}, {1: 7}, {1: 34}, {2: 0}, {2: 33}, {2: -8}, {3: 0}, {3: 1}, {3: 1 << 20}],
    "scale-offset": [{0: 1}, {1: 17}, {2: 99}, {2: -1}, {3: 1}, {4: 0}, {4: 3}, {4: 8}, {6: 2}],
    "nbit": [{0: 7}, {2: 99}, {2: -1}, {3: 2}, {3: 3}, {3: 9}, {4: 0}, {6: 0}, {6: 16}, {7: -1}],
    "bitshuffle": [{2: 0}, {2: 3}, {2: -1}, {3: 4}, {4: 2}, {4: 3}],
}


def create_x(file, kind):
    values = noise(100, 5, "u2")
    if kind == "nbit":
        dataset = create_nbit(file, "x", narrowed(values.dtype, 9), (100,), (100,))
        dataset[:] = values
        return dataset
    storage = {
        "szip": {"compression": "szip"},
        "scale-offset": {"scaleoffset": 0},
        "bitshuffle": hdf5plugin.Bitshuffle(cname="none"),
    }
    return file.create_dataset("x", data=values, chunks=(100,), **storage[kind])


@pytest.mark.parametrize(
    ("kind", "changes"), [(kind, each) for kind, all in PARAMETERS.items() for each in all], ids=str
)
def test_impossible_parameters(file, kind, changes, accelerate):
    replace_values(file, create_x(file, kind), changes)
    assert_damaged(file.image, "x", accelerate)


@pytest.mark.parametrize("kind", PARAMETERS)
def test_a_chunk_that_ends_early(file, kind, accelerate):
    dataset = create_x(file, kind)
    stored = dataset.id.read_direct_chunk((0,))[1]
    for size in range(1, len(stored) - 4, 3):
        dataset.id.write_direct_chunk((0,), stored[:size])
        file.flush()
        assert_damaged(file.image, "x", accelerate)
