/* Attributes, and strings wherever they are, for the C API. Each function takes the lock itself. */
#ifndef H5FAST_ATTRIBUTE_H
#define H5FAST_ATTRIBUTE_H

#include "hdf5/object.h"

typedef struct {
  h5fast_type type;
  int rank; /* -1 for a null dataspace */
  int64_t shape[H5FAST_MAX_NDIM];
  char label[400]; /* stands for the object in messages */
} h5fast_attribute;

h5fast_status h5fast_attribute_inspect(h5fast_object *object, const char *name,
                                       h5fast_attribute *attribute, h5fast_error *error);

/* Reads what was inspected, if it has a dtype, into new memory that the caller frees. */
h5fast_status h5fast_attribute_read(h5fast_object *object, const char *name,
                                    const h5fast_attribute *attribute, void **values,
                                    h5fast_error *error);

/* A list is one allocation, at `items`. These two leave it alone if they fail. */
h5fast_status h5fast_attribute_list(h5fast_object *object, h5fast_strings *names,
                                    h5fast_error *error);
/* Reads an inspected attribute of strings, or with NULL for both the dataset itself. */
h5fast_status h5fast_strings_read(h5fast_object *object, const char *name,
                                  const h5fast_attribute *attribute, h5fast_strings *strings,
                                  h5fast_error *error);

#endif
