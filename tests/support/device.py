"""A stand-in for CUDA behind torch's own API, on which no copy runs until it is waited for.

Real copies may run at any time before that, so a slot that is refilled early gives wrong values
here every time, where a GPU would give them now and then.
"""

import contextlib
from functools import partial
from unittest import mock

import torch

GPU = torch.device("cuda", 0)


class Stream:
    def __init__(self, switch_back=lambda: None):
        self.switch_back = switch_back
        self.queued = []
        self.done = 0

    @property
    def in_flight(self):
        return len(self.queued) - self.done

    def run_until(self, count):
        while self.done < count:
            work, self.queued[self.done] = self.queued[self.done], None
            self.done += 1
            with torch._C.DisableTorchFunctionSubclass(), torch.inference_mode():
                work()

    def synchronize(self):
        self.run_until(len(self.queued))

    def record_event(self):
        return Event(self, len(self.queued))


class Event:
    def __init__(self, stream, position):
        self.stream, self.position = stream, position
        stream.switch_back()

    def __del__(self):
        self.stream.switch_back()

    def synchronize(self):
        self.stream.run_until(self.position)


class StandIn:
    """Two GPUs. `pinned` has every block of pinned memory that was asked for, and `contexts` every
    device that was current when an event was made or freed, where CUDA would then have one."""

    def __init__(self):
        self.current, self.contexts = GPU, set()
        self.streams = {
            torch.device("cuda", index): Stream(lambda: self.contexts.add(self.current))
            for index in (0, 1)
        }
        self.pinned = []
        self.most_in_flight = 0
        self._classes = {device: _tensor_class(self, device) for device in self.streams}

    @property
    def in_flight(self):
        return sum(stream.in_flight for stream in self.streams.values())

    def put(self, tensor, device=GPU):
        device = torch.device(device)
        return tensor.as_subclass(self._classes[torch.device("cuda", device.index or 0)])

    def _allocating(self, allocate):
        def patched(*arguments, device=None, pin_memory=False, **options):
            if device is not None and torch.device(device).type == "cuda":
                return self.put(allocate(*arguments, device="cpu", **options), device)
            tensor = allocate(*arguments, device=device, **options)
            if pin_memory:
                self.pinned.append(tensor.untyped_storage())
            return tensor

        return patched

    @contextlib.contextmanager
    def installed(self):
        with torch.device("meta"):  # this notes torch's own functions, on its first use
            torch.empty(0)
        with (
            mock.patch("torch.empty", self._allocating(torch.empty)),
            mock.patch("torch.empty_like", self._allocating(torch.empty_like)),
            mock.patch("torch.cuda.device", partial(mock.patch.object, self, "current")),
            mock.patch("torch.accelerator.current_accelerator", lambda: torch.device("cuda")),
            mock.patch("torch.accelerator.current_stream", self.streams.__getitem__),
        ):
            yield self


def _tensor_class(stand_in, place):
    stream = stand_in.streams[place]

    class OnDevice(torch.Tensor):
        device = place
        is_cpu = False

        def copy_(self, source, non_blocking=False):
            assert (source.dtype, source.shape) == (self.dtype, self.shape)
            assert not self.is_inference() or torch.is_inference_mode_enabled()
            stream.queued.append(lambda: torch.Tensor.copy_(self, source))
            if not non_blocking:
                stream.synchronize()
                return self
            # Or torch would first copy it to memory that is not pinned, and wait.
            assert source.is_contiguous()
            assert any(source.untyped_storage() is block for block in stand_in.pinned)
            stand_in.most_in_flight = max(stand_in.most_in_flight, stand_in.in_flight)
            return self

        def fill_(self, value):
            stream.queued.append(lambda: torch.Tensor.fill_(self, value))
            return self

        def cpu(self):
            stream.synchronize()
            return self.detach().as_subclass(torch.Tensor).clone()

        def _refuse(self, *arguments, **options):
            raise TypeError("the host cannot address this memory")

        numpy = __array__ = __dlpack__ = _refuse

    return OnDevice
