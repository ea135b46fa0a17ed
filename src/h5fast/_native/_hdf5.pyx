"""The libhdf5 path: h5fast's base, and the reference that the fast path must equal.

Every read with ``accelerate=False`` ends here, and so does every read that the engine cannot make
itself. Where the stored type is the one asked for, ``out`` is the caller's own array. Otherwise it
holds one tile, which is converted before the next is read.
"""

from libc.stdint cimport int64_t

from ._core cimport h5fast_transfer


cdef extern from "hdf5.h" nogil:
    ctypedef int64_t hid_t

    int H5Dread(hid_t dataset, hid_t memory_type, hid_t memory_space, hid_t file_space,
                hid_t options, void *out)


cdef extern from "hdf5_hl.h" nogil:
    int H5LTread_dataset(hid_t location, const char *name, hid_t memory_type, void *out)


cdef int transfer(const h5fast_transfer *arguments) noexcept nogil:
    """The core has refused what libhdf5 would read wrongly, and holds its lock."""
    if arguments.is_whole and H5LTread_dataset(
            arguments.dataset, ".", arguments.memory_type, arguments.out) >= 0:
        return 0
    # A part; or the whole again, because H5LT erases the reason for a failure as it cleans up.
    return H5Dread(arguments.dataset, arguments.memory_type, arguments.memory_space,
                   arguments.file_space, arguments.options, arguments.out)
