/* libhdf5 reads a request a tile at a time. That bounds its memory, which grows with the chunks of
 * one transfer, and the time for which it keeps other threads and Ctrl-C waiting.
 *
 * A plain copy goes straight into the destination. Otherwise libhdf5 gives the items in their own
 * type, and our kernels convert them: its conversions are slow, and differ between versions. */
#include "read/tiles.h"

#include <stdlib.h>

#include "engine/job.h"
#include "engine/scatter.h"
#include "engine/workspace.h"
#include "libhdf5/libhdf5.h"
#include "read/guard.h"

enum {
  /* A plain copy's tile takes about a tenth of a second. */
  RAW_COPY_BYTES = 256 << 20,
  CHUNKED_COPY_BYTES = 16 << 20,
  CONVERTED_BYTES = 1 << 20,
  /* A sparse selection leaves most of each tile unused. */
  SPARSE_BYTES = 64 << 10,
  SPARSE_STEP = 16,
  MOST_CHUNKS = 256 /* libhdf5 takes 4 KiB for each */
};

typedef struct {
  h5fast_call *call;
  h5fast_form form;
  h5fast_job job;
  h5fast_piece piece;
  int64_t tile[H5FAST_MAX_NDIM], allocated;
  bool by_chunk; /* each tile is one chunk */
  h5fast_arena arena;
  h5fast_workspace *workspace;
  h5fast_error *error;
} reading;

static int64_t choose_tile_bytes(const h5fast_job *job) {
  bool is_plain_copy = job->converter.copies && !job->flat && !job->dataset->type.has_pointers;
  int64_t stride = job->converter.to_size, most = job->dataset->file->options.max_bytes / 8;
  for (int axis = job->rank - 1; axis >= 0; stride *= job->axes[axis--].count) {
    const h5fast_job_axis *along = &job->axes[axis];
    is_plain_copy &=
        !along->indices && along->step == 1 && (along->count == 1 || along->stride == stride);
  }
  if (is_plain_copy)
    return job->dataset->chunk_shape ? H5FAST_MIN(CHUNKED_COPY_BYTES, most) : RAW_COPY_BYTES;
  bool is_sparse = job->rank && (job->axes->indices || job->axes->step > SPARSE_STEP);
  return H5FAST_MIN(is_sparse ? SPARSE_BYTES : CONVERTED_BYTES, most);
}

/* A tile is whole chunks, or whole items. It grows from the innermost axis, but never over filtered
 * chunks that the selection skips. */
static void choose_tile(reading *self) {
  const h5fast_job *job = &self->job;
  const h5fast_object *dataset = job->dataset;
  const int64_t *chunk = dataset->chunk_shape, size = job->converter.from_size;
  int64_t units =
      choose_tile_bytes(job) / (chunk ? h5fast_size_of_shape(dataset->rank, chunk, size) : size);
  units = H5FAST_MAX(self->by_chunk ? 1 : chunk ? H5FAST_MIN(units, MOST_CHUNKS) : units, 1);
  for (int axis = dataset->rank - 1; axis >= 0; axis--) {
    const h5fast_job_axis *along = job->flat ? NULL : &job->axes[axis];
    const bool is_listed = !along || along->indices;
    const int64_t side = chunk ? chunk[axis] : 1, first = is_listed ? 0 : along->start;
    const int64_t last =
        is_listed ? dataset->shape[axis] - 1 : first + (along->count - 1) * along->step;
    const int64_t spanned = last / side - first / side + 1;
    if (dataset->pipeline.count && (is_listed || along->step > side)) {
      self->tile[axis] = side;
    } else {
      self->tile[axis] = spanned <= units ? dataset->shape[axis] : units * side;
      units = H5FAST_MAX(units / spanned, 1);
    }
  }
}

static h5fast_status transfer(reading *self, const h5fast_part *part, void *out) {
  h5fast_object *dataset = self->job.dataset;
  H5FAST_TRY(h5fast_guard_part(dataset, part, self->error));
  h5fast_status status = h5fast_hdf5_read(dataset, part, out, self->call, self->error);
  return status == H5FAST_E_FORMAT && self->by_chunk
             ? h5fast_read_refused_chunk(dataset, part, out, self->error)
             : status;
}

static uint8_t *take_buffer(reading *self, int64_t bytes, h5fast_status *status) {
  const h5fast_object *dataset = self->job.dataset;
  *status = h5fast_check_limit(dataset, h5fast_size_add(self->allocated, bytes), self->error);
  uint8_t *buffer = *status ? NULL : h5fast_workspace_buffer(&self->workspace, (size_t)bytes);
  if (!*status && !buffer) *status = H5FAST_OBJECT_FAIL_MEMORY(self->error, dataset);
  return buffer;
}

