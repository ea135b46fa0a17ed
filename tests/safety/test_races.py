"""Threads that meet on one object, as it is first used and as it is closed."""

import contextlib
import gc
import io
import itertools
import pickle
import sys
import sysconfig

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import h5fast
from h5fast.layouts import caffe
from support import servers
from support.isolation import open_descriptors, run_python
from support.races import ended_by_closing, race

ROWS = np.arange(1024 * 16, dtype="f4").reshape(1024, 16)
RECORDS = np.array([(number, number / 2) for number in range(9)], "i4, f8")
WORDS = [b"a", b"bc"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("races") / "f.h5"
    with h5py.File(path, "w") as file:
        file["plain"], file["records"], file["words"] = ROWS, RECORDS, WORDS
        file.create_dataset("packed", data=ROWS, chunks=(32, 16), compression="gzip")
        file["number"] = np.arange(len(ROWS))
        file["plain"].attrs.update(unit="metre", first=RECORDS[:2], count=3)
        file["X/data"], file["X/indices"], file["X/indptr"] = [5.0, 6.0], [1, 0], [0, 1, 2]
        file["X"].attrs.update({"encoding-type": "csr_matrix", "shape": (2, 2)})
    return path


@pytest.fixture(autouse=True)
def nothing_stays_open():
    before = open_descriptors()
    yield
    assert open_descriptors() <= before


def read_everything(file):
    assert_array_equal(file["plain"][3], ROWS[3])
    assert_array_equal(file["packed"][30:34], ROWS[30:34])
    assert_array_equal(file["records"][:], RECORDS)
    assert file["words"][:].tolist() == WORDS
    attrs = file["plain"].attrs
    assert (attrs["unit"], attrs["count"], attrs["first"][1][1]) == ("metre", 3, 0.5)
    assert list(file["X"]) == ["data", "indices", "indptr"]


def read_until_closed(file):
    with ended_by_closing():
        while True:
            read_everything(file)


def read_and_close(file):
    try:
        file["packed"][:]
    except (ValueError, KeyError) as error:
        assert "closed" in str(error)
    file.close()


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_no_module_turns_the_gil_on():
    code = """
        import importlib, pkgutil, sys, h5fast
        for module in pkgutil.walk_packages(h5fast.__path__, "h5fast."):
            if "torch" not in module.name and "__main__" not in module.name:
                importlib.import_module(module.name)
        print(sys._is_gil_enabled())
    """
    assert run_python(code) == "False"


def test_the_first_use_of_an_unpickled_dataset(path):
    """The thread that leads has the most to do, so the others keep catching up with it."""
    with h5fast.File(path) as file:
        copies = pickle.loads(pickle.dumps([file["plain"] for _ in range(3000)]))
    for (rows,) in race(*[lambda _: [dataset[7] for dataset in copies]] * 4):
        assert_array_equal(rows, [ROWS[7]] * len(copies))


def test_the_first_use_of_records_views_and_sparse_rows(path):
    def use(_):
        assert [each[4] for each in records] == [RECORDS[4]] * len(records)
        assert {each.view()[5, 1] for each in plain} == {ROWS[5, 1]}
        assert {each.read(1)[0] for each in matrices} == {6}

    files = [h5fast.File(path) for _ in range(500)]
    records = [file["records"] for file in files * 10]
    plain = [file["plain"] for file in files]
    matrices = [h5fast.SparseMatrix(file["X"]) for file in files[:50]]
    race(*[use] * 4)


def test_an_unpickled_file_that_is_closed_as_it_is_first_used(path):
    with h5fast.File(path) as file:
        copies = [pickle.loads(pickle.dumps(file)) for _ in range(100)]
    race(read_and_close, h5fast.File.close, rounds=copies)
    assert not any(copies)


def test_more_names_than_are_remembered(path):
    """Each spelling of a path is another name, and all are forgotten when there are too many."""

    def look_up(file):
        for slashes, dots in itertools.product(range(1, 100), range(100)):
            assert file["/" * slashes + "./" * dots + "words"].shape == (2,)

    with h5fast.File(path) as shared:
        race(look_up, look_up, *[lambda _: look_up(h5fast.File(path))] * 3, rounds=[shared])


@pytest.mark.parametrize("kind", ["path", "image", "stream"])
def test_two_threads_close_what_two_others_read(path, kind, accelerate):
    image = bytearray(path.read_bytes())

    def source():
        return {"path": path, "image": image, "stream": io.BufferedReader(io.BytesIO(image))}[kind]

    files = [h5fast.File(source(), accelerate=accelerate, lazy=True) for _ in range(10)]
    race(read_until_closed, read_until_closed, read_and_close, read_and_close, rounds=files)


def test_threads_that_close_an_image_at_once_release_it_once(path):
    image = bytearray(path.read_bytes())
    references = sys.getrefcount(image)
    files = [h5fast.File(image) for _ in range(3000)]
    race(*[lambda _: [file.close() for file in files]] * 4)
    gc.collect()
    assert sys.getrefcount(image) == references
    image.clear()  # which fails while anything holds its buffer


def numbers_in(batches, rows="packed"):
    numbers = []
    for batch in batches:
        assert_array_equal(batch[rows], ROWS[batch["number"].astype(int)])
        numbers += batch["number"].tolist()
    return numbers


def caffe_batches(path):
    """The rows that are read ahead do not all fit, so later ones overwrite them."""
    return caffe.Batches([path], ["packed", "number"], 8, shuffle=True, max_bytes=60_000)


def test_threads_that_share_caffes_batches_get_each_row_once(path):
    with caffe_batches(path) as batches:
        shares = race(*[lambda _: numbers_in(itertools.islice(batches, 96))] * 4)
    assert sorted(itertools.chain(*(share for (share,) in shares))) == sorted([*range(1024)] * 3)


def test_caffes_batches_that_are_closed_under_readers(path):
    def read(batches):
        with ended_by_closing():
            numbers_in(batches)

    def close(batches):
        next(batches)
        batches.close()

    race(read, read, close, rounds=[caffe_batches(path) for _ in range(10)])


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_fork_while_another_thread_takes_caffes_batches(path):
    def read(batches):
        with ended_by_closing():
            numbers_in(batches)

    def fork(batches):
        with batches:
            for _ in range(5):
                assert servers.in_a_fork(lambda: len(numbers_in([next(batches)])) == 8)

    race(read, fork, rounds=[caffe_batches(path)])


@pytest.fixture(params=[1 << 20, 20_000], ids=["kept", "rolling"])
def new_loader(path, request):
    return lambda: h5fast.Loader(
        path, ["packed", "number"], 32, shuffle=True, buffer_bytes=request.param
    )


def test_threads_that_share_a_loaders_pass_get_each_row_once(new_loader):
    with new_loader() as loader:
        shares = race(*[numbers_in] * 3, rounds=[iter(loader) for _ in range(5)])
    for epoch in zip(*shares, strict=True):
        assert sorted(itertools.chain(*epoch)) == [*range(1024)]


def test_threads_that_loop_over_one_loader_get_an_epoch_each(new_loader):
    def read_backwards(loader):
        return numbers_in(loader.read([number]) for number in range(1023, 0, -50))

    with new_loader() as loader, new_loader() as alone:
        *epochs, chosen = race(numbers_in, numbers_in, read_backwards, rounds=[loader] * 3)
        assert sorted(itertools.chain(*epochs)) == sorted(numbers_in(alone) for _ in range(6))
    assert chosen == [[*range(1023, 0, -50)]] * 3


def test_two_threads_close_a_loader_that_two_others_read(new_loader):
    def loop(loader):
        with ended_by_closing():
            while True:
                numbers_in(loader)

    def read(loader):
        with ended_by_closing():
            while True:
                numbers_in([loader.read([5, 900])])

    def close(loader):
        with contextlib.suppress(ValueError):  # the other has closed it
            loader.read([0])
        loader.close()

    race(loop, read, close, close, rounds=[new_loader() for _ in range(20)])
