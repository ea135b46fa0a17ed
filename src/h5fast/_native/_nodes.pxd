from libc.stdint cimport int64_t, uint64_t

from ._core cimport *


cdef class Image:
    cdef Py_buffer view
    cdef bint held
    cdef void release(self) noexcept


cdef class Node:
    cdef h5fast_object *pointer
    cdef Image image
    cdef int64_t bytes_as(self, dtype) except -1


cdef class Arena:
    cdef h5fast_arena memory


cdef class Link:
    cdef h5fast_link_kind kind_number
    cdef readonly uint64_t address
    cdef readonly str name, path, filename
    cdef Link copy_of(self, const h5fast_link *link)


cdef object type_of(const h5fast_type *stored)
cdef object plain_dtype(const h5fast_type *stored)
cdef tuple shape_of(int rank, const int64_t *lengths)
cdef Node adopt_node(h5fast_object *pointer, Image image)
cdef Arena arena_for(Node node)
cdef list list_links(Node group, bint as_created, bint just_names)
cpdef list attribute_names(Node owner)
cdef Link find_link(Node group, bytes path)
