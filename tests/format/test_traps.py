"""Corners of the format in which other readers have gone wrong, made by editing files' bytes.

test_structures.py has those that libhdf5 will write as they are.
"""

import io
import re
import struct

import h5py
import numpy as np
import pytest
from h5py import h5g, h5p
from numpy.testing import assert_array_equal

import h5fast
from format import specimens, structures
from support.everything import read_everything
from support.oracle import Pair

VALUES = np.arange(6, dtype="<i2").reshape(2, 3)
DATASPACE, DATATYPE, FILL_VALUE, LAYOUT, CONTINUATION = 1, 3, 5, 8, 16


def lookup3(data):
    """The format's checksum."""
    mask = 0xFFFFFFFF
    state = [0xDEADBEEF + len(data) & mask] * 3

    def rotated(value, bits):
        return (value << bits | value >> 32 - bits) & mask

    for start in range(0, len(data), 12):
        words = struct.unpack("<3I", bytes(data[start : start + 12]).ljust(12, b"\0"))
        state = [(old + word) & mask for old, word in zip(state, words, strict=True)]
        if start + 12 >= len(data):
            break
        for step, bits in enumerate((4, 6, 8, 16, 19, 4)):
            x, y, z = step % 3, (step + 1) % 3, (step + 2) % 3
            state[x] = (state[x] - state[z] & mask) ^ rotated(state[z], bits)
            state[z] = state[z] + state[y] & mask
    for step, bits in enumerate((14, 11, 25, 16, 4, 14, 24)):
        x, y = (step + 2) % 3, (step + 1) % 3
        state[x] = (state[x] ^ state[y]) - rotated(state[y], bits) & mask
    return state[2]


class OldFile:
    """A file in the format that has no checksums, with the one dataset "x"."""

    def __init__(self, **options):
        with h5py.File(image := io.BytesIO(), "w", libver="earliest") as f:
            self.header = h5py.h5o.get_info(f.create_dataset("x", data=VALUES, **options).id).addr
        self.bytes = bytearray(image.getvalue())

    def message(self, kind):
        """Where its body begins. Its type, size and flags lie 8, 6 and 4 bytes before."""
        at = self.header + 24
        while (envelope := struct.unpack_from("<HH", self.bytes, at - 8))[0] != kind:
            at += envelope[1] + 8
        return at

    def put(self, at, layout, *fields):
        struct.pack_into("<" + layout, self.bytes, at, *fields)

    def read(self):
        return h5fast.read(self.bytes, "x", trusted=False)


@pytest.mark.parametrize("version", [1, 2])
def test_the_oldest_layouts_store_no_size(version):
    file = OldFile()
    at = file.message(LAYOUT)
    (address,) = struct.unpack_from("<Q", file.bytes, at + 2)
    file.put(at - 8, "H", 0)
    spare = file.message(0) + 32  # the padding after the layout that was just struck out
    file.put(spare - 8, "H", LAYOUT)
    file.put(spare, "BBB5xQ3I", version, 3, 1, address, 2, 3, 2)
    assert_array_equal(file.read(), VALUES)
    assert_array_equal(h5py.File(io.BytesIO(file.bytes))["x"], VALUES)


@pytest.mark.parametrize(("flag", "binds_readers"), [(0, False), (8, False), (128, True)])
def test_an_unknown_message(flag, binds_readers):
    file = OldFile()
    at = file.message(0)
    file.put(at - 8, "H", 999)
    file.put(at - 4, "B", flag)
    if binds_readers:
        with pytest.raises(h5fast.UnsupportedError, match="/x: .*message"):
            file.read()
    else:
        assert_array_equal(file.read(), VALUES)


def test_a_header_added_later_overrides_the_stored_base():
    file = OldFile(chunks=(1, 2))
    file.bytes[:0] = bytes(2048)
    assert_array_equal(file.read(), VALUES)


def test_a_continuation_that_points_to_itself():
    file = OldFile()
    at = file.message(0)
    file.put(at - 8, "H", CONTINUATION)
    file.put(at, "QQ", at - 8, struct.unpack_from("<H", file.bytes, at - 6)[0] + 8)
    with pytest.raises(h5fast.FormatError, match="/x: .*header"):
        file.read()


def test_a_type_of_no_size():
    file = OldFile()
    file.put(file.message(DATATYPE) + 4, "I", 0)
    with pytest.raises(h5fast.FormatError, match="/x: .*datatype.*no size"):
        file.read()


def test_a_shape_whose_product_wraps_to_the_stored_size():
    file = OldFile()
    file.put(file.message(DATASPACE) + 8, "4Q", *[2**62 + 1, 12] * 2)  # 24 bytes, modulo 2**64
    file.put(file.message(LAYOUT) + 10, "Q", 24)
    with pytest.raises(h5fast.FormatError, match="/x: "):
        h5fast.read(file.bytes, "x", (0, 0), trusted=False)


