"""Batches as tensors, on the host and on a stand-in for a GPU."""

import threading
from unittest import mock

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import h5fast
from h5fast import Field, Loader

torch = pytest.importorskip("torch")


def test_tensors_hold_their_memory(shards, rows):
    loader = Loader(shards, ["raw"], 256, framework="pt")
    views = [batch["raw"][:, 5] for batch in loader]
    loader.read(range(255, -1, -1))
    assert_array_equal(torch.cat(views), rows[:, 5], strict=True)


def test_what_torch_has_no_type_for(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(names=[b"a", b"b"], x=[1.5, 2], records=np.zeros(2, "f4,i2"))
    fields = ["names", Field("x", dtype=torch.bfloat16)]
    (batch,) = Loader(tmp_path / "a.h5", fields, 2, framework="pt")
    assert batch["names"] == ["a", "b"]
    assert (batch["x"].dtype, batch["x"].tolist()) == (torch.bfloat16, [1.5, 2])
    (batch,) = Loader(tmp_path / "a.h5", fields, 2, framework="pt", device="meta")
    assert batch["x"].is_meta
    with pytest.raises(h5fast.DTypeError, match="/records.*name its fields in sel"):
        Loader(tmp_path / "a.h5", ["records"], 2, framework="pt")


def test_iterating_in_a_dataloaders_worker_raises(shards, monkeypatch):
    monkeypatch.setattr(torch.utils.data, "get_worker_info", lambda: "a worker")
    loader = Loader(shards, ["raw"], 256)
    assert len(loader.read([1, 2])["raw"]) == 2
    with pytest.raises(RuntimeError, match="every worker"):
        iter(loader)


def test_a_device_gets_batches_from_pinned_memory_on_a_stream_of_their_own(shards, rows):
    from support.device import GPU, StandIn, Stream

    stand_in, own, local = StandIn(), Stream(), threading.local()
    consumers, recorded = stand_in.streams[GPU], []

    def current_stream(device):
        return getattr(local, "stream", consumers)

    def to(tensor, device, non_blocking):
        blocks = (range(b.data_ptr(), b.data_ptr() + b.nbytes()) for b in stand_in.pinned)
        assert non_blocking and any(tensor.data_ptr() in block for block in blocks)
        assert current_stream(device) is own
        target = torch.zeros_like(tensor)
        own.queued.append(lambda: target.copy_(tensor))
        return target

    with (
        stand_in.installed(),
        mock.patch("torch.Stream", lambda device: own),
        mock.patch(
            "torch.accelerator.set_stream", lambda stream: vars(local).update(stream=stream)
        ),
        mock.patch("torch.accelerator.current_stream", current_stream),
        mock.patch("torch.Tensor.to", to),
        mock.patch("torch.Tensor.record_stream", lambda _, stream: recorded.append(stream)),
    ):
        options = {"framework": "pt", "device": "cuda", "transform": lambda b: (b["raw"], "text")}
        batches = list(Loader(shards, ["raw"], 256, **options))
    assert_array_equal(torch.cat([tensor for tensor, _ in batches]), rows)
    assert batches[0][1] == "text"
    assert recorded == [consumers] * 16 and len(stand_in.pinned) < 8
