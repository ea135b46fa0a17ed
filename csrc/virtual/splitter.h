/* The state of one request on a virtual dataset. split.c cuts it into pieces, and
 * piece.c sends each to its source, through forward.c. */
#ifndef H5FAST_SPLITTER_H
#define H5FAST_SPLITTER_H

#include "virtual/queue.h"

/* One axis of the request, ascending. */
typedef struct {
  h5fast_axis axis;
  const int64_t *places;
  int64_t bit_pitch; /* in the bitmap; 0 if all slabs cover the whole axis, so one bit serves */
} h5fast_pick;

/* `first`, and so on by `step`; or a list. */
typedef struct {
  int64_t first, step;
  int64_t *list;
} h5fast_series;

/* One axis of a piece: which of the pick's items, and their positions in the slab's span. */
typedef struct {
  int64_t count;
  h5fast_series items, positions;
} h5fast_cut;

typedef struct {
  h5fast_source_queue *queue;
  const h5fast_request *request;
  const h5fast_virtual *layout;
  int rank;
  h5fast_pick *picks;
  char *destination;
  const h5fast_target_slab **touched;
  int64_t touched_count, rows_walked;
  uint64_t *bitmap;
  int64_t bits, marked;

  /* The piece being taken. */
  h5fast_cut *cuts;
  const h5fast_span *spans;
  h5fast_held_source held; /* without an object for fill */
  h5fast_slabs part;
  bool is_partly_marked;
  h5fast_axis *axes; /* of the request on the source, as are the next two */
  const int64_t **places;
  int64_t *positions;
  struct {
    int64_t ordinal, count, offset, stride;
  } run;
  int64_t *points, *point_offsets, point_count, point_capacity;
} h5fast_splitter;

static inline void *h5fast_split_take(h5fast_splitter *split, int64_t count, size_t size) {
  return h5fast_arena_take(&split->queue->scratch, count, size);
}

static inline h5fast_status h5fast_split_fail_take(const h5fast_splitter *split) {
  h5fast_source_queue *queue = split->queue;
  return H5FAST_OBJECT_FAIL_ARENA(queue->error, split->request->dataset, &queue->scratch);
}

static inline int64_t h5fast_series_nth(const h5fast_series *numbers, int64_t i) {
  return numbers->list ? numbers->list[i] : numbers->first + i * numbers->step;
}

static inline bool h5fast_split_is_marked(const h5fast_splitter *split, int64_t bit) {
  return split->bitmap[bit / 64] >> bit % 64 & 1;
}

/* ---- split.c ---- */

/* Queues what a request on a virtual dataset needs of its sources. */
h5fast_status h5fast_virtual_split(h5fast_source_queue *queue, const h5fast_request *request);

static inline h5fast_status h5fast_split_poll(const h5fast_splitter *split) {
  return h5fast_call_poll(split->queue->call, 0, split->held.owner, split->queue->error);
}

/* ---- forward.c ---- */

/* Reads a request on `held->object`, whose conversion starts from the type of `held->owner`. */
h5fast_status h5fast_virtual_forward(h5fast_source_queue *queue, h5fast_request *request,
                                     const h5fast_held_source *held);
/* The same for a request on the `unmapped` items of `dataset`. */
h5fast_status h5fast_virtual_fill(h5fast_source_queue *queue, h5fast_request *request,
                                  h5fast_object *dataset);

/* ---- piece.c ---- */

/* Queues the unmarked items of the piece in `cuts`, whose source is open in `held`. */
h5fast_status h5fast_split_send_piece(h5fast_splitter *split,
                                      const h5fast_virtual_mapping *mapping);
/* Queues the fill value for every item that is still unmarked. */
h5fast_status h5fast_split_send_fill(h5fast_splitter *split);

#endif
