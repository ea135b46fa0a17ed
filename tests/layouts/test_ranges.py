"""A value that does not fit an integer type is an error in every layout, unless it may saturate."""

import numpy as np
import pytest

import h5fast
from h5fast.layouts import caffe, keras, lbann
from support.layouts import write

SHAPE = (1, 1, 1, 1)


def into(load, shape=SHAPE):
    def read(path, **options):
        load(path, out := np.zeros(shape, "i2"), **options)
        return out

    return read


def second_batch(path, out, **options):
    """The first batch, of floats, fills the rows that the second is then served from."""
    batches = caffe.Batches([path], "rows", 1, **options)
    next(batches)
    batches.next_into({"rows": out})


READS = {
    "dataset": lambda path, **kw: caffe.load_nd_dataset(path, "x", dtype="i2", **kw),
    "dataset into": into(lambda path, out, **kw: caffe.load_nd_dataset(path, "x", out, **kw)),
    "dataset fills": into(
        lambda path, out, **kw: caffe.load_nd_dataset(path, "one", out, lenient=True, **kw), (3,)
    ),
    "weights": lambda path, **kw: caffe.read_weights(path, dtype="i2", **kw)["a"][0],
    "weights into": into(lambda path, out, **kw: caffe.load_weights(path, {"a": [out]}, **kw)),
    "batches": lambda path, **kw: next(caffe.Batches([path], "x", 2, dtype="i2", **kw))["x"],
    "batches into": into(second_batch),
    "lbann": lambda path, **kw: lbann.Samples([path], data="x", dtype="i2", **kw)[0].data,
}


def holding(folder, value, dtype):
    x = np.full(SHAPE, value, dtype)
    contents = {
        "x": x,
        "one": x.ravel(),
        "rows": np.concatenate([x, x]),
        "data/a/0": x,
        "vars/0": x,
    }
    return write(folder / "f.h5", contents)


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize(
    ("value", "dtype", "saturated"),
    [(40_000, ">u2", 32767), (-1e6, "f4", -32768), (np.nan, "f8", 0), (np.inf, "g", 32767)],
)
def test_a_value_out_of_range(tmp_path, accelerate, read, value, dtype, saturated):
    path = holding(tmp_path, value, dtype)
    with pytest.raises(h5fast.DTypeError, match='f.h5: /.*does not fit int16.*casting="unsafe"'):
        READS[read](path, accelerate=accelerate)
    assert (READS[read](path, casting="unsafe", accelerate=accelerate) == saturated).all()


@pytest.mark.parametrize("read", READS)
def test_floats_that_fit_become_integers(tmp_path, read):
    path = holding(tmp_path, -32768, "f4")
    assert (READS[read](path) == -32768).all()
    with pytest.raises(ValueError, match="casting must be"):
        READS[read](path, casting="safe")


def test_keras(tmp_path):
    path = holding(tmp_path, 70_000, "i4")
    read = into(lambda path, out, **options: keras.load_weights(path, {".": [out]}, **options))
    with pytest.raises(h5fast.DTypeError, match="does not fit int16"):
        read(path)
    assert read(path, casting="unsafe") == 32767
