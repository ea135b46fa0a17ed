/* The walk keeps a stack of its own, since a file may nest groups as deep as it likes. */
#include "catalog/walk.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/address_set.h"
#include "format/format.h"

enum { FREE_REPEATS = 50000, REPEATS_PER_LINK = 100 };

typedef struct {
  const char *listed_under; /* NULL while it has only been met at the depth limit */
  int64_t link_count;       /* -1 until it is known */
  bool is_open;             /* the walk is inside it */
} known_group;

typedef struct level {
  struct level *next; /* its parent's while it is open, and then the one that was left before */
  h5fast_object *group;
  known_group *known;
  h5fast_listing listing;
  size_t done;
  int depth;
} level;

struct h5fast_walk {
  h5fast_walk_options options;
  h5fast_object *start;    /* until it has had its entry */
  level *top, *left;       /* entries may still point into levels that have been left */
  h5fast_address_set seen; /* a known_group for each group, and the walk itself for the rest */
  h5fast_address_set prefetched; /* groups of a remote file */
  h5fast_arena known, errors;
  int64_t repeats_left;
  size_t count;
  h5fast_walk_entry entries[H5FAST_MOST_WALK_ENTRIES];
};

static h5fast_status enter(h5fast_walk *walk, h5fast_walk_entry *entry, known_group *known,
                           h5fast_error *error) {
  h5fast_object *group = entry->object;
  if (group->format && h5fast_source_is_remote(group->file->source) &&
      !h5fast_address_set_find(&walk->prefetched, group->address)) {
    int levels = walk->options.depth - entry->depth;
    H5FAST_TRY(h5fast_format_prefetch_tree(group->file, group->address, levels,
                                           H5FAST_PREFETCH_BYTES, &walk->prefetched, error));
  }
  level *below = calloc(1, sizeof *below);
  if (!below) return H5FAST_OBJECT_FAIL_MEMORY(error, group);
  below->listing.is_stopped = walk->options.is_stopped;
  h5fast_status status = h5fast_group_list(group, walk->options.as_created, &below->listing, error);
  if (status) {
    free(below);
    return status;
  }
  h5fast_object_retain(group);
  *below = (level){walk->top, group, known, below->listing, 0, entry->depth};
  walk->top = below;
  known->is_open = true;
  known->link_count = (int64_t)below->listing.count;
  walk->repeats_left += known->link_count * (known->listed_under ? -1 : REPEATS_PER_LINK);
  if (!known->listed_under) {
    known->listed_under = h5fast_arena_copy(&walk->known, group->name, strlen(group->name));
  }
  return known->listed_under ? H5FAST_OK : H5FAST_OBJECT_FAIL_MEMORY(error, group);
}

static h5fast_status meet_group(h5fast_walk *walk, h5fast_walk_entry *entry, h5fast_error *error) {
  h5fast_object *group = entry->object;
  known_group *known = h5fast_address_set_find(&walk->seen, group->address);
  if (!known || known == (void *)walk) {
    known = h5fast_arena_take(&walk->known, 1, sizeof *known);
    if (!known || !h5fast_address_set_put(&walk->seen, group->address, known)) {
      return H5FAST_OBJECT_FAIL_MEMORY(error, group);
    }
    *known = (known_group){.link_count = -1};
  }
  if (known->is_open || (known->listed_under && !walk->options.every_path)) {
    entry->listed_under = known->listed_under;
    entry->is_cycle = known->is_open;
  } else if (entry->depth != walk->options.depth) {
    H5FAST_TRY(enter(walk, entry, known, error));
  } else {
    if (known->link_count < 0) H5FAST_TRY(h5fast_group_count(group, &known->link_count, error));
    entry->is_cut = known->link_count > 0;
  }
  entry->link_count = known->link_count;
  return H5FAST_OK;
}

static h5fast_status meet_leaf(h5fast_walk *walk, h5fast_walk_entry *entry, uint64_t address,
                               h5fast_error *error) {
  entry->is_repeat = h5fast_address_set_find(&walk->seen, address);
  return entry->is_repeat || h5fast_address_set_put(&walk->seen, address, walk)
             ? H5FAST_OK
             : H5FAST_OBJECT_FAIL_MEMORY(error, entry->object ? entry->object : entry->parent);
}

/* For a hard link to an object that cannot be opened. */
static h5fast_status meet_unopened(h5fast_walk *walk, h5fast_walk_entry *entry,
                                   h5fast_error *error) {
  const h5fast_object *parent = entry->parent;
  char *path;
  if (asprintf(&path, "%s/%s", parent->name, entry->link.name) < 0)
    return H5FAST_OBJECT_FAIL_MEMORY(error, parent);
  entry->is_unopened_dataset = h5fast_is_dataset_at(parent->file, entry->link.address, path);
  free(path);
  return entry->is_unopened_dataset ? meet_leaf(walk, entry, entry->link.address, error)
                                    : H5FAST_OK;
}

