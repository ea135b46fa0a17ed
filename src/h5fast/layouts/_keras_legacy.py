"""The legacy `.h5` layouts, in which attributes list the layers and their weights."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._errors import FormatError
from .._native._files import FileHandle
from .._native._handles import wrap
from .._native._nodes import Node
from .._types.names import as_str
from ._keras_variables import Layers
from ._objects import find_optional, require

_LAYOUT = "a legacy Keras file"


def find_legacy_layers(file: FileHandle, root: Node) -> Layers | None:
    """The datasets of each layer that has any, in the model's order. None for another layout."""
    layer_names = _names(file, root, "layer_names")
    if layer_names is None and (inner := _optional_group(file, root, "model_weights")):
        layer_names = _names(*inner, "layer_names")
        if layer_names is not None:
            file, root = inner
    if layer_names is None:
        return _find_numbered_layers(file, root)

    groups = {name: require(file, root, name, "group", _LAYOUT) for name in layer_names}
    if own := _optional_group(file, root, "top_level_model_weights"):
        groups["top_level_model_weights"] = own
    return {
        layer: _datasets(owner, group, names)
        for layer, (owner, group) in groups.items()
        if (names := _names(owner, group, "weight_names"))
    }


def _find_numbered_layers(file: FileHandle, root: Node) -> Layers | None:
    """Keras 0.x: groups `layer_<k>`, or one group `graph`, of datasets `param_<p>`."""
    count = _count(file, root, "nb_layers")
    graph = _optional_group(file, root, "graph")
    if count is not None:
        names = (f"layer_{index}" for index in range(count))
        groups = {name: require(file, root, name, "group", _LAYOUT) for name in names}
    elif graph and _count(*graph, "nb_params") is not None:
        groups = {"graph": graph}
    else:
        return None
    return {
        layer: _datasets(owner, group, (f"param_{i}" for i in range(count)))
        for layer, (owner, group) in groups.items()
        if (count := _count(owner, group, "nb_params"))
    }


def _datasets(file: FileHandle, group: Node, names: Iterable[str]) -> dict[str, Node]:
    datasets = {}
    for name in names:
        if name in datasets:
            raise FormatError(
                f"{group.where}: expected distinct weight names, found {name!r} twice"
            )
        datasets[name] = require(file, group, name, "dataset", _LAYOUT)[1]
    return datasets


def _optional_group(file: FileHandle, root: Node, name: str) -> tuple[FileHandle, Node] | None:
    found = find_optional(file, root, name)
    return found if found and found[1].kind == "group" else None


def _count(file: FileHandle, group: Node, attribute: str) -> int | None:
    value = wrap(file, group).attrs.get(attribute)
    if value is None:
        return None
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "iu" or array.item() < 0:
        raise FormatError(f"{group.where}: expected a count in '{attribute}', found {value!r}")
    return int(array.item())


def _names(file: FileHandle, group: Node, attribute: str) -> list[str] | None:
    """A list of names, which Keras splits into `<attribute>0`, `<attribute>1`... if it is long."""
    attributes = wrap(file, group).attrs
    pieces: list[Any] = []
    if (whole := attributes.get(attribute)) is not None:
        pieces.append(whole)
    else:
        while (piece := attributes.get(f"{attribute}{len(pieces)}")) is not None:
            pieces.append(piece)
    if not pieces:
        return None
    names = [name for piece in pieces for name in np.ravel(piece).tolist()]
    for name in names:
        if not isinstance(name, str | bytes):
            raise FormatError(f"{group.where}: expected names in '{attribute}', found {name!r}")
    return list(map(as_str, names))
