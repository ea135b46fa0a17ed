# Errors for missing names. Programs catch these in loops, so the search for close names waits
# until the message is shown.

cdef enum:
    MOST_NAMES_COMPARED = 4000


def not_found(message, FileHandle file not None, Node node, explain):
    error = _errors.NotFoundError(message)
    error._explain = partial(_explain_miss, file, node, explain)
    return error


def _explain_miss(FileHandle file, Node node, explain):
    try:
        if not file.closed:
            return explain(file, node)
        # A traceback is printed after `with` has closed the file.
        if file.path is not None and file.version.is_at(file.path):
            file = FileHandle.open_path(file.path, file.options)
            return explain(file, node and file.at(node.address, node.name))
    except (_errors.Error, OSError, MemoryError):
        pass  # the short message is still true
    return None


def _explain_missing_path(bytes path, FileHandle file, Node group):
    cdef const char *text = path
    cdef h5fast_object *start = NULL if group is None else group.pointer
    cdef h5fast_object *found = NULL
    cdef h5fast_error error
    with nogil:
        status = core.h5fast_object_find_comparing(
            file.pointer, start, text, MOST_NAMES_COMPARED, &found, &error)
        core.h5fast_object_release(found)
    return text_of(error.message) if status == core.H5FAST_E_NOT_FOUND else None
