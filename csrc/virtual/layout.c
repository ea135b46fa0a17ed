/* Turns a virtual dataset's mappings into slabs, settles its shape, and indexes the slabs. */
#include <stdlib.h>
#include <string.h>

#include "libhdf5/libhdf5.h"
#include "virtual/builder.h"

static h5fast_status make_slabs(h5fast_virtual_builder *build, const h5fast_selection *selection,
                                const h5fast_span *unlimited, h5fast_slabs *slabs) {
  h5fast_virtual *made = build->made;
  h5fast_status status = h5fast_slabs_init(slabs, selection, build->dataset->rank,
                                           build->dataset->shape, unlimited, &made->arena);
  if (status == H5FAST_E_MEMORY) return H5FAST_BUILDER_FAIL_ARENA(build, &made->arena);
  if (status) made->damage = "one of its virtual mappings has an impossible selection";
  if (status) slabs->count = 0;
  return H5FAST_OK;
}

static h5fast_status add_mapping(h5fast_virtual_builder *build, size_t number,
                                 h5fast_virtual_source *source, const h5fast_span *along_target) {
  const h5fast_mapping *stored = &build->stored[number];
  h5fast_virtual_mapping *mapping = &build->mappings[build->mapping_count++];
  *mapping = (h5fast_virtual_mapping){.source = source,
                                      .takes_all = stored->source.kind == H5FAST_SELECT_ALL};
  H5FAST_TRY(make_slabs(build, &stored->target, along_target, &mapping->target));
  if (mapping->target.rank != build->made->rank) {
    build->made->damage = "one of its virtual mappings has the wrong rank";
    mapping->target.count = 0;
  }
  build->made->slab_count += mapping->target.count;
  if (mapping->takes_all) return H5FAST_OK;
  return make_slabs(build, &stored->source, &build->measured[number].part, &mapping->part);
}

/* An unlimited axis also holds all the mappings that have an end on it. */
static void settle_shape(h5fast_virtual_builder *build) {
  h5fast_virtual *made = build->made;
  uint32_t unlimited = 0;
  for (const h5fast_measured_mapping *map = build->measured; map < build->measured + build->count;
       map++) {
    if (map->axis >= 0 && map->axis < made->rank) unlimited |= UINT32_C(1) << map->axis;
  }
  for (int axis = 0; axis < made->rank; axis++) {
    if (!(unlimited >> axis & 1)) continue;
    made->shape[axis] = 0;
    for (int64_t i = 0; i < build->mapping_count; i++) {
      const h5fast_slabs *target = &build->mappings[i].target;
      for (int64_t slab = 0; slab < target->count; slab++) {
        int64_t end = h5fast_span_end(&target->spans[slab * made->rank + axis]);
        made->shape[axis] = H5FAST_MAX(made->shape[axis], end);
      }
    }
  }
}

/* Adds what the sources supply or, once the shape is settled, what the missing ones would. */
static h5fast_status add_mappings(h5fast_virtual_builder *build, bool of_missing) {
  for (size_t i = 0; i < build->count && !build->made->damage; i++) {
    const h5fast_measured_mapping *map = &build->measured[i];
    h5fast_virtual_source *source = map->source;
    h5fast_span span = map->target;
    if (of_missing) {
      if (!source->was_missing) continue;
      build->made->lacks_sources = true;
      int64_t reach = h5fast_span_positions_before(&span, build->made->shape[map->axis]);
      if (reach <= span.length) continue;
      span.start = h5fast_span_coordinate(&span, span.length);
      span.length = reach - span.length;
      H5FAST_TRY(add_mapping(build, i, source, &span));
    } else if (!map->is_numbered) {
      H5FAST_TRY(add_mapping(build, i, source, &span));
    } else {
      span.length = span.block;
      for (int64_t block = map->target.length / span.block; block-- > 0;) {
        span.start = h5fast_size_add(map->target.start, h5fast_size_multiply(block, span.stride));
        H5FAST_TRY(add_mapping(build, i, source = source->next, &span));
      }
    }
  }
  return H5FAST_OK;
}

static int compare_corners(const void *left, const void *right) {
  const h5fast_target_slab *a = left, *b = right;
  for (int axis = 0; axis < a->mapping->target.rank; axis++) {
    int64_t of_a = a->spans[axis].start, of_b = b->spans[axis].start;
    if (of_a != of_b) return of_a < of_b ? -1 : 1;
  }
  return 0;
}

