"""Which samples come when: mixing, epochs, ranks and saved states."""

import collections
import dataclasses
import itertools
import json
import pickle
import shutil

import h5py
import numpy as np
import pytest

from h5fast import Field, Loader
from h5fast._loader import strategy
from h5fast._loader.rolling import RollingBuffer
from h5fast._native._order import even_permutation, permuted
from support.isolation import bytes_read

MIXED = {"shuffle": True, "index": "i", "buffer_bytes": 300_000}


def numbers(batches):
    return [batch["i"].tolist() for batch in batches]


def test_every_permutation_is_equally_likely():
    positions, lengths = np.tile(np.arange(4), 12_000), np.full(48_000, 4)
    orders = permuted(positions, lengths, np.arange(48_000) // 4, 7).reshape(-1, 4)
    counts = collections.Counter(map(tuple, orders.tolist()))
    assert set(counts) == set(itertools.permutations(range(4)))
    assert sum((count - 500) ** 2 / 500 for count in counts.values()) < 50  # p = 0.001


@pytest.mark.parametrize("length", [1000, 1024, 1537])
def test_any_stretch_of_blocks_covers_the_data_evenly(length):
    order = even_permutation(length, 3)
    assert sorted(order) == list(range(length))
    for start in range(0, length - 256, 50):
        assert np.ptp(np.bincount(order[start : start + 256] * 8 // length)) <= 6


def test_the_order_is_uniform_wherever_that_is_cheap(shards):
    exact = Loader(shards, ["packed"], 64, **MIXED | {"shuffle": "exact"})
    raw, fitting = (
        Loader(shards, ["raw"], 64, **MIXED),
        Loader(shards, ["long"], 64, **MIXED | {"buffer_bytes": 2**20}),
    )
    assert numbers(exact) == numbers(raw) == numbers(fitting)
    assert {each.explain().order for each in (exact, raw, fitting)} == {"uniform"}


@pytest.mark.parametrize(("name", "decodes"), [("packed", 1), ("long", 7)])
def test_explain_says_how_often_a_chunk_is_decoded(shards, rows, name, decodes):
    loader = Loader(shards, [name], 64, **MIXED)
    facts = loader.explain()
    assert (facts.order, facts.fields, facts.decodes) == ("blocks", {name: "rolling"}, decodes)
    assert f"mixes {facts.mixed_blocks} at a time" in facts
    assert (facts.chunk_rows is None) == (not facts.advice) == (decodes == 1)
    list(loader)
    start = bytes_read()
    list(loader)
    assert (bytes_read() - start) / rows.nbytes == pytest.approx(decodes, rel=0.2)


def test_a_long_window_of_small_rows_does_not_crowd_the_buffer(tmp_path, rows):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("frames", data=rows, chunks=(4, 64), compression="lzf")
        file.create_dataset("narrow", data=rows, chunks=(64, 1))
        file["actions"] = rows[:, :8]
    loader = Loader(tmp_path / "a.h5", ["frames", Field("actions", window=100)], 64, **MIXED)
    assert loader.explain().fields == {"frames": "rolling", "actions": "direct"}
    batch = next(iter(loader))
    assert (batch["actions"][:, 99] == rows[batch["i"] + 99, :8]).all()
    assert Loader(tmp_path / "a.h5", ["narrow"], 64, **MIXED).explain().order == "blocks"


@pytest.mark.parametrize("chunk_rows", [4, 48, 2048])
def test_sorted_data_trains_as_well_as_with_a_uniform_shuffle(tmp_path, chunk_rows):
    random = np.random.RandomState(0)
    labels = np.arange(6144) // 128
    means = 0.4 * random.standard_normal((48, 64))
    train, test = (means[labels] + random.standard_normal((2, 6144, 64))).astype("f4")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=train, chunks=(chunk_rows, 64), compression="lzf")

    def accuracy(batches):
        weights = np.zeros((64, 48), "f4")
        for batch in batches:
            scores = np.exp(train[batch] @ weights)
            scores /= scores.sum(1, keepdims=True)
            scores[np.arange(len(batch)), labels[batch]] -= 1
            weights -= 0.5 * train[batch].T @ scores / len(batch)
        return 100 * np.mean((test @ weights).argmax(1) == labels)

    loader = Loader(tmp_path / "a.h5", ["x"], 64, **MIXED | {"buffer_bytes": train.nbytes // 5})
    assert loader.explain().order == "blocks"
    uniform = accuracy(random.permutation(6144).reshape(-1, 64))
    assert accuracy(np.arange(6144).reshape(-1, 64)) + 5 < uniform < accuracy(numbers(loader)) + 2


@pytest.mark.parametrize("name", ["raw", "packed"])
def test_each_pass_is_the_next_epoch(shards, name):
    loader = Loader(shards, [name], 512, **MIXED)
    first, second = numbers(loader), numbers(loader)
    assert first != second
    loader = Loader(shards, [name], 512, threads=1, **MIXED)
    iter(loader)  # which is never used
    next(iter(loader))
    assert numbers(loader) == second
    loader.set_epoch(0)
    assert list(map(numbers, zip(*zip(loader, loader, strict=True), strict=True))) == [
        first,
        second,
    ]
    loader.set_epoch(0)
    assert numbers(loader) == first != numbers(Loader(shards, [name], 512, seed=1, **MIXED))


def test_a_rank_reads_only_its_own_blocks(shards, rows):
    loader = Loader(shards, ["packed"], 64, rank=1, world_size=4, **MIXED)
    for epoch in 0, 0:
        loader.set_epoch(epoch)
        start = bytes_read()
        list(loader)
    assert bytes_read() - start < 0.3 * rows.nbytes


@pytest.mark.parametrize(
    ("count", "batch_size", "sizes"),
    [(9, 4, [[4, 1], [3, 1]]), (3, 1, [[1, 1], [1, 0]]), (1, 4, [[1], [0]])],
)
def test_ranks_take_as_many_steps(shards, count, batch_size, sizes):
    options = {"subset": range(count), "world_size": 2}
    loaders = (Loader(shards, ["raw"], batch_size, rank=rank, **options) for rank in (0, 1))
    assert [[len(batch["raw"]) for batch in loader] for loader in loaders] == sizes


def test_the_rank_is_that_of_torch_distributed(shards, monkeypatch):
    distributed = pytest.importorskip("torch.distributed")
    early = Loader(shards, ["raw"], 512)
    expected = numbers(Loader(shards, ["raw"], 512, rank=2, world_size=4, **MIXED))
    for name, value in ("is_initialized", True), ("get_rank", 2), ("get_world_size", 4):
        monkeypatch.setattr(distributed, name, lambda value=value: value)
    assert numbers(Loader(shards, ["raw"], 512, **MIXED)) == expected
    assert len(list(Loader(shards, ["raw"], 512, world_size=1))) == 8
    for loader in early, pickle.loads(pickle.dumps(early)):
        with pytest.raises(RuntimeError, match="made before torch.distributed"):
            iter(loader)


@pytest.mark.parametrize("shuffle", [False, True])
def test_resuming_does_not_read_what_came_before(shards, rows, shuffle):
    loader = Loader(shards, ["packed"], 64, **MIXED | {"shuffle": shuffle})
    batches = iter(loader)
    collections.deque(itertools.islice(batches, 60), 0)
    state, rest = loader.state_dict(), numbers(batches)
    assert (loader.state_dict()["epoch"], loader.state_dict()["batch"]) == (1, 0)
    loader.load_state_dict(state)
    loader.set_epoch(0)
    start = bytes_read()
    assert numbers(loader) == rest
    assert bytes_read() - start < 0.3 * rows.nbytes


@pytest.mark.parametrize("case", ["whole blocks", "shares", "windows"])
def test_resuming_replays_only_its_own_lap(shards, monkeypatch, case):
    monkeypatch.setattr(strategy, "_LEAST_LAP_SAMPLES", 1)
    loader = Loader(shards, {"x": SAVED[case]}, 96, **MIXED | {"buffer_bytes": 150_000})
    state, batches = loader.state_dict(), numbers(loader)
    assert sorted(itertools.chain(*batches)) == list(range(loader.num_samples))
    draws, draw = [], RollingBuffer.draw
    monkeypatch.setattr(RollingBuffer, "draw", lambda *each: draws.append(1) or draw(*each))
    for done in range(28, 43, 3):
        draws.clear()
        loader.load_state_dict(state | {"batch": done})
        assert numbers(loader) == batches[done:]
        assert len(draws) < len(batches) - done + 8


def test_a_pickle_goes_on_from_the_same_place(shards, monkeypatch):
    monkeypatch.chdir(shards.parent)
    loader = Loader(shards.name, [Field("packed", crop=3)], 64, subset=np.s_[::2], **MIXED)
    loader.load_state_dict(loader.state_dict() | {"epoch": 2, "batch": 5})
    pickled = pickle.dumps(loader)
    monkeypatch.chdir("/")
    assert numbers(pickle.loads(pickled)) == numbers(loader)
    with h5py.File(shards.with_name("shard0.h5"), "w") as file:
        file["packed"] = np.ones((1024, 32), "i4")
    with pytest.raises(ValueError, match="the data .* differs"):
        pickle.loads(pickled)


def test_a_subset_out_of_order_is_read_a_bufferful_at_a_time(shards, rows):
    subset = np.random.RandomState(0).permutation(4096)[:2000]
    loader = Loader(shards, ["long"], 64, subset=subset, **MIXED | {"shuffle": False})
    assert list(itertools.chain(*numbers(loader))) == subset.tolist()
    start = bytes_read()
    list(loader)
    assert loader.explain().decodes < 4 and bytes_read() - start < 4.5 * rows.nbytes
    thin = Loader(shards, ["packed"], 64, subset=np.s_[::4], **MIXED)
    assert thin.explain().decodes == 1


def test_a_state_moves_with_its_folder_and_between_ranks(shards, tmp_path_factory):
    moved = shutil.copytree(shards.parent, tmp_path_factory.mktemp("moved") / "data")
    first, second = (Loader(shards, ["packed"], 64, rank=r, world_size=2, **MIXED) for r in (0, 1))
    next(iter(first))
    resumed = Loader(moved / "*.h5", ["packed"], 64, rank=1, world_size=2, **MIXED)
    resumed.load_state_dict(first.state_dict())
    assert numbers(resumed) == numbers(second)[1:]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"batch_size": 32}, "batch_size was 64 and is now 32"),
        ({"rank": 0, "world_size": 2}, "world_size was 1 and is now 2"),
        ({"buffer_bytes": 400_000}, "buffer_bytes was 300000"),
        ({"subset": np.arange(4096)[::-1]}, "the subset differs"),
        ({"fields": [Field("packed", crop=3)]}, r"the fields \['packed'\] differ"),
        ({"source": "shard[012].h5"}, "num_samples was 4096 and is now 3072; the data"),
        ({"source": [f"shard{n}.h5" for n in (1, 0, 2, 3)]}, r"Loader: the data \(.*\) differs\."),
    ],
)
def test_a_state_says_what_differs(shards, monkeypatch, change, message):
    monkeypatch.chdir(shards.parent)
    arguments = {"source": shards, "fields": ["packed"], "batch_size": 64, **MIXED}
    with pytest.raises(ValueError, match=message):
        Loader(**arguments | change).load_state_dict(Loader(**arguments).state_dict())


