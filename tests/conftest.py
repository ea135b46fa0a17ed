import gc
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Seeded, so that a run is repeatable. `--hypothesis-profile=thorough` explores instead.
settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), derandomize=False, max_examples=5000
)
settings.load_profile("quick")

# A shell starts a background job with SIGINT ignored, and the tests' children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="module", autouse=True)
def cheap_collections():
    """With torch and the like imported, each full collection would take a third of a second."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def corpus():
    """A folder of files that other projects wrote."""
    folder = os.environ.get("H5FAST_CORPUS")
    if not folder:
        pytest.skip("set H5FAST_CORPUS to a folder of files from other projects")
    assert Path(folder).is_dir(), f"H5FAST_CORPUS={folder} is not a folder"
    return Path(folder).resolve()


@pytest.fixture(params=[True, False], ids=["fast", "general"])
def accelerate(request):
    """Runs a test on both paths."""
    return request.param


@pytest.fixture
def preload(tmp_path):
    """preload(c_source) builds a library for LD_PRELOAD, to stand in for others or watch them."""

    def build(source):
        if not shutil.which("cc"):
            pytest.skip("needs a C compiler")
        if "QEMU_LD_PREFIX" in os.environ:
            pytest.skip("the library would be loaded into the emulator")
        library = tmp_path / "preload.so"
        command = ["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-xc", "-", "-o", library, "-ldl"]
        subprocess.run(command, input=source, text=True, check=True)
        return str(library)

    return build
