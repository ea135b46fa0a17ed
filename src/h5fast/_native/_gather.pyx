"""The loader's copying: a request for each sample with no Python, and sparse rows in slots."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from ._core cimport *
from ._arrays cimport number_type_of
from ._nodes cimport Node
from ._plan cimport request_for, run_requests, zeroed

import numpy as np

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
    if vector is not None and vector.shape[0] != length:
        raise ValueError(f"a scale or bias must have {length} numbers")
    return NULL if vector is None else &vector[0]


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


cdef struct SparseRow:
    char *entries  # its columns, and then its values
    int64_t count


@cython.final
cdef class SparseSlots:
    cdef SparseRow *rows
    cdef int64_t length
    cdef cnp.dtype column_type, value_type

    def __cinit__(self, int64_t length, cnp.dtype column_type, cnp.dtype value_type):
        self.rows = <SparseRow *>zeroed(length, sizeof(SparseRow))
        self.length, self.column_type, self.value_type = length, column_type, value_type

    def __dealloc__(self):
        cdef int64_t slot
        for slot in range(self.length):
            free(self.rows[slot].entries)
        free(self.rows)

    cdef inline SparseRow *at(self, int64_t slot) except NULL nogil:
        if not 0 <= slot < self.length:
            with gil:
                raise IndexError("there is no such slot")
        return &self.rows[slot]

    def put(self, const int64_t[:] slots, const int64_t[:] offsets, cnp.ndarray columns not None,
            cnp.ndarray values not None):
        cdef size_t column_size = self.column_type.itemsize, value_size = self.value_type.itemsize
        cdef Py_ssize_t i
        cdef int64_t count, total = min(len(columns), len(values))
        cdef SparseRow *row
        if not (offsets.shape[0] == slots.shape[0] + 1
                and columns.dtype == self.column_type and cnp.PyArray_ISCARRAY_RO(columns)
                and values.dtype == self.value_type and cnp.PyArray_ISCARRAY_RO(values)):
            raise ValueError("these are not the rows of these slots")
        with nogil:
            for i in range(slots.shape[0]):
                if not 0 <= offsets[i] <= offsets[i + 1] <= total:
                    raise ValueError("the offsets are not those of these entries")
                row, count = self.at(slots[i]), offsets[i + 1] - offsets[i]
                free(row.entries)
                row[0] = SparseRow(<char *>malloc(count * (column_size + value_size) + 1), 0)
                if row.entries == NULL:
                    raise MemoryError
                memcpy(row.entries, columns.data + offsets[i] * column_size, count * column_size)
                memcpy(row.entries + count * column_size, values.data + offsets[i] * value_size,
                       count * value_size)
                row.count = count

    def take(self, const int64_t[:] slots):
        cdef size_t column_size = self.column_type.itemsize, value_size = self.value_type.itemsize
        cdef Py_ssize_t i
        cdef SparseRow *row
        new_offsets = np.zeros(slots.shape[0] + 1, np.int64)
        cdef int64_t[::1] offsets = new_offsets
        for i in range(slots.shape[0]):
            offsets[i + 1] = offsets[i] + self.at(slots[i]).count
        cdef cnp.ndarray columns = np.empty(offsets[slots.shape[0]], self.column_type)
        cdef cnp.ndarray values = np.empty(offsets[slots.shape[0]], self.value_type)
        with nogil:
            for i in range(slots.shape[0]):
                row = &self.rows[slots[i]]
                if row.count:
                    memcpy(columns.data + offsets[i] * column_size, row.entries,
                           row.count * column_size)
                    memcpy(values.data + offsets[i] * value_size,
                           row.entries + row.count * column_size, row.count * value_size)
        return new_offsets, columns, values
