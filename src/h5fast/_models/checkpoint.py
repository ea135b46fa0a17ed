"""The datasets of a model by key, whether they lie in one file or in shards."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Any

from .._errors import DTypeError, FormatError, NotFoundError, some
from .._native._files import FileHandle
from .._native._nodes import Node
from .._native._walks import list_datasets
from .._open.opening import find
from .._open.shards import Shard, Shards, opened_shards
from .._read.shapes import shape_of
from .._types import casting as _casting
from . import omissions as _omissions
from .report import closest


@contextmanager
def opened_checkpoint(
    source: Any, group: str, options: dict[str, Any], like_safetensors: bool = False
) -> Iterator[Checkpoint]:
    """safetensors' calls have dots in their keys, and by default open no file but the shards."""
    with opened_shards(source, options, is_weights=like_safetensors) as shards:
        yield Checkpoint(shards, group, dotted=like_safetensors)


def is_numeric(node: Node, has_stored: bool) -> bool:
    if node.rank < 0:
        return False
    if (type_class := node.type_class) != "opaque":
        return type_class in _casting.NUMERIC_CLASSES
    dtype = node.number_dtype
    return dtype is not None and (has_stored or _casting.is_bfloat16(dtype))


class Checkpoint:
    """A model's datasets by their paths below a group, joined by dots if ``dotted``."""

    def __init__(self, shards: Shards, group: str, dotted: bool) -> None:
        self.threads = shards.threads
        self._dotted = dotted
        #: The group in each shard that has it.
        self.groups: list[tuple[FileHandle, Node]] = []
        self._shards: list[Shard] = []
        for shard in shards.members:
            try:
                self.groups.append(find(shard.file, shard.root, group, "group"))
                self._shards.append(shard)
            except NotFoundError:
                if not self.groups and shard is shards.members[-1]:
                    raise
        self.where = shards.where or self.groups[0][1].where
        self._files: dict[Node, FileHandle] = {}
        self._links: list[str] = []
        self._datasets: dict[str, Node] | None = None
        if shards.where is not None:
            self.datasets()  # shards are checked against each other, however little is read

    def datasets(self) -> dict[str, Node]:
        """Every dataset, numeric or not, but for those behind external links."""
        if self._datasets is None:
            datasets: dict[str, Node] = {}
            for shard, (file, top) in zip(self._shards, self.groups, strict=True):
                paths, nodes, external_paths = list_datasets(top)
                self._links += map(self._key, external_paths)
                keys = map(self._key, paths) if self._dotted else paths
                for key, node in zip(keys, nodes, strict=True):
                    if datasets.setdefault(key, node) is not node:
                        _settle_clash(datasets, key, node)
                self._files.update(dict.fromkeys(nodes, file))
                if shard.listed:
                    self._check_listed(shard, top, nodes)
            self._datasets = datasets
        return self._datasets

    def file_of(self, node: Node) -> FileHandle:
        """The file that holds a node that this checkpoint gave."""
        return self._files[node]

    def choose(self, names: str | Iterable[str] | None, has_stored: bool) -> dict[str, Node]:
        """The tensors that a list or a pattern names. Warns of those that a pattern cannot give."""
        if names is None or isinstance(names, str):
            return self._matching(names, has_stored)
        nodes = {name: self._require(name) for name in names}
        for node in nodes.values():
            shape_of(node)
            if not is_numeric(node, has_stored):
                may_be_bits = node.number_dtype is not None
                remedy = 'stored="bfloat16" if it is that' if may_be_bits else "read() for it"
                raise DTypeError(
                    f"{node.where}: it is {node.type_class}, not numbers; use {remedy}"
                )
        return nodes

    def find(self, name: str) -> tuple[str, Node] | None:
        """A dataset with its key. The name may also pass an external link, or be "./x" for "x"."""
        if not isinstance(name, str):
            raise TypeError(f"{self.where}: a name must be a str, not {name!r}")
        key = self._key(name)
        if (self._dotted or self._datasets is not None) and key in self.datasets():
            return key, self.datasets()[key]
        for file, top in self.groups:
            for path in {name: None, name.replace(".", "/"): None} if self._dotted else [name]:
                try:
                    holder, node = file.find(top, path, suggest=False)
                except NotFoundError:
                    continue
                if node.kind == "dataset":
                    self._files[node] = holder
                    folder = top.name.rstrip("/") + "/"
                    if holder is file and node.name.startswith(folder):
                        key = self._key(node.name.removeprefix(folder))
                    return key, node
        return None

    def _require(self, name: str) -> Node:
        if len(self.groups) == 1 and not self._dotted:
            file, node = find(*self.groups[0], name, "dataset")
            self._files[node] = file
            return node
        if found := self.find(name):
            return found[1]
        hint = closest(name, list(self.datasets()), 3)
        raise NotFoundError(
            f"{self.where}: there is no tensor {some([name])}; "
            + (f"the closest: {hint}" if hint else "h5fast.tree lists what is there")
        )

    def _matching(self, pattern: str | None, has_stored: bool) -> dict[str, Node]:
        datasets, links = self.datasets(), self._links
        if pattern is not None:
            datasets = {key: node for key, node in datasets.items() if fnmatchcase(key, pattern)}
            separator = "." if self._dotted else "/"
            links = [link for link in links if _omissions.may_match_below(link, pattern, separator)]
        numeric, left_out = {}, {_omissions.EXTERNAL_LINKS: links}
        for key, node in datasets.items():
            if is_numeric(node, has_stored):
                numeric[key] = node
            elif reason := _omissions.why_left_out(node):
                left_out.setdefault(reason, []).append(key)
        _omissions.warn_left_out(self.where, left_out)
        return numeric

    def _key(self, path: str) -> str:
        return path.replace("/", ".") if self._dotted else path

    def _check_listed(self, shard: Shard, top: Node, nodes: list[Node]) -> None:
        """An index may join groups with slashes or with dots."""
        present = {node.name.replace("/", ".") for node in nodes}
        prefix = top.name.rstrip("/").replace("/", ".") + "."
        for name in shard.listed:
            dotted = "." + name.lstrip("/").replace("/", ".")
            if dotted.startswith(prefix) and dotted not in present and not _has(shard, name):
                raise FormatError(
                    f"{self.where}: it puts {some([name])} in {some([shard.file.name])}, which "
                    "lacks it; the index and the shards are not all from one save"
                )


def _has(shard: Shard, name: str) -> bool:
    for path in (name, name.replace(".", "/")):
        try:
            shard.file.find(shard.root, path, suggest=False)
        except NotFoundError:
            continue
        return True
    return False


def _settle_clash(datasets: dict[str, Node], key: str, node: Node) -> None:
    """Two tensors may not share a key. Other data, such as a note in every shard, may."""
    other = datasets[key]
    if not is_numeric(node, has_stored=True):
        return
    if is_numeric(other, has_stored=True):
        remedy = (
            "a tensor must be in one shard only, so check that they are all from one save"
            if node.name == other.name
            else "rename one, or use h5fast.load, whose keys are paths"
        )
        raise FormatError(f"{node.where}: its key {some([key])} is also {other.where}'s; {remedy}")
    datasets[key] = node
