"""The corners of HDF5's storage, where libhdf5's own answers mislead."""

import itertools
import os
import zlib

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import h5fast
from h5fast._native._calls import configuration
from support.isolation import bytes_read
from support.stored import Storage, write

CUBE = np.arange(5 * 7 * 9, dtype="i4").reshape(5, 7, 9)
AXIS_SETS = [axes for size in range(4) for axes in itertools.combinations(range(3), size)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.h5"


@pytest.mark.parametrize("unlimited", AXIS_SETS)
@pytest.mark.parametrize("libver", ["earliest", "v110"])
@pytest.mark.parametrize("written", [(), np.s_[2:, :3, 4:]], ids=["full", "sparse"])
def test_every_chunk_index(path, unlimited, libver, written):
    storage = Storage((2, 3, 4), ("gzip",), unlimited, libver, 1024, fill=-5, written=written)
    expected = storage.write(path, CUBE)
    with h5fast.File(path) as file:
        assert file["x"].explain().fast
        assert_array_equal(file["x"][...], expected)


def test_unfiltered_edge_chunks(path, accelerate):
    Storage((2, 3, 4), ("shuffle", "gzip"), libver="v110", raw_edges=True).write(path, CUBE)
    with h5py.File(path) as file:
        mask, edge = file["x"].id.read_direct_chunk((4, 6, 8))
        assert (mask, len(edge)) == (0, 2 * 3 * 4 * 4)
    assert_array_equal(h5fast.read(path, "x", accelerate=accelerate), CUBE)


def test_unwritten_data_behind_a_user_block(path, accelerate):
    Storage(userblock=512, fill=3, written=None).write(path, CUBE)
    assert_array_equal(h5fast.read(path, "x", accelerate=accelerate), np.full_like(CUBE, 3))


def test_a_header_prepended_later(path, accelerate):
    write(path, plain=CUBE, chunked={"data": CUBE, "chunks": (2, 3, 4)})
    arrays = h5fast.load(b"#" * 512 + path.read_bytes(), accelerate=accelerate)
    assert_array_equal(arrays["plain"], CUBE)
    assert_array_equal(arrays["chunked"], CUBE)


@pytest.mark.parametrize("chunks", [None, (2,)])
def test_data_that_is_never_filled_reads_as_zeros(path, accelerate, chunks):
    write(path, x={"shape": (6,), "dtype": "i4", "chunks": chunks, "fill_time": "never"})
    assert h5fast.read(path, "x", out=np.ones(6, "i4"), accelerate=accelerate).tolist() == [0] * 6


def test_an_odd_precision_is_not_taken_for_a_plain_integer(path):
    twelve_bits = h5py.h5t.STD_I16LE.copy()
    twelve_bits.set_precision(12)
    twelve_bits.set_offset(2)
    with h5py.File(path, "w") as file:
        created = h5py.h5d.create(file.id, b"x", twelve_bits, h5py.h5s.create_simple((3,)))
        h5py.Dataset(created)[...] = [-2048, 5, 2047]
    with h5fast.File(path, trusted=False) as file:
        assert file["x"].read(dtype="f4").tolist() == [-2048, 5, 2047]
        assert file["x"].explain()[:2] == (True, False)


@pytest.mark.parametrize("dtype", ["<c8", ">c16"])
def test_complex_numbers(path, accelerate, dtype):
    data = (CUBE + 1j * CUBE[::-1]).astype(dtype)
    write(path, x={"data": data, "chunks": (2, 3, 4), "shuffle": True})
    got = h5fast.read(path, "x", np.s_[:, [5, 0], ::-2], dtype="c16", accelerate=accelerate)
    assert_array_equal(got, data[:, [5, 0], ::-2])


def test_small_slices_of_a_dataset_too_large_to_count(path, accelerate):
    with h5py.File(path, "w") as file:
        huge = file.create_dataset("x", (2**31, 2**31), "f8", chunks=(2, 2), compression="gzip")
        huge[2**31 - 2, 2**31 - 3] = 7
    got = h5fast.read(path, "x", np.s_[[-2, 0], -4:], accelerate=accelerate)
    assert got.tolist() == [[0, 7, 0, 0], [0, 0, 0, 0]]


def test_more_chunks_than_one_round_holds(path):
    data = np.arange(30_000, dtype="i4")
    write(path, x={"data": data, "chunks": (3,), "compression": "gzip"})
    with h5fast.File(path) as file:
        assert_array_equal(file["x"][...], data)
        batch = h5fast.read_batch([(file["x"], np.s_[1:]), (file["x"], np.s_[-2::-1])])
    assert_array_equal(batch, [data[1:], data[-2::-1]])


def test_more_open_datasets_than_libhdf5_keeps_open(path):
    write(path, **{f"d{i}": {"data": [i, i], "chunks": (1,)} for i in range(600)})
    with h5fast.File(path) as file:
        datasets = [file[f"d{i}"] for i in range(600)]
        assert [dataset[1] for dataset in datasets] == list(range(600))


class TestDecodedChunks:
    CHUNK_BYTES = 400_000

    @pytest.fixture
    def noise(self, path):
        data = np.random.default_rng(0).integers(0, 256, (4, self.CHUNK_BYTES), "u1")
        write(path, x={"data": data, "chunks": (1, self.CHUNK_BYTES), "compression": "gzip"})
        return data

    def chunks_read(self, action):
        before = bytes_read()
        action()
        return (bytes_read() - before) // self.CHUNK_BYTES

    def test_one_call_decodes_each_once(self, path, noise):
        with h5fast.File(path, rdcc_nbytes=0) as file:
            x = file["x"]
            crops = [(x, np.s_[i % 2, i : i + 9]) for i in range(20)]
            assert self.chunks_read(lambda: h5fast.read_batch(crops)) == 2
            assert self.chunks_read(lambda: x[[3, 0, 3, 0, 3], :5]) == 2
            assert self.chunks_read(lambda: x[0, 1]) == 1

    def test_the_cache_belongs_to_the_file(self, path, noise, accelerate):
        if not accelerate and configuration()["hdf5"] < (2, 2):
            pytest.skip("each handle checks the chunks that this libhdf5 would not")
        with h5fast.File(path, accelerate=accelerate) as file:
            file["x"][1, 0]
            assert (
                self.chunks_read(lambda: assert_array_equal(file["/x"][1, 9:], noise[1, 9:])) == 0
            )

    def test_whole_chunks_bypass_the_cache(self, path, noise):
        with h5fast.File(path) as file:
            file["x"][...]
            assert self.chunks_read(lambda: file["x"][:, 0]) == 4

    def test_a_small_dataset_that_is_read_again_is_cached(self, path, noise, accelerate):
        with h5fast.File(path, accelerate=accelerate) as file:
            x = file["x"]
            x[...], x[...]
            assert self.chunks_read(lambda: assert_array_equal(x[...], noise)) == 0

    def test_the_budget_evicts_the_oldest(self, path, noise):
        h5fast.set_cache_bytes(self.CHUNK_BYTES * 5 // 2)
        try:
            with h5fast.File(path) as file:
                counts = [self.chunks_read(lambda i=i: file["x"][i, 0]) for i in (0, 1, 0, 2, 0, 1)]
        finally:
            h5fast.set_cache_bytes(64 << 20)
        assert counts == [1, 1, 0, 1, 0, 1]


class TestDamage:
    def write_chunk(self, path, stored, **options):
        with h5py.File(path, "w") as file:
            dataset = file.create_dataset("x", (200,), "u1", chunks=(100,), **options)
            dataset.id.write_direct_chunk((100,), stored)

    @pytest.mark.parametrize(
        "stored",
        [
            zlib.compress(bytes(99)),
            zlib.compress(bytes(101)),
            zlib.compress(bytes(100))[:-2] + b"xx",
        ],
        ids=["short", "long", "checksum"],
    )
    def test_a_bad_chunk_is_named(self, path, accelerate, stored, capfd):
        self.write_chunk(path, stored, compression="gzip")
        with pytest.raises(h5fast.FormatError, match=r"x\.h5: /x: .*chunk at \(100,\)"):
            h5fast.read(path, "x", accelerate=accelerate)
        assert h5fast.read(path, "x", np.s_[:100], accelerate=accelerate).sum() == 0
        assert capfd.readouterr().err == ""

    def test_an_unknown_filter_says_where_its_plugin_goes(self, path, accelerate, capfd):
        self.write_chunk(path, bytes(100), compression=40123, allow_unknown_filter=True)
        with pytest.raises(h5fast.UnsupportedError, match="/x: .*40123.*HDF5_PLUGIN_PATH") as info:
            h5fast.read(path, "x", accelerate=accelerate)
        assert "h5fast[plugins]" not in str(info.value)  # hdf5plugin does not have this filter
        assert capfd.readouterr().err == ""

    def test_a_damaged_index_is_not_taken_for_missing_chunks(self, path, accelerate):
        write(path, x={"data": CUBE, "chunks": (2, 3, 4)})
        image = path.read_bytes().replace(b"TREE\x01", b"TRXE\x01")
        with pytest.raises(h5fast.FormatError, match="/x: "):
            h5fast.read(image, "x", accelerate=accelerate)

    def test_data_beyond_the_end_of_the_file(self, path, accelerate):
        write(path, x=CUBE)
        with h5py.File(path) as file:
            offset = file["x"].id.get_offset()
        extent, moved = (
            np.array([at, CUBE.nbytes], "<u8").tobytes() for at in (offset, offset + 8)
        )
        with pytest.raises(h5fast.FormatError, match="/x: "):
            h5fast.read(path.read_bytes().replace(extent, moved), "x", accelerate=accelerate)


@pytest.mark.parametrize("lead", [0, 8, 24, 32])
@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_any_place_in_a_page(path, lead, dtype):
    """The engine steers round destinations that are just ahead of their source."""
    data = np.arange(200_000, dtype="i4")
    with h5py.File(path, "w", alignment_threshold=1, alignment_interval=4096) as file:
        file["x"] = data
    memory = h5fast.empty(data.size + 8, dtype, align=4096)
    out = memory[lead // memory.itemsize :][: data.size - 1020]
    for start in (0, 1020):
        assert_array_equal(
            h5fast.read(path, "x", slice(start, start + out.size), out=out),
            data[start:][: out.size],
        )


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("storage", [{}, {"chunks": (16, 64), "compression": 1}])
def test_scattered_rows_of_a_cold_file(path, mmap, storage):
    """These are announced to storage before they are read."""
    generator = np.random.default_rng(0)
    table, rows = generator.random((40_000, 64), "f4"), generator.integers(0, 40_000, 3000)
    write(path, x={"data": table, **storage})
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    assert_array_equal(h5fast.read(path, "x", np.s_[rows, 3:], mmap=mmap), table[rows, 3:])


@pytest.mark.parametrize("stored", ["i1", "i2", "f2"])
def test_a_destination_too_large_for_the_caches(path, stored):
    """Its stores stream, in whole cache lines."""
    data = (np.arange(7_000_003) % 251 - 125).astype(stored)
    memory = np.zeros(data.size + 6, "f4")
    h5fast.read(write(path, x=data), "x", out=memory[3:-3], scale=0.3, bias=2)
    assert_array_equal(memory, np.pad(data.astype("f4") * np.float32(0.3) + np.float32(2), 3))
