"""Chunks whose rows are a few bytes long, as h5py's own choice of chunks gives."""

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import h5fast

GUARD = 111


def stored_file(folder, values, **storage):
    with h5py.File(folder / "x.h5", "w") as file:
        file.create_dataset("x", data=values, **storage)
    return h5fast.File(folder / "x.h5")


def test_every_length_of_run(tmp_path):
    for width in range(1, 70):
        values = np.random.default_rng(width).integers(0, 256, (300, 2 * width), "u1")
        with stored_file(tmp_path, values, chunks=(290, width)) as file:
            assert_array_equal(file["x"][...], values)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(data=st.data())
def test_runs_land_in_their_places_and_nowhere_else(tmp_path_factory, data):
    chunks = (
        data.draw(st.sampled_from([1, 5, 17, 90])),
        *data.draw(st.lists(st.integers(1, 9), min_size=1, max_size=3)),
    )
    shape = tuple(data.draw(st.sampled_from([n, n + 1, 2 * n])) for n in chunks)
    stored, wanted = data.draw(
        st.sampled_from([("u1", "u1"), ("u1", "f4"), (">i2", "i2"), ("f4", ">f8"), ("c16", "c16")])
    )
    storage = data.draw(
        st.sampled_from([{}, {"chunks": chunks}, {"chunks": chunks, "shuffle": True}])
    )
    rows = data.draw(
        st.sampled_from([slice(None), slice(1, None), slice(None, None, -2), [shape[0] - 1, 0, 0]])
    )
    values = np.random.default_rng(0).integers(0, 100, shape).astype(stored)
    steps = [data.draw(st.sampled_from([1, 1, 2, -1])) for _ in shape]
    inside = tuple(slice(1, -1, step) if step > 0 else slice(-2, 0, -1) for step in steps)
    framed = [n * abs(step) + 2 for n, step in zip(values[rows].shape, steps, strict=True)]
    out, expected = np.full(framed, GUARD, wanted), np.full(framed, GUARD, wanted)
    expected[inside] = values[rows]
    with stored_file(tmp_path_factory.mktemp("narrow"), values, **storage) as file:
        file["x"].read(rows, out=out[inside])
    assert_array_equal(out, expected)


def test_a_value_that_does_not_fit_is_still_an_error(tmp_path):
    values = np.zeros((600, 8), "i2")
    values[599, 7] = 300
    with stored_file(tmp_path, values, chunks=(600, 4)) as file:
        with pytest.raises(h5fast.DTypeError, match="does not fit int8"):
            file["x"].read(dtype="i1")
        assert file["x"].read(dtype="i1", casting="unsafe")[599].tolist() == [0] * 7 + [127]
