# Versions of local files, and the sources whose versions make up a virtual dataset's.


@cython.final
cdef class FileVersion:
    cdef core.h5fast_watch *watch

    def __init__(self, bytes state not None):
        if len(state) != sizeof(core.h5fast_watch):
            raise ValueError("another release of h5fast pickled this; open the file again")
        self.watch = core.h5fast_watch_import(<const char *>state)
        if self.watch == NULL:
            raise MemoryError

    def __dealloc__(self):
        core.h5fast_watch_release(self.watch)

    def __reduce__(self):
        return FileVersion, ((<const char *>self.watch)[:sizeof(core.h5fast_watch)],)

    @property
    def token(self):
        cdef const core.h5fast_stamp *stamp = &self.watch.stamp
        return stamp.inode, stamp.size, stamp.modified_ns, stamp.status_changed_ns

    def is_at(self, path):
        cdef bytes encoded = os.fsencode(path)
        cdef const char *text = encoded
        with nogil:
            is_there = core.h5fast_watch_is_at(self.watch, text, False)
        return is_there


def virtual_sources(Node node not None):
    cdef core.h5fast_virtual_source *source = NULL
    cdef h5fast_object *found = NULL
    cdef core.c_bool exists
    cdef h5fast_error error
    if node.pointer.virtual != NULL:
        source = node.pointer.virtual.sources
    while source != NULL:
        with nogil:
            status = core.h5fast_virtual_source_open(node.pointer, source, &found, &exists, &error)
        if status == core.H5FAST_E_CANCELLED:
            check(status, &error)
        yield None if status else adopt_node(found, None)
        source = source.next
