/* The names in a group, and where they lead. */
#ifndef H5FAST_LINK_H
#define H5FAST_LINK_H

#include "base/arena.h"

typedef enum {
  H5FAST_LINK_HARD,
  H5FAST_LINK_SOFT,
  H5FAST_LINK_EXTERNAL,
  H5FAST_LINK_OTHER
} h5fast_link_kind;

typedef struct {
  h5fast_link_kind kind;
  const char *name;
  int64_t order;           /* of creation; 0 where the file does not track that */
  uint64_t address;        /* hard */
  const char *target_path; /* soft and external */
  const char *target_file; /* external */
} h5fast_link;

/* A group's links, or an object's attributes, which have only a name and an order. A zeroed listing
 * is empty and ready. */
typedef struct {
  size_t count, capacity;
  size_t most; /* if not 0, whoever fills it may stop at this many */
  /* NULL, or called now and then during a long listing, with no lock held. True stops it. */
  bool (*is_stopped)(void);
  h5fast_link *links;
  h5fast_arena arena; /* holds the strings */
} h5fast_listing;

/* Appends a zeroed link. NULL for want of memory, or past the arena's limit. */
h5fast_link *h5fast_listing_add(h5fast_listing *listing);

/* Forgets what an earlier attempt to fill it has added. */
static inline void h5fast_listing_empty(h5fast_listing *listing) {
  h5fast_arena_free(&listing->arena);
  listing->count = 0;
}

/* For a group or object that tracks no order. A link keeps its own when it is moved to one. */
static inline void h5fast_listing_forget_order(h5fast_listing *listing) {
  for (size_t i = 0; i < listing->count; i++) listing->links[i].order = 0;
}

enum { H5FAST_LINKS_PER_POLL = 16384 };

/* For each step of a long task. H5FAST_E_CANCELLED, with no message, if the listing is stopped. */
static inline h5fast_status h5fast_listing_poll(const h5fast_listing *listing, size_t step) {
  bool is_due = (step + 1) % H5FAST_LINKS_PER_POLL == 0 && listing->is_stopped;
  return is_due && listing->is_stopped() ? H5FAST_E_CANCELLED : H5FAST_OK;
}

/* Returns `status`, that of filling the listing. After a failure it frees the listing. Otherwise it
 * sorts it: by name, or with `as_created` by order first. That too may be stopped. */
h5fast_status h5fast_listing_finish(h5fast_listing *listing, bool as_created, h5fast_status status);
void h5fast_listing_free(h5fast_listing *listing);

#endif
