import os
import re
import sys
import zipfile

import pytest

from support.packaging import ROOT, Environment, exported, only, pinned_libhdf5, run

from_conda = pytest.mark.skipif(
    os.environ.get("LIBRARIES") != "conda", reason="built on any libhdf5"
)


def test_loads_models_with_its_own_libraries(wheel, fresh_machine, models, tmp_path):
    Environment(tmp_path, machine=fresh_machine).install(wheel).assert_self_contained(models)


def test_is_tagged_for_this_python_and_manylinux(wheel):
    assert re.search(rf"-cp3{sys.version_info.minor}-\w+-manylinux", wheel.name)


@from_conda
def test_runs_on_glibc_2_28(wheel, installed):
    assert min(map(int, re.findall(r"manylinux_2_(\d+)", wheel.name))) <= 28
    needs = run("objdump", "--private-headers", *binaries(installed))
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) <= 28


def test_versions_agree(installed, wheel):
    version = wheel.name.split("-")[1]
    assert installed.execute("import h5fast; print(h5fast.__version__)").strip() == version
    assert version in installed.h5fast("config")
    pkg_config_path = installed.site / "h5fast/lib/pkgconfig"
    assert (
        run("pkg-config", "--modversion", "h5fast", PKG_CONFIG_PATH=pkg_config_path).strip()
        == version
    )


@from_conda
def test_carries_the_pinned_libhdf5(installed):
    libhdf5 = only(installed.site.glob("h5fast.libs/libhdf5-*"))
    assert f"HDF5 library version: {pinned_libhdf5()}".encode() in libhdf5.read_bytes()


def test_holds_types_headers_and_no_sources(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    package = ROOT / "src" / "h5fast"
    stubs = [path.relative_to(package).with_suffix(".pyi") for path in package.rglob("*.pyx")]
    for name in ("py.typed", "__init__.pxd", "include/h5fast.h", "lib/libh5fast.so.1", *stubs):
        assert f"h5fast/{name}" in names
    assert not [name for name in names if name.endswith((".pyx", ".c", ".a", ".pyc"))]


def test_holds_a_licence_for_each_library(installed):
    licences = only(installed.site.glob("h5fast-*.dist-info")) / "licenses"
    assert "h5fast" in (licences / "LICENSE").read_text()
    for library in (installed.site / "h5fast.libs").iterdir():
        if not library.name.startswith("libh5fast"):
            folder = licences / "bundled" / library.name.rpartition("-")[0]
            assert any("opyright" in path.read_text() for path in folder.iterdir()), library


def test_holds_the_notices_of_the_code_inside_blosc(installed):
    folder = only(installed.site.glob("h5fast-*.dist-info")) / "licenses/bundled/libblosc"
    notices = "".join(path.read_text() for path in folder.iterdir())
    assert all(author in notices for author in ("Alted", "Hidayat", "Masui", "Gailly"))


def test_leaves_out_network_libraries(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert not [name for name in names if re.search("lib(aws|curl|crypto|ssl|s2n)", name)]


def binaries(environment):
    paths = environment.site.glob("h5fast*/**/*.so*")
    return [path for path in paths if path.name != "libh5fast.so"]


def test_exports_only_its_own_names(installed):
    assert len(binaries(installed)) > 3
    for library in binaries(installed):
        if ".cpython-" in library.name:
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
