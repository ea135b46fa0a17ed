/* Decoded chunks, least recently used first out, under one budget for the process. */
#ifndef H5FAST_CACHE_H
#define H5FAST_CACHE_H

#include <stdatomic.h>

#include "base/base.h"

typedef struct {
  uint64_t source;  /* its serial */
  uint64_t dataset; /* its address */
  int64_t chunk;    /* its number in C order */
} h5fast_cache_key;

typedef struct h5fast_cached {
  h5fast_cache_key key;
  atomic_int references;
  bool in_planes;
  size_t size;
  struct h5fast_cached *next_in_bucket, *newer, *older;
  uint8_t bytes[];
} h5fast_cached;

/* Whether a chunk of this size is worth offering. */
bool h5fast_cache_accepts(size_t size);

/* Both give a reference, or NULL. */
h5fast_cached *h5fast_cache_find(const h5fast_cache_key *key);
h5fast_cached *h5fast_cached_create(const h5fast_cache_key *key, size_t size);
void h5fast_cached_release(h5fast_cached *chunk);

/* Shares a chunk that is filled and will not change. The caller keeps its reference. */
void h5fast_cache_offer(h5fast_cached *chunk);
void h5fast_cache_forget(uint64_t source);

#endif
