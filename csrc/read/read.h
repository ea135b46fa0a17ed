/* The one way to read data, for Python and C alike. It chooses each request's path. */
#ifndef H5FAST_READ_H
#define H5FAST_READ_H

#include "model/request.h"

/* Checks every request before it writes a byte: H5FAST_E_RANGE, H5FAST_E_DTYPE and
 * H5FAST_E_CLOSED. Afterwards it checks that their files have not changed.
 *
 * A request with a `form` comes alone and has no conversion: its zeroed destination receives the
 * items in that form. */
h5fast_status h5fast_read_requests(const h5fast_request *requests, size_t count, h5fast_call *call,
                                   h5fast_error *error);

#endif
