"""Every datatype, in datasets, attributes and fill values."""

import h5py
import ml_dtypes
import numpy as np
import pytest
from h5py import h5a, h5d, h5s, h5t

import h5fast
from support.oracle import Pair

TEXT = h5py.string_dtype()
COLOUR = h5py.enum_dtype({"red": -1, "green": 300}, ">i2")
NESTED = np.dtype(
    [
        ("id", ">u2"),
        ("text", TEXT),
        ("inner", [("tags", TEXT, (2,)), ("on", "?"), ("z", "c8")]),
        ("list", h5py.vlen_dtype("f4")),
        ("grid", "i1", (2, 2)),
        ("colour", COLOUR),
    ]
)


def sequences(base, *items):
    return np.fromiter((np.array(item, base) for item in items), h5py.vlen_dtype(np.dtype(base)))


def nested():
    rows = [
        (i, "é" * i, (["a", "b" * i], i % 2, 1j * i), np.ones(i, "f4"), [[i, 1], [2, 3]], 300)
        for i in range(3)
    ]
    return np.array(rows, NESTED)


VALUES = {
    "fixed": np.array([b"abc", b"", b"a\0c"]),
    "fixed_utf8": np.array(["é".encode(), b"x", b"12"], h5py.string_dtype("utf-8", 2)),
    "text": np.array(["é", "", "abc"], TEXT),
    "ascii": np.array([b"\xff", "é".encode(), b"abc"], h5py.string_dtype("ascii")),
    "bool": np.array([True, False, True]),
    "enum": np.array([-1, 300, 5], COLOUR),
    "complex": np.array([1j, 2, -3j], ">c16"),
    "long": np.array([1, -1e300, 300.5], np.longdouble) / 3,
    "long_complex": np.array([1j, 2, 3], np.clongdouble),
    "half": np.array([1, 2, 1e-7], ">f2"),
    "opaque": np.array([b"abc", b"\0\0\0", b"a\0\1"], "V3"),
    "opaque2": np.array([b"ab", b"\0\0", b"\0\1"], "V2"),
    "dates": np.array([1, 2, 3], "M8[s]").astype(h5py.opaque_dtype("M8[s]")),
    "padded": np.array([(1, 2.5), (3, 4e9), (-5, 6)], np.dtype("i1,f8", align=True)),
    "nested": nested(),
    "ragged": sequences("i2", [1], [], [2, 3]),
    "ragged_enum": sequences(h5py.enum_dtype({"a": 1}), [1], [], [1, 1]),
    "ragged_records": sequences("i1,f4", [(1, 2)], [], [(3, 4), (5, 6)]),
}


def changed(base, **settings):
    made = base.copy()
    for name, value in settings.items():
        getattr(made, f"set_{name}")(*np.atleast_1d(value).tolist())
    return made


def holding(member):
    made = h5t.create(h5t.COMPOUND, member.get_size())
    made.insert(b"only", 0, member)
    return made


def pair_type(part):
    made = h5t.create(h5t.COMPOUND, 3 * part.get_size())
    made.insert(b"r", 0, part)
    made.insert(b"i", 2 * part.get_size(), part)
    return made


def wide_bool():
    made = h5t.enum_create(h5t.STD_I32BE)
    made.enum_insert(b"FALSE", 0)
    made.enum_insert(b"TRUE", 1)
    return made


TWELVE_BITS = changed(h5t.STD_I16LE, precision=12, offset=2)
# Types that NumPy cannot spell, with their stored bytes.
STORED = {
    "twelve_bits": (TWELVE_BITS, b"\x04\x00\xfc\x3f\x00\x10"),
    "twelve_bits_big": (changed(h5t.STD_U16BE, precision=12, offset=2), b"\0\4\x3f\xfc\x10\0"),
    "twelve_bit_field": (holding(TWELVE_BITS), b"\x04\x00\xfc\x3f\x00\x10"),
    "bitfield": (h5t.STD_B16BE, b"abcdef"),
    "bfloat16": (
        changed(h5t.IEEE_F32LE, fields=(15, 7, 8, 0, 7), precision=16, size=2),
        np.array([1, -2.5, 3e30], ml_dtypes.bfloat16).tobytes(),
    ),
    "odd_half": (
        changed(h5t.IEEE_F32BE, fields=(12, 8, 4, 0, 8), precision=16, size=2, ebias=7),
        b"\x07\x80\x18\x01\0\0",
    ),
    "wide_bool": (wide_bool(), np.array([0, 1, 0], ">i4").tobytes()),
    "spaced_complex": (pair_type(h5t.IEEE_F32LE), np.arange(9, dtype="f4").tobytes()),
    "space_padded": (changed(h5t.C_S1, size=3, strpad=h5t.STR_SPACEPAD), b"a     a c"),
    "null_terminated": (changed(h5t.C_S1, size=3), b"a\0xabc\0\0\0"),
    "array": (h5t.array_create(h5t.STD_I16BE, (2, 1)), bytes(range(12))),
    "array_of_arrays": (
        h5t.array_create(h5t.array_create(h5t.STD_U8LE, (2,)), (2,)),
        bytes(range(12)),
    ),
}


