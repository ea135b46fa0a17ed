/* Turns requests into tasks, and runs them.
 *
 * Every request first becomes a job, so that all are checked before a byte is written. Each piece
 * of each job then becomes a task of the kind that its bytes need. Chunks that are not cached wait
 * in a batch, so that the index is asked about many at once. A chunk to decode is one task, shared
 * by all the jobs that touch it. Small unfiltered chunks are joined into runs, and other work is
 * cut into slices of similar cost. Tasks collect in a round, which runs whenever it is full. */
#include <stdlib.h>
#include <string.h>

#include "catalog/dataset.h"
#include "engine/engine.h"
#include "engine/fetch.h"
#include "engine/items.h"
#include "engine/panel.h"
#include "engine/runs.h"
#include "engine/sort.h"
#include "engine/tuning.h"
#include "os/machine.h"

/* Tasks of one dataset that wait for their chunks' addresses. */
typedef struct {
  h5fast_task tasks[LOCATED_AT_ONCE];
  int64_t costs[LOCATED_AT_ONCE]; /* of those that fetch */
  h5fast_chunk chunks[LOCATED_AT_ONCE];
  int64_t origins[4 * LOCATED_AT_ONCE]; /* so fewer fit above rank 4 */
} chunk_batch;

/* On the heap, because workers read it while the caller polls: see h5fast_call. */
typedef struct {
  h5fast_arena arena;
  int64_t first_block[256];
  h5fast_round round;
  h5fast_piece piece; /* the one being planned */
  int capacity;       /* of round.tasks */
  chunk_batch *batch; /* NULL until it is needed */
  int batched;
  h5fast_supplier *supplier; /* if set, every task waits for a round */
  int64_t allocated;
  h5fast_error *error;
} plan;

static h5fast_status run_round(plan *run) {
  return run->supplier ? run->supplier->run_round(run->supplier, &run->round)
                       : h5fast_round_run(&run->round);
}

static h5fast_status add_task(plan *run, const h5fast_task *task, int64_t cost_ns,
                              int64_t scratch_bytes) {
  h5fast_round *round = &run->round;
  if (round->count == run->capacity) {
    int capacity = run->capacity ? ROUND_TASKS : FEW_TASKS;
    h5fast_task *tasks = h5fast_arena_take(&run->arena, capacity, sizeof *tasks);
    if (!tasks) {
      h5fast_cached_release(task->cached);
      return H5FAST_OBJECT_FAIL_MEMORY(run->error, task->piece.job->dataset);
    }
    if (round->count) memcpy(tasks, round->tasks, (size_t)round->count * sizeof *tasks);
    round->tasks = tasks;
    run->capacity = capacity;
  }
  round->tasks[round->count++] = *task;
  round->cost_ns = h5fast_size_add(round->cost_ns, cost_ns);
  round->scratch_bytes = H5FAST_MAX(round->scratch_bytes, scratch_bytes);
  if (round->count < ROUND_TASKS) return H5FAST_OK;
  return run_round(run);
}

static h5fast_status run_here(plan *run, const h5fast_task *task, h5fast_piece *piece) {
  h5fast_status status = h5fast_round_run_here(&run->round, task, piece);
  h5fast_cached_release(task->cached);
  return status;
}

static bool is_only_piece(const plan *run, const h5fast_task *task) {
  const h5fast_job *job = task->piece.job;
  return job->pieces == 1 + task->more_pieces && job->bytes == run->round.total;
}

/* 0 unless panels would help, and max_bytes has room for one. */
static int64_t count_panels(const plan *run, const h5fast_task *task, const h5fast_box *box) {
  const h5fast_job *job = task->piece.job;
  const h5fast_file *file = job->dataset->file;
  bool has_room = job->source->bytes || file->options.max_bytes - run->allocated >= PANEL_BYTES;
  if (task->kind != H5FAST_TASK_FETCH || !has_room) return 0;
  return h5fast_box_count_panels(box, &job->converter, job->source->bytes);
}

