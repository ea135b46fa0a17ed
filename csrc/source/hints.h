/* Prefetching: telling storage of scattered reads in advance, so that it works on many at once. */
#ifndef H5FAST_HINTS_H
#define H5FAST_HINTS_H

#include "source/source.h"

/* Merges neighbouring ranges into runs, and prefetches each. Start with a zeroed one. */
typedef struct {
  const h5fast_source *source;
  int64_t start, end; /* the run being gathered */
  int64_t runs;
  /* If set, it is told of each read, and nothing is prefetched. */
  void (*list)(void *context, const h5fast_source *source, h5fast_read read);
  void *context;
} h5fast_hints;

/* Whether reading this byte would wait for storage. Finding out may take that wait. */
bool h5fast_source_is_cold(const h5fast_source *source, int64_t offset);

void h5fast_hints_add(h5fast_hints *hints, const h5fast_source *source, int64_t offset,
                      int64_t size);
/* The same for a read that goes unchanged to `to`, or with NULL to a buffer. */
void h5fast_hints_add_to(h5fast_hints *hints, const h5fast_source *source, int64_t offset,
                         int64_t size, void *to);
void h5fast_hints_flush(h5fast_hints *hints);

#endif
