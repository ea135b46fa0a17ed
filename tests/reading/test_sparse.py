"""SparseMatrix means what SciPy means, and refuses what is not a matrix."""

import pickle
import subprocess
import sys

import h5py
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import h5fast
from h5fast._sparse import stored
from support.strategies import select, selections, targets

STYLES = ["csr", "csc", "old csr", "old csc", "10x"]


def write(path, style, shape, data, indices, indptr, **storage):
    with h5py.File(path, "w") as file:
        group = file.create_group("X")
        for name, values in {"data": data, "indices": indices, "indptr": indptr}.items():
            group.create_dataset(name, data=values, **(storage if len(values) else {}))
        if style == "10x":
            group["shape"] = np.array(shape[::-1], "i4")
        elif style.startswith("old"):
            group.attrs.update(h5sparse_format=np.bytes_(style[-3:]), h5sparse_shape=shape)
        else:
            group.attrs.update({"encoding-type": f"{style}_matrix", "shape": shape})
    return path


def write_random(path, style, shape, most, dtype="f4", index_dtype="i4", seed=0, **storage):
    """Lines of up to `most` entries, unsorted and with duplicates. Returns the dense matrix."""
    rng = np.random.default_rng(seed)
    by_columns = style.endswith("csc")
    lines, length = shape[::-1] if by_columns else shape
    indptr = np.cumsum([0, *rng.integers(0, most + 1 if length else 1, lines)])
    indices = rng.integers(0, max(length, 1), indptr[-1])
    data = (rng.random(indptr[-1]) * 100).astype(dtype)
    write(
        path, style, shape, data, indices.astype(index_dtype), indptr.astype(index_dtype), **storage
    )
    kind = scipy.sparse.csc_array if by_columns else scipy.sparse.csr_array
    return kind((data.astype(data.dtype.newbyteorder("=")), indices, indptr), shape).toarray()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("sparse") / "x.h5"


@given(
    data=st.data(),
    style=st.sampled_from(STYLES),
    shape=st.tuples(st.integers(0, 30), st.integers(0, 30)),
    most=st.sampled_from([1, 4, 300]),
    dtype=st.sampled_from(["?", "i1", ">u2", "i4", "f4", ">f8", "c16"]),
    index_dtype=st.sampled_from(["u2", "i4", ">u4", "i8", "u8"]),
    storage=st.sampled_from([{}, {"compression": "gzip", "chunks": True}]),
    accelerate=st.booleans(),
    is_large=st.booleans(),
)
def test_rows_are_scipys(
    path, data, style, shape, most, dtype, index_dtype, storage, accelerate, is_large
):
    dense = write_random(path, style, shape, most, dtype, index_dtype, **storage)
    with h5fast.File(path, accelerate=accelerate) as file, pytest.MonkeyPatch.context() as patch:
        if is_large:
            patch.setattr(stored, "_FEW_OFFSETS", 0)
            patch.setattr(stored, "_SPAN_BYTES", 100 * stored._SPAN_ENTRY_BYTES)
            patch.setattr(stored, "_SHORT_RUN", 4)
        matrix = h5fast.SparseMatrix(file["X"])
        assert (matrix.shape, matrix.dtype, matrix.nnz) == (shape, dense.dtype, len(file["X/data"]))
        np.testing.assert_array_equal(np.asarray(matrix), dense, strict=True)
        for _ in range(3):
            rows = data.draw(selections(shape[:1]))
            expected = dense[select(np.arange(shape[0]), rows)]
            np.testing.assert_array_equal(matrix.read(rows), expected, strict=True)
            if expected.ndim < 3:
                assert matrix[rows].format == "csr"
                np.testing.assert_array_equal(matrix[rows].toarray(), np.atleast_2d(expected))
            wide = "c16" if dtype == "c16" else data.draw(st.sampled_from(["f4", ">f8"]))
            out, whole = data.draw(targets(expected.shape, wide))
            blank = whole.copy()
            out[...] = expected
            filled = whole.copy()
            whole[...] = blank
            assert matrix.read(rows, out) is out
            np.testing.assert_array_equal(whole, filled)


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_what_anndata_writes(tmp_path, compression):
    anndata = pytest.importorskip("anndata")
    counts = scipy.sparse.random(50, 40, 0.2, "csr", "f4", 0)
    cells = anndata.AnnData(counts, layers={"columns": counts.tocsc(), "none": counts * 0})
    cells.write_h5ad(tmp_path / "cells.h5ad", compression=compression)
    with h5fast.File(tmp_path / "cells.h5ad") as file:
        for name, scale in {"X": 1, "layers/columns": 1, "layers/none": 0}.items():
            values = h5fast.SparseMatrix(file[name]).read([7, 3, 7])
            np.testing.assert_array_equal(values, counts.toarray()[[7, 3, 7]] * scale)
        with pytest.raises(h5fast.DTypeError, match="pass its member 'X'"):
            h5fast.SparseMatrix(file)


