import gc
import sys

import h5py
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import h5fast
from support.isolation import resident_bytes, run_python
from support.stored import write

KERNEL = np.arange(6, dtype="f8").reshape(2, 3)
NUMERIC = ["alias", "dense/bias", "dense/kernel", "steps"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = write(
        tmp_path_factory.mktemp("models") / "model.h5",
        dense__kernel=KERNEL,
        dense__bias={"data": np.ones(3, "f4"), "compression": "gzip"},
        steps=np.int64(9),
        title="a model",
        opaque=np.ones(2, ml_dtypes.bfloat16).view("V2"),
        null=h5py.Empty("f4"),
    )
    with h5py.File(path, "a") as file:
        file["alias"] = h5py.SoftLink("/dense/kernel")
        file["dense/loop"] = file["/"]
        file["dangling"] = h5py.SoftLink("/nowhere")
        file["outside"] = h5py.ExternalLink("absent.h5", "/x")
        file["detour"] = h5py.SoftLink("/outside")
    return path


def blank_targets():
    shapes = {"alias": (2, 3), "dense/bias": 3, "dense/kernel": (2, 3), "steps": ()}
    return {name: np.zeros(shape, "f4") for name, shape in shapes.items()}


class TestLoad:
    def test_gives_the_numbers(self, path, accelerate):
        arrays = h5fast.load(path, accelerate=accelerate)
        assert list(arrays) == NUMERIC
        assert_array_equal(arrays["alias"], KERNEL, strict=True)
        assert_array_equal(arrays["steps"], np.array(9), strict=True)

    @pytest.mark.parametrize(
        ("arguments", "keys"),
        [
            ({"names": "dense/*"}, ["dense/bias", "dense/kernel"]),
            ({"names": ["steps", "alias"]}, ["steps", "alias"]),
            ({"group": "dense", "names": "k*"}, ["kernel"]),
            ({"stored": "bfloat16", "names": "o*"}, ["opaque"]),
        ],
    )
    def test_names(self, path, arguments, keys):
        assert list(h5fast.load(path, **arguments)) == keys

    @pytest.mark.parametrize(
        ("name", "error"), [("step", h5fast.NotFoundError), ("title", h5fast.DTypeError)]
    )
    def test_a_listed_name_must_be_numbers(self, path, name, error):
        with pytest.raises(error, match=name):
            h5fast.load(path, names=[name])

    def test_dtype_converts_only_floats(self, path):
        arrays = h5fast.load(path, dtype="f2", stored="bfloat16")
        assert {key: str(array.dtype) for key, array in arrays.items()} == {
            **dict.fromkeys([*NUMERIC, "opaque"], "float16"),
            "steps": "int64",
        }

    def test_dtype_converts_long_double(self, tmp_path):
        path = write(tmp_path / "x.h5", x=KERNEL.astype(np.longdouble))
        assert_array_equal(h5fast.load(path, dtype="f4")["x"], KERNEL.astype("f4"), strict=True)

    def test_copy(self, tmp_path):
        path = write(tmp_path / "x.h5", a=KERNEL, b=KERNEL.astype(">f8"), c=np.int8(1), d=KERNEL)
        arrays = h5fast.load(path, copy=None)
        assert [array.flags.writeable for array in arrays.values()] == [False, True, False, True]
        for name in "abd":
            assert_array_equal(arrays[name], KERNEL, strict=True)
        for name, dtype, words in [("b", None, "order"), ("d", None, "aligned"), ("a", "f4", "32")]:
            with pytest.raises(ValueError, match=f"/{name}: .*{words}"):
                h5fast.load(path, names=[name], dtype=dtype, copy=False)

    def test_a_kept_tensor_does_not_keep_the_model(self, tmp_path):
        tensors = {f"t{i}": np.full(250_001, i, "f4") for i in range(40)}
        arrays = h5fast.load(write(tmp_path / "x.h5", **tensors))
        assert all(array.ctypes.data % 64 == 0 for array in arrays.values())
        kept, before = arrays["t17"], resident_bytes()
        del arrays
        gc.collect()
        assert before - resident_bytes() > 35_000_000
        assert_array_equal(kept, tensors["t17"])

    def test_crepe(self, corpus):
        arrays = h5fast.load(corpus / "keras2-crepe" / "model-tiny.h5").values()
        assert (len(arrays), sum(array.size for array in arrays)) == (38, 487_096)
        assert all(array.ctypes.data % 64 == 0 for array in arrays)


class TestProgress:
    def test_counts_bytes_up_to_the_total(self, path):
        calls = []
        h5fast.load(path, progress=lambda *call: calls.append(call))
        assert calls == sorted(calls)
        assert calls[-1] == (116, 116)

    def test_its_exception_stops_the_load(self, path):
        with pytest.raises(ZeroDivisionError):
            h5fast.load(path, progress=lambda done, total: total / 0)

    @pytest.mark.parametrize("has_tqdm", [True, False])
    def test_draws_a_bar(self, path, capsys, monkeypatch, has_tqdm):
        if has_tqdm:
            pytest.importorskip("tqdm")
        else:
            monkeypatch.setitem(sys.modules, "tqdm.auto", None)
        h5fast.load(path, progress=True)
        assert "100%" in capsys.readouterr().err


class TestLoadInto:
    def test_fills_every_target(self, path):
        targets = blank_targets()
        report = h5fast.load_into(path, targets)
        assert (report.loaded, report.missing, report.unexpected) == (NUMERIC, [], [])
        assert_array_equal(targets["dense/kernel"], KERNEL)
        assert targets["steps"] == 9

    def test_lenient(self, path):
        report = h5fast.load_into(path, {"steps": np.zeros(()), "x": np.zeros(1)}, strict=False)
        assert (report.loaded, report.missing, report.unexpected) == (["steps"], ["x"], NUMERIC[:3])

    def test_one_error_lists_every_fault_and_nothing_is_written(self, path):
        targets = blank_targets() | {"alias": np.zeros((2, 3), "i4")}
        with pytest.raises(h5fast.DTypeError, match="/alias: .*float64 as int32"):
            h5fast.load_into(path, targets)
        targets["dense/kernel"] = np.zeros((3, 2), "f4")
        with pytest.raises(h5fast.ShapeError, match=r"(?s)int32.*\(2, 3\).*\(3, 2\)"):
            h5fast.load_into(path, targets)
        targets["step"] = targets.pop("steps")
        with pytest.raises(h5fast.NotFoundError, match="(?s)4 faults.*closest: 'steps'") as caught:
            h5fast.load_into(path, targets)
        assert (caught.value.report.missing, caught.value.report.unexpected) == (
            ["step"],
            ["steps"],
        )
        assert not any(target.any() for target in targets.values())

    def test_tied_targets_need_one_name_and_are_written_once(self, path):
        targets = blank_targets()
        targets["alias"] = targets["head"] = targets["dense/kernel"][...]
        totals = []
        report = h5fast.load_into(path, targets, progress=lambda _, total: totals.append(total))
        assert report.missing == []
        assert totals[-1] == 4 * (6 + 3 + 1)
        assert_array_equal(targets["head"], KERNEL)

    def test_a_torch_module(self, tmp_path):
        torch = pytest.importorskip("torch")
        trained, fresh = (
            torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2)) for _ in range(2)
        )
        state = {name: tensor.numpy() for name, tensor in trained.state_dict().items()}
        h5fast.load_into(write(tmp_path / "x.h5", **state), fresh.state_dict())
        torch.testing.assert_close(fresh.state_dict(), trained.state_dict(), rtol=0, atol=0)


CONVERT_AND_MEASURE = """
import sys, h5fast
from support.isolation import peak_bytes
out = h5fast.empty((1 << 10, 1 << 15), "float32")
out[...] = -1
before = peak_bytes()
h5fast.read(sys.argv[1], "x", out=out, threads=2, accelerate=sys.argv[2] == "True")
print(peak_bytes() - before)
assert (out == out[0]).all() and out[0, 12345] == 12345 % 7
"""


@pytest.mark.parametrize("options", [{}, {"compression": 1}], ids=["contiguous", "gzip"])
def test_converting_256_mib_makes_no_copy(tmp_path, options):
    rows = np.broadcast_to(np.arange(1 << 15, dtype="f8") % 7, (1 << 10, 1 << 15))
    path = write(tmp_path / "large.h5", x={"data": rows, **options})
    for accelerate in ("True", "False"):
        assert int(run_python(CONVERT_AND_MEASURE, path, accelerate)) < 32 << 20
    path.unlink()
