"""Strings, records, arrays and sequences, held to h5py on both paths."""

import h5py
import numpy as np
import pytest
from h5py import h5d, h5p, h5s, h5t
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import h5fast
from h5fast._native._calls import configuration
from support.isolation import as_linked, bytes_read, run_python
from support.oracle import Pair, describe
from support.stored import write
from support.strategies import STORED_TYPES, select, selections, storages, targets

TEXT = h5py.string_dtype()
FIXED = [*STORED_TYPES, "c8", ">c16", "S1", "S5", "S16", "S41", "V3"]
FIXED += [h5py.enum_dtype({"low": -1, "high": 300}, ">i2"), h5py.string_dtype("utf-8", 7)]
VARIABLE = [TEXT, h5py.string_dtype("ascii"), h5py.vlen_dtype("u1"), h5py.vlen_dtype("f4")]


@st.composite
def records_of(draw, members):
    formats = draw(st.lists(members, min_size=1, max_size=4))
    names = draw(st.permutations("abcd"))[: len(formats)]
    offsets, end = [0] * len(formats), 0
    for number in draw(st.permutations(range(len(formats)))):
        offsets[number] = end + draw(st.sampled_from([0, 0, 3]))
        end = offsets[number] + formats[number].itemsize
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": end})


def nested_types(leaves):
    def members_of(children):
        shapes = st.sampled_from([(), (), (1,), (3,), (2, 5)])
        return st.builds(lambda base, shape: np.dtype((base, shape)), children, shapes)

    plain = st.sampled_from([np.dtype(leaf) for leaf in leaves])
    return st.recursive(plain, lambda children: records_of(members_of(children)), max_leaves=6)


def random_values(dtype, shape, generator):
    values = np.zeros(shape, dtype)
    dtype, count = values.dtype, values.size
    base = h5py.check_vlen_dtype(dtype)
    lengths = generator.integers(0, 9, count).tolist()
    if dtype.names:
        for name in dtype.names:
            values[name] = random_values(dtype[name], values.shape, generator)
        return values
    if base in (str, bytes) or dtype.kind == "S":
        items = [b"%d" % 7**length if length else b"" for length in lengths]
    elif base is not None:
        items = [generator.integers(0, 99, length + 1).astype(base) for length in lengths]
    elif dtype.kind == "V":
        items = [generator.bytes(dtype.itemsize) for _ in lengths]
    else:
        items = lengths
    return np.fromiter(items, dtype, count).reshape(values.shape)


def write_random(data, path, types):
    shape = data.draw(st.sampled_from([(), (1,), (7,), (150,), (5, 6), (40, 3), (3, 2, 4)]))
    values = random_values(data.draw(types), shape, np.random.default_rng(len(shape)))
    storage = data.draw(storages(shape))
    storage.fill = None
    storage.compact &= values.nbytes < 20_000
    if values.dtype.hasobject:  # libhdf5 refuses some filters for these
        storage.filters = ("shuffle", "gzip") if storage.filters else ()
        storage.written = (...,)
    storage.write(path, values)
    with h5py.File(path) as file:
        return file["x"][...]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("items") / "items.h5"


def options_of(data):
    choices = [{"trusted": False}, {"trusted": False, "mmap": True}, {"accelerate": False}]
    return data.draw(st.sampled_from(choices))


@settings(max_examples=150)
@given(st.data())
def test_nested_types_read_as_in_h5py(path, data):
    whole = write_random(data, path, nested_types(FIXED + 3 * VARIABLE))
    key = data.draw(selections(whole.shape))
    with Pair(path, **options_of(data)) as pair:
        pair.agree("f['x'].dtype, f['x'][...], f['x'][()]")
        if whole.shape:
            pair.agree("f['x'][-1]")
        got = pair.ours["x"][key]
        if isinstance(got, np.ndarray) and got.dtype == whole.dtype:  # and not one sequence
            assert describe(got, None) == describe(select(whole, key), None)
        if whole.dtype.names:
            names = data.draw(st.lists(st.sampled_from(whole.dtype.names), min_size=1, unique=True))
            pair.agree(f"f['x'].fields({names})[...], f['x'][{names[0]!r}, ...]")


