"""Caffe's list of data files, as people save it."""

import os
import subprocess
import sys
import unicodedata

import pytest

import h5fast
from h5fast.layouts import caffe
from support.layouts import write

FILES = ["a.h5", "b.h5", "my data/c d.h5", "café.h5", "sub/e.h5", "it's.h5"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Holds FILES, each of one row that is its position. The working directory is another."""
    folder = tmp_path / "lists"
    for number, name in enumerate(FILES):
        (folder / name).parent.mkdir(exist_ok=True)
        write(folder / name, {"id": [number]})
    monkeypatch.chdir(tmp_path)
    return folder


def stream(folder, text, count):
    (folder / "list.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return next(caffe.Batches(folder / "list.txt", "id", count, dtype=int))["id"].tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.h5\nb.h5\na.h5\n", [0, 1, 0]),
        ("b.h5\r\n\r\n  a.h5 \t\r\n\r\n", [1, 0]),
        ("b.h5\ra.h5", [1, 0]),
        ("\ufeffb.h5\n\ufeffa.h5\xa0\n", [1, 0]),
        ("b.h5 a.h5\tsub/e.h5\nit's.h5 a.h5", [1, 0, 4, 5, 0]),
        ("my data/c d.h5\na.h5", [2, 0]),
        ("my data/c d.h5 a.h5  my data/c d.h5", [2, 0, 2]),
        ('"my data/c d.h5" \'b.h5\'\n"a.h5"', [2, 1, 0]),
        ("café.h5", [3]),
        (unicodedata.normalize("NFD", "café.h5"), [3]),
        ("sub\\e.h5\n.\\b.h5", [4, 1]),
        ("lists/b.h5\n../lists/a.h5", [1, 0]),
        ("..\\elsewhere\\b.h5", [1]),  # MyCaffe looks for the base name beside the list
        ("./old/b.h5\n./a.h5\n.\\old\\b.h5\nsub/e.h5", [1, 0, 1, 4]),
    ],
)
def test_spellings(folder, text, expected):
    assert stream(folder, text, 2 * len(expected)) == 2 * expected


def test_accents_in_an_ascii_locale(folder):
    (folder / "list.txt").write_bytes("café.h5".encode())
    script = "from h5fast.layouts.caffe import *; print(next(Batches('lists/list.txt', 'id', 1)))"
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | ascii_locale)
    assert b"[3.]" in output


def test_absolute_paths(folder):
    assert stream(folder, f"{folder / FILES[2]}\n{folder / 'b.h5'}", 2) == [2, 1]


def test_the_working_directory_comes_first(folder):
    write("a.h5", {"id": [99]})
    assert stream(folder, "a.h5 b.h5", 2) == [99, 1]


def test_a_later_change_of_directory_does_not_matter(folder, monkeypatch):
    (folder / "list.txt").write_text("lists/a.h5\nb.h5")
    sources = ["lists/list.txt", ["lists/a.h5", "lists/b.h5"]]
    streams = [caffe.Batches(files, "id", 2) for files in sources]
    monkeypatch.chdir(folder / "sub")
    assert [next(batches)["id"].tolist() for batches in streams] == [[0, 1], [0, 1]]


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("gone.h5", "gone.h5"),
        ("a.h5 gone.h5", "gone.h5"),
        ("my data/gone.h5", "my data/gone.h5"),
        ("gone/a.h5", "gone/a.h5"),
        ("./gone.h5 gone/a.h5", "./gone.h5 gone/a.h5"),
    ],
)
def test_a_missing_file_is_named_with_its_line(folder, line, named):
    with pytest.raises(FileNotFoundError, match="list.txt, line 3") as error:
        stream(folder, f"a.h5\n\n{line}\n", 1)
    assert error.value.filename == named


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("./day/a.h5\n./night/a.h5", "./night/a.h5"),
        ("./day/a.h5\na.h5", "./day/a.h5"),
        ("./sub/a.h5", "./sub/a.h5"),
        ("./day/a.h5\n./sub/e.h5", "./day/a.h5"),
    ],
    ids=["two missing", "one found", "its directory exists", "the list was not moved"],
)
def test_a_missing_file_is_not_replaced_by_its_namesake(folder, text, named):
    with pytest.raises(FileNotFoundError) as error:
        stream(folder, text, 1)
    assert error.value.filename == named


def test_what_is_not_a_list(folder):
    with pytest.raises(h5fast.FormatError, match="UTF-16.*save the list as UTF-8"):
        stream(folder, "a.h5".encode("utf-16"), 1)
    with pytest.raises(ValueError, match="names no files"):
        stream(folder, "\ufeff \r\n", 1)
    with pytest.raises(h5fast.FormatError, match="expected a text file.*found an HDF5 file"):
        caffe.Batches(folder / "a.h5", "id", 1)
    with pytest.raises(FileNotFoundError, match="absent.txt"):
        caffe.Batches("absent.txt", "id", 1)
    with pytest.raises(FileNotFoundError, match="absent.h5"):
        caffe.Batches([folder / "a.h5", "absent.h5"], "id", 1)
