"""Threads, forks, pickles, greenlets and Ctrl-C, while requests are under way."""

import pickle
import signal
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5fast
from h5fast._open.transport import Batch
from support.isolation import PATIENCE, run_python
from support.races import ended_by_closing, race
from support.servers import in_a_fork, wait_until

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:os.fork")

READS = {
    "metadata": lambda file: file["last"].attrs["unit"] == "metre",
    "data": lambda file: file["packed"][:].shape == (2048, 2048),
    "strings": lambda file: file["names"][4999].startswith(b"name 4999"),
}


@pytest.mark.parametrize("what", READS)
def test_a_slow_server_delays_no_other_file_and_no_fork(
    site, url, sample_file, values, accelerate, what
):
    def others_are_read():
        return all(
            (h5fast.read(source, "packed", accelerate=either) == values).all()
            for source in (sample_file, url)
            for either in (True, False)
        )

    with h5fast.File(url + "?slow", accelerate=accelerate) as file, ThreadPoolExecutor(1) as pool:
        if what != "metadata":
            file["packed"], file["names"]
        site.inject("silence", "?slow")
        try:
            stuck = pool.submit(READS[what], file)
            wait_until(site.faults_met)
            assert others_are_read() and in_a_fork(others_are_read) and not stuck.done()
        finally:
            site.lift()
        assert stuck.result()


def test_a_handle_works_on_both_sides_of_a_fork(url, values, accelerate):
    with h5fast.File(url, accelerate=accelerate) as file:
        dataset = file["packed"]
        dataset[:600]
        assert in_a_fork(lambda: (dataset[600:] == values[600:]).all())
        np.testing.assert_array_equal(dataset[600:], values[600:])


def test_threads_share_a_handle(url, values, accelerate):
    with h5fast.File(url, accelerate=accelerate) as file, ThreadPoolExecutor(8) as pool:

        def is_right(start):
            key = np.s_[start : start + 3 + start % 400]
            return (file["packed" if start % 2 else "raw"][key] == values[key]).all()

        assert all(pool.map(is_right, range(0, 2000, 41)))


def test_closing_a_file_during_a_read(site, url, values):
    with h5fast.File(url) as file, ThreadPoolExecutor(1) as pool:
        dataset = file["raw"]
        site.inject("stall")
        reading = pool.submit(dataset.read)
        wait_until(site.faults_met)
        file.close()
        site.lift()
        np.testing.assert_array_equal(reading.result(), values)


def test_closing_a_file_under_several_readers(url, values, accelerate):
    def read(file):
        with ended_by_closing():
            while True:
                np.testing.assert_array_equal(file["packed"][:300], values[:300])
                assert file["last"].attrs["unit"] == "metre"

    def close(file):
        file["raw"][0]
        file.close()

    race(read, read, close, rounds=[h5fast.File(url, accelerate=accelerate) for _ in range(5)])


def test_nothing_writes_after_a_read_whose_other_requests_were_arriving(site, url, values):
    out = np.empty_like(values)
    with h5fast.File(url) as file:
        dataset = file["raw"]
        for arrived in range(1, 9):
            site.inject("status", status=403, after=arrived, times=1)
            with pytest.raises(OSError, match="403"):
                dataset.read(out=out)
            out[:, ::512] = -1
            wait_until(lambda: not is_fetching())
            assert (out[:, ::512] == -1).all()


def test_a_pickle_reopens_the_same_version_with_the_same_headers(site, url, values):
    site.inject("demand", header="X-Token", value="a")
    with h5fast.File(url, storage_options={"X-Token": "a"}, pickle_credentials=True) as file:
        pickled = pickle.dumps([file["raw"], file["packed"], file])
    site.take_log()
    raw, packed, file = pickle.loads(pickled)
    assert site.take_log() == []
    assert (raw[9] == values[9]).all() and (packed[9] == values[9]).all()
    assert not file.changed() and file.filename == url

    (site.folder / "f.h5").unlink()
    with h5py.File(site.folder / "f.h5", "w") as new:
        new["raw"] = [1]
    raw, _, file = pickle.loads(pickled)
    assert file.changed()
    with pytest.raises(h5fast.FileChangedError, match="since this object was pickled"):
        raw[0]


def test_dask_tokens_follow_the_url_and_the_version(site, url):
    tokenize = pytest.importorskip("dask.base").tokenize
    first = tokenize(h5fast.File(url)["raw"])
    assert first == tokenize(h5fast.File(url)["raw"])
    site.inject("headers", headers={"ETag": '"other"'})
    assert first != tokenize(h5fast.File(url)["raw"])


def is_fetching():
    stacks = map(traceback.walk_stack, sys._current_frames().values())
    return any(frame.f_code is Batch._work.__code__ for stack in stacks for frame, _ in stack)


@pytest.mark.parametrize("fault", ["silence", "stall"])
@pytest.mark.parametrize("key", [np.s_[:], np.s_[2000]], ids=["many requests", "one"])
def test_ctrl_c_returns_at_once_and_nothing_writes_afterwards(
    site, url, values, accelerate, fault, key
):
    def interrupt():
        wait_until(site.faults_met)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    out = np.empty_like(values[key])
    with h5fast.File(url, accelerate=accelerate) as file, ThreadPoolExecutor(1) as pool:
        dataset = file["raw"]
        site.inject(fault)
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            with pytest.raises(KeyboardInterrupt):
                pool.submit(interrupt)
                dataset.read(key, out=out)
        finally:
            signal.signal(signal.SIGINT, previous)
        out[:] = -1
        site.lift()
        wait_until(lambda: not is_fetching())
        assert (out == -1).all()
        np.testing.assert_array_equal(dataset[key], values[key])


def test_a_progress_callback_is_called_while_waiting_and_can_stop_the_read(site, url):
    def progress(done, total):
        if done:
            raise ZeroDivisionError

    with h5fast.File(url) as file:
        h5fast.tree(file)
        site.inject("stall")
        with pytest.raises(ZeroDivisionError):
            h5fast.load(file, names=["raw"], progress=progress)


def test_exit_does_not_wait_for_a_silent_server(site, url):
    site.inject("silence", after=1)
    code = """
        import sys, threading, time, h5fast
        dataset = h5fast.File(sys.argv[1])["raw"]
        threading.Thread(target=dataset.read, daemon=True).start()
        while len(sys._current_frames()) < 10:
            time.sleep(0.01)
        print("done")
    """
    assert run_python(code, url) == "done"


def test_greenlets_take_turns_while_they_wait(site, url, sample_file):
    pytest.importorskip("gevent")
    site.inject("gather", "?together", count=4, times=4, after=4)
    code = """
        from gevent import monkey
        monkey.patch_all()
        import sys, gevent, h5fast
        url, path = sys.argv[1:]
        files = [h5fast.File(url + "?together", accelerate=bool(n % 2)) for n in range(4)]

        def is_right(file):
            names = "packed", "last", "raw"
            return all((file[name][:] == h5fast.read(path, name)).all() for name in names)

        print([job.get() for job in [gevent.spawn(is_right, file) for file in files]])
    """
    assert run_python(code, url, sample_file) == str([True] * 4)
    assert site.faults_met() == 4


@pytest.mark.slow
def test_a_dask_cluster_reads_from_a_url(url, values):
    pytest.importorskip("distributed")
    example = Path(__file__).parents[2] / "examples" / "dask_sum.py"
    command = [sys.executable, example, url, "packed"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=PATIENCE)
    assert printed.stdout.split()[-1] == str(values.sum())
