"""Opening a file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from .._errors import printable, refuse_write
from .._native._calls import configuration
from .._native._handles import register_classes
from .._open.opening import open_with
from .._open.options import make_settings
from .base import Datatype, HLObject
from .dataset import Dataset
from .group import Group
from .identifiers import FileID

_File = TypeVar("_File", bound="File")

_SIGNATURE = b"\x89HDF\r\n\x1a\n"


class File(Group):
    """An HDF5 file, open for reading, and its root group.

    Parameters
    ----------
    name
        A path, a URL, a bytes-like image or a seekable binary file object, of an HDF5 file or a
        ``.keras`` archive. ``bytes`` is an image, never a path, and only a ``str`` is a URL.
    mode
        Only ``"r"``.
    threads
        Most threads for one call. The default is ``H5FAST_NUM_THREADS``, else the usable CPUs.
    mmap
        Read through a mapping. Small reads are faster, but truncating the file can then kill
        the process.
    external
        Which other files this one may make us read: ``"none"``, those ``"nearby"`` (in or below
        its folder), or ``"any"``.
    max_bytes
        Most that one call may allocate. The default is the machine's or cgroup's memory.
    accelerate
        ``False`` reads everything through libhdf5.
    locking
        ``False`` opens a file even if a writer has it open.
    rdcc_nbytes
        The bytes of its latest chunks that each open dataset keeps; ``0`` for none at all. A number
        above the shared budget gives the file a cache of its own, of that size.
    detect_changes
        ``False`` reads on although the file's size or modification time changes, as when it is
        touched or appended to. If what you read is rewritten, you may then get wrong data.
    trusted
        ``False``, for a file from a stranger, lets only h5fast's own parser and codecs see it, so
        that it cannot crash or hang the process. What would need libhdf5 raises UnsupportedError.
    driver
        ``"core"`` reads the file into memory now, if ``max_bytes`` holds it.
    swmr
        ``True`` opens a finished file, and refuses one that is being written.
    storage_options
        For a URL: the request's headers over HTTP, and otherwise the arguments of fsspec's file
        system.
    max_requests
        For a remote file: the most requests that one call has in flight, up to the default of 32.
    pickle_credentials
        ``True`` puts a URL's credentials in every pickle, and not only in multiprocessing's.
    lazy
        For a file object. ``True`` reads only what is asked for, so the object must stay open.
        ``False`` reads it all now. By default it is lazy where that does not need the object, as
        with fsspec's files, or where ``max_bytes`` would not hold it.
    **h5py_options
        h5py's other arguments are accepted if they cannot change what is read.
    """

    _is_file = True

    def __init__(
        self,
        name: Any,
        mode: str = "r",
        *,
        threads: int | None = None,
        mmap: bool = False,
        external: Literal["none", "nearby", "any"] = "nearby",
        max_bytes: int | None = None,
        accelerate: bool = True,
        locking: bool | str | None = None,
        rdcc_nbytes: int | None = None,
        detect_changes: bool = True,
        trusted: bool = True,
        driver: str | None = None,
        swmr: bool = False,
        storage_options: Mapping[str, Any] | None = None,
        max_requests: int | None = None,
        pickle_credentials: bool = False,
        lazy: bool | None = None,
        **h5py_options: Any,
    ) -> None:
        settings = make_settings(
            name,
            mode,
            threads=threads,
            mmap=mmap,
            external=external,
            max_bytes=max_bytes,
            accelerate=accelerate,
            locking=locking,
            rdcc_nbytes=rdcc_nbytes,
            detect_changes=detect_changes,
            trusted=trusted,
            driver=driver,
            swmr=swmr,
            storage_options=storage_options,
            max_requests=max_requests,
            pickle_credentials=pickle_credentials,
            lazy=lazy,
            **h5py_options,
        )
        if isinstance(name, FileID):
            super().__init__(name)
            return
        others = dict(h5py_options, driver=driver, storage_options=storage_options, lazy=lazy)
        self._bind(*open_with(name, settings, others).find(None, "/"))

    @classmethod
    def in_memory(cls, file_image: Any = None, *, block_size: int = 0, **kwargs: Any) -> File:
        """Open a copy of a bytes-like image. ``File(image)`` opens it without copying."""
        if file_image is None:
            refuse_write("<memory>", "create a file")
        return cls(memoryview(bytes(memoryview(file_image))), **kwargs)

    def close(self) -> None:
        """Close the file. Its groups and datasets can no longer be read."""
        (self._file if self._bound else self._origin).close()

    def changed(self) -> bool:
        """True if the path or URL now holds something other than what was opened, or nothing.

        Without a path, true if the open file was rewritten.
        """
        if not self._bound:
            return self._origin.changed()
        file = self._file
        if file.transport:
            return bool(file.transport.changed())
        if file.path is None:
            self._require_open()
            return file.was_rewritten()
        # The open file is asked first, since its path may no longer be ours to open.
        return (not file.closed and file.was_rewritten()) or not file.version.is_at(file.path)

    def flush(self) -> None:
        """Do nothing, as there is never anything to write."""
        self._require_open()

    @property
    def id(self) -> FileID:
        return FileID(self)

    @property
    def filename(self) -> str:
        """The path as given, the URL without its secrets, or a stand-in such as ``<bytes>``."""
        self._require_open()
        return self._file.name

    @property
    def mode(self) -> str:
        """Always ``"r"``."""
        self._require_open()
        return "r"

    @property
    def driver(self) -> str:
        """h5py's name for the source: ``"sec2"``, ``"core"``, ``"fileobj"`` or ``"ros3"``."""
        self._require_open()
        if self._file.url is not None:
            return "core" if self._file.in_memory else "ros3"
        if self._file.path is None:
            return "fileobj"
        return "core" if self._file.in_memory else "sec2"

    @property
    def libver(self) -> tuple[str, str]:
        """The oldest and newest file format that this libhdf5 reads."""
        major, minor = configuration()["hdf5"][:2]
        return "earliest", f"v1{minor}" if major == 1 else f"v{major}00"

    @property
    def userblock_size(self) -> int:
        """The bytes before the HDF5 data."""
        self._require_open()
        return self._file.userblock_size

    @property
    def meta_block_size(self) -> int:
        """libhdf5's default size for blocks of metadata, which matters only to writers."""
        return 2048

    @property
    def swmr_mode(self) -> bool:
        """True if the file was opened with ``swmr=True``."""
        return bool((self._file if self._bound else self._origin).options.get("swmr"))

    @swmr_mode.setter
    def swmr_mode(self, value: bool) -> None:
        refuse_write(self._where, "start SWMR writing")

    def __enter__(self: _File) -> _File:
        return self

    def __exit__(self, exc_type: object, exc: object, traceback: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if self._closed:
            return "<Closed HDF5 file>"
        name = self._file.name if self._bound else self._origin.path
        return f'<HDF5 file "{printable(os.path.basename(name))}" (mode r)>'


def is_hdf5(fname: str | bytes | os.PathLike[str]) -> bool:
    """True if the path names a file with HDF5's signature."""
    if not os.path.isfile(os.fspath(fname)):
        return False
    with open(fname, "rb") as file:
        offset, size = 0, os.fstat(file.fileno()).st_size
        while offset < size:
            if os.pread(file.fileno(), len(_SIGNATURE), offset) == _SIGNATURE:
                return True
            offset = max(512, 2 * offset)  # the sizes that a user block can have
    return False


HLObject._classes.update(file=File, group=Group, dataset=Dataset, datatype=Datatype)
register_classes(Group, Dataset, Datatype)