/* A task that decodes nothing can be divided among threads. Sets `slices`, and returns its cost. */
static int64_t choose_slices(const plan *run, h5fast_task *task, const h5fast_piece *piece) {
  const h5fast_job *job = task->piece.job;
  const h5fast_source *source = job->source;
  bool must_read = task->kind == H5FAST_TASK_FETCH && !source->bytes;
  int64_t cost = h5fast_fetch_cost(&piece->box, &job->converter,
                                   must_read ? source->costs.read_ns : CACHE_MISS_NS);
  /* Split a job only in proportion to its share of the plan: the other jobs already keep the
   * threads busy. */
  int64_t wanted = 1;
  if (run->round.threads > 1 && cost >= 2 * SHORTEST_SLICE_NS) {
    int64_t bytes = h5fast_box_elements(&piece->box) * job->converter.to_size;
    int64_t share = run->round.total / (run->round.threads * SLICES_PER_THREAD) + 1;
    wanted = H5FAST_MIN(cost / SHORTEST_SLICE_NS, bytes / share + 1);
    if (must_read && piece->box.axes->indices) {
      int64_t each = piece->box.axes->count / run->round.threads / SCATTERED_ROWS_PER_SLICE;
      wanted = H5FAST_MIN(wanted, H5FAST_MAX(each, 1) * run->round.threads);
    }
  }
  wanted = H5FAST_MAX(wanted, cost / LONGEST_SLICE_NS);
  if (task->other_count) return cost;
  int64_t panels = count_panels(run, task, &piece->box);
  task->in_panels = panels > 0;
  task->slices = panels ? panels : h5fast_box_count_slices(&piece->box, wanted);
  return cost;
}

static h5fast_status add_slices(plan *run, h5fast_task *task, int64_t cost) {
  const h5fast_file *file = task->piece.job->dataset->file;
  int64_t scratch = task->in_panels && !task->piece.job->source->bytes ? PANEL_BYTES : 0;
  if (scratch) run->round.spare_bytes = file->options.max_bytes - run->allocated;
  h5fast_status status = H5FAST_OK;
  for (; !status && task->slice < task->slices; task->slice++) {
    if (task->cached) task->cached->references++;
    status = add_task(run, task, cost / task->slices, scratch);
  }
  h5fast_cached_release(task->cached);
  return status;
}

static h5fast_status add_in_slices(plan *run, h5fast_task *task, h5fast_piece *piece) {
  int64_t cost = choose_slices(run, task, piece);
  bool is_small_read = cost < 2 * SHORTEST_SLICE_NS && !run->supplier && is_only_piece(run, task);
  return is_small_read && task->slices == 1 ? run_here(run, task, piece)
                                            : add_slices(run, task, cost);
}

static h5fast_status reserve_scratch(plan *run, const h5fast_object *dataset, int64_t bytes) {
  run->round.spare_bytes = dataset->file->options.max_bytes - run->allocated;
  return h5fast_check_limit(dataset, h5fast_size_add(run->allocated, bytes), run->error);
}

/* Adds a task whose `chunk` is known. `piece` is the task's, or NULL if it must be cut again. */
static h5fast_status add_located(plan *run, h5fast_task *task, h5fast_piece *piece) {
  const h5fast_object *dataset = task->piece.job->dataset;
  if (task->chunk.size == 0 || (dataset->pipeline.count == 0 && !task->keep)) {
    task->kind = task->chunk.size ? H5FAST_TASK_FETCH : H5FAST_TASK_FILL;
    if (!piece) h5fast_job_piece(task->piece.job, task->piece.ordinal, piece = &run->piece);
    return add_in_slices(run, task, piece);
  }
  task->kind = H5FAST_TASK_DECODE;
  if (!dataset->pipeline.count)
    return add_task(run, task, task->chunk.size / COPIED_BYTES_PER_NS, 0);
  int64_t scratch = h5fast_size_add(h5fast_decoder_need(&dataset->pipeline), task->chunk.size);
  H5FAST_TRY(reserve_scratch(run, dataset, scratch));
  int64_t cost = h5fast_size_add(h5fast_pipeline_cost(&dataset->pipeline), DECODE_SETUP_NS);
  return add_task(run, task, cost, scratch);
}

