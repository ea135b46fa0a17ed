# cython: language_level=3, boundscheck=False, wraparound=False
"""Reads HDF5 through h5fast's C API, so that other Python threads run meanwhile."""

import os

from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free

cimport h5fast

cdef enum:
    BLOCK_ROWS = 1024


cdef int check(h5fast.h5fast_status status, h5fast.h5fast_error *error) except -1 nogil:
    if status == h5fast.H5FAST_OK:
        return 0
    with gil:
        raise OSError(error.message.decode())


cdef class Reader:
    cdef h5fast.h5fast_file *file

    def __cinit__(self, path):
        cdef bytes encoded = os.fsencode(path)
        cdef const char *c_path = encoded
        cdef h5fast.h5fast_error error
        with nogil:
            check(h5fast.h5fast_open(c_path, NULL, &self.file, &error), &error)

    def __dealloc__(self):
        with nogil:
            h5fast.h5fast_close(self.file)

    def load_matrix(self, str name, float[:, :] out, double gain=1):
        """Fill `out`, which may have any strides, with the dataset times `gain`."""
        cdef bytes encoded = name.encode()
        cdef const char *c_name = encoded
        cdef int64_t[2] shape = [out.shape[0], out.shape[1]]
        cdef int64_t[2] strides = [out.strides[0], out.strides[1]]
        cdef h5fast.h5fast_tensor tensor
        cdef h5fast.h5fast_read_options options = h5fast.h5fast_default_read_options()
        cdef h5fast.h5fast_error error
        tensor.data = &out[0, 0]
        tensor.dtype = h5fast.H5FAST_F32
        tensor.ndim = 2
        tensor.shape = shape
        tensor.strides = strides
        options.scale = &gain
        with nogil:
            check(h5fast.h5fast_load(self.file, c_name, &tensor, &options, &error), &error)

    def rms(self, str name):
        """The root mean square of a dataset, a block of rows at a time."""
        cdef bytes encoded = name.encode()
        cdef const char *c_name = encoded
        cdef h5fast.h5fast_info info
        cdef h5fast.h5fast_stream *stream = NULL
        cdef h5fast.h5fast_error error
        cdef h5fast.h5fast_tensor out
        cdef int64_t row = 0, length, rows, width, i
        cdef double *block = NULL
        cdef double energy = 0
        with nogil:
            try:
                check(h5fast.h5fast_describe(self.file, c_name, &info, &error), &error)
                check(h5fast.h5fast_stream_open(
                    self.file, c_name, h5fast.H5FAST_F64, NULL, &stream, &error), &error)
                if info.count == 0:
                    raise ValueError("the dataset is empty")
                width = info.count // info.shape[0]
                block = <double *>calloc(width, BLOCK_ROWS * sizeof(double))
                if block == NULL:
                    raise MemoryError
                length, info.shape[0] = info.shape[0], BLOCK_ROWS
                out = h5fast.h5fast_tensor(
                    block, h5fast.H5FAST_F64, info.ndim, &info.shape[0], NULL)
                while row < length:
                    check(h5fast.h5fast_stream_read(stream, row, &out, &rows, &error), &error)
                    for i in range(rows * width):
                        energy += block[i] * block[i]
                    row += rows
            finally:
                free(block)
                h5fast.h5fast_stream_close(stream)
        return sqrt(energy / info.count)
