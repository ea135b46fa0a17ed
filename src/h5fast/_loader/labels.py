"""What numbers stand for: the codes of labels, and the columns of an AnnData or 10x matrix."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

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


class Meanings(NamedTuple):
    """What one part says of its codes and its columns, if anything."""

    codes: dict[int, Any]
    genes: list[Any]


def meanings_of(file: FileHandle, node: Node) -> Meanings:
    if node.kind == "dataset" and node.type_class == "enum":
        members = check_enum_dtype(wrap(file, node).dtype) or {}
        return Meanings({code: name for name, code in members.items()}, [])
    return Meanings(dict(enumerate(categories_of(file, node))), _names_beside(file, node, _GENES))


class Vocabulary:
    """What one field's codes and columns stand for, which must be the same in every part."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._meanings: dict[int, tuple[Any, str]] = {}
        self._genes: list[Any] = []
        self._where_genes = ""

    def learn(self, dataset: Node, meanings: Meanings) -> None:
        if meanings.genes and meanings.genes != self._genes:
            self._learn_genes(dataset, meanings.genes)
        for code, name in meanings.codes.items():
            known, where = self._meanings.setdefault(code, (name, dataset.where))
            if known != name:
                raise DTypeError(
                    f"{dataset.where}: in field {self._key!r} the code {code} means {name!r:.80}, "
                    f"but in {where} it means {known!r:.80}; save every part with the same "
                    "categories, or name a categorical's group to get its labels"
                )

    def _learn_genes(self, matrix: Node, genes: list[Any]) -> None:
        """Two files may spell their genes differently, but not put one in different columns."""
        if not self._genes:
            self._genes, self._where_genes = genes, matrix.where
        known = set(self._genes)
        for column, (gene, first) in enumerate(zip(genes, self._genes, strict=False)):
            if gene != first and gene in known:
                raise ShapeError(
                    f"{matrix.where}: in field {self._key!r} column {column} is {gene!r:.80}, but "
                    f"in {self._where_genes} it is {first!r:.80}; save every part with the same "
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
