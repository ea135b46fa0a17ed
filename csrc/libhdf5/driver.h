/* Our read-only libhdf5 file driver, over a byte source. It takes no file lock and shares nothing
 * between opens. All under the lock. */
#ifndef H5FAST_DRIVER_H
#define H5FAST_DRIVER_H

#include "libhdf5/libhdf5.h"

/* libhdf5 passes a driver no context, so the holder of the lock leaves its own here, or NULL. */
void h5fast_driver_serve(h5fast_attempts *attempts);
/* Whether the attempt under way has missed bytes of a remote file. */
bool h5fast_driver_has_missed(void);

/* H5Fopen on the file's source. */
int64_t h5fast_driver_open(h5fast_file *file);

/* Returns and forgets the first failure that the driver met. The message names no file.
 * libhdf5 hides some failures, so look after a successful read too. */
h5fast_status h5fast_driver_take_failure(h5fast_error *error);

#endif
