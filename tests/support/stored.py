"""Writes datasets in every way that HDF5 can store numbers."""

import ctypes
import dataclasses

import h5py
import hdf5plugin
import numpy as np
from h5py import h5d, h5p, h5s, h5t

FILTERS = {
    "shuffle": lambda plist: plist.set_shuffle(),
    "gzip": lambda plist: plist.set_deflate(1),
    "fletcher32": lambda plist: plist.set_fletcher32(),
    "lzf": lambda plist: plist.set_filter(h5py.h5z.FILTER_LZF, h5py.h5z.FLAG_OPTIONAL),
    "lz4": lambda plist: _set_plugin(plist, hdf5plugin.LZ4()),
    "zstd": lambda plist: _set_plugin(plist, hdf5plugin.Zstd()),
    "blosc": lambda plist: _set_plugin(plist, hdf5plugin.Blosc()),
}


def _set_plugin(plist, plugin):
    plist.set_filter(plugin.filter_id, h5py.h5z.FLAG_OPTIONAL, plugin.filter_options)


def _leave_edge_chunks_unfiltered(plist):
    """h5py has no call for this, so ask its own libhdf5."""
    set_options = ctypes.CDLL(h5py.defs.__file__).H5Pset_chunk_opts
    assert set_options(ctypes.c_int64(plist.id), ctypes.c_uint(2)) >= 0


@dataclasses.dataclass
class Storage:
    chunks: tuple | None = None
    filters: tuple = ()
    unlimited: tuple = ()  # axes
    libver: str = "earliest"
    userblock: int = 0
    compact: bool = False
    raw_edges: bool = False
    fill: int | None = None
    written: tuple | None = ()  # the index that is written, or None for nothing

    def write(self, path, data):
        """Write `data` as "x", and return what reading it should give."""
        plist = h5p.create(h5p.DATASET_CREATE)
        if self.compact:
            plist.set_layout(h5d.COMPACT)
        if self.chunks:
            plist.set_chunk(self.chunks)
        for name in self.filters:
            FILTERS[name](plist)
        if self.raw_edges:
            _leave_edge_chunks_unfiltered(plist)
        if self.fill is not None:
            plist.set_fill_value(np.array(self.fill, data.dtype))
        limits = tuple(
            h5s.UNLIMITED if axis in self.unlimited else length
            for axis, length in enumerate(data.shape)
        )
        expected = np.full(data.shape, self.fill or 0, data.dtype)
        libver = (self.libver, "v110")
        with h5py.File(path, "w", libver=libver, userblock_size=self.userblock) as file:
            space = h5s.create_simple(data.shape, limits)
            stored_type = h5t.py_create(data.dtype, logical=True)
            dataset = h5py.Dataset(h5d.create(file.id, b"x", stored_type, space, plist))
            if self.written is not None and data.size:
                dataset[self.written] = expected[self.written] = data[self.written]
        return expected


def write(path, **datasets):
    """Write arrays, or dicts of create_dataset's arguments. `__` in a name stands for `/`."""
    with h5py.File(path, "w") as file:
        for name, value in datasets.items():
            arguments = value if isinstance(value, dict) else {"data": value}
            file.create_dataset(name.replace("__", "/"), **arguments)
    return path
