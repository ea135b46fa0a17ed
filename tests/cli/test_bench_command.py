import re
import sys

import h5py
import hdf5plugin
import numpy as np
import pytest

import h5fast
from h5fast._cli import bench, main


@pytest.fixture(autouse=True)
def _one_round(monkeypatch):
    monkeypatch.setattr(bench, "_MOST_ROUNDS", 1)
    monkeypatch.setattr(bench.bench_epoch, "_SECONDS", -1)


@pytest.fixture
def path(tmp_path):
    with h5py.File(tmp_path / "model.h5", "w") as file:
        file["dense/kernel"] = np.array([[1, np.nan], [-np.inf, 4]], ">f4")
        file["step"] = 7
        file["empty"] = np.zeros((0, 3))
        file["mask"] = [True, False]
        file.create_dataset("audio", data=np.arange(4000, dtype="i2"), compression="gzip")
    return tmp_path / "model.h5"


def run(path, capsys):
    status = main(["bench", str(path)])
    return status, capsys.readouterr().out


def test_compares_every_dataset_with_h5py(path, capsys):
    status, out = run(path, capsys)
    assert status == 0
    assert re.search(r" ms +[\d.]+ ms +[\d.]+x  all 5 datasets", out)
    assert "Equal to h5py's result: 5 of 5" in out
    assert "only a part" not in out


def test_times_rows_conversion_and_the_walk(path, capsys):
    _, out = run(path, capsys)
    for job in (
        "1,000 random rows of /audio, one at a time",
        "/audio, from int16 to float32",
        "the shapes and attributes of 7 objects",
    ):
        assert re.search(rf" ms +[\d.]+ ms +[\d.]+x  {job}\n", out)


def test_times_an_epoch_over_episodes_and_names_better_chunks(tmp_path, capsys):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["table"] = np.zeros((70, 128, 128), "u1")
        for number in range(2):
            frames = np.zeros((50, 128, 128), "u1")
            file.create_dataset(f"[demo]{number}/x", data=frames, chunks=(50, 8, 8), shuffle=True)
    _, out = run(tmp_path / "x.h5", capsys)
    assert "A shuffled epoch of /[demo]0/x and 1 like it" in out
    assert "100 samples in 2 parts" in out
    assert "Chunks of (4, 128, 128) would help" in out


@pytest.mark.parametrize(("chunks", "advice"), [((1, 64), False), ((64, 1), True), (None, False)])
def test_good_chunks_get_no_advice(tmp_path, capsys, chunks, advice):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("x", data=np.zeros((64, 64)), chunks=chunks)
    assert ("would help" in run(tmp_path / "x.h5", capsys)[1]) == advice


def test_reckons_a_long_epoch_of_sparse_rows(tmp_path, capsys):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["X/data"], file["X/indices"], file["X/indptr"] = [1.0, 2.0], [5, 999], [0, 2]
        file["X"].attrs.update({"encoding-type": "csc_matrix", "shape": (1000, 1)})
    _, out = run(tmp_path / "x.h5", capsys)
    assert re.search(r"epoch of /X would take about .*\n  1,000 samples(?s:.*)CSR would help", out)


def test_a_job_whose_result_differs_fails(path, capsys, monkeypatch):
    monkeypatch.setattr(bench.bench_jobs, "_walk", lambda file: isinstance(file, h5py.File))
    status, out = run(path, capsys)
    assert status == 1
    assert "attributes of 7 objects" in out.partition("DIFFERENT")[2]


