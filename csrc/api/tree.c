/* Walks the tree with a stack of its own, since a file may nest groups as deep as it likes. */
#include <stdlib.h>
#include <string.h>

#include "api/info.h"
#include "api/options.h"

enum { DEFAULT_DEPTH = 100 };

typedef struct {
  bool used;
  uint64_t address;
  int64_t links;
  char *listed_under; /* NULL while it has only been met at the depth limit */
} known_group;

typedef struct level {
  struct level *parent;
  h5fast_object *group;
  const char *path; /* borrowed from its known_group */
  int depth;
  h5fast_listing listing;
  size_t next;
} level;

typedef struct {
  h5fast_file *file;
  int depth_limit;
  level *top;
  known_group *known; /* a hash table, at most half full */
  size_t known_count, slots;
  int64_t allocated;
} walk;

static known_group *slot_of(known_group *table, size_t slots, uint64_t address) {
  size_t slot = (size_t)(address * 0x9e3779b97f4a7c15u >> 32) % slots;
  while (table[slot].used && table[slot].address != address) slot = (slot + 1) % slots;
  return &table[slot];
}

static bool make_room(walk *walk) {
  if (2 * (walk->known_count + 1) <= walk->slots) return true;
  size_t slots = H5FAST_MAX(2 * walk->slots, 16);
  known_group *table = calloc(slots, sizeof *table);
  if (!table) return false;
  for (size_t i = 0; i < walk->slots; i++)
    if (walk->known[i].used) *slot_of(table, slots, walk->known[i].address) = walk->known[i];
  free(walk->known);
  walk->known = table;
  walk->slots = slots;
  return true;
}

/* Takes over the listing if it succeeds. */
static h5fast_status descend(walk *walk, h5fast_object *group, const h5fast_node *node,
                             const h5fast_listing *listing, known_group *known,
                             h5fast_error *error) {
  walk->allocated += (int64_t)strlen(node->path);
  if (walk->allocated > walk->file->options.max_bytes)
    return h5fast_fail(error, H5FAST_E_LIMIT, walk->file->name, node->path,
                       "the tree's paths need more than max_bytes, which is %lld; lower the depth",
                       (long long)walk->file->options.max_bytes);
  level *below = malloc(sizeof *below);
  if (!below || !(known->listed_under = strdup(node->path))) {
    free(below);
    return h5fast_fail_memory(error, walk->file->name, node->path);
  }
  h5fast_object_retain(group);
  *below = (level){walk->top, group, known->listed_under, node->depth, *listing, 0};
  walk->top = below;
  return H5FAST_OK;
}

static void ascend(walk *walk) {
  level *done = walk->top;
  walk->top = done->parent;
  h5fast_listing_free(&done->listing);
  h5fast_object_release(done->group);
  free(done);
}

/* Completes a group's node, and goes down into the group unless it is cut or was listed before. */
static h5fast_status meet_group(walk *walk, h5fast_object *group, h5fast_node *node,
                                h5fast_error *error) {
  if (!make_room(walk)) return h5fast_fail_memory(error, walk->file->name, node->path);
  known_group *known = slot_of(walk->known, walk->slots, group->address);
  node->target = known->listed_under;
  bool descends = !node->target && node->depth < walk->depth_limit;
  if (descends || !known->used) {
    h5fast_listing listing;
    H5FAST_TRY(h5fast_group_list(group, false, &listing, error));
    walk->known_count += !known->used;
    *known = (known_group){true, group->address, (int64_t)listing.count, NULL};
    h5fast_status status =
        descends ? descend(walk, group, node, &listing, known, error) : H5FAST_OK;
    if (status || !descends) h5fast_listing_free(&listing);
    H5FAST_TRY(status);
  }
  node->cut = !descends && !node->target && known->links > 0;
  h5fast_info_of_kind(H5FAST_GROUP, known->links, &node->info);
  return H5FAST_OK;
}

static h5fast_status meet_link(walk *walk, const h5fast_link *link, h5fast_node *node,
                               h5fast_error *error) {
  if (link->kind != H5FAST_LINK_HARD) {
    node->target = link->target_path;
    node->target_file = link->target_file;
    h5fast_info_of_kind(H5FAST_LINK, 0, &node->info);
    return H5FAST_OK;
  }
  h5fast_object *object;
  H5FAST_TRY(h5fast_group_follow(walk->top->group, link, false, &object, error));
  h5fast_status status = H5FAST_OK;
  if (object->kind == H5FAST_GROUP)
    status = meet_group(walk, object, node, error);
  else if (object->kind == H5FAST_DATASET)
    h5fast_info_of_array(&object->type, object->rank, object->shape, &node->info);
  else
    h5fast_info_of_kind(object->kind, 0, &node->info);
  h5fast_object_release(object);
  return status;
}

static h5fast_status visit_next(walk *walk, h5fast_visitor visitor, void *context,
                                h5fast_error *error) {
  level *top = walk->top;
  const h5fast_link *link = &top->listing.links[top->next++];
  size_t stem = strcmp(top->path, "/") ? strlen(top->path) : 0;
  char *path = malloc(stem + strlen(link->name) + 2);
  if (!path) return h5fast_fail_memory(error, walk->file->name, top->path);
  memcpy(path, top->path, stem);
  path[stem] = '/';
  strcpy(path + stem + 1, link->name);

  h5fast_node node = {.path = path, .name = link->name, .depth = top->depth + 1};
  h5fast_status status = meet_link(walk, link, &node, error);
  if (!status && visitor(&node, context))
    status = h5fast_fail(error, H5FAST_E_CANCELLED, walk->file->name, path,
                         "the visitor stopped the walk here");
  free(path);
  return status;
}

h5fast_status h5fast_tree(h5fast_file *file, const char *group, int depth, h5fast_visitor visitor,
                          void *context, h5fast_error *error) {
  H5FAST_REQUIRE(file);
  H5FAST_REQUIRE(group);
  H5FAST_REQUIRE(visitor);
  if (depth < 0)
    return h5fast_fail(error, H5FAST_E_ARGUMENT, file->name, group, "`depth` cannot be %d", depth);
  h5fast_object *root;
  H5FAST_TRY(h5fast_find_kind(file, group, H5FAST_GROUP, &root, error));

  walk walk = {.file = root->file, .depth_limit = depth ? depth : DEFAULT_DEPTH};
  h5fast_status status = meet_group(&walk, root, &(h5fast_node){.path = root->name}, error);
  while (walk.top) {
    if (status || walk.top->next == walk.top->listing.count)
      ascend(&walk);
    else
      status = visit_next(&walk, visitor, context, error);
  }
  for (size_t i = 0; i < walk.slots; i++) free(walk.known[i].listed_under);
  free(walk.known);
  h5fast_object_release(root);
  return status;
}
