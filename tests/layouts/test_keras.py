"""Keras's layouts, on files made here and on real ones. test_keras_itself.py runs Keras."""

import io
import json
import zipfile

import h5py
import ml_dtypes
import numpy as np
import pytest

import h5fast
from h5fast.layouts import keras
from support.isolation import open_descriptors
from support.layouts import same, write

KERNEL = np.arange(6, dtype="f4").reshape(2, 3)
BIAS = np.array([1, 2, -3.5], "f4")
BFLOAT16_BIAS = np.frombuffer(bytes.fromhex("803f004060c0"), "V2")


def zeros_like(layers):
    return {name: [np.zeros_like(array) for array in arrays] for name, arrays in layers.items()}


class TestLegacy:
    EXPECTED = (("zé/out", [KERNEL, BIAS]), ("a", [BIAS]))

    def write(self, path, root="/", strings=list, **changes):
        contents = {
            f"{root}/zé/out/dense/kernel:0": KERNEL,
            f"{root}/zé/out/dense/bias:0": BIAS,
            f"{root}/a/a_b": changes.get("bias", BIAS),
            f"{root}/unlisted/w": BIAS,
            "optimizer_weights/iter:0": 3,
        }
        attrs = {
            root: changes.get("names", {"layer_names": strings(["zé/out", "relu", "a"])}),
            f"{root}/zé/out": {"weight_names": strings(["dense/kernel:0", "dense/bias:0"])},
            f"{root}/relu": {"weight_names": []},
            f"{root}/a": {"weight_names": strings(["a_b"])},
            f"{root}/top_level_model_weights": {"weight_names": []},
            "optimizer_weights": {"weight_names": strings(["iter:0"])},
        }
        return write(path / "model.h5", contents, attrs)

    @pytest.mark.parametrize("root", ["/", "/model_weights"])
    @pytest.mark.parametrize("strings", [list, lambda names: np.array([n.encode() for n in names])])
    def test_attributes_give_order_and_membership(self, tmp_path, root, strings):
        same(keras.read_weights(self.write(tmp_path, root, strings)), dict(self.EXPECTED))

    def test_targets_by_weight_name(self, tmp_path):
        targets = {"dense/bias:0": np.zeros_like(BIAS), "dense/kernel:0": np.zeros_like(KERNEL)}
        keras.load_weights(self.write(tmp_path), {"zé/out": targets}, strict=False)
        same(list(targets.values()), [BIAS, KERNEL])

    def test_lists_in_pieces(self, tmp_path):
        pieces = {f"layer_names{i}": ["relu"] for i in range(11)}
        pieces |= {"layer_names2": ["zé/out"], "layer_names10": ["a"], "layer_names12": ["gone"]}
        path = self.write(tmp_path, names=pieces)
        with h5py.File(path, "r+") as file:
            attrs = file["zé/out"].attrs
            attrs["weight_names0"], attrs["weight_names1"] = np.split(attrs.pop("weight_names"), 2)
        same(keras.read_weights(path), dict(self.EXPECTED))

    def test_the_models_own_weights_come_last(self, tmp_path):
        path = self.write(tmp_path)
        with h5py.File(path, "r+") as file:
            file["top_level_model_weights/scale:0"] = np.float32(2)
            file["top_level_model_weights"].attrs["weight_names"] = ["scale:0"]
        expected = dict(self.EXPECTED, top_level_model_weights=[np.array(2, "f4")])
        same(keras.read_weights(path), expected)

    @pytest.mark.parametrize(
        ("group", "attrs"),
        [("layer_1", {"/": {"nb_layers": 2}, "layer_0": {"nb_params": 0}}), ("graph", {})],
    )
    def test_keras_0(self, tmp_path, group, attrs):
        contents = {f"{group}/param_{i}": BIAS + i for i in range(11)}
        path = write(tmp_path / "x.h5", contents, attrs | {group: {"nb_params": 11}})
        same(keras.read_weights(path), {group: list(contents.values())})

    def test_a_vocabulary_is_read_as_it_is(self, tmp_path):
        weights = keras.read_weights(self.write(tmp_path, bias=["the", "cat"]), dtype="f4")
        assert weights.pop("a")[0].tolist() == [b"the", b"cat"]
        same(weights, dict(self.EXPECTED[:1]))

    def test_bfloat16_must_be_stated(self, tmp_path):
        path = self.write(tmp_path, bias=BFLOAT16_BIAS)
        targets = zeros_like(dict(self.EXPECTED))
        with pytest.raises(h5fast.DTypeError, match="stored="):
            keras.read_weights(path)
        with pytest.raises(h5fast.DTypeError, match="stored="):
            keras.load_weights(path, targets)
        same(keras.read_weights(path, stored="bfloat16")["a"], [BIAS.astype(ml_dtypes.bfloat16)])
        same(keras.read_weights(path, stored="bfloat16", dtype="f4"), dict(self.EXPECTED))
        keras.load_weights(path, targets, stored="bfloat16")
        same(targets, dict(self.EXPECTED))

    @pytest.mark.parametrize(
        ("names", "error", "message"),
        [
            ({"layer_names": ["gone"]}, h5fast.NotFoundError, "expected the group 'gone'"),
            ({"layer_names": [1, 2]}, h5fast.FormatError, "expected names in 'layer_names'"),
            ({"nb_layers": 10**12}, h5fast.NotFoundError, "layer_0"),
            ({}, h5fast.FormatError, "expected Keras weights.*found 'a', "),
        ],
    )
    def test_wrong_layout(self, tmp_path, names, error, message):
        with pytest.raises(error, match=f"model.h5.*{message}"):
            keras.read_weights(self.write(tmp_path, names=names))


