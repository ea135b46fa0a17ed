"""The HDF5 data layer's stream of rows."""

import itertools
import os
import tracemalloc

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import h5fast
from h5fast.layouts import caffe
from support.isolation import open_descriptors
from support.layouts import same, write

NAMES = ["data", "label"]


def write_rows(folder, counts, width=3, dtype="f4", **options):
    """Rows are numbered through all the files; that number is the label, and fills the row."""
    paths, start = [], 0
    for count in counts:
        label = np.arange(start, start + count)
        data = (label[:, None] + np.arange(width)).astype(dtype)
        paths.append(write(folder / f"{len(paths)}.h5", {"data": data, "label": label}, **options))
        start += count
    return paths


def labels_of(batches, count):
    """The labels of some batches, each checked against its row."""
    labels = []
    for batch in itertools.islice(batches, count):
        assert_array_equal(
            batch["data"], batch["label"][:, None] + np.arange(batch["data"].shape[1])
        )
        labels += batch["label"].astype(int).tolist()
    return labels


class TestUpstreamValues:
    @pytest.fixture
    def files(self, corpus):
        return [corpus / "caffe/sample_data.h5", corpus / "caffe/sample_data_2_gzip.h5"]

    @pytest.mark.parametrize("dtype", ["float32", "float64"])
    def test_read(self, files, dtype):
        batches = caffe.Batches(files, ["data", "label", "label2"], 5, dtype=dtype)
        for t in range(10):
            label = (1 + 5 * (t % 2) + np.arange(5)).reshape(5, 1).astype(dtype)
            data = (1200 * (t % 4) + np.arange(1200)).reshape(5, 8, 6, 5).astype(dtype)
            same(next(batches), {"data": data, "label": label, "label2": label + 1})

    @pytest.mark.parametrize("rank", range(8))
    def test_skip(self, files, rank):
        batch = next(caffe.Batches(files, NAMES, 5, rank=rank, world_size=8))
        assert batch["label"].ravel().tolist() == [1 + (rank + 8 * i) % 10 for i in range(5)]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    counts=st.lists(st.integers(1, 9), min_size=1, max_size=4),
    batch_size=st.integers(1, 25),
    world_size=st.integers(1, 4),
    shuffle=st.booleans(),
    width=st.sampled_from([2, 2100]),
    dtype=st.sampled_from(["u2", ">f4"]),
    compression=st.sampled_from([None, "gzip"]),
)
def test_ranks_deal_out_one_stream(
    tmp_path_factory, counts, batch_size, world_size, shuffle, width, dtype, compression
):
    paths = write_rows(
        tmp_path_factory.mktemp("rows"), counts, width, dtype, compression=compression
    )
    total, length = sum(counts), 3 * batch_size * world_size
    stream = labels_of(caffe.Batches(paths, NAMES, length, shuffle=shuffle), 1)
    if not shuffle:
        assert stream == [k % total for k in range(length)]
    for start in range(0, length - total + 1, total):
        assert sorted(stream[start : start + total]) == list(range(total))
    for rank in range(world_size):
        share = caffe.Batches(
            paths, NAMES, batch_size, shuffle=shuffle, rank=rank, world_size=world_size
        )
        assert labels_of(share, 3) == stream[rank::world_size]


def test_shuffled_shares_are_disjoint(tmp_path):
    paths = write_rows(tmp_path, [17, 30, 13])
    ranks = [
        caffe.Batches(paths, NAMES, 5, shuffle=True, seed=3, rank=rank, world_size=4)
        for rank in range(4)
    ]
    for _ in range(2):
        assert sorted(row for batches in ranks for row in labels_of(batches, 3)) == list(range(60))


def test_shuffling_permutes_files_and_rows_on_each_pass(tmp_path):
    paths = write_rows(tmp_path, [10] * 6)
    passes = np.reshape(labels_of(caffe.Batches(paths, NAMES, 60, shuffle=True), 2), (2, 6, 10))
    files, rows = np.divmod(passes, 10)
    assert (files == files[:, :, :1]).all(), "files never interleave"
    assert (files[0] != files[1]).any()
    assert len({tuple(order) for order in rows.reshape(12, 10)}) == 12
    other_seed = labels_of(caffe.Batches(paths, NAMES, 60, shuffle=True, seed=1), 1)
    assert other_seed != passes[0].ravel().tolist()


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_file_need_not_fit_in_memory(tmp_path, shuffle, compression):
    paths = write_rows(tmp_path, [8000], 256, compression=compression)  # 8 MB
    arguments = {"shuffle": shuffle, "rank": 1, "world_size": 2}
    expected = labels_of(caffe.Batches(paths, NAMES, 90, **arguments), 50)
    tracemalloc.start()
    try:
        batches = caffe.Batches(paths, NAMES, 90, max_bytes=4 << 20, **arguments)
        assert labels_of(batches, 50) == expected
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


