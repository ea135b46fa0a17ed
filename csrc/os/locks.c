#include "os/locks.h"

#include <stdatomic.h>

#include "os/machine.h"
#include "os/system.h"

/* Handing the long lock over at once would cost every small read a context switch. */
enum { TURN_NS = 500000 };

#define FREE {H5FAST_MUTEX_INITIALIZER}

/* Each has a cache line to itself, so that taking one does not slow the others. */
static struct {
  _Alignas(128) h5fast_mutex mutex;
} short_locks[] = {FREE, FREE, FREE, FREE, FREE, FREE, FREE};
_Static_assert(sizeof short_locks / sizeof *short_locks == H5FAST_SHORT_LOCKS, "one for each");

static h5fast_mutex long_lock = H5FAST_MUTEX_INITIALIZER;
static _Thread_local int depth;
static atomic_int waiting;
static atomic_uint turns;
static unsigned forks;

void h5fast_acquire(h5fast_short_lock lock) {
  h5fast_mutex_lock(&short_locks[lock].mutex);
}

void h5fast_release(h5fast_short_lock lock) {
  h5fast_mutex_unlock(&short_locks[lock].mutex);
}

void h5fast_wait(h5fast_condition *condition, h5fast_short_lock lock) {
  h5fast_condition_wait(condition, &short_locks[lock].mutex);
}

bool h5fast_long_lock_try(void) {
  return !depth && h5fast_mutex_try_lock(&long_lock) && ++depth;
}

void h5fast_long_lock_acquire(void) {
  if (depth++ || h5fast_mutex_try_lock(&long_lock)) return;
  waiting++;
  h5fast_mutex_lock(&long_lock);
  waiting--;
  turns++;
}

void h5fast_long_lock_release(void) {
  if (!--depth) h5fast_mutex_unlock(&long_lock);
}

int h5fast_long_lock_depth(void) {
  return depth;
}

bool h5fast_long_lock_is_overdue(void) {
  static unsigned timed_turn;
  static int64_t deadline_ns;
  if (!waiting) return false;
  int64_t now = h5fast_clock_ns();
  if (timed_turn != turns || !deadline_ns) deadline_ns = now + TURN_NS;
  timed_turn = turns;
  return now > deadline_ns;
}

/* A mutex goes to whoever asks next, which would be this thread again, so it waits for a turn. */
void h5fast_long_lock_hand_over(void) {
  unsigned seen = turns;
  h5fast_long_lock_release();
  while (waiting && turns == seen) h5fast_yield();
  h5fast_long_lock_acquire();
}

unsigned h5fast_fork_count(void) {
  return forks;
}

static void before_fork(void) {
  h5fast_long_lock_acquire();
  for (int lock = 0; lock < H5FAST_SHORT_LOCKS; lock++) h5fast_acquire(lock);
}

static void after_fork(void) {
  for (int lock = 0; lock < H5FAST_SHORT_LOCKS; lock++) h5fast_release(lock);
  h5fast_long_lock_release();
}

static void after_fork_in_child(void) {
  waiting = 0;
  forks++;
#ifdef H5FAST_LINUX_CALLS
  after_fork();
#else
  /* On macOS a mutex counts its waiters, so a released one would go on expecting the parent's. */
  for (int lock = 0; lock < H5FAST_SHORT_LOCKS; lock++) {
    pthread_mutex_init(&short_locks[lock].mutex, NULL);
  }
  pthread_mutex_init(&long_lock, NULL);
  if (--depth) h5fast_mutex_lock(&long_lock);
#endif
}

/* Doing this on first use would race with a fork on another thread. */
__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(before_fork, after_fork, after_fork_in_child);
}
