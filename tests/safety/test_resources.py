"""Memory and descriptors level off, and work grows in proportion. Work is counted, not timed."""

import json
import zlib

import h5py
import numpy as np
import pytest

import h5fast
from support.isolation import bytes_read, read_calls, run_python

MIB = 1 << 20


@pytest.mark.slow
def test_ten_epochs_over_thousands_of_clips(tmp_path):
    clip = np.arange(16384, dtype="i2")
    packed = zlib.compress(clip.tobytes(), 1)
    with h5py.File(tmp_path / "clips.h5", "w") as file:  # 64 MiB once decoded
        for index in range(2000):
            data = file.create_dataset(f"{index}", (16384,), "i2", chunks=(16384,), compression=1)
            data.id.write_direct_chunk((0,), packed)
    code = """
        import sys, h5fast
        from support.isolation import open_descriptors, resident_bytes
        h5fast.set_cache_bytes(8 << 20)
        files = [h5fast.File(sys.argv[1]) for _ in range(2)]
        clips = [files[index % 2][str(index)] for index in range(2000)]
        usage = [[resident_bytes(), open_descriptors()]]
        for epoch in range(10):
            for index, clip in enumerate(clips):
                assert clip[epoch : epoch + 100][0] == epoch
                assert files[0][str(index)][index] == index
            usage.append([resident_bytes(), open_descriptors()])
        print(usage)
    """
    memory, descriptors = zip(*json.loads(run_python(code, tmp_path / "clips.h5")), strict=True)
    assert len(set(descriptors)) == 1
    assert memory[-1] - memory[0] < 32 * MIB
    assert memory[-1] - memory[3] < 4 * MIB


@pytest.mark.parametrize(
    ("step", "repeats"),
    [
        ('file["x"][0]', 1_000_000),
        ('file["words"][0], file["x"].attrs["note"], "absent" in file', 10_000),
        ('h5fast.File(path)["x"][0]', 3000),
        ('file["elsewhere"][0], file["virtual"][0]', 3000),
    ],
)
@pytest.mark.slow
def test_repeated_reads_leak_nothing(tmp_path, step, repeats):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["x"] = np.arange(10)
    with h5py.File(tmp_path / "f.h5", "w") as file:
        file.create_dataset("x", data=np.arange(1000), compression="gzip")
        file["x"].attrs["note"] = "n" * 1000
        file["words"] = ["w" * 1000]
        file["elsewhere"] = h5py.ExternalLink("other.h5", "x")
        layout = h5py.VirtualLayout((10,), "i8")
        layout[:] = h5py.VirtualSource("other.h5", "x", (10,))
        file.create_virtual_dataset("virtual", layout)
    code = f"""
        import sys, h5fast
        from support.isolation import open_descriptors, resident_bytes
        path = sys.argv[1]
        file = h5fast.File(path)
        def usage_after(repeats):
            for _ in range(repeats):
                {step}
            return [open_descriptors(), resident_bytes()]
        print([usage_after({repeats // 10}), usage_after({repeats})])
    """
    early, late = json.loads(run_python(code, tmp_path / "f.h5"))
    assert late[0] == early[0]
    assert late[1] - early[1] < 2 * MIB


def write_chunks(path, count, libver="earliest"):
    with h5py.File(path, "w", libver=libver) as file:
        data = file.create_dataset("x", (count, 4), "i4", chunks=(1, 4), maxshape=(None, 4))
        for first in range(0, count, 1000):
            data[first : first + 1000] = np.arange(first * 4, first * 4 + 4000).reshape(-1, 4)


def write_datasets(path, count):
    with h5py.File(path, "w") as file:
        file["0"] = np.arange(4)
        for index in range(1, count):
            h5py.h5o.copy(file.id, b"0", file.id, b"%d" % index)


def write_table(path, count):
    with h5py.File(path, "w") as file:
        rows = np.arange(count * 4, dtype="i4").reshape(-1, 4)
        file.create_dataset("x", data=rows, chunks=(100, 4), compression=1)


JOBS = {
    "chunks": (write_chunks, 100_000, "assert file['x'][...][-1, -1] == count * 4 - 1"),
    "datasets": (write_datasets, 20_000, "assert len(h5fast.load(file)) == count"),
    "gathered rows": (write_table, 1_000_000, "assert (file['x'][ids][:, 0] == ids * 4).all()"),
}


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS)
def test_ten_times_the_work_costs_about_ten_times_as_much(tmp_path, job):
    write, count, statement = JOBS[job]
    code = f"""
        import sys, numpy as np, h5fast
        from support.isolation import bytes_read, peak_bytes, read_calls
        count = int(sys.argv[2])
        ids = np.random.default_rng(0).integers(count, size=count)
        file = h5fast.File(sys.argv[1], rdcc_nbytes=0)
        before = [read_calls(), bytes_read(), peak_bytes()]
        {statement}
        print([now - then for now, then in zip([read_calls(), bytes_read(), peak_bytes()], before)])
    """
    costs = []
    for size in (count // 10, count):
        write(tmp_path / "f.h5", size)
        costs.append(json.loads(run_python(code, tmp_path / "f.h5", size)))
    (calls, nbytes, memory), large = costs
    assert large[0] < 15 * calls
    assert large[1] < 15 * nbytes
    assert large[2] < 15 * memory + 16 * MIB


@pytest.mark.parametrize("accelerate", [True, False])
@pytest.mark.parametrize("libver", ["earliest", "v110"])
def test_one_small_read_does_not_pay_for_the_whole_chunk_index(tmp_path, libver, accelerate):
    write_chunks(tmp_path / "f.h5", 50_000, libver)
    h5fast.read(tmp_path / "f.h5", "x", 0, accelerate=accelerate)  # imports what it needs
    calls, nbytes = read_calls(), bytes_read()
    assert h5fast.read(tmp_path / "f.h5", "x", (41_234, 1), accelerate=accelerate) == 164_937
    assert read_calls() - calls < 50
    assert bytes_read() - nbytes < (tmp_path / "f.h5").stat().st_size / 8


def test_one_small_read_does_not_list_the_whole_group(tmp_path):
    write_datasets(tmp_path / "f.h5", 5000)
    h5fast.read(tmp_path / "f.h5", "0")
    calls, nbytes = read_calls(), bytes_read()
    assert h5fast.read(tmp_path / "f.h5", "4321", 3) == 3
    assert read_calls() - calls < 50
    assert bytes_read() - nbytes < (tmp_path / "f.h5").stat().st_size / 8
