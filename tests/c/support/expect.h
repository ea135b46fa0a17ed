/* Assertions for the C API's tests. The first that fails ends the program. */
#ifndef EXPECT_H
#define EXPECT_H

#include <h5fast.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* For the call inside OK and FAILS. */
static _Thread_local h5fast_error error __attribute__((unused));

#define EXPECT(condition) expect(condition, #condition, "", __FILE__, __LINE__)
#define OK(call) expect((call) == H5FAST_OK, #call, error.message, __FILE__, __LINE__)
/* The call returns that status, and its message contains `words`. */
#define FAILS(wanted, words, call)                                                                 \
  do {                                                                                             \
    error = (h5fast_error){0};                                                                     \
    bool as_wanted = (call) == (wanted) && error.status == (wanted);                               \
    expect(as_wanted && error.message[0] && strstr(error.message, words), #call " gives " #wanted, \
           error.message, __FILE__, __LINE__);                                                     \
  } while (0)

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define LIST(...) ((const int64_t[]){__VA_ARGS__})
#define TENSOR(data, dtype, ...) \
  ((h5fast_tensor){data, dtype, COUNT(LIST(__VA_ARGS__)), LIST(__VA_ARGS__), NULL})
#define READING(...) (&(h5fast_read_options){.size = sizeof(h5fast_read_options), __VA_ARGS__})
#define OPENING(...) (&(h5fast_open_options){.size = sizeof(h5fast_open_options), __VA_ARGS__})

enum { UNTOUCHED = 0x5a };

static inline void expect(bool holds, const char *what, const char *message, const char *file,
                          int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: expected %s\n%s\n", file, line, what, message);
  _Exit(1);
}

static inline bool is_untouched(const void *memory, size_t bytes) {
  for (size_t i = 0; i < bytes; i++)
    if (((const unsigned char *)memory)[i] != UNTOUCHED) return false;
  return true;
}

/* A number below `limit`, from a seeded sequence. */
static inline int64_t draw(uint64_t *state, int64_t limit) {
  *state = *state * 6364136223846793005u + 1442695040888963407u;
  return (int64_t)((*state >> 33) % (uint64_t)limit);
}

#endif
