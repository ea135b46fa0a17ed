/* Converts a box from memory into the destination. */
#ifndef H5FAST_SCATTER_H
#define H5FAST_SCATTER_H

#include "engine/block.h"

/* False if a value does not fit the destination's type. */
bool h5fast_scatter(const h5fast_block *block, const h5fast_box_axis *axes, int rank, int64_t first,
                    char *to);

#endif
