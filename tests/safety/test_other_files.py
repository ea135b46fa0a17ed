"""The `external` option, on every route by which one file can name another."""

import os
import zipfile

import h5py
import numpy as np
import pytest

import h5fast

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
