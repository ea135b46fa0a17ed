/* A read is served by what has arrived for its call, or else by the block cache, or else fetched.
 */
#include "remote/source.h"

#include <stdlib.h>
#include <string.h>

#include "remote/misses.h"
#include "source/kind.h"

/* A read this long is data, which would only push metadata out of the cache. */
enum { LEAST_UNCACHED_BYTES = 2 << 20 };

/* Only `long_reads` are written by other threads. The others may be on the caller's stack, which is
 * not there while a transport has switched greenlets. */
static h5fast_status fetch(h5fast_wanted_list *short_reads, h5fast_wanted_list *long_reads,
                           h5fast_error *error) {
  if (long_reads->count || long_reads->lacked_memory)
    H5FAST_TRY(h5fast_fetch_all(long_reads, error));
  size_t count = short_reads->count;
  h5fast_pins pins = {0};
  h5fast_status status = h5fast_fetch_into_cache(short_reads, &pins, error);
  for (size_t i = 0; status == H5FAST_OK && i < count; i++) {
    const h5fast_wanted *range = &short_reads->ranges[i];
    h5fast_blocks_copy(range->remote, range->offset, range->size, range->to);
  }
  h5fast_blocks_unpin(&pins);
  return status;
}

static h5fast_status read_remote(const h5fast_source *source, const h5fast_read *reads, int count,
                                 const char *object, h5fast_error *error) {
  (void)object;
  const h5fast_batch *fetched = source->arrived ? *source->arrived : NULL;
  h5fast_wanted_list short_reads = {0}, long_reads = {0};
  bool has_missed = false;
  for (const h5fast_read *read = reads; read < reads + count; read++) {
    h5fast_wanted range = {source->remote, source->base + read->offset, read->size, read->to};
    if ((fetched && h5fast_batch_copy(fetched, range)) ||
        h5fast_blocks_copy(range.remote, range.offset, range.size, range.to)) {
      continue;
    }
    has_missed = true;
    h5fast_wanted_add(range.size < LEAST_UNCACHED_BYTES ? &short_reads : &long_reads, range);
  }
  if (!has_missed) return H5FAST_OK;
  h5fast_status status = fetch(&short_reads, &long_reads, error);
  free(short_reads.ranges);
  free(long_reads.ranges);
  return status;
}

/* This kind needs no `verify`: every batch has been held to the first version as it was fetched. */
static const h5fast_source_kind remote_kind = {.read = read_remote};

h5fast_status h5fast_source_open_remote(h5fast_remote *remote, const char *name,
                                        h5fast_source **source, h5fast_error *error) {
  /* Tasks read from memory that has been fetched for them, a little as they would by pread. */
  static const h5fast_source_costs costs = {600, 4096};
  *source = h5fast_source_create(&remote_kind, costs, remote->size, name);
  if (!*source) return h5fast_fail_memory(error, name, NULL);
  h5fast_remote_retain(remote);
  (*source)->remote = remote;
  /* Equal for all sources on this version of the object, and for no others. */
  int64_t serial = (int64_t)remote->serial;
  (*source)->stamp = (h5fast_stamp){
      .device = UINT64_MAX, .inode = remote->serial, .size = remote->size, .modified_ns = serial};
  return H5FAST_OK;
}

h5fast_status h5fast_remote_beside(h5fast_remote *from, const char *path, h5fast_remote **found,
                                   h5fast_error *error) {
  H5FAST_TRY(h5fast_remote_open_beside(from->root, path, error));
  *found = h5fast_remote_find_beside(from->root, path);
  return (*found)->is_missing ? H5FAST_E_NOT_FOUND : H5FAST_OK;
}
