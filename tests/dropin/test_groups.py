import gc
import os
from collections.abc import Mapping

import h5py
import numpy as np
import pytest

import h5fast
from support.oracle import Pair, visited


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("groups")
    with h5py.File(folder / "other.h5", "w") as f:
        f["inner/data"] = [1, 2]
    with h5py.File(folder / "main.h5", "w", userblock_size=1024) as f:
        f["x"] = np.arange(12).reshape(3, 4)
        f["g/y"] = 1
        f["g/sub/z"] = 2
        f["g/sub/up"] = f["g"]
        f["g-dash"] = f["g/y"]
        f["type"] = np.dtype([("a", "i2")])
        f["é"] = f[b"\xfe"] = 3
        f["soft"] = h5py.SoftLink("/g")
        f["dangling"] = h5py.SoftLink("/nowhere")
        f["outside"] = h5py.ExternalLink("other.h5", "/inner")
        f["lost"] = h5py.ExternalLink("missing.h5", "/")
        ordered = f.create_group("ordered", track_order=True)
        for number in (3, 11, 1, 7, 2, 10, 9, 8, 4, 5):
            ordered[f"m{number}"] = ordered.attrs[f"a{number}"] = f.attrs[f"a{number}"] = number
        f.attrs["to_group"] = f["g/sub"].ref
    return folder / "main.h5"


@pytest.fixture(scope="module")
def pair(path):
    with Pair(path) as opened:
        yield opened


@pytest.mark.parametrize(
    "expression",
    [
        "len(f), list(f), list(reversed(f)), list(f.items()), list(f.values())",
        "list(f['ordered']), list(reversed(f['ordered'].keys())), list(f['ordered'].attrs)",
        "list(f.attrs.items()), len(f.attrs), 'a3' in f.attrs, 'a' in f.attrs, f.attrs.get('a', 5)",
        "[f[n] for n in ('soft/y', 'g//y', './g', 'g/', '/', '.', b'g/y', b'\\xfe', 'é')]",
        "f['g']['/x'], f['soft/y'].parent, f['g/sub'].parent, f.parent, f['x'].file",
        "f['outside'], f['outside/data'][:], f['outside/data'].parent, list(f['outside'].file)",
        "[n in f for n in ('', '.', '/', 'g/', '/g/y', 'g/./y', 'g/.', 'x/.', 'x/y', 'no/a')]",
        "[n in f for n in ('dangling', 'dangling/a', 'lost', 'lost/a', 'outside/data', 'é')]",
        "'/x' in f['g'], 'x' in f['g'], f['x'] in f.values(), ('x', f['x']) in f.items()",
        "[f.get(n, 5) for n in ('x', 'no', '', 'dangling', 'lost')], f.get('no', getlink=True)",
        "[f.get(n, getclass=True) for n in ('x', 'g', 'type', 'soft', 'outside', 'no')]",
        "[f.get(n, getlink=True) for n in (*list(f)[:-1], 'soft/y', '/g/sub/up', 'outside/data')]",
        "[f.get(n, getlink=True, getclass=True) for n in list(f)[:-1]]",
        "visited(f.visit), visited(f['g'].visititems), visited(f['ordered'].visit)",
        "visited(f['g'].visit_links), visited(f['soft'].visititems_links)",
        "f.visit(lambda n: n if n[:2] == 'g/' else None), f['g'].visit_links(lambda n: 0)",
        "f['soft'] == f['g'], f['/'] == f, f['x'] == f['g'], f['x'] != 1",
        "len({f['g/y'], f['g-dash']})",
        "f[f['x'].ref], f.get(f.ref), f[f.attrs['to_group']]['z'], f[f.attrs['to_group']].parent",
        "bool(h5.Reference()), bool(f.ref), repr(f.ref), repr(h5.Reference())",
        "f['type'].dtype, f['type'].id.get_class(), f.require_group('g')",
        "f.require_dataset('x', (3, 4), 'i2'), h5.Dataset(f['x'].id)[0], h5.File(f.id)",
        "f.filename, f.mode, f.driver, f.userblock_size, f.swmr_mode, f.name, bool(f), bool(f.id)",
        "[repr(f[n]) for n in ('x', 'g', 'type')], repr(f), repr(f['g'].keys())",
        "f['x'].id.get_storage_size(), f['x'].id.get_offset(), f['x'].id.get_space().shape",
        "h5.is_hdf5(f.filename), h5.is_hdf5(np.__file__), h5.is_hdf5('.'), h5.is_hdf5('no such')",
    ],
)
def test_agrees_with_h5py(pair, expression):
    pair.agree(expression)


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        *((f"f[{name!r}]", KeyError) for name in ("", "no", "x/y", "dangling", "lost")),
        ("f[1]", TypeError),
        ("f.get(None)", TypeError),
        ("1 in f", TypeError),
        ("f[h5.Reference()]", ValueError),
        ("f.attrs['no']", KeyError),
        ("f.attrs['']", KeyError),
        ("f.attrs[1]", TypeError),
        ("f.require_group('x')", TypeError),
        ("f.require_dataset('x', (4, 3), 'i8')", TypeError),
        ("f.require_dataset('x', (3, 4), 'i2', exact=True)", TypeError),
        ("h5.Dataset(f['g'].id)", ValueError),
    ],
)
def test_raises_as_h5py_does(pair, expression, error):
    pair.both_raise(expression, error)


