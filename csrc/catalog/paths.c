/* From a path to an object, a link at a time. We follow external links ourselves, so that every
 * object belongs to a file that we opened and held to the `external` option. */
#include <string.h>

#include "catalog/ask.h"
#include "catalog/external.h"
#include "catalog/object.h"
#include "catalog/suggest.h"
#include "remote/transport.h"

enum { MOST_LINKS_FOLLOWED = 16 }; /* as libhdf5 */

typedef struct {
  const char *file, *name; /* what was asked for */
  bool leave_file;
  int links_left;
  int most_names; /* compared with a missing one */
  h5fast_arena *arena;
  h5fast_error *error;
} lookup;

#define FAIL(search, status, ...) \
  h5fast_fail((search)->error, status, (search)->file, (search)->name, __VA_ARGS__)

static h5fast_status fail_memory(const lookup *search) {
  return h5fast_fail_memory(search->error, search->file, search->name);
}

/* Cuts the next name out of `*path`, skipping "." and repeated slashes. 0 at the end. */
static size_t next_name(const char **path, const char **name) {
  for (;;) {
    while (**path == '/') ++*path;
    for (*name = *path; **path && **path != '/';) ++*path;
    if (*path - *name != 1 || **name != '.') return (size_t)(*path - *name);
  }
}

static char *join(h5fast_arena *arena, const char *folder, const char *path) {
  size_t used = path[0] == '/' || strcmp(folder, "/") == 0 ? 0 : strlen(folder);
  char *joined = h5fast_arena_take(arena, 1, used + strlen(path) + 2);
  if (!joined) return NULL;
  memcpy(joined, folder, used);
  const char *name;
  for (size_t length; (length = next_name(&path, &name)); used += length) {
    joined[used++] = '/';
    memcpy(joined + used, name, length);
  }
  if (used == 0) joined[used++] = '/';
  joined[used] = '\0';
  return joined;
}

static h5fast_status walk(lookup *search, h5fast_file *file, h5fast_object *group, const char *path,
                          h5fast_object **object);

/* Where libhdf5 has the whole file, it runs through a path far quicker than a link at a time. */
static bool find_by_libhdf5(h5fast_file *file, h5fast_object *group, const char *path,
                            uint64_t *address) {
  return !h5fast_file_is_parsed(file) && h5fast_hdf5_find_path(file, group, path, address);
}

/* What a soft link leads to goes by the link's name, as in h5py, unless it is in another file. */
static h5fast_status follow_soft(lookup *search, h5fast_object *group, const h5fast_link *link,
                                 const char *name, h5fast_object **object) {
  uint64_t address;
  if (!find_by_libhdf5(group->file, group, link->target_path, &address)) {
    H5FAST_TRY(walk(search, group->file, group, link->target_path, object));
    if ((*object)->file != group->file) return H5FAST_OK;
    address = (*object)->address;
    h5fast_object_release(*object);
    *object = NULL;
  }
  return h5fast_object_at(group->file, address, name, object, search->error);
}

static h5fast_status follow_external(lookup *search, h5fast_object *group, const h5fast_link *link,
                                     const char *name, h5fast_object **object) {
  if (!search->leave_file) {
    return FAIL(search, H5FAST_E_EXTERNAL, "it leads to another file, %s", link->target_file);
  }
  h5fast_file *other;
  bool exists;
  H5FAST_TRY(h5fast_external_open(group->file, name, H5FAST_ROUTE_LINK, link->target_file, &other,
                                  &exists, search->error));
  h5fast_status status = walk(search, other, NULL, link->target_path, object);
  h5fast_file_release(other);
  return status;
}

