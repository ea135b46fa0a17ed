/* Many short reads in one system call, through Linux's io_uring. It is only ever a shortcut: what
 * it does not deliver in full, for whatever reason, is left to pread. */
#ifndef H5FAST_RING_H
#define H5FAST_RING_H

#include "source/source.h"

/* Returns a bit for each read that it has done. The reads lie within the source. */
uint64_t h5fast_ring_read(const h5fast_source *source, const h5fast_read *reads, int count);

#endif
