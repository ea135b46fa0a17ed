"""Fields that are not plain rows of numbers, the ways to name sources, and bad input."""

import io

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import h5fast
from h5fast import Field, Loader

RECORD = np.dtype([("pt", ">f4"), ("n", "i2"), ("p", "f8", 3), ("tag", "S3")])
#: Small enough that compressed fields roll, or large enough that they are kept.
BUFFERS = pytest.mark.parametrize("buffer_bytes", [6000, 2**30])


def write(path, options=None, **datasets):
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            file.create_dataset(name, data=values, **options or {})
    return path


def epoch(source, fields, batch_size=4, **options):
    """A shuffled epoch's batches, joined and put back in order."""
    batches = list(Loader(source, fields, batch_size, shuffle=True, index="i", **options))
    joined = {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}
    assert sorted(joined["i"]) == list(range(len(joined["i"])))
    return {key: values[joined["i"].argsort()] for key, values in joined.items()}


@BUFFERS
@pytest.mark.parametrize("options", [{}, {"chunks": (8,), "compression": "gzip"}])
def test_records_and_strings(tmp_path, buffer_bytes, options):
    records = np.array([(n / 2, n, [n, 1, -n], b"t%d" % (n % 9)) for n in range(200)], RECORD)
    texts = np.array([f"é{n}" * (n % 3) for n in range(200)], h5py.string_dtype())
    path = write(tmp_path / "a.h5", options, jets=records, texts=texts)
    fields = {
        "whole": "jets",
        "pt": Field("jets", sel="pt", scale=2, window=2, pad=-1),
        "pair": Field("jets", sel=("n", "pt"), dtype="f4", scale=[1, 4]),
        "z": Field("jets", sel=("p", 2), dtype="i4", casting="unsafe"),
        "tag": Field("jets", sel="tag"),
        "bytes": Field("jets", sel="tag", dtype="S2"),
        "text": "texts",
    }
    found, n = epoch(path, fields, buffer_bytes=buffer_bytes), np.arange(200)
    assert_array_equal(found["whole"], records.astype(RECORD.newbyteorder("=")), strict=True)
    assert_array_equal(found["pt"], np.c_[n, [*n[1:], -1]].astype("f4"), strict=True)
    assert_array_equal(found["pair"], np.c_[n, 2 * n].astype("f4"), strict=True)
    assert_array_equal(found["z"], -n.astype("i4"), strict=True)
    assert found["tag"].tolist() == [tag.decode() for tag in records["tag"]]
    assert_array_equal(found["bytes"], records["tag"].astype("S2"), strict=True)
    assert found["text"].tolist() == texts.tolist()


def test_sequences_stay_apart_unless_they_are_padded(tmp_path):
    clips = np.array([np.arange(n, dtype="i2") for n in (3, 0, 5, 2)], h5py.vlen_dtype("i2"))
    path = write(tmp_path / "a.h5", clips=clips)
    fields = {
        "a": "clips",
        "b": Field("clips", pad=-1, scale=2),
        "c": Field("clips", crop=3, pad=0),
    }
    loader = Loader(path, fields, 4)
    (batch,) = loader
    assert [clip.tolist() for clip in batch["a"]] == [clip.tolist() for clip in clips]
    assert batch["b"][[0, 2]].tolist() == [[0, 2, 4, -1, -1], [0, 2, 4, 6, 8]]
    assert batch["c"].tolist() == [[0, 1, 2], [0, 0, 0], [0, 1, 2], [0, 1, 0]]
    assert (batch["b_lengths"].tolist(), batch["c_lengths"].tolist()) == (
        [3, 0, 5, 2],
        [3, 0, 3, 2],
    )
    batch["a"][0][:] = 9
    assert loader.read([0])["a"][0].tolist() == [0, 1, 2]
    with pytest.raises(h5fast.ShapeError, match="/clips: field 'clips'.*give the Field a pad"):
        list(Loader(path, [Field("clips", dtype="f4")], 4))