static h5fast_status follow(lookup *search, h5fast_object *group, const h5fast_link *link,
                            h5fast_object **object) {
  if (link->kind == H5FAST_LINK_OTHER) {
    return FAIL(search, H5FAST_E_NOT_FOUND,
                "'%s' is a user-defined link, which only its writer can follow", link->name);
  }
  if (link->kind != H5FAST_LINK_HARD && search->links_left-- == 0) {
    return FAIL(search, H5FAST_E_NOT_FOUND,
                "its links loop, or number more than %d; ask for their target instead",
                MOST_LINKS_FOLLOWED);
  }
  const char *name = join(search->arena, group->name, link->name);
  if (!name) return fail_memory(search);
  return link->kind == H5FAST_LINK_HARD
             ? h5fast_object_at(group->file, link->address, name, object, search->error)
         : link->kind == H5FAST_LINK_SOFT ? follow_soft(search, group, link, name, object)
                                          : follow_external(search, group, link, name, object);
}

/* Not inlined, so that the phrase is not on the stack once for each link followed. */
__attribute__((noinline)) static void fail_missing(const lookup *search, h5fast_object *group,
                                                   const char *name) {
  char closest[256] = "";
  if (search->most_names) {
    h5fast_suggest_names(group, name, search->most_names, closest, sizeof closest);
  }
  bool elsewhere = search->file != group->file->name;
  FAIL(search, H5FAST_E_NOT_FOUND, "not found: %s%s%s has no '%s'%s%s",
       elsewhere ? group->file->name : "", elsewhere ? ":" : "", group->name, name,
       closest[0] ? "; " : "", closest);
}

static h5fast_status find_link(lookup *search, h5fast_object *group, const char *start,
                               size_t length, h5fast_link *link) {
  if (group->kind != H5FAST_GROUP) {
    return FAIL(search, H5FAST_E_NOT_FOUND,
                "not found: %s is not a group, so the path must end there", group->name);
  }
  const char *name = h5fast_arena_copy(search->arena, start, length);
  if (!name) return fail_memory(search);
  h5fast_question question = h5fast_question_on(group, search->error);
  while (h5fast_ask(&question))
    question.status = question.whom->find_link(group, name, search->arena, link, search->error);
  if (question.status == H5FAST_E_NOT_FOUND && search->error) fail_missing(search, group, name);
  return question.status;
}

static h5fast_status walk(lookup *search, h5fast_file *file, h5fast_object *group, const char *path,
                          h5fast_object **object) {
  h5fast_object *here = group;
  if (group && path[0] != '/') {
    h5fast_object_retain(group);
  } else {
    H5FAST_TRY(h5fast_object_at(file, file->root, "/", &here, search->error));
  }
  const char *name;
  for (size_t length; (length = next_name(&path, &name));) {
    h5fast_link link;
    h5fast_object *next = NULL;
    h5fast_status status = find_link(search, here, name, length, &link);
    if (!status) status = follow(search, here, &link, &next);
    h5fast_object_release(here);
    H5FAST_TRY(status);
    here = next;
  }
  *object = here;
  return H5FAST_OK;
}

/* Runs through a path of hard links in one call, without making an object of each group. `name` is
 * the whole path, made plain. H5FAST_E_NOT_FOUND leaves the path to a walk. */
static h5fast_status find_directly(lookup *search, h5fast_file *file, h5fast_object *group,
                                   const char *path, const char *name, uint64_t *address) {
  if (!h5fast_file_is_parsed(file)) {
    return find_by_libhdf5(file, group, path, address) ? H5FAST_OK : H5FAST_E_NOT_FOUND;
  }
  if (path[0] == '/') group = NULL;
  if (!name[1] || (group && (!group->format || group->kind != H5FAST_GROUP)))
    return H5FAST_E_NOT_FOUND;
  if (group && strcmp(group->name, "/") != 0) name += strlen(group->name);
  h5fast_status status = h5fast_format_find_path(file, group, name, address, search->error);
  /* Damage is left to the walk as well, which names the group that has it. */
  return status == H5FAST_E_FORMAT || status == H5FAST_E_UNSUPPORTED ? H5FAST_E_NOT_FOUND : status;
}

