"""pip builds from source, on each kind of machine. Each build also tries another Python."""

import os
import shutil
import subprocess

import pytest

from support.packaging import ROOT, UNOPTIMISED, Environment, pinned_libhdf5

# Leaves out the libraries that make provided.
AS_A_USER = {**UNOPTIMISED, "CMAKE_PREFIX_PATH": "", "H5FAST_SYSTEM_LIBRARIES": ""}
AS_A_PACKAGER = {**AS_A_USER, "H5FAST_SYSTEM_LIBRARIES": "1"}

needs_system_libraries = pytest.mark.skipif(
    subprocess.run("pkg-config --exists hdf5 blosc libzstd liblz4", shell=True).returncode != 0,
    reason="libhdf5 and the codecs are not installed on this system",
)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
@pytest.mark.skipif(os.environ.get("LIBRARIES") != "conda", reason="needs LIBRARIES=conda")
def test_git_url_takes_conda_forges_libraries(fresh_machine, find_python, models, tmp_path):
    """This installs the last commit, not the working tree."""
    environment = Environment(tmp_path / "venv", find_python("3.14"), fresh_machine)
    environment.install("--no-cache-dir", f"git+{ROOT.as_uri()}", **AS_A_USER)
    environment.assert_self_contained(models)
    assert environment.libhdf5_version() == pinned_libhdf5()


def test_without_conda_unpacks_debians_packages(
    source, fresh_machine, without_conda, find_python, models, tmp_path
):
    environment = Environment(tmp_path / "venv", find_python("3.10"), fresh_machine)
    # This one runs Cython itself, even if CI shares its output.
    environment.install(
        source, "numpy==1.26.*", H5FAST_GENERATED_C="", **AS_A_USER, **without_conda
    )
    assert [path.name for path in (source / ".deps").iterdir()] == ["debian"]
    shutil.rmtree(source)
    environment.assert_self_contained(models)


@needs_system_libraries
def test_without_conda_bundles_the_systems_libraries(
    source, fresh_machine, without_conda, models, tmp_path
):
    environment = Environment(tmp_path / "venv").install(source, **AS_A_USER, **without_conda)
    assert not list((source / ".deps").iterdir())
    shutil.rmtree(source)
    environment.machine = fresh_machine
    environment.assert_self_contained(models)


@needs_system_libraries
def test_packagers_link_the_systems_libraries(source, find_python, models, tmp_path):
    environment = Environment(tmp_path / "venv", find_python("3.13"))
    environment.install(source, **AS_A_PACKAGER)
    assert not (source / ".deps").exists()
    assert not (environment.site / "h5fast.libs").exists()
    libhdf5 = [path for path in environment.load(models) if path.name.startswith("libhdf5")]
    assert libhdf5
    assert all(path.is_relative_to("/usr") for path in libhdf5)


def test_packagers_get_an_error_and_no_download(source, fresh_machine, tmp_path):
    """This also shows that the fresh machine hides every library from CMake."""
    names = ["hdf5", "hdf5_hl", "deflate", "zstd", "lz4", "lzf", "blosc", "aec", "bz2"]
    missing = r",\s+".join(f"lib{name}" for name in names)
    with pytest.raises(AssertionError, match=rf"(?s)cannot find {missing}.*apt-get install"):
        Environment(tmp_path / "venv", machine=fresh_machine).install(source, **AS_A_PACKAGER)
    assert not (source / ".deps").exists()


def test_without_build_isolation_names_the_missing_tools(source, tmp_path):
    environment = Environment(tmp_path / "venv").install("scikit-build-core")
    with pytest.raises(AssertionError, match=r"(?s)pip install.* auditwheel.*H5FAST_SYSTEM_LIB"):
        environment.install("--no-build-isolation", "--no-deps", source, **AS_A_USER)