/* Overwrites `run->piece`. */
static h5fast_status locate_batch(plan *run) {
  chunk_batch *batch = run->batch;
  int count = run->batched;
  if (!count) return H5FAST_OK;
  run->batched = 0;
  H5FAST_TRY(h5fast_chunks_locate(batch->tasks->piece.job->dataset, batch->origins, (size_t)count,
                                  batch->chunks, run->error));
  for (int i = 0; i < count; i++) {
    h5fast_task *task = &batch->tasks[i];
    task->chunk = batch->chunks[i];
    H5FAST_TRY(task->kind == H5FAST_TASK_FETCH && task->chunk.size
                   ? add_slices(run, task, batch->costs[i])
                   : add_located(run, task, NULL));
  }
  return H5FAST_OK;
}

static h5fast_status add_to_batch(plan *run, h5fast_task *task, const h5fast_piece *piece) {
  const h5fast_object *dataset = task->piece.job->dataset;
  if (!run->batch && !(run->batch = h5fast_arena_take(&run->arena, 1, sizeof *run->batch))) {
    return H5FAST_OBJECT_FAIL_MEMORY(run->error, dataset);
  }
  size_t row_bytes = (size_t)dataset->rank * sizeof *piece->origin;
  memcpy(run->batch->origins + run->batched * dataset->rank, piece->origin, row_bytes);
  task->kind = dataset->pipeline.count || task->keep ? H5FAST_TASK_DECODE : H5FAST_TASK_FETCH;
  if (task->kind == H5FAST_TASK_FETCH)
    run->batch->costs[run->batched] = choose_slices(run, task, piece);
  run->batch->tasks[run->batched++] = *task;
  bool is_full = run->batched == LOCATED_AT_ONCE ||
                 (size_t)(run->batched + 1) * row_bytes > sizeof run->batch->origins;
  return is_full ? locate_batch(run) : H5FAST_OK;
}

/* Sets the task's `cached` or `keep`. Part of a filtered chunk costs as much as all of it, so the
 * rest is always kept. Other chunks are kept only if the job is small enough to find them again. */
static void consult_cache(h5fast_task *task, const h5fast_piece *piece) {
  const h5fast_job *job = task->piece.job;
  const h5fast_object *dataset = job->dataset;
  const h5fast_converter *converter = &job->converter;
  bool is_filtered = dataset->pipeline.count > 0;
  task->keep = is_filtered && !piece->whole;
  if (!task->keep && job->pieces > job->reach) return;
  task->keep |= is_filtered && converter->conversion.items &&
                converter->to_size < converter->from_size &&
                dataset->type.type_class == H5FAST_CLASS_COMPOUND;
  int64_t effort = (int64_t)dataset->pipeline.chunk_bytes;
  if (!is_filtered && !piece->whole) {
    int64_t bytes = h5fast_box_elements(&piece->box) * converter->from_size;
    int64_t cost = h5fast_fetch_cost(&piece->box, converter, REREAD_NS);
    effort = H5FAST_MAX(bytes, h5fast_size_multiply(cost, COPIED_BYTES_PER_NS) - bytes);
  }
  task->cached = h5fast_shelf_find(dataset->shelf, piece->number, effort, &task->keep);
}

static h5fast_status add_chunk(plan *run, h5fast_task *task, h5fast_piece *piece) {
  h5fast_object *dataset = task->piece.job->dataset;
  if (task->piece.job->reach) consult_cache(task, piece);
  if (task->cached) {
    task->kind = H5FAST_TASK_CACHED;
    return add_in_slices(run, task, piece);
  }
  if (!is_only_piece(run, task)) return add_to_batch(run, task, piece);
  H5FAST_TRY(h5fast_chunks_locate(dataset, piece->origin, 1, &task->chunk, run->error));
  return add_located(run, task, piece);
}