static h5fast_status find(lookup *search, h5fast_file *file, h5fast_object *group, const char *path,
                          h5fast_object **object) {
  if (file->closed) return h5fast_file_fail_closed(file, path, search->error);
  if (!path[0]) {
    return h5fast_fail(search->error, H5FAST_E_NOT_FOUND, file->name, NULL,
                       "the name is empty; the root group is \"/\"");
  }
  const char *from = group ? group->name : "/", *name = join(search->arena, from, path);
  if (!name) return fail_memory(search);
  search->name = name;
  /* Only a walk can say what is wrong with a path, or leave the file. */
  uint64_t address;
  h5fast_status status = strcmp(name, from) == 0
                             ? H5FAST_E_NOT_FOUND
                             : find_directly(search, file, group, path, name, &address);
  if (status == H5FAST_E_NOT_FOUND) return walk(search, file, group, path, object);
  return status ? status : h5fast_object_at(file, address, name, object, search->error);
}

/* A program that has had to wait for a few lookups will make more, so the tree is fetched, with
 * about as many bytes as the waits so far would have brought. */
static h5fast_status note_slow_lookup(h5fast_file *file, h5fast_error *error) {
  enum { BYTES_PER_WAIT = 1 << 20 };
  int waits = ++file->source->remote->slow_lookups;
  if ((waits != 4 && waits != 16 && waits != 32) || !h5fast_file_is_parsed(file)) return H5FAST_OK;
  h5fast_address_set done = {0};
  h5fast_status status =
      h5fast_format_prefetch_tree(file, file->root, -1, waits * BYTES_PER_WAIT, &done, error);
  h5fast_address_set_free(&done);
  return status;
}

h5fast_status h5fast_object_find_comparing(h5fast_file *file, h5fast_object *group,
                                           const char *path, int most_names, h5fast_object **object,
                                           h5fast_error *error) {
  if (group) file = group->file;
  int64_t names[64];
  h5fast_arena arena = H5FAST_ARENA_ON(names);
  lookup search = {file->name, path, true, MOST_LINKS_FOLLOWED, most_names, &arena, error};
  /* Another thread may give up the opener's reference meanwhile. */
  h5fast_file_retain(file);
  const h5fast_remote *remote = file->source->remote;
  int fetches = remote ? remote->fetches : 0;
  h5fast_status status = find(&search, file, group, path, object);
  if (remote && !status && remote->fetches != fetches && (status = note_slow_lookup(file, error))) {
    h5fast_object_release(*object);
    *object = NULL;
  }
  h5fast_file_release(file);
  h5fast_arena_free(&arena);
  return status;
}

h5fast_status h5fast_link_find(h5fast_object *group, const char *path, h5fast_arena *arena,
                               h5fast_link *link, h5fast_error *error) {
  size_t end = strlen(path);
  while (end > 0 && path[end - 1] == '/') end--;
  size_t start = end;
  while (start > 0 && path[start - 1] != '/') start--;
  lookup search = {group->file->name, path, true, MOST_LINKS_FOLLOWED, 0, arena, error};
  const char *folder = end ? h5fast_arena_copy(arena, path, start) : path;
  if (!folder) return fail_memory(&search);
  if (!path[0]) return H5FAST_E_NOT_FOUND;

  h5fast_object *parent;
  H5FAST_TRY(walk(&search, group->file, group, folder, &parent));
  *link = (h5fast_link){.name = ".", .address = parent->address};
  bool is_itself = end == 0 || (end - start == 1 && path[start] == '.');
  h5fast_status status = is_itself && parent->kind == H5FAST_GROUP
                             ? H5FAST_OK
                             : find_link(&search, parent, path + start, end - start, link);
  h5fast_object_release(parent);
  return status;
}

h5fast_status h5fast_group_follow(h5fast_object *group, const h5fast_link *link, bool leave_file,
                                  h5fast_object **object, h5fast_error *error) {
  if (group->file->closed) return h5fast_file_fail_closed(group->file, group->name, error);
  int64_t names[64];
  h5fast_arena arena = H5FAST_ARENA_ON(names);
  lookup search = {
      group->file->name, link->name, leave_file, MOST_LINKS_FOLLOWED, 0, &arena, error};
  h5fast_status status = follow(&search, group, link, object);
  h5fast_arena_free(&arena);
  return status;
}
