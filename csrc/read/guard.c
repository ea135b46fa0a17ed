#include "read/guard.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "catalog/dataset.h"
#include "libhdf5/libhdf5.h"
#include "read/raw_files.h"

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

/* ---- One chunk's stored bytes ---- */

typedef struct {
  h5fast_object *dataset;
  const h5fast_part *part;
  int64_t origin[H5FAST_MAX_NDIM];
  h5fast_chunk chunk;
  uint32_t missing; /* filters */
  bool must_decode; /* every chunk, since libhdf5 would not notice damage */
  bool must_fetch;  /* every chunk, so that a remote file's come in one batch */
  uint8_t *items;   /* NULL, or where to keep a decoded chunk */
  h5fast_attempts attempts;
} inspection;

/* Has `work` done under libhdf5's lock if only libhdf5 can find the chunks. */
static h5fast_status inspect(inspection *at, h5fast_status (*work)(inspection *, h5fast_error *),
                             h5fast_error *error) {
  for (int axis = 0; axis < at->dataset->rank; axis++)
    at->origin[axis] =
        at->part->start[axis] - at->part->start[axis] % at->dataset->chunk_shape[axis];
  if (at->dataset->format) return work(at, error);
  at->attempts = (h5fast_attempts){.file = at->dataset->file, .error = error};
  while (h5fast_attempt(&at->attempts)) at->attempts.status = work(at, error);
  return at->attempts.status;
}

static h5fast_status size_chunk(inspection *at, h5fast_error *error) {
  h5fast_object *dataset = at->dataset;
  if (dataset->format) return h5fast_chunks_locate(dataset, at->origin, 1, &at->chunk, error);
  H5FAST_TRY(h5fast_hdf5_size_chunk(dataset, at->origin, &at->chunk.size, error));
  if (at->chunk.size <= dataset->file->source->size) return H5FAST_OK;
  return h5fast_chunk_fail(dataset, at->origin, H5FAST_E_FORMAT,
                           "it lies beyond the end of the file", error);
}

static h5fast_status fetch_and_decode(inspection *at, uint8_t *stored, h5fast_decoder *decoder,
                                      h5fast_error *error) {
  h5fast_object *dataset = at->dataset;
  h5fast_chunk *chunk = &at->chunk;
  H5FAST_TRY(dataset->format ? h5fast_source_read(dataset->file->source, chunk->offset,
                                                  (size_t)chunk->size, stored, dataset->name, error)
                             : h5fast_hdf5_read_chunk(dataset, at->origin, chunk, stored, error));
  h5fast_chunk_mind_edge(dataset, at->origin, chunk);
  if (at->missing & ~chunk->skip_mask) {
    uint32_t id = dataset->pipeline.filters[__builtin_ctz(at->missing & ~chunk->skip_mask)].id;
    return h5fast_hdf5_fail_filter(dataset, id, error);
  }
  if (!at->must_decode && !may_inflate_past_limit(dataset, chunk->size)) return H5FAST_OK;
  return h5fast_chunk_decode_from(dataset, at->origin, chunk, decoder, stored, at->items,
                                  at->items ? 0 : dataset->type.size, &(h5fast_decoded){0}, error);
}

static h5fast_status check_chunk(inspection *at, h5fast_error *error) {
  const h5fast_object *dataset = at->dataset;
  H5FAST_TRY(size_chunk(at, error));
  int64_t size = at->chunk.size,
          needed = h5fast_size_add((int64_t)dataset->pipeline.chunk_bytes, size);
  if (size == 0) return H5FAST_OK;
  if (needed > dataset->file->options.max_bytes) {
    if (!dataset->pipeline.count) return H5FAST_OK;
    return H5FAST_OBJECT_FAIL(error, H5FAST_E_LIMIT, dataset,
                              "decoding one chunk needs %" PRId64 " bytes and max_bytes is %" PRId64
                              "; raise it if you trust the file",
                              needed, dataset->file->options.max_bytes);
  }
  if (!at->missing && !at->must_decode && !at->must_fetch && !may_inflate_past_limit(dataset, size))
    return H5FAST_OK;
  uint8_t *stored = malloc((size_t)size);
  h5fast_decoder *decoder = h5fast_decoder_create();
  h5fast_status status = stored && decoder ? fetch_and_decode(at, stored, decoder, error)
                                           : H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
  h5fast_decoder_destroy(decoder);
  free(stored);
  return status;
}

/* ---- Before a read ---- */

/* NULL if the chunks are too many to remember, or for want of memory. */
static _Atomic uint8_t *checked_bits(h5fast_object *dataset, const int64_t *grid) {
  int64_t chunks = h5fast_size_of_shape(dataset->rank, grid, 1);
  if (!dataset->checked_chunks && chunks <= MOST_REMEMBERED_CHUNKS) {
    _Atomic uint8_t *none = NULL, *bits = calloc((size_t)chunks / 8 + 1, 1);
    if (!atomic_compare_exchange_strong(&dataset->checked_chunks, &none, bits)) free(bits);
  }
  return dataset->checked_chunks;
}

