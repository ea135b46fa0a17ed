"""The build backend that pip calls: scikit-build-core, with the libraries provided and bundled.

pip deletes the folder that it built in, so whatever was fetched into it must travel in the wheel.
H5FAST_SYSTEM_LIBRARIES=1 leaves plain scikit-build-core: nothing is fetched and nothing bundled.
"""

import os
import shutil
import sys
import sysconfig
import tempfile
from importlib.util import find_spec
from pathlib import Path

import supported

supported.require()  # before the imports that would fail less clearly

from scikit_build_core import build as scikit_build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_sdist,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

import bundle
import environment
import libraries

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

Settings = dict[str, str | list[str]]

_SYSTEM_ONLY = os.getenv("H5FAST_SYSTEM_LIBRARIES", "") not in ("", "0") or sys.platform != "linux"
_TO_PROVIDE = ["cmake", "ninja", "patchelf>=0.18"]
_TO_BUNDLE = ["auditwheel>=6.4", "wheel"]


def get_requires_for_build_wheel(config_settings: Settings | None = None) -> list[str]:
    ours = [] if _SYSTEM_ONLY else _TO_PROVIDE + _TO_BUNDLE
    return scikit_build.get_requires_for_build_wheel(config_settings) + ours


def get_requires_for_build_editable(config_settings: Settings | None = None) -> list[str]:
    ours = [] if _SYSTEM_ONLY else _TO_PROVIDE
    return scikit_build.get_requires_for_build_editable(config_settings) + ours


def build_wheel(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    if _SYSTEM_ONLY:
        return scikit_build.build_wheel(wheel_directory, config_settings, metadata_directory)
    _require_tools("auditwheel", "wheel")
    settings = _provide(config_settings)
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, scikit_build.build_wheel(folder, settings, metadata_directory))
        # An installation hands the libraries to nobody else, so it need not stop for a licence.
        return bundle.bundle(plain, Path(wheel_directory), require_licences=False).name


def build_editable(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    """An editable install needs the checkout anyway, so it links the libraries where they are."""
    if not _SYSTEM_ONLY:
        _require_tools()
        config_settings = _provide(config_settings)
    return scikit_build.build_editable(wheel_directory, config_settings, metadata_directory)


def _require_tools(*modules: str) -> None:
    """Under --no-build-isolation, pip installs none of what the hooks above ask for."""
    missing = [name for name in ("cmake", "ninja", "patchelf") if not shutil.which(name)]
    missing += [name for name in modules if not find_spec(name)]
    if missing:
        sys.exit(
            f"h5fast needs more tools to fetch and bundle its libraries: pip install "
            f"{' '.join(missing)}\nOr set H5FAST_SYSTEM_LIBRARIES=1 to link the system's."
        )


def _provide(config_settings: Settings | None) -> Settings:
    """Fetch what the machine lacks, and return the settings that build with it."""
    if prefix := libraries.provide("auto"):
        searched = [str(prefix), os.getenv("CMAKE_PREFIX_PATH", "")]
        os.environ["CMAKE_PREFIX_PATH"] = os.pathsep.join(filter(None, searched))
    headers = libraries.DEPS / f"python{sysconfig.get_python_version()}-headers"
    settings = dict(config_settings or {})
    if environment.provide_headers(headers):
        settings.setdefault("cmake.define.Python_INCLUDE_DIR", str(headers))
    return settings
