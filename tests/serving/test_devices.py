"""Targets on a device. Tests run on the stand-in, and those marked `gpu` on a real one."""

import contextlib
import gc
import signal

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

import h5fast
import h5fast.torch
from h5fast._boxes import cut
from h5fast._devices import staging
from h5fast._native._selection import Selection
from h5fast.layouts import caffe, keras, one
from support.device import GPU, Event, StandIn
from support.isolation import run_python
from support.models import TYPES, assert_same, sample, save
from support.stored import write

SLOT_BYTES = 1024
VALUES = np.arange(20 * 30 * 7, dtype="f4").reshape(20, 30, 7)
STORAGES = {
    "contiguous": {},
    "chunks": {"chunks": (3, 4, 5), "compression": "gzip"},
    "columns": {"chunks": (20, 2, 1), "compression": "gzip"},
    "one_chunk": {"chunks": VALUES.shape, "compression": "gzip"},
}


@pytest.fixture(autouse=True)
def small_slots(monkeypatch):
    monkeypatch.setattr(staging, "SLOT_BYTES", SLOT_BYTES)


@pytest.fixture
def stand_in():
    with StandIn().installed() as device:
        yield device


def and_a_gpu(first):
    return [first, *[pytest.param("cuda", marks=pytest.mark.gpu)] * torch.cuda.is_available()]


@pytest.fixture(params=and_a_gpu("stand-in"))
def empty(request):
    """Makes a tensor on the device, full of 77."""
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
    return lambda *shape, dtype=None: torch.empty(shape, dtype=dtype, device=GPU).fill_(77)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    datasets = {name: {"data": VALUES, **storage} for name, storage in STORAGES.items()}
    return write(tmp_path_factory.mktemp("devices") / "x.h5", **datasets)


def assert_holds(tensor, expected):
    np.testing.assert_array_equal(tensor.cpu().numpy(), expected, strict=True)


@pytest.mark.parametrize("accelerate", [True, False])
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    "sel",
    [
        ...,
        3,
        (3, 4, 5),
        np.s_[:0],
        np.s_[::-3, 2:29:2],
        np.s_[:, 5, ::-1],
        np.s_[:, [29, 0, 0, 7] * 9],
        np.arange(18).reshape(2, 9),
        VALUES % 3 == 0,
    ],
    ids=range(9),
)
def test_selections(path, empty, storage, sel, accelerate):
    expected = VALUES[sel]
    out = empty(*expected.shape)
    assert h5fast.read(path, storage, sel, out=out, accelerate=accelerate) is out
    assert_holds(out, expected)


def test_blocks_along_two_axes(path, empty):
    sel = h5fast.MultiBlockSlice(0, 4, 5, 3), h5fast.MultiBlockSlice(1, 3, 9, 2)
    out = h5fast.read(path, "chunks", sel, out=empty(15, 18, 7))
    assert_holds(out, h5fast.read(path, "chunks", sel))


def test_strided_and_reshaped_targets(path, empty):
    whole = empty(7, 60, 20)
    h5fast.read(path, "chunks", out=whole[:, ::2].permute(2, 1, 0))
    assert_holds(whole[:, ::2], VALUES.T)
    assert (whole[:, 1::2].cpu() == 77).all()
    for out in empty(42, 100), empty(100, 42).T, empty(1, 20, 30, 1, 14)[..., ::2]:
        h5fast.read(path, "chunks", out=out, reshape=True)
        assert_holds(out, VALUES.reshape(tuple(out.shape)))


def test_conversion_is_the_hosts(path, empty):
    out = h5fast.read(path, "chunks", out=empty(20, 30, 7, dtype=torch.half), scale=0.1, bias=3)
    assert_holds(out, h5fast.read(path, "chunks", dtype="f2", scale=0.1, bias=3))
    out = h5fast.read(path, "chunks", out=empty(20, 30, 7, dtype=torch.uint8), casting="unsafe")
    assert_holds(out, VALUES.clip(0, 255).astype("u1"))


