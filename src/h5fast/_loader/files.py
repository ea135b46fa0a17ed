"""From a pattern or a list to the files that it means."""

from __future__ import annotations

import errno
import glob
import os
from typing import Any

from .._errors import refuse_h5py_object
from .._open.options import label_of
from .._open.url_text import is_url
from .arguments import refuse_set


def matching_files(pattern: str | os.PathLike[str]) -> list[str]:
    """Sorted. A URL, or the path of a file that exists, stands for itself."""
    if is_url(pattern):
        if "*" in label_of(pattern):
            raise ValueError(f"{label_of(pattern)}: a URL cannot be a pattern; give a list of URLs")
        return [pattern]
    text = os.fsdecode(pattern)
    if os.path.isdir(text):
        advice = f"expected a pattern such as {os.path.join(text, '*.hdf5')!r}, not a directory"
        raise IsADirectoryError(errno.EISDIR, advice, text)
    paths = [text] if os.path.exists(text) else sorted(glob.glob(text, recursive=True))
    if not paths:
        raise FileNotFoundError(errno.ENOENT, "No file matches the pattern", text)
    return paths


def list_sources(source: Any) -> list[Any]:
    """Everything that a Loader's ``source`` names, in order."""
    refuse_h5py_object(source)
    if isinstance(source, str | os.PathLike):
        return matching_files(source)
    refuse_set("source", source)
    # A generator, such as Path.glob's, is a list; a file object, which also iterates, is not.
    is_iterator = hasattr(source, "__next__") and not hasattr(source, "read")
    if not (is_iterator or isinstance(source, list | tuple)):
        return [source]
    sources = [each for item in source for each in list_sources(item)]
    if not sources:
        raise ValueError("source is empty; give at least one HDF5 file")
    return sources
