"""Patched h5py gives exactly what plain h5py does: values, types, and exceptions to the letter."""

import h5py
import hdf5plugin
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from h5fast import compat
from support.isolation import run_python
from support.oracle import describe, filled

SHAPE = (6, 7, 5)
NUMBERS = ["i1", "u1", "i2", ">u2", "i4", "u4", ">i8", "u8", "f2", "f4", ">f4", "f8", "c8", ">c16"]
STORAGE = {
    "contiguous": {},
    "chunked": {"chunks": (4, 3, 2)},
    "gzip": {"chunks": (2, 7, 3), "compression": "gzip", "shuffle": True, "fletcher32": True},
    "lzf": {"chunks": (3, 3, 3), "compression": "lzf"},
    "zstd": {"chunks": (6, 4, 5), **hdf5plugin.Zstd()},
}


def noise(dtype, shape=SHAPE):
    """Any bits, so NaNs of every kind."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(np.random.default_rng(0).bytes(size), dtype).reshape(shape)


def outcome(path, read):
    with h5py.File(path) as file:
        try:
            result = read(file)
        except Exception as error:
            return type(error), error.args
        flags = isinstance(result, np.ndarray) and (result.flags.carray, result.dtype.char)
        return describe(result, file), flags


def taken(path, read):
    """Hold the patched read to the plain one, and say whether the engine made it."""
    expected = outcome(path, read)
    with compat.patch() as report:
        assert outcome(path, read) == expected
    return report.reads > 0 and not report.left


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    path = tmp_path_factory.mktemp("patch") / "numbers.h5"
    with h5py.File(path, "w", userblock_size=512) as file:
        for dtype in NUMBERS:
            for name, storage in STORAGE.items():
                file.create_dataset(f"{dtype}/{name}", data=noise(dtype), **storage)
        file["line"] = noise("f4", 7)
    return path


@pytest.mark.parametrize("storage", STORAGE)
def test_numbers_are_read_by_the_engine(numbers, storage):
    for name in (f"{dtype}/{storage}" for dtype in NUMBERS):
        assert taken(numbers, lambda f, name=name: f[name][()]), name
        assert taken(numbers, lambda f, name=name: f[name][1, -2, 3]), name
        assert taken(numbers, lambda f, name=name: np.asarray(f[name])), name


PLAIN_KEYS = [
    ...,
    np.int8(-1),
    np.s_[3:3],
    np.s_[1:, ..., ::2],
    np.s_[2, :, [0, 3]],
    np.s_[np.array([1, 5], "u8"), 0],
    np.s_[:, np.arange(7) % 3 == 0],
    noise("i1") > 0,
]
OTHER_KEYS = [
    6,
    2**70,
    True,
    None,
    1.0,
    "field",
    np.timedelta64(1, "s"),
    np.array(1),
    np.s_[::-1],
    np.s_[:: 2**64],
    np.s_[1.5:],
    np.s_[..., ...],
    np.s_[0, 0, 0, 0],
    np.s_[[0, 1], [0, 1]],
    np.s_[(0, 1), 2],
    [],
    [3, 1],
    [1, 1],
    [-2, -1],
    [0, 6],
    [[0, 1]],
    [[0], [1, 2]],
    [2**70],
    [True] * 6,
    np.array([3, 1], "u1"),
    np.zeros(6, bool),
    np.ones(5, bool),
    np.ones((6, 7), bool),
    np.ma.array([0, 1], mask=[0, 1]),
    range(2),
    h5py.MultiBlockSlice(0, 3, 2, 2),
]


@pytest.mark.parametrize("name", ["f4/gzip", "c8/contiguous"])  # h5py has a reader for each
def test_only_plain_keys_are_taken(numbers, name):
    for keys, expected in (PLAIN_KEYS, True), (OTHER_KEYS, False):
        for key in keys:
            assert taken(numbers, lambda f, key=key: f[name][key]) == expected, key


def test_a_mask_of_one_axis(numbers):
    mask = np.arange(7) > 2
    assert taken(numbers, lambda f: f["line"][mask])
    assert not taken(numbers, lambda f: f["line"][mask, ...])
    assert taken(numbers, lambda f: f["i2/gzip"][mask[:6]])
    # Some releases refuse these.
    assert not taken(numbers, lambda f: f["c8/gzip"][mask[:6]])
    assert not taken(numbers, lambda f: f["i2/gzip"].astype("f4")[mask[:6],])


integers = st.integers(-8, 8)
bounds = st.none() | integers
index_lists = st.lists(st.integers(-1, 7), max_size=4, unique=True).map(sorted)
parts = st.one_of(
    st.integers(-5, 5),
    integers.map(np.int16),
    st.builds(slice, bounds, bounds, st.none() | st.integers(0, 8)),
    st.builds(slice, st.none() | st.integers(0, 2), st.none()),
    st.just(...),
    index_lists,
    index_lists.map(np.array),
    st.lists(st.booleans(), min_size=5, max_size=7).map(np.array),
)
keys = parts | st.lists(parts, max_size=4).map(tuple)
names = st.sampled_from(["i2/gzip", ">f4/contiguous", "c8/chunked", "line"])


@settings(max_examples=200)
@given(names, keys, st.sampled_from([None, "f4", "i8"]))
def test_any_index(numbers, name, key, dtype):
    taken(numbers, lambda f: f[name].astype(dtype or f[name].dtype)[key])


@settings(max_examples=150)
@given(names, st.none() | keys, st.none() | keys, st.booleans())
def test_any_read_direct(numbers, name, key, other_key, is_same):
    def read(file):
        dest = np.ones(file[name].shape, file[name].dtype)
        return filled(file[name], dest, key, key if is_same else other_key)

    taken(numbers, read)


def test_read_direct_takes_only_what_fits_as_it_is(numbers):
    def direct(make, *selections):
        return taken(numbers, lambda f: filled(f["i2/lzf"], make(), *selections))

    assert direct(lambda: np.ones((7, 5), "i2"), 3)
    assert direct(lambda: np.ones((9, 9), "f4"), np.s_[[0, 2], 1], np.s_[1:5:2, 4:])
    assert not direct(lambda: np.ones(SHAPE, "i2"), 3)  # broadcast
    assert not direct(lambda: np.ones((5, 7), "i2"), 3)
    assert not direct(lambda: np.ones((7, 5), "i2", order="F"), 3)
    assert not direct(lambda: np.frombuffer(bytes(10), "i2"), (0, 0))
    assert not direct(lambda: np.ones((7, 5), "i2"), np.s_[0, :2], [1, 3])
    assert not direct(lambda: [0] * 5, (0, 0))


def test_only_conversions_that_lose_nothing_are_taken(numbers):
    def converts(stored, wanted):
        name = f"{stored}/gzip"
        verdicts = {
            taken(numbers, lambda f: f[name].astype(wanted)[1:]),
            taken(numbers, lambda f: f[name].astype(wanted)[1, 1, 1]),
            taken(numbers, lambda f: np.asarray(f[name], wanted)),
        }
        assert len(verdicts) == 1
        return verdicts.pop()

    targets = ["?", "i1", "u2", "i4", ">i4", "u8", "i8", "f2", "f4", "f8", "c16", "S4"]
    assert {stored: [t for t in targets if converts(stored, t)] for stored in NUMBERS[:11]} == {
        "i1": ["i1", "i4", "i8", "f4", "f8"],
        "u1": ["u2", "i4", "u8", "i8", "f4", "f8"],
        "i2": ["i4", "i8", "f4", "f8"],
        ">u2": ["u2", "i4", "u8", "i8", "f4", "f8"],
        "i4": ["i4", "i8", "f8"],
        "u4": ["u8", "i8", "f8"],
        ">i8": ["i8"],
        "u8": ["u8"],
        "f2": ["f2"],
        "f4": ["f4"],
        ">f4": [],
    }


def low_level(file, name, type_id, creation=None, shape=(8,)):
    space = h5py.h5s.create_simple(shape)
    return h5py.Dataset(h5py.h5d.create(file.id, name.encode(), type_id, space, dcpl=creation))


def test_other_types(tmp_path):
    odd = h5py.h5t.STD_I32LE.copy()
    odd.set_precision(20)
    with h5py.File(tmp_path / "f.h5", "w") as file:
        file.create_dataset("enum", data=[0, 1, 9], dtype=h5py.enum_dtype({"a": 0, "b": 1}, "i2"))
        file["bool"] = np.array([0, 1, 2, 255], "u1").view(bool)
        file["long"] = np.arange(3, dtype=np.longdouble)
        file["opaque"] = noise("V2", 3)
        file["opaque"].attrs["dtype"] = "bfloat16"
        file["text"] = ["a", "é", ""]
        file["fixed"] = np.array([b"a\0b", b"cd ", b""])
        file["record"] = np.ones(3, [("a", "i1"), ("b", ">f8", 2)])
        file.create_dataset("array", (3,), np.dtype(("f4", 2)))
        file.create_dataset("sequence", (3,), h5py.vlen_dtype("i2"))[0] = [1, 2]
        file["reference"] = np.array([file.ref], h5py.ref_dtype)
        file["scalar"], file["null"], file["none"] = 1.5, h5py.Empty("f4"), np.ones((0, 3))
        low_level(file, "odd", odd)[...] = np.arange(8) - 4
        low_level(file, "bits", h5py.h5t.STD_B8LE)[...] = np.arange(8, dtype="u1")
        names = list(file)
    for read in (lambda d: d[...], lambda d: d[0], np.asarray, lambda d: d.astype("f8")[()]):
        for name in names:
            taken(tmp_path / "f.h5", lambda f, n=name, read=read: read(f[n]))
    assert taken(tmp_path / "f.h5", lambda f: f["enum"][...])


RECORD = [("id", ">u2"), ("at", [("xy", "f4", 2), ("z", "c8")]), ("name", "S3"), ("half", "f2")]


@pytest.mark.parametrize(
    "dtype",
    [
        "S5",
        h5py.string_dtype("utf-8", 4),
        RECORD,
        [("kind", h5py.enum_dtype({"a": 1}, "i2")), ("x", "f8")],
        {"names": ["b", "a"], "formats": ["i2", "f4"], "offsets": [4, 0]},
        np.dtype(RECORD, align=True),
        [("flag", "?"), ("x", "u1")],
    ],
)
def test_records_and_fixed_strings(tmp_path, dtype):
    path = tmp_path / "f.h5"
    with h5py.File(path, "w") as file:
        file["contiguous"] = noise(dtype)
        file.create_dataset("gzip", (9, 7, 5), dtype, **STORAGE["gzip"])[:6] = noise(dtype)
    for name in "contiguous", "gzip":
        for key in ..., (1, 2, 3), np.s_[1:, [0, 4]]:
            assert taken(path, lambda f, n=name, key=key: f[n][key])
        taken(path, lambda f, n=name: f[n][...].tobytes())
        taken(path, lambda f, n=name: np.asarray(f[n]))
        taken(path, lambda f, n=name: f[n]["x", 1])
        if fields := list(np.dtype(dtype).names or ()):
            assert taken(path, lambda f, n=name: f[n].fields(fields[::-1])[1:])
            assert taken(path, lambda f, n=name: f[n][fields[1], 2])


@pytest.mark.parametrize("padding", ["NULLTERM", "SPACEPAD"])
def test_strings_that_libhdf5_converts(tmp_path, padding):
    stored = h5py.h5t.C_S1.copy()
    stored.set_size(4)
    stored.set_strpad(getattr(h5py.h5t, f"STR_{padding}"))
    with h5py.File(tmp_path / "f.h5", "w") as file:
        values = np.array([b"a\0b ", b"ab  "])
        low_level(file, "x", stored, shape=(2,)).id.write(
            h5py.h5s.ALL, h5py.h5s.ALL, values, stored
        )
    assert taken(tmp_path / "f.h5", lambda f: f["x"][...])


@pytest.mark.parametrize("time", ["ALLOC", "IFSET", "NEVER"])
@pytest.mark.parametrize("filtered", [False, True])
def test_chunks_that_were_never_written(tmp_path, time, filtered):
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_chunk((3,))
    creation.set_fill_value(np.array(7, "i4"))
    creation.set_fill_time(getattr(h5py.h5d, f"FILL_TIME_{time}"))
    if filtered:
        creation.set_deflate(1)
    path = tmp_path / "f.h5"
    with h5py.File(path, "w") as file:
        low_level(file, "some", h5py.h5t.STD_I32LE, creation)[4] = 1
        low_level(file, "none", h5py.h5t.STD_I32LE, creation)
        file.create_dataset("contiguous", (8,), "i4", fillvalue=7)
    assert taken(path, lambda f: f["some"][...])
    for name in "some", "none", "contiguous":
        taken(path, lambda f, name=name: f[name][1:])
        taken(path, lambda f, name=name: filled(f[name], np.full(8, 5, "i4")))


@pytest.mark.parametrize("storage", ["gzip", "lzf", "zstd"])
def test_a_damaged_chunk(tmp_path, storage):
    """Whatever h5py makes of one flipped bit, an error or other values."""
    path, options = tmp_path / "f.h5", STORAGE[storage] | {"chunks": (200,), "fletcher32": False}
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("x", data=np.arange(400, dtype="i4") // 9, **options)
        chunk = dataset.id.get_chunk_info(1)
    sound = path.read_bytes()
    verdicts = set()
    # Not zstd's header: the plugin trusts the size there, and then reads past its buffer.
    for at in range(8 if storage == "zstd" else 0, chunk.size, 5):
        damaged = bytearray(sound)
        damaged[chunk.byte_offset + at] ^= 0x10
        path.write_bytes(damaged)
        with compat.patch() as report, h5py.File(path) as file:
            try:
                ours = file["x"][...]
            except OSError:
                assert report.left
            verdicts.add(bool(report.left))
        if not report.left:
            with h5py.File(path) as file:
                np.testing.assert_array_equal(ours, file["x"][...])
    assert True in verdicts


def test_a_filter_that_h5py_lacks_is_still_an_error(numbers):
    code = """
        import sys, h5py, pytest, h5fast.compat
        h5fast.compat.patch()
        file = h5py.File(sys.argv[1])
        with pytest.raises(OSError, match="read data"):
            file["i2/zstd"][...]
        import hdf5plugin
        print(file["i2/zstd"][...].sum())
    """
    assert run_python(code, numbers, HDF5_PLUGIN_PATH="/nonexistent") == str(noise("i2").sum())


def survey(path):
    """All that the patch serves of one file."""
    results = {}

    def note(key, call):
        try:
            results[key] = describe(call(), file)
        except (KeyError, OSError, RuntimeError, TypeError, ValueError) as error:
            results[key] = type(error)

    def look(name, found):
        note((name, "attrs"), lambda: list(found.attrs))
        for key in found.attrs:
            note((name, key), lambda key=key: found.attrs[key])
        if isinstance(found, h5py.Group):
            note((name, "members"), lambda: (len(found), list(found.items())))
        elif isinstance(found, h5py.Dataset):
            for fact in "shape", "dtype", "chunks", "maxshape", "compression", "compression_opts":
                note((name, fact), lambda fact=fact: getattr(found, fact))
            if (found.size or 0) < 1 << 16:
                note(name, lambda: found[()])

    with h5py.File(path) as file:
        note("root", lambda: look("/", file))
        note("visit", lambda: file.visititems(look))
    return results


@pytest.mark.slow
def test_other_projects_files(corpus):
    reads = 0
    for path in filter(h5py.is_hdf5, sorted(corpus.rglob("*"))):
        try:
            expected = survey(path)
        except OSError:
            continue
        with compat.patch() as report:
            found = survey(path)
        for key, value in expected.items():
            # h5fast reads a few malformed structures that libhdf5 refuses.
            assert found[key] == value or value in (OSError, RuntimeError), (path, key)
        reads += report.reads
    assert reads