def test_times_h5fast_alone_without_h5py(path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    status, out = run(path, capsys)
    assert status == 0
    assert " ms  all 5 datasets" in out
    assert "h5py is not installed" in out


def test_says_why_datasets_miss_the_fast_path_with_names_escaped(path, capsys):
    with h5py.File(path, "a") as file:
        file.create_dataset("\x1b[2Jrare", data=np.arange(100), **hdf5plugin.Blosc2())
        file[b"caf\xe9"] = np.arange(900)
        file["words"] = ["a", "b"]
        file["null"] = h5py.Empty("f4")
    with h5fast.File(path) as file:
        reasons = [file[name].explain().reason for name in ("\x1b[2Jrare", "null")]
    status, out = run(path, capsys)
    assert status == 0
    slow = out.partition("Not on the fast path:")[2]
    assert f"{reasons[0]}\n    /\\x1b[2Jrare" in slow
    assert f"{reasons[1]}\n    /null" in slow
    assert "/words" not in slow.partition("Not timed")[0]
    assert "/audio" not in slow
    assert "/caf\\xe9" in out
    assert "\x1b" not in out
    assert "7 of 7" in out


def test_bfloat16_is_compared_and_other_opaque_data_is_left_out(path, capsys):
    with h5py.File(path, "a") as file:
        file["opaque"] = file["bfloat16"] = np.frombuffer(b"\x80\x3f\x00\x40", "V2")
        file["bfloat16"].attrs["dtype"] = "bfloat16"
    status, out = run(path, capsys)
    assert status == 0
    assert "6 of 6" in out


def test_a_disagreement_fails(path, capsys, monkeypatch):
    read = bench._read_one_with_h5py
    monkeypatch.setattr(
        bench, "_read_one_with_h5py", lambda file, part: read(file, part) + (part.name == "/step")
    )
    status, out = run(path, capsys)
    assert status == 1
    assert out.partition("DIFFERENT")[2].split()[-1] == "/step"


def test_a_damaged_dataset_fails_and_the_rest_are_timed(path, capsys):
    with h5py.File(path, "a") as file:
        file["audio"].id.write_direct_chunk((0,), b"not deflate")
    status, out = run(path, capsys)
    assert status == 1
    assert "all 4 datasets" in out
    assert "/audio" in out.partition("h5fast cannot read these")[2]


def test_reads_only_the_start_of_a_huge_dataset(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(bench, "_MOST_BYTES", 4096)
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file["a"] = np.arange(256, dtype="f4")
        file.create_dataset("b", (2**20, 2**20), "f4", chunks=(1, 256))[0, :9] = 1
    status, out = run(tmp_path / "huge.h5", capsys)
    assert status == 0
    assert re.search(r"4(\.0+)? KiB .* all 2 datasets", out)
    assert "only a part" in out


def test_a_file_without_numbers(tmp_path, capsys):
    h5py.File(tmp_path / "bare.h5", "w").close()
    status, out = run(tmp_path / "bare.h5", capsys)
    assert status == 0
    assert "nothing to time: the file has no datasets" in out


def test_says_why_there_is_nothing_to_time(tmp_path, capsys):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["half"] = np.zeros(2, "V2")
        file["matlab"] = np.zeros(2, [("real", "f8"), ("imag", "f8")])
        file["title"] = "text"
        file["linked"] = h5py.ExternalLink("other.h5", "/")
    status, out = run(tmp_path / "x.h5", capsys)
    assert status == 0
    assert "nothing to time: it has no dataset of plain numbers" in out
    reasons = {"half": "stored=", "matlab": "imag", "title": "string", "linked": "other files"}
    for name, words in reasons.items():
        assert re.search(f"Not timed:(?s:.*){words}.*\n +/{name}", out)


def test_a_file_that_is_not_hdf5(tmp_path, capsys):
    (tmp_path / "page.h5").write_text("<html></html>")
    assert main(["bench", str(tmp_path / "page.h5")]) == 1
    assert "page.h5" in capsys.readouterr().err


def test_untrusted_keeps_the_file_from_h5py(path, capsys):
    assert main(["bench", str(path), "--untrusted"]) == 0
    output = capsys.readouterr().out
    assert "/audio" in output and "speed-up" not in output and "nothing was compared" in output


def test_why_strings_and_records_are_not_timed(path, capsys):
    with h5py.File(path, "a") as file:
        file["names"], file["table"] = ["a", "b"], np.zeros(2, "i4,f8")
    _, output = run(path, capsys)
    assert "/names" in output and "/table" in output and "libhdf5" not in output