@settings(max_examples=100)
@given(st.data())
def test_nested_types_are_read_into_any_target(path, data):
    whole = write_random(data, path, records_of(nested_types(FIXED)))
    key = data.draw(selections(whole.shape))
    expected = select(whole, key)
    name = data.draw(st.sampled_from([None, *whole.dtype.names]))
    if name:
        key, expected = (*key, name), expected[name]
    dtype = expected.dtype.newbyteorder(data.draw(st.sampled_from("=|S")))
    view, _ = data.draw(targets(expected.shape, "u1"))
    memory = np.zeros(view.base.shape, dtype)
    offset = (view.ctypes.data - view.base.ctypes.data) * dtype.itemsize if view.size else 0
    strides = [stride * dtype.itemsize for stride in view.strides]
    out = np.ndarray(view.shape, dtype, memory, offset, strides)
    h5fast.read(path, "x", key, out=out, **options_of(data))
    assert describe(out.astype(expected.dtype), None) == describe(expected, None)
    out[...] = np.zeros((), dtype)
    assert_array_equal(memory, np.zeros_like(memory))


EVENTS = np.zeros(5000, [("t", ">i8"), ("on", "?"), ("energy", "f4"), ("place", "i2", 3)])
EVENTS["t"], EVENTS["on"], EVENTS["energy"] = np.arange(5000), np.arange(5000) % 3, np.arange(5000)
EVENTS["place"] = np.arange(15000).reshape(-1, 3)


@pytest.fixture(params=[{}, {"chunks": (999,), "shuffle": True, "compression": "gzip"}])
def events(request, tmp_path, accelerate):
    path = write(tmp_path / "events.h5", x={"data": EVENTS, **request.param})
    with h5fast.File(path, accelerate=accelerate) as file:
        yield file["x"]


def test_a_numeric_field_reads_like_a_dataset(events):
    got = events.read(("t", slice(3, 900, 2)), dtype="f4", scale=0.5, bias=1)
    assert_array_equal(got, (EVENTS["t"][3:900:2] / 2 + 1).astype("f4"), strict=True)
    scales = np.arange(5000.0)
    assert_array_equal(events.read("energy", dtype="f8", scale=scales), scales**2)
    assert_array_equal(events.read("place", dtype="f4"), EVENTS["place"].astype("f4"), strict=True)
    assert_array_equal(events.read("place", scale=[1, 2, 3]), EVENTS["place"] * [1, 2, 3])
    with pytest.raises(h5fast.DTypeError, match="int64 values does not fit int8"):
        events.read("t", dtype="i1")
    with pytest.raises(ValueError, match="/x: no field 'absent'"):
        events.read("absent")


def test_fields_in_a_batch(events):
    items = [(events.fields("energy"), slice(2, 5)), (events, (slice(8, 10), "energy"))]
    got = h5fast.read_batch(items, pad=-1, dtype="f8")
    assert got.tolist() == [[2, 3, 4], [8, 9, -1]]
    got = h5fast.read_batch([events.fields(["energy", "on"])])
    assert got.dtype == np.dtype([("energy", "f4"), ("on", "?")])
    assert got[0].tolist() == EVENTS[["energy", "on"]].tolist()


def test_a_view_of_some_fields_keeps_the_others(tmp_path, accelerate):
    both = np.ones(9, [("a", "i2"), ("b", "i2"), ("c", "i2")])
    path = write(tmp_path / "gaps.h5", x=np.full(9, 7, both.dtype)[["a", "c"]])
    h5fast.read(path, "x", out=both[["a", "c"]], accelerate=accelerate)
    assert both.tolist() == [(7, 1, 7)] * 9


def test_members_are_mended(tmp_path, accelerate):
    record = h5t.create(h5t.COMPOUND, 11)
    record.insert(b"on", 0, h5t.py_create(np.dtype(bool)))
    for name, offset, padding in (b"ended", 1, h5t.STR_NULLTERM), (b"spaced", 6, h5t.STR_SPACEPAD):
        text = h5t.C_S1.copy()
        text.set_size(5)
        text.set_strpad(padding)
        record.insert(name, offset, text)
    with h5py.File(tmp_path / "raw.h5", "w") as file:
        dataset = h5d.create(file.id, b"x", record, h5s.create_simple((100,)))
        dataset.write(h5s.ALL, h5s.ALL, np.frombuffer(b"\7ab\0cda b  " * 100, "V11"), record)
    with h5fast.File(tmp_path / "raw.h5", accelerate=accelerate) as file:
        assert file["x"][:].tobytes() == b"\1ab\0\0\0a b\0\0" * 100


