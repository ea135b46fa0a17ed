"""Files that Keras 3 writes, in each format, against its own `get_weights()`."""

import numpy as np
import pytest

from h5fast.layouts.keras import load_weights, read_weights
from support.layouts import same

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning:keras")]

FORMATS = ["m.h5", "m.weights.h5", "m.weights.json", "m.keras", "unzipped"]


@pytest.fixture(scope="module")
def keras():
    pytest.importorskip("torch")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERAS_BACKEND", "torch")
        return pytest.importorskip("keras")


def save(model, path):
    if path.suffix == ".json":
        model.save_weights(path, max_shard_size=400 / 2**30)
        assert len(list(path.parent.glob("m_*.weights.h5"))) > 1
    elif path.name.endswith(".weights.h5"):
        model.save_weights(path)
    else:
        model.save(path, **{} if path.suffix else {"zipped": False})
    return path


def randomize(model):
    random = np.random.default_rng(0)
    model.set_weights([random.normal(size=w.shape).astype(w.dtype) for w in model.get_weights()])
    return model


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_layers_equal_get_weights(keras, tmp_path, name, dtype):
    layers = [
        keras.layers.Embedding(9, 4, name="words", dtype=dtype),
        keras.layers.LSTM(3, name="memory", dtype=dtype, recurrent_initializer="ones"),
        keras.layers.BatchNormalization(name="norm", dtype=dtype),
        *(keras.layers.Dense(3, name=f"d{20 - i}", dtype=dtype) for i in range(11)),
    ]
    model = keras.Sequential([keras.Input((5,)), *layers, keras.layers.Dropout(0.1)])
    model.compile("adam", "mse")
    model.optimizer.build(model.trainable_variables)
    path = save(randomize(model), tmp_path / name)
    stored = "bfloat16" if name == "m.h5" else None

    expected = {layer.name: layer.get_weights() for layer in layers}
    keys = ["embedding", "lstm/cell", "batch_normalization", "dense"]
    keys = [f"layers/{key}" for key in keys + [f"dense_{i}" for i in range(1, 11)]]
    weights = read_weights(path, stored=stored)
    assert len(weights) == len(layers)
    same([weights[key] for key in (expected if name == "m.h5" else keys)], list(expected.values()))

    targets = {layer: [np.zeros_like(a) for a in arrays] for layer, arrays in expected.items()}
    load_weights(path, targets, stored=stored)
    same(targets, expected)


@pytest.mark.parametrize("name", FORMATS)
def test_nested_layers_lose_no_weight_and_gain_none(keras, tmp_path, name):
    inputs = keras.Input((5, 4))
    x = keras.layers.Bidirectional(keras.layers.GRU(2, return_sequences=True, dropout=0.1))(inputs)
    x = keras.layers.MultiHeadAttention(2, 2)(x, x)
    x = keras.Sequential([keras.layers.Dense(3), keras.layers.BatchNormalization()])(x)
    model = keras.Model(inputs, x)
    model.compile("adam", "mse", metrics=["mae"])
    model.train_on_batch(np.ones((2, 5, 4)), np.ones((2, 5, 3)))
    weights = read_weights(save(randomize(model), tmp_path / name))
    found = [array for arrays in weights.values() for array in arrays]
    same(sorted(found, key=np.ndarray.tobytes), sorted(model.get_weights(), key=np.ndarray.tobytes))
