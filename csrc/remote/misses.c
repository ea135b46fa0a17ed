#include "remote/misses.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
  BLOCK = H5FAST_CACHE_BLOCK_BYTES,
  /* Structures lie close together, and these bytes take a small part of a round trip. */
  LEAST_FETCH_BYTES = 64 << 10,
  MOST_READ_AHEAD_BYTES = 16 << 20,
  /* More stretches than this are a plan, which knows what it needs. */
  MOST_WIDENED_STRETCHES = 4,
  /* Work that keeps missing reads all that it has read before each time, so its fetches grow. */
  ATTEMPTS_PER_DOUBLING = 4
};

/* ---- Filling the cache ---- */

/* Pins the ranges' blocks that are cached, and lists the stretches of those that are not. Stops,
 * and gives false, at `most_bytes` of both. */
static bool find_absent(h5fast_wanted_list *ranges, int64_t most_bytes, h5fast_pins *pins,
                        h5fast_wanted_list *absent) {
  h5fast_wanted_sort(ranges);
  int64_t at = 0;
  for (size_t i = 0; i < ranges->count; i++) {
    const h5fast_wanted *range = &ranges->ranges[i];
    if (i && range->remote != range[-1].remote) at = 0;
    for (at = H5FAST_MAX(at, range->offset / BLOCK * BLOCK); at < range->offset + range->size;
         at = h5fast_size_add(at, BLOCK)) {
      if ((most_bytes -= BLOCK) < 0) return false;
      if (h5fast_blocks_pin(range->remote, at, pins)) continue;
      int64_t size = H5FAST_MIN(BLOCK, range->remote->size - at);
      h5fast_wanted *last = absent->count ? &absent->ranges[absent->count - 1] : NULL;
      if (last && last->remote == range->remote && last->offset + last->size == at) {
        last->size += size;
      } else {
        h5fast_wanted_add(absent, (h5fast_wanted){range->remote, at, size, NULL});
      }
    }
  }
  return true;
}

/* A stretch that begins where an earlier one ended gets twice that one's length. The cache itself
 * remembers this, so any number of sequential readers may take turns. */
static void read_ahead(h5fast_wanted *stretch, int64_t least) {
  const h5fast_remote *remote = stretch->remote;
  int64_t streak = stretch->offset ? h5fast_blocks_streak(remote, stretch->offset - 1) : 0;
  int64_t size = H5FAST_MIN(H5FAST_MAX(least, 2 * streak), MOST_READ_AHEAD_BYTES);
  size = H5FAST_MIN(size, remote->size - stretch->offset);
  while (stretch->size < size && !h5fast_blocks_streak(remote, stretch->offset + stretch->size)) {
    stretch->size += H5FAST_MIN(BLOCK, remote->size - stretch->offset - stretch->size);
  }
}

/* Nothing is cached until the transport has vouched for its version, so all of it lands in one
 * buffer first. */
static h5fast_status fetch_stretches(h5fast_wanted_list *stretches, h5fast_pins *pins,
                                     h5fast_error *error) {
  h5fast_wanted *first = stretches->ranges, *end = first + stretches->count;
  int64_t bytes = 0;
  for (h5fast_wanted *each = first; each < end; each++) bytes += each->size;
  uint8_t *buffer = malloc((size_t)bytes), *next = buffer;
  if (!buffer) return h5fast_fail_memory(error, first->remote->name, NULL);
  for (h5fast_wanted *each = first; each < end; next += each++->size) each->to = next;
  first->remote->fetches++;
  h5fast_status status = h5fast_fetch_all(stretches, error);
  for (h5fast_wanted *each = first; each < end && status == H5FAST_OK; each++) {
    if (!h5fast_blocks_add(each->remote, each->offset, each->to, each->size, each->size, pins)) {
      status = h5fast_fail_memory(error, each->remote->name, NULL);
    }
  }
  free(buffer);
  return status;
}

/* Fetches nothing, and clears `*fits`, if the ranges come to more than `most_bytes`. */
static h5fast_status fill_cache(h5fast_wanted_list *ranges, int64_t least_bytes, int64_t most_bytes,
                                h5fast_pins *pins, bool *fits, h5fast_error *error) {
  h5fast_wanted_list absent = {0};
  *fits = find_absent(ranges, most_bytes, pins, &absent);
  h5fast_status status = H5FAST_OK;
  if (ranges->lacked_memory || absent.lacked_memory) {
    status = h5fast_fail_memory(error, NULL, NULL);
  } else if (absent.count && *fits) {
    for (size_t i = 0; absent.count <= MOST_WIDENED_STRETCHES && i < absent.count; i++) {
      read_ahead(&absent.ranges[i], least_bytes);
    }
    h5fast_wanted_merge(&absent);
    status = fetch_stretches(&absent, pins, error);
  }
  free(absent.ranges);
  ranges->count = 0;
  return status;
}

h5fast_status h5fast_fetch_into_cache(h5fast_wanted_list *ranges, h5fast_pins *pins,
                                      h5fast_error *error) {
  return fill_cache(ranges, LEAST_FETCH_BYTES, INT64_MAX, pins, &(bool){0}, error);
}

/* ---- Repeating work ---- */

bool h5fast_read_or_miss(const h5fast_source *source, const h5fast_read *read,
                         h5fast_misses *misses) {
  int64_t offset = h5fast_source_base(source) + read->offset;
  if (h5fast_blocks_copy(source->remote, offset, read->size, read->to)) return true;
  h5fast_wanted_add(&misses->ranges, (h5fast_wanted){source->remote, offset, read->size, NULL});
  return false;
}

static h5fast_status fetch_noted(h5fast_misses *misses, const h5fast_file *file,
                                 h5fast_error *error) {
  int doublings = H5FAST_MIN(misses->attempts / ATTEMPTS_PER_DOUBLING, 16);
  misses->attempts++;
  int64_t room = H5FAST_MAX(file->options.max_bytes, H5FAST_BLOCK_CACHE_BYTES) -
                 (int64_t)misses->pins.count * BLOCK;
  bool fits;
  H5FAST_TRY(fill_cache(&misses->ranges, (int64_t)LEAST_FETCH_BYTES << doublings, room,
                        &misses->pins, &fits, error));
  if (fits) return H5FAST_OK;
  return h5fast_fail(error, H5FAST_E_LIMIT, file->name, NULL,
                     "libhdf5 must read this, and all that it reads in one step must be fetched "
                     "first, which takes more than max_bytes, %" PRId64
                     "; read less at a time, or raise the limit",
                     file->options.max_bytes);
}

bool h5fast_misses_fetch(h5fast_misses *misses, const h5fast_file *file, h5fast_status *status,
                         h5fast_error *error) {
  if (h5fast_has_missed(misses) && (*status = fetch_noted(misses, file, error)) == H5FAST_OK)
    return true;
  h5fast_blocks_unpin(&misses->pins);
  free(misses->ranges.ranges);
  return false;
}
