/* Reading in two steps: into a dense buffer first, and from there as the request asks. */
#ifndef H5FAST_STAGING_H
#define H5FAST_STAGING_H

#include "model/request.h"

/* A request for the same selection into a new buffer, with items of `size` bytes in C order, and
 * no conversion yet. All of it is in the arena. NULL if that has no room. */
h5fast_request *h5fast_stage(const h5fast_request *request, size_t size, h5fast_arena *arena);

/* Carries out the request on staged items of `type`, in its memory form, as if they were its
 * dataset. `owner` is for messages. */
h5fast_status h5fast_deliver(const h5fast_request *request, const h5fast_object *owner,
                             const h5fast_type *type, const void *staged, h5fast_arena *arena,
                             const h5fast_call *call, h5fast_error *error);

#endif