def store(f, name, stored_type, data):
    raw = np.frombuffer(data, f"V{stored_type.get_size()}").copy()
    space = h5s.create_simple(raw.shape)
    h5d.create(f.id, name.encode(), stored_type, space).write(h5s.ALL, h5s.ALL, raw, stored_type)
    h5a.create(f.id, name.encode(), stored_type, space).write(raw, stored_type)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("types") / "types.h5"
    with h5py.File(path, "w") as f:
        for name, values in VALUES.items():
            f.create_dataset(name, data=values)
            f.attrs[name] = values
            f.create_dataset(f"scalar/{name}", (), values.dtype)[...] = values[2:].reshape(())
            f["scalar"].attrs[name] = values[2:].reshape(())
            f[f"null/{name}"] = f["scalar"].attrs[f"null {name}"] = h5py.Empty(values.dtype)
            f.create_dataset(f"unwritten/{name}", (2, 2), values.dtype, chunks=(1, 2))
        for name, (stored_type, data) in STORED.items():
            store(f, name, stored_type, data)
        f.create_dataset("text_array", (2,), (TEXT, (2,)))[1] = np.array(["a", "b"], TEXT)
        f.attrs.create("text_array", np.array([["a", "b"]], TEXT), dtype=np.dtype((TEXT, (2,))))
        f.create_dataset("filled_text", (2,), TEXT, fillvalue="none")
        f.create_dataset("filled_fixed", (2,), "S4", fillvalue=b"none")
        f.create_dataset("filled_record", (2,), "i1,f8", fillvalue=np.array((1, 2), "i1,f8"))
        f["numbers"] = np.array([[-200.5, 0, 1], [2, 70000, 5]])
        f["references"] = np.array([f.ref, f["text"].ref, h5py.Reference()], h5py.ref_dtype)
        f["in_record"] = np.array([(1, f["bool"].ref)], [("n", "i1"), ("to", h5py.ref_dtype)])
    return path


@pytest.fixture(scope="module", params=[True, False], ids=["fast", "general"])
def pair(path, request):
    with Pair(path, accelerate=request.param) as opened:
        yield opened


@pytest.mark.parametrize("name", [*VALUES, *STORED])
def test_dataset_and_attribute(pair, name):
    pair.run(f"d = f[{name!r}]")
    pair.agree("d.dtype, d.nbytes, d[()], d[1], d[::2], d[[0, 2]], d[0:0], list(d)")
    pair.agree(f"f.attrs.get_id({name!r}).dtype")
    if name != "array_of_arrays":  # h5py cannot read that attribute
        pair.agree(f"f.attrs[{name!r}]")


@pytest.mark.parametrize("name", VALUES)
def test_scalar_null_and_unwritten(pair, name):
    pair.agree(f"f['scalar/{name}'][()], f['scalar/{name}'][...], f['scalar'].attrs['{name}']")
    pair.agree(f"f['null/{name}'][()], f['null/{name}'][...], f['scalar'].attrs['null {name}']")
    pair.agree(f"f['unwritten/{name}'][()], np.asarray(f['{name}'])")


