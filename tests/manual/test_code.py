"""The manual's code runs as it is written. `support.manual.script` has the rules."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from bench.server import serving
from support import manual
from support.isolation import PATIENCE
from support.servers import keep_to_loopback

PROGRAMS = {
    page: manual.script((manual.PROJECT / page).read_text("utf-8")) for page in manual.PAGES
}
#: Where the manual means a server of the reader's. No other host may stand in code that is run.
SITE = "https://example.com"


def run(program, folder):
    """In a folder where `python` and `h5fast` are the ones under test."""
    (commands := folder / "bin").mkdir()
    for name, arguments in ("python", ""), ("h5fast", "-m h5fast"):
        command = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n'
        (commands / name).write_text(command)
        (commands / name).chmod(0o755)
    # Workers that are started in any other way would run every block again. Line 1 is free.
    fork = "import multiprocessing; multiprocessing.set_start_method('fork')"
    (folder / "page.py").write_text(fork + program, "utf-8")
    return subprocess.run(
        [sys.executable, "page.py"],
        cwd=folder,
        env=os.environ | {"PATH": f"{commands}{os.pathsep}{os.environ['PATH']}"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )


@pytest.fixture(scope="module")
def readme_folder(tmp_path_factory):
    """Where the README's code has run. Other pages read the file that it writes."""
    folder = tmp_path_factory.mktemp("readme")
    done = run(PROGRAMS["README.md"], folder)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def site(readme_folder):
    with serving(readme_folder) as server:
        yield server.url


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page, program in PROGRAMS.items() if program])
def test_the_code_of_a_page_runs(page, readme_folder, site, tmp_path, monkeypatch):
    program = PROGRAMS[page]
    if page != "README.md":
        shutil.copy(readme_folder / "speech.h5", tmp_path)
    assert "://" not in program.replace(f"{SITE}/", "")
    for module in re.findall(r"^(?:import|from) (\w+)", program, re.MULTILINE):
        if find_spec(module) is None:
            pytest.skip(f"install {module}")
    keep_to_loopback(monkeypatch)
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    done = run(program.replace(SITE, site), tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("text", "works"),
    [
        ("```python\nx = 1\n```\n```sh\ntouch a\n```\n```python\nopen('a'), x\n```", True),
        ("<!-- not run: fragment -->\n```python\nx\n```", True),
        ("<!-- not run: fragment -->\n```python\nx\n```\n```python\ny\n```", False),
        ("```console\n$ echo new\nnew\n```", True),
        ("```console\n$ echo new\nstale\n```", False),
        ("```sh\nfalse | cat\ntrue\n```", False),
        ("```c\n/* a.c */\nint x;\n```\n```sh\ngrep 'int x' a.c\n```", True),
    ],
)
def test_a_faulty_block_is_noticed(text, works, tmp_path):
    assert (run(manual.script(text), tmp_path).returncode == 0) == works