MODEL = {
    ".": [np.array(2, "f4")],
    "encoder/custom": [BIAS, KERNEL.astype("i1"), BIAS + 1],
    "layers/dense_2": [KERNEL, BIAS],
    "layers/dense_10": [BIAS + i for i in range(11)],
    "layers/lstm/cell": [KERNEL + 1],
    "layers/lstm_1/cell": [KERNEL + 2],
}
VARIABLES = {
    f"{key}/vars/{name}": array
    for key, arrays in MODEL.items()
    for name, array in zip(["0", "1", "w"] if "custom" in key else range(11), arrays, strict=False)
}
TRAINING_STATE = {
    "optimizer/vars/0": 7,
    "optimizer/vars/1": KERNEL,
    "critic_optimizer/vars/0": 7,
    "critic_optimizer/inner/vars/0": BIAS,
    "metrics/mean/vars/0": 0.5,
}
NAMES = {
    "layers/dense_2/vars": {"name": "head"},
    "layers/dropout/vars": {"name": "drop"},
    "layers/lstm/vars": {"name": "first"},
    "layers/lstm/cell/vars": {"name": "lstm_cell"},
    "layers/lstm_1/cell/vars": {"name": "lstm_cell"},
}


class TestKeras3:
    @pytest.fixture
    def path(self, tmp_path):
        return write(tmp_path / "model.weights.h5", VARIABLES | TRAINING_STATE, NAMES)

    def test_every_container(self, path):
        sources = [path, str(path), path.parent, path.read_bytes(), h5fast.File(path)]
        for method in [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]:
            sources.append(path.with_name(f"{method}.keras"))
            with zipfile.ZipFile(sources[-1], "w", method) as archive:
                archive.writestr("config.json", "{}")
                archive.write(path, path.name)
        for source in sources:
            same(keras.read_weights(source), MODEL)

    def test_dtype_converts_only_floats(self, path):
        weights = keras.read_weights(path, dtype="f2")["encoder/custom"]
        assert [array.dtype for array in weights] == ["f2", "i1", "f2"]
        with pytest.raises(h5fast.DTypeError, match="float32 as int8"):
            keras.read_weights(path, dtype="i1")

    @pytest.mark.parametrize("slash", ["/", "\\"])
    def test_keras_2_13(self, tmp_path, slash):
        key = f"_layer_checkpoint_dependencies{slash}dense"
        path = write(tmp_path / "x.h5", {f"{key}/vars/0": BIAS, f"metrics{slash}mean/vars/0": 0.5})
        same(keras.read_weights(path), {key: [BIAS]})

    def test_marked_bfloat16(self, tmp_path):
        path = write(tmp_path / "x.h5", {"vars/0": BFLOAT16_BIAS, "vars/1": BIAS.astype("f2")})
        with h5py.File(path, "r+") as file:
            file["vars/0"].attrs["dtype"] = "bfloat16"
        same(keras.read_weights(path)["."][0], BIAS.astype(ml_dtypes.bfloat16))
        same(keras.read_weights(path, dtype="f4", stored="bfloat16"), {".": [BIAS, BIAS]})

    def test_load_by_path(self, path):
        targets = zeros_like(MODEL)
        report = keras.load_weights(path, targets | {"layers/dropout": []})
        assert (report.loaded, report.missing, report.unexpected) == (list(MODEL), [], [])
        same(targets, MODEL)

    def test_load_by_a_layers_own_name(self, path):
        kernel, bias, recurrent = np.zeros((3, 2)), np.zeros(3, "f4"), np.zeros((2, 3), "f4")
        targets = {"head": iter([kernel.T, bias]), "first": [recurrent], "new": [np.zeros(1)]}
        report = keras.load_weights(path, targets, strict=False)
        same([kernel, bias, recurrent], [KERNEL.T.astype("f8"), BIAS, KERNEL + 1])
        assert (report.loaded, report.missing) == (["head", "first"], ["new"])
        assert report.unexpected == [".", "encoder/custom", "layers/dense_10", "layers/lstm_1/cell"]

    def test_an_ambiguous_name_is_never_guessed(self, path):
        with pytest.raises(h5fast.NotFoundError, match="'layers/lstm/cell', 'layers/lstm_1/cell'"):
            keras.load_weights(path, {"lstm_cell": [np.zeros((2, 3))]}, strict=False)

    def test_lists_every_fault_and_writes_nothing(self, path):
        targets = zeros_like(MODEL)
        targets["haed"] = targets.pop("layers/dense_2")
        targets["layers/dense_10"].pop()
        targets["layers/lstm/cell"] = [np.zeros((3, 2))]
        with pytest.raises(h5fast.NotFoundError) as error:
            keras.load_weights(path, targets)
        for part in ["'haed'", "'head'", "for 'layers/dense_2'", "11 weights", "(2, 3)", "(3, 2)"]:
            assert part in str(error.value)
        assert error.value.report.missing == ["haed"]
        with pytest.raises(h5fast.ShapeError):
            keras.load_weights(path, targets, strict=False)
        assert not any(out.any() for outs in targets.values() for out in outs)

    def test_variables_saved_by_name(self, tmp_path):
        state = {"weight": BIAS + 1, "bias": BIAS}
        path = write(tmp_path / "x.h5", {f"norm/vars/{name}": a for name, a in state.items()})
        targets = {name: np.zeros(3, "f4") for name in state}
        with pytest.raises(h5fast.NotFoundError, match="state_dict.*'bias', 'weight'"):
            keras.load_weights(path, {"norm": targets.values()})
        with pytest.raises(h5fast.NotFoundError, match="lack 'weight'.*lacks 'gamma'"):
            keras.load_weights(
                path, {"norm": {"gamma": targets["weight"], "bias": targets["bias"]}}
            )
        keras.load_weights(path, {"norm": targets})
        same(targets, state)
        with pytest.warns(UserWarning, match="sorted by name.*'bias', 'weight'"):
            same(keras.read_weights(path), {"norm": [BIAS, BIAS + 1]})

    def test_a_list_will_do_where_shapes_tell_names_apart(self, tmp_path):
        path = write(tmp_path / "x.h5", {"vars/weight": KERNEL, "vars/bias": BIAS})
        targets = zeros_like({".": [BIAS, KERNEL]})
        keras.load_weights(path, targets)
        same(targets, {".": [BIAS, KERNEL]})
        with pytest.raises(h5fast.NotFoundError, match="state_dict"):
            keras.load_weights(path, {".": targets["."][::-1]})

    @pytest.mark.parametrize("key", ["d_opt", "opts/custom", "pair/rm_sprop_1", "named"])
    def test_an_optimizer_under_any_name(self, tmp_path, key):
        layers = ["counter", "optical", "opt_block/counter"]  # these count steps too
        contents = {f"{each}/vars/0": 7 for each in [key, *layers]} | {"opt_head/vars/0": BIAS}
        attrs = {"opt_block/vars": {}, "named/vars": {"name": "SGD"}}
        weights = keras.read_weights(write(tmp_path / "x.h5", contents, attrs))
        assert weights.keys() == {*layers, "opt_head"}

    def test_other_files_are_guarded(self, tmp_path, path):
        link = h5py.ExternalLink(path.name, "layers/dense_2/vars/1")
        linking = write(tmp_path / "linking.h5", {"vars/0": link})
        same(keras.read_weights(linking, external="nearby"), {".": [BIAS]})
        with pytest.raises(h5fast.ExternalDataError):
            keras.read_weights(linking)

    def test_a_directory_without_weights(self, tmp_path):
        (tmp_path / "model.weights.npz").touch()
        with pytest.raises(FileNotFoundError, match="expected model.weights.h5.*model.weights.npz"):
            keras.read_weights(tmp_path)


