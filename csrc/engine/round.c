#include "engine/round.h"

#include <stdlib.h>

#include "engine/pool.h"
#include "engine/tuning.h"
#include "os/machine.h"

/* The tasks are divided into one contiguous partition for each thread, which starts on its own and
 * then steals from the others. So storage sees a few sequential streams, and no two threads fault
 * in the same huge page. */
typedef struct {
  char padding[64]; /* keeps the counters out of their neighbours' cache lines */
  atomic_int next;
  atomic_int hinted; /* tasks before this one have been prefetched */
  int end;
  _Atomic int64_t done; /* bytes, by this partition's thread; one total would be contended */
} partition;

/* What the threads of one round share. Like the plan, it is never on the caller's stack. */
typedef struct {
  h5fast_pool_work pool_work;
  h5fast_round *round;
  int threads;
  bool cold;
  _Atomic h5fast_status status; /* the first failure; whoever sets it owns `error` */
  h5fast_error error;
  partition partitions[];
} shared_state;

h5fast_status h5fast_round_run_here(h5fast_round *round, const h5fast_task *task,
                                    h5fast_piece *piece) {
  H5FAST_TRY(h5fast_task_run(task, piece, &round->workspace, &round->call->done, round->error));
  return h5fast_call_poll(round->call, 0, round->subject, round->error);
}

static int64_t bytes_done(const shared_state *shared) {
  int64_t done = 0;
  for (int i = 0; i < shared->threads; i++) done += shared->partitions[i].done;
  return done;
}

static void hint_ahead(const h5fast_round *round, partition *from, int next) {
  h5fast_hints hints = {0};
  int end = H5FAST_MIN(from->end, next + MOST_HINTED_TASKS);
  while (next < end && hints.runs < MOST_HINTED_RUNS) {
    from->hinted = next + 1;
    h5fast_task_hint(&round->tasks[next++], &hints);
  }
  h5fast_hints_flush(&hints);
}

static void work(void *context, int thread) {
  shared_state *shared = context;
  h5fast_round *round = shared->round;
  h5fast_workspace *own = NULL, **workspace = thread ? &own : &round->workspace;
  h5fast_piece piece;
  h5fast_error error;
  int64_t done = 0;
  for (int turn = 0; turn < shared->threads; turn++) {
    partition *from = &shared->partitions[(thread + turn) % shared->threads];
    for (int next; shared->status == H5FAST_OK && (next = from->next++) < from->end;) {
      if (shared->cold && next >= from->hinted) hint_ahead(round, from, next);
      const h5fast_task *task = &round->tasks[next];
      h5fast_task_piece(task, &piece);
      h5fast_status status = h5fast_task_run(task, &piece, workspace, &done, &error);
      atomic_store_explicit(&shared->partitions[thread].done, done, memory_order_relaxed);
      if (status == H5FAST_OK && thread == 0 && h5fast_call_poll_is_due(round->call)) {
        status = h5fast_call_poll(round->call, bytes_done(shared), round->subject, &error);
      }
      h5fast_status none = H5FAST_OK;
      if (status != H5FAST_OK && atomic_compare_exchange_strong(&shared->status, &none, status)) {
        shared->error = error;
      }
    }
  }
  h5fast_convert_fence();
  h5fast_workspace_release(own);
}

/* Prefetching costs as much as a warm read, so one task is sampled to see whether the data is cold.
 * Sampling costs a system call, so short rounds reuse a recent "warm" answer. */
static bool seems_cold(const h5fast_round *round) {
  static _Thread_local int64_t warm_until_ns;
  if (round->cost_ns < 4 * NS_PER_THREAD) return false;
  int64_t now = h5fast_clock_ns();
  if (round->cost_ns < WARM_SAMPLE_LASTS_NS / 4 && now < warm_until_ns) return false;
  bool cold = h5fast_task_is_cold(&round->tasks[round->count / 2]);
  warm_until_ns = cold ? 0 : now + WARM_SAMPLE_LASTS_NS;
  return cold;
}

h5fast_status h5fast_round_run(h5fast_round *round) {
  if (!round->count) return H5FAST_OK;
  int64_t threads = H5FAST_MIN(round->threads, round->count);
  threads = H5FAST_MIN(threads, round->cost_ns / NS_PER_THREAD);
  if (round->scratch_bytes)
    threads = H5FAST_MIN(threads, round->spare_bytes / round->scratch_bytes);
  threads = H5FAST_MAX(threads, 1);

  shared_state *shared = malloc(sizeof *shared + (size_t)threads * sizeof(partition));
  if (!shared) return H5FAST_OBJECT_FAIL_MEMORY(round->error, round->subject);
  shared->pool_work =
      (h5fast_pool_work){.run = work, .context = shared, .workers = (int)threads - 1};
  shared->round = round;
  shared->threads = (int)threads;
  shared->cold = seems_cold(round);
  atomic_init(&shared->status, H5FAST_OK);
  for (int i = 0; i < shared->threads; i++) {
    atomic_init(&shared->partitions[i].next, round->count * i / shared->threads);
    atomic_init(&shared->partitions[i].hinted, 0);
    atomic_init(&shared->partitions[i].done, 0);
    shared->partitions[i].end = round->count * (i + 1) / shared->threads;
  }
  if (threads > 1) h5fast_pool_post(&shared->pool_work);
  work(shared, 0);
  if (threads > 1 && !h5fast_pool_join(&shared->pool_work)) {
    shared->status = H5FAST_OBJECT_FAIL(&shared->error, H5FAST_E_CANCELLED, round->subject,
                                        "this process was forked during the read; read it again");
  }
  h5fast_status status = shared->status;
  if (status != H5FAST_OK && round->error) *round->error = shared->error;
  round->call->done += bytes_done(shared);
  free(shared);
  h5fast_round_clear(round);
  return status;
}

void h5fast_round_clear(h5fast_round *round) {
  for (int i = 0; i < round->count; i++) h5fast_cached_release(round->tasks[i].cached);
  round->count = 0;
  round->cost_ns = round->scratch_bytes = 0;
}
