"""From whatever a caller has (a path, a URL, bytes, a file object) to an open file."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.machinery import PathFinder
from typing import Any

from .._errors import (
    FileChangedError,
    FormatError,
    LiveFileError,
    NotFoundError,
)
from .._native._calls import add_plugin_folder
from .._native._files import FileHandle
from .._native._handles import GroupHandle, Handle
from .._native._nodes import Node
from .file_objects import Content, resolve_file_object
from .options import label_of, make_settings, storage_options_for, thread_limit
from .transport import Transport
from .url_text import is_url
from .urls import connect

_LONGEST_PATH = 4096


def open_handle(name: Any, /, **options: Any) -> FileHandle:
    return open_with(name, make_settings(name, **options), options)


def open_with(name: Any, settings: dict[str, Any], options: dict[str, Any]) -> FileHandle:
    """``options`` need hold only those of File's that are not among the settings."""
    try:
        handle = _open(name, settings, options)
    except FileChangedError as error:
        if not settings["swmr"]:
            raise
        raise LiveFileError(
            f"{label_of(name)}: the file is being written, or its writer never closed it, and "
            "swmr=True opens only finished files; use h5py to follow a growing file, or run "
            "`h5clear -s` if the writer has died"
        ) from error
    if options.get("driver") == "core":
        handle.read_into_memory()
    return handle


def transport_for(url: str, settings: dict[str, Any], options: dict[str, Any]) -> Transport:
    return connect(url, storage_options_for(url, options), settings)


def _open(name: Any, settings: dict[str, Any], options: dict[str, Any]) -> FileHandle:
    _offer_plugins()
    if is_url(name):
        name = transport_for(name, settings, options)
    if isinstance(name, Transport):
        return open_content(name.name, name, settings)
    if isinstance(name, (str, os.PathLike)):
        return FileHandle.open_path(os.fsdecode(name), settings)
    try:
        image = memoryview(name)
    except TypeError:
        label, content = resolve_file_object(name, settings, options.get("lazy"))
        return open_content(label, content, settings)
    with image:
        if not image.c_contiguous:
            raise ValueError("an image of a file must be contiguous; copy it with bytes()")
    try:
        return FileHandle.open_image(name, f"<{type(name).__name__}>", settings)
    except FormatError as error:
        if isinstance(name, bytes) and 0 < len(name) < _LONGEST_PATH and b"\0" not in name:
            error.args = (f"{error} (bytes are a file's contents; give a path as str or Path)",)
        raise


@contextmanager
def opened(
    source: Any, options: dict[str, Any], *, is_weights: bool = False, is_one_of_many: bool = False
) -> Iterator[tuple[FileHandle, Node, int]]:
    """Give a source's file, group and thread limit (0 for the file's). Close what this opens.

    Weights often come from strangers, so by default they may not lead to any other file. One of
    many files does without a descriptor if those are scarce.
    """
    source = getattr(source, "_open_file", source)  # File takes another File's id too
    if not isinstance(source, Handle):
        defaults = {"external": "none"} if is_weights else {}
        with closing(open_handle(source, **defaults | options)) as file:
            if is_one_of_many:
                file.give_way()
            yield *file.find(None, "/"), 0
        return
    if not isinstance(source, GroupHandle):
        raise TypeError(f"{source._node.where}: the source must be a File or a Group")
    if unusable := sorted(options.keys() - {"threads"}):
        raise TypeError(
            f"{source._node.where}: {', '.join(unusable)} cannot be given with an open file; "
            "pass File's options when you open it"
        )
    threads = thread_limit(options.get("threads"))
    yield source._file, source._node, threads or 0


def find(handle: FileHandle, group: Node, path: Any, kind: str) -> tuple[FileHandle, Node]:
    """Look up a path that must lead to a "group" or a "dataset"."""
    if not isinstance(path, (str, bytes)):
        raise TypeError(f"{group.where}: a name must be a str, not {type(path).__name__}")
    handle, node = handle.find(group, path)
    if node.kind != kind:
        raise NotFoundError(
            f"{node.where}: this is a {node.kind}, not a {kind}; h5fast.tree lists what is there"
        )
    return handle, node


@functools.cache
def _offer_plugins() -> None:
    """Find hdf5plugin's filters without importing it, which would import h5py."""
    spec = PathFinder.find_spec("hdf5plugin")
    for folder in (spec and spec.submodule_search_locations) or ():
        add_plugin_folder(os.path.join(folder, "plugins"))


def open_content(name: str, content: Content, settings: dict[str, Any]) -> FileHandle:
    _offer_plugins()
    if isinstance(content, Transport):
        from .._native._remote import open_remote

        return open_remote(content, settings)
    if isinstance(content, tuple):
        return FileHandle.open_descriptor(*content, name, settings)
    return FileHandle.open_image(content, name, settings)
