/* The blocks that have been fetched from every remote object, under one budget for the process.
 * Offsets count from the start of the object. The lock inside is never held during a fetch. */
#ifndef H5FAST_BLOCKS_H
#define H5FAST_BLOCKS_H

#include "remote/transport.h"

enum { H5FAST_CACHE_BLOCK_BYTES = 16 << 10, H5FAST_BLOCK_CACHE_BYTES = 64 << 20 };

/* Blocks that stay cached, beyond the budget if need be. Begin with zeros. */
typedef struct {
  struct h5fast_cache_block **blocks;
  size_t count, capacity;
} h5fast_pins;

/* False unless all of the range is cached. With a NULL `to`, it only looks. */
bool h5fast_blocks_copy(const h5fast_remote *remote, int64_t offset, int64_t size, uint8_t *to);

/* 0 unless the block that holds `offset` is cached. Otherwise its `streak`, which is at least 1. */
int64_t h5fast_blocks_streak(const h5fast_remote *remote, int64_t offset);

/* Caches whole blocks; the object's last may be short. `streak` is the length of the stretch that
 * they were fetched with. `pins` may be NULL. False for want of memory. */
bool h5fast_blocks_add(h5fast_remote *remote, int64_t offset, const uint8_t *bytes, int64_t size,
                       int64_t streak, h5fast_pins *pins);

/* False if the block that holds `offset` is not cached, or for want of memory. */
bool h5fast_blocks_pin(const h5fast_remote *remote, int64_t offset, h5fast_pins *pins);
void h5fast_blocks_unpin(h5fast_pins *pins);

/* None of its blocks may be pinned. */
void h5fast_blocks_forget(h5fast_remote *remote);

#endif
