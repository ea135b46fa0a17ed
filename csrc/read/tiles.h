/* The libhdf5 path: the reference, and the fallback for what is rare. */
#ifndef H5FAST_TILES_H
#define H5FAST_TILES_H

#include "model/request.h"

/* Reads a request on a dataset that is not virtual, on the calling thread. */
h5fast_status h5fast_read_by_libhdf5(const h5fast_request *request, h5fast_call *call,
                                     h5fast_error *error);

#endif
