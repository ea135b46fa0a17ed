"""The modules that stand in for h5py's, with the low-level names that reading libraries touch."""

from __future__ import annotations

import os
import pathlib
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple, NoReturn, cast

import h5fast

from .._h5py import identifiers, views
from .._h5py.refusals import no_such_feature
from .._native._calls import configuration
from .._open.url_text import is_url

# The release whose behaviour we match. Libraries choose their calls by this number.
_H5PY_VERSION = (3, 16, 0)

_SHARED_NAMES = """
    AttributeManager Dataset Datatype Empty ExternalLink Group HLObject HardLink MultiBlockSlice
    Reference RegionReference SoftLink UNLIMITED check_complex_dtype check_dtype check_enum_dtype
    check_opaque_dtype check_ref_dtype check_string_dtype check_vlen_dtype complex_compat_dtype
    enum_dtype is_hdf5 opaque_dtype ref_dtype regionref_dtype special_dtype string_dtype vlen_dtype
"""
_TYPE_CLASSES = (
    "INTEGER FLOAT TIME STRING BITFIELD OPAQUE COMPOUND REFERENCE ENUM VLEN ARRAY COMPLEX"
)


class File(h5fast.File):
    """h5fast's File, but as in h5py ``bytes`` is a path, and a URL needs ``driver="ros3"``."""

    __module__ = "h5py._hl.files"

    def __init__(self, name: Any, mode: str = "r", driver: str | None = None, **kwds: Any) -> None:
        path = os.fsdecode(name) if isinstance(name, bytes) else name
        if is_url(path) and driver != "ros3":
            path = pathlib.Path(path)
        super().__init__(path, mode, driver=driver, **kwds)


class ObjectInfo(NamedTuple):
    fileno: object  # equal for objects in the same file
    addr: int


def get_info(loc: identifiers.ObjectID) -> ObjectInfo:
    owner = loc._owner
    owner._require_open()
    return ObjectInfo(owner._file.identity, owner._node.address)


def dereference(ref: h5fast.Reference, id: identifiers.ObjectID) -> identifiers.ObjectID | None:
    return cast(h5fast.HLObject, id._owner)._dereference(ref).id if ref else None


def is_scale(dset: identifiers.DatasetID) -> bool:
    return cast(h5fast.Dataset, dset._owner).is_scale


def build_modules() -> dict[str, ModuleType]:
    """Make the modules, and have our classes claim a place in them."""
    shared = {name: getattr(h5fast, name) for name in _SHARED_NAMES.split()}

    def pick(*names: str) -> dict[str, Any]:
        return {name: shared[name] for name in names}

    version = ".".join(map(str, _H5PY_VERSION))
    hdf5 = tuple(configuration()["hdf5"])
    contents: dict[str, dict[str, Any]] = {
        "h5py": {**shared, "File": File, "__version__": version, "_is_h5fast": True},
        "h5py._hl": {},
        "h5py._hl.attrs": pick("AttributeManager"),
        "h5py._hl.base": pick("Empty", "HLObject", "is_hdf5"),
        "h5py._hl.dataset": {
            **pick("Dataset"),
            "AsStrView": views.AsStrView,
            "AsTypeView": views.AsTypeView,
            "FieldsView": views.FieldsView,
        },
        "h5py._hl.datatype": pick("Datatype"),
        "h5py._hl.files": {"File": File},
        "h5py._hl.group": pick("Group", "HardLink", "SoftLink", "ExternalLink"),
        "h5py.h5": {"get_libversion": lambda: hdf5},
        "h5py.h5d": {"DatasetID": identifiers.DatasetID},
        "h5py.h5ds": {"is_scale": is_scale},
        "h5py.h5f": {"FileID": identifiers.FileID},
        "h5py.h5g": {"GroupID": identifiers.GroupID},
        "h5py.h5o": {"get_info": get_info},
        "h5py.h5r": {**pick("Reference", "RegionReference"), "dereference": dereference},
        "h5py.h5s": pick("UNLIMITED"),
        "h5py.h5t": {
            **{name: value for name, value in shared.items() if name.endswith("_dtype")},
            **{name: number for number, name in enumerate(_TYPE_CLASSES.split())},
            "TypeID": identifiers.TypeID,
        },
        "h5py.version": {
            "version": version,
            "version_tuple": _H5PY_VERSION,
            "hdf5_version": ".".join(map(str, hdf5)),
            "hdf5_version_tuple": hdf5,
        },
    }
    modules = {name: _module(name, members) for name, members in contents.items()}
    for name, module in modules.items():
        package, _, last = name.rpartition(".")
        if package:
            setattr(modules[package], last, module)

    # h5netcdf tells its backends apart by the module of an object's class.
    h5fast.Dataset.__module__ = "h5py._hl.dataset"
    h5fast.Datatype.__module__ = "h5py._hl.datatype"
    h5fast.HLObject._classes["file"] = File
    return modules


def _module(name: str, members: dict[str, Any]) -> ModuleType:
    def missing(attribute: str) -> NoReturn:
        raise no_such_feature(f"{name}.{attribute}")

    module = ModuleType(name, "h5fast, standing in for h5py.")
    is_package = name in ("h5py", "h5py._hl")
    module.__spec__ = ModuleSpec(name, None, is_package=is_package)
    if is_package:
        module.__path__ = []
    vars(module).update(members, __getattr__=missing)
    return module
