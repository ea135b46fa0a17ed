"""Keeping signatures and passwords out of what libraries log and raise on our behalf."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .url_text import prose_without_secrets

# fsspec's event loop runs each call in a copy of the caller's context, so it sees this too.
_is_our_request = ContextVar("is_our_request", default=False)


def _hide_secrets(record: logging.LogRecord) -> bool:
    if not _is_our_request.get():
        return True
    record.msg, record.args = prose_without_secrets(record.getMessage()), ()
    return not record.exc_info  # an exception may quote a reply's cookies


for _name in "connection", "connectionpool", "poolmanager", "response", "util.retry":
    logging.getLogger(f"urllib3.{_name}").addFilter(_hide_secrets)
for _name in "fsspec", "fsspec.caching", "fsspec.http":
    logging.getLogger(_name).addFilter(_hide_secrets)


@contextmanager
def discreetly(explain: Callable[[Exception], Exception]) -> Iterator[None]:
    """Raise what ``explain`` makes of a failure, with no link to the library's own."""
    token = _is_our_request.set(True)
    try:
        yield
    except Exception as error:
        try:
            raise explain(error) from None
        except Exception as explained:
            explained.__context__ = None
            raise
    finally:
        _is_our_request.reset(token)
