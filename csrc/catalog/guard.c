/* What must hold before libhdf5 may read a dataset. */
#include <inttypes.h>
#include <stdlib.h>

#include "catalog/dataset.h"
#include "catalog/external.h"
#include "libhdf5/lock.h"

enum { MOST_REMEMBERED_CHUNKS = 1 << 24, MOST_TOLD_VALUES = 256 };

/* The bit of each filter that libhdf5 cannot undo. */
static uint32_t missing_filters(const h5fast_pipeline *pipeline) {
  uint32_t missing = 0;
  for (int i = 0; i < pipeline->count; i++) {
    if (!h5fast_hdf5_provide_filter(pipeline->filters[i].id)) missing |= 1u << i;
  }
  return missing;
}

static bool we_can_decode(const h5fast_object *dataset) {
  const h5fast_pipeline *pipeline = &dataset->pipeline;
  /* libhdf5 tells us only so many of a filter's values, and n-bit has five for each member. */
  for (int i = 0; !dataset->format && i < pipeline->count; i++) {
    const h5fast_filter *filter = &pipeline->filters[i];
    if (filter->id == H5FAST_FILTER_NBIT && filter->value_count == MOST_TOLD_VALUES) return false;
  }
  return pipeline->chunk_bytes > 0 && h5fast_pipeline_is_built_in(pipeline);
}

/* libhdf5's own szip, n-bit and scale-offset believe what a chunk says, and read past its end. */
static bool has_credulous_filter(const h5fast_pipeline *pipeline) {
  bool found = false;
  for (int i = 0; i < pipeline->count; i++) {
    const uint32_t id = pipeline->filters[i].id;
    found |= id >= H5FAST_FILTER_SZIP && id <= H5FAST_FILTER_SCALE_OFFSET;
  }
  return found;
}

/* libhdf5 inflates a chunk to its end before it looks at the size. */
static bool may_inflate_past_limit(const h5fast_object *dataset, int64_t stored_bytes) {
  enum { DEFLATE_BEST_RATIO = 1032 };
  int64_t bytes = stored_bytes;
  for (int i = 0; i < dataset->pipeline.count; i++) {
    if (dataset->pipeline.filters[i].id != H5FAST_FILTER_DEFLATE) continue;
    bytes = h5fast_size_multiply(bytes, DEFLATE_BEST_RATIO);
  }
  return bytes > stored_bytes && bytes > dataset->file->options.max_bytes && we_can_decode(dataset);
}

static h5fast_status check_contents(h5fast_object *dataset, const int64_t *origin,
                                    h5fast_chunk *chunk, uint32_t missing, uint8_t *stored,
                                    h5fast_decoder *decoder, h5fast_error *error) {
  H5FAST_TRY(h5fast_chunk_fetch(dataset, origin, chunk, stored, error));
  if (missing & ~chunk->skip_mask) {
    uint32_t id = dataset->pipeline.filters[__builtin_ctz(missing & ~chunk->skip_mask)].id;
    return h5fast_hdf5_fail_filter(dataset, id, error);
  }
  if (missing) return H5FAST_OK;
  h5fast_decoded decoded;
  return h5fast_chunk_decode_from(dataset, origin, chunk, decoder, stored, NULL, dataset->type.size,
                                  &decoded, error);
}

static h5fast_status check_chunk(h5fast_object *dataset, const int64_t *origin, uint32_t missing,
                                 bool decode, h5fast_error *error) {
  h5fast_chunk chunk = {0};
  H5FAST_TRY(h5fast_chunk_size(dataset, origin, &chunk, error));
  if (chunk.size == 0 || dataset->pipeline.count == 0) return H5FAST_OK;
  if (chunk.size > dataset->file->source->size) {
    return h5fast_chunk_fail(dataset, origin, H5FAST_E_FORMAT, "it lies beyond the end of the file",
                             error);
  }
  int64_t needed = h5fast_size_add((int64_t)dataset->pipeline.chunk_bytes, chunk.size);
  if (needed > dataset->file->options.max_bytes) {
    return H5FAST_OBJECT_FAIL(error, H5FAST_E_LIMIT, dataset,
                              "decoding one chunk needs %" PRId64 " bytes and max_bytes is %" PRId64
                              "; raise it if you trust the file",
                              needed, dataset->file->options.max_bytes);
  }
  if (!missing && !decode && !may_inflate_past_limit(dataset, chunk.size)) return H5FAST_OK;
  uint8_t *stored = malloc((size_t)chunk.size);
  h5fast_decoder *decoder = h5fast_decoder_create();
  h5fast_status status =
      stored && decoder ? check_contents(dataset, origin, &chunk, missing, stored, decoder, error)
                        : H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
  if (decoder) h5fast_decoder_destroy(decoder);
  free(stored);
  return status;
}

