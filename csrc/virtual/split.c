/* Cuts a request on a virtual dataset into pieces, which piece.c sends to their sources.
 *
 * The request's axes are made to ascend, and the index gives the slabs that it touches. Each slab
 * cuts a *piece* from it. Pieces are taken from the last mapping to the first, and a bitmap marks
 * the items that have been supplied: so the last mapping wins, no item is written twice, and what
 * is left at the end is fill. */
#include <stdlib.h>
#include <string.h>

#include "catalog/dataset.h"
#include "engine/sort.h"
#include "virtual/splitter.h"

/* ---- Picks and cuts ---- */

static int64_t coordinate_of(const h5fast_pick *along, int64_t item) {
  const h5fast_axis *axis = &along->axis;
  return axis->indices ? axis->indices[item] : axis->start + item * axis->step;
}

static int64_t items_before(const h5fast_pick *along, int64_t coordinate) {
  const h5fast_axis *axis = &along->axis;
  if (!axis->indices) {
    if (coordinate <= axis->start) return 0;
    int64_t distance = coordinate - axis->start;
    return H5FAST_MIN(axis->step == 1 ? distance : (distance - 1) / axis->step + 1, axis->count);
  }
  int64_t low = 0, high = axis->count;
  while (low < high) {
    int64_t middle = low + (high - low) / 2;
    if (axis->indices[middle] < coordinate) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

static bool make_ascending(h5fast_splitter *split, int number, h5fast_pick *along) {
  const h5fast_request *request = split->request;
  *along =
      (h5fast_pick){request->axes[number], request->places ? request->places[number] : NULL, 0};
  h5fast_axis *axis = &along->axis;
  if (!axis->indices) {
    if (axis->count == 1) axis->step = 1;
    if (axis->step > 0) return true;
    axis->start += (axis->count - 1) * axis->step;
    split->destination += (axis->count - 1) * axis->stride;
    axis->step = -axis->step;
    axis->stride = -axis->stride;
    return true;
  }
  int64_t largest = axis->indices[0];
  bool ascends = true;
  for (int64_t i = 1; i < axis->count; i++) {
    ascends &= axis->indices[i] >= axis->indices[i - 1];
    largest = H5FAST_MAX(largest, axis->indices[i]);
  }
  return ascends || h5fast_sort_placed(&split->queue->scratch, &axis->indices, &along->places,
                                       axis->count, largest);
}

/* The first item from `item` on that is not in one of the span's gaps, or `end`. */
static int64_t next_inside(const h5fast_pick *along, const h5fast_span *span, int64_t item,
                           int64_t end) {
  while (item < end && span->stride > 1) {
    int64_t coordinate = coordinate_of(along, item);
    int64_t within = (coordinate - span->start) % span->stride;
    if (within < span->block) break;
    item = items_before(along, h5fast_size_add(coordinate - within, span->stride));
  }
  return H5FAST_MIN(item, end);
}

static bool make_cut(h5fast_splitter *split, const h5fast_pick *along, const h5fast_span *span,
                     h5fast_cut *made) {
  int64_t end = items_before(along, h5fast_span_end(span));
  int64_t first = next_inside(along, span, items_before(along, span->start), end);
  *made = (h5fast_cut){.count = first < end, .items = {first, 1, NULL}};
  if (first == end) return true;
  int64_t position = h5fast_span_positions_before(span, coordinate_of(along, first));
  made->positions = (h5fast_series){position, 1, NULL};
  int64_t second = next_inside(along, span, first + 1, end);
  if (second == end) return true;
  if (!along->axis.indices && span->block == 1) { /* two even steps meet at even steps */
    made->items.step = second - first;
    made->positions.step = (second - first) * along->axis.step / span->stride;
    made->count = (end - 1 - first) / made->items.step + 1;
    return true;
  }
  for (int64_t item = second; item < end; item = next_inside(along, span, item + 1, end))
    made->count++;
  bool has_gaps = made->count < end - first;
  if (!(made->positions.list = h5fast_split_take(split, made->count, sizeof(int64_t))) ||
      (has_gaps && !(made->items.list = h5fast_split_take(split, made->count, sizeof(int64_t))))) {
    return false;
  }
  for (int64_t i = 0, item = first; item < end; item = next_inside(along, span, item + 1, end)) {
    if (has_gaps) made->items.list[i] = item;
    made->positions.list[i++] = h5fast_span_positions_before(span, coordinate_of(along, item));
  }
  return true;
}

/* Counts the slabs under a node whose boxes hold a selected item, and lists them if it can. */
static void find_slabs(h5fast_splitter *split, int64_t node) {
  const h5fast_virtual *layout = split->layout;
  const int64_t *side = layout->boxes + 2 * node * split->rank;
  for (const h5fast_pick *along = split->picks; along < split->picks + split->rank;
       along++, side += 2) {
    if (items_before(along, side[1]) <= items_before(along, side[0])) return;
  }
  if (node < layout->leaves) {
    find_slabs(split, 2 * node);
    find_slabs(split, 2 * node + 1);
    return;
  }
  if (split->touched) split->touched[split->touched_count] = &layout->slabs[node - layout->leaves];
  split->touched_count++;
}

/* ---- The bitmap ---- */

/* Counts the piece's marked bits, from `axis` inward. With `marks` it then sets them all. */
static int64_t visit_bits(h5fast_splitter *split, int axis, int64_t bit, bool marks) {
  while (axis < split->rank && !split->picks[axis].bit_pitch) axis++;
  int64_t count = 1, found = 0;
  if (axis < split->rank) {
    const h5fast_cut *along = &split->cuts[axis];
    int64_t pitch = split->picks[axis].bit_pitch;
    if (pitch > 1 || along->items.list || along->items.step > 1) {
      for (int64_t i = 0; i < along->count; i++)
        found +=
            visit_bits(split, axis + 1, bit + h5fast_series_nth(&along->items, i) * pitch, marks);
      return found;
    }
    bit += along->items.first;
    count = along->count;
  }
  for (int64_t now; count > 0; bit += now, count -= now) {
    now = H5FAST_MIN(count, 64 - bit % 64);
    uint64_t mask = UINT64_MAX >> (64 - now) << bit % 64, *word = &split->bitmap[bit / 64];
    if (*word & mask) found += __builtin_popcountll(*word & mask);
    if (marks) *word |= mask;
  }
  return found;
}

/* ---- Pieces ---- */

static h5fast_status take_piece(h5fast_splitter *split, const h5fast_target_slab *slab) {
  int64_t bits = 1;
  split->spans = slab->spans;
  for (int axis = 0; axis < split->rank; axis++) {
    h5fast_cut *taken = &split->cuts[axis];
    if (!make_cut(split, &split->picks[axis], &slab->spans[axis], taken))
      return h5fast_split_fail_take(split);
    if (taken->count == 0) return H5FAST_OK;
    if (split->picks[axis].bit_pitch) bits *= taken->count;
  }
  int64_t marked = split->marked ? visit_bits(split, 0, 0, false) : 0;
  if (marked == bits) return H5FAST_OK;
  split->is_partly_marked = marked > 0;
  split->held.source = slab->mapping->source;
  H5FAST_TRY(h5fast_queue_open(split->queue, &split->held));
  h5fast_status status = h5fast_split_send_piece(split, slab->mapping);
  h5fast_object_release(split->held.object);
  split->held.object = NULL;
  if ((split->marked += bits - marked) < split->bits) visit_bits(split, 0, 0, true);
  return status;
}

static int compare_priorities(const void *left, const void *right) {
  const h5fast_target_slab *const *a = left, *const *b = right;
  return ((*a)->priority < (*b)->priority) - ((*a)->priority > (*b)->priority);
}

/* Reads the outer product of the picks. */
static h5fast_status split_picks(h5fast_splitter *split) {
  h5fast_source_queue *queue = split->queue;
  split->bits = 1;
  for (int axis = split->rank - 1; axis >= 0; axis--) {
    h5fast_pick *along = &split->picks[axis];
    bool is_divided = split->layout->divided_axes >> axis & 1 && along->axis.count > 1;
    along->bit_pitch = is_divided ? split->bits : 0;
    if (is_divided) split->bits *= along->axis.count;
  }
  split->marked = split->touched_count = 0;
  split->touched = NULL;
  find_slabs(split, 1);
  split->touched = h5fast_split_take(split, split->touched_count, sizeof *split->touched);
  split->bitmap = h5fast_split_take(split, split->bits / 64 + 1, sizeof *split->bitmap);
  if (!split->touched || !split->bitmap) return h5fast_split_fail_take(split);
  memset(split->bitmap, 0, (size_t)(split->bits / 64 + 1) * sizeof *split->bitmap);
  split->touched_count = 0;
  find_slabs(split, 1);
  if (split->touched_count > 1)
    qsort(split->touched, (size_t)split->touched_count, sizeof *split->touched, compare_priorities);

  for (int64_t i = 0; i < split->touched_count && split->marked < split->bits; i++) {
    if (i) H5FAST_TRY(h5fast_split_poll(split));
    const h5fast_arena earlier = queue->scratch;
    H5FAST_TRY(take_piece(split, split->touched[i]));
    h5fast_arena_rewind(&queue->scratch, &earlier);
  }
  return split->marked < split->bits ? h5fast_split_send_fill(split) : H5FAST_OK;
}

/* Sorted points fall into rows, each of which is an outer product. */
static h5fast_status split_points(h5fast_splitter *split) {
  h5fast_pick all;
  if (!make_ascending(split, 0, &all)) return h5fast_split_fail_take(split);
  const int64_t *shape = split->layout->shape, *indices = all.axis.indices;
  int64_t *columns = h5fast_split_take(split, all.axis.count, sizeof *columns),
          width = shape[split->rank - 1];
  if (!columns) return h5fast_split_fail_take(split);
  for (int64_t end = all.axis.count, first; end > 0; end = first) {
    int64_t row = indices[end - 1] / width;
    for (first = end; first > 0 && indices[first - 1] >= row * width; first--)
      columns[first - 1] = indices[first - 1] - row * width;
    split->picks[split->rank - 1] = (h5fast_pick){
        .axis = {.count = end - first, .indices = columns + first, .stride = all.axis.stride},
        .places = all.places ? all.places + first : NULL};
    split->destination = split->request->destination;
    if (!all.places) split->destination += first * all.axis.stride;
    for (int axis = split->rank - 2; axis >= 0; row /= shape[axis--])
      split->picks[axis] =
          (h5fast_pick){.axis = {.start = row % shape[axis], .step = 1, .count = 1}};
    const h5fast_arena earlier = split->queue->scratch;
    H5FAST_TRY(split_picks(split));
    h5fast_arena_rewind(&split->queue->scratch, &earlier);
    if (first) H5FAST_TRY(h5fast_split_poll(split));
  }
  return H5FAST_OK;
}

static h5fast_status split_request(h5fast_splitter *split) {
  const h5fast_request *request = split->request;
  split->picks = h5fast_split_take(split, split->rank, sizeof *split->picks);
  split->cuts = h5fast_split_take(split, split->rank, sizeof *split->cuts);
  if (!split->picks || !split->cuts) return h5fast_split_fail_take(split);
  if (request->flat) return split_points(split);
  *split->picks = (h5fast_pick){.axis = {.step = 1, .count = 1}}; /* of a scalar */
  for (int axis = 0; axis < request->dataset->rank; axis++) {
    if (!make_ascending(split, axis, &split->picks[axis])) return h5fast_split_fail_take(split);
  }
  return split_picks(split);
}

h5fast_status h5fast_virtual_split(h5fast_source_queue *queue, const h5fast_request *request) {
  h5fast_object *dataset = request->dataset;
  H5FAST_TRY(h5fast_dataset_check_sound(dataset, queue->error));
  for (int axis = 0; axis < h5fast_request_rank(request); axis++) {
    if (request->axes[axis].count == 0) return H5FAST_OK;
  }
  H5FAST_TRY(h5fast_virtual_nest(dataset, queue->chain, queue->depth, queue->error));
  const h5fast_arena earlier = queue->scratch;
  h5fast_splitter split = {.queue = queue,
                           .request = request,
                           .layout = dataset->virtual,
                           .rank = dataset->virtual->rank,
                           .destination = request->destination,
                           .held.owner = dataset};
  queue->depth++;
  h5fast_status status = split_request(&split);
  queue->depth--;
  h5fast_arena_rewind(&queue->scratch, &earlier);
  return status;
}
