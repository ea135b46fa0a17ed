"""The bases of the facade's classes, which keep f[name], ds[index] and attrs out of bytecode."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject, PyTypeObject
from cpython.pystate cimport PyThreadState, PyThreadState_Get
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from ._core cimport *
from ._arrays cimport ALIGNMENT, bytes_in, memory_of, new_array
from ._calls cimport check, encode_name, has_null, is_found, require_room, text_of
from ._files cimport FileHandle
from ._items cimport bytes_as_objects, index_items
from ._nodes cimport (
    Arena, Link, Node, attribute_names, find_link, list_links, plain_dtype, shape_of, type_of,
)
from ._plan cimport request_for, run_requests
from ._selection cimport Picks, as_indexed, h5py_index, lay_out_densely, pick

import numpy as np

from .. import _errors

cnp.import_array()

cdef extern from "<stdatomic.h>":
    ctypedef bint atomic_bool
    int memory_order_release
    void atomic_store_explicit(atomic_bool *flag, bint value, int order)

cdef extern from "Python.h":
    bint CYTHON_COMPILING_IN_CPYTHON_FREETHREADING
    uint64_t PyThreadState_GetID(PyThreadState *state)

# Without the GIL, threads contend for the reference count of any object that they all use. So
# f[name] borrows its class and its group's node, and holds its file through a lease: a tuple that
# has the file, and that the group keeps for one thread.
cdef PyTypeObject *CLASSES[4]  # by h5fast_kind


@cython.no_gc_clear
cdef class Handle:
    cdef PyObject *file
    cdef object keeper  # of `file`: itself, or a lease
    cdef dict leases  # by thread
    cdef Node node
    cdef atomic_bool is_bound  # once it is true, any thread may read the others

    def __dealloc__(self):
        if self.is_bound:
            h5fast_shelf_hold(self.node.pointer.shelf, -1)

    def _bind(self, FileHandle file not None, Node node not None):
        self.bind(<PyObject *>file, file, node)

    cdef inline int bind(self, PyObject *file, keeper, Node node) except -1:
        if CYTHON_COMPILING_IN_CPYTHON_FREETHREADING and node.pointer.kind == H5FAST_GROUP:
            self.leases = {}
        # Nodes outlive their use, so only handles say which datasets the program holds open.
        h5fast_shelf_hold(node.pointer.shelf, 1)
        if self.is_bound:
            h5fast_shelf_hold(self.node.pointer.shelf, -1)
        self.file, self.keeper, self.node = file, keeper, node
        atomic_store_explicit(&self.is_bound, True, memory_order_release)
        return 0

    cdef inline int ensure_bound(self) except -1:
        return 0 if self.is_bound else self.restore()

    @cython.final
    cdef int restore(self) except -1:
        file, node = self._find_again()
        with cython.critical_section(self):
            if not self.is_bound:  # or another thread came first, and is using what it found
                self.bind(<PyObject *>file, <FileHandle?>file, <Node?>node)
        return 0

    cdef Node open_node(self, error=_errors.ClosedError):
        if not self.is_bound or self.node.pointer.file.closed:
            self._require_open(error)
            self.ensure_bound()
        return self.node

    @property
    def _bound(self):
        return self.is_bound

    @property
    def _file(self):
        self.ensure_bound()
        return <FileHandle>self.file

    @property
    def _node(self):
        self.ensure_bound()
        return self.node


def register_classes(group, dataset, datatype):
    for kind, cls in enumerate((group, dataset, datatype), 1):
        Py_INCREF(cls)
        CLASSES[<int>kind] = <PyTypeObject *>cls


cpdef wrap(FileHandle file, Node node):
    return new_handle(<PyObject *>file, file, node)


cdef inline new_handle(PyObject *file, keeper, Node node):
    cdef PyTypeObject *cls = CLASSES[<int>node.pointer.kind]
    cdef Handle handle = cls.tp_new(<type>cls, <PyObject *>(), NULL)
    handle.bind(file, keeper, node)
    return handle


cdef class GroupHandle(Handle):
    def __getitem__(self, name):
        self.ensure_bound()
        if type(name) is not str or not name or self.node.pointer.file.closed:
            return self._getitem(name)
        return self.member(name, True)

    def _value(self, name):
        PyErr_CheckSignals()  # list(group.values()) runs no bytecode between values
        if type(name) is not str or not self.is_bound or self.node.pointer.file.closed:
            return self._get(name)
        try:
            return self.member(name, False)
        except _errors.NotFoundError:
            return None

    cdef inline member(self, name, bint suggest):
        cdef PyObject *group = <PyObject *>self.node
        node = (<FileHandle>self.file).lookup(<Node>group, name, suggest)
        if not CYTHON_COMPILING_IN_CPYTHON_FREETHREADING or (
                node.pointer.file != self.node.pointer.file):
            return wrap((<FileHandle>self.file).holder(node), node)
        # Python keeps integers this small for ever, so these keys have no count either.
        cdef uint8_t thread = PyThreadState_GetID(PyThreadState_Get())
        lease = self.leases.get(thread) or self.leases.setdefault(thread, (<object>self.file,))
        return new_handle(self.file, lease, node)

    cpdef Link _find_link(self, name):
        path = encode_name(name)
        return None if self._closed else find_link(self.open_node(), path)

    def _contains(self, name):
        return self._find_link(name) is not None

    def _iterate(self):
        return iter(list_links(self.open_node(), True, just_names=True))

    def _count(self):
        group = self.open_node()
        cdef int64_t count
        cdef h5fast_error error
        with nogil:
            status = h5fast_group_count(group.pointer, &count, &error)
        check(status, &error)
        return count


cdef class DatasetHandle(Handle):
    cdef object reader  # for items that are not plain numbers

    @property
    def dtype(self):
        """The stored type, as h5py gives it."""
        self.ensure_bound()
        dtype = plain_dtype(&self.node.pointer.type)
        return self._dtype if dtype is None else dtype

    def __getitem__(self, key):
        self.ensure_bound()
        cdef Node node = self.node
        cdef h5fast_object *dataset = node.pointer
        cdef cnp.dtype dtype = <cnp.dtype>plain_dtype(&dataset.type)
        if dataset.rank < 0 or dataset.file.closed:
            return self._getitem(key)
        if dtype is None:
            with cython.critical_section(self):
                reader = self.reader
            if reader is None:
                reader = self._find_reader()
                with cython.critical_section(self):
                    self.reader = reader
            values = None if reader is None else index_items(reader, node, key)
            return self._getitem(key) if values is None else values
        cdef Picks picks
        cdef bint refused = False
        try:
            _held = pick(&picks, dataset.rank, dataset.shape, h5py_index(key))
        except (IndexError, TypeError, ValueError):
            refused = True
        if refused:
            return self._getitem(key)

        cdef int64_t size = bytes_in(dtype, picks.ndim, picks.shape)
        require_room(dataset, size)
        cdef cnp.ndarray result = new_array(dtype, picks.ndim, picks.shape, ALIGNMENT)
        lay_out_densely(picks.axes, picks.axis_count, dtype.itemsize)
        cdef h5fast_request request = request_for(dataset, result.data)
        request.axes, request.flat, request.is_fresh = picks.axes, picks.flat, True
        if dataset.type.type_class == H5FAST_CLASS_BOOL:
            request.conversion.target, request.conversion.to_swapped = H5FAST_BOOL, False
        run_requests(&request, 1, 0, size, None)
        return as_indexed(result, dataset.rank, key)


cdef extern from "numpy/arrayobject.h":
    object PyArray_Scalar(void *data, cnp.dtype dtype, object base)

cdef tuple VARIABLE_STRINGS = tuple([
    np.dtype(object, metadata={"vlen": base}) for base in (bytes, str)
])


@cython.final
cdef class Attribute:
    cdef h5fast_attribute found
    cdef Arena arena
    cdef Node owner
    cdef readonly bytes name

    @property
    def shape(self):
        return shape_of(self.found.rank, self.found.shape)

    @property
    def type(self):
        return type_of(&self.found.type)

    cdef char *read_items(self) except NULL:
        cdef void *items
        cdef h5fast_error error
        with nogil:
            status = h5fast_attribute_read(
                self.owner.pointer, &self.found, &self.arena.memory, &items, &error)
        check(status, &error)
        cdef int64_t used = self.arena.memory.used
        if self.found.type.has_pointers:
            require_room(self.owner.pointer, h5fast_size_add(used, bytes_as_objects(
                &self.found.type, h5fast_size_of_shape(self.found.rank, self.found.shape, 1),
                used)))
        return <char *>items

    def read_into(self, cnp.ndarray raw not None):
        cdef int64_t size = h5fast_size_of_shape(
            self.found.rank, self.found.shape, self.found.type.memory_size)
        memcpy(memory_of(raw, size), self.read_items(), size)

    cdef object read_array(self, cnp.dtype dtype):
        items = self.read_items()
        array = new_array(dtype, self.found.rank, <cnp.npy_intp *>self.found.shape, ALIGNMENT)
        memcpy(array.data, items, cnp.PyArray_NBYTES(array))
        return array

    cdef object read_strings(self):
        cdef const h5fast_type *stored = &self.found.type
        if not stored.is_variable:
            if self.found.rank == 0:
                return np.bytes_(self.read_items()[:stored.size].rstrip(b"\0"))
            metadata = {"h5py_encoding": "utf-8" if stored.is_utf8 else "ascii"}
            return self.read_array(np.dtype(f"S{stored.size}", metadata=metadata))
        # Unlike a dataset's, an attribute's variable-length strings are text.
        pointers = <const char **>self.read_items()
        if self.found.rank == 0:
            return text_of(pointers[0]) or ""
        count = h5fast_size_of_shape(self.found.rank, self.found.shape, 1)
        texts = [text_of(text) or "" for text in pointers[:count]]
        return np.fromiter(texts, VARIABLE_STRINGS[stored.is_utf8], count).reshape(self.shape)

    cdef object read_if_plain(self):
        """The attribute's value, or None if it needs decoding."""
        cdef const h5fast_type *stored = &self.found.type
        if self.found.rank < 0:
            return None
        if stored.type_class == H5FAST_CLASS_STRING:
            return self.read_strings()
        dtype = plain_dtype(stored)
        if dtype is None or (stored.type_class == H5FAST_CLASS_BOOL
                             and (self.found.rank or stored.dtype != H5FAST_BOOL)):
            return None
        if self.found.rank:
            return self.read_array(dtype)
        return PyArray_Scalar(self.read_items(), dtype, None)