def test_a_chunk_tree_that_is_its_own_child():
    file = OldFile(chunks=(1, 2))
    (tree,) = struct.unpack_from("<Q", file.bytes, file.message(LAYOUT) + 3)
    file.put(tree + 5, "B", 1)  # its level
    file.put(tree + 24 + 32, "Q", tree)
    with pytest.raises(h5fast.FormatError, match="/x: .*B-tree"):
        file.read()


def with_fixed_array_field(offset, layout, value):
    with h5py.File(image := io.BytesIO(), "w", libver="latest") as f:
        f.create_dataset("x", data=VALUES, chunks=(1, 2))
    image = bytearray(image.getvalue())
    start, end = image.index(b"FAHD"), image.index(b"FAHD") + 24
    assert struct.unpack_from("<I", image, end)[0] == lookup3(image[start:end])
    struct.pack_into(layout, image, start + offset, value)
    struct.pack_into("<I", image, end, lookup3(image[start:end]))
    return image


@pytest.mark.parametrize(
    "field", [(7, "B", 64), (7, "B", 255), (8, "<Q", 2)], ids=["page bits", "more", "cut short"]
)
def test_a_fixed_array_with_a_sound_checksum(field):
    with pytest.raises(h5fast.FormatError, match="/x: .*(array|index)"):
        h5fast.read(with_fixed_array_field(*field), "x", trusted=False)


@pytest.fixture(scope="module")
def new_images():
    return list(specimens.images(["latest"]))


def damage_found(image):
    errors = []

    def attempt(call):
        try:
            return call()
        except h5fast.Error as error:
            errors.append(error)

    if file := attempt(lambda: h5fast.File(image, trusted=False)):
        read_everything(file, attempt)
    return [str(error) for error in errors if isinstance(error, h5fast.FormatError)]


@pytest.mark.parametrize(
    "signature",
    [
        "OHDR",
        "OCHK",
        "FRHP",
        "FHDB",
        "FHIB",
        "BTHD",
        "BTIN",
        "BTLF",
        "FAHD",
        "FADB",
        "EAHD",
        "EAIB",
        "EASB",
        "EADB",
        "SMTB",
    ],
)
def test_every_checksum_is_verified(new_images, signature):
    """Some of a kind are never read, such as the index by creation order, so try each."""
    for image in new_images:
        assert damage_found(image) == []
        at = -1
        while (at := image.find(signature.encode(), at + 1)) >= 0:
            mutant = bytearray(image)
            mutant[at + 14] ^= 1
            if any("checksum" in error for error in damage_found(mutant)):
                return
    pytest.fail("no damage was found by its checksum")


def test_the_checksum_of_an_array_page():
    image = bytearray(specimens.image(specimens.long_arrays, "latest"))
    with h5py.File(io.BytesIO(image)) as f:
        address = f["paged"].id.get_chunk_info_by_coord((1090,)).byte_offset
    image[image.index(struct.pack("<Q", address), image.index(b"FADB"))] ^= 1
    with pytest.raises(h5fast.FormatError, match="/paged: .*checksum"):
        h5fast.read(image, "paged", trusted=False)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_two_byte_offsets_and_so_tiny_heap_objects(tmp_path, libver):
    """A link of a one-letter name is then so short that it lies in its own heap ID."""
    names = list("abcdefghijkl")
    with structures.create(tmp_path / "a.h5", libver, sizes=(2, 4)) as f:
        f["x"] = VALUES
        for name in names:
            f[name] = f["x"]
    with h5fast.File(tmp_path / "a.h5", trusted=False) as f:
        assert list(f) == [*names, "x"]
        assert_array_equal(f["k"], VALUES)


def test_a_filtered_heap_is_left_to_libhdf5(tmp_path):
    names = [f"name {number:02}" for number in range(20)]
    with h5py.File(tmp_path / "a.h5", "w", libver="latest") as f:
        creation = h5p.create(h5p.GROUP_CREATE)
        structures.call_libhdf5("H5Pset_deflate", creation, 6)
        group = h5py.Group(h5g.create(f.id, b"g", gcpl=creation))
        for name in names:
            group[name] = VALUES
    with h5fast.File(tmp_path / "a.h5") as f:
        assert list(f["g"]) == names and len(f["g"]) == 20 and "nothing" not in f["g"]
        assert_array_equal(f["g/name 07"], VALUES)
    with pytest.raises(h5fast.UnsupportedError, match="/g: .*compressed heap.*trusted"):
        h5fast.load(tmp_path / "a.h5", trusted=False)


