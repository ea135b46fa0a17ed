/* Boxes that run along one axis in the block and along another in the destination: a matrix into
 * its transpose, a convolution's kernel from HWIO into OIHW, pixels into planes and back. */
#ifndef H5FAST_ENGINE_TRANSPOSE_H
#define H5FAST_ENGINE_TRANSPOSE_H

#include "engine/block.h"

enum { H5FAST_MOST_JOINED_AXES = 4 };

/* Axes that continue each other on one side, and so count as one long axis there. */
typedef struct {
  int rank;
  int axes[H5FAST_MOST_JOINED_AXES]; /* their numbers in the box, from the fastest */
  int64_t count;                     /* of elements */
} h5fast_joined_axes;

/* The box as matrices, one for each item of its other axes. A row is one run of the block, and a
 * column is one run of the destination. */
typedef struct {
  h5fast_joined_axes down;   /* from row to row */
  h5fast_joined_axes across; /* from column to column */
  uint32_t axis_mask;        /* a bit for each axis in either */
  int64_t channels;          /* if the rows are pixels, the elements in one; else 0 */
  bool columns_follow;       /* each begins where the last ends */
} h5fast_transposition;

/* False if the box is not of that kind, or its matrices are too small to gain. */
bool h5fast_transposition_find(h5fast_transposition *plan, const h5fast_box_axis *axes, int rank,
                               const h5fast_converter *converter);
/* As h5fast_scatter. */
bool h5fast_transposition_run(const h5fast_transposition *plan, const h5fast_block *block,
                              const h5fast_box_axis *axes, int rank, int64_t first, char *to);

#endif
