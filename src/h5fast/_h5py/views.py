"""What ``astype``, ``asstr`` and ``fields`` return: a dataset that reads as another type."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._read.items import DatasetFields, reader_of
from .._types.items import as_text, fields_dtype
from .indexing import index

if TYPE_CHECKING:
    from .dataset import Dataset


def check_array_request(dataset: Dataset, copy: bool | None) -> None:
    dataset._require_open()
    if copy is False:
        raise ValueError(f"{dataset._where}: reading makes a copy; view() does not")
    if dataset.shape is None:
        raise TypeError(f"{dataset._where}: an empty dataset has no values to read")


class _View:
    def __init__(self, dataset: Dataset) -> None:
        self._dset = dataset

    @property
    def shape(self) -> Any:
        return self._dset.shape

    @property
    def ndim(self) -> int:
        return self._dset.ndim

    @property
    def size(self) -> Any:
        return self._dset.size

    def __len__(self) -> int:
        return len(self._dset)

    def __getitem__(self, key: Any) -> Any:
        raise NotImplementedError

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        check_array_request(self._dset, copy)
        return np.asarray(self[...], dtype)


class AsTypeView(_View):
    def __init__(self, dataset: Dataset, dtype: np.dtype[Any]) -> None:
        super().__init__(dataset)
        self._dtype = dtype

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    def __getitem__(self, key: Any) -> Any:
        return index(self._dset, key, self._dtype)


class AsStrView(_View):
    def __init__(self, dataset: Dataset, encoding: str, errors: str = "strict") -> None:
        super().__init__(dataset)
        self.encoding = encoding
        self.errors = errors

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(object)

    def __getitem__(self, key: Any) -> Any:
        dataset = self._dset
        if not (type(key) is int and dataset.ndim == 1):  # else indexing is the quicker way
            reader = reader_of(dataset._node, as_text(dataset._item, self.encoding, self.errors))
            if reader and (texts := reader.index(dataset._node, key)) is not None:
                return texts
        values = dataset[key]
        if isinstance(values, bytes):
            return values.decode(self.encoding, self.errors)
        if not isinstance(values, np.ndarray):
            return values  # Empty
        decoded = (text.decode(self.encoding, self.errors) for text in values.ravel().tolist())
        return np.fromiter(decoded, object, values.size).reshape(values.shape)


class FieldsView(_View, DatasetFields):
    def __init__(self, dataset: Dataset, names: str | Sequence[str]) -> None:
        super().__init__(dataset)
        self._names = names if isinstance(names, str) else list(names)
        self._record = fields_dtype(dataset.dtype, self._names, dataset._where)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._record[self._names] if isinstance(self._names, str) else self._record

    def __getitem__(self, key: Any) -> Any:
        return index(self._dset, key, fields=self._names)
