"""`h5fast show`. NumPy is the oracle for its values and statistics."""

import itertools
import sys
from functools import partial

import h5py
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import h5fast
from h5fast._boxes import blocks
from h5fast._cli import show
from h5fast._inspect import statistics

CUBE = np.random.default_rng(0).normal(size=(5, 30, 50))


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(values, attributes=(), **options):
    with h5py.File("f.h5", "w") as file:
        file.create_dataset("x", data=values, **options).attrs.update(attributes)
    return "show", "f.h5", "x"


def test_the_page(run):
    values = np.arange(60, dtype="f4").reshape(30, 2) ** 2 / 100
    values[1] = np.nan, -np.inf
    command = write(values, {"rate": 16000, "unit": "V"}, maxshape=(None, 2), chunks=(20, 2))
    assert run(*command) == (
        0,
        """f.h5: /x
  shape    (30, 2), can grow to (any, 2)
  type     float32
  size     240 B, 320 B in the file
  storage  chunks of (20, 2)

Attributes
  rate  16000
  unit  "V"

Values
          0      1
   0      0   0.01
   1    nan   -inf
   2   0.16   0.25
   3   0.36   0.49
   …
  26  27.04  28.09
  27  29.16  30.25
  28  31.36  32.49
  29  33.64  34.81

Statistics of 60 values
  least     0.0
  greatest  34.81
  mean      12.10293
  NaN       1
  infinite  1

   0 to  5  21  ████████████████████████████████████████
   5 to 10   9  █████████████████▎
  10 to 15   7  █████████████▍
  15 to 20   6  ███████████▌
  20 to 25   5  █████████▋
  25 to 30   5  █████████▋
  30 to 35   5  █████████▋
""",
        "",
    )


def values_section(output):
    return output.partition("\nValues")[2].partition("\n\n")[0].splitlines()[1:]


def test_values_are_labelled_with_their_places_in_the_dataset(on_terminal):
    command = write(np.arange(4 * 100 * 1000).reshape(4, 100, 1000))
    assert values_section(on_terminal(*command, "3, 90::-40, 5:7")) == [
        "           5       6",
        "  90  390005  390006",
        "  50  350005  350006",
        "  10  310005  310006",
    ]
    assert values_section(on_terminal(*command, "0, 0, -12:")) == [
        "  988  988  989  990  991  992  993  994  995  996  997",
        "  998  998  999",
    ]
    heading, columns, *_, last, more = lines = values_section(on_terminal(*command))
    assert (heading, more.split(";")[0]) == ("  [0, :, :]", "  … and 3 more")
    assert [int(n) for n in last.split()[1:] if n != "…"] == [
        99000 + int(n) for n in columns.split() if n != "…"
    ]
    assert "…" in columns and max(map(len, lines)) <= 80


@pytest.mark.parametrize(
    ("values", "dtype", "text", "data"),
    [
        ("a\nb \x1b[2J", None, ["  a", r"  b \x1b[2J"], "a\nb \x1b[2J"),
        ([b"\xff", b"\x07"], "S1", [r'  0  "\xff"', r'  1  "\x07"'], ["\udcff", "\x07"]),
        ([1, 9], h5py.enum_dtype({"on\x1b": 1}), [r"  0  on\x1b  9"], [1, 9]),
        ([True, False], None, ["  0  True  False"], [True, False]),
        (complex(1, np.inf), None, ["  (1+infj)"], {"real": 1, "imag": "Infinity"}),
        (np.void(b"\x01\xfe"), None, ["  0x01fe"], "01fe"),
        (np.longdouble("1e4000"), None, ["  1e+4000"], "1e+4000"),
        (np.ones((0, 3)), None, [], []),
        (
            [(1, (0.5, np.nan)), (20, (0, 1))],
            [("id\x1b", "u1"), ("at", "f4", 2)],
            [r"     id\x1b          at", "  0       1  [0.5, nan]", "  1      20  [0.0, 1.0]"],
            [{"id\x1b": 1, "at": [0.5, "NaN"]}, {"id\x1b": 20, "at": [0, 1]}],
        ),
    ],
)
def test_other_types(run, run_json, values, dtype, text, data):
    command = write(values if dtype is None else np.array(values, dtype))
    status, output, _ = run(*command)
    assert (status, values_section(output)) == (0, text)
    assert output.replace("\n", "").isprintable()
    assert run_json(*command)["values"] == data