static h5fast_status make_index(h5fast_virtual_builder *build) {
  h5fast_virtual *made = build->made;
  int rank = made->rank;
  for (made->leaves = 1; made->leaves < made->slab_count;) made->leaves *= 2;
  made->slabs = h5fast_arena_take(&made->arena, made->slab_count, sizeof *made->slabs);
  made->boxes = h5fast_arena_take(&made->arena, 4 * made->leaves * rank, sizeof *made->boxes);
  if (!made->slabs || !made->boxes) return H5FAST_BUILDER_FAIL_ARENA(build, &made->arena);
  for (int64_t i = 0, at = 0; i < build->mapping_count; i++) {
    const h5fast_virtual_mapping *mapping = &build->mappings[i];
    for (int64_t slab = 0; slab < mapping->target.count; slab++, at++)
      made->slabs[at] = (h5fast_target_slab){mapping, mapping->target.spans + slab * rank, at};
  }
  qsort(made->slabs, (size_t)made->slab_count, sizeof *made->slabs, compare_corners);
  for (int64_t node = 2 * made->leaves - 1; node > 0; node--) {
    for (int axis = 0; axis < rank; axis++) {
      int64_t *side = made->boxes + 2 * (node * rank + axis), slab = node - made->leaves;
      if (slab < 0) {
        const int64_t *left = side + 2 * node * rank, *right = left + 2 * rank;
        side[0] = H5FAST_MIN(left[0], right[0]);
        side[1] = H5FAST_MAX(left[1], right[1]);
      } else if (slab < made->slab_count) {
        const h5fast_span *span = &made->slabs[slab].spans[axis];
        side[0] = span->start;
        side[1] = h5fast_span_end(span);
        if (span->start || span->stride > 1 || span->length < made->shape[axis])
          made->divided_axes |= UINT32_C(1) << axis;
      } else {
        side[0] = INT64_MAX;
        side[1] = 0;
      }
    }
  }
  return H5FAST_OK;
}

static h5fast_status describe_unmapped(h5fast_virtual_builder *build) {
  static int64_t endless = INT64_MAX - 1;
  h5fast_object *dataset = build->dataset;
  h5fast_arena *arena = &build->made->arena;
  size_t size = dataset->type.memory_size;
  uint8_t *fill = h5fast_arena_take(arena, 1, size);
  char *name = h5fast_arena_copy(arena, dataset->name, strlen(dataset->name));
  if (!fill || !name) return H5FAST_BUILDER_FAIL_ARENA(build, arena);
  build->made->unmapped = (h5fast_object){.references = 1,
                                          .file = dataset->file,
                                          .name = name,
                                          .kind = H5FAST_DATASET,
                                          .type = {.dtype = dataset->type.dtype, .size = size},
                                          .rank = 1,
                                          .shape = &endless,
                                          .storage = H5FAST_STORAGE_UNWRITTEN,
                                          .fill = memset(fill, 0, size)};
  h5fast_status status = h5fast_dataset_read_fill(dataset, arena, fill, build->error);
  return status == H5FAST_E_NOT_FOUND ? H5FAST_OK : status;
}

/* libhdf5 cannot open sources, so it has only the lengths that do not depend on them right. */
h5fast_status h5fast_virtual_describe_stored_shape(h5fast_object *dataset, h5fast_error *error) {
  if (dataset->format) return H5FAST_OK;
  h5fast_attempts attempts = {.file = dataset->file, .error = error};
  while (h5fast_attempt(&attempts)) attempts.status = h5fast_hdf5_describe_shape(dataset, error);
  return attempts.status;
}

h5fast_status h5fast_virtual_assemble(h5fast_virtual_builder *build) {
  h5fast_object *dataset = build->dataset;
  h5fast_virtual *made = build->made;
  h5fast_arena *scratch = &build->scratch;
  H5FAST_TRY(
      h5fast_dataset_list_mappings(dataset, scratch, &build->stored, &build->count, build->error));
  build->table_size = 4 * build->count + 1;
  build->table = h5fast_arena_take(scratch, (int64_t)build->table_size, sizeof *build->table);
  build->measured = h5fast_arena_take(scratch, (int64_t)build->count, sizeof *build->measured);
  if (!build->table || !build->measured) return H5FAST_BUILDER_FAIL_ARENA(build, scratch);
  memset(build->table, 0, build->table_size * sizeof *build->table);
  int64_t most_mappings = 0;
  for (size_t i = 0; i < build->count; i++) {
    h5fast_measured_mapping *map = &build->measured[i];
    H5FAST_TRY(h5fast_virtual_measure(build, &build->stored[i], map));
    most_mappings +=
        map->is_numbered ? map->target.length / map->target.block + 1 : 1 + (map->axis >= 0);
  }

  H5FAST_TRY(h5fast_virtual_describe_stored_shape(dataset, build->error));
  made->rank = H5FAST_MAX(dataset->rank, 1);
  made->shape = h5fast_arena_take(&made->arena, made->rank, sizeof *made->shape);
  build->mappings = h5fast_arena_take(&made->arena, most_mappings, sizeof *build->mappings);
  if (!made->shape || !build->mappings) return H5FAST_BUILDER_FAIL_ARENA(build, &made->arena);
  for (int axis = 0; axis < made->rank; axis++)
    made->shape[axis] = dataset->rank > 0 ? dataset->shape[axis] : 1;
  H5FAST_TRY(add_mappings(build, false));
  settle_shape(build);
  H5FAST_TRY(add_mappings(build, true));
  H5FAST_TRY(make_index(build));
  return describe_unmapped(build);
}
