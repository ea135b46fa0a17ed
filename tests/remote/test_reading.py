"""A URL goes wherever a path does, and little more than what is asked for is fetched."""

import json
import pathlib
import sys
import zipfile

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import h5fast
from h5fast._cli import main
from h5fast._open.urls import read_url
from support.isolation import run_python
from support.layouts import write

KIB, MIB = 1 << 10, 1 << 20


def slices(length):
    bound = st.none() | st.integers(-length, length)
    return st.builds(slice, bound, bound, st.sampled_from([None, 2, 37, 700, -1, -300]))


@pytest.mark.parametrize("name", ["raw", "packed"])
def test_any_selection(url, values, accelerate, name):
    rows = slices(2048) | st.integers(0, 2047) | st.lists(st.integers(0, 2047), max_size=200)

    @settings(max_examples=25 if accelerate else 8)
    @given(rows, slices(2048), st.sampled_from(["i4", "f8"]))
    def check(rows, columns, dtype):
        found = h5fast.read(url, name, (rows, columns), dtype=dtype, accelerate=accelerate)
        np.testing.assert_array_equal(found, values[rows, columns].astype(dtype), strict=True)

    check()


@pytest.mark.parametrize("name", ["raw", "packed"])
def test_a_batch_of_overlapping_items_from_two_files(url, values, name):
    starts = [0, 100, 100, 1500, 99, 640]
    with h5fast.File(url) as first, h5fast.File(url) as second:
        items = [(file[name], np.s_[s : s + 512]) for s in starts for file in (first, second)]
        found = h5fast.read_batch(items)
    np.testing.assert_array_equal(found, [values[s : s + 512] for s in starts for _ in range(2)])


@pytest.mark.parametrize("name", ["raw", "packed"])
def test_a_read_that_is_far_larger_than_its_buffers(url, values, name):
    out = np.empty(values.shape, "f8")
    h5fast.read(url, name, out=out, max_bytes=MIB)
    np.testing.assert_array_equal(out, values)


def test_strings_and_attributes(url, accelerate):
    with h5fast.File(url, accelerate=accelerate) as file:
        assert file["names"].asstr()[:].tolist() == [f"name {n}" * 20 for n in range(5000)]
        assert dict(file["last"].attrs) == {"unit": "metre"}
        assert file.filename == url


@pytest.mark.parametrize("name", ["raw", "packed"])
def test_one_row_costs_a_few_small_requests(site, url, values, accelerate, name):
    np.testing.assert_array_equal(h5fast.read(url, name, 1500, accelerate=accelerate), values[1500])
    requests, fetched = site.take_traffic()
    assert requests <= 8 and fetched <= MIB


def test_a_small_file_costs_one_request(site):
    with h5py.File(site.folder / "f.h5", "w") as file:
        file.create_dataset("a/b", data=np.arange(1000), compression="gzip")
    assert h5fast.load(site.url("f.h5"))["a/b"].sum() == 499500
    assert site.take_traffic()[0] == 1


@pytest.mark.parametrize("name", ["raw", "packed"])
def test_a_whole_dataset_is_fetched_once_in_long_requests(site, url, values, name):
    np.testing.assert_array_equal(h5fast.read(url, name), values)
    requests, fetched = site.take_traffic()
    assert 8 <= requests <= 30 and fetched <= 1.1 * values.nbytes


def test_gaps_are_read_through_only_so_far(site, url, values):
    with h5fast.File(url) as file:
        dataset = file["raw"]
        site.take_log()
        np.testing.assert_array_equal(dataset[::2], values[::2])  # gaps of 8 KiB
        assert site.take_traffic()[0] <= 32
    with h5fast.File(url) as file:
        dataset = file["raw"]
        site.take_log()
        np.testing.assert_array_equal(dataset[::8, 5], values[::8, 5])  # of 64 KiB
        assert site.take_traffic()[1] <= MIB


