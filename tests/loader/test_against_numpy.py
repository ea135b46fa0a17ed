"""Any layout, with any arguments, gives what NumPy gives: each sample once, on equal steps."""

import itertools
import json

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from h5fast import Field, Loader
from h5fast._loader import residents, strategy, transit

ROW = (5, 4, 3)
SELS = [..., np.s_[1:], np.s_[::-2, 1], np.s_[:, [3, 0, 3]], np.s_[2, ..., 0], np.s_[1, 2, 0]]
WINDOWS = [None, None, 1, 3, range(-2, 2), range(4, -1, -2), range(1, 3)]


@pytest.fixture(autouse=True, scope="module")
def short_laps_and_small_pieces():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(strategy, "_LEAST_LAP_SAMPLES", 1)
        patch.setattr(transit, "_MOST_PIECE_BYTES", 2000)
        patch.setattr(residents, "_BLOCK_BYTES", 500)
        patch.setattr(residents, "_STRETCH_BYTES", (1500, 1500))
        yield


def offsets_of(window):
    return [0] if window is None else list(range(window) if isinstance(window, int) else window)


@st.composite
def fields(draw, name, by_rows):
    sel = draw(st.sampled_from(SELS))
    shape = np.empty(ROW)[sel].shape
    window = draw(st.sampled_from(WINDOWS)) if by_rows else None
    pad = draw(st.sampled_from([None, None, -7, "edge"]))
    crop = None
    if shape and draw(st.booleans()):
        lengths = (st.none() | st.integers(1, n + (pad is not None)) for n in shape)
        crop = draw(st.integers(1, shape[0]) | st.tuples(*lengths))
    rank = len(shape) + (window is not None and draw(st.booleans()))
    axes = draw(st.none() | st.permutations(range(rank)))
    scale = draw(st.sampled_from([None, None, 0.5]))
    dtype = draw(st.sampled_from([None, "f4", "f8", "g"]))
    return Field(
        name, sel=sel, window=window, pad=pad, crop=crop, axes=axes, scale=scale, dtype=dtype
    )


@st.composite
def storage(draw):
    dtype = draw(st.sampled_from(["<i4", ">i4", ">f8"]))
    if draw(st.booleans()) and draw(st.booleans()):
        return {"dtype": dtype}
    rows = draw(st.sampled_from([1, 2, 7, 64]))
    chunks = (rows, *draw(st.sampled_from([ROW, (2, 3, 1)])))
    compression = draw(st.sampled_from([None, "gzip", "gzip", "lzf"]))
    return {"dtype": dtype, "chunks": chunks, "maxshape": (None, *ROW), "compression": compression}


def write(folder, lengths, stored):
    """Two parts to a file. Every element differs from every other."""
    parts, start = [], 0
    for number, length in enumerate(lengths):
        values = np.arange(start, start + length * 60).reshape(length, *ROW)
        start += values.size
        parts.append({"a": values, "b": -values})
        with h5py.File(folder / f"{number // 2}.h5", "a") as file:
            for name, array in parts[-1].items():
                file.create_dataset(f"part{number}/{name}", data=array, **stored[name])
    return parts


def candidates(field, rows, row):
    """Each value that the field may have for this sample, one for each corner of its crop."""
    wanted = np.add(offsets_of(field.window), row)
    mask = (wanted >= 0) & (wanted < len(rows))
    values = np.stack([each[field.sel] for each in rows[wanted.clip(0, len(rows) - 1)]])
    values = values * (field.scale or 1)
    shape = values.shape[1:]
    crop = [field.crop] if isinstance(field.crop, int) else list(field.crop or ())
    size = [c or n for c, n in itertools.zip_longest(crop, shape)]
    for corner in np.ndindex(*(max(n - c, 0) + 1 for n, c in zip(shape, size, strict=True))):
        cut = values[(slice(None), *map(slice, corner, np.add(corner, size)))]
        lengths = cut.shape[1:]
        widths = [(0, 0), *((0, c - n) for c, n in zip(size, lengths, strict=True))]
        if field.pad == "edge":
            cut = np.pad(cut, widths, "edge")
        elif field.pad is not None:
            cut = np.pad(cut, widths, constant_values=field.pad)
            cut[~mask] = field.pad
        if field.axes is not None:
            is_counted = len(field.axes) == cut.ndim
            cut = cut.transpose(field.axes if is_counted else [0, *(a + 1 for a in field.axes)])
        yield cut if field.window is not None else cut[0], mask, lengths


