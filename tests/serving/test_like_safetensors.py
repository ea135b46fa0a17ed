"""The same calls on the same tensors give the same answers as safetensors."""

from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import h5py
import numpy as np
import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("safetensors")

import safetensors.torch

import h5fast
import h5fast.torch
from support.isolation import bytes_read, open_descriptors, run_python
from support.models import TYPES, assert_same, sample, save
from support.stored import write

SHAPES = {"cube": (5, 6, 7), "scalar": (), "empty": (0, 3)}
TENSORS = {f"{name}.{kind}": sample(name, SHAPES[kind]) for name in TYPES for kind in SHAPES}
METADATA = {"format": "pt", "note": "naïve"}
SLICES = [
    *(np.s_[:], np.s_[...], np.s_[2], np.s_[-1], np.s_[1:4], np.s_[:, 2:100], np.s_[..., ::2]),
    *(np.s_[1, 2, 3], np.s_[2:2], np.s_[1:, 3, -3:], np.s_[[3, 0]], np.s_[None, 1, ..., None]),
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twins")
    safetensors.torch.save_file(TENSORS, folder / "x.safetensors", METADATA)
    with h5py.File(save(folder / "x.h5", TENSORS), "a") as file:
        file.attrs.update(METADATA)
    return folder / "x.h5", folder / "x.safetensors"


@pytest.mark.parametrize("options", [{}, {"copy": None}, {"accelerate": False}])
def test_load_file(files, options):
    assert_same(h5fast.torch.load_file(files[0], **options), safetensors.torch.load_file(files[1]))


def test_safe_open_for_torch(files):
    with (
        h5fast.safe_open(files[0], framework="pt", device="cpu", backend="pread") as ours,
        safetensors.safe_open(files[1], framework="pt", device="cpu") as theirs,
    ):
        assert ours.keys() == theirs.keys()
        assert ours.metadata() == theirs.metadata()
        assert_same(ours.get_tensors(), theirs.get_tensors())
        for name in TENSORS:
            assert_same(ours.get_tensor(name), theirs.get_tensor(name))
            part, expected = ours.get_slice(name), theirs.get_slice(name)
            assert part.get_shape() == expected.get_shape()
            assert part.get_dtype() == expected.get_dtype()
            for key in SLICES if name.endswith("cube") else [...]:
                assert_same(part[key], expected[key])


def test_safe_open_for_numpy(files):
    with h5fast.safe_open(files[0], "np") as ours, safetensors.safe_open(files[1], "np") as theirs:
        for name in TENSORS:
            pairs = [(ours.get_tensor(name), theirs.get_tensor(name))]
            if name.endswith("cube"):
                pairs.append((ours.get_slice(name)[1:, 2], theirs.get_slice(name)[1:, 2]))
            for found, expected in pairs:
                assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
                assert found.tobytes() == expected.tobytes()


@pytest.mark.slow
def test_safe_open_for_jax(files):
    if not find_spec("jax"):
        pytest.skip("needs jax installed")
    run_python(IN_JAX, *files, JAX_PLATFORMS="cpu")


IN_JAX = """
import sys, h5fast, safetensors
assert "torch" not in sys.modules
ours = h5fast.safe_open(sys.argv[1], "jax")
with safetensors.safe_open(sys.argv[2], "jax") as theirs:
    for name in "bfloat16.cube", "int32.cube", "float32.scalar":
        found, expected = ours.get_tensor(name), theirs.get_tensor(name)
        assert (type(found), found.dtype) == (type(expected), expected.dtype)
        assert found.tobytes() == expected.tobytes()
assert "torch" not in sys.modules
"""


def test_importing_h5fast_does_not_import_torch(files):
    code = "import sys, h5fast; h5fast.safe_open(sys.argv[1], 'np').get_tensors()"
    assert run_python(f"{code}; print('torch' in sys.modules)", files[0]) == "False"


class Net(torch.nn.Module):
    """A tied head, a parameter that is part of another, buffers, and an RNN."""

    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(9, 4)
        self.norm = torch.nn.BatchNorm1d(4)
        self.rnn = torch.nn.GRU(4, 4)
        self.head = torch.nn.Linear(4, 9)
        self.head.weight = self.embed.weight
        self.row = torch.nn.Parameter(self.embed.weight.data[2])

    def forward(self, tokens):
        return self.head(self.rnn(self.norm(self.embed(tokens)))[0] + self.row)


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("change", [None, "drop", "add"])
def test_load_model(tmp_path, device, change):
    safetensors.torch.save_model(Net(), tmp_path / "x.safetensors")
    tensors = safetensors.torch.load_file(tmp_path / "x.safetensors", backend="pread")
    assert not {"head.weight", "row"} & tensors.keys()
    if change == "drop":
        del tensors["norm.bias"]
    elif change == "add":
        tensors["other.weight"] = torch.ones(2)
    safetensors.torch.save_file(tensors, tmp_path / "x.safetensors")
    with torch.device(device):
        ours = Net().eval()
    theirs = Net().eval()

    expected = safetensors.torch.load_model(theirs, tmp_path / "x.safetensors", not change)
    assert h5fast.torch.load_model(ours, save(tmp_path / "x.h5", tensors), not change) == expected
    assert ours.head.weight is ours.embed.weight
    assert ours.row.data_ptr() == ours.embed.weight[2].data_ptr()
    if (device, change) == ("meta", "drop"):
        assert ours.norm.bias.is_meta  # and not memory with no values
    else:
        assert_same(ours.state_dict(), theirs.state_dict())
        assert_same(ours(torch.arange(9)), theirs(torch.arange(9)))


def test_offset_keys_and_metadata(tmp_path):
    path = write(tmp_path / "x.h5", c=[1], a__z=[2], b=[3])
    with h5fast.safe_open(path, "np") as file:
        assert (file.offset_keys(), file.metadata()) == (["c", "a.z", "b"], None)
    with h5py.File(path, "a") as file:
        file.attrs.update(
            step=7, rate=0.5, fixed=np.bytes_("abc"), names=[b"x", b"y"], sizes=[1, 2]
        )
    with h5fast.safe_open(path, "np") as file:
        expected = {"step": "7", "rate": "0.5", "fixed": "abc", "names": '["x", "y"]'}
        assert file.metadata() == expected | {"sizes": "[1, 2]"}


def test_a_slice_reads_only_its_own_bytes_and_keeps_its_file_open(tmp_path):
    values = np.arange(1 << 20, dtype="f4").reshape(256, -1)
    path = write(tmp_path / "x.h5", x=values)
    descriptors = open_descriptors()
    with h5fast.safe_open(path, "pt") as file:
        part = file.get_slice("x")
    before = bytes_read()
    assert_same(part[64:96], torch.from_numpy(values[64:96]))
    assert bytes_read() - before < values.nbytes / 7
    with pytest.raises(ValueError, match="x.h5.*closed"):
        file.get_tensor("x")
    del part
    assert open_descriptors() <= descriptors


def test_threads_share_one_handle(files):
    names = list(TENSORS) * 10
    with h5fast.safe_open(files[0], "pt") as file, ThreadPoolExecutor(4) as threads:
        for name, found in zip(
            names, threads.map(lambda n: file.get_slice(n)[...], names), strict=True
        ):
            assert_same(found, TENSORS[name])


def test_bad_calls(files, tmp_path):
    with h5fast.safe_open(files[0], "pt") as file:
        with pytest.raises(h5fast.NotFoundError, match="x.h5.*'int8.cub'.*closest: 'int8.cube'"):
            file.get_tensor("int8.cub")
        with pytest.raises(IndexError, match="x.h5: /int8/cube.*out of range"):
            file.get_slice("int8.cube")[5]
    for arguments, words in [
        (["caffe"], "one of pt"),
        (["np", "cuda"], "takes a device"),
        (["pt", "meta"], "holds no values"),
    ]:
        with pytest.raises(ValueError, match=words):
            h5fast.safe_open(files[0], *arguments)
    with pytest.raises(h5fast.FormatError, match="x.safetensors"):
        h5fast.torch.load_file(files[1])
    with pytest.raises(h5fast.FormatError, match=r"/a\.b: its key 'a\.b' is also .*/a/b"):
        h5fast.torch.load_file(write(tmp_path / "x.h5", **{"a.b": [1], "a/b": [2]}))
    path = write(tmp_path / "long.h5", x=np.ones(2, "g"))
    with pytest.raises(h5fast.DTypeError, match="long.h5: /x: torch has no float128"):
        h5fast.torch.load_file(path)
    assert_same(h5fast.torch.load_file(path, dtype=torch.float64)["x"], torch.ones(2).double())


def test_the_keyword_filename(tmp_path):
    path = write(tmp_path / "model.h5", weight=np.full((1, 1), 3, "f4"))
    assert h5fast.safe_open(filename=path, framework="np").keys() == ["weight"]
    assert (
        h5fast.torch.load_file(filename=path)["weight"]
        == h5fast.torch.load_file(source=path)["weight"]
        == 3
    )
    model = torch.nn.Linear(1, 1, bias=False)
    assert h5fast.torch.load_model(model=model, filename=path) == (set(), []) and model.weight == 3
    for arguments in {}, {"source": path, "filename": path}:
        with pytest.raises(TypeError, match="as source or as filename"):
            h5fast.torch.load_file(**arguments)
    with pytest.raises(TypeError, match="needs a framework"):
        h5fast.safe_open(filename=path)


def test_jax_does_not_wrap_wide_integers_in_silence(tmp_path):
    if not find_spec("jax"):
        pytest.skip("needs jax installed")
    code = """
        import sys, h5fast
        file = h5fast.safe_open(sys.argv[1], "jax")
        assert file.get_slice("steps")[0] == 7
        try:
            file.get_tensor("steps")
        except h5fast.DTypeError as error:
            print(error)
    """
    assert "/steps: a value does not fit int32" in run_python(
        code, write(tmp_path / "x.h5", steps=[7, 2**40]), JAX_PLATFORMS="cpu"
    )
