"""Datasets: arrays in a file."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._errors import DTypeError
from .._native._handles import DatasetHandle
from .._native._items import ItemReader, read_fill
from .._native._nodes import check_limit, list_mappings
from .._native._selection import Selection
from .._read.dataset import Explanation, explain_node, read_node, view_node
from .._read.items import own_reader
from .._types.dtypes import check_string_dtype
from .._types.items import bytes_needed, default_fill, detached
from . import indexing
from .base import HLObject
from .dims import DimensionManager, is_scale
from .identifiers import DatasetID, SpaceID
from .refusals import writer
from .storage import VDSmap, chunk_slices, compression_name, filter_settings
from .views import AsStrView, AsTypeView, FieldsView, check_array_request


class Dataset(HLObject, DatasetHandle):
    """An array in a file. Index it as in h5py, or call ``read`` to choose the buffer and type."""

    _kind = "dataset"

    def read(
        self,
        sel: Any = ...,
        *,
        out: Any = None,
        dtype: DTypeLike | None = None,
        shape: Sequence[int | None] | None = None,
        ndim: int | tuple[int, int] | None = None,
        reshape: bool = False,
        scale: ArrayLike | None = None,
        bias: ArrayLike | None = None,
        stored: DTypeLike | None = None,
        casting: Any = "same_kind",
    ) -> Any:
        """Read a selection, converting it on the way, into ``out`` or a new aligned array.

        Parameters
        ----------
        sel
            As in ``dataset[sel]``: integers, slices, ``...``, and one index array or mask. For
            records, also the names of fields.
        out
            An ndarray, writable buffer or torch tensor of the selection's shape. It is returned.
        dtype
            The type of the new array. The default is the stored one, in native byte order.
        shape, ndim
            What the selection's shape must be (``None`` matches any length), and its rank (an
            int, or an inclusive range).
        reshape
            Let ``out`` or ``shape`` be any shape with as many elements.
        scale, bias
            Give ``x * scale + bias``, as floats. Each is a number, or an array that broadcasts
            against the result and varies along one axis, the same for both.
        stored
            ``"bfloat16"``, to say that a 2-byte type holds that.
        casting
            NumPy's rule for which conversions are allowed.
        """
        return read_node(
            self._node,
            sel,
            out=out,
            dtype=dtype,
            shape=shape,
            ndim=ndim,
            reshape=reshape,
            scale=scale,
            bias=bias,
            stored=stored,
            casting=casting,
        )

    def columns(
        self,
        names: str | Iterable[str] | None = None,
        sel: Any = ...,
        dtype: DTypeLike | Mapping[str, DTypeLike] | None = None,
        *,
        casting: Any = "same_kind",
    ) -> dict[str, NDArray[Any]]:
        """Read these fields of records, or all of them, each into a new aligned array.

        ``dtype`` is for every field, or maps some names to their types. The other arguments are
        as in :meth:`read`.
        """
        from .._read.columns import read_columns  # which few programs need

        return read_columns(self._node, names, sel, dtype, casting)

    def view(self) -> NDArray[Any]:
        """A read-only array on a mapping of the file. ValueError says why if there can be none."""
        return view_node(self._file, self._node, self._node.number_dtype)

    def explain(self) -> Explanation:
        """Say if this dataset takes the fast path and can be viewed, and why not."""
        return explain_node(self._node)

    def read_direct(self, dest: NDArray[Any], source_sel: Any = None, dest_sel: Any = None) -> None:
        """``dest[dest_sel] = self[source_sel]``, without an array in between."""
        indexing.read_direct(self, dest, source_sel, dest_sel)

    def astype(self, dtype: DTypeLike) -> Dataset | AsTypeView:
        """This dataset, read as ``dtype``. Numbers that do not fit saturate."""
        dtype, own = np.dtype(dtype), self.dtype
        if dtype == own and (not dtype.metadata or dtype.metadata == own.metadata):
            return self
        if dtype.kind == "T":
            self._string_encoding("astype(StringDType())")
        return AsTypeView(self, dtype)

    def asstr(self, encoding: str | None = None, errors: str = "strict") -> AsStrView:
        """This dataset of strings, read as ``str``. The encoding defaults to the stored one."""
        stored = self._string_encoding("asstr()")
        return AsStrView(self, encoding or stored, errors)

    def fields(self, names: str | Sequence[str]) -> FieldsView:
        """This dataset of records, cut down to one field or a list of them."""
        return FieldsView(self, names)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        check_array_request(self, copy)
        everything = Selection(self.shape or (), ..., self._where)
        return indexing.read(self, everything, None if dtype is None else np.dtype(dtype))

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(self.len()))

    def len(self) -> int:
        """The length of the first axis."""
        if not self.shape:
            raise TypeError(f"{self._where}: a dataset of shape {self.shape} has no length")
        return int(self.shape[0])

    __len__ = len

    def _getitem(self, key: Any) -> Any:
        return indexing.index(self, key)

    def _find_reader(self) -> ItemReader | None:
        return own_reader(self._node)

    def _string_encoding(self, call: str) -> str:
        info = check_string_dtype(self.dtype)
        if info is None:
            raise DTypeError(f"{self._where}: {call} needs strings, and this is {self.dtype}")
        return info.encoding

    # Shape and type

    shape = property(
        attrgetter("_node.shape"),
        writer("resize a dataset"),
        doc="A tuple, or None for an empty dataset.",
    )

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._node.shape or ())

    @property
    def size(self) -> Any:
        """The number of items, or None for an empty dataset."""
        shape = self._node.shape
        return None if shape is None else math.prod(shape)

    @property
    def nbytes(self) -> int:
        """The size of the whole array in memory."""
        return int(self.size or 0) * self.dtype.itemsize

    @property
    def maxshape(self) -> tuple[int | None, ...] | None:
        """The shape to which a writer may grow it, with None for no limit."""
        self._require_open()
        greatest = self._node.max_shape
        if greatest is None:
            return None
        return tuple(None if length < 0 else length for length in greatest)

    @property
    def dims(self) -> DimensionManager:
        """The axes, with their labels and scales."""
        return DimensionManager(self)

    @property
    def is_scale(self) -> bool:
        """True if this dataset is a dimension scale."""
        return is_scale(self)

    # Storage

    @property
    def id(self) -> DatasetID:
        return DatasetID(self)

    @property
    def chunks(self) -> tuple[int, ...] | None:
        """The shape of a chunk, or None if the storage is not chunked."""
        return self._node.chunks

    def iter_chunks(self, sel: Any = None) -> Iterator[tuple[slice, ...]]:
        """The slices of each chunk, or of its part within the region ``sel``."""
        if self.chunks is None:
            raise TypeError(f"{self._where}: the storage is {self._node.storage}, not chunked")
        return chunk_slices(self.shape, self.chunks, sel, self._where)

    @property
    def compression(self) -> str | None:
        """``"gzip"``, ``"lzf"``, ``"szip"``, ``"unknown"`` for other filters, or None."""
        return compression_name(self._filters)

    @property
    def compression_opts(self) -> Any:
        """The level of gzip, or the coding and block size of szip."""
        return self._filters.get(self.compression or "")

    @property
    def shuffle(self) -> bool:
        """True if the shuffle filter is on."""
        return "shuffle" in self._filters

    @property
    def fletcher32(self) -> bool:
        """True if chunks have checksums."""
        return "fletcher32" in self._filters

    @property
    def scaleoffset(self) -> int | None:
        """The bits or decimal digits that the scale-offset filter kept, if it is on."""
        values: tuple[int, ...] = self._filters.get("scaleoffset") or ()
        return values[1] if values[1:] else None

    @property
    def filter_ids(self) -> tuple[int, ...]:
        """The filters' numbers, in the order in which they were applied."""
        return tuple(code for code, _, _ in self._node.pipeline)

    @property
    def filter_names(self) -> tuple[str, ...]:
        """The filters' names, as the file gives them."""
        return tuple(name for _, _, name in self._node.pipeline)

    @property
    def fillvalue(self) -> Any:
        """The value of items that were never written."""
        item = self._item
        check_limit(self._node, bytes_needed(1, item))
        self._require_open()
        value = read_fill(self._node, np.zeros((), item.raw), item.decode)
        return default_fill(item) if value is None else detached(value)[()]

    @property
    def external(self) -> list[tuple[str, int, int]] | None:
        """The name, offset and size of each raw file that holds the data, if it is stored so."""
        return self._node.raw_files if self._node.storage == "external" else None

    @property
    def is_virtual(self) -> bool:
        """True if the data is mapped from other datasets."""
        return self._node.storage == "virtual"

    def virtual_sources(self) -> list[VDSmap]:
        """The mappings of a virtual dataset."""
        if not self.is_virtual:
            raise RuntimeError(f"{self._where}: the storage is {self._node.storage}, not virtual")
        return [
            VDSmap(SpaceID(self, here), os.fsdecode(file), name, SpaceID(self, there))
            for here, file, name, there in list_mappings(self._node)
        ]

    def refresh(self) -> None:
        """Raise FileChangedError if the file was written since it was opened."""
        self._require_open()
        self._file.verify()

    def flush(self) -> None:
        """Do nothing, as there is never anything to write."""
        self._require_open()

    __setitem__ = write_direct = writer("write to a dataset")
    resize = writer("resize a dataset")
    make_scale = writer("make a scale")

    @property
    def _filters(self) -> dict[str, Any]:  # h5netcdf reads this
        return filter_settings(self._node.pipeline)

    def __repr__(self) -> str:
        if self._closed:
            return "<Closed HDF5 dataset>"
        try:
            kind = self.dtype.str
        except DTypeError:
            kind = self._node.type_class
        return f'<HDF5 dataset {self._short_name()}: shape {self.shape}, type "{kind}">'
