"""Opening the files, and finding each field in each of their parts."""

from __future__ import annotations

import fnmatch
import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._errors import DTypeError, NotFoundError, ShapeError, printable, some
from .._native._calls import configuration
from .._native._files import FileHandle
from .._native._handles import Handle, wrap
from .._native._nodes import Node
from .._open.opening import opened
from .._open.options import label_of
from .._open.transport import CONCURRENCY
from .._open.url_text import is_url
from .._sparse.stored import StoredMatrix, is_sparse
from .._types.casting import as_dtype, kind_of
from .._types.dtypes import Empty
from .field import Field
from .labels import Meanings, Vocabulary, categories_of, meanings_of
from .nodes import Nodes

#: Later files are opened again for each read.
_MOST_OPEN_FILES = 128
#: Slow lookups make the core fetch much of a remote tree, which threads would only fetch again.
_FIRST_LOOKUPS = 256

#: `map`, or the same on threads.
_Map = Callable[..., Iterator[Any]]


class Part(NamedTuple):
    file: FileHandle
    node: Node


class _Found(NamedTuple):
    """What a field names in one part."""

    owner: Part
    value: StoredMatrix | NDArray[Any] | None  # unless it is a dataset
    categories: list[Any] | None = None  # if the dataset has codes, and the field their labels
    meanings: Meanings | None = None  # if they must agree with other parts'


class Found:
    """What a field names in every part: datasets, or the owners of matrices or attributes."""

    def __init__(self) -> None:
        self.nodes = Nodes()
        self.values: list[Any] = []
        #: For each part that is a categorical: the label of each code, and then None for -1.
        self.labels: dict[int, NDArray[Any]] = {}


class Survey:
    """The parts that are not empty. Closing ``stack`` closes the files that this opened."""

    def __init__(
        self,
        sources: list[Any],
        patterns: list[str],
        fields: dict[str, Field],
        by_rows: bool,
        options: dict[str, Any],
        stack: ExitStack,
    ) -> None:
        #: The rows of each part. A part that is one sample counts as one row.
        self.lengths: list[int] = []
        self.found = {key: Found() for key in fields}
        self._vocabularies = {key: Vocabulary(key) for key in fields}
        #: Of the parts' names and their files', without folders, which differ between machines.
        self.digest = hashlib.sha256()
        #: The most that a plan may use.
        self.threads = sys.maxsize
        self._options, self._stack, self._cores = options, stack, configuration()["threads"]
        with ExitStack() as cleanup:
            each: _Map = map
            if any(map(is_url, sources)):  # so that the round trips overlap
                pool = ThreadPoolExecutor(CONCURRENCY, "h5fast-loader")
                cleanup.callback(pool.shutdown, cancel_futures=True)
                each = pool.map
            roots = each(self._open, sources, count())
            matched = (part for root in roots for part in _match_all(root, patterns, each))
            is_one_part = len(sources) == 1 and patterns == ["."]
            for part, found in each(partial(_find_all, fields, is_one_part), matched):
                if found and (length := _length_of(found, by_rows)):
                    self._add(part, found, length)
        if not self.lengths:
            raise ShapeError(
                f"{label_of(sources[0])}: every part is empty, so there is nothing to load"
            )

    def _open(self, source: Any, number: int) -> Part:
        # The loader's buffer replaces the caches of data, which would only add to its memory.
        is_own = not isinstance(source, Handle)
        options = {"rdcc_nbytes": 0} | self._options if is_own else self._options
        entered = self._stack.enter_context(opened(source, options, is_one_of_many=True))
        file, root, threads = entered
        if is_own:
            file.stream()
        if is_own and number >= _MOST_OPEN_FILES:
            file.give_way(always=True)
        self.threads = min(self.threads, threads or file.options["threads"] or self._cores)
        return Part(file, root)

    def _add(self, part: Part, found: dict[str, _Found], length: int) -> None:
        self.lengths.append(length)
        self.digest.update(ascii((os.path.basename(part.file.name), part.node.name)).encode())
        for key, (owner, value, categories, meanings) in found.items():
            column = self.found[key]
            if len(column.nodes) and (value is None) != (not column.values):
                raise DTypeError(
                    f"{owner.node.where}: field {key!r} is sparse in only one of this and "
                    f"{column.nodes[0].where}; store it in the same way in every part"
                )
            if categories is not None:
                column.labels[len(column.nodes)] = np.array([*categories, None], object)
            if meanings is not None:
                self._vocabularies[key].learn(owner.node, meanings)
            column.nodes.append(*owner)
            if value is not None:
                column.values.append(value)


def _is_pattern(text: str) -> bool:
    return re.search(r"[*?[]", text) is not None