@pytest.mark.parametrize(
    "expression",
    [
        "f['text_array'][()], f['text_array'][1], f.attrs['text_array']",
        "f['references'][()], f['references'][1], f['in_record'][0]",
        "[(f[n].fillvalue, f[n][()]) for n in ('filled_text', 'filled_fixed', 'filled_record')]",
        "[f[n].fillvalue for n in ('text', 'fixed', 'ragged', 'references')]",
        "[f[n].fillvalue for n in ('array', 'dates', 'bool', 'nested', 'text_array')]",
        "f['text'].asstr()[()], f['text'].asstr()[0], f['fixed_utf8'].asstr()[:]",
        "f['ascii'].asstr(errors='replace')[:], np.array(f['ascii'].asstr('latin-1'))",
        "f['scalar/text'].asstr()[...], np.array(f['scalar/text'].asstr()), len(f['text'].asstr())",
        "f['fixed'].astype('S2')[:2], f['text'].astype('S2')[:], f['text'].astype('O')[:]",
        "f['nested']['id'], f['nested']['list', 'id'], f['nested'][1, 'inner']",
        "f['nested']['grid']",
        "f['padded'].fields('f1')[1], f['padded'].fields(['f1'])[:]",
        "np.array(f['padded'].fields('f0'))",
        "f['scalar/padded']['f0'], f['scalar/padded']['f0', ...], f['padded'].fields('f1').dtype",
        "f['padded'].astype([('f1', 'i2'), ('new', 'f4')])[:], f['padded'].astype('u1,f4')['f0']",
        "f['array'].astype('(2,1)f4')[:], f['long'].astype('i1')[:], f['long'].astype('f8')[:]",
        "[f[n].astype('f4')[:] for n in ('enum', 'bool', 'half', 'bfloat16', 'twelve_bits')]",
        "f['enum'].astype('i1')[:], f['complex'].astype('c8')[:], f['numbers'].astype('g')[0]",
        "f['numbers'].astype('>i2')[:], f['numbers'].astype('u1')[0, 0]",
        "np.array(f['numbers'], 'f4')",
        "f['scalar/half'].astype('f8')[()], f['scalar/half'].astype('f8')[...]",
        "[(d.shape, d.size, d.ndim, d.nbytes, d.maxshape) for d in [f['null/half']]]",
        "filled(f['numbers'], np.ones((2, 3), 'i1')), filled(f['text'], np.zeros(3, 'S2'))",
        "filled(f['numbers'], np.ones((4, 4), '>f4'), np.s_[:, 1:], np.s_[::2, 1:3])",
        "filled(f['numbers'], np.ones((4, 3)), np.s_[1])",
        "filled(f['numbers'], np.ones(3), np.s_[:1])",
        "filled(f['numbers'], np.ones((4, 3)), np.s_[:], np.s_[[0, 3]])",
        "filled(f['numbers'], np.ones(4), np.s_[1, 1], np.s_[2])",
        "filled(f['scalar/half'], np.ones(()))",
        "filled(f['padded'], np.ones(3, [('f1', 'f4'), ('kept', 'i1')]))",
        "[h5.check_string_dtype(f[n].dtype) for n in ('text', 'ascii', 'fixed_utf8', 'enum')]",
        "h5.check_enum_dtype(f['enum'].dtype), h5.check_dtype(vlen=f['ragged'].dtype)",
        "h5.check_ref_dtype(f['references'].dtype), h5.check_opaque_dtype(f['dates'].dtype)",
        "h5.string_dtype('ascii', 3), h5.special_dtype(enum=('i1', {'a': 1})), h5.regionref_dtype",
        "h5.special_dtype(vlen=str), h5.check_complex_dtype(h5.complex_compat_dtype('>c8'))",
    ],
)
def test_agrees_with_h5py(pair, expression):
    pair.agree(expression)


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("f['null/text'][0]", ValueError),
        ("len(f['null/text'])", TypeError),
        ("np.array(f['null/half'])", TypeError),
        ("f['scalar/text'][0]", ValueError),
        ("list(f['scalar/text'])", TypeError),
        ("f['text'][3]", IndexError),
        ("f['text'][0, 0]", ValueError),
        ("f['text'][None]", TypeError),
        ("f['numbers']['a']", ValueError),
        ("f['padded']['a']", ValueError),
        ("f['numbers'].asstr()", TypeError),
        ("f['ascii'].asstr()[0]", UnicodeDecodeError),
        ("f['numbers'].astype('S3')[0]", OSError),
        ("f['fixed'].astype('i4')[2]", OSError),
        ("f['fixed'].astype('U3')[0]", TypeError),
        ("f['complex'].astype('f4')[0]", OSError),
        ("f['padded'].astype('f4')[0]", OSError),
        ("f['opaque2'].astype('f4')[0]", OSError),
        ("filled(f['numbers'], np.ones((3, 2)))", TypeError),
        ("filled(f['numbers'], np.ones((3, 2)).T)", TypeError),
        ("filled(f['null/half'], np.ones(1))", TypeError),
        ("h5.string_dtype('latin-1')", ValueError),
        ("h5.opaque_dtype('O')", TypeError),
    ],
)
def test_raises_as_h5py_does(pair, expression, error):
    pair.both_raise(expression, error)


@pytest.mark.skipif(not hasattr(np.dtypes, "StringDType"), reason="NumPy 2 added these")
def test_numpy_strings(pair):
    pair.agree("f['text'].astype('T')[:], f['fixed_utf8'].astype('T')[0], np.array(f['text'], 'T')")
    pair.both_raise("f['numbers'].astype('T')", TypeError)
    pair.both_raise("np.array(f['text'], copy=False)", ValueError)


