/* Where a name found inside a remote file leads. It is never a URL, and never a local path. */
#ifndef H5FAST_REMOTE_PATHS_H
#define H5FAST_REMOTE_PATHS_H

#include "base/base.h"

/* Writes the path of `name`, which the object at `from` holds, to `path`. Both paths count from the
 * prefix of the file that the caller opened; `from` is NULL for that file itself. False if `name`
 * would lead out of the prefix, or does not fit. */
bool h5fast_resolve_below_prefix(const char *from, const char *name, char *path, size_t capacity);

#endif
