"""Finding the objects that a layout calls for, and saying what is there instead."""

from __future__ import annotations

from collections.abc import Iterator

from .._errors import DTypeError, FormatError, NotFoundError, printable, some
from .._native import _walks
from .._native._files import FileHandle
from .._native._nodes import Link, Node


def index_of(name: str) -> int | None:
    """The number that `name` spells as "%d" would, if it does."""
    if name.isascii() and name.isdigit() and len(name) < 19 and (name[0] != "0" or name == "0"):
        return int(name)
    return None


def contents(file: FileHandle, group: Node) -> str:
    """What a group holds, for a message."""
    return some(link.name for link in file.links(group))


def follow(file: FileHandle, group: Node, link: Link) -> tuple[FileHandle, Node]:
    """A link's object. One that dangles or is refused raises: to skip it would lose a tensor."""
    node = file.follow(group, link)
    return file.find(group, link.name) if node is None else (file, node)


def require(
    file: FileHandle, group: Node, name: str, kind: str, layout: str
) -> tuple[FileHandle, Node]:
    """The group or dataset `name`, which every `layout` has."""
    found = find_optional(file, group, name)
    if found is None:
        raise NotFoundError(
            f"{group.where}: expected the {kind} '{printable(name)}' of {layout}, "
            f"but found {contents(file, group)}"
        )
    check_kind(found[1], kind, layout)
    return found


def numbered_links(file: FileHandle, group: Node, what: str, layout: str) -> list[Link]:
    """The group's links, which must be named 0, 1, 2 and so on, in that order."""
    links = {link.name: link for link in file.links(group)}
    try:
        return [links[str(index)] for index in range(len(links))]
    except KeyError as absent:
        strays = sorted(links.keys() - map(str, range(len(links))))
        raise NotFoundError(
            f"{group.where}: expected {what} named 0 to {len(links) - 1} in {layout}, but "
            f"{absent} is missing; found {some(strays)} instead"
        ) from None


def numbered_datasets(file: FileHandle, group: Node, what: str, layout: str) -> list[Node]:
    """The objects of `numbered_links`, which must all be datasets."""
    datasets = [follow(file, group, link)[1] for link in numbered_links(file, group, what, layout)]
    for dataset in datasets:
        check_kind(dataset, "dataset", layout)
    return datasets


def find_optional(file: FileHandle, group: Node, name: str) -> tuple[FileHandle, Node] | None:
    try:
        return file.find(group, name, suggest=False)
    except NotFoundError:
        return None


def check_kind(node: Node, kind: str, layout: str) -> None:
    if node.kind != kind:
        raise FormatError(f"{node.where}: expected a {kind} here in {layout}, found a {node.kind}")


def class_fault(dataset: Node) -> DTypeError | None:
    """What is wrong, if the dataset does not hold integers or floats."""
    if dataset.type_class in ("integer", "float"):
        return None
    found = "enum (bool)" if dataset.type_class == "bool" else dataset.type_class
    return DTypeError(
        f"{dataset.where}: expected integers or floats, found the class {found}; "
        "read it with h5fast.read, or store it as numbers"
    )


def walk(file: FileHandle, top: Node) -> Iterator[tuple[str, FileHandle, Node, dict[str, Node]]]:
    """Each group from `top` down: its path below `top`, its file, itself and its members."""
    groups: dict[str, tuple[FileHandle, Node, dict[str, Node]]] = {}
    branches: dict[tuple[tuple[int, ...], int], str] = {}  # the groups that hold groups
    tops = [("", file, top)]  # it grows by the groups in other files
    for prefix, file, top in tops:
        groups[prefix] = file, top, {}
        for entry in _walks.walk(top, every_path=True):
            if entry.error:
                raise entry.error
            if entry.depth == 0:
                continue
            path = f"{prefix}/{entry.relative_path}".lstrip("/")
            parent, above = entry.parent, path.rpartition("/")[0]
            owner, node = (file, entry.node) if entry.node else follow(file, parent, entry)
            groups[above][2][entry.name] = node
            if node.kind != "group":
                continue
            if (
                entry.is_cycle
                or branches.setdefault((file.identity, parent.address), above) != above
            ):
                raise FormatError(
                    f"{(node if entry.is_cycle else parent).where}: expected a tree of layers, "
                    "found a link back to a group that was already visited; `h5fast tree` shows it"
                )
            groups[path] = owner, node, {}
            if entry.node is None:
                tops.append((path, owner, node))
    return ((path, *groups[path]) for path in sorted(groups, key=lambda path: path.split("/")))
