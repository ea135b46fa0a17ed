"""The `external` option, on every route by which one file can name another."""

import os
import zipfile

import h5py
import numpy as np
import pytest

import h5fast
from support.isolation import run_python

VALUES = np.arange(6)


def write(path, **members):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "a") as file:
        for name, member in members.items():
            if isinstance(member, h5py.VirtualLayout):
                file.create_virtual_dataset(name, member)
            else:
                file[name] = member
    return path


def mapped(file, name="g/x"):
    layout = h5py.VirtualLayout((6,), "i8")
    layout[:] = h5py.VirtualSource(str(file), name, (6,))
    return layout


def through_a_neighbour(folder, member, onward):
    write(folder / "neighbour.h5", y=member)
    return {"x": onward("neighbour.h5", "y")}


# Each gives the members of a file in `folder` whose "x" is the dataset g/x of the file `to`.
ROUTES = {
    "link": lambda folder, to: {"x": h5py.ExternalLink(to, "g/x")},
    "mid-path link": lambda folder, to: {
        "g": h5py.ExternalLink(to, "g"),
        "x": h5py.SoftLink("g/x"),
    },
    "link to link": lambda folder, to: through_a_neighbour(
        folder, h5py.ExternalLink(to, "g/x"), h5py.ExternalLink
    ),
    "link to virtual": lambda folder, to: through_a_neighbour(
        folder, mapped(to), h5py.ExternalLink
    ),
    "virtual": lambda folder, to: {"x": mapped(to)},
    "virtual of virtual": lambda folder, to: through_a_neighbour(folder, mapped(to), mapped),
    "virtual of link": lambda folder, to: through_a_neighbour(
        folder, h5py.ExternalLink(to, "g/x"), mapped
    ),
    "virtual of own link": lambda folder, to: {"g": h5py.ExternalLink(to, "g"), "x": mapped(".")},
}


@pytest.fixture
def folder(tmp_path):
    """The model's folder. The secret's has a name that begins the same."""
    write(tmp_path / "model-private" / "secret.h5", **{"g/x": VALUES})
    (tmp_path / "model").mkdir()
    os.symlink("../model-private/secret.h5", tmp_path / "model" / "alias.h5")
    os.symlink("../model-private", tmp_path / "model" / "door")
    return tmp_path / "model"


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    "target", ["../model-private/secret.h5", "{}", "alias.h5", "door/secret.h5"]
)
def test_a_file_outside_the_folder_is_never_opened(folder, watch_opens, route, target):
    secret = folder.parent / "model-private" / "secret.h5"
    path = write(folder / "f.h5", **ROUTES[route](folder, target.format(secret)))
    was_opened = watch_opens(secret)
    for policy in ("nearby", "none"):
        with h5fast.File(path, external=policy) as file:
            for read in (lambda: file["x"][...], lambda: file["x"].astype("f4")[1]):
                with pytest.raises(h5fast.ExternalDataError, match=f'external="{policy}"'):
                    read()
            h5fast.tree(file)
    assert not was_opened()
    np.testing.assert_array_equal(h5fast.read(path, "x", external="any"), VALUES)
    assert was_opened()


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("target", ["part.h5", "below/part.h5", "{}/part.h5", "/moved/part.h5"])
def test_a_file_nearby_is_read_unless_that_is_forbidden(folder, watch_opens, route, target):
    part = write(folder / ("below" if "below" in target else "") / "part.h5", **{"g/x": VALUES})
    path = write(folder / "f.h5", **ROUTES[route](folder, target.format(folder)))
    with zipfile.ZipFile(folder / "f.keras", "w") as archive:
        archive.write(path, "model.weights.h5")
    was_opened = watch_opens(part)
    for source, options in [
        (path, {"external": "none"}),
        (path.read_bytes(), {}),
        (folder / "f.keras", {}),
    ]:
        with pytest.raises(h5fast.ExternalDataError):
            h5fast.read(source, "x", **options)
    assert not was_opened()
    np.testing.assert_array_equal(h5fast.read(path, "x"), VALUES)


@pytest.mark.parametrize("route", ["link", "virtual", "virtual of virtual"])
def test_a_symlink_to_the_file_finds_the_neighbours_of_the_real_one(folder, route):
    write(folder / "part.h5", **{"g/x": VALUES})
    os.symlink(write(folder / "f.h5", **ROUTES[route](folder, "part.h5")), folder.parent / "l.h5")
    np.testing.assert_array_equal(h5fast.read(folder.parent / "l.h5", "x"), VALUES)


