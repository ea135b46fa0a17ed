"""Errors that must also be the built-in classes which h5py raises in their place."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any, NoReturn

from .._errors import DTypeError, Error, UnsupportedError


class ClosedError(Error, ValueError, RuntimeError):
    """The file is closed. h5py raises one or the other, depending on the call."""


class ClosedLookupError(ClosedError, KeyError):
    """A member or attribute was asked of a closed file."""

    __str__ = Exception.__str__


class ConversionError(DTypeError, OSError):
    """There is no conversion from the stored type to the one asked for."""


class MissingFeatureError(UnsupportedError, ValueError):
    """h5py has this option and h5fast does not."""


class ReadOnlyError(Error, io.UnsupportedOperation):
    """The call would change the file."""


def refuse_write(where: str, action: str) -> NoReturn:
    raise ReadOnlyError(f"{where}: cannot {action}: h5fast only reads; write with h5py")


def writer(action: str) -> Callable[..., NoReturn]:
    """Make a stand-in for one of h5py's writing methods, for a class with a ``_where``."""

    def refuse(self: Any, *args: Any, **kwargs: Any) -> NoReturn:
        """Raise io.UnsupportedOperation: h5fast only reads."""
        refuse_write(self._where, action)

    return refuse


def no_such_feature(name: str) -> AttributeError:
    return AttributeError(f"h5fast does not have {name}; if h5py does, use h5py for this")
