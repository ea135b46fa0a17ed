"""``obj.id``: the few low-level calls that reading libraries make. Each gives a true answer."""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np

from .._native._handles import Attribute
from .._native._nodes import Space, Type
from .._read.regions import Region
from .._types.items import item_type, own_dtype
from .handle import ObjectHandle
from .refusals import no_such_feature, writer

# In the order of libhdf5's H5T_class_t.
_CLASSES = "integer float time string bitfield opaque compound reference enum vlen array complex"


class ObjectID:
    def __init__(self, owner: ObjectHandle) -> None:
        self._owner = owner

    @property
    def valid(self) -> bool:
        return bool(self._owner)

    @property
    def _where(self) -> str:
        return self._owner._where

    def __bool__(self) -> bool:
        return self.valid

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ObjectID) and self._owner == other._owner

    def __hash__(self) -> int:
        return hash(self._owner)

    def __getattr__(self, name: str) -> NoReturn:
        raise no_such_feature(f"the low-level {type(self).__name__}.{name}")


class GroupID(ObjectID):
    pass


class FileID(GroupID):
    @property
    def _open_file(self) -> ObjectHandle:
        return self._owner


class TypeID(ObjectID):
    def __init__(self, owner: ObjectHandle, stored: Type) -> None:
        super().__init__(owner)
        self._type = stored

    @property
    def dtype(self) -> np.dtype[Any]:
        return own_dtype(item_type(self._type, lambda: self._where))

    def get_class(self) -> int:
        name = self._type.type_class
        if self._type.members:  # h5py's bool and complex are not classes to libhdf5
            name = "enum" if self._type.base else "compound"
        return _CLASSES.split().index(name)

    def get_size(self) -> int:
        return self._type.size

    def equal(self, other: TypeID) -> bool:
        return _comparable(self._type) == _comparable(other._type)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TypeID) and self.equal(other)

    def __hash__(self) -> int:
        return hash((self.get_class(), self.get_size()))


def _comparable(stored: Type | None) -> object:
    """One type has several encodings, and the order of its members does not count."""
    if stored is None:
        return None
    members = {m.name: (_comparable(m.type), m.offset, m.value) for m in stored.members}
    return vars(stored) | {"base": _comparable(stored.base), "members": members}


class SpaceID(ObjectID):
    def __init__(self, owner: ObjectHandle, space: Space) -> None:
        super().__init__(owner)
        self._space = space

    @property
    def shape(self) -> tuple[int, ...] | None:
        return self._space.shape

    def get_select_bounds(self) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
        return Region(self._space, self._owner._node).bounds

    def get_select_npoints(self) -> int:
        shape = Region(self._space, self._owner._node).shape
        return 0 if shape is None else math.prod(shape)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)


class DatasetID(ObjectID):
    @property
    def shape(self) -> tuple[int, ...] | None:
        return self._owner._node.shape

    @property
    def rank(self) -> int:
        return len(self.shape or ())

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._owner._dtype

    def get_type(self) -> TypeID:
        return TypeID(self._owner, self._owner._node.type)

    def get_space(self) -> SpaceID:
        return SpaceID(self._owner, Space(self.shape, "all", np.empty(0, np.int64)))

    def get_storage_size(self) -> int:
        """The bytes that the data takes in the file."""
        self._owner._require_open()
        return self._owner._node.storage_size()

    def get_offset(self) -> int | None:
        """Where contiguous data starts in the file; None for other storage."""
        node = self._owner._node
        return node.offset if self.get_storage_size() and node.storage == "contiguous" else None

    write = write_direct_chunk = set_extent = writer("write to a dataset")


class AttrID(ObjectID):
    def __init__(self, owner: ObjectHandle, attribute: Attribute) -> None:
        super().__init__(owner)
        self.name = attribute.name
        self._attribute = attribute

    @property
    def shape(self) -> tuple[int, ...] | None:
        return self._attribute.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.get_type().dtype

    def get_type(self) -> TypeID:
        return TypeID(self._owner, self._attribute.type)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AttrID) and (self._owner, self.name) == (other._owner, other.name)

    def __hash__(self) -> int:
        return hash((self._owner, self.name))

    write = writer("write an attribute")
