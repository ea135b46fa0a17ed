/* Pins are hazard pointers. A call publishes the generation that it uses in a hazard, which lies on
 * a cache line of its own, and a retired generation is freed only when no hazard names it.
 *
 * One lock guards every change. It is never held during a read or while a generation is freed, and
 * it is held across fork. A child keeps the pins of the threads that it lost, which only keeps
 * those generations allocated. */
#include "format/cache.h"

#include <stdlib.h>

#include "base/address_set.h"
#include "os/locks.h"

enum { CACHE_LINE = 128, FIRST_SLOTS = 32 };

struct h5fast_source_cache {
  _Atomic(h5fast_generation *) current; /* NULL until it is needed */
  atomic_uint last_used;                /* by `ticks` */
  uint64_t serial;
  int users;
};

typedef struct h5fast_hazard {
  _Alignas(CACHE_LINE) _Atomic(h5fast_generation *) generation; /* NULL if the hazard is free */
  struct h5fast_hazard *next;
} hazard;

static h5fast_address_set caches; /* by serial */
static h5fast_lru in_use;         /* the generations that are not retired */
static h5fast_generation *retired;
/* Time, in steps of 1/256 of the budget added: so coarse that hits seldom have to note it. */
static atomic_uint ticks;
/* As many as there have been calls at once. They are never freed. */
static _Atomic(hazard *) hazards;

/* ---- Retiring ---- */

static void retire(h5fast_source_cache *cache) {
  h5fast_generation *generation = atomic_exchange(&cache->current, NULL);
  if (!generation) return;
  h5fast_lru_remove(&in_use, &generation->age);
  generation->retired = true;
  generation->next_retired = retired;
  retired = generation;
}

static bool is_pinned(const h5fast_generation *generation) {
  hazard *each = hazards;
  while (each && each->generation != generation) each = each->next;
  return each != NULL;
}

static void free_generation(h5fast_generation *generation) {
  h5fast_entry_table *table = generation->table;
  for (size_t at = 0; table && at <= table->mask; at++) free(table->slots[at]);
  for (h5fast_entry_table *outgrown; table; table = outgrown) {
    outgrown = table->outgrown;
    free(table);
  }
  free(generation);
}

/* Unlocks, and frees the retired generations that no call pins. */
static void unlock_and_sweep(void) {
  h5fast_generation *unused = NULL;
  for (h5fast_generation **link = &retired, *generation; (generation = *link);) {
    if (is_pinned(generation)) {
      link = &generation->next_retired;
    } else {
      *link = generation->next_retired;
      generation->next_retired = unused;
      unused = generation;
    }
  }
  h5fast_release(H5FAST_LOCK_METADATA);
  for (h5fast_generation *next; unused; unused = next) {
    next = unused->next_retired;
    free_generation(unused);
  }
}

/* ---- Sources ---- */

h5fast_source_cache *h5fast_source_cache_join(uint64_t serial) {
  h5fast_acquire(H5FAST_LOCK_METADATA);
  h5fast_source_cache *cache = h5fast_address_set_find(&caches, serial);
  if (!cache && (cache = calloc(1, sizeof *cache))) {
    cache->serial = serial;
    if (!h5fast_address_set_put(&caches, serial, cache)) {
      free(cache);
      cache = NULL;
    }
  }
  if (cache) cache->users++;
  h5fast_release(H5FAST_LOCK_METADATA);
  return cache;
}

void h5fast_source_cache_leave(h5fast_source_cache *cache) {
  h5fast_acquire(H5FAST_LOCK_METADATA);
  if (--cache->users == 0) {
    retire(cache);
    h5fast_address_set_remove(&caches, cache->serial);
    free(cache);
  }
  unlock_and_sweep();
}

/* ---- Pinning ---- */

static bool try_claim(hazard *candidate, h5fast_generation *generation) {
  h5fast_generation *none = NULL;
  return atomic_compare_exchange_strong(&candidate->generation, &none, generation);
}

