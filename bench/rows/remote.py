"""Files behind HTTP, at 20 ms a request and 40 MB/s a connection. Opening is timed too.

In the gigabit rows, all connections also share one link. h5py reads through fsspec, at whichever
block size suits it best.
"""

from __future__ import annotations

import copy
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from http.client import HTTPConnection
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..case import (
    DOWNLOAD,
    H5FAST,
    H5PY,
    REFERENCE,
    Case,
    Check,
    Row,
    Unavailable,
    all_identical,
    identical,
)
from ..data import CHUNK_FRAMES, CLIP_FRAMES, Data, seeded
from ..server import serving
from . import epochs
from .epoch_readers import Job, by_h5fast, consume

LATENCY_SECONDS = 0.02
BYTES_PER_SECOND = 40e6
GIGABIT_BYTES_PER_SECOND = 125e6
BARE_CONNECTIONS = 16
FRAMES = 16_000
MIB = 1 << 20
DOWNLOAD_PIECE_BYTES = 4 * MIB


class RemoteCase(Case):
    def __init__(self, path: Path, check: Check, threads: int, link_rate: float = math.inf) -> None:
        if absent := [name for name in ("urllib3", "fsspec", "aiohttp") if not find_spec(name)]:
            raise Unavailable(f"needs {' and '.join(absent)}")
        super().__init__([path], check, threads, allocates=True)
        os.environ["no_proxy"] = "127.0.0.1"
        self._server_life = ExitStack()  # the server also ends with this process
        self.server = self._server_life.enter_context(
            serving(path.parent, LATENCY_SECONDS, BYTES_PER_SECOND, link_rate)
        )
        self.url = f"{self.server.url}/{path.name}"

    def take_traffic(self) -> dict[str, int]:
        log = self.server.take_log()
        return {"requests": len(log), "bytes": sum(entry["bytes"] for entry in log)}

    def add(self, contender: str, label: str, read: Callable[[], Any], **check: Check) -> None:
        self.spelling(contender, label, **check)(lambda stack: read)

    def add_h5py(self, read: Callable[[h5py.File], Any], **block_sizes: Sequence[int]) -> None:
        """Sizes for each kind of cache. Those that are several times slower are left out."""
        import fsspec

        def through(**caching: Any) -> Any:
            with fsspec.open(self.url, **caching) as stream, h5py.File(stream) as file:
                return read(file)

        for cache, sizes in block_sizes.items():
            for size in sizes:
                label = f"fsspec, {cache} of {size >> 10} KiB"
                self.add(H5PY, label, partial(through, cache_type=cache, block_size=size))

    def add_reference(self, ranges: Sequence[tuple[int, int]]) -> None:
        self.add_connections(REFERENCE, [(self.files[0], *each) for each in ranges])

    def add_connections(self, contender: str, ranges: Sequence[tuple[Path, int, int]]) -> None:
        """Connections that know the ranges beforehand, and decode and keep nothing."""

        def fetch(share: Sequence[tuple[Path, int, int]]) -> int:
            fetched = 0
            with closing(HTTPConnection("127.0.0.1", self.server.port)) as connection:
                for path, start, size in share:
                    headers = {"Range": f"bytes={start}-{start + size - 1}"}
                    connection.request("GET", f"/{path.name}", headers=headers)
                    fetched += len(connection.getresponse().read())
            return fetched

        def read() -> int:
            with ThreadPoolExecutor(BARE_CONNECTIONS) as pool:
                shares = (ranges[i::BARE_CONNECTIONS] for i in range(BARE_CONNECTIONS))
                return sum(pool.map(fetch, shares))

        total = sum(size for _, _, size in ranges)
        self.add(contender, f"{BARE_CONNECTIONS} bare connections", read, check=total.__eq__)


def _audio(data: Data) -> tuple[Path, Any]:
    """About 100 MB once compressed. Each clip is one of 128, shifted."""
    clips = data.audio(data.scaled(128))
    audio = np.concatenate([np.roll(clips, 1000 * shift, axis=1) for shift in range(4)])
    storage = {"chunks": (1, CHUNK_FRAMES), "shuffle": True, "compression": "gzip"}
    return data.hdf5("audio-remote", {"x": audio}, **storage), audio


def _chunk_ranges(path: Path, corners: set[tuple[int, int]]) -> list[tuple[int, int]]:
    with h5py.File(path) as file:
        found = map(file["x"].id.get_chunk_info_by_coord, sorted(corners))
        return [(chunk.byte_offset, chunk.size) for chunk in found]


def one_row(data: Data, threads: int, by_file_object: bool) -> Case:
    import h5fast

    path, audio = _audio(data)
    row = len(audio) * 2 // 3
    case = RemoteCase(path, partial(identical, expected=audio[row]), threads)

    def through_fsspec() -> Any:
        import fsspec

        with fsspec.open(case.url) as stream:
            return h5fast.read(stream, "x", row)

    if by_file_object:
        case.add(H5FAST, "read(fsspec's file)", through_fsspec)
    else:
        case.add(H5FAST, "read(url)", lambda: h5fast.read(case.url, "x", row))
    case.add_h5py(
        lambda file: file["x"][row], blockcache=[256 << 10, MIB], readahead=[64 << 10, 256 << 10]
    )
    return case


