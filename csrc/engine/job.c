/* Cuts a selection into pieces, one axis at a time.
 *
 * Each axis is first made to run forward through the file: a negative step is reversed, with the
 * destination's stride, and indices are sorted, with `order` to say where each belongs. The axis
 * then falls into parts, one for each tile that it touches. With tiles of 4, the slice 2:9 has the
 * parts [2 3] [4 5 6 7] [8].
 *
 * A piece is one part from every axis, so pieces are never stored: h5fast_job_piece reads a piece's
 * ordinal as a number with a digit for each axis, in base `parts`, and rebuilds its box from that.
 * A list of points (`flat`) is renumbered into a single axis that runs through tile after tile. */
#include "engine/job.h"

#include <inttypes.h>

#include "catalog/dataset.h"
#include "convert/item_map.h"
#include "engine/sort.h"
#include "engine/tuning.h"
#include "engine/workspace.h"

static h5fast_status check_types(h5fast_job *job, const h5fast_request *request,
                                 h5fast_error *error) {
  const h5fast_object *dataset = job->dataset;
  const h5fast_conversion *conversion = &request->conversion;
  const h5fast_type *type = request->form.type ? request->form.type : &dataset->type;
  if (dataset->kind != H5FAST_DATASET || (type->dtype == H5FAST_OTHER && !conversion->items)) {
    return H5FAST_OBJECT_FAIL(error, H5FAST_E_DTYPE, dataset, "it is not a dataset of numbers");
  }
  if (dataset->rank < 0) {
    return H5FAST_OBJECT_FAIL(error, H5FAST_E_SHAPE, dataset, "it has no shape and no data");
  }
  bool fits =
      conversion->items
          ? conversion->items->from_size == (request->form.type ? type->memory_size : type->size)
          : h5fast_dtype_bytes(conversion->from) == h5fast_dtype_bytes(type->dtype);
  if (!fits || !h5fast_converter_init(&job->converter, conversion)) {
    return H5FAST_OBJECT_FAIL(error, H5FAST_E_DTYPE, dataset, "cannot read its %s as %s%s",
                              h5fast_dtype_text(dataset->type.dtype),
                              h5fast_dtype_text(conversion->to),
                              conversion->has_scale || conversion->has_bias ? ", scaled" : "");
  }
  return h5fast_dataset_check_sound(dataset, error);
}

static bool is_within(const h5fast_axis *axis, int64_t length) {
  if (axis->count <= 0) return axis->count == 0;
  if (axis->indices) {
    bool outside = false;
    for (int64_t i = 0; i < axis->count; i++) {
      outside |= (uint64_t)axis->indices[i] >= (uint64_t)length;
    }
    return !outside;
  }
  int64_t last = h5fast_size_add(h5fast_size_multiply(axis->step, axis->count - 1), axis->start);
  return (axis->step || axis->count == 1) && axis->start >= 0 && axis->start < length &&
         last >= 0 && last < length;
}

static h5fast_status make_axes(h5fast_job *job, const h5fast_request *request,
                               h5fast_error *error) {
  const h5fast_object *dataset = job->dataset;
  job->bytes = job->converter.to_size;
  for (int i = 0; i < job->rank; i++) {
    const h5fast_axis *axis = &request->axes[i];
    int64_t length =
        job->flat ? h5fast_size_of_shape(dataset->rank, dataset->shape, 1) : dataset->shape[i];
    bool bad_points = job->flat && axis->count && (!axis->indices || length == INT64_MAX);
    if (bad_points || !is_within(axis, length)) {
      return H5FAST_OBJECT_FAIL(error, H5FAST_E_RANGE, dataset,
                                "the selection reaches outside axis %d, whose length is %" PRId64,
                                i, length);
    }
    h5fast_job_axis *along = &job->axes[i];
    *along = (h5fast_job_axis){.start = axis->indices ? 0 : axis->start,
                               .step = axis->indices || axis->count <= 1 ? 1 : axis->step,
                               .count = axis->count,
                               .stride = axis->stride,
                               .indices = axis->indices,
                               .order = request->places ? request->places[i] : NULL,
                               .parts = 1};
    job->bytes = h5fast_size_multiply(job->bytes, axis->count);
  }
  if (job->bytes == INT64_MAX) return h5fast_check_limit(dataset, job->bytes, error);
  for (h5fast_job_axis *along = job->axes; job->bytes && along < job->axes + job->rank; along++) {
    if (along->step > 0) continue;
    along->start += (along->count - 1) * along->step;
    job->destination += (along->count - 1) * along->stride;
    along->step = -along->step;
    along->stride = -along->stride;
  }
  return H5FAST_OK;
}

