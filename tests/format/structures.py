"""Writers that make libhdf5 use each structure of the format, down to its deepest level.

Each takes a file that `create` has opened. They need only h5py, so they can seed a fuzzer too.
"""

import ctypes
import itertools

import h5py
import numpy as np
from h5py import h5d, h5f, h5p, h5s, h5t

LIBVERS = ["earliest", "v108", "v110", "latest"]
# Names whose lookup3 hashes are equal, so that a dense group must compare the names themselves.
COLLIDING_NAMES = ("n104308", "n159644")


def call_libhdf5(function, plist, *numbers):
    """Call a setter that h5py does not wrap, in h5py's own libhdf5."""
    assert getattr(ctypes.CDLL(h5p.__file__), function)(ctypes.c_int64(plist.id), *numbers) >= 0


def create(path, libver, *, sizes=(8, 8), user_block=0, shared_messages=False, narrow_trees=False):
    creation, access = h5p.create(h5p.FILE_CREATE), h5p.create(h5p.FILE_ACCESS)
    creation.set_sizes(*sizes)
    creation.set_userblock(user_block)
    if narrow_trees:
        call_libhdf5("H5Pset_sym_k", creation, 2, 2)
        call_libhdf5("H5Pset_istore_k", creation, 2)
    if shared_messages:
        every_type = sum(1 << number for number in (1, 3, 5, 11, 12))
        call_libhdf5("H5Pset_shared_mesg_nindexes", creation, 1)
        call_libhdf5("H5Pset_shared_mesg_index", creation, 0, every_type, 1)
    oldest = getattr(h5f, "LIBVER_" + libver.upper().replace("V108", "V18"))
    access.set_libver_bounds(oldest, h5f.LIBVER_LATEST)
    return h5py.File(h5f.create(str(path).encode(), h5f.ACC_TRUNC, creation, access))


def write_links(f, count=300):
    """An old group gains a level at about 150 links, and a dense one at 45, 1,100 and 25,000."""
    target = f.create_dataset("target", data=[1, 2])
    for track_order in (False, True):
        for size in (0, 3, 9, count):
            group = f.create_group(f"links {size} {track_order}", track_order=track_order)
            for number in np.random.default_rng(size).permutation(size):
                group[f"name {number} " + "é" * (number % 9)] = target
            if size:
                group["soft"] = h5py.SoftLink("/target")
                group["long" * 1500] = group  # a huge object, in a fractal heap
                for name in ("x", *COLLIDING_NAMES):
                    group[name] = target
                del group["x"]
    f.create_group("outside")["external"] = h5py.ExternalLink("other.h5", "/x")


def write_attributes(f, count=100):
    f["type"] = np.dtype([("a", "<i2"), ("b", ">f8")])
    for track_order in (False, True):
        for size in (0, 3, count):
            attrs = f.create_group(
                f"attributes {size} {track_order}", track_order=track_order
            ).attrs
            for number in np.random.default_rng(size).permutation(size):
                attrs[f"name {number}"] = np.arange(number % 7)
            attrs["huge"] = np.arange(2000.0)
            attrs["null"] = h5py.Empty("f4")
            attrs.create("committed", np.ones(2, f["type"].dtype), dtype=f["type"])
            for name in COLLIDING_NAMES:
                attrs[name] = name


def write_values(f):
    text, ragged = h5py.string_dtype(), h5py.vlen_dtype("<i2")
    record = np.dtype(
        [("id", "u1"), ("text", text), ("pair", text, 2), ("ragged", ragged), ("flag", "?")]
    )
    sequences = np.empty(4, ragged)
    sequences[:] = [np.arange(length, dtype="<i2") for length in (0, 1, 7, 12_000)]
    values = {
        "strings": np.array([f"{number}" * (number % 40) for number in range(300)], text),
        "sequences": sequences,
        "records": np.array(
            [(n, "é" * n, ("a", ""), sequences[n], n % 2) for n in range(3)], record
        ),
        "fixed": np.array([b"", b"a", b"abc"]),
        "enum": np.array([0, 7], h5py.enum_dtype({"off": 0, "on": 7}, ">i2")),
        "complex": np.array([1 + 2j]),
    }
    for name, value in values.items():
        f[name] = f.attrs[name] = value
    f["committed type"] = np.dtype(">u4")
    f.create_dataset("committed", data=[1, 2], dtype=f["committed type"])
    f.create_dataset("null", data=h5py.Empty("i1"))
    f.create_dataset("unwritten", (3,), "f4", fillvalue=2.5)
    f.create_dataset("unwritten strings", (3,), text, fillvalue="none")
    f.create_dataset("raw", (4,), "i2", external=[("a.bin", 3, 4), ("b.bin", 0, 4)])

    narrow, spaced, ended = h5t.STD_I16LE.copy(), h5t.C_S1.copy(), h5t.C_S1.copy()
    narrow.set_precision(12)
    narrow.set_offset(2)
    spaced.set_size(4)
    spaced.set_strpad(h5t.STR_SPACEPAD)
    ended.set_size(4)
    compact = h5p.create(h5p.DATASET_CREATE)
    compact.set_layout(h5d.COMPACT)
    for name, stored_type in {b"12 bits": narrow, b"spaces": spaced, b"terminated": ended}.items():
        dataset = h5d.create(f.id, name, stored_type, h5s.create_simple((2,)), compact)
        dataset.write(h5s.ALL, h5s.ALL, np.array([b"a\xff  ", b"b\0cd"]), stored_type)


