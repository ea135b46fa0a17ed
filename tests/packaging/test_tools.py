"""The build's own scripts: what they refuse, what they pin, and where they turn on a failure."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from support.packaging import LOCK, ROOT

# It notes its arguments, starts the environment, and fails as a broken download does.
FAILING_CONDA = """#!/bin/sh
printf '%s\\n' "$@" >"$0.arguments"
mkdir -p "$4/conda-meta"
echo 'Connection reset by peer' >&2
exit 1
"""


@pytest.mark.parametrize(
    ("pretence", "words"),
    [
        ("sys.platform = 'win32'", "64-bit Linux or macOS, and this is 64-bit win32"),
        ("sys.platform = 'freebsd14'", "64-bit Linux or macOS, and this is 64-bit freebsd14"),
        ("struct.calcsize = lambda _: 4", "64-bit Linux or macOS, and this is 32-bit"),
        ("sys.version_info = (3, 9, 0)", "CPython 3.10 or newer, and this is CPython 3.9"),
        ("platform.python_implementation = lambda: 'PyPy'", "and this is PyPy"),
        (
            "sys.version_info = (3, 13, 0); sysconfig.get_config_var = {'Py_GIL_DISABLED': 1}.get",
            "Without the GIL, h5fast needs CPython 3.14",
        ),
    ],
)
def test_what_is_not_supported_stops_pip_with_one_line(pretence, words):
    code = f"import platform, struct, sys, sysconfig; {pretence}; import backend"
    command = [sys.executable, "-c", code]
    result = subprocess.run(command, cwd=ROOT / "tools", capture_output=True, text=True)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and words in line


def test_the_lock_pins_every_build_and_names_no_address():
    pins = [pin for sets in LOCK.values() for pins in sets.values() for pin in pins]
    assert sorted(LOCK) == ["linux-64", "linux-aarch64"] and len(pins) > 50
    assert any(pin.startswith("hdf5=2.") for pin in LOCK["linux-64"]["libraries"])
    for pin in pins:
        assert re.fullmatch(r"[\w.-]+=[\w.]+=\w+\[sha256=[0-9a-f]{64}\]", pin)


@pytest.fixture
def tool(source, without_conda, tmp_path):
    """tool(script, *arguments) runs one in fresh sources, where every download from conda fails."""
    conda = tmp_path / "conda"
    conda.write_text(FAILING_CONDA)
    conda.chmod(0o755)
    variables = os.environ | without_conda | {"CONDA_EXE": str(conda), "CC": "own-cc"}

    def run(script, *arguments, **more):
        command = [sys.executable, source / "tools" / script, *arguments]
        result = subprocess.run(command, env=variables | more, capture_output=True, text=True)
        result.asked_for = conda.with_suffix(".arguments").read_text().split()
        return result

    return run


def pinned_sets(name):
    return [pins for sets in LOCK.values() for key, pins in sets.items() if key.startswith(name)]


def test_a_failed_download_of_the_libraries_falls_back_to_those_installed(tool):
    result = tool("libraries.py", "auto", CC="cc")
    assert (result.returncode, result.stdout) == (0, "\n")
    assert "Connection reset" in result.stderr
    assert [word for word in result.asked_for if "=" in word] in pinned_sets("libraries")


def test_a_failed_download_of_the_compiler_falls_back_to_the_systems(tool, source):
    result = tool("compiler.py", "auto", source / ".deps" / "conda")
    assert (result.returncode, result.stdout) == (0, "own-cc\n")
    assert "needs a newer glibc" in result.stderr
    assert [word for word in result.asked_for if "=" in word] in pinned_sets("compiler")


def test_a_build_that_must_repeat_takes_nothing_else(tool, source):
    for result in (
        tool("libraries.py", "conda"),
        tool("compiler.py", "conda", source / ".deps/conda"),
    ):
        assert (result.returncode, result.stdout) == (1, "")
        assert "pinned" in result.stderr.splitlines()[-1]


def test_libraries_from_an_earlier_lock_are_not_reused(tool, source):
    (source / ".deps/conda/conda-meta").mkdir(parents=True)
    for name in (".finished", "conda-meta/hdf5-1.0-old_0.json"):
        (source / ".deps/conda" / name).touch()
    assert tool("libraries.py", "conda").returncode == 1


@pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba is not installed")
def test_a_package_with_another_checksum_is_refused(source):
    lock = source / "tools" / "conda.lock"
    lock.write_text(re.sub(r"(zstd=.*sha256=)\w+", r"\g<1>" + "0" * 64, lock.read_text()))
    command = [sys.executable, source / "tools" / "libraries.py", "conda"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and "zstd" in result.stderr
