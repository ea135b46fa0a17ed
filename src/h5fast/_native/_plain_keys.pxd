from libc.stdint cimport int64_t


cdef bint is_plain(int rank, const int64_t *shape, key, bint takes_row_mask) except -1
