"""Imports run one way. Those inside functions and under TYPE_CHECKING count too."""

import graphlib
import re
import shutil
from pathlib import Path

import grimp
import pytest

SOURCE = Path(__file__).parents[1] / "src" / "h5fast"

# Each may import only those before it.
LAYERS = [
    "_errors",
    "_boxes",
    "_turns",
    "_native",
    "_types",
    "_open",
    "_devices",
    "_read",
    "_models",
    "_torch",
    "_inspect",
    "_h5py",
    "_sparse",
    "_loader",
    "layouts",
    "_safe_open",
    "torch",
    "__init__",
    "compat",
    "_cli",
    "__main__",
]
# h5py's classes give each other out, so these name a class in annotations and never import it.
ANNOTATIONS_ONLY = [
    ("_h5py.base", "_h5py.file"),
    ("_h5py.base", "_h5py.group"),
    ("_h5py.dims", "_h5py.dataset"),
    ("_h5py.views", "_h5py.dataset"),
]


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A copy under another name, as grimp would find the installed h5fast before the source."""
    copy = shutil.copytree(SOURCE, tmp_path / "h5fast_copy")
    for path in copy.rglob("*.py"):
        path.write_text(re.sub(r"\b(from|import) h5fast\b", r"\1 h5fast_copy", path.read_text()))
    monkeypatch.syspath_prepend(tmp_path)
    return copy


def imports_of(package, **options):
    def short(module):
        return module.partition(".")[2] or "__init__"

    graph = grimp.build_graph(package.name, cache_dir=None, **options)
    return {
        short(module): set(map(short, graph.find_modules_directly_imported_by(module)))
        for module in graph.modules
    }


def layer_of(module):
    folder = module.partition(".")[0]
    assert folder in LAYERS, f"give {folder} a place in LAYERS"
    return LAYERS.index(folder)


def check_imports(package):
    imports = imports_of(package)
    for module, imported in imports.items():
        for other in imported:
            assert layer_of(other) <= layer_of(module), f"{module} may not import {other}"
    at_run_time = imports_of(package, exclude_type_checking_imports=True)
    for module, other in ANNOTATIONS_ONLY:
        if other not in at_run_time[module]:
            imports[module].discard(other)
    graphlib.TopologicalSorter(imports).prepare()


def test_imports_run_one_way(package):
    check_imports(package)


def cython_modules():
    """Each one's .pyx, .pxd and stub as one text. grimp does not read them."""
    paths = list((SOURCE / "_native").glob("*.p[xy][dix]"))
    return {
        path.stem: "".join(each.read_text() for each in paths if each.stem == path.stem)
        for path in paths
    }


def test_the_cython_is_modules_that_import_one_way():
    modules = cython_modules()
    assert not [name for name, code in modules.items() if re.search(r"^include ", code, re.M)]
    imports = {name: re.findall(r"^\s*from \.(\w+)", code, re.M) for name, code in modules.items()}
    assert "_files" in imports["_handles"]
    graphlib.TopologicalSorter(imports).prepare()


def test_the_cython_sees_the_core_only_through_the_bridge():
    code = "".join(cython_modules().values())
    code += "".join(path.read_text() for path in (SOURCE / "_native").glob("*.h"))
    headers = set(re.findall(r'(?:extern from|#include) ["<](.+?)[">]', code))
    of_core = {name for name in headers if (SOURCE.parents[1] / "csrc" / name).exists()}
    assert of_core == {"bridge/bridge.h"}


def test_the_cython_imports_only_the_errors():
    code = "".join(cython_modules().values())
    above = re.findall(r"^\s*from (?:\.\.|h5fast\.)(?: import )?(\w+)", code, re.MULTILINE)
    assert set(above) - {"_native"} == {"_errors"}


@pytest.mark.parametrize(
    ("path", "addition", "error"),
    [
        ("_open/options.py", "def late():\n    from .._h5py.file import File", AssertionError),
        ("_errors.py", "if TYPE_CHECKING:\n    from ._models import model", AssertionError),
        ("_read/shapes.py", "from . import dataset", graphlib.CycleError),
        ("_h5py/views.py", "def late():\n    from . import dataset", graphlib.CycleError),
    ],
)
def test_a_wrong_import_is_caught(package, path, addition, error):
    with open(package / path, "a") as file:
        print(addition, file=file)
    with pytest.raises(error, match="may not import|cycle"):
        check_imports(package)
