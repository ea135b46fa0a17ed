"""Builds h5fast as users do, in bare environments outside the checkout.

`make test-packaging` runs these tests, with the wheel in dist/ and CMAKE_PREFIX_PATH set.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from support.packaging import ROOT, UNOPTIMISED, Environment, only, run


@pytest.fixture(scope="session")
def wheel():
    return only((ROOT / "dist").glob("*.whl"))


@pytest.fixture(scope="session")
def installed(wheel, tmp_path_factory):
    """The wheel and its dependencies, and nothing else."""
    return Environment(tmp_path_factory.mktemp("bare")).install(wheel)


@pytest.fixture(scope="session")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", folder, ROOT)
    return only(folder.glob("*.tar.gz"))


@pytest.fixture(scope="session")
def install_tree(tmp_path_factory):
    """What `cmake --install` gives without Python, moved to another folder afterwards."""
    folder = tmp_path_factory.mktemp("cmake")
    build = folder / "build"
    run("cmake", "-S", ROOT, "-B", build, "-GNinja", "-DCMAKE_DISABLE_FIND_PACKAGE_Python=ON")
    run("cmake", "--build", build)
    run("cmake", "--install", build, "--prefix", folder / "first")
    shutil.rmtree(build)
    return (folder / "first").rename(folder / "moved")


def find_python(version, folder):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    candidates = [shutil.which(f"python{version}"), *pyenv.glob(f"versions/{version}.*/bin/python")]
    usable = "import os, sysconfig; os.stat(sysconfig.get_path('include') + '/Python.h')"
    for python in filter(None, candidates):
        if subprocess.run([python, "-c", usable], capture_output=True).returncode == 0:
            return python
    for tool in filter(shutil.which, ("micromamba", "mamba", "conda")):
        channel = ["--override-channels", "--channel", "conda-forge"]
        run(tool, "create", "-qy", "--prefix", folder, *channel, f"python={version}")
        return folder / "bin" / "python"
    pytest.skip(f"Python {version} is not installed, and neither is conda")


@pytest.fixture(scope="session")
def install_from_sdist(sdist, tmp_path_factory):
    """Builds a self-contained wheel for another Python, and installs it there."""

    def install(version, *others):
        folder = tmp_path_factory.mktemp(f"python{version}-")
        environment = Environment(folder / "venv", find_python(version, folder / "conda"))
        environment.pip("wheel", "--no-deps", "--wheel-dir", folder, sdist, **UNOPTIMISED)
        run(
            sys.executable, ROOT / "tools" / "bundle.py", only(folder.glob("*.whl")), folder / "out"
        )
        return environment.install(only(folder.glob("out/*.whl")), *others)

    return install


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Pairs of an HDF5 file and an .npz of what h5py reads from it."""
    folder = tmp_path_factory.mktemp("models")
    paths = [folder / "generated.h5"]
    values = np.random.default_rng(0).normal(size=(64, 500))
    with h5py.File(paths[0], "w", libver="latest") as file:
        file["dense/kernel"] = values.astype("f2")
        file["dense/bias"] = values[0].astype(">f8")
    with h5py.File(paths[0], "a", libver="earliest") as file:
        for codec in ("gzip", "lzf", "szip"):
            file.create_dataset(codec, data=values.astype("f4"), compression=codec)
    if corpus := os.environ.get("H5FAST_CORPUS"):
        paths.append(Path(corpus, "keras2-crepe", "model-tiny.h5"))

    for path in paths:
        with h5py.File(path) as file:
            file.visit((names := []).append)
            arrays = {
                name: file[name][()] for name in names if isinstance(file[name], h5py.Dataset)
            }
        np.savez(folder / path.stem, **arrays)
    return [(path, folder / f"{path.stem}.npz") for path in paths]
