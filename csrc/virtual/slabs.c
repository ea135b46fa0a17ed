#include "virtual/slabs.h"

enum { START, STRIDE, COUNT, BLOCK };

static h5fast_span make_span(int64_t start, int64_t stride, int64_t block, int64_t length) {
  bool has_gaps = stride != block && length > block;
  return (h5fast_span){start, has_gaps ? stride : 1, has_gaps ? block : 1, length, 0, 0};
}

int64_t h5fast_span_end(const h5fast_span *span) {
  if (span->length == 0) return 0;
  int64_t last = span->length - 1;
  int64_t skipped = h5fast_size_multiply(last / span->block, span->stride);
  return h5fast_size_add(h5fast_size_add(span->start, skipped), last % span->block + 1);
}

int64_t h5fast_span_positions_before(const h5fast_span *span, int64_t end) {
  if (end <= span->start) return 0;
  int64_t distance = end - span->start;
  if (span->stride == 1) return distance;
  return distance / span->stride * span->block + H5FAST_MIN(distance % span->stride, span->block);
}

int h5fast_selection_unlimited_axis(const h5fast_selection *selection, h5fast_span *span) {
  int rank = selection->rank;
  for (int axis = 0; selection->kind == H5FAST_SELECT_REGULAR && axis < rank; axis++) {
    const int64_t *column = selection->rows + axis;
    int64_t start = column[START], stride = column[STRIDE * rank], block = column[BLOCK * rank];
    if (block == H5FAST_UNLIMITED) {
      stride = block = 1;
    } else if (column[COUNT * rank] != H5FAST_UNLIMITED) {
      continue;
    }
    *span = (h5fast_span){.start = start, .stride = stride, .block = block};
    return start >= 0 && block > 0 && stride >= block ? axis : -1;
  }
  return -1;
}

static bool take_regular(const h5fast_selection *selection, const h5fast_span *unlimited,
                         h5fast_span *spans) {
  h5fast_span unused;
  int rank = selection->rank, endless = h5fast_selection_unlimited_axis(selection, &unused);
  for (int axis = 0; axis < rank; axis++) {
    const int64_t *column = selection->rows + axis;
    int64_t stride = column[STRIDE * rank], count = column[COUNT * rank];
    int64_t block = column[BLOCK * rank];
    if (axis == endless && unlimited) {
      spans[axis] =
          make_span(unlimited->start, unlimited->stride, unlimited->block, unlimited->length);
    } else if (column[START] < 0 || count < 0 || block < 0 || (count > 1 && stride < block)) {
      return false;
    } else {
      spans[axis] = make_span(column[START], stride, block, h5fast_size_multiply(count, block));
    }
  }
  return true;
}

/* Older files list even a regular selection block by block. If this is one, it gives its slab. */
static bool take_blocks_as_regular(const h5fast_selection *selection, h5fast_span *spans) {
  int rank = selection->rank;
  int64_t period = 1; /* blocks from one step along the axis to the next */
  for (int axis = rank - 1; axis >= 0; axis--) {
    const int64_t *firsts = selection->rows + axis, *lasts = firsts + rank;
    int64_t block = *lasts - *firsts + 1, pitch = 2 * rank, count = 1;
    while (count * period < selection->count &&
           firsts[count * period * pitch] > firsts[(count - 1) * period * pitch]) {
      count++;
    }
    int64_t stride = count > 1 ? firsts[period * pitch] - *firsts : block;
    for (int64_t i = 0; i < selection->count; i++) {
      if (firsts[i * pitch] - *firsts != h5fast_size_multiply(i / period % count, stride) ||
          lasts[i * pitch] - firsts[i * pitch] != block - 1) {
        return false;
      }
    }
    if (stride < block) return false;
    spans[axis] = make_span(*firsts, stride, block, h5fast_size_multiply(count, block));
    period *= count;
  }
  return period == selection->count;
}

/* Numbers the slabs [first, end), which agree on all earlier axes, and returns how many items they
 * have from `axis` inward. On this axis each must repeat the one before or lie wholly after it,
 * which is how libhdf5 lists blocks. Otherwise the result is INT64_MAX. */
