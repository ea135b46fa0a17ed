"""GET as curl and requests send it: logins, redirects, cookies and proxies."""

from __future__ import annotations

import base64
import functools
import ipaddress
import netrc
import os
import ssl
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from http.cookiejar import CookieJar
from typing import Any
from urllib.parse import unquote_to_bytes, urljoin

import urllib3
from urllib3 import BaseHTTPResponse, HTTPHeaderDict, Retry, exceptions
from urllib3.util import parse_url

from .._turns import Turns
from .transport import CONCURRENCY

TIMEOUT = urllib3.Timeout(connect=10, read=20)
_MOST_REDIRECTS = 10
_PROXY_VARIABLES = [f"{kind}_proxy" for kind in ("http", "https", "all", "no")]
_VARIABLES = ["SSL_CERT_FILE", "SSL_CERT_DIR", *_PROXY_VARIABLES, *map(str.upper, _PROXY_VARIABLES)]
_routing = Turns()


class Client:
    """Requests for one URL. Headers and password go only to its own scheme, host and port."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        parts = parse_url(url)
        self._url = parts._replace(auth=None, fragment=None).url
        self._headers = dict(headers)
        if parts.auth:
            self._headers["authorization"] = _basic(unquote_to_bytes(parts.auth))
        #: A URL and its headers: the first request's, and the last's if redirects led elsewhere.
        self._first = self._url, self._headers_for(self._url)
        self._last: tuple[str, HTTPHeaderDict] | None = None
        #: The commit that Hugging Face's hub says the URL leads to.
        self.commit: str | None = None

    def get(self, ours: dict[str, str], retries: Retry) -> BaseHTTPResponse:
        """Skip the redirects for as long as their target answers. A signature may expire."""
        if last := self._last:
            with suppress(exceptions.HTTPError):
                response = _send(*last, ours, retries.new(connect=0, read=1, status=1))
                if response.status in (200, 206):
                    return response
                release(response)
        return self.get_afresh(ours, retries)

    def get_afresh(self, ours: dict[str, str], retries: Retry) -> BaseHTTPResponse:
        (url, headers), cookies = self._first, CookieJar()
        for _ in range(_MOST_REDIRECTS + 1):
            response = _send(url, headers, ours, retries)
            self.commit = self.commit or response.headers.get("X-Repo-Commit")
            location = response.get_redirect_location()
            if not location:
                self._last = None if headers is self._first[1] else (url, headers)
                return response
            release(response)
            cookies.extract_cookies(response, urllib.request.Request(url))  # type: ignore[arg-type]
            url = urljoin(url, location)
            headers = self._headers_for(url)
            cookies.add_cookie_header(request := urllib.request.Request(url))
            if cookie := request.get_header("Cookie"):
                headers["Cookie"] = "; ".join([*headers.getlist("Cookie"), cookie])
        raise exceptions.ResponseError("too many redirects")

    def _headers_for(self, url: str) -> HTTPHeaderDict:
        here, home = parse_url(url), parse_url(self._url)
        if here.scheme not in ("http", "https") or not here.host:
            raise exceptions.LocationValueError
        is_home = (here.scheme, here.netloc) == (home.scheme, home.netloc)
        headers = HTTPHeaderDict(self._headers if is_home else {})
        if here.scheme in ("https", home.scheme) and (login := _netrc_login(here.host)):
            headers.setdefault("Authorization", login)
        return headers


def release(response: BaseHTTPResponse) -> None:
    """A connection whose body was read to its end is in the pool already, and stays open."""
    if response.get_redirect_location() and response.length_remaining in range(64 << 10):
        response.drain_conn()
    response.close()
    response.release_conn()


def _basic(login: bytes) -> str:
    return f"Basic {base64.b64encode(login if b':' in login else login + b':').decode()}"


def _netrc_login(host: str) -> str | None:
    """The `default` entry is not used, since it would go to any server that a redirect names."""
    with suppress(OSError, KeyError, UnicodeError, netrc.NetrcParseError):
        path = os.path.expanduser(os.environ.get("NETRC", "~/.netrc"))
        user, _, password = netrc.netrc(path).hosts[host]
        return _basic(f"{user}:{password}".encode())
    return None


def _send(
    url: str, headers: HTTPHeaderDict, ours: dict[str, str], retries: Retry
) -> BaseHTTPResponse:
    with _routing.lock:  # or each thread would make a manager
        pool, target = _route(os.getpid(), url, tuple(map(os.environ.get, _VARIABLES)))
    (headers := headers.copy()).update(ours)
    return pool.urlopen(
        "GET",
        target,
        headers=headers,
        retries=retries,
        redirect=False,
        timeout=TIMEOUT,
        preload_content=False,
    )


@functools.lru_cache(256)
def _route(
    pid: int, url: str, environment: tuple[str | None, ...]
) -> tuple[urllib3.PoolManager | urllib3.HTTPConnectionPool, str]:
    """What to ask, and for what. Working that out would take a tenth of a request's time."""
    parts = parse_url(url)
    proxy = _proxy_for(parts.scheme, parts.host, parts.netloc, environment)
    manager = _pool(pid, proxy, environment[:2])
    return (manager, url) if proxy else (manager.connection_from_url(url), parts.request_uri)


@functools.lru_cache(256)
def _proxy_for(scheme: str, host: str, server: str, environment: object) -> str | None:
    # Only the variables: asking macOS for its own settings can crash a forked child.
    proxies = urllib.request.getproxies_environment()
    for network in proxies.get("no", "").split(","):
        with suppress(ValueError):  # one of them is a name
            address = ipaddress.ip_address(host.strip("[]"))
            if address in ipaddress.ip_network(network.strip(), strict=False):
                return None
    is_direct = urllib.request.proxy_bypass_environment(server)  # type: ignore[attr-defined]
    return None if is_direct else proxies.get(scheme, proxies.get("all"))


@functools.cache
def _pool(pid: int, proxy: str | None, tls_settings: object) -> urllib3.PoolManager:
    """Connections outlive files. A forked child, whose `pid` differs, makes its own."""
    # One context, since loading the certificates for each connection costs more than a request.
    options: dict[str, Any] = {
        "num_pools": 32,
        "maxsize": 4 * CONCURRENCY,  # a Loader runs this many calls at once
        "ssl_context": ssl.create_default_context(),
    }
    if proxy is None:
        return urllib3.PoolManager(**options)
    parts = parse_url(proxy if "://" in proxy else f"http://{proxy}")
    headers = {"Proxy-Authorization": _basic(unquote_to_bytes(parts.auth))} if parts.auth else None
    return urllib3.ProxyManager(parts._replace(auth=None).url, proxy_headers=headers, **options)