def crops(data: Data, threads: int) -> Case:
    import h5fast

    path, audio = _audio(data)
    rng, count = seeded("remote crops"), data.scaled(128)
    clips = rng.integers(len(audio), size=count).tolist()
    starts = rng.integers(CLIP_FRAMES - FRAMES + 1, size=count).tolist()
    keys = [np.s_[clip, s : s + FRAMES] for clip, s in zip(clips, starts, strict=True)]
    expected = np.stack([audio[key] for key in keys])
    case = RemoteCase(path, partial(identical, expected=expected), threads)

    def ours() -> Any:
        with h5fast.File(case.url) as file:
            return h5fast.read_batch([(file["x"], key) for key in keys])

    def theirs(file: h5py.File) -> Any:
        dataset, out = file["x"], np.empty_like(expected)
        for index in np.argsort(clips):  # in the order of the file, which its caches like best
            out[index] = dataset[keys[index]]
        return out

    case.add(H5FAST, "read_batch", ours)
    case.add_h5py(theirs, blockcache=[16 * MIB, 128 * MIB], readahead=[64 << 10, 16 * MIB])
    corners = {
        (clip, frame - frame % CHUNK_FRAMES)
        for clip, frames in keys
        for frame in (frames.start, frames.stop - 1)
    }
    case.add_reference(_chunk_ranges(path, corners))
    return case


def model(data: Data, threads: int) -> Case:
    import h5fast

    values = data.weights((data.scaled(64), 512, 1024))
    tensors = {f"layer{index:02}/kernel": tensor for index, tensor in enumerate(values)}
    path = data.hdf5("model-remote", tensors)
    case = RemoteCase(path, partial(all_identical, expected=values), threads)
    case.add(H5FAST, "load(url)", lambda: list(h5fast.load(case.url).values()))
    case.add_h5py(
        lambda file: [file[name][()] for name in tensors], blockcache=[16 * MIB, 256 * MIB]
    )
    with h5py.File(path) as file:
        case.add_reference([(file[name].id.get_offset(), file[name].nbytes) for name in tensors])
    return case


def tree(data: Data, threads: int) -> Case:
    import h5fast

    names = [f"g{group:03}/d{each:02}" for group in range(data.scaled(100)) for each in range(99)]
    path = data.hdf5("tree-remote", dict.fromkeys(names, np.arange(256, dtype="f4")))
    case = RemoteCase(path, dict.fromkeys(names, (256,)).__eq__, threads)

    def ours() -> Any:
        return {node.path[1:]: node.shape for node in h5fast.tree(case.url) if node.shape}

    def theirs(file: h5py.File) -> Any:
        shapes = {}

        def note(name: str, found: Any) -> None:
            if isinstance(found, h5py.Dataset):
                shapes[name] = found.shape

        file.visititems(note)
        return shapes

    case.add(H5FAST, "tree(url)", ours)
    case.add_h5py(theirs, blockcache=[4 * MIB, 16 * MIB])
    return case


def epoch(make: Callable[[Data], Job], link_rate: float, data: Data, threads: int) -> Case:
    """One shuffled epoch, against only downloading its files."""
    job, local = epochs.job_and_case(lambda data: replace(make(data), epochs=1), data, threads)
    case = RemoteCase(job.files[0], local.check, threads, link_rate)
    remote = copy.copy(job)
    remote.files = [f"{case.server.url}/{path.name}" for path in job.files]
    case.add(H5FAST, "Loader", lambda: consume(by_h5fast(remote)))
    pieces = [
        (path, start, min(DOWNLOAD_PIECE_BYTES, path.stat().st_size - start))
        for path in job.files
        for start in range(0, path.stat().st_size, DOWNLOAD_PIECE_BYTES)
    ]
    case.add_connections(DOWNLOAD, pieces)
    return case


_remote_row = partial(Row, modes=("warm",))
_FEW = {"requests": 8, "bytes": 4 * MIB}
ROWS = [
    _remote_row(
        "url-row",
        "One row of 100 MB of gzip, by URL",
        partial(one_row, by_file_object=False),
        most_traffic=_FEW,
    ),
    _remote_row(
        "fsspec-row",
        "One row, by fsspec's file object",
        partial(one_row, by_file_object=True),
        most_traffic=_FEW,
    ),
    _remote_row("url-crops", "128 scattered crops, by URL", crops, 5),
    _remote_row("url-model", "64 tensors of 2 MiB, by URL", model, 5),
    _remote_row("url-tree", "A tree of 10,000 objects, by URL", tree, 1),
    *(
        _remote_row(
            f"{link}-{name}",
            f"An epoch of {what}, {how}",
            partial(epoch, make, link_rate),
            0.7,
            DOWNLOAD,
        )
        for link, how, link_rate in [
            ("gigabit", "over 1 Gbit/s", GIGABIT_BYTES_PER_SECOND),
            ("url", "by URL", math.inf),
        ]
        for name, what, make in [
            ("audio", "ten-second clips", epochs.audio),
            ("demos", "robot windows", epochs.demos),
            ("images", "gzip images", epochs.images),
            ("cells", "gzip CSR cells", epochs.cells),
        ]
    ),
]
