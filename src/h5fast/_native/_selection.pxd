cimport numpy as cnp
from libc.stdint cimport int64_t

from ._core cimport *
from ._arrays cimport MOST_DIMENSIONS

cdef struct Picks:
    int axis_count
    bint flat
    int ndim  # of the result
    h5fast_axis axes[H5FAST_MAX_NDIM]
    cnp.npy_intp shape[MOST_DIMENSIONS + H5FAST_MAX_NDIM]


cdef class Selection:
    cdef Picks picks
    cdef list arrays
    cdef int rank
    cdef readonly tuple shape
    cdef public object fields


cpdef h5py_index(key)
cdef list pick(Picks *picks, int rank, const int64_t *shape, key)


cdef inline void lay_out_densely(h5fast_axis *axes, int count, int64_t stride) noexcept:
    while count:
        count -= 1
        axes[count].stride = stride
        stride *= axes[count].count


cdef inline object as_indexed(cnp.ndarray result, int rank, key):
    """As in h5py, only ... on a scalar dataset gives an array with no axes."""
    if result.ndim or (rank == 0 and key != ()):
        return result
    return cnp.PyArray_ToScalar(result.data, result)
