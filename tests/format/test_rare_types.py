"""Types that few writers make, on both paths."""

import ctypes
import struct

import h5py
import numpy as np
import pytest
from h5py import h5a, h5d, h5p, h5s, h5t
from numpy.testing import assert_array_equal

import h5fast
from format import structures
from h5fast._native._calls import configuration
from support.isolation import run_python
from support.oracle import Pair, visited


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.h5"


def replace_once(path, old, new):
    image = path.read_bytes()
    assert image.count(old) == 1
    path.write_bytes(image.replace(old, new))


def write_memory(f, name, stored, count, memory):
    """h5py cannot convert every type, so its libhdf5 is given the memory form."""
    library, space = ctypes.CDLL(h5p.__file__), h5s.create_simple((count,))
    dataset, attribute = (
        h5d.create(f.id, name, stored, space),
        h5a.create(f.id, name, stored, space),
    )
    assert library.H5Dwrite(*map(ctypes.c_int64, (dataset.id, stored.id, 0, 0, 0)), memory) >= 0
    assert library.H5Awrite(*map(ctypes.c_int64, (attribute.id, stored.id)), memory) >= 0


def write_virtual(f, name, source, dtype):
    layout = h5py.VirtualLayout(source.shape, dtype)
    layout[:] = h5py.VirtualSource(source)
    f.create_virtual_dataset(name, layout)


@pytest.mark.parametrize("code", ["<u2", ">f4", "S3"])
def test_version_1_members_with_axes_keep_their_own_types(path, accelerate, code):
    wanted = np.dtype([("left", code, (2,)), ("right", "<i8", (2, 2))])
    flat = {"names": wanted.names, "formats": [code, "<i8"], "itemsize": wanted.itemsize}
    with h5py.File(path, "w", libver="earliest") as f:
        f["x"] = np.ones(3, np.dtype(flat | {"offsets": [0, wanted[0].itemsize]}))
    for name, (dtype, offset) in wanted.fields.items():
        member = struct.Struct("<8sIB11x4I")
        axes = (*dtype.shape, 0, 0, 0)[:4]
        old = member.pack(name.encode(), offset, 0, 0, 0, 0, 0)
        replace_once(path, old, member.pack(name.encode(), offset, dtype.ndim, *axes))
    with Pair(path, accelerate=accelerate) as pair:
        assert pair.ours["x"].dtype == wanted
        pair.agree("f['x'][:], f['x']['right']")


def test_the_bfloat16_mark_stays_with_its_dataset(path):
    stored = h5t.create(h5t.OPAQUE, 2)
    stored.set_tag(b"seen first on a marked dataset")
    with h5py.File(path, "w") as f:
        for name in (b"marked", b"plain"):
            h5d.create(f.id, name, stored, h5s.create_simple((1,)))
        f["marked"].attrs["dtype"] = "bfloat16"
        for size in range(1100):
            f[f"types/{size}"] = np.dtype(f"V{size + 3}")
    with h5fast.File(path) as f:
        first = f["marked"].id.get_type()
        assert len({named.dtype for named in f["types"].values()}) == 1100  # evicts the first
        assert f["plain"].id.get_type() == first
        assert h5fast.read(f, "marked").dtype.name == "bfloat16"


def test_a_dtype_whose_inner_fields_were_renamed_is_another_dtype(path):
    with h5py.File(path, "w") as f:
        f["x"] = np.array([((1, 2),)], [("pair", [("a", "i2"), ("b", "i2")])])
    wanted = np.dtype([("pair", [("a", "i4"), ("b", "i4")])])
    with h5fast.File(path) as f:
        assert f["x"].astype(wanted)[:].tolist() == [((1, 2),)]
        wanted["pair"].names = "b", "a"
        assert f["x"].astype(wanted)[:].tolist() == [((2, 1),)]


