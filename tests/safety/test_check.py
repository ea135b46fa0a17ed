"""`check` gives a verdict on a file whatever libhdf5 does with it."""

import io
import os
import sys
import zipfile

import h5py
import numpy as np
import pytest

import h5fast
from support.isolation import open_descriptors, run_python

PATIENT = {"timeout": 300}


@pytest.fixture
def path(tmp_path):
    with h5py.File(tmp_path / "f.h5", "w") as file:
        for name in ("a/first", "a/second", "b/third"):
            file.create_dataset(name, data=np.arange(1000), chunks=(100,), compression="gzip")
        file["type"] = np.dtype("f4,i1")
        file.create_dataset("records", (3,), file["type"])
        file["words"], file["scalar"] = ["a", "bc"], 1.5
        file["null"], file["empty"] = h5py.Empty("f4"), np.zeros((0, 3))
        file["a/loop"], file["dangling"] = file["a"], h5py.SoftLink("/nowhere")
        file["b"].attrs["note"] = "text"
    return tmp_path / "f.h5"


def damage_chunk(path, name):
    with h5py.File(path) as file:
        offset = file[name].id.get_chunk_info(9).byte_offset
    with open(path, "r+b") as file:
        file.seek(offset + 10)
        file.write(b"\xff" * 8)


def test_a_sound_file(path, capfd):
    before = open_descriptors()
    report = h5fast.check(path, **PATIENT)
    assert (report.ok, bool(report), report.problems) == (True, True, [])
    assert str(report) == f"{path}: ok"
    assert open_descriptors() <= before
    assert capfd.readouterr() == ("", "")


def test_each_fault_is_listed(path):
    damage_chunk(path, "a/first")
    damage_chunk(path, "b/third")
    report = h5fast.check(path, **PATIENT)
    assert not report.ok and not report
    assert [problem.split(": ")[1] for problem in report.problems] == ["/a/first", "/b/third"]
    assert all("(900,)" in problem for problem in report.problems)


def test_a_damaged_attribute(path):
    path.write_bytes(path.read_bytes().replace(b"GCOL", b"XXXX"))
    problems = h5fast.check(path, **PATIENT).problems
    assert {problem.split(": ")[1] for problem in problems} == {"/b", "/words"}


def in_archive(path):
    with zipfile.ZipFile(path.with_suffix(".keras"), "w") as archive:
        archive.write(path, "model.weights.h5")
    return path.with_suffix(".keras")


def as_member(path):
    return zipfile.ZipFile(in_archive(path)).open("model.weights.h5")


def opened_then_removed(path):
    file = h5fast.File(path)
    path.unlink()
    return file