static hazard *claim_hazard(h5fast_generation *generation) {
  static _Thread_local hazard *usual;
  if (usual && try_claim(usual, generation)) return usual;
  for (usual = hazards; usual; usual = usual->next) {
    if (try_claim(usual, generation)) return usual;
  }
  if (!(usual = aligned_alloc(CACHE_LINE, sizeof *usual))) return NULL;
  atomic_init(&usual->generation, generation);
  usual->next = hazards;
  while (!atomic_compare_exchange_weak(&hazards, &usual->next, usual)) continue;
  return usual;
}

/* Marks the source's generation as the last used, starting one if it has none. */
static h5fast_generation *use_generation(h5fast_source_cache *cache) {
  h5fast_acquire(H5FAST_LOCK_METADATA);
  h5fast_generation *generation = cache->current;
  if (generation) {
    h5fast_lru_touch(&in_use, &generation->age, 0);
  } else if ((generation = calloc(1, sizeof *generation))) {
    generation->source = cache;
    h5fast_lru_add(&in_use, &generation->age, 0);
    cache->current = generation;
  }
  cache->last_used = ticks;
  h5fast_release(H5FAST_LOCK_METADATA);
  return generation;
}

bool h5fast_generation_pin(h5fast_source_cache *cache, h5fast_pin *pin) {
  for (;;) {
    h5fast_generation *generation = cache->last_used == ticks ? cache->current : NULL;
    if (!generation && !(generation = use_generation(cache))) return false;
    hazard *claimed = claim_hazard(generation);
    if (!claimed) return false;
    /* If it is still current, whoever retires it will see the hazard. */
    if (cache->current == generation) {
      *pin = (h5fast_pin){generation, claimed};
      return true;
    }
    claimed->generation = NULL;
  }
}

void h5fast_generation_unpin(h5fast_pin *pin) {
  if (!pin->generation) return;
  bool was_retired = pin->generation->retired;
  atomic_store_explicit(&pin->hazard->generation, NULL, memory_order_release);
  *pin = (h5fast_pin){0};
  if (!was_retired) return;
  h5fast_acquire(H5FAST_LOCK_METADATA);
  unlock_and_sweep();
}

/* ---- Adding ---- */

static void charge(h5fast_generation *generation, size_t bytes) {
  static int64_t since_tick;
  if (!generation->retired) h5fast_lru_touch(&in_use, &generation->age, (int64_t)bytes);
  if ((since_tick += (int64_t)bytes) < H5FAST_METADATA_BUDGET / 256) return;
  since_tick = 0;
  ticks++;
}

static void place(h5fast_entry_table *table, h5fast_entry *entry) {
  size_t at = h5fast_entry_hash(entry->key);
  while (table->slots[at & table->mask]) at++;
  atomic_store_explicit(&table->slots[at & table->mask], entry, memory_order_release);
}

static bool make_room(h5fast_generation *generation) {
  h5fast_entry_table *old = generation->table;
  if (old && 2 * generation->count < old->mask) return true;
  size_t slots = old ? 2 * (old->mask + 1) : FIRST_SLOTS;
  h5fast_entry_table *table = calloc(1, sizeof *table + slots * sizeof *table->slots);
  if (!table) return false;
  table->mask = slots - 1;
  table->outgrown = old;
  for (size_t at = 0; old && at <= old->mask; at++) {
    if (old->slots[at]) place(table, old->slots[at]);
  }
  generation->table = table;
  charge(generation, slots * sizeof *table->slots);
  return true;
}

const h5fast_entry *h5fast_generation_add(h5fast_generation *generation, h5fast_entry *entry) {
  h5fast_acquire(H5FAST_LOCK_METADATA);
  const h5fast_entry *kept = h5fast_generation_find(generation, entry->key);
  if (!kept && make_room(generation)) {
    place(generation->table, entry);
    generation->count++;
    charge(generation, sizeof *entry + entry->own_size);
    kept = entry;
  }
  while (in_use.weight > H5FAST_METADATA_BUDGET) {
    retire(H5FAST_LRU_ENTRY(in_use.oldest, h5fast_generation, age)->source);
  }
  unlock_and_sweep();
  if (kept != entry) free(entry);
  return kept;
}
