"""A list of files, or an index, is read and checked as one model."""

import json

import h5py
import numpy as np
import pytest

import h5fast
from support.isolation import open_descriptors, run_python
from support.stored import write

VALUES = {"net/a": [1.0, 2.0], "net/b": [3.0], "other/c": [4.0, 5.0, 6.0]}
WEIGHT_MAP = {"net.a": "1.h5", "net/b": "more/2.h5", "other.c": "./more/2.h5"}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model/more").mkdir(parents=True)
    write(tmp_path / "model/1.h5", net__a=VALUES["net/a"], note="first")
    write(tmp_path / "model/more/2.h5", net__b=[3.0], other__c=VALUES["other/c"], note="second")
    return tmp_path / "model"


def index(folder, weight_map=WEIGHT_MAP, encoding="utf-8"):
    (folder / "index.json").write_text(json.dumps({"weight_map": weight_map}), encoding)
    return folder / "index.json"


def lists(arrays):
    return {name: array.tolist() for name, array in arrays.items()}


@pytest.fixture(params=["index", "list", "mixed"])
def source(request, folder):
    first, second = folder / "1.h5", folder / "more/2.h5"
    if request.param == "mixed":
        return h5fast.File(first), second.read_bytes()
    return index(folder) if request.param == "index" else [first, second]


def test_every_loader_takes_shards(source):
    assert lists(h5fast.load(source)) == lists(h5fast.load(source, copy=False)) == VALUES
    assert lists(h5fast.load(source, "other")) == {"c": VALUES["other/c"]}
    assert list(h5fast.load(source, names="net/*")) == ["net/a", "net/b"]
    assert list(h5fast.load(source, names=["other/c", "./net/a"])) == ["other/c", "./net/a"]
    with h5fast.safe_open(source, "np") as file:
        assert file.offset_keys() == ["net.a", "net.b", "other.c"]
        assert file.get_slice("other.c")[1:].tolist() == [5, 6]

    targets = {name: np.zeros(len(values)) for name, values in VALUES.items()}
    totals = set()
    h5fast.load_into(source, targets, progress=lambda done, total: totals.add(total))
    assert (lists(targets), totals) == (VALUES, {48})


def test_a_fault_in_the_last_shard_stops_the_first(source):
    targets = {"net/a": np.zeros(2), "net/b": np.zeros(1), "other/c": np.zeros(4)}
    with pytest.raises(h5fast.ShapeError, match="/other/c"):
        h5fast.load_into(source, targets)
    assert not targets["net/a"].any()
    with pytest.raises(h5fast.NotFoundError, match="'net/x'.*closest: 'net/b'"):
        h5fast.load(source, names=["net/x"])
    with pytest.raises(h5fast.NotFoundError, match="absent"):
        h5fast.load(source, "absent")


def test_a_name_in_two_shards(folder):
    again = write(folder / "3.h5", net__a=[7.0, 8.0])
    descriptors = open_descriptors()
    with pytest.raises(h5fast.FormatError, match="3.h5: /net/a.*1.h5: /net/a.*one shard only"):
        h5fast.load([folder / "1.h5", folder / "more/2.h5", again], names=["net/b"])
    assert open_descriptors() <= descriptors


def test_an_index_that_disagrees_with_its_shards(folder):
    with pytest.raises(h5fast.FormatError, match="index.json: it puts 'net.b' in .*1.h5.*lacks"):
        h5fast.load(index(folder, {"net.a": "1.h5", "net.b": "1.h5", "other.c": "more/2.h5"}))
    with pytest.raises(FileNotFoundError, match="index.json needs this shard.*3.h5"):
        h5fast.load(index(folder, WEIGHT_MAP | {"d": "3.h5"}))


def test_an_index_may_list_what_is_behind_a_link(folder):
    with h5py.File(folder / "1.h5", "a") as file:
        file["far"] = h5py.ExternalLink("more/2.h5", "other")
    with pytest.warns(UserWarning, match="'far': links into other files"):
        file = h5fast.safe_open(
            index(folder, {"net.a": "1.h5", "far.c": "1.h5"}), "np", external="nearby"
        )
    assert file.get_tensor("far.c").tolist() == VALUES["other/c"]


@pytest.mark.parametrize("how", ["parent", "absolute", "symlink", "sibling"])
def test_shards_fall_under_external(folder, how):
    (folder.parent / "model2").mkdir()
    outside = write(folder.parent / ("model2/x.h5" if how == "sibling" else "x.h5"), x=[1])
    (folder / "link.h5").symlink_to(outside)
    names = {"parent": "../x.h5", "sibling": "../model2/x.h5", "symlink": "link.h5"}
    source = index(folder, {"x": names.get(how, str(outside))})
    with pytest.raises(h5fast.ExternalDataError, match='index.json.*outside.*external="any"'):
        h5fast.load(source)
    assert lists(h5fast.load(source, external="any")) == {"x": [1]}


def test_external_none_allows_a_list_but_no_index(folder):
    with pytest.raises(h5fast.ExternalDataError, match='pass external="nearby"'):
        h5fast.load(index(folder), external="none")
    assert lists(h5fast.load([folder / "1.h5", folder / "more/2.h5"], external="none")) == VALUES


def test_a_hub_cache_whose_files_are_all_symlinks(folder, tmp_path, monkeypatch):
    index(folder)
    (tmp_path / "snapshot/more").mkdir(parents=True)
    (tmp_path / "blobs").mkdir()
    for number, name in enumerate(["index.json", "1.h5", "more/2.h5"]):
        blob = (folder / name).rename(tmp_path / f"blobs/{number}")
        (tmp_path / "snapshot" / name).symlink_to(blob)
    monkeypatch.chdir(tmp_path / "snapshot")
    assert lists(h5fast.load("index.json")) == VALUES


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_index_that_windows_saved(folder, encoding):
    assert lists(h5fast.load(index(folder, encoding=encoding))) == VALUES


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[]", "found list"),
        ('{"n_layer": 6}', "the keys 'n_layer'"),
        ('{"weight_map": {}}', "is empty"),
        ('{"weight_map": {"a": 1}}', "shard for 'a', found 1"),
        ('{"weight_map": {"a": "x\\u0000"}}', "shard for 'a'"),
        ('{"weight_map": {"a": ["1.h5"]}}', "layouts.keras"),
    ],
    ids=range(8),
)
def test_what_is_not_an_index(tmp_path, text, words):
    (tmp_path / "x.json").write_text(text)
    with pytest.raises(h5fast.FormatError, match=f"x.json: .*{words}"):
        h5fast.load(tmp_path / "x.json")


@pytest.mark.parametrize("name", ["part\u00a01.h5", "モデル\u30001.h5", "می\u200cشود.h5"])
def test_a_shard_whose_name_has_an_unusual_space_or_joiner(folder, name):
    (folder / "1.h5").rename(folder / name)
    assert lists(h5fast.load(index(folder, WEIGHT_MAP | {"net.a": name}))) == VALUES


def test_accents_in_an_ascii_locale(folder):
    (folder / "1.h5").rename(folder / "é.h5")
    source = index(folder, WEIGHT_MAP | {"net.a": "é.h5"})
    code = "import sys, h5fast; print(len(h5fast.load(sys.argv[1])))"
    assert run_python(code, source, LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0") == "3"


def test_an_empty_list():
    with pytest.raises(ValueError, match="list of shards is empty"):
        h5fast.load([])