def test_a_file_below_may_point_back_up_as_far_as_the_first(folder):
    write(folder / "part.h5", x=VALUES)
    write(folder / "below" / "f.h5", x=h5py.ExternalLink("../part.h5", "x"))
    path = write(folder / "f.h5", x=h5py.ExternalLink("below/f.h5", "x"))
    np.testing.assert_array_equal(h5fast.read(path, "x"), VALUES)
    with pytest.raises(h5fast.ExternalDataError):
        h5fast.read(folder / "below" / "f.h5", "x")


@pytest.mark.parametrize(
    ("route", "variable"),
    [("link", "HDF5_EXT_PREFIX"), ("virtual", "HDF5_VDS_PREFIX"), ("link", ""), ("virtual", "")],
)
def test_only_any_searches_prefixes_and_the_working_directory(
    folder, watch_opens, monkeypatch, route, variable
):
    private = folder.parent / "model-private"
    path = write(folder / "f.h5", **ROUTES[route](folder, "secret.h5"))
    if variable:
        monkeypatch.setenv(variable, f"{folder}/absent:{private}")
    else:
        monkeypatch.chdir(private)
    was_opened = watch_opens(private / "secret.h5")
    with pytest.raises(h5fast.Error, match="secret.h5.*missing"):
        h5fast.read(path, "x")
    assert not was_opened()
    np.testing.assert_array_equal(h5fast.read(path, "x", external="any"), VALUES)


def test_a_refusal_does_not_tell_whether_the_file_exists(folder):
    messages = set()
    for name in ("secret.h5", "absent.h5"):
        (folder / "f.h5").unlink(missing_ok=True)
        path = write(folder / "f.h5", x=h5py.ExternalLink(f"door/{name}", "g/x"))
        with pytest.raises(h5fast.ExternalDataError) as caught:
            h5fast.read(path, "x")
        messages.add(str(caught.value).replace(name, ""))
    assert len(messages) == 1


@pytest.mark.parametrize("route", ["link", "virtual"])
def test_a_pipe_is_not_waited_for(folder, route):
    os.mkfifo(folder / "pipe")
    with pytest.raises(h5fast.Error, match="pipe"):
        h5fast.read(write(folder / "f.h5", **ROUTES[route](folder, "pipe")), "x", external="any")


@pytest.fixture
def raw(folder):
    with h5py.File(folder / "f.h5", "w") as file:
        parts = [(folder / "a.bin", 8, 16), (folder / "b.bin", 0, h5py.h5f.UNLIMITED)]
        file.create_dataset("x", data=VALUES, external=parts)
    write(folder / "f.h5", own=mapped(".", "x"), link=h5py.ExternalLink("f.h5", "x"))
    return write(folder / "f.h5", neighbour=mapped("f.h5", "x"))


@pytest.mark.parametrize("name", ["x", "own", "link", "neighbour"])
@pytest.mark.filterwarnings("ignore:.*were not loaded")
def test_raw_storage_needs_any(raw, watch_opens, name):
    was_opened = watch_opens(raw.parent / "a.bin")
    with h5fast.File(raw) as file:
        assert file["x"].external
        for read in (file[name].read, lambda: file[name][0], lambda: h5fast.load(file)):
            with pytest.raises(h5fast.ExternalDataError, match='a.bin.*external="any"'):
                read()
    assert not was_opened()
    np.testing.assert_array_equal(h5fast.read(raw, name, external="any"), VALUES)


@pytest.mark.parametrize("name", ["x", "own"])
def test_a_short_raw_file_is_not_read_as_zeros(raw, name):
    with h5fast.File(raw, external="any") as file:
        assert file[name][5] == 5
        os.truncate(raw.parent / "b.bin", 24)
        with pytest.raises(h5fast.FormatError, match="b.bin.* 24 bytes but needs 32"):
            file[name][...]
        assert file[name][:5].tolist() == [0, 1, 2, 3, 4]
        os.remove(raw.parent / "b.bin")
        with pytest.raises(h5fast.ExternalDataError, match="b.bin.*missing"):
            file[name][...]


