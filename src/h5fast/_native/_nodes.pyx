"""What a file holds: objects, their types and regions, and the links between them."""

cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBuffer_Release
from libc.stdint cimport INT64_MAX, uint8_t
from libc.string cimport memcpy

from ._arrays cimport NATIVE_DTYPES, OPAQUE_PAIR, SWAPPED_DTYPES, bfloat16, bytes_in
from ._calls cimport (
    check, exception_for, has_null, interrupt_check, is_found, name_of, require_room, text_of,
    where_is,
)

import os
from collections import namedtuple

import numpy as np

from .. import _errors

cnp.import_array()

cdef enum:
    MOST_KNOWN_TYPES = 1024

cdef tuple TYPE_CLASSES = (
    "integer", "float", "bool", "complex", "enum", "bitfield", "opaque", "string", "compound",
    "reference", "vlen", "array", "time",
)
cdef dict KNOWN_TYPES = {}  # by datatype message

Member = namedtuple("Member", "name type offset memory_offset value stored_offset")


class Type:
    def __init__(self, **facts):
        vars(self).update(facts)


cdef inline size_t shown_size(const h5fast_type *stored) noexcept:
    """An item's size as h5py gives it: with pointers at their size in memory."""
    return stored.memory_size if stored.has_pointers else stored.size


cdef object type_of(const h5fast_type *stored):
    if stored == NULL:
        return None
    cdef bytes message = stored.message[:stored.message_size] if stored.message else b""
    known = KNOWN_TYPES.get(message)
    if known is not None:
        return known
    members = tuple([
        Member(
            <bytes>member.name, type_of(member.type),
            member.memory_offset if stored.has_pointers else member.offset, member.memory_offset,
            None if member.value == NULL else member.value[:stored.size], member.offset)
        for member in stored.members[:stored.member_count]
    ])
    cdef dict facts = (<type_facts *>stored)[0]
    if stored.type_class == H5FAST_CLASS_OPAQUE:
        # Keras's bfloat16 mark belongs to one dataset, not to its type.
        facts["number_type"] = H5FAST_OTHER
    known = Type(
        type_class=TYPE_CLASSES[stored.type_class], size=shown_size(stored),
        is_big_endian=stored.order == H5FAST_ORDER_BIG, tag=text_of(stored.tag),
        base=type_of(stored.base), shape=shape_of(stored.rank, stored.shape), members=members,
        message=message, **facts)
    if len(KNOWN_TYPES) >= MOST_KNOWN_TYPES:
        KNOWN_TYPES.clear()
    if message:  # some types have none
        KNOWN_TYPES[message] = known
    return known


cdef object plain_dtype(const h5fast_type *stored):
    """h5py's dtype for a plain bool, integer, float or complex type. Otherwise None."""
    if stored.type_class == H5FAST_CLASS_BOOL and stored.dtype != H5FAST_OTHER:
        return NATIVE_DTYPES[H5FAST_BOOL]
    if stored.type_class > H5FAST_CLASS_COMPLEX or stored.widened:
        return None
    if stored.dtype == H5FAST_BF16:
        return None
    return dtype_in_order(stored)


cdef inline object dtype_in_order(const h5fast_type *stored):
    cdef int number = stored.dtype
    return SWAPPED_DTYPES[number] if stored.swapped else NATIVE_DTYPES[number]


cdef tuple shape_of(int rank, const int64_t *lengths):
    return None if rank < 0 else tuple([lengths[axis] for axis in range(rank)])


cdef tuple KINDS = (None, "group", "dataset", "datatype")
cdef tuple STORAGES = ("contiguous", "chunked", "unwritten", "compact", "virtual", "external")


@cython.final
cdef class Image:
    """A Python buffer that a file is read from. Its nodes share it, so that it outlives them."""

    cdef void release(self) noexcept:
        if self.held:
            self.held = False
            PyBuffer_Release(&self.view)

    def __dealloc__(self):
        self.release()


