"""The benchmark harness must catch wrong results and report misses. Nothing here is timed."""

import csv
import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from bench import measure, page_cache, run
from bench.case import H5FAST, H5PY, REFERENCE, Case, Row, Unavailable, identical
from bench.data import Data
from bench.report import figures, manual, terminal
from bench.rows import ROWS


def race(monkeypatch, tmp_path, spellings, rounds=3):
    expected, out = np.arange(4.0), np.empty(4)

    def build(data, threads):
        case = Case([], lambda result: identical(result, expected), threads, [out])
        for contender, label, read in spellings:
            case.spelling(contender, label)(lambda stack, read=read: lambda: read(out))
        return case

    monkeypatch.setitem(measure.ROWS, "row", Row("row", "", build))
    for name in "H5FAST_NUM_THREADS", "RAYON_NUM_THREADS":
        monkeypatch.setenv(name, "1")  # so that the harness's own setting is undone
    return measure.race(measure.Job("row", "warm", Data(tmp_path), 1, None, rounds, 0))


def right(out):
    out[:] = range(4)
    return out


def test_a_buffer_that_another_reader_filled_does_not_pass(monkeypatch, tmp_path):
    with pytest.raises(measure.WrongResult, match="h5fast"):
        race(monkeypatch, tmp_path, [(H5PY, "", right), (H5FAST, "", lambda out: out)])


def test_every_read_is_checked(monkeypatch, tmp_path):
    errors = iter([0, 0, 0, 1])
    with pytest.raises(measure.WrongResult):
        race(monkeypatch, tmp_path, [(H5FAST, "", lambda out: right(out) + next(errors))])


def test_the_fastest_right_spelling_stands_for_its_contender(monkeypatch, tmp_path):
    def takes(seconds, read=right):
        return lambda out: measure.SelfTimed(seconds, read(out))

    spellings = [
        (H5FAST, "", takes(1)),
        (H5PY, "slow", takes(9)),
        (H5PY, "wrong", takes(1, np.zeros_like)),
        (H5PY, "quick", takes(3)),
    ]
    outcome = race(monkeypatch, tmp_path, spellings)
    found = outcome["contenders"][H5PY]
    assert (found["spelling"], found["seconds"]) == ("quick", [3, 3, 3])
    assert list(outcome["failed"]) == ["h5py (wrong)"]


def test_a_file_that_stays_cached_is_not_called_cold(monkeypatch, tmp_path):
    (tmp_path / "file").write_bytes(bytes(1 << 16))
    monkeypatch.setattr(page_cache, "_drop", lambda path: None)
    monkeypatch.setattr(page_cache.time, "sleep", lambda seconds: None)
    with pytest.raises(Unavailable, match="will not leave"):
        page_cache.make_cold([tmp_path / "file"])


def result(row, floor, seconds, **extra):
    contenders = {
        name: {"spelling": "read", "seconds": [each] * 3, "tried": {"read": each}}
        for name, each in seconds.items()
    }
    fixed = {"mode": "warm", "threads": 2, "baseline": H5PY, "skipped": {}, "other_load": 0}
    return (
        {"row": row, "title": f"<{row}>", "floor": floor, "contenders": contenders} | fixed | extra
    )


def record(*results):
    fixed = {"hardware": {"Processor": "A & B"}, "versions": {}, "scale": 1, "date": "2026-01-01"}
    return fixed | {"results": list(results)}


def test_verdicts():
    assert figures.verdict(result("a", 4, {H5FAST: 1, H5PY: 4})) == "4x met"
    assert figures.verdict(result("a", 4, {H5FAST: 1, H5PY: 3.99})) == "4x MISSED"
    behind = result("a", 4, {H5FAST: 1, H5PY: 5, "hidefix": 0.9}, ahead_of="hidefix")
    assert figures.misses(behind) == ["not ahead of hidefix"]
    assert figures.from_reference(result("a", 4, {H5FAST: 1.1, REFERENCE: 1})) == "+10%"


def test_compare_does_not_blame_h5fast_for_a_slower_machine():
    before = record(*(result(row, 1, {H5FAST: 1, H5PY: 4}) for row in "ab"))
    after = record(result("a", 1, {H5FAST: 2, H5PY: 4}), result("b", 1, {H5FAST: 2, H5PY: 8}))
    _, a, b = terminal.compare(before, after)
    assert "SLOWER" in a
    assert "SLOWER" not in b


@pytest.fixture
def project(tmp_path):
    """A copy of the pages that are published to."""
    for name in manual.PAGES:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(Path(__file__).parents[2] / name, tmp_path / name)
    return tmp_path


def published(project):
    """What stands in each marked place."""
    text = "".join((project / name).read_text("utf-8") for name in manual.PAGES)
    return {match[2]: match[0] for match in manual._PLACE.finditer(text)}


def published_figures(project):
    with (project / manual.FIGURES).open(encoding="utf-8") as file:
        return {(line["row"], line["mode"], line["reader"]): line for line in csv.DictReader(file)}


