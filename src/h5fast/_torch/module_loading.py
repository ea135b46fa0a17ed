"""Loading a checkpoint into a torch module, which may be on the meta device."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from .._devices.tensors import Memory, as_tensor, numpy_dtype
from .._errors import DTypeError, Error, LoadReport, NotFoundError, some
from .._models.checkpoint import Checkpoint
from .._models.model import Rename, fill_targets, match_names, strict_faults
from .._native._nodes import Node
from .._native._plan import allocate_whole
from .._read.dataset import refuse_copy
from .._read.progress import Progress
from .._types import casting as _casting
from .._types.casting import Casting
from .modules import ModuleState, empty_like_views, is_plain
from .new_tensors import PrivateMappings


def load_module(
    model: Any,
    checkpoint: Checkpoint,
    *,
    strict: bool,
    device: Any,
    rename: Rename,
    transpose: str | Iterable[str],
    copy: bool | None,
    stored: Any,
    casting: Casting,
    progress: Progress,
) -> LoadReport:
    """Meta tensors are replaced only at the end, so an error leaves them all on meta."""
    restated = _casting.as_stored(stored)
    state = ModuleState(model)
    transposed = _matching(checkpoint.where, state.values, transpose)
    nodes, unexpected = match_names(checkpoint, state.values, rename, restated is not None)
    missing = state.left_unfilled(nodes)
    absent = set(missing)
    report = LoadReport([name for name in state.values if name not in absent], missing, unexpected)
    faults = strict_faults(checkpoint.where, report, rename) if strict else []
    if unset := [name for name in missing if name in state.meta_buffers]:
        faults.insert(0, _unset_buffers(checkpoint.where, unset))

    new = _NewTensors(checkpoint, device, copy, restated)
    new.provide(state, nodes, transposed)
    outs = {name: new.tensors.get(state.memory.get(name), state.values[name]) for name in nodes}
    fill_targets(
        [(name, node, outs[name]) for name, node in nodes.items() if name not in new.mapped],
        report,
        faults=faults,
        stored=stored,
        casting=casting,
        transposed=transposed,
        threads=checkpoint.threads,
        progress=progress,
    )
    for name in missing:  # one that shares a storage with others stays on meta too
        new.tensors.pop(state.memory.get(name), None)
    state.commit(outs, new.tensors)
    return report


class _NewTensors:
    """Replacements for the meta tensors that the checkpoint has values for."""

    def __init__(
        self, checkpoint: Checkpoint, device: Any, copy: bool | None, stored: np.dtype[Any] | None
    ) -> None:
        self._checkpoint, self._device, self._copy, self._stored = checkpoint, device, copy, stored
        self._mappings = PrivateMappings(copy)
        #: Each replacement, by the memory of its meta tensor.
        self.tensors: dict[Any, Any] = {}
        #: The names whose tensors lie on a mapping of the file, and so need no reading.
        self.mapped: set[str] = set()

    def provide(self, state: ModuleState, nodes: dict[str, Node], transposed: set[str]) -> None:
        names_by_storage: dict[Any, list[str]] = {}
        for name, memory in state.memory.items():
            if state.values[name].is_meta:
                names_by_storage.setdefault(memory.storage, []).append(name)
            elif self._copy is False and name in nodes:
                refuse_copy(nodes[name], "its tensor is not on the meta device")

        on_host = self._device is None or self._device.type == "cpu"
        pooled: list[tuple[Memory, Node, np.dtype[Any]]] = []
        for names in names_by_storage.values():
            stored = [name for name in names if name in nodes]
            if not stored:
                continue
            views = {state.memory[name]: state.values[name] for name in names}
            memory, node = state.memory[stored[-1]], nodes[stored[-1]]
            dtype = numpy_dtype(memory.dtype)
            is_as_stored = (
                len(views) == 1
                and is_plain(views[memory])
                and all(nodes[n].shape == memory.shape and n not in transposed for n in stored)
            )
            if dtype is None or not on_host or not is_as_stored:
                if self._copy is False:
                    refuse_copy(node, "its tensor has another device, shape or layout")
                self.tensors |= empty_like_views(views, self._device)
            elif (tensor := self._map(node, dtype)) is not None:
                self.tensors[memory] = tensor
                self.mapped.update(stored)
            else:
                pooled.append((memory, node, dtype))
        # Side by side on huge pages, which take far fewer faults to fill than torch's memory.
        arrays = allocate_whole([p[1] for p in pooled], [p[2] for p in pooled])
        self.tensors |= {p[0]: as_tensor(array) for p, array in zip(pooled, arrays, strict=True)}

    def _map(self, node: Node, dtype: np.dtype[Any]) -> Any:
        try:
            own = _casting.source_dtype(node, _casting.stored_for(node, self._stored, dtype))
        except DTypeError:  # it is reported with the other faults
            return None
        return self._mappings.tensor(self._checkpoint.file_of(node), node, own, dtype)


def _matching(where: str, names: Iterable[str], patterns: str | Iterable[str]) -> set[str]:
    """A pattern that matches nothing raises: square weights would load untransposed, unnoticed."""
    matched: set[str] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if not (found := [name for name in names if fnmatchcase(name, pattern)]):
            raise ValueError(
                f"{where}: transpose={pattern!r} matches none of the model's names, such as "
                f"{some(names, 3)}; a pattern matches a whole name, as '*.weight' does"
            )
        matched.update(found)
    return matched


def _unset_buffers(where: str, names: list[str]) -> Error:
    return NotFoundError(
        f"{where}: the buffers {some(names, 4)} are on the meta device and not in the file, so "
        "they would have no values; compute them on a real device first, or save them too"
    )
