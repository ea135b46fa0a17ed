"""Each built-in filter, as h5py and hdf5plugin write it, by both paths."""

import io
import struct
import zlib

import h5py
import hdf5plugin
import numpy as np
import pytest

import h5fast

CODECS = {
    "gzip": {"compression": "gzip"},
    "lzf": {"compression": "lzf"},
    "lz4": hdf5plugin.LZ4(),
    "lz4-blocks": hdf5plugin.LZ4(nbytes=300),
    "zstd": hdf5plugin.Zstd(),
    "blosc": hdf5plugin.Blosc(),
    "bzip2": hdf5plugin.BZip2(),
    "bitshuffle-lz4": hdf5plugin.Bitshuffle(),
    "bitshuffle-zstd": hdf5plugin.Bitshuffle(cname="zstd"),
    "szip": {"compression": "szip"},
}
BLOSC_VARIANTS = {
    f"blosc-{codec}-{shuffle}": hdf5plugin.Blosc(cname=codec, shuffle=shuffle)
    for codec in ("blosclz", "lz4hc", "snappy", "zlib", "zstd")
    for shuffle in range(3)
}
RAMP = (np.arange(3000) // 7).astype("i4")


@pytest.fixture(params=[True, False], ids=["fast", "general"])
def read(request, tmp_path, capfd):
    """Reads "x" from the file that the `new` fixture wrote."""

    def read_x(*selection):
        with h5fast.File(tmp_path / "filters.h5", accelerate=request.param) as f:
            assert f["x"].explain().fast == request.param
            return f["x"].read(*selection)

    yield read_x
    assert capfd.readouterr() == ("", "")


@pytest.fixture
def new(tmp_path):
    return lambda: h5py.File(tmp_path / "filters.h5", "w")


def encoded(values, storage):
    with h5py.File(io.BytesIO(), "w") as f:
        data = f.create_dataset("x", data=values, chunks=values.shape, **storage)
        mask, stored = data.id.read_direct_chunk((0,))
    assert mask == 0
    return stored


def write_with_second_chunk(new, storage, stored, mask=0):
    with new() as f:
        data = f.create_dataset("x", data=RAMP, chunks=(1000,), **storage)
        data.id.write_direct_chunk((1000,), stored, mask)


@pytest.mark.parametrize("extras", [{}, {"shuffle": True, "fletcher32": True}], ids=["bare", "all"])
@pytest.mark.parametrize("codec", CODECS | BLOSC_VARIANTS)
def test_compressible_and_incompressible_chunks(new, read, codec, extras):
    noise = np.frombuffer(np.random.default_rng(0).bytes(4 * 1500), "i4")
    values = np.concatenate([RAMP, noise, np.zeros(1700, "i4")])
    with new() as f:
        storage = (CODECS | BLOSC_VARIANTS)[codec]
        f.create_dataset("x", data=values, chunks=(1000,), **storage, **extras)
    np.testing.assert_array_equal(read(), values)
    np.testing.assert_array_equal(read(np.s_[5000:900:-3]), values[5000:900:-3])


@pytest.mark.parametrize("dtype", ["u1", "i2", "f8", "c16"])
@pytest.mark.parametrize("order", ["fsd", "fds", "sfd", "dsf", "dd", "ss", "ff", "dz", "zl", "fsl"])
def test_filters_in_any_order(new, read, order, dtype):
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plist.set_chunk((333,))
    add = {
        "f": plist.set_fletcher32,
        "s": plist.set_shuffle,
        "d": lambda: plist.set_deflate(4),
        "z": lambda: plist.set_filter(hdf5plugin.ZSTD_ID, h5py.h5z.FLAG_OPTIONAL),
        "l": lambda: plist.set_filter(h5py.h5z.FILTER_LZF, h5py.h5z.FLAG_OPTIONAL),
    }
    for letter in order:
        add[letter]()
    with new() as f:
        f.create_dataset("x", data=RAMP.astype(dtype), dcpl=plist)
        expected = f["x"][...]
    np.testing.assert_array_equal(read(), expected)


@pytest.mark.parametrize("mask", range(8))
def test_a_mask_skips_filters(new, read, mask):
    steps = [{"shuffle": True}, {"compression": "gzip"}, {"fletcher32": True}]
    applied = {k: v for i, step in enumerate(steps) if not mask >> i & 1 for k, v in step.items()}
    stored = encoded(-RAMP[1000:2000], applied)
    write_with_second_chunk(new, steps[0] | steps[1] | steps[2], stored, mask)
    np.testing.assert_array_equal(read(np.s_[1000:2000]), -RAMP[1000:2000])


@pytest.mark.parametrize("hint", [0, 1, 2**32 - 1])
def test_the_size_in_lzfs_client_values_is_only_a_hint(new, read, tmp_path, hint):
    with new() as f:
        values = f.create_dataset("x", data=RAMP, chunks=(1000,), compression="lzf")
        client_values = values.id.get_create_plist().get_filter(0)[2]
    path = tmp_path / "filters.h5"
    image, before = path.read_bytes(), struct.pack("<3I", *client_values)
    assert image.count(before) == 1
    path.write_bytes(image.replace(before, before[:8] + struct.pack("<I", hint)))
    np.testing.assert_array_equal(read(), RAMP)


def test_bytes_after_a_gzip_stream_are_ignored(new, read):
    write_with_second_chunk(new, CODECS["gzip"], zlib.compress(RAMP[1000:2000]) + b"padding")
    np.testing.assert_array_equal(read(), RAMP)


def assert_second_chunk_is_refused(read):
    with pytest.raises(h5fast.FormatError, match=r"filters\.h5.*/x.*chunk"):
        read()
    np.testing.assert_array_equal(read(np.s_[2000:]), RAMP[2000:])


@pytest.mark.parametrize("length", [999, 1001, 100_000])
@pytest.mark.parametrize("codec", CODECS)
def test_a_chunk_that_decodes_to_the_wrong_size(new, read, codec, length):
    write_with_second_chunk(new, CODECS[codec], encoded(np.resize(RAMP, length), CODECS[codec]))
    assert_second_chunk_is_refused(read)


def write_unpadded(new, values, chunks, storage, lacking=0):
    """Each chunk ends with its last item inside the dataset, or the last `lacking` items sooner."""
    with new() as f:
        data = f.create_dataset("x", values.shape, values.dtype, chunks=chunks, **storage)
        for box in (boxes := list(data.iter_chunks())):
            chunk, corner = np.zeros(chunks, values.dtype), [n - 1 for n in values[box].shape]
            chunk[tuple(slice(n + 1) for n in corner)] = values[box]
            count = np.ravel_multi_index(corner, chunks) + 1 - lacking * (box == boxes[-1])
            origin = [part.start for part in box]
            data.id.write_direct_chunk(origin, encoded(chunk.ravel()[:count], storage))


@pytest.mark.parametrize("extras", [{}, {"shuffle": True, "fletcher32": True}], ids=["bare", "all"])
@pytest.mark.parametrize(
    ("shape", "chunks", "codec"),
    [((3000,), (1700,), codec) for codec in CODECS]
    # szip's stream depends on the shape, which `encoded` does not keep.
    + [((10, 15, 20), (7, 9, 16), codec) for codec in CODECS if codec != "szip"],
)
def test_padding_may_be_left_out_but_data_may_not(new, read, shape, chunks, codec, extras):
    values = RAMP.reshape(shape)
    write_unpadded(new, values, chunks, {**CODECS[codec], **extras})
    for selection in (), np.s_[1::2, ...], np.s_[..., ::-3], np.s_[[1, 8, 9]], -1:
        np.testing.assert_array_equal(read(selection), values[selection])
    write_unpadded(new, values, chunks, {**CODECS[codec], **extras}, lacking=1)
    with pytest.raises(h5fast.FormatError, match=r"/x: the chunk at \(.*fewer bytes"):
        read()


def test_an_unpadded_table_reads_by_field_and_from_the_cache(new, tmp_path, accelerate):
    values = RAMP.astype([("base", "S3"), ("weight", ">f4"), ("index", "u2")])
    write_unpadded(new, values, (1700,), {"compression": "gzip", "shuffle": True})
    with h5fast.File(tmp_path / "filters.h5", accelerate=accelerate) as f:
        for selection in -1, -2, "weight", np.s_[1600:2999:7], ():
            np.testing.assert_array_equal(f["x"][selection], values[selection])


@pytest.mark.parametrize(
    "first",
    [(hdf5plugin.LZ4_ID, 0, (1,)), (hdf5plugin.LZ4_ID, 0, (15,)), (hdf5plugin.BSHUF_ID, 0, (8, 3))],
)
@pytest.mark.parametrize("then", [h5py.h5z.FILTER_DEFLATE, hdf5plugin.ZSTD_ID])
def test_a_filter_may_grow_the_data_for_the_next(new, read, first, then):
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plist.set_chunk(RAMP.shape)
    plist.set_filter(*first)
    plist.set_shuffle()
    plist.set_filter(then, 0, (1,))
    with new() as f:
        f.create_dataset("x", data=RAMP.astype("u1"), dcpl=plist)
    np.testing.assert_array_equal(read(), RAMP.astype("u1"))


@pytest.mark.parametrize("damage", ["halved", "one byte", "all ones", "zeros"])
@pytest.mark.parametrize("codec", CODECS)
def test_a_damaged_chunk(new, read, codec, damage):
    good = encoded(RAMP[1000:2000], CODECS[codec])
    stored = {
        "halved": good[: len(good) // 2],
        "one byte": good[:1],
        "all ones": b"\xff" * len(good),
        "zeros": bytes(len(good)),
    }
    write_with_second_chunk(new, CODECS[codec], stored[damage])
    assert_second_chunk_is_refused(read)


@pytest.mark.parametrize("storage", [{"fletcher32": True}, {"compression": "gzip"}])
def test_checksums_notice_one_bit(new, read, storage):
    stored = bytearray(encoded(RAMP[1000:2000], storage))
    stored[-3] ^= 1
    write_with_second_chunk(new, storage, bytes(stored))
    assert_second_chunk_is_refused(read)


@pytest.mark.parametrize("other", [hdf5plugin.SZ_ID, hdf5plugin.SZ3_ID, hdf5plugin.BLOSC2_ID])
@pytest.mark.parametrize("codec", ["lzf", "lz4", "zstd", "blosc", "bitshuffle-lz4"])
def test_a_damaged_number_does_not_send_chunks_to_a_plugin(codec, other):
    with h5py.File(image := io.BytesIO(), "w", libver="earliest") as f:
        (number,) = f.create_dataset("x", data=RAMP, **CODECS[codec]).filter_ids
    before, after = (b"\1\1" + bytes(6) + struct.pack("<H", each) for each in (number, other))
    with pytest.raises(h5fast.FormatError, match="/x: .*number and name disagree"):
        h5fast.read(image.getvalue().replace(before, after), "x")
