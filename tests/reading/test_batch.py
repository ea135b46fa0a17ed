import numpy as np
import pytest
from numpy.testing import assert_array_equal

import h5fast
from support.stored import write


@pytest.fixture
def clips(tmp_path):
    with (
        h5fast.File(write(tmp_path / "a.h5", x=np.int16([1, 2, 3]), y=np.int16([4, 5]))) as a,
        h5fast.File(write(tmp_path / "b.h5", x=np.float32([6, 7, 8]), s=[b"p", b"q"])) as b,
    ):
        yield a["x"], a["y"], b["x"], b["s"]


def test_items_from_several_files(clips):
    long, short, other, _ = clips
    batch = h5fast.read_batch([(long, np.s_[1:]), short, (other, [2, 0])], dtype="f8")
    assert_array_equal(batch, [[2.0, 3], [4, 5], [8, 6]], strict=True)


def test_single_elements_and_strings(clips):
    assert h5fast.read_batch((clip, -1) for clip in clips[:2]).tolist() == [3, 5]
    assert h5fast.read_batch([(clips[3], 1), (clips[3], 0)]).tolist() == [b"q", b"p"]


@pytest.mark.parametrize(
    ("room", "width"),
    [
        ({}, 3),
        ({"shape": (None,)}, 3),
        ({"shape": (4,)}, 4),
        ({"out": np.empty((5, 2), "f4").T}, 5),
    ],
)
def test_padding_is_not_scaled(clips, room, width):
    lengths = np.zeros(2, "i8")
    batch = h5fast.read_batch(clips[:2], pad=-1, scale=2, lengths=lengths, **room)
    assert batch.tolist() == [[2, 4, 6, -1, -1][:width], [8, 10, -1, -1, -1][:width]]
    assert lengths.tolist() == [3, 2]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({}, h5fast.ShapeError, r"/y: .*\(2,\).*\(3,\).*pad"),
        ({"pad": 0, "shape": (2,)}, h5fast.ShapeError, r"/x: .*\(3,\).*\(2,\)"),
        ({"pad": 0, "out": np.zeros((3, 3), "i2")}, h5fast.ShapeError, r"\(2, 3\).*\(3, 3\)"),
        ({"pad": 0.5, "out": np.zeros((2, 3), "i2")}, h5fast.DTypeError, "pad=0.5"),
        ({"pad": 1 << 20}, h5fast.DTypeError, "int16"),
        ({"pad": 0, "lengths": np.zeros(2, "i4")}, h5fast.DTypeError, "int64"),
        ({"pad": 0, "lengths": np.zeros(3, "i8")}, h5fast.ShapeError, "lengths"),
    ],
)
def test_refused(clips, arguments, error, words):
    with pytest.raises(error, match=words):
        h5fast.read_batch(clips[:2], **arguments)
    assert not np.any(arguments.get("out"))


def test_mixed_types_need_a_dtype(clips):
    with pytest.raises(h5fast.DTypeError, match=r"b\.h5: /x: .*float32.*int16"):
        h5fast.read_batch([clips[0], clips[2]])


def test_no_items():
    assert h5fast.read_batch([], shape=(3,), dtype="f4").shape == (0, 3)
    with pytest.raises(ValueError, match="no items"):
        h5fast.read_batch([])
