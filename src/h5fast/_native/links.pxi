# Links, and the walk of a tree.

cdef tuple LINK_KINDS = ("hard", "soft", "external", "other")


cdef class Link:
    cdef core.h5fast_link_kind kind_number
    cdef readonly uint64_t address
    cdef readonly str name, path, filename

    cdef Link copy_of(self, const core.h5fast_link *link):
        self.kind_number, self.address, self.name = link.kind, link.address, text_of(link.name)
        self.path, self.filename = text_of(link.target_path), text_of(link.target_file)
        return self

    @property
    def kind(self):
        return LINK_KINDS[self.kind_number]


@cython.final
cdef class WalkEntry(Link):
    cdef readonly str relative_path, listed_under
    cdef readonly Node node, parent
    cdef readonly object error
    cdef readonly int depth
    cdef readonly int64_t link_count
    cdef readonly bint is_unopened_dataset, is_repeat, leaves_file, is_cycle, is_cut


@cython.final
@cython.internal
cdef class Listing:
    cdef core.h5fast_listing listing

    def __cinit__(self):
        self.listing.is_stopped = interrupt_check()

    def __dealloc__(self):
        core.h5fast_listing_free(&self.listing)

    cdef list names(self):
        return [name_of(link.name) for link in self.listing.links[:self.listing.count]]


cdef Listing list_links(Node group, bint as_created):
    cdef Listing links = Listing.__new__(Listing)
    cdef h5fast_error error
    with nogil:
        status = core.h5fast_group_list(group.pointer, as_created, &links.listing, &error)
    check_pending_exception()
    check(status, &error)
    return links


cdef Link find_link(Node group, bytes path):
    cdef Arena arena = Arena.__new__(Arena)
    cdef const char *text = path
    cdef core.h5fast_link link
    cdef h5fast_error error
    if has_null(path):
        return None
    with nogil:
        status = core.h5fast_link_find(group.pointer, text, &arena.memory, &link, &error)
    return Link().copy_of(&link) if is_found(status, &error) else None


cdef WalkEntry entry_of(const core.h5fast_walk_entry *found, list ancestors, Image image):
    cdef WalkEntry parent, entry = WalkEntry.__new__(WalkEntry)
    entry.copy_of(&found.link)
    entry.depth, entry.link_count = found.depth, found.link_count
    entry.is_repeat, entry.leaves_file = found.is_repeat, found.leaves_file
    entry.is_unopened_dataset = found.is_unopened_dataset
    entry.is_cycle, entry.is_cut = found.is_cycle, found.is_cut
    entry.listed_under = text_of(found.listed_under)
    if found.object != NULL:
        core.h5fast_object_retain(found.object)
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
    cdef core.h5fast_walk *state
    cdef const core.h5fast_walk_entry *entries
    cdef size_t count
    cdef h5fast_status status
    cdef h5fast_error error

    def __cinit__(self, Node top, int depth, bint as_created, bint every_path):
        cdef core.h5fast_walk_options options = core.h5fast_walk_options(
            depth, as_created, every_path, interrupt_check())
        self.top = top
        self.state = core.h5fast_walk_create(top.pointer, &options)
        if self.state == NULL:
            raise MemoryError

    def __dealloc__(self):
        if self.state != NULL:
            with nogil:
                core.h5fast_walk_destroy(self.state)

    cdef bint advance(self, size_t most) except -1:
        """Gets the next entries. A failure is raised only after those that came before it."""
        check(self.status, &self.error)
        PyErr_CheckSignals()
        with nogil:
            self.status = core.h5fast_walk_next(
                self.state, most, &self.entries, &self.count, &self.error)
        check_pending_exception()
        if not self.count:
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
        if announce is not None and core.h5fast_walk_peek(walker.state, &parent, &name):
            announce(f"{where_is(parent).rstrip('/')}/{text_of(name)}")
        # Batches start small, for the caller that stops early.
        if not walker.advance(2 * max(walker.count, 1) if announce is None else 1):
            return
        for i in range(walker.count):
            require_open(top.pointer.file, top.pointer.name)
            yield entry_of(&walker.entries[i], ancestors, top.image)


def list_datasets(Node top not None):
    cdef Walker walker = Walker(top, -1, True, True)
    cdef const core.h5fast_walk_entry *found
    cdef list paths = [], nodes = [], external_paths = [], prefixes = [""]
    cdef size_t i
    while walker.advance(core.H5FAST_MOST_WALK_ENTRIES):
        for i in range(walker.count):
            found = &walker.entries[i]
            if found.error != NULL:
                raise exception_for(found.error)
            if found.depth == 0:
                continue
            path = <str>prefixes[found.depth - 1] + <str>text_of(found.link.name)
            if found.leaves_file:
                external_paths.append(path)
            elif found.object != NULL and found.object.kind == core.H5FAST_GROUP:
                del prefixes[found.depth:]
                prefixes.append(path + "/")
            elif found.object != NULL and found.object.kind == core.H5FAST_DATASET:
                core.h5fast_object_retain(found.object)
                nodes.append(adopt_node(found.object, top.image))
                paths.append(path)
    return paths, nodes, external_paths
