"""LBANN's samples and slabs."""

import os
import pickle

import numpy as np
import pytest

import h5fast
from h5fast.layouts import lbann
from support.isolation import bytes_read, open_descriptors
from support.layouts import same, write

SHAPE = (2, 12, 4, 6)
KEYS = {"data": "full", "labels": "mask", "responses": "unitPar"}


def volume(number, shape=SHAPE):
    return (np.arange(np.prod(shape)) % 1000 + 1000 * number).astype("i2").reshape(shape)


def write_samples(folder, count, shape=SHAPE, **options):
    for n in range(count):
        contents = {"full": volume(n, shape), "mask": -volume(n, shape)[:1], "unitPar": [n, 0.5]}
        write(folder / f"{n:03}.hdf5", contents, **options)
    return str(folder / "*.hdf5")


@pytest.fixture(scope="module")
def pattern(tmp_path_factory):
    return write_samples(tmp_path_factory.mktemp("samples"), 7)


def numbers(samples, epoch=0):
    return [int(n) for batch in samples.batches(3, epoch) for n in batch.responses[:, 0]]


def test_a_sample(pattern):
    samples = lbann.Samples(pattern, **KEYS, dtype="f8", partitions=3, rank=4, world_size=6)
    assert (len(samples), samples.shape, samples.slab_shape) == (7, SHAPE, (2, 4, 4, 6))
    sample = samples[-2]
    same(sample.data, volume(5)[:, 4:8].astype("f8"))
    same(sample.labels, (-volume(5)[:1]).astype("f8"))
    same(sample.responses, np.array([5, 0.5], "f4"))
    assert [s.responses[0] for s in samples] == list(range(7))
    with pytest.raises(IndexError, match="7 files"):
        samples[7]


def test_fields_that_were_not_asked_for(pattern):
    sample = lbann.Samples(pattern, data="full")[0]
    assert (sample.labels, sample.responses, list(sample)) == (None, None, ["data"])


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    ("partitions", "world_size", "axis"), [(1, 1, 1), (1, 3, 1), (4, 4, 1), (2, 6, 2), (3, 21, -1)]
)
def test_the_ranks_tile_every_sample_once(pattern, shuffle, partitions, world_size, axis):
    job = {"partitions": partitions, "world_size": world_size, "axis": axis, "shuffle": shuffle}
    ranks = [
        lbann.Samples(pattern, **KEYS, hyperslab_labels=True, rank=rank, **job)
        for rank in range(world_size)
    ]
    seen = []
    for first in range(0, world_size, partitions):
        run = [samples.batches(2, epoch=3) for samples in ranks[first : first + partitions]]
        for parts in zip(*run, strict=True):
            ids = [int(n) for n in parts[0].responses[:, 0]]
            whole = np.stack([volume(n) for n in ids]).astype("f4")
            same(np.concatenate([part.data for part in parts], axis % 4 + 1), whole)
            same(np.concatenate([part.labels for part in parts], axis % 4 + 1), 0 - whole[:, :1])
            seen += ids
    assert sorted(seen) == list(range(7))


@pytest.mark.parametrize("batch_size", [1, 2, 3, 4])
@pytest.mark.parametrize("runs", [1, 2, 3, 4, 6, 7, 16])
def test_every_rank_takes_the_same_number_of_steps(pattern, runs, batch_size):
    ranks = [lbann.Samples(pattern, **KEYS, rank=r, world_size=runs) for r in range(runs)]
    epochs = [[batch.responses[:, 0] for batch in rank.batches(batch_size)] for rank in ranks]
    (steps,) = {len(epoch) for epoch in epochs}
    batches = [batch for epoch in epochs for batch in epoch]
    assert (steps - 1) * runs * batch_size < 7
    assert all(1 <= len(batch) <= batch_size for batch in batches)
    seen = np.concatenate(batches)
    assert set(seen) == set(range(7))
    assert len(seen) == max(7, len(batches))  # none is repeated unless a batch would be empty


def test_order_depends_on_seed_and_epoch_alone(pattern):
    def order(seed, epoch):
        return numbers(lbann.Samples(pattern, **KEYS, shuffle=True, seed=seed), epoch)

    assert order(0, 0) == order(0, 0)
    assert len({tuple(order(seed, epoch)) for seed in (0, 1) for epoch in (0, 1)}) == 4
    assert numbers(lbann.Samples(pattern, **KEYS), 5) == list(range(7))


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="needs Linux's I/O counters")
@pytest.mark.parametrize("options", [{}, {"chunks": (1, 8, 64, 64)}])
def test_a_rank_reads_only_its_share_of_the_bytes(tmp_path, options):
    shape = (4, 32, 64, 64)
    for n in range(3):
        write(tmp_path / f"{n}.hdf5", {"full": volume(n, shape)}, **options)
    samples = lbann.Samples(tmp_path / "*.hdf5", data="full", partitions=4, rank=2, world_size=4)
    before = bytes_read()
    (batch,) = samples.batches(3)
    assert 0.25 <= (bytes_read() - before) / (3 * volume(0, shape).nbytes) < 0.3
    same(batch.data[1], volume(1, shape)[:, 16:24].astype("f4"))