static int64_t tiles_along(const h5fast_job *job, int axis) {
  return (job->dataset->shape[axis] - 1) / job->tile[axis] + 1;
}

static int64_t count_tiles(const h5fast_job *job) {
  int64_t tiles = 1;
  for (int axis = 0; axis < job->dataset->rank; axis++) {
    tiles = h5fast_size_multiply(tiles, tiles_along(job, axis));
  }
  return tiles;
}

/* Renumbers flat positions to count through the tiles one after another, which makes them indices
 * into one long tiled axis. */
static h5fast_status renumber_by_tile(h5fast_job *job, h5fast_arena *arena, h5fast_error *error) {
  const h5fast_object *dataset = job->dataset;
  h5fast_job_axis *along = job->axes;
  along->tile = h5fast_size_of_shape(dataset->rank, job->tile, 1);
  if (h5fast_size_multiply(count_tiles(job), along->tile) == INT64_MAX) {
    return h5fast_check_limit(dataset, INT64_MAX, error);
  }
  int64_t *positions = h5fast_arena_take(arena, along->count, sizeof *positions);
  if (!positions) return H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
  int64_t weights[H5FAST_MAX_NDIM];
  int64_t weight = along->tile;
  for (int axis = dataset->rank - 1; axis >= 0; weight *= tiles_along(job, axis--)) {
    weights[axis] = weight;
  }
  for (int64_t i = 0; i < along->count; i++) {
    int64_t rest = along->indices[i], position = 0, pitch = 1;
    for (int axis = dataset->rank - 1; axis >= 0; pitch *= job->tile[axis--]) {
      int64_t at = rest % dataset->shape[axis];
      rest /= dataset->shape[axis];
      position += at / job->tile[axis] * weights[axis] + at % job->tile[axis] * pitch;
    }
    positions[i] = position;
  }
  along->indices = positions;
  return H5FAST_OK;
}

static h5fast_status sort_axis(const h5fast_job *job, h5fast_job_axis *along, h5fast_arena *arena,
                               int64_t *allocated, h5fast_error *error) {
  int64_t largest = along->indices[0];
  bool ascends = true;
  for (int64_t i = 1; i < along->count; i++) {
    ascends &= along->indices[i] >= along->indices[i - 1];
    largest = H5FAST_MAX(largest, along->indices[i]);
  }
  if (ascends) return H5FAST_OK;
  int64_t needed = h5fast_size_add(*allocated, along->count * H5FAST_SORT_BYTES_PER_KEY);
  if (!along->tile && needed > job->dataset->file->options.max_bytes) return H5FAST_OK;
  H5FAST_TRY(h5fast_check_limit(job->dataset, needed, error));
  *allocated = needed;
  if (h5fast_sort_placed(arena, &along->indices, &along->order, along->count, largest)) {
    return H5FAST_OK;
  }
  return H5FAST_OBJECT_FAIL_MEMORY(error, job->dataset);
}

/* Sorted indices let neighbours share a read, and let storage sweep once. Long rows share no reads,
 * and a few of them are prefetched together anyway, so those keep the destination's order. */
static bool is_worth_sorting(const h5fast_job *job, const h5fast_job_axis *along) {
  if (job->source->bytes) return false;
  int64_t row_elements = job->bytes / job->converter.to_size / along->count;
  bool has_long_rows =
      along == job->axes && row_elements >= LONG_ROW_BYTES / job->converter.from_size;
  return has_long_rows ? along->count > MOST_UNSORTED_LONG_ROWS
                       : along->count >= FEWEST_WORTH_SORTING;
}

