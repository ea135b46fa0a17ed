"""Targets that cannot really be written are refused, by every call that takes one."""

from importlib.util import find_spec

import numpy as np
import pytest

import h5fast
from h5fast.layouts import caffe, keras, one
from support.isolation import run_python
from support.stored import write

ONES = np.ones(4, "f4")
CALLS = {
    "read": lambda path, out: h5fast.read(path, "x", out=out),
    "read_direct": lambda path, out: h5fast.File(path)["x"].read_direct(out),
    "read_batch": lambda path, out: h5fast.read_batch([(h5fast.File(path)["x"], 0)] * 4, out=out),
    "lengths": lambda path, out: h5fast.read_batch([h5fast.File(path)["x"]] * 4, lengths=out),
    "load_into": lambda path, out: h5fast.load_into(path, {"x": out, "absent": ONES.copy()}),
    "keras": lambda path, out: keras.load_weights(path, {".": [out]}),
    "caffe": lambda path, out: caffe.load_weights(path, {"layer": [out]}),
    "caffe dataset": lambda path, out: caffe.load_nd_dataset(path, "x", out),
    "caffe batch": lambda path, out: caffe.Batches([path], "x", 4).next_into({"x": out}),
    "one": lambda path, out: one.Records(path).read(0, 0, out),
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    names = ["x", "vars__0", "data__layer__0", "value__0__0"]
    return write(tmp_path_factory.mktemp("targets") / "x.h5", **dict.fromkeys(names, ONES))


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def assert_refused(path, out, words):
    for name, call in CALLS.items():
        pattern = "needs a writable" if name == "read_direct" else f"cannot write.*{words}"
        with pytest.raises(h5fast.TargetError, match=f"x.h5: /.*{pattern}"):
            call(path, out)


def test_a_wrapper_tensor(path, torch):
    class Wrapper(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
            return args[0]

    for offset in (0, 2):
        out = torch.Tensor._make_wrapper_subclass(Wrapper, (4,), (1,), offset)
        assert_refused(path, out, "wraps.*before it is quantised")


@pytest.mark.parametrize(
    ("part", "nbytes"),
    [(slice(4), 0), (slice(4, 8), 0), (slice(4), 12), (slice(4, 8), 28), (slice(0, 8, 2), 24)],
)
def test_storage_that_is_freed_or_too_small(path, torch, part, nbytes):
    out = torch.zeros(8)[part]
    out.untyped_storage().resize_(nbytes)
    assert_refused(path, out, f"storage has {nbytes} bytes")


def test_other_tensors_without_plain_memory(path, torch):
    complex_ones = torch.ones(4, dtype=torch.complex64)
    for out, words in [
        (torch.empty(4, device="meta"), "load_model"),
        (torch.empty(8, device="meta")[4:], "load_model"),
        (torch.nn.LazyLinear(4).bias, "lazy"),
        (torch.ones(4).to_sparse(), "dense"),
        (complex_ones.conj(), "conjugated"),
        (complex_ones.conj().imag, "negated"),
        (torch.zeros(1).expand(4), "overlap"),
    ]:
        assert_refused(path, out, words)
    with torch._subclasses.FakeTensorMode():
        fake = torch.zeros(4)
    assert_refused(path, fake, "no memory")
    torch.vmap(lambda row: assert_refused(path, row, "") or row)(torch.zeros(2, 4))


def test_a_jax_array(path):
    # JAX starts threads, which the tests that fork must not inherit.
    if not find_spec("jax"):
        pytest.skip("needs jax")
    run_python(REFUSE_JAX, path)


REFUSE_JAX = """
import os, sys
os.environ["JAX_PLATFORMS"] = "cpu"
import h5fast, jax.numpy, pytest
for out in jax.numpy.zeros(4, "float32"), jax.numpy.zeros(4, "bfloat16"):
    with pytest.raises(h5fast.TargetError, match="immutable.*NumPy"):
        h5fast.read(sys.argv[1], "x", out=out)
    assert not out.any()
"""


def test_an_immutable_array_whose_dlpack_cannot_say_so(path):
    memory = np.zeros(4, "f4")

    class Immutable:
        __dlpack_device__ = memory.__dlpack_device__

        def __dlpack__(self):
            return memory.__dlpack__()

        def __array__(self, dtype=None, copy=None):
            return np.frombuffer(memory.data.toreadonly(), "f4")

    assert_refused(path, Immutable(), "immutable")


def test_tensors_with_memory_are_still_written(path, torch):
    class Subclass(torch.Tensor):
        pass

    original = torch.zeros(4)
    for out in [
        torch.zeros(8)[4:],
        torch.zeros(7)[::2],
        torch.zeros(4).as_subclass(Subclass),
        torch.zeros(4).share_memory_(),
        torch._lazy_clone(original),
    ]:
        assert h5fast.read(path, "x", out=out).tolist() == [1] * 4
    assert not original.any()
    assert h5fast.read(path, "x", slice(0), out=torch.empty(0)).shape == (0,)


def test_one_bad_target_stops_the_whole_load(path, torch):
    targets = {"x": torch.zeros(4), "vars/0": torch.empty(4, device="meta")}
    with pytest.raises(h5fast.TargetError) as caught:
        h5fast.load_into(path, targets, strict=False)
    assert caught.value.report is not None
    assert not targets["x"].any()
