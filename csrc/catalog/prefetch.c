#include "catalog/prefetch.h"

#include <stdlib.h>

/* ---- The tree ---- */

typedef struct {
  uint64_t address;
  h5fast_object *group;   /* once it is described, if it is one */
  h5fast_listing listing; /* once that is listed */
} member;

typedef struct {
  h5fast_file *file;
  member *members;
  size_t count;
} level;

static void describe(void *context, size_t number) {
  const level *all = context;
  member *each = &all->members[number];
  h5fast_object *found;
  if (each->group || h5fast_object_at(all->file, each->address, "/", &found, NULL)) return;
  if (found->kind == H5FAST_GROUP) {
    each->group = found;
  } else {
    h5fast_object_release(found);
  }
}

static void list(void *context, size_t number) {
  member *each = &((level *)context)->members[number];
  h5fast_listing_free(&each->listing);
  each->listing = (h5fast_listing){0};
  if (each->group) h5fast_group_list(each->group, false, &each->listing, NULL);
}

/* Empty for want of memory, which only costs time. */
static level level_below(const level *above, h5fast_address_set *seen) {
  size_t links = 0;
  for (size_t i = 0; i < above->count; i++) links += above->members[i].listing.count;
  level below = {above->file, calloc(links + 1, sizeof(member)), 0};
  for (size_t i = 0; below.members && i < above->count; i++) {
    const h5fast_listing *listing = &above->members[i].listing;
    for (const h5fast_link *link = listing->links; link < listing->links + listing->count; link++) {
      if (link->kind == H5FAST_LINK_HARD && !h5fast_address_set_find(seen, link->address) &&
          h5fast_address_set_put(seen, link->address, seen)) {
        below.members[below.count++].address = link->address;
      }
    }
  }
  return below;
}

static void free_level(const level *all) {
  for (size_t i = 0; i < all->count; i++) {
    h5fast_object_release(all->members[i].group);
    h5fast_listing_free(&all->members[i].listing);
  }
  free(all->members);
}

h5fast_status h5fast_prefetch_tree(h5fast_object *group, int levels, int64_t budget,
                                   h5fast_address_set *done, h5fast_error *error) {
  level here = {group->file, calloc(1, sizeof(member)), 1};
  if (!here.members) return H5FAST_OBJECT_FAIL_MEMORY(error, group);
  h5fast_object_retain(here.members->group = group);
  h5fast_address_set seen = {0};
  h5fast_status status = H5FAST_OK;
  while (here.count && levels-- && budget > 0 && !status) {
    status = h5fast_prefetch(list, &here, here.count, &budget, error);
    level below = level_below(&here, &seen);
    if (!status && budget > 0)
      status = h5fast_prefetch(describe, &below, below.count, &budget, error);
    /* The groups of a level that was cut short get another turn when the walk comes to them. */
    for (size_t i = 0; i < here.count; i++) {
      const h5fast_object *each = here.members[i].group;
      if (each && (budget > 0 || each == group)) h5fast_address_set_put(done, each->address, done);
    }
    free_level(&here);
    here = below;
  }
  free_level(&here);
  h5fast_address_set_free(&seen);
  return status;
}

h5fast_status h5fast_note_slow_lookup(h5fast_file *file, h5fast_error *error) {
  enum { BYTES_PER_WAIT = 1 << 20 };
  int waits = ++file->source->remote->slow_lookups;
  if (waits != 4 && waits != 16 && waits != 32) return H5FAST_OK;
  h5fast_object *root;
  H5FAST_TRY(h5fast_object_at(file, file->root, "/", &root, error));
  h5fast_address_set done = {0};
  h5fast_status status = h5fast_prefetch_tree(root, -1, waits * BYTES_PER_WAIT, &done, error);
  h5fast_address_set_free(&done);
  h5fast_object_release(root);
  return status;
}

/* ---- What libhdf5 will read ---- */

