"""LBANN's samples: one HDF5 file each, of which a rank reads only its share."""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._errors import ShapeError
from .._loader.arguments import at_least, rank_in_world
from .._loader.files import matching_files
from .._loader.memory import Pool
from .._native._files import FileHandle
from .._native._nodes import Node, check_limit
from .._native._order import permutation
from .._native._selection import Selection
from .._open.credentials import guarded
from .._open.opening import opened
from .._open.options import label_of
from .._open.urls import at_one_commit
from .._read.shapes import shape_of
from .._read.transfer import Transfer
from .._types.casting import as_dtype, check_cast, source_dtype
from ._arguments import LayoutCasting, check_layout_casting
from ._file_lists import StrPath, absolute_paths
from ._objects import require

__all__ = ["Sample", "Samples"]

_LAYOUT = "an LBANN sample"
_FILES_PER_PLAN = 64  # open at once, well below the usual limit on descriptors

_Arrays = dict[str, NDArray[Any]]


class Sample(Mapping[str, Any]):
    """A sample or a batch of them. Fields that were not asked for are None.

    It is also a mapping of the fields that are present, which is what torch's DataLoader collates.
    """

    __slots__ = ("_arrays",)

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self._arrays = dict(arrays)

    @property
    def data(self) -> Any:
        return self._arrays["data"]

    @property
    def labels(self) -> Any:
        return self._arrays.get("labels")

    @property
    def responses(self) -> Any:
        return self._arrays.get("responses")

    def __getitem__(self, field: str) -> Any:
        return self._arrays[field]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        fields = (f"{name}={array.dtype}{list(array.shape)}" for name, array in self.items())
        return f"Sample({', '.join(fields)})"


