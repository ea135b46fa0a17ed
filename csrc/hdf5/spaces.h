/* The geometry of a virtual dataset's mappings, unlimited ones included. All under the lock. */
#ifndef H5FAST_SPACES_H
#define H5FAST_SPACES_H

#include <hdf5.h>

#include "base/base.h"

typedef struct {
  hsize_t first[H5S_MAX_RANK], last[H5S_MAX_RANK];
} h5fast_bounds;

typedef struct {
  int rank, axis; /* the unlimited one, or -1 if there is none and the rest is not set */
  hsize_t start[H5S_MAX_RANK], stride[H5S_MAX_RANK], count[H5S_MAX_RANK], block[H5S_MAX_RANK];
} h5fast_slab;

void h5fast_space_close(hid_t space);

void h5fast_slab_read(hid_t space, h5fast_slab *out);

/* How many selected positions along the unlimited axis lie before `end`. */
hsize_t h5fast_slab_positions_before(const h5fast_slab *shape, hsize_t end);

/* A copy of `space` that selects only the first `positions` along the unlimited axis, counting
 * from the block `first_block`. */
hid_t h5fast_slab_cut(hid_t space, h5fast_slab shape, hsize_t first_block, hsize_t positions);

/* The box around what `wanted`, carried from `part` to `source_part`, takes from the source. */
bool h5fast_space_project(hid_t part, hid_t source_part, const h5fast_bounds *wanted,
                          h5fast_bounds *taken);

#endif
