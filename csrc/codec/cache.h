/* Decoded chunks, least recently used first out, under a budget. Files share the process's
 * budget, unless they ask for more than that. */
#ifndef H5FAST_CACHE_H
#define H5FAST_CACHE_H

#include <stdatomic.h>

#include "base/base.h"

typedef struct {
  uint64_t dataset; /* its address */
  int64_t chunk;    /* its number in C order */
} h5fast_cache_key;

/* One file's chunks. */
typedef struct h5fast_cache h5fast_cache;

typedef struct h5fast_cached {
  h5fast_cache_key key;
  atomic_int references;
  bool in_planes;
  size_t size;
  struct h5fast_cached *next_in_bucket, *newer, *older, *next_of_file, *previous_of_file;
  h5fast_cache *owner;
  uint8_t bytes[];
} h5fast_cached;

/* Under the process's budget if that is at least `bytes`, else under one of its own. NULL if there
 * is no memory. */
h5fast_cache *h5fast_cache_acquire(int64_t bytes);
/* Accepts NULL. */
void h5fast_cache_release(h5fast_cache *cache);

/* Whether a chunk of this size is worth offering. */
bool h5fast_cache_accepts(const h5fast_cache *cache, size_t size);

/* Both give a reference, or NULL. */
h5fast_cached *h5fast_cache_find(h5fast_cache *cache, const h5fast_cache_key *key);
h5fast_cached *h5fast_cached_create(const h5fast_cache_key *key, size_t size);
void h5fast_cached_release(h5fast_cached *chunk);

/* Shares a chunk that is filled and will not change. The caller keeps its reference. */
void h5fast_cache_offer(h5fast_cache *cache, h5fast_cached *chunk);
/* Takes time only for the file's own chunks. */
void h5fast_cache_empty(h5fast_cache *cache);

/* The budget of the process's cache. */
void h5fast_cache_set_budget(int64_t bytes);

#endif
