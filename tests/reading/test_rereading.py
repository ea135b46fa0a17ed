"""Whatever h5py's chunk caches serve, ours does. Reads and pages are counted, not timed."""

import zlib

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import h5fast
from support.isolation import bytes_read, read_calls, resident_bytes

MIB = 1 << 20
DATASETS = 12
STORED_CHUNK_BYTES = len(zlib.compress(bytes(MIB), 1))


def counted(counter, action):
    """By how much `action` moves a counter, less what it takes to look at that."""
    first, before = counter(), counter()
    action()
    return counter() - before - (before - first)


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """Datasets of 12 chunks of a MiB. Each chunk holds its own number."""
    path = tmp_path_factory.mktemp("shards") / "x.h5"
    chunks = [zlib.compress(bytes([row]) * MIB, 1) for row in range(12)]
    with h5py.File(path, "w") as file:
        for name in range(DATASETS):
            data = file.create_dataset(str(name), (12, MIB), "u1", chunks=(1, MIB), compression=1)
            for row, chunk in enumerate(chunks):
                data.id.write_direct_chunk((row, 0), chunk)
    return path


def decodes(datasets, rows):
    def epoch():
        for row in range(rows):
            assert [dataset[row, 5] for dataset in datasets] == [row] * len(datasets)

    return round(counted(bytes_read, epoch) / STORED_CHUNK_BYTES)


class TestQuota:
    @pytest.mark.parametrize(("asked", "rows"), [(None, 8), (11 * MIB, 11)])
    def test_each_open_dataset_has_one_beyond_the_budget(self, shards, asked, rows):
        with h5fast.File(shards, rdcc_nbytes=asked) as file:
            datasets = list(file.values())
            decodes(datasets, rows)
            assert decodes(datasets, rows) == 0
            decodes(datasets, rows + 1)
            assert decodes(datasets, rows + 1) == DATASETS * (rows + 1)

    def test_it_ends_with_the_last_handle(self, shards):
        with h5fast.File(shards) as file:
            datasets, first = list(file.values()), file["0"]
            decodes(datasets, 8)
            del datasets
            assert decodes([first], 8) == 0
            assert decodes([file["1"]], 1) == 1

    def test_a_handle_for_each_read_shares_only_the_budget(self, shards):
        with h5fast.File(shards) as file:
            for name in file:
                decodes([file[name]], 8)
            assert decodes([file[name]], 8) == 0
            assert decodes([file["0"]], 8) == 8

    def test_an_open_virtual_dataset_holds_its_sources_open(self, shards):
        layout = h5py.VirtualLayout((DATASETS, 12, MIB), "u1")
        for name in range(DATASETS):
            layout[name] = h5py.VirtualSource(shards.name, str(name), (12, MIB))
        with h5py.File(shards.with_name("all.h5"), "w") as file:
            file.create_virtual_dataset("x", layout)
        with h5fast.File(shards.with_name("all.h5")) as file:
            dataset = file["x"]
            assert dataset[:, :8, 5].tolist() == [list(range(8))] * DATASETS
            assert counted(read_calls, lambda: file["x"][:, :8, 5]) == 0
            del dataset
            assert counted(read_calls, lambda: file["x"][:, :8, 5]) > 30

    @pytest.mark.parametrize("asked", [None, 8 * MIB])
    def test_a_budget_of_nothing_ends_it(self, shards, asked):
        with h5fast.File(shards, rdcc_nbytes=asked) as file:
            datasets = list(file.values())
            decodes(datasets, 8)
            h5fast.set_cache_bytes(0)
            try:
                assert [decodes(datasets, 1), decodes(datasets, 1)] == [DATASETS, DATASETS]
            finally:
                h5fast.set_cache_bytes(64 * MIB)


def write(path, data, **storage):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=data, **storage)
    return path


def noise(*shape):
    return np.random.default_rng(0).integers(0, 16, shape, "u1")


@pytest.mark.parametrize("shuffle", [False, True])
def test_overlapping_windows_decode_each_frame_about_once(tmp_path, shuffle):
    data = noise(600, 16384).view("i2")
    path = write(tmp_path / "x.h5", data, chunks=(1, 8192), compression="lzf", shuffle=shuffle)
    with h5fast.File(path) as file:

        def windows():
            for start in range(0, 200, 2):
                assert_array_equal(file["x"][start : start + 16], data[start : start + 16])

        assert counted(read_calls, windows) < 250


