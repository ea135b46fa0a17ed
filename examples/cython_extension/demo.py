"""Call the extension from several threads, and compare it with NumPy."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import levels
import numpy as np

random = np.random.default_rng(0)
clips = {f"clip{i}": random.integers(-999 * i, 999 * i, (50_000, 2), np.int16) for i in (1, 2, 3)}

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "clips.h5"
    with h5py.File(path, "w") as file:
        for name, clip in clips.items():
            file.create_dataset(name, data=clip, compression="gzip")

    reader = levels.Reader(path)
    with ThreadPoolExecutor() as pool:
        for name, level in zip(clips, pool.map(reader.rms, clips), strict=True):
            np.testing.assert_allclose(level, np.sqrt(np.mean(clips[name].astype(float) ** 2)))
            print(f"{name}: rms {level:.1f}")

    planar = np.empty((2, 50_000), np.float32)
    reader.load_matrix("clip1", planar.T, gain=0.5)
    np.testing.assert_array_equal(planar, clips["clip1"].T * 0.5)
    print("clip1: loaded with a row for each channel")
