"""Seeded damage to small generated files. H5FAST_MUTATIONS says how many; the full run is 2000."""

import collections
import io
import os
import random

import h5py
import numpy as np
import pytest

import h5fast
from support.isolation import run_python

MUTATIONS = int(os.environ.get("H5FAST_MUTATIONS", "60"))


def weights(file):
    for layer in range(4):
        file[f"layers/{layer}/kernel"] = np.arange(12, dtype=["f2", "f4", ">f8", "i2"][layer])
        file[f"layers/{layer}"].attrs["name"] = f"dense_{layer}"
    file["bfloat16"] = np.zeros(4, "V2")
    file["bfloat16"].attrs["dtype"] = "bfloat16"
    file["alias"] = h5py.SoftLink("/layers/1")


def chunks(file):
    values = np.arange(120, dtype="i2").reshape(12, 10)
    file.create_dataset("gzip", data=values, chunks=(5, 4), compression="gzip", shuffle=True)
    file.create_dataset("lzf", data=values, chunks=(6, 10), compression="lzf", fletcher32=True)
    file.create_dataset("growing", data=values, chunks=(4, 5), maxshape=(12, None))
    file.create_dataset("scaled", data=values, chunks=(6, 10), scaleoffset=0)
    file.create_dataset("sparse", (9, 9), "f4", chunks=(3, 3), fillvalue=2)[4, 4] = 1


def everything_else(file):
    file["words"] = ["one", "two"]
    file["records"] = np.zeros(3, [("a", "i4"), ("b", "f4", 2), ("c", "S3")])
    file["flags"], file["complex"] = [True, False], [1j]
    file.create_dataset("ragged", (2,), h5py.vlen_dtype("i2"))[0] = [1, 2, 3]
    file.attrs.update(list=[1.0, 2.0], reference=file["words"].ref)
    file["source"] = np.arange(8)
    layout = h5py.VirtualLayout((8,), "i8")
    layout[::2] = h5py.VirtualSource(".", "source", (8,))[4:]
    file.create_virtual_dataset("virtual", layout)


def generate(fill, libver):
    with h5py.File(image := io.BytesIO(), "w", libver=libver) as file:
        fill(file)
    return image.getvalue()


def mutate(original, seed):
    """Most of a small file is unused zeros, so aim near the bytes that are not."""
    chance = random.Random(seed)
    used = np.flatnonzero(np.frombuffer(original, "u1"))
    mutant = bytearray(original)
    for _ in range(chance.randint(1, 4)):
        place = min(used[chance.randrange(len(used))] + chance.randrange(4), len(mutant) - 1)
        flipped = mutant[place] ^ 1 << chance.randrange(8)
        mutant[place] = chance.choice([flipped, chance.randrange(256), 0, 255])
    return mutant


@pytest.mark.slow
def test_check_survives_every_mutant_and_load_survives_those_it_passes(tmp_path):
    originals = [
        generate(fill, libver)
        for fill in (weights, chunks, everything_else)
        for libver in ("earliest", "earliest", ("v110", "v110"))  # the old has no checksums
    ]
    for original in set(originals):
        assert h5fast.check(original, timeout=300).problems == []

    verdicts = collections.Counter()
    for seed in range(MUTATIONS):
        path = tmp_path / f"{seed}.h5"
        path.write_bytes(mutate(originals[seed % len(originals)], seed))
        report = h5fast.check(path, timeout=10, max_bytes=64 << 20)
        fates = [fate for fate in ("crashed", "timed out", "no verdict") if fate in str(report)]
        verdicts["passed" if report.ok else fates[0] if fates else "refused"] += 1
        if not report.ok:
            assert all(problem.startswith(str(path)) for problem in report.problems)
            path.rename(path.with_suffix(".bad"))
    print(dict(verdicts))
    assert verdicts["passed"] and verdicts["refused"] and not verdicts["no verdict"]

    code = """
        import pathlib, sys, h5fast
        paths = sorted(pathlib.Path(sys.argv[1]).glob("*.h5"))
        print(len([h5fast.load(path) for path in paths]))
    """
    assert int(run_python(code, tmp_path)) == verdicts["passed"]
