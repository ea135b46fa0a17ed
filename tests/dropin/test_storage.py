"""Every kind of storage, its properties, and dimension scales."""

import h5py
import numpy as np
import pytest

import h5fast
from support.oracle import Pair

NUMBERS = (np.arange(40 * 30) % 251).reshape(40, 30).astype("i4")
RECORDS = np.rec.fromarrays([NUMBERS, NUMBERS / 4]).view(np.ndarray)
PROPERTIES = (
    "d.chunks, d.maxshape, d.compression, d.compression_opts, d.shuffle, d.fletcher32, "
    "d.scaleoffset, d.filter_ids, d.filter_names, d._filters, d.external, d.is_virtual, "
    "d.fillvalue, d.id.get_storage_size(), d.id.get_offset()"
)


def properties(setter, *arguments):
    made = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    getattr(made, setter)(*arguments)
    return {"dcpl": made}


def plugin(name):
    return dict(getattr(pytest.importorskip("hdf5plugin"), name)())


STORAGES = {
    "contiguous": lambda folder: {},
    "compact": lambda folder: properties("set_layout", h5py.h5d.COMPACT),
    "growing": lambda folder: {"chunks": (7, 8), "maxshape": (50, None)},
    "gzip": lambda folder: {"compression": 7, "shuffle": True, "fletcher32": True},
    "lzf": lambda folder: {"compression": "lzf"},
    "external": lambda folder: {
        "external": [
            (str(folder / "a.raw"), 8, 2400),
            (str(folder / "b.raw"), 0, h5py.h5f.UNLIMITED),
        ]
    },
    **{
        name: lambda folder, name=name: plugin(name)
        for name in ("Blosc", "Blosc2", "Bitshuffle", "BZip2", "LZ4", "Zstd")
    },
}


def check(path, name="x"):
    for accelerate in (True, False):
        with Pair(path, accelerate=accelerate, external="any") as pair:
            pair.run(f"d = f[{name!r}]")
            pair.agree("d[()], d[3:30:4, 5], d[[1, 20]], np.asarray(d)")
            pair.agree(PROPERTIES)


@pytest.mark.parametrize("data", [NUMBERS, RECORDS], ids=["numbers", "records"])
@pytest.mark.parametrize("storage", STORAGES)
def test_storage(tmp_path, storage, data):
    with h5py.File(tmp_path / "f.h5", "w") as f:
        f.create_dataset("x", data=data, **STORAGES[storage](tmp_path))
    check(tmp_path / "f.h5")


@pytest.mark.parametrize(("data", "kept"), [(NUMBERS, 0), (NUMBERS / 7, 2)])
def test_scale_offset(tmp_path, data, kept):
    with h5py.File(tmp_path / "f.h5", "w") as f:
        f.create_dataset("x", data=data, scaleoffset=kept)
    check(tmp_path / "f.h5")


@pytest.mark.parametrize("coding", [("ec", 16), ("nn", 8)])
def test_szip(tmp_path, coding):
    with h5py.File(tmp_path / "f.h5", "w") as f:
        f.create_dataset("x", data=NUMBERS, compression="szip", compression_opts=coding)
    check(tmp_path / "f.h5")


def test_n_bit(tmp_path):
    narrow = h5py.h5t.STD_I32LE.copy()
    narrow.set_precision(19)
    narrow.set_offset(3)
    creation = properties("set_chunk", (16, 16))["dcpl"]
    creation.set_filter(h5py.h5z.FILTER_NBIT)
    with h5py.File(tmp_path / "f.h5", "w") as f:
        h5py.h5d.create(f.id, b"x", narrow, h5py.h5s.create_simple(NUMBERS.shape), creation)
        f["x"][...] = NUMBERS - 100
    check(tmp_path / "f.h5")


@pytest.mark.parametrize("data", [NUMBERS, RECORDS], ids=["numbers", "records"])
def test_virtual(tmp_path, data):
    layout = h5py.VirtualLayout((45, 30), data.dtype)
    for part in range(2):
        with h5py.File(tmp_path / f"part{part}.h5", "w") as f:
            f.create_dataset("rows", data=data[part::2], compression="gzip")
        layout[part:40:2] = h5py.VirtualSource(f"part{part}.h5", "rows", (20, 30))
    with h5py.File(tmp_path / "f.h5", "w") as f:
        f.create_virtual_dataset("x", layout)
    check(tmp_path / "f.h5")
    with Pair(tmp_path / "f.h5") as pair:
        pair.agree(
            "[(s.file_name, s.dset_name, s.vspace.get_select_bounds(), s.vspace.shape,"
            " s.vspace.get_select_npoints()) for s in f['x'].virtual_sources()]"
        )
    (tmp_path / "part1.h5").unlink()
    with (
        h5fast.File(tmp_path / "f.h5") as f,
        pytest.raises(h5fast.ExternalDataError, match="part1"),
    ):
        f["x"][()]