@pytest.mark.parametrize("compression", [None, "lzf"])
def test_passes_over_more_than_the_quota_keep_nothing(tmp_path, compression):
    data = noise(40, 4, 1 << 16)
    path = write(tmp_path / "x.h5", data, chunks=(1, 4, 1 << 16), compression=compression)
    with h5fast.File(path) as file:
        dataset = file["x"]
        passes = [counted(bytes_read, lambda: [dataset[i] for i in range(40)]) for _ in range(3)]
        assert passes[2] > 0.99 * passes[0]


def test_one_pass_over_the_rows_of_plain_chunks_reads_each_byte_once(tmp_path):
    data = noise(256, 2048)
    with h5fast.File(write(tmp_path / "x.h5", data, chunks=(64, 2048))) as file:
        dataset = file["x"]
        assert counted(bytes_read, lambda: [dataset[i] for i in range(256)]) < 1.1 * data.nbytes


@pytest.mark.parametrize(
    ("chunks", "selection"),
    [
        ((16, 40, 40), np.s_[:, 7, 9]),
        ((1, 70, 130), np.s_[:, 7, 9]),
        ((16, 40, 40), np.s_[...]),
        ((1, 70, 130), np.s_[...]),
        ((30, 70, 130), np.s_[::-1]),
        ((16, 40, 40), np.s_[[3, 29, 1], 5]),
    ],
)
def test_plain_chunks_that_are_reread_are_kept(tmp_path, chunks, selection):
    data = noise(30, 70, 130).astype("f4")
    with h5fast.File(write(tmp_path / "x.h5", data, chunks=chunks)) as file:
        dataset = file["x"]
        for _ in range(100):
            assert np.array_equal(dataset[selection], data[selection])
        assert counted(read_calls, lambda: dataset[selection]) == 0


class TestUnwritten:
    @pytest.fixture(params=["never", "ifset", "contiguous"])
    def sparse(self, tmp_path, request):
        with h5py.File(tmp_path / "x.h5", "w") as file:
            if request.param == "contiguous":
                file.create_dataset("x", (4096, 4099), "f4")
            else:
                options = {"chunks": (256, 256), "fill_time": request.param}
                file.create_dataset("x", (4096, 4099), "f4", **options)[:9, :9] = 1
        with h5fast.File(tmp_path / "x.h5") as file:
            yield file, 0 if request.param == "contiguous" else 81

    @pytest.mark.linux
    @pytest.mark.parametrize(
        "read",
        [lambda f: f["x"][...], lambda f: f["x"].read(dtype="f8"), lambda f: h5fast.load(f)["x"]],
    )
    def test_a_new_result_takes_no_pages_for_them(self, sparse, read):
        file, ones = sparse
        read(file)
        before = resident_bytes()
        result = read(file)
        assert resident_bytes() - before < 24 * MIB
        assert np.count_nonzero(result) == ones

    def test_used_memory_is_cleared(self, sparse):
        file, ones = sparse
        for _ in range(3):
            result = file["x"][:700, :1001]
            assert np.count_nonzero(result) == ones
            result[...] = 7
            del result
        assert np.count_nonzero(file["x"].read(out=np.ones((4096, 4099), "f4"))) == ones
        assert file["x"].read(np.s_[1000:2000], bias=2).min() == 2


@pytest.mark.parametrize("in_records", [False, True])
def test_shuffled_strings_read_their_heap_about_once(tmp_path, in_records):
    count, text = 40_000, h5py.string_dtype()
    data = np.array([b"%2000d" % number for number in range(count)], text)
    if in_records:
        data = np.rec.fromarrays([np.arange(count), data], [("id", "i4"), ("text", text)])
    sample = np.random.default_rng(0).choice(count, 20_000)
    with h5fast.File(write(tmp_path / "x.h5", data)) as file:
        before = bytes_read()
        assert file["x"][sample].tolist() == data[sample].tolist()
        assert bytes_read() - before < 1.2 * count * 2000
