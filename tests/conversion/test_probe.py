"""What opening says about files that are not whole HDF5, and how it finds HDF5 inside others."""

import bz2
import fcntl
import gzip
import io
import lzma
import pickle
import struct
import tarfile
import zipfile

import h5py
import numpy as np
import pytest

import h5fast

VALUES = np.arange(1000, dtype="f4")
STORED, DEFLATED = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED


def hdf5(**options):
    image = io.BytesIO()
    with h5py.File(image, "w", **options) as f:
        f["x"] = VALUES
    return image.getvalue()


def archive(members, method=STORED, comment=b""):
    image = io.BytesIO()
    with zipfile.ZipFile(image, "w") as z:
        z.comment = comment
        for name, content in members.items():
            z.writestr(zipfile.ZipInfo(name), content, method)
    return image.getvalue()


def saved(save):
    image = io.BytesIO()
    save(image, VALUES)
    return image.getvalue()


def patched(image, at, replacement):
    return image[:at] + replacement + image[at + len(replacement) :]


HDF5 = hdf5()
KERAS = {"config.json": b"{}", "model.weights.h5": HDF5, "assets/other.h5": b""}

LOOK_ALIKES = {
    "empty file.*again": b"",
    "Git LFS pointer.*git lfs pull": b"version https://git-lfs.github.com/spec/v1\nsize 12\n",
    "git-annex pointer.*git annex get": b"/annex/objects/MD5E-s12--00.h5\n",
    "HTML page.*again": b"\xef\xbb\xbf\n<!DOCTYPE html><title>404</title>" + b" " * 3000,
    "XML document.*again": b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>',
    "JSON text": b'{"error": "Not found"}',
    "text file": b"404: Not Found",
    "gzip file.*gunzip": gzip.compress(HDF5),
    "bzip2 file.*bunzip2": bz2.compress(HDF5),
    "xz file.*unxz": lzma.compress(HDF5),
    "zstd file.*unzstd": b"\x28\xb5\x2f\xfd" + bytes(20),
    "7-Zip archive": b"7z\xbc\xaf\x27\x1c" + bytes(20),
    "tar archive.*tar xf": tarfile.TarInfo("folder").tobuf() + bytes(1024),
    "netCDF-3.*nccopy": b"CDF\x01" + bytes(28),
    "HDF4.*h4toh5": b"\x0e\x03\x13\x01" + bytes(28),
    "MAT-file.*loadmat": b"MATLAB 5.0 MAT-file, Platform: posix".ljust(128),
    r"\.npy file.*numpy\.load": saved(np.save),
    r"\.npz file.*numpy\.load": saved(np.savez),
    "safetensors file": struct.pack("<Q", 8) + b'{"a":{}}',
    "GGUF model": b"GGUF\x03" + bytes(20),
    "Parquet file": b"PAR1" + bytes(20),
    "pickle": pickle.dumps({}),
    "zeros.*again": bytes(5000),
    "line endings.*binary mode": HDF5.replace(b"\r\n", b"\n"),
    "decoded as text.*binary mode": HDF5.decode(errors="replace").encode(),
    "no HDF5 signature": bytes(range(1, 256)) * 9,
    "superblock is damaged": patched(HDF5, 13, b"\x07"),
    r"PyTorch checkpoint.*torch\.load": archive({"m/data.pkl": b"", "m/version": b"3"}),
    r"model\.weights\.npz": archive({"config.json": b"{}", "model.weights.npz": b""}),
    r"no HDF5 file.*model\.weights\.h5": archive({"a.txt": b"a", "b.txt": b"b"}),
    "zip archive with no HDF5": archive({}),
    "holds 2 HDF5 files.*unzip": archive({"a.h5": HDF5, "b.h5": HDF5}),
    "zip archive is truncated.*again": archive(KERAS)[:3000],
    "file in this zip archive is an HTML": archive({"model.weights.h5": b"<html>"}),
    "another zip archive": archive({"model.keras": archive(KERAS)}),
    f"has 3000 bytes and needs {len(HDF5)}": archive({"model.weights.h5": HDF5[:3000]}),
}


@pytest.fixture(params=["path", "mmap", "memory"])
def read(request, tmp_path, capfd):
    def read_image(image, **options):
        if request.param == "memory":
            return h5fast.read(image, "x", **options)
        (tmp_path / "model.bin").write_bytes(image)
        return h5fast.read(tmp_path / "model.bin", "x", mmap=request.param == "mmap", **options)

    yield read_image
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("words", LOOK_ALIKES, ids=range(len(LOOK_ALIKES)))
def test_a_look_alike_is_named(read, words):
    with pytest.raises(h5fast.FormatError, match=words):
        read(LOOK_ALIKES[words])


@pytest.mark.parametrize("libver", ["earliest", "v108", "v110"])
@pytest.mark.parametrize(("prepended", "user_block"), [(0, 0), (0, 2048), (512, 0), (512, 512)])
def test_every_byte_is_needed(read, libver, prepended, user_block):
    image = b"#" * prepended + hdf5(libver=(libver, "v110"), userblock_size=user_block)
    np.testing.assert_array_equal(read(image), VALUES)
    np.testing.assert_array_equal(read(image + b"trailer"), VALUES)
    message = f"truncated: it has {len(image) - 1} bytes and needs {len(image)};"
    with pytest.raises(h5fast.FormatError, match=message):
        read(image[:-1])


def test_a_cut_within_the_superblock(read):
    for size in range(1, 100):
        with pytest.raises(h5fast.FormatError, match=f"truncated: it has {size} bytes"):
            read(HDF5[:size])


