/* Turns the ranges that a call wants into requests, and sees them through.
 *
 * Ranges that lie close together share a request, and long ones are split so that many connections
 * share the work. Requests do not overlap, and are in the order of their objects and offsets. */
#ifndef H5FAST_BATCH_H
#define H5FAST_BATCH_H

#include "remote/transport.h"

typedef struct {
  h5fast_remote *remote;
  int64_t offset, size; /* in the object */
  uint8_t *to;          /* where the bytes may land unchanged, or NULL */
} h5fast_wanted;

/* A list that grows. Begin with zeros, and free `ranges`. */
typedef struct {
  h5fast_wanted *ranges;
  size_t count, capacity;
  bool is_merged;     /* no more gaps are worth reading through */
  bool lacked_memory; /* so a range is missing */
} h5fast_wanted_list;

void h5fast_wanted_add(h5fast_wanted_list *list, h5fast_wanted range);
void h5fast_wanted_sort(h5fast_wanted_list *list);
/* For a caller that has a use for the gaps that a batch would read through: makes them part of the
 * ranges. The list is sorted and not empty, and no range has a `to`. */
void h5fast_wanted_merge(h5fast_wanted_list *list);

typedef struct h5fast_batch {
  h5fast_range_request *requests;
  size_t count;
  /* Of the requests, in order: [0, freed) have given up their buffers, [0, arrived) are complete,
   * and [0, started) have been given to the transport. */
  size_t freed, arrived, started;
  int64_t buffered, window; /* bytes in buffers, and the most that may be */
  const h5fast_transport *transport;
  void *transport_batch;
} h5fast_batch;

/* Sorts `wanted`. `spare_bytes` is what max_bytes leaves for buffers. NULL for want of memory. */
h5fast_batch *h5fast_batch_create(h5fast_wanted_list *wanted, int64_t spare_bytes);

/* Starts as many requests as the window holds, or one if none is under way. Returns when any has
 * arrived, or after a moment. */
h5fast_status h5fast_batch_advance(h5fast_batch *batch, h5fast_error *error);
/* Frees the buffers of the requests before `end`, which have arrived. */
void h5fast_batch_free_before(h5fast_batch *batch, size_t end);

/* Stops the requests, frees the batch, and returns `status` unless a changed object overrides it.
 * Afterwards nothing writes to a destination. */
h5fast_status h5fast_batch_finish(h5fast_batch *batch, h5fast_status status, h5fast_error *error);

/* The last request that does not begin after this byte. */
size_t h5fast_batch_find(const h5fast_batch *batch, const h5fast_remote *remote, int64_t offset);
/* False unless all of the range has arrived, and is still at hand. */
bool h5fast_batch_copy(const h5fast_batch *batch, h5fast_wanted range);

/* A whole batch, of ranges that all have a `to`. */
h5fast_status h5fast_fetch_all(h5fast_wanted_list *wanted, h5fast_error *error);

#endif
