/* The state of a virtual dataset while it is worked out, and the steps that do that. */
#ifndef H5FAST_VIRTUAL_BUILDER_H
#define H5FAST_VIRTUAL_BUILDER_H

#include "catalog/dataset.h"
#include "virtual/dataset.h"

typedef struct {
  h5fast_virtual_source *source; /* of a numbered one, the first missing; `next` leads back to 0 */
  int axis;                      /* unlimited in the target, or -1 */
  bool is_numbered;
  h5fast_span target, part; /* along the unlimited axes, as far as the sources reach */
} h5fast_measured_mapping;

typedef struct {
  h5fast_object *dataset;
  h5fast_virtual *made;
  h5fast_arena scratch;
  h5fast_mapping *stored;
  h5fast_measured_mapping *measured;
  size_t count;
  h5fast_virtual_source **table; /* to find a source by its names */
  size_t table_size;
  h5fast_virtual_mapping *mappings;
  int64_t mapping_count;
  h5fast_error *error;
} h5fast_virtual_builder;

#define H5FAST_BUILDER_FAIL_ARENA(build, arena) \
  H5FAST_OBJECT_FAIL_ARENA((build)->error, (build)->dataset, arena)

/* ---- measure.c ---- */

/* Starts the count of opened sources afresh, unless this dataset is itself being measured. */
void h5fast_virtual_begin_measuring(void);
/* Names the mapping's sources, and opens them if it is unlimited, to learn how far it reaches. */
h5fast_status h5fast_virtual_measure(h5fast_virtual_builder *build, const h5fast_mapping *stored,
                                     h5fast_measured_mapping *map);
/* Whether a source that `known` lacked has been written since. */
bool h5fast_virtual_has_gained_sources(h5fast_object *dataset, const h5fast_virtual *known);

/* ---- layout.c ---- */

/* Fills in `build->made` from the dataset's stored mappings. */
h5fast_status h5fast_virtual_assemble(h5fast_virtual_builder *build);
h5fast_status h5fast_virtual_describe_stored_shape(h5fast_object *dataset, h5fast_error *error);

#endif
