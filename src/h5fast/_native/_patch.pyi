from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Self, final

from numpy.typing import NDArray

from ._files import FileHandle
from ._nodes import Node

_Function = Callable[..., Any]

DESCRIPTOR_FOLDER: bytes

def register(
    group: type, dataset: type, attributes: type, adopter: _Function, identifiers: Iterable[int]
) -> None:
    """Name h5py's classes, and the objects that are open already, to be passed to ``adopter``."""

def count_open() -> None: ...
def leave(reason: str) -> Any:
    """Count a call that is left to h5py, and return NotImplemented."""

def counts() -> tuple[int, int, Counter[str]]:
    """The opens and reads that this process has served, and the reasons for leaving the others."""

def is_plain_key(array: NDArray[Any], key: object) -> bool:
    """Whether h5py takes this key, and as NumPy does."""

def can_serve(node: Node) -> bool: ...
def served(cls: type, shadow: Shadow) -> Any:
    """An object of one of h5py's classes, made without its ``__init__``."""

@final
class Descriptor:
    """An open descriptor, which is closed when the last of its sources lets go of it."""

    number: int
    inode: tuple[int, int]
    mode: tuple[object, ...]
    def __new__(cls, number: int, mode: tuple[object, ...]) -> Self: ...
    def shared(self, inode: tuple[int, ...]) -> Descriptor:
        """The one descriptor of this file, however often it is open, as in libhdf5."""

def descriptor_of(inode: tuple[int, int]) -> Descriptor | None: ...
def open_sources() -> list[Any]: ...

class Source:
    """One open of a file. ``compat._source`` has the rest of it."""

    handle: FileHandle
    descriptor: Any  # what h5fast reads a path through, until it can use libhdf5's
    anchor: Any  # libhdf5's FileID, while the program has not seen it
    opener: Any  # makes the anchor
    stream: Any  # the file object, if the file is one
    image: bytes | None  # what a BytesIO held
    filename: str | None  # None if libhdf5 opened the file first
    serial: object  # libhdf5's number for such a file
    folder: bytes | None  # where the file lay, if it has left
    linked: Any  # the source that a reference or an external link last led to
    is_serving: bool
    is_eager: bool  # every shadow has an identifier
    is_closed: bool
    def __new__(cls, handle: FileHandle) -> Self: ...
    def shadows(self) -> list[Shadow]: ...
    def borrow(self, descriptor: int) -> bool:
        """Read through this descriptor from now on. False if a call is using the old one."""

@final
class Shadow:
    """h5fast's side of one h5py object. Each method may answer NotImplemented."""

    source: Any
    ours: Any  # the same object, of h5fast's own class
    node: Node
    identifier: Any  # libhdf5's, once something has needed it
    owner: Any  # a weak reference to h5py's object, once its __init__ has run
    reading: Any
    known_dtype: Any
    used: int  # a bit for each kind of use that h5py would have remembered
    is_file: bool
    def __new__(cls, source: Source, ours: Any, identifier: Any = None) -> Self: ...
    @property
    def attrs(self) -> Any: ...
    def attempt(
        self, serve: _Function, arguments: tuple[Any, ...], keywords: dict[str, Any] | None
    ) -> Any:
        """Call ``serve``. The answer is NotImplemented if that fails, or the file is closed."""

    def child(self, ours: Any, path: str) -> Any: ...
    def look_up(self, name: object) -> Any: ...
    def get(
        self, name: object, default: object = None, getclass: bool = False, getlink: bool = False
    ) -> Any: ...
    def contains(self, name: object) -> Any: ...
    def lacks(self, path: str) -> bool: ...
    def attributes(self) -> Any: ...
    def reading_of(self) -> Any: ...
    def dtype(self) -> Any: ...
    def index(self, args: object, new_dtype: object = None) -> Any: ...
    def read_direct(self, dest: object, source_sel: Any = None, dest_sel: Any = None) -> Any: ...

def hook(
    original: _Function,
    serve: _Function,
    instead: _Function | None = None,
    mark: int = 0,
    adopts: bool = False,
) -> _Function:
    """A method that tries ``serve(shadow, ...)``, and then ``instead(original, self, ...)`` or the
    original. A success sets ``mark`` in the shadow's ``used``."""

def hook_index(original: _Function) -> _Function:
    """The same for ``Dataset.__getitem__``, which must add the least to h5py's own reads."""

def hook_fact(
    original: _Function, serve: _Function, mark: int = 0, always: bool = False
) -> _Function:
    """The same for a getter that reads no bytes. Unless ``always``, h5py answers for an object
    whose ``__init__`` has run."""

def hook_call(original: _Function, serve: _Function) -> _Function:
    """A function that tries ``serve`` first. It adds no frame, so warnings name the caller."""
