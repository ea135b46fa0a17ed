cimport numpy as cnp
from libc.stdint cimport int64_t

from ._core cimport *

cdef enum:
    ALIGNMENT = 64
    MOST_DIMENSIONS = 64


cdef class Pages:
    cdef char *start
    cdef size_t size
    cdef Pages split_off(self, size_t size)


cdef list NATIVE_DTYPES
cdef list SWAPPED_DTYPES
cdef object OPAQUE_PAIR
cpdef bfloat16()
cdef h5fast_dtype number_type_of(cnp.dtype dtype) except? H5FAST_OTHER
cdef cnp.ndarray array_on(void *data, cnp.dtype dtype, int ndim, const cnp.npy_intp *shape,
                          const cnp.npy_intp *strides, bint writable, owner)
cdef cnp.ndarray new_array(cnp.dtype dtype, int ndim, const cnp.npy_intp *shape, size_t align,
                           bint is_zeroed=*)
cdef int unpack_shape(shape, cnp.npy_intp *lengths) except -1
cdef void *memory_of(cnp.ndarray array, int64_t size) except NULL
cdef cnp.ndarray unfilled_objects(cnp.dtype dtype, int ndim, const cnp.npy_intp *shape)


cdef inline int64_t bytes_in(cnp.dtype dtype, int ndim, const cnp.npy_intp *shape) noexcept:
    return h5fast_size_of_shape(ndim, <const int64_t *>shape, dtype.itemsize)
