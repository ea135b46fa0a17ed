"""From a URL, or an fsspec file, to its transport. Each library is imported on first use."""

from __future__ import annotations

import errno
import importlib
import re
import sys
import weakref
from collections.abc import Iterable, Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any

from .._errors import LimitError, UnsupportedError, printable
from .._native._calls import default_max_bytes
from .options import make_settings, storage_options_for
from .transport import CONCURRENCY, Settings, Transport
from .url_text import (
    at_commit,
    has_odd_password,
    hub_branch,
    is_http,
    is_url,
    url_beside,
    without_secrets,
)

_PACKAGES = {
    **dict.fromkeys(("s3", "s3a"), "s3fs"),
    **dict.fromkeys(("gs", "gcs"), "gcsfs"),
    **dict.fromkeys(("az", "abfs", "abfss"), "adlfs"),
    "hf": "huggingface_hub",
}
#: fsspec's caches, and whether each keeps blocks rather than whole files.
_CACHES = {"simplecache": False, "filecache": False, "blockcache": True, "cached": True}
_ARCHIVES = ("zip", "tar", "libarchive")
# fsspec empties its cache of file systems in a forked child. If that freed one, it would take its
# sockets out of the event loop that it shares with the parent, whose next request would then hang.
_kept_for_forks: dict[str, Any] = {}
_LEFT_OUT = (
    "the pickle that named this file left out its credentials; give this process its own (in "
    "~/.netrc, or where the store looks), or open the file with pickle_credentials=True"
)


def connect(url: str, storage_options: Mapping[str, Any] | None, settings: Settings) -> Transport:
    """Learn the object's size and version. A missing one is FileNotFoundError."""
    # Late, to keep importing h5fast quick, but before multiprocessing can pickle the file.
    from .credentials import BareURL
    from .discretion import discreetly

    def explain(error: Exception) -> Exception:
        if has_odd_password(url):
            return ValueError(f"{printable(name)}: percent-encode any /, ? or # in the password")
        if isinstance(url, BareURL) and isinstance(error, OSError) and error.errno:
            return OSError(error.errno, f"{error.strerror}. Note that {_LEFT_OUT}", name)
        return error

    options, name = dict(storage_options or {}), without_secrets(url)
    if isinstance(url, BareURL) and not url.is_usable:
        raise PermissionError(errno.EACCES, _LEFT_OUT, name)
    with discreetly(explain):
        if is_http(url):
            transport = _over_http(url, options, name, settings)
        else:
            transport = _in_store(url, options, name, settings)
    transport.url, transport.storage_options = url, options
    # A cycle would keep its memory and descriptors for longer.
    transport.open_beside = partial(_open_beside, weakref.proxy(transport), url, settings)
    return transport


def _open_beside(root: Transport, url: str, settings: Settings, path: str) -> Transport:
    """The core may close a file and open it again, and must then find the same version."""
    found = connect(url_beside(at_commit(url, root.commit), path), root.storage_options, settings)
    found.require_same(root.stamps_beside.setdefault(path, (found.size, found.version)))
    return found


def read_url(
    url: str, storage_options: Mapping[str, Any] | None = None, max_bytes: int | None = None
) -> bytes:
    """All of a small object, such as a JSON index."""
    settings = make_settings(url, max_bytes=max_bytes)
    transport = connect(url, storage_options, settings)
    if transport.size > (limit := byte_limit(settings)):
        raise LimitError(
            f"{printable(transport.name)}: it has {transport.size} bytes and the limit is {limit}"
        )
    return transport.read_all()


def at_one_commit(sources: Iterable[Any], options: dict[str, Any]) -> list[Any]:
    """The same sources, but those on one branch of a hub's repository name its present commit."""
    commits: dict[str, str | None] = {}

    def pinned(url: str) -> str:
        if not (branch := hub_branch(url)):
            return url
        if branch not in commits:
            settings = make_settings(url, **options)
            commits[branch] = connect(url, storage_options_for(url, options), settings).commit
        return at_commit(url, commits[branch])

    return [pinned(source) if is_url(source) else source for source in sources]


def transport_of_fsspec_file(stream: Any, settings: Settings) -> Transport | None:
    """Reach an fsspec file through its file system, so it may be closed. None for other objects."""
    spec = sys.modules.get("fsspec.spec")
    if not (
        spec
        and isinstance(stream, spec.AbstractBufferedFile)
        and isinstance(stream.fs, spec.AbstractFileSystem)
        and stream.readable()
    ):
        return None
    fs, path = _kept(stream.fs), stream.path
    if _speaks(fs, "http") and stream.kwargs != fs.kwargs:  # given to open(), so `fs` lacks them
        fs = type(fs)(*fs.storage_args, **fs.storage_options | stream.kwargs)
    name = without_secrets(fs.unstrip_protocol(path))
    if _speaks(fs, "s3"):
        return _in_s3(fs, path, name, settings, stream.version_id)
    # The file system would give the latest version, whatever this file was opened at.
    if _names_a_version(stream):
        return None
    return _in_file_system(fs, path, name, settings)


