"""Writing small files from a dict, and comparing nested results."""

import h5py
import numpy as np


def write(path, contents, attrs=None, **dataset_options):
    """`contents` maps a path to data, to a link, to {} for a group, or to None for nothing."""
    with h5py.File(path, "w") as file:
        for name, value in contents.items():
            if isinstance(value, dict):
                file.require_group(name)
            elif isinstance(value, h5py.SoftLink | h5py.ExternalLink):
                file[name] = value
            elif value is not None:
                file.create_dataset(name, data=value, **dataset_options)
        for name, values in (attrs or {}).items():
            file.require_group(name).attrs.update(values)
    return path


def same(actual, expected):
    """Equal in keys and their order, lengths, shapes, types and bits."""
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        same(list(actual.values()), list(expected.values()))
    elif isinstance(expected, list):
        assert isinstance(actual, list)
        for pair in zip(actual, expected, strict=True):
            same(*pair)
    elif expected is None:
        assert actual is None
    else:
        assert isinstance(actual, np.ndarray)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        assert actual.tobytes() == expected.tobytes(), f"{actual} != {expected}"
