/* Attributes and strings. */
#include <stdlib.h>

#include "api/casting.h"
#include "api/info.h"
#include "api/options.h"
#include "api/tensor.h"
#include "hdf5/attribute.h"

void h5fast_strings_free(h5fast_strings *strings) {
  if (!strings) return;
  free(strings->items);
  *strings = (h5fast_strings){0};
}

/* `name` and `attribute` are NULL for the dataset itself. */
static h5fast_status load_strings(h5fast_object *object, const char *name,
                                  const h5fast_attribute *attribute, h5fast_strings *strings,
                                  h5fast_error *error) {
  const h5fast_type *type = attribute ? &attribute->type : &object->type;
  h5fast_info info;
  h5fast_info_of_array(type, attribute ? attribute->rank : object->rank,
                       attribute ? attribute->shape : object->shape, &info);
  /* h5py, and so Keras, writes an empty list of names as float64. */
  if (info.count == 0) return H5FAST_OK;
  if (type->type_class != H5FAST_CLASS_STRING)
    return h5fast_fail(error, H5FAST_E_DTYPE, object->file->name,
                       attribute ? attribute->label : object->name, "holds %s data, not strings",
                       info.type_class);
  return h5fast_strings_read(object, name, attribute, strings, error);
}

h5fast_status h5fast_load_strings(h5fast_file *file, const char *name, h5fast_strings *strings,
                                  h5fast_error *error) {
  H5FAST_REQUIRE(strings);
  *strings = (h5fast_strings){0};
  H5FAST_REQUIRE(file);
  H5FAST_REQUIRE(name);
  h5fast_object *dataset;
  H5FAST_TRY(h5fast_find_kind(file, name, H5FAST_DATASET, &dataset, error));
  h5fast_status status = load_strings(dataset, NULL, NULL, strings, error);
  h5fast_object_release(dataset);
  return status;
}

h5fast_status h5fast_attribute_names(h5fast_file *file, const char *name, h5fast_strings *names,
                                     h5fast_error *error) {
  H5FAST_REQUIRE(names);
  *names = (h5fast_strings){0};
  H5FAST_REQUIRE(file);
  H5FAST_REQUIRE(name);
  h5fast_object *object;
  H5FAST_TRY(h5fast_object_find(file, NULL, name, &object, error));
  h5fast_status status = h5fast_attribute_list(object, names, error);
  h5fast_object_release(object);
  return status;
}

/* If it succeeds, the caller releases `object`. */
static h5fast_status find_attribute(h5fast_file *file, const char *name, const char *attribute,
                                    h5fast_object **object, h5fast_attribute *found,
                                    h5fast_error *error) {
  H5FAST_TRY(h5fast_object_find(file, NULL, name, object, error));
  h5fast_status status = h5fast_attribute_inspect(*object, attribute, found, error);
  if (status) h5fast_object_release(*object);
  return status;
}

h5fast_status h5fast_attribute_describe(h5fast_file *file, const char *name, const char *attribute,
                                        h5fast_info *info, h5fast_error *error) {
  H5FAST_REQUIRE(file);
  H5FAST_REQUIRE(name);
  H5FAST_REQUIRE(attribute);
  h5fast_object *object;
  h5fast_attribute found;
  H5FAST_TRY(find_attribute(file, name, attribute, &object, &found, error));
  if (info) h5fast_info_of_array(&found.type, found.rank, found.shape, info);
  h5fast_object_release(object);
  return H5FAST_OK;
}

static h5fast_status load_numbers(h5fast_object *object, const char *name,
                                  const h5fast_attribute *attribute, const h5fast_tensor *out,
                                  const h5fast_read_options *given, h5fast_error *error) {
  const char *file = object->file->name, *label = attribute->label;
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
  void *values;
  H5FAST_TRY(h5fast_attribute_read(object, name, attribute, &values, error));
  bool fits = h5fast_target_write(&target, &converter, values);
  free(values);
  return fits ? H5FAST_OK : h5fast_fail_to_fit(&converter, file, label, error);
}

h5fast_status h5fast_attribute_load(h5fast_file *file, const char *name, const char *attribute,
                                    const h5fast_tensor *out, const h5fast_read_options *options,
                                    h5fast_error *error) {
  H5FAST_REQUIRE(file);
  H5FAST_REQUIRE(name);
  H5FAST_REQUIRE(attribute);
  H5FAST_REQUIRE(out);
  h5fast_object *object;
  h5fast_attribute found;
  H5FAST_TRY(find_attribute(file, name, attribute, &object, &found, error));
  h5fast_status status = load_numbers(object, attribute, &found, out, options, error);
  h5fast_object_release(object);
  return status;
}

h5fast_status h5fast_attribute_load_strings(h5fast_file *file, const char *name,
                                            const char *attribute, h5fast_strings *strings,
                                            h5fast_error *error) {
  H5FAST_REQUIRE(strings);
  *strings = (h5fast_strings){0};
  H5FAST_REQUIRE(file);
  H5FAST_REQUIRE(name);
  H5FAST_REQUIRE(attribute);
  h5fast_object *object;
  h5fast_attribute found;
  H5FAST_TRY(find_attribute(file, name, attribute, &object, &found, error));
  h5fast_status status = load_strings(object, attribute, &found, strings, error);
  h5fast_object_release(object);
  return status;
}
