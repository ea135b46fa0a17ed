/* Reading virtual datasets, as requests on their sources. */
#ifndef H5FAST_VIRTUAL_READ_H
#define H5FAST_VIRTUAL_READ_H

#include "virtual/queue.h"

/* Reads requests that have been checked, and of which some are on virtual datasets. */
h5fast_status h5fast_read_virtual(const h5fast_request *requests, size_t count, h5fast_call *call,
                                  h5fast_stored_reader read_stored, h5fast_error *error);

#endif
