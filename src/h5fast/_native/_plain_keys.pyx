"""Which indices ``compat.patch`` serves itself. It leaves any other to h5py."""

cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_CheckExact
from cpython.number cimport PyIndex_Check

import numpy as np

cnp.import_array()

cdef object NUMPY_INTEGER = np.integer


cdef inline bint is_plain_integer(item) except -1:
    return PyLong_CheckExact(item) or (isinstance(item, NUMPY_INTEGER) and PyIndex_Check(item))


cdef bint is_between(item, int64_t least, int64_t most) except -1:
    cdef int overflow = 0
    return (is_plain_integer(item)
            and least <= PyLong_AsLongLongAndOverflow(item, &overflow) <= most and not overflow)


cdef bint is_plain_slice(slice item) except -1:
    cdef int64_t most = <int64_t>1 << 62
    return ((item.start is None or is_plain_integer(item.start))
            and (item.stop is None or is_plain_integer(item.stop))
            and (item.step is None or is_between(item.step, 1, most)))


cdef bint is_rising(item, int64_t length) except -1:
    if type(item) is list:
        for number in <list>item:
            if not is_plain_integer(number):
                return False
        item = np.asarray(item)
    if item.ndim != 1 or item.dtype.kind not in "iu" or not item.size:
        return False
    last = item.size - 1
    return item[0] >= 0 and item[last] < length and (item[1:] > item[:last]).all()


cdef bint is_plain(int rank, const int64_t *shape, key, bint takes_row_mask) except -1:
    """Whether every release of h5py takes this key as h5fast does."""
    cdef tuple items = key if type(key) is tuple else (key,)
    cdef Py_ssize_t named = len(items), axis = 0
    cdef bint has_array = False
    for item in items:
        named -= item is Ellipsis
    if rank < 0 or named > rank or len(items) - named > 1:
        return False
    for item in items:
        if item is Ellipsis:
            axis += rank - named
            continue
        if type(item) is slice:
            if not is_plain_slice(item):
                return False
        elif type(item) is not list and not cnp.PyArray_CheckExact(item):
            if not is_between(item, -shape[axis], shape[axis] - 1):
                return False
        elif has_array:
            return False
        elif type(item) is list or item.dtype.kind != "b":
            has_array = True
            if not is_rising(item, shape[axis]):
                return False
        elif len(items) == 1 and item.shape == tuple([shape[i] for i in range(rank)]):
            return item.any()
        else:
            # Before 3.16, h5py takes a lone mask of the first axis only for simple numbers.
            has_array = True
            if rank == 1 or item.shape != (shape[axis],) or not item.any() or (
                    len(items) == 1 and not takes_row_mask):
                return False
        axis += 1
    return True


def is_plain_key(cnp.ndarray array not None, key):
    return is_plain(array.ndim, <const int64_t *>array.shape, key, False)
