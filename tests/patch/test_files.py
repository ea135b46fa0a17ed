"""Which files the patch serves, how it holds them, what it reports, and undoing it."""

import functools
import gc
import gzip
import io
import os
import pickle
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest

import h5fast
from h5fast import compat
from support.isolation import open_descriptors, run_python
from support.oracle import filled

VALUES = np.arange(70_000, dtype="i4").reshape(700, 100)


def write(path, values=VALUES, **options):
    with h5py.File(path, "w", **options) as file:
        file.create_dataset("x", data=values, maxshape=(None, 100), compression="lzf")
    return path


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "f.h5")


@pytest.fixture
def report():
    with compat.patch() as patch:
        yield patch


def equal(values, expected=VALUES):
    np.testing.assert_array_equal(values, expected, strict=True)


def identifiers():
    return h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_FILE | h5py.h5f.OBJ_DATASET)


@pytest.mark.parametrize("options", [{}, {"swmr": True, "libver": "latest"}, {"rdcc_nbytes": 9}])
def test_a_loader_never_needs_libhdf5(path, report, options):
    before = identifiers()
    with h5py.File(path, "r", **options) as file:
        dataset = file["x"]
        assert (type(file), type(dataset)) == (h5py.File, h5py.Dataset)
        assert (list(file), dict(dataset.attrs), "y" in file) == (["x"], {}, False)
        equal(dataset[len(dataset) - 1], VALUES[-1])
        assert identifiers() == before
    assert (report.opens, report.reads, report.left) == (1, 1, {})


def test_the_report_gives_reasons_and_stops_at_the_undo(path):
    with compat.patch() as report:
        write(path)
        with h5py.File(path) as file:
            file["x"][0], file["x"].astype("i1")[0]
    with compat.patch(), h5py.File(path) as file:
        file["x"][0]
    assert (report.opens, report.reads, report.left["a file opened for writing"]) == (1, 1, 1)
    assert "1 left to h5py: a conversion" in repr(report)


def test_a_copy_of_the_report_is_no_second_patch():
    originals = methods()
    with compat.patch() as report:
        pickle.loads(pickle.dumps(report))
    assert methods() == originals


@pytest.mark.parametrize("name", ["no", "no/", "no/x", "g/no", "/g//é", "g/no/x/y", b"no"])
def test_a_missing_name_needs_no_libhdf5(path, name):
    def messages():
        with h5py.File(path) as file:
            for mapping in file, file["g"], file.attrs:
                with pytest.raises(KeyError) as caught:
                    mapping[name]
                yield caught.value.args

    with h5py.File(path, "r+") as file:
        file.create_group("g")
    expected = list(messages())
    with compat.patch() as report:
        assert list(messages()) == expected and not report.left


@pytest.mark.parametrize("opener", [str, lambda path: io.BytesIO(path.read_bytes())])
def test_a_program_that_wants_every_files_id_does_not_open_each_twice(path, report, opener):
    for _ in range(100):
        with h5py.File(opener(path)) as file:
            assert file.id.valid
            equal(file["x"][1], VALUES[1])
    assert report.opens < 10 and report.reads == 100
    for _ in range(100):  # and then it no longer does
        h5py.File(opener(path)).close()
    assert report.opens > 30


def test_files_that_outlive_a_patch_do_not_count_against_the_next(path):
    with compat.patch():
        files = [h5py.File(path) for _ in range(3)]
    with compat.patch() as report:
        files.clear()
        h5py.File(path).close()
    assert (report.opens, report.left) == (1, {})


def test_a_program_that_wants_every_id_does_not_look_up_each_twice(path, report):
    with h5py.File(path) as file:

        def is_libhdf5s(wants_id):
            before, dataset = identifiers(), file["x"]
            was_opened = identifiers() > before
            assert not wants_id or dataset.id.valid
            equal(dataset[1], VALUES[1])
            return was_opened

        assert sum(is_libhdf5s(number % 3 == 0) for number in range(100)) == 0
        assert sum(is_libhdf5s(True) for _ in range(100)) > 90
        assert not any([is_libhdf5s(False) for _ in range(100)][70:])
    assert report.reads == 300


def test_a_file_that_changes_before_its_first_read_stays_h5pys(path, report):
    assert all(h5py.File(path).id for _ in range(3))  # so libhdf5 opens the next one first
    with h5py.File(path) as file:
        with open(path, "ab") as stream:
            stream.write(b"more")
        equal(file["x"][...])
    assert report.left["a file that has changed"] == 1 and not report.reads


def test_a_program_may_wrap_h5pys_file(path, report, monkeypatch):
    monkeypatch.setattr(h5py, "File", functools.partial(h5py.File, locking=False))
    with h5py.File(path) as file:
        equal((dataset := file["x"])[...])
        assert dataset.shape
    assert dataset.shape == VALUES.shape and report.reads == 1


