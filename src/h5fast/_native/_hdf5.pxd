from ._core cimport h5fast_transfer


cdef int transfer(const h5fast_transfer *arguments) noexcept nogil