/* Looks at each written chunk of the box, where there is cause: an index that we can keep libhdf5
 * from meeting damage in, a filter that is missing (a chunk may have skipped it), a chunk too large
 * for max_bytes, or a libhdf5 or a filter that does not check sizes. */
static h5fast_status check_chunks(h5fast_object *dataset, const int64_t *start,
                                  const int64_t *count, h5fast_error *error) {
  uint32_t missing = missing_filters(&dataset->pipeline);
  bool decode = we_can_decode(dataset) &&
                (!h5fast_hdf5_checks_chunk_sizes() || has_credulous_filter(&dataset->pipeline));
  bool large = (int64_t)dataset->pipeline.chunk_bytes > dataset->file->options.max_bytes / 2 ||
               may_inflate_past_limit(dataset, dataset->file->source->size);
  if (!dataset->format && (!dataset->pipeline.count || (!missing && !decode && !large)))
    return H5FAST_OK;

  int rank = dataset->rank;
  const int64_t *tile = dataset->chunk_shape;
  int64_t origin[H5FAST_MAX_NDIM], grid[H5FAST_MAX_NDIM];
  for (int axis = 0; axis < rank; axis++) {
    if (count[axis] == 0) return H5FAST_OK;
    origin[axis] = start[axis] / tile[axis] * tile[axis];
    grid[axis] = (dataset->shape[axis] - 1) / tile[axis] + 1;
  }
  int64_t chunks = h5fast_size_of_shape(rank, grid, 1);
  uint8_t **checked = &dataset->checked_chunks;
  if (!*checked && chunks <= MOST_REMEMBERED_CHUNKS &&
      !(*checked = calloc((size_t)chunks / 8 + 1, 1))) {
    return H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
  }
  for (int axis = 0; axis >= 0;) {
    int64_t number = 0;
    for (axis = 0; *checked && axis < rank; axis++) {
      number = number * grid[axis] + origin[axis] / tile[axis];
    }
    if (!*checked || !((*checked)[number / 8] >> number % 8 & 1)) {
      H5FAST_TRY(check_chunk(dataset, origin, missing, decode, error));
      if (*checked) (*checked)[number / 8] |= (uint8_t)(1 << number % 8);
    }
    for (axis = rank - 1; axis >= 0; axis--) {
      origin[axis] = h5fast_size_add(origin[axis], tile[axis]);
      if (origin[axis] < start[axis] + count[axis]) break;
      origin[axis] = start[axis] / tile[axis] * tile[axis];
    }
  }
  return H5FAST_OK;
}

h5fast_status h5fast_dataset_guard(h5fast_object *dataset, const int64_t *start,
                                   const int64_t *count, h5fast_error *error) {
  H5FAST_TRY(h5fast_dataset_check_sound(dataset, error));
  if (!h5fast_file_is_trusted(dataset->file)) {
    return H5FAST_OBJECT_FAIL(
        error, H5FAST_E_UNSUPPORTED, dataset,
        "only libhdf5 can read it, because %s, and trusted=False forbids that; "
        "leave that option out if you trust the file",
        dataset->slow_reason);
  }
  H5FAST_HOLD_LOCK();
  H5FAST_TRY(h5fast_hdf5_ensure_open(dataset, error)); /* so closing the file waits for the lock */
  if (dataset->raw_file_count) H5FAST_TRY(h5fast_raw_files_guard(dataset, start, count, error));
  return dataset->chunk_shape ? check_chunks(dataset, start, count, error) : H5FAST_OK;
}

h5fast_status h5fast_dataset_begin_transfer(h5fast_object *dataset, const h5fast_part *part,
                                            void *out, h5fast_transfer *transfer,
                                            h5fast_error *error) {
  int64_t extent[H5FAST_MAX_NDIM];
  for (int axis = 0; axis < dataset->rank; axis++) {
    extent[axis] = (part->count[axis] - 1) * (part->step ? part->step[axis] : 1) + 1;
  }
  H5FAST_TRY(h5fast_dataset_guard(dataset, part->start, extent, error));
  return h5fast_transfer_begin(dataset, part, out, transfer, error);
}

static h5fast_status read_once(h5fast_object *dataset, const h5fast_part *part, void *out,
                               h5fast_error *error) {
  h5fast_transfer transfer;
  H5FAST_TRY(h5fast_dataset_begin_transfer(dataset, part, out, &transfer, error));
  return h5fast_transfer_end(&transfer, h5fast_transfer_run(&transfer, out), error);
}

h5fast_status h5fast_dataset_read_part(h5fast_object *dataset, const h5fast_part *part, void *out,
                                       h5fast_error *error) {
  return h5fast_dataset_read_fetched(read_once, dataset, part, out, error);
}

void h5fast_dataset_end_reads(h5fast_object *dataset) {
  if (dataset->pipeline.count && dataset->hdf5) h5fast_hdf5_close_object(dataset);
}