/* Adds pieces that all lie in one chunk. */
static h5fast_status add_pieces(plan *run, const h5fast_piece_id *ids, int64_t count) {
  const h5fast_job *job = ids->job;
  h5fast_task task = {.piece = *ids, .others = ids + 1, .other_count = count - 1, .slices = 1};
  if (run->batched && run->batch->tasks->piece.job->dataset != job->dataset)
    H5FAST_TRY(locate_batch(run));
  h5fast_job_piece(job, ids->ordinal, &run->piece);
  if (job->tile) return add_chunk(run, &task, &run->piece);
  bool is_written = job->dataset->storage != H5FAST_STORAGE_UNWRITTEN;
  task.kind = is_written ? H5FAST_TASK_FETCH : H5FAST_TASK_FILL;
  task.chunk.offset = job->dataset->offset;
  return add_in_slices(run, &task, &run->piece);
}

/* Not inlined, so that other reads do without its stack. */
__attribute__((noinline)) static h5fast_status add_runs(plan *run, const h5fast_job *job,
                                                        int axis) {
  for (int64_t ordinal = 0; ordinal < job->pieces;) {
    h5fast_chunk_run runs[H5FAST_MOST_RUNS];
    int count;
    H5FAST_TRY(h5fast_runs_find(job, axis, ordinal, runs, &count, run->error));
    for (const h5fast_chunk_run *found = runs; found < runs + count; ordinal += found++->count) {
      h5fast_task task = {.more_pieces = (uint16_t)(found->count - 1),
                          .piece = {job, found->ordinal},
                          .slices = 1,
                          .chunk = found->first};
      h5fast_task_piece(&task, &run->piece);
      H5FAST_TRY(add_located(run, &task, &run->piece));
    }
  }
  return H5FAST_OK;
}

/* Runs bypass the cache. That beats them if they must wait for a supplier, or once a job begins
 * where an earlier one did. A beginning is noted under a number that no chunk has. */
static bool prefers_cache(plan *run, const h5fast_job *job) {
  int64_t chunk_bytes = (int64_t)job->dataset->pipeline.chunk_bytes;
  if (job->pieces > job->reach || chunk_bytes < SMALLEST_REREAD_RUN_CHUNK_BYTES) return false;
  bool prefers = run->supplier;
  h5fast_job_piece(job, 0, &run->piece);
  h5fast_shelf_find(job->dataset->shelf, ~run->piece.number, chunk_bytes, &prefers);
  return prefers;
}

static h5fast_status add_job(plan *run, const h5fast_job *job) {
  int axis = h5fast_runs_axis(job);
  if (axis >= 0 && !prefers_cache(run, job)) return add_runs(run, job, axis);
  for (int64_t ordinal = 0; ordinal < job->pieces; ordinal++) {
    H5FAST_TRY(add_pieces(run, &(h5fast_piece_id){job, ordinal}, 1));
  }
  return H5FAST_OK;
}

