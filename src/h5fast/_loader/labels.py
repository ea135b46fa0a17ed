"""Labels that are stored as numbers must mean the same in every part."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from .._errors import DTypeError, NotFoundError
from .._native._files import FileHandle
from .._native._handles import wrap
from .._native._nodes import Node
from .._types.dtypes import check_enum_dtype


class Vocabulary:
    """What each of one field's codes stands for, in the parts so far."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._meanings: dict[int, tuple[Any, str]] = {}

    def learn(self, file: FileHandle, dataset: Node) -> None:
        for code, name in _names_of_codes(file, dataset).items():
            known, where = self._meanings.setdefault(code, (name, dataset.where))
            if known != name:
                raise DTypeError(
                    f"{dataset.where}: in field {self._key!r} the code {code} means {name!r:.80}, "
                    f"but in {where} it means {known!r:.80}; save every part with the same "
                    "categories, or load them apart"
                )


def _names_of_codes(file: FileHandle, dataset: Node) -> dict[int, Any]:
    """Those of an enum, or of an AnnData categorical. Nothing for any other dataset."""
    if dataset.type_class == "enum":
        members = check_enum_dtype(wrap(file, dataset).dtype) or {}
        return {code: name for name, code in members.items()}
    if dataset.name.endswith("/codes"):
        with suppress(NotFoundError):
            owner, categories = file.find(None, dataset.name.removesuffix("codes") + "categories")
            if categories.kind == "dataset" and len(categories.shape or ()) == 1:
                return dict(enumerate(wrap(owner, categories)[()].tolist()))
    return {}
