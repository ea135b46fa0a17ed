"""Keras weights, without Keras: legacy `.h5`, `.weights.h5`, `.weights.json` and `.keras`."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._engine import FileHandle, Node, Plan, allocate_whole, number_kind, wrap
from .._errors import DTypeError, Error, FormatError, NotFoundError, ShapeError, printable
from .._opening import opened
from .._reading.casting import as_dtype, as_stored, check_cast, source_dtype, stored_for
from .._reading.model import LoadReport, fill_targets
from .._reading.shapes import shape_of
from ._arguments import target_lists
from ._keras_legacy import find_legacy_layers
from ._keras_variables import Variables, read_shards
from ._objects import contents, some

__all__ = ["load_weights", "read_weights"]

_Layers = dict[str, list[Node]]


def read_weights(
    source: Any, *, dtype: DTypeLike | None = None, stored: Any = None, **options: Any
) -> dict[str, list[NDArray[Any]]]:
    """Read the layers that have weights, each list in Keras's order, without optimizer state.

    Keys are layer names in legacy files, in the model's order, and group paths such as
    "layers/dense_1" in Keras 3's. `dtype` converts floating-point weights only. Legacy files do
    not mark bfloat16: state it with `stored="bfloat16"`.
    """
    wanted = None if dtype is None else as_dtype(dtype)
    restated = as_stored(stored)
    with _opened_model(source, options) as model:
        datasets = [dataset for weights in model.layers.values() for dataset in weights]
        numeric = [dataset for dataset in datasets if dataset.number_dtype is not None]
        dtypes = [_result_dtype(dataset, wanted, restated) for dataset in numeric]
        arrays = allocate_whole(numeric, dtypes)
        plan = Plan()
        for dataset, array in zip(numeric, arrays, strict=True):
            plan.add(dataset, None, array, stored_for(dataset, restated))
        plan.run(model.threads, None, plan.nbytes)

        numbers = iter(arrays)

        def value_of(dataset: Node) -> Any:
            if dataset.number_dtype is not None:
                return next(numbers)
            return wrap(model.files[0].holder(dataset), dataset).read()  # a vocabulary, say

        return {key: [*map(value_of, weights)] for key, weights in model.layers.items()}


def load_weights(
    source: Any,
    layers: Mapping[str, Iterable[Any]],
    *,
    strict: bool = True,
    stored: Any = None,
    **options: Any,
) -> LoadReport:
    """Load weights into `layers`, which maps a layer to its list of targets, in Keras's order.

    A layer is named by its key in `read_weights`, or by the name that it had in the model. With
    `strict`, every layer that has weights must be on both sides. Counts, shapes and types must
    match either way, and are all checked before anything is written.
    """
    targets = target_lists(layers)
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
            faults += _name_faults(where, report, found, own_names)

        pairs: list[tuple[str, Node, Any]] = []
        for name, key in keys.items():
            datasets, outs = found[key], targets[name]
            if len(datasets) == len(outs):
                pairs += [(f"{name}[{i}]", datasets[i], out) for i, out in enumerate(outs)]
            else:
                faults.append(
                    ShapeError(
                        f"{where}: layer '{printable(name)}' has {len(datasets)} weights, of "
                        f"shapes {[dataset.shape for dataset in datasets]}, but its list of "
                        f"targets has {len(outs)}"
                    )
                )
        fill_targets(pairs, report, faults=faults, stored=stored, threads=model.threads)
    return report


class _Model(NamedTuple):
    where: str
    files: list[FileHandle]
    layers: _Layers
    variables: Variables  # empty for a legacy file
    threads: int


@contextmanager
def _opened_model(source: Any, options: dict[str, Any]) -> Iterator[_Model]:
    path = os.fsdecode(source) if isinstance(source, str | os.PathLike) else None
    if path is not None and os.path.isdir(path):
        source = path = _weights_in_directory(path)
    if path is not None and path.lower().endswith(".json"):
        with ExitStack() as stack:
            variables = read_shards(path, options, stack)
            yield _Model(printable(path), variables.files, variables.layers(), variables, 0)
        return
    with opened(source, options) as (file, root, threads):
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
        yield _Model(printable(file.name), [file], layers, variables, threads)


def _weights_in_directory(folder: str) -> str:
    """Keras can save the members of a `.keras` archive in a plain directory."""
    names = os.listdir(folder)
    for name in ("model.weights.h5", "model.weights.json"):
        if name in names:
            return os.path.join(folder, name)
    raise FileNotFoundError(
        errno.ENOENT,
        f"expected model.weights.h5 in a saved Keras model, but found {some(sorted(names))}",
        folder,
    )


def _result_dtype(dataset: Node, wanted: np.dtype[Any] | None, stored: Any) -> np.dtype[Any]:
    shape_of(dataset)
    own = source_dtype(dataset, stored_for(dataset, stored))
    kind = number_kind(own)
    if kind is None:
        raise DTypeError(
            f"{dataset.where}: it holds opaque 2-byte items, which is how Keras writes bfloat16; "
            'if that is what they are, pass stored="bfloat16"'
        )
    if kind != "f" or wanted is None:
        return own
    check_cast(dataset, own, wanted, "same_kind")
    return wanted


def _name_faults(
    where: str, report: LoadReport, found: _Layers, own_names: dict[str, list[str]]
) -> list[Error]:
    faults: list[Error] = [
        NotFoundError(
            f"{where}: no layer with weights is named '{printable(name)}'; the closest are "
            f"{some(_closest(name, [*found, *own_names]))}"
        )
        for name in report.missing
        if name not in own_names
    ]
    if report.unexpected:
        faults.append(
            NotFoundError(
                f"{where}: there are no targets for {some(report.unexpected, 20)}; add them, or "
                "pass strict=False"
            )
        )
    return faults


def _closest(name: str, names: list[str]) -> list[str]:
    import difflib

    return difflib.get_close_matches(name, dict.fromkeys(names), 3, 0)
