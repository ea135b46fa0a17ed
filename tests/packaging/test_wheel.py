import os
import re
import sys
import zipfile

import pytest

from support.packaging import ROOT, exported, only, run

BUNDLED = re.compile(r"lib(hdf5|deflate|zstd|lz4|lzf|blosc|snappy|sz|aec)")


def assert_self_contained(environment, models):
    libraries = environment.load(models)
    # Python's own modules may load a zstd or an lz4 of the system's, which is not our concern.
    before = environment.execute("import numpy, zipfile; print(open('/proc/self/maps').read())")
    ours = [path for path in libraries if BUNDLED.match(path.name) and str(path) not in before]
    assert {path.parent for path in ours} == {environment.site / "h5fast.libs"}
    assert any(path.name.startswith("libhdf5") for path in ours)
    only(path for path in libraries if path.name.startswith("libh5fast.so"))


def test_loads_models_with_its_own_libraries(installed, models):
    assert_self_contained(installed, models)


@pytest.mark.parametrize(("version", "numpy"), [("3.10", "numpy==1.26.*"), ("3.13", "numpy")])
def test_other_pythons_build_from_the_sdist(install_from_sdist, models, version, numpy):
    assert_self_contained(install_from_sdist(version, numpy), models)


def test_is_tagged_for_this_python_and_manylinux(wheel):
    assert re.search(rf"-cp3{sys.version_info.minor}-\w+-manylinux", wheel.name)


def test_versions_agree(installed, wheel):
    version = wheel.name.split("-")[1]
    assert installed.execute("import h5fast; print(h5fast.__version__)").strip() == version
    assert version in installed.h5fast("config")
    pkg_config_path = installed.site / "h5fast/lib/pkgconfig"
    assert (
        run("pkg-config", "--modversion", "h5fast", PKG_CONFIG_PATH=pkg_config_path).strip()
        == version
    )


@pytest.mark.skipif(os.environ.get("LIBRARIES") != "conda", reason="built on any libhdf5")
def test_carries_libhdf5_2(installed):
    libhdf5 = only(installed.site.glob("h5fast.libs/libhdf5-*"))
    assert b"HDF5 library version: 2." in libhdf5.read_bytes()


def test_holds_types_headers_and_no_sources(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    stubs = {f"{path.stem}.pyi" for path in (ROOT / "src/h5fast").glob("*.pyx")}
    for name in ("py.typed", "__init__.pxd", "include/h5fast.h", "lib/libh5fast.so.0", *stubs):
        assert f"h5fast/{name}" in names
    assert not [name for name in names if name.endswith((".pyx", ".pxi", ".c", ".a", ".pyc"))]


def test_holds_a_licence_for_each_library(installed):
    licences = only(installed.site.glob("h5fast-*.dist-info")) / "licenses"
    assert "h5fast" in (licences / "LICENSE").read_text()
    for library in (installed.site / "h5fast.libs").iterdir():
        if not library.name.startswith("libh5fast"):
            folder = licences / "bundled" / library.name.rpartition("-")[0]
            assert any("opyright" in path.read_text() for path in folder.iterdir()), library


def test_leaves_out_network_libraries(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert not [name for name in names if re.search("lib(aws|curl|crypto|ssl|s2n)", name)]


def binaries(environment):
    paths = environment.site.glob("h5fast*/**/*.so*")
    return [path for path in paths if path.name != "libh5fast.so"]


def test_exports_only_its_own_names(installed):
    assert len(binaries(installed)) > 3
    for library in binaries(installed):
        if library.parent.name == "h5fast":
            assert exported(library) == {f"PyInit_{library.name.partition('.')[0]}"}
        else:
            assert not {name for name in exported(library) if not name.startswith("h5fast_")}


def test_searches_no_folder_of_the_build_machine(installed):
    for library in binaries(installed):
        folders = run("patchelf", "--print-rpath", library).strip().split(":")
        assert all(folder.startswith("$ORIGIN") for folder in folders if folder), library


def test_command_line(installed, models):
    assert "kernel" in installed.h5fast("tree", models[0][0])
    installed.h5fast("check", models[0][0])
