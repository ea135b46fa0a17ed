/* Built without sanitizers, since their runtimes call it before they are ready. */
#undef _FILE_OFFSET_BITS
#undef _FORTIFY_SOURCE
#include "support/intercept.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atomic_bool active, stuttering;
static atomic_long counts[EVENT_KINDS], doomed[EVENT_KINDS];

static struct {
  uintptr_t start, end;
  event kind;
} code[64];
static size_t code_count;

static int note_library(struct dl_phdr_info *library, size_t size, void *context) {
  (void)size, (void)context;
  static const char *const codecs[] = {"/libdeflate", "/libzstd", "/liblz4", "/liblzf"};
  const char *name = library->dlpi_name;
  event kind = !*name ? ALLOCATION : strstr(name, "/libhdf5") ? HDF5_ALLOCATION : OTHER_ALLOCATION;
  if (strstr(name, "/libblosc")) kind = BLOSC_ALLOCATION;
  for (size_t i = 0; i < sizeof codecs / sizeof *codecs; i++)
    if (strstr(name, codecs[i])) kind = ALLOCATION;
  for (int i = 0; kind != OTHER_ALLOCATION && i < library->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
    if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X)) continue;
    code[code_count].start = library->dlpi_addr + segment->p_vaddr;
    code[code_count].end = code[code_count].start + segment->p_memsz;
    code[code_count++].kind = kind;
  }
  return 0;
}

void intercept_start(event kind, long nth) {
  if (!code_count) dl_iterate_phdr(note_library, NULL);
  for (int i = 0; i < EVENT_KINDS; i++) counts[i] = doomed[i] = 0;
  doomed[kind] = nth;
  active = true;
}

void intercept_stutter(void) {
  stuttering = true;
}

void intercept_stop(void) {
  active = stuttering = false;
}

long intercept_count(event kind) {
  return counts[kind];
}

static bool fails(event kind) {
  return active && ++counts[kind] == doomed[kind];
}

static bool allocation_fails(const void *caller) {
  event kind = OTHER_ALLOCATION;
  for (size_t i = 0; active && i < code_count; i++)
    if ((uintptr_t)caller >= code[i].start && (uintptr_t)caller < code[i].end) kind = code[i].kind;
  if (!fails(kind)) return false;
  errno = ENOMEM;
  return true;
}

static bool read_fails(size_t *size) {
  if (stuttering) *size = (*size + 1) / 2;
  int problem = fails(READ) ? EIO : stuttering && counts[READ] % 2 ? EINTR : 0;
  if (problem) errno = problem;
  return problem;
}

#define ALLOCATION_FAILS allocation_fails(__builtin_return_address(0))

/* Defines `name`, which runs `before` and then the sanitizer's version, or else `fallback`. */
#define REPLACE(type, name, parameters, arguments, fallback, before)                         \
  type __interceptor_##name parameters __attribute__((weak, visibility("default")));         \
  __attribute__((visibility("default"))) type name parameters {                              \
    before;                                                                                  \
    return (__interceptor_##name ? __interceptor_##name : (typeof(&name))fallback)arguments; \
  }
#define NEXT(name) dlsym(RTLD_NEXT, #name)

/* dlsym may itself use these. */
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void __libc_free(void *);

/* clang-format off */
REPLACE(void *, malloc, (size_t size), (size), __libc_malloc, if (ALLOCATION_FAILS) return NULL)
REPLACE(void *, calloc, (size_t count, size_t size), (count, size), __libc_calloc,
        if (ALLOCATION_FAILS) return NULL)
REPLACE(void *, realloc, (void *old, size_t size), (old, size), __libc_realloc,
        if (size && ALLOCATION_FAILS) return NULL)
REPLACE(void, free, (void *memory), (memory), __libc_free, fails(RELEASE))
REPLACE(int, posix_memalign, (void **memory, size_t align, size_t size), (memory, align, size),
        NEXT(posix_memalign), if (ALLOCATION_FAILS) return ENOMEM)
REPLACE(void *, aligned_alloc, (size_t align, size_t size), (align, size), NEXT(aligned_alloc),
        if (ALLOCATION_FAILS) return NULL)
REPLACE(char *, strdup, (const char *text), (text), NEXT(strdup),
        if (ALLOCATION_FAILS) return NULL)
REPLACE(char *, strndup, (const char *text, size_t size), (text, size), NEXT(strndup),
        if (ALLOCATION_FAILS) return NULL)
REPLACE(void *, tsearch, (const void *key, void **root, int (*compare)(const void *, const void *)),
        (key, root, compare), NEXT(tsearch), if (ALLOCATION_FAILS) return NULL)

REPLACE(ssize_t, pread64, (int descriptor, void *out, size_t size, off64_t offset),
        (descriptor, out, size, offset), NEXT(pread64),
        if (read_fails(&size)) return -1)

REPLACE(int, pthread_mutex_lock, (pthread_mutex_t *lock), (lock), NEXT(pthread_mutex_lock),
        fails(LOCK))
REPLACE(int, pthread_mutex_trylock, (pthread_mutex_t *lock), (lock), NEXT(pthread_mutex_trylock),
        fails(LOCK))
REPLACE(int, pthread_rwlock_rdlock, (pthread_rwlock_t *lock), (lock), NEXT(pthread_rwlock_rdlock),
        fails(LOCK))
REPLACE(int, pthread_rwlock_wrlock, (pthread_rwlock_t *lock), (lock), NEXT(pthread_rwlock_wrlock),
        fails(LOCK))
REPLACE(int, pthread_create,
        (pthread_t *thread, const pthread_attr_t *how, void *(*start)(void *), void *context),
        (thread, how, start, context), NEXT(pthread_create), if (fails(THREAD)) return EAGAIN)
/* clang-format on */
