from libc.stdint cimport int64_t

from ._core cimport *


cdef class ItemMap:
    cdef h5fast_item_map items
    cdef h5fast_conversion number  # the last number's, to name in an error
    cdef readonly tuple steps
    cdef readonly bint covers
    cdef int complete(self) except -1
    cdef ItemMap put_in(self, h5fast_conversion *conversion, size_t size)


cdef int run_requests(const h5fast_request *requests, size_t count, int threads,
                      int64_t allocated, progress) except -1
cdef h5fast_request request_for(h5fast_object *dataset, void *destination) noexcept
cdef void *zeroed(size_t count, size_t item_size) except NULL