@pytest.mark.parametrize(
    ("sel", "shape"),
    [(..., (20, 30, 7)), (np.s_[:, 3], (20, 7)), (np.arange(18).reshape(2, 9), (2, 9, 30, 7))],
    ids=range(3),
)
def test_scales_along_each_axis(path, empty, sel, shape):
    for axis, length in enumerate(shape):
        scale = np.arange(length, dtype="f4").reshape(-1, *[1] * (len(shape) - axis - 1))
        out = h5fast.read(path, "chunks", sel, out=empty(*shape), scale=scale, bias=-scale)
        assert_holds(out, VALUES[sel] * scale - scale)


def test_data_that_the_engine_leaves_to_others(tmp_path, empty):
    path = write(tmp_path / "x.h5", long=VALUES.astype("g"))
    with h5py.File(path, "a") as file:
        file.create_dataset("arrays", (20, 30), "(7,)f4")[...] = VALUES
    for name in "long", "arrays":
        assert_holds(h5fast.read(path, name, out=empty(20, 30, 7)), VALUES)


def test_batches(path, empty):
    with h5fast.File(path) as file:
        items = [(file["chunks"], np.s_[: 20 - 6 * i, i : 20 + 3 * i]) for i in range(4)]
        out, lengths = empty(4, 20, 30, 7), empty(4, dtype=torch.int64)
        h5fast.read_batch(items, out=out, pad=-1, scale=2, lengths=lengths)
        assert_holds(out, h5fast.read_batch(items, shape=(20, 30, 7), pad=-1, scale=2))
    assert lengths.cpu().tolist() == [20, 14, 8, 2]


@pytest.mark.parametrize("pads", [False, True])
def test_a_batch_takes_one_copy_for_each_slot(path, stand_in, pads):
    lengths = [7 - pads * (i % 3) for i in range(100)]
    out = torch.empty(100, 7, device=GPU)
    with h5fast.File(path, threads=2) as file:
        items = [(file["chunks"], np.s_[i % 20, i % 30, :n]) for i, n in enumerate(lengths)]
        options = {"pad": -1, "scale": np.arange(100)[:, None]}
        h5fast.read_batch(items, out=out, **options)
        assert len(stand_in.streams[GPU].queued) == 3
        assert_holds(out, h5fast.read_batch(items, **options))


def test_every_type(tmp_path, empty):
    tensors = {
        f"{n}.{i}": sample(n, s) for n in TYPES for i, s in enumerate([(37, 41), (), (0, 3)])
    }
    path = save(tmp_path / "x.h5", tensors)
    loaded = h5fast.torch.load_file(path, "cuda")
    assert {tensor.device for tensor in loaded.values()} == {GPU}
    assert_same(loaded, tensors)
    with h5fast.safe_open(path, "pt", "cuda:0") as file:
        assert_same(file.get_tensors(), tensors)
        part = file.get_slice("bfloat16.0")[3:, ::2]
    assert part.device == GPU
    assert_same(part, tensors["bfloat16.0"][3:, ::2])


def test_a_meta_module_goes_to_the_device_with_its_ties(tmp_path, empty):
    weight = sample("float32", (50, 30))
    with torch.device("meta"):
        model = torch.nn.Sequential(torch.nn.Embedding(50, 30), torch.nn.Linear(30, 50, bias=False))
        model[1].weight = model[0].weight
        path = save(tmp_path / "x.h5", {"0.weight": weight.T})
        h5fast.torch.load_model(model, path, device="cuda", transpose="0.weight")
    assert model[1].weight is model[0].weight
    assert model[0].weight.device == GPU
    assert_same(model[0].weight, weight)


