/* Running the engine on files that are fetched by ranges. */
#ifndef H5FAST_ARRIVALS_H
#define H5FAST_ARRIVALS_H

#include "model/request.h"

/* h5fast_engine_run, for requests of which some are on remote files. The calling thread does all
 * the waiting: a task goes to the pool only when its bytes have arrived. */
h5fast_status h5fast_read_as_it_arrives(const h5fast_request *requests, size_t count,
                                        h5fast_call *call, h5fast_error *error);

#endif
