# Objects in a file.

cdef tuple KINDS = (None, "group", "dataset", "datatype")
cdef tuple STORAGES = ("contiguous", "chunked", "unwritten", "compact", "virtual", "external")


@cython.final
cdef class Image:
    """A Python buffer that a file is read from. Its nodes share it, so that it outlives them."""

    cdef void release(self) noexcept:
        if self.held:
            self.held = False
            PyBuffer_Release(&self.view)

    def __dealloc__(self):
        self.release()


@cython.final
@cython.no_gc
cdef class Node:
    def __init__(self):
        raise TypeError("nodes come from a FileHandle")

    def __dealloc__(self):
        # Giving up the GIL can cost a whole switch interval, so only do it in order to wait.
        if self.pointer == NULL or not core.h5fast_object_release_may_wait(self.pointer):
            core.h5fast_object_release(self.pointer)
        else:
            with nogil:
                core.h5fast_object_release(self.pointer)

    cdef int64_t bytes_as(self, dtype) except -1:
        if self.pointer.rank < 0:
            raise _errors.ShapeError(f"{self.where}: it has no shape and no data")
        return bytes_in(<cnp.dtype?>dtype, self.pointer.rank, <cnp.npy_intp *>self.pointer.shape)

    @property
    def is_remote(self):
        return core.h5fast_source_is_remote(self.pointer.file.source)

    def is_cold(self):
        cdef h5fast_object *dataset = self.pointer
        cdef bint cold = False
        if dataset.storage != core.H5FAST_STORAGE_CONTIGUOUS or dataset.slow_reason:
            return False
        with nogil:
            if not dataset.damage and core.h5fast_source_enter(dataset.file.source):
                cold = core.h5fast_source_is_cold(dataset.file.source, dataset.offset + (
                    core.h5fast_size_of_shape(dataset.rank, dataset.shape, dataset.type.size) // 2))
                core.h5fast_source_leave(dataset.file.source)
        return cold

    def storage_size(self):
        cdef int64_t size
        cdef h5fast_error error
        with nogil:
            status = core.h5fast_dataset_measure(self.pointer, &size, &error)
        check(status, &error)
        return size

    @property
    def kind(self):
        return KINDS[self.pointer.kind]

    @property
    def name(self):
        return text_of(self.pointer.name)

    @property
    def address(self):
        return self.pointer.address

    @property
    def where(self):
        return where_is(self.pointer)

    @property
    def rank(self):
        return self.pointer.rank

    @property
    def shape(self):
        return shape_of(self.pointer.rank, self.pointer.shape)

    @property
    def max_shape(self):
        return shape_of(self.pointer.rank, self.pointer.max_shape)

    @property
    def type(self):
        if self.pointer.type_error != NULL:
            raise exception_for(self.pointer.type_error)
        return type_of(&self.pointer.type)

    @property
    def member_crc(self):
        cdef const core.h5fast_source *source = self.pointer.file.source
        return core.h5fast_crc_expected(source) if source.crc else None

    @property
    def item_size(self):
        return shown_size(&self.pointer.type)

    @property
    def swapped(self):
        return self.pointer.type.swapped

    @property
    def widened(self):
        return self.pointer.type.widened

    @property
    def type_class(self):
        return TYPE_CLASSES[self.pointer.type.type_class]

    @property
    def storage(self):
        return STORAGES[self.pointer.storage]

    @property
    def chunks(self):
        chunk_shape = self.pointer.chunk_shape
        return None if chunk_shape == NULL else shape_of(self.pointer.rank, chunk_shape)

    @property
    def offset(self):
        return self.pointer.offset

    @property
    def raw_files(self):
        files = self.pointer.raw_files
        return [
            (os.fsdecode(file.name), file.offset, file.size)
            for file in files[:self.pointer.raw_file_count]
        ]

    @property
    def pipeline(self):
        return [
            (step.id, tuple([value for value in step.values[:step.value_count]]),
             text_of(step.name) or registered_name(step.id))
            for step in self.pointer.pipeline.filters[:self.pointer.pipeline.count]
        ]

    @property
    def filters(self):
        return tuple([
            text_of(core.h5fast_filter_name(step.id)) or f"filter {step.id}"
            for step in self.pointer.pipeline.filters[:self.pointer.pipeline.count]
        ])

    @property
    def declined(self):
        return text_of(self.pointer.declined)

    @property
    def slow_reason(self):
        return text_of(self.pointer.slow_reason)

    @property
    def stored_dtype(self):
        return plain_dtype(&self.pointer.type) if self.pointer.kind == core.H5FAST_DATASET else None

    @property
    def number_dtype(self):
        cdef const core.h5fast_type *stored = &self.pointer.type
        if stored.dtype == core.H5FAST_BF16:
            return bfloat16()
        if stored.dtype == core.H5FAST_OTHER:
            return None
        if stored.type_class == core.H5FAST_CLASS_OPAQUE:
            return OPAQUE_PAIR
        if stored.type_class == core.H5FAST_CLASS_BOOL:
            return NATIVE_DTYPES[core.H5FAST_BOOL]
        return (SWAPPED_DTYPES if stored.swapped else NATIVE_DTYPES)[stored.dtype]


cdef str registered_name(uint32_t filter_id):
    """libhdf5's name for a filter. The newer formats store none for its own."""
    name = text_of(core.h5fast_filter_name(filter_id)) or ""
    return "deflate" if name == "gzip" else name


cdef Node adopt_node(h5fast_object *pointer, Image image):
    cdef Node node = Node.__new__(Node)
    node.pointer = pointer
    node.image = image
    return node


@cython.final
@cython.internal
cdef class Arena:
    """Memory for the core's answers, freed with this object."""

    cdef core.h5fast_arena memory

    def __dealloc__(self):
        core.h5fast_arena_free(&self.memory)


cdef Arena arena_for(Node node):
    cdef Arena arena = Arena.__new__(Arena)
    arena.memory.limit = node.pointer.file.options.max_bytes
    return arena