def test_hosts_and_devices_in_one_load_with_progress(path, empty):
    targets = {"contiguous": empty(20, 30, 7), "chunks": torch.empty(20, 30, 7)}
    targets["tied"] = targets["contiguous"].detach()
    seen = []
    report = h5fast.load_into(path, targets, strict=False, progress=lambda *now: seen.append(now))
    assert not report.missing
    for out in targets.values():
        assert_holds(out, VALUES)
    total = 2 * VALUES.nbytes
    assert seen == sorted(seen)
    assert (seen[0], seen[-1]) == ((0, total), (total, total))
    assert {of for _, of in seen} == {total}


def test_the_layouts(tmp_path, empty):
    values = VALUES[:, :, 0]
    names = ["x", "vars__0", "data__layer__0", "value__0__0", "raw__0__0"]
    path = write(tmp_path / "x.h5", **dict.fromkeys(names, values), data__layer__1=[2.5], y=[1.5])
    with h5py.File(path, "a") as file:
        file["raw"].attrs["rawData"] = True
    bias = empty(3, 2)
    for load in [
        lambda out: keras.load_weights(path, {".": [out]}),
        lambda out: caffe.load_weights(path, {"layer": [out, bias]}, lenient=True),
        lambda out: caffe.load_nd_dataset(path, "x", out),
        lambda out: caffe.Batches([path], "x", 20).next_into({"x": out}),
        lambda out: one.Records(path).read(0, 0, out),
        lambda out: one.Records(path, "raw").read(0, 0, out),
    ]:
        load(out := empty(20, 30))
        assert_holds(out, values)
    assert_holds(bias, np.full((3, 2), 2.5, "f4"))
    assert_holds(caffe.load_nd_dataset(path, "y", empty(2), lenient=True), np.full(2, 1.5, "f4"))


def test_tensors_from_inference_mode_and_parameters(path, empty):
    with torch.inference_mode():
        frozen = empty(20, 30, 7)
    parameter = torch.nn.Parameter(empty(20, 30, 7))
    for mode in contextlib.nullcontext, torch.inference_mode:
        for out in frozen, parameter:
            with mode():
                h5fast.read(path, "chunks", out=out)
            assert_holds(out.detach(), VALUES)


def test_one_fault_leaves_every_device_untouched(path, empty):
    good = empty(20, 30, 7)
    freed = empty(20, 30, 7)
    freed.cpu()
    freed.untyped_storage().resize_(0)
    for bad, error, words in [
        (empty(20, 30), h5fast.ShapeError, "does not match"),
        (empty(20, 30, 7, dtype=torch.int32), h5fast.DTypeError, "float32 as int32"),
        (empty(1, 30, 7).expand(20, 30, 7), h5fast.TargetError, "overlap"),
        (empty(20, 30, 7, dtype=torch.float8_e5m2), h5fast.TargetError, "float8_e5m2"),
        (freed, h5fast.TargetError, "storage has 0 bytes"),
    ]:
        with pytest.raises(error, match=f"x.h5: /chunks.*{words}"):
            h5fast.load_into(path, {"contiguous": good, "chunks": bad}, strict=False)
        assert (good.cpu() == 77).all()


def test_copies_overlap_reading_within_a_few_slots(path, stand_in):
    targets = {
        "contiguous": stand_in.put(torch.zeros(20, 30, 7), "cuda:0"),
        "chunks": stand_in.put(torch.zeros(20, 30, 7), "cuda:1"),
    }
    h5fast.load_into(path, targets, strict=False, threads=2)
    assert stand_in.in_flight == 0
    assert stand_in.most_in_flight >= staging.SLOT_COUNT
    assert len(stand_in.pinned) == staging.SLOT_COUNT
    assert max(block.nbytes() for block in stand_in.pinned) <= SLOT_BYTES
    for out in targets.values():
        assert_holds(out, VALUES)


