"""An error names what really went wrong, and its advice can work."""

import h5py
import hdf5plugin
import numpy as np
import pytest

import h5fast
from support.isolation import run_python


@pytest.fixture
def lost_dataspace(tmp_path):
    with h5py.File(tmp_path / "f.h5", "w", libver="earliest") as file:
        file["kernel"] = file["bias"] = np.ones(3)
        header = h5py.h5o.get_info(file["bias"].id).addr
    image = bytearray((tmp_path / "f.h5").read_bytes())
    assert image[header + 16] == 1  # the type of the first message
    image[header + 16] = 0
    return image


@pytest.mark.parametrize(
    "use",
    [
        h5fast.load,
        lambda image, **options: h5fast.read(image, "bias", **options),
        lambda image, **options: h5fast.File(image, **options).get("bias"),
        lambda image, **options: h5fast.File(image, **options).visit(lambda name: None),
    ],
    ids=["load", "read", "get", "visit"],
)
def test_a_lost_dataspace_is_damage(lost_dataspace, accelerate, use):
    with pytest.raises(h5fast.FormatError, match="/bias: .*dataspace"):
        use(lost_dataspace, accelerate=accelerate)


def test_tree_and_check_report_a_lost_dataspace(lost_dataspace):
    assert "bias  (unreadable" in str(h5fast.tree(lost_dataspace))
    (problem,) = h5fast.check(lost_dataspace).problems
    assert "dataspace" in problem


@pytest.mark.parametrize(
    ("symlinks", "target", "is_the_cause"),
    [
        ({"part.h5": "../store/part.h5"}, "part.h5", True),
        ({"parts": "../store"}, "parts/part.h5", True),
        ({"f.h5": "../cache/f.h5", "part.h5": "../store/part.h5"}, "part.h5", True),
        ({}, "../store/part.h5", False),
        ({"../private": "store"}, "../private/part.h5", False),
    ],
    ids=["file", "folder", "both files", "none", "beyond the folder"],
)
def test_a_symlink_that_leads_out_is_named(tmp_path, monkeypatch, symlinks, target, is_the_cause):
    for folder in "model", "store", "cache":
        (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / "model")
    for name, destination in symlinks.items():
        (tmp_path / "model" / name).symlink_to(destination)
    with h5py.File("../store/part.h5", "w") as part, h5py.File("f.h5", "w") as file:
        part["x"] = 7
        file["x"] = h5py.ExternalLink(target, "x")
    with pytest.raises(h5fast.ExternalDataError, match='external="any"') as caught:
        h5fast.read("f.h5", "x")
    assert ("symlink" in str(caught.value)) == is_the_cause
    assert h5fast.read("f.h5", "x", external="any") == 7


def filtered(path, code):
    """The pipeline's one filter is given another number, so that no plugin vets the dataset."""
    with h5py.File(path, "w", libver="earliest") as file:
        dataset = file.create_dataset("x", (9,), "i2", compression=65000, allow_unknown_filter=True)
        dataset.id.write_direct_chunk((0,), b"abcd")
    image, placeholder = path.read_bytes(), (65000).to_bytes(2, "little")
    assert image.count(placeholder) == 1
    path.write_bytes(image.replace(placeholder, code.to_bytes(2, "little")))
    return path


def test_the_plugins_extra_is_advised_only_for_its_filters(tmp_path):
    has = [hdf5plugin.FILTERS[name] for name in ("blosc2", "sz3", "zfp")]
    lacks = [305, 32003, 32020, 40000]
    assert not set(lacks) & set(hdf5plugin.FILTERS.values())
    code = """
        import os, sys, h5fast
        h5fast.File, h5fast.read
        sys.path[:] = [entry for entry in sys.path if not os.path.isdir(f"{entry}/hdf5plugin")]
        for path in sys.argv[1:]:
            try:
                h5fast.read(path, "x")
            except h5fast.UnsupportedError as error:
                print("h5fast[plugins]" in str(error), "HDF5_PLUGIN_PATH" in str(error))
    """
    paths = [filtered(tmp_path / f"{number}.h5", number) for number in has + lacks]
    lines = run_python(code, *paths, HDF5_PLUGIN_PATH=str(tmp_path)).splitlines()
    assert lines == ["True True"] * len(has) + ["False True"] * len(lacks)


@pytest.fixture
def path(tmp_path):
    values = np.arange(1000)
    with h5py.File(tmp_path / "f.h5", "w") as file:
        file.create_dataset("plugin", data=values, **hdf5plugin.Blosc2())
        file.create_dataset("raw", data=values, external=tmp_path / "raw.bin")
        file.create_dataset("huge", data=np.zeros(2**21, "S32"), chunks=(2**21,), compression=1)
        file.create_dataset("long", (1,), h5py.string_dtype())[0] = "x" * 2**25
    return tmp_path / "f.h5"


@pytest.mark.parametrize(("name", "spare"), [("plugin", 0), ("plugin", 1), ("raw", 0)])
def test_running_out_of_descriptors(path, name, spare):
    code = """
        import contextlib, os, resource, sys, h5fast
        dataset = h5fast.File(sys.argv[1], external="any")[sys.argv[2]]
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        taken = []
        with contextlib.suppress(OSError):
            while True:
                taken.append(os.dup(0))
        for _ in range(int(sys.argv[3])):
            os.close(taken.pop())
        try:
            dataset[5]
        except OSError as error:
            print(type(error).__name__, "Too many open files" in str(error))
        for descriptor in taken:
            os.close(descriptor)
        print(dataset[5])
    """
    assert run_python(code, path, name, spare).split() == ["OSError", "True", "5"]


@pytest.mark.parametrize(
    ("name", "spare_bytes"), [("huge", 8 << 20), ("long", 40 << 20), ("plugin", 512 << 10)]
)
def test_running_out_of_memory(path, name, spare_bytes):
    code = """
        import resource, sys, h5fast
        # With libhdf5 started, which cannot do that without memory.
        dataset = h5fast.File(sys.argv[1], accelerate=False)[sys.argv[2]]
        mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + int(sys.argv[3]), -1))
        try:
            dataset[0]
        except MemoryError as error:
            print(error)
    """
    assert run_python(code, path, name, spare_bytes).startswith(f"{path}: /{name}: ")
