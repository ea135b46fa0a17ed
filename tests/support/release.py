"""The file that the release's C program reads."""

from pathlib import Path

import h5py
import numpy as np

RAMP = np.arange(12, dtype="i2").reshape(4, 3)


def write_sample(folder):
    path = Path(folder, "sample.h5")
    with h5py.File(path, "w") as file:
        file.attrs["title"] = "sample"
        file.create_dataset("group/ramp", data=RAMP, chunks=(2, 3), compression="gzip")
        file["type"] = np.dtype("f4")
    return path
