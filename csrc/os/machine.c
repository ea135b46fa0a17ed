#include "os/machine.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "os/system.h"

static int64_t cgroup_cpus = INT64_MAX;
static int64_t memory_bytes = INT64_MAX;
static pthread_once_t limits_once = PTHREAD_ONCE_INIT;

static void limit_memory(int64_t bytes) {
  if (bytes) memory_bytes = H5FAST_MIN(memory_bytes, bytes);
}

#ifdef H5FAST_LINUX_CALLS
/* The limits are read once, under `limits_once`, so large buffers can be static and spare the
 * caller's stack. */
static bool read_text(const char *folder, const char *name, char *text, size_t capacity) {
  static char path[PATH_MAX + 64];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  ssize_t length = read(descriptor, text, capacity - 1);
  close(descriptor);
  if (length > 0) text[length] = '\0';
  return length > 0;
}

/* Absent files, "max" and -1 all mean no limit, and give 0. */
static int64_t read_limit(const char *folder, const char *name, int field) {
  char text[64];
  int64_t values[2] = {0, 0};
  if (read_text(folder, name, text, sizeof text)) {
    sscanf(text, "%" SCNd64 " %" SCNd64, &values[0], &values[1]);
  }
  return H5FAST_MAX(values[field], 0);
}

static void limit_cpus(int64_t quota, int64_t period) {
  if (quota && period) cgroup_cpus = H5FAST_MIN(cgroup_cpus, (quota - 1) / period + 1);
}

/* A group's ancestors limit it too, and in a container only the root may be visible. */
static void apply_group(const char *controllers, const char *group) {
  static char folder[PATH_MAX];
  int root = snprintf(folder, sizeof folder, "/sys/fs/cgroup/%s", controllers);
  if (root >= (int)sizeof folder) return;
  snprintf(folder + root, sizeof folder - (size_t)root, "%s", group);
  for (;;) {
    if (!*controllers) {
      limit_cpus(read_limit(folder, "cpu.max", 0), read_limit(folder, "cpu.max", 1));
      limit_memory(read_limit(folder, "memory.max", 0));
    } else if (strstr(controllers, "memory")) {
      limit_memory(read_limit(folder, "memory.limit_in_bytes", 0));
    } else if (strstr(controllers, "cpu")) {
      limit_cpus(read_limit(folder, "cpu.cfs_quota_us", 0),
                 read_limit(folder, "cpu.cfs_period_us", 0));
    }
    char *slash = strrchr(folder + root, '/');
    if (!slash) return;
    *slash = '\0';
  }
}

static void apply_groups(void) {
  static char text[4096];
  char *rest;
  if (!read_text("/proc/self", "cgroup", text, sizeof text)) return;
  for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
    char *controllers = strchr(line, ':');
    char *group = controllers ? strchr(++controllers, ':') : NULL;
    if (!group) continue;
    *group++ = '\0';
    apply_group(controllers, group);
  }
}
#endif

static void read_limits(void) {
  limit_memory(h5fast_size_multiply(H5FAST_MAX(sysconf(_SC_PHYS_PAGES), 0), getpagesize()));
#ifdef H5FAST_LINUX_CALLS
  apply_groups();
#endif
}

static int64_t usable_cpus(void) {
#ifdef H5FAST_LINUX_CALLS
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) == 0) return CPU_COUNT(&set);
#endif
  return H5FAST_MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

int h5fast_default_threads(void) {
  const char *setting = getenv("H5FAST_NUM_THREADS");
  int64_t threads = setting ? strtol(setting, NULL, 10) : 0;
  if (threads < 1) {
    pthread_once(&limits_once, read_limits);
    threads = usable_cpus();
    threads = H5FAST_MIN(threads, cgroup_cpus);
  }
  return (int)H5FAST_MIN(threads, H5FAST_MAX_THREADS);
}

int64_t h5fast_default_max_bytes(void) {
  pthread_once(&limits_once, read_limits);
  return memory_bytes;
}

void h5fast_volunteer_for_oom_kill(void) {
#ifdef H5FAST_LINUX_CALLS
  FILE *score = fopen("/proc/self/oom_score_adj", "we");
  if (!score) return;
  fputs("1000", score);
  fclose(score);
#endif
}

int64_t h5fast_date_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t h5fast_clock_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void h5fast_ask_for_huge_pages(void *start, size_t bytes) {
#ifdef H5FAST_LINUX_CALLS
  size_t slack = (uintptr_t)start % (size_t)getpagesize();
  madvise((char *)start - slack, bytes + slack, MADV_HUGEPAGE);
#else
  (void)start, (void)bytes;
#endif
}

bool h5fast_give_back_pages(char *start, size_t bytes) {
#ifdef H5FAST_LINUX_CALLS /* elsewhere the pages may keep their contents */
  size_t page = (size_t)getpagesize(), head = H5FAST_MIN(-(uintptr_t)start % page, bytes);
  size_t tail = (bytes - head) % page;
  memset(start, 0, head);
  memset(start + bytes - tail, 0, tail);
  return madvise(start + head, bytes - head - tail, MADV_DONTNEED) == 0;
#else
  (void)start, (void)bytes;
  return false;
#endif
}

void *h5fast_allocate_aligned(size_t bytes, size_t alignment) {
  void *block;
  alignment = h5fast_alignment_for(bytes, alignment);
  if (posix_memalign(&block, H5FAST_MAX(alignment, sizeof(void *)), H5FAST_MAX(bytes, 1))) {
    return NULL;
  }
  if (bytes >= 2 * H5FAST_HUGE_PAGE_BYTES) h5fast_ask_for_huge_pages(block, bytes);
  return block;
}