@pytest.mark.parametrize("buffer_bytes", [40, 2**30])
@pytest.mark.parametrize("most_kept", [2, 4096])
def test_clips_of_any_length_with_attributes(tmp_path, monkeypatch, most_kept, buffer_bytes):
    monkeypatch.setattr("h5fast._loader.nodes._MOST_KEPT", most_kept)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for number, length in enumerate([4, 0, 2, 6, 3]):
            file[f"clips/{number}"] = np.arange(length, dtype="i2") + 10 * number
            file[f"clips/{number}"].attrs.update(who=f"s{number}", gain=[number, 1.5])
    fields = {
        "x": Field(".", pad=-1),
        "last": Field(".", sel=[-1, 0]),
        "who": Field(".", attribute="who"),
        "gain": Field(".", attribute="gain", sel=0, dtype="f4"),
    }
    options = {"parts": "clips/*", "samples": "parts", "buffer_bytes": buffer_bytes}
    first, second = Loader(tmp_path / "a.h5", fields, 2, **options)
    assert first["x"].tolist() == [[0, 1, 2, 3], [20, 21, -1, -1]]
    assert (second["x"].shape, second["x_lengths"].tolist()) == ((2, 6), [6, 3])
    assert second["last"].tolist() == [[35, 30], [42, 40]]
    assert second["who"].tolist() == ["s3", "s4"]
    assert_array_equal(second["gain"], np.float32([3, 4]), strict=True)
    by_rows = epoch(tmp_path / "a.h5", [".", fields["who"]], parts="**/[0-9]")
    assert by_rows["who"].tolist() == [f"s{value // 10}" for value in by_rows["."]]


def test_an_image_and_its_mask_are_cut_at_one_random_place(tmp_path):
    masks = np.tile(np.arange(48).reshape(6, 8), (200, 1, 1))
    path = write(tmp_path / "a.h5", images=masks[:, None].repeat(3, 1), masks=masks)
    fields = [Field("images", crop=(None, 4, 4)), Field("masks", crop=(4, 4))]
    found = epoch(path, fields, 50)
    assert_array_equal(found["images"][:, 1], found["masks"])
    assert set(found["masks"][:, 0, 0]) == set(masks[0, :3, :5].flat)


def test_a_mask_of_several_axes_and_a_scale_for_each_channel(tmp_path):
    images = np.arange(5 * 24, dtype="u1").reshape(5, 2, 4, 3)
    mask, scale = images[0] % 5 == 0, np.float32([1, 2, 4])[:, None, None]
    fields = {"a": Field("x", sel=mask), "b": Field("x", axes=(2, 0, 1), scale=scale, bias=-scale)}
    found = epoch(write(tmp_path / "a.h5", x=images), fields)
    assert_array_equal(found["a"], images[:, mask], strict=True)
    assert_array_equal(found["b"], images.transpose(0, 3, 1, 2) * scale - scale, strict=True)


@BUFFERS
@pytest.mark.parametrize("form", ["csr", "csc"])
def test_sparse_rows(tmp_path, buffer_bytes, form):
    sparse = pytest.importorskip("scipy.sparse")
    dense = np.random.RandomState(0).poisson(0.3, (300, 20)).astype("f4")
    for number, share in enumerate(np.split(dense, [100, 100])):
        matrix = sparse.csr_matrix(share, dtype=("f4", "f4", "i2")[number]).asformat(form)
        arrays = {f"X/{name}": getattr(matrix, name) for name in ("data", "indices", "indptr")}
        options = {"chunks": (32,), "maxshape": (None,), "compression": "gzip"}
        with h5py.File(write(tmp_path / f"{number}.h5ad", options, **arrays), "a") as file:
            file["X"].attrs.update({"encoding-type": f"{form}_matrix", "shape": share.shape})
    fields = {"all": Field("X", dtype="f8"), "some": Field("X", sel=[7, 2], dtype="f4", scale=2)}
    found = epoch(tmp_path / "*.h5ad", fields, buffer_bytes=buffer_bytes)
    assert_array_equal(found["all"], dense.astype("f8"), strict=True)
    assert_array_equal(found["some"], 2 * dense[:, [7, 2]], strict=True)
    with h5py.File(tmp_path / "2.h5ad", "a") as file:
        file["X/indices"][5] = 1000
    with pytest.raises(h5fast.FormatError, match="2.h5ad: /X/indices.*out of range"):
        epoch(tmp_path / "*.h5ad", fields, buffer_bytes=buffer_bytes)