def test_classes(pair):
    assert isinstance(pair.ours, h5fast.Group)
    assert isinstance(pair.ours, Mapping)
    assert isinstance(pair.ours.attrs, Mapping)
    assert isinstance(pair.ours["type"], h5fast.HLObject)


def test_a_name_that_is_not_utf8(pair):
    assert b"\xfe" in pair.ours
    assert isinstance(pair.ours.get(b"\xfe", getlink=True), h5fast.HardLink)


def test_a_name_is_not_cut_short_at_a_null(pair):
    assert "x\0y" not in pair.ours
    assert "a3\0y" not in pair.ours.attrs
    assert pair.ours.get("x\0y") is None


def test_a_missing_attribute_suggests_others(pair):
    with pytest.raises(h5fast.NotFoundError, match="main.h5.*'to_gruop'.*'to_group'"):
        pair.ours.attrs["to_gruop"]


def test_a_reference_from_another_file_is_not_found(pair, path):
    reference = pair.ours["ordered/m5"].ref
    with h5fast.File(path.with_name("other.h5")) as other:
        assert other.get(reference) is None
        with pytest.raises(KeyError, match="another"):
            other[reference]


def test_a_refused_link_can_be_inspected_but_not_followed(path):
    with h5fast.File(path, external="none") as f:
        assert "outside" in f
        assert f.get("outside", getlink=True).filename == "other.h5"
        assert ("outside",) in visited(f.visit_links)
        for follow in (f.get, f.__getitem__, f.__contains__):
            with pytest.raises(h5fast.ExternalDataError):
                follow("outside/data")


def test_visiting_does_not_recurse(tmp_path):
    with h5py.File(tmp_path / "deep.h5", "w") as f:
        f.create_group("/".join("g" * 1200))
    with h5fast.File(tmp_path / "deep.h5") as f:
        assert len(visited(f.visit)) == 1200


def test_a_dropped_file_frees_its_descriptor_without_the_collector(path):
    def use():
        f = h5fast.File(path)
        x = f["x"]
        assert x.maxshape and x.fillvalue == 0 and not x.dims[0].label and x.id.get_type().dtype
        assert dict(f.attrs) and x.astype("f4")[0, 1] and f[x.ref].name and f["outside/data"]
        assert f.get("no") is None and "g/y" in f and visited(f.visititems) and f["type"].dtype

    gc.collect()
    gc.disable()
    try:
        before = len(os.listdir("/dev/fd"))
        use()
        assert len(os.listdir("/dev/fd")) == before
    finally:
        gc.enable()
