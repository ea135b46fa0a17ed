/* The `external` option: which other files a file may make us read. All under the lock. */
#ifndef H5FAST_EXTERNAL_H
#define H5FAST_EXTERNAL_H

#include "hdf5/object.h"

/* Opens the file that the external link `link_name` of `from` names, with `from`'s options and
 * boundary. H5FAST_E_EXTERNAL if it is refused, H5FAST_E_NOT_FOUND if it is allowed but absent. */
h5fast_status h5fast_external_open(h5fast_file *from, const char *link_name, const char *target,
                                   h5fast_file **file, h5fast_error *error);

/* Raw external storage bypasses our driver, so it is checked before each read. */
h5fast_status h5fast_raw_storage_admit(h5fast_object *dataset, int64_t creation_list,
                                       const int64_t *start, const int64_t *count,
                                       h5fast_error *error);

/* libhdf5 opens a virtual dataset's sources itself, trying several names for each. Our driver
 * opens only those that were admitted. This gives the path to open for `name`, or NULL, and the
 * stamp that the file had when it was vetted. */
const char *h5fast_guest_find(h5fast_file *host, const char *name, h5fast_stamp *stamp);
void h5fast_guests_free(h5fast_file *host);

/* Before libhdf5 is asked a virtual dataset's shape, which may depend on its sources. Only `file`,
 * `address` and `name` of the dataset are set. */
h5fast_status h5fast_virtual_prepare(h5fast_object *dataset, int64_t creation_list,
                                     h5fast_error *error);
/* h5fast_object_admit_read for a virtual dataset. */
h5fast_status h5fast_virtual_admit(h5fast_object *dataset, int64_t creation_list,
                                   const int64_t *start, const int64_t *count, h5fast_error *error);

#endif