@pytest.mark.parametrize("start", [b"MATLAB 7.3 MAT-file", b"<html>", b"PK\3\4", b"\x1f\x8b"])
def test_a_user_block_may_hold_anything(read, start):
    np.testing.assert_array_equal(read(patched(hdf5(userblock_size=512), 0, start)), VALUES)


def test_four_byte_addresses(read, tmp_path):
    plist = h5py.h5p.create(h5py.h5p.FILE_CREATE)
    plist.set_sizes(4, 4)
    with h5py.File(h5py.h5f.create(bytes(tmp_path / "narrow.h5"), fcpl=plist)) as f:
        f["x"] = VALUES
    image = (tmp_path / "narrow.h5").read_bytes()
    np.testing.assert_array_equal(read(image), VALUES)
    with pytest.raises(h5fast.FormatError, match=f"needs {len(image)};"):
        read(image[:-1])


def test_an_unknown_superblock_version(read):
    with pytest.raises(h5fast.UnsupportedError, match="version 9"):
        read(patched(HDF5, 8, b"\x09"))


def test_one_part_of_a_family(tmp_path):
    with h5py.File(tmp_path / "part%d.h5", "w", "family", libver="earliest", memb_size=4096) as f:
        f["x"] = VALUES
    with pytest.raises(h5fast.UnsupportedError, match="h5repart"):
        h5fast.File(tmp_path / "part0.h5")


def test_a_file_that_its_writer_never_closed(read, tmp_path):
    with h5py.File(tmp_path / "live.h5", "w", libver=("v110", "v110")) as f:
        f["x"] = VALUES
        f.flush()
        image = (tmp_path / "live.h5").read_bytes()
    with pytest.raises(h5fast.FileChangedError, match="h5clear"):
        read(image)
    np.testing.assert_array_equal(read(image, locking=False), VALUES)


def test_a_writers_lock_is_seen_and_the_callers_is_kept(tmp_path):
    path = tmp_path / "locked.h5"
    with h5py.File(tmp_path / "live.h5", "w", libver="earliest") as live:
        live["x"] = VALUES
        live.flush()
        path.write_bytes((tmp_path / "live.h5").read_bytes())  # with a writer's flag
    with path.open("rb") as ours, path.open("r+b") as writers:
        fcntl.flock(writers, fcntl.LOCK_EX)
        for source in (path, ours):
            with pytest.raises(h5fast.FileChangedError, match="locking=False"):
                h5fast.File(source)
        fcntl.flock(writers, fcntl.LOCK_UN)
        np.testing.assert_array_equal(h5fast.read(path, "x"), VALUES)

        fcntl.flock(ours, fcntl.LOCK_SH)
        np.testing.assert_array_equal(h5fast.read(ours, "x"), VALUES)
        with pytest.raises(BlockingIOError):
            fcntl.flock(writers, fcntl.LOCK_EX | fcntl.LOCK_NB)


@pytest.mark.parametrize("method", [STORED, DEFLATED])
@pytest.mark.parametrize("zip64", [False, True])
@pytest.mark.parametrize(
    "members",
    [
        KERAS,
        {"m/": b"", "m/README": b"", "m/DATA.HDF5": HDF5, "__MACOSX/m/._DATA.HDF5": b""},
        {"unlabelled": hdf5(userblock_size=512)},
        {"long/" * 100 + "x.h5": HDF5, "README": b""},
    ],
    ids=["keras", "folder", "only file", "long name"],
)
def test_hdf5_in_a_zip(read, monkeypatch, members, zip64, method):
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 30)
    image = archive(members, method, comment=b"PK\5\6 is only a comment here")
    assert (b"PK\6\6" in image) == zip64
    np.testing.assert_array_equal(read(image), VALUES)


def test_a_member_where_a_user_block_would_end_is_not_taken_for_one(read):
    image = archive({"a" * 479 + ".h5": HDF5, "b.h5": HDF5})
    assert image.index(HDF5) == 512
    with pytest.raises(h5fast.FormatError, match="holds 2 HDF5 files"):
        read(image)


def test_only_a_deflated_member_counts_toward_max_bytes(read):
    np.testing.assert_array_equal(read(archive(KERAS), max_bytes=5000), VALUES)
    with pytest.raises(h5fast.LimitError, match=r"max_bytes is 5000.*unzip"):
        read(archive(KERAS, DEFLATED), max_bytes=5000)


@pytest.mark.parametrize(
    ("method", "at", "replacement", "error", "words"),
    [
        (STORED, 0, b"XX", h5fast.FormatError, "directory is invalid"),
        (STORED, 8, b"\x01", h5fast.UnsupportedError, "encrypted"),
        (STORED, 10, b"\x0c", h5fast.UnsupportedError, "method 12"),
        (STORED, 20, b"\0\0\0\x7f", h5fast.FormatError, "past its own end"),
        (STORED, 24, b"\0\0\0\x7f", h5fast.FormatError, "two sizes"),
        (STORED, 42, b"\xff" * 4, h5fast.FormatError, "past its own end"),
        (DEFLATED, 16, bytes(4), h5fast.FormatError, "checksum"),
        (DEFLATED, 24, b"\0\0\0\x7f", h5fast.FormatError, "as large as it claims"),
        (DEFLATED, 24, struct.pack("<I", len(HDF5) + 1), h5fast.FormatError, "does not inflate"),
    ],
)
def test_a_bad_directory_entry(read, method, at, replacement, error, words):
    image = archive({"model.weights.h5": HDF5}, method)
    with pytest.raises(error, match=words):
        read(patched(image, image.rindex(b"PK\1\2") + at, replacement))
