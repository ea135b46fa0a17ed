"""Opening a model that lies in several files: a list of them, or a JSON index."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from .._errors import ExternalDataError, FormatError, LimitError, printable, some
from .._native._files import FileHandle
from .._native._nodes import Node
from .opening import opened
from .options import label_of, make_settings, storage_options_for
from .url_text import is_url, url_beside
from .urls import at_one_commit, read_url

# An index of 140,000 tensors, as the largest open models have, takes 14 MB.
_MOST_INDEX_BYTES = 256 << 20
# Control characters and lone surrogates. Unusual spaces and joiners are ordinary in file names.
_NOT_IN_A_NAME = "[\0-\x1f\x7f-\x9f\ud800-\udfff]"
# A folder of one revision in Hugging Face's cache. Its files are symlinks into the repository's
# own blobs, or through those into the blobs that all repositories share.
_HUB_SNAPSHOT = r"(?s)((.*)/(?:models|datasets|spaces)--[^/]+)/snapshots/.+"
_HUB_SHARED_BLOB = r"/blobs/[0-9a-f]{2}/[0-9a-f]{64}"

_Path = str | os.PathLike[str]


class Shard(NamedTuple):
    file: FileHandle
    #: The file's root, or the group that was given in place of a file.
    root: Node
    #: The names that an index says it holds.
    listed: list[str]


class Shards(NamedTuple):
    #: How a message about all of them starts. None for a source that is one file.
    where: str | None
    members: list[Shard]
    #: The thread limit, or 0 for the files' own.
    threads: int


@contextmanager
def opened_shards(source: Any, options: dict[str, Any], is_weights: bool) -> Iterator[Shards]:
    """As ``opened``, for a list of sources and for the path or URL of an index too."""
    where: str | None = None
    sources: list[tuple[Any, list[str]]] = [(source, [])]
    if isinstance(source, list | tuple):
        if not source:
            raise ValueError("the list of shards is empty; if it comes from a pattern, check that")
        sources = [(member, []) for member in at_one_commit(source, options)]
    elif isinstance(source, str | os.PathLike) and label_of(source).lower().endswith(".json"):
        where = label_of(source)
        (index,) = at_one_commit([source], options)
        sources = list(_listed_shards(index, options).items())

    with ExitStack() as stack:
        members, threads = [], 0
        for member, listed in sources:
            file, root, threads = stack.enter_context(
                opened(member, options, is_weights=is_weights, is_one_of_many=len(sources) > 1)
            )
            members.append(Shard(file, root, listed))
        if where is None and len(members) > 1:
            where = f"{printable(members[0].file.name)} and the other shards"
        yield Shards(where, members, threads)


def read_index(path: _Path, expected: str, options: dict[str, Any]) -> dict[str, Any]:
    """JSON whose ``weight_map`` is an object. ``expected`` says what it should be, for errors."""
    import json  # late, to keep importing h5fast quick

    expected = f"{label_of(path)}: expected {expected}, JSON with a 'weight_map'"
    try:
        text = _contents(path, options)
    except LimitError:
        raise FormatError(f"{expected}, found a file too large to be one") from None
    try:
        index = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{expected}, found {text[:40]!r}, which is not JSON: {error}") from None
    if not isinstance(index, dict) or not isinstance(index.get("weight_map"), dict):
        found = f"the keys {some(index)}" if isinstance(index, dict) else type(index).__name__
        raise FormatError(f"{expected}, found {found}")
    return index


def _contents(path: _Path, options: dict[str, Any]) -> bytes:
    if is_url(path):
        return read_url(path, storage_options_for(path, options), _MOST_INDEX_BYTES)
    with open(path, "rb") as stream:
        if os.fstat(stream.fileno()).st_size > _MOST_INDEX_BYTES:
            raise LimitError
        return stream.read()


def _listed_shards(index: _Path, options: dict[str, Any]) -> dict[str, list[str]]:
    """Where each shard is, with the tensors that the index puts in it."""
    external = make_settings(index, **options)["external"]
    names: dict[str, list[str]] = {}
    for tensor, name in read_index(index, "an index of shards", options)["weight_map"].items():
        if not isinstance(name, str) or not name or re.search(_NOT_IN_A_NAME, name):
            advice = "; h5fast.layouts.keras reads Keras's" if isinstance(name, list) else ""
            raise FormatError(
                f"{label_of(index)}: expected the name of a shard for {some([tensor])}, "
                f"found {name!r:.80}{advice}"
            )
        names.setdefault(os.path.normpath(name), []).append(tensor)
    if not names:
        raise FormatError(f"{label_of(index)}: its 'weight_map' is empty; save the model again")
    return {locate_shard(index, name, external): names[name] for name in sorted(names)}


def locate_shard(index: _Path, name: str, external: str) -> str:
    """The path or URL of a shard that an index names, if ``external=`` allows it."""
    refusal = f"{label_of(index)}: refers to the shard {some([name])}"
    if external == "none":
        raise ExternalDataError(
            f'{refusal}, but external="none" allows no other file; pass external="nearby"'
        )
    if is_url(index):
        return url_beside(index, name)
    folder = os.path.dirname(index) or os.curdir  # so that a local index cannot name a URL
    # File names are UTF-8 as a rule, even where the locale says ASCII.
    path = os.path.join(folder, os.fsdecode(name.encode("utf-8", "surrogatepass")))
    if external == "nearby" and not _is_within(path, os.path.dirname(os.path.realpath(index))):
        check_stays_in(folder, path, refusal)
    if not os.path.exists(path):
        raise FileNotFoundError(errno.ENOENT, f"{label_of(index)} needs this shard", path)
    return path


def check_stays_in(folder: str, path: str, refusal: str) -> None:
    """Refuse a path that leads out of a model's folder, other than to its blob in a cache."""
    folder = os.path.realpath(folder)
    if not (_is_within(path, folder) or _is_link_to_blob(path, folder)):
        raise ExternalDataError(
            f"{refusal}, which, with symlinks resolved, is outside the folder that "
            'external="nearby" allows; if you trust it, pass external="any"'
        )


def _is_within(path: str, real_folder: str) -> bool:
    return os.path.commonpath([real_folder, os.path.realpath(path)]) == real_folder


def _is_link_to_blob(path: str, real_folder: str) -> bool:
    """The folders of blobs are not resolved, since an archive could hold symlinks of their name."""
    snapshot = re.fullmatch(_HUB_SNAPSHOT, real_folder)
    if snapshot is None or not _is_within(os.path.dirname(path), real_folder):
        return False
    repository, cache = snapshot.groups()
    is_shared = re.fullmatch(re.escape(cache) + _HUB_SHARED_BLOB, os.path.realpath(path))
    return bool(is_shared) or _is_within(path, f"{repository}/blobs")