def test_batches_are_the_callers_to_change(tmp_path):
    batches = caffe.Batches(write_rows(tmp_path, [4]), NAMES, 4)
    first = next(batches)
    first["data"][:] = -1
    assert labels_of(batches, 1) == [0, 1, 2, 3]
    assert (first["data"] == -1).all()


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("width", [3, 2100])
def test_next_into_takes_any_type_and_strides(tmp_path, shuffle, width):
    paths = write_rows(tmp_path, [5, 6], width)
    batches, twin = (caffe.Batches(paths, NAMES, 4, shuffle=shuffle) for _ in range(2))
    buffers = {"data": np.zeros((width, 4), "f8").T, "label": np.zeros(4, "i8")}
    for _ in range(3):
        assert batches.next_into(buffers) is buffers
        expected = next(twin)
        assert_array_equal(buffers["data"], expected["data"])
        assert_array_equal(buffers["label"], expected["label"])
        same(next(batches), next(twin))


@pytest.mark.parametrize("options", [{}, {"accelerate": False}, {"mmap": True}])
@pytest.mark.parametrize("max_bytes", [None, 400_000])
@pytest.mark.parametrize("stored", [">i2", "<f2", ">f8", "u8"])
@pytest.mark.parametrize("storage", [{}, {"compression": "gzip", "chunks": (7, 2, 9)}])
def test_rows_that_were_read_ahead_convert_like_any_others(
    tmp_path, storage, stored, max_bytes, options
):
    """With max_bytes they are held a window at a time. Each batch has a type of its own."""
    values = np.random.default_rng(0).integers(0, 1000, (900, 3, 20)).astype(stored)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("data", data=values, **storage)
        file.create_dataset("unwritten", (900, 2), stored, fillvalue=5)
        file["label"] = np.arange(900)
    names = [*NAMES, "unwritten"]
    batches = caffe.Batches(
        [tmp_path / "x.h5"],
        names,
        250,
        shuffle=True,
        casting="unsafe",
        max_bytes=max_bytes,
        **options,
    )
    seen = []
    for dtype in ["f4", ">f8", "u1", "f2"] * 2:
        buffers = {
            "data": np.zeros((250, 3, 40), dtype)[::-1, :, ::2],
            "label": np.zeros(250, "i8"),
            "unwritten": np.zeros((250, 2), dtype),
        }
        batches.next_into(buffers)
        expected = values[buffers["label"]].clip(0, 255 if dtype == "u1" else None)
        assert_array_equal(buffers["data"], expected.astype(dtype))
        assert (buffers["unwritten"] == 5).all()
        seen += buffers["label"].tolist()
    assert sorted(seen[:900]) == sorted(seen[900:1800]) == list(range(900))


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_batches_large_enough_for_all_threads(tmp_path, compression):
    paths = write_rows(tmp_path, [700, 450], 2048, compression=compression)
    one, many = (caffe.Batches(paths, NAMES, 230, shuffle=True, threads=n) for n in (1, 4))
    labels = labels_of(many, 5)
    assert labels == labels_of(one, 5)
    assert sorted(labels) == list(range(1150))


def test_a_file_that_is_rewritten_in_mid_stream(tmp_path):
    (path,) = write_rows(tmp_path, [9], 2100)
    batches = caffe.Batches([path], NAMES, 2)
    assert labels_of(batches, 2) == [0, 1, 2, 3]
    os.truncate(path, 4096)
    with pytest.raises(h5fast.FileChangedError, match="0.h5"):
        next(batches)


def test_values_saturate_on_request(tmp_path):
    path = write(tmp_path / "x.h5", {"x": np.array([300, -5, 7], "i2")})
    assert next(caffe.Batches([path], "x", 3, dtype="u1", casting="unsafe"))["x"].tolist() == [
        255,
        0,
        7,
    ]


@pytest.mark.parametrize("taken", [0, 1])
@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"data": np.zeros((3, 2), "f4")}, h5fast.ShapeError, r"\(2, 3\).*\(3, 2\)"),
        ({"data": np.zeros((3, 3), "f4")}, h5fast.ShapeError, r"\(2, 3\).*\(3, 3\)"),
        ({"data": np.zeros((2, 2), "f4")}, h5fast.ShapeError, r"\(2, 3\).*\(2, 2\)"),
        ({"label": np.zeros((2, 1), "f4")}, h5fast.ShapeError, r"\(2,\).*\(2, 1\)"),
        ({"label": np.frombuffer(bytes(8), "f4")}, h5fast.Error, "read-only"),
        ({"label": np.zeros(2, "S4")}, h5fast.DTypeError, "S4"),
        ({"label": None}, KeyError, "label"),
        ({"label": None, "labels": np.zeros(2, "f4")}, KeyError, "labels"),
        ({"more": np.zeros(2, "f4")}, KeyError, "more"),
    ],
)
def test_bad_buffers_consume_no_rows(tmp_path, change, error, message, taken):
    batches = caffe.Batches(write_rows(tmp_path, [9]), NAMES, 2)
    labels_of(batches, taken)
    good = {"data": np.zeros((2, 3), "f4"), "label": np.zeros(2, "f4")}
    with pytest.raises(error, match=message):
        batches.next_into({name: out for name, out in (good | change).items() if out is not None})
    assert not good["data"].any()
    assert labels_of(batches, 1) == [2 * taken, 2 * taken + 1]


