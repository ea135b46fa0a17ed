"""Open files, and the lookup of paths in them."""

cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBUF_SIMPLE, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.object cimport PyObject
from libc.errno cimport errno
from libc.stdint cimport int64_t, uint8_t, uint64_t
from posix cimport mman

from ._arrays cimport array_on
from ._calls cimport check, closed_error, encode_name, exception_for, has_null, poll_python, text_of
from ._nodes cimport Link, adopt_node, list_links

import os
from functools import partial

from .. import _errors

cnp.import_array()

cdef extern from *:
    """
    #ifndef Py_GIL_DISABLED
    #define PyUnstable_EnableTryIncRef(object)
    #endif
    """
    void PyUnstable_EnableTryIncRef(object)

cdef tuple EXTERNAL_SETTINGS = ("nearby", "none", "any")


@cython.final
@cython.internal
cdef class SourceBytes:
    """Keeps bytes in memory alive for views, whatever becomes of their file."""

    cdef h5fast_file *file
    cdef object image

    def __dealloc__(self):
        if self.file != NULL:
            with nogil:
                h5fast_source_leave(self.file.source)
                h5fast_close(self.file)


cdef h5fast_open_options open_options(dict settings) except *:
    options = h5fast_default_open_options()
    options.threads = settings["threads"] or 0
    options.mmap = settings["mmap"]
    options.external = <h5fast_external><int>EXTERNAL_SETTINGS.index(settings["external"])
    options.accelerate = 0 if settings["accelerate"] else H5FAST_OFF
    options.locking = 0 if settings["locking"] else H5FAST_OFF
    options.max_bytes = settings["max_bytes"] or 0
    cache_bytes = settings["rdcc_nbytes"]
    options.rdcc_nbytes = H5FAST_OFF if cache_bytes == 0 else cache_bytes or 0
    options.detect_changes = 0 if settings["detect_changes"] else H5FAST_OFF
    options.trusted = 0 if settings["trusted"] else H5FAST_OFF
    return options


