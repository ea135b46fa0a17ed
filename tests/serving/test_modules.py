"""What `h5fast.torch` does beyond safetensors: meta modules, names, conversion and mapping."""

import h5py
import numpy as np
import pytest

torch = pytest.importorskip("torch")

from torch import nn

import h5fast
from h5fast.torch import load_file, load_model
from support.isolation import bytes_read, open_descriptors
from support.models import assert_same, save
from support.stored import write


def network(device="cpu", dtype=None):
    with torch.device(device):
        return nn.Sequential(nn.Linear(3, 5), nn.Linear(5, 5), nn.BatchNorm1d(5)).to(dtype=dtype)


def is_all_meta(model):
    return all(tensor.is_meta for tensor in model.state_dict().values())


@pytest.fixture
def state():
    return dict(network().state_dict())


@pytest.fixture
def path(tmp_path, state):
    return save(tmp_path / "x.h5", state)


@pytest.mark.parametrize("copy", [True, None])
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_tensors_keep_their_type_flags_and_attributes(path, state, device, copy):
    class Tagged(nn.Parameter):
        pass

    model = network(device, torch.bfloat16)
    model[0].bias = Tagged(model[0].bias.data, requires_grad=False)
    model[0].weight.role = "input"
    assert load_model(model, path, copy=copy) == (set(), [])
    expected = {n: t.bfloat16() if t.is_floating_point() else t for n, t in state.items()}
    assert_same(dict(model.state_dict()), expected)
    assert (type(model[0].bias), model[0].bias.requires_grad) == (Tagged, False)
    assert (type(model[0].weight), model[0].weight.role) == (nn.Parameter, "input")
    model(torch.ones(2, 3, dtype=torch.bfloat16)).sum().backward()
    assert model[0].weight.grad is not None
    assert_same(load_file(path, dtype=torch.bfloat16, copy=copy), expected)


def test_channels_last_stays_so(tmp_path):
    state = dict(nn.Conv2d(3, 4, 2).state_dict())
    model = nn.Conv2d(3, 4, 2, device="meta").to(memory_format=torch.channels_last)
    load_model(model, save(tmp_path / "x.h5", state), copy=None)
    assert model.weight.is_contiguous(memory_format=torch.channels_last)
    assert_same(dict(model.state_dict()), state)


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_rename_and_transpose(tmp_path, state, device):
    kernels = {"0.weight": "0.kernel", "1.weight": "1/kernel"}
    stored = {kernels.get(n, n): t.T if n in kernels else t for n, t in state.items()}
    path = save(tmp_path / "x.h5", {f"net.{name}": tensor for name, tensor in stored.items()})
    for options in [
        {"rename": kernels, "group": "net"},
        {"rename": lambda name: f"net.{kernels.get(name, name)}", "copy": None},
    ]:
        load_model(model := network(device), path, transpose=["[01].weight"], **options)
        assert_same(dict(model.state_dict()), state)
        assert model[1].weight.is_contiguous()
    with pytest.raises(ValueError, match="x.h5.*transpose='weight' matches none"):
        load_model(network(device), path, transpose="weight")


def test_load_into_renames(path, state):
    targets = network().state_dict()
    with pytest.raises(h5fast.NotFoundError, match="slashes.*rename="):
        h5fast.load_into(path, targets)
    report = h5fast.load_into(path, targets, rename=lambda name: name.replace(".", "/"))
    assert report == (list(state), [], [])
    assert_same(dict(targets), state)
    with pytest.raises(h5fast.NotFoundError, match="'0/wieght' is missing.*'0/weight'") as caught:
        h5fast.load_into(path, {"w": torch.empty(5, 3)}, rename={"w": "0/wieght"})
    assert caught.value.report.missing == ["w"]
    with pytest.raises(TypeError, match="rename gave None for 'w'"):
        h5fast.load_into(path, {"w": torch.empty(5, 3)}, rename={}.get)


@pytest.mark.parametrize("copy", [True, None])
@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"2.bias": None}, h5fast.NotFoundError),
        ({"3.bias": torch.ones(1)}, h5fast.NotFoundError),
        ({"2.bias": torch.ones(6)}, h5fast.ShapeError),
        ({"2.num_batches_tracked": torch.tensor(0.5)}, h5fast.DTypeError),
    ],
)
def test_a_fault_changes_nothing(tmp_path, state, change, error, copy):
    path = save(tmp_path / "x.h5", {n: t for n, t in (state | change).items() if t is not None})
    real, meta = network(), network("meta")
    before = {name: tensor.clone() for name, tensor in real.state_dict().items()}
    for model in real, meta:
        with pytest.raises(error, match="x.h5"):
            load_model(model, path, copy=copy)
    assert_same(dict(real.state_dict()), before)
    assert is_all_meta(meta)


def test_a_failed_read_leaves_a_meta_module_on_meta(path):
    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        load_model(model := network("meta"), path, progress=interrupt)
    assert is_all_meta(model)