GOOD = {"shape": (3, 3), "data": [1.0, 2, 3, 4], "indices": [0, 2, 1, 0], "indptr": [0, 2, 3, 4]}


@pytest.mark.parametrize("style", ["csr", "csc", "10x"])
@pytest.mark.parametrize("few_offsets", [0, 100])
@pytest.mark.parametrize(
    ("member", "values", "message"),
    [
        ("indices", [0, 3, 1, 0], "/X/indices: .* out of range"),
        ("indices", [0, -1, 1, 0], "/X/indices: .* out of range"),
        ("indices", [0, 2**32 + 1, 1, 0], "/X/indices: .* out of range"),
        ("indices", np.array([0, 2**64 - 1, 1, 0], "u8"), "/X/indices: .* out of range"),
        ("indices", [0, 2, 1], "/X/indices: .* 3 indices for 4 values"),
        ("indices", [0.0, 2, 1, 0], "/X/indices: .* not integers"),
        ("indices", [[0, 2, 1, 0]], "/X/indices: .* one axis"),
        ("indptr", [0, 3, 2, 4], "/X/indptr: .* fall"),
        ("indptr", [0, -1, 3, 4], "/X/indptr: .* fall"),
        ("indptr", [0, 2, 2**40, 4], "/X/indptr: .* fall"),
        ("indptr", [0, 2, 3, 5], "/X/indptr: .* from 0 to 5"),
        ("indptr", [1, 2, 3, 4], "/X/indptr: .* from 1 to 4"),
        ("indptr", [0, 2, 4], "/X/indptr: .* needs 4"),
        ("data", np.array([b"a"] * 4), "/X/data: .* not numbers"),
        ("shape", (3, -3), "/X: .* two lengths"),
        ("shape", (3, 3, 3), "/X: .* shape"),
    ],
)
def test_damage_is_named(path, monkeypatch, style, few_offsets, member, values, message):
    monkeypatch.setattr(stored, "_FEW_OFFSETS", few_offsets)
    out = np.full((3, 3), 9.0)
    with (
        h5fast.File(write(path, style, **GOOD | {member: values})) as file,
        pytest.raises(h5fast.FormatError, match=f"x.h5: {message}"),
    ):
        h5fast.SparseMatrix(file["X"]).read(out=out)
    assert (out == 9).all()


def test_one_row_of_a_long_matrix_checks_its_own_offsets(path, monkeypatch):
    monkeypatch.setattr(stored, "_FEW_OFFSETS", 0)
    with h5fast.File(write(path, "csr", **GOOD | {"indptr": [0, -2, 9, 4]})) as file:
        matrix = h5fast.SparseMatrix(file["X"])
        with pytest.raises(h5fast.FormatError, match="not between 0 and 4"):
            matrix.read(1)


