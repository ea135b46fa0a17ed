from typing import Any, Literal, NamedTuple, final

import numpy as np
from numpy.typing import NDArray

class Type:
    """A datatype; csrc/model/type.h explains the fields. Equal messages usually share one."""

    message: bytes  # the datatype message; empty for some types
    type_class: str  # as Node's
    size: int  # as h5py gives it: with pointers at their size in memory
    memory_size: int
    stored_size: int
    number_type: int  # an h5fast_dtype; 0 unless the engine reads it as a number
    swapped: bool
    has_pointers: bool
    widened: bool
    is_big_endian: bool
    is_signed: bool
    bit_offset: int
    precision: int
    exponent_bits: int
    mantissa_bits: int
    exponent_bias: int
    is_variable: bool
    is_utf8: bool
    padding: int
    reference_kind: int
    tag: str | None
    base: Type  # None unless it is an enum, a sequence, an array or HDF5 2's complex number
    shape: tuple[int, ...]
    members: tuple[Member, ...]
    def __init__(self, **facts: object) -> None: ...

class Member(NamedTuple):
    name: bytes
    type: Type  # None in an enum
    offset: int  # as h5py gives it
    memory_offset: int
    value: bytes  # None in a record
    stored_offset: int

@final
class Node:
    """An object's description. Everything here stays readable after the file is closed."""

    kind: Literal["group", "dataset", "datatype"]
    name: str  # absolute; bytes that are not UTF-8 are surrogate-escaped
    address: int
    where: str  # "file: /name", escaped: how every message about it starts
    rank: int  # -1 where `shape` is None
    shape: tuple[int, ...] | None  # None for a null dataspace, and for what is not a dataset
    max_shape: tuple[int, ...] | None  # -1 for no limit
    type: Type
    item_size: int
    swapped: bool  # not in this machine's byte order
    widened: bool  # an odd precision, which libhdf5 converts to number_dtype
    # integer float bool complex enum bitfield opaque string compound reference vlen array time
    type_class: str
    storage: Literal["contiguous", "chunked", "unwritten", "compact", "virtual", "external"]
    chunks: tuple[int, ...] | None
    filters: tuple[str, ...]  # our names for them
    pipeline: list[tuple[int, tuple[int, ...], str]]  # their ids, values and names in the file
    offset: int  # of contiguous data
    raw_files: list[tuple[str, int, int]]  # name, offset and size
    slow_reason: str | None
    declined: str | None  # the feature for which our parser left its metadata to libhdf5
    # What the engine reads it as, in the stored byte order; None if the engine cannot.
    # Enums and bitfields give their integer, bfloat16 ml_dtypes', other 2-byte opaque types V2.
    number_dtype: np.dtype[Any] | None
    # h5py's dtype where that is plainly number_dtype (int, float, bool, complex); else None.
    stored_dtype: np.dtype[Any] | None
    threads: int  # how many its file allows
    is_remote: bool  # its file is fetched by ranges
    member_crc: int | None  # of its file, if that is a stored zip member
    def storage_size(self) -> int: ...
    def is_cold(self) -> bool:
        """True if the data is contiguous, and a sample of it is not in the page cache."""

class Link:
    name: str
    kind: Literal["hard", "soft", "external", "other"]
    address: int  # hard
    path: str | None  # soft and external
    filename: str | None  # external

class Space(NamedTuple):
    """A shape and a selection in it; csrc/model/selection.h explains the rows."""

    shape: tuple[int, ...] | None
    kind: Literal["none", "all", "points", "blocks", "regular"]
    rows: NDArray[np.int64]

def read_region(node: Node, reference: bytes) -> tuple[int, Space]:
    """The address of the dataset that a region reference points to, and the region."""

def list_mappings(node: Node) -> list[tuple[Space, bytes, str | bytes, Space]]:
    """For each virtual mapping: the part that it fills, and its source's file, name and part."""

def attribute_names(owner: Node) -> list[str | bytes]: ...
def check_limit(node: Node, needed_bytes: int) -> None:
    """Raise LimitError if that is more than the file's max_bytes."""
