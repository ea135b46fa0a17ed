"""Keras 3's layout, `<path>/vars/<index>`, in one file or in shards."""

from __future__ import annotations

import errno
import math
import re
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from .._errors import FormatError, NotFoundError, printable, some
from .._native._files import FileHandle
from .._native._handles import wrap
from .._native._nodes import Node
from .._open.opening import opened
from .._open.options import label_of, make_settings
from .._open.shards import locate_shard, read_index
from .._open.urls import at_one_commit
from .._types.names import as_str
from ._objects import index_of, walk

_SHARD_NAME = re.compile(r"(.*_)([0-9]{5})(\.weights\.h5)")
# Keras's optimizers, and what programs call an attribute that holds one.
_OPTIMIZER_NAME = re.compile(
    r"optimi[sz]er|(?<![a-z])(opt|optim|adadelta|adafactor|adagrad|adam|adamax|adamw|ftrl|lamb|"
    r"lion|muon|nadam|rm_?sprop|sgd)s?(?![a-z])"
)

#: The datasets of each layer, by their names in it, in the order in which they were saved.
Layers = dict[str, dict[str, Node]]


class Variables:
    """The `vars` groups of a model. A key is the path of the object that owns one, or "."."""

    def __init__(self) -> None:
        #: Every part of each key's group: shards may hold one each.
        self.groups: dict[str, list[tuple[FileHandle, Node]]] = {}
        self.datasets: dict[str, dict[str, Node]] = {}

    def add(self, file: FileHandle, root: Node) -> None:
        for path, owner, group, members in walk(file, root):
            before, found, within = f"./{path}/".rpartition("/vars/")
            if not found:
                continue
            key = before[2:] or "."
            if not within:
                self.groups.setdefault(key, []).append((owner, group))
            for name, node in members.items():
                if node.kind != "dataset":
                    continue
                first = self.datasets.setdefault(key, {}).setdefault(within + name, node)
                if first is not node:
                    raise FormatError(
                        f"{node.where}: this variable is also in {first.where}; the shards are "
                        "not all from one save"
                    )

    def layers(self) -> Layers:
        """The variables of each object that has any, but for optimizers and metrics."""
        optimizers = {key for key in self.datasets if self._is_optimizer(key)}
        return {
            key: dict(sorted(self.datasets[key].items(), key=lambda item: _natural(item[0])))
            for key in sorted(self.datasets, key=_natural)
            if re.split(r"[/\\]", key)[0] not in ("optimizer", "metrics")
            and optimizers.isdisjoint(_lineage(key))
        }

    def own_names(self, layers: Layers) -> dict[str, list[str]]:
        """For each name that a layer had in the model, the keys of `layers` that it stands for.

        A layer without variables of its own stands for those below it, as an LSTM for its cell.
        """
        below: dict[str, list[str]] = {}
        for key in layers:
            for ancestor in _lineage(key):
                below.setdefault(ancestor, []).append(key)
        names: dict[str, list[str]] = {}
        for key, keys in below.items():
            if (name := self._own_name(key)) is not None:
                names.setdefault(name, []).extend([key] if key in layers else keys)
        return {name: list(dict.fromkeys(keys)) for name, keys in names.items()}

    def _own_name(self, key: str) -> str | None:
        for file, group in self.groups.get(key, ()):
            name = wrap(file, group).attrs.get("name")
            if isinstance(name, str | bytes):
                return as_str(name)
        return None

    def unordered(self, key: str) -> list[str]:
        """The variables of `key` whose order the file does not record: those saved by name."""
        named = [name for name in self.datasets.get(key, ()) if index_of(name) is None]
        return sorted(named, key=_natural) if len(named) > 1 else []

    def _is_optimizer(self, key: str) -> bool:
        """Recognise an optimizer that the model holds in an attribute or a list, as a GAN does.

        The file does not give its class. Its first variable counts steps, but so may a layer's,
        so its attribute, its list, its class (as a list's item) or its own name must agree.
        """
        first = self.datasets[key].get("0")
        if first is None or first.shape != () or first.type_class != "integer":
            return False
        *parents, last = re.split(r"[/\\]", key)
        # A list has no variables, and so no group for them.
        in_list = parents and key[: -len(last) - 1] not in self.groups
        names = [last, self._own_name(key) or "", *(parents[-1:] if in_list else ())]
        return any(_OPTIMIZER_NAME.search(name.lower()) for name in names)

    def total_size(self) -> float:
        """The variables' bytes, as Keras counts them for an index: a bool is one bit."""
        return sum(
            math.prod(node.shape or ()) * (1 / 8 if node.type_class == "bool" else node.item_size)
            for own in self.datasets.values()
            for node in own.values()
        )


