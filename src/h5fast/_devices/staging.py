"""Filling tensors on a device through a few slots of pinned host memory.

The engine fills one slot, with part of a large tensor or with many small ones, while the device
copies from the others. Copies are queued on the caller's current stream, so they follow whatever
was queued on those tensors before. An event after a slot's copies says when it is free again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from .._native._arrays import allocate
from .tensor_target import write_tensor
from .tensors import as_tensor

# Two slots would overlap reading with copying; the third absorbs a stall of either. torch rounds
# pinned blocks up to a power of two, and keeps them for the next call.
SLOT_COUNT = 3
#: The most that one portion holds, unless one chunk is larger, and the size of an ordinary slot.
SLOT_BYTES = 32 << 20
_ALIGNMENT = 64


class Portion(NamedTuple):
    """A view of a tensor on a device, and what to fill it from."""

    tensor: Any
    dtype: np.dtype[Any]
    #: The caller's own value, which is only passed back to it.
    source: Any
    #: How many its file allows.
    threads: int
    #: How much of the tensor one thread must decode at a time, or 0 if any part will do.
    chunk_bytes: int = 0

    @property
    def nbytes(self) -> int:
        return int(self.tensor.numel()) * self.dtype.itemsize


#: Reads each portion's values into its array.
Fill = Callable[[list[tuple[Portion, NDArray[Any]]]], None]


def upload(portions: Sequence[Portion], fill: Fill, threads: int) -> None:
    """Fill every portion. No copy is in flight when this returns or raises."""
    threads = threads or min(portion.threads for portion in portions)
    most_bytes = _slot_bytes(threads, max(portion.chunk_bytes for portion in portions))
    loads = list(_pack(portions, most_bytes))
    slot_bytes = min(max(size for size, _ in loads), most_bytes)
    streams = _streams_of({portion.tensor.device for portion in portions})
    slots: list[_Slot] = []
    with _on_one_of(streams):
        try:
            for size, placed in loads:
                if size > most_bytes:  # a chunk that is larger than a slot
                    _Slot(size, {}).send(placed, fill)
                    continue
                if len(slots) < (SLOT_COUNT if streams else 1):
                    slots.insert(0, _Slot(slot_bytes, streams))
                slots.append(slots.pop(0))
                slots[-1].send(placed, fill)
        finally:
            # Not the slots' events: Ctrl-C may have come between a copy and its event.
            for stream in streams.values():
                stream.synchronize()
            for slot in slots:
                slot.events.clear()


def _slot_bytes(threads: int, chunk_bytes: int) -> int:
    """One plan fills a slot, so it needs a chunk for every thread, and enough work to repay waking
    them. Pinning is slow, though, and sixteen threads that only copy outrun any bus."""
    for_copying = SLOT_BYTES // 8 * min(threads, 16)
    return min(max(SLOT_BYTES, for_copying, threads * chunk_bytes), 8 * SLOT_BYTES)


def _pack(
    portions: Sequence[Portion], most_bytes: int
) -> Iterator[tuple[int, list[tuple[int, Portion]]]]:
    """Each slot's load: its size, and its portions with their offsets."""
    size = 0
    placed: list[tuple[int, Portion]] = []
    for portion in portions:
        if placed and size + portion.nbytes > most_bytes:
            yield size, placed
            size, placed = 0, []
        placed.append((size, portion))
        size += -(-portion.nbytes // _ALIGNMENT) * _ALIGNMENT
    yield size, placed


def _streams_of(devices: set[Any]) -> dict[Any, Any]:
    """The current stream of each device that has streams, as XLA's do not."""
    import torch

    kind = getattr(torch.accelerator.current_accelerator(), "type", None)
    return {d: torch.accelerator.current_stream(d) for d in devices if d.type == kind}


def _on_one_of(devices: Iterable[Any]) -> AbstractContextManager[object]:
    """Makes a target's device the current one. To record an event, and to free one, torch switches
    to its device and back, and going back to an unused GPU makes a context there."""
    import torch

    for device in devices:
        if guard := getattr(torch.get_device_module(device), "device", None):  # MPS has none
            return cast(AbstractContextManager[object], guard(device))
    return nullcontext()


class _Slot:
    """Host memory, and the copies from it that may not have run yet."""

    def __init__(self, size: int, streams: dict[Any, Any]) -> None:
        import torch

        self.events: list[Any] = []
        self._streams = streams
        if streams:
            try:
                self._memory = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)
            except RuntimeError:  # the backend cannot pin, or has run out: copy synchronously
                self._streams = {}
        if not self._streams:
            self._memory = as_tensor(allocate((size,), np.dtype(np.uint8)))

    def send(self, placed: list[tuple[int, Portion]], fill: Fill) -> None:
        while self.events:  # with no variable, by which a traceback could keep one alive
            self.events.pop().synchronize()
        memory = self._memory.numpy()
        fill([(s, np.ndarray(s.tensor.shape, s.dtype, memory, offset)) for offset, s in placed])
        for offset, portion in placed:
            # Contiguous and of the tensor's type, so torch sends it with no copy on the host. As
            # a view of the slot, it also keeps torch from reusing the block before the copy ends.
            source = self._memory[offset : offset + portion.nbytes].view(portion.tensor.dtype)
            is_queued = portion.tensor.device in self._streams
            write_tensor(portion.tensor, source.view(portion.tensor.shape), non_blocking=is_queued)
        devices = {portion.tensor.device for _, portion in placed} & self._streams.keys()
        self.events = [self._streams[device].record_event() for device in devices]
