"""Names in HDF5 are bytes. As in h5py, those that are valid UTF-8 are shown as text."""

from __future__ import annotations

from .._native._calls import encode_name as encode_name


def decode_name(name: bytes) -> str | bytes:
    try:
        return name.decode()
    except UnicodeDecodeError:
        return name


def escape_name(name: bytes) -> str:
    """A name in the engine's form, which is always text."""
    return name.decode("utf-8", "surrogateescape")


def as_str(value: bytes | str) -> str:
    """A byte that is not UTF-8 becomes a surrogate, which ``printable`` shows as that byte."""
    return escape_name(value) if isinstance(value, bytes) else str(value)


def unescape_name(name: str) -> str | bytes:
    return name if name.isascii() else decode_name(encode_name(name))
