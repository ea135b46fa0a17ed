"""Lists of data files: Caffe's text file of paths, or a sequence."""

from __future__ import annotations

import errno
import io
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from .._errors import FormatError, LimitError, printable, refuse_h5py_object
from .._open.options import label_of, storage_options_for
from .._open.url_text import is_url, url_beside
from .._open.urls import at_one_commit, read_url

StrPath = str | os.PathLike[str]
#: The files on a line, and the rest of it from the first word that begins none.
_Split = tuple[list[str], str]

_MOST_WORDS_IN_A_PATH = 32
_MOST_REMOTE_LIST_BYTES = 64 << 20


def absolute_paths(files: Iterable[StrPath]) -> list[str]:
    """Paths that survive a change of directory. A missing file is reported now, not mid-epoch.

    URLs are left as they are: to ask for each would take a round trip.
    """
    refuse_h5py_object(files)
    paths = []
    for file in files:
        if not isinstance(file, str | os.PathLike):
            refuse_h5py_object(file)
            raise TypeError(f"files must hold paths, not a {type(file).__name__}")
        if not is_url(file):
            os.stat(file)
        paths.append(file if is_url(file) else _absolute(os.fsdecode(file)))
    if not paths:
        raise ValueError("files is empty; give at least one HDF5 file")
    return paths


def read_list_file(list_file: StrPath, options: dict[str, Any]) -> list[str]:
    """The absolute paths or the URLs of the files that a list file names, in its order."""
    if is_url(list_file):
        return _read_remote_list(list_file, options)
    list_path = os.fsdecode(list_file)
    folder = os.path.dirname(_absolute(list_path))
    with open(list_path, "rb") as stream:
        text = _text_of(stream, list_path)
    lines = [line.strip() for line in re.split(r"\r\n?|\n", text)]
    splits = {line: _split_line(line, folder) for line in lines}
    splits |= _moved_beside_list(splits, folder)
    paths = []
    for number, line in enumerate(lines, 1):
        found, rest = splits[line]
        if rest:
            raise FileNotFoundError(
                errno.ENOENT,
                f"{printable(list_path)}, line {number}: no such file in the working directory "
                f"({printable(os.getcwd())}) or the list's ({printable(folder)})",
                rest,
            )
        paths += found
    if not paths:
        raise ValueError(
            f"{printable(list_path)}: the list names no files; put a path on each line"
        )
    return paths


def _read_remote_list(url: str, options: dict[str, Any]) -> list[str]:
    """The words of a remote list are names below the list's own prefix."""
    (url,) = at_one_commit([url], options)
    try:
        data = read_url(url, storage_options_for(url, options), _MOST_REMOTE_LIST_BYTES)
    except LimitError as error:
        raise FormatError(f"{error} for a list of files; pass data files in a list") from None
    names = _text_of(io.BytesIO(data), label_of(url)).split()
    if not names:
        raise ValueError(f"{label_of(url)}: the list names no files; put a name on each line")
    return [url_beside(url, name) for name in names]


def _absolute(path: str) -> str:
    # Not abspath, which would cancel ".." against a symbolic link.
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def _text_of(stream: BinaryIO, list_path: str) -> str:
    start = stream.read(4096)
    if b"\0" in start:
        found = "an HDF5 file" if start.startswith(b"\x89HDF") else "UTF-16 or binary data"
        raise FormatError(
            f"{printable(list_path)}: expected a text file that lists HDF5 files, found "
            f"{found}; save the list as UTF-8, or pass data files in a list: [{list_path!r}]"
        )
    text = (start + stream.read()).decode("utf-8", "surrogateescape")
    return text.replace("\ufeff", "")  # joined lists have a byte-order mark in the middle too


def _split_line(line: str, folder: str) -> _Split:
    """Find the files on a line.

    A space may part two paths or belong to one, so each path is the fewest words that name a
    file, unless the whole line does.
    """
    if line and (whole := _locate(line, folder)):
        return [whole], ""
    paths: list[str] = []
    words = [match.span() for match in re.finditer(r"\S+", line)]
    first = 0
    while first < len(words):
        start = words[first][0]
        for _, end in words[first : first + _MOST_WORDS_IN_A_PATH]:
            first += 1
            if path := _locate(line[start:end], folder):
                paths.append(path)
                break
        else:
            return paths, line[start:end]
    return paths, ""


def _spellings(entry: str) -> Iterator[str]:
    """The entry as written, then unquoted, and as Windows or macOS would have meant it."""
    yield entry
    if len(entry) > 2 and entry[0] == entry[-1] and entry[0] in "\"'":
        entry = entry[1:-1]
    entry = entry.replace("\\", "/")
    yield unicodedata.normalize("NFC", entry)
    yield unicodedata.normalize("NFD", entry)


def _locate(entry: str, folder: str) -> str | None:
    for text in dict.fromkeys(_spellings(entry)):
        # File names are UTF-8 as a rule, even where the locale says ASCII.
        spelling = os.fsdecode(text.encode("utf-8", "surrogateescape"))
        for path in (spelling, os.path.join(folder, spelling)):
            if os.path.isfile(path):
                return _absolute(path)
    return None


def _moved_beside_list(splits: dict[str, _Split], folder: str) -> dict[str, _Split]:
    """MyCaffe cuts a line that starts with a dot to its base name, in the list's directory.

    That could be some other file, so it is taken only where the list was evidently moved with its
    files: the line's own directory is gone, no other entry has that base name, and no line that
    starts with a dot is found anywhere but beside the list.
    """
    moved: dict[str, _Split] = {}
    taken = {os.path.basename(path): "" for found, _ in splits.values() for path in found}
    for line, (found, _) in splits.items():
        if not line.startswith("."):
            continue
        if any(not os.path.samefile(os.path.dirname(path), folder) for path in found):
            return {}
        holds_several = re.search(r"\.\w+\s", line)
        if found or holds_several:
            continue
        parent, name = os.path.split(os.path.normpath(line.replace("\\", "/")))
        beside = _locate(os.path.join(folder, name), folder)
        is_gone = not os.path.isdir(parent) and not os.path.isdir(os.path.join(folder, parent))
        if beside and is_gone and taken.setdefault(os.path.basename(beside), parent) == parent:
            moved[line] = [beside], ""
    return moved
