"""Loads HDF5 files with h5fast, checks the result against h5py, and times both.

With no argument it writes a sample model and some compressed audio first.
"""

import argparse
import io
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401  (gives h5py the filters that h5fast has built in)
import numpy as np

import h5fast

MOST_TREE_LINES = 40


def write_model(path: Path) -> None:
    random = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        for block in range(4):
            for name, shape in {"up": (1024, 4096), "down": (4096, 1024), "bias": 1024}.items():
                file[f"block{block}/{name}"] = random.random(shape, "float32").astype("float16")


def write_audio(path: Path) -> None:
    random = np.random.default_rng(0)
    seconds = np.arange(131072) / 16000
    tones = 8000 * np.sin(2 * np.pi * random.uniform(100, 1000, (64, 1)) * seconds)
    clips = (tones + random.normal(0, 100, tones.shape)).astype("int16")
    with h5py.File(path, "w") as file:
        file.create_dataset("clips", data=clips, chunks=(1, 32768), compression=1, shuffle=True)


def show_tree(path: Path) -> None:
    lines = str(h5fast.tree(path)).splitlines()
    print(*lines[:MOST_TREE_LINES], sep="\n")
    if len(lines) > MOST_TREE_LINES:
        print(f"... and {len(lines) - MOST_TREE_LINES} more lines")


def open_with_h5py(path: Path) -> h5py.File:
    if h5py.is_hdf5(path):
        return h5py.File(path)
    with zipfile.ZipFile(path) as keras_archive:
        return h5py.File(io.BytesIO(keras_archive.read("model.weights.h5")))


def same(ours: np.ndarray, theirs: np.ndarray) -> bool:
    if theirs.dtype.kind == "V":  # h5py has no bfloat16
        return ours.shape == theirs.shape and ours.tobytes() == theirs.tobytes()
    return np.array_equal(ours, theirs, equal_nan=True)


def compare(ours: Callable[[], list[np.ndarray]], theirs: Callable[[], list[np.ndarray]]) -> None:
    arrays = ours()
    if not all(same(a, b) for a, b in zip(arrays, theirs(), strict=True)):
        sys.exit("h5fast and h5py read different values. Please report this, with the file.")
    values = sum(array.size for array in arrays)
    print(
        f"    {values:,} values in {len(arrays):,} array{'s' * (len(arrays) > 1)}, equal to h5py's"
    )
    del arrays

    best = {ours: float("inf"), theirs: float("inf")}
    deadline = time.perf_counter() + 3
    for _ in range(7):
        for read in best:
            start = time.perf_counter()
            read()
            best[read] = min(best[read], time.perf_counter() - start)
        if time.perf_counter() > deadline:
            break
    print(
        f"    h5py {best[theirs] * 1e3:.1f} ms, h5fast {best[ours] * 1e3:.1f} ms: "
        f"{best[theirs] / best[ours]:.1f}x the speed\n"
    )


def load_model(path: Path, dtype: str | None = None) -> None:
    show_tree(path)
    print(f"\n>>> h5fast.load({path.name!r}{f', dtype={dtype!r}' if dtype else ''})")
    names = list(h5fast.load(path))
    if not names:
        print("    The file has no numeric datasets.")
        return

    def with_h5py() -> list[np.ndarray]:
        with open_with_h5py(path) as file:
            return [np.asarray(file[name][()], dtype) for name in names]

    compare(lambda: list(h5fast.load(path, dtype=dtype).values()), with_h5py)


def load_audio(path: Path) -> None:
    show_tree(path)
    print(f"\n>>> h5fast.read({path.name!r}, 'clips', out=buffer, scale=1 / 32768)")
    with h5fast.File(path) as file:
        shape = file["clips"].shape
    buffer, other = h5fast.empty(shape), np.empty(shape, "float32")

    def with_h5py() -> list[np.ndarray]:
        with h5py.File(path) as file:
            return [np.multiply(file["clips"][()], np.float32(1 / 32768), out=other)]

    compare(lambda: [h5fast.read(path, "clips", out=buffer, scale=1 / 32768)], with_h5py)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="an HDF5 file of your own")
    if path := parser.parse_args().file:
        try:
            load_model(path.expanduser())
        except (h5fast.Error, OSError) as error:
            sys.exit(str(error))
        return
    with tempfile.TemporaryDirectory() as folder:
        write_model(model := Path(folder, "model.h5"))
        load_model(model, "float32")
        write_audio(audio := Path(folder, "audio.h5"))
        load_audio(audio)
    print("For a file of your own: make demo FILE=model.h5")


if __name__ == "__main__":
    main()
