"""The last steps of a batch: to tensors, through the transform, and on to a device.

A worker copies a batch to the device on a stream of the loader's own, and waits for that copy.
So the copy overlaps the consumer's kernels, its pinned source is free again at once, and the
consumer's stream has nothing to wait for.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._devices.tensors import TYPE_CODES, as_tensor, is_tensor
from .._errors import DTypeError
from .collating import Batch
from .columns import Column
from .memory import plain_block


class Parcel(NamedTuple):
    batch: Any
    #: The tensors in it that were allocated on the loader's stream.
    uploaded: list[Any]


class Delivery:
    def __init__(
        self, framework: str, device: Any, transform: Callable[[Batch], Any] | None
    ) -> None:
        if framework not in ("np", "numpy", "pt", "torch"):
            raise ValueError(f'framework must be "np" or "pt", not {framework!r}')
        if transform is not None and not callable(transform):
            raise TypeError(f"transform must be callable, not {type(transform).__name__}")
        self._is_torch, self._transform = framework in ("pt", "torch"), transform
        self._device = self._stream = None
        if not self._is_torch:
            if device is not None and str(device) != "cpu":
                raise ValueError(f'NumPy has no device {device!r}; pass framework="pt"')
            return
        import torch

        # A tensor knows what "cuda" means on this thread; on a worker it would mean the first GPU.
        place = torch.empty(0, device="cpu" if device is None else device).device
        if place.type != "cpu":
            self._device = place
            if place.type == getattr(torch.accelerator.current_accelerator(), "type", None):
                self._stream = torch.Stream(place)

    def check(self, column: Column) -> None:
        dtype = column.result_dtype
        if self._is_torch and dtype.name not in TYPE_CODES and dtype.kind not in "OS":
            remedy = "name its fields in sel, and give" if dtype.names else "give"
            raise DTypeError(f"{column.where()} is {dtype}, which torch lacks; {remedy} a dtype")

    def new_block(self, size: int) -> NDArray[np.uint8]:
        """Memory for batches, which is pinned if the device can then copy it by itself."""
        if self._stream is None:
            return plain_block(size)
        import torch

        try:
            pinned = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)
        except RuntimeError:  # the backend cannot pin, or has run out
            return plain_block(size)
        block: NDArray[np.uint8] = pinned.numpy()
        return block

    def prepare_worker(self) -> None:
        """Give this thread the loader's stream, and with that its device."""
        if self._stream is not None:
            import torch

            torch.accelerator.set_stream(self._stream)

    def pack(self, batch: Any) -> Parcel:
        if self._is_torch:
            batch = {key: _for_torch(array) for key, array in batch.items()}
        if self._transform is not None:
            batch = self._transform(batch)
        uploaded: list[Any] = []
        if self._stream is None:
            return Parcel(batch if self._device is None else self._upload(batch, []), uploaded)
        import torch

        try:
            return Parcel(self._upload(batch, uploaded), uploaded)
        finally:
            torch.accelerator.current_stream(self._device).synchronize()

    def unpack(self, parcel: Parcel) -> Any:
        """On the consumer's thread."""
        if parcel.uploaded and self._device is not None and self._device.type != "mps":
            import torch

            # Or the next batch could take this memory while kernels on it are still queued.
            stream = torch.accelerator.current_stream(self._device)
            for tensor in parcel.uploaded:
                tensor.record_stream(stream)
        return parcel.batch

    def _upload(self, value: Any, uploaded: list[Any]) -> Any:
        """Whatever a transform has returned, with its tensors on the device."""
        if is_tensor(value):
            uploaded.append(value.to(self._device, non_blocking=self._stream is not None))
            return uploaded[-1]
        if isinstance(value, Mapping):
            return {key: self._upload(each, uploaded) for key, each in value.items()}
        if isinstance(value, list | tuple):
            items = (self._upload(each, uploaded) for each in value)
            return getattr(value, "_make", type(value))(items)
        return value


def _for_torch(array: NDArray[Any]) -> Any:
    """Strings and sequences become lists, as in a DataLoader."""
    if array.dtype.name in TYPE_CODES:
        return as_tensor(array)
    return [_for_torch(each) if isinstance(each, np.ndarray) else each for each in array]