@pytest.mark.parametrize(
    ("name", "threads", "most_bytes"),
    [
        ("contiguous", 8, SLOT_BYTES),
        ("contiguous", 16, 2 * SLOT_BYTES),
        ("contiguous", 256, 2 * SLOT_BYTES),
        ("chunks", 4, SLOT_BYTES),
        ("chunks", 16, 16 * 3 * 4 * 5 * 4),
        ("chunks", 256, 8 * SLOT_BYTES),
    ],
)
def test_slots_grow_until_every_thread_has_work(path, stand_in, name, threads, most_bytes):
    out = h5fast.read(path, name, out=stand_in.put(torch.zeros(20, 30, 7)), threads=threads)
    assert_holds(out, VALUES)
    assert 0.75 * most_bytes < max(block.nbytes() for block in stand_in.pinned) <= most_bytes


def test_events_live_and_die_on_the_targets_device(tmp_path, stand_in):
    path = write(tmp_path / "x.h5", x=np.append(np.ones(5000, "i4"), 1000))
    h5fast.read(path, "x", out=stand_in.put(torch.zeros(5001), "cuda:1"), casting="unsafe")
    with pytest.raises(h5fast.DTypeError, match="does not fit"):
        out = stand_in.put(torch.zeros(5001, dtype=torch.int8), "cuda:1")
        h5fast.read(path, "x", out=out, threads=2)
    gc.collect()
    assert (stand_in.contexts, stand_in.current) == ({torch.device("cuda", 1)}, GPU)


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_the_second_gpu_is_loaded_without_a_context_on_the_first(path):
    code = """
        import sys, torch, h5fast, h5fast.torch
        h5fast.torch.load_file(sys.argv[1], "cuda:1")
        list(h5fast.Loader(sys.argv[1], ["chunks"], 4, framework="pt", device="cuda:1"))
        print(*map(torch._C._cuda_hasPrimaryContext, (0, 1)))
    """
    assert run_python(code, path) == "False True"


def keep_busy(device):
    """Queue a few milliseconds' work, so that whatever follows on this stream runs late."""
    if device == "cuda":
        torch.cuda._sleep(10_000_000)


@pytest.mark.parametrize("device", and_a_gpu("cpu"))
def test_slots_of_full_size_behind_a_busy_stream(tmp_path, monkeypatch, device):
    monkeypatch.undo()
    values = np.arange((100 if device == "cuda" else 1) << 20, dtype="i4")
    path = write(tmp_path / "x.h5", x=values)
    with torch.cuda.stream(torch.cuda.Stream() if device == "cuda" else None):
        for _ in range(50):
            keep_busy(device)
        out = h5fast.torch.load_file(path, device)["x"]
    assert_holds(out, values)


@pytest.mark.parametrize("device", and_a_gpu("cpu"))
@pytest.mark.parametrize("storage", [{}, {"chunks": (16, 1024), "compression": "gzip"}])
def test_a_loaders_batches_outlast_the_kernels_that_use_them(tmp_path, device, storage):
    rows = np.arange(1024 * 1024, dtype="i4").reshape(1024, 1024)
    path = write(tmp_path / "x.h5", x={"data": rows, **storage}, n=np.arange(1024))
    fields = [h5fast.Field("x", dtype="f4", scale=2), "n"]
    loader = h5fast.Loader(path, fields, 32, shuffle=True, framework="pt", device=device)
    for _ in range(2):
        out = torch.zeros(rows.shape, device=device)
        for batch in loader:
            assert {tensor.device for tensor in batch.values()} == {out.device}
            keep_busy(device)
            out.index_copy_(0, batch["n"], batch["x"])
        assert_holds(out, 2 * rows.astype("f4"))
    assert_holds(loader.read([7, 3])["x"], 2 * rows[[7, 3]].astype("f4"))


def test_the_stand_in_catches_a_slot_that_is_reused_early(path, stand_in, monkeypatch):
    monkeypatch.setattr(Event, "synchronize", lambda event: None)
    out = h5fast.read(path, "contiguous", out=stand_in.put(torch.zeros(20, 30, 7)))
    assert not np.array_equal(out.cpu().numpy(), VALUES)