def test_a_state_outlasts_a_new_argument_and_another_spelling(shards):
    @dataclasses.dataclass(frozen=True, eq=False)
    class LaterField(Field):
        novelty: int = 0

    saved = Loader(shards, [Field("packed", sel=np.s_[: np.int64(3)], dtype="f4")], 64)
    later = Loader(shards, [LaterField("packed", sel=np.s_[:3], dtype="float32")], 64)
    assert later.state_dict() == saved.state_dict()
    other = Loader(shards, [Field("packed", sel=np.s_[1:4], dtype="f4")], 64)
    assert other.state_dict()["fields"] != saved.state_dict()["fields"]


def test_a_state_of_another_format_is_refused(shards):
    loader = Loader(shards, ["raw"], 64)
    for change, message in ({"format": 2}, "format 2"), ({"batch": 65}, "an epoch has 64"):
        with pytest.raises(ValueError, match=message):
            loader.load_state_dict(loader.state_dict() | change)
    with pytest.raises(ValueError, match="not what Loader.state_dict"):
        loader.load_state_dict({})


SAVED = {
    "uniform": Field("raw", crop=8),
    "whole blocks": Field("packed", crop=8),
    "shares": Field("long", crop=8),
    "windows": Field("packed", crop=8, window=range(-1, 2)),
    "sparse": Field("sparse", crop=8),
}


@pytest.mark.parametrize("case", SAVED)
def test_a_saved_state_gives_the_same_batches_in_every_release(shards, request, case):
    """To change what this pins, raise the state's format."""
    saved = json.loads(request.path.with_name("states.json").read_text())[case]
    loader = Loader(shards, {"x": SAVED[case]}, 4, seed=5, rank=1, world_size=2, **MIXED)
    loader.load_state_dict(saved["state"])
    assert loader.state_dict() == saved["state"]
    batches = list(itertools.islice(loader, 2))
    assert numbers(batches) == saved["samples"]
    assert [int(batch["x"].sum(dtype="i8")) for batch in batches] == saved["sums"]


def test_a_late_state_of_a_long_epoch_gives_the_same_batches_in_every_release(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (3 * 2**22,), "i8", chunks=(128,), compression="lzf")
    loader = Loader(tmp_path / "a.h5", ["x"], 2**14, **MIXED | {"buffer_bytes": 2**22})
    loader.load_state_dict(loader.state_dict() | {"batch": 513})
    assert next(iter(loader))["i"][:3].tolist() == [7756580, 1153869, 10781809]