/* libhdf5 does not say where a chunk is, but asking it for the stored bytes notes them. */
static void note_unparsed_chunk(h5fast_object *dataset, const int64_t *origin) {
  h5fast_chunk chunk = {0};
  if (h5fast_hdf5_size_chunk(dataset, origin, &chunk.size, NULL) || chunk.size == 0 ||
      chunk.size > H5FAST_MIN(dataset->file->source->size, dataset->file->options.max_bytes)) {
    return;
  }
  void *stored = malloc((size_t)chunk.size);
  if (stored) h5fast_hdf5_read_chunk(dataset, origin, &chunk, stored, NULL);
  free(stored);
}

void h5fast_note_chunk(h5fast_object *dataset, const int64_t *origin) {
  h5fast_chunk chunk;
  if (!dataset->format) {
    note_unparsed_chunk(dataset, origin);
  } else if (h5fast_chunks_locate(dataset, origin, 1, &chunk, NULL) == H5FAST_OK) {
    h5fast_source_will_read(dataset->file->source, chunk.offset, chunk.size);
  }
}

/* The first position that the part takes along the axis, past the chunk at `origin`, or -1. */
static int64_t next_position(const h5fast_part *part, int axis, int64_t origin, int64_t side) {
  int64_t step = part->step ? part->step[axis] : 1;
  int64_t index = (h5fast_size_add(origin, side) - part->start[axis] - 1) / step + 1;
  return index < part->count[axis] ? part->start[axis] + index * step : -1;
}

/* Notes the chunks that the part touches, or the nodes of the index that must come first. libhdf5
 * would stop at each in turn. */
static void note_chunks(h5fast_object *dataset, const h5fast_part *part) {
  const int64_t *side = dataset->chunk_shape;
  int rank = dataset->rank;
  int64_t origin[H5FAST_MAX_NDIM];
  if (part->points) {
    for (const int64_t *point = part->points; point < part->points + part->point_count * rank;
         point += rank) {
      for (int axis = 0; axis < rank; axis++) origin[axis] = point[axis] / side[axis] * side[axis];
      h5fast_note_chunk(dataset, origin);
    }
    return;
  }
  for (int axis = 0; axis < rank; axis++) {
    if (part->count[axis] == 0) return;
    origin[axis] = part->start[axis] / side[axis] * side[axis];
  }
  for (int axis = 0; axis >= 0;) {
    h5fast_note_chunk(dataset, origin);
    for (axis = rank - 1; axis >= 0; axis--) {
      int64_t next = next_position(part, axis, origin[axis], side[axis]);
      origin[axis] = (next < 0 ? part->start[axis] : next) / side[axis] * side[axis];
      if (next >= 0) break;
    }
  }
}

static h5fast_status attempt(h5fast_part_reader read, h5fast_object *dataset,
                             const h5fast_part *part, void *out, h5fast_error *error) {
  h5fast_misses *misses = h5fast_misses_current();
  int64_t before = misses->count;
  if (dataset->chunk_shape) note_chunks(dataset, part);
  if (misses->count != before) return h5fast_fail_miss(error);

  const h5fast_arena earlier = part->arena ? *part->arena : (h5fast_arena){0};
  misses->lets_data_pass =
      dataset->storage == H5FAST_STORAGE_CONTIGUOUS && !dataset->type.has_pointers;
  h5fast_status status = h5fast_read_despite_short_chunks(read, dataset, part, out, error);
  misses->lets_data_pass = false;
  if (misses->count != before && part->arena) h5fast_arena_rewind(part->arena, &earlier);
  return status;
}

h5fast_status h5fast_dataset_read_fetched(h5fast_part_reader read, h5fast_object *dataset,
                                          const h5fast_part *part, void *out, h5fast_error *error) {
  if (!dataset->file->source->remote) {
    return h5fast_read_despite_short_chunks(read, dataset, part, out, error);
  }
  return H5FAST_UNTIL_FETCHED(dataset->file, error, attempt(read, dataset, part, out, error));
}
