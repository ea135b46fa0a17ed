import gc
import re

import h5py
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import h5fast
from h5fast.layouts import caffe, keras, one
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


@pytest.mark.filterwarnings("ignore:.*were not loaded")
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


@pytest.mark.filterwarnings("ignore:.*were not loaded")
class TestProgress:
    def test_counts_bytes_up_to_the_total(self, path):
        calls = []
        h5fast.load(path, progress=lambda *call: calls.append(call))
        assert calls == sorted(calls)
        assert calls[-1] == (116, 116)

    def test_its_exception_stops_the_load(self, path):
        with pytest.raises(ZeroDivisionError):
            h5fast.load(path, progress=lambda done, total: total / 0)

    def test_draws_a_bar(self, path, capsys):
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


class TestLeftOut:
    @pytest.fixture
    def path(self, tmp_path):
        write(tmp_path / "other.h5", g__w=KERNEL)
        path = write(
            tmp_path / "x.h5",
            kept=KERNEL,
            half=np.zeros(2, "V2"),
            quarter=np.zeros(2, "V1"),
            matlab=np.zeros(2, [("real", "f8"), ("imag", "f8")]),
            vectors={"shape": (2,), "dtype": np.dtype(("f4", 3))},
            ragged={"shape": (2,), "dtype": h5py.vlen_dtype("f4")},
            text__title="a model",
            text__table=np.zeros(2, [("step", "i4"), ("note", "S4")]),
            text__null=h5py.Empty("V2"),
        )
        with h5py.File(path, "a") as file:
            file["deep/linked"] = h5py.ExternalLink("other.h5", "/g")
            file["detour"] = h5py.SoftLink("/deep/linked/w")
            file["text/dangling"] = h5py.SoftLink("/nowhere")
        return path

    def test_one_warning_names_each_tensor_and_its_remedy(self, path, accelerate):
        with pytest.warns(UserWarning) as caught:
            assert list(h5fast.load(path, accelerate=accelerate)) == ["kept"]
        (warning,) = caught
        assert warning.filename == __file__
        for line in [
            "'deep/linked', 'detour': links.*names=",
            "'half': .*stored=",
            "'quarter': opaque.*read",
            "'matlab': .*imag.*read",
            "'ragged', 'vectors': .*read",
        ]:
            assert re.search(line, str(warning.message))
        assert "text" not in str(warning.message)

    @pytest.mark.parametrize("pattern", ["deep/*", "deep/linked/w", "*/w"])
    def test_a_pattern_that_may_go_through_a_link(self, path, pattern):
        with pytest.warns(UserWarning, match="'deep/linked'"):
            h5fast.load(path, names=pattern)

    @pytest.mark.filterwarnings("error")
    @pytest.mark.parametrize(
        ("arguments", "keys"),
        [
            ({"names": "k*"}, ["kept"]),
            ({"group": "text"}, []),
            ({"names": "h*", "stored": "bfloat16"}, ["half"]),
            ({"names": ["deep/linked/w", "detour"]}, ["deep/linked/w", "detour"]),
            ({"group": "deep/linked"}, ["w"]),
        ],
    )
    def test_the_remedies_work_and_nothing_else_warns(self, path, arguments, keys):
        assert list(h5fast.load(path, **arguments)) == keys


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("integer", ["<u2", "<i2", ">u2"])
class TestBfloat16SavedAsIntegers:
    VALUES = np.array([1.5, -2.25], ml_dtypes.bfloat16)

    @pytest.fixture
    def bits(self, integer):
        return self.VALUES.view(integer[1:]).astype(integer)

    @pytest.fixture(params=["load_into", "keras"])
    def fill(self, request, tmp_path, bits):
        path = write(tmp_path / "x.h5", vars__0=bits)
        if request.param == "keras":
            return lambda out, **stored: keras.load_weights(path, {".": [out]}, **stored)
        return lambda out, **stored: h5fast.load_into(path, {"vars/0": out}, **stored)

    def test_they_are_bits_for_a_bfloat16_target(self, fill):
        fill(out := np.zeros(2, ml_dtypes.bfloat16), stored="bfloat16")
        assert out.tolist() == [1.5, -2.25]

    def test_they_are_numbers_otherwise(self, fill, bits):
        fill(out := np.zeros(2, "i4"), stored="bfloat16")
        assert_array_equal(out, bits)
        fill(out := np.zeros(2, ml_dtypes.bfloat16))
        assert out[0] == 16320
        with pytest.warns(UserWarning, match="/vars/0: .*bfloat16 targets") as caught:
            fill(out := np.zeros(2, "f4"), stored="bfloat16")
        assert [warning.filename for warning in caught] == [__file__]
        assert_array_equal(out, bits)

    @pytest.mark.parametrize("read", [h5fast.load, keras.read_weights])
    def test_new_arrays_stay_integers_with_a_warning(self, tmp_path, bits, read):
        with pytest.warns(UserWarning, match="read as numbers"):
            (result,) = read(write(tmp_path / "x.h5", vars__0=bits), stored="bfloat16").values()
        assert_array_equal(np.ravel(result), bits)


