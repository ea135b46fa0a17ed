"""What numbers stand for: the codes of labels, and the columns of an AnnData or 10x matrix."""

from __future__ import annotations

import re
from typing import Any

from .._errors import DTypeError, ShapeError
from .._h5py.dataset import Dataset
from .._h5py.group import Group
from .._native._files import FileHandle
from .._native._handles import wrap
from .._native._nodes import Node
from .._types.dtypes import check_enum_dtype

#: From a dataset's name to that of its categories, in AnnData's layout and in its old one.
_CATEGORIES = {"(.*)/codes": r"\1/categories", "(.*/obs)/([^/]*)": r"\1/__categories/\2"}
#: From a matrix's name to that of its genes, for AnnData and for 10x.
_GENES = {"(.*)/(X|layers/[^/]*)": r"\1/var", "(/matrix)": r"\1/features/id"}


class Vocabulary:
    """What one field's codes and columns stand for, which must be the same in every part."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._meanings: dict[int, tuple[Any, str]] = {}
        self._first: tuple[FileHandle, Node] | None = None
        self._genes: list[Any] | None = None

    def learn_codes(self, file: FileHandle, dataset: Node) -> None:
        if dataset.type_class == "enum":
            members = check_enum_dtype(wrap(file, dataset).dtype) or {}
            names = [(code, name) for name, code in members.items()]
        else:
            names = list(enumerate(categories_of(file, dataset)))
        for code, name in names:
            known, where = self._meanings.setdefault(code, (name, dataset.where))
            if known != name:
                raise DTypeError(
                    f"{dataset.where}: in field {self._key!r} the code {code} means {name!r:.80}, "
                    f"but in {where} it means {known!r:.80}; save every part with the same "
                    "categories, or name a categorical's group to get its labels"
                )

    def learn_columns(self, file: FileHandle, matrix: Node) -> None:
        """Two files may spell their genes differently, but not put one in different columns."""
        if self._first is None:
            self._first = file, matrix
            return
        if self._genes is None:
            self._genes = _names_beside(*self._first, _GENES)
        if not self._genes or (genes := _names_beside(file, matrix, _GENES)) == self._genes:
            return
        known = set(self._genes)
        for column, (gene, first) in enumerate(zip(genes, self._genes, strict=False)):
            if gene != first and gene in known:
                raise ShapeError(
                    f"{matrix.where}: in field {self._key!r} column {column} is {gene!r:.80}, but "
                    f"in {self._first[1].where} it is {first!r:.80}; save every part with the same "
                    "genes, in one order"
                )


def categories_of(file: FileHandle, codes: Node) -> list[Any]:
    return _names_beside(file, codes, _CATEGORIES)


def _names_beside(file: FileHandle, node: Node, rules: dict[str, str]) -> list[Any]:
    """Nothing, unless a rule leads from the node's name to a list."""
    for pattern, template in rules.items():
        if match := re.fullmatch(pattern, node.name):
            found = wrap(*file.find(None, "/")).get(match.expand(template))
            if isinstance(found, Group) and isinstance(index := found.attrs.get("_index"), str):
                found = found.get(index)
            if isinstance(found, Group):  # of strings that may be missing
                found = found.get("values")
            if isinstance(found, Dataset) and found.ndim == 1:
                return list(found[()].tolist())
    return []