def test_no_advice_would_leave_an_untied_head_without_values(tmp_path):
    path = save(tmp_path / "x.h5", {"0.weight": torch.ones(4, 2), "step": torch.ones(())})
    model = nn.Sequential(nn.Embedding(4, 2), nn.Linear(2, 4, bias=False)).to("meta")
    with pytest.raises(h5fast.NotFoundError, match="'1.weight' is missing.*tie them") as caught:
        load_model(model, path)
    assert "strict=False" not in str(caught.value)
    with pytest.raises(h5fast.TargetError, match="load_model") as caught:
        h5fast.load_into(path, {"0/weight": model[0].weight})
    assert "to_empty" not in str(caught.value)


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("persistent", [True, False])
def test_a_meta_buffer_must_be_in_the_file(tmp_path, path, state, persistent, strict):
    model = network("meta")
    model[1].register_buffer("table", torch.empty(3, device="meta"), persistent)
    with pytest.raises(h5fast.NotFoundError, match="buffers '1.table' are on the meta device"):
        load_model(model, path, strict)
    assert is_all_meta(model)
    load_model(model, save(tmp_path / "y.h5", state | {"1.table": torch.ones(3)}), strict)
    assert model[1].table.tolist() == [1, 1, 1]
    assert ("1.table" in model.state_dict()) == persistent


def test_a_missing_part_of_a_fused_weight_stays_on_meta(tmp_path):
    query, key = map(nn.Parameter, torch.empty(4, device="meta").chunk(2))
    model = nn.ParameterDict({"query": query, "key": key})
    assert load_model(model, write(tmp_path / "x.h5", key=[1.0, 2]), False) == ({"query"}, [])
    assert (model["query"].is_meta, model["key"].tolist()) == (True, [1, 2])


def test_extra_state_reaches_the_module(tmp_path):
    class Counter(nn.Module):
        count = 0

        def get_extra_state(self):
            return torch.tensor(self.count)

        def set_extra_state(self, state):
            self.count = int(state)

    load_model(model := Counter(), write(tmp_path / "x.h5", _extra_state=5))
    assert model.count == 5


def test_what_is_not_a_module_or_has_no_shape(tmp_path, path):
    with pytest.raises(TypeError, match="the model comes first"):
        load_model(path, network())
    with pytest.raises(h5fast.TargetError, match="lazy"):
        load_model(nn.LazyLinear(5, device="meta"), path, group="0")


def test_mapped_tensors_are_copy_on_write(tmp_path):
    ones = np.ones((512, 512), "f4")
    path = write(tmp_path / "x.h5", weight=ones, bias=ones[0])
    contents, descriptors, before = path.read_bytes(), open_descriptors(), bytes_read()
    with h5fast.File(path) as file:
        first, second = load_file(file, copy=False), load_file(file, copy=None)
    load_model(model := nn.Linear(512, 512, device="meta"), path, copy=False)
    assert bytes_read() - before < ones.nbytes / 2
    assert open_descriptors() <= descriptors
    first["weight"] += 1
    model.weight.data += 2
    assert [t.mean().item() for t in (first["weight"], second["weight"], model.weight)] == [2, 1, 3]
    assert path.read_bytes() == contents


def test_what_cannot_be_mapped_is_copied(tmp_path):
    ones = np.ones(4, "f4")
    packed = {"data": ones, "compression": "gzip"}
    path = write(tmp_path / "x.h5", a=ones, packed=packed, swapped=ones.astype(">f4"))
    with h5py.File(path, "a") as file:
        file["link"] = file["a"]
    for source in path, path.read_bytes():
        tensors = load_file(source, copy=None)
        for tensor in tensors.values():
            tensor += 1
        assert_same(
            tensors, dict.fromkeys(["a", "link", "packed", "swapped"], torch.full([4], 2.0))
        )
    for source, names, words in [
        (path, ["packed"], "chunks"),
        (path, ["a", "link"], "same dataset"),
        (path.read_bytes(), ["a"], "not on a disk"),
    ]:
        with pytest.raises(ValueError, match=f"needs a copy.*{words}"):
            load_file(source, names=names, copy=False)


def test_a_file_after_a_user_block_is_mapped_at_the_right_place(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w", userblock_size=512) as file:
        file["x"] = np.arange(5.0)
    assert load_file(tmp_path / "x.h5", copy=False)["x"].tolist() == [0, 1, 2, 3, 4]


def test_bfloat16_that_was_saved_as_integers(tmp_path):
    weight = torch.randn(2, 3).bfloat16()
    path = save(tmp_path / "x.h5", {"weight": weight.view(torch.int16)})
    for copy in True, False:
        model = nn.Linear(3, 2, bias=False, device="meta", dtype=torch.bfloat16)
        load_model(model, path, stored=torch.bfloat16, copy=copy)
        assert_same(model.weight, weight)