class TestShards:
    def write(self, folder, first_shard_only=False):
        """Three variables to a shard, so that groups span them."""
        variables, weight_map = list(VARIABLES.items()), {}
        for number, start in enumerate(range(0, len(variables), 3)):
            name, shard = f"m_{number:05}.weights.h5", dict(variables[start : start + 3])
            write(folder / name, shard, NAMES if number == 0 else {})
            for group in dict.fromkeys(path.rpartition("/")[0] for path in shard):
                weight_map.setdefault("/" + group.removeprefix("./"), []).append(name)
        if first_shard_only:
            weight_map = {group: names[0] for group, names in weight_map.items()}
        total = float(sum(array.nbytes for array in VARIABLES.values()))
        index = {"metadata": {"total_size": total}, "weight_map": weight_map}
        (folder / "m.weights.json").write_text(json.dumps(index), "utf-8-sig")
        return folder / "m.weights.json"

    @pytest.mark.parametrize("first_shard_only", [False, True])
    def test_the_union_of_the_shards(self, tmp_path, first_shard_only):
        path = self.write(tmp_path, first_shard_only)
        write(tmp_path / "m_00007.weights.h5", {"layers/stale/vars/0": BIAS})
        before = open_descriptors()
        same(keras.read_weights(path), MODEL)
        targets = {"head": [np.zeros_like(KERNEL), np.zeros_like(BIAS)]}
        keras.load_weights(path, targets, strict=False)
        same(targets["head"], [KERNEL, BIAS])
        assert open_descriptors() <= before

    def test_a_bool_counts_as_one_bit(self, tmp_path):
        mask = np.ones(12, bool)
        for number, contents in enumerate([{"vars/0": mask}, {"vars/1": BIAS}, {"x/vars/0": BIAS}]):
            write(tmp_path / f"m_{number:05}.weights.h5", contents)
        index = {"metadata": {"total_size": 13.5}, "weight_map": {"/vars": "m_00000.weights.h5"}}
        (path := tmp_path / "m.weights.json").write_text(json.dumps(index))
        same(keras.read_weights(path), {".": [mask, BIAS]})
        write(tmp_path / "m_00001.weights.h5", {"vars/1": KERNEL})
        with pytest.raises(h5fast.FormatError, match="m_00001.*not all from one save"):
            keras.read_weights(path)

    @pytest.mark.parametrize("first_shard_only", [False, True])
    def test_a_missing_shard(self, tmp_path, first_shard_only):
        path = self.write(tmp_path, first_shard_only)
        (tmp_path / "m_00003.weights.h5").unlink()
        with pytest.raises(FileNotFoundError, match="m.weights.json needs.*m_00003"):
            keras.read_weights(path)

    @pytest.mark.parametrize(
        ("shard", "contents", "error", "message"),
        [
            (3, {}, h5fast.NotFoundError, "variable 3 of /layers/dense_10/vars"),
            (6, {}, h5fast.NotFoundError, "variable 0 of /layers/lstm_1/cell/vars"),
            (6, {"vars/0": 1.0}, h5fast.FormatError, "also in.*m_00000"),
        ],
    )
    def test_a_shard_of_another_save(self, tmp_path, shard, contents, error, message):
        path = self.write(tmp_path)
        write(tmp_path / f"m_{shard:05}.weights.h5", contents)
        with pytest.raises(error, match=message):
            keras.read_weights(path)

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            ("<html>", "not JSON"),
            ('{"class_name": "Sequential"}', "found the keys 'class_name'"),
            ("[]", "found list"),
            ('{"weight_map": {"/vars": "../m.h5"}}', "bare name"),
            ('{"weight_map": {"/vars": ["/m.h5"]}}', "bare name"),
            ('{"weight_map": {"/vars": 3}}', "bare name"),
        ],
    )
    def test_a_bad_index(self, tmp_path, text, message):
        (tmp_path / "m.weights.json").write_text(text)
        with pytest.raises(h5fast.FormatError, match=f"m.weights.json.*{message}"):
            keras.read_weights(tmp_path / "m.weights.json")


def read_with_h5py(path):
    if path.suffix == ".keras":
        with zipfile.ZipFile(path) as archive:
            path = io.BytesIO(archive.read("model.weights.h5"))
    with h5py.File(path) as file:
        root = file.get("model_weights", file)
        if "layer_names" in root.attrs:
            layers = {
                layer.decode(): [root[layer][w][()] for w in root[layer].attrs["weight_names"]]
                for layer in root.attrs["layer_names"]
            }
        else:
            names = []
            file.visit(names.append)
            layers = {
                name.removesuffix("/vars"): [file[name][str(i)][()] for i in range(len(file[name]))]
                for name in names
                if name.startswith("layers") and name.endswith("/vars")
            }
    return {name: weights for name, weights in layers.items() if weights}


def test_real_files(corpus):
    paths = [p for p in corpus.glob("keras*/**/*") if p.suffix in (".h5", ".hdf5", ".keras")]
    assert len(paths) >= 7
    for path in paths:
        expected = read_with_h5py(path)
        assert expected
        same(keras.read_weights(path), expected)
        targets = zeros_like(expected)
        keras.load_weights(path, targets)
        same(targets, expected)
