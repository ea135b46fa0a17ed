"""The files that are read, made from seeds on first use and kept between runs."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import numpy as np
from numpy.typing import NDArray

#: Part of the folder's name. Raise it when a file's contents change.
VERSION = 1

SAMPLE_RATE = 16_000
CLIP_FRAMES = 131_072
CHUNK_FRAMES = 32_768
CODECS: dict[str, Any] = {
    "gzip": {"compression": "gzip"},
    "zstd": hdf5plugin.Zstd(),
    "lzf": {"compression": "lzf"},
}


def seeded(name: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(name.encode()))


@dataclass(frozen=True)
class Data:
    root: Path
    scale: float = 1

    @property
    def folder(self) -> Path:
        return self.root / f"v{VERSION}-x{self.scale:g}"

    def scaled(self, count: int) -> int:
        return max(2, round(count * self.scale))

    def file(self, name: str, write: Callable[[Path], object]) -> Path:
        path = self.folder / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_name(f"unfinished-{os.getpid()}-{path.name}")
            try:
                write(unfinished)
                with open(unfinished, "rb") as written:
                    os.fsync(written.fileno())  # or the kernel would write it during a timing
                unfinished.rename(path)
            finally:
                unfinished.unlink(missing_ok=True)
        return path

    def hdf5(self, name: str, datasets: dict[str, NDArray[Any]], **storage: Any) -> Path:
        def write(path: Path) -> None:
            with h5py.File(path, "w") as file:
                for key, values in datasets.items():
                    file.create_dataset(key, data=values, **storage)

        return self.file(f"{name}.h5", write)

    def array(self, name: str, make: Callable[[np.random.Generator], NDArray[Any]]) -> NDArray[Any]:
        """Source values. NumPy alone stores them, so no check rests on an HDF5 reader."""
        path = self.file(f"{name}.npy", lambda path: np.save(path, make(seeded(name))))
        return np.asarray(np.load(path, mmap_mode="r"))

    def weights(self, shape: tuple[int, ...], dtype: str = "float32") -> NDArray[Any]:
        """Values like a trained network's."""
        count = int(np.prod(shape))

        def make(rng: np.random.Generator) -> NDArray[Any]:
            values = rng.standard_normal(count, np.float64 if dtype == "float64" else np.float32)
            values *= 0.05
            return values.astype(dtype, copy=False)

        return self.array(f"weights-{count}-{np.dtype(dtype).str[1:]}", make).reshape(shape)

    def audio(self, clips: int) -> NDArray[np.int16]:
        def make(rng: np.random.Generator) -> NDArray[np.int16]:
            return np.stack([_clip(rng) for _ in range(clips)])

        return self.array(f"audio-{clips}", make)

    def compressed_audio(self, codec: str) -> tuple[Path, NDArray[np.int16]]:
        audio = self.audio(self.scaled(128))
        storage = {"chunks": (1, CHUNK_FRAMES), "shuffle": True, **CODECS[codec]}
        return self.hdf5(f"audio-{codec}", {"x": audio}, **storage), audio


def _clip(rng: np.random.Generator) -> NDArray[np.int16]:
    """Notes with overtones that die away, over room noise. The low byte is as good as random."""
    signal = rng.standard_normal(CLIP_FRAMES, np.float32) * np.float32(rng.uniform(20, 120))
    loudness = rng.uniform(1500, 7000)
    start = 0
    while start < CLIP_FRAMES:
        note = signal[start : start + int(rng.uniform(0.15, 0.6) * SAMPLE_RATE)]
        start += len(note)
        if rng.random() < 0.15:
            continue  # a rest
        seconds = np.arange(len(note), dtype=np.float32) / SAMPLE_RATE
        phase = 2 * np.pi * 110 * 2 ** (int(rng.integers(30)) / 12) * seconds
        tone = sum(np.sin(k * phase + rng.uniform(0, 6)) / k**1.5 for k in range(1, 7))
        note += loudness * tone * np.minimum(seconds * 100, 1) * np.exp(-4 * seconds)
    return signal.round().clip(-32768, 32767).astype(np.int16)
