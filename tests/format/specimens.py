"""Small files that between them have every structure of the format, for damaging and fuzzing.

Their B-trees are as narrow as libhdf5 allows, so that a few kilobytes reach several levels.
"""

import functools
import tempfile
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
from h5py import h5d, h5p, h5s, h5t

from format import structures
from support.filters import create_nbit, narrowed, record_of, short_float

GRID = np.arange(120, dtype="i2").reshape(12, 10)


def weights(f):
    for layer, dtype in enumerate(["f2", "f4", ">f8", "i2"]):
        f[f"layers/{layer}/kernel"] = np.arange(12, dtype=dtype)
        f[f"layers/{layer}"].attrs["name"] = f"dense_{layer}"
    f["bfloat16"] = np.zeros(4, "V2")
    f["bfloat16"].attrs["dtype"] = "bfloat16"
    f["alias"] = h5py.SoftLink("/layers/1")
    f["elsewhere"] = h5py.ExternalLink("other.h5", "/x")


def names(f):
    target = f.create_dataset("target", data=[1], track_order=True)
    group = f.create_group("ordered", track_order=True)
    for number in range(50):
        f[f"n{number}"] = group[f"m{number}"] = target
    for number in range(30):
        target.attrs[f"a{number}"] = np.int8(number)
    target.attrs["huge"] = np.arange(4200, dtype="u1")


def storing(dtype="i2", **storage):
    return lambda f, name: f.create_dataset(
        name, data=GRID // 4, dtype=dtype, chunks=(8, 10), **storage
    )


def packing(type_id):
    return lambda f, name: create_nbit(f, name, type_id, GRID.shape, (8, 10)).write_direct(
        GRID // 4
    )


# Each writes GRID // 4 behind filters that are built in.
FILTERS = {
    "gzip": storing(compression="gzip", shuffle=True),
    "lzf": storing("i8", compression="lzf", fletcher32=True),
    "zstd": storing(**hdf5plugin.Zstd()),
    "lz4": storing(**hdf5plugin.LZ4()),
    "blosc": storing("i8", **hdf5plugin.Blosc()),
    "bzip2": storing(**hdf5plugin.BZip2()),
    "szip": storing(compression="szip"),
    "szip planes": storing(">f4", compression="szip", compression_opts=("ec", 4)),
    "scaled": storing(scaleoffset=0),
    "scaled floats": storing(">f8", scaleoffset=2, fillvalue=3),
    "nbit": packing(narrowed(GRID.dtype, 11, 2)),
    **{
        f"bitshuffle {compressor}": storing(**hdf5plugin.Bitshuffle(32, compressor))
        for compressor in ("none", "lz4", "zstd")
    },
}


def filters(f):
    for name, write in FILTERS.items():
        write(f, name)


def packed_records(f):
    number = narrowed(GRID.dtype, 11, 2)
    record = record_of(number, h5t.array_create(number, (2,)), h5t.py_create(np.dtype("S2")))
    stored = GRID[:8]
    create_nbit(f, "x", record, (20,), (12,)).id.write(h5s.ALL, h5s.ALL, stored, record)


def packed_floats(f):
    """Only libhdf5 reads these, so damage to them gets as far as the checks before it."""
    packing(short_float())(f, "x")


def chunk_indexes(f):
    for name, max_shape in {
        "fixed": (14, 10),
        "extensible": (12, None),
        "tree": (None,) * 2,
    }.items():
        f.create_dataset(name, data=GRID, chunks=(1, 3), maxshape=max_shape)
        options = {"chunks": (3, 3), "maxshape": max_shape, "fillvalue": 2, "fletcher32": True}
        f.create_dataset(f"sparse {name}", (9, 9), "f4", **options)[4, 4] = 1
    early = h5p.create(h5p.DATASET_CREATE)
    early.set_chunk((2,))
    early.set_alloc_time(h5d.ALLOC_TIME_EARLY)
    h5d.create(f.id, b"implicit", h5t.STD_U8LE, h5s.create_simple((5,)), early)


def long_arrays(f):
    f.create_dataset("paged", (1100,), "u1", chunks=(1,))[1090] = 1
    f.create_dataset("deep", (600,), "u1", chunks=(1,), maxshape=(None,))[[3, 30, 590]] = 1


def types(f):
    text, ragged = h5py.string_dtype(), h5py.vlen_dtype("i2")
    record = np.dtype([("a", "i4"), ("b", "f4", 2), ("c", "S3"), ("d", "?")])
    f["type"] = record
    f.create_dataset("records", data=np.ones(3, record), dtype=f["type"], compression="gzip")
    f["words"], f["flags"], f["complex"] = ["one", "two"], [True, False], [1j]
    f.create_dataset("ragged", (2,), ragged)[0] = [1, 2, 3]
    nested = np.array(
        [("x", np.arange(2, dtype="i2"), 1)], [("t", text), ("r", ragged), ("n", "u1")]
    )
    f["nested"] = f.attrs["nested"] = nested
    f.create_dataset("unwritten", (2,), text, fillvalue="none")
    f.attrs.update(enum=np.array(7, h5py.enum_dtype({"on": 7})), null=h5py.Empty("f4"))
    compact = h5p.create(h5p.DATASET_CREATE)
    compact.set_layout(h5d.COMPACT)
    h5d.create(f.id, b"compact", h5t.STD_U8LE, h5s.create_simple((5,)), compact)


def mappings(f):
    f["source"], f["words"] = np.arange(8), ["a", "b"]
    layout = h5py.VirtualLayout((3, 8), "i4")
    layout[0, ::2] = h5py.VirtualSource(f["source"])[4:]
    layout[1:, [0, 1, 5]] = h5py.VirtualSource(f["source"])[:6]
    f.create_virtual_dataset("virtual", layout, fillvalue=-1)
    for name in "virtual", "words":
        outer = h5py.VirtualLayout(f[name].shape, f[name].dtype)
        outer[...] = h5py.VirtualSource(f[name])
        f.create_virtual_dataset(f"view of {name}", outer)
    creation, space = h5p.create(h5p.DATASET_CREATE), h5s.create_simple((0,), (h5s.UNLIMITED,))
    space.select_hyperslab((0,), (h5s.UNLIMITED,), (9,), (8,))
    creation.set_virtual(space, b".", b"part %b", h5s.create_simple((8,)))
    h5d.create(f.id, b"unlimited", h5t.STD_I64LE, space, creation)
    f["part 0"] = f["part 1"] = f["source"]


WRITERS = [weights, names, filters, chunk_indexes, long_arrays, types, mappings]
WRITERS.append(structures.write_references)


def image(write, libver, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "specimen.h5")
        with structures.create(path, libver, narrow_trees=True, **options) as f:
            write(f)
        return path.read_bytes()


def images(libvers=("earliest", "latest")):
    for libver in libvers:
        yield from (image(write, libver) for write in WRITERS)
        yield image(types, libver, shared_messages=True)
        yield image(weights, libver, sizes=(4, 4), user_block=512)


def filter_images():
    """A file for each filter, in which most damage falls on its parameters or its chunks."""
    writers = [functools.partial(write, name="x") for write in FILTERS.values()]
    return [image(write, "earliest") for write in (*writers, packed_records, packed_floats)]
