/* An answer may come from metadata that was cached, so each is followed by a look at the file. */
#include <string.h>

#include "catalog/ask.h"
#include "catalog/object.h"

static h5fast_status verified(h5fast_object *object, h5fast_status status, h5fast_error *error) {
  H5FAST_TRY(h5fast_file_verify(object->file, object->name, error));
  return status;
}

h5fast_status h5fast_attributes_list(h5fast_object *object, bool as_created, h5fast_listing *names,
                                     h5fast_error *error) {
  h5fast_question question = h5fast_question_on(object, error);
  while (h5fast_ask(&question)) {
    h5fast_listing_empty(names);
    question.status = question.whom->list_attributes(object, names, error);
  }
  return h5fast_listing_finish(names, as_created, verified(object, question.status, error));
}

h5fast_status h5fast_attributes_count(h5fast_object *object, int64_t *count, h5fast_error *error) {
  h5fast_question question = h5fast_question_on(object, error);
  while (h5fast_ask(&question))
    question.status = question.whom->count_attributes(object, count, error);
  return verified(object, question.status, error);
}

h5fast_status h5fast_attribute_find(h5fast_object *object, const char *name, h5fast_arena *arena,
                                    h5fast_attribute *attribute, h5fast_error *error) {
  if (!*name) return H5FAST_E_NOT_FOUND;
  h5fast_question question = h5fast_question_on(object, error);
  while (h5fast_ask(&question))
    question.status = question.whom->find_attribute(object, name, arena, attribute, error);
  return question.status;
}

h5fast_status h5fast_attribute_read(h5fast_object *object, const h5fast_attribute *attribute,
                                    h5fast_arena *arena, void **items, h5fast_error *error) {
  int64_t count =
      attribute->rank < 0 ? 0 : h5fast_size_of_shape(attribute->rank, attribute->shape, 1);
  if (!(*items = h5fast_arena_take(arena, count, attribute->type.memory_size))) {
    return H5FAST_OBJECT_FAIL_ARENA(error, object, arena);
  }
  if (count == 0) return H5FAST_OK;
  memset(*items, 0, (size_t)count * attribute->type.memory_size);
  h5fast_question question = h5fast_question_on(object, error);
  question.suits_parser = attribute->stored;
  while (h5fast_ask(&question))
    question.status = question.whom->read_attribute(object, attribute, arena, *items, error);
  return verified(object, question.status, error);
}