@cython.final
cdef class FileHandle:
    def __cinit__(self, dict settings not None):
        self.recent, self.options = {}, settings

    def __init__(self):
        raise TypeError("use FileHandle.open_path, open_descriptor or open_image")

    def __dealloc__(self):
        recent_by_file.pop(<size_t><void *>self, None)
        with nogil:
            h5fast_close(self.pointer)

    @staticmethod
    def open_path(path, dict settings not None):
        cdef h5fast_open_options options = open_options(settings)
        cdef bytes encoded = os.fsencode(path)
        cdef const char *text = encoded
        cdef h5fast_error error
        cdef int cause
        if has_null(encoded):
            raise ValueError(f"the path {path!r} holds a null character")
        cdef FileHandle handle = FileHandle.__new__(FileHandle, settings)
        with nogil:
            status = h5fast_open(text, &options, &handle.pointer, &error)
            cause = errno
        if status == H5FAST_E_IO:
            raise OSError(cause, os.strerror(cause), path)
        check(status, &error)
        return handle

    @staticmethod
    def open_descriptor(int descriptor, int64_t base, int64_t size, name, dict settings not None):
        cdef h5fast_open_options options = open_options(settings)
        cdef bytes encoded = os.fsencode(name)
        cdef const char *text = encoded
        cdef h5fast_error error
        cdef FileHandle handle = FileHandle.__new__(FileHandle, settings)
        with nogil:
            status = h5fast_file_open_descriptor(
                descriptor, base, size, text, &options, &handle.pointer, &error)
        check(status, &error)
        return handle

    @staticmethod
    def open_image(buffer, name, dict settings not None):
        cdef h5fast_open_options options = open_options(settings)
        cdef bytes encoded = os.fsencode(name)
        cdef const char *text = encoded
        cdef h5fast_error error
        cdef Image image = Image.__new__(Image)
        PyObject_GetBuffer(buffer, &image.view, PyBUF_SIMPLE)
        image.held = True
        cdef FileHandle handle = FileHandle.__new__(FileHandle, settings)
        handle.image = image
        with nogil:
            status = h5fast_file_open_memory(
                image.view.buf, image.view.len, text, &options, &handle.pointer, &error)
        if status:
            image.release()
        check(status, &error)
        return handle

    def read_into_memory(self):
        cdef h5fast_error error
        if self.pointer.source.size > self.pointer.options.max_bytes:
            return
        with nogil:
            status = h5fast_source_load(self.pointer.source, poll_python, <PyObject *>None, &error)
        check(status, &error)

    def give_way(self, bint always=False):
        h5fast_file_give_way(self.pointer, always)

    def stream(self):
        if self.pointer.source.remote:
            self.pointer.source.remote.is_streamed = True

    @property
    def in_memory(self):
        cdef const h5fast_source *source = self.pointer.source
        return source.memory != NULL and h5fast_source_descriptor(source) < 0

    @property
    def transport(self):
        cdef const h5fast_remote *remote = self.pointer.source.remote
        return None if remote == NULL else <object>remote.context

    @property
    def url(self):
        return None if self.pointer.source.remote == NULL else self.transport.url

    @property
    def size(self):
        return self.pointer.source.size

    @property
    def name(self):
        return os.fsdecode(self.pointer.name)

    @property
    def path(self):
        return None if self.pointer.path == NULL else os.fsdecode(self.pointer.path)

    @property
    def stamp(self):
        cdef const h5fast_stamp *stamp = &self.pointer.source.stamp
        return stamp.device, stamp.inode, stamp.size, stamp.modified_ns

    @property
    def version(self):
        if self.pointer.source.watch == NULL:
            raise TypeError(f"{self.name}: it is not a local file")
        cdef FileVersion version = FileVersion.__new__(FileVersion)
        version.watch = h5fast_watch_retain(self.pointer.source.watch)
        return version

    @property
    def identity(self):
        if self.pointer.source.stamp.size == 0:  # an image, which has no stamp
            return (self.pointer.source.serial,)
        return (*self.stamp, h5fast_source_base(self.pointer.source))

    @property
    def max_bytes(self):
        return self.pointer.options.max_bytes

    @property
    def userblock_size(self):
        return self.pointer.superblock

    @property
    def closed(self):
        return self.pointer.closed

    def close(self):
        cdef bint idle
        self.recent.clear()
        with cython.critical_section(self):
            self.mapping = None
        with nogil:
            idle = h5fast_file_close(self.pointer)
        if idle and self.image is not None:
            with cython.critical_section(self):  # threads may close it at once
                self.image.release()
        # A linked file's transport is its root's, which may use it again.
        if idle and self.pointer.source.remote != NULL and self.pointer.source.remote.path == NULL:
            self.transport.close()

    cdef int enter(self, const char *name) except -1:
        if self.pointer.closed or not h5fast_source_enter(self.pointer.source):
            raise closed_error(self.pointer, name)
        return 0

    def verify(self):
        cdef h5fast_error error
        with nogil:
            status = h5fast_file_verify(self.pointer, NULL, &error)
        check(status, &error)

    def was_rewritten(self):
        cdef h5fast_error error
        self.enter(NULL)
        with nogil:
            status = h5fast_source_compare(self.pointer.source, NULL, &error)
            h5fast_source_leave(self.pointer.source)
        if status and status != H5FAST_E_CHANGED:
            raise exception_for(&error)
        return status == H5FAST_E_CHANGED

    def read_bytes(self, int64_t start, size_t size):
        cdef bytes block = PyBytes_FromStringAndSize(NULL, size)
        cdef char *out = block
        cdef h5fast_error error
        self.enter(NULL)
        with nogil:
            status = h5fast_source_read(self.pointer.source, start, size, out, NULL, &error)
            h5fast_source_leave(self.pointer.source)
        check(status, &error)
        return block

    cdef int reopen(self) except -1:
        cdef int descriptor
        cdef h5fast_error error
        check(h5fast_source_reopen(self.pointer.source, &descriptor, NULL, &error), &error)
        return descriptor

    def export(self):
        cdef const h5fast_source *source = self.pointer.source
        if h5fast_source_is_remote(source):
            return self.read_bytes(0, source.size)
        self.enter(NULL)
        try:
            if source.memory != NULL:
                return (<const char *>source.memory)[:source.size]
            return self.reopen(), h5fast_source_base(source), source.size
        finally:
            h5fast_source_leave(self.pointer.source)

    cdef Node lookup(self, Node group, path, bint suggest):
        cdef h5fast_object *start = NULL if group is None else group.pointer
        # A relative path means the same only from the same node, since nodes carry their names.
        key = path if start == NULL or start.name[1] == 0 else (group, path)
        node = self.recent.get(key)
        if node is not None and not self.pointer.closed:
            return <Node>node

        cdef bytes encoded = encode_name(path)
        cdef const char *text = encoded
        cdef h5fast_object *found = NULL
        cdef h5fast_error error
        if has_null(encoded):
            raise _errors.NotFoundError(
                _errors.printable(f"{self.name}: {path!r}: no name holds a null character"))
        with nogil:
            status = h5fast_object_find_comparing(self.pointer, start, text, 0, &found, &error)
        if status == H5FAST_E_NOT_FOUND and suggest:
            raise not_found(
                text_of(error.message), self, group, partial(_explain_missing_path, encoded))
        check(status, &error)
        if found.file != self.pointer:
            return adopt_node(found, None)
        node = adopt_node(found, self.image)
        remember(self, key, node)
        return <Node>node

    cpdef FileHandle holder(self, Node node):
        if node.pointer.file == self.pointer:
            return self
        cdef FileHandle other = FileHandle.__new__(FileHandle, self.options)
        other.pointer = h5fast_retain(node.pointer.file)
        return other

    def find(self, Node group, path, bint suggest=True):
        node = self.lookup(group, path, suggest)
        return self.holder(node), node

    def at(self, uint64_t address, name):
        cdef bytes encoded = encode_name(name)
        cdef const char *text = encoded
        cdef h5fast_object *found = NULL
        cdef h5fast_error error
        with nogil:
            status = h5fast_object_at(self.pointer, address, text, &found, &error)
        check(status, &error)
        return adopt_node(found, self.image)

    def links(self, Node group not None, bint as_created=False):
        return list_links(group, as_created, just_names=False)

    def follow(self, Node group not None, Link link not None):
        cdef bytes name = encode_name(link.name), target = encode_name(link.path or "")
        cdef h5fast_link copy
        copy.kind, copy.name, copy.address = link.kind_number, name, link.address
        copy.target_path, copy.target_file = target, ""
        cdef h5fast_object *found = NULL
        cdef h5fast_error error
        with nogil:
            status = h5fast_group_follow(group.pointer, &copy, False, &found, &error)
        if status == H5FAST_E_NOT_FOUND or status == H5FAST_E_EXTERNAL:
            if copy.kind != H5FAST_LINK_HARD:
                return None
        check(status, &error)
        return adopt_node(found, self.image)

    cdef Pages map_source(self, int protection, int flags):
        cdef const h5fast_source *source = self.pointer.source
        cdef size_t size = h5fast_source_base(source) + source.size
        cdef Pages pages = Pages.__new__(Pages)
        cdef int descriptor = self.reopen()
        cdef void *start = mman.mmap(NULL, size, protection, flags, descriptor, 0)
        cdef int cause = errno
        os.close(descriptor)
        if start == mman.MAP_FAILED:
            raise OSError(cause, f"cannot map it: {os.strerror(cause)}", self.name)
        pages.start, pages.size = <char *>start, size
        return pages

    def view(self, Node node not None, cnp.dtype dtype not None, Pages private=None):
        cdef h5fast_object *dataset = node.pointer
        cdef h5fast_source *source = self.pointer.source
        cdef h5fast_error error
        check(h5fast_dataset_check_sound(dataset, &error), &error)
        if (dataset.file != self.pointer or dataset.storage != H5FAST_STORAGE_CONTIGUOUS
                or dataset.type.dtype == H5FAST_OTHER or dataset.rank < 0
                or <size_t>dtype.itemsize != dataset.type.size):
            raise ValueError(f"{node.where}: it is not one raw run of {dtype} in this file")
        if private is not None:
            return array_on(private.start + h5fast_source_base(source) + dataset.offset, dtype,
                            dataset.rank, <cnp.npy_intp *>dataset.shape, NULL, True, private)
        self.verify()

        cdef SourceBytes held = SourceBytes.__new__(SourceBytes)
        self.enter(dataset.name)
        held.file = h5fast_retain(self.pointer)
        cdef const uint8_t *start = source.memory
        cdef object owner = held
        if start == NULL:
            # A mapping of its own holds no descriptor.
            with cython.critical_section(self):
                owner = self.mapping or self.map_source(mman.PROT_READ, mman.MAP_SHARED)
                self.mapping = owner
            start = <uint8_t *>(<Pages>owner).start + h5fast_source_base(source)
        held.image = self.image
        return array_on(<void *>(start + dataset.offset), dtype, dataset.rank,
                        <cnp.npy_intp *>dataset.shape, NULL, False, owner)

    def map_private(self):
        self.verify()
        self.enter(NULL)
        try:
            # Few pages will be written, so a file may be larger than the memory that is free.
            return self.map_source(
                mman.PROT_READ | mman.PROT_WRITE, mman.MAP_PRIVATE | mman.MAP_NORESERVE)
        finally:
            h5fast_source_leave(self.pointer.source)

    def offset_of(self, Node node not None):
        return h5fast_source_position(self.pointer.source, node.pointer.offset)


