/* What every part of the core needs: linkage, checked arithmetic and error messages. */
#ifndef H5FAST_BASE_H
#define H5FAST_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "h5fast.h"

#define H5FAST_MIN(a, b) ((a) < (b) ? (a) : (b))
#define H5FAST_MAX(a, b) ((a) > (b) ? (a) : (b))

#define H5FAST_TRY(call)                    \
  do {                                      \
    h5fast_status tried_ = (call);          \
    if (tried_ != H5FAST_OK) return tried_; \
  } while (0)

/* Sizes come from the file, so their sums and products stop at INT64_MAX, which no limit admits. */
static inline int64_t h5fast_size_add(int64_t a, int64_t b) {
  int64_t sum;
  return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

static inline int64_t h5fast_size_multiply(int64_t a, int64_t b) {
  int64_t product;
  return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

static inline int64_t h5fast_size_of_shape(int rank, const int64_t *shape, int64_t item_size) {
  for (int axis = 0; axis < rank; axis++) item_size = h5fast_size_multiply(item_size, shape[axis]);
  return item_size;
}

/* Writes "file: object: text" to `error` and returns `status`. Any of the three pointers may be
 * NULL. Control characters and invalid UTF-8 are escaped, and long names lose their middle so
 * that the text survives. Allocates nothing and keeps errno. */
h5fast_status h5fast_fail(h5fast_error *error, h5fast_status status, const char *file,
                          const char *object, const char *format, ...)
    __attribute__((format(printf, 5, 6)));

/* H5FAST_E_MEMORY, for an allocation that failed. */
static inline h5fast_status h5fast_fail_memory(h5fast_error *error, const char *file,
                                               const char *object) {
  return h5fast_fail(error, H5FAST_E_MEMORY, file, object,
                     "out of memory; free some, or let the process have more");
}

/* Writes a shape as Python prints it, such as "(3,)", and returns `text`. */
char *h5fast_format_shape(char *text, size_t capacity, int rank, const int64_t *shape);

#endif
