/* Finding objects, and the links and attributes that they have. Objects are counted, and any thread
 * may use one. */
#ifndef H5FAST_CATALOG_OBJECT_H
#define H5FAST_CATALOG_OBJECT_H

#include "catalog/file.h"
#include "model/metadata.h"

/* ---- object.c ---- */

h5fast_status h5fast_object_at(h5fast_file *file, uint64_t address, const char *name,
                               h5fast_object **object, h5fast_error *error);
/* True if the object at `address` is a dataset, even one that cannot be opened. */
bool h5fast_is_dataset_at(h5fast_file *file, uint64_t address, const char *name);
void h5fast_object_retain(h5fast_object *object);
void h5fast_object_release(h5fast_object *object);

/* True if releasing the object may have to wait for libhdf5. */
static inline bool h5fast_object_release_may_wait(const h5fast_object *object) {
  return object->hdf5 ||
         ((object->file->hdf5 || object->file->virtuals) && object->file->references == 1);
}

/* A group's links, unfollowed: by name, or with `as_created` in creation order if that is tracked.
 * The caller zeroes the listing before, and frees it after a success. */
h5fast_status h5fast_group_list(h5fast_object *group, bool as_created, h5fast_listing *listing,
                                h5fast_error *error);
h5fast_status h5fast_group_count(h5fast_object *group, int64_t *count, h5fast_error *error);

/* ---- paths.c ---- */

/* Programs probe for names in loops, so by default a miss is compared with only a few. */
enum { H5FAST_FEW_NAMES = 32 };

/* Finds `path` from `group`, or from the root of `file` if `group` is NULL. External links are
 * followed as the file's options allow. A miss suggests the closest of up to `most_names`. */
h5fast_status h5fast_object_find_comparing(h5fast_file *file, h5fast_object *group,
                                           const char *path, int most_names, h5fast_object **object,
                                           h5fast_error *error);

static inline h5fast_status h5fast_object_find(h5fast_file *file, h5fast_object *group,
                                               const char *path, h5fast_object **object,
                                               h5fast_error *error) {
  return h5fast_object_find_comparing(file, group, path, H5FAST_FEW_NAMES, object, error);
}

/* The last link of `path`, unfollowed. A path that ends in a group itself, such as "/" or "a/.",
 * gives a hard link named ".". If there is none, H5FAST_E_NOT_FOUND may come with no message. */
h5fast_status h5fast_link_find(h5fast_object *group, const char *path, h5fast_arena *arena,
                               h5fast_link *link, h5fast_error *error);

/* The object behind one of a group's links. Unless `leave_file`, a link that leads to another file
 * is H5FAST_E_EXTERNAL, and that file is not opened. A dangling one is H5FAST_E_NOT_FOUND. */
h5fast_status h5fast_group_follow(h5fast_object *group, const h5fast_link *link, bool leave_file,
                                  h5fast_object **object, h5fast_error *error);

/* ---- attributes.c ---- */

/* As h5fast_group_list and h5fast_group_count. */
h5fast_status h5fast_attributes_list(h5fast_object *object, bool as_created, h5fast_listing *names,
                                     h5fast_error *error);
h5fast_status h5fast_attributes_count(h5fast_object *object, int64_t *count, h5fast_error *error);
/* The attribute points into `name` and `arena`. H5FAST_E_NOT_FOUND comes with no message. */
h5fast_status h5fast_attribute_find(h5fast_object *object, const char *name, h5fast_arena *arena,
                                    h5fast_attribute *attribute, h5fast_error *error);
/* Gives all its items, in their memory form, in the arena. */
h5fast_status h5fast_attribute_read(h5fast_object *object, const h5fast_attribute *attribute,
                                    h5fast_arena *arena, void **items, h5fast_error *error);

#endif
