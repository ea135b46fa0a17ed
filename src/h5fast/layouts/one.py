"""Samsung ONE's calibration data: `/value/<record>/<input>`."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import DTypeError, Error, NoSuchIndexError, ShapeError
from .._native._files import FileHandle
from .._native._handles import wrap
from .._native._nodes import Link, Node
from .._open.opening import opened
from .._read.shapes import shape_of, transposition_advice
from .._read.targets import Target, as_target, written
from .._read.transfer import read_into, read_whole
from .._types.casting import source_dtype
from ._objects import check_kind, follow, numbered_datasets, numbered_links, require

__all__ = ["Records"]

_LAYOUT = "ONE's calibration data (<group>/<record>/<input>)"

# Iterating reads ahead by one plan, until it has this many records or bytes.
_BLOCK_RECORDS = 64
_BLOCK_BYTES = 8 << 20


class Records:
    """A sequence of records, in numeric order. Each is a list of arrays, one for each input.

    Arrays have the stored type and shape, in native byte order. The file stays open until
    `close()`, the end of a `with` block, or until this object is dropped.
    """

    #: True if the group has the attribute `rawData`: inputs are then bytes, of no type or shape.
    raw: bool

    def __init__(self, source: Any, group: str = "value", **options: Any) -> None:
        with ExitStack() as stack:
            file, root, self._threads = stack.enter_context(opened(source, options))
            self._file, self._group = require(file, root, group, "group", _LAYOUT)
            self._links = numbered_links(self._file, self._group, "records", _LAYOUT)
            self.raw = "rawData" in wrap(self._file, self._group).attrs
            self._stack = stack.pop_all()

    def __len__(self) -> int:
        return len(self._links)

    def __getitem__(self, record: int) -> list[NDArray[Any]]:
        return self._read_all(self._inputs(record))

    def __iter__(self) -> Iterator[list[NDArray[Any]]]:
        record = 0
        while record < len(self):
            try:
                block = self._read_block(record)
            except Error:
                block = [self[record]]  # so that the error comes at the record that has it
            record += len(block)
            yield from block

    def num_inputs(self, record: int) -> int:
        """How many inputs a record has."""
        return len(numbered_links(*self._record(record), "inputs", _LAYOUT))

    def read(self, record: int, input: int, out: Any = None) -> Any:
        """Read one input of one record, into `out` if it is given.

        `out` must have the stored type and shape. In raw data it needs only to be as many bytes
        long, and receives the bytes in C order.
        """
        file, group = self._record(record)
        links = numbered_links(file, group, "inputs", _LAYOUT)
        _, dataset = follow(file, group, _pick(links, input, group, "input"))
        check_kind(dataset, "dataset", _LAYOUT)
        if out is None:
            return self._read_all([dataset])[0]
        target = as_target(out, dataset)
        if self.raw:
            self._read_raw(dataset, target)
        else:
            _check_typed(dataset, target)
            read_into(dataset, target, self._threads)
        written(out)
        return out

    def close(self) -> None:
        """Close the file, unless the source was already open."""
        self._stack.close()

    def __enter__(self) -> Records:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _read_block(self, first: int) -> list[list[NDArray[Any]]]:
        block: list[list[Node]] = []
        bytes_left = min(_BLOCK_BYTES, self._file.max_bytes // 4)
        for record in range(first, min(len(self), first + _BLOCK_RECORDS)):
            block.append(self._inputs(record))
            bytes_left -= sum(math.prod(shape_of(node)) * node.item_size for node in block[-1])
            if bytes_left <= 0:
                break
        arrays = iter(self._read_all([node for inputs in block for node in inputs]))
        return [[next(arrays) for _ in inputs] for inputs in block]

    def _record(self, record: int) -> tuple[FileHandle, Node]:
        link = _pick(self._links, record, self._group, "record")
        file, group = follow(self._file, self._group, link)
        check_kind(group, "group", _LAYOUT)
        return file, group

    def _inputs(self, record: int) -> list[Node]:
        return numbered_datasets(*self._record(record), "inputs", _LAYOUT)

    def _read_raw(self, dataset: Node, target: Target) -> None:
        dtype = _dtype_of(dataset)
        size = math.prod(shape_of(dataset)) * dtype.itemsize
        if target.nbytes != size:
            raise ShapeError(
                f"{dataset.where}: the raw input is {size} bytes (shape {dataset.shape}), but out "
                f"is {target.nbytes} (shape {target.shape} of {target.dtype})"
            )
        if isinstance(target, np.ndarray) and target.flags.c_contiguous:
            read_into(dataset, target.reshape(-1).view(dtype), self._threads)
        else:
            (raw,) = self._read_all([dataset])
            target[...] = raw.reshape(-1).view(target.dtype).reshape(target.shape)

    def _read_all(self, datasets: list[Node]) -> list[NDArray[Any]]:
        return read_whole(datasets, [_dtype_of(dataset) for dataset in datasets], self._threads)


def _pick(links: list[Link], index: int, group: Node, what: str) -> Link:
    try:
        return links[operator.index(index)]
    except IndexError:
        raise NoSuchIndexError(
            f"{group.where}: there is no {what} {index}; it has {len(links)}, numbered from 0"
        ) from None


def _dtype_of(dataset: Node) -> np.dtype[Any]:
    dtype = dataset.stored_dtype
    if dtype is not None and dtype.isnative:
        return dtype
    if dataset.type_class in ("integer", "float", "bool", "complex", "opaque"):
        dtype = source_dtype(dataset)
        if dtype.type is not np.void:
            return dtype
    raise DTypeError(
        f"{dataset.where}: expected numbers or bool, found the class {dataset.type_class}"
    )


def _check_typed(dataset: Node, target: Target) -> None:
    dtype = _dtype_of(dataset)
    if target.dtype not in (dtype, dtype.newbyteorder()):
        raise DTypeError(
            f"{dataset.where}: the input is {dtype}, but out is {target.dtype}; a typed read "
            "never converts, as h5fast.read does"
        )
    if target.shape != shape_of(dataset):
        advice = transposition_advice(shape_of(dataset), target.shape)
        raise ShapeError(
            f"{dataset.where}: the input has shape {dataset.shape}, but out has {target.shape}"
            + (f"; {advice}" if advice else "")
        )
