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


cdef struct Run:
    const char *columns
    const char *values
    int64_t count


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


def order_by_row(const int64_t[::1] rows, int64_t[::1] starts):
    order = np.empty(rows.shape[0], np.int64)
    cdef int64_t[::1] entries = order
    cdef Py_ssize_t entry
    with nogil:
        for entry in range(rows.shape[0]):
            entries[starts[rows[entry]]] = entry
            starts[rows[entry]] += 1
    return order


def gather(blocks, const int64_t[::1] which, const int64_t[::1] rows):
    cdef Py_ssize_t i, count = rows.shape[0]
    cdef cnp.ndarray offsets, columns, values, first_columns, first_values
    _, first_columns, first_values, width = blocks[0]
    cdef size_t column_size = first_columns.itemsize, value_size = first_values.itemsize
    cdef bytearray memory = bytearray(count * sizeof(Run))
    cdef Run *runs = <Run *><char *>memory
    cdef const int64_t *bounds
    new_offsets = np.zeros(count + 1, np.int64)
    cdef int64_t[::1] starts = new_offsets
    if which.shape[0] != count:
        raise ValueError("each row needs its block")
    for i in range(count):
        if i == 0 or which[i] != which[i - 1]:
            offsets, columns, values, block_width = blocks[which[i]]
            if block_width != width or not cnp.PyArray_EquivArrTypes(values, first_values):
                raise ValueError("the blocks must have one width and one type")
        if not 0 <= rows[i] < offsets.shape[0] - 1:
            raise IndexError(f"the block has no row {rows[i]}")
        bounds = <const int64_t *>offsets.data + rows[i]
        runs[i] = Run(columns.data + bounds[0] * column_size, values.data + bounds[0] * value_size,
                      bounds[1] - bounds[0])
        starts[i + 1] = starts[i] + runs[i].count
    columns = np.empty(starts[count], first_columns.dtype)
    values = np.empty(starts[count], first_values.dtype)
    with nogil:
        for i in range(count):
            memcpy(columns.data + starts[i] * column_size, runs[i].columns,
                   runs[i].count * column_size)
            memcpy(values.data + starts[i] * value_size, runs[i].values, runs[i].count * value_size)
    return new_offsets, columns, values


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