def test_a_mounted_file_hides_what_was_there(path, tmp_path, report):
    with h5py.File(tmp_path / "top.h5", "w") as file:
        file["g/x"] = [1]
    with h5py.File(tmp_path / "top.h5") as file, h5py.File(path) as mounted:
        group = file["g"]
        h5py.h5f.mount(file.id, b"g", mounted.id)
        equal(file["g/x"][...])
        assert "x" in group
        h5py.h5f.unmount(file.id, b"g")


def test_a_linked_dataset_does_not_hold_the_file_of_its_link(path, tmp_path, report):
    with h5py.File(tmp_path / "top.h5", "w") as file:
        file["link"] = h5py.ExternalLink(str(path), "x")
    dataset = h5py.File(tmp_path / "top.h5")["link"]
    write(tmp_path / "top.h5")
    equal(dataset[...])
    assert report.reads == 1


def test_a_file_has_one_descriptor(path, report):
    before = open_descriptors()
    files = [h5py.File(path) for _ in range(3)]
    assert open_descriptors() == before + 1
    assert all(file.id.valid for file in files)
    equal(files[0]["x"][...])
    assert open_descriptors() == before + 1 and report.reads == 1
    for file in files:
        file.close()
    assert open_descriptors() == before
    with path.open("rb") as stream, h5py.File(stream):
        assert open_descriptors() == before + 1


def test_the_descriptor_goes_with_the_last_of_h5pys_objects(path, report):
    before = open_descriptors()
    dataset = h5py.File(path)["x"]
    equal(dataset[...])
    gc.disable()
    try:
        del dataset
        assert len(os.listdir("/proc/self/fd")) == before
    finally:
        gc.enable()


@pytest.mark.parametrize("needs_libhdf5", [False, True])
@pytest.mark.parametrize(
    "use",
    [
        lambda d: d[0].sum(),
        lambda d: d.astype("f8")[0].sum(),
        lambda d: filled(d, VALUES.copy()).sum(),
        lambda d: (d.shape, d.dtype, d.size),
        lambda d: (d.chunks, d.compression),
    ],
)
def test_after_closing_a_dataset_remembers_what_h5pys_does(path, use, needs_libhdf5):
    def outcome():
        with h5py.File(path) as file:
            dataset = file["x"]
            assert not needs_libhdf5 or dataset.id
            use(dataset)
        try:
            return use(dataset)
        except Exception as error:
            return repr(error)

    expected = outcome()
    with compat.patch():
        assert outcome() == expected


@pytest.mark.parametrize(
    "create", [lambda p: h5py.File(p, "w"), lambda p: h5py.h5f.create(bytes(p))]
)
def test_a_served_file_is_not_emptied_by_a_writer_in_this_process(path, report, create):
    with h5py.File(path) as file:
        with pytest.raises(OSError, match="already open"):
            create(path)
        equal(file["x"][...])


def test_a_file_rewritten_again_and_again_is_never_stale(path, report):
    for number in range(30):
        write(path, values := np.full((40, 100), number, "i4"))
        os.utime(path, ns=(0, 0))  # as if within one tick of the clock
        with h5py.File(path) as file:
            equal(file["x"][...], values)
    assert report.reads == 30


def test_a_file_object_can_be_opened_again(path, report):
    file = h5py.File(path)
    for _ in range(2):
        file.close()
        file.__init__(path)
        assert file.id.valid and file.driver == "sec2"
        equal(file["x"][...])


def test_a_file_that_this_process_is_writing(path, report):
    with h5py.File(path, "r+", locking=False) as writer, h5py.File(path, locking=False) as reader:
        writer["x"][0, 0] = -1  # and not flushed
        assert reader["x"][0, 0] == -1


def test_locking_follows_the_environment_that_libhdf5_saw(path):
    code = """
        import fcntl, sys, h5py, h5fast.compat
        report, file = h5fast.compat.patch(), h5py.File(sys.argv[1])
        fcntl.flock(open(sys.argv[1]), fcntl.LOCK_EX | fcntl.LOCK_NB)
        print(report.opens)
    """
    assert run_python(code, path, HDF5_USE_FILE_LOCKING="FALSE") == "1"


def test_other_drivers_subclasses_and_archives_are_left_to_h5py(path, report):
    class Counting(h5py.File):
        def __getitem__(self, name):
            return super().__getitem__(name)

    for file in h5py.File(path, driver="core"), h5py.File(path, driver="stdio"), Counting(path):
        with file:
            equal(file["x"][...])
    with zipfile.ZipFile(path.with_suffix(".zip"), "w") as archive:
        archive.write(path, "f.h5")
    with pytest.raises(OSError, match="signature not found"):
        h5py.File(path.with_suffix(".zip"))
    assert report.opens == 0