@cython.final
@cython.no_gc
cdef class Node:
    def __init__(self):
        raise TypeError("nodes come from a FileHandle")

    def __dealloc__(self):
        # Giving up the GIL can cost a whole switch interval, so only do it in order to wait.
        if self.pointer == NULL or not h5fast_object_release_may_wait(self.pointer):
            h5fast_object_release(self.pointer)
        else:
            with nogil:
                h5fast_object_release(self.pointer)

    cdef int64_t bytes_as(self, dtype) except -1:
        if self.pointer.rank < 0:
            raise _errors.ShapeError(f"{self.where}: it has no shape and no data")
        return bytes_in(<cnp.dtype?>dtype, self.pointer.rank, <cnp.npy_intp *>self.pointer.shape)

    @property
    def threads(self):
        return self.pointer.file.options.threads

    @property
    def is_remote(self):
        return h5fast_source_is_remote(self.pointer.file.source)

    def is_cold(self):
        cdef h5fast_object *dataset = self.pointer
        cdef bint cold = False
        if dataset.storage != H5FAST_STORAGE_CONTIGUOUS or dataset.slow_reason:
            return False
        with nogil:
            if not dataset.damage and h5fast_source_enter(dataset.file.source):
                cold = h5fast_source_is_cold(dataset.file.source, dataset.offset + (
                    h5fast_size_of_shape(dataset.rank, dataset.shape, dataset.type.size) // 2))
                h5fast_source_leave(dataset.file.source)
        return cold

    def storage_size(self):
        cdef int64_t size
        cdef h5fast_error error
        with nogil:
            status = h5fast_dataset_measure(self.pointer, &size, &error)
        check(status, &error)
        return size

    @property
    def kind(self):
        return KINDS[self.pointer.kind]

    @property
    def name(self):
        return text_of(self.pointer.name)

    @property
    def address(self):
        return self.pointer.address

    @property
    def where(self):
        return where_is(self.pointer)

    @property
    def rank(self):
        return self.pointer.rank

    @property
    def shape(self):
        return shape_of(self.pointer.rank, self.pointer.shape)

    @property
    def max_shape(self):
        return shape_of(self.pointer.rank, self.pointer.max_shape)

    @property
    def type(self):
        if self.pointer.type_error != NULL:
            raise exception_for(self.pointer.type_error)
        return type_of(&self.pointer.type)

    @property
    def member_crc(self):
        cdef const h5fast_source *source = self.pointer.file.source
        return h5fast_crc_expected(source) if source.crc else None

    @property
    def item_size(self):
        return shown_size(&self.pointer.type)

    @property
    def swapped(self):
        return self.pointer.type.swapped

    @property
    def widened(self):
        return self.pointer.type.widened

    @property
    def type_class(self):
        return TYPE_CLASSES[self.pointer.type.type_class]

    @property
    def storage(self):
        return STORAGES[self.pointer.storage]

    @property
    def chunks(self):
        chunk_shape = self.pointer.chunk_shape
        return None if chunk_shape == NULL else shape_of(self.pointer.rank, chunk_shape)

    @property
    def offset(self):
        return self.pointer.offset

    @property
    def raw_files(self):
        files = self.pointer.raw_files
        return [
            (os.fsdecode(file.name), file.offset, file.size)
            for file in files[:self.pointer.raw_file_count]
        ]

    @property
    def pipeline(self):
        return [
            (step.id, tuple([value for value in step.values[:step.value_count]]),
             text_of(step.name) or registered_name(step.id))
            for step in self.pointer.pipeline.filters[:self.pointer.pipeline.count]
        ]

    @property
    def filters(self):
        return tuple([
            text_of(h5fast_filter_name(step.id)) or f"filter {step.id}"
            for step in self.pointer.pipeline.filters[:self.pointer.pipeline.count]
        ])

    @property
    def declined(self):
        return text_of(self.pointer.declined)

    @property
    def slow_reason(self):
        return text_of(self.pointer.slow_reason)

    @property
    def stored_dtype(self):
        return plain_dtype(&self.pointer.type) if self.pointer.kind == H5FAST_DATASET else None

    @property
    def number_dtype(self):
        cdef const h5fast_type *stored = &self.pointer.type
        if stored.dtype == H5FAST_BF16:
            return bfloat16()
        if stored.dtype == H5FAST_OTHER:
            return None
        if stored.type_class == H5FAST_CLASS_OPAQUE:
            return OPAQUE_PAIR
        if stored.type_class == H5FAST_CLASS_BOOL:
            return NATIVE_DTYPES[H5FAST_BOOL]
        return dtype_in_order(stored)


cdef str registered_name(int filter_id):
    """libhdf5's name for a filter. The newer formats store none for its own."""
    name = text_of(h5fast_filter_name(filter_id)) or ""
    return "deflate" if name == "gzip" else name


cdef Node adopt_node(h5fast_object *pointer, Image image):
    cdef Node node = Node.__new__(Node)
    node.pointer = pointer
    node.image = image
    return node


@cython.final
cdef class Arena:
    """Memory for the core's answers, freed with this object."""

    def __dealloc__(self):
        h5fast_arena_free(&self.memory)


cdef Arena arena_for(Node node):
    cdef Arena arena = Arena.__new__(Arena)
    arena.memory.limit = node.pointer.file.options.max_bytes
    return arena


def check_limit(Node node not None, needed_bytes):
    require_room(node.pointer, min(needed_bytes, INT64_MAX))


Space = namedtuple("Space", "shape kind rows")

cdef tuple SELECTION_KINDS = ("none", "all", "points", "blocks", "regular")


cdef object space_of(const h5fast_selection *selection):
    kind = SELECTION_KINDS[selection.kind]
    count = {"points": selection.count, "blocks": 2 * selection.count, "regular": 4}.get(kind, 0)
    cdef cnp.ndarray rows = np.empty((count, max(selection.rank, 0)), np.int64)
    if selection.rows != NULL:
        memcpy(rows.data, selection.rows, cnp.PyArray_NBYTES(rows))
    return Space(shape_of(selection.rank, selection.shape), kind, rows)


def read_region(Node node not None, bytes reference not None):
    if len(reference) != H5FAST_REGION_REFERENCE_BYTES:
        raise ValueError(f"{node.where}: {reference!r} is not a region reference")
    cdef const uint8_t *stored = reference
    cdef Arena arena = arena_for(node)
    cdef uint64_t address
    cdef h5fast_selection region
    cdef h5fast_error error
    with nogil:
        status = h5fast_region_read(node.pointer, stored, &arena.memory, &address, &region, &error)
    check(status, &error)
    return address, space_of(&region)


def list_mappings(Node node not None):
    cdef Arena arena = arena_for(node)
    cdef h5fast_mapping *mappings
    cdef size_t count
    cdef h5fast_error error
    with nogil:
        status = h5fast_dataset_list_mappings(
            node.pointer, &arena.memory, &mappings, &count, &error)
    check(status, &error)
    return [
        (space_of(&each.target), <bytes>each.file_name, name_of(each.dataset_name),
         space_of(&each.source))
        for each in mappings[:count]
    ]


cdef tuple LINK_KINDS = ("hard", "soft", "external", "other")


cdef class Link:
    cdef Link copy_of(self, const h5fast_link *link):
        self.kind_number, self.address, self.name = link.kind, link.address, text_of(link.name)
        self.path, self.filename = text_of(link.target_path), text_of(link.target_file)
        return self

    @property
    def kind(self):
        return LINK_KINDS[self.kind_number]


@cython.final
@cython.internal
cdef class Listing:
    cdef h5fast_listing listing

    def __cinit__(self):
        self.listing.is_stopped = interrupt_check()

    def __dealloc__(self):
        h5fast_listing_free(&self.listing)

    cdef list names(self):
        return [name_of(link.name) for link in self.listing.links[:self.listing.count]]


cdef list list_links(Node group, bint as_created, bint just_names):
    cdef Listing links = Listing.__new__(Listing)
    cdef h5fast_error error
    with nogil:
        status = h5fast_group_list(group.pointer, as_created, &links.listing, &error)
    check(status, &error)
    if just_names:
        return links.names()
    return [Link().copy_of(&link) for link in links.listing.links[:links.listing.count]]


cpdef list attribute_names(Node owner):
    cdef Listing names = Listing.__new__(Listing)
    cdef h5fast_error error
    with nogil:
        status = h5fast_attributes_list(owner.pointer, True, &names.listing, &error)
    check(status, &error)
    return names.names()


cdef Link find_link(Node group, bytes path):
    cdef Arena arena = Arena.__new__(Arena)
    cdef const char *text = path
    cdef h5fast_link link
    cdef h5fast_error error
    if has_null(path):
        return None
    with nogil:
        status = h5fast_link_find(group.pointer, text, &arena.memory, &link, &error)
    return Link().copy_of(&link) if is_found(status, &error) else None
