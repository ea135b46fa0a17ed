/* Parts of a dataset: regions, the mappings of virtual datasets, and what a read asks for. */
#ifndef H5FAST_SELECTION_H
#define H5FAST_SELECTION_H

#include "model/type.h"

/* In a greatest shape, or as a count or block of a selection. */
#define H5FAST_UNLIMITED INT64_C(-1)

typedef enum {
  H5FAST_SELECT_NONE,
  H5FAST_SELECT_ALL,
  H5FAST_SELECT_POINTS, /* `count` rows of coordinates */
  H5FAST_SELECT_BLOCKS, /* `count` pairs of rows: a block's first corner, and its last */
  H5FAST_SELECT_REGULAR /* four rows: start, stride, count and block, which may be unlimited */
} h5fast_selection_kind;

typedef struct {
  h5fast_selection_kind kind;
  int rank;             /* -1 for a null dataspace */
  const int64_t *shape; /* of the whole, as far as the file records it */
  int64_t count;
  const int64_t *rows; /* of `rank` numbers each */
} h5fast_selection;

/* The `source` part of a dataset supplies the `target` part of a virtual one, both in C order. In
 * the names, "%b" is the number of a block along the target's unlimited axis and "%%" a percent
 * sign. The file "." is the virtual dataset's own. */
typedef struct {
  const char *file_name, *dataset_name;
  h5fast_selection target, source;
} h5fast_mapping;

/* Some of a dataset's items, to be read in their memory form. There is at least one. */
typedef struct {
  const h5fast_type *type;      /* the dataset's, or some of its members */
  const int64_t *start, *count; /* along each axis */
  const int64_t *points;        /* if set, only these rows of coordinates, which lie in that box */
  int64_t point_count;
  h5fast_arena *arena; /* for variable-length values */
} h5fast_part;

#endif
