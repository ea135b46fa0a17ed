"""Walks through all that lies below a group."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals, PyErr_Occurred
from libc.stdint cimport int64_t

from ._core cimport *
from ._calls cimport check, closed_error, exception_for, interrupt_check, text_of, where_is
from ._nodes cimport Image, Link, Node, adopt_node


@cython.final
cdef class WalkEntry(Link):
    cdef readonly str relative_path, listed_under
    cdef readonly Node node, parent
    cdef readonly object error
    cdef readonly int depth
    cdef readonly int64_t link_count
    cdef readonly bint is_unopened_dataset, is_repeat, leaves_file, is_cycle, is_cut


cdef WalkEntry entry_of(const h5fast_walk_entry *found, list ancestors, Image image):
    cdef WalkEntry parent, entry = WalkEntry.__new__(WalkEntry)
    entry.copy_of(&found.link)
    entry.depth, entry.link_count = found.depth, found.link_count
    entry.is_repeat, entry.leaves_file = found.is_repeat, found.leaves_file
    entry.is_unopened_dataset = found.is_unopened_dataset
    entry.is_cycle, entry.is_cut = found.is_cycle, found.is_cut
    entry.listed_under = text_of(found.listed_under)
    if found.object != NULL:
        h5fast_object_retain(found.object)
        entry.node = adopt_node(found.object, image)
    if found.error != NULL:
        entry.error = exception_for(found.error)
    entry.relative_path = entry.name or ""
    if found.depth:
        parent = ancestors[found.depth - 1]
        entry.parent = parent.node
        if parent.depth:
            entry.relative_path = f"{parent.relative_path}/{entry.name}"
    del ancestors[found.depth:]
    ancestors.append(entry)
    return entry


@cython.final
@cython.internal
@cython.no_gc
cdef class Walker:
    cdef Node top  # keeps the buffer that the file may lie in
    cdef h5fast_walk *state
    cdef const h5fast_walk_entry *entries
    cdef size_t count
    cdef h5fast_status status
    cdef h5fast_error error

    def __cinit__(self, Node top, int depth, bint as_created, bint every_path):
        cdef h5fast_walk_options options = h5fast_walk_options(
            depth, as_created, every_path, interrupt_check())
        self.top = top
        self.state = h5fast_walk_create(top.pointer, &options)
        if self.state == NULL:
            raise MemoryError

    def __dealloc__(self):
        if self.state != NULL:
            with nogil:
                h5fast_walk_destroy(self.state)

    cdef bint advance(self, size_t most) except -1:
        """Gets the next entries. A failure is raised only after those that came before it."""
        check(self.status, &self.error)
        PyErr_CheckSignals()
        with nogil:
            self.status = h5fast_walk_next(
                self.state, most, &self.entries, &self.count, &self.error)
        if not self.count or PyErr_Occurred():
            check(self.status, &self.error)
        return self.count > 0


def walk(Node top not None, int depth=-1, bint as_created=False, bint every_path=False,
         announce=None):
    cdef Walker walker = Walker(top, depth, as_created, every_path)
    cdef const h5fast_object *parent
    cdef const char *name
    cdef size_t i
    cdef list ancestors = []
    while True:
        if announce is not None and h5fast_walk_peek(walker.state, &parent, &name):
            announce(f"{where_is(parent).rstrip('/')}/{text_of(name)}")
        # Batches start small, for the caller that stops early.
        if not walker.advance(2 * max(walker.count, 1) if announce is None else 1):
            return
        for i in range(walker.count):
            if top.pointer.file.closed:
                raise closed_error(top.pointer.file, top.pointer.name)
            yield entry_of(&walker.entries[i], ancestors, top.image)


def list_datasets(Node top not None):
    cdef Walker walker = Walker(top, -1, True, True)
    cdef const h5fast_walk_entry *found
    cdef list paths = [], nodes = [], external_paths = [], prefixes = [""]
    cdef size_t i
    while walker.advance(H5FAST_MOST_WALK_ENTRIES):
        for i in range(walker.count):
            found = &walker.entries[i]
            if found.error != NULL:
                raise exception_for(found.error)
            if found.depth == 0:
                continue
            path = <str>prefixes[found.depth - 1] + <str>text_of(found.link.name)
            if found.leaves_file:
                external_paths.append(path)
            elif found.object != NULL and found.object.kind == H5FAST_GROUP:
                del prefixes[found.depth:]
                prefixes.append(path + "/")
            elif found.object != NULL and found.object.kind == H5FAST_DATASET:
                h5fast_object_retain(found.object)
                nodes.append(adopt_node(found.object, top.image))
                paths.append(path)
    return paths, nodes, external_paths