def read_shards(path: str, options: dict[str, Any], stack: ExitStack) -> Variables:
    """The union of the shards of a `.weights.json` index, left open on `stack`."""
    external = make_settings(path, **options)["external"]
    (path,) = at_one_commit([path], options)
    weight_map, total_size = _read_index(path, options)
    shard_lists = [[v] if isinstance(v, str) else v for v in weight_map.values()]
    names = sorted({name for shards in shard_lists for name in shards})
    variables = Variables()

    def add(name: str) -> None:
        shard = locate_shard(path, name, external)
        try:
            file, root, _ = stack.enter_context(
                opened(shard, options, is_weights=True, is_one_of_many=True)
            )
        except FileNotFoundError:
            message = f"{label_of(path)} needs this shard beside it"
            raise FileNotFoundError(errno.ENOENT, message, label_of(shard)) from None
        variables.add(file, root)

    for name in names:
        add(name)
    # Keras 3.10.0 lists only each group's first shard. The total says when we have the rest,
    # and so keeps out those that an earlier, larger save left behind.
    if any(isinstance(shards, str) for shards in weight_map.values()):
        for name in _unlisted_shards(names):
            if total_size is not None and variables.total_size() >= total_size:
                break
            try:
                add(name)
            except FileNotFoundError:
                if total_size is None:
                    break
                raise
            if total_size is not None and variables.total_size() > total_size:
                raise FormatError(
                    f"{label_of(path)}: with {some([name])}, the shards hold more than its "
                    "total_size; they are not all from one save"
                )

    for group in weight_map:
        key = group.removesuffix("vars").strip("/") or "."
        own = variables.datasets.get(key, {})
        indices = {index_of(name) for name in own} - {None}
        absent = next((i for i in range(len(indices) if own else 1) if i not in indices), None)
        if absent is not None:
            raise NotFoundError(
                f"{label_of(path)}: variable {absent} of {printable(group)} is in none of the "
                f"shards ({some(names)}); they are not all from one save"
            )
    return variables


def _read_index(
    path: str, options: dict[str, Any]
) -> tuple[dict[str, str | list[str]], float | None]:
    index = read_index(path, "Keras's index of shards", options)
    for group, shards in index["weight_map"].items():
        for name in shards if isinstance(shards, list) else [shards]:
            if not isinstance(name, str) or name in ("", ".", "..") or re.search(r"[/\\\0]", name):
                raise FormatError(
                    f"{label_of(path)}: expected the bare name of a shard beside the index for "
                    f"{printable(group)}, found {name!r}"
                )
    metadata = index.get("metadata")
    total_size = metadata.get("total_size") if isinstance(metadata, dict) else None
    return index["weight_map"], total_size if isinstance(total_size, int | float) else None


def _unlisted_shards(names: list[str]) -> Iterator[str]:
    if match := _SHARD_NAME.fullmatch(names[0]):
        for number in range(100_000):
            if (name := f"{match[1]}{number:05}{match[3]}") not in names:
                yield name


def _lineage(key: str) -> Iterator[str]:
    """`key` and the keys above it, but for the root's."""
    while key:
        yield key
        key = key.rpartition("/")[0]


def _natural(name: str) -> list[str | tuple[int, str]]:
    """A sort key by which 2 comes before 10, and numbers before words."""
    parts = re.split(r"([0-9]+)", name)
    return [(len(part), part) if i % 2 else part for i, part in enumerate(parts)]
