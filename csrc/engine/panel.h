/* Slices for a transposing read of unfiltered data. An ordinary slice or block may hold only a few
 * long rows, and each of its columns would then be a fraction of a cache line in the destination.
 * A panel has enough rows for whole lines, and as many columns as a cache then holds. */
#ifndef H5FAST_PANEL_H
#define H5FAST_PANEL_H

#include "engine/fetch.h"

/* How many panels the box has; 0 if it does not transpose, or ordinary slices serve as well. */
int64_t h5fast_box_count_panels(const h5fast_box *box, const h5fast_converter *converter,
                                bool in_memory);
/* Narrows the box to one of them. */
void h5fast_box_panel(h5fast_box *box, const h5fast_converter *converter, bool in_memory,
                      int64_t panel);

/* h5fast_fetch for a panel: it is read whole, and then transposed. That takes PANEL_BYTES of
 * scratch, unless the source is in memory. The box is overwritten. */
h5fast_status h5fast_fetch_panel(h5fast_stored stored, h5fast_box *box,
                                 const h5fast_converter *converter, h5fast_workspace **workspace,
                                 h5fast_error *error);

#endif
