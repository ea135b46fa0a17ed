/* A set of file addresses or other numbers, each with a pointer. A zeroed set is empty and ready.
 */
#ifndef H5FAST_ADDRESS_SET_H
#define H5FAST_ADDRESS_SET_H

#include "base/base.h"

typedef struct {
  uint64_t address;
  void *value; /* NULL in a free slot */
} h5fast_address_slot;

typedef struct {
  h5fast_address_slot *slots; /* a hash table, at most half full */
  size_t count, capacity;
} h5fast_address_set;

/* The address's value, or NULL if it is not in the set. */
void *h5fast_address_set_find(const h5fast_address_set *set, uint64_t address);
/* Adds the address or replaces its value, which is not NULL. False for want of memory. */
bool h5fast_address_set_put(h5fast_address_set *set, uint64_t address, void *value);
/* The address is in the set. */
void h5fast_address_set_remove(h5fast_address_set *set, uint64_t address);
void h5fast_address_set_free(h5fast_address_set *set);

#endif
