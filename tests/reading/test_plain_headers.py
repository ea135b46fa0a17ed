"""The shortcut past H5Dopen agrees with libhdf5, or declines."""

import io

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import h5fast

TYPES = [np.dtype(code).newbyteorder(order) for code in "efdbhiqBHIQ" for order in "<>"]


def image_of(data, **options):
    """A file's bytes, and where in them the header of `data` begins."""
    with h5py.File(image := io.BytesIO(), "w", **options) as file:
        address = h5py.h5o.get_info(file.create_dataset("x", data=data).id).addr
    return bytearray(image.getvalue()), address + options.get("userblock_size", 0)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(), (5,), (2, 1, 3)])
def test_every_type_takes_it(dtype, shape):
    data = np.arange(-2, np.prod(shape) - 2).astype("i8").astype(dtype).reshape(shape)
    image, header = image_of(data, userblock_size=512)
    # Only libhdf5 looks inside the fill value's message, so spoiling it shows who read the header.
    image[image.index(b"\x05\x00\x08\x00", header) + 8] = 99
    with h5fast.File(image) as file:
        assert_array_equal(file["x"][...], data, strict=True)
    with pytest.raises(h5fast.FormatError):
        h5fast.read(image, "x", accelerate=False)


def test_narrow_addresses_decline_it(tmp_path):
    creation = h5py.h5p.create(h5py.h5p.FILE_CREATE)
    creation.set_sizes(4, 4)
    with h5py.File(h5py.h5f.create(bytes(tmp_path / "x.h5"), fcpl=creation)) as file:
        file["x"] = np.eye(3)
    assert_array_equal(h5fast.read(tmp_path / "x.h5", "x"), np.eye(3))


def outcome(image, accelerate):
    try:
        data = h5fast.read(image, "x", accelerate=accelerate, max_bytes=1 << 20)
    except h5fast.Error:
        return None
    return data.dtype, data.shape, data.tobytes()


@pytest.mark.parametrize("dtype", ["<f4", ">i2"])
def test_no_flipped_bit_gives_data_that_libhdf5_would_not(dtype):
    image, header = image_of(np.arange(6, dtype=dtype).reshape(2, 3))
    original = outcome(image, False)
    changed = 0
    for bit in range(8 * 144):
        image[header + bit // 8] ^= 1 << bit % 8
        fast = outcome(image, True)
        if fast not in (None, original):
            assert fast == outcome(image, False), f"bit {bit}"
            changed += 1
        image[header + bit // 8] ^= 1 << bit % 8
    assert changed
