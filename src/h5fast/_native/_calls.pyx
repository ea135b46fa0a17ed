"""What all calls into the core share: text, errors, Ctrl-C and the process's settings."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.unicode cimport PyUnicode_AsEncodedString, PyUnicode_DecodeUTF8
from libc.stdint cimport INT64_MAX

import atexit
import operator
import os
import threading

from .. import _errors

# A daemon thread that the interpreter ends inside libhdf5 would hang its exit handler.
with nogil:
    h5fast_hdf5_skip_exit_handler()

cdef dict ERROR_CLASSES = {
    H5FAST_E_ARGUMENT: ValueError,
    H5FAST_E_IO: OSError,
    H5FAST_E_NOT_FOUND: _errors.NotFoundError,
    H5FAST_E_SHAPE: _errors.ShapeError,
    H5FAST_E_DTYPE: _errors.DTypeError,
    H5FAST_E_FORMAT: _errors.FormatError,
    H5FAST_E_UNSUPPORTED: _errors.UnsupportedError,
    H5FAST_E_EXTERNAL: _errors.ExternalDataError,
    H5FAST_E_CHANGED: _errors.FileChangedError,
    H5FAST_E_LIMIT: _errors.LimitError,
    H5FAST_E_MEMORY: MemoryError,
    H5FAST_E_RANGE: IndexError,
    H5FAST_E_CLOSED: _errors.ClosedError,
    H5FAST_E_CANCELLED: RuntimeError,
}


cdef str text_of(const char *text):
    return None if text == NULL else PyUnicode_DecodeUTF8(text, strlen(text), "surrogateescape")


cdef object name_of(const char *name):
    """The name as h5py gives it: text if it is valid UTF-8, and otherwise bytes."""
    try:
        return name.decode("utf-8")
    except UnicodeDecodeError:
        return <bytes>name


cpdef bytes encode_name(name):
    if isinstance(name, str):
        return PyUnicode_AsEncodedString(name, "utf-8", "surrogateescape")
    if isinstance(name, bytes):
        return bytes(name)
    _errors.refuse_h5py_object(name)
    raise TypeError(f"a name is str or bytes, not {type(name).__name__}")


cdef str where_is(const h5fast_object *found):
    return _errors.printable(f"{text_of(found.file.name)}: {text_of(found.name)}")


# The exception that stopped this thread's call. H5FAST_E_CANCELLED from a callback always replaces
# it, so one that the core has swallowed is never raised by a later call.
cdef object stopping = threading.local()


cdef h5fast_status stop_with(exception, h5fast_error *error) noexcept:
    """The status for a callback to return, so that its exception reaches the core's caller."""
    cdef h5fast_status status = H5FAST_E_CANCELLED
    # The core acts on these two, and `exception_for` makes them again from their status.
    if isinstance(exception, _errors.FileChangedError):
        status = H5FAST_E_CHANGED
    elif isinstance(exception, _errors.ExternalDataError):
        status = H5FAST_E_EXTERNAL
    else:
        stopping.exception = exception
    cdef bytes text = encode_name(str(exception))
    return h5fast_fail(error, status, NULL, NULL, "%s", <const char *>text)


cdef object exception_for(const h5fast_error *error):
    if error.status == H5FAST_E_CANCELLED and "exception" in vars(stopping):
        return vars(stopping).pop("exception")
    return ERROR_CLASSES[error.status](text_of(error.message))


cdef object closed_error(const h5fast_file *file, const char *name):
    cdef h5fast_error error
    h5fast_file_fail_closed(file, name, &error)
    return exception_for(&error)


cdef long main_thread = threading.main_thread().ident
cdef bint is_exiting = False


@atexit.register
def _note_exit():
    global is_exiting
    is_exiting = True


def _note_fork():
    global main_thread
    main_thread = PyThread_get_thread_ident()


os.register_at_fork(after_in_child=_note_fork)


cdef bint is_sent_signals() noexcept:
    return PyThread_get_thread_ident() == main_thread


cdef int poll_python(void *progress, int64_t done, int64_t total) except -1 nogil:
    """Answers Ctrl-C and reports progress. An exception stays set until the core has returned."""
    # A thread that asks for the GIL of an exiting interpreter is ended in the middle of its run.
    return 0 if is_exiting else poll_with_gil(progress, done, total)


cdef int poll_with_gil(void *progress, int64_t done, int64_t total) except -1 with gil:
    PyErr_CheckSignals()
    if progress != <void *>None:
        (<object>progress)(done, total)
    return 0


cdef c_bool is_interrupted() except True nogil:
    return poll_python(<void *>None, 0, 0)


cdef void *interrupt_check() noexcept:
    """The `is_stopped` of a listing or a walk."""
    return <void *>is_interrupted if is_sent_signals() else NULL


def configuration():
    cdef unsigned version[3]
    with nogil:
        h5fast_hdf5_version(version)
    return {
        "hdf5": (version[0], version[1], version[2]),
        "codecs": text_of(h5fast_codec_versions()),
        "instruction_set": text_of(h5fast_instruction_set()),
        "threads": h5fast_default_threads(),
        "max_bytes": h5fast_default_max_bytes(),
    }


def default_max_bytes():
    return h5fast_default_max_bytes()


def volunteer_for_oom_kill():
    h5fast_volunteer_for_oom_kill()


def add_plugin_folder(folder):
    cdef bytes encoded = os.fsencode(folder)
    cdef const char *path = encoded
    with nogil:
        h5fast_hdf5_add_plugin_folder(path)


def set_cache_bytes(nbytes):
    """Set this process's budget for decoded chunks. The default is 64 MiB; 0 keeps none."""
    cdef int64_t budget = min(operator.index(nbytes), INT64_MAX)
    if budget < 0:
        raise ValueError(f"the cache's size must be 0 or more bytes, not {nbytes}")
    with nogil:
        h5fast_set_cache_bytes(budget)