# The nodes that paths have lately led to, so that f[name] in a loop parses nothing. Each file has a
# dict of them, and one limit holds for all files together.
cdef enum:
    MOST_RECENT_NAMES = 32768  # a node takes about 1 KiB
    FEW_RECENT_NAMES = 64

cdef dict recent_by_file = {}  # the dicts that are in use, by the address of their FileHandle
cdef Py_ssize_t names_added = 0  # since they were all emptied


cdef int remember(FileHandle file, key, Node node) except -1:
    global names_added
    cdef dict recent = file.recent
    if key in recent:
        recent[key] = node
        return 0
    with cython.critical_section(recent_by_file):
        names_added += 1
        if names_added > MOST_RECENT_NAMES:
            names_added = 1
            while recent_by_file:  # freeing a node may let other threads run
                (<dict>recent_by_file.popitem()[1]).clear()
        if not recent:
            recent_by_file[<size_t><void *>file] = recent
    PyUnstable_EnableTryIncRef(key)  # or other threads would lock the dict to compare with it
    # Among many names most are used once, and keeping those nodes would slow a pass over them. So
    # a node is then kept only when it is asked for again.
    recent[key] = node if len(recent) < FEW_RECENT_NAMES else None
    return 0


# Errors for missing names. Programs catch these in loops, so the search for close names waits
# until the message is shown.
cdef enum:
    MOST_NAMES_COMPARED = 4000