@pytest.mark.parametrize(
    ("contents", "error", "message"),
    [
        ({"data": np.zeros((2, 4)), "label": [0, 0]}, h5fast.ShapeError, r"\(2, 4\).*\(3, 3\)"),
        ({"data": np.zeros((2, 3, 1)), "label": [0, 0]}, h5fast.ShapeError, r"\(2, 3, 1\)"),
        ({"data": np.zeros((0, 3)), "label": []}, h5fast.ShapeError, r"\(0, 3\)"),
        ({"data": np.zeros((2, 3)), "label": [0]}, h5fast.ShapeError, r"\(1,\).*\(2, 3\)"),
        ({"data": np.zeros((1, 3)), "label": 0}, h5fast.ShapeError, "at least one row"),
        ({"data": np.zeros((1, 3)), "label": [b"cat"]}, h5fast.DTypeError, "string"),
        ({"data": np.zeros((1, 3))}, h5fast.NotFoundError, "'label'.*found 'data'"),
    ],
)
def test_a_bad_later_file_raises_and_skips_nothing(tmp_path, contents, error, message):
    paths = write_rows(tmp_path, [3, 3])
    write(paths[1], contents)
    batches = caffe.Batches(paths, NAMES, 2)
    assert labels_of(batches, 1) == [0, 1]
    for _ in range(2):
        with pytest.raises(error, match=f"1.h5.*{message}"):
            next(batches)
    write(paths[1], {"data": [[3, 4, 5]], "label": [3]})
    assert labels_of(batches, 1) == [2, 3]


def test_a_damaged_file_does_not_spoil_rows_that_were_read_ahead(tmp_path):
    """The batch that fails begins in the first file, whose rows the second has overwritten."""
    paths = write_rows(tmp_path, [250, 250], compression="gzip")
    sound = paths[1].read_bytes()
    with h5py.File(paths[1]) as file:
        chunk = file["label"].id.get_chunk_info(0)
    paths[1].write_bytes(sound[: chunk.byte_offset] + b"\0\0" + sound[chunk.byte_offset + 2 :])
    batches = caffe.Batches(paths, NAMES, 60)
    assert labels_of(batches, 4) == list(range(240))
    with pytest.raises(h5fast.FormatError, match="1.h5"):
        next(batches)
    paths[1].write_bytes(sound)
    assert labels_of(batches, 2) == list(range(240, 360))


def test_one_file_is_open_at_a_time(tmp_path):
    paths = write_rows(tmp_path, [1] * 20)
    before = open_descriptors()
    with caffe.Batches(paths, NAMES, 50) as batches:
        next(batches)
        assert open_descriptors() <= before + 1
    assert open_descriptors() <= before
    with pytest.raises(ValueError, match="closed"):
        next(batches)


def test_a_batch_too_large_to_allocate(tmp_path):
    with h5py.File(tmp_path / "wide.h5", "w") as file:
        file.create_dataset("data", (2, 1 << 40), "f4", chunks=(1, 1024))
    with pytest.raises(h5fast.LimitError, match="wide.h5"):
        caffe.Batches([tmp_path / "wide.h5"], "data", 64)


def test_rows_that_are_read_ahead_count_in_their_stored_type(tmp_path):
    paths = write_rows(tmp_path, [1000], 100, "f8", compression="gzip")
    batches = caffe.Batches(paths, "data", 1000, dtype="u1", max_bytes=500_000)
    with pytest.raises(h5fast.LimitError, match="800000"):
        next(batches)


@pytest.mark.parametrize("dtype", ["bfloat16", ">f4"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_rows_of_no_elements_in_unusual_types(tmp_path, dtype, shuffle):
    batches = caffe.Batches(write_rows(tmp_path, [4], 0), NAMES, 2, dtype=dtype, shuffle=shuffle)
    first, second = next(batches), next(batches)
    assert first["data"].shape == second["data"].shape == (2, 0)
    assert sorted([*first["label"], *second["label"]]) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "change",
    [{"files": []}, {"names": []}, {"batch_size": 0}, {"rank": 1}, {"world_size": 0}, {"seed": -1}],
)
def test_bad_arguments(tmp_path, change):
    arguments = {"files": write_rows(tmp_path, [2]), "names": NAMES, "batch_size": 1}
    with pytest.raises(ValueError, match=next(iter(change))):
        caffe.Batches(**arguments | change)


def test_a_cold_file_gives_the_same_shuffled_stream(tmp_path):
    """Such a file is read in order, and shuffled in memory."""
    paths = write_rows(tmp_path, [300], width=2048)
    warm = labels_of(caffe.Batches(paths, NAMES, 50, shuffle=True), 8)
    with open(paths[0], "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    assert labels_of(caffe.Batches(paths, NAMES, 50, shuffle=True), 8) == warm
