"""Seeded damage to small files. H5FAST_MUTATIONS says how many; the full run is 100,000."""

import collections
import functools
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import h5fast
from format import specimens
from support.isolation import run_python
from support.mutants import mutate

MUTATIONS = int(os.environ.get("H5FAST_MUTATIONS", "1000"))
ORIGINALS = {
    # Mostly the old format, in which no checksum stops damage at the door.
    "structures": lambda: specimens.images(["earliest", "earliest", "latest"]),
    "filters": specimens.filter_images,
}


def find_fates(folder, trust, first, end):
    """Reads these mutants in one process, and starts another after each that ends it."""
    fates = []
    while (seed := first + len(fates)) < end:
        command = [sys.executable, "-m", "support.mutants", folder, seed, end, trust]
        done = subprocess.run(
            map(str, command), cwd=Path(__file__).parents[1], capture_output=True, text=True
        )
        fates += done.stdout.split()
        if done.returncode:
            ending = "hung" if done.returncode == -signal.SIGPROF else f"status {done.returncode}"
            fates.append(f"seed {first + len(fates)}: {ending}: {done.stderr[-600:]}")
    return fates


@pytest.mark.slow
@pytest.mark.parametrize("trust", ["default", "untrusted"])
@pytest.mark.parametrize("kind", ORIGINALS)
def test_no_mutant_ends_the_process(tmp_path, kind, trust):
    for number, image in enumerate(ORIGINALS[kind]()):
        (tmp_path / f"{number:03}.h5").write_bytes(image)
    workers = min(os.cpu_count(), 1 + MUTATIONS // 2000)
    seeds = [MUTATIONS * number // workers for number in range(workers + 1)]
    with ThreadPoolExecutor(workers) as pool:
        shares = pool.map(functools.partial(find_fates, tmp_path, trust), seeds, seeds[1:])
        counts = collections.Counter(fate for share in shares for fate in share)
    print(dict(counts))
    assert counts.pop("read") > MUTATIONS / 10 and counts.pop("damaged") > MUTATIONS / 10
    assert not counts


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_load_survives_the_mutants_that_check_passes(tmp_path):
    writers = specimens.filters, specimens.types, specimens.mappings
    originals = [specimens.image(write, "earliest") for write in writers]
    for original in originals:
        assert h5fast.check(original, timeout=300).problems == []

    passed = 0
    for seed in range(30):
        path = tmp_path / f"{seed}.h5"
        path.write_bytes(mutate(originals, seed))
        report = h5fast.check(path, timeout=30, max_bytes=64 << 20)
        assert all(problem.startswith(str(path)) for problem in report.problems)
        assert "no verdict" not in str(report)
        passed += report.ok
        if not report.ok:
            path.unlink()
    assert 0 < passed < 30

    code = """
        import pathlib, sys, warnings, h5fast
        warnings.simplefilter("ignore")
        print(len([h5fast.load(path) for path in pathlib.Path(sys.argv[1]).glob("*.h5")]))
    """
    assert int(run_python(code, tmp_path)) == passed
