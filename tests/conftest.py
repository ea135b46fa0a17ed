import os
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
