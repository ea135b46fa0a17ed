/* Finds chunks in the file, each in constant or logarithmic time. */
#ifndef H5FAST_CHUNKS_H
#define H5FAST_CHUNKS_H

#include "hdf5/object.h"

typedef struct {
  int64_t offset;     /* in the source, checked against its size */
  int64_t size;       /* 0: never written, so all fill. Without filters, exactly chunk_bytes. */
  uint32_t skip_mask; /* for h5fast_decode, raw edge chunks included */
} h5fast_chunk;

/* Under the lock. `origin` is the chunk's first element. */
h5fast_status h5fast_chunk_locate(h5fast_object *dataset, const int64_t *origin,
                                  h5fast_chunk *chunk, h5fast_error *error);

/* False once libhdf5 has been seen to defeat h5fast_chunk_locate, which then gives
 * H5FAST_E_UNSUPPORTED. No known version does. */
H5FAST_PRIVATE bool h5fast_chunks_can_be_located(void);

/* Names the chunk and its `problem`, as h5fast_decode reported them. */
h5fast_status h5fast_chunk_fail(const h5fast_object *dataset, const int64_t *origin,
                                h5fast_status status, const char *problem, h5fast_error *error);

#endif
