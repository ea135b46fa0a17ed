from ._core cimport h5fast_error, h5fast_file, h5fast_object, h5fast_status


cdef class Image:
    cdef Py_buffer view
    cdef bint held
    cdef void release(self) noexcept


cdef class Node:
    cdef h5fast_object *pointer
    cdef Image image
    cdef readonly object shape
    cdef readonly object stored_dtype


cdef class FileHandle:
    cdef h5fast_file *pointer
    cdef Image image
    cdef dict recent


cdef int raise_error(const h5fast_error *error) except -1