@pytest.mark.parametrize("name", ["raw", "packed"])
def test_a_loop_over_rows_reads_ahead(url, values, round_trips, accelerate, name):
    with h5fast.File(url, accelerate=accelerate) as file:
        dataset = file[name]
        assert all((dataset[row] == values[row]).all() for row in range(2048))
    assert len(round_trips) <= 24


def test_requests_are_in_flight_together_whatever_the_threads(site, url, values):
    with h5fast.File(url, threads=1) as file:
        dataset = file["raw"]
        site.inject("gather", count=16, times=16)
        np.testing.assert_array_equal(dataset[:], values)
    assert site.faults_met() == 16


def test_chunks_are_decoded_while_others_are_on_their_way(site, url, values):
    out = np.zeros_like(values)

    def progress(done, total):
        if out[0].any():
            site.lift()

    with h5fast.File(url) as file:
        h5fast.tree(file), file["packed"].id.get_storage_size()  # so that the index is cached
        site.inject("stall", after=8, times=1)
        h5fast.load_into(file, {"packed": out}, strict=False, progress=progress)
    np.testing.assert_array_equal(out, values)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_scattered_chunks_of_many_datasets_cost_round_trips_by_depth(site, round_trips, libver):
    rows = np.random.default_rng(0).integers(0, 256, (3000, 256), dtype="u1")
    with h5py.File(site.folder / "f.h5", "w", libver=libver) as file:
        for name in "abcdefgh":
            file.create_dataset(name, data=rows, chunks=(1, 256), maxshape=(None, 256))
    picks = list(range(5, 3000, 97))
    with h5fast.File(site.url("f.h5")) as file:
        items = [(dataset, row) for dataset in file.values() for row in picks]
        round_trips.clear()
        np.testing.assert_array_equal(h5fast.read_batch(items), np.tile(rows[picks], (8, 1)))
    assert len(round_trips) <= 6


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("call", [h5fast.tree, h5fast.load])
def test_a_walk_costs_round_trips_by_depth(site, round_trips, libver, call):
    with h5py.File(site.folder / "f.h5", "w", libver=libver) as file:
        for number in range(600):
            file[f"g{number // 20}/d{number}"] = np.full(12_000, number, "i4")
    found = call(site.url("f.h5"))
    assert len(list(found)) == len(list(call(site.folder / "f.h5"))) >= 600
    assert len(round_trips) <= 16


def test_a_loop_of_lookups_soon_fetches_the_rest_together(site, round_trips):
    names = [f"layer{number}/kernel" for number in range(200)]
    with h5py.File(site.folder / "f.h5", "w") as file:
        file.update(dict.fromkeys(names, np.zeros(20_000)))
    with h5fast.File(site.url("f.h5")) as file:
        assert all(file[name].shape == (20_000,) for name in names[::-1])
    assert len(round_trips) <= 30


def test_chunks_of_a_plugin_filter_are_fetched_together(site, values, round_trips):
    hdf5plugin = pytest.importorskip("hdf5plugin")
    with h5py.File(site.folder / "f.h5", "w") as file:
        file.create_dataset("x", data=values, chunks=(8, 512), **hdf5plugin.Blosc2())
    with h5fast.File(site.url("f.h5")) as file:
        for key in np.s_[5::64, 3], np.s_[:]:
            round_trips.clear()
            np.testing.assert_array_equal(file["x"][key], values[key])
            assert len(round_trips) <= 6


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_keras_archive(site, sample_file, values, round_trips, compression):
    with zipfile.ZipFile(site.folder / "m.keras", "w", compression, compresslevel=0) as archive:
        archive.writestr("config.json", "{}")
        archive.write(sample_file, "model.weights.h5")
    np.testing.assert_array_equal(h5fast.read(site.url("m.keras"), "raw", 7), values[7])
    if compression == zipfile.ZIP_STORED:
        assert site.take_traffic()[1] <= 2 * MIB and len(round_trips) <= 5


def test_load_into_shows_progress(url, values):
    targets, calls = {"raw": np.empty_like(values), "packed": np.empty(values.shape, "f8")}, []
    h5fast.load_into(url, targets, strict=False, progress=lambda *call: calls.append(call))
    assert all((target == values).all() for target in targets.values())
    assert calls == sorted(calls) and calls[-1] == (3 * values.nbytes,) * 2


