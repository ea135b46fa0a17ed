"""URLs as text: which names are URLs, what of one may be shown, and what lies beside one."""

from __future__ import annotations

import posixpath
import re
from typing import TypeGuard

from .._errors import ExternalDataError, printable

# Patterns are compiled on first use, so that a program with no URLs does not wait for them.
# fsspec chains file systems with "::", as in "simplecache::s3://bucket/key".
_URL = r"(?i)(?:[a-z][a-z0-9+._-]*::)*[a-z][a-z0-9+._-]*://"
_LOGIN = r"(?i)(?<=://)[^/?#]*(?<!:):(?!:)[^/?#]*@|(?:(?<=http://)|(?<=https://))[^/?#]*@"
# A login with a "/", "?" or "#" that was not encoded. What comes before that character cannot be a
# server, or else is a bare word while what follows the "@" looks like a server.
_ODD_LOGIN = (
    r"(?is)(?<=://)[^/?#:\[]*:(?!:|\d+(?:[/?#]|$)).*@(?=[\w.:\[\]-]*(?:[/?#]|$))|"
    r"(?:(?<=http://)|(?<=https://)|(?<=ftp://))(?!localhost)[^/?#.\[]*[/?#].*@"
    r"(?=(?:[\w-]+[.:][\w.:-]+|localhost)/)"
)
QUERY = r"(?is)\?.*?(?=::[a-z][a-z0-9+._-]*://|$)"
_SECRET_IN_PROSE = r"\?\S+|(?<![^\s'\"])[^\s'\"?]*@"
# A repository on Hugging Face's hub and its revision, by hf:// or as the hub serves it.
_HUB_REVISION = (
    r"(hf://(?!buckets/)(?:(?:datasets|spaces|models)/)?[^/@]+/[^/@]+)"
    r"(?:@(?:refs/(?:pr|convert)/)?[^/]+)?(?=/)|(https?://[^?#]*?/resolve/)[^/?#]+(?=/)"
)
_SCHEME_FIRST = r"(?i)[a-z][a-z0-9+.-]+:/"  # a URL, with its slashes merged
# What some server or file system would take for a way up, or for more than a path.
_MISLEADING = r"(?i)[\\\x00-\x1f]|%(?:2e|2f|5c)|(?:^|/)\.\.(?:[/;]|$)|^/"


def is_url(name: object) -> TypeGuard[str]:
    """Only a ``str`` is ever a URL: a ``Path`` is always a path."""
    return isinstance(name, str) and "://" in name and re.match(_URL, name) is not None


def is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def without_login(url: str) -> str:
    return re.sub(_LOGIN, "", url)


def has_odd_password(url: str) -> bool:
    return re.search(_ODD_LOGIN, without_login(url)) is not None


def without_secrets(url: str) -> str:
    """The URL without its password and its query, which may be a signature."""
    return re.sub(QUERY, "", re.sub(_ODD_LOGIN, "", without_login(url)))


def prose_without_secrets(text: str) -> str:
    """A library's message without the secrets of the URLs, or parts of URLs, that it quotes."""
    return re.sub(_SECRET_IN_PROSE, "", text)


def describe_failure(error: BaseException) -> str:
    return printable(prose_without_secrets(str(error))) or type(error).__name__


def hub_branch(url: str) -> str | None:
    """The part of a hub's URL that names a repository and a revision that may move."""
    found = re.search(_HUB_REVISION, url)
    return found[0] if found and not re.search(r"[@/][0-9a-f]{40}$", found[0]) else None


def at_commit(url: str, commit: str | None) -> str:
    if not (commit and re.fullmatch(r"[0-9a-f]+", commit)):
        return url
    return re.sub(
        _HUB_REVISION, lambda at: f"{at[1]}@{commit}" if at[1] else at[2] + commit, url, count=1
    )


def url_beside(url: str, name: str) -> str:
    """The URL of ``name``, a relative path that must stay at or below ``url``'s prefix."""
    from urllib.parse import quote  # late, to keep importing h5fast quick

    found = re.match(_URL, url)
    assert found, "not a URL"
    scheme, rest = url[: found.end()], url[found.end() :]
    over_http = is_http(scheme.rpartition("::")[2])
    path = posixpath.normpath(name)
    if (
        re.search(_MISLEADING, path)
        or re.match(_SCHEME_FIRST, path)
        or (not over_http and re.search(r"::|[?#]", path))
    ):
        raise ExternalDataError(
            f"{printable(without_secrets(url))}: refers to the file '{printable(name)}', but a "
            "remote file may refer only to plain names below its own prefix; download the files "
            "to read them together"
        )
    if over_http:
        # The query stays, since one token often signs a whole folder.
        own, mark, query = rest.partition("#")[0].partition("?")
        folder = own.rpartition("/")[0] or own
        return f"{scheme}{folder}/{quote(path, errors='surrogateescape')}{mark}{query}"
    own, mark, outer = rest.partition("::")
    folder, slash, _ = own.partition("?")[0].rpartition("/")
    return f"{scheme}{folder}{slash}{path}{mark}{outer}"
