"""Which member of a zip archive is read, and when its checksum is verified."""

import io
import zipfile

import h5py
import numpy as np
import pytest

import h5fast


def image_of(value):
    with h5py.File(image := io.BytesIO(), "w") as file:
        file["w"] = np.full(4, value, "f4")
    return image.getvalue()


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize(
    "names",
    [
        ["model.weights.h5", "model.weights.h5"],
        ["a.h5", "model.weights.h5", "a.h5", "model.weights.h5", "b.h5"],
        ["notes.txt", "data.h5", "notes.txt", "data.h5", "notes.txt"],
        ["data", "data"],
    ],
    ids=" ".join,
)
def test_the_last_member_of_a_name_is_read(tmp_path, method, names):
    with zipfile.ZipFile(tmp_path / "m.zip", "w", method) as archive:
        for number, name in enumerate(names):
            archive.writestr(name, image_of(number))
        expected = h5fast.read(archive.read(names[1]), "w")
    np.testing.assert_array_equal(h5fast.read(tmp_path / "m.zip", "w"), expected)


def linking_to(path):
    with h5py.File(path.with_name("index.h5"), "w") as file:
        file["w"] = h5py.ExternalLink(path.name, "w")
    return path.with_name("index.h5")


SOURCES = {
    "path": lambda path: path,
    "bytes": lambda path: path.read_bytes(),
    "open file": h5fast.File,
    "open image": lambda path: h5fast.File(path.read_bytes()),
    "core driver": lambda path: h5fast.File(path, driver="core"),
    "link": linking_to,
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_check_verifies_a_stored_member(tmp_path, source):
    path = tmp_path / "m.keras"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("config.json", "{}")
        archive.writestr("model.weights.h5", image_of(1.25))
    assert h5fast.check(source(path)).problems == []
    values = np.full(4, 1.25, "f4").tobytes()
    path.write_bytes(path.read_bytes().replace(values, b"\1" + values[1:]))
    (problem,) = h5fast.check(source(path)).problems
    assert "checksum" in problem


@pytest.fixture(scope="module")
def archive_of_many_sizes():
    """Some megabytes, so that the checksum is joined from many reads and the gaps between them."""
    rng = np.random.default_rng(0)
    arrays = {f"w{i}": rng.random(int(1.5**i), "f4") for i in range(36)}
    with h5py.File(image := io.BytesIO(), "w") as file:
        for number, (name, values) in enumerate(arrays.items()):
            file.create_dataset(name, data=values, chunks=True if number % 3 == 1 else None)
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("model.weights.h5", image.getvalue())
    return arrays, packed.getvalue()


def one_by_one(path):
    with h5fast.File(path) as file:
        return {name: file[name][:] for name in sorted(file, key=lambda name: file[name].size)}


WHOLE_LOADS = {
    "load": h5fast.load,
    "converted": lambda path: h5fast.load(path, dtype="f8"),
    "mapped": lambda path: h5fast.load(path, mmap=True),
    "bytes": lambda path: h5fast.load(path.read_bytes()),
    "core driver": lambda path: h5fast.load(path, driver="core"),
    "file object": lambda path: h5fast.load(
        io.BufferedReader(io.BytesIO(path.read_bytes())), lazy=True
    ),
    "libhdf5": lambda path: h5fast.load(path, accelerate=False),
    "one by one": one_by_one,
}


@pytest.mark.parametrize("load", WHOLE_LOADS.values(), ids=WHOLE_LOADS)
def test_a_whole_load_verifies_a_stored_member(tmp_path, archive_of_many_sizes, load):
    arrays, packed = archive_of_many_sizes
    (path := tmp_path / "m.keras").write_bytes(packed)
    loaded = load(path)
    for name, values in arrays.items():
        np.testing.assert_array_equal(loaded[name], values)
    for name in "w5", "w35":
        damaged = bytearray(packed)
        damaged[packed.index(arrays[name][2:4].tobytes())] ^= 0x10
        (path := tmp_path / f"{name}.keras").write_bytes(damaged)
        with pytest.raises(h5fast.FormatError, match="checksum"):
            load(path)


def test_a_small_part_of_a_member_is_read_without_the_rest(tmp_path, archive_of_many_sizes):
    arrays, packed = archive_of_many_sizes
    (path := tmp_path / "m.keras").write_bytes(
        packed.replace(arrays["w35"][:2].tobytes(), bytes(8))
    )
    with h5fast.File(path) as file:
        np.testing.assert_array_equal(file["w20"], arrays["w20"])
        with pytest.raises(h5fast.FormatError, match="m.keras.*checksum"):
            h5fast.load(file)
        with pytest.raises(h5fast.FormatError, match="checksum"):
            file["w20"][0]
