# Aligned arrays.

cdef extern from "aligned.h":
    int getpagesize()
    void *allocate_data(size_t size, size_t align, bint zeroed)
    void aligned_free(void *context, void *data, size_t size)
    object make_aligned_handler()
    void give_data_to_array(object array, object handler)
    cnp.ndarray PyArray_NewFromDescr(
        void *cls, cnp.dtype stolen, int ndim, const cnp.npy_intp *shape,
        const cnp.npy_intp *strides, void *data, int flags, void *template)

cdef enum:
    ALIGNMENT = 64
    MOST_DIMENSIONS = 64
    SMALLEST_POOLED_BYTES = 65536

cdef object ALIGNED_HANDLER = make_aligned_handler()


cdef cnp.ndarray array_on(void *data, cnp.dtype dtype, int ndim, const cnp.npy_intp *shape,
                          const cnp.npy_intp *strides, bint writable, owner):
    Py_INCREF(dtype)
    array = PyArray_NewFromDescr(<void *>cnp.ndarray, dtype, ndim, shape, strides, data,
                                 cnp.NPY_ARRAY_WRITEABLE if writable else 0, NULL)
    if owner is not None:
        cnp.set_array_base(array, owner)
    return array


cdef inline int64_t bytes_in(cnp.dtype dtype, int ndim, const cnp.npy_intp *shape) noexcept:
    return core.h5fast_size_of_shape(ndim, <const int64_t *>shape, dtype.itemsize)


cdef cnp.ndarray new_array(cnp.dtype dtype, int ndim, const cnp.npy_intp *shape, size_t align,
                           bint zeroed=False):
    cdef int64_t size = bytes_in(dtype, ndim, shape)
    cdef void *data = allocate_data(size, align, zeroed) if size < INT64_MAX else NULL
    if data == NULL:
        raise MemoryError(f"cannot allocate {size} bytes for an array")
    try:
        array = array_on(data, dtype, ndim, shape, NULL, True, None)
    except BaseException:
        aligned_free(NULL, data, 0)
        raise
    give_data_to_array(array, ALIGNED_HANDLER)
    return array


cdef int unpack_shape(shape, cnp.npy_intp *lengths) except -1:
    cdef int ndim = 0
    for length in shape:
        if ndim == MOST_DIMENSIONS:
            raise ValueError(f"an array cannot have {len(shape)} axes")
        lengths[ndim] = length
        if lengths[ndim] < 0:
            raise ValueError(f"the shape {tuple(shape)} has a negative length")
        ndim += 1
    return ndim


cdef bint has_gaps(cnp.dtype dtype) except -1:
    """Whether some bytes of an item belong to no field, so that a read may not write them."""
    if dtype.type_num != cnp.NPY_VOID:
        return False
    if not cnp.PyDataType_HASFIELDS(dtype):
        return cnp.PyDataType_HASSUBARRAY(dtype) and has_gaps((<object>dtype).base)
    cdef Py_ssize_t covered = 0
    cdef cnp.dtype field
    for name in (<object>dtype).names:
        field = dtype[name]
        if has_gaps(field):
            return True
        covered += field.itemsize
    return covered != dtype.itemsize


def allocate(shape, cnp.dtype dtype not None, size_t align=ALIGNMENT):
    cdef cnp.npy_intp lengths[MOST_DIMENSIONS]
    if dtype.hasobject or dtype.subdtype is not None or dtype.itemsize == 0:
        return (np.zeros if has_gaps(dtype) else np.empty)(shape, dtype)
    return new_array(dtype, unpack_shape(shape, lengths), lengths, align, has_gaps(dtype))


@cython.final
@cython.internal
cdef class Pages:
    """Mapped memory, unmapped when the last array on it goes."""

    cdef char *start
    cdef size_t size

    def __dealloc__(self):
        if self.size:
            munmap(self.start, self.size)

    cdef Pages split_off(self, size_t size):
        cdef Pages first = Pages.__new__(Pages)
        first.start, first.size = self.start, size
        self.start += size
        self.size -= size
        return first


cdef inline size_t round_up(size_t size, size_t unit) noexcept:
    return (size + unit - 1) // unit * unit


cdef Pages map_huge_pages(size_t size):
    cdef size_t huge = core.H5FAST_HUGE_PAGE_BYTES
    cdef Pages pages = Pages.__new__(Pages)
    cdef void *start = mmap(
        NULL, size + huge, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0)
    if start == MAP_FAILED:
        raise MemoryError(f"cannot allocate {size} bytes for arrays")
    pages.start, pages.size = <char *>start, size + huge
    pages.split_off(round_up(<size_t>start, huge) - <size_t>start)
    core.h5fast_ask_for_huge_pages(pages.start, size)
    return pages.split_off(size)


def allocate_whole(list nodes not None, list dtypes not None):
    # Page faults are most of a model's load, and few tensors fill huge pages by themselves. So
    # the larger ones lie side by side in one mapping, where each still frees its own pages.
    cdef size_t page = getpagesize(), pooled = 0
    cdef int64_t size, total = 0
    cdef Node node
    cdef Pages pool = None, pages
    for node, dtype in zip(nodes, dtypes):
        size = node.bytes_as(dtype)
        total = core.h5fast_size_add(total, size)
        require_room(node.pointer, total)
        if size >= SMALLEST_POOLED_BYTES:
            pooled += round_up(size, page)
    if pooled >= 2 * core.H5FAST_HUGE_PAGE_BYTES:
        pool = map_huge_pages(pooled)

    cdef list arrays = []
    cdef const cnp.npy_intp *shape
    for node, dtype in zip(nodes, dtypes):
        size = node.bytes_as(dtype)
        shape = <const cnp.npy_intp *>node.pointer.shape
        if pool is None or size < SMALLEST_POOLED_BYTES:
            arrays.append(new_array(dtype, node.pointer.rank, shape, ALIGNMENT))
        else:
            pages = pool.split_off(round_up(size, page))
            arrays.append(array_on(pages.start, dtype, node.pointer.rank, shape, NULL, True, pages))
    return arrays


cdef inline int require_room(const h5fast_object *dataset, int64_t needed) except -1:
    cdef h5fast_error error
    return check(core.h5fast_check_limit(dataset, needed, &error), &error)


def check_limit(Node node not None, needed_bytes):
    require_room(node.pointer, min(needed_bytes, INT64_MAX))
