"""Single datasets, weights and solver state."""

import subprocess
import sys

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import h5fast
from h5fast.layouts import caffe
from support.layouts import same, write

SIX = np.arange(6, dtype="f4")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.h5"


def test_layouts_load_on_first_use():
    script = (
        "import sys, h5fast\n"
        "assert not any('layouts' in name for name in sys.modules)\n"
        "h5fast.layouts.caffe.Batches, h5fast.layouts.keras.read_weights\n"
        "h5fast.layouts.one.Records, h5fast.layouts.lbann.Samples\n"
        "assert not {'keras', 'h5py', 'torch', 'mpi4py'} & set(sys.modules)\n"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


class TestOneDataset:
    @pytest.mark.parametrize("stored", ["i1", "u1", ">i2", "i4", ">u8", "f2", ">f4", "f8"])
    @pytest.mark.parametrize("lenient", [False, True])
    def test_converts_by_value(self, path, stored, lenient):
        write(path, {"x": SIX.reshape(2, 3).astype(stored)})
        same(caffe.load_nd_dataset(path, "x", lenient=lenient), SIX.reshape(2, 3))

    def test_out_sets_the_type_and_values_may_saturate(self, path):
        write(path, {"x": [1e6, -1.9, 2.9]})
        out = np.zeros(3, "i2")
        assert caffe.load_nd_dataset(path, "x", out, casting="unsafe") is out
        assert out.tolist() == [32767, -1, 2]

    def test_rank_limits_are_inclusive(self, path):
        write(path, {"x": SIX.reshape(2, 3), "scalar": 2.5})
        caffe.load_nd_dataset(path, "x", min_dim=2, max_dim=2)
        same(caffe.load_nd_dataset(path, "scalar", dtype="f8"), np.array(2.5))
        for name, limits in [
            ("x", {"min_dim": 3}),
            ("x", {"max_dim": 1}),
            ("scalar", {"min_dim": 1}),
        ]:
            with pytest.raises(h5fast.ShapeError, match=f"net.h5: /{name}.*rank"):
                caffe.load_nd_dataset(path, name, **limits)

    @pytest.mark.parametrize(
        ("value", "found"),
        [
            (np.ones(2, bool), "enum"),
            (np.zeros(2, h5py.enum_dtype({"A": 0})), "enum"),
            (np.array([b"ab"]), "string"),
            (np.zeros(2, "V2"), "opaque"),
            (np.zeros(2, "i4,i4"), "compound"),
            (np.zeros(2, "c8"), "complex"),
        ],
    )
    def test_names_a_class_that_it_refuses(self, path, value, found):
        write(path, {"x": value})
        with pytest.raises(h5fast.DTypeError, match=found):
            caffe.load_nd_dataset(path, "x")

    @pytest.mark.parametrize(
        ("source", "target", "lenient_accepts"),
        [
            ((6,), (2, 3), False),
            ((), (1,), False),
            ((2, 2), (2, 3), False),
            ((2, 4), (2, 3), False),
            ((1, 1), (2, 3), False),
            ((1, 6), (6,), True),
            ((1, 1, 2, 3), (2, 3), True),
            ((1,), (2, 3), True),
            ((1,), (), True),
        ],
    )
    def test_shapes_that_differ(self, path, source, target, lenient_accepts):
        values = np.arange(1, 1 + np.prod(source), dtype="u1").reshape(source)
        write(path, {"x": values})
        out = np.zeros(target[::-1], "f4").T
        for lenient in [False] if lenient_accepts else [False, True]:
            with pytest.raises(h5fast.ShapeError) as error:
                caffe.load_nd_dataset(path, "x", out, lenient=lenient)
            message = str(error.value)
            assert message.index("net.h5") < message.index(str(source)) < message.index(str(target))
            assert not out.any()
        if lenient_accepts:
            caffe.load_nd_dataset(path, "x", out, lenient=True)
            assert_array_equal(out, np.resize(values, target))

    def test_only_mycaffe_follows_nested_names(self, path):
        write(path, {"g/x": SIX})
        with pytest.raises(h5fast.NotFoundError, match="lenient=True"):
            caffe.load_nd_dataset(path, "g/x")
        same(caffe.load_nd_dataset(path, "g/x", lenient=True), SIX)
        with h5fast.File(path) as file:
            same(caffe.load_nd_dataset(file["g"], "x"), SIX)
            assert file

    def test_what_is_not_an_array(self, path):
        write(path, {"g": {}, "null": h5py.Empty("f4")})
        for name, error in [
            ("absent", h5fast.NotFoundError),
            ("g", h5fast.NotFoundError),
            ("null", h5fast.ShapeError),
        ]:
            with pytest.raises(error, match=name):
                caffe.load_nd_dataset(path, name)

    def test_takes_the_options_of_file(self, path):
        write(path, {"x": np.zeros(1 << 18, "u1")})
        with pytest.raises(h5fast.LimitError):
            caffe.load_nd_dataset(path, "x", max_bytes=1 << 19)


NET = {
    "data/conv/0": SIX.reshape(2, 3),
    "data/conv/1": SIX[:2].astype(">f8"),
    "data/conv/head/0": SIX[:4],
    "data/relu": {},
    "data/prelu/0": np.float32(0.25),
    "data/tied/1": SIX[3:5],
    "data/block/3x3/0": SIX[:1] + 7,
    "diff/conv/0": -SIX.reshape(2, 3),
}


def zeros(*shapes):
    return [np.zeros(shape, "f4") for shape in shapes]


class TestWeights:
    def test_read(self, path):
        same(
            caffe.read_weights(write(path, NET)),
            {
                "block/3x3": [SIX[:1] + 7],
                "conv": [SIX.reshape(2, 3), SIX[:2].astype("f8")],
                "conv/head": [SIX[:4]],
                "prelu": [np.array(0.25, "f4")],
                "relu": [],
                "tied": [None, SIX[3:5]],
            },
        )
        assert [a.dtype for a in caffe.read_weights(path, dtype="f2")["conv"]] == ["f2", "f2"]

    def test_parameters_are_in_numeric_order(self, path):
        write(path, {f"data/rnn/{i}": [i] for i in range(12)} | {"data/rnn/notes": "text"})
        assert [a[0] for a in caffe.read_weights(path)["rnn"]] == list(range(12))

    def test_load_reports_layers_on_one_side(self, path):
        layers = {
            "conv": zeros((2, 3), 2),
            "conv/head": zeros(4),
            "prelu": zeros(()),
            "new": zeros(1),
        }
        report = caffe.load_weights(write(path, NET), layers)
        assert report.loaded == ["conv", "conv/head", "prelu"]
        assert report.missing == ["new"]
        assert report.unexpected == ["block/3x3", "tied"]
        same(layers["conv"] + layers["conv/head"], [SIX.reshape(2, 3), SIX[:2], SIX[:4]])
        assert layers["prelu"][0] == 0.25
        assert layers["new"][0] == 0

    def test_loads_what_it_read(self, path):
        weights = caffe.read_weights(write(path, NET))
        weights["tied"][1][:] = 0
        report = caffe.load_weights(path, weights)
        assert (report.missing, report.unexpected) == ([], [])
        same(weights["tied"][1], SIX[3:5])

    def test_a_shared_parameter_may_be_absent(self, path):
        layers = {"conv": zeros((2, 3), 2), "tied": zeros(2)}
        layers["tied"].insert(0, layers["conv"][0])
        with pytest.raises(h5fast.NotFoundError, match=r"shared=\[\('tied', 0\)\]"):
            caffe.load_weights(write(path, NET), layers)
        caffe.load_weights(path, layers, shared=[("tied", 0)])
        same(layers["tied"], [SIX.reshape(2, 3), SIX[3:5]])

    def test_a_shared_parameter_that_is_stored_overwrites_its_owner(self, path):
        write(path, {"data/a/0": SIX, "data/b/0": -SIX})
        (storage,) = zeros(6)
        caffe.load_weights(path, {"b": [storage], "a": [storage]}, shared=[("b", 0)])
        same(storage, -SIX)

    def test_lists_every_fault_and_writes_nothing(self, path):
        write(path, NET | {"data/flag/0": [True]})
        layers = {
            "prelu": zeros(()),
            "conv": zeros((2, 3)),
            "conv/head": zeros(5),
            "flag": zeros(1),
        }
        with pytest.raises(h5fast.ShapeError) as error:
            caffe.load_weights(path, layers)
        for part in ["has only 1", "(4,)", "(5,)", "bool"]:
            assert part in str(error.value)
        assert error.value.report.unexpected == ["block/3x3", "tied"]
        assert not any(out.any() for outs in layers.values() for out in outs)

    def test_mycaffe(self, path):
        layers = {"block/3x3": zeros((2, 2), 9), "conv": zeros(6, 2), "tied": zeros(3, 2)}
        caffe.load_weights(write(path, NET), layers, lenient=True)
        same(
            layers,
            {
                "block/3x3": [np.full((2, 2), 7, "f4"), np.zeros(9, "f4")],
                "conv": [SIX, SIX[:2]],
                "tied": [np.zeros(3, "f4"), SIX[3:5]],
            },
        )

    @pytest.mark.parametrize(
        "bad",
        [{"conv": zeros(7, 2)}, {"conv": zeros(5, 2)}, {"conv": zeros(6)}, {"prelu": zeros(())}],
    )
    def test_what_mycaffe_refuses(self, path, bad):
        filled = zeros(3)
        with pytest.raises(h5fast.ShapeError):
            caffe.load_weights(write(path, NET), {"block/3x3": filled, **bad}, lenient=True)
        assert not filled[0].any()

    def test_a_tensor_is_not_a_list_of_targets(self, path):
        with pytest.raises(TypeError, match="list of targets"):
            caffe.load_weights(write(path, NET), {"conv": np.zeros((2, 3))})

    @pytest.mark.parametrize(
        ("contents", "error", "message"),
        [
            ({"iter": [1]}, h5fast.NotFoundError, "expected the group 'data'.*found 'iter'"),
            ({"data": SIX}, h5fast.FormatError, "expected a group.*found a dataset"),
            ({"data/conv": SIX}, h5fast.FormatError, "/data/conv: expected a group"),
            ({"data/a/99999999999": SIX}, h5fast.FormatError, "index"),
            ({"data/a/up": h5py.SoftLink("/data")}, h5fast.FormatError, "already visited"),
            ({"data/a/0": h5py.SoftLink("/gone")}, h5fast.NotFoundError, "net.h5"),
        ],
    )
    def test_wrong_layout(self, path, contents, error, message):
        with pytest.raises(error, match=message):
            caffe.read_weights(write(path, contents))

    def test_real_model(self, corpus):
        path = corpus / "caffemodel/cifar10_quick_iter_4000.caffemodel.h5"
        with h5py.File(path) as file:
            expected = {
                name: [layer[str(i)][()] for i in range(len(layer))]
                for name, layer in file["data"].items()
            }
        same(caffe.read_weights(path), expected)
        layers = {name: [np.zeros_like(a) for a in arrays] for name, arrays in expected.items()}
        caffe.load_weights(path, layers)
        same(layers, expected)


class TestSolverState:
    STATE = (
        ("iter", np.array([4000], "i4")),
        ("current_step", np.array([2], "i4")),
        *((f"history/{i}", SIX + i) for i in range(11)),
    )

    @pytest.mark.parametrize("name", [None, "ré.h5", np.array("ré.h5\0x".encode(), "S20")])
    def test_read(self, path, name):
        write(path, dict(self.STATE) | ({} if name is None else {"learned_net": name}))
        state = caffe.read_solver_state(path)
        assert (state.iter, state.current_step) == (4000, 2)
        assert type(state.iter) is int
        assert state.learned_net == (None if name is None else "ré.h5")
        same(state.history, [SIX + i for i in range(11)])

    @pytest.mark.parametrize(
        ("change", "error", "message"),
        [
            ({"iter": None}, h5fast.NotFoundError, "'iter' of a Caffe solver state"),
            ({"iter": [1, 2]}, h5fast.ShapeError, r"\(2,\).*\(1,\)"),
            ({"history/3": None}, h5fast.NotFoundError, "'3' is missing"),
            ({"learned_net": 5}, h5fast.DTypeError, "string"),
        ],
    )
    def test_wrong_layout(self, path, change, error, message):
        with pytest.raises(error, match=message):
            caffe.read_solver_state(write(path, dict(self.STATE) | change))

    def test_real_state(self, corpus):
        path = corpus / "caffemodel/cifar10_quick_iter_4000.solverstate.h5"
        state = caffe.read_solver_state(path)
        with h5py.File(path) as file:
            assert (state.iter, state.current_step) == (4000, file["current_step"][0])
            assert state.learned_net == file["learned_net"][()].decode()
            same(state.history, [file[f"history/{i}"][()] for i in range(10)])