def _names_a_version(stream: Any) -> bool:
    if generation := getattr(stream, "generation", None):
        is_pinned = getattr(stream.fs, "version_aware", False)
        return bool(is_pinned or generation != stream.fs.info(stream.path).get("generation"))
    return bool(getattr(stream, "version_id", None))


def byte_limit(settings: Settings) -> int:
    return int(settings["max_bytes"] or default_max_bytes())


def _kept(fs: Any) -> Any:
    if type(fs).async_impl:
        _kept_for_forks[fs._fs_token] = fs
    return fs


def _speaks(fs: Any, protocol: str) -> bool:
    known = type(fs).protocol
    return protocol in ((known,) if isinstance(known, str) else known)


def _require(module: str, name: str, also: str = "") -> None:
    try:
        importlib.import_module(module)
    except ImportError:
        raise UnsupportedError(
            f'{printable(name)}: this URL needs {module}; run: pip install "h5fast[remote]"{also}'
        ) from None


def _over_http(url: str, headers: Mapping[str, Any], name: str, settings: Settings) -> Transport:
    _require("urllib3", name)
    from .http import HTTPTransport

    return HTTPTransport(url, headers, name, byte_limit(settings), settings)


def _in_store(url: str, options: dict[str, Any], name: str, settings: Settings) -> Transport:
    protocol = re.split(r"::|://", url)[0]
    package = _PACKAGES.get(protocol)
    for module in filter(None, ("fsspec", package)):
        _require(module, name, f" {package}" if package else "")
    from fsspec.core import url_to_fs

    from .stores import explained

    if protocol in _CACHES or protocol in _ARCHIVES:
        return _in_chain(url, options, name, settings)
    with explained(name):
        fs, path = url_to_fs(url, **options)
    return _in_file_system(fs, path, name, settings)


def _in_chain(url: str, options: dict[str, Any], name: str, settings: Settings) -> Transport:
    """Each link reads through our transport for the next, so that all see one version."""
    from fsspec import get_filesystem_class

    from .archives import MemberTransport
    from .credentials import fingerprint
    from .disk_cache import CachedTransport

    link, _, rest = url.partition("::")
    protocol, _, path = link.partition("://")
    # As in fsspec, options are the first link's, unless they are under another link's protocol.
    later = {each.partition("://")[0] for each in rest.split("::")} | {"file"}
    below = {key: value for key, value in options.items() if key in later}
    own = {key: value for key, value in options.items() if key not in later}
    own |= own.pop(protocol, {})
    below |= own.pop("target_options", None) or {}
    rest, target = rest or str(own.pop("fo", path)), own.pop("target_protocol", None)
    if target and not is_url(rest):
        rest = f"{target}://{rest}"
    source = _in_store(rest, below, name, settings)
    if protocol in _ARCHIVES:
        kind = get_filesystem_class(protocol)
        return MemberTransport(source, kind, own, kind._strip_protocol(link), name, settings)
    place = fingerprint(at_commit(rest, "0"), below)
    storage = own.get("cache_storage", "TMP")
    return CachedTransport(source, place, storage, _CACHES[protocol], settings)


def _in_file_system(fs: Any, path: str, name: str, settings: Settings) -> Transport:
    from .stores import LocalTransport, StoreTransport, explained

    if _speaks(fs, "dir"):  # which cannot be told to forget its listings
        return _in_file_system(fs.fs, fs._join(path), name, settings)
    if _speaks(fs, "s3"):
        return _in_s3(fs, path, name, settings)
    if _speaks(fs, "hf"):
        # The hub's file system makes one request at a time, and is redirected anew for each.
        from huggingface_hub.utils import build_hf_headers

        with explained(name):
            url, headers = fs.url(path), build_hf_headers(token=fs.token)
        return _over_http(url, headers, name, settings)
    # Anything more, such as an aiohttp session's own authentication, only fsspec can apply.
    is_plain = fs.storage_options.keys() <= {"headers", "block_size", "cache_type", "encoded"}
    if _speaks(fs, "http") and is_http(path) and is_plain and find_spec("urllib3"):
        return _over_http(path, fs.kwargs.get("headers", {}), name, settings)
    kind = LocalTransport if _speaks(fs, "file") else StoreTransport
    return kind(_kept(fs), path, name, settings)


def _in_s3(
    fs: Any, path: str, name: str, settings: Settings, version_id: str | None = None
) -> Transport:
    from .stores import S3Transport

    # botocore allows 10 connections, for all the files of one file system together.
    ours = {"config_kwargs": {"max_pool_connections": 8 * CONCURRENCY} | fs.config_kwargs}
    if hasattr(fs, "local_expiry_check"):  # an older s3fs lacks it
        ours |= {"local_expiry_check": True}
    fs = type(fs)(*fs.storage_args, **fs.storage_options | ours)
    return S3Transport(_kept(fs), path, name, settings, version_id)
