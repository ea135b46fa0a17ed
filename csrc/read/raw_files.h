/* Datasets that keep their data outside HDF5, in stretches of raw files. */
#ifndef H5FAST_RAW_FILES_H
#define H5FAST_RAW_FILES_H

#include "model/request.h"

/* Has the engine read a request on such a dataset. */
h5fast_status h5fast_read_raw_files(const h5fast_request *request, h5fast_call *call,
                                    h5fast_error *error);

/* For the libhdf5 path, which reads zeros past the end of a raw file and waits for ever on a pipe:
 * checks the files that hold the part. */
h5fast_status h5fast_guard_raw_files(h5fast_object *dataset, const h5fast_part *part,
                                     h5fast_error *error);

#endif
