/* A group's links. libhdf5 never follows an external one: the catalog does, under its policy. */
#include <string.h>

#include "libhdf5/internal.h"

static h5fast_status copy_link(const h5fast_object *group, hid_t id, const char *name,
                               const h5fast_link_info *info, h5fast_arena *arena, h5fast_link *link,
                               h5fast_error *error) {
  *link = (h5fast_link){.kind = H5FAST_LINK_OTHER,
                        .name = h5fast_arena_copy(arena, name, strlen(name)),
                        .order = info->corder_valid ? info->corder : 0};
  if (!link->name) return H5FAST_OBJECT_FAIL_ARENA(error, group, arena);
  if (info->type == H5L_TYPE_HARD) {
    link->kind = H5FAST_LINK_HARD;
    link->address = h5fast_link_address(id, info);
  }
  if (info->type != H5L_TYPE_SOFT && info->type != H5L_TYPE_EXTERNAL) return H5FAST_OK;

  /* Three more zeros end both strings of an external link, whatever the file holds. */
  size_t size = info->u.val_size;
  char *value = h5fast_arena_take(arena, 1, size + 3);
  if (!value) return H5FAST_OBJECT_FAIL_ARENA(error, group, arena);
  if (H5Lget_val(id, name, memset(value, 0, size + 3), size, H5P_DEFAULT) < 0) {
    return h5fast_fail_in(group, "read its links", error);
  }
  link->kind = info->type == H5L_TYPE_SOFT ? H5FAST_LINK_SOFT : H5FAST_LINK_EXTERNAL;
  link->target_path = value;
  if (link->kind == H5FAST_LINK_EXTERNAL) {
    link->target_file = value + 1; /* after a byte of flags */
    link->target_path = link->target_file + strlen(link->target_file) + 1;
  }
  return H5FAST_OK;
}

h5fast_status h5fast_hdf5_find_link(h5fast_object *group, const char *name, h5fast_arena *arena,
                                    h5fast_link *link, h5fast_error *error) {
  H5FAST_ENTER(group, id, error);
  htri_t exists = H5Lexists(id, name, H5P_DEFAULT);
  if (exists == 0) return H5FAST_E_NOT_FOUND;
  h5fast_link_info info;
  if (exists < 0 || H5FAST_GET_LINK_INFO(id, name, &info, H5P_DEFAULT) < 0) {
    return h5fast_fail_in(group, "read its links", error);
  }
  return copy_link(group, id, name, &info, arena, link, error);
}

typedef struct {
  h5fast_object *group;
  h5fast_listing *listing;
  h5fast_status status;
  h5fast_error *error;
  bool has_orders;
} collector;

static herr_t collect(hid_t id, const char *name, const h5fast_link_info *info, void *data) {
  collector *into = data;
  h5fast_listing *listing = into->listing;
  into->has_orders |= info->corder_valid;
  h5fast_link *link = h5fast_listing_add(listing);
  into->status = link ? copy_link(into->group, id, name, info, &listing->arena, link, into->error)
                      : H5FAST_OBJECT_FAIL_MEMORY(into->error, into->group);
  return into->status != H5FAST_OK || listing->count == listing->most;
}

h5fast_status h5fast_hdf5_list_links(h5fast_object *group, h5fast_listing *links,
                                     h5fast_error *error) {
  H5FAST_ENTER(group, id, error);
  collector into = {.group = group, .listing = links, .error = error};
  if (H5FAST_ITERATE_LINKS(id, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, collect, &into) < 0) {
    return h5fast_fail_in(group, "read its links", error);
  }
  if (into.status || !into.has_orders) return into.status;
  H5FAST_OWNED creation = H5Gget_create_plist(id);
  unsigned order = 0;
  if (creation < 0 || H5Pget_link_creation_order(creation, &order) < 0) {
    return h5fast_fail_in(group, "read its links", error);
  }
  if (!(order & H5P_CRT_ORDER_TRACKED)) h5fast_listing_forget_order(links);
  return H5FAST_OK;
}

h5fast_status h5fast_hdf5_count_links(h5fast_object *group, int64_t *count, h5fast_error *error) {
  H5FAST_ENTER(group, id, error);
  H5G_info_t info;
  if (H5Gget_info(id, &info) < 0) return h5fast_fail_in(group, "count its links", error);
  *count = (int64_t)info.nlinks;
  return H5FAST_OK;
}

static herr_t refuse_external_link(const char *from_file, const char *from_group,
                                   const char *to_file, const char *to_object, unsigned *flags,
                                   hid_t access, void *data) {
  (void)from_file, (void)from_group, (void)to_file, (void)to_object;
  (void)flags, (void)access, (void)data;
  return -1;
}

/* A link access list that stays in the file, or an invalid one, which fails every call. */
static hid_t within_file(void) {
  static hid_t access = H5I_INVALID_HID;
  if (H5Iis_valid(access) <= 0) {
    hid_t list = H5Pcreate(H5P_LINK_ACCESS);
    if (list < 0 || H5Pset_elink_cb(list, refuse_external_link, NULL) < 0) return H5I_INVALID_HID;
    access = list;
  }
  return access;
}

bool h5fast_hdf5_find_path(h5fast_file *file, h5fast_object *group, const char *path,
                           uint64_t *address) {
  if (file->source->remote) return false; /* a failure to fetch could not be reported */
  H5FAST_HOLD_LOCK();
  if (file->closed) return false;
  hid_t from = file->hdf5->id;
  h5fast_link_info last;
  if ((group && h5fast_borrow_id(group, &from, NULL)) ||
      H5FAST_GET_LINK_INFO(from, path, &last, within_file()) < 0 || last.type != H5L_TYPE_HARD) {
    return false;
  }
  *address = h5fast_link_address(from, &last);
  return true;
}

/* libhdf5 cannot open an object whose type it does not know, but lists its header's messages. */
h5fast_kind h5fast_hdf5_kind_of_unopened(const h5fast_object *object) {
  enum { DATASPACE = 1 << 1, DATATYPE = 1 << 3, FILL_VALUES = 3 << 4, LAYOUT = 1 << 8 };
  if (h5fast_hdf5_ensure_open(object, NULL)) return 0;
  uint64_t present = h5fast_header_messages_at(object->file->hdf5->id, object->name, within_file());
  if (h5fast_check_hidden_failure(object, NULL) || !(present & DATATYPE)) return 0;
  return present & DATASPACE                ? H5FAST_DATASET
         : present & (FILL_VALUES | LAYOUT) ? 0
                                            : H5FAST_DATATYPE;
}
