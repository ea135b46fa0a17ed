#include "codec/cache.h"

#include <stdlib.h>

#include "base/address_set.h"
#include "os/locks.h"

enum {
  DEFAULT_BUDGET = 64 << 20,
  DEFAULT_QUOTA = 8 << 20, /* h5py's */
  OVERHEAD_BYTES = sizeof(h5fast_cached) + 4 * sizeof(h5fast_address_slot),
  LEAST_WEIGHT = 256, /* against a quota, which otherwise counts no overhead, as in h5py */
  SIGHTING_BITS = 15,
  CREDIT_PER_REREAD = 4,
  MOST_HELD_SOURCES = 64 /* of a virtual dataset; h5py holds all, so its memory has no bound */
};

typedef struct {
  _Atomic int64_t budget;
  char padding[64]; /* so that using chunks does not take the budget from other cores' caches */
  h5fast_lru chunks;
} pool;

struct h5fast_cache {
  pool *pool, own;
  int64_t quota;
  bool is_closed;
  h5fast_address_set shelves; /* by their datasets' addresses */
};

struct h5fast_shelf {
  h5fast_cache *cache;
  uint64_t address, serial;
  int64_t chunk_bytes, weight; /* of each chunk */
  int users;                   /* a chunk counts as one */
  atomic_int handles, outside; /* the second counts its chunks that have left the pool */
  h5fast_address_set by_number;
  h5fast_lru chunks; /* those that have left the pool are the oldest */

  h5fast_shelf *holder; /* NULL, or the virtual dataset that keeps it open */
  h5fast_lru_node as_held;
  h5fast_lru held; /* the shelves whose holder it is */
  atomic_bool is_holder;

  bool is_filtered;
  atomic_bool stayed_open; /* since it last missed a chunk */
  uint32_t clock;          /* counts its first sightings */
  int64_t traffic;         /* the process's, when it last missed a chunk */
  int64_t credit;          /* chunks that it may keep at first sight */
};

/* A chunk that was read lately, and not kept. */
typedef struct {
  uint32_t tag, clock, effort;
} sighting;

static pool shared = {.budget = DEFAULT_BUDGET};
static h5fast_lru outside_pools;
static sighting sightings[1 << SIGHTING_BITS]; /* by hash; a collision only forgets one */
static int64_t traffic;                        /* the bytes of all first sightings */

/* ---- Evicting. Under the lock. ---- */

static h5fast_lru *list_of(const h5fast_cached *chunk) {
  return chunk->in_pool ? &chunk->shelf->cache->pool->chunks : &outside_pools;
}

static void drop_user(h5fast_shelf *shelf) {
  if (--shelf->users) return;
  if (shelf->holder) h5fast_lru_remove(&shelf->holder->held, &shelf->as_held);
  if (!shelf->cache->is_closed) h5fast_address_set_remove(&shelf->cache->shelves, shelf->address);
  free(shelf);
}

static void evict(h5fast_cached *chunk) {
  h5fast_shelf *shelf = chunk->shelf;
  if (!chunk->in_pool) shelf->outside--;
  h5fast_lru_remove(list_of(chunk), &chunk->age);
  h5fast_lru_remove(&shelf->chunks, &chunk->age_on_shelf);
  h5fast_address_set_remove(&shelf->by_number, (uint64_t)chunk->number);
  if (!shelf->by_number.count) h5fast_address_set_free(&shelf->by_number);
  h5fast_cached_release(chunk);
  drop_user(shelf);
}

static int64_t quota_of(const h5fast_shelf *shelf) {
  const h5fast_cache *cache = shelf->cache;
  if ((!shelf->handles && !shelf->holder) || !cache->pool->budget || cache->is_closed) return 0;
  return cache->quota ? cache->quota : shared.budget < DEFAULT_BUDGET ? 0 : DEFAULT_QUOTA;
}

static void trim_shelf(h5fast_shelf *shelf) {
  shelf->users++;
  while (shelf->chunks.weight > quota_of(shelf)) {
    h5fast_cached *oldest = H5FAST_LRU_ENTRY(shelf->chunks.oldest, h5fast_cached, age_on_shelf);
    if (oldest->in_pool && !shelf->cache->is_closed) break;
    evict(oldest);
  }
  drop_user(shelf);
}

static void move(h5fast_cached *chunk, bool into_pool) {
  h5fast_lru_remove(list_of(chunk), &chunk->age);
  if (chunk->in_pool != into_pool) chunk->shelf->outside += into_pool ? -1 : 1;
  chunk->in_pool = into_pool;
  h5fast_lru_add(list_of(chunk), &chunk->age, chunk->age.weight);
}

