"""Caffe's and MyCaffe's HDF5 files: single datasets, weights, solver state and training data."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import DTypeLike, NDArray

from .._errors import (
    DTypeError,
    Error,
    FormatError,
    LoadReport,
    NotFoundError,
    ShapeError,
    printable,
)
from .._models.model import fill_targets
from .._native._arrays import allocate
from .._native._files import FileHandle
from .._native._nodes import Node
from .._open.opening import find, opened
from .._read.dataset import read_node
from .._read.shapes import shape_of, transposition_advice
from .._read.targets import Target, as_target, written
from .._read.transfer import read_into, read_whole
from .._types.casting import as_dtype, check_cast, source_dtype
from .._types.names import escape_name
from ._arguments import LayoutCasting, check_layout_casting, target_lists
from ._caffe_batches import Batches
from ._objects import (
    check_kind,
    class_fault,
    find_optional,
    index_of,
    numbered_datasets,
    require,
    walk,
)

__all__ = [
    "Batches",
    "SolverState",
    "load_nd_dataset",
    "load_weights",
    "read_solver_state",
    "read_weights",
]

_WEIGHTS = "a Caffe weights file (/data/<layer>/<index>)"
_SOLVER_STATE = "a Caffe solver state (/iter, /current_step, /history/<index>)"
_MOST_PARAMETERS = 65536  # in a layer; an index from the file sets a list's length


@dataclass(frozen=True, eq=False)
class SolverState:
    """What a `*.solverstate.h5` file holds."""

    iter: int
    current_step: int
    #: The path of the weights file, as the solver wrote it, or None.
    learned_net: str | None
    #: An array for each learnable parameter, in net order. Adam and AdaDelta add a second set.
    history: list[NDArray[Any]]


def load_nd_dataset(
    source: Any,
    name: str,
    out: Any = None,
    *,
    dtype: DTypeLike = "float32",
    min_dim: int = 0,
    max_dim: int = 32,
    lenient: bool = False,
    casting: LayoutCasting = None,
    **options: Any,
) -> Any:
    """Load a whole dataset of integers or floats, as Caffe's `hdf5_load_nd_dataset` does.

    Its rank must lie in `min_dim..max_dim`. With `out`, the shapes must be equal and `out` sets
    the type; without, the result is a new array of `dtype`. `lenient` gives MyCaffe's rules:
    `name` may be a nested path, a source of shape (1,) fills `out`, and one of rank 2 or more
    needs only as many elements as `out`. A value that does not fit an integer type is an error,
    unless `casting="unsafe"` lets it saturate.
    """
    check_layout_casting(casting)
    with opened(source, options) as (file, group, threads):
        if "/" in name.strip("/") and not lenient:
            raise NotFoundError(
                f"{group.where}: '{printable(name)}' is not a direct child, and Caffe looks no "
                "deeper; pass its group as the source, or lenient=True"
            )
        _, dataset = find(file, group, name, "dataset")
        shape = shape_of(dataset)
        if not min_dim <= len(shape) <= max_dim:
            raise ShapeError(
                f"{dataset.where}: shape {shape} has rank {len(shape)}, "
                f"but min_dim and max_dim allow {min_dim} to {max_dim}"
            )
        if fault := class_fault(dataset):
            raise fault
        if out is None:
            return _read_parameters([dataset], dtype, threads, casting)[0]

        target = as_target(out, dataset)
        if mismatch := _shape_fault(dataset, target.shape, lenient):
            raise mismatch
        check_cast(dataset, source_dtype(dataset), target.dtype, "unsafe")
        if math.prod(shape) == target.size:
            read_into(dataset, target, threads, casting)
        else:
            target[...] = read_whole([dataset], [target.dtype], threads, casting=casting)[0][0]
        written(out)
        return out


def read_weights(
    source: Any, *, dtype: DTypeLike | None = None, casting: LayoutCasting = None, **options: Any
) -> dict[str, list[NDArray[Any] | None]]:
    """Read a `*.caffemodel.h5` file: each layer's parameters, by the layer's name.

    A layer without parameters has an empty list. None stands for a shared parameter that is
    stored under its owner. Arrays keep their stored type unless `dtype` is given.
    """
    check_layout_casting(casting)
    with opened(source, options, is_weights=True) as (file, root, threads):
        layers, strays = _find_layers(file, root)
        for stray in strays.values():
            check_kind(stray, "group", _WEIGHTS)
        datasets = [dataset for layer in layers.values() for dataset in layer.parameters.values()]
        arrays = iter(_read_parameters(datasets, dtype, threads, casting))
    weights = {}
    for name, layer in layers.items():
        if layer.parameters or not layer.has_sublayers:
            by_index = {index: next(arrays) for index in layer.parameters}
            weights[name] = [by_index.get(i) for i in range(max(by_index, default=-1) + 1)]
    return weights


def load_weights(
    source: Any,
    layers: Mapping[str, Iterable[Any]],
    *,
    shared: Iterable[tuple[str, int]] = (),
    lenient: bool = False,
    casting: LayoutCasting = None,
    **options: Any,
) -> LoadReport:
    """Load a `*.caffemodel.h5` file into `layers`, which maps a name to its list of targets.

    As in Caffe, a layer on one side only is no error: see the report's `missing` and
    `unexpected`. In a layer on both sides every target must be stored, but for those that are
    None or that `shared` names as `(layer, index)`. `lenient` gives MyCaffe's rules: any
    parameter may be absent, and shapes match as in `load_nd_dataset`, which explains `casting`
    too. Every name, shape and type is checked before anything is written.
    """
    check_layout_casting(casting)
    targets = target_lists(layers)
    borrowed = {(name, index) for name, index in shared}
    with opened(source, options, is_weights=True) as (file, root, threads):
        stored, strays = _find_layers(file, root)
        report = LoadReport(
            [name for name in targets if name in stored],
            [name for name, outs in targets.items() if outs and name not in stored],
            [name for name, layer in stored.items() if layer.parameters and name not in targets]
            + [name for name in strays if name not in targets],
        )
        for name in targets.keys() & strays.keys():
            check_kind(strays[name], "group", _WEIGHTS)

        faults: list[Error] = []
        pairs: list[tuple[str, Node, Any]] = []
        fills: list[tuple[Any, Target, NDArray[Any]]] = []
        # Where owner and borrower are one buffer the last write wins, and the borrower's must.
        borrowers = {name for name, _ in borrowed}
        for name in sorted(report.loaded, key=borrowers.__contains__):
            layer, outs = stored[name], targets[name]
            optional = {i for i in range(len(outs)) if lenient or (name, i) in borrowed}
            faults += _count_faults(name, layer, outs, optional)
            for index, dataset in layer.parameters.items():
                if index >= len(outs) or (out := outs[index]) is None:
                    continue
                target = as_target(out, dataset)
                if fault := _parameter_fault(dataset, target.shape, lenient):
                    faults.append(fault)
                    continue
                if math.prod(shape_of(dataset)) != target.size:
                    item = allocate((1,), target.dtype)
                    fills.append((out, target, item))
                    out = item
                pairs.append((f"{name}/{index}", dataset, out))
        fill_targets(
            pairs,
            report,
            faults=faults,
            casting="unsafe",
            may_saturate=casting == "unsafe",
            reshape=True,
            threads=threads,
        )
    for out, target, item in fills:
        target[...] = item[0]
        written(out)
    return report


def read_solver_state(source: Any, **options: Any) -> SolverState:
    """Read a `*.solverstate.h5` file. The weights file that it names is not opened."""
    with opened(source, options, is_weights=True) as (file, root, threads):
        counters = [
            require(file, root, name, "dataset", _SOLVER_STATE)[1]
            for name in ("iter", "current_step")
        ]
        for counter in counters:
            if shape_of(counter) not in ((1,), ()):
                raise ShapeError(f"{counter.where}: found shape {counter.shape}, expected (1,)")
        iteration, step = (int(a.item()) for a in _read_parameters(counters, "int64", threads))
        group = require(file, root, "history", "group", _SOLVER_STATE)
        datasets = numbered_datasets(*group, "datasets", _SOLVER_STATE)
        history = _read_parameters(datasets, None, threads)
        return SolverState(iteration, step, _read_learned_net(file, root), history)


@dataclass
class _Layer:
    where: str
    parameters: dict[int, Node]
    has_sublayers: bool  # a layer "a/b" makes a group "a", whether or not that is a layer


def _find_layers(file: FileHandle, root: Node) -> tuple[dict[str, _Layer], dict[str, Node]]:
    """The layers by their path below /data, and whatever in /data is not a group."""
    groups = walk(*require(file, root, "data", "group", _WEIGHTS))
    *_, top_members = next(groups)
    strays = {name: node for name, node in top_members.items() if node.kind != "group"}
    layers = {}
    for path, _, group, members in groups:
        parameters = {
            index: node
            for name, node in members.items()
            if node.kind == "dataset" and (index := index_of(name)) is not None
        }
        if (last := max(parameters, default=0)) >= _MOST_PARAMETERS:
            raise FormatError(
                f"{parameters[last].where}: expected a parameter's index, counted from 0, "
                f"in {_WEIGHTS}"
            )
        has_sublayers = any(node.kind == "group" for node in members.values())
        layers[path] = _Layer(group.where, dict(sorted(parameters.items())), has_sublayers)
    return layers, strays


def _read_parameters(
    datasets: list[Node], dtype: DTypeLike | None, threads: int, casting: LayoutCasting = None
) -> list[NDArray[Any]]:
    wanted = None if dtype is None else as_dtype(dtype)
    dtypes = []
    for dataset in datasets:
        if fault := class_fault(dataset):
            raise fault
        shape_of(dataset)
        own = source_dtype(dataset)
        dtypes.append(own if wanted is None else wanted)
        check_cast(dataset, own, dtypes[-1], "unsafe")
    return read_whole(datasets, dtypes, threads, casting=casting)


def _count_faults(name: str, layer: _Layer, outs: list[Any], optional: set[int]) -> list[Error]:
    faults: list[Error] = []
    if max(layer.parameters, default=-1) >= len(outs):
        faults.append(
            ShapeError(
                f"{layer.where}: the file has parameters {list(layer.parameters)}, but the "
                f"target layer has only {len(outs)}"
            )
        )
    faults += [
        NotFoundError(
            f"{layer.where}: the file has no parameter {index}; if the layer borrows it from "
            f"another, give both the same target and pass shared=[({name!r}, {index})]"
        )
        for index, out in enumerate(outs)
        if out is not None and index not in layer.parameters and index not in optional
    ]
    return faults


def _parameter_fault(dataset: Node, target: tuple[int, ...], lenient: bool) -> Error | None:
    if lenient and dataset.shape == ():
        return ShapeError(
            f"{dataset.where}: the source has shape () and the target {target}, and MyCaffe's "
            "rules take no parameter of rank 0; load it with lenient=False"
        )
    return _shape_fault(dataset, target, lenient) or class_fault(dataset)


def _shape_fault(dataset: Node, target: tuple[int, ...], lenient: bool) -> ShapeError | None:
    shape = dataset.shape
    if shape == target:
        return None
    if shape is None:
        return ShapeError(f"{dataset.where}: the source has no shape and the target has {target}")
    adaptable = shape == (1,) or (len(shape) >= 2 and math.prod(shape) == math.prod(target))
    if adaptable and lenient:
        return None
    advice = transposition_advice(shape, target)
    if advice is None and adaptable:
        advice = "lenient=True accepts this, as MyCaffe does"
    return ShapeError(
        f"{dataset.where}: the source has shape {shape} ({math.prod(shape)} elements), but the "
        f"target has {target} ({math.prod(target)})" + (f"; {advice}" if advice else "")
    )


def _read_learned_net(file: FileHandle, root: Node) -> str | None:
    if (found := find_optional(file, root, "learned_net")) is None:
        return None
    _, dataset = found
    check_kind(dataset, "dataset", _SOLVER_STATE)
    if dataset.type_class != "string" or dataset.shape not in ((), (1,)):
        raise DTypeError(
            f"{dataset.where}: expected one string, a path, found {dataset.type_class} data of "
            f"shape {dataset.shape}"
        )
    path: bytes = read_node(dataset).item()
    return escape_name(path.partition(b"\0")[0])
