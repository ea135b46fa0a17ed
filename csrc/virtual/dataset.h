/* What a virtual dataset is made of: its mappings, indexed for reading. split.c reads it.
 * This is worked out once for each open file, and lasts as long as that does. */
#ifndef H5FAST_VIRTUAL_H
#define H5FAST_VIRTUAL_H

#include "catalog/virtual_hooks.h"
#include "virtual/slabs.h"
#include "virtual/sources.h"

enum { H5FAST_MAX_VIRTUAL_NESTING = 16 };

/* A mapping with an end and one source: a numbered series gives one of these for each source. */
typedef struct {
  h5fast_virtual_source *source;
  h5fast_slabs target, part;
  bool takes_all; /* so `part` is not set, since it depends on the source's shape */
} h5fast_virtual_mapping;

typedef struct {
  const h5fast_virtual_mapping *mapping;
  const h5fast_span *spans; /* of one slab of its target */
  int64_t priority;         /* where slabs overlap, the highest wins */
} h5fast_target_slab;

typedef struct h5fast_virtual {
  uint64_t address; /* of the dataset */
  int rank;         /* a scalar counts as one axis of length 1 */
  int64_t *shape;
  const char *damage;

  /* The slabs are sorted by their first corners, and are the leaves of a binary tree. Node 1 is its
   * root, node n has the children 2n and 2n + 1, and slab i is node `leaves + i`. Each node has the
   * box around its slabs: on each axis a first coordinate, and one past the last. */
  h5fast_target_slab *slabs;
  int64_t slab_count, leaves;
  int64_t *boxes;
  uint32_t divided_axes; /* a bit for each that some slab covers only in part */

  /* An unwritten dataset of one endless axis, whose fill value is this one's, in its memory form.
   */
  h5fast_object unmapped;

  h5fast_virtual_source *sources;
  bool lacks_sources; /* some `was_missing` */
  h5fast_arena arena;
  struct h5fast_virtual *next; /* of the same file */
} h5fast_virtual;

/* What tells one dataset from another, however each was reached. */
typedef struct {
  uint64_t device, inode, address;
} h5fast_identity;

/* Makes the dataset `chain[depth]`, unless it is one of those before, or they are too many. */
h5fast_status h5fast_virtual_nest(const h5fast_object *dataset,
                                  h5fast_identity chain[H5FAST_MAX_VIRTUAL_NESTING], int depth,
                                  h5fast_error *error);
/* The part of `source`, an open one, that the mapping takes. It may reach outside the source. */
h5fast_status h5fast_virtual_part(const h5fast_object *dataset,
                                  const h5fast_virtual_mapping *mapping,
                                  const h5fast_object *source, h5fast_arena *arena,
                                  h5fast_slabs *part, h5fast_error *error);
h5fast_status h5fast_virtual_fail_too_small(const h5fast_object *dataset,
                                            const h5fast_object *source, h5fast_error *error);

#endif