/* Counts the parts of sorted indices, and notes where each begins if `breaks` is set. */
static int64_t find_breaks(const h5fast_job_axis *along, int64_t *breaks) {
  int64_t parts = 0, tile_end = 0;
  for (int64_t i = 0; i < along->count; i++) {
    if (along->indices[i] < tile_end) continue;
    tile_end = h5fast_size_add(along->indices[i] / along->tile * along->tile, along->tile);
    if (breaks) breaks[parts] = i;
    parts++;
  }
  if (breaks) breaks[parts] = along->count;
  return parts;
}

static bool divide_axis(h5fast_job_axis *along, h5fast_arena *arena) {
  if (!along->indices) {
    int64_t last = along->start + (along->count - 1) * along->step;
    along->parts = along->step >= along->tile ? along->count
                                              : last / along->tile - along->start / along->tile + 1;
    return true;
  }
  along->parts = find_breaks(along, NULL);
  int64_t *breaks = h5fast_arena_take(arena, along->parts + 1, sizeof *breaks);
  if (breaks) find_breaks(along, breaks);
  return (along->breaks = breaks);
}

h5fast_status h5fast_request_check(const h5fast_request *request, int64_t *bytes,
                                   h5fast_error *error) {
  h5fast_job_axis axes[H5FAST_MAX_NDIM];
  h5fast_job job = {.dataset = request->dataset,
                    .destination = request->destination,
                    .flat = request->flat,
                    .rank = h5fast_request_rank(request),
                    .axes = axes};
  H5FAST_TRY(check_types(&job, request, error));
  H5FAST_TRY(make_axes(&job, request, error));
  *bytes = job.bytes;
  return H5FAST_OK;
}

h5fast_status h5fast_job_begin(h5fast_job *job, const h5fast_request *request, h5fast_arena *arena,
                               h5fast_error *error) {
  job->dataset = request->dataset;
  H5FAST_TRY(check_types(job, request, error));
  job->source = request->source ? request->source : job->dataset->file->source;
  job->destination = request->destination;
  job->numbered = job->trims = job->is_zeroed = false;
  job->reach = 0;
  job->flat = request->flat;
  job->tile = NULL;
  job->rank = h5fast_request_rank(request);
  job->axes = h5fast_arena_take(arena, job->rank, sizeof *job->axes);
  if (!job->axes) return H5FAST_OBJECT_FAIL_MEMORY(error, job->dataset);
  H5FAST_TRY(make_axes(job, request, error));
  job->pieces = job->bytes > 0;
  return H5FAST_OK;
}

h5fast_status h5fast_job_divide(h5fast_job *job, const int64_t *tile, h5fast_arena *arena,
                                int64_t *allocated, h5fast_error *error) {
  const h5fast_object *dataset = job->dataset;
  if (job->converter.from_size > H5FAST_BLOCK_BYTES && !job->converter.copies) {
    H5FAST_TRY(
        h5fast_check_limit(dataset, h5fast_size_add(*allocated, job->converter.from_size), error));
  }
  if ((job->tile = tile)) {
    job->numbered = count_tiles(job) < INT64_MAX;
    if (job->flat) H5FAST_TRY(renumber_by_tile(job, arena, error));
  }
  for (int axis = 0; axis < job->rank; axis++) {
    h5fast_job_axis *along = &job->axes[axis];
    if (job->tile && !job->flat) along->tile = job->tile[axis];
    if (along->indices && (along->tile || is_worth_sorting(job, along))) {
      H5FAST_TRY(sort_axis(job, along, arena, allocated, error));
    }
    if (along->tile && !divide_axis(along, arena)) return H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
    job->pieces *= along->parts;
  }
  return H5FAST_OK;
}

static int64_t position_of(const h5fast_job_axis *along, int64_t item) {
  return along->indices ? along->indices[item] : along->start + item * along->step;
}

/* The first item of a part, or the count for the part after the last. */
static int64_t part_start(const h5fast_job_axis *along, int64_t part) {
  if (part == 0) return 0;
  if (part == along->parts) return along->count;
  if (along->indices) return along->breaks[part];
  if (along->step >= along->tile) return part;
  int64_t tile_start = (along->start / along->tile + part) * along->tile;
  return (tile_start - along->start - 1) / along->step + 1;
}