def is_served(stream, report):
    before = report.reads
    with stream as opened, h5py.File(opened, "r") as file:
        equal(file["x"][...])
        assert file["x"].id.shape == VALUES.shape and file.driver == "fileobj"
    return report.reads > before


def test_only_known_file_objects_are_served(path, report):
    path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes(), 1))
    known = path.open("rb"), path.open("rb", buffering=0), io.BytesIO(path.read_bytes())
    others = path.open("r+b"), io.BufferedReader(gzip.GzipFile(path.with_suffix(".gz")))
    assert [is_served(stream, report) for stream in known + others] == [True] * 3 + [False] * 2


def test_fsspecs_files_are_served(path, report):
    fsspec = pytest.importorskip("fsspec")

    class Store(fsspec.AbstractFileSystem):
        """Local files, as a remote file system gives them."""

        protocol = "store"

        def info(self, path, **options):
            return {"name": path, "size": os.path.getsize(path), "type": "file", "ETag": "1"}

        def cat_file(self, path, start=None, end=None, **options):
            with open(path, "rb") as stream:
                return stream.read()[start:end]

        def _open(self, path, mode="rb", **options):
            return fsspec.spec.AbstractBufferedFile(self, path, mode)

    for _ in range(3):  # by the last time, libhdf5 opens them first
        assert is_served(fsspec.open(path), report) and is_served(Store().open(str(path)), report)


def test_a_buffer_that_is_written_to_is_never_stale(report):
    with h5py.File(stream := io.BytesIO(), "w") as file:
        file["x"] = np.zeros(1 << 17, "u1")
        offset = file["x"].id.get_offset()
    with h5py.File(stream) as file:
        assert not file["x"][...].any()
        stream.seek(offset), stream.write(b"\1")
        assert file["x"][...].any()


def test_a_closed_file_object_is_h5pys_error(path, report):
    with h5py.File(stream := path.open("rb")) as file:
        equal((dataset := file["x"])[...])
        stream.close()
        for read in (lambda: dataset[...], lambda: np.asarray(dataset)):
            with pytest.raises(ValueError, match="closed file"):
                read()


@pytest.mark.parametrize("event", ["replace", "move", "chdir"])
def test_libhdf5_gets_the_open_file_and_finds_those_beside_it(path, report, monkeypatch, event):
    monkeypatch.chdir(path.parent)
    layout = h5py.VirtualLayout(VALUES.shape, "i4")
    layout[...] = h5py.VirtualSource("f.h5", "x", VALUES.shape)
    with h5py.File(write("top.h5", -VALUES), "r+") as file:
        file["link"] = h5py.ExternalLink("f.h5", "x")
        file.create_virtual_dataset("virtual", layout)
    os.mkdir("elsewhere")
    with h5py.File("top.h5") as file:
        if event == "replace":
            os.replace(write("new.h5"), "top.h5")
        elif event == "move":
            os.rename("top.h5", "elsewhere/top.h5")
        os.chdir("elsewhere")
        equal(h5py.Dataset(file["x"].id)[...], -VALUES)
        equal(file["link"][...])
        equal(file["virtual"][...])
        assert file.filename == "top.h5"


def test_an_unlinked_file_that_was_opened_with_swmr(path, report):
    with h5py.File(path, swmr=True) as file:
        path.unlink()
        assert file.id.valid and file.swmr_mode
        equal(h5py.Dataset(file["x"].id)[...])


def test_a_file_that_changes_goes_back_to_h5py(path, report):
    with h5py.File(path) as file:
        dataset = file["x"]
        dataset[0]
        with open(path, "ab") as stream:
            stream.write(b"more")
        equal(dataset[...])
        equal(file["x"][...])
    assert report.reads == 1


def test_links_and_references_are_read_from_their_own_file(path, tmp_path, report):
    with h5py.File(write(tmp_path / "top.h5", -VALUES), "r+") as file:
        file["link"] = h5py.ExternalLink(str(path), "x")  # at the same address as its own x
    before = open_descriptors()
    with h5py.File(tmp_path / "top.h5") as file:
        equal(file["link"][...])
        equal(file[file["x"].ref][...], -VALUES)
    assert report.reads == 2 and open_descriptors() == before


def test_threads_read_while_others_close_and_undo(path):
    stop = threading.Event()

    def read(shared):
        while not stop.is_set():
            equal(shared[...])
            with h5py.File(path) as file:
                equal(file["x"][3], VALUES[3])
                assert file["x"].id.valid

    with h5py.File(path) as file, ThreadPoolExecutor(3) as pool:
        readers = [pool.submit(read, file["x"]) for _ in range(3)]
        try:
            for _ in range(40):
                with compat.patch():
                    equal(file["x"][...])
        finally:
            stop.set()
        for reader in readers:
            reader.result()