class _Field(NamedTuple):
    name: str  # in the file
    shape: tuple[int, ...]  # in the first file, and so in all
    share: tuple[slice, ...]
    share_shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Samples:
    """The samples of LBANN's `hdf5_reader`, as a sequence that is also a torch Dataset.

    `files` is a glob, whose matches are sorted, or a sequence of paths. `data`, `labels` and
    `responses` name datasets. Each run of `partitions` consecutive ranks splits a sample along
    `axis`; labels are split too if `hyperslab_labels`. Data and labels convert to `dtype` and
    responses to float32. A value that does not fit an integer type is an error, unless
    `casting="unsafe"` lets it saturate. Up to `keep_bytes` of what is read stay in memory.
    """

    #: Of a whole sample's data.
    shape: tuple[int, ...]
    #: Of this rank's part of it.
    slab_shape: tuple[int, ...]

    def __init__(
        self,
        files: StrPath | Iterable[StrPath],
        *,
        data: str,
        labels: str | None = None,
        responses: str | None = None,
        hyperslab_labels: bool = False,
        dtype: DTypeLike = "float32",
        casting: LayoutCasting = None,
        partitions: int = 1,
        axis: int = 1,
        rank: int = 0,
        world_size: int = 1,
        shuffle: bool = False,
        seed: int = 0,
        keep_bytes: int = 0,
        **options: Any,
    ) -> None:
        partitions = at_least(1, "partitions", partitions)
        rank, world_size = rank_in_world(rank, world_size)
        if world_size % partitions:
            raise ValueError(
                f"world_size ({world_size}) must be a multiple of partitions ({partitions})"
            )
        if not -4 <= operator.index(axis) < 4:
            raise ValueError(f"axis must be one of a sample's four, not {axis}")
        axis %= 4
        self._run, part = divmod(rank, partitions)
        self._runs = world_size // partitions
        self._shuffle = shuffle
        self._seed = at_least(0, "seed", seed)
        check_layout_casting(casting)
        self._casting = casting
        is_pattern = isinstance(files, str | os.PathLike)
        paths = absolute_paths(matching_files(files) if is_pattern else files)  # type: ignore[arg-type]
        self._paths, self._options = guarded(at_one_commit(paths, options), options)

        optional = {"labels": labels, "responses": responses}
        names = {"data": data} | {role: name for role, name in optional.items() if name is not None}
        split = ("data", "labels") if hyperslab_labels else ("data",)
        self._fields: dict[str, _Field] = {}
        with opened(self._paths[0], options) as (file, root, _):
            for role, name in names.items():
                _, dataset = require(file, root, name, "dataset", _LAYOUT)
                shape = share_shape = shape_of(dataset)
                share: tuple[slice, ...] = ()
                if role in split:
                    whole = self._fields["data"].shape if self._fields else shape
                    depth = _share_depth(dataset, whole, axis, partitions)
                    share = (*[slice(None)] * axis, slice(part * depth, (part + 1) * depth))
                    share_shape = (*shape[:axis], depth, *shape[axis + 1 :])
                wanted = as_dtype("float32" if role == "responses" else dtype)
                self._fields[role] = _Field(name, shape, share, share_shape, wanted)
                self._find(file, root, self._fields[role])
        self.shape = self._fields["data"].shape
        self.slab_shape = self._fields["data"].share_shape

        self._sample_bytes = sum(
            math.prod(field.share_shape) * field.dtype.itemsize for field in self._fields.values()
        )
        self._most_kept = at_least(0, "keep_bytes", keep_bytes) // max(1, self._sample_bytes)
        self._kept: dict[int, _Arrays] = {}
        self._pool = Pool()

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> Sample:
        """This rank's share of the sample in file number `index`, whatever `shuffle` is."""
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        """Several samples by one plan. A DataLoader calls this for each batch."""
        batch = self._read([self._checked(index) for index in indices])
        return [
            Sample({role: array[slot, ...] for role, array in batch.items()})
            for slot in range(len(indices))
        ]

    def __iter__(self) -> Iterator[Sample]:
        return (self[index] for index in range(len(self)))

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_kept": {}, "_pool": Pool()}

    def batches(self, batch_size: int, epoch: int = 0) -> Iterator[Sample]:
        """This rank's samples of one epoch, stacked `batch_size` at a time, or fewer at its end.

        Every rank gets the same number of batches, none of them empty. The ranks of one run get the
        same samples in the same order. The runs share the epoch without overlap, unless one has
        fewer samples than batches: it then repeats one of the epoch's first. With `shuffle`, the
        order depends on `seed` and `epoch` alone.
        """
        batch_size, epoch = at_least(1, "batch_size", batch_size), at_least(0, "epoch", epoch)
        order: Sequence[int] = range(len(self))
        if self._shuffle:
            order = permutation(len(self), self._seed, epoch).tolist()
        own = list(order[self._run :: self._runs])
        steps = math.ceil(len(self) / (self._runs * batch_size))
        if len(own) < steps:
            own.append(order[(self._run + len(own) * self._runs) % len(self)])
        # A run that is a sample short may need to hold one back for the last step.
        starts = [min(step * batch_size, len(own) - 1) for step in range(steps)]
        return (Sample(self._read(own[a:b])) for a, b in pairwise([*starts, len(own)]))

    def _checked(self, index: int) -> int:
        index = operator.index(index)
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no sample {index}; there are {len(self)} files")
        return index % len(self)

    def _read(self, indices: Sequence[int]) -> _Arrays:
        batch: _Arrays = {}
        unread = [(slot, index) for slot, index in enumerate(indices) if index not in self._kept]
        for start in range(0, len(unread), _FILES_PER_PLAN):
            with ExitStack() as stack:
                transfer, threads = Transfer(self._casting), 0
                for slot, index in unread[start : start + _FILES_PER_PLAN]:
                    source = opened(self._paths[index], self._options, is_one_of_many=True)
                    file, root, threads = stack.enter_context(source)
                    for role, field in self._fields.items():
                        dataset = self._find(file, root, field)
                        if not batch:
                            check_limit(dataset, len(indices) * self._sample_bytes)
                            batch = self._allocate(len(indices))
                        share = Selection(field.shape, field.share) if field.share else None
                        transfer.add(dataset, share, batch[role][slot, ...])
                transfer.run(threads)
        batch = batch or self._allocate(len(indices))

        # Nothing is evicted: each epoch reads every sample once, so all are equally useful.
        fresh = {slot for slot, _ in unread}
        for slot, index in enumerate(indices):
            if slot not in fresh:
                for role, array in self._kept[index].items():
                    batch[role][slot] = array
            elif len(self._kept) < self._most_kept:
                self._kept[index] = {role: array[slot, ...].copy() for role, array in batch.items()}
        return batch

    def _allocate(self, count: int) -> _Arrays:
        return {
            role: self._pool.take((count, *field.share_shape), field.dtype)
            for role, field in self._fields.items()
        }

    def _find(self, file: FileHandle, root: Node, field: _Field) -> Node:
        _, dataset = require(file, root, field.name, "dataset", _LAYOUT)
        if dataset.shape != field.shape:
            raise ShapeError(
                f"{dataset.where}: shape {dataset.shape} differs from {field.shape} in the first "
                f"file, {label_of(self._paths[0])}; all samples must have one shape"
            )
        check_cast(dataset, source_dtype(dataset), field.dtype, "unsafe")
        return dataset


def _share_depth(dataset: Node, data_shape: tuple[int, ...], axis: int, partitions: int) -> int:
    """The length of each rank's part of the data, or of dense labels, along `axis`."""
    shape = shape_of(dataset)
    if len(shape) != 4:
        raise ShapeError(
            f"{dataset.where}: expected rank 4, as in (channels, depth, height, width), "
            f"found shape {shape}"
        )
    if shape[axis] != data_shape[axis]:
        raise ShapeError(
            f"{dataset.where}: labels of shape {shape} cannot be split along axis {axis} like "
            f"data of shape {data_shape}; pass hyperslab_labels=False to read them whole"
        )
    depth, remainder = divmod(shape[axis], partitions)
    if remainder:
        raise ShapeError(
            f"{dataset.where}: shape {shape} does not split into {partitions} shares of "
            f"{(*shape[:axis], depth, *shape[axis + 1 :])}; partitions must divide "
            f"{shape[axis]}, the length of axis {axis}"
        )
    return depth
