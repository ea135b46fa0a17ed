"""Keras weights, without Keras: legacy `.h5`, `.weights.h5`, `.weights.json` and `.keras`."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from numpy.typing import DTypeLike, NDArray

from .._errors import (
    DTypeError,
    Error,
    FormatError,
    LoadReport,
    NotFoundError,
    ShapeError,
    printable,
    some,
    warn_caller,
)
from .._models.model import fill_targets, result_dtypes
from .._models.report import name_faults
from .._native._nodes import Node
from .._open.opening import opened
from .._open.options import label_of
from .._open.shards import check_stays_in
from .._read.dataset import read_node
from .._read.shapes import shape_of
from .._read.transfer import read_whole
from .._types.casting import (
    NUMERIC_CLASSES,
    Casting,
    as_dtype,
    as_stored,
    kind_of,
    source_dtype,
    stored_for,
)
from ._arguments import check_layer_names, target_list
from ._keras_legacy import find_legacy_layers
from ._keras_variables import Layers, Variables, read_shards
from ._objects import contents

__all__ = ["load_weights", "read_weights"]

_Targets = list[Any] | Mapping[str, Any]


def read_weights(
    source: Any, *, dtype: DTypeLike | None = None, stored: Any = None, **options: Any
) -> dict[str, list[NDArray[Any]]]:
    """Read the layers that have weights, each list in its saved order, without optimizer state.

    Keys are layer names in legacy files, in the model's order, and group paths such as
    "layers/dense_1" in Keras 3's. `dtype` converts floating-point weights only. Legacy files do
    not mark bfloat16: state it with `stored="bfloat16"`.
    """
    wanted = None if dtype is None else as_dtype(dtype)
    restated = as_stored(stored)
    with _opened_model(source, options) as model:
        _warn_of_unordered(model)
        datasets = [dataset for weights in model.layers.values() for dataset in weights.values()]
        numeric = [dataset for dataset in datasets if _holds_numbers(dataset)]
        for dataset in numeric:
            _check_readable(dataset, restated)
        found = result_dtypes(dict(enumerate(numeric)), wanted, restated)
        dtypes = [each.result for each in found.values()]
        numbers = iter(read_whole(numeric, dtypes, model.threads, restated))

        def value_of(dataset: Node) -> Any:
            if _holds_numbers(dataset):
                return next(numbers)
            return read_node(dataset)  # a vocabulary, say

        return {key: [*map(value_of, weights.values())] for key, weights in model.layers.items()}


def load_weights(
    source: Any,
    layers: Mapping[str, Iterable[Any] | Mapping[str, Any]],
    *,
    strict: bool = True,
    stored: Any = None,
    casting: Casting = "same_kind",
    **options: Any,
) -> LoadReport:
    """Load weights into `layers`, which maps a layer to its targets.

    Targets are a list, in the order in which Keras saved the weights, or a mapping from the
    weights' names in the file, such as the `state_dict()` of a TorchModuleWrapper's module.
    A layer is named by its key in `read_weights`, or by the name that it had in the model. With
    `strict`, every layer that has weights must be on both sides. Counts, shapes and types must
    match either way, and are all checked before anything is written.
    """
    check_layer_names(layers)
    targets: dict[str, _Targets] = {
        name: outs if isinstance(outs, Mapping) else target_list(name, outs)
        for name, outs in layers.items()
    }
    with _opened_model(source, options) as model:
        where, found = model.where, model.layers
        # Keys come first, and looking up own names costs an attribute for each layer.
        own_names = {} if targets.keys() <= found.keys() else model.variables.own_names(found)
        faults: list[Error] = []
        keys: dict[str, str] = {}
        for name, outs in targets.items():
            matches = [name] if name in found else own_names.get(name, [])
            if len(matches) == 1 and (outs or name in found):
                keys[name] = matches[0]
            elif matches and outs:
                faults.append(
                    NotFoundError(
                        f"{where}: the name '{printable(name)}' stands for several groups; "
                        f"load each by its path: {some(matches)}"
                    )
                )
        taken = set(keys.values())
        report = LoadReport(
            list(keys),
            [name for name, outs in targets.items() if outs and name not in keys],
            [key for key in found if key not in taken],
        )
        if strict:
            absent = [name for name in report.missing if name not in own_names]
            faults += name_faults(where, report._replace(missing=absent), [*found, *own_names])

        pairs: list[tuple[str, Node, Any]] = []
        for name, key in keys.items():
            weights, outs = found[key], targets[name]
            layer = f"{where}: layer '{printable(name)}'"
            if fault := _pairing_fault(layer, weights, outs, model.variables.unordered(key)):
                faults.append(fault)
            else:
                ordered = [outs[own] for own in weights] if isinstance(outs, Mapping) else outs
                pairs += zip(weights, weights.values(), ordered, strict=True)
        fill_targets(
            pairs, report, faults=faults, stored=stored, casting=casting, threads=model.threads
        )
    return report


class _Model(NamedTuple):
    where: str
    layers: Layers
    variables: Variables  # empty for a legacy file
    threads: int


@contextmanager
def _opened_model(source: Any, options: dict[str, Any]) -> Iterator[_Model]:
    path = os.fsdecode(source) if isinstance(source, str | os.PathLike) else None
    if path is not None and os.path.isdir(path):
        source = path = _weights_in_directory(path, options)
    if path is not None and label_of(path).lower().endswith(".json"):
        with ExitStack() as stack:
            variables = read_shards(path, options, stack)
            yield _Model(label_of(path), variables.layers(), variables, 0)
        return
    with opened(source, options, is_weights=True) as (file, root, threads):
        variables = Variables()
        layers = find_legacy_layers(file, root)
        if layers is None:
            variables.add(file, root)
            if not variables.groups:
                raise FormatError(
                    f"{root.where}: expected Keras weights (an attribute 'layer_names', or groups "
                    f"named 'vars'), but found {contents(file, root)}; h5fast.load reads any file"
                )
            layers = variables.layers()
        yield _Model(printable(file.name), layers, variables, threads)


def _weights_in_directory(folder: str, options: dict[str, Any]) -> str:
    """Keras can save the members of a `.keras` archive in a plain directory."""
    names = os.listdir(folder)
    for name in ("model.weights.h5", "model.weights.json"):
        if name in names:
            path = os.path.join(folder, name)
            if options.get("external") != "any":
                check_stays_in(folder, path, f"{printable(folder)}: holds {some([name])}")
            return path
    raise FileNotFoundError(
        errno.ENOENT,
        f"expected model.weights.h5 in a saved Keras model, but found {some(sorted(names))}",
        folder,
    )


def _check_readable(dataset: Node, stored: Any) -> None:
    shape_of(dataset)
    if dataset.type_class != "opaque":
        return
    if kind_of(source_dtype(dataset, stored_for(dataset, stored))) is None:
        raise DTypeError(
            f"{dataset.where}: it holds opaque 2-byte items, which is how Keras writes bfloat16; "
            'if that is what they are, pass stored="bfloat16"'
        )


def _holds_numbers(dataset: Node) -> bool:
    return dataset.number_dtype is not None or dataset.type_class in NUMERIC_CLASSES


def _warn_of_unordered(model: _Model) -> None:
    if keys := [key for key in model.layers if model.variables.unordered(key)]:
        warn_caller(
            f"{model.where}: the file does not record the order of the weights of {some(keys, 4)}, "
            f"so they are sorted by name ({some(model.layers[keys[0]], 4)} for the first); "
            'h5fast.load(source, f"{key}/vars") gives them with their names'
        )


def _pairing_fault(
    layer: str, weights: dict[str, Node], outs: _Targets, unordered: list[str]
) -> Error | None:
    """What prevents giving each of a layer's weights one target."""
    if isinstance(outs, Mapping):
        if outs.keys() == weights.keys():
            return None
        return NotFoundError(
            f"{layer} has weights named {some(weights)}; the targets lack "
            f"{some(name for name in weights if name not in outs)}, and the file lacks "
            f"{some(str(name) for name in outs if name not in weights)}"
        )
    shapes = [dataset.shape for dataset in weights.values()]
    # Where shapes alone tell the named weights apart, a list that has those shapes is right.
    is_ambiguous = len({weights[name].shape for name in unordered}) < len(unordered)
    if is_ambiguous or (unordered and shapes != [getattr(out, "shape", None) for out in outs]):
        return NotFoundError(
            f"{layer} was saved by name, in no order; in place of a list, give a mapping such as "
            f"module.state_dict(), with the keys {some(weights)}"
        )
    if len(weights) != len(outs):
        return ShapeError(
            f"{layer} has {len(weights)} weights, of shapes {shapes}, but its list of targets has "
            f"{len(outs)}"
        )
    return None