static void place_tile(const h5fast_job *job, int axis, int64_t index, h5fast_piece *piece) {
  piece->origin[axis] = index * job->tile[axis];
  piece->buffer_shape[axis] = job->tile[axis];
  piece->extent[axis] =
      H5FAST_MIN(job->tile[axis], job->dataset->shape[axis] - piece->origin[axis]);
}

/* Sets an axis of the box to some items of the job's axis. The block begins at `origin` on this
 * axis, and has `pitch` elements from one position to the next. */
static void take_items(const h5fast_job_axis *along, int64_t start, int64_t count, int64_t origin,
                       int64_t pitch, h5fast_box *box, h5fast_box_axis *taken) {
  *taken = (h5fast_box_axis){along->count, 0, along->stride, along->indices, along->order, origin};
  h5fast_axis_narrow(taken, start, count, &box->first, &box->to);
  taken->step = count == 1 ? pitch : pitch * along->step;
  if (!taken->indices) box->first += (position_of(along, start) - origin) * pitch;
}

/* The piece takes `span` parts of the innermost axis that has several. */
static void cut_tiled_piece(const h5fast_job *job, int64_t ordinal, int64_t span,
                            h5fast_piece *piece) {
  int64_t pitch = 1, weight = 1;
  piece->number = 0;
  piece->whole = true;
  for (int axis = job->rank - 1; axis >= 0; axis--) {
    const h5fast_job_axis *along = &job->axes[axis];
    int64_t start = 0, count = along->count;
    if (along->parts > 1) {
      int64_t part = ordinal % along->parts;
      ordinal /= along->parts;
      start = part_start(along, part);
      count = part_start(along, part + span) - start;
      span = 1;
    }
    int64_t index = position_of(along, start) / along->tile;
    if (job->flat) {
      piece->number = index;
      piece->whole = false;
      take_items(along, start, count, index * along->tile, 1, &piece->box, piece->box.axes);
      for (int i = job->dataset->rank - 1; i >= 0; index /= tiles_along(job, i--)) {
        place_tile(job, i, index % tiles_along(job, i), piece);
      }
      return;
    }
    place_tile(job, axis, index, piece);
    piece->whole &= count == piece->extent[axis] && (!along->indices || count == 1);
    if (job->numbered) {
      piece->number += index * weight;
      weight *= tiles_along(job, axis);
    }
    if (job->trims) {
      piece->origin[axis] = position_of(along, start);
      piece->extent[axis] = position_of(along, start + count - 1) - piece->origin[axis] + 1;
      piece->buffer_shape[axis] = piece->extent[axis];
    }
    take_items(along, start, count, piece->origin[axis], pitch, &piece->box,
               &piece->box.axes[axis]);
    pitch *= piece->buffer_shape[axis];
  }
}

void h5fast_job_origin(const h5fast_job *job, int64_t ordinal, int64_t *origin) {
  for (int axis = job->rank - 1; axis >= 0; ordinal /= job->axes[axis--].parts) {
    const h5fast_job_axis *along = &job->axes[axis];
    int64_t position = position_of(along, part_start(along, ordinal % along->parts));
    origin[axis] = position - position % along->tile;
  }
}

void h5fast_job_piece(const h5fast_job *job, int64_t ordinal, h5fast_piece *piece) {
  h5fast_job_run_piece(job, ordinal, 1, piece);
}

void h5fast_job_run_piece(const h5fast_job *job, int64_t ordinal, int64_t count,
                          h5fast_piece *piece) {
  h5fast_box *box = &piece->box;
  box->rank = job->rank;
  box->first = 0;
  box->to = job->destination;
  if (job->tile) {
    cut_tiled_piece(job, ordinal, count, piece);
  } else {
    /* Unwritten data may have any size, and all its elements are the one fill value. */
    int64_t pitch = job->dataset->storage != H5FAST_STORAGE_UNWRITTEN;
    for (int axis = job->rank - 1; axis >= 0; axis--) {
      take_items(&job->axes[axis], 0, job->axes[axis].count, 0, pitch, box, &box->axes[axis]);
      if (axis) pitch *= job->dataset->shape[axis];
    }
  }
  h5fast_box_simplify(box, job->converter.to_size);
}