def test_wide_records_are_shown_sideways(on_terminal):
    records = np.arange(1000, 1000 + 15 * 12).view([(f"field{n}", "i8") for n in range(12)])
    places, *fields = lines = values_section(on_terminal(*write(records)))
    assert places.split()[:2] == ["0", "1"] and places.endswith("…")
    assert fields[11].split()[:3] == ["field11", "1011", "1023"]
    assert max(map(len, lines)) <= 80


def test_references_sequences_and_bfloat16(run, run_json):
    with h5py.File("f.h5", "w") as file:
        file["half"] = np.array([1.5, -2], ml_dtypes.bfloat16).view("V2")
        file["half"].attrs["dtype"] = "bfloat16"
        file.create_dataset("ragged", (2,), h5py.vlen_dtype("i2"))[0] = [1, 2]
        file.create_dataset("to", (2,), h5py.ref_dtype)[0] = file["half"].ref
        file.attrs.update(part=file["half"].regionref[:1], nothing=h5py.Empty("f4"))
        file["null"] = h5py.Empty("f4")
    half = run_json("show", "f.h5", "half")
    assert (half["values"], half["statistics"]["mean"]) == ([1.5, -2], -0.25)
    assert run_json("show", "f.h5", "ragged")["values"] == [[1, 2], []]
    assert run_json("show", "f.h5", "to")["values"] == [{"reference": "/half"}, {"reference": None}]
    assert values_section(run("show", "f.h5", "to")[1]) == ["  0  -> /half", "  1  -> null"]
    assert "values" not in run_json("show", "f.h5", "null")
    root = run_json("show", "f.h5", "/")
    assert root["attrs"] == {"part": {"region_of": "/half"}, "nothing": None}
    assert root["members"] == ["half", "null", "ragged", "to"]
    assert "4 members\n  ├── half  (2,)  bfloat16" in run("show", "f.h5", "/")[1]


def test_a_long_attribute_is_whole_unless_on_a_terminal(run, on_terminal):
    command = write(1, {"config": "word " * 1000 + "end"})
    assert 'end"' in run(*command)[1]
    output = on_terminal(*command)
    assert "pipe this" in output and len(output) < 1000


SELECTIONS = {
    "3": np.s_[3],
    "-2:": np.s_[-2:],
    "[ -1, ..., ::-7 ]": np.s_[-1, ..., ::-7],
    "1:4, 7,": np.s_[1:4, 7],
    "..., 49": np.s_[..., 49],
    "::9999999999999999999,1::4,3:": np.s_[:1, 1::4, 3:],
    "0,0,0": np.s_[0, 0, 0],
}


@pytest.mark.parametrize("text", SELECTIONS)
def test_selections_in_many_blocks(run, run_json, monkeypatch, text):
    monkeypatch.setattr(statistics, "_BLOCK_BYTES", 1000)
    monkeypatch.setattr(statistics, "_SLICE_ITEMS", 33)
    monkeypatch.setattr(show, "_JSON_BLOCK_ITEMS", 70)
    command, expected = write(CUBE, chunks=(2, 7, 6), compression="gzip"), CUBE[SELECTIONS[text]]
    shown = run_json(*command, text)
    assert shown["values"] == expected.tolist() == run_json(*command, shown["selection"])["values"]
    found = shown["statistics"]
    assert (found["count"], found["least"]) == (expected.size, expected.min())
    assert (found["greatest"], found["mean"]) == (expected.max(), pytest.approx(expected.mean()))
    histogram = found["histogram"]
    assert histogram["counts"] == np.histogram(expected, histogram["edges"])[0].tolist()
    assert run(*command, text)[0] == 0


