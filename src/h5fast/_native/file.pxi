# Open files.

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
                core.h5fast_source_leave(self.file.source)
                core.h5fast_file_release(self.file)


cdef core.h5fast_open_options open_options(dict settings) except *:
    cdef core.h5fast_open_options options
    options.size = sizeof(options)
    options.threads = settings["threads"] or 0
    options.mmap = settings["mmap"]
    options.external = <core.h5fast_external><int>EXTERNAL_SETTINGS.index(settings["external"])
    options.accelerate = 0 if settings["accelerate"] else core.H5FAST_OFF
    options.locking = 0 if settings["locking"] else core.H5FAST_OFF
    options.max_bytes = settings["max_bytes"] or 0
    cache_bytes = settings["rdcc_nbytes"]
    options.rdcc_nbytes = core.H5FAST_OFF if cache_bytes == 0 else cache_bytes or 0
    options.detect_changes = 0 if settings["detect_changes"] else core.H5FAST_OFF
    options.io_uring = 0
    options.trusted = 0 if settings["trusted"] else core.H5FAST_OFF
    return options


@cython.final
cdef class FileHandle:
    cdef h5fast_file *pointer
    cdef Image image
    cdef dict recent
    cdef object mapping
    cdef readonly dict options

    def __cinit__(self):
        self.recent = {}

    def __init__(self):
        raise TypeError("use FileHandle.open_path, open_descriptor, open_image or open_remote")

    def __dealloc__(self):
        recent_by_file.pop(<size_t><void *>self, None)
        with nogil:
            core.h5fast_file_release(self.pointer)

    @staticmethod
    def open_path(path, dict settings not None):
        cdef core.h5fast_open_options options = open_options(settings)
        cdef bytes encoded = os.fsencode(path)
        cdef const char *text = encoded
        cdef h5fast_error error
        cdef int cause
        if has_null(encoded):
            raise ValueError(f"the path {path!r} holds a null character")
        cdef FileHandle handle = FileHandle.__new__(FileHandle)
        with nogil:
            status = core.h5fast_file_open_path(text, &options, &handle.pointer, &error)
            cause = errno
        if status == core.H5FAST_E_IO:
            raise OSError(cause, os.strerror(cause), path)
        return handle.opened(status, &error, settings)

    @staticmethod
    def open_descriptor(int descriptor, int64_t base, int64_t size, name, dict settings not None):
        cdef core.h5fast_open_options options = open_options(settings)
        cdef bytes encoded = os.fsencode(name)
        cdef const char *text = encoded
        cdef h5fast_error error
        cdef FileHandle handle = FileHandle.__new__(FileHandle)
        with nogil:
            status = core.h5fast_file_open_descriptor(
                descriptor, base, size, text, &options, &handle.pointer, &error)
        return handle.opened(status, &error, settings)

    @staticmethod
    def open_image(buffer, name, dict settings not None):
        cdef core.h5fast_open_options options = open_options(settings)
        cdef bytes encoded = os.fsencode(name)
        cdef const char *text = encoded
        cdef h5fast_error error
        cdef Image image = Image.__new__(Image)
        PyObject_GetBuffer(buffer, &image.view, PyBUF_SIMPLE)
        image.held = True
        cdef FileHandle handle = FileHandle.__new__(FileHandle)
        handle.image = image
        with nogil:
            status = core.h5fast_file_open_memory(
                image.view.buf, image.view.len, text, &options, &handle.pointer, &error)
        if status:
            image.release()
        return handle.opened(status, &error, settings)

    @staticmethod
    def open_remote(transport, dict settings not None):
        cdef core.h5fast_open_options options = open_options(settings)
        cdef h5fast_error error
        cdef FileHandle handle = FileHandle.__new__(FileHandle)
        cdef core.h5fast_remote *remote = remote_of(transport)
        with nogil:
            status = core.h5fast_file_open_remote(remote, &options, &handle.pointer, &error)
            core.h5fast_remote_release(remote)
        return handle.opened(status, &error, settings)

    cdef FileHandle opened(self, h5fast_status status, const h5fast_error *error, dict settings):
        check(status, error)
        self.options = settings
        return self

    def read_into_memory(self):
        cdef h5fast_error error
        if self.pointer.source.size > self.pointer.options.max_bytes:
            return
        with nogil:
            status = core.h5fast_source_load(
                self.pointer.source, poll_python, <PyObject *>None, &error)
        if status:
            check_pending_exception()
            raise exception_for(&error)

    def give_way(self):
        core.h5fast_file_give_way(self.pointer)

    @property
    def in_memory(self):
        cdef const core.h5fast_source *source = self.pointer.source
        return source.memory != NULL and core.h5fast_source_descriptor(source) < 0

    @property
    def transport(self):
        cdef const core.h5fast_remote *remote = self.pointer.source.remote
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
        cdef const core.h5fast_stamp *stamp = &self.pointer.source.stamp
        return stamp.device, stamp.inode, stamp.size, stamp.modified_ns

    @property
    def version(self):
        if self.pointer.source.watch == NULL:
            raise TypeError(f"{self.name}: it is not a local file")
        cdef FileVersion version = FileVersion.__new__(FileVersion)
        version.watch = core.h5fast_watch_retain(self.pointer.source.watch)
        return version

    @property
    def identity(self):
        if self.pointer.source.stamp.size == 0:  # an image, which has no stamp
            return (self.pointer.source.serial,)
        return (*self.stamp, core.h5fast_source_base(self.pointer.source))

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
        self.mapping = None
        with nogil:
            idle = core.h5fast_file_close(self.pointer)
        if idle and self.image is not None:
            self.image.release()
        # A linked file's transport is its root's, which may use it again.
        if idle and self.pointer.source.remote != NULL and self.pointer.source.remote.path == NULL:
            self.transport.close()

    cdef int enter(self, const char *name) except -1:
        cdef h5fast_error error
        if self.pointer.closed or not core.h5fast_source_enter(self.pointer.source):
            core.h5fast_file_fail_closed(self.pointer, name, &error)
            raise exception_for(&error)
        return 0

    def verify(self):
        cdef h5fast_error error
        with nogil:
            status = core.h5fast_file_verify(self.pointer, NULL, &error)
        check(status, &error)

    def was_rewritten(self):
        cdef h5fast_error error
        self.enter(NULL)
        with nogil:
            status = core.h5fast_source_compare(self.pointer.source, NULL, &error)
            core.h5fast_source_leave(self.pointer.source)
        if status and status != core.H5FAST_E_CHANGED:
            raise exception_for(&error)
        return status == core.H5FAST_E_CHANGED

    def read_bytes(self, int64_t start, size_t size):
        cdef bytes block = PyBytes_FromStringAndSize(NULL, size)
        cdef char *out = block
        cdef h5fast_error error
        self.enter(NULL)
        with nogil:
            status = core.h5fast_source_read(self.pointer.source, start, size, out, NULL, &error)
            core.h5fast_source_leave(self.pointer.source)
        check(status, &error)
        return block

    cdef int reopen(self) except -1:
        cdef int descriptor
        cdef h5fast_error error
        check(core.h5fast_source_reopen(self.pointer.source, &descriptor, NULL, &error), &error)
        return descriptor

    def export(self):
        cdef const core.h5fast_source *source = self.pointer.source
        if core.h5fast_source_is_remote(source):
            return self.read_bytes(0, source.size)
        self.enter(NULL)
        try:
            if source.memory != NULL:
                return (<const char *>source.memory)[:source.size]
            return self.reopen(), core.h5fast_source_base(source), source.size
        finally:
            core.h5fast_source_leave(self.pointer.source)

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
            status = core.h5fast_object_find_comparing(self.pointer, start, text, 0, &found, &error)
        if status == core.H5FAST_E_NOT_FOUND and suggest:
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
        cdef FileHandle other = FileHandle.__new__(FileHandle)
        other.pointer = node.pointer.file
        core.h5fast_file_retain(other.pointer)
        other.options = self.options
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
            status = core.h5fast_object_at(self.pointer, address, text, &found, &error)
        check(status, &error)
        return adopt_node(found, self.image)

    def links(self, Node group not None, bint as_created=False):
        links = list_links(group, as_created)
        return [Link().copy_of(&link) for link in links.listing.links[:links.listing.count]]

    def follow(self, Node group not None, Link link not None):
        cdef bytes name = encode_name(link.name), target = encode_name(link.path or "")
        cdef core.h5fast_link copy
        copy.kind, copy.name, copy.address = link.kind_number, name, link.address
        copy.target_path, copy.target_file = target, ""
        cdef h5fast_object *found = NULL
        cdef h5fast_error error
        with nogil:
            status = core.h5fast_group_follow(group.pointer, &copy, False, &found, &error)
        if status == core.H5FAST_E_NOT_FOUND or status == core.H5FAST_E_EXTERNAL:
            if copy.kind != core.H5FAST_LINK_HARD:
                return None
        check(status, &error)
        return adopt_node(found, self.image)

    cdef Pages map_source(self, int protection, int flags):
        cdef const core.h5fast_source *source = self.pointer.source
        cdef size_t size = core.h5fast_source_base(source) + source.size
        cdef Pages pages = Pages.__new__(Pages)
        cdef int descriptor = self.reopen()
        cdef void *start = mmap(NULL, size, protection, flags, descriptor, 0)
        cdef int cause = errno
        os.close(descriptor)
        if start == MAP_FAILED:
            raise OSError(cause, f"cannot map it: {os.strerror(cause)}", self.name)
        pages.start, pages.size = <char *>start, size
        return pages

    def view(self, Node node not None, cnp.dtype dtype not None, Pages private=None):
        cdef h5fast_object *dataset = node.pointer
        cdef core.h5fast_source *source = self.pointer.source
        cdef h5fast_error error
        check(core.h5fast_dataset_check_sound(dataset, &error), &error)
        if (dataset.file != self.pointer or dataset.storage != core.H5FAST_STORAGE_CONTIGUOUS
                or dataset.type.dtype == core.H5FAST_OTHER or dataset.rank < 0
                or <size_t>dtype.itemsize != dataset.type.size):
            raise ValueError(f"{node.where}: it is not one raw run of {dtype} in this file")
        if private is not None:
            return array_on(private.start + core.h5fast_source_base(source) + dataset.offset, dtype,
                            dataset.rank, <cnp.npy_intp *>dataset.shape, NULL, True, private)
        self.verify()

        cdef SourceBytes held = SourceBytes.__new__(SourceBytes)
        self.enter(dataset.name)
        held.file = self.pointer
        core.h5fast_file_retain(held.file)
        cdef const uint8_t *start = source.memory
        cdef object owner = held
        if start == NULL:
            # A mapping of its own holds no descriptor.
            owner = self.mapping = self.mapping or self.map_source(PROT_READ, MAP_SHARED)
            start = <uint8_t *>(<Pages>owner).start + core.h5fast_source_base(source)
        held.image = self.image
        return array_on(<void *>(start + dataset.offset), dtype, dataset.rank,
                        <cnp.npy_intp *>dataset.shape, NULL, False, owner)

    def map_private(self):
        self.verify()
        self.enter(NULL)
        try:
            # Few pages will be written, so a file may be larger than the memory that is free.
            return self.map_source(PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE)
        finally:
            core.h5fast_source_leave(self.pointer.source)

    def offset_of(self, Node node not None):
        return core.h5fast_source_position(self.pointer.source, node.pointer.offset)