def test_publishing_fills_the_pages_and_owns_up_to_losses(project):
    saved = record(
        result("gzip", 2, {H5FAST: 1, H5PY: 3}),
        result("tensors", 6, {H5FAST: 1, H5PY: 5, "safetensors": 0.5}),
    )
    manual.publish(saved, project)
    places = published(project)
    assert set(places) == set(manual.sections(saved))
    assert "<tensors>: safetensors is 2.00x as fast" in places["losses"]
    assert "gzip" not in places["losses"]
    assert "5x is under the floor of 6x" in places["misses"]
    assert "float32 | **3.00x** |" in places["headlines"]
    assert "| <gzip> | 1.00 s | **3.00x** |" in places["speed"]
    lines = published_figures(project)
    assert lines["tensors", "warm", H5PY]["floor"] == "6x MISSED"
    assert lines["tensors", "warm", "safetensors"]["time"] == "500 ms"
    assert not re.search("floor|narrowly", (project / "docs/performance.md").read_text(), re.I)
    assert "<tensors>" in ElementTree.parse(project / manual.CHART).getroot().itertext()
    manual.publish(saved, project)
    assert published(project) == places


def test_publishing_leaves_no_figure_of_an_earlier_run(project):
    slow = {H5FAST: 1, H5PY: 77}
    modes = "warm", "cold", "one-thread", "large"
    manual.publish(record(*(result("gzip", 2, slow, mode=mode) for mode in modes)), project)
    assert published_figures(project)["gzip", "cold", H5PY]["speed-up"] == "77.0x"
    manual.publish(record(result("f32", 1, {H5FAST: 1, H5PY: 2})), project)
    places = published(project)
    assert "77" not in "".join(places.values())
    assert set(published_figures(project)) == {("f32", "warm", H5FAST), ("f32", "warm", H5PY)}
    assert "`gzip`" in places["speed"].partition("Not measured:")[2]


def test_runs_of_a_few_rows_are_published_as_one(project):
    first = record(*(result(row, 1, {H5FAST: 1, H5PY: 2}) for row in ("clips", "gzip")))
    second = record(*(result(row, 1, {H5FAST: 1, H5PY: 9}) for row in ("gzip", "f32")))
    manual.publish(manual.merge([first, second]), project)
    found = re.findall(r"<(\S+)> .*\*\*(\S+)x", published(project)["speed"])
    assert found == [("f32", "9.00"), ("gzip", "9.00"), ("clips", "2.00")]


def test_a_run_with_no_headline_row_is_published(project):
    peaks = {H5FAST: {"spelling": "read", "peak_bytes": 3 << 20}}
    memory = result("lzf", None, {}, mode="memory", contenders=peaks)
    manual.publish(record(result("lzf", 1, {H5FAST: 1, H5PY: 2}), memory), project)
    assert manual.NOT_MEASURED in published(project)["headlines"]
    assert published_figures(project)["lzf", "memory", H5FAST]["peak MiB"] == "3"


def test_the_readme_quotes_rows_that_are_timed_against_h5py():
    assert {ROWS[name].baseline for name in manual.HEADLINES} == {H5PY}


def test_the_speed_up_on_more_threads_is_over_one_thread(monkeypatch, project, tmp_path):
    def build(data, threads):
        case = Case([], bool, threads)
        case.spelling(H5FAST, "")(lambda stack: lambda: measure.SelfTimed(8 / threads**0.5, True))
        case.spelling(H5PY, "")(lambda stack: pytest.fail("only h5fast is timed"))
        return case

    monkeypatch.setitem(ROWS, "gzip", Row("gzip", "<gzip>", build, modes=("scaling",)))
    monkeypatch.setattr(run, "_isolated", lambda function, job: function(job))
    monkeypatch.setattr(os, "environ", dict(os.environ))
    settings = run.Settings(Data(tmp_path), ["gzip"], ["scaling"], 24, None, 0, False)
    (found,) = run.results(settings)
    (line,) = terminal.describe(found | {"other_load": 0}, False)
    assert " ".join(line.split()) == "gzip 1: 8.00 s 2: 1.41x 4: 2.00x 8: 2.83x 16: 4.00x"
    manual.publish(record(found, result("f32", 1, {H5FAST: 1, H5PY: 2})), project)
    assert "| <gzip> | 8.00 s | 1.41x | 2.00x | 2.83x | 4.00x |" in published(project)["scaling"]


@pytest.mark.parametrize("row", ["gpu-bf16", "gpu-small"])
def test_the_gpu_rows_readers_agree_on_a_cpu(tmp_path, row):
    torch = pytest.importorskip("torch")
    pytest.importorskip("safetensors")
    case = ROWS[row].build(Data(tmp_path, 1 / 128), torch.get_num_threads(), "cpu")
    assert len(case.spellings) == 4
    for spelling in case.spellings:
        tensors = spelling.open(None)()
        assert case.check(tensors) and not case.check(tensors)
