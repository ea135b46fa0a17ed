"""pip install --no-build-isolation . && python demo.py"""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

import h5fast

include = Path(h5fast.get_include())
levels = Extension(
    "levels",
    ["levels.pyx"],
    include_dirs=[str(include)],
    library_dirs=[str(include.parent / "lib")],
    # The second finds h5fast beside this module, wherever the two are installed.
    runtime_library_dirs=[str(include.parent / "lib"), "$ORIGIN/h5fast/lib"],
    libraries=["h5fast"],
)
setup(ext_modules=cythonize([levels], build_dir="build"), py_modules=[])