def check_batch(batch, chosen, places, parts, is_shuffled):
    for key, field in chosen.items():
        for slot, sample in enumerate(batch["i"]):
            part, row = places[sample]
            allowed = list(candidates(field, parts[part][field.name], row))
            allowed = allowed if is_shuffled else allowed[:1]
            assert any(np.array_equal(batch[key][slot], each[0]) for each in allowed)
            _, mask, lengths = allowed[0]
            if field.pad is not None and field.window is not None:
                assert batch[f"{key}_mask"][slot].tolist() == mask.tolist()
            if field.pad is not None and field.crop is not None:
                found = np.atleast_1d(batch[f"{key}_lengths"][slot]).tolist()
                assert tuple(found) == lengths[: len(found)]
        assert field.dtype is None or batch[key].dtype == field.dtype
        assert batch[key].flags.c_contiguous and batch[key].dtype.isnative


def assert_same(batches, others):
    for batch, other in zip(batches, others, strict=True):
        assert batch.keys() == other.keys()
        for key in batch:
            np.testing.assert_array_equal(batch[key], other[key], strict=True)


@settings(max_examples=max(100, settings().max_examples // 4))
@given(data=st.data())
def test_rows(tmp_path_factory, data):
    draw, folder = data.draw, tmp_path_factory.mktemp("rows")
    lengths = [9, *draw(st.lists(st.integers(0, 45), max_size=4))]
    parts = write(folder, lengths, {"a": draw(storage()), "b": draw(storage())})
    chosen = {"x": draw(fields("a", True)), "y": draw(fields("b", True))}
    reach = [0, *(o for f in chosen.values() if f.pad is None for o in offsets_of(f.window))]
    places = [(p, r) for p, n in enumerate(lengths) for r in range(-min(reach), n - max(reach))]
    subset = draw(st.none() | st.lists(st.integers(0, len(places) - 1), min_size=1, max_size=60))
    batch_size, world_size = draw(st.integers(1, 6)), draw(st.sampled_from([1, 1, 2, 7]))
    options = {
        "parts": "part*",
        "subset": subset,
        "shuffle": draw(st.sampled_from([False, True, True, "exact"])),
        "drop_last": draw(st.booleans()) and len(subset or places) >= batch_size * world_size,
        "buffer_bytes": draw(st.sampled_from([1, 1, 3, 1000])) * batch_size * 7 * 960,
        "world_size": world_size,
        "index": "i",
        "accelerate": draw(st.sampled_from([True, True, True, False])),
    }
    seen, steps = [], set()
    for rank in range(world_size):
        with Loader(folder / "*.h5", chosen, batch_size, rank=rank, **options) as loader:
            batches, states = [], [loader.state_dict()]
            for batch in loader:
                batches.append(batch)
                states.append(json.loads(json.dumps(loader.state_dict())))
                check_batch(batch, chosen, places, parts, options["shuffle"])
                seen += batch["i"].tolist()
            steps |= {len(batches), len(loader)}
            for batch in batches[:1]:
                assert_same([loader.read(batch["i"])], [batch])
        if rank == 0:
            done = draw(st.integers(0, len(batches)))
            with Loader(folder / "*.h5", chosen, batch_size, rank=0, **options) as resumed:
                resumed.load_state_dict(states[done])
                assert_same(resumed, batches[done:])

    wanted = list(range(len(places))) if subset is None else subset
    assert len(steps) == 1 and loader.num_samples == len(wanted)
    if options["drop_last"]:
        assert len(seen) == len(wanted) - len(wanted) % (batch_size * world_size)
        assert all(seen.count(sample) <= wanted.count(sample) for sample in seen)
    else:
        assert sorted(seen) == sorted(wanted) if options["shuffle"] else seen == wanted


@settings(max_examples=max(60, settings().max_examples // 4))
@given(field=fields("a", False), stored=storage(), shuffle=st.booleans(), fits=st.booleans())
def test_parts(tmp_path_factory, field, stored, shuffle, fits):
    path = tmp_path_factory.mktemp("parts") / "clips.h5"
    values = np.arange(7 * 60).reshape(7, *ROW)
    stored = {key: value[1:] if type(value) is tuple else value for key, value in stored.items()}
    with h5py.File(path, "w") as file:
        for number, array in enumerate(values):
            file.create_dataset(f"clip{number}/a", data=array, **stored)
    options = {"parts": "clip*", "samples": "parts", "index": "i", "shuffle": shuffle}
    loader = Loader(path, {"x": field}, 3, **options)
    if not fits:
        loader = Loader(
            path, {"x": field}, 3, buffer_bytes=loader.explain().buffer_bytes - 1, **options
        )
    assert loader.explain().fields == {"x": "kept" if fits else "direct"}
    batches = list(loader)
    assert sorted(np.concatenate([batch["i"] for batch in batches])) == list(range(7))
    for batch in batches:
        check_batch(batch, {"x": field}, [(0, n) for n in range(7)], [{"a": values}], shuffle)
