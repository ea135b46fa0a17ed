"""Tiny files that declare a great deal."""

import zlib

import h5py
import numpy as np
import pytest

import h5fast
from support.isolation import run_python

MIB = 1 << 20


def one_dataset(file):
    file.create_dataset("x", (1 << 21, 1 << 21), "f4", chunks=(64, 64), fillvalue=7)


def unwritten(file):
    file.create_dataset("x", (1 << 21, 1 << 21), "f4", fillvalue=7)


def many_datasets(file):
    for name in ["x", *map(str, range(2000))]:
        file.create_dataset(name, (1 << 14, 1 << 14), "f4", chunks=(64, 64), fillvalue=7)


def many_names(file):
    file.create_dataset("x", (1 << 14, 1 << 14), "f4", chunks=(64, 64), fillvalue=7)
    for index in range(2000):
        file[str(index)] = file["x"]


def overflowing(file):
    file.create_dataset("x", (1 << 31, 1 << 31), "f8", chunks=(1, 64), fillvalue=7)


def virtual(file):
    file.create_virtual_dataset("x", h5py.VirtualLayout((1 << 21, 1 << 21), "f4"), fillvalue=7)


@pytest.mark.parametrize(
    "declare", [one_dataset, unwritten, many_datasets, many_names, overflowing, virtual]
)
def test_terabytes_are_refused_before_any_allocation_and_slices_still_read(tmp_path, declare):
    with h5py.File(tmp_path / "f.h5", "w") as file:
        declare(file)
    code = """
        import sys, h5fast
        from support.isolation import peak_bytes
        for accelerate in (True, False):
            try:
                h5fast.load(sys.argv[1], accelerate=accelerate)
            except h5fast.LimitError as error:
                assert "max_bytes" in str(error)
                print(h5fast.read(sys.argv[1], "x", (-1, slice(2)), accelerate=accelerate))
        assert peak_bytes() < 200 << 20
    """
    assert run_python(code, tmp_path / "f.h5").split("\n") == ["[7. 7.]"] * 2


@pytest.mark.parametrize("dtype", ["f4", "S8", h5py.string_dtype(), "f4,i2"])
def test_every_way_to_read_has_the_limit(tmp_path, dtype):
    with h5py.File(tmp_path / "f.h5", "w") as file:
        file.create_dataset("x", (4, 1 << 40), dtype, chunks=(1, 64))
    with h5fast.File(tmp_path / "f.h5") as file:
        data = file["x"]
        for read in [
            data.read,
            lambda: data[...],
            lambda: data[[2, 0]],
            lambda: data[0, ::-2],
            lambda: np.asarray(data),
            lambda: next(iter(data)),
            lambda: data.astype(dtype)[...],
        ]:
            with pytest.raises(h5fast.LimitError, match="f.h5: /x"):
                read()
        assert data[3, -5:].shape == (5,)


def test_a_batch_has_the_limit(tmp_path):
    with h5py.File(tmp_path / "f.h5", "w") as file:
        file.create_dataset("x", (MIB,), "u1")
    with h5fast.File(tmp_path / "f.h5", max_bytes=8 * MIB) as file:
        assert h5fast.read_batch([file["x"]] * 4).shape == (4, MIB)
        with pytest.raises(h5fast.LimitError):
            h5fast.read_batch([file["x"]] * 9)


@pytest.mark.parametrize("accelerate", [True, False])
@pytest.mark.parametrize("dtype", ["u1", "S1"])
def test_one_huge_chunk_counts_as_scratch(tmp_path, dtype, accelerate):
    with h5py.File(tmp_path / "f.h5", "w") as file:
        huge = {"chunks": (3 << 30,), "maxshape": (None,), "compression": "gzip"}
        file.create_dataset("x", (10,), dtype, **huge).id.write_direct_chunk(
            (0,), zlib.compress(b"0")
        )
    with pytest.raises(h5fast.LimitError, match="/x"):
        h5fast.read(tmp_path / "f.h5", "x", max_bytes=1 << 30, accelerate=accelerate)


@pytest.mark.parametrize("accelerate", [True, False])
def test_a_chunk_that_inflates_past_its_size_is_stopped(tmp_path, accelerate):
    with h5py.File(tmp_path / "f.h5", "w") as file:
        data = file.create_dataset("x", (10,), "u1", chunks=(10,), compression="gzip")
        data.id.write_direct_chunk((0,), zlib.compress(bytes(256 * MIB), 1))
    code = f"""
        import sys, h5fast
        from support.isolation import peak_bytes
        try:
            h5fast.load(sys.argv[1], accelerate={accelerate}, max_bytes=64 << 20)
        except h5fast.FormatError:
            print(peak_bytes())
    """
    assert int(run_python(code, tmp_path / "f.h5")) < 200 * MIB
