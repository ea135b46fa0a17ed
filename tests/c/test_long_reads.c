/* A read of several GiB, on a system that refuses to read 2 GiB at once, as macOS does. */
#include <errno.h>
#include <limits.h>
#include <sys/mman.h>

#include "os/files.h"
#include "support/expect.h"

enum { START = 100 };

static char *destination;
static int64_t filled;

/* The linker sends the library's reads here. They must be consecutive, and no page is touched. */
ssize_t __wrap_pread64(int descriptor, void *out, size_t size, off_t offset) {
  (void)descriptor;
  errno = EINVAL;
  if (size > INT_MAX) return -1;
  EXPECT(out == destination + filled && offset == START + filled);
  filled += (int64_t)size;
  return (ssize_t)size;
}

int main(void) {
  const int64_t size = (INT64_C(5) << 30) + 7;
  destination = mmap(NULL, (size_t)size, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
  EXPECT(destination != MAP_FAILED);
  EXPECT(h5fast_descriptor_read(0, START, (size_t)size, destination) == size && filled == size);
}
