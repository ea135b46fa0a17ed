from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Buffer

from .._errors import NotFoundError

class Type:
    """A datatype; csrc/model/type.h explains the fields. Equal messages usually share one."""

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
    member_crc: int | None  # of its file, if that is a stored zip member
    def storage_size(self) -> int: ...
    @property
    def is_remote(self) -> bool:
        """Whether its file is fetched by ranges."""
    def is_cold(self) -> bool:
        """Whether it is contiguous, and a sample of it is not in the page cache."""

def not_found(
    message: str, file: FileHandle, node: Node, explain: Callable[[FileHandle, Node], str | None]
) -> NotFoundError:
    """An error that, when first shown, asks ``explain`` for a fuller message.

    If the file has been closed by then, ``explain`` gets the same object of a new open.
    """

def h5py_index(key: object) -> object:
    """The index with each tensor of one integer replaced by that integer, as h5py takes it."""

def encode_name(name: object) -> bytes: ...

class Link:
    name: str
    kind: Literal["hard", "soft", "external", "other"]
    address: int  # hard
    path: str | None  # soft and external
    filename: str | None  # external

@final
class WalkEntry(Link):
    """csrc/catalog/walk.h explains the fields. The first is the top: no name or parent."""

    relative_path: str
    node: Node | None
    parent: Node
    error: Exception | None
    depth: int
    link_count: int
    listed_under: str | None
    is_unopened_dataset: bool
    is_repeat: bool
    leaves_file: bool
    is_cycle: bool
    is_cut: bool

def walk(
    top: Node,
    depth: int = -1,
    as_created: bool = False,
    every_path: bool = False,
    announce: Callable[[str], object] | None = None,
) -> Iterator[WalkEntry]:
    """``announce`` is told each link's place before anything behind it is read."""

def list_datasets(top: Node) -> tuple[list[str], list[Node], list[str]]:
    """The relative path and the node of each dataset, by every path and in creation order, and the
    paths that lead out of the file. It is a `walk` that raises the first error, only cheaper."""

class Space(NamedTuple):
    """A shape and a selection in it; csrc/model/selection.h explains the rows."""

    shape: tuple[int, ...] | None
    kind: Literal["none", "all", "points", "blocks", "regular"]
    rows: NDArray[np.int64]

def read_region(node: Node, reference: bytes) -> tuple[int, Space]:
    """The address of the dataset that a region reference points to, and the region."""

def list_mappings(node: Node) -> list[tuple[Space, bytes, str | bytes, Space]]:
    """Of each source: the part of this dataset, the file, the dataset, and the part of it."""

_Decode: TypeAlias = Callable[[NDArray[Any]], NDArray[Any]] | None

def read_items(
    node: Node,
    members: tuple[int, ...],
    spans: Sequence[range],
    points: NDArray[np.int64] | None,
    raw: NDArray[Any],
    decode: _Decode,
    used: int,
) -> tuple[NDArray[Any], int]:
    """Read the product of ascending ``spans``, or just the ``points`` in it, through libhdf5.

    ``members`` numbers the fields wanted, unless all are. Returns ``raw`` decoded, and ``used``
    plus the bytes of variable-length values, which count against max_bytes.
    """

def read_fill(node: Node, raw: NDArray[Any], decode: _Decode) -> NDArray[Any] | None:
    """None unless the writer chose a fill value."""

def copy_from(address: int, out: NDArray[Any]) -> None: ...

class ObjectMaker:
    """Turns an array of memory forms, of type ``raw``, into one of objects, of type ``dtype``."""

    def __call__(self, raw: NDArray[Any]) -> NDArray[Any]: ...

@final
class StringMaker(ObjectMaker):
    """From fixed or variable-length strings: bytes or, given an encoding, str."""

    def __init__(
        self,
        dtype: np.dtype[Any],
        raw: np.dtype[Any],
        encoding: str | None = None,
        errors: str = "strict",
    ) -> None: ...

@final
class SequenceMaker(ObjectMaker):
    """Arrays of ``element``, their items' memory form; or what ``finish`` makes of those."""

    def __init__(
        self,
        dtype: np.dtype[Any],
        raw: np.dtype[Any],
        element: np.dtype[Any],
        finish: _Decode = None,
    ) -> None: ...

@final
class ReferenceMaker(ObjectMaker):
    def __init__(self, dtype: np.dtype[Any], raw: np.dtype[Any], cls: type) -> None: ...

@final
class ItemMap:
    """How the engine turns a stored item into one of ``size`` bytes. See _types/item_maps.py."""

    size: int
    steps: tuple[tuple[str, int, int, int, Any], ...]
    covers: bool  # the steps write every byte
    def __new__(
        cls,
        stored_size: int,
        size: int,
        steps: tuple[tuple[str, int, int, int, Any], ...],
        covers: bool,
    ) -> ItemMap: ...

