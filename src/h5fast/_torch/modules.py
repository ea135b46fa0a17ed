"""A torch module's tensors: which are tied, and how those on the meta device are replaced."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import torch

from .._devices.dtensors import is_dtensor, local_tensor
from .._devices.tensors import Memory, memory_of_tensor


class ModuleState:
    """A module's ``state_dict()``, and where in the module and in memory each entry lies."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self.values: dict[str, Any] = dict(model.state_dict(keep_vars=True))
        #: Meta buffers. Those that are not persistent join the values, or nothing would fill them.
        self.meta_buffers: set[str] = set()
        listed = {id(value): name for name, value in self.values.items()}
        self._attributes: list[tuple[Any, str, Any]] = []
        for path, module in model.named_modules():
            for name, tensor in (*module._parameters.items(), *module._buffers.items()):
                if tensor is None:
                    continue
                self._attributes.append((module, name, tensor))
                if name in module._buffers and tensor.is_meta:
                    key = listed.setdefault(id(tensor), f"{path}.{name}" if path else name)
                    self.values.setdefault(key, tensor)
                    self.meta_buffers.add(key)
        everything = [*self.values.values(), *(tensor for _, _, tensor in self._attributes)]
        distinct = {id(value): value for value in everything}
        self._memory_by_id = {key: _memory_of(value) for key, value in distinct.items()}
        #: The memory of each value that is a dense tensor.
        self.memory: dict[str, Memory] = {
            name: memory
            for name, value in self.values.items()
            if (memory := self._memory_by_id[id(value)])
        }

    def left_unfilled(self, filled: Collection[str]) -> list[str]:
        """The other names, but for those whose memory is filled under one of these."""
        others = [name for name in self.values if name not in filled]
        shared = {self.memory[name].storage for name in others if name in self.memory}
        views = {m for name in filled if (m := self.memory.get(name)) and m.storage in shared}
        whole = {
            m.storage for m in views if m.shape.numel() * m.dtype.itemsize == m.storage.nbytes()
        }
        return [
            name
            for name in others
            if (m := self.memory.get(name)) is None or not (m in views or m.storage in whole)
        ]

    def commit(self, filled: dict[str, Any], replacements: dict[Memory, Any]) -> None:
        """Put each replacement wherever the module has a tensor of that memory, keeping ties."""
        made: dict[int, Any] = {}
        storages = set()
        for module, name, old in self._attributes:
            if (memory := self._memory_by_id[id(old)]) is None:
                continue
            storages.add(memory.storage)
            if (new := replacements.get(memory)) is not None:
                if id(old) not in made:
                    made[id(old)] = _in_place_of(old, new)
                setattr(module, name, made[id(old)])  # which an RNN needs to hear of
        # What state_dict() computes, such as extra state, is not the module's own memory.
        computed = {
            name: value
            for name, value in filled.items()
            if name not in self.memory or self.memory[name].storage not in storages
        }
        if computed:
            self._model.load_state_dict(computed, strict=False)


def is_plain(tensor: Any) -> bool:
    """True if any C-ordered tensor of the same shape and type could take this tensor's place."""
    has_own_dispatch = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return not has_own_dispatch and tensor.is_contiguous()


def empty_like_views(views: dict[Memory, Any], device: Any) -> dict[Memory, Any]:
    """New tensors that overlap as these do, which share one meta storage.

    With no ``device``, a DTensor goes to its mesh's, and anything else to the CPU.
    """
    memory, first = next(iter(views.items()))
    if device is None:
        device = first.device_mesh.device_type if is_dtensor(first) else "cpu"
    if len(views) == 1 or is_dtensor(first):
        return {key: torch.empty_like(view.detach(), device=device) for key, view in views.items()}
    storage = torch.empty(memory.storage.nbytes(), dtype=torch.uint8, device=device)
    return {m: storage.view(m.dtype).as_strided(m.shape, m.strides, m.offset) for m in views}


def _memory_of(value: Any) -> Memory | None:
    if not isinstance(value, torch.Tensor) or torch.nn.parameter.is_lazy(value):
        return None
    if value.layout != torch.strided or value.is_nested:
        return None
    return memory_of_tensor(local_tensor(value))


def _in_place_of(old: Any, new: Any) -> Any:
    """``new`` with the class, gradient flag and attributes of ``old``."""
    if type(old) is torch.nn.Parameter or (is_dtensor(old) and isinstance(old, torch.nn.Parameter)):
        result = torch.nn.Parameter(new, old.requires_grad)
    elif isinstance(old, torch.nn.Parameter):  # a subclass, whose constructor may take anything
        result = torch.Tensor._make_subclass(type(old), new, old.requires_grad)
    else:
        result = new.detach()
    result.__dict__.update({**old.__dict__, **result.__dict__})
    return result