@pytest.mark.parametrize("opener", [str, lambda path: io.BytesIO(path.read_bytes())])
def test_threads_share_a_file_that_one_of_them_closes(path, report, opener):
    steps = [
        lambda file: equal(file["x"][3], VALUES[3]),
        lambda file: equal(file["x"].file["x"][5], VALUES[5]),
        lambda file: (file["x"].id, dict(file.attrs)),
        lambda file: (file["x"].shape, file.id),
    ]
    barrier = threading.Barrier(len(steps))

    def use(file, step, closes):
        barrier.wait()
        try:
            for _ in range(5):
                step(file)
        except (KeyError, OSError, RuntimeError, ValueError):
            assert not file
        if closes:
            file.close()

    before = open_descriptors()
    with ThreadPoolExecutor(len(steps)) as pool:
        for number in range(60):
            file = h5py.File(opener(path))
            closes = [number % len(steps) == index for index in range(len(steps))]
            list(pool.map(use, [file] * len(steps), steps, closes))
    assert open_descriptors() == before and report.reads


def test_workers_are_patched_however_they_start(path, tmp_path):
    (script := tmp_path / "program.py").write_text("""if True:
        import multiprocessing, sys, h5py, h5fast.compat

        def work(path):
            file = h5py.File(path)
            sys.exit(int(file["x"][1, 1]) + h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_FILE))

        if __name__ == "__main__":
            h5fast.compat.patch()
            for method in "fork", "spawn", "forkserver":
                worker = multiprocessing.get_context(method).Process(target=work, args=sys.argv[1:])
                worker.start(), worker.join()
                print(worker.exitcode)
    """)
    code = "import os, sys; os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"
    assert run_python(code, script, path).split() == ["101"] * 3


def test_a_forked_child_reads_on_and_a_patch_may_come_late(path):
    code = """
        import os, sys, h5py
        early = h5py.File(sys.argv[1])["x"]
        import h5fast.compat
        report = h5fast.compat.patch()
        late = h5py.File(sys.argv[1])["x"]
        totals = {early[...].sum(), late[...].sum()}
        if os.fork() == 0:
            is_right = totals == {early[...].sum(), late[...].sum()} and late.id.valid
            late.file.close()
            os._exit(0 if is_right else 1)
        print(os.wait()[1], *totals | {late[...].sum()}, report.reads)
    """
    assert run_python(code, path, PYTHONWARNINGS="ignore") == f"0 {VALUES.sum()} 3"


@pytest.mark.parametrize(("error", "is_ours"), [(OSError, True), (TimeoutError, False)])
def test_only_our_own_errors_are_passed_over(path, report, monkeypatch, error, is_ours):
    def fail(*arguments, **keywords):
        raise error

    monkeypatch.setattr(h5fast.Dataset, "read", fail)
    with h5py.File(path) as file:
        if is_ours:
            equal(np.asarray(file["x"]))
        else:
            with pytest.raises(error):
                np.asarray(file["x"])


def methods():
    return h5py.Dataset.__getitem__, h5py.Dataset.shape, h5py.File.close, h5py.h5f.open


def test_undo_restores_h5py_once_every_patch_is_undone(path):
    originals, first = methods(), compat.patch()
    with compat.patch() as second:
        first(), first()
        dataset = h5py.File(path)["x"]
        equal(dataset[...])
    assert methods() == originals and second.reads == 1
    equal(dataset[...])
    with compat.patch() as third:
        equal(dataset[...])
    assert third.reads == 1


def test_undo_under_another_patch(path):
    undo = compat.patch()
    ours = h5py.Dataset.__getitem__
    h5py.Dataset.__getitem__ = theirs = lambda self, key: ours(self, key)
    try:
        undo()
        assert h5py.Dataset.__getitem__ is theirs
        with h5py.File(path) as file:
            equal(file["x"][...])
    finally:
        h5py.Dataset.__getitem__ = ours
        compat.patch()()
    assert h5py.Dataset.__getitem__ is ours.__wrapped__


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("h5py.__version__ = h5py.version.version = '9.0.0'", "0 1"),
        ("h5py.Dataset.size = property(lambda self: -1)", "1 0"),
        ("del h5py._objects.phil", "1 0"),
    ],
)
def test_h5py_is_judged_by_its_behaviour_and_not_its_version(path, change, expected):
    code = f"""
        import sys, warnings, h5py, h5fast.compat
        {change}
        with warnings.catch_warnings(record=True) as caught:
            report = h5fast.compat.patch()
        h5py.File(sys.argv[1])["x"][0]
        print(len(caught), report.reads)
    """
    assert run_python(code, path) == expected


def test_after_install_there_is_nothing_to_do():
    run_python("import h5fast.compat as compat; compat.install(); compat.patch()()")
