"""The core's transport for Python: each operation calls the objects in _open/transport.py."""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from ._core cimport *
from ._calls cimport check, stop_with, text_of
from ._files cimport FileHandle, open_options

import os

cdef extern from "Python.h":
    bint Py_IsInitialized() nogil


@cython.final
@cython.internal
cdef class OpenBatch:
    cdef object batch
    cdef bint has_ended


@cython.final
@cython.internal
cdef class Range:
    cdef h5fast_range_request *request
    cdef OpenBatch owner
    cdef int64_t written
    cdef readonly object transport
    cdef readonly int64_t start, end

    def write(self, piece):
        cdef Py_buffer view
        PyObject_GetBuffer(piece, &view, PyBUF_SIMPLE)
        try:
            if view.len > self.end - self.start - self.written:
                raise OSError(f"{self.transport.name}: more bytes came than were asked for")
            # No Python runs between this test and the copy, so the batch cannot end in between.
            with cython.critical_section(self.owner):
                if self.owner.has_ended:
                    return False
                memcpy(self.request.to + self.written, view.buf, view.len)
                self.written += view.len
                self.request.received = self.written
                return True
        finally:
            PyBuffer_Release(&view)


cdef Range range_of(h5fast_range_request *request, OpenBatch owner):
    cdef Range wanted = Range.__new__(Range)
    wanted.request, wanted.owner = request, owner
    wanted.transport = <object>request.remote.context
    wanted.start, wanted.end = request.offset, request.offset + request.size
    return wanted


# Once the interpreter has gone, asking for the GIL crashes, and no thread of its own can write.
cdef h5fast_status fail_exiting(h5fast_error *error) noexcept nogil:
    return h5fast_fail(error, H5FAST_E_CANCELLED, NULL, NULL, "Python is exiting")


cdef h5fast_status advance_batch(void **state, h5fast_range_request *requests, size_t count,
                                 h5fast_error *error) noexcept nogil:
    if not Py_IsInitialized():
        return fail_exiting(error)
    with gil:
        return advance_in_python(state, requests, count, error)


cdef h5fast_status advance_in_python(void **state, h5fast_range_request *requests,
                                     size_t count, h5fast_error *error) noexcept:
    cdef OpenBatch owner
    cdef size_t i
    try:
        if state[0] == NULL:
            owner = OpenBatch.__new__(OpenBatch)
            owner.batch = (<object>requests.remote.context).start_batch()
            Py_INCREF(owner)
            state[0] = <void *>owner
        owner = <OpenBatch>state[0]
        owner.batch.advance([range_of(&requests[i], owner) for i in range(count)])
        return H5FAST_OK
    except BaseException as exception:
        return stop_with(exception, error)


cdef h5fast_status verify_batch(void *state, h5fast_error *error) noexcept nogil:
    if not Py_IsInitialized():
        return fail_exiting(error)
    with gil:
        try:
            (<OpenBatch>state).batch.verify()
            return H5FAST_OK
        except BaseException as exception:
            return stop_with(exception, error)


# Ending a batch runs no Python, in which a second Ctrl-C could be raised.
cdef void end_batch(void *state) noexcept nogil:
    if Py_IsInitialized():
        with gil:
            with cython.critical_section(<OpenBatch>state):
                (<OpenBatch>state).has_ended = True
            Py_XDECREF(<PyObject *>state)


cdef h5fast_status open_beside(const h5fast_remote *root, const char *path,
                               h5fast_remote **found, h5fast_error *error) noexcept nogil:
    if not Py_IsInitialized():
        return fail_exiting(error)
    with gil:
        try:
            found[0] = remote_of((<object>root.context).open_beside(text_of(path)))
            return H5FAST_OK
        except FileNotFoundError:
            return H5FAST_E_NOT_FOUND
        except BaseException as exception:
            return stop_with(exception, error)


cdef void close_transport(void *context) noexcept nogil:
    if Py_IsInitialized():
        with gil:
            Py_XDECREF(<PyObject *>context)


cdef h5fast_transport python_transport = h5fast_transport(
    advance_batch, verify_batch, end_batch, open_beside, close_transport)


cdef h5fast_remote *remote_of(transport) except NULL:
    cdef bytes name = os.fsencode(transport.name), head = transport.head
    cdef h5fast_remote model
    memset(&model, 0, sizeof(model))
    model.transport, model.context, model.name = &python_transport, <void *>transport, name
    model.size, model.concurrency = transport.size, transport.concurrency
    model.has_prefix = transport.url is not None
    transport.head = b""  # the core caches it
    cdef h5fast_remote *remote = h5fast_remote_create(&model, <char *>head, len(head))
    if remote == NULL:
        raise MemoryError
    Py_INCREF(transport)
    return remote


def open_remote(transport, dict settings not None):
    cdef h5fast_open_options options = open_options(settings)
    cdef h5fast_error error
    cdef FileHandle handle = FileHandle.__new__(FileHandle, settings)
    cdef h5fast_remote *remote = remote_of(transport)
    with nogil:
        status = h5fast_file_open_remote(remote, &options, &handle.pointer, &error)
        h5fast_remote_release(remote)
    check(status, &error)
    return handle
