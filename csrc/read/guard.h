/* What we do about the data that libhdf5 would read wrongly, or refuses wrongly. */
#ifndef H5FAST_GUARD_H
#define H5FAST_GUARD_H

#include "model/object.h"

/* The one check before libhdf5 reads a part. It refuses an untrusted file, missing filters, a
 * damaged index, chunks of the wrong size, and raw files that are short or forbidden. */
h5fast_status h5fast_guard_part(h5fast_object *dataset, const h5fast_part *part,
                                h5fast_error *error);

/* For a part within one chunk, which libhdf5 has just called damaged in `error`. Some writers do
 * not pad a chunk that crosses the dataset's edge, and libhdf5 refuses those since version 2.2. So
 * we decode it, if we can. If it is really damaged, that gives an error that says how. */
h5fast_status h5fast_read_refused_chunk(h5fast_object *dataset, const h5fast_part *part, void *out,
                                        h5fast_error *error);

#endif
