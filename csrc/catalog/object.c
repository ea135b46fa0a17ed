#include "catalog/object.h"

#include <stdlib.h>
#include <string.h>

#include "catalog/ask.h"
#include "catalog/dataset.h"
#include "codec/cache.h"

/* One allocation holds an object with the name, shape and type that most have. */
typedef struct {
  h5fast_object object;
  int64_t first_block[56];
} allocation;

static h5fast_status describe(h5fast_object *object, h5fast_error *error) {
  h5fast_question question = h5fast_question_on(object, error);
  question.suits_parser = h5fast_file_is_parsed(object->file);
  while (h5fast_ask(&question)) {
    if (question.whom == &h5fast_hdf5_metadata) {
      object->declined = question.suits_parser ? h5fast_format_declined() : object->file->declined;
      object->rank = -1;
    }
    question.status = question.whom->describe(object, error);
  }
  return question.status;
}

/* A named type that cannot be read fails only those who ask for its type, and so stops no walk. Not
 * inlined, so that `cause` is not on the stack once for each level of virtual datasets. */
__attribute__((noinline)) static h5fast_status describe_sparing_types(h5fast_object *object,
                                                                      h5fast_error *error) {
  h5fast_error cause;
  h5fast_status status = describe(object, &cause);
  if (object->kind == H5FAST_DATATYPE &&
      (status == H5FAST_E_FORMAT || status == H5FAST_E_UNSUPPORTED)) {
    object->type = (h5fast_type){.type_class = H5FAST_CLASS_OPAQUE, .tag = ""};
    object->type_error = (h5fast_error *)h5fast_arena_copy(&object->arena, &cause, sizeof cause);
    return object->type_error ? H5FAST_OK : H5FAST_OBJECT_FAIL_MEMORY(error, object);
  }
  if (status && error) *error = cause;
  return status;
}

/* An object that is yet to be described, or NULL for want of memory. */
static h5fast_object *create(h5fast_file *file, uint64_t address, const char *name) {
  allocation *made = malloc(sizeof *made);
  if (!made) return NULL;
  h5fast_object *object = &made->object;
  *object = (h5fast_object){.references = 1,
                            .file = file,
                            .address = address,
                            .arena = H5FAST_ARENA_ON(made->first_block),
                            .rank = -1};
  h5fast_file_retain(file);
  if ((object->name = h5fast_arena_copy(&object->arena, name, strlen(name)))) return object;
  h5fast_object_release(object);
  return NULL;
}

bool h5fast_is_dataset_at(h5fast_file *file, uint64_t address, const char *name) {
  h5fast_object *object = create(file, address, name);
  if (object) describe(object, NULL);
  bool is_dataset = object && object->kind == H5FAST_DATASET;
  h5fast_object_release(object);
  return is_dataset;
}

h5fast_status h5fast_object_at(h5fast_file *file, uint64_t address, const char *name,
                               h5fast_object **found, h5fast_error *error) {
  h5fast_object *object = create(file, address, name);
  if (!object) return h5fast_fail_memory(error, file->name, name);
  h5fast_status status = describe_sparing_types(object, error);
  if (!status && object->kind == H5FAST_DATASET) status = h5fast_dataset_complete(object, error);
  if (status) {
    h5fast_object_release(object);
  } else {
    *found = object;
  }
  return status;
}

void h5fast_object_retain(h5fast_object *object) {
  atomic_fetch_add_explicit(&object->references, 1, memory_order_relaxed);
}

void h5fast_object_release(h5fast_object *object) {
  if (!object || atomic_fetch_sub(&object->references, 1) != 1) return;
  if (object->hdf5) h5fast_hdf5_close_object(object);
  h5fast_shelf_leave(object->shelf);
  h5fast_file_release(object->file);
  h5fast_arena_free(&object->arena);
  free(object->checked_chunks);
  free(object);
}

h5fast_status h5fast_group_list(h5fast_object *group, bool as_created, h5fast_listing *listing,
                                h5fast_error *error) {
  h5fast_question question = h5fast_question_on(group, error);
  while (h5fast_ask(&question)) {
    h5fast_listing_empty(listing);
    question.status = question.whom->list_links(group, listing, error);
  }
  return h5fast_listing_finish(listing, as_created, question.status);
}

h5fast_status h5fast_group_count(h5fast_object *group, int64_t *count, h5fast_error *error) {
  h5fast_question question = h5fast_question_on(group, error);
  while (h5fast_ask(&question)) question.status = question.whom->count_links(group, count, error);
  return question.status;
}
