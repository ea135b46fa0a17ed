"""The compiled part of ``compat.patch``: which of h5py's reads it takes.

This runs before each of them, and in Python it would cost a small one a third more.
"""

cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_CheckExact
from cpython.number cimport PyIndex_Check
from cpython.slice cimport PySlice_GetIndicesEx
from libc.stdint cimport int64_t

import numpy as np

cnp.import_array()

cdef object NUMPY_INTEGER = np.integer


cdef inline bint is_plain_integer(item) except -1:
    return PyLong_CheckExact(item) or (isinstance(item, NUMPY_INTEGER) and PyIndex_Check(item))


cdef bint is_within(item, int64_t length) except -1:
    cdef int overflow
    cdef int64_t index = PyLong_AsLongLongAndOverflow(item, &overflow)
    return not overflow and -length <= index < length


cdef double chunks_in_slice(slice item, int64_t length, int64_t chunk) except -1:
    cdef Py_ssize_t start, stop, step, count
    for bound in (item.start, item.stop):
        if bound is not None and not is_plain_integer(bound):
            return 0
    if item.step is not None and not (is_plain_integer(item.step) and 0 < item.step <= length):
        return 0
    PySlice_GetIndicesEx(item, length, &start, &stop, &step, &count)
    return count and min(count, (start + (count - 1) * step) // chunk - start // chunk + 1)


cdef double positions_if_rising(item, int64_t length) except -1:
    if type(item) is list:
        for number in <list>item:
            if not is_plain_integer(number):
                return 0
        item = np.asarray(item)
    if item.ndim != 1 or item.dtype.kind not in "iu" or not item.size:
        return 0
    last = item.size - 1
    if item[0] < 0 or item[last] >= length or not (item[1:] > item[:last]).all():
        return 0
    return item.size


cpdef double chunks_touched(tuple shape, tuple chunks, key) except -1:
    cdef tuple items = key if type(key) is tuple else (key,)
    cdef Py_ssize_t rank = len(shape), named = len(items), axis = 0, first_whole = -1
    cdef int64_t length
    cdef double touched = 1
    cdef bint has_array = False
    for item in items:
        named -= item is Ellipsis
    if named > rank or len(items) - named > 1 or len(chunks) != rank:
        return 0

    for item in items:
        if item is Ellipsis:
            first_whole = axis
            axis += rank - named
            continue
        length = shape[axis]
        if is_plain_integer(item):
            touched *= is_within(item, length)
        elif type(item) is slice:
            touched *= chunks_in_slice(item, length, chunks[axis])
        elif has_array or not (type(item) is list or cnp.PyArray_CheckExact(item)):
            return 0
        elif type(item) is list or item.dtype.kind != "b":
            has_array = True
            touched *= positions_if_rising(item, length)
        elif len(items) == 1 and item.shape == shape:
            return np.count_nonzero(item)
        elif rank > 1 and item.shape == (length,):
            has_array = True
            touched *= np.count_nonzero(item)
        else:
            return 0
        axis += 1

    if first_whole < 0:
        first_whole = axis
    for axis in range(first_whole, first_whole + rank - named):
        length = shape[axis]
        touched *= length and (length - 1) // <int64_t>chunks[axis] + 1
    return touched


cdef class ReadCounter:
    cdef public tuple shape, chunks
    cdef public double patience

    cpdef bint is_due(self, key) except -1:
        if self.shape is None:
            # A row of contiguous data gains too little to pay for finding out its size.
            first = key[0] if type(key) is tuple and key else key
            if self.patience > 1 and is_plain_integer(first):
                self.patience -= 1
                return False
            self.measure()
        cdef double touched = chunks_touched(self.shape, self.chunks, key)
        self.patience -= touched
        return touched > 0 and self.patience <= 0


def counting_getitem(original, str slot, make_counter):
    def __getitem__(self, args, new_dtype=None):
        counter = (<dict?>self._cache_props).get(slot, False)
        if counter is False:
            counter = make_counter(self)
        if counter is not None and (<ReadCounter?>counter).is_due(args):
            values = counter.index(args, new_dtype)
            if values is not None:
                return values
        return original(self, args) if new_dtype is None else original(self, args, new_dtype)

    return __getitem__
