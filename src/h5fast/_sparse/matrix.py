"""The public class."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._errors import DTypeError, IndexValueError, UnsupportedError, refuse_h5py_object, some
from .._h5py.base import HLObject
from .._h5py.group import Group
from .._native._arrays import allocate
from .._native._nodes import check_limit
from .._native._selection import Selection
from .._read.dataset import wanted_dtype
from .._read.shapes import mismatch
from .._read.targets import as_target, written
from .._types.casting import Casting, check_cast, kind_of
from .stored import StoredMatrix, is_sparse, read_rows


class SparseMatrix:
    """A sparse group of an ``.h5ad`` file, or of a 10x file, which is shown as cells by genes.

    As in SciPy, indices may be unsorted, and duplicates add up.
    """

    __module__ = "h5fast"

    def __init__(self, group: Group) -> None:
        refuse_h5py_object(group)
        if not isinstance(group, HLObject):
            raise TypeError(f'expected a Group, such as file["X"], not {type(group).__name__}')
        group._require_open()
        if not is_sparse(group):
            raise DTypeError(f"{group._where}: it is not a sparse matrix; {_remedy(group)}")
        self._stored = StoredMatrix(group)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self._stored.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values, in native byte order."""
        return self._stored.dtype

    @property
    def nnz(self) -> int:
        """The number of stored entries."""
        return int(self._stored.nnz)

    def __len__(self) -> int:
        return self.shape[0]

    def read(
        self,
        rows: Any = ...,
        out: Any = None,
        dtype: DTypeLike | None = None,
        *,
        casting: Casting = "same_kind",
    ) -> Any:
        """Dense rows, in ``out`` or a new array. The arguments are as in :meth:`Dataset.read`."""
        stored, node = self._stored, self._stored.data._node
        selection = self._select(rows)
        shape = (*selection.shape, self.shape[1])
        target = None if out is None else as_target(out, stored.where)
        if target is not None and target.shape != shape:
            raise mismatch(node, shape, target.shape, "give a target of the rows' shape")
        result = wanted_dtype(node, target, dtype)
        if result is None:
            result = self.dtype
        check_cast(stored.where, self.dtype, result, casting)
        dense = target
        if not isinstance(dense, np.ndarray):
            check_limit(node, math.prod(shape) * result.itemsize)
            dense = allocate(shape, result)
        (block,) = read_rows([(stored, selection.axes[0])])
        stored.convert(block, result, casting).scatter(dense)
        if target is None:
            return dense
        if target is not dense:
            target[...] = dense
        written(out)
        return out

    def __getitem__(self, rows: Any) -> Any:
        """The rows as a ``scipy.sparse.csr_array``, which has two axes even for an integer."""
        stored = self._stored
        try:
            from scipy.sparse import csr_array
        except ImportError as error:
            raise UnsupportedError(
                f"{stored.where}: indexing needs SciPy; pip install scipy, or use read()"
            ) from error
        selection = self._select(rows)
        if len(selection.shape) > 1:
            raise IndexValueError(f"{stored.where}: SciPy takes rows along one axis; use read()")
        (block,) = read_rows([(stored, selection.axes[0])])
        if kind_of(self.dtype) == "f" and self.dtype.itemsize == 2:  # which SciPy lacks
            block = stored.convert(block, np.dtype("float32"), "safe")
        # SciPy would widen the columns to the offsets' type.
        fits = len(block.values) < 2**31
        offsets = block.offsets.astype(block.columns.dtype) if fits else block.offsets
        return csr_array((block.values, block.columns, offsets), (block.height, block.width))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(f"{self._stored.where}: a dense array of it is always a copy")
        return np.asarray(self.read(), dtype)

    def _select(self, rows: Any) -> Selection:
        if isinstance(rows, tuple) and sum(index is not ... for index in rows) > 1:
            raise IndexValueError(
                f"{self._stored.where}: select only rows, and take the columns from the result"
            )
        return Selection(self.shape[:1], rows, self._stored.where)

    def __repr__(self) -> str:
        return f"<h5fast.SparseMatrix: shape {self.shape}, {self.nnz} entries of {self.dtype}>"


def _remedy(found: HLObject) -> str:
    if not isinstance(found, Group):
        return "a dense dataset has its own read()"
    names = [str(name) for name in itertools.islice(found, 64) if is_sparse(found.get(name))]
    return f"pass its member {some(names)}" if names else "that has data, indices and indptr"
