/* A hash table of blocks. Those that nobody pins are also on a list, from the least recently used.
 */
#include "source/blocks.h"

#include <stdlib.h>
#include <string.h>

#include "os/locks.h"

enum { BLOCK = H5FAST_CACHE_BLOCK_BYTES, BUCKETS = 8192 };

typedef struct age_link {
  struct age_link *older, *newer;
} age_link;

typedef struct h5fast_cache_block {
  age_link by_age;
  struct h5fast_cache_block *next_in_bucket;
  uint64_t serial;
  int64_t number, streak;
  int size, pins;
  uint8_t bytes[];
} block;

static block *buckets[BUCKETS];
static age_link ends = {&ends, &ends}; /* `newer` is the oldest block, and `older` the newest */
static int64_t unpinned_bytes;

static block **place_of(uint64_t serial, int64_t number) {
  block **place = &buckets[(serial * 0x9e3779b9u + (uint64_t)number) % BUCKETS];
  while (*place && ((*place)->serial != serial || (*place)->number != number)) {
    place = &(*place)->next_in_bucket;
  }
  return place;
}

static int64_t cost_of(const block *each) {
  return (int64_t)sizeof *each + each->size;
}

static void enlist(block *each) {
  each->by_age = (age_link){ends.older, &ends};
  ends.older->newer = &each->by_age;
  ends.older = &each->by_age;
  unpinned_bytes += cost_of(each);
}

static void delist(block *each) {
  each->by_age.older->newer = each->by_age.newer;
  each->by_age.newer->older = each->by_age.older;
  unpinned_bytes -= cost_of(each);
}

static void drop(block *each) {
  delist(each);
  *place_of(each->serial, each->number) = each->next_in_bucket;
  free(each);
}

static void trim(void) {
  while (unpinned_bytes > H5FAST_BLOCK_CACHE_BYTES) drop((block *)ends.newer);
}

static bool pin(block *each, h5fast_pins *pins) {
  if (pins->count == pins->capacity) {
    size_t capacity = 2 * pins->capacity + 16;
    block **grown = realloc(pins->blocks, capacity * sizeof *grown);
    if (!grown) return false;
    pins->blocks = grown;
    pins->capacity = capacity;
  }
  if (each->pins++ == 0) delist(each);
  pins->blocks[pins->count++] = each;
  return true;
}

bool h5fast_blocks_copy(const h5fast_remote *remote, int64_t offset, int64_t size, uint8_t *to) {
  for (int64_t done = 0, part; done < size; done += part) {
    int64_t at = offset + done;
    part = H5FAST_MIN(size - done, BLOCK - at % BLOCK);
    h5fast_acquire(H5FAST_LOCK_BLOCKS);
    block *found = *place_of(remote->serial, at / BLOCK);
    if (found && to) memcpy(to + done, found->bytes + at % BLOCK, (size_t)part);
    if (found && !found->pins) {
      delist(found);
      enlist(found);
    }
    h5fast_release(H5FAST_LOCK_BLOCKS);
    if (!found) return false;
  }
  return true;
}

int64_t h5fast_blocks_streak(const h5fast_remote *remote, int64_t offset) {
  h5fast_acquire(H5FAST_LOCK_BLOCKS);
  const block *found = *place_of(remote->serial, offset / BLOCK);
  int64_t streak = found ? found->streak : 0;
  h5fast_release(H5FAST_LOCK_BLOCKS);
  return streak;
}

bool h5fast_blocks_add(const h5fast_remote *remote, int64_t offset, const uint8_t *bytes,
                       int64_t size, int64_t streak, h5fast_pins *pins) {
  for (int64_t done = 0; done < size; done += BLOCK) {
    int part = (int)H5FAST_MIN(size - done, BLOCK);
    block *made = malloc(sizeof *made + (size_t)part);
    if (!made) return false;
    *made = (block){.serial = remote->serial,
                    .number = (offset + done) / BLOCK,
                    .streak = H5FAST_MAX(streak, 1),
                    .size = part};
    memcpy(made->bytes, bytes + done, (size_t)part);
    h5fast_acquire(H5FAST_LOCK_BLOCKS);
    block **place = place_of(made->serial, made->number);
    if (!*place) {
      enlist(*place = made);
      made = NULL;
    }
    bool is_kept = !pins || pin(*place, pins);
    trim();
    h5fast_release(H5FAST_LOCK_BLOCKS);
    free(made);
    if (!is_kept) return false;
  }
  return true;
}

bool h5fast_blocks_pin(const h5fast_remote *remote, int64_t offset, h5fast_pins *pins) {
  h5fast_acquire(H5FAST_LOCK_BLOCKS);
  block *found = *place_of(remote->serial, offset / BLOCK);
  bool is_pinned = found && pin(found, pins);
  h5fast_release(H5FAST_LOCK_BLOCKS);
  return is_pinned;
}

void h5fast_blocks_unpin(h5fast_pins *pins) {
  for (size_t i = 0; i < pins->count; i++) {
    h5fast_acquire(H5FAST_LOCK_BLOCKS);
    if (--pins->blocks[i]->pins == 0) enlist(pins->blocks[i]);
    trim();
    h5fast_release(H5FAST_LOCK_BLOCKS);
  }
  free(pins->blocks);
  *pins = (h5fast_pins){0};
}

void h5fast_blocks_forget(const h5fast_remote *remote) {
  h5fast_acquire(H5FAST_LOCK_BLOCKS);
  for (age_link *each = ends.newer, *next; each != &ends; each = next) {
    next = each->newer;
    if (((block *)each)->serial == remote->serial) drop((block *)each);
  }
  h5fast_release(H5FAST_LOCK_BLOCKS);
}
