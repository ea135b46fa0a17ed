"""The compiled part of ``layouts.caffe``: filling batches.

Workers idle from one batch to the next, so a usual batch runs no Python.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.stdlib cimport free

from ._core cimport *
from ._arrays cimport number_type_of
from ._calls cimport check
from ._nodes cimport Node
from ._plan cimport request_for, run_requests, zeroed

import numpy as np

cnp.import_array()

cdef struct Column:
    h5fast_object *dataset  # a reference: to the file's, or to one over rows that were read ahead
    const int64_t *indices  # of the rows, or else they are first, first + step, ...
    int64_t first, step


cdef bint has_rows_of(cnp.ndarray array, const h5fast_object *dataset) noexcept:
    cdef int axis
    if array.ndim != dataset.rank:
        return False
    for axis in range(1, dataset.rank):
        if array.shape[axis] != dataset.shape[axis]:
            return False
    return True


@cython.final
cdef class Gather:
    cdef Column *columns
    cdef size_t count, axis_count
    cdef h5fast_object *watched  # a dataset of the file, if no column reads from that
    cdef tuple names
    cdef tuple sources  # what the columns point into
    cdef int64_t start, stop
    cdef bint saturate

    def __cinit__(self, dict sources not None, int64_t start, int64_t stop, bint saturate=False):
        self.names, self.sources = tuple(sources), tuple(sources.values())
        self.start, self.stop, self.saturate = start, stop, saturate
        self.columns = <Column *>zeroed(len(self.names), sizeof(Column))
        self.count = len(self.names)
        for i, (node, rows, ahead) in enumerate(self.sources):
            self.describe(&self.columns[<size_t>i], node, rows, ahead)
        if self.count and all([source[2] is not None for source in self.sources]):
            self.watched = (<Node>self.sources[0][0]).pointer

    def __dealloc__(self):
        cdef size_t i
        with nogil:
            for i in range(self.count):
                h5fast_object_release(self.columns[i].dataset)
        free(self.columns)

    cdef int describe(self, Column *column, Node node, rows, cnp.ndarray ahead) except -1:
        cdef h5fast_object *dataset = node.pointer
        self.axis_count += dataset.rank
        if dataset.rank < 1 or len(rows) != self.stop - self.start:
            raise ValueError(f"{node.where}: expected {self.stop - self.start} of its rows")
        if isinstance(rows, range):
            column.first, column.step = rows.start, rows.step
        elif rows.dtype == np.int64 and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray?>rows):
            column.indices = <int64_t *>(<cnp.ndarray>rows).data
        else:
            raise ValueError(f"{node.where}: its rows must be a range or contiguous int64")
        if ahead is None:
            h5fast_object_retain(dataset)
            column.dataset = dataset
            return 0
        if not (cnp.PyArray_ISCARRAY_RO(ahead) and has_rows_of(ahead, dataset)
                and number_type_of(ahead.descr) == dataset.type.dtype):
            raise ValueError(f"{node.where}: the array does not hold rows of it")
        column.dataset = h5fast_dataset_in_memory(dataset, ahead.data, ahead.shape[0])
        if column.dataset == NULL:
            raise MemoryError
        return 0

    cdef int run(self, int64_t start, int64_t count, list outs, int64_t place) except -1:
        cdef h5fast_error error
        if self.watched != NULL:
            with nogil:
                status = h5fast_file_verify(self.watched.file, self.watched.name, &error)
            check(status, &error)
        cdef h5fast_request *requests = <h5fast_request *>zeroed(
            1, len(outs) * sizeof(h5fast_request) + self.axis_count * sizeof(h5fast_axis))
        try:
            self.fill_requests(requests, start - self.start, count, outs, place)
            return run_requests(requests, len(outs), 0, 0, None)
        finally:
            free(requests)

    cdef int fill_requests(self, h5fast_request *requests, int64_t start, int64_t count,
                           list outs, int64_t place) except -1:
        """The requests' axes go after the requests, in the same block."""
        cdef h5fast_axis *axes = <h5fast_axis *>(requests + len(outs))
        cdef h5fast_request *request
        cdef const Column *column
        cdef cnp.ndarray out
        cdef Py_ssize_t i
        cdef int axis
        for i in range(len(outs)):
            column, request, out = &self.columns[i], &requests[i], outs[i]
            for axis in range(out.ndim):
                axes[axis] = h5fast_axis(0, 1, out.shape[axis], NULL, out.strides[axis])
            axes.count = count
            if column.indices:
                axes.indices = column.indices + start
            else:
                axes.start, axes.step = column.first + start * column.step, column.step
            request[0] = request_for(column.dataset, out.data + place * out.strides[0])
            request.axes = axes
            request.conversion.target = number_type_of(out.descr)
            request.conversion.to_swapped = cnp.PyArray_ISBYTESWAPPED(out)
            request.conversion.saturate = self.saturate
            axes += out.ndim
        return 0

    cpdef bint covers(self, int64_t start, int64_t count) noexcept:
        return self.start <= start <= start + count <= self.stop

    def read(self, int64_t start, int64_t count, dict outs not None, int64_t place):
        cdef list arrays = [outs[name] for name in self.names]
        cdef cnp.ndarray out
        cdef Py_ssize_t i
        if not self.covers(start, count):
            raise IndexError(f"{count} rows from {start} are not in {self.start}:{self.stop}")
        for i, out in enumerate(arrays):
            if not (out is not None and has_rows_of(out, self.columns[i].dataset)
                    and cnp.PyArray_ISWRITEABLE(out) and 0 <= place <= out.shape[0] - count):
                raise ValueError(f"the target of {self.names[i]!r} cannot take these rows")
        self.run(start, count, arrays, place)

    def read_usual(self, int64_t start, int64_t count, outs, cnp.dtype dtype):
        if not (self.covers(start, count)
                and type(outs) is dict and len(<dict>outs) == len(self.names)):
            return False
        cdef list arrays = []
        cdef cnp.ndarray array
        cdef Py_ssize_t i
        for i in range(len(self.names)):
            out = (<dict>outs).get(self.names[i])
            if not cnp.PyArray_CheckExact(out):
                return False
            array = <cnp.ndarray>out
            if not (array.descr is dtype and cnp.PyArray_ISCARRAY(array)
                    and has_rows_of(array, self.columns[i].dataset) and array.shape[0] == count):
                return False
            arrays.append(array)
        self.run(start, count, arrays, 0)
        return True
