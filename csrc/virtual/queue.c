#include "virtual/queue.h"

#include <stdlib.h>
#include <string.h>

#include "catalog/object.h"
#include "codec/cache.h"
#include "engine/direct.h"

enum { FEW_REQUESTS = 4, MOST_REQUESTS = 4096, MOST_BYTES = 8 << 20, FEW_SOURCES = 2 };

static void clear(h5fast_source_queue *queue) {
  queue->arena = H5FAST_ARENA_ON(queue->first_block);
  queue->count = queue->capacity = 0;
  queue->held_count = 0;
}

h5fast_source_queue *h5fast_queue_create(const h5fast_object *dataset, h5fast_call *call,
                                         h5fast_stored_reader read_stored, h5fast_error *error) {
  h5fast_source_queue *queue = malloc(sizeof *queue);
  if (!queue) return NULL;
  queue->call = call;
  queue->read_stored = read_stored;
  queue->depth = queue->most_held = 0;
  queue->error = error;
  queue->scratch = H5FAST_ARENA_ON(queue->first_scratch);
  /* A fixed allowance serves every small read, however little max_bytes leaves. */
  queue->scratch.limit = H5FAST_MAX(dataset->file->options.max_bytes - call->allocated, MOST_BYTES);
  clear(queue);
  return queue;
}

void h5fast_queue_destroy(h5fast_source_queue *queue) {
  h5fast_arena_free(&queue->scratch);
  free(queue);
}

static h5fast_status run(h5fast_source_queue *queue) {
  h5fast_request *requests = queue->requests;
  int64_t offset;
  size_t size;
  /* Checking a source by its path covers what reading it would check by its descriptor. */
  if (queue->count == 1 && queue->held_count == 1 && queue->held->object == requests->dataset &&
      queue->held->source->path && h5fast_is_direct(requests, &offset, &size)) {
    return h5fast_source_read(requests->dataset->file->source, offset, size, requests->destination,
                              requests->dataset->name, queue->error);
  }
  /* The requests were made from the last mapping to the first, and storage prefers to go forward.
   */
  for (size_t low = 0, high = queue->count - 1; low < high; low++, high--) {
    h5fast_request swapped = requests[low];
    requests[low] = requests[high];
    requests[high] = swapped;
  }
  return queue->read_stored(requests, queue->count, queue->call, queue->error);
}

h5fast_status h5fast_queue_flush(h5fast_source_queue *queue, h5fast_status status) {
  if (!status && queue->count) status = run(queue);
  for (const h5fast_held_source *held = queue->held; held < queue->held + queue->held_count;
       held++) {
    if (held->source && status != H5FAST_E_CANCELLED &&
        h5fast_virtual_source_verify(held->owner, held->source, queue->error)) {
      status = H5FAST_E_CHANGED;
    }
    h5fast_object_release(held->object);
    h5fast_object_release(held->owner);
  }
  h5fast_arena_free(&queue->arena);
  clear(queue);
  return status;
}

static const h5fast_held_source *find_held(const h5fast_source_queue *queue,
                                           const h5fast_held_source *wanted) {
  for (int i = queue->held_count - 1; i >= 0; i--) {
    const h5fast_held_source *held = &queue->held[i];
    if (held->source == wanted->source && (held->source || held->owner == wanted->owner) &&
        (!wanted->object || held->object == wanted->object)) {
      return held;
    }
  }
  return NULL;
}

h5fast_status h5fast_queue_open(h5fast_source_queue *queue, h5fast_held_source *held) {
  const h5fast_held_source *known = find_held(queue, held);
  bool exists;
  if (known) {
    h5fast_object_retain(held->object = known->object);
    return H5FAST_OK;
  }
  H5FAST_TRY(
      h5fast_virtual_source_open(held->owner, held->source, &held->object, &exists, queue->error));
  h5fast_shelf_hold_for(held->object->shelf, held->owner->shelf);
  return H5FAST_OK;
}

h5fast_status h5fast_queue_hold(h5fast_source_queue *queue, const h5fast_held_source *held) {
  if (find_held(queue, held)) return H5FAST_OK;
  if (queue->held_count >= FEW_SOURCES) { /* asking for the limit costs a system call */
    if (!queue->most_held)
      queue->most_held = H5FAST_MIN(h5fast_virtual_sources_at_once(), H5FAST_MOST_HELD_SOURCES);
    if (queue->held_count >= queue->most_held) H5FAST_TRY(h5fast_queue_flush(queue, H5FAST_OK));
  }
  h5fast_object_retain(held->owner);
  if (held->object) h5fast_object_retain(held->object);
  queue->held[queue->held_count++] = *held;
  return H5FAST_OK;
}

static void *copy_of(h5fast_source_queue *queue, const void *items, int64_t count, size_t size) {
  void *copy = h5fast_arena_take(&queue->arena, count, size);
  return copy && count ? memcpy(copy, items, (size_t)count * size) : copy;
}

static bool append(h5fast_source_queue *queue, h5fast_request request) {
  int rank = h5fast_request_rank(&request);
  h5fast_axis *axes = copy_of(queue, request.axes, rank, sizeof *axes);
  const int64_t **places =
      request.places ? copy_of(queue, request.places, rank, sizeof *places) : NULL;
  if (!axes || (request.places && !places)) return false;
  for (int i = 0; i < rank; i++) {
    int64_t count = axes[i].count;
    if (axes[i].indices && !(axes[i].indices = copy_of(queue, axes[i].indices, count, 8)))
      return false;
    if (places && places[i] && !(places[i] = copy_of(queue, places[i], count, 8))) return false;
  }
  if (queue->count == queue->capacity) {
    size_t capacity = H5FAST_MAX(4 * queue->capacity, FEW_REQUESTS);
    h5fast_request *requests = h5fast_arena_take(&queue->arena, (int64_t)capacity, sizeof request);
    if (!requests) return false;
    if (queue->count) memcpy(requests, queue->requests, queue->count * sizeof request);
    queue->requests = requests;
    queue->capacity = capacity;
  }
  request.axes = axes;
  request.places = places;
  queue->requests[queue->count++] = request;
  return true;
}

h5fast_status h5fast_queue_add(h5fast_source_queue *queue, const h5fast_request *request,
                               const h5fast_held_source *held) {
  if (queue->count == MOST_REQUESTS || queue->arena.used > MOST_BYTES) {
    H5FAST_TRY(h5fast_queue_flush(queue, H5FAST_OK));
    H5FAST_TRY(h5fast_call_poll(queue->call, 0, request->dataset, queue->error));
  }
  if (held) H5FAST_TRY(h5fast_queue_hold(queue, held));
  return append(queue, *request) ? H5FAST_OK
                                 : H5FAST_OBJECT_FAIL_MEMORY(queue->error, request->dataset);
}
