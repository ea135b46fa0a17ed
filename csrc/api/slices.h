/* A caller's slices as the engine's axes. */
#ifndef H5FAST_SLICES_H
#define H5FAST_SLICES_H

#include "model/request.h"

/* Fills in one axis for each of the dataset's, but for their strides. The engine checks indices. */
h5fast_status h5fast_slices_resolve(const h5fast_object *dataset, const h5fast_slice *slices,
                                    int slice_count, h5fast_axis *axes, h5fast_error *error);

#endif