@pytest.mark.parametrize("dtype", [h5py.string_dtype(), "S2", "i2"])
def test_a_virtual_shape_that_follows_its_source(tmp_path, dtype):
    with h5py.File(tmp_path / "source.h5", "w") as f:
        f.create_dataset("x", data=np.array([b"1", b"23", b"4"]).astype(dtype), maxshape=(None,))
    layout = h5py.VirtualLayout((1,), dtype, maxshape=(None,))
    source = h5py.VirtualSource("source.h5", "x", (1,), maxshape=(None,))
    layout[: h5py.UNLIMITED] = source[: h5py.UNLIMITED]
    with h5py.File(tmp_path / "f.h5", "w") as f:
        f.create_virtual_dataset("x", layout)
    with Pair(tmp_path / "f.h5") as pair:
        pair.agree("f['x'].shape, f['x'].maxshape, f['x'][:], f['x'][[0, 2]]")


def test_raw_storage_is_reported_even_where_it_is_refused(tmp_path):
    with h5py.File(tmp_path / "f.h5", "w") as f:
        f.create_dataset("x", data=RECORDS, **STORAGES["external"](tmp_path))
    with h5fast.File(tmp_path / "f.h5") as f:
        assert f["x"].external[0] == (str(tmp_path / "a.raw"), 8, 2400)
        with pytest.raises(h5fast.ExternalDataError):
            f["x"][0]


def test_a_damaged_chunk_of_strings_is_an_error(tmp_path, capfd):
    with h5py.File(tmp_path / "f.h5", "w") as f:
        x = f.create_dataset("x", (8,), "S4", chunks=(4,), compression="gzip")
        x.id.write_direct_chunk((4,), b"not deflate")
    with h5fast.File(tmp_path / "f.h5") as f:
        assert f["x"][0] == b""
        with pytest.raises(h5fast.FormatError, match="f.h5: /x"):
            f["x"][()]
    assert capfd.readouterr().err == ""


def test_iter_chunks(tmp_path):
    with h5py.File(tmp_path / "f.h5", "w") as f:
        f.create_dataset("x", (5, 7), "i1", chunks=(2, 3))
        f.create_dataset("long", (2**50, 2), "i1", chunks=(1, 1))
        f["plain"] = [1]
    with Pair(tmp_path / "f.h5") as pair:
        pair.agree("list(f['x'].iter_chunks()), list(f['x'].iter_chunks(np.s_[1:4, 5]))")
        pair.agree("next(f['long'].iter_chunks())")
        pair.both_raise("f['x'].iter_chunks(np.s_[1:4])", ValueError)
        pair.both_raise("f['x'].iter_chunks(np.s_[1:6, :])", ValueError)
        pair.both_raise("f['plain'].iter_chunks()", TypeError)
        pair.both_raise("f['plain'].virtual_sources()", RuntimeError)


def test_dimension_scales(tmp_path):
    with h5py.File(tmp_path / "f.h5", "w") as f:
        f["x"], f["time"], f["step"] = np.zeros((2, 3)), [0.0, 0.5], [0, 1]
        f["time"].make_scale("seconds")
        f["step"].make_scale()
        f["x"].dims[0].label = "é"
        f["x"].dims[0].attach_scale(f["time"])
        f["x"].dims[0].attach_scale(f["step"])
        f["step"].attrs["DIMENSION_LIST"] = [1]
    with Pair(tmp_path / "f.h5") as pair:
        pair.run("dims = f['x'].dims")
        pair.agree("len(dims), [(a.label, len(a), list(a), a.values(), a.items()) for a in dims]")
        pair.agree("dims[0][0][:], dims[0][-1], dims[0]['seconds'], dims[0] == dims[0]")
        pair.agree("[d.is_scale for d in f.values()], f['time'].attrs['REFERENCE_LIST']")
        pair.both_raise("dims[2]", IndexError)
        pair.both_raise("dims[0][2]", IndexError)
        pair.both_raise("dims[1][0]", RuntimeError)
        pair.both_raise("dims[0]['hours']", KeyError)
        with pytest.raises(h5fast.FormatError, match="DIMENSION_LIST"):
            pair.ours["step"].dims[0].keys()
