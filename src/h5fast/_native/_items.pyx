"""Strings, records and other items that are not plain numbers.

The pointers in their memory form (csrc/model/type.h) lead into an arena, so items are decoded into
Python objects before that is freed.
"""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from cpython.unicode cimport PyUnicode_Decode, PyUnicode_DecodeASCII, PyUnicode_DecodeUTF8
from libc.string cimport memcpy, memset, strlen

from ._arrays cimport ALIGNMENT, NATIVE_DTYPES, bytes_in, memory_of, new_array, unfilled_objects
from ._calls cimport check, is_found, require_room, where_is
from ._nodes cimport Arena, arena_for, shape_of
from ._plan cimport ItemMap, request_for, run_requests
from ._selection cimport Picks, Selection, as_indexed, h5py_index, lay_out_densely, pick

import numpy as np

cnp.import_array()

cdef enum:
    OBJECT_BYTES = 64  # roughly, of a Python object besides its contents
    NESTED_GROWTH = 8  # of a value within a sequence, from its memory form to its object


cdef int64_t count_objects(const h5fast_type *stored, bint *is_nested) noexcept:
    """The objects that one item makes, not counting those within its sequences."""
    if not stored.has_pointers:
        return 0
    if stored.type_class == H5FAST_CLASS_ARRAY:
        return h5fast_size_of_shape(
            stored.rank, stored.shape, count_objects(stored.base, is_nested))
    if stored.type_class != H5FAST_CLASS_COMPOUND:
        is_nested[0] |= stored.base != NULL and stored.base.has_pointers
        return 1
    cdef int64_t count = 0
    cdef int i
    for i in range(stored.member_count):
        count = h5fast_size_add(count, count_objects(stored.members[i].type, is_nested))
    return count


cdef int64_t bytes_as_objects(const h5fast_type *stored, int64_t count,
                              int64_t value_bytes) noexcept:
    """What `count` items will take in Python, if their values take `value_bytes` in an arena."""
    cdef bint is_nested = False
    cdef int64_t objects = h5fast_size_multiply(count, count_objects(stored, &is_nested))
    return h5fast_size_add(
        h5fast_size_multiply(objects, OBJECT_BYTES),
        h5fast_size_multiply(value_bytes, NESTED_GROWTH if is_nested else 1))


cdef class ObjectMaker:
    cdef cnp.dtype dtype
    cdef size_t raw_size

    def __cinit__(self, cnp.dtype dtype not None, cnp.dtype raw not None, *_):
        if dtype.type_num != cnp.NPY_OBJECT:
            raise TypeError(f"{dtype} does not hold objects")
        self.dtype, self.raw_size = dtype, raw.itemsize

    cdef object make(self, const char *raw):
        raise NotImplementedError

    cdef int fill(self, const char *raw, PyObject **objects, Py_ssize_t count) except -1:
        cdef Py_ssize_t i
        for i in range(count):
            made = self.make(raw + i * self.raw_size)
            Py_INCREF(made)
            objects[i] = <PyObject *>made
        return 0

    def __call__(self, raw):
        cdef cnp.ndarray packed = np.asarray(raw, order="C")
        cdef Py_ssize_t count = cnp.PyArray_SIZE(packed)
        objects = unfilled_objects(self.dtype, packed.ndim, cnp.PyArray_DIMS(packed))
        start = <char *>memory_of(packed, count * self.raw_size)
        self.fill(start, <PyObject **>objects.data, count)
        return objects


@cython.final
cdef class StringMaker(ObjectMaker):
    cdef bytes encoding, errors
    cdef bint is_fixed, is_utf8, is_ascii

    def __init__(self, dtype, raw, encoding=None, errors="strict"):
        self.is_fixed = raw.kind == "S"
        self.encoding = None if encoding is None else str.encode(encoding)
        self.errors = str.encode(errors)
        self.is_utf8, self.is_ascii = encoding == "utf-8", encoding == "ascii"

    cdef object make(self, const char *raw):
        cdef const char *text = raw
        cdef size_t size = self.raw_size
        if self.is_fixed:
            while size and text[size - 1] == 0:
                size -= 1
        else:
            memcpy(&text, raw, sizeof(text))
            if text == NULL:
                text = ""
            size = strlen(text)
        if self.encoding is None:
            return PyBytes_FromStringAndSize(text, size)
        if self.is_utf8:
            return PyUnicode_DecodeUTF8(text, size, self.errors)
        if self.is_ascii:
            return PyUnicode_DecodeASCII(text, size, self.errors)
        return PyUnicode_Decode(text, size, self.encoding, self.errors)


