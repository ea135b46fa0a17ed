"""Which call of libhdf5's makes a read, and into whose memory."""

import json
import os
import sys

import h5py
import hdf5plugin
import numpy as np
import pytest

import h5fast
from tests.support.isolation import run_python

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
        ("blosc2", 1024, "i4", True): [1, True],  # the engine lacks its filter
        ("raw", 1000, "f4", False): [0, False],  # a part
        ("raw", 1024, "f8", False): [0, False],  # converted, a block at a time
        ("raw", 1024, "f4", True): [0, False],  # the fast path
    }
    libraries = f"{os.environ.get('LD_PRELOAD', '')} {preload(SPY)}"  # a sanitizer's comes first
    seen = run_python(READ, path, json.dumps(list(expected)), LD_PRELOAD=libraries)
    assert dict(zip(expected, json.loads(seen), strict=True)) == expected


@pytest.mark.parametrize("key", [np.s_[:], np.s_[300:], np.s_[300:2100, 512:]])
def test_a_large_read_in_bands_has_no_seams(tmp_path, key):
    values = np.arange(2500 * 2048, dtype="i8").reshape(2500, 2048)
    with h5py.File(tmp_path / "x.h5", "w") as f:
        f.create_dataset("x", data=values, chunks=(300, 512), shuffle=True)
    got = h5fast.read(tmp_path / "x.h5", "x", key, accelerate=False)
    np.testing.assert_array_equal(got, values[key])