@pytest.mark.parametrize(
    "text",
    [
        "",
        "1 2",
        "1+1",
        "::0",
        "1:2:3:4",
        "...,...",
        "[[1]]",
        "9" * 30,
        "٣",
        "print(1)",
        "5",
        "-6",
        "0,0,0,0",
    ],
)
def test_a_wrong_selection(run, text):
    status, output, errors = run(*write(CUBE), text)
    assert (status, output) == (2, "")
    assert "not a selection" in errors or "f.h5: /x: " in errors


def test_a_missing_name_and_a_selection_of_a_group(run):
    write(CUBE)
    assert run("show", "f.h5", "y")[0] == 1
    assert run("show", "f.h5", "/", "0")[0] == 2


@pytest.mark.parametrize(
    ("values", "least", "greatest", "mean"),
    [
        (np.array([2**64 - 1, 2**64 - 4], "u8"), 2**64 - 4, 2**64 - 1, 2.0**64),
        (np.array([-128, 127], "i1"), -128, 127, -0.5),
        (np.array([1.7e308, 1.7e308, -1.6e308]), -1.6e308, 1.7e308, 0.6e308),
        (np.array([5e-324, 0]), 0, 5e-324, 0),
        (np.array([65504, 65504, np.nan], ">f2"), 65504, 65504, 65504),
        (np.array([1, 1 + 2**-23], "f4"), 1, 1 + 2**-23, 1),
        (np.array([3 + 4j, 0]), 0, 5, 2.5),
        (np.array([True, True, False, True]), 0, 1, 0.75),
        (np.array([np.nan, np.inf]), None, None, None),
    ],
)
def test_statistics_at_the_limits(run, run_json, values, least, greatest, mean):
    command = write(np.tile(values, 10))
    found = run_json(*command)["statistics"]
    assert (found["least"], found["greatest"]) == (least, greatest)
    assert found["mean"] == pytest.approx(mean)
    counts = found["histogram"]["counts"]
    assert sum(counts) == 10 * np.isfinite(values).sum() and len(counts) <= 14
    assert not counts or (counts[0] and counts[-1])
    assert run(*command)[0] == 0


def test_a_large_dataset_takes_little_memory_and_has_a_bar(run, run_json, monkeypatch):
    monkeypatch.setattr(statistics, "_BLOCK_BYTES", 1 << 20)
    with h5py.File("f.h5", "w") as file:
        file.create_dataset("x", (64, 1 << 18), "f4", chunks=(2, 1 << 14))[63, -1] = 5
    monkeypatch.setattr(show, "File", partial(h5fast.File, max_bytes=4 << 20))
    shown = run_json("show", "f.h5", "x")
    assert "values" not in shown and shown["statistics"]["greatest"] == 5
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "100%" in run("show", "f.h5", "x")[2]


axes = st.builds(range, st.integers(0, 9), st.integers(10, 30), st.integers(1, 12))


@given(st.lists(st.tuples(axes, st.integers(1, 8)), max_size=3), st.integers(0, 200))
def test_blocks_cover_a_selection_once_and_share_no_chunk(pairs, most):
    ranges, chunks = [axis for axis, _ in pairs], [chunk for _, chunk in pairs]
    places, touched = [], []
    for block in blocks(ranges, chunks, most):
        inside = list(itertools.product(*(range(30)[part] for part in block)))
        assert 0 < len(inside) <= max(most, np.prod(chunks))
        places += inside
        touched += {tuple(np.floor_divide(place, chunks)) for place in inside}
    assert sorted(places) == list(itertools.product(*ranges))
    assert len(touched) == len(set(touched))