@pytest.mark.parametrize("at_start", ["", "first", "${ORIGIN}/first"])
@pytest.mark.parametrize("short_one", ["used", "unused"])
def test_the_raw_file_that_is_checked_is_the_one_read(
    tmp_path, monkeypatch, at_start, short_one, accelerate
):
    monkeypatch.chdir(tmp_path)
    with h5py.File("f.h5", "w") as file:
        file.create_dataset("x", (4,), "u1", external="raw.bin")
    for folder, is_used in (".", not at_start), ("first", bool(at_start)), ("later", False):
        os.makedirs(folder, exist_ok=True)
        is_short = is_used == (short_one == "used")
        (tmp_path / folder / "raw.bin").write_bytes(bytes([is_used] * (2 if is_short else 4)))
    code = """
        import os, sys, h5fast
        if not (fast := sys.argv[1] == "True"):
            h5fast.File("f.h5", accelerate=False)  # starts libhdf5, which reads the prefix once
            os.environ["HDF5_EXTFILE_PREFIX"] = "later"
        try:
            print(h5fast.read("f.h5", "x", external="any", accelerate=fast))
        except h5fast.FormatError:
            print("cut short")
    """
    expected = "cut short" if short_one == "used" else "[1 1 1 1]"
    assert run_python(code, accelerate, HDF5_EXTFILE_PREFIX=at_start) == expected


@pytest.mark.parametrize(
    ("route", "variable"), [("link", "HDF5_EXT_PREFIX"), ("virtual", "HDF5_VDS_PREFIX")]
)
def test_a_search_prefix_may_change_after_start_up(tmp_path, route, variable):
    write(tmp_path / "first" / "part.h5", **{"g/x": VALUES})
    write(tmp_path / "later" / "part.h5", **{"g/x": -VALUES})
    path = write(tmp_path / "f.h5", **ROUTES[route](tmp_path, "part.h5"))
    code = """
        import os, sys, h5fast
        for _ in range(2):
            print(h5fast.read(sys.argv[1], "x", 5, external="any"))
            os.environ[sys.argv[2]] = sys.argv[3]
    """
    at_start = {variable: str(tmp_path / "first")}
    assert run_python(code, path, variable, tmp_path / "later", **at_start).split() == ["5", "-5"]


# As on FUSE, where a file that nobody has open may come back under another number.
RENUMBERING = """
    #include <dlfcn.h>
    #include <sys/stat.h>
    static unsigned long calls;
    #define RENUMBER(name, Subject, Status)                             \\
      int name(Subject subject, Status *status) {                       \\
        int (*real)(Subject, Status *) = dlsym(RTLD_NEXT, #name);       \\
        int failed = real(subject, status);                             \\
        if (!failed && S_ISREG(status->st_mode)) status->st_ino += ++calls << 32; \\
        return failed;                                                  \\
      }
    RENUMBER(stat, const char *, struct stat)
    RENUMBER(stat64, const char *, struct stat64)
    RENUMBER(fstat, int, struct stat)
    RENUMBER(fstat64, int, struct stat64)
"""


@pytest.mark.parametrize("route", ROUTES)
def test_inode_numbers_may_change(tmp_path, preload, route):
    write(tmp_path / "part.h5", **{"g/x": VALUES})
    path = write(tmp_path / "f.h5", **ROUTES[route](tmp_path, "part.h5"))
    code = """
        import sys, h5fast
        dataset = h5fast.File(sys.argv[1])["x"]
        print(dataset[2], dataset[5])
    """
    assert run_python(code, path, LD_PRELOAD=preload(RENUMBERING)) == "2 5"


def test_a_source_replaced_by_one_of_the_same_size_and_date(tmp_path):
    old = write(tmp_path / "part.h5", **{"g/x": VALUES})
    new = write(tmp_path / "new.h5", **{"g/x": -VALUES})
    for part in old, new:
        os.utime(part, (0, 0))
    with h5fast.File(write(tmp_path / "f.h5", x=mapped("part.h5"))) as file:
        assert file["x"][5] == 5
        while new.stat().st_ctime_ns == old.stat().st_ctime_ns:  # until the clock has ticked
            os.utime(new, (0, 0))
        new.replace(old)
        with pytest.raises(h5fast.FileChangedError):
            file["x"][5]
