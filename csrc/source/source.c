/* What all kinds of source share: counting users, checking ranges, and calling the kind. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "source/crc.h"
#include "source/kind.h"

h5fast_source *h5fast_source_create(const h5fast_source_kind *kind, h5fast_source_costs costs,
                                    int64_t size, const char *name) {
  static atomic_uint_fast64_t serials;
  h5fast_source *source = malloc(sizeof *source);
  h5fast_backend *backend = source ? malloc(sizeof *backend) : NULL;
  if (!backend) {
    free(source);
    return NULL;
  }
  *backend = (h5fast_backend){.references = 1};
  *source = (h5fast_source){.serial = ++serials, .size = size, .costs = costs, .name = name};
  source->descriptor = -1;
  source->kind = kind;
  source->backend = backend;
  atomic_init(&source->users, 1 + H5FAST_CALL_COUNTS);
  for (int i = 0; i < H5FAST_CALL_COUNTS; i++) atomic_init(&source->calls[i].count, 1);
  return source;
}

static inline bool raise_unless_zero(atomic_int *count) {
  int seen = atomic_load_explicit(count, memory_order_relaxed);
  while (seen > 0 && !atomic_compare_exchange_weak(count, &seen, seen + 1)) continue;
  return seen > 0;
}

bool h5fast_source_enter(h5fast_source *source) {
  return raise_unless_zero(&source->users);
}

h5fast_call_count *h5fast_source_begin_call(h5fast_source *source) {
  static atomic_uint threads;
  static _Thread_local unsigned thread; /* from 1 */
  unsigned number = thread ? thread : (thread = ++threads);
  h5fast_call_count *calls = &source->calls[number % H5FAST_CALL_COUNTS];
  return raise_unless_zero(&calls->count) ? calls : NULL;
}

bool h5fast_source_close(h5fast_source *source) {
  for (int i = 0; i < H5FAST_CALL_COUNTS; i++) h5fast_source_end_call(source, &source->calls[i]);
  return h5fast_source_leave(source);
}

bool h5fast_source_leave(h5fast_source *source) {
  if (atomic_fetch_sub(&source->users, 1) != 1) return false;
  int saved_errno = errno;
  bool is_last = atomic_fetch_sub(&source->backend->references, 1) == 1;
  if (source->kind->close) source->kind->close(source, is_last);
  if (is_last) h5fast_backend_free(source->backend);
  errno = saved_errno;
  return true;
}

void h5fast_source_free(h5fast_source *source) {
  if (!source) return;
  if (source->users) h5fast_source_close(source);
  h5fast_watch_release(source->watch);
  free(source->crc);
  free(source);
}

h5fast_source h5fast_source_copy(const h5fast_source *source) {
  h5fast_source copy = {0};
  memcpy(&copy, source, offsetof(h5fast_source, users)); /* which other threads are changing */
  return copy;
}

static inline h5fast_status check_range(const h5fast_source *source, const h5fast_read *read,
                                        const char *object, h5fast_error *error) {
  if (read->offset >= 0 && read->size >= 0 && read->size <= source->size - read->offset) {
    return H5FAST_OK;
  }
  h5fast_fail(error, H5FAST_E_FORMAT, source->name, object,
              "the file is damaged or cut short: it has %" PRId64 " bytes but refers to %" PRIu64
              " at %" PRId64 "; copy or download it again",
              source->size, (uint64_t)read->size, read->offset);
  return H5FAST_E_FORMAT;
}

h5fast_status h5fast_source_read_many(const h5fast_source *source, const h5fast_read *reads,
                                      int count, const char *object, h5fast_error *error) {
  for (int i = 0; i < count; i++) H5FAST_TRY(check_range(source, &reads[i], object, error));
  H5FAST_TRY(source->kind->read(source, reads, count, object, error));
  for (int i = 0; source->crc && i < count; i++) h5fast_crc_note(source, &reads[i]);
  return H5FAST_OK;
}

h5fast_status h5fast_source_read(const h5fast_source *source, int64_t offset, size_t size,
                                 void *out, const char *object, h5fast_error *error) {
  return h5fast_source_read_many(source, &(h5fast_read){offset, (int64_t)size, out}, 1, object,
                                 error);
}

h5fast_status h5fast_source_compare(const h5fast_source *source, const char *object,
                                    h5fast_error *error) {
  return source->kind->verify ? source->kind->verify(source, false, object, error) : H5FAST_OK;
}

h5fast_status h5fast_source_verify(const h5fast_source *source, const char *object,
                                   h5fast_error *error) {
  if (!source->kind->verify) return H5FAST_OK;
  return source->kind->verify(source, source->ignores_changes, object, error);
}
