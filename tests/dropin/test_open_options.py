"""swmr, driver="core", rdcc_nbytes and detect_changes."""

import os
import pickle
import subprocess
import sys
import zipfile

import h5py
import hdf5plugin
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import h5fast
from support.isolation import bytes_read, open_descriptors, run_python

VALUES = np.arange(50_000, dtype="i4")
NUMBERS = ("plain", "packed", "general")


def write(path, **options):
    with h5py.File(path, "w", **options) as file:
        file["plain"] = VALUES
        file.create_dataset("packed", data=VALUES, chunks=(5000,), compression="gzip")
        file.create_dataset("general", data=VALUES, chunks=(5000,), **hdf5plugin.Blosc2())
        file["words"] = ["one", "two"]
        file["plain"].attrs["version"] = 3
    return path


def assert_whole(file):
    for name in NUMBERS:
        assert_array_equal(file[name], VALUES)
        assert_array_equal(file[name][[9000, 3]], [9000, 3])
    assert_array_equal(file["plain"].view(), VALUES)
    assert file["words"][...].tolist() == [b"one", b"two"]
    assert file["plain"].attrs["version"] == 3


def write_index(path):
    """A file beside `path` that leads to it in both ways."""
    layout = h5py.VirtualLayout(VALUES.shape, "i4")
    layout[:] = h5py.VirtualSource(path.name, "packed", VALUES.shape)
    with h5py.File(path.with_name("index.h5"), "w") as file:
        file["linked"] = h5py.ExternalLink(path.name, "plain")
        file.create_virtual_dataset("virtual", layout)
    return path.with_name("index.h5")


def copy_of(thing):
    return pickle.loads(pickle.dumps(thing))


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "x.h5")


class TestSwmr:
    @pytest.mark.parametrize("libver", ["earliest", "v110"])
    def test_a_finished_file_opens(self, tmp_path, libver):
        path = write(tmp_path / "x.h5", libver=libver)
        options = {"swmr": True, "libver": "latest"}
        with h5fast.File(path, **options) as ours, h5py.File(path, **options) as theirs:
            assert ours.swmr_mode is copy_of(ours).swmr_mode is theirs.swmr_mode is True
            ours["plain"].refresh()
            assert_whole(ours)
        assert h5fast.check(path, **options).ok

    @pytest.mark.parametrize("setting", ["TRUE", "FALSE"])
    def test_a_growing_file_is_refused(self, tmp_path, monkeypatch, setting):
        path = write(tmp_path / "x.h5", libver="v110")
        code = """if True:
            import sys, h5py
            with h5py.File(sys.argv[1], "a", libver="v110") as file:
                file.swmr_mode = True
                print(flush=True)
                sys.stdin.read()
        """
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        monkeypatch.setenv("HDF5_USE_FILE_LOCKING", setting)
        with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as writer:
            writer.stdout.readline()
            with pytest.raises(h5fast.FileChangedError, match=r"x\.h5.*swmr=True.*h5py") as caught:
                h5fast.File(path, swmr=True)
            assert isinstance(caught.value, h5fast.UnsupportedError)
        with h5fast.File(path, swmr=True) as file:
            assert_whole(file)


class TestCoreDriver:
    @pytest.mark.parametrize("mmap", [False, True])
    def test_the_file_is_needed_no_more(self, path, mmap, accelerate):
        before = open_descriptors()
        with h5fast.File(path, driver="core", mmap=mmap, accelerate=accelerate) as file:
            assert (file.driver, file.changed(), open_descriptors()) == ("core", False, before)
            path.write_bytes(b"")
            assert file.changed()
            assert_whole(file)
            assert h5fast.check(file).ok
            view = file["plain"].view()
        assert_array_equal(view, VALUES)

    def test_a_file_of_many_steps(self, tmp_path):
        values = np.arange(5_000_001, dtype="i4")
        with h5py.File(tmp_path / "x.h5", "w") as file:
            file["x"] = values
        assert_array_equal(h5fast.read(tmp_path / "x.h5", "x", driver="core"), values)

    @pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
    def test_an_archive(self, path, method):
        with zipfile.ZipFile(path.with_suffix(".keras"), "w", method) as archive:
            archive.writestr("config.json", "{}")
            archive.write(path, "model.weights.h5")
        with h5fast.File(path.with_suffix(".keras"), driver="core") as file:
            path.with_suffix(".keras").write_bytes(b"")
            assert_whole(file)

    def test_a_file_that_max_bytes_cannot_hold_stays_on_disk(self, path):
        with h5fast.File(path, driver="core", max_bytes=path.stat().st_size - 1) as file:
            assert (file.driver, file["plain"][7]) == ("sec2", 7)

    def test_it_keeps_its_path(self, path):
        index = write_index(path)
        with h5fast.File(index, driver="core") as file, h5fast.File(index) as on_disk:
            assert file == on_disk
            assert copy_of(file).driver == "core"
            assert_array_equal(file["linked"], VALUES)
            assert_array_equal(file["virtual"], VALUES)