static h5fast_status check_chunks(inspection *at, h5fast_error *error) {
  h5fast_object *dataset = at->dataset;
  const int64_t *side = dataset->chunk_shape, *start = at->part->start;
  int64_t grid[H5FAST_MAX_NDIM], *origin = at->origin;
  for (int axis = 0; axis < dataset->rank; axis++)
    grid[axis] = (dataset->shape[axis] - 1) / side[axis] + 1;
  _Atomic uint8_t *checked = checked_bits(dataset, grid);
  for (int axis = 0; axis >= 0;) {
    int64_t number = 0;
    for (axis = 0; checked && axis < dataset->rank; axis++)
      number = number * grid[axis] + origin[axis] / side[axis];
    if (!checked || !(checked[number / 8] >> number % 8 & 1)) {
      h5fast_status status = check_chunk(at, error);
      /* After a miss it goes on, so that one attempt notes all that is missing. */
      if (status && !h5fast_has_missed(&at->attempts.misses)) return status;
      if (!status && checked) checked[number / 8] |= (uint8_t)(1 << number % 8);
    }
    for (axis = dataset->rank - 1; axis >= 0; axis--) {
      origin[axis] = h5fast_size_add(origin[axis], side[axis]);
      if (origin[axis] < start[axis] + at->part->count[axis]) break;
      origin[axis] = start[axis] - start[axis] % side[axis];
    }
  }
  return H5FAST_OK;
}

h5fast_status h5fast_guard_part(h5fast_object *dataset, const h5fast_part *part,
                                h5fast_error *error) {
  const h5fast_file *file = dataset->file;
  const h5fast_pipeline *pipeline = &dataset->pipeline;
  if (!h5fast_file_is_trusted(file)) {
    return H5FAST_OBJECT_FAIL(
        error, H5FAST_E_UNSUPPORTED, dataset,
        "%s, and trusted=False forbids reading that; leave that option out if "
        "you trust the file",
        dataset->slow_reason);
  }
  if (dataset->raw_file_count) H5FAST_TRY(h5fast_guard_raw_files(dataset, part, error));
  if (!dataset->chunk_shape) return H5FAST_OK;
  /* Each written chunk is looked at where there is cause: an index that we can keep libhdf5 from
   * meeting damage in, a filter that is missing (a chunk may have skipped it), a chunk too large
   * for max_bytes, or a libhdf5 or a filter that does not check sizes. */
  inspection at = {
      .dataset = dataset,
      .part = part,
      .missing = missing_filters(pipeline),
      .must_decode = pipeline->count && we_can_decode(dataset) &&
                     (!h5fast_hdf5_checks_chunk_sizes() || has_credulous_filter(pipeline)),
      .must_fetch = !dataset->format && h5fast_source_is_remote(file->source)};
  bool is_large =
      pipeline->count && ((int64_t)pipeline->chunk_bytes > file->options.max_bytes / 2 ||
                          may_inflate_past_limit(dataset, file->source->size));
  bool has_cause = dataset->format || at.missing || at.must_decode || at.must_fetch || is_large;
  return has_cause ? inspect(&at, check_chunks, error) : H5FAST_OK;
}

/* ---- After a refusal ---- */

static void copy_part(const inspection *at, uint8_t *out) {
  const h5fast_part *part = at->part;
  const int rank = at->dataset->rank;
  const size_t size = part->type->memory_size;
  int64_t items = part->points ? part->point_count : h5fast_size_of_shape(rank, part->count, 1);
  for (int64_t i = 0; i < items; i++) {
    int64_t item = 0, pitch = 1, rest = i;
    for (int axis = rank - 1; axis >= 0; pitch *= at->dataset->chunk_shape[axis--]) {
      int64_t place = part->points ? part->points[i * rank + axis]
                                   : part->start[axis] + rest % part->count[axis];
      item += (place - at->origin[axis]) * pitch;
      rest /= part->count[axis];
    }
    memcpy(out + (size_t)i * size, at->items + (size_t)item * size, size);
  }
}

h5fast_status h5fast_read_refused_chunk(h5fast_object *dataset, const h5fast_part *part, void *out,
                                        h5fast_error *error) {
  if (!dataset->pipeline.count || dataset->type.has_pointers || !we_can_decode(dataset))
    return H5FAST_E_FORMAT;
  inspection at = {.dataset = dataset, .part = part, .must_decode = true};
  at.items = calloc(dataset->pipeline.chunk_bytes / dataset->type.size,
                    H5FAST_MAX(dataset->type.size, part->type->memory_size));
  if (!at.items) return H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
  h5fast_attempts attempts = {.file = dataset->file, .error = error};
  attempts.status = inspect(&at, check_chunk, error);
  if (!attempts.status && at.chunk.size == 0) attempts.status = H5FAST_E_FORMAT; /* libhdf5's */
  if (!attempts.status) {
    while (h5fast_attempt(&attempts))
      attempts.status = h5fast_hdf5_convert_chunk(dataset, part->type, at.items, error);
  }
  if (!attempts.status) copy_part(&at, out);
  free(at.items);
  return attempts.status;
}