def test_a_view_is_a_copy(url, values):
    np.testing.assert_array_equal(
        h5fast.load(url, names=["raw"], copy=None, mmap=True)["raw"], values
    )
    with pytest.raises(ValueError, match="fetched"):
        h5fast.load(url, names=["raw"], copy=False)


def test_the_core_driver_fetches_everything_now(site, url, values):
    with h5fast.File(url, driver="core") as file:
        site.take_log()
        np.testing.assert_array_equal(file["packed"][:], values)
        assert site.take_log() == []


def test_check(site, url):
    assert h5fast.check(url).problems == []
    with h5fast.File(url) as file:
        assert h5fast.check(file).problems == []
    (site.folder / "cut.h5").write_bytes((site.folder / "f.h5").read_bytes()[:MIB])
    assert "truncated" in str(h5fast.check(site.url("cut.h5")))
    with pytest.raises(FileNotFoundError):
        h5fast.check(site.url("absent.h5"))


def test_the_command_line(site, url, capsys):
    assert main(["tree", "--json", url]) == 0
    assert "/packed" in [node["path"] for node in json.loads(capsys.readouterr().out)]
    write(site.folder / "small.h5", {"x": [1]})
    assert main(["bench", site.url("small.h5") + "?signature=hunter2"]) == 0
    assert f"{site.url('small.h5')}: 8 B" in capsys.readouterr().out
    assert main(["check", url]) == 0
    assert main(["tree", site.url("absent.h5") + "?signature=hunter2"]) == 1
    printed = capsys.readouterr()
    assert printed.out == f"{url}: ok\n"
    assert "absent.h5" in printed.err and "404" in printed.err and "hunter2" not in printed.err


def test_only_a_str_is_a_url(site, url):
    with pytest.raises(FileNotFoundError):
        h5fast.File(pathlib.Path(url))
    with pytest.raises(TypeError, match="storage_options"):
        h5fast.File(site.folder / "f.h5", storage_options={"anon": True})
    assert site.take_log() == []


def test_compat_takes_a_url_only_with_ros3(site, url):
    code = """
        import sys, h5fast.compat
        h5fast.compat.install()
        import h5py
        try:
            h5py.File(sys.argv[1])
        except FileNotFoundError:
            print(h5py.File(sys.argv[1], driver="ros3")["last"][:])
    """
    assert run_python(code, url) == "[1 2 3]"


@pytest.mark.parametrize(
    ("url", "absent", "line"),
    [
        ("http://127.0.0.1:1/f.h5", "urllib3", 'pip install "h5fast[remote]"'),
        ("memory://f.h5", "fsspec", 'pip install "h5fast[remote]"'),
        ("s3://bucket/f.h5", "s3fs", 'pip install "h5fast[remote]" s3fs'),
        ("gs://bucket/f.h5", "gcsfs", 'pip install "h5fast[remote]" gcsfs'),
    ],
)
def test_a_missing_extra_gives_the_line_that_installs_it(monkeypatch, url, absent, line):
    monkeypatch.setitem(sys.modules, absent, None)
    with pytest.raises(h5fast.UnsupportedError) as caught:
        h5fast.File(url)
    assert str(caught.value).endswith(line)


def test_importing_h5fast_imports_nothing_that_only_urls_and_shards_need():
    code = (
        "import sys, numpy; before = set(sys.modules); import h5fast; "
        "print({'urllib3', 'fsspec', 'ssl', 'urllib.parse', 'json'} & (set(sys.modules) - before))"
    )
    assert run_python(code) == "set()"


@pytest.mark.parametrize("size", [0, 10, 256 * KIB, MIB + 1])
def test_read_url(site, size):
    content = np.random.default_rng(0).bytes(size)
    (site.folder / "index.json").write_bytes(content)
    assert read_url(site.url("index.json")) == content
    if size:
        with pytest.raises(h5fast.LimitError):
            read_url(site.url("index.json"), max_bytes=size - 1)
