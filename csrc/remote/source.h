/* The kind of source that fetches its bytes by ranges. */
#ifndef H5FAST_REMOTE_H
#define H5FAST_REMOTE_H

#include "remote/batch.h"
#include "source/source.h"

/* The source takes a reference of its own to `remote`, for whoever frees it to release. */
h5fast_status h5fast_source_open_remote(h5fast_remote *remote, const char *name,
                                        h5fast_source **source, h5fast_error *error);

/* True if the source has a URL, so that other files can lie beside it. */
static inline bool h5fast_source_has_url(const h5fast_source *source) {
  return source->remote && source->remote->has_prefix;
}

/* The neighbour at `path` below the prefix of `from`'s root, or H5FAST_E_NOT_FOUND with no message.
 * It lasts as long as `from`. */
h5fast_status h5fast_remote_beside(h5fast_remote *from, const char *path, h5fast_remote **found,
                                   h5fast_error *error);

/* A root that calls a checked and complete reader, which it will close. Its context is a copy of
 * the reader. NULL for want of memory. */
h5fast_remote *h5fast_remote_from_reader(const h5fast_reader *reader);

#endif
