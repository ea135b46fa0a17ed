"""Holds h5fast to h5py: the same values, dtypes, Python types and built-in exception classes."""

import h5py
import numpy as np
import pytest

import h5fast


def describe_dtype(dtype):
    if dtype.names is not None:
        fields = [
            (name, dtype.fields[name][1], describe_dtype(dtype[name])) for name in dtype.names
        ]
        return dtype.itemsize, fields
    if dtype.subdtype:
        return describe_dtype(dtype.base), dtype.shape
    metadata = {key: describe(value, None) for key, value in (dtype.metadata or {}).items()}
    return str(dtype) if dtype.kind == "T" else dtype.str, metadata


def address(obj):
    """Unlike its name, this is found without searching the file."""
    if isinstance(obj, h5fast.HLObject):
        return obj._node.address
    return h5py.h5g.get_objinfo(obj.id).objno[0]


def describe_items(array, file):
    if array.dtype.names is not None:
        return {name: describe_items(array[name], file) for name in array.dtype.names}
    if array.dtype.kind in "OT":
        return [describe(item, file) for item in array.flat]
    if array.dtype.char in "gG":  # their padding is not part of the value
        return [repr(item) for item in array.flat]
    return array.tobytes()


def describe(value, file):
    """Plain data that is equal only if two libraries' results are."""
    kind = type(value).__name__
    if isinstance(value, np.ndarray | np.generic):
        items = describe_items(np.asarray(value), file)
        return kind, value.shape, describe_dtype(value.dtype), items
    if isinstance(value, np.dtype):
        return describe_dtype(value)
    if isinstance(value, type):
        return "class", value.__name__
    if isinstance(value, list | tuple):
        return kind, [describe(item, file) for item in value]
    if isinstance(value, dict):
        return {key: describe(item, file) for key, item in value.items()}
    if value is None or isinstance(value, int | float | complex | str | bytes | slice):
        return kind, repr(value)
    if kind in ("File", "Group", "Dataset", "Datatype"):
        return kind, value.name
    if kind in ("Reference", "RegionReference"):
        return kind, address(file[value]) if value else None
    if kind in ("HardLink", "SoftLink", "ExternalLink"):
        return kind, getattr(value, "filename", None), getattr(value, "path", None)
    assert kind == "Empty", f"cannot compare a {kind}"
    return kind, describe_dtype(value.dtype)


def visited(visit):
    calls = []
    visit(lambda *arguments: calls.append(arguments))
    return calls


def filled(dataset, dest, *selections):
    dataset.read_direct(dest, *selections)
    return dest


class Pair:
    """One file, open in both libraries. Expressions see it as ``f``, and the library as ``h5``."""

    def __init__(self, path, **options):
        self.ours = h5fast.File(path, **options)
        self.theirs = h5py.File(path)
        shared = {"np": np, "visited": visited, "filled": filled}
        self._our_names = {"h5": h5fast, "f": self.ours, **shared}
        self._their_names = {"h5": h5py, "f": self.theirs, **shared}

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.ours.close()
        self.theirs.close()

    def run(self, statement):
        exec(statement, self._our_names)
        exec(statement, self._their_names)

    def agree(self, expression):
        expected = describe(eval(expression, self._their_names), self.theirs)
        assert describe(eval(expression, self._our_names), self.ours) == expected, expression

    def both_raise(self, expression, error):
        for names in (self._their_names, self._our_names):
            with pytest.raises(error):
                eval(expression, names)
