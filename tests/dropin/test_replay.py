"""Repeats on h5fast each read that h5py's own test suite makes, and judges the differences."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

# The plugin replays on a copy of each file, away from the files that it links to. The default of
# external="nearby" rightly refuses those, so the reader under test takes h5py's rule instead.
READER = """
import functools
import h5fast
from h5fast import *

File = functools.partial(h5fast.File, external="any")
"""

# Each difference, under its bold name in docs/h5py.md, and how to know it in the report.
DIFFERENCES = {
    "More selections": lambda call: (
        call["verdict"] == "accepted"
        and any(words in call["want"] for words in ("increasing order", "Step must be >= 1"))
    ),
    "More types": lambda call: (
        call["verdict"] == "accepted" and "no appropriate function for conversion" in call["want"]
    ),
    "Writing": lambda call: "'elink_mode': 'r+'" in call["call"] and "only reads" in call["got"],
    "SWMR": lambda call: "elink_swmr=True is not supported" in call["got"],
    "Missing virtual sources": lambda call: (
        "test_vds" in call["test"] and "which is missing" in call["got"]
    ),
}


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    tools = os.environ.get("H5FAST_REPLAY_TOOLS")
    if not tools or not Path(tools, "replay_plugin.py").exists():
        pytest.skip("H5FAST_REPLAY_TOOLS does not name a folder with replay_plugin.py")
    folder = tmp_path_factory.mktemp("replay")
    (folder / "reader.py").write_text(READER)
    paths = [str(folder), os.path.abspath(tools), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(paths),
        "READER": "reader",
        "REPLAY_REPORT": "calls.jsonl",
    }
    options = ["-q", "-p", "replay_plugin", "-p", "no:cacheprovider", "--basetemp", "temporary"]
    options += ["-k", "not ros3"]  # those reach for S3
    # Its exit status is about h5py, some of whose tests fail as root or without MPI.
    command = [sys.executable, "-B", "-m", "pytest", *options, "--pyargs", "h5py"]
    subprocess.run(command, cwd=folder, env=environment, check=False, timeout=1200)
    report = map(json.loads, (folder / "calls.jsonl").read_text().splitlines())
    return [call for call in report if call["verdict"] != "skipped"]


def test_nearly_every_call_agrees(calls):
    verdicts = [call["verdict"] for call in calls]
    assert len(verdicts) > 1500
    assert not {"wrong_value", "crash", "timeout"} & set(verdicts)
    assert verdicts.count("agree") + verdicts.count("accepted") >= 0.99 * len(verdicts)


def test_every_difference_is_a_known_one(calls):
    differing = [call for call in calls if call["verdict"] != "agree"]
    assert [c for c in differing if not any(known(c) for known in DIFFERENCES.values())] == []


def test_the_known_differences_are_documented():
    page = (Path(__file__).parents[2] / "docs" / "h5py.md").read_text()
    assert [name for name in DIFFERENCES if f"**{name}**" not in page] == []
