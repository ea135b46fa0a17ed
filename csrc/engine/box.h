/* A box pairs elements of one block of stored data with places in the destination. It is the outer
 * product of its axes. */
#ifndef H5FAST_BOX_H
#define H5FAST_BOX_H

#include "convert/convert.h"

typedef struct {
  int64_t count;
  int64_t step;           /* elements of the block, never negative */
  int64_t stride;         /* bytes of the destination */
  const int64_t *indices; /* if set, item i is `indices[i] - origin` steps in, rather than i */
  const int64_t *order;   /* if set, and only with `indices`, item i is `order[i]` strides in */
  int64_t origin;
} h5fast_box_axis;

typedef struct {
  int rank;
  int64_t first; /* the element from which steps count */
  char *to;      /* the byte from which strides count */
  h5fast_box_axis axes[H5FAST_MAX_NDIM];
} h5fast_box;

static inline int64_t h5fast_item_source(const h5fast_box_axis *axis, int64_t item) {
  return (axis->indices ? axis->indices[item] - axis->origin : item) * axis->step;
}

static inline int64_t h5fast_item_target(const h5fast_box_axis *axis, int64_t item) {
  return (axis->order ? axis->order[item] : item) * axis->stride;
}

/* Whether the axis is one unbroken run on both sides. */
static inline bool h5fast_axis_is_run(const h5fast_box_axis *axis, int64_t target_size) {
  return !axis->indices && axis->step == 1 && axis->stride == target_size;
}

/* Keeps `count` items of an axis, from `start` on, moving `first` and `to` to suit. */
static inline void h5fast_axis_narrow(h5fast_box_axis *axis, int64_t start, int64_t count,
                                      int64_t *first, char **to) {
  if (axis->indices) {
    axis->indices += start;
  } else {
    *first += start * axis->step;
  }
  if (axis->order) {
    axis->order += start;
  } else {
    *to += start * axis->stride;
  }
  axis->count = count;
}

/* Drops axes of one item and joins those that continue each other. Leaves at least one. */
void h5fast_box_simplify(h5fast_box *box, int64_t target_size);
int64_t h5fast_box_elements(const h5fast_box *box);

/* The number near `wanted` of slices into which a box divides, and one of those slices. */
int64_t h5fast_box_count_slices(const h5fast_box *box, int64_t wanted);
void h5fast_box_slice(h5fast_box *box, int64_t slice, int64_t slices);

#endif
