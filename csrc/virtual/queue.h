/* The requests that a read of virtual datasets makes on their sources. They wait here, so that many
 * run as one plan, until they are too many or hold too many sources open. */
#ifndef H5FAST_SOURCE_QUEUE_H
#define H5FAST_SOURCE_QUEUE_H

#include "model/request.h"
#include "virtual/dataset.h"

enum { H5FAST_MOST_HELD_SOURCES = 64 };

/* An open source of the virtual dataset `owner`. */
typedef struct {
  h5fast_object *owner, *object;
  h5fast_virtual_source *source;
} h5fast_held_source;

/* Reads requests on datasets that are not virtual. */
typedef h5fast_status (*h5fast_stored_reader)(const h5fast_request *requests, size_t count,
                                              h5fast_call *call, h5fast_error *error);

/* On the heap: see h5fast_call. */
typedef struct {
  h5fast_call *call;
  h5fast_stored_reader read_stored;
  h5fast_identity chain[H5FAST_MAX_VIRTUAL_NESTING];
  int depth;
  h5fast_error *error;

  h5fast_request *requests;
  size_t count, capacity;
  h5fast_held_source held[H5FAST_MOST_HELD_SOURCES];
  int held_count, most_held;
  h5fast_arena arena;   /* for the requests */
  h5fast_arena scratch; /* for whoever makes them, who rewinds it */
  int64_t first_block[256], first_scratch[512];
} h5fast_source_queue;

/* NULL for want of memory. */
h5fast_source_queue *h5fast_queue_create(const h5fast_object *dataset, h5fast_call *call,
                                         h5fast_stored_reader read_stored, h5fast_error *error);
/* Runs what is waiting, unless `status` is a failure, and lets its sources go. Then a source that
 * has changed is the cause of any failure, and a success cannot be trusted. */
h5fast_status h5fast_queue_flush(h5fast_source_queue *queue, h5fast_status status);
void h5fast_queue_destroy(h5fast_source_queue *queue);

/* Sets `held->object` to a new reference. */
h5fast_status h5fast_queue_open(h5fast_source_queue *queue, h5fast_held_source *held);
/* Keeps the source open until the next flush. */
h5fast_status h5fast_queue_hold(h5fast_source_queue *queue, const h5fast_held_source *held);
/* Copies a request on a dataset that is not virtual. `held` keeps that alive, unless it is NULL. */
h5fast_status h5fast_queue_add(h5fast_source_queue *queue, const h5fast_request *request,
                               const h5fast_held_source *held);

#endif
