/* One side of a virtual mapping, in a form that is quick to compute with.
 *
 * A selection is a list of *slabs*, each the outer product of one *span* for each axis. A regular
 * selection is one slab. An item's *ordinal* counts through the whole selection in C order, and is
 * what pairs it with an item on the mapping's other side. For the item at these positions in a
 * slab's spans, it is the sum over the axes of `before + position * weight`. */
#ifndef H5FAST_SLABS_H
#define H5FAST_SLABS_H

#include "model/selection.h"

/* `length` positions, in blocks that begin `stride` apart. Without gaps, both of those are 1. */
typedef struct {
  int64_t start, stride, block, length;
  int64_t before, weight;
} h5fast_span;

typedef struct {
  int rank;             /* a scalar counts as one axis of length 1 */
  int64_t count, items; /* of slabs, and in all of them */
  h5fast_span *spans;   /* `rank` for each slab */
} h5fast_slabs;

static inline int64_t h5fast_span_coordinate(const h5fast_span *span, int64_t position) {
  if (span->block == 1) return span->start + position * span->stride;
  return span->start + position / span->block * span->stride + position % span->block;
}

/* How many positions from this one on have consecutive coordinates. */
static inline int64_t h5fast_span_run(const h5fast_span *span, int64_t position) {
  int64_t left = span->length - position;
  return span->stride == 1 ? left : H5FAST_MIN(left, span->block - position % span->block);
}

/* One past its last coordinate, or INT64_MAX if that is too large. */
int64_t h5fast_span_end(const h5fast_span *span);
/* How many positions would lie before the coordinate `end`, whatever the span's length. */
int64_t h5fast_span_positions_before(const h5fast_span *span, int64_t end);

/* The selection's unlimited axis, or -1. `span` gets its start, stride and block. */
int h5fast_selection_unlimited_axis(const h5fast_selection *selection, h5fast_span *span);

/* `rank` and `shape` are the dataset's, and serve if all of it is selected. `unlimited` stands in
 * for the span of an unlimited axis. H5FAST_E_FORMAT for what no mapping may select, and
 * H5FAST_E_MEMORY if the arena fails. */
h5fast_status h5fast_slabs_init(h5fast_slabs *slabs, const h5fast_selection *selection, int rank,
                                const int64_t *shape, const h5fast_span *unlimited,
                                h5fast_arena *arena);

/* The slab that has this ordinal, and the item's position in each of its spans. */
const h5fast_span *h5fast_slabs_locate(const h5fast_slabs *slabs, int64_t ordinal,
                                       int64_t *positions);

#endif
