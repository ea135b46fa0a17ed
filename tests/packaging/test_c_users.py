"""The examples, copied out of the checkout and built in each way that the docs give."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.packaging import ROOT, Environment, exported, mapped_libraries, only, run


def copy_example(name, folder):
    return shutil.copytree(ROOT / "examples" / name, folder / name)


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    """Runs a built example on its input."""
    folder = tmp_path_factory.mktemp("inputs")
    crepe, audio = folder / "crepe.h5", folder / "audio.h5"
    run(sys.executable, ROOT / "examples/audio_loop/make_audio.py", audio)
    if corpus := os.environ.get("H5FAST_CORPUS"):
        crepe = Path(corpus, "keras2-crepe", "model-tiny.h5")
    else:
        run(sys.executable, ROOT / "examples/crepe/make_model.py", crepe)
    cases = {"crepe": (crepe, "loaded 38 tensors, 487096 values"), "audio_loop": (audio, "dBFS")}

    cases["own_reader"] = audio, "values sums to"

    def check(program):
        source, expected = cases[program.name]
        assert expected in run(program, source, quiet=True)

    return check


def build_with_cmake(project, *options):
    run("cmake", "-S", project, "-B", project / "build", "-GNinja", *options, CMAKE_PREFIX_PATH="")
    run("cmake", "--build", project / "build")
    return project / "build" / project.name


def build_with_flags(project, flags):
    program = project / project.name
    run("cc", program.with_suffix(".c"), "-o", program, *shlex.split(flags), "-lm")
    return program


def pkg_config(prefix, *options):
    folder = only(prefix.rglob("h5fast.pc")).parent
    flags = run("pkg-config", "--cflags", "--libs", *options, "h5fast", PKG_CONFIG_PATH=folder)
    return f"{flags} -Wl,-rpath,{folder.parent}"


def wheel_flags(installed):
    return f"{installed.h5fast('config', '--cflags')} {installed.h5fast('config', '--libs')}"


def test_the_example_with_a_reader_of_its_own(tmp_path, install_tree, check):
    project = copy_example("own_reader", tmp_path)
    check(build_with_cmake(project, f"-DCMAKE_PREFIX_PATH={install_tree}"))


@pytest.mark.parametrize("name", ["crepe", "audio_loop"])
class TestExamples:
    @pytest.fixture
    def project(self, name, tmp_path):
        return copy_example(name, tmp_path)

    def test_install_tree_with_cmake(self, project, install_tree, check):
        check(build_with_cmake(project, f"-DCMAKE_PREFIX_PATH={install_tree}"))

    def test_install_tree_with_pkg_config(self, project, install_tree, check):
        check(build_with_flags(project, pkg_config(install_tree)))

    def test_wheel_with_cmake(self, project, installed, check):
        check(
            build_with_cmake(project, f"-Dh5fast_DIR={installed.h5fast('config', '--cmake-dir')}")
        )

    def test_wheel_with_flags(self, project, installed, check):
        check(build_with_flags(project, wheel_flags(installed)))

    def test_wheel_with_pkg_config(self, project, installed, check):
        check(build_with_flags(project, pkg_config(installed.site / "h5fast")))


def test_static_library_with_cmake(tmp_path, install_tree, check):
    project = copy_example("crepe", tmp_path)
    lists = project / "CMakeLists.txt"
    text = lists.read_text().replace("REQUIRED", "REQUIRED COMPONENTS static")
    lists.write_text(text.replace("h5fast::h5fast", "h5fast::h5fast_static"))
    program = build_with_cmake(project, f"-DCMAKE_PREFIX_PATH={install_tree}")
    assert "libh5fast.so" not in run("ldd", program)
    check(program)


def test_static_library_with_pkg_config(tmp_path, install_tree, check):
    flags = pkg_config(install_tree, "--static").replace("-lh5fast", "-l:libh5fast.a")
    rpaths = [f"-Wl,-rpath,{flag[2:]}" for flag in flags.split() if flag.startswith("-L")]
    program = build_with_flags(copy_example("crepe", tmp_path), " ".join([flags, *rpaths]))
    assert "libh5fast.so" not in run("ldd", program)
    check(program)


@pytest.mark.parametrize("name", ["libh5fast.so.1", "libh5fast.a"])
def test_libraries_export_only_their_own_names(install_tree, name):
    names = exported(only(install_tree.rglob(name)))
    assert "h5fast_open" in names
    assert not {name for name in names if not name.startswith("h5fast_")}


@pytest.mark.parametrize("h5fast_first", [True, False])
def test_host_with_its_own_libhdf5(installed, tmp_path, h5fast_first):
    if subprocess.run(["pkg-config", "--exists", "hdf5"]).returncode:
        pytest.skip("libhdf5 is not installed on this system")
    flags = [run("pkg-config", "--cflags", "--libs", "hdf5"), wheel_flags(installed)]
    words = shlex.split(" ".join(reversed(flags) if h5fast_first else flags))
    run("cc", Path(__file__).with_name("host.c"), "-o", tmp_path / "host", *words)
    assert run(tmp_path / "host", cwd=tmp_path, quiet=True) == "ok\n"


@pytest.fixture(scope="module")
def builder(wheel, tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("builder"))
    return environment.install(wheel, "cython", "h5py", "scikit-build-core", "setuptools")


def test_cython_extension_shares_the_one_library(builder, tmp_path):
    project = copy_example("cython_extension", tmp_path)
    builder.install("--no-build-isolation", "--no-index", project, CFLAGS="-O0")
    assert "rms" in run(builder.python, project / "demo.py", quiet=True)
    for modules in ("levels, h5fast", "h5fast, levels"):
        maps = builder.execute(f"import {modules}; print(open('/proc/self/maps').read())")
        only(path for path in mapped_libraries(maps) if path.name.startswith("libh5fast.so"))


def test_scikit_build_finds_the_wheel_by_its_entry_point(builder, tmp_path):
    project = copy_example("crepe", tmp_path)
    (project / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "scikit_build_core.build"\n'
        '[project]\nname = "crepe"\nversion = "1"\n'
        '[tool.scikit-build]\nbuild-dir = "build"\nsearch.site-packages = false\n'
    )
    builder.pip("wheel", "--no-build-isolation", "--no-index", "--wheel-dir", tmp_path, project)
    assert str(builder.site) in run("ldd", project / "build" / "crepe")
