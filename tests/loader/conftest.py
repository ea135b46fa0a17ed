import h5py
import numpy as np
import pytest


@pytest.fixture(scope="session")
def rows():
    """4,096 rows of 256 bytes, which hardly compress."""
    return np.random.RandomState(0).randint(0, 1 << 31, (4096, 64), "i4")


@pytest.fixture
def shards(tmp_path, rows):
    """The rows in four files: raw, in chunks of 4 and of 256, and as a sparse matrix."""
    for number, share in enumerate(np.split(rows, 4)):
        with h5py.File(tmp_path / f"shard{number}.h5", "w") as file:
            file["raw"] = share
            for name, length in ("packed", 4), ("long", 256):
                file.create_dataset(
                    name, data=share, chunks=(length, 64), compression="lzf", fletcher32=True
                )
            matrix = file.create_group("sparse")
            matrix.attrs.update({"encoding-type": "csr_matrix", "shape": share.shape})
            matrix["indptr"] = np.arange(0, share.size + 1, 64)
            for name, values in ("data", share.ravel()), ("indices", np.arange(share.size) % 64):
                matrix.create_dataset(name, data=values, chunks=(1000,), compression="lzf")
    return tmp_path / "shard*.h5"