class TestCacheOfItsOwn:
    CHUNK_BYTES = 400_000

    @pytest.fixture
    def noise(self, tmp_path):
        data = np.random.default_rng(0).integers(0, 256, (4, self.CHUNK_BYTES), "u1")
        with h5py.File(tmp_path / "noise.h5", "w") as file:
            file.create_dataset("x", data=data, chunks=(1, self.CHUNK_BYTES), compression="gzip")
        h5fast.set_cache_bytes(self.CHUNK_BYTES // 2)
        yield tmp_path / "noise.h5"
        h5fast.set_cache_bytes(64 << 20)

    def chunks_read(self, file, rows):
        dataset, before = file["x"], bytes_read()
        for row in rows:
            dataset[row, 0]
        return (bytes_read() - before) // self.CHUNK_BYTES

    @pytest.mark.parametrize("pickled", [False, True])
    def test_the_file_gets_that_much_and_others_get_none(self, noise, pickled):
        file = h5fast.File(noise, rdcc_nbytes=2.5 * self.CHUNK_BYTES)
        with copy_of(file) if pickled else file as large, h5fast.File(noise) as usual:
            assert self.chunks_read(large, [0, 1, 0, 1]) == 2
            assert self.chunks_read(usual, [0, 0, 0]) == 3
            assert self.chunks_read(large, [0, 1]) == 0
            assert self.chunks_read(large, [2, 0]) == 2

    def test_a_value_within_the_budget_shares_the_cache(self, noise):
        h5fast.set_cache_bytes(10 * self.CHUNK_BYTES)
        with h5fast.File(noise, rdcc_nbytes=1) as file:
            assert self.chunks_read(file, [0, 1, 0, 1]) == 2

    def test_records_which_libhdf5_caches(self, tmp_path):
        records = np.random.default_rng(0).integers(0, 256, 9 << 20, "u1").view("i4, i4")
        with h5py.File(tmp_path / "x.h5", "w") as file:
            file.create_dataset("x", data=records, chunks=records.shape, compression="lzf")
        with h5fast.File(tmp_path / "x.h5", rdcc_nbytes=1 << 24) as file:
            dataset = file["x"]
            dataset[0]
            before = bytes_read()
            assert dataset[5] == records[5]
            assert bytes_read() - before < 1 << 20

    def test_closing_frees_it_and_a_child_starts_empty(self, tmp_path):
        with h5py.File(tmp_path / "x.h5", "w") as file:
            ones = np.ones(80 << 20, "u1")
            file.create_dataset("x", data=ones, chunks=ones.shape, compression="lzf")
        code = """
            import os, sys, h5fast
            from support.isolation import resident_bytes
            file = h5fast.File(sys.argv[1], rdcc_nbytes=1 << 27, threads=1)
            dataset = file["x"]
            dataset[0]
            if not (child := os.fork()):
                right = dataset[1] == dataset[2] == 1
                file.close()
                os._exit(not right)
            held = resident_bytes()
            file.close()
            print(os.waitpid(child, 0)[1], held - resident_bytes() > 70 << 20)
        """
        assert run_python(code, tmp_path / "x.h5", PYTHONWARNINGS="ignore") == "0 True"


def touch(path):
    os.utime(path, (1, 1))


def append(path):
    with h5py.File(path, "a") as file:
        file["more"] = VALUES


class TestDetectChanges:
    @pytest.mark.parametrize("change", [touch, append])
    @pytest.mark.parametrize("mmap", [False, True])
    def test_off_it_reads_on_and_on_it_is_named(self, path, change, mmap):
        with (
            h5fast.File(path, mmap=mmap) as strict,
            h5fast.File(path, mmap=mmap, detect_changes=False) as lax,
        ):
            copies = copy_of(strict), copy_of(lax)
            for file in (strict, lax):
                file["plain"][0]
            change(path)
            for file in (strict, copies[0]):
                with pytest.raises(h5fast.FileChangedError, match="detect_changes=False"):
                    file["plain"][0]
            assert_whole(lax)
            touch(path)
            assert_whole(copies[1])
            assert lax.changed()

    @pytest.mark.parametrize("name", ["linked", "virtual"])
    def test_other_files_follow_the_option(self, path, name):
        index = write_index(path)
        strict, lax = h5fast.File(index)[name], h5fast.File(index, detect_changes=False)[name]
        assert strict[0] == lax[0] == 0
        touch(path)
        assert_array_equal(lax, VALUES)
        with pytest.raises(h5fast.FileChangedError, match="detect_changes=False"):
            strict[...]

    def test_a_virtual_source_may_still_not_be_replaced(self, path):
        dataset = h5fast.File(write_index(path), detect_changes=False)["virtual"]
        dataset[0]
        os.replace(write(path.with_name("new.h5"), userblock_size=512), path)
        with pytest.raises(h5fast.FileChangedError):
            dataset[...]

    def test_a_file_object_still_says_that_it_changed(self, path):
        with open(path, "rb") as stream, h5fast.File(stream, detect_changes=False) as file:
            assert not file.changed()
            touch(path)
            assert file.changed()
            assert_whole(file)

    @pytest.mark.parametrize("mmap", [False, True])
    def test_missing_bytes_are_still_an_error(self, path, mmap):
        with h5fast.File(path, mmap=mmap, detect_changes=False) as file:
            dataset = file["plain"]
            os.truncate(path, 5000)
            with pytest.raises(h5fast.FileChangedError):
                dataset[...]
