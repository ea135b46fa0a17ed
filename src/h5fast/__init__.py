"""Read HDF5 into your own buffers, in your own type, on all cores.

For code that only reads, ``import h5fast as h5py`` works too.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ._errors import (
    DTypeError,
    Error,
    ExternalDataError,
    FileChangedError,
    FormatError,
    LimitError,
    LoadReport,
    NotFoundError,
    ShapeError,
    TargetError,
    UnsupportedError,
)
from ._h5py.attributes import AttributeManager
from ._h5py.base import Datatype, HLObject
from ._h5py.dataset import Dataset
from ._h5py.file import File, is_hdf5
from ._h5py.group import Group
from ._h5py.links import ExternalLink, HardLink, SoftLink
from ._h5py.refusals import no_such_feature as _no_such_feature
from ._h5py.storage import UNLIMITED
from ._inspect.check import CheckReport, check
from ._inspect.tree import Tree, tree
from ._models.model import load, load_into
from ._native._calls import set_cache_bytes
from ._native._selection import MultiBlockSlice
from ._native.locations import get_include
from ._read.batch import read_batch
from ._read.dataset import Explanation, read
from ._read.targets import empty
from ._safe_open import safe_open
from ._types.dtypes import (
    Empty,
    check_complex_dtype,
    check_dtype,
    check_enum_dtype,
    check_opaque_dtype,
    check_ref_dtype,
    check_string_dtype,
    check_vlen_dtype,
    complex_compat_dtype,
    enum_dtype,
    opaque_dtype,
    ref_dtype,
    regionref_dtype,
    special_dtype,
    string_dtype,
    vlen_dtype,
)
from ._types.references import Reference, RegionReference

if _TYPE_CHECKING:
    from ._loader.field import Field
    from ._loader.loader import Loader
    from ._sparse.matrix import SparseMatrix

__version__ = "0.2.0"

__all__ = [
    "UNLIMITED",
    "AttributeManager",
    "CheckReport",
    "DTypeError",
    "Dataset",
    "Datatype",
    "Empty",
    "Error",
    "Explanation",
    "ExternalDataError",
    "ExternalLink",
    "Field",
    "File",
    "FileChangedError",
    "FormatError",
    "Group",
    "HLObject",
    "HardLink",
    "LimitError",
    "LoadReport",
    "Loader",
    "MultiBlockSlice",
    "NotFoundError",
    "Reference",
    "RegionReference",
    "ShapeError",
    "SoftLink",
    "SparseMatrix",
    "TargetError",
    "Tree",
    "UnsupportedError",
    "check",
    "check_complex_dtype",
    "check_dtype",
    "check_enum_dtype",
    "check_opaque_dtype",
    "check_ref_dtype",
    "check_string_dtype",
    "check_vlen_dtype",
    "complex_compat_dtype",
    "empty",
    "enum_dtype",
    "get_include",
    "is_hdf5",
    "load",
    "load_into",
    "opaque_dtype",
    "read",
    "read_batch",
    "ref_dtype",
    "regionref_dtype",
    "safe_open",
    "set_cache_bytes",
    "special_dtype",
    "string_dtype",
    "tree",
    "vlen_dtype",
]

# Tracebacks, reprs and pickles then give each class its public name. A compiled one is immutable.
for _member in map(globals().get, __all__):
    if isinstance(_member, type) and _member is not MultiBlockSlice:
        _member.__module__ = __name__


# The classes that few programs need, by their modules.
_LATE = {"Field": "_loader.field", "Loader": "_loader.loader", "SparseMatrix": "_sparse.matrix"}


def _import_late(name: str) -> object:
    """Import one of those classes, or ``compat``, ``layouts`` or ``torch``, on its first use."""
    if name in _LATE:
        return getattr(_import_module(f"{__name__}.{_LATE[name]}"), name)
    if name not in ("compat", "layouts", "torch"):
        raise _no_such_feature(repr(name))
    return _import_module(f"{__name__}.{name}")


# Assigned so that type checkers still catch misspelt names.
globals()["__getattr__"] = _import_late
globals()["__dir__"] = lambda: [*globals(), *_LATE]
