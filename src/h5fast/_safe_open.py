"""``safe_open``: a model's tensors one at a time, with safetensors' interface."""

from __future__ import annotations

from contextlib import ExitStack
from importlib import import_module
from typing import Any

import numpy as np

from ._devices.tensors import TYPE_CODES, as_tensor
from ._errors import ClosedError, DTypeError
from ._h5py.group import Group
from ._models.checkpoint import opened_checkpoint
from ._native._files import FileHandle
from ._native._handles import wrap
from ._native._nodes import Node
from ._native._selection import Selection
from ._read.dataset import read_node
from ._read.shapes import shape_of
from ._read.transfer import read_whole
from ._torch.new_tensors import as_device, check_torch_has, empty_tensor, read_tensors
from ._types import casting as _casting
from ._types.names import escape_name

_TORCH = ("pt", "torch", "pytorch")
# The other frameworks, each with the module and function that take a NumPy array.
_CONVERTERS = {
    "np": ("numpy", "asarray"),
    "numpy": ("numpy", "asarray"),
    "jax": ("jax.numpy", "asarray"),
    "flax": ("jax.numpy", "asarray"),
    "tf": ("tensorflow", "convert_to_tensor"),
    "tensorflow": ("tensorflow", "convert_to_tensor"),
    "mlx": ("mlx.core", "array"),
    "paddle": ("paddle", "to_tensor"),
}


def check_backend(backend: str) -> None:
    if backend not in ("mmap", "pread"):
        raise ValueError(f'backend must be "mmap" or "pread", not {backend!r}')


def one_source(source: Any, filename: Any) -> Any:
    """``filename`` is safetensors' name for the same argument."""
    if (source is None) == (filename is None):
        raise TypeError("give the model's file once, as source or as filename")
    return filename if source is None else source


class safe_open:
    """Open a model, to read its tensors or parts of them. Threads may share it.

    ``framework`` is ``"pt"``, ``"np"``, ``"jax"`` or another of safetensors' spellings, and only
    torch takes a ``device``. Keys are paths with dots for slashes. ``source``, ``group``,
    ``stored`` and the options are those of :func:`load`, but by default no other file is opened
    than an index's shards. safetensors' ``filename`` is ``source``; ``backend`` has no effect.
    """

    __module__ = "h5fast"

    def __init__(
        self,
        source: Any = None,
        framework: str | None = None,
        device: Any = "cpu",
        *,
        group: str = ".",
        stored: Any = None,
        filename: Any = None,
        backend: str = "mmap",
        **options: Any,
    ) -> None:
        check_backend(backend)
        source = one_source(source, filename)
        if framework is None:
            raise TypeError('safe_open needs a framework, such as "pt" or "np"')
        self._reader: _Reader | None = _Reader(source, framework, device, group, stored, options)
        self._where = self._reader.checkpoint.where

    def keys(self) -> list[str]:
        """The tensors' names, sorted."""
        return sorted(self._open().nodes)

    def offset_keys(self) -> list[str]:
        """The tensors' names in the order of their data, which is the quickest to read."""
        reader = self._open()
        shard_numbers = {file: n for n, (file, _) in enumerate(reader.checkpoint.groups)}

        def position(key: str) -> tuple[int, int]:
            node = reader.nodes[key]
            file = reader.checkpoint.file_of(node)
            is_one_run = node.storage == "contiguous"
            return shard_numbers[file], file.offset_of(node) if is_one_run else node.address

        return sorted(reader.nodes, key=position)

    def metadata(self) -> dict[str, str] | None:
        """The root's attributes as text, or None if it has none. The first shard's value wins."""
        texts: dict[str, str] = {}
        for file, top in self._open().checkpoint.groups:
            texts = _attributes_as_text(file, top) | texts
        return texts or None

    def get_tensor(self, name: str) -> Any:
        """Read one tensor."""
        reader = self._open()
        return reader.read_whole({name: reader.find(name)})[name]

    def get_tensors(self) -> dict[str, Any]:
        """Read every tensor, by one plan."""
        reader = self._open()
        return reader.read_whole(reader.nodes)

    def get_slice(self, name: str) -> TensorSlice:
        """An object to index, which then reads only that part of the tensor."""
        reader = self._open()
        return TensorSlice(reader, reader.find(name))

    def __enter__(self) -> safe_open:
        return self

    def __exit__(self, *exception: object) -> None:
        self._reader = None

    def _open(self) -> _Reader:
        if (reader := self._reader) is None:
            raise ClosedError(f"{self._where}: it is closed; read inside the with block")
        return reader


