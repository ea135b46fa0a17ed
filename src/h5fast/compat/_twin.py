"""Our own open of a file that h5py has open, and which of its datasets we may read for h5py.

Everything here is called under h5py's lock, so h5py cannot close the file meanwhile.
"""

from __future__ import annotations

import contextlib
import sys
import weakref
from typing import IO, Any, NamedTuple

import numpy as np
from h5py import h5d, h5f, h5fd, h5i, h5t, h5z

from .. import Dataset, Error, File, Reference

_MOST_COUNTERPARTS = 4096  # kept for one file

#: What asking h5py about a closed or damaged file raises. Its own call will then say what is wrong.
H5PY_ERRORS = (KeyError, OSError, RuntimeError, TypeError, ValueError)

#: The identifiers of the files that h5py opened under the patch, by their number.
file_ids: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
#: The file objects behind some of those, by the same number.
streams: weakref.WeakValueDictionary[int, IO[bytes]] = weakref.WeakValueDictionary()
#: By libhdf5's serial number for the open file. Only h5py's objects keep them alive.
twins: weakref.WeakValueDictionary[object, Twin] = weakref.WeakValueDictionary()

_enabled = False


class Counterpart(NamedTuple):
    """Our dataset for one of h5py's. The two give the same bytes."""

    dataset: Dataset
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    is_simple: bool  # integers or floats, for which h5py has a reader of their own
    filters: tuple[int, ...]
    leaves_gaps: bool  # libhdf5 does not touch the destination where a chunk was never written
    stream: IO[bytes] | None  # h5py reads through this, so it must fail once that is closed


class Twin:
    """``file`` is None if the file is not one that we may read, or no longer."""

    def __init__(self, file: File | None = None, stream: IO[bytes] | None = None) -> None:
        self.file, self._stream = file, stream
        self._counterparts: dict[int, Counterpart | None] = {}
        self._served: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def counterpart(self, dataset: Any, address: int) -> Counterpart | None:
        """None if h5py must read this dataset itself."""
        if self.file is None:
            return None
        dataset_id = dataset.id
        if address not in self._counterparts:
            if len(self._counterparts) >= _MOST_COUNTERPARTS:
                self._counterparts.clear()
            self._counterparts[address] = _match(self.file, self._stream, dataset_id, address)
        found = self._counterparts[address]
        # Both can change while a file is open. Where h5py lacks a filter, it must raise.
        if found and found.dtype == dataset_id.dtype and all(map(h5z.filter_avail, found.filters)):
            self._served[id(dataset)] = dataset
            return found
        return None

    def close(self) -> None:
        file, self.file = self.file, None
        self._counterparts.clear()
        if file is not None:
            file.close()
        for dataset in list(self._served.values()):
            _fill_caches(dataset)
        self._served.clear()


def set_enabled(enabled: bool) -> None:
    global _enabled
    _enabled = enabled
    if not enabled:
        for serial in list(twins):
            close_twin(serial)


def twin_of(dataset_id: Any, serial: object) -> Twin:
    if not _enabled:
        return Twin()
    twin = twins.get(serial)
    if twin is None:
        file_id = h5i.get_file_id(dataset_id)  # past an external link, the other file's
        # The numbers differ for a file that is mounted in another.
        twin = twins[serial] = _open(file_id) if file_id.fileno == serial else Twin()
        if (owner := file_ids.get(file_id.id)) is not None:
            # In f["x"][i] each Dataset is gone at once, so let the File hold the twin as well.
            weakref.finalize(owner, id, twin)
    return twin


def close_twin(serial: object) -> None:
    if twin := twins.pop(serial, None):
        twin.close()


def _fill_caches(dataset: Any) -> None:
    """Have h5py remember what its own reads would have. That decides how a Dataset behaves once
    its file is closed: whether ``shape`` still answers, and which exception a read raises."""
    with contextlib.suppress(*H5PY_ERRORS):
        _ = dataset.size, dataset._selector, dataset._fast_read_ok and dataset._fast_reader


def _open(file_id: Any) -> Twin:
    # The intent includes SWMR, and is shared by all of this process's opens of the file.
    if file_id.get_intent() != h5f.ACC_RDONLY:
        return Twin()
    if (stream := streams.get(file_id.id)) is not None:
        descriptor = stream.fileno()
    elif file_id.get_access_plist().get_driver() == h5fd.SEC2:
        descriptor = file_id.get_vfd_handle()
    else:
        return Twin()
    # The file's name may lead elsewhere by now, and a duplicate of the descriptor would share
    # h5py's lock and keep writers out. This is the same file, opened afresh.
    path = f"/proc/self/fd/{descriptor}"
    try:
        # Untrusted, it never calls libhdf5, which may be the very copy that h5py is calling in
        # another thread, under a different lock.
        file = File(path, external="none", locking=False, trusted=False)
    except (Error, OSError):
        return Twin()
    file._file.give_way()
    return Twin(file, stream)


def _is_all_value(dtype: np.dtype[Any]) -> bool:
    """Whether we keep every stored byte, as h5py does. It passes on padding, and truth values
    other than 0 and 1. And it refuses some files' variable-length data, which we can read."""
    if dtype.names is not None:
        fields = [dtype[name] for name in dtype.names]
        is_packed = sum(field.itemsize for field in fields) == dtype.itemsize
        return is_packed and all(_is_all_value(field.base) for field in fields)
    return dtype.kind in "iufcS" and dtype.char not in "gG"


def _match(
    file: File, stream: IO[bytes] | None, dataset_id: Any, address: int
) -> Counterpart | None:
    dtype, shape = dataset_id.dtype, dataset_id.shape
    if not shape or dtype.subdtype or not _is_all_value(dtype):
        return None
    # If the type that h5py asks for is the stored one, libhdf5 only copies.
    if dataset_id.get_type() != h5t.py_create(dtype, logical=True):
        return None
    try:
        ours = file[Reference(address.to_bytes(8, sys.byteorder))]
        if not (isinstance(ours, Dataset) and ours.explain().fast):
            return None
        if (ours.shape, ours.dtype) != (shape, dtype):
            return None
    except Error:
        return None
    is_simple = dtype.kind in "iuf" and not dtype.metadata
    if ours._node.storage == "contiguous":
        return Counterpart(ours, dtype, shape, is_simple, (), leaves_gaps=False, stream=stream)
    # A virtual dataset stays with h5py, which finds its sources by rules of its own, and sees what
    # this process has written to them and not yet flushed.
    if ours._node.storage != "chunked":
        return None
    creation = dataset_id.get_create_plist()
    if creation.fill_value_defined() == h5d.FILL_VALUE_UNDEFINED:
        return None
    filters = tuple(creation.get_filter(index)[0] for index in range(creation.get_nfilters()))
    leaves_gaps = creation.get_fill_time() == h5d.FILL_TIME_NEVER
    return Counterpart(ours, dtype, shape, is_simple, filters, leaves_gaps, stream)
