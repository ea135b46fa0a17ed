/* Turns one piece of a request on a virtual dataset into requests on its source.
 *
 * If a mapping's two sides have the same shape, a piece is one request. Otherwise it is walked in C
 * order for runs of consecutive ordinals. Long runs become boxes of the source, and the rest a list
 * of points. */
#include "virtual/splitter.h"

enum { SHORTEST_RUN = 64, MOST_POINTS = 1 << 16, ROWS_PER_POLL = 4096 };

static int64_t offset_of(const h5fast_pick *along, int64_t item) {
  return (along->places ? along->places[item] : item) * along->axis.stride;
}

static h5fast_status fail_too_small(const h5fast_splitter *split) {
  return h5fast_virtual_fail_too_small(split->held.owner, split->held.object, split->queue->error);
}

static int64_t source_length(const h5fast_splitter *split, int axis) {
  const h5fast_object *source = split->held.object;
  return !source ? INT64_MAX : source->rank ? source->shape[axis] : 1;
}

static h5fast_status send(h5fast_splitter *split, bool flat, int64_t offset) {
  h5fast_object *source = split->held.object;
  h5fast_request request = {.dataset = source ? source : (h5fast_object *)&split->layout->unmapped,
                            .axes = split->axes,
                            .places = split->places,
                            .flat = flat,
                            .destination = split->destination + offset,
                            .conversion = split->request->conversion,
                            .form = split->request->form};
  return source ? h5fast_virtual_forward(split->queue, &request, &split->held)
                : h5fast_virtual_fill(split->queue, &request, split->held.owner);
}

/* Has an axis of the source take these ascending positions of its span. */
static h5fast_status aim(h5fast_splitter *split, int axis, const h5fast_span *span,
                         const h5fast_series *positions, int64_t count, int64_t stride,
                         const int64_t *places) {
  if (h5fast_span_coordinate(span, h5fast_series_nth(positions, count - 1)) >=
      source_length(split, axis))
    return fail_too_small(split);
  h5fast_axis *made = &split->axes[axis];
  *made = (h5fast_axis){h5fast_span_coordinate(span, h5fast_series_nth(positions, 0)), 1, count,
                        NULL, stride};
  split->places[axis] = places;
  if (!places && (count == 1 || (!positions->list && span->block == 1))) {
    if (count > 1) made->step = positions->step * span->stride;
    return H5FAST_OK;
  }
  int64_t *indices = h5fast_split_take(split, count, sizeof *indices);
  if (!(made->indices = indices)) return h5fast_split_fail_take(split);
  for (int64_t i = 0; i < count; i++)
    indices[i] = h5fast_span_coordinate(span, h5fast_series_nth(positions, i));
  return H5FAST_OK;
}

/* True if both sides of the mapping are one slab, of one shape but for axes of length 1. */
static bool sides_match(const h5fast_splitter *split, const h5fast_virtual_mapping *mapping) {
  if (mapping->target.count != 1 || split->part.count != 1) return false;
  const h5fast_span *theirs = split->part.spans, *end = theirs + split->part.rank;
  for (int axis = 0; axis < split->rank; axis++) {
    if (split->spans[axis].length == 1) {
      if (split->cuts[axis].count > 1) return false; /* an index is repeated */
      continue;
    }
    while (theirs < end && theirs->length == 1) theirs++;
    if (theirs == end || theirs++->length != split->spans[axis].length) return false;
  }
  return true;
}

static h5fast_status send_matching(h5fast_splitter *split) {
  int64_t offset = 0;
  for (int own = 0; own < split->rank; own++) {
    const h5fast_cut *taken = &split->cuts[own];
    if (taken->count == 1) offset += offset_of(&split->picks[own], taken->items.first);
  }
  for (int axis = 0, own = 0; axis < split->part.rank; axis++) {
    const h5fast_span *span = &split->part.spans[axis];
    if (span->length == 1) {
      H5FAST_TRY(aim(split, axis, span, &(h5fast_series){0}, 1, 0, NULL));
      continue;
    }
    while (split->spans[own].length == 1) own++;
    const h5fast_pick *along = &split->picks[own];
    const h5fast_cut *taken = &split->cuts[own++];
    int64_t stride = along->axis.stride, *places = NULL;
    if (taken->count > 1 && (along->places || taken->items.list)) {
      if (!(places = h5fast_split_take(split, taken->count, sizeof *places)))
        return h5fast_split_fail_take(split);
      for (int64_t i = 0; i < taken->count; i++) {
        int64_t item = h5fast_series_nth(&taken->items, i);
        places[i] = along->places ? along->places[item] : item;
      }
    } else if (taken->count > 1) {
      offset += offset_of(along, taken->items.first);
      stride *= taken->items.step;
    }
    H5FAST_TRY(aim(split, axis, span, &taken->positions, taken->count, stride, places));
  }
  return send(split, false, offset);
}

