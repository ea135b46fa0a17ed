/* Scatters dense stored data to many short runs. h5py's own choice of chunks gives such runs, often
 * of a few bytes, and a call for each would cost more than decoding them. */
#ifndef H5FAST_SPREAD_H
#define H5FAST_SPREAD_H

#include "engine/block.h"

enum { H5FAST_MOST_SPREAD_RUNS = 256 };

/* One group of runs: see spread.c. */
typedef struct {
  int outer_rank; /* the axes up to and including the one that is cut into groups */
  int64_t group_items, runs_per_item, run_length;
  int64_t places[H5FAST_MOST_SPREAD_RUNS];
} h5fast_spread;

/* False if the runs are long, or too few lie side by side. */
bool h5fast_spread_plan(h5fast_spread *spread, const h5fast_box_axis *axes, int rank,
                        int64_t target_size);
/* As h5fast_scatter. */
bool h5fast_spread_run(const h5fast_spread *spread, const h5fast_block *block,
                       const h5fast_box_axis *axes, int64_t first, char *to);

#endif
