/* A block is a dataset's items as they are stored, in C order: a chunk, or all of its data. */
#ifndef H5FAST_BLOCK_H
#define H5FAST_BLOCK_H

#include "engine/box.h"
#include "model/request.h"

/* Where a block of unfiltered data begins in a source. */
typedef struct {
  const h5fast_object *dataset;
  const h5fast_source *source;
  int64_t offset;
} h5fast_stored;

/* A block in memory. */
typedef struct {
  const h5fast_converter *converter;
  const uint8_t *bytes;
  size_t plane_size; /* if not 0, the block is in byte planes of this size */
} h5fast_block;

/* Converts one axis that has no indices. False if a value does not fit the destination's type. */
static inline bool h5fast_scatter_run(const h5fast_block *block, const h5fast_box_axis *axis,
                                      int64_t first, char *to) {
  const h5fast_converter *converter = block->converter;
  if (block->plane_size) {
    return h5fast_convert_planes(converter, block->bytes + first, block->plane_size, axis->step, to,
                                 axis->stride, (size_t)axis->count);
  }
  return h5fast_convert(converter, block->bytes + first * converter->from_size,
                        axis->step * converter->from_size, to, axis->stride, (size_t)axis->count);
}

#endif
