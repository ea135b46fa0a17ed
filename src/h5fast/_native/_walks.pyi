from collections.abc import Callable, Iterator
from typing import final

from ._nodes import Link, Node

@final
class WalkEntry(Link):
    """csrc/catalog/walk.h explains the fields. The first is the top: no name or parent."""

    relative_path: str
    node: Node | None
    parent: Node
    error: Exception | None
    depth: int
    link_count: int
    listed_under: str | None
    is_unopened_dataset: bool
    is_repeat: bool
    leaves_file: bool
    is_cycle: bool
    is_cut: bool

def walk(
    top: Node,
    depth: int = -1,
    as_created: bool = False,
    every_path: bool = False,
    announce: Callable[[str], object] | None = None,
) -> Iterator[WalkEntry]:
    """``announce`` is told each link's place before anything behind it is read."""

def list_datasets(top: Node) -> tuple[list[str], list[Node], list[str]]:
    """The relative path and the node of each dataset, by every path and in creation order, and the
    paths that lead out of the file. It is a `walk` that raises the first error, only cheaper."""
