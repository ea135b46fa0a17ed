"""The loops over a sparse matrix's entries. None holds the GIL."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

import numpy as np

cnp.import_array()

ctypedef fused column_t:
    int32_t
    int64_t

cdef enum:
    MOST_MARKS = 1 << 20


def may_repeat(const int64_t[::1] offsets, const column_t[::1] columns, int64_t width):
    cdef Py_ssize_t row, rows = offsets.shape[0] - 1
    cdef int64_t entry, mark
    cdef bint rises = True
    with nogil:
        for row in range(rows):
            for entry in range(offsets[row] + 1, offsets[row + 1]):
                rises &= columns[entry - 1] < columns[entry]
    if rises:
        return False
    # The last row to use each column, counted from 1. In a wider matrix, columns share a mark.
    cdef int64_t[::1] marks = np.zeros(min(width, MOST_MARKS), np.int64)
    cdef bint repeats = False
    with nogil:
        for row in range(rows):
            for entry in range(offsets[row], offsets[row + 1]):
                mark = columns[entry] & (MOST_MARKS - 1)
                repeats |= marks[mark] == row + 1
                marks[mark] = row + 1
    return repeats


def next_places(const column_t[::1] rows, int64_t[::1] ends):
    result = np.empty(rows.shape[0], np.int64)
    cdef int64_t[::1] places = result
    cdef Py_ssize_t entry
    with nogil:
        for entry in range(rows.shape[0]):
            places[entry] = ends[rows[entry]]
            ends[rows[entry]] += 1
    return result


def take(cnp.ndarray entries not None, const int64_t[::1] starts, const int64_t[::1] offsets):
    cdef cnp.ndarray taken = np.empty(offsets[starts.shape[0]], entries.dtype)
    cdef size_t size = entries.itemsize
    cdef Py_ssize_t row
    with nogil:
        for row in range(starts.shape[0]):
            memcpy(taken.data + offsets[row] * size, entries.data + starts[row] * size,
                   (offsets[row + 1] - offsets[row]) * size)
    return taken


cdef inline void place(char *row, const column_t *columns, const char *values, int64_t count,
                       size_t size) noexcept nogil:
    cdef int64_t entry
    for entry in range(count):
        memcpy(row + columns[entry] * size, values + entry * size, size)


def scatter(const int64_t[::1] offsets, const column_t[::1] columns, cnp.ndarray values not None,
            cnp.ndarray out not None):
    cdef size_t size = values.itemsize
    cdef Py_ssize_t row
    cdef int64_t start, count
    cdef char *dense
    with nogil:
        for row in range(out.shape[0]):
            dense = out.data + row * out.strides[0]
            start, count = offsets[row], offsets[row + 1] - offsets[row]
            memset(dense, 0, out.shape[1] * size)
            # A constant size turns each copy into one move.
            if size == 4:
                place(dense, &columns[start], values.data + start * 4, count, 4)
            elif size == 2:
                place(dense, &columns[start], values.data + start * 2, count, 2)
            elif size == 8:
                place(dense, &columns[start], values.data + start * 8, count, 8)
            else:
                place(dense, &columns[start], values.data + start * size, count, size)
