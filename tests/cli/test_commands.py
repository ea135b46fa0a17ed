"""The `h5fast` command: what it prints, and its exit status."""

import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest

import h5fast


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with h5py.File("good.h5", "w") as file:
        file.create_dataset("café/x", data=np.ones((2, 3), "f4"), compression="gzip")
        file.id.links.create_soft(b"odd\x1b\xff", b"/")
    Path("bad\n.h5").write_text("<html></html>")


def run_process(*arguments, stdout=subprocess.PIPE, **variables):
    command = [sys.executable, "-m", "h5fast", *arguments]
    environment = os.environ | variables
    return subprocess.run(
        command, stdout=stdout, stderr=subprocess.PIPE, env=environment, text=True
    )


def test_tree(run):
    assert run("tree", "good.h5") == (0, f"{h5fast.tree('good.h5')}\n", "")
    assert "1 member past the depth limit" in run("tree", "good.h5", "--depth", "1")[1]


def test_tree_as_json(run):
    status, output, _ = run("tree", "good.h5", "--json")
    assert status == 0 and output.isascii() and "\x1b" not in output
    assert json.loads(output) == [
        {"path": "/", "kind": "group", "shape": None, "dtype": None},
        {"path": "/café", "kind": "group", "shape": None, "dtype": None},
        {
            "path": "/café/x",
            "kind": "dataset",
            "shape": [2, 3],
            "dtype": "float32",
            "nbytes": 24,
            "storage": "chunked",
            "chunks": [2, 3],
            "filters": ["gzip"],
        },
        {"path": "/odd\x1b\udcff", "kind": "link", "shape": None, "dtype": None, "target": "/"},
    ]


def test_tree_of_a_damaged_file_prints_the_rest_and_fails(run):
    with h5py.File("good.h5") as file:
        address = h5py.h5o.get_info(file["café"].id).addr
    with open("good.h5", "r+b") as file:
        file.seek(address)
        file.write(b"\xff" * 16)
    status, output, errors = run("tree", "good.h5")
    assert status == 1 and "unreadable" in output and "odd" in output
    assert errors == "h5fast: good.h5: 1 of its objects could not be read, as marked\n"


@pytest.mark.parametrize("command", ["tree", "bench"])
@pytest.mark.parametrize(
    ("name", "words"), [("absent.h5", "No such file"), ("bad\n.h5", "HTML"), (".", "directory")]
)
def test_an_error_is_one_line(run, command, name, words):
    status, _, errors = run(command, name)
    assert (status, errors.count("\n")) == (1, 1)
    assert errors.startswith("h5fast: ") and words in errors


@pytest.mark.parametrize(
    "arguments",
    ["", "fly", "tree", "tree f --depth -1", "check f --timeout nan", "config --libs --cflags"],
)
def test_bad_arguments(run, arguments):
    status, output, errors = run(*arguments.split())
    assert (status, output) == (2, "") and "usage: h5fast" in errors


def test_check(run):
    assert run("check", "good.h5", "--timeout", "300") == (0, "good.h5: ok\n", "")
    assert run("check", "good.h5", "--max-bytes", "10")[0] == 1
    status, output, errors = run("check", "absent.h5", "bad\n.h5", "good.h5")
    bad, good = output.splitlines()
    assert (status, good) == (1, "good.h5: ok")
    assert bad.startswith(r"bad\x0a.h5: ") and "HTML" in bad
    assert errors == "h5fast: absent.h5: No such file or directory\n"


def test_config(run):
    status, output, _ = run("config")
    rows = dict(map(str.strip, line.split(":")) for line in output.splitlines())
    assert (status, rows["h5fast"]) == (0, h5fast.__version__)
    assert "zstd" in rows["codecs"] and int(rows["threads"]) > 0
    assert run("--version")[1] == f"h5fast {h5fast.__version__}\n"
    assert Path(run("config", "--cflags")[1].strip()[2:], "h5fast.h").is_file()
    assert "-lh5fast" in run("config", "--libs")[1]
    assert list(Path(run("config", "--cmake-dir")[1].strip()).glob("*onfig.cmake"))


def test_a_terminal_that_is_not_unicode():
    done = run_process("tree", "good.h5", PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines()[1] == r"|-- caf\xe9/"


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        done = run_process("tree", "good.h5", stdout=pipe)
    assert (done.returncode, done.stderr) == (141, "")


def test_a_full_disk_is_one_line():
    with open("/dev/full", "wb") as disk:
        done = run_process("tree", "good.h5", stdout=disk)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)


@pytest.mark.parametrize(
    "arguments",
    [
        ["tree", "good.h5", "/", "\x1b[2J.h5"],
        ["check", "good.h5", "--\x1b[2J"],
        ["check", "good.h5", "--external", "\x1b[2J"],
        ["show", "good.h5", "café/x", "\x1b[2J"],
        ["\x1b[2J"],
    ],
)
def test_a_wrong_argument_is_escaped(run, arguments):
    status, _, errors = run(*arguments)
    assert status == 2 and "\\x1b[2J" in errors and "\x1b" not in errors


@pytest.mark.parametrize("command", [["show", "x"], ["check"], ["bench"]], ids=str)
def test_untrusted_refuses_what_needs_libhdf5(run, command):
    with h5py.File("rare.h5", "w") as file:
        file.create_dataset("x", data=np.arange(9), **hdf5plugin.Blosc2())
    assert run("show", "rare.h5", "x")[0] == 0
    status, *texts = run(command[0], "rare.h5", *command[1:], "--untrusted")
    assert status == 1 and "trusted=False" in "".join(texts)


def test_external_decides_where_tree_may_start(run):
    with h5py.File("link.h5", "w") as file:
        file["far"] = h5py.ExternalLink("good.h5", "café")
    assert run("tree", "link.h5", "far", "--untrusted")[0] == 0
    assert 'external="none"' in run("tree", "link.h5", "far", "--external", "none")[2]
