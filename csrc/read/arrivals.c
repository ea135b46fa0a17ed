/* Each task says what it will read, by a dry run. Those ranges become one batch of requests. As the
 * requests arrive, in order, the tasks that they complete are run, while the transport fetches the
 * rest. The tasks' own reads are then served from the batch: raw bytes that were fetched straight
 * into the destination are found to be there already. */
#include "read/arrivals.h"

#include <stdlib.h>

#include "engine/engine.h"
#include "format/format.h"
#include "remote/misses.h"

enum {
  /* A round that wants no more goes through the block cache, whose read-ahead serves a loop over
   * rows or chunks. There is little in it to overlap. */
  MOST_CACHED_BYTES = 2 << 20,
  MOST_PREFETCHED_CHUNKS = 1 << 20,
  MOST_INDEX_LEVELS = 16
};

/* On the heap: see h5fast_call. */
typedef struct {
  h5fast_supplier supplier;
  const h5fast_batch *batch; /* of the round that is running, or NULL */
  h5fast_request
      requests[]; /* each remote one reads through a copy of its source that knows that */
} arrivals;

/* A read that is out of range is left to fail when it is made. */
static void want(void *wanted, const h5fast_source *source, h5fast_read read) {
  if (!h5fast_source_is_remote(source) || read.offset < 0 || read.size > source->size - read.offset)
    return;
  int64_t offset = h5fast_source_base(source) + read.offset;
  h5fast_wanted_add(wanted, (h5fast_wanted){source->remote, offset, read.size, read.to});
}

/* ---- Indexes ---- */

typedef struct {
  const h5fast_job **jobs; /* of one file */
  size_t job, first;       /* the job of the last step, and the number of its first */
  h5fast_piece piece;
} index_steps;

static size_t chunks_to_locate(const h5fast_job *job) {
  return job->tile ? (size_t)H5FAST_MIN(job->pieces, MOST_PREFETCHED_CHUNKS) : 0;
}

static const h5fast_object *get_chunk(void *context, size_t number, const int64_t **origin) {
  index_steps *steps = context;
  if (number < steps->first) steps->job = steps->first = 0;
  for (size_t count; number - steps->first >= (count = chunks_to_locate(steps->jobs[steps->job]));
       steps->job++) {
    steps->first += count;
  }
  const h5fast_job *job = steps->jobs[steps->job];
  h5fast_job_piece(job, (int64_t)(number - steps->first), &steps->piece);
  *origin = steps->piece.origin;
  return job->dataset;
}

static int compare_files(const void *left, const void *right) {
  const h5fast_job *const *a = left, *const *b = right;
  uintptr_t of_a = (uintptr_t)(*a)->dataset->file, of_b = (uintptr_t)(*b)->dataset->file;
  return (of_a > of_b) - (of_a < of_b);
}

static h5fast_status prefetch_level(const h5fast_job **by_file, size_t count, h5fast_hints *hints,
                                    h5fast_error *error) {
  for (size_t end = 0; end < count;) {
    const h5fast_file *file = by_file[end]->dataset->file;
    index_steps steps = {.jobs = by_file + end};
    h5fast_chunk_list chunks = {.get = get_chunk, .context = &steps};
    while (end < count && by_file[end]->dataset->file == file)
      chunks.count += chunks_to_locate(by_file[end++]);
    chunks.count = H5FAST_MIN(chunks.count, MOST_PREFETCHED_CHUNKS);
    if (chunks.count) H5FAST_TRY(h5fast_format_prefetch_chunks(file, chunks, hints, error));
  }
  return H5FAST_OK;
}

/* Fetches what the jobs will look at in their chunk indexes. A round trip brings one level of every
 * index in every file. */
