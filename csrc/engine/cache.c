#include "engine/cache.h"

#include <pthread.h>
#include <stdlib.h>

#include "engine/engine.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int64_t budget = 64 << 20;
static struct table {
  h5fast_cached **buckets, *newest, *oldest;
  size_t bucket_count, count;
  int64_t bytes;
} table;

/* The parent's threads may have left it half changed. Its pages stay shared, so cost nothing. */
static void start_afresh(void) {
  pthread_mutex_init(&mutex, NULL);
  table = (struct table){0};
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, start_afresh);
}

static int64_t cost_of(size_t size) {
  return h5fast_size_add((int64_t)size, sizeof(h5fast_cached) + 4 * sizeof(void *));
}

/* The pointer that leads to the key's chunk, or the NULL that ends its bucket. */
static h5fast_cached **place_of(const h5fast_cache_key *key) {
  const uint64_t mix = 0x9e3779b97f4a7c15u;
  uint64_t hash = ((key->source * mix + key->dataset) * mix + (uint64_t)key->chunk) * mix;
  h5fast_cached **place = &table.buckets[(hash >> 32) & (table.bucket_count - 1)];
  while (*place && ((*place)->key.chunk != key->chunk || (*place)->key.dataset != key->dataset ||
                    (*place)->key.source != key->source)) {
    place = &(*place)->next_in_bucket;
  }
  return place;
}

static void unlink_age(h5fast_cached *chunk) {
  *(chunk->newer ? &chunk->newer->older : &table.newest) = chunk->older;
  *(chunk->older ? &chunk->older->newer : &table.oldest) = chunk->newer;
}

static void make_newest(h5fast_cached *chunk) {
  chunk->newer = NULL;
  chunk->older = table.newest;
  *(table.newest ? &table.newest->newer : &table.oldest) = chunk;
  table.newest = chunk;
}

static void evict(h5fast_cached *chunk) {
  *place_of(&chunk->key) = chunk->next_in_bucket;
  unlink_age(chunk);
  table.count--;
  table.bytes -= cost_of(chunk->size);
  h5fast_cached_release(chunk);
}

static void trim(void) {
  while (table.oldest && table.bytes > budget) evict(table.oldest);
}

static void grow(void) {
  size_t count = H5FAST_MAX(2 * table.bucket_count, 1024);
  h5fast_cached **buckets = calloc(count, sizeof *buckets);
  if (!buckets) return;
  free(table.buckets);
  table.buckets = buckets;
  table.bucket_count = count;
  for (h5fast_cached *chunk = table.newest; chunk; chunk = chunk->older) {
    chunk->next_in_bucket = NULL;
    *place_of(&chunk->key) = chunk;
  }
}

bool h5fast_cache_accepts(size_t size) {
  return cost_of(size) <= budget;
}

h5fast_cached *h5fast_cache_find(const h5fast_cache_key *key) {
  pthread_mutex_lock(&mutex);
  h5fast_cached *chunk = table.count ? *place_of(key) : NULL;
  if (chunk) {
    chunk->references++;
    unlink_age(chunk);
    make_newest(chunk);
  }
  pthread_mutex_unlock(&mutex);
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

void h5fast_cache_offer(h5fast_cached *chunk) {
  pthread_mutex_lock(&mutex);
  if (table.count >= table.bucket_count) grow();
  h5fast_cached **place = table.buckets ? place_of(&chunk->key) : NULL;
  if (place && !*place) {
    *place = chunk;
    chunk->references++;
    make_newest(chunk);
    table.count++;
    table.bytes += cost_of(chunk->size);
    trim();
  }
  pthread_mutex_unlock(&mutex);
}

void h5fast_cache_forget(uint64_t source) {
  pthread_mutex_lock(&mutex);
  for (h5fast_cached *chunk = table.newest, *older; chunk; chunk = older) {
    older = chunk->older;
    if (chunk->key.source == source) evict(chunk);
  }
  pthread_mutex_unlock(&mutex);
}

void h5fast_cache_set_budget(int64_t bytes) {
  pthread_mutex_lock(&mutex);
  budget = bytes;
  trim();
  pthread_mutex_unlock(&mutex);
}
