#include "os/ring.h"

#include "os/system.h"

#if defined(H5FAST_LINUX_CALLS) && (defined(__x86_64__) || defined(__aarch64__))

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "os/ring_abi.h"

enum {
  SUBMISSIONS = H5FAST_MOST_READS + 2,
  COMPLETIONS = 2 * SUBMISSIONS,
  FILE_CHANGE = SUBMISSIONS, /* a tag that is no read's */
  FEWEST_READS = 6,
  READS_BEFORE_SETUP = 256,
  /* After a try that gave nothing: the file is cold, or its file system cannot tell. */
  TRIES_TO_SKIP = 32
};

/* Each thread has its own. It has no descriptor, so the application can neither see nor close it.
 */
typedef struct {
  char *memory; /* a page of submissions, then a page of counters and completions */
  int index;
  ring_parameters layout;
  bool retired;
  int reads_seen, tries_to_skip;
} ring;

static _Thread_local ring own;
static pthread_key_t at_thread_exit;
static bool is_allowed;

static size_t memory_bytes(void) {
  return 2 * (size_t)getpagesize();
}

/* The kernel keeps its own hold on the pages, until the thread has gone. */
static void retire(void *unused) {
  (void)unused;
  if (own.memory) munmap(own.memory, memory_bytes());
  own = (ring){.retired = true};
}

/* A child has a copy of the memory, but not the ring. */
static void reset_in_child(void) {
  retire(NULL);
  own.retired = false;
}

static void prepare_process(void) {
  const char *setting = getenv("H5FAST_IO_URING");
  is_allowed = !(setting && strcmp(setting, "0") == 0) &&
               pthread_key_create(&at_thread_exit, retire) == 0 &&
               pthread_atfork(NULL, NULL, reset_in_child) == 0;
}

static long change_registration(const ring *queue, unsigned change, const int *files, int count) {
  return syscall(RING_CALL_REGISTER, queue->index, change | RING_REGISTER_USE_REGISTERED_RING,
                 files, count);
}

static bool create(ring *queue) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, prepare_process);
  /* A seccomp filter may answer a call that it does not know by killing the process. */
  if (!is_allowed || prctl(PR_GET_SECCOMP) != 0 || pthread_setspecific(at_thread_exit, queue)) {
    return false;
  }
  char *memory =
      mmap(NULL, memory_bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return false;
  queue->memory = memory;
  queue->layout = (ring_parameters){.flags = RING_SETUP_SUBMIT_ALL | RING_SETUP_SINGLE_ISSUER |
                                             RING_SETUP_DEFER_TASKRUN | RING_SETUP_NO_MMAP |
                                             RING_SETUP_REGISTERED_FD_ONLY | RING_SETUP_NO_SQARRAY,
                                    .submissions.memory = (uintptr_t)memory,
                                    .completions.memory = (uintptr_t)(memory + getpagesize())};
  queue->index = (int)syscall(RING_CALL_SETUP, SUBMISSIONS, &queue->layout);
  return queue->index >= 0 && queue->layout.submission_count == SUBMISSIONS &&
         queue->layout.completion_count == COMPLETIONS &&
         change_registration(queue, RING_REGISTER_FILES, &(int){-1}, 1) == 0;
}

static void *field(const ring *queue, uint32_t offset) {
  return (char *)(uintptr_t)queue->layout.completions.memory + offset;
}

static long enter(const ring *queue, unsigned to_submit, unsigned to_complete) {
  return syscall(RING_CALL_ENTER, queue->index, to_submit, to_complete,
                 RING_ENTER_GETEVENTS | RING_ENTER_REGISTERED_RING, NULL, (size_t)0);
}

static ring_submission change_of_file(const int *descriptor) {
  return (ring_submission){.operation = RING_OP_FILES_UPDATE,
                           .address = (uintptr_t)descriptor,
                           .length = 1,
                           .tag = FILE_CHANGE};
}

/* The ring holds the file for just these reads, which then need not count references to it. They
 * fail rather than wait for storage, so the kernel starts no threads for them. */
static long submit(const ring *queue, int descriptor, int64_t base, const h5fast_read *reads,
                   int count) {
  static const int no_file = -1;
  ring_submission *entries = (ring_submission *)(void *)queue->memory;
  atomic_uint *tail = field(queue, queue->layout.submissions.tail);
  unsigned next = atomic_load_explicit(tail, memory_order_relaxed);
  entries[next++ % SUBMISSIONS] = change_of_file(&descriptor);
  for (int i = 0; i < count; i++) {
    entries[next++ % SUBMISSIONS] = (ring_submission){.operation = RING_OP_READ,
                                                      .flags = RING_FIXED_FILE,
                                                      .offset = (uint64_t)(base + reads[i].offset),
                                                      .address = (uintptr_t)reads[i].to,
                                                      .length = (uint32_t)reads[i].size,
                                                      .read_flags = RING_READ_NOWAIT,
                                                      .tag = (uint64_t)i};
  }
  entries[next++ % SUBMISSIONS] = change_of_file(&no_file);
  atomic_store_explicit(tail, next, memory_order_release);
  return enter(queue, (unsigned)count + 2, (unsigned)count + 2);
}

/* Waits for all that was submitted. False unless the ring is empty again, with no file. */
static bool collect(const ring *queue, long submitted, const h5fast_read *reads, uint64_t *done) {
  const ring_completion *entries = field(queue, queue->layout.completions.entries);
  atomic_uint *head = field(queue, queue->layout.completions.head);
  const atomic_uint *tail = field(queue, queue->layout.completions.tail);
  unsigned next = atomic_load_explicit(head, memory_order_relaxed);
  while (atomic_load_explicit(tail, memory_order_acquire) - next < submitted) {
    if (enter(queue, 0, (unsigned)submitted) < 0 && errno != EINTR) return false;
  }
  int changes_of_file = 0;
  for (long i = 0; i < submitted; i++) {
    const ring_completion *entry = &entries[next++ % COMPLETIONS];
    if (entry->tag == FILE_CHANGE) {
      changes_of_file += entry->result == 1;
    } else if (entry->result == reads[entry->tag].size) {
      *done |= UINT64_C(1) << entry->tag;
    }
  }
  atomic_store_explicit(head, next, memory_order_release);
  return changes_of_file == 2;
}

static bool is_ready(ring *queue, int count) {
  if (queue->tries_to_skip) return --queue->tries_to_skip == 0;
  if (queue->memory) return true;
  if (queue->retired || (queue->reads_seen += count) < READS_BEFORE_SETUP) return false;
  if (!create(queue)) retire(NULL);
  return !queue->retired;
}

uint64_t h5fast_ring_read(int descriptor, int64_t base, const h5fast_read *reads, int count) {
  ring *queue = &own;
  if (count < FEWEST_READS || !is_ready(queue, count)) return 0;
  uint64_t done = 0;
  if (!collect(queue, submit(queue, descriptor, base, reads, count), reads, &done)) {
    change_registration(queue, RING_UNREGISTER_FILES, NULL, 0);
    retire(NULL);
    return 0;
  }
  if (!done) queue->tries_to_skip = TRIES_TO_SKIP;
  return done;
}

#else

uint64_t h5fast_ring_read(int descriptor, int64_t base, const h5fast_read *reads, int count) {
  (void)descriptor, (void)base, (void)reads, (void)count;
  return 0;
}

#endif
