"""URLs and options whose credentials only multiprocessing's own pickles carry."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from multiprocessing.reduction import ForkingPickler
from typing import Any

from .url_text import QUERY, has_odd_password, is_url, without_login, without_secrets

# Anything that is not known to say where an object is may be a secret.
_PUBLIC_PARAMETER = re.compile(
    r"(?i)(alt|dl|download|file|filename|format|generation|id|name|path|raw|ref|rev|revision|"
    r"version|versionid)(=|$)"
)
_PUBLIC_OPTION = re.compile(
    r"account_(host|name)|addressing_style|cache_storage|endpoint(_url)?|fo|host|port|profile|"
    r"project|region_name|signature_version|target_protocol|.*(size|timeout|connections)"
)
# Signing parameters only give access, so a URL names the same object without them. The short ones
# are Azure's.
_SIGNING_PARAMETER = re.compile(
    r"(?i)((x-amz|x-goog|response)-[\w-]+|api[_-]?key|awsaccesskeyid|googleaccessid|key-pair-id|"
    r"(\w+[_-])?(auth|expires|password|policy|secret|sig|signature|token)|"
    r"s(e|i|ip|k[a-z]*id|k[estv]|p|pr|r|rt|s|t|v))(=|$)"
)
_GCSFS_METHODS = ("anon", "cloud", "google_default")
_ROS3_KEYS = ("secret_id", "secret_key", "session_token")


class BareURL(str):
    """A URL from a pickle that left out its credentials, or those in its options."""

    #: The fingerprint that the URL had with its credentials.
    fingerprint: str
    #: False if what the URL lost may have said which object is meant.
    is_usable: bool


def fingerprint(url: str, storage_options: Mapping[str, Any] | None) -> str:
    """What tells one place from another. No password or key goes into it."""
    if isinstance(url, BareURL):
        return url.fingerprint
    place = without_login(url), _public(storage_options or {})
    return hashlib.sha256(ascii(place).encode()).hexdigest()[:32]


def guarded(paths: list[str], options: dict[str, Any]) -> tuple[list[str], dict[str, Any]]:
    """The same paths and options of File, for an object that may be pickled."""
    if options.get("pickle_credentials") or not any(map(is_url, paths)):
        return paths, options
    given = dict(options.get("storage_options") or {})
    public = options | {"storage_options": _public(given)}
    public |= {key: "" for key in _ROS3_KEYS if key in options}
    has_lost_keys = public != options | {"storage_options": given}
    bare = [_bare(path, given, has_lost_keys) if is_url(path) else path for path in paths]
    return _guard(_Paths, paths, bare), _guard(_Options, options, public)


def _bare(url: str, storage_options: dict[str, Any], has_lost_keys: bool) -> str:
    lost: list[str] = []

    def public_part(query: re.Match[str]) -> str:
        parameters = query[0][1:].split("&")
        lost.extend(each for each in parameters if not _PUBLIC_PARAMETER.match(each))
        kept = "&".join(filter(_PUBLIC_PARAMETER.match, parameters))
        return kept and f"?{kept}"

    text = without_secrets(url) if has_odd_password(url) else without_login(url)
    bare = BareURL(re.sub(QUERY, public_part, text))
    if bare == url and (isinstance(url, BareURL) or not has_lost_keys):
        return url
    bare.fingerprint = fingerprint(url, storage_options)
    bare.is_usable = not has_odd_password(url) and all(map(_SIGNING_PARAMETER.match, lost))
    return bare


def _public(options: Mapping[str, Any]) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    for key, value in options.items():
        if isinstance(value, Mapping):
            kept[key] = _public(value)
        elif value is None or isinstance(value, bool) or value in _GCSFS_METHODS:
            kept[key] = value
        elif _PUBLIC_OPTION.fullmatch(str(key)) and isinstance(value, str | int | float):
            kept[key] = without_secrets(value) if is_url(value) else value
    return kept


class _Guarded:
    public: Any

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return type(self.public), (self.public,)

    def __deepcopy__(self, memo: object) -> _Guarded:
        return self


class _Paths(_Guarded, list[str]):
    pass


class _Options(_Guarded, dict[str, Any]):
    pass


def _guard(kind: Any, whole: object, public: object) -> Any:
    value = kind(whole)
    value.public = public
    return value


for _kind in _Paths, _Options:
    ForkingPickler.register(
        _kind, lambda value: (_guard, (type(value), value.copy(), value.public))
    )