@pytest.mark.parametrize("shapes", [[(2,), (3,)], [(2,), (2,)], [(1, 2), (3,), (2,)]])
def test_sequences_of_nested_arrays(path, accelerate, shapes):
    stored = h5t.STD_I32LE
    for shape in reversed(shapes):
        stored = h5t.array_create(stored, shape)
    shape = (4, *(length for shape in shapes for length in shape))
    values = np.arange(np.prod(shape), dtype="<i4").reshape(shape)
    with h5py.File(path, "w") as f:
        write_memory(f, b"flat", stored, 4, values.tobytes())
        sequences = struct.pack("NPNP", 4, values.ctypes.data, 1, values.ctypes.data)
        write_memory(f, b"x", h5t.vlen_create(stored), 2, sequences)
    with h5fast.File(path, accelerate=accelerate) as f:
        for found in (f["flat"][:], f.attrs["flat"], f["x"][0], f["x"][:][0], f.attrs["x"][0]):
            assert_array_equal(found, values, strict=True)
        assert_array_equal(f["x"][1], values[:1], strict=True)


@pytest.mark.skipif(not hasattr(h5t, "COMPLEX_IEEE_F64LE"), reason="needs HDF5 2")
@pytest.mark.parametrize("flags", [0, 3, 5, 7])
def test_only_rectangular_complex_numbers_are_read(path, accelerate, flags):
    with h5py.File(path, "w") as f:
        h5d.create(f.id, b"x", h5t.COMPLEX_IEEE_F64LE, h5s.create_simple((2,)))
    replace_once(path, struct.pack("<BB2xI", 0x5B, 1, 16), struct.pack("<BB2xI", 0x5B, flags, 16))
    with pytest.raises(h5fast.Error, match="/x: "):
        h5fast.read(path, "x", accelerate=accelerate)
    with pytest.raises(h5fast.UnsupportedError, match="/x: .*polar"):
        h5fast.read(path, "x", trusted=False)


@pytest.mark.parametrize("in_record", [False, True])
def test_virtual_times_of_another_unit_are_refused(path, accelerate, in_record):
    def times(unit):
        dtype = h5py.opaque_dtype(f"m8[{unit}]")
        return np.dtype([("wait", dtype)]) if in_record else dtype

    with h5py.File(path, "w") as f:
        f["source"] = np.ones(3, times("h"))
        for unit in "hm":
            write_virtual(f, unit, f["source"], times(unit))
    with h5fast.File(path, accelerate=accelerate) as f:
        assert_array_equal(f["h"][:], np.ones(3, times("h")), strict=True)
        with pytest.raises(h5fast.UnsupportedError, match="/source: .*convert"):
            f["m"][:]


@pytest.mark.parametrize("width", [2, 4])
def test_references_with_narrow_addresses(path, accelerate, width):
    if not accelerate and configuration()["hdf5"] < (1, 12):
        pytest.skip("this libhdf5 refuses them")
    record = np.dtype(
        [("to", h5py.ref_dtype), ("tail", "<i4"), ("part", h5py.regionref_dtype), ("end", "<i4")]
    )
    with structures.create(path, "earliest", sizes=(width, 4)) as f:
        target = f.create_dataset("target", data=np.arange(5))
        rows = [
            (target.ref, -1, target.regionref[1:3], -1),
            (h5py.Reference(), -1, h5py.RegionReference(), -1),
        ]
        f["rows"] = f.attrs["rows"] = np.array(rows, record)
        plain = f.create_dataset("plain", (3,), h5py.ref_dtype)
        for number, to in enumerate([target, f, plain]):  # libhdf5 garbles several at once
            plain[number] = to.ref
    with h5fast.File(path, accelerate=accelerate) as f:
        assert [f[to].name for to in f["plain"][:]] == ["/target", "/", "/plain"]
        for rows in f["rows"][:], f.attrs["rows"]:
            assert f[rows["to"][0]].name == "/target"
            assert f["target"][rows["part"][0]].tolist() == [1, 2]
            assert not rows["to"][1] and not rows["part"][1]


# ---- Bytes that the file does not supply ----

UNSUPPLIED = """
import sys, numpy as np, h5fast

def check(what, values):
    values = np.asarray(values).reshape(-1)
    raw = np.frombuffer(values.data if values.flags.c_contiguous else values.tobytes(), "u1")
    assert raw.any() and set(raw.tolist()) <= {0, 1}, (what, raw[:64])

for accelerate in True, False:
    f = h5fast.File(sys.argv[1], accelerate=accelerate)
    for name, x in f["records"].items():
        rows = np.arange(len(x))
        for key in (), np.s_[::-1], np.s_[::2], rows[::2], rows[::99], rows % 3 > 0, 5:
            check((accelerate, name, key), x[key])
        check((accelerate, name, "read"), h5fast.read(f, x.name))
        check((accelerate, name, "batch"), h5fast.read_batch([(x, 1), (x, 7)]))
        check((accelerate, name, "fields"), x.fields(["b", "a"])[:])
        wider = np.dtype([("a", "u1"), ("b", "<i8")], align=True)
        check((accelerate, name, "astype"), x.astype(wider)[:])
    check((accelerate, "sequence"), f["ragged"][0])
    for name in f.attrs:
        check((accelerate, name), f.attrs[name])
"""


