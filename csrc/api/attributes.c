/* Attributes and strings. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/casting.h"
#include "api/info.h"
#include "api/options.h"
#include "api/scaling.h"
#include "api/tensor.h"
#include "catalog/dataset.h"
#include "read/read.h"

/* What one call has open. */
typedef struct {
  h5fast_object *object;
  h5fast_attribute attribute; /* or just the dataset's type and shape */
  h5fast_arena arena;
  char label[400]; /* stands for the object in messages */
} subject;

/* `attribute` is NULL for a dataset itself. Call finish() whatever this returns. */
static h5fast_status find(subject *it, h5fast_file *file, const char *name, const char *attribute,
                          h5fast_error *error) {
  *it = (subject){.arena.limit = file->options.max_bytes};
  if (!attribute) {
    H5FAST_TRY(h5fast_find_kind(file, name, H5FAST_DATASET, &it->object, error));
    it->attribute = (h5fast_attribute){
        .type = it->object->type, .rank = it->object->rank, .shape = it->object->shape};
    snprintf(it->label, sizeof it->label, "%s", it->object->name);
    return H5FAST_OK;
  }
  H5FAST_TRY(h5fast_object_find(file, NULL, name, &it->object, error));
  snprintf(it->label, sizeof it->label, "%.255s (attribute '%.127s')", it->object->name, attribute);
  h5fast_status status =
      h5fast_attribute_find(it->object, attribute, &it->arena, &it->attribute, error);
  if (status != H5FAST_E_NOT_FOUND) return status;
  return H5FAST_OBJECT_FAIL(error, status, it->object,
                            "has no attribute '%s'; h5fast_attribute_names lists them", attribute);
}

static h5fast_status finish(subject *it, h5fast_status status) {
  h5fast_arena_free(&it->arena);
  h5fast_object_release(it->object);
  return status;
}

/* ---- Lists of strings ---- */

/* Makes one allocation of the `count` strings that lie `stride` bytes apart. Each is `length` bytes
 * padded with NULs, or if that is 0 a pointer. */
static h5fast_status make_list(const h5fast_object *object, h5fast_arena *budget, const char *items,
                               int64_t count, size_t stride, size_t length, h5fast_strings *list,
                               h5fast_error *error) {
  int64_t table_bytes = h5fast_size_multiply(count, sizeof(char *)), bytes = table_bytes;
  char *next = NULL;
  for (int pass = 0; pass < 2; pass++) { /* first to measure, and then to copy */
    for (int64_t i = 0; i < count; i++) {
      const char *item = items + (size_t)i * stride, *text = length ? item : *(char *const *)item;
      size_t size = !text ? 0 : length ? strnlen(text, length) : strlen(text);
      if (next) {
        list->items[i] = size ? memcpy(next, text, size) : next;
        next += size + 1;
      }
      bytes = h5fast_size_add(bytes, (int64_t)size + 1);
    }
    if (next) break;
    budget->used = h5fast_size_add(budget->used, bytes);
    if (budget->used > budget->limit || !(list->items = calloc((size_t)bytes + 1, 1))) {
      return H5FAST_OBJECT_FAIL_ARENA(error, object, budget);
    }
    next = (char *)list->items + table_bytes;
  }
  list->count = count;
  return H5FAST_OK;
}

void h5fast_strings_free(h5fast_strings *strings) {
  if (!strings) return;
  free(strings->items);
  *strings = (h5fast_strings){0};
}

static h5fast_status read_dataset(subject *it, int64_t count, void **items, h5fast_error *error) {
  h5fast_object *dataset = it->object;
  if (!(*items = h5fast_arena_take(&it->arena, count, dataset->type.memory_size))) {
    return H5FAST_OBJECT_FAIL_ARENA(error, dataset, &it->arena);
  }
  h5fast_axis axes[H5FAST_MAX_NDIM];
  int64_t bytes = (int64_t)dataset->type.memory_size;
  for (int i = dataset->rank - 1; i >= 0; bytes *= dataset->shape[i--])
    axes[i] = (h5fast_axis){.step = 1, .count = dataset->shape[i], .stride = bytes};
  h5fast_request all = {.dataset = dataset,
                        .axes = axes,
                        .destination = memset(*items, 0, (size_t)bytes),
                        .form = {&dataset->type, &it->arena, false}};
  return h5fast_read_requests(&all, 1, &(h5fast_call){.allocated = it->arena.used}, error);
}

static h5fast_status load_strings(subject *it, h5fast_strings *strings, h5fast_error *error) {
  const h5fast_type *type = &it->attribute.type;
  h5fast_info info;
  h5fast_info_of_array(type, it->attribute.rank, it->attribute.shape, &info);
  /* h5py, and so Keras, writes an empty list of names as float64. */
  if (info.count == 0) return H5FAST_OK;
  if (type->type_class != H5FAST_CLASS_STRING)
    return h5fast_fail(error, H5FAST_E_DTYPE, it->object->file->name, it->label,
                       "holds %s data, not strings", info.type_class);
  void *items;
  H5FAST_TRY(it->attribute.name
                 ? h5fast_attribute_read(it->object, &it->attribute, &it->arena, &items, error)
                 : read_dataset(it, info.count, &items, error));
  return make_list(it->object, &it->arena, items, info.count, type->memory_size,
                   type->is_variable ? 0 : type->size, strings, error);
}

