/* Decoded chunks, least recently used first out. Files share the process's *pool* of them, unless
 * they ask for more than its budget. A dataset that the program holds open also has a *quota*, as
 * in h5py: that much of its latest chunks stays although the pool has no room. */
#ifndef H5FAST_CACHE_H
#define H5FAST_CACHE_H

#include <stdatomic.h>

#include "base/lru.h"

/* One file's chunks, and one dataset's. */
typedef struct h5fast_cache h5fast_cache;
typedef struct h5fast_shelf h5fast_shelf;

typedef struct {
  atomic_int references;
  bool in_planes;
  bool in_pool; /* rather than kept by its dataset's quota */
  int64_t number;
  h5fast_shelf *shelf;
  h5fast_lru_node age, age_on_shelf;
  uint8_t bytes[];
} h5fast_cached;

/* `quota` is 0 for the default. NULL if there is no memory. Close it before it goes to free(). */
h5fast_cache *h5fast_cache_create(int64_t quota);
/* Drops the file's chunks, and takes no more. Accepts NULL. */
void h5fast_cache_close(h5fast_cache *cache);

/* All who join with one address share a shelf, and leave it before the cache is freed. NULL stands
 * for a shelf that keeps nothing. */
h5fast_shelf *h5fast_shelf_join(h5fast_cache *cache, uint64_t address, size_t chunk_bytes,
                                bool is_filtered);
void h5fast_shelf_leave(h5fast_shelf *shelf);
/* Counts the program's handles on the dataset up or down. */
void h5fast_shelf_hold(h5fast_shelf *shelf, int change);
/* Counts a virtual dataset's source as open, while it is among the latest that were read and the
 * program has a handle on `holder`. */
void h5fast_shelf_hold_for(h5fast_shelf *shelf, h5fast_shelf *holder);

/* How many chunks one read may touch, and still find the first when it is repeated. 0 if the shelf
 * can keep none. */
int64_t h5fast_shelf_reach(const h5fast_shelf *shelf);

/* Gives a reference to the chunk with this number in C order, or NULL. Then the caller will spend
 * as much as on reading `effort` of its bytes, and `*keep` is set if it should rather offer the
 * chunk, because it is being reread. */
h5fast_cached *h5fast_shelf_find(h5fast_shelf *shelf, int64_t number, int64_t effort, bool *keep);

/* Gives a reference, or NULL. */
h5fast_cached *h5fast_cached_create(h5fast_shelf *shelf, int64_t number);
/* Shares a chunk that is filled and will not change. The caller keeps its reference. */
void h5fast_cached_offer(h5fast_cached *chunk);
void h5fast_cached_release(h5fast_cached *chunk);

/* The budget of the process's pool. Below its default, it also ends the default quota. */
void h5fast_cache_set_budget(int64_t bytes);

#endif