@cython.final
cdef class SequenceMaker(ObjectMaker):
    cdef cnp.dtype element
    cdef object finish

    def __init__(self, dtype, raw, cnp.dtype element not None, finish=None):
        self.element, self.finish = element, finish

    cdef object make(self, const char *raw):
        cdef h5fast_sequence sequence
        memcpy(&sequence, raw, sizeof(sequence))
        cdef cnp.npy_intp length = sequence.length if sequence.items != NULL else 0
        cdef cnp.ndarray values = new_array(self.element, 1, &length, ALIGNMENT)
        if length:
            memcpy(values.data, sequence.items, length * self.element.itemsize)
        return values if self.finish is None else self.finish(values)


@cython.final
cdef class ReferenceMaker(ObjectMaker):
    cdef type cls

    def __init__(self, dtype, raw, type cls not None):
        self.cls = cls

    cdef object make(self, const char *raw):
        # The class's __init__ would take most of the time.
        reference = (<PyTypeObject *>self.cls).tp_new(self.cls, <PyObject *>(), NULL)
        reference._stored = PyBytes_FromStringAndSize(raw, self.raw_size)
        return reference


cdef int select_members(Arena arena, const h5fast_type **record, tuple members) except -1:
    numbers = np.array(members, np.intc)
    selected = <h5fast_type *>h5fast_arena_take(&arena.memory, 1, sizeof(h5fast_type))
    if selected == NULL or not h5fast_type_select(
            record[0], <int *>cnp.PyArray_DATA(numbers), len(members), &arena.memory, selected):
        raise MemoryError
    record[0] = selected
    return 0


def read_items(Node node not None, tuple members, Selection selection not None,
               cnp.ndarray raw not None, decode, int64_t used, int threads):
    cdef h5fast_object *dataset = node.pointer
    cdef Picks *picks = &selection.picks
    cdef Arena arena = Arena.__new__(Arena)
    cdef const h5fast_type *form = &dataset.type
    if members:
        select_members(arena, &form, members)
    cdef int64_t items = h5fast_size_of_shape(picks.ndim, <int64_t *>picks.shape, 1)
    cdef h5fast_request request = request_for(
        dataset, memory_of(raw, h5fast_size_multiply(items, form.memory_size)))
    lay_out_densely(picks.axes, picks.axis_count, form.memory_size)
    request.axes, request.flat = picks.axes, picks.flat
    request.form.type, request.form.arena = form, &arena.memory
    arena.memory.used, arena.memory.limit = used, dataset.file.options.max_bytes
    run_requests(&request, 1, threads, used, None)

    cdef int64_t value_bytes = arena.memory.used - used
    used = h5fast_size_add(used, bytes_as_objects(form, items, value_bytes))
    require_room(dataset, h5fast_size_add(used, value_bytes))
    return raw if decode is None else decode(raw)


def read_fill(Node node not None, cnp.ndarray raw not None, decode):
    cdef Arena arena = arena_for(node)
    cdef void *out = memory_of(raw, node.pointer.type.memory_size)
    cdef h5fast_error error
    with nogil:
        status = h5fast_dataset_read_fill(node.pointer, &arena.memory, out, &error)
    if not is_found(status, &error):
        return None
    return raw if decode is None else decode(raw)


# Reading items of any type by the engine, into a new array.
#
# Items of fixed size go straight there, by a map. The others are first gathered as they are stored,
# a variable-length value being a short pointer into the file's global heap. Then, a block at a
# time, the core turns them into their memory form, and that is decoded into the result.
cdef enum:
    BLOCK_ITEMS = 16384
    BLOCK_BYTES = 1 << 20  # of memory forms, and again of their values, unless one item has more
    FEWEST_SORTED = 4096
    FAR_IN_HEAP = 16 << 20
    VALUE_SLACK = 8  # the most that a string's end and an arena's alignment add to a value