static h5fast_status prefetch_indexes(const h5fast_job *jobs, size_t count, h5fast_error *error) {
  if (count == 1 && chunks_to_locate(jobs) <= 1) return H5FAST_OK;
  const h5fast_job **by_file = malloc(count * sizeof *by_file);
  if (!by_file) return H5FAST_OBJECT_FAIL_MEMORY(error, jobs->dataset);
  for (size_t i = 0; i < count; i++) by_file[i] = &jobs[i];
  qsort(by_file, count, sizeof *by_file, compare_files);
  h5fast_wanted_list wanted = {0};
  h5fast_hints hints = {.list = want, .context = &wanted};
  h5fast_status status = H5FAST_OK;
  int64_t budget = H5FAST_PREFETCH_BYTES;
  for (int level = 0; level < MOST_INDEX_LEVELS && budget > 0 && !status; level++) {
    status = prefetch_level(by_file, count, &hints, error);
    if (status || !wanted.count) break;
    for (size_t i = 0; i < wanted.count; i++) budget -= wanted.ranges[i].size;
    h5fast_pins pins = {0};
    status = h5fast_fetch_into_cache(&wanted, &pins, error);
    if (!status) status = prefetch_level(by_file, count, NULL, error);
    h5fast_blocks_unpin(&pins);
  }
  free(wanted.ranges);
  free(by_file);
  return status;
}

/* ---- Data ---- */

typedef struct {
  h5fast_task task;
  h5fast_wanted first, last; /* of its ranges, by offset; `remote` is NULL if it has none */
  size_t needs;              /* it can run when this many requests have arrived */
  size_t keeps;              /* the first request that this task, or any after it, reads from */
} waiting_task;

/* Returns the bytes that the task wants. */
static int64_t gather_ranges(const h5fast_task *task, h5fast_wanted_list *wanted,
                             waiting_task *waiting) {
  size_t first = wanted->count;
  h5fast_task_hint(task, &(h5fast_hints){.list = want, .context = wanted});
  *waiting = (waiting_task){.task = *task};
  int64_t bytes = 0;
  for (size_t i = first; i < wanted->count; i++) {
    const h5fast_wanted *range = &wanted->ranges[i];
    if (i == first || range->offset < waiting->first.offset) waiting->first = *range;
    if (range->offset + range->size > waiting->last.offset + waiting->last.size) {
      waiting->last = *range;
    }
    bytes += range->size;
  }
  return bytes;
}

static int compare_needs(const void *left, const void *right) {
  size_t a = ((const waiting_task *)left)->needs, b = ((const waiting_task *)right)->needs;
  return (a > b) - (a < b);
}

static void order_by_arrival(h5fast_round *round, const h5fast_batch *batch, waiting_task *tasks) {
  for (waiting_task *each = tasks; each < tasks + round->count; each++) {
    const h5fast_wanted *first = &each->first, *last = &each->last;
    each->keeps = batch->count;
    if (!first->remote) continue;
    each->keeps = h5fast_batch_find(batch, first->remote, first->offset);
    each->needs = h5fast_batch_find(batch, last->remote, last->offset + last->size - 1) + 1;
  }
  qsort(tasks, (size_t)round->count, sizeof *tasks, compare_needs);
  for (int i = round->count; i-- > 0;) {
    round->tasks[i] = tasks[i].task;
    if (i) tasks[i - 1].keeps = H5FAST_MIN(tasks[i - 1].keeps, tasks[i].keeps);
  }
}

/* Runs the round's first `count` tasks, and takes them out of it. */
static h5fast_status run_first(h5fast_round *round, int count) {
  int left = round->count - count;
  int64_t cost_left = round->cost_ns / round->count * left, scratch_bytes = round->scratch_bytes;
  round->count = count;
  round->cost_ns -= cost_left;
  h5fast_status status = h5fast_round_run(round);
  h5fast_round_clear(round);
  round->tasks += count;
  round->count = left;
  round->cost_ns = cost_left;
  round->scratch_bytes = scratch_bytes;
  return status;
}

/* Bytes on their way count as progress, or a bar would stand still and then leap. */
static int64_t bytes_on_their_way(const h5fast_batch *batch) {
  int64_t bytes = 0;
  for (size_t i = batch->arrived; i < batch->started; i++) bytes += batch->requests[i].received;
  return bytes;
}

static h5fast_status run_as_they_arrive(h5fast_round *round, h5fast_batch *batch,
                                        const waiting_task *tasks) {
  while (round->count) {
    if (batch->arrived < batch->count) H5FAST_TRY(h5fast_batch_advance(batch, round->error));
    int ready = 0;
    while (ready < round->count && tasks[ready].needs <= batch->arrived) ready++;
    if (ready) H5FAST_TRY(run_first(round, ready));
    tasks += ready;
    if (!round->count) break;
    h5fast_batch_free_before(batch, H5FAST_MIN(tasks->keeps, batch->arrived));
    H5FAST_TRY(
        h5fast_call_poll(round->call, bytes_on_their_way(batch), round->subject, round->error));
  }
  return H5FAST_OK;
}

