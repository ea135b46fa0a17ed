"""The loader's copying: a request for each sample with no Python, and sparse rows in slots."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint16_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from ._core cimport *
from ._arrays cimport number_type_of
from ._nodes cimport Node
from ._plan cimport request_for, run_requests, zeroed

cnp.import_array()


@cython.final
cdef class InMemory:
    cdef h5fast_object *dataset
    cdef cnp.ndarray array

    def __cinit__(self, cnp.ndarray array not None, Node named not None):
        cdef h5fast_object like
        memset(&like, 0, sizeof(like))
        like.file, like.name = named.pointer.file, named.pointer.name
        like.rank, like.shape = array.ndim, <int64_t *>cnp.PyArray_DIMS(array)
        like.type.dtype, like.type.memory_size = number_type_of(array.descr), array.itemsize
        if not (cnp.PyArray_ISCARRAY_RO(array) and 0 < array.ndim <= H5FAST_MAX_NDIM):
            raise ValueError(f"{named.where}: its rows must be a native, C-ordered array")
        self.array = array
        self.dataset = h5fast_dataset_in_memory(&like, array.data, array.shape[0])
        if self.dataset == NULL:
            raise MemoryError

    def __dealloc__(self):
        h5fast_object_release(self.dataset)


cdef h5fast_object *dataset_of(source) except NULL:
    if type(source) is InMemory:
        return (<InMemory>source).dataset
    return (<Node?>source).pointer


cdef const double *factors_in(const double[::1] vector, int64_t length) except? NULL:
    if vector is None:
        return NULL
    if vector.shape[0] != length:
        raise ValueError(f"a scale or bias must have {length} numbers")
    return &vector[0]


cdef object set_scaling(h5fast_conversion *conversion, tuple scaling, cnp.ndarray out):
    scale, bias, axis = scaling
    conversion.has_scale, conversion.has_bias = scale is not None, bias is not None
    if isinstance(scale, float):
        conversion.scale, scale = scale, None
    if isinstance(bias, float):
        conversion.bias, bias = bias, None
    if not axis:
        return None
    cdef int along = out.ndim + axis
    cdef bytearray memory = bytearray(sizeof(h5fast_axis_scaling))
    h5fast_axis_scaling_init(
        <h5fast_axis_scaling *><char *>memory, factors_in(scale, out.shape[along]),
        factors_in(bias, out.shape[along]), out.data, out.ndim,
        <const int64_t *>cnp.PyArray_DIMS(out), <const int64_t *>out.strides, along)
    conversion.axis_scaling = <h5fast_axis_scaling *><char *>memory
    return memory, scaling


@cython.final
cdef class Boxes:
    cdef bytearray requests, axes  # of h5fast_request, and of all their h5fast_axis
    cdef list held  # what the requests point into

    def __cinit__(self):
        self.requests, self.axes, self.held = bytearray(), bytearray(), []

    def add(self, list sources not None, const int64_t[:] which, const int64_t[:, :] starts,
            const int64_t[:, :] counts, list steps not None, cnp.ndarray out not None,
            const int64_t[:] offsets, strides, bint saturate=False, tuple scaling=(None, None, 0)):
        cdef Py_ssize_t box, axis, count = offsets.shape[0], rank = len(steps)
        if not (count == which.shape[0] == starts.shape[0] == counts.shape[0]
                and rank == starts.shape[1] == counts.shape[1] == len(strides) <= H5FAST_MAX_NDIM
                and cnp.PyArray_ISCARRAY(out)):
            raise ValueError("the boxes do not agree with each other, or with their target")
        cdef h5fast_axis[32] whole  # with `count` as the number of indices
        cdef const int64_t[::1] indices
        for axis, step in enumerate(steps):
            whole[axis] = h5fast_axis(0, 1, 0, NULL, strides[axis])
            if type(step) is int:
                whole[axis].step = step
            elif len(step):
                indices = step
                whole[axis].indices, whole[axis].count = &indices[0], indices.shape[0]
        cdef h5fast_conversion conversion
        memset(&conversion, 0, sizeof(conversion))
        conversion.target, conversion.saturate = number_type_of(out.descr), saturate
        self.held.append((sources, steps, out, set_scaling(&conversion, scaling, out)))

        cdef bytearray requests = bytearray(count * sizeof(h5fast_request))
        cdef bytearray axes = bytearray(count * rank * sizeof(h5fast_axis))
        cdef h5fast_request *request = <h5fast_request *><char *>requests
        cdef h5fast_axis *along = <h5fast_axis *><char *>axes
        cdef int64_t last, size = cnp.PyArray_NBYTES(out)
        cdef bint is_empty, is_sound
        cdef h5fast_object *dataset
        for box in range(count):
            if not 0 <= which[box] < len(sources):
                raise IndexError(f"there is no source {which[box]}")
            dataset = dataset_of(sources[which[box]])
            last, is_empty = offsets[box], False
            is_sound = dataset.rank == rank and last >= 0
            for axis in range(rank):
                along[axis] = whole[axis]
                along[axis].start, along[axis].count = starts[box, axis], counts[box, axis]
                if along[axis].indices:
                    is_sound &= 0 <= starts[box, axis] <= whole[axis].count - counts[box, axis]
                    along[axis].indices += starts[box, axis]
                is_sound &= along[axis].stride >= 0
                is_empty |= counts[box, axis] <= 0
                last += (counts[box, axis] - 1) * along[axis].stride
            if is_empty:
                continue
            if not is_sound or last + out.descr.itemsize > size:
                raise ValueError("a box reaches outside its indices or its target")
            request[0] = request_for(dataset, out.data + offsets[box])
            conversion.source, conversion.from_swapped = dataset.type.dtype, dataset.type.swapped
            request.conversion = conversion
            request += 1
            along += rank
        self.requests += requests[:<char *>request - <char *>requests]
        self.axes += axes[:<char *>along - <char *>axes]

    def run(self, int threads=0, poll=None):
        cdef h5fast_request *requests = <h5fast_request *><char *>self.requests
        cdef h5fast_axis *axes = <h5fast_axis *><char *>self.axes
        cdef size_t i, count = len(self.requests) // sizeof(h5fast_request)
        for i in range(count):
            requests[i].axes = axes
            axes += requests[i].dataset.rank
        if count:
            run_requests(requests, count, threads, 0, poll)


def put_rows(cnp.ndarray target not None, const int64_t[:] slots, cnp.ndarray rows not None):
    cdef Py_ssize_t i, count = slots.shape[0]
    if not count:
        return
    cdef size_t size = cnp.PyArray_NBYTES(rows) // count
    cdef int64_t length = target.shape[0]
    if not (cnp.PyArray_ISCARRAY(target) and cnp.PyArray_ISCARRAY_RO(rows)
            and size * length == <size_t>cnp.PyArray_NBYTES(target) and not target.dtype.hasobject):
        raise ValueError("the rows are not like those of the target")
    with nogil:
        for i in range(count):
            if not 0 <= slots[i] < length:
                raise IndexError("there is no such slot")
            memcpy(target.data + slots[i] * size, rows.data + i * size, size)


cdef struct Page:
    Page *following  # its values come next, and then their columns


cdef struct SparseRow:
    Page *first
    int64_t in_first  # its entries; the other pages are full


cdef inline void place(char *row, const char *columns, size_t column_size, const char *values,
                       size_t size, int64_t count) noexcept nogil:
    cdef int64_t entry, column
    for entry in range(count):
        column = ((<uint16_t *>columns)[entry] if column_size == 2 else
                  (<uint32_t *>columns)[entry] if column_size == 4 else (<int64_t *>columns)[entry])
        memcpy(row + column * size, values + entry * size, size)


@cython.final
cdef class SparseSlots:
    cdef SparseRow *rows
    cdef int64_t length, width, page_entries
    cdef size_t column_size, value_size, page_size
    cdef object new_slab, slabs
    cdef Page *freed
    cdef char *unused  # the rest of the last slab
    cdef size_t unused_size

    def __cinit__(self, int64_t length, int64_t width, size_t column_size, size_t value_size,
                  int64_t page_entries, new_slab):
        self.rows = <SparseRow *>zeroed(length, sizeof(SparseRow))
        self.length, self.width, self.page_entries = length, width, page_entries
        self.column_size, self.value_size = column_size, value_size
        self.page_size = sizeof(Page) + page_entries * (column_size + value_size)
        self.new_slab, self.slabs = new_slab, []

    def __dealloc__(self):
        free(self.rows)

    cdef inline SparseRow *at(self, int64_t slot) except NULL nogil:
        if not 0 <= slot < self.length:
            with gil:
                raise IndexError("there is no such slot")
        return &self.rows[slot]

    cdef Page *new_page(self, Page *following) except NULL:
        cdef Page *page = self.freed
        cdef cnp.ndarray slab
        if page:
            self.freed = page.following
        else:
            while self.unused_size < self.page_size:
                slab = self.new_slab()
                self.slabs.append(slab)
                self.unused, self.unused_size = slab.data, cnp.PyArray_NBYTES(slab)
            page = <Page *>self.unused
            self.unused += self.page_size
            self.unused_size -= self.page_size
        page.following = following
        return page

    cdef int resize(self, SparseRow *row, int64_t count) except -1:
        """The row keeps the pages that it has, and takes or gives back the difference."""
        cdef Page **link = &row.first
        cdef Page *page
        while count > 0:
            if link[0] == NULL:
                link[0] = self.new_page(NULL)
            link = &link[0].following
            row.in_first = min(count, self.page_entries)
            count -= self.page_entries
        while link[0]:
            page, link[0] = link[0], link[0].following
            page.following, self.freed = self.freed, page
        return 0

    def put(self, const int64_t[:] slots, const int64_t[:] offsets, cnp.ndarray columns not None,
            cnp.ndarray values not None):
        cdef size_t column_size = self.column_size, size = self.value_size
        cdef Py_ssize_t i, entry
        cdef char *to
        cdef int64_t at, count, total = min(len(columns), len(values))
        cdef Page *page
        if not (offsets.shape[0] == slots.shape[0] + 1
                and <size_t>columns.itemsize == max(column_size, 4)
                and cnp.PyArray_ISCARRAY_RO(columns)
                and <size_t>values.itemsize == size and cnp.PyArray_ISCARRAY_RO(values)):
            raise ValueError("these are not the rows of these slots")
        with cython.critical_section(self):
            for i in range(slots.shape[0]):
                if not 0 <= offsets[i] <= offsets[i + 1] <= total:
                    raise ValueError("the offsets are not those of these entries")
                self.resize(self.at(slots[i]), offsets[i + 1] - offsets[i])
        with nogil:
            for i in range(slots.shape[0]):
                page, count = self.rows[slots[i]].first, self.rows[slots[i]].in_first
                at = offsets[i]
                while page:
                    memcpy(page + 1, values.data + at * size, count * size)
                    to = <char *>(page + 1) + self.page_entries * size
                    if column_size == 2:
                        for entry in range(count):
                            (<uint16_t *>to)[entry] = (<uint32_t *>columns.data)[at + entry]
                    else:
                        memcpy(to, columns.data + at * column_size, count * column_size)
                    page, at, count = page.following, at + count, self.page_entries

    def clear(self, const int64_t[:] slots):
        cdef Py_ssize_t i
        with cython.critical_section(self):
            for i in range(slots.shape[0]):
                self.resize(self.at(slots[i]), 0)

    def append(self, const int64_t[::1] slots, const int64_t[::1] edges,
               const int64_t[::1] rows, const int64_t[::1] columns, cnp.ndarray values not None):
        cdef size_t column_size = self.column_size, size = self.value_size
        cdef Py_ssize_t i, entry
        cdef SparseRow *row
        cdef char *to
        if not (rows.shape[0] == columns.shape[0] == len(values)
                and <size_t>values.itemsize == size and cnp.PyArray_ISCARRAY_RO(values)):
            raise ValueError("each entry needs a row, a column and a value")
        with cython.critical_section(self):
            for entry in range(rows.shape[0]):
                for i in range(edges[rows[entry]], edges[rows[entry] + 1]):
                    row = self.at(slots[i])
                    if row.first == NULL or row.in_first == self.page_entries:
                        row.first, row.in_first = self.new_page(row.first), 0
                    to = <char *>(row.first + 1)
                    if size == 4:  # a constant makes the copy one move
                        memcpy(to + row.in_first * 4, values.data + entry * 4, 4)
                    else:
                        memcpy(to + row.in_first * size, values.data + entry * size, size)
                    to += self.page_entries * size
                    if column_size == 2:
                        (<uint16_t *>to)[row.in_first] = columns[entry]
                    elif column_size == 4:
                        (<uint32_t *>to)[row.in_first] = columns[entry]
                    else:
                        (<int64_t *>to)[row.in_first] = columns[entry]
                    row.in_first += 1

    def scatter(self, const int64_t[:] slots, cnp.ndarray out not None):
        cdef size_t size = self.value_size, row_size = self.width * size
        cdef Py_ssize_t i
        cdef int64_t count
        cdef Page *page
        cdef char *dense
        cdef char *values
        cdef char *columns
        if not (cnp.PyArray_ISCARRAY(out)
                and <size_t>cnp.PyArray_NBYTES(out) == slots.shape[0] * row_size):
            raise ValueError("the target is not of these rows")
        with nogil:
            for i in range(slots.shape[0]):
                page, count = self.at(slots[i]).first, self.at(slots[i]).in_first
                dense = out.data + i * row_size
                memset(dense, 0, row_size)
                while page:
                    values = <char *>(page + 1)
                    columns = values + self.page_entries * size
                    if self.column_size == 2 and size == 4:  # constants make each copy one move
                        place(dense, columns, 2, values, 4, count)
                    else:
                        place(dense, columns, self.column_size, values, size, count)
                    page, count = page.following, self.page_entries
