"""Headers with so many attributes or links that the parser indexes them."""

import ctypes

import h5py
import pytest

import h5fast

NAMES = ["n" * (number % 5) + str(number) for number in range(300)]


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_each_name_is_found_and_no_other(tmp_path, libver):
    creation = h5py.h5p.create(h5py.h5p.GROUP_CREATE)
    creation.set_link_creation_order(h5py.h5p.CRT_ORDER_TRACKED)
    creation.set_attr_phase_change(1000, 900)
    libhdf5 = ctypes.CDLL(h5py.h5p.__file__)  # h5py has no binding for this call
    assert libhdf5.H5Pset_link_phase_change(ctypes.c_int64(creation.id), 1000, 900) == 0
    with h5py.File(tmp_path / "x.h5", "w", libver=libver) as file:
        group = h5py.Group(h5py.h5g.create(file.id, b"group", gcpl=creation))
        for number, name in enumerate(NAMES):
            group[name], group.attrs[name] = number, -number
            group[NAMES[0]].attrs[name] = 2 * number
    with h5fast.File(tmp_path / "x.h5", trusted=False) as file:
        for number, name in enumerate(NAMES):
            assert file[f"group/{name}"][()] == number
            assert file["group"].attrs[name] == -number
            assert file["group"][NAMES[0]].attrs[name] == 2 * number
            assert f"{name}x" not in file["group"]
            assert f"{name}x" not in file["group"].attrs