/* Several jobs on one filtered dataset: each chunk is decoded once, for all that want it. */
static h5fast_status add_jobs_by_chunk(plan *run, const h5fast_job **jobs, size_t job_count) {
  const h5fast_object *dataset = jobs[0]->dataset;
  int64_t count = 0, largest = 0;
  for (size_t i = 0; i < job_count; i++) count = h5fast_size_add(count, jobs[i]->pieces);
  int64_t each = 2 * sizeof(h5fast_piece_id) + sizeof(int64_t) + H5FAST_SORT_BYTES_PER_KEY;
  run->allocated = h5fast_size_add(run->allocated, h5fast_size_multiply(count, each));
  H5FAST_TRY(h5fast_check_limit(dataset, run->allocated, run->error));
  h5fast_piece_id *ids = h5fast_arena_take(&run->arena, count, 2 * sizeof *ids);
  int64_t *numbers = h5fast_arena_take(&run->arena, count, sizeof *numbers);
  if (!ids || !numbers) return H5FAST_OBJECT_FAIL_MEMORY(run->error, dataset);

  for (size_t i = 0, at = 0; i < job_count; i++) {
    for (int64_t ordinal = 0; ordinal < jobs[i]->pieces; ordinal++, at++) {
      h5fast_job_piece(jobs[i], ordinal, &run->piece);
      ids[at] = (h5fast_piece_id){jobs[i], ordinal};
      numbers[at] = run->piece.number;
      largest = H5FAST_MAX(largest, run->piece.number);
    }
  }
  const int64_t *sorted, *order;
  if (!h5fast_sort(&run->arena, numbers, count, largest, &sorted, &order)) {
    return H5FAST_OBJECT_FAIL_MEMORY(run->error, dataset);
  }
  h5fast_piece_id *by_chunk = ids + count;
  for (int64_t start = 0, end = 0; start < count; start = end) {
    for (; end < count && sorted[end] == sorted[start]; end++) by_chunk[end] = ids[order[end]];
    H5FAST_TRY(add_pieces(run, by_chunk + start, end - start));
  }
  return H5FAST_OK;
}

static bool can_share_chunks(const h5fast_job *job) {
  return job->pieces && job->dataset->pipeline.count && job->numbered;
}

/* Files are told apart by their handles, since two handles on one file share a serial. */
static int compare_datasets(const void *left, const void *right) {
  const h5fast_object *a = (*(const h5fast_job *const *)left)->dataset;
  const h5fast_object *b = (*(const h5fast_job *const *)right)->dataset;
  uint64_t of_a = a->file == b->file ? a->address : (uintptr_t)a->file;
  uint64_t of_b = a->file == b->file ? b->address : (uintptr_t)b->file;
  return (of_a > of_b) - (of_a < of_b);
}

static h5fast_status add_jobs(plan *run, const h5fast_job *jobs, size_t count) {
  if (count == 1) return add_job(run, jobs);
  const h5fast_job **filtered = h5fast_arena_take(&run->arena, (int64_t)count, sizeof *filtered);
  if (!filtered) return H5FAST_OBJECT_FAIL_MEMORY(run->error, jobs->dataset);
  size_t filtered_count = 0;
  for (const h5fast_job *job = jobs; job < jobs + count; job++) {
    if (can_share_chunks(job)) {
      filtered[filtered_count++] = job;
    } else {
      H5FAST_TRY(add_job(run, job));
    }
  }
  qsort(filtered, filtered_count, sizeof *filtered, compare_datasets);
  for (size_t start = 0, end = 0; start < filtered_count; start = end) {
    while (end < filtered_count && compare_datasets(filtered + start, filtered + end) == 0) end++;
    H5FAST_TRY(end - start == 1 ? add_job(run, filtered[start])
                                : add_jobs_by_chunk(run, filtered + start, end - start));
  }
  return H5FAST_OK;
}

/* Whether enough of the job is unwritten, and so zeros, to be worth leaving its pages untouched. */
static bool is_sparse(plan *run, const h5fast_job *job) {
  h5fast_object *dataset = job->dataset;
  const h5fast_conversion *conversion = &job->converter.conversion;
  if (conversion->has_scale || conversion->has_bias) return false;
  for (size_t i = 0; dataset->fill && i < dataset->type.size; i++) {
    if (dataset->fill[i]) return false;
  }
  if (!job->tile) return dataset->storage == H5FAST_STORAGE_UNWRITTEN;
  const uint64_t step = 2654435761; /* a prime */
  int unwritten = 0;
  for (int i = 0; i < SAMPLED_CHUNKS; i++) {
    h5fast_chunk chunk;
    h5fast_job_piece(job, (int64_t)(i * step % (uint64_t)job->pieces), &run->piece);
    unwritten += !h5fast_chunks_locate(dataset, run->piece.origin, 1, &chunk, NULL) && !chunk.size;
  }
  return unwritten >= SAMPLED_CHUNKS / 4;
}