static h5fast_status run_in_batch(arrivals *self, h5fast_round *round, h5fast_wanted_list *wanted,
                                  waiting_task *tasks) {
  int64_t max_bytes = round->subject->file->options.max_bytes;
  h5fast_batch *batch = h5fast_batch_create(wanted, (max_bytes - round->call->allocated) / 2);
  if (!batch) return H5FAST_OBJECT_FAIL_MEMORY(round->error, round->subject);
  order_by_arrival(round, batch, tasks);
  h5fast_task *all = round->tasks;
  self->batch = batch;
  h5fast_status status = run_as_they_arrive(round, batch, tasks);
  self->batch = NULL;
  h5fast_round_clear(round);
  round->tasks = all;
  return h5fast_batch_finish(batch, status, round->error);
}

static bool are_all_cached(const h5fast_wanted_list *wanted) {
  for (size_t i = 0; i < wanted->count; i++) {
    const h5fast_wanted *range = &wanted->ranges[i];
    if (!h5fast_blocks_copy(range->remote, range->offset, range->size, NULL)) return false;
  }
  return true;
}

static h5fast_status run_from_cache(h5fast_round *round, h5fast_wanted_list *wanted) {
  h5fast_pins pins = {0};
  h5fast_status status = h5fast_fetch_into_cache(wanted, &pins, round->error);
  if (status == H5FAST_OK) status = h5fast_round_run(round);
  h5fast_blocks_unpin(&pins);
  return status;
}

static h5fast_status run_round(h5fast_supplier *self, h5fast_round *round) {
  if (!round->count) return H5FAST_OK;
  waiting_task *tasks = malloc((size_t)round->count * sizeof *tasks);
  if (!tasks) return H5FAST_OBJECT_FAIL_MEMORY(round->error, round->subject);
  h5fast_wanted_list wanted = {0};
  int64_t bytes = 0;
  for (int i = 0; i < round->count; i++)
    bytes += gather_ranges(&round->tasks[i], &wanted, &tasks[i]);
  /* The cache rounds each range up to whole blocks. */
  bool is_small =
      bytes <= MOST_CACHED_BYTES && wanted.count <= MOST_CACHED_BYTES / H5FAST_CACHE_BLOCK_BYTES;
  bool is_streamed = wanted.count && wanted.ranges->remote->root->is_streamed;
  h5fast_status status = (is_small && !is_streamed) || are_all_cached(&wanted)
                             ? run_from_cache(round, &wanted)
                             : run_in_batch((arrivals *)self, round, &wanted, tasks);
  free(wanted.ranges);
  free(tasks);
  return status;
}

h5fast_status h5fast_read_as_it_arrives(const h5fast_request *requests, size_t count,
                                        h5fast_call *call, h5fast_error *error) {
  arrivals *self = malloc(sizeof *self + count * sizeof *requests);
  if (!self) return H5FAST_OBJECT_FAIL_MEMORY(error, requests->dataset);
  *self = (arrivals){.supplier = {prefetch_indexes, run_round}};
  h5fast_arena copies = {0};
  h5fast_status status = H5FAST_OK;
  for (size_t i = 0; i < count && !status; i++) {
    h5fast_request *request = &self->requests[i];
    const h5fast_file *file = (*request = requests[i]).dataset->file;
    h5fast_source *copy;
    if (i && file == request[-1].dataset->file) {
      request->source = request[-1].source;
    } else if ((request->source = copy = h5fast_arena_take(&copies, 1, sizeof *copy))) {
      *copy = h5fast_source_copy(file->source);
      copy->arrived = &self->batch;
    } else {
      status = H5FAST_OBJECT_FAIL_MEMORY(error, request->dataset);
    }
  }
  if (!status) status = h5fast_engine_run(self->requests, count, call, &self->supplier, error);
  h5fast_arena_free(&copies);
  free(self);
  return status;
}