static h5fast_status meet_link(h5fast_walk *walk, h5fast_walk_entry *entry, h5fast_error *error) {
  if (walk->start) {
    entry->object = walk->start;
    walk->start = NULL;
  } else {
    level *top = walk->top;
    entry->link = top->listing.links[top->done++];
    entry->depth = top->depth + 1;
    entry->parent = top->group;
    entry->leaves_file = entry->link.kind == H5FAST_LINK_EXTERNAL;
    bool is_hard = entry->link.kind == H5FAST_LINK_HARD;
    if (!is_hard && !walk->options.every_path) return H5FAST_OK;
    h5fast_status status =
        h5fast_group_follow(top->group, &entry->link, false, &entry->object, error);
    if (!is_hard && (status == H5FAST_E_NOT_FOUND || status == H5FAST_E_EXTERNAL)) {
      entry->leaves_file = status == H5FAST_E_EXTERNAL;
      return H5FAST_OK;
    }
    if (is_hard && (status == H5FAST_E_FORMAT || status == H5FAST_E_UNSUPPORTED)) {
      H5FAST_TRY(meet_unopened(walk, entry, error));
    }
    H5FAST_TRY(status);
  }
  uint64_t address = entry->object->address;
  if (entry->object->kind != H5FAST_GROUP) return meet_leaf(walk, entry, address, error);
  entry->is_repeat = h5fast_address_set_find(&walk->seen, address);
  return meet_group(walk, entry, error);
}

static void leave(h5fast_walk *walk) {
  level *done = walk->top;
  walk->top = done->next;
  done->known->is_open = false;
  done->next = walk->left;
  walk->left = done;
}

static h5fast_status check_limits(const h5fast_walk *walk, h5fast_error *error) {
  const h5fast_object *group = walk->top->group;
  if (walk->repeats_left < 0) {
    return H5FAST_OBJECT_FAIL(error, H5FAST_E_LIMIT, group,
                              "links reach the same groups by more paths than the limit of %d and "
                              "%d for each link; ask for the datasets by name",
                              FREE_REPEATS, REPEATS_PER_LINK);
  }
  if (walk->known.used <= group->file->options.max_bytes) return H5FAST_OK;
  return H5FAST_OBJECT_FAIL(error, H5FAST_E_LIMIT, group,
                            "the tree's paths need more than max_bytes, which is %lld; lower the "
                            "depth",
                            (long long)group->file->options.max_bytes);
}

static h5fast_status advance(h5fast_walk *walk, h5fast_error *error) {
  if (walk->top) H5FAST_TRY(check_limits(walk, error));
  h5fast_walk_entry *entry = memset(&walk->entries[walk->count], 0, sizeof *entry);
  h5fast_error cause;
  h5fast_status status = meet_link(walk, entry, &cause);
  bool can_go_on = status != H5FAST_E_MEMORY && status != H5FAST_E_CHANGED &&
                   status != H5FAST_E_CLOSED && status != H5FAST_E_IO &&
                   status != H5FAST_E_CANCELLED;
  if (status && can_go_on) {
    entry->error = (h5fast_error *)h5fast_arena_copy(&walk->errors, &cause, sizeof cause);
  }
  if (status && !entry->error) {
    h5fast_object_release(entry->object);
    if (error) *error = cause;
    return status;
  }
  walk->count++;
  while (walk->top && walk->top->done == walk->top->listing.count) leave(walk);
  return H5FAST_OK;
}

static void drop_entries(h5fast_walk *walk) {
  while (walk->count) h5fast_object_release(walk->entries[--walk->count].object);
  h5fast_arena_free(&walk->errors);
  for (level *done; (done = walk->left); free(done)) {
    walk->left = done->next;
    h5fast_listing_free(&done->listing);
    h5fast_object_release(done->group);
  }
}

h5fast_status h5fast_walk_next(h5fast_walk *walk, size_t most, const h5fast_walk_entry **entries,
                               size_t *count, h5fast_error *error) {
  drop_entries(walk);
  most = H5FAST_MIN(most, H5FAST_MOST_WALK_ENTRIES);
  h5fast_status status = H5FAST_OK;
  while (!status && walk->count < most && (walk->start || walk->top)) status = advance(walk, error);
  *entries = walk->entries;
  *count = walk->count;
  return status;
}

bool h5fast_walk_peek(const h5fast_walk *walk, const h5fast_object **parent, const char **name) {
  if (!walk->top) return false;
  *parent = walk->top->group;
  *name = walk->top->listing.links[walk->top->done].name;
  return true;
}

h5fast_walk *h5fast_walk_create(h5fast_object *group, const h5fast_walk_options *options) {
  h5fast_walk *walk = malloc(sizeof *walk);
  if (!walk) return NULL;
  memset(walk, 0, offsetof(h5fast_walk, entries));
  h5fast_object_retain(group);
  walk->options = *options;
  walk->start = group;
  walk->repeats_left = FREE_REPEATS;
  return walk;
}

void h5fast_walk_destroy(h5fast_walk *walk) {
  while (walk->top) leave(walk);
  drop_entries(walk);
  h5fast_object_release(walk->start);
  h5fast_address_set_free(&walk->seen);
  h5fast_address_set_free(&walk->prefetched);
  h5fast_arena_free(&walk->known);
  free(walk);
}
