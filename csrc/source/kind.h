/* What a kind of source implements. */
#ifndef H5FAST_SOURCE_KIND_H
#define H5FAST_SOURCE_KIND_H

#include "source/source.h"

typedef struct h5fast_backend {
  atomic_int references; /* one for each source that has users */
  void *context;         /* the kind's own */

  /* For sharing.c. */
  bool is_shared;
  int descriptor;
  h5fast_watch *watch; /* a reference */
  uint64_t serial;     /* 0 until its sources may have the same one */
  struct h5fast_backend *next;
} h5fast_backend;

/* All but `read` may be NULL. Offsets count from the source's start, and lie within it. */
typedef struct h5fast_source_kind {
  h5fast_status (*read)(const h5fast_source *source, const h5fast_read *reads, int count,
                        const char *object, h5fast_error *error);
  /* With `ignores_changes`, it fails only for a change that makes reading unsafe. */
  h5fast_status (*verify)(const h5fast_source *source, bool ignores_changes, const char *object,
                          h5fast_error *error);
  bool (*is_cold)(const h5fast_source *source, int64_t offset);
  void (*prefetch)(const h5fast_source *source, int64_t offset, int64_t size);
  /* When the source's last user leaves. `is_last` says that the backend goes too. */
  void (*close)(h5fast_source *source, bool is_last);
} h5fast_source_kind;

/* A source of that kind with one user, on a new backend. NULL if there is no memory. */
h5fast_source *h5fast_source_create(const h5fast_source_kind *kind, h5fast_source_costs costs,
                                    int64_t size, const char *name);
/* Makes it a source of `size` bytes at `copy`, which it will free. */
void h5fast_source_adopt_memory(h5fast_source *source, uint8_t *copy, int64_t size);
/* Frees a backend whose last source has left. */
void h5fast_backend_free(h5fast_backend *backend);

#endif