cdef Attribute find_attribute(Node owner, name):
    cdef Attribute attribute = Attribute.__new__(Attribute)
    attribute.owner, attribute.name = owner, encode_name(name)
    attribute.arena = Arena.__new__(Arena)
    cdef const char *text = attribute.name
    cdef h5fast_arena *memory = &attribute.arena.memory
    cdef h5fast_error error
    if has_null(attribute.name):
        return None
    with nogil:
        status = h5fast_attribute_find(owner.pointer, text, memory, &attribute.found, &error)
    memory.used, memory.limit = 0, owner.pointer.file.options.max_bytes
    return attribute if is_found(status, &error) else None


cdef class AttributesHandle:
    cdef readonly Handle _owner

    def _attach(self, Handle parent not None):
        self._owner = parent

    cdef Node open_node(self, error=_errors.ClosedError):
        return (<Handle?>self._owner).open_node(error)

    def _find(self, name):
        return find_attribute(self.open_node(_errors.ClosedLookupError), name)

    def _value(self, name):
        PyErr_CheckSignals()  # dict(attrs.items()) runs no bytecode between values
        attribute = find_attribute(self.open_node(_errors.ClosedLookupError), name)
        if attribute is None:
            return None
        value = attribute.read_if_plain()
        return self._decode(attribute, name) if value is None else value

    def _require(self, name):
        value = self._value(name)
        if value is None:
            raise self._missing(name)
        return value

    def _contains(self, name):
        return find_attribute(self.open_node(), name) is not None

    def _iterate(self):
        return iter(attribute_names(self.open_node()))

    def _count(self):
        node = self.open_node()
        cdef int64_t count
        cdef h5fast_error error
        with nogil:
            status = h5fast_attributes_count(node.pointer, &count, &error)
        check(status, &error)
        return count
