#include "remote/blocks.h"

#include <stdlib.h>
#include <string.h>

#include "base/lru.h"
#include "os/locks.h"

enum { BLOCK = H5FAST_CACHE_BLOCK_BYTES };

typedef struct h5fast_cache_block {
  h5fast_lru_node age; /* while nobody pins it */
  h5fast_remote *remote;
  int64_t number, streak;
  int pins;
  uint8_t bytes[];
} block;

static h5fast_lru unpinned;

static block *block_at(const h5fast_remote *remote, int64_t offset) {
  return h5fast_address_set_find(&remote->blocks, (uint64_t)offset / BLOCK);
}

static void trim(void) {
  while (unpinned.weight > H5FAST_BLOCK_CACHE_BYTES) {
    block *oldest = H5FAST_LRU_ENTRY(unpinned.oldest, block, age);
    h5fast_lru_remove(&unpinned, &oldest->age);
    h5fast_address_set_remove(&oldest->remote->blocks, (uint64_t)oldest->number);
    free(oldest);
  }
}

static bool pin(block *each, h5fast_pins *pins) {
  if (pins->count == pins->capacity) {
    size_t capacity = 2 * pins->capacity + 16;
    block **grown = realloc(pins->blocks, capacity * sizeof *grown);
    if (!grown) return false;
    pins->blocks = grown;
    pins->capacity = capacity;
  }
  if (each->pins++ == 0) h5fast_lru_remove(&unpinned, &each->age);
  pins->blocks[pins->count++] = each;
  return true;
}

bool h5fast_blocks_copy(const h5fast_remote *remote, int64_t offset, int64_t size, uint8_t *to) {
  for (int64_t done = 0, part; done < size; done += part) {
    int64_t at = offset + done;
    part = H5FAST_MIN(size - done, BLOCK - at % BLOCK);
    h5fast_acquire(H5FAST_LOCK_BLOCKS);
    block *found = block_at(remote, at);
    if (found && to) memcpy(to + done, found->bytes + at % BLOCK, (size_t)part);
    if (found && !found->pins) h5fast_lru_touch(&unpinned, &found->age, 0);
    h5fast_release(H5FAST_LOCK_BLOCKS);
    if (!found) return false;
  }
  return true;
}

int64_t h5fast_blocks_streak(const h5fast_remote *remote, int64_t offset) {
  h5fast_acquire(H5FAST_LOCK_BLOCKS);
  const block *found = block_at(remote, offset);
  int64_t streak = found ? found->streak : 0;
  h5fast_release(H5FAST_LOCK_BLOCKS);
  return streak;
}

bool h5fast_blocks_add(h5fast_remote *remote, int64_t offset, const uint8_t *bytes, int64_t size,
                       int64_t streak, h5fast_pins *pins) {
  for (int64_t done = 0; done < size; done += BLOCK) {
    int part = (int)H5FAST_MIN(size - done, BLOCK);
    block *made = malloc(sizeof *made + (size_t)part);
    if (!made) return false;
    *made = (block){
        .remote = remote, .number = (offset + done) / BLOCK, .streak = H5FAST_MAX(streak, 1)};
    memcpy(made->bytes, bytes + done, (size_t)part);
    h5fast_acquire(H5FAST_LOCK_BLOCKS);
    block *kept = block_at(remote, offset + done);
    if (!kept && h5fast_address_set_put(&remote->blocks, (uint64_t)made->number, made)) {
      h5fast_lru_add(&unpinned, &made->age, (int64_t)sizeof *made + part);
      kept = made;
      made = NULL;
    }
    bool is_kept = kept && (!pins || pin(kept, pins));
    trim();
    h5fast_release(H5FAST_LOCK_BLOCKS);
    free(made);
    if (!is_kept) return false;
  }
  return true;
}

bool h5fast_blocks_pin(const h5fast_remote *remote, int64_t offset, h5fast_pins *pins) {
  h5fast_acquire(H5FAST_LOCK_BLOCKS);
  block *found = block_at(remote, offset);
  bool is_pinned = found && pin(found, pins);
  h5fast_release(H5FAST_LOCK_BLOCKS);
  return is_pinned;
}

void h5fast_blocks_unpin(h5fast_pins *pins) {
  for (size_t i = 0; i < pins->count; i++) {
    h5fast_acquire(H5FAST_LOCK_BLOCKS);
    block *each = pins->blocks[i];
    if (--each->pins == 0) h5fast_lru_add(&unpinned, &each->age, each->age.weight);
    trim();
    h5fast_release(H5FAST_LOCK_BLOCKS);
  }
  free(pins->blocks);
  *pins = (h5fast_pins){0};
}

void h5fast_blocks_forget(h5fast_remote *remote) {
  h5fast_acquire(H5FAST_LOCK_BLOCKS);
  for (size_t slot = 0; slot < remote->blocks.capacity; slot++) {
    block *each = remote->blocks.slots[slot].value;
    if (each) h5fast_lru_remove(&unpinned, &each->age);
    free(each);
  }
  h5fast_address_set_free(&remote->blocks);
  h5fast_release(H5FAST_LOCK_BLOCKS);
}