class TestMessages:
    @pytest.fixture
    def path(self, tmp_path):
        return write(tmp_path / "x.h5", **{f"layer{i}__vars__0": KERNEL for i in range(100)})

    @pytest.mark.parametrize("loader", ["load_into", "keras"])
    def test_many_wrong_names_take_a_few_lines(self, path, loader):
        with pytest.raises(h5fast.NotFoundError, match="100 targets.*96 more.*closest") as caught:
            if loader == "keras":
                keras.load_weights(path, {f"m.layer{i}": [KERNEL.copy()] for i in range(100)})
            else:
                h5fast.load_into(path, {f"layer{i}.vars.0": KERNEL.copy() for i in range(100)})
        assert len(str(caught.value).splitlines()) == 3
        assert len(caught.value.report.missing) == len(caught.value.report.unexpected) == 100

    def test_many_wrong_shapes_take_a_few_lines(self, path):
        with pytest.raises(h5fast.ShapeError, match="96 more ShapeErrors") as caught:
            h5fast.load_into(path, {f"layer{i}/vars/0": np.zeros(5) for i in range(100)})
        assert len(str(caught.value).splitlines()) == 6
        assert "/layer99/" in str(caught.value.faults[99])

    @pytest.mark.parametrize("load", [h5fast.load_into, keras.load_weights])
    def test_no_advice_leaves_a_target_unfilled(self, tmp_path, load):
        path = write(tmp_path / "x.h5", embed__vars__0=KERNEL, extra__vars__0=KERNEL)

        def advice(*names):
            targets = {name: [KERNEL.copy()] for name in names}
            if load is h5fast.load_into:
                targets = {f"{name}/vars/0": out for name, (out,) in targets.items()}
            with pytest.raises(h5fast.NotFoundError) as caught:
                load(path, targets)
            return str(caught.value)

        assert "strict=False" in advice("embed")
        assert "strict=False" not in advice("embed", "head")
        assert "strict=False" not in advice("embed", "extra", "head")

    @pytest.mark.parametrize(
        ("shape", "other", "words"),
        [((2, 3), (3, 2), r"\.T"), ((3, 3, 1, 8), (8, 1, 3, 3), "permute")],
    )
    def test_a_transposed_shape_is_not_told_to_reshape(self, tmp_path, shape, other, words):
        path, out = write(tmp_path / "x.h5", value__0__0=np.zeros(shape)), np.zeros(other)
        for call in [
            lambda: h5fast.read(path, "value/0/0", out=out),
            lambda: h5fast.load_into(path, {"value/0/0": out}),
            lambda: h5fast.read_batch([h5fast.File(path)["value/0/0"]], out=out[None]),
            lambda: caffe.load_nd_dataset(h5fast.File(path)["value/0"], "0", out),
            lambda: one.Records(path).read(0, 0, out),
        ]:
            with pytest.raises(h5fast.ShapeError, match=f"transposed.*{words}") as caught:
                call()
            assert not re.search("reshape=|lenient=", str(caught.value))

    def test_an_h5py_object_is_named_as_one(self, path):
        with h5py.File(path, "a") as writer:
            region = writer["layer0/vars/0"].regionref[:1]
        with h5py.File(path) as theirs:
            ours, dataset = h5fast.File(path), theirs["layer0/vars/0"]
            for kind, call in [
                ("File", lambda: h5fast.File(theirs)),
                ("File", lambda: h5fast.load(theirs)),
                ("File", lambda: h5fast.tree(theirs)),
                ("File", lambda: caffe.Batches(theirs, "data", 1)),
                ("Group", lambda: keras.read_weights(theirs["layer0"])),
                ("Dataset", lambda: h5fast.read(dataset, ".")),
                ("Dataset", lambda: h5fast.read_batch([(dataset, 0)])),
                ("Dataset", lambda: h5fast.read_batch(dataset)),
                ("FileID", lambda: h5fast.File(theirs.id)),
                ("Reference", lambda: ours[dataset.ref]),
                ("RegionReference", lambda: ours[dataset.name][region]),
                ("MultiBlockSlice", lambda: ours[dataset.name][h5py.MultiBlockSlice()]),
            ]:
                with pytest.raises(TypeError, match=rf"h5py\.{kind}, which h5fast cannot use"):
                    call()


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
