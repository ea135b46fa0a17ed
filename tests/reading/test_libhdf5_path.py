"""Which call of libhdf5's makes a read, and into whose memory."""

import json
import os
import sys

import h5py
import hdf5plugin
import numpy as np
import pytest

import h5fast
from tests.support.isolation import as_linked, run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD and /proc")

SPY = """
#include <stdint.h>
int (*real)(int64_t, const char *, int64_t, void *);
int calls;
void *buffer;
int H5LTread_dataset(int64_t location, const char *name, int64_t type, void *out) {
  calls++;
  buffer = out;
  return real(location, name, type, out);
}
"""
READ = """
    import ctypes, json, os, sys
    import numpy as np
    import h5fast

    with open("/proc/self/maps") as maps:
        library = next(line.split()[-1] for line in maps if "libhdf5" in line and "_hl" in line)
    spy = ctypes.CDLL(os.environ["LD_PRELOAD"].split()[-1])
    real = ctypes.cast(ctypes.CDLL(library).H5LTread_dataset, ctypes.c_void_p)
    ctypes.c_void_p.in_dll(spy, "real").value = real.value
    calls, buffer = ctypes.c_int.in_dll(spy, "calls"), ctypes.c_void_p.in_dll(spy, "buffer")

    def watch(name, rows, dtype, accelerate):
        expected = np.arange(1024 * 1024).reshape(1024, 1024)[:rows]
        out = np.zeros(expected.shape, dtype)
        calls.value = buffer.value = 0
        h5fast.read(sys.argv[1], name, slice(rows), out=out, accelerate=accelerate)
        assert (out == expected).all()
        return calls.value, buffer.value == out.ctypes.data

    print(json.dumps([watch(*case) for case in json.loads(sys.argv[2])]))
"""


def test_a_whole_read_is_one_h5lt_call_into_out_itself(tmp_path, preload):
    path = tmp_path / "x.h5"
    values = np.arange(1024 * 1024, dtype="f4").reshape(1024, 1024)
    with h5py.File(path, "w") as f:
        f["raw"] = values
        f.create_dataset("chunked", data=values, chunks=(100, 100))
        f.create_dataset("gzip", data=values, chunks=(100, 100), compression=1)
        f.create_dataset(
            "blosc2", data=values.astype("i4"), chunks=(100, 100), **hdf5plugin.Blosc2()
        )
    expected = {
        ("raw", 1024, "f4", False): [1, True],
        ("chunked", 1024, "f4", False): [1, True],
        ("gzip", 1024, "f4", False): [1, True],
        ("blosc2", 1024, "i4", False): [1, True],
        ("blosc2", 1024, "i4", True): [0, False],  # the engine calls the plugin itself
        ("raw", 1000, "f4", False): [0, False],  # a part
        ("raw", 1024, "f8", False): [0, False],  # converted, a block at a time
        ("raw", 1024, "f4", True): [0, False],  # the fast path
    }
    spy = preload(as_linked(SPY))
    libraries = f"{os.environ.get('LD_PRELOAD', '')} {spy}"  # a sanitizer's comes first
    seen = run_python(as_linked(READ), path, json.dumps(list(expected)), LD_PRELOAD=libraries)
    assert dict(zip(expected, json.loads(seen), strict=True)) == expected


@pytest.mark.parametrize("key", [np.s_[:], np.s_[300:], np.s_[300:2100, 512:]])
def test_a_large_read_in_bands_has_no_seams(tmp_path, key):
    values = np.arange(2500 * 2048, dtype="i8").reshape(2500, 2048)
    with h5py.File(tmp_path / "x.h5", "w") as f:
        f.create_dataset("x", data=values, chunks=(300, 512), shuffle=True)
    got = h5fast.read(tmp_path / "x.h5", "x", key, accelerate=False)
    np.testing.assert_array_equal(got, values[key])


SELECTIONS = [
    np.s_[:],
    np.s_[1::3],
    np.s_[::-2, 5:],
    np.s_[[700, 3, 3, 41]],
    np.s_[:, [9, 0]],
    np.s_[17:],
]


@pytest.mark.parametrize(
    "storage", [{}, {"chunks": (1, 4)}, {"chunks": (7, 3), "compression": "gzip"}], ids=str
)
@pytest.mark.parametrize(
    "dtype", [">i4", "S5", h5py.string_dtype()], ids=["numbers", "fixed", "variable"]
)
def test_a_read_of_many_tiles(tmp_path, storage, dtype):
    """More chunks than one transfer takes, and a max_bytes that makes tiles small."""
    numbers = np.arange(800 * 10).reshape(800, 10)
    values = numbers.astype("S5" if np.dtype(dtype).kind != "i" else dtype).astype(dtype)
    with h5py.File(tmp_path / "f.h5", "w") as file:
        file.create_dataset("x", data=values, dtype=dtype, **storage)
    most = 4 << 20 if values.dtype.hasobject else 100_000
    with h5fast.File(tmp_path / "f.h5", accelerate=False, max_bytes=most) as file:
        for selection in [*SELECTIONS, numbers % 7 == 3]:
            np.testing.assert_array_equal(file["x"][selection], values[selection])


@pytest.mark.parametrize("options", [{"accelerate": False}, {}], ids=["libhdf5", "plugin"])
def test_many_small_chunks_take_little_memory(tmp_path, options):
    """libhdf5 takes 4 KiB for each chunk of a transfer: 120 MiB for these."""
    with h5py.File(tmp_path / "f.h5", "w") as file:
        dataset = file.create_dataset("x", (30_000, 4), "i4", chunks=(1, 4), **hdf5plugin.Blosc2())
        dataset[::100] = 1
    code = """
        import json, sys, h5fast
        peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        dataset = h5fast.File(sys.argv[1], **json.loads(sys.argv[2]))["x"]
        dataset[0]
        before = peak()
        print(dataset[:].sum(), peak() - before < 40 << 10)
    """
    assert run_python(code, tmp_path / "f.h5", json.dumps(options)) == "1200 True"
