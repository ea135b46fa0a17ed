"""Files that anndata has written, and 10x's layout."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import h5fast
from h5fast import Field, Loader

sparse = pytest.importorskip("scipy.sparse")
COUNTS = np.random.RandomState(0).poisson(np.linspace(0, 1, 900)[:, None] ** 4, (900, 300))
GENES = [f"ENSG{number:05}" for number in range(300)]
BUFFERS = pytest.mark.parametrize("buffer_bytes", [60_000, 2**30])


def write_h5ad(path, rows, kinds, genes=GENES, compression=None):
    anndata = pytest.importorskip("anndata")
    counts = sparse.csr_matrix(COUNTS[rows], dtype="f4")
    obs = {"obs_names": [f"cell{row}" for row in rows], "kind": kinds, "depth": rows / 2}
    layers = {"by_gene": counts.tocsc(), "dense": counts.toarray()}
    cells = anndata.AnnData(counts, obs, {"var_names": genes}, layers=layers)
    with anndata.settings.override(allow_write_nullable_strings=True):
        cells.write_h5ad(path, compression=compression)


def write_10x(path, counts, genes):
    """As Cell Ranger does: genes by cells, by columns, with falling indices."""
    matrix = sparse.csc_matrix(counts.T[::-1])
    members = {
        "data": matrix.data.astype("i4"),
        "indices": len(genes) - 1 - matrix.indices.astype("i8"),
        "indptr": matrix.indptr.astype("i8"),
        "shape": np.array(matrix.shape, "i4"),
        "barcodes": np.array([f"AAAC{row}-1" for row in range(len(counts))], "S18"),
        "features/id": np.array(genes, "S"),
    }
    with h5py.File(path, "w") as file:
        for name, values in members.items():
            options = {"chunks": (min(len(values), 800),), "compression": "gzip", "shuffle": True}
            file.create_dataset(f"matrix/{name}", data=values, **options)


def batches_of(source, fields, **options):
    batches = list(Loader(source, fields, 16, shuffle=True, index="i", **options))
    assert sorted(np.concatenate([batch["i"] for batch in batches])) == list(range(len(COUNTS)))
    return batches


@BUFFERS
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_what_anndata_writes(tmp_path, buffer_bytes, compression):
    """Each file has its own categories, and strings that never repeat get none."""
    kinds = np.array([*["B", "T", None] * 150, *["T", "NK"] * 223, *"wxyz"], object)
    for number, rows in enumerate(np.split(np.arange(900), [450, 896])):
        write_h5ad(tmp_path / f"{number}.h5ad", rows, kinds[rows], compression=compression)
    fields = {"X": "X", "kind": "obs/kind", "depth": "obs/depth"}
    fields["some"] = Field("layers/by_gene", sel=[9, 3], dtype="i2", casting="unsafe")
    for batch in batches_of(tmp_path / "*.h5ad", fields, buffer_bytes=buffer_bytes):
        rows = batch["i"]
        assert_array_equal(batch["X"], COUNTS[rows].astype("f4"), strict=True)
        assert_array_equal(batch["some"], COUNTS[rows][:, [9, 3]].astype("i2"), strict=True)
        assert batch["kind"].tolist() == kinds[rows].tolist()
        assert_array_equal(batch["depth"], rows / 2)


@BUFFERS
def test_the_layout_of_10x(tmp_path, buffer_bytes):
    write_10x(tmp_path / "a.h5", COUNTS, GENES)
    fields = {"X": Field("matrix", dtype="f4"), "barcode": "matrix/barcodes"}
    for batch in batches_of(tmp_path / "a.h5", fields, buffer_bytes=buffer_bytes):
        assert_array_equal(batch["X"], COUNTS[batch["i"]].astype("f4"), strict=True)
        assert batch["barcode"].tolist() == [f"AAAC{row}-1" for row in batch["i"]]


@pytest.mark.parametrize("width", [2**16, 2**16 + 1])
def test_the_last_column_of_a_wide_matrix(tmp_path, width):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"], file["indices"], file["indptr"] = [7, 8], [width - 1, 1], [0, 2]
        file["shape"] = width, 1
    (batch,) = Loader(tmp_path / "a.h5", ["."], 1)
    assert (np.flatnonzero(batch["."]).tolist(), batch["."][0, -1]) == ([1, width - 1], 7)


@pytest.mark.parametrize("field", ["X", "layers/dense", "matrix"])
def test_a_gene_must_have_one_column_in_every_part(tmp_path, field):
    spellings = {"a": GENES, "lower": [gene.lower() for gene in GENES], "turned": GENES[::-1]}
    for name, genes in spellings.items():
        if field == "matrix":
            write_10x(tmp_path / name, COUNTS[-2:], genes)
        else:
            write_h5ad(tmp_path / name, np.arange(2), ["B", "B"], genes)
    assert len(Loader([tmp_path / "a", tmp_path / "lower", tmp_path / "a"], [field], 1)) == 6
    with pytest.raises(h5fast.ShapeError, match="turned: .* column 0 is b'ENSG00299'"):
        Loader(tmp_path / "*", [field], 1)


def test_codes_are_checked(tmp_path):
    for name, categories in ("a", ["B", "T"]), ("b", ["T"]):
        with h5py.File(tmp_path / name, "w") as file:
            file["obs/old"] = file["obs/kind/codes"] = [0, 1]
            file["obs/__categories/old"] = file["obs/kind/categories"] = categories
    with pytest.raises(h5fast.DTypeError, match="code 0 means b'T'"):
        Loader(tmp_path / "*", ["obs/old"], 4)
    with pytest.raises(h5fast.DTypeError, match="for numbers, name its member 'codes'"):
        Loader(tmp_path / "a", [Field("obs/kind", dtype="i8")], 4)
    with pytest.raises(h5fast.FormatError, match="b: /obs/kind/codes: a code has no category"):
        list(Loader(tmp_path / "*", ["obs/kind"], 4))


@pytest.mark.parametrize("buffer_bytes", [20_000, 2**30])
@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_a_matrix_by_columns_adds_its_duplicates_before_it_converts(
    tmp_path, monkeypatch, buffer_bytes, dtype
):
    monkeypatch.setattr("h5fast._loader.sparse._LEAST_SPAN_BYTES", 0)
    monkeypatch.setattr("h5fast._loader.transit._MOST_PIECE_BYTES", 30_000)
    random = np.random.RandomState(0)
    indptr = np.cumsum([0, *random.choice([0, 5, 700], 30)])
    indices, data = random.randint(0, 300, indptr[-1]), random.randint(0, 256, indptr[-1], "u1")
    dense = np.zeros((300, 30), "u1")
    np.add.at(dense, (indices, np.arange(30).repeat(np.diff(indptr))), data)  # which wraps round
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({"X/data": data, "X/indices": indices, "X/indptr": indptr})
        file["X"].attrs.update({"encoding-type": "csc_matrix", "shape": dense.shape})
    subset = random.randint(0, 299, 900)  # so that a row is often in several slots
    options = {"subset": subset, "shuffle": True, "index": "i", "buffer_bytes": buffer_bytes}
    seen = []
    for batch in Loader(tmp_path / "a.h5", [Field("X", dtype=dtype, window=2)], 8, **options):
        assert_array_equal(
            batch["X"], dense[batch["i"][:, None] + [0, 1]].astype(dtype), strict=True
        )
        seen += batch["i"].tolist()
    assert sorted(seen) == sorted(subset)
