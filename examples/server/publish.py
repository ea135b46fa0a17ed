"""Stand in for a training job: write random weights, and rename them over the served file."""

import argparse
import os
from pathlib import Path

import h5py
import numpy as np
from server import SHAPES


def publish(path: Path, seed: int) -> None:
    random = np.random.default_rng(seed)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with h5py.File(draft, "w") as file:
        for name, shape in SHAPES.items():
            weights = random.normal(scale=0.1, size=shape).astype(np.float16)
            file.create_dataset(name, data=weights, fletcher32=True)  # so that damage shows
    os.replace(draft, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    publish(**vars(parser.parse_args()))