def test_bad_arguments(path):
    with h5fast.File(write(path, "csr", **GOOD | {"data": [1, 2, 300, 4]})) as file:
        matrix = h5fast.SparseMatrix(file["X"])
        for error, message, call in [
            (h5fast.DTypeError, "dense dataset", lambda: h5fast.SparseMatrix(file["X/data"])),
            (TypeError, "expected a Group", lambda: h5fast.SparseMatrix(path)),
            (IndexError, "/X: index 3 is out of range", lambda: matrix.read([0, 3])),
            (IndexError, "only rows", lambda: matrix[0, 1]),
            (IndexError, "one axis", lambda: matrix[np.zeros((2, 2), int)]),
            (h5fast.ShapeError, "target shape", lambda: matrix.read([0], np.empty(3))),
            (h5fast.TargetError, "read-only", lambda: matrix.read(0, bytes(3))),
            (h5fast.DTypeError, "forbids", lambda: matrix.read(dtype="u2")),
            (h5fast.DTypeError, "does not fit", lambda: matrix.read(dtype="i1")),
        ]:
            with pytest.raises(error, match=message):
                call()
        assert matrix.read(1, dtype="u1", casting="unsafe").tolist() == [0, 255, 0]
    with pytest.raises(ValueError, match="closed"):
        matrix.read([])


def test_a_very_wide_matrix_stays_sparse(path):
    columns = [2**39, 2**20, 2**39, 0]
    write(path, "csr", (1, 2**40), np.array([1, 2, 3, 4], "f2"), columns, [0, 4])
    with h5fast.File(path, max_bytes=2**26) as file:
        matrix = h5fast.SparseMatrix(file["X"])
        assert dict(zip(matrix[0].indices, matrix[0].data, strict=True)) == {
            0: 4,
            2**20: 2,
            2**39: 4,
        }
        with pytest.raises(h5fast.LimitError):
            matrix.read(0)


def test_only_the_rows_entries_are_read(path):
    write(path, "csr", (3, 3), np.ones(3), [0, 1, 2], [0, 1, 2, 3], chunks=(1,), fletcher32=True)
    with h5py.File(path, "r+") as file:
        for name in ("data", "indices"):
            file["X"][name].id.write_direct_chunk((1,), b"not a number")
    with h5fast.File(path) as file:
        matrix = h5fast.SparseMatrix(file["X"])
        assert matrix.read([2, 0]).tolist() == [[0, 0, 1], [1, 0, 0]]
        with pytest.raises(h5fast.FormatError):
            matrix.read(1)


def test_a_tensor_is_a_target(path):
    torch = pytest.importorskip("torch")
    dense = write_random(path, "10x", (9, 20), 5, "i4")
    out = torch.ones(2, 20, dtype=torch.bfloat16)
    with h5fast.File(path) as file:
        assert h5fast.SparseMatrix(file["X"]).read(torch.tensor([4, 1]), out) is out
    assert torch.equal(out, torch.from_numpy(dense[[4, 1]]).bfloat16())


def test_a_pickle_holds_no_data_and_notices_a_change(tmp_path):
    dense = write_random(tmp_path / "x.h5", "csr", (5000, 7), 2)
    with h5fast.File(tmp_path / "x.h5") as file:
        matrix = h5fast.SparseMatrix(file["X"])
        matrix.read(0)
        pickled = pickle.dumps(matrix)
    assert len(pickled) < 2000
    np.testing.assert_array_equal(pickle.loads(pickled).read(), dense)
    write_random(tmp_path / "new.h5", "csr", (5000, 7), 3)
    (tmp_path / "new.h5").replace(tmp_path / "x.h5")
    with pytest.raises(h5fast.FileChangedError):
        pickle.loads(pickled).read(0)


def test_nothing_is_imported_before_it_is_needed(path):
    program = """
import sys, h5fast
assert not [name for name in sys.modules if "sparse" in name]
sys.modules["scipy"] = None
matrix = h5fast.SparseMatrix(h5fast.File(sys.argv[1])["X"])
print(matrix.read(0))
matrix[0]
"""
    command = [sys.executable, "-c", program, write(path, "csr", **GOOD)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "[1. 0. 2.]\n"
    assert "pip install scipy" in result.stderr
