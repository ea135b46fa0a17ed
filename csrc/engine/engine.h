/* The engine moves stored bytes into their destinations on all cores: it plans, reads, decodes and
 * converts. read/ decides what it is given. */
#ifndef H5FAST_ENGINE_H
#define H5FAST_ENGINE_H

#include "engine/round.h"

/* For bytes that must be brought near before tasks can read them. */
typedef struct h5fast_supplier {
  /* Sees every job before its chunks are located. */
  h5fast_status (*prepare)(const h5fast_job *jobs, size_t count, h5fast_error *error);
  /* Takes the place of h5fast_round_run. */
  h5fast_status (*run_round)(struct h5fast_supplier *self, h5fast_round *round);
} h5fast_supplier;

/* Runs one or more requests as one plan, and checks them all before it writes a byte. None has a
 * `form`, and each dataset is one run of bytes, or unwritten, or has chunks that the catalog can
 * locate. The caller keeps their sources open, and checks them for changes. `supplier` may be NULL.
 */
h5fast_status h5fast_engine_run(const h5fast_request *requests, size_t count, h5fast_call *call,
                                h5fast_supplier *supplier, h5fast_error *error);

#endif
