/* Copies out what libhdf5 knows of a dataset. Under the lock. */
#ifndef H5FAST_DESCRIBE_H
#define H5FAST_DESCRIBE_H

#include "hdf5/object.h"

h5fast_status h5fast_dataset_describe(h5fast_object *dataset, int64_t id, h5fast_error *error);

/* Makes an object of an open identifier, and takes over both `id` and `name`, even on failure. */
h5fast_status h5fast_object_adopt(h5fast_file *file, int64_t id, uint64_t address, char *name,
                                  h5fast_object **object, h5fast_error *error);

/* Whether items are larger or smaller in the file than libhdf5 reports: variable lengths and
 * references are. */
bool h5fast_type_has_pointers(int64_t type_id);
/* The predefined type to which libhdf5 converts a `widened` one. */
int64_t h5fast_type_native_id(h5fast_dtype dtype);

#endif
