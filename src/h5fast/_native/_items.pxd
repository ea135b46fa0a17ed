from libc.stdint cimport int64_t

from ._core cimport *
from ._nodes cimport Node


cdef int64_t bytes_as_objects(const h5fast_type *stored, int64_t count,
                              int64_t value_bytes) noexcept
cdef object index_items(reader, Node node, key)
