from cpython.exc cimport PyErr_Occurred
from libc.stdint cimport int64_t
from libc.string cimport strlen

from ._core cimport *


cdef str text_of(const char *text)
cdef object name_of(const char *name)
cpdef bytes encode_name(name)
cdef str where_is(const h5fast_object *found)
cdef h5fast_status stop_with(exception, h5fast_error *error) noexcept
cdef object exception_for(const h5fast_error *error)
cdef object closed_error(const h5fast_file *file, const char *name)
cdef bint is_sent_signals() noexcept
cdef int poll_python(void *progress, int64_t done, int64_t total) except -1 nogil
cdef void *interrupt_check() noexcept


cdef inline int check(h5fast_status status, const h5fast_error *error) except -1:
    if PyErr_Occurred():  # left by `poll_python`
        return -1
    if status:
        raise exception_for(error)
    return 0


cdef inline bint is_found(h5fast_status status, const h5fast_error *error) except -1:
    """False for a missing name. Any other failure is raised."""
    return status != H5FAST_E_NOT_FOUND and check(status, error) == 0


cdef inline int require_room(const h5fast_object *dataset, int64_t needed) except -1:
    cdef h5fast_error error
    return check(error.status, &error) if h5fast_check_limit(dataset, needed, &error) else 0


cdef inline bint has_null(bytes text) noexcept:
    return strlen(text) != <size_t>len(text)
