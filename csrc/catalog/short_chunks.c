/* Some writers do not pad a chunk that crosses the dataset's edge, and libhdf5 refuses those since
 * version 2.2. So a part that it has refused is read again a chunk at a time, and we decode the
 * chunks that it cannot. If one is really damaged, that also gives an error that names it. */
#include <stdlib.h>
#include <string.h>

#include "catalog/dataset.h"

typedef struct {
  h5fast_part_reader read;
  h5fast_object *dataset;
  h5fast_part box;
  uint8_t *out, *items; /* the box's, and those of the present chunk */
  h5fast_error *error;
  /* Along each axis: where that chunk lies, and which of the box's positions fall in it. */
  int64_t origin[H5FAST_MAX_NDIM], extent[H5FAST_MAX_NDIM];
  int64_t first[H5FAST_MAX_NDIM], end[H5FAST_MAX_NDIM];
} walk;

static h5fast_status decode(walk *at, h5fast_chunk *chunk, uint8_t *stored,
                            h5fast_decoder *decoder) {
  h5fast_decoded decoded;
  H5FAST_TRY(h5fast_chunk_fetch(at->dataset, at->origin, chunk, stored, at->error));
  H5FAST_TRY(h5fast_chunk_decode_from(at->dataset, at->origin, chunk, decoder, stored, at->items, 0,
                                      &decoded, at->error));
  return h5fast_hdf5_convert_chunk(at->dataset, at->box.type, at->items, at->error);
}

static h5fast_status read_chunk(walk *at) {
  h5fast_object *dataset = at->dataset;
  const h5fast_part whole = {.type = at->box.type,
                             .start = at->origin,
                             .count = at->extent,
                             .buffer_shape = dataset->chunk_shape};
  h5fast_status status = at->read(dataset, &whole, at->items, at->error);
  if (status != H5FAST_E_FORMAT) return status;
  h5fast_chunk chunk = {0};
  H5FAST_TRY(h5fast_chunk_size(dataset, at->origin, &chunk, at->error));
  if (chunk.size == 0 || chunk.size > dataset->file->source->size) return status;
  uint8_t *stored = malloc((size_t)chunk.size);
  h5fast_decoder *decoder = h5fast_decoder_create();
  status = stored && decoder ? decode(at, &chunk, stored, decoder)
                             : H5FAST_OBJECT_FAIL_MEMORY(at->error, dataset);
  h5fast_decoder_destroy(decoder);
  free(stored);
  return status;
}

static int64_t step_along(const h5fast_part *box, int axis) {
  return box->step ? box->step[axis] : 1;
}

/* `from` and `to` number the rows, over the earlier axes, of the chunk and of the result. */
static void copy_items(const walk *at, int axis, int64_t from, int64_t to) {
  const h5fast_part *box = &at->box;
  if (axis == at->dataset->rank) {
    const size_t size = box->type->memory_size;
    memcpy(at->out + to * size, at->items + from * size, size);
    return;
  }
  from = from * at->dataset->chunk_shape[axis] + box->start[axis] - at->origin[axis];
  to *= (box->buffer_shape ? box->buffer_shape : box->count)[axis];
  for (int64_t i = at->first[axis]; i < at->end[axis]; i++) {
    copy_items(at, axis + 1, from + i * step_along(box, axis), to + i);
  }
}

static h5fast_status read_box(walk *at, int axis) {
  if (axis == at->dataset->rank) {
    H5FAST_TRY(read_chunk(at));
    copy_items(at, 0, 0, 0);
    return H5FAST_OK;
  }
  const int64_t start = at->box.start[axis], count = at->box.count[axis];
  const int64_t step = step_along(&at->box, axis), side = at->dataset->chunk_shape[axis];
  for (at->first[axis] = 0; at->first[axis] < count; at->first[axis] = at->end[axis]) {
    const int64_t origin = at->origin[axis] = (start + at->first[axis] * step) / side * side;
    at->extent[axis] = H5FAST_MIN(side, at->dataset->shape[axis] - origin);
    at->end[axis] = H5FAST_MIN(count, (origin + at->extent[axis] - 1 - start) / step + 1);
    H5FAST_TRY(read_box(at, axis + 1));
  }
  return H5FAST_OK;
}

static h5fast_status read_points(walk *at, const h5fast_part *part) {
  int64_t ones[H5FAST_MAX_NDIM];
  for (int axis = 0; axis < at->dataset->rank; axis++) ones[axis] = 1;
  for (int64_t i = 0; i < part->point_count; i++, at->out += part->type->memory_size) {
    const int64_t *point = part->points + i * at->dataset->rank;
    at->box = (h5fast_part){.type = part->type, .start = point, .count = ones};
    H5FAST_TRY(read_box(at, 0));
  }
  return H5FAST_OK;
}

h5fast_status h5fast_read_despite_short_chunks(h5fast_part_reader read, h5fast_object *dataset,
                                               const h5fast_part *part, void *out,
                                               h5fast_error *error) {
  const h5fast_pipeline *pipeline = &dataset->pipeline;
  h5fast_status status = read(dataset, part, out, error);
  if (status != H5FAST_E_FORMAT || !pipeline->count || dataset->type.has_pointers ||
      !h5fast_pipeline_is_built_in(pipeline)) {
    return status;
  }
  const size_t item_size = H5FAST_MAX(dataset->type.size, part->type->memory_size);
  walk at = {.read = read, .dataset = dataset, .box = *part, .out = out, .error = error};
  at.items = calloc(pipeline->chunk_bytes / dataset->type.size, item_size);
  if (!at.items) return status;
  status = part->points ? read_points(&at, part) : read_box(&at, 0);
  free(at.items);
  return status;
}
