from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Self, final

from ._files import FileHandle
from ._nodes import Node

_Function = Callable[..., Any]

DESCRIPTOR_FOLDER: bytes
messages: dict[str, list[str]]  # h5py's for a missing name, as the text before and after it

def start(adopter: _Function, identifiers: Iterable[int]) -> None:
    """Name what gives an object its Shadow, and the objects that are open already."""

def skips_open() -> bool:
    """Whether libhdf5 should open the next file first, because it had to reopen the last ones."""

def count_open() -> None: ...
def leave(reason: str) -> Any:
    """Count a call that is left to h5py, and return NotImplemented."""

def counts() -> tuple[int, int, Counter[str]]:
    """The opens and reads that this process has served, and the reasons for leaving the others."""

def plain_path(name: object) -> str | None:
    """The name as text, if h5fast and libhdf5 find the same object and call it the same."""

def shadow_of(theirs: Any) -> Shadow | None:
    """The object's shadow, which is made now if libhdf5 opened the object first."""

def can_serve(node: Node) -> bool: ...
def served(cls: type, shadow: Shadow) -> Any:
    """An object of one of h5py's classes, made without its ``__init__``."""

@final
class Descriptor:
    """An open descriptor, which is closed when the last of its sources lets go of it."""

    number: int
    mode: tuple[object, ...]
    def __new__(cls, number: int, mode: tuple[object, ...]) -> Self: ...

class Source:
    """One open of a file. ``compat._source`` has the rest of it."""

    handle: FileHandle  # None until there is something to read, if libhdf5 opened the file first
    anchor: Any  # libhdf5's FileID, while the program has not seen it
    stream: Any  # the file object, if the file is one
    image: bytes | None  # what a BytesIO held
    serial: object  # libhdf5's number for the file, once it has opened a member first
    folder: bytes | None  # where the file lay, if it has left
    is_serving: bool
    is_eager: bool  # libhdf5 opens every object first
    is_open_twice: bool
    def shadows(self) -> list[Shadow]: ...
    def note_waste(self) -> None:
        """Say that libhdf5 has had to repeat a lookup."""

    def borrow(self, descriptor: int) -> bool:
        """Read through this descriptor from now on. False if a call is using the old one."""

@final
class Pending:
    """Where libhdf5 found an object that h5fast has not looked at. Without a name, it is a File."""

    is_file: bool
    def __new__(cls, source: Source, folder: str = "/", name: str | None = "") -> Self: ...
    @property
    def source(self) -> Any:
        """That of the group in which the lookup began, or None if it has gone."""

    @property
    def path(self) -> str:
        """The object's absolute path, or "." if that is not known."""

@final
class Shadow:
    """h5fast's side of one h5py object. Each method may answer NotImplemented."""

    source: Any
    ours: Any  # the same object, of h5fast's own class
    node: Node
    identifier: Any  # libhdf5's, once something has needed it
    owner: Any  # a weak reference to h5py's object, once its __init__ has run
    used: int  # a bit for each kind of use that h5py would have remembered
    is_file: bool
    def __new__(cls, source: Source, ours: Any) -> Self: ...
    @property
    def reading(self) -> Any: ...
    def is_open(self) -> bool: ...
    def recall(self, compute: Callable[[Shadow], Any]) -> Any:
        """What ``compute`` gave for this shadow the first time."""

    def attempt(self, serve: Callable[[Shadow], Any]) -> Any:
        """Call ``serve``. The answer is NotImplemented if that fails, or the file is closed."""

    def find(self, path: str) -> Any:
        """The member as an object of h5py's, or h5py's message if it is missing."""

    def missing(self, path: str) -> Any: ...
    def contains(self, name: object) -> Any: ...
    def attrs(self) -> Any: ...
    def attribute(self, name: object) -> Any: ...
    def get_attribute(self, key: object, default: object = None) -> Any: ...
    def has_attribute(self, name: object) -> Any: ...
    def index(self, args: object, new_dtype: object) -> Any: ...
    def read_direct(self, dest: object, source_sel: Any = None, dest_sel: Any = None) -> Any: ...

def hook(original: _Function, serve: _Function, mark: int = 0) -> _Function:
    """A method that tries ``serve(shadow, ...)``, and then the original. A success sets ``mark`` in
    the shadow's ``used``."""

def hook_look_up(original: _Function) -> _Function:
    """``Group.__getitem__``. If h5fast cannot answer, this asks libhdf5 by a shorter way."""

def hook_get(original: _Function, describe: _Function) -> _Function:
    """The same for ``Group.get``. ``describe`` serves the calls with further arguments."""

def hook_index(original: _Function) -> _Function:
    """``hook`` for ``Dataset.__getitem__``, which must add the least to h5py's own reads."""

def hook_fact(
    original: _Function, serve: _Function, mark: int = 0, always: bool = False
) -> _Function:
    """``hook`` for a getter that reads no bytes. Unless ``always``, h5py answers for an object
    whose ``__init__`` has run."""

def hook_call(original: _Function, serve: _Function) -> _Function:
    """A function that tries ``serve`` first. It adds no frame, so warnings name the caller."""
