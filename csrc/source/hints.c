#include "source/hints.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/uio.h>

enum {
  WIDEST_GAP_BYTES = 4096,
  /* The kernel's own read-ahead serves a longer run better, in larger pages. */
  LONGEST_RUN_BYTES = 512 << 10
};

static bool is_on_storage(const h5fast_source *source) {
  return !source->bytes || source->mapping;
}

bool h5fast_source_is_cold(const h5fast_source *source, int64_t offset) {
#ifdef RWF_NOWAIT
  char byte;
  struct iovec into = {&byte, 1};
  return is_on_storage(source) &&
         preadv2(source->descriptor, &into, 1, source->base + offset, RWF_NOWAIT) < 0 &&
         errno == EAGAIN;
#else
  (void)source, (void)offset;
  return false;
#endif
}

void h5fast_hints_flush(h5fast_hints *hints) {
  const h5fast_source *source = hints->source;
  int64_t size = hints->end - hints->start;
  hints->source = NULL;
  if (!source || !is_on_storage(source)) return;
  hints->runs++;
#ifdef POSIX_FADV_WILLNEED
  /* A duplicated descriptor's read-ahead setting is its owner's. */
  if (size > LONGEST_RUN_BYTES && source->duplicated) return;
  int advice = size > LONGEST_RUN_BYTES ? POSIX_FADV_SEQUENTIAL : POSIX_FADV_WILLNEED;
  posix_fadvise(source->descriptor, source->base + hints->start, size, advice);
#endif
}

void h5fast_hints_add(h5fast_hints *hints, const h5fast_source *source, int64_t offset,
                      int64_t size) {
  if (source != hints->source || offset < hints->start || offset > hints->end + WIDEST_GAP_BYTES) {
    h5fast_hints_flush(hints);
    hints->source = source;
    hints->start = hints->end = offset;
  }
  hints->end = H5FAST_MAX(hints->end, offset + size);
}
