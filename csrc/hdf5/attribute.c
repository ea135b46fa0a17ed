#include "hdf5/attribute.h"

#include <hdf5.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "convert/convert.h"
#include "hdf5/describe.h"
#include "hdf5/driver.h"
#include "hdf5/library.h"

/* libhdf5's identifiers for an object, or for one of its attributes. It holds the lock. */
typedef struct {
  h5fast_object *object;
  const char *label;
  int64_t owner;
  hid_t attribute, type, space;
  int64_t allocated;
} opened;

static h5fast_status fail(const opened *ids, const char *doing, h5fast_error *error) {
  return h5fast_hdf5_fail(error, ids->object->file->name, ids->label, doing);
}

static h5fast_status fail_memory(const opened *ids, h5fast_error *error) {
  return h5fast_fail_memory(error, ids->object->file->name, ids->label);
}

static h5fast_status budget(opened *ids, int64_t bytes, h5fast_error *error) {
  int64_t limit = ids->object->file->options.max_bytes;
  ids->allocated = h5fast_size_add(ids->allocated, bytes);
  if (ids->allocated <= limit && ids->allocated < PTRDIFF_MAX) return H5FAST_OK;
  return h5fast_fail(error, H5FAST_E_LIMIT, ids->object->file->name, ids->label,
                     "reading it needs at least %lld bytes, but max_bytes is %lld",
                     (long long)ids->allocated, (long long)limit);
}

/* Zeroed, since libhdf5 may leave unwritten data as it finds it. NULL with a status on failure. */
static void *allocate(opened *ids, int64_t bytes, h5fast_status *status, h5fast_error *error) {
  if ((*status = budget(ids, bytes, error))) return NULL;
  void *memory = calloc((size_t)bytes + 1, 1);
  if (!memory) *status = fail_memory(ids, error);
  return memory;
}

/* `name` is NULL for the object itself. Call end() whatever this returns. */
static h5fast_status begin(opened *ids, h5fast_object *object, const char *name, const char *label,
                           h5fast_error *error) {
  *ids = (opened){object, label, -1, -1, -1, -1, 0};
  h5fast_lock();
  H5FAST_TRY(h5fast_object_open_id(object, &ids->owner, error));
  if (!name) return H5FAST_OK;

  htri_t exists = *name ? H5Aexists(ids->owner, name) : 0;
  if (exists == 0)
    return h5fast_fail(error, H5FAST_E_NOT_FOUND, object->file->name, object->name,
                       "has no attribute '%s'; h5fast_attribute_names lists them", name);
  if (exists < 0 || (ids->attribute = H5Aopen(ids->owner, name, H5P_DEFAULT)) < 0 ||
      (ids->type = H5Aget_type(ids->attribute)) < 0 ||
      (ids->space = H5Aget_space(ids->attribute)) < 0)
    return fail(ids, "open it", error);
  return H5FAST_OK;
}

static h5fast_status end(opened *ids, h5fast_status status, h5fast_error *error) {
  if (ids->space >= 0) H5Sclose(ids->space);
  if (ids->type >= 0) H5Tclose(ids->type);
  if (ids->attribute >= 0) H5Aclose(ids->attribute);
  if (ids->owner >= 0) H5Oclose(ids->owner);
  if (!status) status = h5fast_source_verify(&ids->object->file->source, ids->label, error);
  h5fast_unlock();
  return status;
}

/* ---- Shape, type and numbers ---- */

static h5fast_status inspect(const opened *ids, h5fast_attribute *attribute, h5fast_error *error) {
  hsize_t shape[H5S_MAX_RANK];
  int rank = H5Sget_simple_extent_ndims(ids->space);
  if (rank < 0 || rank > H5FAST_MAX_NDIM || H5Sget_simple_extent_dims(ids->space, shape, NULL) < 0)
    return fail(ids, "read its shape", error);
  for (int axis = 0; axis < rank; axis++)
    attribute->shape[axis] = (int64_t)H5FAST_MIN(shape[axis], INT64_MAX);
  attribute->rank = H5Sget_simple_extent_type(ids->space) == H5S_NULL ? -1 : rank;
  return h5fast_type_describe(ids->type, &attribute->type) ? H5FAST_OK
                                                           : fail(ids, "read its type", error);
}