h5fast_status h5fast_load_strings(h5fast_file *file, const char *name, h5fast_strings *strings,
                                  h5fast_error *error) {
  H5FAST_REQUIRE(strings);
  *strings = (h5fast_strings){0};
  H5FAST_REQUIRE(file);
  H5FAST_REQUIRE(name);
  subject it;
  h5fast_status status = find(&it, file, name, NULL, error);
  return finish(&it, status ? status : load_strings(&it, strings, error));
}

h5fast_status h5fast_attribute_load_strings(h5fast_file *file, const char *name,
                                            const char *attribute, h5fast_strings *strings,
                                            h5fast_error *error) {
  H5FAST_REQUIRE(strings);
  *strings = (h5fast_strings){0};
  H5FAST_REQUIRE(file);
  H5FAST_REQUIRE(name);
  H5FAST_REQUIRE(attribute);
  subject it;
  h5fast_status status = find(&it, file, name, attribute, error);
  return finish(&it, status ? status : load_strings(&it, strings, error));
}

h5fast_status h5fast_attribute_names(h5fast_file *file, const char *name, h5fast_strings *names,
                                     h5fast_error *error) {
  H5FAST_REQUIRE(names);
  *names = (h5fast_strings){0};
  H5FAST_REQUIRE(file);
  H5FAST_REQUIRE(name);
  h5fast_object *object;
  H5FAST_TRY(h5fast_object_find(file, NULL, name, &object, error));
  h5fast_listing listing = {.arena.limit = file->options.max_bytes};
  h5fast_status status = h5fast_attributes_list(object, false, &listing, error);
  if (!status) {
    status = make_list(object, &listing.arena, listing.count ? (char *)&listing.links->name : NULL,
                       (int64_t)listing.count, sizeof(h5fast_link), 0, names, error);
  }
  h5fast_listing_free(&listing);
  h5fast_object_release(object);
  return status;
}

/* ---- Shape, type and numbers ---- */

h5fast_status h5fast_attribute_describe(h5fast_file *file, const char *name, const char *attribute,
                                        h5fast_info *info, h5fast_error *error) {
  H5FAST_REQUIRE(file);
  H5FAST_REQUIRE(name);
  H5FAST_REQUIRE(attribute);
  subject it;
  h5fast_status status = find(&it, file, name, attribute, error);
  if (!status) status = h5fast_file_verify(it.object->file, it.label, error);
  if (!status && info) {
    h5fast_info_of_array(&it.attribute.type, it.attribute.rank, it.attribute.shape, info);
  }
  return finish(&it, status);
}

static h5fast_status load_numbers(subject *it, const h5fast_tensor *out,
                                  const h5fast_read_options *given, h5fast_error *error) {
  const h5fast_attribute *attribute = &it->attribute;
  const char *file = it->object->file->name, *label = it->label;
  h5fast_read_options options;
  h5fast_target target;
  h5fast_converter converter;
  H5FAST_TRY(h5fast_read_options_complete(given, file, label, &options, error));
  H5FAST_TRY(h5fast_target_init(&target, out, file, label, error));
  H5FAST_TRY(h5fast_require_shape(attribute->rank, file, label, error));
  H5FAST_TRY(h5fast_target_match(&target, attribute->rank, attribute->shape, options.reshape, file,
                                 label, error));
  H5FAST_TRY(h5fast_casting_choose(&attribute->type, out->dtype, &options, file, label, &converter,
                                   error));
  h5fast_axis_scaling scaling;
  if (h5fast_scaling_varies(&options)) {
    H5FAST_TRY(h5fast_scaling_check(&options, &target, file, label, error));
    h5fast_scaling_along(&options, &target, (int)options.scale_axis, &scaling,
                         &converter.conversion);
  }
  void *values;
  H5FAST_TRY(h5fast_attribute_read(it->object, attribute, &it->arena, &values, error));
  return h5fast_target_write(&target, &converter, values)
             ? H5FAST_OK
             : h5fast_fail_to_fit(&converter, file, label, error);
}

h5fast_status h5fast_attribute_load(h5fast_file *file, const char *name, const char *attribute,
                                    const h5fast_tensor *out, const h5fast_read_options *options,
                                    h5fast_error *error) {
  H5FAST_REQUIRE(file);
  H5FAST_REQUIRE(name);
  H5FAST_REQUIRE(attribute);
  H5FAST_REQUIRE(out);
  subject it;
  h5fast_status status = find(&it, file, name, attribute, error);
  return finish(&it, status ? status : load_numbers(&it, out, options, error));
}