def _match_all(root: Part, patterns: list[str], each: _Map) -> Iterator[Part]:
    """A pattern does not take again what an earlier one has."""
    taken: set[str] = set()
    for pattern in patterns:
        for part in _match(root, pattern, each):
            if not (part.node.name in taken and _is_pattern(pattern)):
                yield part
            if len(patterns) > 1:
                taken.add(part.node.name)


def _match(root: Part, pattern: str, each: _Map) -> Iterator[Part]:
    """In the order of their names. ``**`` stands for any number of groups."""
    if not isinstance(pattern, str):
        raise TypeError(f"parts must be a pattern or a list of them, not {pattern!r}")
    steps = pattern.split("/")
    literal = next((i for i, step in enumerate(steps) if _is_pattern(step)), len(steps))
    top = Part(*root.file.find(root.node, "/".join(steps[:literal]) or "/"[: literal > 0] or "."))
    part = None
    for part in _descend(top, [step for step in steps[literal:] if step], (), each):
        yield part
    if part is None and not _is_empty_group(top):
        raise NotFoundError(
            f"{root.node.where}: nothing matches parts={pattern!r}; "
            f"{printable(top.node.name)} holds {some(_names_in(top))}"
        )


def _descend(top: Part, steps: list[str], above: tuple[Any, ...], each: _Map) -> Iterator[Part]:
    if not steps:
        yield top
        return
    step, rest, identity = steps[0], steps[1:], (top.file.identity, top.node.address)
    if step == "**":
        if identity in above:  # a link back up
            return
        yield from _descend(top, rest or ["*"], (), each)
        rest, above = steps, (*above, identity)
    names = [name for name in _names_in(top) if name == step or fnmatch.fnmatchcase(name, step)]
    for look_up, some_names in (map, names[:_FIRST_LOOKUPS]), (each, names[_FIRST_LOOKUPS:]):
        for member in look_up(partial(top.file.find, top.node), some_names):
            yield from _descend(Part(*member), rest, above, each)


def _names_in(part: Part) -> list[str]:
    is_group = part.node.kind == "group"
    return sorted(link.name for link in part.file.links(part.node)) if is_group else []


def _is_empty_group(part: Part) -> bool:
    return part.node.kind == "group" and not _names_in(part)


def _find_all(
    fields: dict[str, Field], is_alone: bool, part: Part
) -> tuple[Part, dict[str, _Found]]:
    try:
        return part, {key: _find(part, field, is_alone) for key, field in fields.items()}
    except NotFoundError:
        if _is_empty_group(part):
            return part, {}
        raise


def _find(part: Part, field: Field, is_alone: bool) -> _Found:
    owner = part if field.name == "." else Part(*part.file.find(part.node, field.name))
    node = owner.node
    if field.attribute is not None:
        value = wrap(*owner).attrs[field.attribute]
        if isinstance(value, Empty):
            raise ShapeError(f"{node.where}: its attribute {field.attribute!r} has no value")
        return _Found(owner, np.asarray(value, object if type(value) is str else None))
    meanings = None if is_alone else meanings_of(*owner)
    if node.kind == "dataset":
        return _Found(owner, None, meanings=meanings)
    if is_sparse(group := wrap(*owner)):
        return _Found(owner, StoredMatrix(group), meanings=meanings)
    if node.kind == "group" and "codes" in group and "categories" in group:
        if field.dtype is not None and kind_of(as_dtype(field.dtype)):
            raise DTypeError(f"{node.where}: it gives labels; for numbers, name its member 'codes'")
        codes = Part(*owner.file.find(node, "codes"))
        return _Found(codes, None, categories_of(*codes))
    raise DTypeError(
        f"{node.where}: this is a {node.kind}, not a dataset or a sparse matrix; name one of its "
        f"members: {some(_names_in(owner))}"
    )


def _length_of(found: dict[str, _Found], by_rows: bool) -> int:
    datasets = {
        key: owner.node if value is None else value
        for key, (owner, value, _, _) in found.items()
        if not isinstance(value, np.ndarray)
    }
    lengths = {k: (0,) if each.shape is None else each.shape[:1] for k, each in datasets.items()}
    if not by_rows:
        return int(set(lengths.values()) != {(0,)})
    if not datasets:
        raise ValueError('attributes have no rows; add a dataset, or pass samples="parts"')
    first = next(iter(datasets))
    for key, each in datasets.items():
        if not lengths[key]:
            raise ShapeError(
                f'{each.where}: field {key!r} is a scalar, with no rows; pass samples="parts" to '
                "make each part one sample"
            )
        if lengths[key] != lengths[first]:
            raise ShapeError(
                f"{each.where}: field {key!r} has {lengths[key][0]} rows, but field {first!r} has "
                f"{lengths[first][0]}; all of a part's fields must have the same length"
            )
    return lengths[first][0]
