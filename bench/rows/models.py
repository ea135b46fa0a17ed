"""Every tensor of a model, from a path to a dict of new arrays."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..case import (
    BY_HAND,
    H5FAST,
    H5PY,
    HIDEFIX,
    PYFIVE,
    PYTABLES,
    SAFETENSORS,
    Array,
    Case,
    Read,
    Row,
    identical,
    installed,
)
from ..data import Data
from ..native import reference
from . import peers

Tensors = dict[str, Array]


def big_tensors(data: Data) -> Tensors:
    weights = data.weights((data.scaled(64), 512, 1024))
    parts = "query", "key", "value", "output"
    return {f"block_{i // 4}/{parts[i % 4]}": tensor for i, tensor in enumerate(weights)}


def small_tensors(data: Data) -> Tensors:
    weights = data.weights((3 * data.scaled(1000), 16, 16))
    parts = "gamma", "beta", "kernel"
    return {f"layer_{i // 3}/{parts[i % 3]}": tensor for i, tensor in enumerate(weights)}


def model_files(data: Data, name: str, tensors: Tensors) -> list[Path]:
    """The HDF5 file, and if possible the same tensors as safetensors."""
    files = [data.hdf5(name, tensors)]
    if installed(SAFETENSORS):
        from safetensors.numpy import save_file

        files.append(data.file(f"{name}.safetensors", lambda path: save_file(tensors, path)))
    return files


def build(name: str, tensors: Tensors, data: Data, threads: int) -> Case:
    def check(result: Tensors) -> bool:
        same_names = result.keys() == tensors.keys()
        return same_names and all(identical(result[key], tensors[key]) for key in tensors)

    case = Case(model_files(data, name, tensors), check, threads, allocates=True)
    path = case.files[0]

    def add(contender: str, label: str, load: Callable[[Path], Tensors]) -> None:
        case.spelling(contender, label)(lambda stack: lambda: load(path))

    @case.spelling(H5FAST, "load")
    def _(stack: ExitStack) -> Read:
        from h5fast import load

        return lambda: load(path)

    add(H5PY, "visititems and ds[()]", _h5py_visit)
    add(H5PY, "items() and ds[()]", _h5py_items)
    add(H5PY, "items() and read_direct", lambda path: _h5py_items(path, _read_direct))
    add(BY_HAND, "links.visit and h5d, no sieve buffer", _h5py_low_level)
    add(PYFIVE, "items(), copied from its mapping", _pyfive)
    add(PYTABLES, "walk_nodes and read()", _pytables)
    add(HIDEFIX, "ds[()], told the names", lambda path: _hidefix(path, list(tensors)))

    for backend in "mmap", "pread":

        @case.spelling(SAFETENSORS, f"numpy.load_file, {backend}")
        def _(stack: ExitStack, backend: str = backend) -> Read:
            from safetensors.numpy import load_file

            options = {} if backend == "mmap" else {"backend": backend}
            return lambda: load_file(case.files[1], **options)

    add_reference(case, data, tensors)
    return case


def add_reference(case: Case, data: Data, tensors: Tensors) -> None:
    """For tensors of one size, in the case's first file."""
    expected = np.stack(list(tensors.values()))
    size = expected[0].nbytes
    with h5py.File(case.files[0]) as file:
        offsets = [file[key].id.get_offset() for key in tensors]
    pieces = [(0, offset, size, 0, i * size) for i, offset in enumerate(offsets)]
    claim = max(1, reference.BLOCK_BYTES // size)
    reference.Loop(case, data).add_allocating(pieces, expected, claim)


def _h5py_visit(path: Path) -> Tensors:
    tensors = {}

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            tensors[name] = item[()]

    with h5py.File(path, "r") as file:
        file.visititems(visit)
    return tensors


def _read_direct(dataset: Any) -> Array:
    out = np.empty(dataset.shape, dataset.dtype)
    dataset.read_direct(out)
    return out


def _walk(group: Any, read: Callable[[Any], Array], prefix: str = "") -> Tensors:
    tensors = {}
    for name, item in group.items():
        if hasattr(item, "items"):
            tensors.update(_walk(item, read, f"{prefix}{name}/"))
        else:
            tensors[prefix + name] = read(item)
    return tensors


def _h5py_items(path: Path, read: Callable[[Any], Array] = lambda ds: ds[()]) -> Tensors:
    with h5py.File(path, "r") as file:
        return _walk(file, read)


def _h5py_low_level(path: Path) -> Tensors:
    tensors = {}

    def visit(name: bytes) -> None:
        item = h5py.h5o.open(root, name)
        if isinstance(item, h5py.h5d.DatasetID):
            stored = item.get_type()
            out = tensors[name.decode()] = np.empty(item.shape, stored.dtype)
            item.read(h5py.h5s.ALL, h5py.h5s.ALL, out, stored)

    with ExitStack() as stack:
        root = peers.open_h5py_unsieved(stack, path).id
        root.links.visit(visit)
    return tensors


def _pyfive(path: Path) -> Tensors:
    with ExitStack() as stack:
        return _walk(peers.open_pyfive(stack, path), lambda ds: np.require(ds[...], None, "OE"))


def _pytables(path: Path) -> Tensors:
    with ExitStack() as stack:
        leaves = peers.open_pytables(stack, path).walk_nodes("/", "Leaf")
        return {leaf._v_pathname[1:]: leaf.read() for leaf in leaves}


def _hidefix(path: Path, keys: list[str]) -> Tensors:
    import hidefix

    index = hidefix.Index(path)  # it cannot list groups
    return {key: index.dataset(*reversed(key.rsplit("/", 1)))[()] for key in keys}


ROWS = [
    Row(
        "model",
        "128 MiB model, 64 tensors",
        lambda data, threads: build("model", big_tensors(data), data, threads),
        4.5,
        ahead_of=SAFETENSORS,
        modes=(*Row.modes, "scaling", "large"),
    ),
    Row(
        "tensors",
        "3,000 tensors of 1 KiB",
        lambda data, threads: build("tensors", small_tensors(data), data, threads),
        6,
    ),
]