def test_a_failure_drains_the_copies(tmp_path, stand_in):
    path = write(tmp_path / "x.h5", x=np.append(np.ones(5000, "i4"), 1000))
    out = stand_in.put(torch.zeros(5001, dtype=torch.int8))
    with pytest.raises(h5fast.DTypeError, match="does not fit"):
        h5fast.read(path, "x", out=out, threads=2)
    assert (stand_in.most_in_flight, stand_in.in_flight) == (staging.SLOT_COUNT, 0)


def test_ctrl_c_between_a_copy_and_its_event_drains_the_copies(path, stand_in, monkeypatch):
    stream = stand_in.streams[GPU]
    monkeypatch.setattr(stream, "record_event", lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        h5fast.read(path, "contiguous", out=stand_in.put(torch.zeros(20, 30, 7)), threads=2)
    assert (stand_in.most_in_flight, stand_in.in_flight) == (1, 0)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.sampled_from(["chunks", "columns"]),
    st.tuples(*map(st.slices, VALUES.shape)),
    st.integers(1, 700),
)
def test_boxes_cover_a_selection_and_share_no_chunk(path, name, sel, most):
    with h5fast.File(path) as file:
        node = file[name]._node
    selection = Selection(node.shape, sel)
    covered, chunks = np.zeros(selection.shape, int), []
    for box in cut(tuple(map(range, selection.shape)), selection.axes, node.chunks, most):
        covered[np.ix_(*box)] += 1
        picks = zip(selection.axes, box, node.chunks, strict=True)
        touched = [{axis[i] // side for i in run} for axis, run, side in picks]
        own = [(a, b, c) for a in touched[0] for b in touched[1] for c in touched[2]]
        assert np.prod([len(run) for run in box]) <= most or len(own) == 1
        chunks += own
    assert (covered == 1).all()
    assert len(chunks) == len(set(chunks))


@pytest.mark.slow
def test_host_memory_does_not_grow_with_the_model(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("x", (1 << 15, 1 << 13), "f2", fillvalue=1)  # 512 MiB
    grown = run_python(MEASURE_MEMORY, tmp_path / "x.h5")
    assert 64 << 20 < int(grown) < 128 << 20


MEASURE_MEMORY = """
import sys, torch, h5fast
from support.device import StandIn
from support.isolation import peak_bytes
with StandIn().installed() as device:
    out = torch.full((1 << 15, 1 << 13), 0.0, dtype=torch.half)
    before = peak_bytes()
    h5fast.load_into(sys.argv[1], {"x": device.put(out)}, threads=8)
    print(peak_bytes() - before)
assert out.min() == 1
"""


@pytest.mark.slow
def test_devices_of_torchs_own_that_cannot_pin(path):
    run_python(ON_OTHER_DEVICES, path)


ON_OTHER_DEVICES = """
import sys, torch, torch._lazy.ts_backend, h5fast, h5fast.torch
from torch.utils._pytree import tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend
h5fast._devices.staging.SLOT_BYTES = 8192
expected = torch.from_numpy(h5fast.read(sys.argv[1], "chunks"))

# Like XLA's, this device is no accelerator, and its tensors have no address.
torch._lazy.ts_backend.init()
tensor = h5fast.torch.load_file(sys.argv[1], "lazy", names=["chunks"])["chunks"]
assert tensor.device.type == "lazy" and torch.equal(tensor.cpu(), expected)

# This one is an accelerator, with streams but no events.
_setup_privateuseone_for_python_backend("other")

class Wrapper(torch.Tensor):
    def __new__(cls, host):
        self = cls._make_wrapper_subclass(
            cls, host.shape, host.stride(), dtype=host.dtype, device="other:0")
        self.host = host
        return self

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        args = tree_map(lambda x: getattr(x, "host", x), args)
        return Wrapper(function(*args, **kwargs or {}))

out = h5fast.read(sys.argv[1], "chunks", out=Wrapper(torch.zeros(20, 30, 7)))
assert torch.equal(out.host, expected)
"""