cdef int pack_stored(Arena arena, const h5fast_type **record, tuple members) except -1:
    """Cuts a record down to some members, side by side in the stored form too."""
    select_members(arena, record, members)
    cdef h5fast_type *packed = <h5fast_type *>record[0]
    cdef int i
    packed.size = 0
    for i in range(packed.member_count):
        packed.members[i].offset = packed.size
        packed.size += packed.members[i].type.size
    return 0


cdef heap_order(const h5fast_type *item, cnp.ndarray stored, int64_t count):
    """The order of stored items' values in the file, if a sample of them jumps far back and forth.

    As they come, each would read its part of the heap again, once that outgrows the cache.
    """
    cdef size_t offset = 0, size = item.size
    cdef h5fast_member *member
    while not item.is_variable:
        if item.type_class == H5FAST_CLASS_ARRAY:
            item = item.base
        elif item.type_class == H5FAST_CLASS_COMPOUND and item.has_pointers:
            member = item.members
            while not member.type.has_pointers:
                member += 1
            offset, item = offset + member.offset, member.type
        else:
            return None
    # An address lies between a length and a number, of four bytes each. It is 0 for no value.
    addresses = np.ndarray(count, f"<u{min(item.size - 8, 8)}", stored, offset + 4, size)
    sample = np.arange(1, count, count // 64)
    before, after = addresses[sample - 1].astype("i8"), addresses[sample].astype("i8")
    jumps = np.count_nonzero((after > 0) & (before - after > FAR_IN_HEAP))
    return np.argsort(addresses) if jumps >= 4 else None


@cython.final
cdef class ItemReader:
    cdef cnp.dtype dtype, raw
    cdef ItemMap items
    cdef object decode
    cdef tuple members

    def __cinit__(self, cnp.dtype dtype not None, ItemMap items not None, cnp.dtype raw=None,
                  decode=None, tuple members not None=()):
        self.dtype, self.items = dtype, items
        self.raw, self.decode, self.members = raw, decode, members

    def read(self, Node node not None, Selection selection not None, int64_t allocated=0,
             int threads=0):
        if selection.rank != node.pointer.rank:
            raise ValueError(f"{node.where}: the selection is of another shape")
        return self.read_picks(node.pointer, &selection.picks, allocated, threads)

    cpdef index(self, Node node, key):
        cdef h5fast_object *dataset = node.pointer
        cdef Picks picks
        if dataset.rank < 0 or dataset.file.closed or isinstance(key, str):
            return None
        try:
            _held = pick(&picks, dataset.rank, dataset.shape, h5py_index(key))
        except (IndexError, TypeError, ValueError):
            return None
        return as_indexed(self.read_picks(dataset, &picks, 0, 0), dataset.rank, key)

    cdef cnp.dtype own_dtype(self):
        """A record's fields can be renamed in place, so each result has its own."""
        if self.dtype.type_num != cnp.NPY_VOID:
            return self.dtype
        return cnp.PyArray_DescrNewByteorder(self.dtype, c"|")

    cdef int gather(self, h5fast_object *dataset, Picks *picks, void *out, int64_t allocated,
                    int threads) except -1:
        cdef h5fast_request request = request_for(dataset, out)
        lay_out_densely(picks.axes, picks.axis_count, self.items.items.to_size)
        request.axes, request.flat, request.is_fresh = picks.axes, picks.flat, True
        self.items.put_in(&request.conversion, self.items.items.to_size)
        return run_requests(&request, 1, threads, allocated, None)

    cdef cnp.ndarray read_picks(self, h5fast_object *dataset, Picks *picks, int64_t used,
                                int threads):
        used = h5fast_size_add(used, bytes_in(self.dtype, picks.ndim, picks.shape))
        require_room(dataset, used)
        if self.raw is not None:
            return self.read_values(dataset, picks, used, threads)
        if self.dtype.hasobject or <size_t>self.dtype.itemsize != self.items.items.to_size:
            raise ValueError(f"this map does not give {self.dtype}")
        result = new_array(self.own_dtype(), picks.ndim, picks.shape, ALIGNMENT)
        if not self.items.covers:
            memset(result.data, 0, cnp.PyArray_NBYTES(result))
        self.gather(dataset, picks, result.data, used, threads)
        return result

    cdef cnp.ndarray read_values(self, h5fast_object *dataset, Picks *picks, int64_t used,
                                 int threads):
        cdef Arena scratch = Arena.__new__(Arena)
        cdef const h5fast_type *stored_type = &dataset.type
        if self.members:
            pack_stored(scratch, &stored_type, self.members)
        if (stored_type.size != self.items.items.to_size
                or stored_type.memory_size != <size_t>self.raw.itemsize):
            raise ValueError(f"this reader is not for the type of {where_is(dataset)}")
        cdef int64_t count = h5fast_size_of_shape(picks.ndim, <int64_t *>picks.shape, 1)
        cdef int64_t stored_bytes = h5fast_size_multiply(count, stored_type.size)
        used = h5fast_size_add(used, stored_bytes)
        require_room(dataset, used)
        cdef cnp.ndarray stored = new_bytes(stored_bytes)
        self.gather(dataset, picks, stored.data, used, threads)

        # Any number of items may point to one large value, so the total is checked first.
        cdef int64_t value_bytes = h5fast_values_measure(dataset, stored_type, stored.data, count)
        needed = h5fast_size_add(used, bytes_as_objects(stored_type, count, value_bytes))
        require_room(dataset, needed)
        may_sort = count >= FEWEST_SORTED and needed <= dataset.file.options.max_bytes // 2
        order = heap_order(stored_type, stored, count) if may_sort else None
        if order is None:
            return self.decode_blocks(dataset, stored_type, stored.data, picks, used, value_bytes)
        stored = stored.reshape(count, -1).take(order, axis=0)
        result = self.decode_blocks(dataset, stored_type, stored.data, picks, used, value_bytes)
        rows = result.reshape(count, -1)
        rows[order] = rows.copy()
        return result

    cdef cnp.ndarray decode_blocks(self, h5fast_object *dataset,
                                   const h5fast_type *stored_type, const char *stored,
                                   Picks *picks, int64_t used, int64_t value_bytes):
        cdef int64_t total = h5fast_size_of_shape(picks.ndim, <int64_t *>picks.shape, 1)
        cdef cnp.npy_intp most = min(total, BLOCK_ITEMS, BLOCK_BYTES // self.raw.itemsize + 1)
        cdef cnp.ndarray raw = new_array(self.raw, 1, &most, ALIGNMENT)
        # Every block's values begin in the same memory, which so stays in the cache.
        cdef cnp.ndarray room = new_bytes(min(value_bytes, BLOCK_BYTES) + most * VALUE_SLACK)
        cdef Arena values = Arena.__new__(Arena)
        values.memory.limit = dataset.file.options.max_bytes

        cdef cnp.ndarray result
        cdef bint in_place = self.dtype.type_num == cnp.NPY_OBJECT
        if in_place:
            result = unfilled_objects(self.dtype, picks.ndim, picks.shape)
        else:
            result = np.zeros(shape_of(picks.ndim, <int64_t *>picks.shape), self.own_dtype())
            rows = result.reshape((total, *(<object>result).shape[picks.ndim:]))

        cdef int64_t done = 0, count = most
        cdef h5fast_error error
        while done < total:
            count = min(2 * count, most, total - done)
            with nogil:
                while count > 1 and value_bytes > BLOCK_BYTES and h5fast_values_measure(
                        dataset, stored_type, stored, count) > BLOCK_BYTES:
                    count //= 2
                h5fast_arena_free(&values.memory)
                values.memory.next, values.memory.left = room.data, room.shape[0]
                values.memory.used = used
                memset(raw.data, 0, count * stored_type.memory_size)
                status = h5fast_values_decode(
                    dataset, stored_type, stored, count, &values.memory, raw.data, &error)
            check(status, &error)
            values.memory.used -= used
            used = h5fast_size_add(used, bytes_as_objects(stored_type, count, values.memory.used))
            require_room(dataset, h5fast_size_add(used, values.memory.used))
            if in_place:
                (<ObjectMaker?>self.decode).fill(raw.data, <PyObject **>result.data + done, count)
            else:
                block = raw[:count]
                rows[done:done + count] = block if self.decode is None else self.decode(block)
            done += count
            stored += count * stored_type.size
            PyErr_CheckSignals()
        return result


cdef object index_items(reader, Node node, key):
    return (<ItemReader?>reader).index(node, key)


cdef cnp.ndarray new_bytes(cnp.npy_intp size):
    return new_array(NATIVE_DTYPES[H5FAST_U8], 1, &size, ALIGNMENT)
