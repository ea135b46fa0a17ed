/* Memory that is taken piece by piece and freed all at once. A zeroed arena is empty and ready. */
#ifndef H5FAST_ARENA_H
#define H5FAST_ARENA_H

#include "base/base.h"

typedef struct {
  char *next;
  int64_t left;
  void *blocks;  /* each begins with a pointer to the one before */
  int64_t used;  /* bytes asked for so far; the owner may count its other memory in too */
  int64_t limit; /* on `used`; 0 for none */
} h5fast_arena;

/* An arena that uses up `buffer`, an array of int64_t, before it allocates. */
#define H5FAST_ARENA_ON(buffer) ((h5fast_arena){.next = (char *)(buffer), .left = sizeof(buffer)})

bool h5fast_arena_grow(h5fast_arena *arena, int64_t size);

/* Uninitialised and aligned to 8 bytes. NULL past the limit, or for want of memory. */
static inline void *h5fast_arena_take(h5fast_arena *arena, int64_t count, size_t item_size) {
  int64_t size = h5fast_size_add(h5fast_size_multiply(count, (int64_t)item_size), 7) & ~INT64_C(7);
  arena->used = h5fast_size_add(arena->used, size);
  if (arena->limit && arena->used > arena->limit) return NULL;
  if ((size > arena->left || !arena->next) && !h5fast_arena_grow(arena, size)) return NULL;
  arena->next += size;
  arena->left -= size;
  return arena->next - size;
}

/* A copy of `size` bytes, with a NUL after them. */
char *h5fast_arena_copy(h5fast_arena *arena, const void *bytes, size_t size);

/* Says why the arena has just given NULL: H5FAST_E_LIMIT, as max_bytes, or H5FAST_E_MEMORY. */
h5fast_status h5fast_arena_fail(const h5fast_arena *arena, h5fast_error *error, const char *file,
                                const char *object);

/* Frees all that has been taken since `earlier` was copied from it. */
void h5fast_arena_rewind(h5fast_arena *arena, const h5fast_arena *earlier);
void h5fast_arena_free(h5fast_arena *arena);

#endif
