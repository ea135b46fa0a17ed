import tarfile

import pytest

from support.packaging import ROOT, UNOPTIMISED, Environment, only, run


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_pip_installs_the_last_commit_against_the_system_libraries(tmp_path, models):
    environment = Environment(tmp_path)
    try:
        environment.install(f"git+{ROOT.as_uri()}", CMAKE_PREFIX_PATH="", **UNOPTIMISED)
    except AssertionError as error:
        if "h5fast cannot find" in str(error):
            pytest.skip("libhdf5 and the codecs are not installed on this system")
        raise
    libhdf5 = [path for path in environment.load(models) if path.name.startswith("libhdf5")]
    assert libhdf5
    assert not any(path.is_relative_to(ROOT) or path.is_relative_to(tmp_path) for path in libhdf5)


def test_sdist_holds_sources_only(sdist):
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert {"LICENSE", "Makefile", "csrc/include/h5fast.h", "tools/bundle.py"} <= names
    assert not [name for name in names if name.startswith(("build/", "dist/", ".deps", ".venv"))]


def test_a_missing_library_stops_cmake_with_the_line_that_installs_it(tmp_path):
    nowhere = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY"]
    with pytest.raises(
        AssertionError, match=r"(?s)cannot find libhdf5.*apt-get install libhdf5-dev"
    ):
        run("cmake", "-S", ROOT, "-B", tmp_path, *nowhere)


def test_install_tree_names_no_folder_that_it_was_built_in(install_tree):
    for name in ("h5fast.pc", "h5fastTargets.cmake", "h5fastConfig.cmake"):
        assert str(install_tree.parent) not in only(install_tree.rglob(name)).read_text()