def test_gaps_and_absent_fields_are_zeros(path):
    """Every value is 1, and malloc is told to fill new memory with another byte."""
    padded = np.dtype([("a", "u1"), ("b", "<i4")], align=True)
    ones = np.zeros(400, padded)
    ones["a"] = ones["b"] = 1
    narrow, widened = h5t.STD_I32LE.copy(), h5t.create(h5t.COMPOUND, 12)
    narrow.set_precision(20)
    widened.insert(b"a", 0, h5t.STD_U8LE)
    widened.insert(b"b", 4, narrow)
    with h5py.File(path, "w") as f:
        records = f.create_group("records")
        records["plain"] = f.attrs["plain"] = ones
        records.create_dataset("sparse", (400,), padded, chunks=(50,), shuffle=True)[:90] = ones[
            :90
        ]
        h5d.create(records.id, b"widened", widened, h5s.create_simple((400,))).write(
            h5s.ALL, h5s.ALL, ones
        )
        h5a.create(f.id, b"widened", widened, h5s.create_simple((400,))).write(ones)
        wider = np.dtype([("absent", "<f8"), ("b", "<i8"), ("a", "u1")], align=True)
        write_virtual(records, "virtual", records["plain"], wider)
        sequence = struct.pack("NP", len(ones), ones.ctypes.data)
        write_memory(
            f.create_group("scratch"), b"x", h5t.vlen_create(h5t.py_create(padded)), 1, sequence
        )
        f["ragged"] = f["scratch/x"]
    run_python(UNSUPPLIED, path, MALLOC_PERTURB_="90")


# ---- Types that cannot be read ----


def write_unreadable_type(path, flaw, with_user):
    stored = h5t.create(h5t.OPAQUE, 11)
    for _ in range(80 * (flaw == "too deep")):
        stored = h5t.array_create(stored, (1,))
    with h5py.File(path, "w") as f:
        stored.commit(f.id, b"odd")
        f["odd"].attrs["note"] = 7
        f["weights"] = [1.5]
        if with_user:
            h5d.create(f.id, b"user", stored, h5s.create_simple((1,)))
            f["user again"] = f["user"]
    if flaw == "no version":
        image = path.read_bytes()
        at = image.index(struct.pack("<II", 0x15, 11))
        path.write_bytes(image[:at] + b"\5" + image[at + 1 :])


@pytest.mark.parametrize("flaw", ["too deep", "no version"])
@pytest.mark.parametrize("options", [{}, {"trusted": False}, {"accelerate": False}], ids=str)
class TestAnUnreadableNamedType:
    def test_fails_only_when_it_is_asked_for(self, path, flaw, options):
        write_unreadable_type(path, flaw, with_user=False)
        assert list(h5fast.load(path, **options)) == ["weights"]
        with h5fast.File(path, **options) as f:
            assert [name for name, _ in visited(f.visititems)] == ["odd", "weights"]
            assert [type(item).__name__ for item in f.values()] == ["Datatype", "Dataset"]
            assert "weights" in str(h5fast.tree(f)) and "unreadable" in repr(f["odd"])
            if not options:
                assert f["odd"].attrs["note"] == 7
            with pytest.raises((h5fast.FormatError, h5fast.UnsupportedError), match="/odd: "):
                _ = f["odd"].dtype

    def test_fails_its_datasets_but_not_their_names(self, path, flaw, options):
        write_unreadable_type(path, flaw, with_user=True)
        with Pair(path, **options) as pair:
            pair.agree("visited(f.visit), visited(f.visit_links)")
            with pytest.raises((h5fast.FormatError, h5fast.UnsupportedError), match="/user: "):
                h5fast.load(pair.ours)