def test_opaque_pairs_of_bytes_can_be_taken_for_bfloat16(pair):
    values = np.array(pair.ours["opaque2"], dtype=ml_dtypes.bfloat16)
    assert values.dtype == ml_dtypes.bfloat16
    assert values.tobytes() == VALUES["opaque2"].tobytes()


def test_changing_a_dtype_does_not_affect_later_reads(pair):
    f = pair.ours
    for dtype in (f["padded"].dtype, f["padded"][:].dtype, f.attrs["padded"].dtype):
        dtype.names = ("a", "b")
    h5fast.check_enum_dtype(f["enum"].dtype).clear()
    pair.agree("f['padded'].dtype, f['padded'][:], f.attrs['padded'], f['enum'].dtype")


def read_back(tmp_path, stored_type, data):
    with h5py.File(tmp_path / "one.h5", "w") as f:
        store(f, "x", stored_type, data)
    f = h5fast.File(tmp_path / "one.h5")
    return f["x"][()], f.attrs["x"]


def test_three_byte_integers_are_widened(tmp_path):
    for values in read_back(tmp_path, changed(h5t.STD_I32LE, size=3), b"\1\0\0\xfe\xff\xff"):
        assert (values.dtype, values.tolist()) == ("i4", [1, -2])


def test_float8_keeps_its_largest_values(tmp_path):
    e4m3 = changed(h5t.IEEE_F32LE, fields=(7, 3, 4, 0, 3), precision=8, size=1, ebias=7)
    data = np.array([1.5, 448, -256], ml_dtypes.float8_e4m3fn).tobytes()
    for values in read_back(tmp_path, e4m3, data):
        assert (values.dtype, values.tolist()) == ("f2", [1.5, 448, -256])


@pytest.mark.parametrize("tag", [b"NUMPY:|O", b"NUMPY:<f4", b"NUMPY:T", b"NUMPY:O,", b"NUMPY:(?"])
def test_a_tag_cannot_make_pointers_or_change_the_size(tmp_path, tag):
    opaque = h5t.create(h5t.OPAQUE, 8)
    opaque.set_tag(tag)
    for values in read_back(tmp_path, opaque, b"12345678"):
        assert (values.dtype, values.tobytes()) == ("V8", b"12345678")


@pytest.mark.skipif(not hasattr(h5t, "COMPLEX_IEEE_F32BE"), reason="this h5py cannot write them")
def test_hdf5_2_complex_numbers(tmp_path):
    expected = np.array([1j, 2], ">c8")
    for values in read_back(tmp_path, h5t.COMPLEX_IEEE_F32BE, expected.tobytes()):
        np.testing.assert_array_equal(values, expected, strict=True)


def test_the_time_type_is_refused_by_name(tmp_path):
    with pytest.raises(h5fast.DTypeError, match="one.h5: /x: .*time type"):
        read_back(tmp_path, h5t.UNIX_D32LE, b"1234")


def test_an_enum_larger_than_its_base_is_refused(tmp_path):
    flag = h5py.enum_dtype({"a": 0}, "u1")
    with h5py.File(tmp_path / "f.h5", "w") as f:
        f["x"] = np.zeros(4, {"names": ["e"], "formats": [flag], "itemsize": 8})
    header = b"\x18\x01\0\0\x01\0\0\0"  # an enum, of one member and one byte
    image = (tmp_path / "f.h5").read_bytes()
    assert image.count(header) == 1
    with pytest.raises((h5fast.DTypeError, h5fast.FormatError)):
        h5fast.File(image.replace(header, header[:4] + b"\x02\0\0\0"))["x"][()]


def test_big_endian_sequences_have_the_right_values(tmp_path):
    with h5py.File(tmp_path / "big.h5", "w") as f:
        f.create_dataset("x", (1,), h5py.vlen_dtype(">i4"))[0] = [1, 2]
    with h5fast.File(tmp_path / "big.h5") as f:
        assert f["x"][0].tolist() == [1, 2]
        assert f["x"].astype(h5fast.vlen_dtype("f4"))[0].tobytes() == np.float32([1, 2]).tobytes()


def test_max_bytes_counts_what_values_point_to(tmp_path, accelerate):
    with h5py.File(tmp_path / "long.h5", "w") as f:
        f["text"] = ["x" * 100_000] * 20
        f.create_dataset("huge", (2**40,), "S8", chunks=(8,))
    with h5fast.File(tmp_path / "long.h5", max_bytes=1_000_000, accelerate=accelerate) as f:
        assert len(f["text"][3]) == 100_000
        assert f["huge"][[0, 2**39]].tolist() == [b"", b""]
        for name in f:
            with pytest.raises(h5fast.LimitError, match=name):
                f[name][()]
