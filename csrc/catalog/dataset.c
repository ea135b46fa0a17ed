#include "catalog/dataset.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "catalog/ask.h"
#include "catalog/virtual_hooks.h"
#include "codec/cache.h"
#include "format/values.h"

/* Keras stores bfloat16 as an opaque type, and says so in a string attribute. */
static h5fast_status look_for_bfloat16_mark(h5fast_object *dataset, h5fast_error *error) {
  static const char mark[] = "bfloat16";
  h5fast_arena arena = {.limit = dataset->file->options.max_bytes};
  h5fast_attribute attribute;
  const h5fast_type *type = &attribute.type;
  void *value = NULL;
  h5fast_status status = h5fast_attribute_find(dataset, "dtype", &arena, &attribute, error);
  if (!status && type->type_class == H5FAST_CLASS_STRING && attribute.rank >= 0 &&
      h5fast_size_of_shape(attribute.rank, attribute.shape, 1) == 1) {
    status = h5fast_attribute_read(dataset, &attribute, &arena, &value, error);
  }
  if (!status && value) {
    const char *text = type->is_variable ? *(char **)value : value;
    size_t length = type->is_variable ? sizeof mark : type->size;
    if (text && length >= strlen(mark) && strncmp(text, mark, length) == 0) {
      dataset->type.dtype = H5FAST_BF16;
    }
  }
  h5fast_arena_free(&arena);
  return status == H5FAST_E_NOT_FOUND ? H5FAST_OK : status;
}

/* libhdf5 reads past the end of storage that is too small, from the file or from its heap. */
static const char *find_damage(const h5fast_object *dataset) {
  if (dataset->virtual) return dataset->damage;
  bool is_contiguous = dataset->storage == H5FAST_STORAGE_CONTIGUOUS;
  if (dataset->rank < 0 || (dataset->type.has_pointers && !dataset->format) ||
      (!is_contiguous && dataset->storage != H5FAST_STORAGE_COMPACT)) {
    return NULL;
  }
  int64_t bytes = h5fast_size_of_shape(dataset->rank, dataset->shape, (int64_t)dataset->type.size);
  /* A writer may leave room to spare, but an exact fit for the greatest shape means that this
   * shape, which cannot change, is damaged. */
  int64_t most =
      h5fast_size_of_shape(dataset->rank, dataset->max_shape, (int64_t)dataset->type.size);
  if (bytes > dataset->stored_bytes || (bytes < most && most == dataset->stored_bytes)) {
    return "its shape and type disagree with the size of its data";
  }
  return is_contiguous && h5fast_size_add(dataset->offset, bytes) > dataset->file->source->size
             ? "its data lies beyond the end of the file"
             : NULL;
}

static const char *blame_filter(h5fast_object *dataset, const h5fast_filter *filter) {
  const char *name = h5fast_filter_name(filter->id);
  char text[96];
  snprintf(text, sizeof text, "it uses filter %" PRIu32 " (%s), which is not built in", filter->id,
           name ? name : "unknown to h5fast");
  const char *reason = h5fast_arena_copy(&dataset->arena, text, strlen(text));
  return reason ? reason : "it uses a filter that is not built in";
}

static const char *find_slow_reason(h5fast_object *dataset) {
  if (dataset->rank < 0) return "it has a null dataspace, so no data";
  const h5fast_type *type = &dataset->type;
  const char *obstacle = h5fast_values_obstacle(type);
  if (obstacle) return obstacle;
  if (dataset->virtual && (type->has_pointers || type->widened)) {
    return "it is virtual, and each source's items must be decoded apart";
  }
  if (dataset->storage == H5FAST_STORAGE_EXTERNAL) return "it is stored in other, raw files";
  const h5fast_filter *plugin = h5fast_pipeline_find_plugin(&dataset->pipeline);
  if (plugin) return blame_filter(dataset, plugin);
  if (dataset->file->options.accelerate < 0) return "the file was opened with accelerate=False";
  if (dataset->format) return NULL;
  if (type->dtype == H5FAST_OTHER || type->widened) return "only libhdf5 can decode its items";
  if (dataset->storage == H5FAST_STORAGE_COMPACT) return "only libhdf5 can find its compact data";
  return dataset->chunk_shape ? "only libhdf5 can find its chunks" : NULL;
}

h5fast_status h5fast_dataset_complete(h5fast_object *dataset, h5fast_error *error) {
  if (dataset->type.type_class == H5FAST_CLASS_OPAQUE && dataset->type.size == 2) {
    H5FAST_TRY(look_for_bfloat16_mark(dataset, error));
  }
  if (dataset->storage == H5FAST_STORAGE_VIRTUAL)
    H5FAST_TRY(h5fast_virtual_prepare(dataset, error));
  dataset->pipeline.plugins = &h5fast_plugins;
  dataset->damage = find_damage(dataset);
  dataset->slow_reason = find_slow_reason(dataset);
  const h5fast_pipeline *pipeline = &dataset->pipeline;
  if (dataset->virtual || pipeline->count ||
      (dataset->chunk_shape && !dataset->file->source->bytes)) {
    dataset->shelf = h5fast_shelf_join(dataset->file->cache, dataset->address,
                                       pipeline->chunk_bytes, pipeline->count);
  }
  return H5FAST_OK;
}

h5fast_status h5fast_dataset_check_sound(const h5fast_object *dataset, h5fast_error *error) {
  if (!dataset->damage) return H5FAST_OK;
  return H5FAST_OBJECT_FAIL(error, H5FAST_E_FORMAT, dataset,
                            "%s; the file is damaged, so copy or write it again", dataset->damage);
}

h5fast_status h5fast_dataset_measure(h5fast_object *dataset, int64_t *bytes, h5fast_error *error) {
  *bytes = dataset->stored_bytes;
  if (!dataset->chunk_shape) return H5FAST_OK;
  h5fast_question question = h5fast_question_on(dataset, error);
  while (h5fast_ask(&question))
    question.status = question.whom->measure_chunks(dataset, bytes, error);
  return question.status;
}

h5fast_status h5fast_dataset_read_fill(h5fast_object *dataset, h5fast_arena *arena, void *out,
                                       h5fast_error *error) {
  h5fast_question question = h5fast_question_on(dataset, error);
  while (h5fast_ask(&question))
    question.status = question.whom->read_fill(dataset, arena, out, error);
  return question.status;
}

h5fast_status h5fast_dataset_list_mappings(h5fast_object *dataset, h5fast_arena *arena,
                                           h5fast_mapping **mappings, size_t *count,
                                           h5fast_error *error) {
  h5fast_question question = h5fast_question_on(dataset, error);
  while (h5fast_ask(&question))
    question.status = question.whom->list_mappings(dataset, arena, mappings, count, error);
  return question.status;
}

h5fast_status h5fast_region_read(h5fast_object *object, const uint8_t *reference,
                                 h5fast_arena *arena, uint64_t *address, h5fast_selection *region,
                                 h5fast_error *error) {
  h5fast_question question = h5fast_question_on(object, error);
  while (h5fast_ask(&question))
    question.status = question.whom->read_region(object, reference, arena, address, region, error);
  return question.status;
}
