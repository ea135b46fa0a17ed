#include "base/address_set.h"

#include <stdlib.h>

static h5fast_address_slot *slot_of(const h5fast_address_set *set, uint64_t address) {
  size_t mask = set->capacity - 1, at = (size_t)(address * 0x9e3779b97f4a7c15u >> 32);
  while (set->slots[at & mask].value && set->slots[at & mask].address != address) at++;
  return &set->slots[at & mask];
}

void *h5fast_address_set_find(const h5fast_address_set *set, uint64_t address) {
  return set->capacity ? slot_of(set, address)->value : NULL;
}

bool h5fast_address_set_put(h5fast_address_set *set, uint64_t address, void *value) {
  if (2 * set->count >= set->capacity) {
    h5fast_address_set grown = {.count = set->count, .capacity = H5FAST_MAX(2 * set->capacity, 16)};
    if (!(grown.slots = calloc(grown.capacity, sizeof *grown.slots))) return false;
    for (size_t i = 0; i < set->capacity; i++) {
      if (set->slots[i].value) *slot_of(&grown, set->slots[i].address) = set->slots[i];
    }
    free(set->slots);
    *set = grown;
  }
  h5fast_address_slot *slot = slot_of(set, address);
  set->count += !slot->value;
  *slot = (h5fast_address_slot){address, value};
  return true;
}

void h5fast_address_set_remove(h5fast_address_set *set, uint64_t address) {
  size_t mask = set->capacity - 1, at = (size_t)(slot_of(set, address) - set->slots);
  set->slots[at].value = NULL;
  set->count--;
  /* A search stops at a free slot, so the slots that follow must find their places again. */
  while (set->slots[++at & mask].value) {
    h5fast_address_slot moved = set->slots[at & mask];
    set->slots[at & mask].value = NULL;
    *slot_of(set, moved.address) = moved;
  }
}

void h5fast_address_set_free(h5fast_address_set *set) {
  free(set->slots);
  *set = (h5fast_address_set){0};
}
