/* Streaming a virtual dataset, through a stream on each of its sources. */
#ifndef H5FAST_VIRTUAL_STREAM_H
#define H5FAST_VIRTUAL_STREAM_H

#include "convert/convert.h"
#include "model/object.h"

/* The calls on the streams of sources. */
typedef struct {
  /* Takes over the reference to `source`. */
  h5fast_status (*open)(h5fast_object *source, const h5fast_conversion *conversion,
                        int64_t *allocated, h5fast_stream **stream, h5fast_error *error);
  h5fast_status (*read)(h5fast_stream *stream, int64_t first_row, const h5fast_tensor *out,
                        int64_t *rows_read, h5fast_error *error);
  void (*close)(h5fast_stream *stream);
} h5fast_source_streams;

typedef struct h5fast_virtual_stream h5fast_virtual_stream;

/* For a dataset that has items. It adds what it allocates to `*allocated`, which max_bytes limits.
 * Close the stream even after a failure. */
h5fast_status h5fast_virtual_stream_open(h5fast_object *dataset,
                                         const h5fast_source_streams *sources, int64_t *allocated,
                                         h5fast_virtual_stream **stream, h5fast_error *error);
/* Gives up to `*rows` rows, at least one, in the dataset's own type and in the stream's buffer. */
h5fast_status h5fast_virtual_stream_read(h5fast_virtual_stream *stream, int64_t first_row,
                                         int64_t *rows, const uint8_t **items, h5fast_error *error);
void h5fast_virtual_stream_close(h5fast_virtual_stream *stream);

#endif