@BUFFERS
def test_a_virtual_dataset_is_mixed_by_its_sources_chunks(shards, rows, buffer_bytes):
    layout = h5py.VirtualLayout((2048, 64), "i4")
    for n in 0, 1:
        layout[n * 1024 : (n + 1) * 1024] = h5py.VirtualSource(f"shard{n}.h5", "packed", (1024, 64))
    with h5py.File(shards.with_name("all.h5"), "w") as file:
        file.create_virtual_dataset("x", layout)
    options = {"buffer_bytes": 20 * buffer_bytes}
    assert_array_equal(epoch(shards.with_name("all.h5"), ["x"], 64, **options)["x"], rows[:2048])
    facts = Loader(shards.with_name("all.h5"), ["x"], 64, **options).explain()
    assert facts.fields == {"x": "kept" if buffer_bytes == 2**30 else "rolling"}


def test_sources_of_every_kind(tmp_path):
    path = write(tmp_path / "a[1].h5", **{"x": [1, 2], "group/x": [3]})
    empty = write(tmp_path / "empty.h5")
    with h5fast.File(path) as file:
        sources = [path, empty, path.read_bytes(), io.BytesIO(path.read_bytes()), file["group"]]
        with Loader(iter(sources), ["x"], 9) as loader:
            assert [batch["x"].tolist() for batch in loader] == [[1, 2, 1, 2, 1, 2, 3]]
        assert file["x"][0] == 1