class TensorSlice:
    """What ``get_slice`` returns. It keeps its file open for as long as it lives."""

    def __init__(self, reader: _Reader, node: Node) -> None:
        self._reader, self._node = reader, node

    def get_shape(self) -> list[int]:
        return list(shape_of(self._node))

    def get_dtype(self) -> str:
        """safetensors' code, such as ``"F32"`` or ``"BF16"``."""
        dtype = self._reader.dtype_of(self._node)
        return TYPE_CODES.get(dtype.name, f"{dtype.kind.upper()}{8 * dtype.itemsize}")

    def __getitem__(self, key: Any) -> Any:
        items = key if isinstance(key, tuple) else (key,)
        if not any(item is None for item in items):
            return self._reader.read_part(self._node, key)
        part = self._reader.read_part(self._node, tuple(i for i in items if i is not None))
        # Add the new axes: integers have taken theirs away, and the rest are kept whole.
        kept = [item for item in items if not isinstance(item, int | np.integer)]
        return part[tuple(item if item is None or item is ... else slice(None) for item in kept)]


class _Reader:
    """The open files, which close when the last of their users lets go of this."""

    def __init__(
        self, source: Any, framework: str, device: Any, group: str, stored: Any, options: Any
    ) -> None:
        self._stack = ExitStack()
        self._device: Any = None
        self._convert: Any = None
        if framework in _TORCH:
            self._device = as_device("cpu" if device is None else device)
        elif framework not in _CONVERTERS:
            known = ", ".join([*_TORCH, *_CONVERTERS])
            raise ValueError(f"framework must be one of {known}, not {framework!r}")
        elif device not in ("cpu", None):
            raise ValueError(f'only the framework "pt" takes a device; leave out {device!r}')
        else:
            module, function = _CONVERTERS[framework]
            self._convert = getattr(import_module(module), function)
        self._stored = _casting.as_stored(stored)
        with ExitStack() as stack:
            opening = opened_checkpoint(source, group, options, like_safetensors=True)
            self.checkpoint = stack.enter_context(opening)
            self.nodes = self.checkpoint.choose(None, has_stored=stored is not None)
            self._stack = stack.pop_all()

    def __del__(self) -> None:
        self._stack.close()

    def find(self, name: str) -> Node:
        node = self.nodes.get(name)
        return node or self.checkpoint.choose([name], has_stored=self._stored is not None)[name]

    def dtype_of(self, node: Node) -> np.dtype[Any]:
        return _casting.source_dtype(node, _casting.stored_for(node, self._stored))

    def read_whole(self, named: dict[str, Node]) -> dict[str, Any]:
        nodes, threads = list(named.values()), self.checkpoint.threads
        dtypes = [self.dtype_of(node) for node in nodes]
        if self._convert is None:
            tensors = read_tensors(nodes, dtypes, self._device, threads, self._stored)
        else:
            arrays = read_whole(nodes, dtypes, threads, self._stored)
            tensors = list(map(self._converted, nodes, arrays))
        return dict(zip(named, tensors, strict=True))

    def read_part(self, node: Node, key: Any) -> Any:
        stored, threads = _casting.stored_for(node, self._stored), self.checkpoint.threads
        if self._convert is not None:
            return self._converted(node, read_node(node, key, stored=stored, threads=threads))
        check_torch_has(node, self.dtype_of(node))
        if self._device.type == "cpu":
            return as_tensor(read_node(node, key, stored=stored, threads=threads))
        shape = Selection(shape_of(node), key, node).shape
        out = empty_tensor(node, shape, self.dtype_of(node), self._device)
        return read_node(node, key, out=out, stored=stored, threads=threads)

    def _converted(self, node: Node, array: Any) -> Any:
        """Unless its 64-bit types are enabled, JAX keeps only the low half of a wide integer."""
        tensor = self._convert(array)
        is_narrowed = (
            array.dtype.kind in "iu" and getattr(tensor, "nbytes", None) == array.nbytes / 2
        )
        if is_narrowed and not np.array_equal(tensor, array):
            raise DTypeError(
                f"{node.where}: a value does not fit {tensor.dtype}, to which JAX narrows "
                f'{array.dtype}; set JAX_ENABLE_X64=1, or use the framework "np"'
            )
        return tensor


def _attributes_as_text(file: FileHandle, node: Node) -> dict[str, str]:
    group: Group = wrap(file, node)
    return {_as_text(name): _as_text(value) for name, value in group.attrs.items()}


def _as_text(value: Any) -> str:
    """Strings as they are, lists as JSON, and anything else as ``str`` gives it."""
    if isinstance(value, bytes):
        return escape_name(value)
    if isinstance(value, np.ndarray):
        import json  # late, to keep importing h5fast quick

        return json.dumps(value.tolist(), default=_as_text)
    return str(value)
