/* What this process may use of the machine. */
#ifndef H5FAST_MACHINE_H
#define H5FAST_MACHINE_H

#include "base/base.h"

#define H5FAST_MAX_THREADS 256
#define H5FAST_HUGE_PAGE_BYTES ((size_t)2 << 20)

/* H5FAST_NUM_THREADS, else the CPUs that affinity and the cgroup quota allow. */
int h5fast_default_threads(void);
/* The machine's memory, or the cgroup's if that is less. */
int64_t h5fast_default_max_bytes(void);
/* Asks the kernel to end this process before any other if memory runs out, where it can. */
void h5fast_volunteer_for_oom_kill(void);

int64_t h5fast_clock_ns(void);
#define H5FAST_DAY_NS INT64_C(86400000000000)

/* Since the epoch, as in a file's stamp. */
int64_t h5fast_date_ns(void);

/* Faulting in small pages costs more than reading into them. */
void h5fast_ask_for_huge_pages(void *start, size_t bytes);
/* Zeroes private memory by giving its pages back. False if the system would not. */
bool h5fast_give_back_pages(char *start, size_t bytes);
/* malloc maps a block of 32 MiB afresh each time, and the small pages at its ragged ends then take
 * up to a third of its faulting. A smaller block would waste too much to start on a huge page. */
static inline size_t h5fast_alignment_for(size_t bytes, size_t least) {
  return bytes >= 16 * H5FAST_HUGE_PAGE_BYTES ? H5FAST_MAX(least, H5FAST_HUGE_PAGE_BYTES) : least;
}
/* `alignment` is a power of two. Large blocks ask for huge pages. Release with free(). */
void *h5fast_allocate_aligned(size_t bytes, size_t alignment);

#endif
