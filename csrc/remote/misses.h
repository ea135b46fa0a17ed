/* Filling the block cache with what reads have missed.
 *
 * Work that may not wait for a remote file, because it holds libhdf5's lock, is lent a list of
 * misses. A read that the cache cannot serve is noted there, and fails. Afterwards, with no lock
 * held, all that was noted is fetched in one batch and pinned in the cache, and the work is
 * repeated. Each attempt pins more, so the repeats come to an end. */
#ifndef H5FAST_MISSES_H
#define H5FAST_MISSES_H

#include "model/file.h"
#include "remote/batch.h"
#include "remote/blocks.h"

/* Begin with zeros. */
typedef struct {
  h5fast_wanted_list ranges;
  h5fast_pins pins;
  int attempts;
} h5fast_misses;

static inline bool h5fast_has_missed(const h5fast_misses *misses) {
  return misses->ranges.count || misses->ranges.lacked_memory;
}

/* Copies bytes of a remote source from the cache, or else notes them and returns false. */
bool h5fast_read_or_miss(const h5fast_source *source, const h5fast_read *read,
                         h5fast_misses *misses);

/* After an attempt on `file` that gave `*status`. True if misses were noted and are now fetched, so
 * that the attempt must be repeated. Otherwise the list is freed, and `*status` is the result. */
bool h5fast_misses_fetch(h5fast_misses *misses, const h5fast_file *file, h5fast_status *status,
                         h5fast_error *error);

/* Brings the ranges into the cache, and pins them. Uses up the list. */
h5fast_status h5fast_fetch_into_cache(h5fast_wanted_list *ranges, h5fast_pins *pins,
                                      h5fast_error *error);

#endif