SOURCES = {
    "bytes": lambda path: path.read_bytes(),
    "BytesIO": lambda path: io.BytesIO(path.read_bytes()),
    "OS file": lambda path: path.open("rb"),
    "archive": in_archive,
    "zip member": as_member,
    "File": h5fast.File,
    "File in memory": lambda path: h5fast.File(path.read_bytes()),
    "File in an archive, unlinked": lambda path: opened_then_removed(in_archive(path)),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_kind_of_source(path, kind):
    damage_chunk(path, "b/third")
    source = SOURCES[kind](path)
    (problem,) = h5fast.check(source, **PATIENT).problems
    assert "/b/third: the chunk at (900,)" in problem
    assert h5fast.read(source, "a/first", 7) == 7  # the source is still of use
    getattr(source, "close", int)()


def test_a_group_is_checked_alone(path):
    damage_chunk(path, "b/third")
    with h5fast.File(path) as file:
        assert h5fast.check(file["a"], **PATIENT).problems == []
        with pytest.raises(TypeError, match="external"):
            h5fast.check(file, external="any")


def test_mistakes_of_the_caller_raise(path):
    with pytest.raises(FileNotFoundError):
        h5fast.check(path.with_name("absent.h5"))
    with pytest.raises(TypeError, match="tiemout"):
        h5fast.check(path, tiemout=1)
    with pytest.raises(ValueError, match="external"):
        h5fast.check(path, external="all")
    with pytest.raises(ValueError, match="timeout"):
        h5fast.check(path, timeout=0)
    with pytest.raises(TypeError):
        h5fast.check(3.5)


def test_not_hdf5(path):
    path.write_text("<html></html>")
    assert "HTML" in str(h5fast.check(path, **PATIENT))


def test_other_files_are_checked_or_refused(path, watch_opens):
    damage_chunk(path, "b/third")
    with h5py.File(path.with_name("front.h5"), "w") as file:
        file["b"] = h5py.ExternalLink("f.h5", "/b")
        file["back"] = h5py.ExternalLink("front.h5", "/")
    was_opened = watch_opens(path)
    assert 'external="none"' in str(h5fast.check(path.with_name("front.h5"), external="none"))
    assert not was_opened()
    (problem,) = h5fast.check(path.with_name("front.h5"), **PATIENT).problems
    assert "f.h5: /b/third" in problem
    path.unlink()
    assert "'f.h5', which is missing" in str(h5fast.check(path.with_name("front.h5"), **PATIENT))


def test_a_file_that_declares_too_much(path):
    assert "max_bytes" in str(h5fast.check(path, max_bytes=20_000, **PATIENT))
    with h5py.File(path, "a") as file:
        file.create_dataset("huge", (1 << 50,), "u1", chunks=(1024,))
    (problem,) = h5fast.check(path, **PATIENT).problems
    assert "/huge, at 1.0 PiB" in problem


# Which files make libhdf5 misbehave depends on its version, so these make it do so on demand.
MISBEHAVIOUR = {
    "crash": ("raise(SIGSEGV);", "/words: reading it crashed the checking process (Segm"),
    "exit": ("_exit(0);", "/words: the checking process ended with status 0 and no verdict"),
    "glutton": ("if (!malloc(4L << 30)) abort();", "/words: reading it crashed"),
    "hang": ("for (;;) pause();", "timed out after 2 s"),
}


@pytest.mark.parametrize("kind", MISBEHAVIOUR)
def test_what_befalls_the_child_is_a_problem(tmp_path, preload, monkeypatch, kind):
    with h5py.File(tmp_path / "f.h5", "w") as file:
        file["padding"] = np.zeros(10_000)
        file["words"] = np.array([b"TRIPWIRE"] * 2000)
    action, expected = MISBEHAVIOUR[kind]
    library = preload(f"""
        #include <signal.h>
        #include <stdlib.h>
        #include <string.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        ssize_t pread64(int descriptor, void *out, size_t size, off64_t offset) {{
          ssize_t got = syscall(SYS_pread64, descriptor, out, size, offset);
          if (got > 8192 && memcmp(out, "TRIPWIRE", 8) == 0) {{ {action} }}
          return got;
        }}
    """)
    monkeypatch.setenv("LD_PRELOAD", library)
    report = h5fast.check(
        tmp_path / "f.h5", max_bytes=1 << 20, timeout=2 if kind == "hang" else 300
    )
    (problem,) = report.problems
    assert expected in problem


def test_the_child_imports_nothing_from_the_working_directory(path):
    code = """
        import os, sys, json, signal, subprocess, h5fast
        os.chdir(sys.argv[1])
        sys.path.remove("")
        print(h5fast.check("f.h5", timeout=300))
    """
    for module in ("json", "numpy", "h5fast"):
        path.with_name(f"{module}.py").write_text("raise SystemExit('imported')")
    assert run_python(code, path.parent) == "f.h5: ok"


def test_no_child_outlives_a_timeout(path):
    code = """
        import os, sys, h5fast
        print(h5fast.check(sys.argv[1], timeout=1e-3))
        try:
            os.wait()
        except ChildProcessError:
            print("no child")
    """
    verdict, children = run_python(code, os.fspath(path)).split("\n")
    assert "timed out" in verdict and children == "no child"


def test_a_daemon_without_standard_input(path):
    code = """
        import os, sys, h5fast
        image = open(sys.argv[1], "rb").read()
        os.close(0)
        print(h5fast.check(image, timeout=300).ok, h5fast.check(sys.argv[1], timeout=300).ok)
    """
    assert run_python(code, path) == "True True"


def test_a_number_that_load_would_refuse(path):
    with h5py.File(path, "a") as file:
        wide = h5py.h5t.IEEE_F64LE.copy()
        wide.set_size(32)
        wide.set_precision(256)
        wide.set_fields(255, 236, 19, 0, 236)
        h5py.h5d.create(file.id, b"wide", wide, h5py.h5s.create_simple((2,)))
    with pytest.raises(h5fast.DTypeError) as caught:
        h5fast.load(path)
    assert h5fast.check(path, **PATIENT).problems == [str(caught.value)]


@pytest.mark.linux
def test_the_child_is_the_first_to_go_if_memory_runs_out():
    code = """
        from h5fast._inspect.check_child import _limit_resources
        _limit_resources(300, {"threads": None, "max_bytes": None}, 0)
        with open("/proc/self/oom_score_adj") as score:
            print(score.read())
    """
    assert run_python(code) == "1000"


AS_ON_MACOS = """
import resource, sys, time, types
sys.path[:] = sys.argv[2:]
from h5fast._inspect import check_child
from support.isolation import peak_bytes

def setrlimit(kind, limits):
    if kind == resource.RLIMIT_DATA:
        raise ValueError("current limit exceeds maximum limit")

def hog(file, node):
    held = b"x" * (400 << 20)
    time.sleep(300)

sys.platform, resource.setrlimit, check_child.SPARE_BYTES = "darwin", setrlimit, 0
resource.getrusage = lambda who: types.SimpleNamespace(ru_maxrss=peak_bytes())
check_child._read_dataset = hog if {hogs} else check_child._read_dataset
check_child.main()
"""


@pytest.mark.parametrize("hogs", [False, True])
def test_memory_is_bounded_where_the_system_refuses_a_limit(path, monkeypatch, hogs):
    module = sys.modules["h5fast._inspect.check"]
    monkeypatch.setattr(module, "_START_CHILD", AS_ON_MACOS.format(hogs=hogs))
    problems = h5fast.check(path, max_bytes=200 << 20, threads=1, **PATIENT).problems
    assert ["more memory than the check allows" in text for text in problems] == [True] * hogs