@pytest.mark.parametrize("storage", [{}, {"chunks": (2,)}, {"chunks": (2,), "shuffle": True}])
def test_items_larger_than_the_engines_buffers(tmp_path, storage):
    frames = np.zeros(5, [("pixels", "u1", 300_001), ("label", ">i4"), ("on", "?")])
    frames["pixels"] = np.random.default_rng(0).integers(0, 256, frames["pixels"].shape)
    frames["label"] = range(5)
    unwritten = {"shape": (2,), "dtype": frames.dtype}
    path = write(tmp_path / "frames.h5", x={"data": frames, **storage}, unwritten=unwritten)
    with Pair(path, trusted=False) as pair:
        pair.agree("f['x'][:], f['x'][[1, 4]], f['x']['pixels', ::2], f['unwritten'][:]")
        before = bytes_read()
        assert pair.ours["x"].read("label").tolist() == [0, 1, 2, 3, 4]
        assert "shuffle" in storage or bytes_read() - before < 5000


@settings(max_examples=60)
@given(st.data())
def test_integers_of_any_precision(path, data):
    size = data.draw(st.integers(1, 8))
    precision = data.draw(st.integers(4 * size + 1, min(8 * size, 53)))
    stored = data.draw(st.sampled_from([h5t.STD_I64LE, h5t.STD_I64BE, h5t.STD_U64LE])).copy()
    stored.set_precision(precision)
    stored.set_offset(data.draw(st.integers(0, 8 * size - precision)))
    stored.set_size(size)
    low = -(2 ** (precision - 1)) * stored.get_sign()
    values = np.random.default_rng(size).integers(low, low + 2**precision, (300, 3))
    creation = h5p.create(h5p.DATASET_CREATE)
    if data.draw(st.booleans()):
        creation.set_chunk((290, 2))
        creation.set_shuffle()
    with h5py.File(path, "w") as file:
        created = h5d.create(file.id, b"x", stored, h5s.create_simple(values.shape), creation)
        created.write(h5s.ALL, h5s.ALL, values)
    key = data.draw(selections(values.shape))
    with h5fast.File(path, **options_of(data)) as file:
        assert_array_equal(file["x"][key], select(values, key))
        assert_array_equal(file["x"].read(key), select(values, key))
        assert_array_equal(file["x"].read(dtype="f8", scale=[1, 2, 4]), values * [1, 2, 4])


def test_more_values_than_one_block_holds(tmp_path):
    words = np.array([f"é{number}" * (number % 5) for number in range(40_000)], TEXT)
    sizes = [700_000, 0, 3, 1_500_000, 20_000, 600_000]
    blobs = np.fromiter((np.full(size, size % 251, "u1") for size in sizes), VARIABLE[2])
    rows = np.zeros(len(words), [("number", "i4"), ("word", TEXT)])
    rows["number"], rows["word"] = np.arange(len(words)), words
    path = write(tmp_path / "long.h5", words=words, blobs=blobs, rows=rows)
    order = np.random.default_rng(0).permutation(len(words))
    with Pair(path, trusted=False) as pair:
        pair.agree("f['blobs'][:]")
        ours, encoded = pair.ours, [word.encode() for word in words]
        assert ours["words"][:].tolist() == ours["rows"]["word"].tolist() == encoded
        assert ours["rows"][:].tolist() == list(enumerate(encoded))
        assert ours["words"].asstr()[order].tolist() == words[order].tolist()


@pytest.mark.parametrize("dtype", [TEXT, h5py.string_dtype("utf-8", 6)])
def test_strings_as_text(tmp_path, accelerate, dtype):
    words = np.array([["é".encode(), b""], [b"abc", b"\xff"]], dtype)
    with Pair(write(tmp_path / "text.h5", x=words), accelerate=accelerate) as pair:
        pair.agree("f['x'].asstr()[0], f['x'].asstr()[1, 0], f['x'].asstr('latin-1')[...]")
        pair.agree("f['x'].asstr(errors='replace')[:], f['x'].asstr('ascii', 'ignore')[:]")
        pair.both_raise("f['x'].asstr()[:]", UnicodeDecodeError)
        if hasattr(np.dtypes, "StringDType"):
            got = pair.ours["x"].astype("T")[:, 0]
            assert (got.dtype.kind, got.tolist()) == ("T", ["é", "abc"])


