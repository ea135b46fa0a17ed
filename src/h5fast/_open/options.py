"""Checking the options with which a file is opened."""

from __future__ import annotations

import operator
import os
import sys
from collections.abc import Mapping
from typing import Any

from .._errors import MissingFeatureError, printable, refuse_write
from .transport import CONCURRENCY
from .url_text import is_url, without_secrets

_MOST_THREADS = 256
# h5py's arguments that tune caches or shape a new file. None changes what is read.
_WITHOUT_EFFECT = frozenset(
    {
        "alignment_interval",
        "alignment_threshold",
        "fs_page_size",
        "fs_persist",
        "fs_strategy",
        "fs_threshold",
        "libver",
        "meta_block_size",
        "min_meta_keep",
        "min_raw_keep",
        "page_buf_size",
        "rdcc_nslots",
        "rdcc_w0",
        "track_order",
        "track_times",
        "userblock_size",
    }
)
# The drivers that read one ordinary file, with their own arguments.
_DRIVERS: dict[str | None, tuple[str, ...]] = {
    None: (),
    "sec2": (),
    "stdio": (),
    "fileobj": (),
    "core": ("backing_store", "block_size"),
    "ros3": ("aws_region", "secret_id", "secret_key", "session_token"),
    "direct": ("alignment", "block_size", "cbuf_size"),
}


def make_settings(
    source: object,
    /,
    mode: str = "r",
    *,
    driver: str | None = None,
    threads: int | None = None,
    mmap: bool = False,
    external: str = "nearby",
    max_bytes: int | None = None,
    accelerate: bool = True,
    locking: bool | str | None = None,
    rdcc_nbytes: int | None = None,
    detect_changes: bool = True,
    trusted: bool = True,
    swmr: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    max_requests: int | None = None,
    pickle_credentials: bool = False,
    lazy: bool | None = None,
    **h5py_options: object,
) -> dict[str, Any]:
    """File's options in the form that the engine takes. ``source`` is only for messages."""
    if mode != "r":
        refuse_write(label_of(source), f"open with mode={mode!r}")
    if driver not in _DRIVERS or (driver == "ros3" and not is_url(source)):
        raise MissingFeatureError(
            f"{label_of(source)}: driver={driver!r} is not supported; use h5py"
        )
    for name in h5py_options:
        if name not in _WITHOUT_EFFECT and name not in _DRIVERS[driver]:
            raise TypeError(f"File() got an unexpected keyword argument {name!r}")
    if storage_options and not is_url(source):
        raise TypeError(f"{label_of(source)}: storage_options apply only to a URL")
    if lazy not in (None, True, False):
        raise ValueError(f"lazy must be True, False or None, not {lazy!r}")
    if external not in ("none", "nearby", "any"):
        raise ValueError(f'external must be "none", "nearby" or "any", not {external!r}')
    if not (trusted or accelerate):
        raise ValueError("trusted=False forbids libhdf5 and accelerate=False demands it; pass one")
    return {
        "threads": thread_limit(threads),
        "mmap": bool(mmap),
        "external": external,
        "max_bytes": _positive("max_bytes", max_bytes, sys.maxsize),
        "accelerate": bool(accelerate),
        "locking": wants_locking(locking) or bool(swmr),  # we cannot follow a writer
        "rdcc_nbytes": _cache_bytes(rdcc_nbytes),
        "detect_changes": bool(detect_changes),
        "trusted": bool(trusted),
        "swmr": bool(swmr),
        "max_requests": _positive("max_requests", max_requests, CONCURRENCY),
        "pickle_credentials": bool(pickle_credentials),
    }


def storage_options_for(url: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The storage options given, with the arguments of h5py's ros3 driver in s3fs's words."""
    given = dict(options.get("storage_options") or {})
    if options.get("driver") != "ros3":
        return given
    region, key, secret, token = (os.fsdecode(options.get(name, "")) for name in _DRIVERS["ros3"])
    if url.startswith("s3://"):
        keys = {"key": key, "secret": secret, "token": token or None} if key else {"anon": True}
        return keys | ({"client_kwargs": {"region_name": region}} if region else {}) | given
    if key:
        raise MissingFeatureError(f"{label_of(url)}: to sign requests, give an s3:// URL")
    return given


def label_of(source: object) -> str:
    """What messages call a source that is not open."""
    if is_url(source):
        return printable(without_secrets(source))
    if isinstance(source, str | os.PathLike):
        return printable(os.fsdecode(source))
    return f"<{type(source).__name__}>"


def thread_limit(threads: Any) -> int | None:
    return _positive("threads", threads, _MOST_THREADS)


def _positive(option: str, value: Any, most: int) -> int | None:
    if value is None:
        return None
    if isinstance(value, float) and value.is_integer():  # such as 4e9
        value = int(value)
    if operator.index(value) < 1:
        raise ValueError(f"{option} must be 1 or more, or None for the default, not {value}")
    return min(operator.index(value), most)


def _cache_bytes(value: float | None) -> int | None:
    return None if value is None or value < 0 else int(min(value, sys.maxsize))


def wants_locking(locking: bool | str | None) -> bool:
    if locking is None:
        return os.environ.get("HDF5_USE_FILE_LOCKING") not in ("FALSE", "0")
    if locking not in (True, False, "true", "false", "best-effort"):
        raise ValueError(f'locking must be True, False, "best-effort" or None, not {locking!r}')
    return locking not in (False, "false")