static int64_t number_slabs(const h5fast_slabs *slabs, int64_t first, int64_t end, int axis) {
  int rank = slabs->rank;
  if (axis == rank) return end - first == 1 ? 1 : INT64_MAX;
  h5fast_span *column = slabs->spans + axis;
  int64_t items = 0, reached = 0;
  for (int64_t next = first; first < end; first = next) {
    const h5fast_span *span = &column[first * rank];
    while (next < end && column[next * rank].start == span->start &&
           column[next * rank].length == span->length) {
      next++;
    }
    if (span->start < reached || (reached = h5fast_span_end(span)) == INT64_MAX) return INT64_MAX;
    int64_t weight = number_slabs(slabs, first, next, axis + 1);
    for (int64_t i = first; i < next; i++) {
      column[i * rank].before = items;
      column[i * rank].weight = weight;
    }
    items = h5fast_size_add(items, h5fast_size_multiply(span->length, weight));
  }
  return items;
}

h5fast_status h5fast_slabs_init(h5fast_slabs *slabs, const h5fast_selection *selection, int rank,
                                const int64_t *shape, const h5fast_span *unlimited,
                                h5fast_arena *arena) {
  h5fast_selection_kind kind = selection->kind;
  bool has_rows = kind == H5FAST_SELECT_REGULAR || kind == H5FAST_SELECT_BLOCKS;
  *slabs = (h5fast_slabs){.rank = has_rows ? selection->rank : H5FAST_MAX(rank, 1)};
  if (kind == H5FAST_SELECT_POINTS) return H5FAST_E_FORMAT;
  if (kind == H5FAST_SELECT_NONE || (kind == H5FAST_SELECT_ALL && rank < 0) ||
      (kind == H5FAST_SELECT_BLOCKS && selection->count == 0)) {
    return H5FAST_OK;
  }
  size_t slab_bytes = (size_t)slabs->rank * sizeof(h5fast_span);
  if (!(slabs->spans = h5fast_arena_take(arena, slabs->count = 1, slab_bytes)))
    return H5FAST_E_MEMORY;
  for (int64_t i = 0; kind == H5FAST_SELECT_BLOCKS && i < 2 * selection->count * slabs->rank; i++) {
    if ((uint64_t)selection->rows[i] >= INT64_MAX) return H5FAST_E_FORMAT;
  }
  if (kind == H5FAST_SELECT_ALL) {
    for (int axis = 0; axis < slabs->rank; axis++)
      slabs->spans[axis] = make_span(0, 1, 1, rank ? shape[axis] : 1);
  } else if (kind == H5FAST_SELECT_REGULAR) {
    if (!take_regular(selection, unlimited, slabs->spans)) return H5FAST_E_FORMAT;
  } else if (!take_blocks_as_regular(selection, slabs->spans)) {
    if (!(slabs->spans = h5fast_arena_take(arena, slabs->count = selection->count, slab_bytes)))
      return H5FAST_E_MEMORY;
    for (int64_t i = 0; i < slabs->count * slabs->rank; i++) {
      const int64_t *first = selection->rows + i + i / slabs->rank * slabs->rank;
      slabs->spans[i] = make_span(*first, 1, 1, first[slabs->rank] - *first + 1);
    }
  }
  for (int64_t i = 0; i < slabs->count * slabs->rank; i++) {
    if (slabs->spans[i].length <= 0) slabs->count = 0;
  }
  slabs->items = number_slabs(slabs, 0, slabs->count, 0);
  return slabs->items == INT64_MAX ? H5FAST_E_FORMAT : H5FAST_OK;
}

/* The first of the slabs [low, high) whose `before` on this axis exceeds `ordinal`. */
static int64_t first_after(const h5fast_slabs *slabs, int axis, int64_t low, int64_t high,
                           int64_t ordinal) {
  while (low < high) {
    int64_t middle = low + (high - low) / 2;
    if (slabs->spans[middle * slabs->rank + axis].before > ordinal) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

const h5fast_span *h5fast_slabs_locate(const h5fast_slabs *slabs, int64_t ordinal,
                                       int64_t *positions) {
  int64_t low = 0, high = slabs->count;
  for (int axis = 0; axis < slabs->rank; axis++) {
    high = first_after(slabs, axis, low + 1, high, ordinal);
    const h5fast_span *span = &slabs->spans[(high - 1) * slabs->rank + axis];
    low = first_after(slabs, axis, low, high - 1, span->before - 1);
    positions[axis] = (ordinal - span->before) / span->weight;
    ordinal = (ordinal - span->before) % span->weight;
  }
  return slabs->spans + low * slabs->rank;
}
