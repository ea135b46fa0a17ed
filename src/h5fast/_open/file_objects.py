"""From a file object to its bytes, the part of a real file that holds them, or a transport."""

from __future__ import annotations

import io
import os
from typing import Any

from .._errors import LimitError, printable, refuse_h5py_object, warn_caller
from .streams import StreamTransport, read_range, size_of
from .transport import Transport
from .url_text import is_url, without_secrets
from .urls import byte_limit, transport_of_fsspec_file

WARN_ABOVE_BYTES = 256 << 20
_ZIP_STORED = 0

# A file's bytes, a descriptor with their start and their size (-1 for the rest), or a transport.
Content = bytes | bytearray | memoryview | tuple[int, int, int] | Transport


def resolve_file_object(
    stream: Any, settings: dict[str, Any], lazy: bool | None
) -> tuple[str, Content]:
    """A program may close the object after opening, so by default it is not used again."""
    refuse_h5py_object(stream)
    if isinstance(stream, io.TextIOBase):
        raise TypeError('the file object is in text mode; open it with "rb"')
    if not (hasattr(stream, "seek") and (hasattr(stream, "read") or hasattr(stream, "readinto"))):
        raise TypeError(
            "expected a path, a bytes-like image or a seekable binary file object, "
            f"not {type(stream).__name__}"
        )
    name = getattr(stream, "name", None)
    if not isinstance(name, (str, bytes, os.PathLike)):
        name = f"<{type(stream).__name__}>"
    name = os.fsdecode(name)
    if is_url(name):
        name = without_secrets(name)

    container, start, size = _find_container(stream)
    if type(container) is io.BytesIO:
        # getvalue() shares the buffer until one side writes, while getbuffer() would pin it.
        image = memoryview(container.getvalue())
        return name, image[start:][: None if size < 0 else size]
    # Not anything with a fileno(): a GzipFile's is that of the compressed bytes.
    is_buffered = type(container) in (io.BufferedReader, io.BufferedRandom)
    if type(container.raw if is_buffered else container) is io.FileIO and container.readable():
        container.flush()
        return name, (container.fileno(), start, size)
    if transport := transport_of_fsspec_file(container, settings):
        if container is not stream:
            from .archives import StoredMemberTransport  # late, to keep importing h5fast quick

            transport.require_same((container.size, transport.version))  # or `start` is stale
            transport = StoredMemberTransport(transport, start, size, settings)
        if lazy is not False:
            return transport.name, transport
        _require_room(transport.name, transport.size, settings)
        return transport.name, transport.read_all()
    return name, _by_seeking(stream, name, settings, lazy)


def _find_container(stream: Any) -> tuple[Any, int, int]:
    """The object that holds the stream's bytes as they are, their start, and their size or -1."""
    # Classes are known by name, since importing their modules would slow every program's start.
    match f"{type(stream).__module__}.{type(stream).__name__}":
        case "tempfile._TemporaryFileWrapper":
            return stream.file, 0, -1
        case "fsspec.implementations.local.LocalFileOpener":
            return stream.f, 0, -1
        # Neither tarfile nor zipfile has a public way to ask where a member lies.
        case "tarfile.ExFileObject" if not stream.closed:
            member = stream.raw
            if [part[:3] for part in member.map] == [(True, 0, member.size)]:  # not sparse
                return member.fileobj, member.offset, member.size
        case "zipfile.ZipExtFile" if not stream.closed and stream.seekable():
            if stream._compress_type == _ZIP_STORED and stream._decrypter is None:
                return stream._fileobj._file, stream._orig_compress_start, stream._orig_file_size
    return stream, 0, -1


def _by_seeking(
    stream: Any, name: str, settings: dict[str, Any], lazy: bool | None
) -> bytearray | Transport:
    size = size_of(stream)
    if lazy or (lazy is None and size > byte_limit(settings)):
        return StreamTransport(stream, name, size, settings)
    _require_room(name, size, settings)
    if lazy is None and size > WARN_ABOVE_BYTES:
        warn_caller(
            f"{printable(name)}: reading all {size >> 20} MiB of this file object into memory; "
            "pass lazy=True to read only what is asked for, or lazy=False to silence this"
        )
    position = stream.tell()
    try:
        return read_range(stream, 0, size)
    finally:
        stream.seek(position)


def _require_room(name: str, size: int, settings: dict[str, Any]) -> None:
    if size > (limit := byte_limit(settings)):
        raise LimitError(
            f"{printable(name)}: reading this file object into memory needs {size} bytes and "
            f"max_bytes is {limit}; open it with lazy=True, or raise the limit"
        )