/* Reads the box around the piece's items. */
static h5fast_status read_box(reading *self, const h5fast_part *part, int64_t items) {
  const h5fast_converter *converter = &self->job.converter;
  const h5fast_box *box = &self->piece.box;
  if (converter->copies && box->rank == 1 && box->axes->count == items &&
      h5fast_axis_is_run(box->axes, converter->to_size)) {
    return transfer(self, part, box->to);
  }
  h5fast_status status;
  uint8_t *buffer = take_buffer(self, h5fast_size_multiply(items, converter->from_size), &status);
  if (!buffer) return status;
  H5FAST_TRY(transfer(self, part, buffer));
  const h5fast_block block = {converter, buffer, 0};
  if (h5fast_scatter(&block, box->axes, box->rank, box->first, box->to)) return H5FAST_OK;
  return h5fast_fail_overflow(self->job.dataset, converter, self->error);
}

/* Reads the piece's items by their coordinates. */
static h5fast_status read_points(reading *self, h5fast_part *part, int64_t items) {
  const h5fast_converter *converter = &self->job.converter;
  const h5fast_piece *piece = &self->piece;
  const h5fast_box *box = &piece->box;
  const int rank = self->job.dataset->rank;
  const int64_t each = (int64_t)(sizeof(char *) + rank * sizeof(int64_t)) + converter->from_size;
  h5fast_status status;
  char **places = (char **)take_buffer(self, h5fast_size_multiply(items, each), &status);
  if (!places) return status;
  int64_t *points = (int64_t *)(places + items);
  uint8_t *values = (uint8_t *)(points + items * rank);
  for (int64_t i = 0; i < items; i++) {
    int64_t element = box->first, rest = i;
    places[i] = box->to;
    for (const h5fast_box_axis *axis = box->axes + box->rank; axis-- > box->axes;
         rest /= axis->count) {
      element += h5fast_item_source(axis, rest % axis->count);
      places[i] += h5fast_item_target(axis, rest % axis->count);
    }
    for (int axis = rank - 1; axis >= 0; element /= piece->buffer_shape[axis--])
      points[i * rank + axis] = piece->origin[axis] + element % piece->buffer_shape[axis];
  }
  part->points = points;
  part->point_count = items;
  H5FAST_TRY(transfer(self, part, values));
  for (int64_t i = 0; i < items; i++) {
    if (!h5fast_convert(converter, values + i * converter->from_size, 0, places[i], 0, 1))
      return h5fast_fail_overflow(self->job.dataset, converter, self->error);
  }
  return H5FAST_OK;
}

static h5fast_status read_tiles(reading *self, const h5fast_request *request) {
  h5fast_job *job = &self->job;
  const h5fast_piece *piece = &self->piece;
  const h5fast_object *dataset = request->dataset;
  self->allocated = self->call->allocated;
  H5FAST_TRY(h5fast_job_begin(job, request, &self->arena, self->error));
  if (!job->pieces) return H5FAST_OK;
  choose_tile(self);
  job->trims = !job->flat;
  H5FAST_TRY(h5fast_job_divide(job, self->tile, &self->arena, &self->allocated, self->error));
  for (int64_t ordinal = 0; ordinal < job->pieces; ordinal++) {
    h5fast_job_piece(job, ordinal, &self->piece);
    h5fast_part part = {.type = self->form.type,
                        .start = piece->origin,
                        .count = piece->extent,
                        .arena = self->form.arena};
    int64_t wanted = h5fast_box_elements(&piece->box);
    int64_t spanned = h5fast_size_of_shape(dataset->rank, piece->extent, 1);
    /* A value that an item points to costs too much to read in vain. */
    bool by_points = dataset->rank && (job->flat || (part.type->has_pointers && wanted < spanned));
    H5FAST_TRY(by_points ? read_points(self, &part, wanted) : read_box(self, &part, spanned));
    self->call->done += wanted * job->converter.to_size;
    H5FAST_TRY(h5fast_call_poll(self->call, 0, dataset, self->error));
  }
  return H5FAST_OK;
}

h5fast_status h5fast_read_by_libhdf5(const h5fast_request *request, h5fast_call *call,
                                     h5fast_error *error) {
  h5fast_object *dataset = request->dataset;
  h5fast_request in_form = *request;
  if (!in_form.form.type) in_form.form.type = &dataset->type;
  reading *self = malloc(sizeof *self);
  if (!self) return H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
  *self = (reading){.call = call, .form = in_form.form, .error = error};
  h5fast_status status = read_tiles(self, &in_form);
  /* libhdf5 does not say which chunk of a tile it refuses. Reading them one by one does. */
  if ((self->by_chunk = status == H5FAST_E_FORMAT && dataset->chunk_shape))
    status = read_tiles(self, &in_form);
  h5fast_workspace_release(self->workspace);
  h5fast_arena_free(&self->arena);
  free(self);
  return status;
}
