"""Writes the fuzzers' first inputs: python seeds.py FOLDER."""

import io
import math
import random
import struct
import sys
import zipfile
from pathlib import Path
from unittest import mock

import h5py
import hdf5plugin
import numpy as np

sys.path.append(str(Path(__file__).parents[1]))
from format import specimens

# As in fuzz_decode.c.
FILTER_IDS = [1, 2, 3, 32000, 32001, 32004, 32015, 4, 5, 6, 307, 32008]

STORAGE = [
    {"compression": "gzip"},
    {"compression": "lzf"},
    {"compression": "szip"},
    hdf5plugin.Bitshuffle(),
    hdf5plugin.Zstd(),
    hdf5plugin.LZ4(),
    hdf5plugin.LZ4(nbytes=256),
    *(
        hdf5plugin.Blosc(cname=codec, shuffle=shuffle)
        for codec in ("blosclz", "lz4", "zlib", "zstd")
        for shuffle in range(3)
    ),
    {},
]


def first_chunk(data):
    mask, stored = data.id.read_direct_chunk((0,) * data.ndim)
    plist, item_size = data.id.get_create_plist(), data.id.get_type().get_size()
    header = bytes([plist.get_nfilters()])
    for number, _, values, _ in map(plist.get_filter, range(plist.get_nfilters())):
        header += struct.pack(f"<BB{len(values)}I", FILTER_IDS.index(number), len(values), *values)
    size = math.prod(data.chunks) * item_size
    return header + struct.pack("<BBHB", mask, item_size.bit_length() - 1, size - 1, 0) + stored


def chunks():
    for storage in STORAGE:
        for extras in ({}, {"shuffle": True}, {"shuffle": True, "fletcher32": True}):
            for dtype in ("i2", "f8"):
                values = (np.arange(400) // 3 % 50).astype(dtype)
                with h5py.File(io.BytesIO(), "w") as f:
                    options = {"chunks": (400,), **storage, **extras}
                    yield first_chunk(f.create_dataset("x", data=values, **options))
    for image in specimens.filter_images():
        with h5py.File(io.BytesIO(image)) as f:
            yield first_chunk(f["x"])


def archive(members, method):
    image = io.BytesIO()
    with zipfile.ZipFile(image, "w", method) as z:
        z.comment = b"comment"
        for name, content in members.items():
            z.writestr(zipfile.ZipInfo(name), content, method)
    return image.getvalue()


def files():
    for libver in ("earliest", "v108", "latest"):
        for user_block in (1024, None):
            image = io.BytesIO()
            h5py.File(image, "w", libver=libver, userblock_size=user_block).close()
            hdf5 = image.getvalue()
            yield hdf5
        yield bytes(512) + hdf5
        for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            yield archive({"config.json": b"{}", "model.weights.h5": hdf5}, method)
            yield archive({"a/": b"", "a/x.hdf5": hdf5, "a/y.npy": b""}, method)
            with mock.patch("zipfile.ZIP64_LIMIT", 1):
                yield archive({"config.json": b"{}", "model.weights.h5": hdf5}, method)
    yield from (b"version https://git-lfs", b" <!DOCTYPE html>", b'\2\0\0\0\0\0\0\0{"a": 1}')


def selections():
    """fuzz_select reads its input as a list of choices, so any bytes are a valid case."""
    rng = random.Random(0)
    for i in range(300):
        yield (b"\0\xff" if i % 30 == 0 else b"") + rng.randbytes(400)


def datatypes():
    record = [("id", ">u2"), ("name", h5py.string_dtype()), ("box", "f2", (2, 3)), ("ok", "?")]
    for dtype in ["i8", "c8", "S5", "V3", record, h5py.vlen_dtype("g"), h5py.regionref_dtype]:
        yield h5py.h5t.py_create(np.dtype(dtype), logical=True).encode()[2:]


def main(root):
    targets = {
        "datatype": datatypes,
        "decode": chunks,
        "file": specimens.images,
        "probe": files,
        "select": selections,
    }
    for name, seeds in targets.items():
        folder = root / name
        folder.mkdir(parents=True, exist_ok=True)
        for i, seed in enumerate(seeds()):
            (folder / f"seed-{i}").write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