static h5fast_status send_points(h5fast_splitter *split) {
  if (!split->point_count) return H5FAST_OK;
  *split->axes = (h5fast_axis){.count = split->point_count, .indices = split->points, .stride = 1};
  *split->places = split->point_offsets;
  split->point_count = 0;
  H5FAST_TRY(send(split, true, 0));
  return h5fast_split_poll(split);
}

static h5fast_status add_point(h5fast_splitter *split, int64_t ordinal, int64_t offset) {
  const h5fast_span *spans = h5fast_slabs_locate(&split->part, ordinal, split->positions);
  int64_t index = 0;
  for (int axis = 0; axis < split->part.rank; axis++) {
    int64_t at = h5fast_span_coordinate(&spans[axis], split->positions[axis]);
    if (at >= source_length(split, axis)) return fail_too_small(split);
    index = h5fast_size_add(h5fast_size_multiply(index, source_length(split, axis)), at);
  }
  split->points[split->point_count] = index;
  split->point_offsets[split->point_count++] = offset;
  return split->point_count == split->point_capacity ? send_points(split) : H5FAST_OK;
}

/* Sends the largest box of the source with which the run begins, and says how many items it has. */
static h5fast_status send_box(h5fast_splitter *split, int64_t *items) {
  const int64_t *positions = split->positions;
  const h5fast_span *spans =
      h5fast_slabs_locate(&split->part, split->run.ordinal, split->positions);
  int outer = split->part.rank - 1;
  while (outer > 0 && positions[outer] == 0 && spans[outer - 1].weight <= split->run.count &&
         spans[outer - 1].weight == spans[outer].length * spans[outer].weight) {
    outer--;
  }
  int64_t along_outer =
      H5FAST_MIN(split->run.count / spans[outer].weight, spans[outer].length - positions[outer]);
  *items = along_outer * spans[outer].weight;
  for (int axis = 0; axis < split->part.rank; axis++) {
    int64_t count = axis < outer ? 1 : axis == outer ? along_outer : spans[axis].length;
    H5FAST_TRY(aim(split, axis, &spans[axis], &(h5fast_series){positions[axis], 1, NULL}, count,
                   axis < outer ? 0 : spans[axis].weight * split->run.stride, NULL));
  }
  return send(split, false, split->run.offset);
}

static h5fast_status end_run(h5fast_splitter *split) {
  for (int64_t items; split->run.count > 0; split->run.count -= items) {
    if (split->run.count < SHORTEST_RUN) {
      items = 1;
      H5FAST_TRY(add_point(split, split->run.ordinal, split->run.offset));
    } else {
      const h5fast_arena earlier = split->queue->scratch;
      H5FAST_TRY(send_box(split, &items));
      h5fast_arena_rewind(&split->queue->scratch, &earlier);
    }
    split->run.ordinal += items;
    split->run.offset += items * split->run.stride;
  }
  return H5FAST_OK;
}

static h5fast_status extend_run(h5fast_splitter *split, int64_t ordinal, int64_t count,
                                int64_t offset, int64_t stride) {
  __typeof__(split->run) *run = &split->run;
  int64_t pitch = run->count == 1 ? offset - run->offset : run->stride;
  if (run->count && ordinal == run->ordinal + run->count &&
      offset == run->offset + run->count * pitch && (count == 1 || stride == pitch)) {
    run->stride = pitch;
    run->count += count;
    return H5FAST_OK;
  }
  H5FAST_TRY(end_run(split));
  *run = (__typeof__(split->run)){ordinal, count, offset, stride};
  return H5FAST_OK;
}

