#include <string.h>

#include "libhdf5/internal.h"

h5fast_status h5fast_hdf5_find_attribute(h5fast_object *object, const char *name,
                                         h5fast_arena *arena, h5fast_attribute *attribute,
                                         h5fast_error *error) {
  H5FAST_ENTER(object, owner, error);
  htri_t exists = H5Aexists(owner, name);
  if (exists == 0) return H5FAST_E_NOT_FOUND;
  H5FAST_OWNED id = exists < 0 ? H5I_INVALID_HID : H5Aopen(owner, name, H5P_DEFAULT);
  H5FAST_OWNED space = id < 0 ? H5I_INVALID_HID : H5Aget_space(id);
  if (space < 0) return h5fast_fail_in(object, "open an attribute", error);
  *attribute = (h5fast_attribute){.name = name};
  H5FAST_TRY(h5fast_describe_type(object, name, H5Aget_type(id), arena, &attribute->type, error));
  return h5fast_describe_space(object, space, arena, &attribute->rank, &attribute->shape, NULL,
                               error);
}

h5fast_status h5fast_hdf5_read_attribute(h5fast_object *object, const h5fast_attribute *attribute,
                                         h5fast_arena *arena, void *out, h5fast_error *error) {
  H5FAST_ENTER(object, owner, error);
  int64_t count = h5fast_size_of_shape(attribute->rank, attribute->shape, 1);
  H5FAST_OWNED id = H5Aopen(owner, attribute->name, H5P_DEFAULT);
  H5FAST_OWNED space = id < 0 ? H5I_INVALID_HID : H5Aget_space(id);
  H5FAST_OWNED type = space < 0 ? H5I_INVALID_HID : h5fast_memory_type(&attribute->type);
  /* A file that is being rewritten can hold more than when the attribute was found. */
  if (type < 0 || H5Sget_simple_extent_npoints(space) != count || H5Aread(id, type, out) < 0) {
    return h5fast_fail_in(object, "read an attribute", error);
  }
  h5fast_widen_references(object->file, &attribute->type, out, count);
  return h5fast_adopt_values(&attribute->type, out, count, arena)
             ? H5FAST_OK
             : H5FAST_OBJECT_FAIL_ARENA(error, object, arena);
}

static herr_t collect(hid_t owner, const char *name, const H5A_info_t *info, void *data) {
  (void)owner, (void)info;
  h5fast_listing *names = data;
  h5fast_link *entry = h5fast_listing_add(names);
  if (!entry || !(entry->name = h5fast_arena_copy(&names->arena, name, strlen(name)))) return 1;
  entry->order = (int64_t)names->count;
  return 0;
}

h5fast_status h5fast_hdf5_list_attributes(h5fast_object *object, h5fast_listing *names,
                                          h5fast_error *error) {
  H5FAST_ENTER(object, id, error);
  H5FAST_OWNED creation = object->kind == H5FAST_GROUP     ? H5Gget_create_plist(id)
                          : object->kind == H5FAST_DATASET ? H5Dget_create_plist(id)
                                                           : H5Tget_create_plist(id);
  unsigned order;
  if (creation < 0 || H5Pget_attr_creation_order(creation, &order) < 0) {
    return h5fast_fail_in(object, "list its attributes", error);
  }
  /* Some writers track the order and number every attribute 0. Those stay in the order stored. */
  bool is_tracked = order & H5P_CRT_ORDER_TRACKED;
  herr_t result = is_tracked
                      ? H5Aiterate2(id, H5_INDEX_CRT_ORDER, H5_ITER_INC, NULL, collect, names)
                      : H5Aiterate2(id, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, collect, names);
  if (result < 0) return h5fast_fail_in(object, "list its attributes", error);
  if (result > 0) return H5FAST_OBJECT_FAIL_ARENA(error, object, &names->arena);
  if (!is_tracked) h5fast_listing_forget_order(names);
  return H5FAST_OK;
}

h5fast_status h5fast_hdf5_count_attributes(h5fast_object *object, int64_t *count,
                                           h5fast_error *error) {
  H5FAST_ENTER(object, id, error);
  *count = h5fast_attribute_count(id);
  return *count < 0 ? h5fast_fail_in(object, "count its attributes", error) : H5FAST_OK;
}