def test_contiguous_storage_may_have_room_to_spare(accelerate):
    file = OldFile()
    file.put(file.message(LAYOUT) + 10, "Q", VALUES.nbytes + 4)
    file.bytes += bytes(4)
    assert_array_equal(h5fast.read(file.bytes, "x", accelerate=accelerate), VALUES)


def test_strings_copied_to_a_file_with_narrower_offsets(tmp_path, accelerate):
    """The copy keeps the original's size in its layout."""
    copy = structures.create(tmp_path / "1.h5", "earliest", sizes=(4, 8))
    with h5py.File(tmp_path / "0.h5", "w") as original, copy:
        original["x"] = ["one", "", "three"]
        original.copy("x", copy)
    with Pair(tmp_path / "1.h5", accelerate=accelerate) as pair:
        pair.agree("f['x'][:]")


@pytest.mark.parametrize("limits", [(2**32 - 1, 3), (None, None)])
@pytest.mark.parametrize("libver", ["earliest", "v110"])
def test_four_bytes_of_ones_are_a_greatest_length(tmp_path, accelerate, libver, limits):
    with structures.create(tmp_path / "a.h5", libver, sizes=(8, 4)) as f:
        f.create_dataset("x", data=VALUES, chunks=(1 << 18, 3), maxshape=limits, compression=1)
    with Pair(tmp_path / "a.h5", accelerate=accelerate) as pair:
        pair.agree("f['x'].maxshape, f['x'][:]")


def test_an_extensible_array_shows_that_four_bytes_of_ones_mean_unlimited(tmp_path):
    """libhdf5 cannot read this back."""
    with structures.create(tmp_path / "a.h5", "latest", sizes=(8, 4)) as f:
        f.create_dataset("x", data=VALUES, chunks=(1, 2), maxshape=(2, None))
    with h5fast.File(tmp_path / "a.h5") as f:
        assert f["x"].maxshape == (2, None)
        assert_array_equal(f["x"], VALUES)


@pytest.mark.parametrize("count", [2, 20], ids=["compact", "dense"])
def test_a_moved_link_loses_its_creation_order(tmp_path, accelerate, count):
    with h5py.File(tmp_path / "a.h5", "w", libver="latest") as f:
        ordered, plain = f.create_group("ordered", track_order=True), f.create_group("plain")
        for number in reversed(range(count)):
            ordered[f"{number:02}"] = plain[f"{number:02} own"] = number
            f.move(f"ordered/{number:02}", f"plain/{number:02}")
            ordered[f"stays {number}"] = number
    with Pair(tmp_path / "a.h5", accelerate=accelerate) as pair:
        pair.agree("list(f['plain']), list(f['ordered'])")


def test_filters_have_names_where_the_file_stores_none(tmp_path, accelerate):
    with h5py.File(tmp_path / "a.h5", "w", libver="v110") as f:
        f.create_dataset("x", data=VALUES, compression="gzip", shuffle=True, fletcher32=True)
        f.create_dataset("y", data=VALUES, compression="lzf", scaleoffset=0)
    with Pair(tmp_path / "a.h5", accelerate=accelerate) as pair:
        pair.agree("f['x'].filter_names, f['y'].filter_names")


def test_libhdf5_gives_no_size_for_chunks_that_have_no_index(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as f:
        f.create_dataset("x", (40,), "f4", chunks=(4,), compression=1, fillvalue=2)
    found = h5fast.read(tmp_path / "a.h5", "x", accelerate=False, max_bytes=1 << 16)
    assert_array_equal(found, np.full(40, 2))


def test_a_chunk_tree_is_checked_for_each_dataset_that_names_it():
    with h5py.File(image := io.BytesIO(), "w", libver="earliest") as f:
        for side in (2, 3):
            f.create_dataset(str(side), data=np.arange(6), chunks=(side,))
    image = bytearray(image.getvalue())
    first, second = (struct.pack("<Q", found.start()) for found in re.finditer(b"TREE\1", image))
    with h5fast.File(bytes(image.replace(b"\3\2\2" + second, b"\3\2\2" + first))) as f:
        assert_array_equal(f["2"], np.arange(6))
        with pytest.raises(h5fast.FormatError, match="/3: .*grid"):
            f["3"][:]


def test_a_region_larger_than_its_dataset_is_damage(accelerate):
    with h5py.File(image := io.BytesIO(), "w", libver="earliest") as f:
        x = f.create_dataset("x", data=np.arange(99))
        f.attrs["region"] = x.regionref[[3, 4, 50, 77, 78]]
    before, after = (struct.pack("<2I", 77, last) for last in (78, 1 << 27))
    f = h5fast.File(image.getvalue().replace(before, after), accelerate=accelerate)
    with f, pytest.raises(h5fast.FormatError, match="/x: a region has"):
        f["x"].regionref.selection(f.attrs["region"])
