"""A rewrite that keeps size and date is noticed, and what leaves the bytes alone is not."""

import os
import pickle
import shutil
import time

import h5py
import numpy as np
import pytest

import h5fast

COUNT = 100_000
DATE = 10**9


def write(path, version, background=0):
    """By default versions differ in one item, far from the start of any read."""
    values = np.full(COUNT, background, "i4")
    values[50_001] = version
    with h5py.File(path, "w") as file:
        file["x"] = values
    os.utime(path, (DATE, DATE))
    return path


def write_virtual(path, source, name="x"):
    layout = h5py.VirtualLayout((COUNT,), "i4")
    layout[:] = h5py.VirtualSource(source, name, (COUNT,))
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("x", layout)
    return path


def tick(folder):
    """Wait until the file system's clock has moved."""
    clock = folder / "clock"
    clock.touch()
    start = clock.stat().st_ctime_ns
    while clock.stat().st_ctime_ns == start:
        time.sleep(0.001)
        clock.touch()


def copy_over(path, background=0):
    tick(path.parent)
    shutil.copy2(write(path.with_name("next.h5"), 2, background), path)


def rename_over(path):
    tick(path.parent)
    write(path.with_name("next.h5"), 2).replace(path)


def remove_and_write(path):
    tick(path.parent)
    path.unlink()  # many file systems give the next file this one's inode
    write(path, 2)


def link_and_unlink(path):
    os.link(path, path.with_name("brief.h5"))
    path.with_name("brief.h5").unlink()


HARMLESS = {
    "chmod": lambda path: path.chmod(path.stat().st_mode ^ 0o004),
    "chmod to the same": lambda path: path.chmod(path.stat().st_mode),
    "chown to the same": lambda path: os.chown(path, os.getuid(), os.getgid()),
    "link": lambda path: os.link(path, path.with_name("link.h5")),
    "link and unlink": link_and_unlink,
    "rename away and back": lambda path: path.rename(path.with_name("away.h5")).rename(path),
}


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "model.h5", 1)


@pytest.fixture(params=["direct", "libhdf5", "mapped", "stream", "virtual", "linked", "pickled"])
def read(request, path):
    """Reads the version, by one of the ways that lead to the file."""
    way, holder = request.param, path.with_name("holder.h5")
    if way == "virtual":
        write_virtual(holder, path.name)
    elif way == "linked":
        with h5py.File(holder, "w") as file:
            file["x"] = h5py.ExternalLink(path.name, "x")
    with path.open("rb") as stream:
        source = {"stream": stream, "virtual": holder, "linked": holder}.get(way, path)
        with h5fast.File(source, accelerate=way != "libhdf5", mmap=way == "mapped") as file:
            dataset = file["x"]
            assert dataset[...].sum() == 1
            if way == "pickled":
                pickled = pickle.dumps(dataset)
                yield lambda: pickle.loads(pickled)[...].sum()
            else:
                yield lambda: dataset[...].sum()


def test_a_copy_that_keeps_size_and_date_raises(path, read):
    copy_over(path)
    with pytest.raises(h5fast.FileChangedError, match="model.h5"):
        read()


@pytest.mark.parametrize(
    ("reads_between", "events"),
    [
        (False, HARMLESS),
        (True, ("chmod", "link")),
        pytest.param(True, HARMLESS, marks=pytest.mark.linux),
    ],
    ids=["no reads", "reads", "reads that keep the access time"],
)
def test_harmless_events_in_a_row_disturb_nobody(path, read, reads_between, events, request):
    is_reopened = request.node.callspec.params["read"] in ("stream", "pickled")
    if reads_between and is_reopened and events is HARMLESS:
        events = "chmod", "link"  # such a read moves the access time, so each event needs a trace
    for name in events:
        tick(path.parent)
        HARMLESS[name](path)
        assert not reads_between or read() == 1
    assert read() == 1


@pytest.mark.parametrize("reads_between", [False, True])
@pytest.mark.parametrize("event", HARMLESS)
def test_a_harmless_event_does_not_hide_a_copy(path, event, reads_between):
    with h5fast.File(path) as file:
        assert file["x"][0] == 0
        tick(path.parent)
        HARMLESS[event](path)
        assert not reads_between or not file.changed()
        copy_over(path, background=2)
        assert file.changed()
        path.chmod(0o600)
        with pytest.raises(h5fast.FileChangedError):
            file["x"][0]


def test_a_copy_with_another_mode_shows_in_the_access_time(path):
    path.chmod(0o600)
    tick(path.parent)
    with h5fast.File(path) as file:
        copy_over(path)
        assert file.changed()


def test_an_open_file_follows_renames_and_an_unlink(path):
    with h5fast.File(path) as file:
        for name in "b.h5", "c.h5":
            tick(path.parent)
            path = path.rename(path.with_name(name))
            assert file["x"][50_001] == 1
            tick(path.parent)
            path.read_bytes()  # another reader moves the access time
        rename_over(path)
        assert file["x"][50_001] == 1


def test_a_rewrite_that_restores_both_times_shows_in_what_was_read(path):
    with h5fast.File(path) as file:
        assert file["x"][50_001] == 1
        before = path.stat()
        copy_over(path)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        with pytest.raises(h5fast.FileChangedError):
            file["x"][0]


@pytest.mark.parametrize("replace", [copy_over, rename_over, remove_and_write])
@pytest.mark.parametrize("depth", [0, 1, 2], ids=["plain", "virtual", "nested"])
def test_pickles_and_tokens_tell_versions_apart(path, replace, depth):
    top = path
    for level in range(depth):
        top = write_virtual(path.with_name(f"{level}.h5"), top.name)

    def token():
        with h5fast.File(top) as file:
            return file["x"].__dask_tokenize__()

    with h5fast.File(top) as file:
        pickled = pickle.dumps(file["x"])
    first = token()
    assert first == token() == pickle.loads(pickled).__dask_tokenize__()
    replace(path)
    assert token() != first
    with pytest.raises(h5fast.FileChangedError, match="model.h5"):
        pickle.loads(pickled)[0]


def test_a_virtual_dataset_that_lacks_a_source_or_is_its_own_has_a_token(path):
    for source in "absent.h5", "holder.h5":
        with h5fast.File(write_virtual(path.with_name("holder.h5"), source)) as file:
            assert file["x"].__dask_tokenize__() == file["x"].__dask_tokenize__()


def test_a_pickle_works_where_the_device_has_another_number(path):
    with h5fast.File(path) as file:
        pickled = pickle.dumps(file["x"])
    device, inode = path.stat().st_dev, path.stat().st_ino
    here, there = (np.array([number, inode], "u8").tobytes() for number in (device, device + 1))
    assert pickled.count(here) == 1
    assert pickle.loads(pickled.replace(here, there))[50_001] == 1


@pytest.mark.parametrize("driver", [None, "core"])
def test_changed_needs_no_descriptor(path, driver):
    file = h5fast.File(path, driver=driver)
    if driver is None:
        file.close()
    path.chmod(0o600)
    assert not file.changed()
    copy_over(path, background=2)
    assert file.changed()