def not_found(message, FileHandle file not None, Node node, explain):
    error = _errors.NotFoundError(message)
    error._explain = partial(_explain_miss, file, node, explain)
    return error


def _explain_miss(FileHandle file, Node node, explain):
    try:
        if not file.closed:
            return explain(file, node)
        # A traceback is printed after `with` has closed the file.
        if file.path is not None and file.version.is_at(file.path):
            file = FileHandle.open_path(file.path, file.options)
            return explain(file, node and file.at(node.address, node.name))
    except (_errors.Error, OSError, MemoryError):
        pass  # the short message is still true
    return None


def _explain_missing_path(bytes path, FileHandle file, Node group):
    cdef const char *text = path
    cdef h5fast_object *start = NULL if group is None else group.pointer
    cdef h5fast_object *found = NULL
    cdef h5fast_error error
    with nogil:
        status = h5fast_object_find_comparing(
            file.pointer, start, text, MOST_NAMES_COMPARED, &found, &error)
        h5fast_object_release(found)
    return text_of(error.message) if status == H5FAST_E_NOT_FOUND else None


@cython.final
cdef class FileVersion:
    cdef h5fast_watch *watch

    def __init__(self, bytes state not None):
        if len(state) != sizeof(h5fast_watch):
            raise ValueError("another release of h5fast pickled this; open the file again")
        self.watch = h5fast_watch_import(<const char *>state)
        if self.watch == NULL:
            raise MemoryError

    def __dealloc__(self):
        h5fast_watch_release(self.watch)

    def __reduce__(self):
        return FileVersion, ((<const char *>self.watch)[:sizeof(h5fast_watch)],)

    @property
    def token(self):
        cdef const h5fast_stamp *stamp = &self.watch.stamp
        return stamp.inode, stamp.size, stamp.modified_ns, stamp.status_changed_ns

    def is_at(self, path):
        cdef bytes encoded = os.fsencode(path)
        cdef const char *text = encoded
        with nogil:
            is_there = h5fast_watch_is_at(self.watch, text, False)
        return is_there


def virtual_sources(Node node not None):
    cdef h5fast_virtual_source *source = NULL
    cdef h5fast_object *found = NULL
    cdef c_bool exists
    cdef h5fast_error error
    if node.pointer.virtual != NULL:
        source = node.pointer.virtual.sources
    while source != NULL:
        with nogil:
            status = h5fast_virtual_source_open(node.pointer, source, &found, &exists, &error)
        if status == H5FAST_E_CANCELLED:
            check(status, &error)
        yield None if status else adopt_node(found, None)
        source = source.next
