"""A remote file's links and virtual sources lead below its own prefix, and nowhere else."""

import pickle

import h5py
import numpy as np
import pytest

import h5fast


def write(path, **members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, member in members.items():
            if isinstance(member, h5py.VirtualLayout):
                file.create_virtual_dataset(name, member)
            else:
                file[name] = member


def stacked(*names, length=3, dtype="i8"):
    layout = h5py.VirtualLayout((len(names), length), dtype)
    for row, name in enumerate(names):
        layout[row] = h5py.VirtualSource(name, "x", (length,))
    return layout


@pytest.mark.parametrize(
    "name", ["b.h5", "./sub/c.h5", "sub/../b.h5", "/moved/away/b.h5", "odd ?#%41 é.h5"]
)
def test_links_and_sources_below_the_prefix(site, accelerate, name):
    for other in "b.h5", "sub/c.h5", "odd ?#%41 é.h5":
        write(site.folder / "top" / other, x=[1, 2, 3])
    virtual = stacked(name.replace("%", "%%"), "b.h5")
    write(site.folder / "top/a.h5", link=h5py.ExternalLink(name, "x"), virtual=virtual)
    with h5fast.File(site.url("top/a.h5") + "?token", accelerate=accelerate) as file:
        assert file["virtual"][:].tolist() == [[1, 2, 3]] * 2
        assert file["link"][:].tolist() == [1, 2, 3]
        log = site.take_log()
        assert pickle.loads(pickle.dumps(file["link"]))[:].tolist() == [1, 2, 3]
    assert len(log) == len({entry["url"] for entry in log})  # each file is opened once
    assert all(entry["url"].endswith("?token") for entry in log)


def test_a_linked_file_may_lead_back_up_to_the_prefix(site, accelerate):
    write(site.folder / "b.h5", x=[1, 2, 3])
    write(site.folder / "sub/c.h5", x=h5py.ExternalLink("../b.h5", "x"), v=stacked("../b.h5"))
    write(site.folder / "a.h5", sub=h5py.ExternalLink("sub/c.h5", "/"), v=stacked("sub/c.h5"))
    with h5fast.File(site.url("a.h5"), accelerate=accelerate) as file:
        assert file["v"][0].tolist() == file["sub/v"][0].tolist() == [1, 2, 3]
        assert file["sub/x"][:].tolist() == [1, 2, 3]


def test_large_sources(site, values, accelerate):
    names = [f"part{number}.h5" for number in range(4)]
    for name, part in zip(names, values.reshape(4, -1), strict=True):
        with h5py.File(site.folder / name, "w") as file:
            file.create_dataset("x", data=part, chunks=(8192,), compression="lzf")
    write(site.folder / "a.h5", v=stacked(*names, length=values.size // 4, dtype="i4"))
    found = h5fast.read(site.url("a.h5"), "v", accelerate=accelerate)
    np.testing.assert_array_equal(found.reshape(values.shape), values)


def test_a_numbered_series_ends_at_the_first_missing_source(site, accelerate):
    for number in range(3):
        write(site.folder / f"part{number}.h5", x=np.full(2, number))
    with h5py.File(site.folder / "a.h5", "w") as file:
        space = h5py.h5s.create_simple((0,), (h5py.h5s.UNLIMITED,))
        space.select_hyperslab((0,), (h5py.h5s.UNLIMITED,), (2,), (2,))
        creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        creation.set_virtual(space, b"part%b.h5", b"x", h5py.h5s.create_simple((2,)))
        h5py.h5d.create(file.id, b"v", h5py.h5t.NATIVE_INT64, space, dcpl=creation)
    found = h5fast.read(site.url("a.h5"), "v", accelerate=accelerate)
    assert found.tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("external", ["nearby", "any"])
@pytest.mark.parametrize(
    "name",
    ["../out.h5", "sub/../../out.h5", "..\\out.h5", "%2e%2e/out.h5", "..;/out.h5", "URL", "PATH"],
)
def test_nothing_outside_the_prefix_is_fetched(site, accelerate, monkeypatch, external, name):
    write(site.folder / "out.h5", x=[1, 2, 3])
    monkeypatch.chdir(site.folder)
    name = {"URL": site.url("out.h5"), "PATH": str(site.folder / "out.h5")}.get(name, name)
    virtual = stacked(name.replace("%", "%%"))
    write(site.folder / "top/a.h5", link=h5py.ExternalLink(name, "x"), virtual=virtual)
    with h5fast.File(site.url("top/a.h5"), external=external, accelerate=accelerate) as file:
        with pytest.raises(h5fast.ExternalDataError, match="prefix|missing"):
            file["virtual"][:]
        with pytest.raises(
            (h5fast.ExternalDataError, h5fast.NotFoundError), match="prefix|missing"
        ):
            file["link"]
    asked = {site.server.url + entry["url"] for entry in site.take_log()}
    assert asked <= {site.url("top/a.h5"), site.url("top/out.h5")}


def test_external_none(site):
    write(site.folder / "b.h5", x=[1, 2, 3])
    write(site.folder / "a.h5", link=h5py.ExternalLink("b.h5", "x"))
    with pytest.raises(h5fast.ExternalDataError, match='external="none"'):
        h5fast.read(site.url("a.h5"), "link", external="none")
    assert len(site.take_log()) == 1


def test_raw_files_on_this_machine_are_never_read(site):
    (site.folder / "raw").write_bytes(bytes(4))
    with h5py.File(site.folder / "a.h5", "w") as file:
        file.create_dataset("x", (4,), "u1", external=[(str(site.folder / "raw"), 0, 4)])
    with pytest.raises(h5fast.ExternalDataError, match="remote"):
        h5fast.read(site.url("a.h5"), "x", external="any")


def test_a_local_file_cannot_name_a_url(site):
    write(site.folder / "b.h5", x=[1, 2, 3])
    write(site.folder / "a.h5", link=h5py.ExternalLink(site.url("b.h5"), "x"))
    with pytest.raises(h5fast.NotFoundError):
        h5fast.read(site.folder / "a.h5", "link", external="any")
    assert site.take_log() == []


def test_a_source_that_is_refused_is_not_taken_for_fill(site, accelerate):
    write(site.folder / "b.h5", x=[1, 2, 3])
    write(site.folder / "a.h5", v=stacked("b.h5"))
    with h5fast.File(site.url("a.h5"), accelerate=accelerate) as file:
        site.inject("status", "b.h5", status=403)
        with pytest.raises(PermissionError, match="b.h5"):
            file["v"][:]
        site.lift()
        assert file["v"][:].tolist() == [[1, 2, 3]]


def test_a_pickle_holds_the_sources_that_were_read_to_their_versions(site):
    write(site.folder / "b.h5", x=[1, 2, 3])
    write(site.folder / "a.h5", virtual=stacked("b.h5"))
    with h5fast.File(site.url("a.h5")) as file:
        file["virtual"][:]
        pickled = pickle.dumps(file["virtual"])
    assert pickle.loads(pickled)[:].tolist() == [[1, 2, 3]]
    site.inject("headers", "b.h5", headers={"ETag": '"other"'})
    with pytest.raises(h5fast.FileChangedError, match="b.h5"):
        pickle.loads(pickled)[:]