@pytest.mark.skipif(configuration()["hdf5"] < (2,), reason="this libhdf5 cannot tell")
def test_libhdf5_is_never_started(tmp_path):
    with h5py.File(tmp_path / "kinds.h5", "w") as file:
        file["words"], file["events"], file["fixed"] = ["a", "bc"], EVENTS, np.array([b"a"])
        file["grid"] = np.arange(12).reshape(3, 4)
        file["links"] = np.array([file["words"].ref], h5py.ref_dtype)
        file.attrs["part"] = file["grid"].regionref[1:, [0, 3]]
    code = """
        import ctypes, re, sys, h5fast
        with h5fast.File(sys.argv[1], trusted=False) as file:
            print(all(item.explain().fast and len(item[...]) for item in file.values()))
            print(file[file["links"][0]][1], file["grid"][file.attrs["part"]].tolist())
        with open("/proc/self/maps") as maps:
            [library] = set(re.findall(r"/\\S*/libhdf5(?!\\S*_hl)\\S*", maps.read()))
        print(ctypes.c_bool.in_dll(ctypes.CDLL(library), "H5_libinit_g").value)
    """
    printed = run_python(as_linked(code), tmp_path / "kinds.h5")
    assert printed == "True\nb'bc' [[4, 7], [8, 11]]\nFalse"


# ---- Bad input ----

ITEMS, LONG = 4000, 100_000


@pytest.fixture
def spoil(tmp_path):
    """spoil(change) rewrites the stored items: a length, a collection's address and a number."""

    def rewrite(change, dtype=TEXT):
        values = np.array([b"x" * LONG, *[b"y"] * (ITEMS - 1)], TEXT)
        if dtype is not TEXT:
            values = np.fromiter((np.frombuffer(value, "u1") for value in values), dtype)
        path = write(tmp_path / "heap.h5", x=values)
        with h5py.File(path) as file:
            offset = file["x"].id.get_offset()
        stored = np.memmap(path, "<u4,<u8,<u4", "r+", offset, ITEMS)
        change(stored)
        stored.flush()
        return path

    return rewrite


@pytest.mark.parametrize("dtype", [TEXT, VARIABLE[2]])
@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("f2", 60_000, "an object is missing"),
        ("f0", 2, "the size that its value states"),
        ("f0", 2**32 - 1, "the size that its value states"),
        ("f1", 8, "its signature is missing"),
        ("f1", 2**40, "past the end of the file"),
    ],
)
def test_a_heap_object_that_is_missing_or_too_long(spoil, dtype, field, value, words):
    path = spoil(lambda stored: stored[field].put(ITEMS // 2, value), dtype)
    with h5fast.File(path, max_bytes=10 << 20) as file:
        assert len(file["x"][1]) == 1
        for key in ..., ITEMS // 2:
            with pytest.raises(h5fast.FormatError, match=f"heap.h5: /x: .*{words}"):
                file["x"][key]


@pytest.mark.parametrize("dtype", [TEXT, VARIABLE[2]])
def test_a_heap_object_that_every_item_shares_counts_each_time(spoil, dtype, accelerate):
    path = spoil(lambda stored: stored.fill(stored[0].copy()), dtype)
    with h5fast.File(path, max_bytes=10 << 20, accelerate=accelerate) as file:
        assert [len(value) for value in file["x"][:30]] == [LONG] * 30
        with pytest.raises(h5fast.LimitError, match="max_bytes"):
            file["x"][:]


def test_an_attributes_objects_count_against_max_bytes(tmp_path, accelerate):
    with h5py.File(tmp_path / "names.h5", "w", libver="latest") as file:
        file.attrs["names"] = np.array(["ab"] * 20_000, TEXT)
    file = h5fast.File(tmp_path / "names.h5", max_bytes=1 << 20, accelerate=accelerate)
    with file, pytest.raises(h5fast.LimitError, match="max_bytes"):
        file.attrs["names"]


def test_a_signal_is_answered_between_blocks(tmp_path):
    path = write(tmp_path / "words.h5", x=np.array([b"\xff"] * 50_000, TEXT))
    code = """
        import codecs, ctypes, functools, itertools, os, signal, sys, h5fast
        calls = itertools.count()
        # Python code would answer the signal itself, so everything that decoding calls is compiled.
        replies = zip(map(chr, itertools.chain(
            map(ctypes.CDLL(None).kill, [os.getpid()], [int(signal.SIGINT)]), calls
        )), itertools.repeat(1))
        codecs.register_error("interrupt", functools.partial(next, replies))
        with h5fast.File(sys.argv[1]) as file:
            try:
                file["x"].asstr(errors="interrupt")[:]
            except KeyboardInterrupt:
                print(next(calls))
    """
    assert 0 < int(run_python(code, path)) < 20_000