def write_references(f):
    grid = f.create_dataset("grid", (6, 8), "u1")
    regions = [
        np.s_[...],
        np.s_[1:3, ::2],
        np.s_[[0, 1, 4], 2:5],
        np.eye(6, 8, dtype=bool),
        np.s_[0:0],
    ]
    f.create_dataset("objects", data=[grid.ref, f.ref, h5py.Reference()], dtype=h5py.ref_dtype)
    f.create_dataset(
        "regions", data=[grid.regionref[key] for key in regions], dtype=h5py.regionref_dtype
    )


def write_chunk_indexes(f):
    """Every index, with each axis fixed, growable and unlimited, and some chunks never written."""
    data = np.arange(5 * 7 * 6, dtype="i2").reshape(5, 7, 6)
    for compression in (None, "gzip"):
        for max_shape in itertools.product(*[(length, length + 5, None) for length in data.shape]):
            options = {
                "maxshape": max_shape,
                "chunks": (2, 2, 4),
                "compression": compression,
                "fillvalue": -1,
            }
            dataset = f.create_dataset(
                f"{max_shape} {compression}", data.shape, data.dtype, **options
            )
            dataset[:, 2:] = data[:, 2:]
        f.create_dataset(
            f"single {compression}", data=data, chunks=data.shape, compression=compression
        )
        f.create_dataset(
            f"unwritten {compression}", (9,), "f4", chunks=(2,), compression=compression
        )
    early = h5p.create(h5p.DATASET_CREATE)
    early.set_chunk((2, 2, 4))
    early.set_alloc_time(h5d.ALLOC_TIME_EARLY)
    for name, max_shape in {b"implicit": data.shape, b"implicit shrunk": (5, 11, 9)}.items():
        space = h5s.create_simple(data.shape, max_shape)
        h5d.create(f.id, name, h5t.STD_I16LE, space, early).write(h5s.ALL, h5s.ALL, data)


def write_many_chunks(f, count=150_000):
    """A fixed array is paged past 1,024 chunks, and an extensible one past 131,056."""
    spans = [
        (0, 4000),
        (count // 2, count // 2 + 10),
        (count - 12_000, count - 11_000),
        (count - 5, count),
    ]
    for compression in (None, "gzip"):
        for max_shape in ((count, 1), (None, 1), (None, None)):
            options = {"maxshape": max_shape, "chunks": (1, 1), "compression": compression}
            dataset = f.create_dataset(f"{max_shape} {compression}", (count, 1), "i4", **options)
            for start, stop in spans:
                dataset[start:stop, 0] = np.arange(start, stop)
    return spans


def write_mappings(f):
    """The newest encoding shares repeated names, and leaves out this file's own."""
    f["a long dataset name"] = np.arange(8)
    layout = h5py.VirtualLayout((7, 8), "i8")
    for row, file_name in enumerate([".", "a long file name.h5", ".", "a long file name.h5", "b"]):
        source = h5py.VirtualSource(file_name, "a long dataset name", (8,))
        layout[row, : 4 if row else 8] = source[::2] if row else source
    layout[5:, [0, 1, 5]] = source[:6]
    f.create_virtual_dataset("virtual", layout, fillvalue=-1)
    f.create_virtual_dataset("no mappings", h5py.VirtualLayout((2,), "i8"))

    creation, space = h5p.create(h5p.DATASET_CREATE), h5s.create_simple((0,), (h5s.UNLIMITED,))
    space.select_hyperslab((0,), (h5s.UNLIMITED,), (8,), (8,))
    creation.set_virtual(space, b"part %b.h5", b"x", h5s.create_simple((8,)))
    h5d.create(f.id, b"unlimited", h5t.STD_I64LE, space, creation)
