"""Checks on the arguments that the layouts share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal

#: A layout converts any number whose value fits its target. With "unsafe", the others saturate.
LayoutCasting = Literal["unsafe"] | None


def check_layout_casting(casting: LayoutCasting) -> None:
    if casting not in (None, "unsafe"):
        raise ValueError(f'casting must be None, or "unsafe" to saturate, not {casting!r}')


def target_lists(layers: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    """`layers` with each value as a list, so that `module.parameters()` will do."""
    check_layer_names(layers)
    return {name: target_list(name, targets) for name, targets in layers.items()}


def check_layer_names(layers: Mapping[str, Any]) -> None:
    if not isinstance(layers, Mapping):
        raise TypeError(
            f"layers must map each layer's name to a list of targets, not be a "
            f"{type(layers).__name__}"
        )
    for name in layers:
        if not isinstance(name, str):
            raise TypeError(f"a layer's name must be a str, not {name!r}")


def target_list(name: str, targets: Iterable[Any]) -> list[Any]:
    # A lone tensor is iterable too, and would be taken for a list of its rows.
    if hasattr(targets, "shape") or isinstance(targets, Mapping | str):
        raise TypeError(
            f"layers[{name!r}] must be a list of targets, such as [weight, bias], "
            f"not a {type(targets).__name__}"
        )
    return list(targets)
