/* The metadata that has been read from every open source, under one budget for the process.
 *
 * A source's entries form a *generation*: a hash table that only grows, of entries that never
 * change. A call pins the generation once, and may then keep pointers to any of its entries. So a
 * hit takes no lock and writes nothing. To get back under the budget, whole generations are
 * retired, least recently used first. Each is freed once no call pins it, and its source starts an
 * empty one. */
#ifndef H5FAST_FORMAT_CACHE_H
#define H5FAST_FORMAT_CACHE_H

#include <stdatomic.h>

#include "base/lru.h"

#ifndef H5FAST_METADATA_BUDGET
#define H5FAST_METADATA_BUDGET (INT64_C(64) << 20)
#endif

typedef struct {
  uint64_t address, size;
  const void *kind; /* tells apart the things that are made from the same bytes */
  uint64_t owner;   /* 0, or the address of a structure on which the entry depends too */
} h5fast_entry_key;

typedef struct {
  h5fast_entry_key key;
  const uint8_t *bytes; /* `own`, or within another entry of the generation or a source in memory */
  size_t own_size;
  uint8_t own[];
} h5fast_entry;

typedef struct h5fast_entry_table {
  size_t mask;
  struct h5fast_entry_table *outgrown; /* a call may still be searching it */
  _Atomic(h5fast_entry *) slots[];     /* at most half are taken */
} h5fast_entry_table;

typedef struct h5fast_generation {
  _Atomic(h5fast_entry_table *) table;
  atomic_bool retired;
  /* Guarded by the cache's lock. */
  size_t count;
  h5fast_lru_node age; /* until it is retired */
  struct h5fast_source_cache *source;
  struct h5fast_generation *next_retired;
} h5fast_generation;

typedef struct h5fast_source_cache h5fast_source_cache;

typedef struct {
  h5fast_generation *generation;
  struct h5fast_hazard *hazard;
} h5fast_pin;

/* All who join with one serial share one cache, until the last leaves. NULL for want of memory. */
h5fast_source_cache *h5fast_source_cache_join(uint64_t serial);
void h5fast_source_cache_leave(h5fast_source_cache *cache);

/* False for want of memory. Unpinning leaves `pin` zeroed, and does nothing to one that is. */
bool h5fast_generation_pin(h5fast_source_cache *cache, h5fast_pin *pin);
void h5fast_generation_unpin(h5fast_pin *pin);

/* Takes over an entry from malloc, and returns it or an equal one that another thread added first.
 * NULL for want of memory. */
const h5fast_entry *h5fast_generation_add(h5fast_generation *generation, h5fast_entry *entry);

static inline size_t h5fast_entry_hash(h5fast_entry_key key) {
  return (size_t)((key.address + (key.size << 24)) * 0x9e3779b97f4a7c15u >> 36);
}

static inline const h5fast_entry *h5fast_generation_find(h5fast_generation *generation,
                                                         h5fast_entry_key key) {
  h5fast_entry_table *table = atomic_load_explicit(&generation->table, memory_order_acquire);
  for (size_t at = h5fast_entry_hash(key); table; at++) {
    h5fast_entry *entry =
        atomic_load_explicit(&table->slots[at & table->mask], memory_order_acquire);
    if (!entry || (entry->key.address == key.address && entry->key.size == key.size &&
                   entry->key.kind == key.kind && entry->key.owner == key.owner)) {
      return entry;
    }
  }
  return NULL;
}

#endif
