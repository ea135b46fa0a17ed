/* Recognises the files that people mistake for HDF5. */
#ifndef H5FAST_PROBE_FOREIGN_H
#define H5FAST_PROBE_FOREIGN_H

#include "base/base.h"

/* What a file that starts with these bytes is, and what to do: a phrase to follow "this is".
 * NULL if it is nothing that we know. */
const char *h5fast_describe_foreign(const uint8_t *head, size_t head_bytes, int64_t file_bytes);

#endif
