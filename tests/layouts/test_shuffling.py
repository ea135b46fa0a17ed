"""The seeded order that Caffe's and LBANN's loaders share."""

import collections
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from h5fast._native._order import permutation

WORD = (1 << 64) - 1


def splitmix(state):
    while True:
        state = (state + 0x9E3779B97F4A7C15) & WORD
        bits = ((state ^ state >> 30) * 0xBF58476D1CE4E5B9) & WORD
        bits = ((bits ^ bits >> 27) * 0x94D049BB133111EB) & WORD
        yield bits ^ bits >> 31


def reference(length, *keys):
    state = 0
    for key in keys:
        for shift in range(0, max(key.bit_length(), 1), 63):
            more = key >> shift + 63 > 0
            state = next(splitmix(state ^ (key >> shift) % (1 << 63) ^ more << 63))
    order = []
    for i, bits in zip(range(length), splitmix(state), strict=False):
        order.append(i)
        order[i], order[bits % (i + 1)] = order[bits % (i + 1)], i
    return order


def test_the_reference_is_splitmix64():
    assert next(splitmix(0)) == 0xE220A8397B1DCDAF


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 300), st.lists(st.integers(0, 1 << 200), min_size=1, max_size=3))
def test_an_order_never_changes(length, keys):
    """Ranks, and a run that is resumed, may not all have the same release."""
    order = permutation(length, *keys).tolist()
    assert order == reference(length, *keys)
    assert sorted(order) == list(range(length))


@pytest.mark.parametrize("keys", [lambda n: (n, 0), lambda n: (0, n), lambda n: (n << 64, 1)])
def test_every_order_is_as_likely(keys):
    counts = collections.Counter(tuple(permutation(4, *keys(n))) for n in range(12_000))
    assert len(counts) == 24
    chi_squared = ((np.array(list(counts.values())) - 500) ** 2 / 500).sum()
    assert chi_squared < 50  # 23 degrees of freedom: p = 0.001


def test_keys_do_not_run_together():
    keys = [*itertools.product(range(12), repeat=2), (1 << 63,), (1 << 63, 0), (0, 1, 0)]
    assert len({permutation(30, *key).tobytes() for key in keys}) == len(keys)
