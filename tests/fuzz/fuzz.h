/* What the fuzz targets share. */
#ifndef H5FAST_FUZZ_H
#define H5FAST_FUZZ_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/base.h"

#define REQUIRE(condition)                                            \
  do {                                                                \
    if (!(condition)) {                                               \
      fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
      abort();                                                        \
    }                                                                 \
  } while (0)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The fuzzer's bytes, as a supply of choices. Zeros follow the last. */
typedef struct {
  const uint8_t *bytes;
  size_t size;
} choices;

/* One of 0 to limit - 1, from as few bytes as can reach them all. */
static inline int64_t choose(choices *input, int64_t limit) {
  int64_t value = 0;
  for (int64_t reach = 1; reach < limit && input->size; reach *= 256, input->size--) {
    value += reach * *input->bytes++;
  }
  return value % limit;
}

#define FENCED_BYTES (1 << 20)

/* `size` bytes that end where an unreadable page begins. The codecs' libraries are not built with
 * the sanitizers, so nothing else would catch them running over. `*region` starts as NULL. */
static inline uint8_t *fenced(uint8_t **region, size_t size) {
  REQUIRE(size <= FENCED_BYTES);
  if (!*region) {
    *region = mmap(NULL, 3 * FENCED_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(*region != MAP_FAILED);
    REQUIRE(mprotect(*region + FENCED_BYTES, FENCED_BYTES, PROT_READ | PROT_WRITE) == 0);
  }
  return *region + 2 * FENCED_BYTES - size;
}

#endif