h5fast_status h5fast_attribute_inspect(h5fast_object *object, const char *name,
                                       h5fast_attribute *attribute, h5fast_error *error) {
  snprintf(attribute->label, sizeof attribute->label, "%.255s (attribute '%.127s')", object->name,
           name);
  opened ids;
  h5fast_status status = begin(&ids, object, name, attribute->label, error);
  return end(&ids, status ? status : inspect(&ids, attribute, error), error);
}

static h5fast_status read_numbers(opened *ids, const h5fast_attribute *attribute, void **values,
                                  h5fast_error *error) {
  const h5fast_type *type = &attribute->type;
  int64_t item_size = (int64_t)H5FAST_MAX(type->size, h5fast_dtype_bytes(type->dtype));
  h5fast_status status;
  *values = allocate(ids, h5fast_size_of_shape(attribute->rank, attribute->shape, item_size),
                     &status, error);
  if (!*values) return status;
  hid_t memory_type = type->widened ? h5fast_type_native_id(type->dtype) : ids->type;
  return H5Aread(ids->attribute, memory_type, *values) < 0 ? fail(ids, "read it", error)
                                                           : H5FAST_OK;
}

h5fast_status h5fast_attribute_read(h5fast_object *object, const char *name,
                                    const h5fast_attribute *attribute, void **values,
                                    h5fast_error *error) {
  *values = NULL;
  opened ids;
  h5fast_status status = begin(&ids, object, name, attribute->label, error);
  status = end(&ids, status ? status : read_numbers(&ids, attribute, values, error), error);
  if (status) free(*values);
  return status;
}

/* ---- Lists of strings ---- */

/* Everything is added twice: first to measure, and again once there is room. */
typedef struct {
  h5fast_strings list;
  int64_t text_bytes;
  char *next;
} builder;

static void add(builder *builder, const char *text, size_t length) {
  if (builder->next) {
    builder->list.items[builder->list.count] = memcpy(builder->next, text, length);
    builder->next += length + 1;
  }
  builder->list.count++;
  builder->text_bytes = h5fast_size_add(builder->text_bytes, (int64_t)length + 1);
}

static h5fast_status make_room(opened *ids, builder *builder, h5fast_error *error) {
  int64_t table_bytes = h5fast_size_multiply(builder->list.count, sizeof(char *));
  h5fast_status status;
  void *memory = allocate(ids, h5fast_size_add(table_bytes, builder->text_bytes), &status, error);
  if (!memory) return status;
  builder->list = (h5fast_strings){0, memory};
  builder->next = (char *)memory + table_bytes;
  return H5FAST_OK;
}

static h5fast_status hand_over(const builder *builder, h5fast_status status, h5fast_strings *list) {
  if (status)
    free(builder->list.items);
  else
    *list = builder->list;
  return status;
}

typedef struct {
  builder names;
  int64_t count, text_bytes; /* as measured */
} name_listing;

static herr_t add_name(hid_t owner, const char *name, const H5A_info_t *info, void *context) {
  (void)owner, (void)info;
  name_listing *listing = context;
  builder *names = &listing->names;
  size_t length = strlen(name);
  /* A file that is being rewritten can say more the second time. */
  if (names->next && (names->list.count == listing->count ||
                      names->text_bytes + (int64_t)length >= listing->text_bytes))
    return -1;
  add(names, name, length);
  return 0;
}

static h5fast_status add_names(const opened *ids, name_listing *listing, h5fast_error *error) {
  return H5Aiterate2(ids->owner, H5_INDEX_NAME, H5_ITER_INC, NULL, add_name, listing) < 0
             ? fail(ids, "list its attributes", error)
             : H5FAST_OK;
}

static h5fast_status list_names(opened *ids, name_listing *listing, h5fast_error *error) {
  H5FAST_TRY(add_names(ids, listing, error));
  listing->count = listing->names.list.count;
  listing->text_bytes = listing->names.text_bytes;
  H5FAST_TRY(make_room(ids, &listing->names, error));
  listing->names.text_bytes = 0;
  return add_names(ids, listing, error);
}

h5fast_status h5fast_attribute_list(h5fast_object *object, h5fast_strings *names,
                                    h5fast_error *error) {
  opened ids;
  name_listing listing = {0};
  h5fast_status status = begin(&ids, object, NULL, object->name, error);
  status = end(&ids, status ? status : list_names(&ids, &listing, error), error);
  return hand_over(&listing.names, status, names);
}

/* Holds a dataset's variable-length strings. Many may share one text in the file, so their size is
 * known only as they come; and libhdf5 would lose those that it had made before a failure. */