@final
class ItemReader:
    """Reads datasets of one type into new arrays of ``dtype``, by the engine.

    Without ``raw``, ``items`` maps to ``dtype``. With it, ``items`` gathers the stored bytes of the
    ``members`` with these numbers, or of whole items, and ``decode`` gets their memory form.
    """

    def __new__(
        cls,
        dtype: np.dtype[Any],
        items: ItemMap,
        raw: np.dtype[Any] | None = None,
        decode: _Decode = None,
        members: tuple[int, ...] = (),
    ) -> ItemReader: ...
    def read(
        self, node: Node, selection: Selection, allocated: int = 0, threads: int = 0
    ) -> NDArray[Any]: ...
    def index(self, node: Node, key: Any) -> Any:
        """As h5py's indexing. None for a closed file, no shape, or a key that Selection refuses."""

@final
class Attribute:
    name: bytes
    shape: tuple[int, ...] | None
    type: Type
    def read_into(self, raw: NDArray[Any]) -> None:
        """The memory form. Its pointers are good for as long as this object lives."""

def attribute_names(owner: Node) -> list[str | bytes]: ...

class AttributesHandle:
    """Reads numbers and strings. The rest go to self._decode, and misses to self._missing."""

    _owner: Any
    def _attach(self, parent: Handle) -> None: ...
    def _find(self, name: object) -> Attribute | None: ...
    def _value(self, name: object) -> Any:
        """None if there is no such attribute."""
    def _require(self, name: Any) -> Any: ...
    def _contains(self, name: object) -> bool: ...
    def _iterate(self) -> Iterator[Any]: ...
    def _count(self) -> int: ...

@final
class FileVersion:
    """One version of a local file. It pickles, for any process that sees the same file system."""

    token: tuple[int, ...]  # equal in all those processes
    def __init__(self, state: bytes) -> None: ...
    def is_at(self, path: str) -> bool:
        """Whether the path still leads to this version of this file."""

def virtual_sources(node: Node) -> Iterator[Node | None]:
    """Opens each of a virtual dataset's own sources in turn. None stands for one that fails."""

@final
class FileHandle:
    """An open file. It closes when it and all its nodes are gone. Use after close(): ValueError."""

    name: str  # as given, or a stand-in such as "<bytes>"
    path: str | None  # absolute
    transport: Any  # the Transport of a file that is read by ranges, or None
    url: str | None  # as given, secrets and all
    size: int
    options: dict[str, Any]  # the keywords that would open it in the same way
    stamp: tuple[int, int, int, int]  # device, inode, size, mtime_ns; zeros for memory
    version: FileVersion  # of a local file
    identity: tuple[int, ...]  # equal for two opens of the same unchanged bytes
    max_bytes: int
    userblock_size: int
    closed: bool
    @staticmethod
    def open_path(path: str, settings: dict[str, Any]) -> FileHandle: ...
    @staticmethod
    def open_descriptor(
        descriptor: int, base: int, size: int, name: str, settings: dict[str, Any]
    ) -> FileHandle: ...
    @staticmethod
    def open_image(buffer: Buffer, name: str, settings: dict[str, Any]) -> FileHandle: ...
    @staticmethod
    def open_remote(transport: Any, settings: dict[str, Any]) -> FileHandle: ...
    def read_bytes(self, start: int, size: int) -> bytes: ...
    def close(self) -> None: ...
    def verify(self) -> None:
        """Raise FileChangedError if the open file's bytes were rewritten."""
    def was_rewritten(self) -> bool:
        """Whether they were, even with ``detect_changes=False``."""
    def give_way(self) -> None:
        """If descriptors are scarce, do without one between reads. Call it before any use."""
    def read_into_memory(self) -> None:
        """Do so if ``max_bytes`` holds the file. Only for a handle that nobody has used yet."""
    @property
    def in_memory(self) -> bool: ...
    def export(self) -> bytes | tuple[int, int, int]:
        """A copy of the file's bytes, or a new descriptor with their start and size."""
    def find(
        self, group: Node | None, path: str | bytes, suggest: bool = True
    ) -> tuple[FileHandle, Node]:
        """Follow a path. Past an external link the handle is the other file's."""
    def at(self, address: int, name: str) -> Node: ...
    def links(self, group: Node, as_created: bool = False) -> list[Link]: ...
    def follow(self, group: Node, link: Link) -> Node | None:
        """The link's object, or None if it dangles or leads out of this file."""
    def holder(self, node: Node) -> FileHandle:
        """The handle of the file that holds the node: this one, unless a link led out of it."""
    def view(self, node: Node, dtype: np.dtype[Any], private: object = None) -> NDArray[Any]:
        """Contiguous numbers as an array that outlives close(). Read-only, unless it lies on a
        mapping from this file's map_private()."""
    def map_private(self) -> object:
        """A new copy-on-write mapping of a file on a disk."""
    def offset_of(self, node: Node) -> int:
        """A number with the alignment that view() would have."""