/* Adds the piece's unmarked items to runs, from `axis` inward. */
static h5fast_status walk(h5fast_splitter *split, int axis, int64_t ordinal, int64_t offset,
                          int64_t bit) {
  const h5fast_pick *along = &split->picks[axis];
  const h5fast_cut *taken = &split->cuts[axis];
  const h5fast_span *span = &split->spans[axis];
  bool is_even =
      !along->places && !taken->items.list && !taken->positions.list && taken->positions.step == 1;
  bool tests_bits = split->is_partly_marked && along->bit_pitch == 1;
  if (++split->rows_walked % ROWS_PER_POLL == 0) H5FAST_TRY(h5fast_split_poll(split));
  for (int64_t i = 0, count; i < taken->count; i += count) {
    int64_t item = h5fast_series_nth(&taken->items, i), own_bit = bit + item * along->bit_pitch;
    int64_t own_ordinal =
        ordinal + span->before + h5fast_series_nth(&taken->positions, i) * span->weight;
    int64_t own_offset = offset + offset_of(along, item);
    count = 1;
    if (tests_bits && h5fast_split_is_marked(split, own_bit)) continue;
    if (axis + 1 < split->rank) {
      H5FAST_TRY(walk(split, axis + 1, own_ordinal, own_offset, own_bit));
      continue;
    }
    if (is_even && !tests_bits) count = taken->count - i;
    while (is_even && i + count < taken->count &&
           !h5fast_split_is_marked(split, own_bit + count * taken->items.step)) {
      count++;
    }
    H5FAST_TRY(
        extend_run(split, own_ordinal, count, own_offset, along->axis.stride * taken->items.step));
  }
  return H5FAST_OK;
}

static h5fast_status send_runs(h5fast_splitter *split) {
  int64_t items = 1;
  for (int axis = 0; axis < split->rank; axis++) items *= split->cuts[axis].count;
  split->point_capacity = H5FAST_MIN(items, MOST_POINTS);
  if (!(split->points = h5fast_split_take(split, 2 * split->point_capacity, sizeof *split->points)))
    return h5fast_split_fail_take(split);
  split->point_offsets = split->points + split->point_capacity;
  H5FAST_TRY(walk(split, 0, 0, 0, 0));
  H5FAST_TRY(end_run(split));
  return send_points(split);
}

static bool make_axes(h5fast_splitter *split) {
  split->axes = h5fast_split_take(split, split->part.rank, sizeof *split->axes);
  split->places = h5fast_split_take(split, split->part.rank, sizeof *split->places);
  split->positions = h5fast_split_take(split, split->part.rank, sizeof *split->positions);
  return split->axes && split->places && split->positions;
}

h5fast_status h5fast_split_send_piece(h5fast_splitter *split,
                                      const h5fast_virtual_mapping *mapping) {
  h5fast_source_queue *queue = split->queue;
  H5FAST_TRY(h5fast_virtual_part(split->held.owner, mapping, split->held.object, &queue->scratch,
                                 &split->part, queue->error));
  if (!make_axes(split)) return h5fast_split_fail_take(split);
  return !split->is_partly_marked && sides_match(split, mapping) ? send_matching(split)
                                                                 : send_runs(split);
}

/* The fill is mapped like a source whose ordinals count through the request. */
h5fast_status h5fast_split_send_fill(h5fast_splitter *split) {
  h5fast_span *spans = h5fast_split_take(split, split->rank + 1, sizeof *spans);
  if (!(split->spans = spans)) return h5fast_split_fail_take(split);
  int64_t items = 1;
  for (int axis = split->rank - 1; axis >= 0; items *= split->cuts[axis--].count) {
    split->cuts[axis] = (h5fast_cut){split->picks[axis].axis.count, {0, 1, NULL}, {0, 1, NULL}};
    spans[axis] = (h5fast_span){.weight = items};
  }
  spans[split->rank] = (h5fast_span){.stride = 1, .block = 1, .length = items, .weight = 1};
  split->part = (h5fast_slabs){1, 1, items, spans + split->rank};
  split->is_partly_marked = split->marked > 0;
  return make_axes(split) ? send_runs(split) : h5fast_split_fail_take(split);
}
