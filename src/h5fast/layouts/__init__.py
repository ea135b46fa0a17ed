"""Loaders for the HDF5 layouts of Caffe and MyCaffe, Keras, Samsung ONE and LBANN."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import caffe, keras, lbann, one

__all__ = ["caffe", "keras", "lbann", "one"]


def __getattr__(name: str) -> ModuleType:
    if name in __all__:
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