class Handle:
    """Base of Group, Dataset and Datatype. Instances come from wrap(), without __init__."""

    # While unbound, as after unpickling, reading either calls self._restore(), which must _bind.
    _file: FileHandle
    _node: Node
    _bound: bool
    def _bind(self, file: FileHandle, node: Node) -> None: ...

class GroupHandle(Handle):
    def __getitem__(self, name: Any, /) -> Any:
        """A str path in an open file is handled here; all else goes to self._getitem(name)."""
    def _value(self, name: object) -> Any:
        """Likewise with self._get(name), but None if the name leads nowhere."""
    def _find_link(self, name: object) -> Link | None: ...
    def _contains(self, name: object) -> bool:
        """Whether there is such a link, even one that leads nowhere."""
    def _iterate(self) -> Iterator[Any]: ...
    def _count(self) -> int: ...

class DatasetHandle(Handle):
    @property
    def dtype(self) -> np.dtype[Any]:
        """The stored_dtype if there is one, and otherwise self._dtype."""
    def __getitem__(self, key: Any, /) -> Any:
        """Reads as h5py would: data that has a stored_dtype, or else by self._find_reader(). With
        no reader, a closed file, no shape or a key that Selection refuses, self._getitem(key)."""

def register_classes(
    group: type[Handle], dataset: type[Handle], datatype: type[Handle]
) -> None: ...
def wrap(file: FileHandle, node: Node) -> Any: ...

@final
class MultiBlockSlice:
    """h5py's class of this name."""

    start: int
    stride: int
    count: int | None
    block: int
    def __init__(
        self, start: int = 0, stride: int = 1, count: int | None = None, block: int = 1
    ) -> None: ...
    def indices(self, length: int) -> tuple[int, int, int, int]: ...

def split_fields(key: Any) -> tuple[Any, str | list[str] | None]:
    """An index without the names of fields, and the one name or the several that it had."""

@final
class Selection:
    """An index into a shape, checked. Raises IndexError, TypeError or ValueError as h5py does."""

    shape: tuple[int, ...]  # of the result
    # For each axis of the dataset, a range (of any step) or 1-D non-negative indices. The result
    # is their outer product, reshaped. With `flat` there is one array, of C-order positions.
    axes: tuple[range | NDArray[np.int64], ...]
    flat: bool
    fields: str | list[str] | None  # those that the key names, if `where` is a dataset of records
    def __init__(self, shape: tuple[int, ...], key: Any, where: str | Node = "") -> None: ...
    @staticmethod
    def of_axes(
        rank: int, axes: Sequence[range | NDArray[np.int64]], flat: bool = False
    ) -> Selection:
        """One with these `axes`, which the engine checks. Its shape is their lengths."""
    def part(self, box: Sequence[range]) -> Selection:
        """A run of each of `axes`. Its shape is the runs' lengths."""

@final
class Plan:
    """Requests that run as one call."""

    nbytes: int  # of all the targets

    def add(
        self,
        node: Node,
        selection: Selection | None,
        out: NDArray[Any],
        stored: np.dtype[Any] | None = None,
        saturate: bool = False,
        scale: float | NDArray[np.float64] | None = None,
        bias: float | NDArray[np.float64] | None = None,
        scale_axis: int = 0,
        items: ItemMap | None = None,
    ) -> None:
        """None selects everything. `out` has as many elements as the selection, and any strides
        and byte order. The caller has applied the casting rule. A vector of scales or biases lies
        along `scale_axis` of `out`, counted from the end. What is not numbers needs `items`."""
    def add_copies(self, nodes: list[Node], arrays: list[NDArray[Any]]) -> list[int]:
        """Adds each whole dataset that needs no conversion. Returns the others' places."""
    def run(
        self,
        threads: int = 0,
        progress: Callable[[int, int], object] | None = None,
        allocated: int = 0,
    ) -> None: ...

def allocate(shape: Sequence[int], dtype: np.dtype[Any], align: int = 64) -> NDArray[Any]: ...
def allocate_whole(nodes: list[Node], dtypes: list[np.dtype[Any]]) -> list[NDArray[Any]]:
    """An array for each dataset, after checking their total against max_bytes."""

def from_dlpack(producer: Any) -> NDArray[Any]: ...
def bfloat16() -> np.dtype[Any]: ...
def number_kind(dtype: np.dtype[Any]) -> Literal["b", "i", "u", "f", "c"] | None:
    """NumPy's kind, with bfloat16 a float; None for a type that the engine does not convert."""

def default_max_bytes() -> int: ...
def add_plugin_folder(folder: str) -> None: ...
def check_limit(node: Node, needed_bytes: int) -> None:
    """Raise LimitError if that is more than the file's max_bytes."""

def configuration() -> dict[str, Any]:
    """hdf5 (a version tuple), codecs, instruction_set, threads, max_bytes."""

def set_cache_bytes(nbytes: int) -> None: ...
