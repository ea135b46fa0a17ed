/* The general path for numbers: libhdf5 reads them as stored, and the engine converts. */
#ifndef H5FAST_GENERAL_H
#define H5FAST_GENERAL_H

#include "hdf5/object.h"

/* Reads the box [start, start + count) into the first corner of `out`, an array of the dataset's
 * `dtype` whose shape is `room`. Takes the lock itself. */
h5fast_status h5fast_general_read(h5fast_object *dataset, const int64_t *start,
                                  const int64_t *count, const int64_t *room, void *out,
                                  h5fast_error *error);

/* H5FAST_E_FORMAT if describing the dataset showed that it cannot be read. */
H5FAST_PRIVATE h5fast_status h5fast_dataset_check_sound(const h5fast_object *dataset,
                                                        h5fast_error *error);

void h5fast_checked_free(struct h5fast_checked *checked);

#endif
