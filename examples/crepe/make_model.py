"""Write random weights in the layout of CREPE's tiny model: python make_model.py MODEL.h5"""

import sys
from collections.abc import Iterator

import h5py
import numpy as np


def weights() -> Iterator[tuple[str, str, tuple[int, ...]]]:
    inputs = 1
    for n, filters in enumerate([128, 16, 16, 16, 32, 64], start=1):
        yield f"conv{n}", "kernel", (512 if n == 1 else 64, 1, inputs, filters)
        yield f"conv{n}", "bias", (filters,)
        for statistic in ["gamma", "beta", "moving_mean", "moving_variance"]:
            yield f"conv{n}-BN", statistic, (filters,)
        inputs = filters
    yield "classifier", "kernel", (256, 360)
    yield "classifier", "bias", (360,)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    with h5py.File(sys.argv[1], "w") as file:
        for layer, weight, shape in weights():
            file[f"{layer}/{layer}_3/{weight}:0"] = random.standard_normal(shape, np.float32)