def test_subsets_and_samples_of_ones_own_choice(tmp_path):
    loader = Loader(write(tmp_path / "a.h5", x=range(5)), ["x"], 9, subset=np.arange(5) % 2 == 1)
    assert [batch["x"].tolist() for batch in loader] == [[1, 3]]
    assert loader.read([4, -5, 4])["x"].tolist() == [4, 0, 4]
    assert loader.read([])["x"].shape == (0,)
    with pytest.raises(IndexError, match="sample 5, but there are 5"):
        loader.read([5])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"source": "none*.h5"}, FileNotFoundError, "No file matches"),
        ({"source": {"a.h5"}}, TypeError, "sorted"),
        ({"parts": "demo_*"}, h5fast.NotFoundError, "a.h5: /: nothing matches.*'group'"),
        ({"fields": ["only_a"]}, h5fast.NotFoundError, "b.h5.*only_a"),
        ({"fields": ["x", "short"]}, h5fast.ShapeError, "b.h5: /short: field 'short' has 3 rows"),
        ({"fields": ["wide"]}, h5fast.ShapeError, r"b.h5: /wide: field 'wide'.*\(3,\).*\(2,\)"),
        ({"fields": ["deep"]}, h5fast.ShapeError, "b.h5: /deep: field 'deep'.*as many axes"),
        ({"fields": ["typed"]}, h5fast.DTypeError, "b.h5: /typed: field 'typed' is float64"),
        ({"fields": [Field("typed", dtype="i8")]}, h5fast.DTypeError, "b.h5: /typed.*casting"),
        ({"fields": ["scalar"]}, h5fast.ShapeError, 'a.h5: /scalar.*samples="parts"'),
        ({"fields": ["group"]}, h5fast.DTypeError, "a.h5: /group.*members: 'codes'"),
        ({"fields": [Field(".", attribute="k")]}, h5fast.NotFoundError, "a.h5.*attribute 'k'"),
        ({"fields": [Field("x", crop=3)]}, h5fast.ShapeError, "a.h5: /x.*too small for crop=3"),
        ({"fields": [Field("x", crop=(1, 1))]}, h5fast.ShapeError, "too few axes"),
        ({"fields": [Field("x", axes=(1, 0))]}, h5fast.ShapeError, "must be an order of"),
        ({"fields": [Field("x", sel=2)]}, IndexError, "a.h5: /x: field 'x': index 2"),
        ({"fields": [Field("x", scale=[1, 2, 3])]}, h5fast.ShapeError, "does not broadcast"),
        ({"fields": [Field("x", pad=0.5)]}, h5fast.DTypeError, "not a value of int64"),
        ({"fields": ["x", Field("x")]}, ValueError, "two fields"),
        ({"index": "x"}, ValueError, "two entries"),
        ({"window": 5}, h5fast.ShapeError, "no window fits"),
        ({"window": 2, "samples": "parts"}, ValueError, "needs samples"),
        ({"buffer_bytes": 31}, ValueError, "a.h5: /x.*too small for one batch of 2"),
        (
            {"max_bytes": 2**20, "fields": [Field("x", crop=2**20, pad=0)]},
            h5fast.LimitError,
            "a.h5",
        ),
        ({"fields": {"x"}}, TypeError, r"sorted\(fields\)"),
        ({"parts": {"."}}, TypeError, r"sorted\(parts\)"),
        ({"subset": []}, ValueError, "subset is empty"),
        ({"drop_last": True, "batch_size": 9}, ValueError, "drop_last leaves no batch"),
        ({"subset": [True]}, ValueError, "mask of 1, but there are 8"),
        ({"subset": [0.5]}, TypeError, "sample numbers or a mask"),
        ({"world_size": 2}, ValueError, "needs a rank"),
        ({"shuffle": "yes"}, ValueError, "shuffle must be"),
        ({"device": "cuda"}, ValueError, 'framework="pt"'),
    ],
)
def test_bad_input_is_refused_at_the_start(tmp_path, monkeypatch, arguments, error, message):
    monkeypatch.chdir(tmp_path)
    x = np.zeros((4, 2), "i8")
    same = {"x": x, "scalar": 1, "group/codes": x}
    write("a.h5", **same, short=x, wide=x, deep=x, typed=x, only_a=x)
    write("b.h5", **same, short=x[1:], wide=x[:, [0, 1, 1]], deep=x[:, 0], typed=x / 1)
    with pytest.raises(error, match=message):
        Loader(**{"source": "*.h5", "fields": ["x"], "batch_size": 2} | arguments)


@pytest.mark.parametrize("field", ["enum", "kind/codes"])
def test_a_code_must_mean_the_same_in_every_part(tmp_path, field):
    vocabularies = {"a": ["B", "T"], "longer": ["B", "T", "NK"], "other": ["NK", "T"]}
    for name, categories in vocabularies.items():
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            members = {category: code for code, category in enumerate(categories)}
            file.create_dataset("enum", data=[1, 0], dtype=h5py.enum_dtype(members))
            file["kind/codes"], file["kind/categories"] = [1, 0], categories
    with h5fast.Loader([tmp_path / "a.h5", tmp_path / "longer.h5"], [field], 4) as loader:
        assert next(iter(loader))[field].tolist() == [1, 0, 1, 0]
    with pytest.raises(h5fast.DTypeError, match=r"other\.h5.*code 0 means b?'NK'.*a\.h5"):
        h5fast.Loader(tmp_path / "*.h5", [field], 4)


def test_patterns_that_overlap_repeat_no_part(tmp_path):
    path = write(tmp_path / "a.h5", demo_1=[1], demo_2=[2], demo_10=[10])
    (batch,) = Loader(path, ["."], 9, parts=["demo_?", "demo_*"])
    assert batch["."].tolist() == [1, 2, 10]


def test_a_data_loaders_option_is_explained():
    with pytest.raises(TypeError, match="num_workers.*threads of its own"):
        h5fast.Loader("f.h5", ["x"], 4, num_workers=4)
