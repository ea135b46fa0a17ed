#include "engine/task.h"

#include <stdlib.h>

#include "catalog/dataset.h"
#include "engine/fetch.h"
#include "engine/panel.h"
#include "engine/scatter.h"
#include "engine/tuning.h"

/* Converts one chunk's bytes into the destination, for each of the task's pieces. */
static h5fast_status distribute(const h5fast_task *task, h5fast_piece *piece, const uint8_t *bytes,
                                bool in_planes, int64_t *done, h5fast_error *error) {
  const h5fast_job *job = task->piece.job;
  const h5fast_box *box = &piece->box;
  size_t plane_size = in_planes ? job->dataset->pipeline.chunk_bytes / job->converter.from_size : 0;
  for (int64_t other = 0;; other++) {
    if (task->kind == H5FAST_TASK_FILL) {
      piece->box.first = 0;
      for (int axis = 0; axis < box->rank; axis++) piece->box.axes[axis].step = 0;
    }
    h5fast_block block = {&job->converter, bytes, plane_size};
    /* A chunk that was decoded in place is there already, and so may zeros be. */
    bool is_there = task->kind == H5FAST_TASK_FILL ? job->is_zeroed : bytes == (uint8_t *)box->to;
    if (!is_there && !h5fast_scatter(&block, box->axes, box->rank, box->first, box->to)) {
      return h5fast_fail_overflow(job->dataset, &job->converter, error);
    }
    *done += h5fast_box_elements(box) * job->converter.to_size;
    if (other == task->other_count) return H5FAST_OK;
    job = task->others[other].job;
    h5fast_job_piece(job, task->others[other].ordinal, piece);
  }
}

static h5fast_status fill(const h5fast_task *task, h5fast_piece *piece, int64_t *done,
                          h5fast_error *error) {
  const h5fast_object *dataset = task->piece.job->dataset;
  if (dataset->fill) return distribute(task, piece, dataset->fill, false, done, error);
  uint8_t *zeros = calloc(1, dataset->type.size);
  if (!zeros) return H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
  h5fast_status status = distribute(task, piece, zeros, false, done, error);
  free(zeros);
  return status;
}

/* Whether a block of `size` bytes goes whole and unchanged to one stretch of the destination. */
static bool fills_destination(const h5fast_task *task, const h5fast_box *box, size_t size) {
  const h5fast_job *job = task->piece.job;
  return job->converter.copies && task->other_count == 0 && box->rank == 1 &&
         h5fast_axis_is_run(box->axes, job->converter.to_size) &&
         (size_t)box->axes->count * job->converter.to_size == size;
}

static h5fast_status decode(const h5fast_task *task, const h5fast_piece *piece, uint8_t *out,
                            h5fast_workspace **workspace, h5fast_decoded *decoded,
                            h5fast_error *error) {
  const h5fast_object *dataset = task->piece.job->dataset;
  const h5fast_source *source = task->piece.job->source;
  size_t stored_bytes = (size_t)task->chunk.size;
  h5fast_decoder *decoder = h5fast_workspace_decoder(workspace);
  uint8_t *buffer = dataset->pipeline.count ? NULL : out;
  if (!buffer && !source->bytes) buffer = h5fast_workspace_buffer(workspace, stored_bytes);
  if (!decoder || (!buffer && !source->bytes)) return H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
  bool in_place = !out && fills_destination(task, &piece->box, dataset->pipeline.chunk_bytes);
  const h5fast_converter *converter = &task->piece.job->converter;
  /* A chunk that is reread whole would be unshuffled each time. */
  bool caches_items = task->keep && converter->copies &&
                      (piece->whole || converter->from_size > LONGEST_PLANAR_ITEM);
  size_t plane_count = in_place || caches_items || dataset->type.size == 1 ? 0 : dataset->type.size;
  return h5fast_chunk_decode(dataset, source, piece->origin, &task->chunk, decoder, buffer,
                             in_place ? (uint8_t *)piece->box.to : out, plane_count, decoded,
                             error);
}

static h5fast_status run_chunk(const h5fast_task *task, h5fast_piece *piece,
                               h5fast_workspace **workspace, int64_t *done, h5fast_error *error) {
  const h5fast_job *job = task->piece.job;
  h5fast_cached *kept =
      task->keep ? h5fast_cached_create(job->dataset->shelf, piece->number) : NULL;
  uint8_t *out = kept ? kept->bytes : NULL;
  h5fast_decoded decoded;
  h5fast_status status = decode(task, piece, out, workspace, &decoded, error);
  if (status == H5FAST_OK && kept) {
    kept->in_planes = decoded.in_planes;
    h5fast_cached_offer(kept);
  }
  if (status == H5FAST_OK) {
    status = distribute(task, piece, decoded.bytes, decoded.in_planes, done, error);
  }
  h5fast_cached_release(kept);
  return status;
}

static h5fast_stored block_of(const h5fast_task *task) {
  return (h5fast_stored){task->piece.job->dataset, task->piece.job->source, task->chunk.offset};
}

static void narrow_to_slice(const h5fast_task *task, h5fast_box *box) {
  const h5fast_job *job = task->piece.job;
  if (task->in_panels) {
    h5fast_box_panel(box, &job->converter, job->source->bytes, task->slice);
  } else {
    h5fast_box_slice(box, task->slice, task->slices);
  }
}

h5fast_status h5fast_task_run(const h5fast_task *task, h5fast_piece *piece,
                              h5fast_workspace **workspace, int64_t *done, h5fast_error *error) {
  const h5fast_job *job = task->piece.job;
  narrow_to_slice(task, &piece->box);
  switch (task->kind) {
    case H5FAST_TASK_FETCH:
      *done += h5fast_box_elements(&piece->box) * job->converter.to_size;
      if (task->in_panels) {
        return h5fast_fetch_panel(block_of(task), &piece->box, &job->converter, workspace, error);
      }
      return h5fast_fetch(block_of(task), &piece->box, &job->converter, workspace, error);
    case H5FAST_TASK_FILL:
      return fill(task, piece, done, error);
    case H5FAST_TASK_CACHED:
      return distribute(task, piece, task->cached->bytes, task->cached->in_planes, done, error);
    default:
      return run_chunk(task, piece, workspace, done, error);
  }
}

static void cut_slice(const h5fast_task *task, h5fast_piece *piece) {
  h5fast_task_piece(task, piece);
  narrow_to_slice(task, &piece->box);
}

bool h5fast_task_is_cold(const h5fast_task *task) {
  const h5fast_job *job = task->piece.job;
  int64_t first = 0;
  if (task->kind == H5FAST_TASK_FETCH) {
    h5fast_piece piece;
    cut_slice(task, &piece);
    first = piece.box.first;
    for (int i = 0; i < piece.box.rank; i++) first += h5fast_item_source(&piece.box.axes[i], 0);
  } else if (task->kind != H5FAST_TASK_DECODE) {
    return false;
  }
  return h5fast_source_is_cold(job->source, task->chunk.offset + first * job->converter.from_size);
}

void h5fast_task_hint(const h5fast_task *task, h5fast_hints *hints) {
  const h5fast_job *job = task->piece.job;
  if (task->kind == H5FAST_TASK_DECODE) {
    h5fast_hints_add(hints, job->source, task->chunk.offset, task->chunk.size);
  } else if (task->kind == H5FAST_TASK_FETCH) {
    h5fast_piece piece;
    cut_slice(task, &piece);
    h5fast_fetch_hint(block_of(task), &piece.box, &job->converter, hints);
  }
}
