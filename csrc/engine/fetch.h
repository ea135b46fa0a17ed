/* Moves a box of unfiltered data from the file into the destination, in few system calls. */
#ifndef H5FAST_FETCH_H
#define H5FAST_FETCH_H

#include "engine/block.h"
#include "engine/workspace.h"
#include "source/hints.h"

/* `*workspace` is acquired if one is needed. */
h5fast_status h5fast_fetch(h5fast_stored stored, const h5fast_box *box,
                           const h5fast_converter *converter, h5fast_workspace **workspace,
                           h5fast_error *error);

/* Adds the reads that fetching the box would make to `hints`. */
void h5fast_fetch_hint(h5fast_stored stored, const h5fast_box *box,
                       const h5fast_converter *converter, h5fast_hints *hints);

/* Roughly how many nanoseconds fetching takes, where starting one read takes `read_ns`. */
int64_t h5fast_fetch_cost(const h5fast_box *box, const h5fast_converter *converter,
                          int64_t read_ns);

#endif
