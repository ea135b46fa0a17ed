#include "engine/pool.h"

#include <pthread.h>
#include <signal.h>

#include "base/machine.h"

/* Waking a sleeping thread takes tens of microseconds, and reads tend to come in bursts. */
enum { SPIN_NS = 60000, STACK_BYTES = 512 << 10 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t posted = PTHREAD_COND_INITIALIZER, finished = PTHREAD_COND_INITIALIZER;
static h5fast_crew *queue; /* crews with empty seats, oldest first */
static atomic_int empty_seats;
static int workers, sleepers;
static unsigned generation;

static void start_afresh(void) {
  pthread_mutex_init(&mutex, NULL);
  pthread_cond_init(&posted, NULL);
  pthread_cond_init(&finished, NULL);
  queue = NULL;
  empty_seats = workers = sleepers = 0;
  generation++;
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, start_afresh);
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
    pthread_mutex_lock(&mutex);
    sleepers++;
    while (!queue) pthread_cond_wait(&posted, &mutex);
    sleepers--;
    h5fast_crew *crew = queue;
    int seat = ++crew->seats_taken;
    if (seat == crew->seats) queue = crew->next;
    empty_seats--;
    crew->working++;
    pthread_mutex_unlock(&mutex);

    crew->work(crew->context, seat);

    /* The crew may be gone as soon as this reaches zero. */
    if (--crew->working == 0) {
      pthread_mutex_lock(&mutex);
      pthread_cond_broadcast(&finished);
      pthread_mutex_unlock(&mutex);
    }
    spin(&empty_seats, false);
  }
  return NULL;
}

static void hire(int wanted) {
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes)) return;
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  /* The host's signals are for the host's threads; faults stay with whoever causes them. */
  sigset_t blocked, before;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGBUS);
  sigdelset(&blocked, SIGSEGV);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  pthread_t thread;
  while (workers < wanted && pthread_create(&thread, &attributes, serve, NULL) == 0) {
#ifdef __linux__
    pthread_setname_np(thread, "h5fast");
#endif
    workers++;
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
}

void h5fast_pool_post(h5fast_crew *crew) {
  crew->seats_taken = 0;
  crew->working = 0;
  crew->next = NULL;
  pthread_mutex_lock(&mutex);
  crew->generation = generation;
  if (workers < crew->seats) hire(crew->seats);
  h5fast_crew **end = &queue;
  while (*end) end = &(*end)->next;
  *end = crew;
  int to_wake = H5FAST_MIN(crew->seats, sleepers);
  bool everyone = to_wake == sleepers;
  empty_seats += crew->seats;
  pthread_mutex_unlock(&mutex);
  if (to_wake && everyone) pthread_cond_broadcast(&posted);
  while (!everyone && to_wake--) pthread_cond_signal(&posted);
}

bool h5fast_pool_join(h5fast_crew *crew) {
  if (crew->generation != generation) return false;
  pthread_mutex_lock(&mutex);
  if (crew->seats_taken < crew->seats) {
    h5fast_crew **place = &queue;
    while (*place != crew) place = &(*place)->next;
    *place = crew->next;
    empty_seats -= crew->seats - crew->seats_taken;
  }
  pthread_mutex_unlock(&mutex);

  if (crew->working) spin(&crew->working, true);
  if (!crew->working) return true;
  pthread_mutex_lock(&mutex);
  while (crew->working) pthread_cond_wait(&finished, &mutex);
  pthread_mutex_unlock(&mutex);
  return true;
}