def test_the_store_keeps_what_fits(tmp_path):
    one_sample = volume(0).size * 4
    samples = lbann.Samples(write_samples(tmp_path, 4), data="full", keep_bytes=3 * one_sample - 1)
    for batch in samples.batches(3):
        batch.data[:] = 0
    samples[0].data[:] = 0
    for n in range(4):
        write(tmp_path / f"{n:03}.hdf5", {"full": volume(n + 10)})
    (batch,) = samples.batches(4)
    same(batch.data, np.stack([volume(n) for n in (0, 1, 12, 13)]).astype("f4"))
    same(pickle.loads(pickle.dumps(samples))[0].data, volume(10).astype("f4"))


def test_a_batchs_memory_is_reused_only_once_it_is_dropped(tmp_path):
    shape = (4, 16, 16, 32)
    batches = lbann.Samples(write_samples(tmp_path, 4, shape), data="full").batches(1)
    held, address = next(batches).data[0, 1:], next(batches).data.ctypes.data
    assert [next(batches).data.ctypes.data for _ in range(2)] == [address, address]
    same(held, volume(0, shape)[1:].astype("f4"))


def test_a_batch_of_more_files_than_a_plan_holds(tmp_path):
    for n in range(70):
        write(tmp_path / f"{n:03}.hdf5", {"x": np.full((1, 1, 1, 1), 1e3 * n)})
    before = open_descriptors()
    (batch,) = lbann.Samples(tmp_path / "*", data="x", dtype="i4").batches(100)
    assert batch.data.ravel().tolist() == [1000 * n for n in range(70)]
    assert open_descriptors() <= before


@pytest.mark.parametrize(
    ("change", "shapes"),
    [
        ({"full": volume(1, (2, 16, 4, 6))}, r"\(2, 16, 4, 6\).*\(2, 12, 4, 6\)"),
        ({"full": volume(1, (2, 8, 4, 6))}, r"\(2, 8, 4, 6\).*\(2, 12, 4, 6\)"),
        ({"unitPar": [1.0, 2.0, 3.0]}, r"\(3,\).*\(2,\)"),
    ],
)
def test_a_later_file_of_another_shape(tmp_path, change, shapes):
    pattern = write_samples(tmp_path, 2)
    write(tmp_path / "001.hdf5", {"full": volume(1), "unitPar": [1.0, 2.0]} | change)
    samples = lbann.Samples(pattern, data="full", responses="unitPar", partitions=2, world_size=2)
    with pytest.raises(h5fast.ShapeError, match=f"001.hdf5.*{shapes}.*000.hdf5"):
        list(samples.batches(2))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"partitions": 5, "world_size": 5}, h5fast.ShapeError, r"000.hdf5.*12, 4, 6\).*\(2, 2, 4"),
        ({"partitions": 2, "world_size": 3}, ValueError, "multiple of partitions"),
        ({"data": "unitPar"}, h5fast.ShapeError, r"rank 4.*\(2,\)"),
        ({"labels": "mask", "hyperslab_labels": True, "axis": 0}, h5fast.ShapeError, "labels"),
        ({"responses": "y"}, h5fast.NotFoundError, "'y'.*found 'full', 'mask', 'unitPar'"),
        ({"axis": 4}, ValueError, "axis"),
        ({"rank": 1}, ValueError, "world_size"),
        ({"keep_bytes": -1}, ValueError, "keep_bytes"),
        ({"files": "nowhere/*.hdf5"}, FileNotFoundError, "No file matches"),
        ({"files": "."}, IsADirectoryError, "pattern"),
    ],
)
def test_bad_arguments(pattern, change, error, message):
    with pytest.raises(error, match=message):
        lbann.Samples(**{"files": pattern, "data": "full"} | change)


@pytest.mark.slow
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_as_a_torch_dataset_with_workers(pattern, start_method):
    data = pytest.importorskip("torch.utils.data")
    samples = lbann.Samples(pattern, data="full", responses="unitPar", partitions=2, world_size=2)
    samples[0]
    batches = list(data.DataLoader(samples, 3, num_workers=2, multiprocessing_context=start_method))
    assert [batch.labels for batch in batches] == [None] * 3
    expected = np.stack([volume(n)[:, :6] for n in range(7)]).astype("f4")
    same(np.concatenate([batch.data.numpy() for batch in batches]), expected)
