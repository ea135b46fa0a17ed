"""Choosing the path of each read, and moving many selections into their targets by one plan."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._boxes import Box, cut, slices
from .._devices import staging as _staging
from .._devices.tensor_target import Block, TensorTarget
from .._native import _arrays
from .._native._arrays import number_kind
from .._native._nodes import Node, check_limit
from .._native._plan import Plan, allocate_whole
from .._native._selection import Selection
from .._types import casting as _casting
from .._types.casting import Casting
from .._types.conversion import convert_checked
from .items import map_into, read_values
from .progress import Callback
from .scaling import UNSCALED, Scaling
from .shapes import shape_of
from .targets import Target


def engine_dtype(
    node: Node, target: np.dtype[Any], stored: np.dtype[Any] | None = None
) -> np.dtype[Any] | None:
    """The type as which the engine fills an array of ``target``. None if it cannot."""
    source = node.number_dtype if stored is None else stored
    if source is None or source is target:
        return source
    source_kind, target_kind = number_kind(source), number_kind(target)
    if source_kind and target_kind and (source_kind == "c") == (target_kind == "c"):
        return target
    is_raw = target.kind == "V" and target.names is None and target.subdtype is None
    if node.type_class == "opaque" and is_raw and target.itemsize == source.itemsize:
        return source
    return None


class _Source(NamedTuple):
    node: Node
    selection: Selection | None
    stored: np.dtype[Any] | None
    scaling: Scaling

    def add_to(self, transfer: Transfer, array: NDArray[Any]) -> None:
        transfer.add(self.node, self.selection, array, self.stored, self.scaling)


#: Adds a run of a batch's items to a transfer. The target has a row for each of that run.
AddItems = Callable[["Transfer", range, Target], None]


class Transfer:
    """A plan that also takes devices, DTensors, long doubles, and data that is not numbers."""

    __slots__ = (
        "_assignments",
        "_for_devices",
        "_for_numpy",
        "_fresh",
        "_plan",
        "_saturate",
        "allocated",
    )

    def __init__(self, casting: Casting | None = None) -> None:
        self._saturate = casting == "unsafe"
        self._plan = Plan()
        self._for_numpy: list[tuple[_Source, NDArray[Any]]] = []
        self._for_devices: list[_staging.Portion] = []
        self._assignments: list[tuple[Target, Any]] = []
        self._fresh: NDArray[Any] | None = None  # the last array that it allocated
        #: The bytes of this call's results, which count against max_bytes.
        self.allocated = 0

    def allocate(self, node: Node, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        self.allocated += math.prod(shape) * dtype.itemsize
        check_limit(node, self.allocated)
        self._fresh = _arrays.allocate(shape, dtype)
        return self._fresh

    def add(
        self,
        node: Node,
        selection: Selection | None,
        target: Target,
        stored: np.dtype[Any] | None = None,
        scaling: Scaling = UNSCALED,
    ) -> None:
        """The cast must have been checked. No selection means the whole dataset."""
        if isinstance(target, TensorTarget):
            self._add_blocks(_Source(node, selection, stored, scaling), target)
        elif engine_dtype(node, target.dtype, stored) is not None:
            is_fresh = target is self._fresh
            self._plan.add(
                node, selection, target, stored, self._saturate, *scaling, None, is_fresh
            )
        elif found := map_into(node, selection, target, self._saturate, scaling.is_scaled):
            self._plan.add(node, selection, found.target, None, False, *scaling, items=found.items)
        else:
            self._for_numpy.append((_Source(node, selection, stored, scaling), target))

    def add_whole(
        self, datasets: list[Node], arrays: list[NDArray[Any]], stored: np.dtype[Any] | None
    ) -> None:
        """Each dataset into its new array. ``stored`` is a whole model's."""
        planned = self._plan.nbytes
        others = self._plan.add_copies(datasets, arrays) if stored is None else range(len(arrays))
        self.allocated += self._plan.nbytes - planned
        for i in others:
            self.allocated += arrays[i].nbytes
            self._fresh = arrays[i]
            self.add(datasets[i], None, arrays[i], _casting.stored_for(datasets[i], stored))

    def add_batch(self, target: Target, add_items: AddItems, threads: int) -> None:
        """A device gets as many of the target's rows in one copy as fit a slot."""
        if not isinstance(target, TensorTarget):
            add_items(self, range(len(target)), target)
            return

        def add_rows(box: Box, transfer: Transfer, memory: Any) -> None:
            shape = (len(box[0]), *target.shape[1:])
            if not isinstance(memory, np.ndarray) or memory.shape != shape:
                block = Block((range(shape[0]), *box[1:]), memory)
                memory = TensorTarget(shape, target.dtype, [block])
            add_items(transfer, box[0], memory)

        for box, memory in target.blocks:
            row_bytes = math.prod(map(len, box[1:])) * target.dtype.itemsize
            if isinstance(memory, np.ndarray) or not 0 < row_bytes <= _staging.SLOT_BYTES:
                add_rows(box, self, memory)
                continue
            step = _staging.SLOT_BYTES // row_bytes
            for start in range(0, len(box[0]), step):
                rows = slice(start, start + step)
                source = partial(add_rows, (box[0][rows], *box[1:]))
                portion = _staging.Portion(memory[rows], target.dtype, source, threads)
                self._for_devices.append(portion)

    def assign(self, target: Target, values: Any) -> None:
        """Do ``target[...] = values`` once everything has been read."""
        self._assignments.append((target, values))

    def run(self, threads: int = 0, progress: Callback | None = None) -> None:
        if self._for_devices:
            self._run_with_devices(threads, progress)
        else:
            self._run_on_host(threads, progress)
        for target, values in self._assignments:
            target[...] = values

    def _add_blocks(self, source: _Source, target: TensorTarget) -> None:
        """Read only the blocks that this process holds."""
        if not target.size or not target.blocks:
            return
        node, stored = source.node, source.stored
        selection = source.selection or Selection(shape_of(node), ..., node)
        lengths = tuple(map(len, selection.axes))
        aligned, scaling = target.reshaped(lengths), source.scaling.reshaped(target.shape, lengths)
        if aligned is None or scaling is None:  # a box of the target is none of the selection
            values = self.allocate(node, target.shape, target.dtype)
            self.add(node, selection, values, stored, source.scaling)
            self.assign(target, values)
            return
        most_items = _staging.SLOT_BYTES // target.dtype.itemsize
        chunks = node.chunks if node.filters and not selection.flat else None
        chunk_bytes = math.prod(map(min, chunks, lengths)) * target.dtype.itemsize if chunks else 0
        for box, memory in aligned.blocks:
            if isinstance(memory, np.ndarray):
                self.add(node, selection.part(box), memory, stored, scaling.of_box(box))
                continue
            for inner in cut(box, selection.axes, chunks, most_items):
                tensor = memory if inner == box else aligned[slices(inner)].blocks[0].memory
                part = _Source(node, selection.part(inner), stored, scaling.of_box(inner))
                self._for_devices.append(
                    _staging.Portion(tensor, target.dtype, part.add_to, node.threads, chunk_bytes)
                )

    def _run_with_devices(self, threads: int, progress: Callback | None) -> None:
        done = self._plan.nbytes
        total = done + sum(portion.nbytes for portion in self._for_devices)

        def report(now: int, _: int = 0) -> None:
            if progress is not None:
                progress(now, total)

        def fill(slot: list[tuple[_staging.Portion, NDArray[Any]]]) -> None:
            nonlocal done
            inner = Transfer("unsafe" if self._saturate else "same_kind")
            for portion, array in slot:
                portion.source(inner, array)
            inner.run(threads)
            done += sum(array.nbytes for _, array in slot)
            report(done)

        self._run_on_host(threads, report)
        _staging.upload(self._for_devices, fill, threads)

    def _run_on_host(self, threads: int, progress: Callback | None) -> None:
        self._plan.run(threads, progress, self.allocated)
        for (node, selection, stored, scaling), target in self._for_numpy:
            values = self._read_unconverted(node, selection, stored, threads).reshape(target.shape)
            if scaling.is_scaled:
                values = scaling.apply(values, target.dtype)
            convert_checked(node.where, target, values, self._saturate)

    def _read_unconverted(
        self, node: Node, selection: Selection | None, stored: np.dtype[Any] | None, threads: int
    ) -> NDArray[Any]:
        if selection is None:
            selection = Selection(shape_of(node), ..., node)
        if node.number_dtype is None:
            return read_values(node, selection, self.allocated, threads)
        inner = Transfer()
        inner.allocated = self.allocated
        values = inner.allocate(node, selection.shape, _casting.source_dtype(node, stored))
        inner.add(node, selection, values, stored=stored)
        inner.run(threads)
        return values


def read_into(dataset: Node, target: Target, threads: int, casting: Casting | None = None) -> None:
    """A whole dataset into an array with as many elements. The cast must have been checked."""
    transfer = Transfer(casting)
    transfer.add(dataset, selection=None, target=target)
    transfer.run(threads)


def read_whole(
    datasets: list[Node],
    dtypes: list[np.dtype[Any]],
    threads: int,
    stored: np.dtype[Any] | None = None,
    progress: Callback | None = None,
    casting: Casting | None = None,
) -> list[NDArray[Any]]:
    """Each dataset of numbers as a new array of its dtype. The casts must have been checked."""
    arrays = allocate_whole(datasets, dtypes)
    transfer = Transfer(casting)
    transfer.add_whole(datasets, arrays, stored)
    transfer.run(threads, progress)
    return arrays
