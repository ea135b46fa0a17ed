/* The questions that can be asked of a file's metadata. Each may be asked from any thread. What an
 * answer points to goes in the arena or listing given, which the caller frees even after a failure.
 */
#ifndef H5FAST_METADATA_H
#define H5FAST_METADATA_H

#include "model/link.h"
#include "model/object.h"
#include "model/selection.h"

typedef struct {
  const char *name;
  h5fast_type type;
  int rank; /* -1 for a null dataspace */
  int64_t *shape;
  const uint8_t *stored; /* its values as stored, if whoever found it has them at hand */
} h5fast_attribute;

typedef struct {
  /* Completes an object that has only its file, address and name. After damage or an unsupported
   * feature, `kind` is still right, or 0. */
  h5fast_status (*describe)(h5fast_object *object, h5fast_error *error);

  /* For a name that is missing, both finders give H5FAST_E_NOT_FOUND and leave `error` alone.
   * Listings are in any order. */
  h5fast_status (*find_link)(h5fast_object *group, const char *name, h5fast_arena *arena,
                             h5fast_link *link, h5fast_error *error);
  h5fast_status (*list_links)(h5fast_object *group, h5fast_listing *links, h5fast_error *error);
  h5fast_status (*count_links)(h5fast_object *group, int64_t *count, h5fast_error *error);

  h5fast_status (*find_attribute)(h5fast_object *object, const char *name, h5fast_arena *arena,
                                  h5fast_attribute *attribute, h5fast_error *error);
  h5fast_status (*list_attributes)(h5fast_object *object, h5fast_listing *names,
                                   h5fast_error *error);
  h5fast_status (*count_attributes)(h5fast_object *object, int64_t *count, h5fast_error *error);
  /* `out` is zeroed, and receives every item in its memory form. */
  h5fast_status (*read_attribute)(h5fast_object *object, const h5fast_attribute *attribute,
                                  h5fast_arena *arena, void *out, h5fast_error *error);

  /* Likewise for the fill value. H5FAST_E_NOT_FOUND, as above, unless the writer chose one. */
  h5fast_status (*read_fill)(h5fast_object *dataset, h5fast_arena *arena, void *out,
                             h5fast_error *error);
  /* The bytes that all of a chunked dataset's chunks take in the file. */
  h5fast_status (*measure_chunks)(h5fast_object *dataset, int64_t *bytes, h5fast_error *error);
  h5fast_status (*list_mappings)(h5fast_object *dataset, h5fast_arena *arena,
                                 h5fast_mapping **mappings, size_t *count, h5fast_error *error);
  /* The dataset and the part of it that a region reference names. `object` is any in the file. */
  h5fast_status (*read_region)(h5fast_object *object, const uint8_t *reference, h5fast_arena *arena,
                               uint64_t *address, h5fast_selection *region, h5fast_error *error);
} h5fast_metadata;

#endif