static h5fast_status make_job(plan *run, const h5fast_request *request, h5fast_job *job) {
  const h5fast_object *dataset = request->dataset;
  H5FAST_TRY(h5fast_job_begin(job, request, &run->arena, run->error));
  if (dataset->type.widened && !request->conversion.items &&
      !h5fast_converter_widen(&job->converter, &dataset->type, &run->arena)) {
    return H5FAST_OBJECT_FAIL_MEMORY(run->error, dataset);
  }
  if (!job->pieces) return H5FAST_OK;
  H5FAST_TRY(
      h5fast_job_divide(job, dataset->chunk_shape, &run->arena, &run->allocated, run->error));
  job->reach = job->numbered ? h5fast_shelf_reach(dataset->shelf) : 0;
  return H5FAST_OK;
}

static h5fast_status read_all(plan *run, const h5fast_request *requests, size_t count) {
  h5fast_job *jobs = h5fast_arena_take(&run->arena, (int64_t)count, sizeof *jobs);
  if (!jobs) return H5FAST_OBJECT_FAIL_MEMORY(run->error, requests->dataset);
  for (size_t i = 0; i < count; i++) {
    H5FAST_TRY(make_job(run, &requests[i], &jobs[i]));
    run->round.total = h5fast_size_add(run->round.total, jobs[i].bytes);
  }
  if (!run->round.call->total) run->round.call->total = run->round.total;
  bool streaming = run->round.total >= STREAMING_BYTES;
  for (size_t i = 0; streaming && i < count; i++) {
    h5fast_conversion conversion = jobs[i].converter.conversion;
    conversion.streaming = true;
    h5fast_converter_init(&jobs[i].converter, &conversion);
  }

  if (run->supplier) H5FAST_TRY(run->supplier->prepare(jobs, count, run->error));
  for (size_t i = 0; i < count; i++) {
    jobs[i].is_zeroed = requests[i].is_fresh && jobs[i].bytes >= FEWEST_ZEROED_BYTES &&
                        is_sparse(run, &jobs[i]) &&
                        h5fast_give_back_pages(requests[i].destination, (size_t)jobs[i].bytes);
  }
  h5fast_status status = add_jobs(run, jobs, count);
  if (status == H5FAST_OK) status = locate_batch(run);
  if (status == H5FAST_OK) status = run_round(run);
  if (streaming) h5fast_convert_fence();
  return status;
}

h5fast_status h5fast_engine_run(const h5fast_request *requests, size_t count, h5fast_call *call,
                                h5fast_supplier *supplier, h5fast_error *error) {
  plan *run = malloc(sizeof *run);
  if (!run) return H5FAST_OBJECT_FAIL_MEMORY(error, requests->dataset);
  run->arena = H5FAST_ARENA_ON(run->first_block);
  int threads = call->threads > 0 ? call->threads : H5FAST_MAX_THREADS;
  for (size_t i = 0; i < count && call->threads <= 0; i++) {
    threads = H5FAST_MIN(threads, requests[i].dataset->file->options.threads);
  }
  run->round = (h5fast_round){.call = call,
                              .subject = requests->dataset,
                              .error = error,
                              .threads = H5FAST_MIN(threads, H5FAST_MAX_THREADS)};
  run->batch = NULL;
  run->supplier = supplier;
  run->capacity = run->batched = 0;
  run->allocated = call->allocated;
  run->error = error;
  h5fast_status status = read_all(run, requests, count);
  h5fast_round_clear(&run->round);
  h5fast_workspace_release(run->round.workspace);
  h5fast_arena_free(&run->arena);
  free(run);
  return status;
}