static void trim_pool(pool *from) {
  while (from->chunks.weight > from->budget) {
    h5fast_cached *oldest = H5FAST_LRU_ENTRY(from->chunks.oldest, h5fast_cached, age);
    move(oldest, false);
    trim_shelf(oldest->shelf);
  }
}

void h5fast_cache_set_budget(int64_t bytes) {
  h5fast_acquire(H5FAST_LOCK_CHUNKS);
  shared.budget = bytes;
  trim_pool(&shared);
  while (outside_pools.oldest) evict(H5FAST_LRU_ENTRY(outside_pools.oldest, h5fast_cached, age));
  h5fast_release(H5FAST_LOCK_CHUNKS);
}

/* ---- Files and datasets ---- */

h5fast_cache *h5fast_cache_create(int64_t quota) {
  h5fast_cache *cache = calloc(1, sizeof *cache);
  if (!cache) return NULL;
  cache->own.budget = cache->quota = quota;
  cache->pool = quota <= shared.budget ? &shared : &cache->own;
  return cache;
}

void h5fast_cache_close(h5fast_cache *cache) {
  if (!cache) return;
  h5fast_acquire(H5FAST_LOCK_CHUNKS);
  cache->is_closed = true;
  for (size_t slot = 0; slot < cache->shelves.capacity; slot++) {
    if (cache->shelves.slots[slot].value) trim_shelf(cache->shelves.slots[slot].value);
  }
  h5fast_address_set_free(&cache->shelves);
  h5fast_release(H5FAST_LOCK_CHUNKS);
}

h5fast_shelf *h5fast_shelf_join(h5fast_cache *cache, uint64_t address, size_t chunk_bytes,
                                bool is_filtered) {
  static uint64_t serials;
  if (!cache) return NULL;
  h5fast_acquire(H5FAST_LOCK_CHUNKS);
  h5fast_shelf *shelf = h5fast_address_set_find(&cache->shelves, address);
  if (!shelf && !cache->is_closed && (shelf = malloc(sizeof *shelf))) {
    *shelf = (h5fast_shelf){.cache = cache,
                            .address = address,
                            .serial = ++serials,
                            .chunk_bytes = (int64_t)chunk_bytes,
                            .weight = H5FAST_MAX((int64_t)chunk_bytes, LEAST_WEIGHT),
                            .is_filtered = is_filtered};
    if (!h5fast_address_set_put(&cache->shelves, address, shelf)) {
      free(shelf);
      shelf = NULL;
    }
  }
  /* With detect_changes off, another dataset may have come to lie at that address. */
  if (shelf && shelf->chunk_bytes != (int64_t)chunk_bytes) shelf = NULL;
  if (shelf) shelf->users++;
  h5fast_release(H5FAST_LOCK_CHUNKS);
  return shelf;
}

void h5fast_shelf_leave(h5fast_shelf *shelf) {
  if (!shelf) return;
  h5fast_acquire(H5FAST_LOCK_CHUNKS);
  drop_user(shelf);
  h5fast_release(H5FAST_LOCK_CHUNKS);
}

static void hold_no_more_than(h5fast_shelf *holder, int most) {
  while (holder->held.weight > most) {
    h5fast_shelf *source = H5FAST_LRU_ENTRY(holder->held.oldest, h5fast_shelf, as_held);
    h5fast_lru_remove(&holder->held, &source->as_held);
    source->holder = NULL;
    source->stayed_open = false;
    trim_shelf(source);
  }
}

void h5fast_shelf_hold_for(h5fast_shelf *shelf, h5fast_shelf *holder) {
  if (!shelf || !holder) return;
  h5fast_acquire(H5FAST_LOCK_CHUNKS);
  holder->is_holder = true;
  if (shelf->holder == holder) {
    h5fast_lru_touch(&holder->held, &shelf->as_held, 0);
  } else if (!shelf->holder && holder->handles) {
    shelf->holder = holder;
    h5fast_lru_add(&holder->held, &shelf->as_held, 1);
    hold_no_more_than(holder, MOST_HELD_SOURCES);
  }
  h5fast_release(H5FAST_LOCK_CHUNKS);
}

/* Each f[name] comes here twice, so the lock is taken only to evict. Whoever moves a chunk out of
 * the pool counts it before looking at the handles, so one of the two sees the other's change. */
