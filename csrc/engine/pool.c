#include "engine/pool.h"

#include "os/locks.h"
#include "os/machine.h"

/* Waking a sleeping thread takes tens of microseconds, and reads tend to come in bursts. */
enum { SPIN_NS = 60000, STACK_BYTES = 512 << 10 };

static h5fast_condition posted = H5FAST_CONDITION_INITIALIZER,
                        finished = H5FAST_CONDITION_INITIALIZER;
static h5fast_pool_work *queue; /* work that wants more workers, oldest first */
static atomic_int workers_wanted;
static int workers, sleepers;
static unsigned generation;

/* Under the lock. A forked child has none of its parent's workers. */
static void notice_fork(void) {
  if (generation == h5fast_fork_count()) return;
  generation = h5fast_fork_count();
  h5fast_condition_reset(&posted);
  h5fast_condition_reset(&finished);
  queue = NULL;
  workers_wanted = workers = sleepers = 0;
}

/* Spins for a moment, until the counter is zero, or until it is not. */
static void spin(const atomic_int *counter, bool until_zero) {
  int64_t deadline = h5fast_clock_ns() + SPIN_NS;
  for (unsigned turn = 1; (*counter == 0) != until_zero; turn++) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
    if (turn % 16 == 0 && h5fast_clock_ns() > deadline) return;
  }
}

static void *serve(void *unused) {
  (void)unused;
  for (;;) {
    h5fast_acquire(H5FAST_LOCK_POOL);
    sleepers++;
    while (!queue) h5fast_wait(&posted, H5FAST_LOCK_POOL);
    sleepers--;
    h5fast_pool_work *work = queue;
    int thread = ++work->started;
    if (thread == work->workers) queue = work->next;
    workers_wanted--;
    work->running++;
    h5fast_release(H5FAST_LOCK_POOL);

    work->run(work->context, thread);

    /* The poster may free the work as soon as this count reaches zero. */
    if (--work->running == 0) {
      h5fast_acquire(H5FAST_LOCK_POOL);
      h5fast_condition_broadcast(&finished);
      h5fast_release(H5FAST_LOCK_POOL);
    }
    spin(&workers_wanted, false);
  }
  return NULL;
}

void h5fast_pool_post(h5fast_pool_work *work) {
  work->started = 0;
  work->running = 0;
  work->next = NULL;
  h5fast_acquire(H5FAST_LOCK_POOL);
  notice_fork();
  work->generation = generation;
  if (workers < work->workers)
    workers += h5fast_start_threads(serve, NULL, work->workers - workers, STACK_BYTES);
  h5fast_pool_work **end = &queue;
  while (*end) end = &(*end)->next;
  *end = work;
  int to_wake = H5FAST_MIN(work->workers, sleepers);
  bool everyone = to_wake == sleepers;
  workers_wanted += work->workers;
  h5fast_release(H5FAST_LOCK_POOL);
  if (to_wake && everyone) h5fast_condition_broadcast(&posted);
  while (!everyone && to_wake--) h5fast_condition_signal(&posted);
}

bool h5fast_pool_join(h5fast_pool_work *work) {
  if (work->generation != h5fast_fork_count()) return false;
  h5fast_acquire(H5FAST_LOCK_POOL);
  if (work->started < work->workers) {
    h5fast_pool_work **place = &queue;
    while (*place != work) place = &(*place)->next;
    *place = work->next;
    workers_wanted -= work->workers - work->started;
  }
  h5fast_release(H5FAST_LOCK_POOL);

  if (work->running) spin(&work->running, true);
  if (!work->running) return true;
  h5fast_acquire(H5FAST_LOCK_POOL);
  while (work->running) h5fast_wait(&finished, H5FAST_LOCK_POOL);
  h5fast_release(H5FAST_LOCK_POOL);
  return true;
}