typedef struct {
  opened *ids;
  h5fast_error *error;
  h5fast_status status;
  void **newest; /* each block starts with a pointer to the one before */
} arena;

static void *arena_allocate(size_t bytes, void *context) {
  arena *arena = context;
  if (arena->status) return NULL;
  int64_t size = h5fast_size_add((int64_t)H5FAST_MIN(bytes, PTRDIFF_MAX), sizeof(void *));
  void **block = allocate(arena->ids, size, &arena->status, arena->error);
  if (!block) return NULL;
  *block = arena->newest;
  arena->newest = block;
  return block + 1;
}

static void arena_keep(void *memory, void *context) {
  (void)memory, (void)context;
}

static void arena_free(arena *arena) {
  while (arena->newest) {
    void **block = arena->newest;
    arena->newest = *block;
    free(block);
  }
}

static h5fast_status read_dataset(opened *ids, arena *arena, void *values, h5fast_error *error) {
  static const int64_t origin[H5FAST_MAX_NDIM];
  H5FAST_TRY(h5fast_object_admit_read(ids->object, origin, ids->object->shape, error));
  hid_t transfer = H5Pcreate(H5P_DATASET_XFER);
  h5fast_status status = H5FAST_OK;
  if (transfer < 0 ||
      H5Pset_vlen_mem_manager(transfer, arena_allocate, arena, arena_keep, NULL) < 0 ||
      H5Dread(ids->owner, ids->type, H5S_ALL, H5S_ALL, transfer, values) < 0)
    status = fail(ids, "read it", arena->status ? NULL : error);
  /* libhdf5 fills in for a virtual source that it could not read. */
  h5fast_error hidden;
  if (!status && h5fast_driver_take_failure(&hidden))
    status = H5FAST_OBJECT_FAIL(error, hidden.status, ids->object, "%s", hidden.message);
  if (transfer >= 0) H5Pclose(transfer);
  return arena->status ? arena->status : status;
}

static void add_values(builder *builder, hid_t type, bool variable, const char *values,
                       int64_t count) {
  size_t size = H5Tget_size(type);
  bool space_padded = !variable && H5Tget_strpad(type) == H5T_STR_SPACEPAD;
  for (int64_t i = 0; i < count; i++) {
    const char *text = variable ? ((char *const *)values)[i] : values + i * size;
    size_t length = !text ? 0 : variable ? strlen(text) : strnlen(text, size);
    while (space_padded && length > 0 && text[length - 1] == ' ') length--;
    add(builder, text ? text : "", length);
  }
}

static h5fast_status read_strings(opened *ids, int64_t count, builder *builder,
                                  h5fast_error *error) {
  bool is_dataset = ids->attribute < 0;
  if (is_dataset && (ids->type = H5Dget_type(ids->owner)) < 0)
    return fail(ids, "read its type", error);
  htri_t variable = H5Tis_variable_str(ids->type);
  size_t size = variable < 0 ? 0 : H5Tget_size(ids->type);
  if (size == 0) return fail(ids, "read its type", error);

  h5fast_status status;
  void *values = allocate(ids, h5fast_size_multiply(count, (int64_t)size), &status, error);
  if (!values) return status;
  arena arena = {.ids = ids, .error = error};
  if (is_dataset)
    status = read_dataset(ids, &arena, values, error);
  else if (H5Aread(ids->attribute, ids->type, values) < 0)
    status = fail(ids, "read it", error);

  if (!status) add_values(builder, ids->type, variable, values, count);
  if (!status) status = make_room(ids, builder, error);
  if (!status) add_values(builder, ids->type, variable, values, count);

  for (int64_t i = 0; variable && !is_dataset && i < count; i++)
    H5free_memory(((char **)values)[i]);
  arena_free(&arena);
  free(values);
  return status;
}

h5fast_status h5fast_strings_read(h5fast_object *object, const char *name,
                                  const h5fast_attribute *attribute, h5fast_strings *strings,
                                  h5fast_error *error) {
  int64_t count = attribute ? h5fast_size_of_shape(attribute->rank, attribute->shape, 1)
                            : h5fast_size_of_shape(object->rank, object->shape, 1);
  opened ids;
  builder builder = {0};
  h5fast_status status = begin(&ids, object, name, name ? attribute->label : object->name, error);
  status = end(&ids, status ? status : read_strings(&ids, count, &builder, error), error);
  return hand_over(&builder, status, strings);
}
