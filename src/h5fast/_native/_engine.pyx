# cython: boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
"""The C core's files, objects and plans as Python objects. ``_engine.pyi`` documents them."""

cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_CheckExact
from cpython.number cimport PyIndex_Check
from cpython.object cimport PyObject, PyTypeObject
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.slice cimport PySlice_GetIndicesEx
from cpython.unicode cimport PyUnicode_AsEncodedString, PyUnicode_DecodeUTF8
from libc.errno cimport errno
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy, memset, strlen
from posix.mman cimport (
    MAP_ANON, MAP_FAILED, MAP_NORESERVE, MAP_PRIVATE, MAP_SHARED, PROT_READ, PROT_WRITE,
    mmap, munmap,
)

cimport h5fast._native._core as core
from h5fast._native._core cimport h5fast_error, h5fast_file, h5fast_object, h5fast_status
from h5fast._native._hdf5 cimport read_part

import atexit
import operator
import os
import threading
from collections import namedtuple
from functools import partial

import numpy as np

from .. import _errors

cnp.import_array()

# A daemon thread that the interpreter ends inside libhdf5 would hang its exit handler.
with nogil:
    core.h5fast_hdf5_skip_exit_handler()

include "errors.pxi"
include "remote.pxi"
include "dtypes.pxi"
include "arrays.pxi"
include "dlpack.pxi"
include "selection.pxi"
include "types.pxi"
include "node.pxi"
include "links.pxi"
include "items.pxi"
include "spaces.pxi"
include "missing.pxi"
include "recent.pxi"
include "versions.pxi"
include "file.pxi"
include "item_maps.pxi"
include "plan.pxi"
include "objects.pxi"
include "item_readers.pxi"
include "handles.pxi"
include "attributes.pxi"


def configuration():
    cdef unsigned version[3]
    with nogil:
        core.h5fast_hdf5_version(version)
    return {
        "hdf5": (version[0], version[1], version[2]),
        "codecs": text_of(core.h5fast_codec_versions()),
        "instruction_set": text_of(core.h5fast_instruction_set()),
        "threads": core.h5fast_default_threads(),
        "max_bytes": core.h5fast_default_max_bytes(),
    }


def default_max_bytes():
    return core.h5fast_default_max_bytes()


def add_plugin_folder(folder):
    cdef bytes encoded = os.fsencode(folder)
    cdef const char *path = encoded
    with nogil:
        core.h5fast_hdf5_add_plugin_folder(path)


def set_cache_bytes(nbytes):
    """Set this process's budget for decoded chunks. The default is 64 MiB; 0 keeps none."""
    cdef int64_t budget = min(operator.index(nbytes), INT64_MAX)
    if budget < 0:
        raise ValueError(f"the cache's size must be 0 or more bytes, not {nbytes}")
    with nogil:
        core.h5fast_cache_set_budget(budget)
