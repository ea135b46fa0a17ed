from ._core cimport *
from ._arrays cimport Pages
from ._nodes cimport Image, Node


cdef class FileHandle:
    cdef h5fast_file *pointer
    cdef Image image
    cdef dict recent
    cdef object mapping
    cdef readonly dict options
    cdef int enter(self, const char *name) except -1
    cdef int reopen(self) except -1
    cdef Node lookup(self, Node group, path, bint suggest)
    cpdef FileHandle holder(self, Node node)
    cdef Pages map_source(self, int protection, int flags)


cdef h5fast_open_options open_options(dict settings) except *
