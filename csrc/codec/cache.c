#include "codec/cache.h"

#include <stdlib.h>

#include "os/locks.h"

/* The chunks under one budget. */
typedef struct {
  _Atomic int64_t budget;
  h5fast_cached **buckets, *newest, *oldest;
  size_t bucket_count, count;
  int64_t bytes;
} chunk_store;

struct h5fast_cache {
  chunk_store *store; /* the process's, or `own` */
  chunk_store own;
  _Atomic(h5fast_cached *) first; /* of the file's chunks */
};

static chunk_store shared = {.budget = 64 << 20};

static int64_t cost_of(size_t size) {
  return h5fast_size_add((int64_t)size, sizeof(h5fast_cached) + 4 * sizeof(void *));
}

/* The pointer that leads to the key's chunk, or the NULL that ends its bucket. */
static h5fast_cached **place_of(chunk_store *store, const h5fast_cache *owner,
                                const h5fast_cache_key *key) {
  const uint64_t mix = 0x9e3779b97f4a7c15u;
  uint64_t hash = (((uintptr_t)owner * mix + key->dataset) * mix + (uint64_t)key->chunk) * mix;
  h5fast_cached **place = &store->buckets[(hash >> 32) & (store->bucket_count - 1)];
  while (*place && ((*place)->key.chunk != key->chunk || (*place)->key.dataset != key->dataset ||
                    (*place)->owner != owner)) {
    place = &(*place)->next_in_bucket;
  }
  return place;
}

static void unlink_age(chunk_store *store, h5fast_cached *chunk) {
  *(chunk->newer ? &chunk->newer->older : &store->newest) = chunk->older;
  *(chunk->older ? &chunk->older->newer : &store->oldest) = chunk->newer;
}

static void make_newest(chunk_store *store, h5fast_cached *chunk) {
  chunk->newer = NULL;
  chunk->older = store->newest;
  *(store->newest ? &store->newest->newer : &store->oldest) = chunk;
  store->newest = chunk;
}

static void evict(chunk_store *store, h5fast_cached *chunk) {
  *place_of(store, chunk->owner, &chunk->key) = chunk->next_in_bucket;
  unlink_age(store, chunk);
  if (chunk->next_of_file) chunk->next_of_file->previous_of_file = chunk->previous_of_file;
  if (chunk->previous_of_file) {
    chunk->previous_of_file->next_of_file = chunk->next_of_file;
  } else {
    chunk->owner->first = chunk->next_of_file;
  }
  store->count--;
  store->bytes -= cost_of(chunk->size);
  h5fast_cached_release(chunk);
}

static void trim(chunk_store *store) {
  while (store->oldest && store->bytes > store->budget) evict(store, store->oldest);
}

static void grow(chunk_store *store) {
  size_t count = H5FAST_MAX(2 * store->bucket_count, 1024);
  h5fast_cached **buckets = calloc(count, sizeof *buckets);
  if (!buckets) return;
  free(store->buckets);
  store->buckets = buckets;
  store->bucket_count = count;
  for (h5fast_cached *chunk = store->newest; chunk; chunk = chunk->older) {
    chunk->next_in_bucket = NULL;
    *place_of(store, chunk->owner, &chunk->key) = chunk;
  }
}

static chunk_store *lock_store_of(h5fast_cache *cache) {
  h5fast_acquire(H5FAST_LOCK_CHUNKS);
  return cache->store;
}

h5fast_cache *h5fast_cache_acquire(int64_t bytes) {
  h5fast_cache *cache = calloc(1, sizeof *cache);
  if (!cache) return NULL;
  cache->own.budget = bytes;
  cache->store = bytes <= shared.budget ? &shared : &cache->own;
  return cache;
}

void h5fast_cache_empty(h5fast_cache *cache) {
  if (!cache->first) return;
  chunk_store *store = lock_store_of(cache);
  while (cache->first) evict(store, cache->first);
  h5fast_release(H5FAST_LOCK_CHUNKS);
}

void h5fast_cache_release(h5fast_cache *cache) {
  if (!cache) return;
  h5fast_cache_empty(cache);
  free(cache->own.buckets);
  free(cache);
}

bool h5fast_cache_accepts(const h5fast_cache *cache, size_t size) {
  return cost_of(size) <= cache->store->budget;
}

h5fast_cached *h5fast_cache_find(h5fast_cache *cache, const h5fast_cache_key *key) {
  chunk_store *store = lock_store_of(cache);
  h5fast_cached *chunk = store->count ? *place_of(store, cache, key) : NULL;
  if (chunk) {
    chunk->references++;
    unlink_age(store, chunk);
    make_newest(store, chunk);
  }
  h5fast_release(H5FAST_LOCK_CHUNKS);
  return chunk;
}

h5fast_cached *h5fast_cached_create(const h5fast_cache_key *key, size_t size) {
  h5fast_cached *chunk = malloc(sizeof *chunk + size);
  if (chunk) *chunk = (h5fast_cached){.key = *key, .references = 1, .size = size};
  return chunk;
}

void h5fast_cached_release(h5fast_cached *chunk) {
  if (chunk && atomic_fetch_sub(&chunk->references, 1) == 1) free(chunk);
}

void h5fast_cache_offer(h5fast_cache *cache, h5fast_cached *chunk) {
  chunk_store *store = lock_store_of(cache);
  if (store->count >= store->bucket_count) grow(store);
  h5fast_cached **place = store->buckets ? place_of(store, cache, &chunk->key) : NULL;
  if (place && !*place) {
    *place = chunk;
    chunk->references++;
    chunk->owner = cache;
    if ((chunk->next_of_file = cache->first)) chunk->next_of_file->previous_of_file = chunk;
    cache->first = chunk;
    make_newest(store, chunk);
    store->count++;
    store->bytes += cost_of(chunk->size);
    trim(store);
  }
  h5fast_release(H5FAST_LOCK_CHUNKS);
}

void h5fast_cache_set_budget(int64_t bytes) {
  h5fast_acquire(H5FAST_LOCK_CHUNKS);
  shared.budget = bytes;
  trim(&shared);
  h5fast_release(H5FAST_LOCK_CHUNKS);
}
