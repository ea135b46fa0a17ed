"""A model leads to its own shards, wherever a cache keeps them, and to no other file."""

import hashlib
import json
import os

import h5py
import pytest

import h5fast
from h5fast.layouts import caffe, keras
from support.stored import write

SHARD, INDEX = "model_00000.weights.h5", "model.weights.json"
SNAPSHOT = "models--org--net/snapshots/0a1b"
LOADERS = {
    "load": lambda index, **options: h5fast.load(index, **options)["vars/0"],
    "keras": lambda index, **options: keras.read_weights(index, **options)["."][0],
    "keras folder": lambda index, **options: keras.read_weights(index.parent, **options)["."][0],
}


@pytest.fixture(params=LOADERS)
def loader(request):
    return request.param


def save(folder, loader, shard=SHARD):
    folder.mkdir(parents=True)
    write(folder / SHARD, vars__0=[7.0])
    weight_map = {"vars/0": shard} if loader == "load" else {"/vars": [shard]}
    (folder / INDEX).write_text(json.dumps({"weight_map": weight_map}))
    return folder / INDEX


def move_behind_link(path, place):
    place.parent.mkdir(parents=True, exist_ok=True)
    path.rename(place)
    path.symlink_to(os.path.relpath(place, path.parent))
    return place


def shared_blob(cache, name):
    digest = hashlib.sha256(name.encode()).hexdigest()
    return cache / "blobs" / digest[:2] / digest


@pytest.mark.parametrize("shared", [(), (SHARD,), (INDEX,), (SHARD, INDEX)], ids=str)
@pytest.mark.parametrize("subfolder", ["", "encoder"])
def test_the_hubs_cache(tmp_path, loader, shared, subfolder):
    cache = tmp_path / "disk"
    index = save(cache / SNAPSHOT / subfolder, loader)
    for number, name in enumerate([SHARD, INDEX]):
        blob = move_behind_link(index.parent / name, cache / f"models--org--net/blobs/{number}")
        if name in shared:
            move_behind_link(blob, shared_blob(cache, name))
    (tmp_path / "hub").symlink_to(cache)
    assert LOADERS[loader](tmp_path / "hub" / index.relative_to(cache)) == 7


@pytest.mark.parametrize("folder", ["upload", SNAPSHOT, f"upload/{SNAPSHOT}"])
@pytest.mark.parametrize("place", ["x.h5", "blobs/x.h5", "models--org--other/blobs/0"])
def test_an_archive_with_a_symlink(tmp_path, loader, folder, place):
    index = save(tmp_path / folder, loader)
    move_behind_link(index.parent / SHARD, tmp_path / place)
    with pytest.raises(h5fast.ExternalDataError, match='outside.*external="any"'):
        LOADERS[loader](index)
    assert LOADERS[loader](index, external="any") == 7


@pytest.mark.parametrize("blobs", ["blobs", "models--org--net/blobs"])
def test_an_archive_that_imitates_the_cache(tmp_path, loader, blobs):
    index = save(tmp_path / "upload" / SNAPSHOT, loader)
    (tmp_path / "blobs").mkdir()
    (tmp_path / "upload" / blobs).symlink_to(tmp_path / "blobs")
    move_behind_link(index.parent / SHARD, shared_blob((tmp_path / "upload" / blobs).parent, "x"))
    with pytest.raises(h5fast.ExternalDataError):
        LOADERS[loader](index)


def test_an_index_cannot_name_a_blob(tmp_path):
    blob = shared_blob(tmp_path, "private")
    index = save(tmp_path / SNAPSHOT, "load", shard=str(blob))
    move_behind_link(index.parent / SHARD, blob)
    with pytest.raises(h5fast.ExternalDataError):
        h5fast.load(index)


def test_a_keras_folder_whose_weights_are_a_symlink(tmp_path):
    (tmp_path / "upload").mkdir()
    (tmp_path / "upload/model.weights.h5").symlink_to(write(tmp_path / "x.h5", vars__0=[7.0]))
    with pytest.raises(h5fast.ExternalDataError, match="upload: holds 'model.weights.h5'"):
        keras.read_weights(tmp_path / "upload")
    assert keras.read_weights(tmp_path / "upload", external="any")["."][0] == 7


def with_torch(source, **options):
    pytest.importorskip("torch")
    from h5fast.torch import load_file

    return load_file(source, **options)["vars.0"]


def with_safe_open(source, **options):
    return h5fast.safe_open(source, "np", **options).get_tensor("vars.0")


def with_keras(source, **options):
    return keras.read_weights(source, **options)["."][0]


def with_caffe(source, **options):
    return caffe.read_weights(source, **options)["vars"][0]


@pytest.mark.parametrize(
    ("read", "weight_map"),
    [
        (with_torch, None),
        (with_safe_open, None),
        (with_safe_open, {"vars.0": SHARD}),
        (with_keras, None),
        (with_keras, {"/vars": [SHARD]}),
        (with_caffe, None),
    ],
)
def test_a_weight_that_is_somebody_elses_file(tmp_path, read, weight_map):
    write(tmp_path / "theirs.h5", x=[7.0])
    layout = h5py.VirtualLayout((1,), "f8")
    layout[:] = h5py.VirtualSource("theirs.h5", "x", (1,))
    with h5py.File(source := tmp_path / SHARD, "w") as file:
        file.create_virtual_dataset("data/vars/0" if read is with_caffe else "vars/0", layout)
    with h5fast.File(source) as file:
        assert read(file) == 7  # an open file keeps its own setting
    if weight_map:
        (source := tmp_path / INDEX).write_text(json.dumps({"weight_map": weight_map}))
    with pytest.raises(h5fast.ExternalDataError, match="theirs.h5.*pass external="):
        read(source)
    assert read(source, external="nearby") == 7