void h5fast_shelf_hold(h5fast_shelf *shelf, int change) {
  if (!shelf || atomic_fetch_add(&shelf->handles, change) + change) return;
  atomic_store_explicit(&shelf->stayed_open, false, memory_order_relaxed);
  if (!shelf->outside && !shelf->is_holder) return;
  h5fast_acquire(H5FAST_LOCK_CHUNKS);
  hold_no_more_than(shelf, 0);
  trim_shelf(shelf);
  h5fast_release(H5FAST_LOCK_CHUNKS);
}

int64_t h5fast_shelf_reach(const h5fast_shelf *shelf) {
  if (!shelf || shelf->chunk_bytes > shelf->cache->pool->budget) return 0;
  return H5FAST_MAX(H5FAST_MAX(shelf->cache->quota, DEFAULT_QUOTA) / shelf->weight, 1);
}

/* ---- Chunks ---- */

/* Keeping a chunk costs a copy, which one pass over the data never repays. So it is kept once reads
 * have spent as much on it as reading all of it takes, and come back while it could have stayed. */
static bool is_reread(h5fast_shelf *shelf, int64_t number, int64_t effort) {
  const uint64_t mix = 0x9e3779b97f4a7c15u, hash = (shelf->serial * mix + (uint64_t)number) * mix;
  const uint32_t reach = (uint32_t)H5FAST_MIN(h5fast_shelf_reach(shelf), INT32_MAX);
  /* With no quota to protect them, its chunks would have made way for those of other datasets. */
  if (!shelf->stayed_open && traffic - shelf->traffic > shelf->cache->pool->budget) {
    shelf->clock += reach;
  }
  sighting *last = &sightings[hash >> (64 - SIGHTING_BITS)];
  if (last->tag != (uint32_t)hash || shelf->clock - last->clock >= reach) {
    *last = (sighting){.tag = (uint32_t)hash};
    shelf->clock++;
    traffic += shelf->chunk_bytes;
  }
  atomic_store_explicit(&shelf->stayed_open, quota_of(shelf) > 0, memory_order_relaxed);
  shelf->traffic = traffic;
  bool has_paid = last->effort >= shelf->chunk_bytes;
  last->clock = shelf->clock;
  last->effort = (uint32_t)H5FAST_MIN(h5fast_size_add(last->effort, effort), UINT32_MAX);
  return has_paid;
}

h5fast_cached *h5fast_shelf_find(h5fast_shelf *shelf, int64_t number, int64_t effort, bool *keep) {
  h5fast_acquire(H5FAST_LOCK_CHUNKS);
  h5fast_cached *chunk = h5fast_address_set_find(&shelf->by_number, (uint64_t)number);
  if (chunk) {
    chunk->references++;
    h5fast_lru_touch(&shelf->chunks, &chunk->age_on_shelf, 0);
    move(chunk, true);
    trim_pool(shelf->cache->pool);
  }
  /* Decoding twice costs far more than a copy. So while filtered chunks are being reread, as in
   * windows that overlap, new ones are kept at first sight. */
  if (!*keep && (chunk || is_reread(shelf, number, effort))) {
    *keep = true;
    shelf->credit += shelf->credit < h5fast_shelf_reach(shelf) ? CREDIT_PER_REREAD : 0;
  } else if (!*keep && shelf->is_filtered && shelf->credit) {
    *keep = true;
    shelf->credit--;
  }
  h5fast_release(H5FAST_LOCK_CHUNKS);
  return chunk;
}

h5fast_cached *h5fast_cached_create(h5fast_shelf *shelf, int64_t number) {
  h5fast_cached *chunk = malloc(sizeof *chunk + (size_t)shelf->chunk_bytes);
  if (chunk)
    *chunk = (h5fast_cached){.references = 1, .in_pool = true, .number = number, .shelf = shelf};
  return chunk;
}

void h5fast_cached_offer(h5fast_cached *chunk) {
  h5fast_shelf *shelf = chunk->shelf;
  const uint64_t number = (uint64_t)chunk->number;
  h5fast_acquire(H5FAST_LOCK_CHUNKS);
  if (!shelf->cache->is_closed && !h5fast_address_set_find(&shelf->by_number, number) &&
      h5fast_address_set_put(&shelf->by_number, number, chunk)) {
    chunk->references++;
    shelf->users++;
    h5fast_lru_add(list_of(chunk), &chunk->age, shelf->chunk_bytes + OVERHEAD_BYTES);
    h5fast_lru_add(&shelf->chunks, &chunk->age_on_shelf, shelf->weight);
    trim_shelf(shelf);
    trim_pool(shelf->cache->pool);
  }
  h5fast_release(H5FAST_LOCK_CHUNKS);
}

void h5fast_cached_release(h5fast_cached *chunk) {
  if (chunk && atomic_fetch_sub(&chunk->references, 1) == 1) free(chunk);
}
