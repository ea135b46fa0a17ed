/* Where a file's bytes come from.
 *
 * A source is one handle's view of them: a range, a name for messages and that handle's options.
 * Its kind is a table of operations: on a descriptor, a mapping of one, memory, or a remote object.
 * Its backend is the counted resource that they work on, and has nothing of any one handle's. See
 * kind.h. */
#ifndef H5FAST_SOURCE_H
#define H5FAST_SOURCE_H

#include <stdatomic.h>

#include "os/ring.h"
#include "source/watch.h"

typedef struct {
  int64_t read_ns;   /* of one read, before it copies anything */
  int64_t gap_bytes; /* reading through a wider gap costs more than another read */
} h5fast_source_costs;

/* Calls are many and short, and threads that counted them in one place would fight over its cache
 * line. So each thread uses one of several counts. A count starts at 1, for the opener, and is
 * itself a user of the source until it falls to 0. */
typedef struct {
  char padding[60];
  atomic_int count;
} h5fast_call_count;

enum { H5FAST_CALL_COUNTS = 8 };

typedef struct {
  uint64_t serial; /* names these bytes in caches; never 0, and never reused */
  int64_t size;
  const uint8_t *bytes;  /* in memory or mapped; NULL if they must be read */
  const uint8_t *memory; /* the same, unless mapped: nothing can change or take these */
  h5fast_source_costs costs;
  h5fast_stamp stamp;           /* at open; zeros for memory, and made up for a remote object */
  h5fast_watch *watch;          /* of the local file that it was opened on, or NULL */
  struct h5fast_remote *remote; /* what its bytes are, or were, fetched from by ranges; or NULL */
  /* In a copy that one call makes of a remote source: where that keeps what it has fetched. */
  const struct h5fast_batch *const *arrived;
  bool in_archive;
  struct h5fast_crc *crc; /* of a stored zip member, or NULL */

  /* The handle's own. */
  const char *name;     /* for messages; borrowed */
  bool ignores_changes; /* the option detect_changes is off */
  bool avoids_ring;     /* the option io_uring is off */

  /* For the kinds alone. */
  const struct h5fast_source_kind *kind;
  struct h5fast_backend *backend;
  int descriptor;          /* the backend's, or -1 */
  const char *parked_path; /* borrowed; NULL unless it is parked */
  bool is_duplicate;       /* of the caller's descriptor, whose locks and settings it shares */
  bool is_borrowed;        /* the descriptor is the caller's to close */
  int64_t base;            /* where the bytes begin in the backend */
  uint8_t *copy;           /* of the bytes, if the source owns one */
  char padding[64]; /* so that counting users does not take the rest from other cores' caches */
  atomic_int users; /* the last to leave releases the backend */
  h5fast_call_count calls[H5FAST_CALL_COUNTS];
} h5fast_source;

/* Each makes a source whose user is its opener. `size` -1 is to the end; the descriptor is
 * duplicated. */
h5fast_status h5fast_source_open_path(const char *path, const char *name, h5fast_source **source,
                                      h5fast_error *error);
h5fast_status h5fast_source_open_descriptor(int descriptor, int64_t base, int64_t size,
                                            const char *name, h5fast_source **source,
                                            h5fast_error *error);
h5fast_status h5fast_source_open_memory(const void *bytes, int64_t size, const char *name,
                                        h5fast_source **source, h5fast_error *error);

/* Only a user may read. Entering fails once the last user has left, and leaving returns whether
 * this was the last. The fields outlive the users, until h5fast_source_free. */
bool h5fast_source_enter(h5fast_source *source);
bool h5fast_source_leave(h5fast_source *source);
/* The same for the length of one call. It may fail, with NULL, as soon as the opener has left. */
h5fast_call_count *h5fast_source_begin_call(h5fast_source *source);

static inline void h5fast_source_end_call(h5fast_source *source, h5fast_call_count *calls) {
  if (atomic_fetch_sub(&calls->count, 1) == 1) h5fast_source_leave(source);
}

/* How the opener leaves. */
bool h5fast_source_close(h5fast_source *source);
/* Closes it first if the opener has not. `source` may be NULL. */
void h5fast_source_free(h5fast_source *source);
/* A copy whose name and `arrived` may be changed, for as long as the caller uses the original. */
h5fast_source h5fast_source_copy(const h5fast_source *source);

/* Has it use the same descriptor as the other sources that are open on this version of its file,
 * and where that is safe the same serial. Call it once, before anything is cached. */
void h5fast_source_share(h5fast_source *source);

/* Each changes the source's kind, so nobody else may be using it. The first maps a descriptor. The
 * second reads everything into memory and closes the file; `poll` is as in h5fast_call. */
h5fast_status h5fast_source_map(h5fast_source *source, h5fast_error *error);
h5fast_status h5fast_source_load(h5fast_source *source,
                                 int (*poll)(void *context, int64_t done, int64_t total),
                                 void *context, h5fast_error *error);

/* Gives up the descriptor, and from then on opens `path` for each read. Nobody else may be using
 * the source. Renaming or unlinking the file then counts as a change. */
void h5fast_source_park(h5fast_source *source, const char *path);
/* Has a duplicate read through `descriptor`, which must be of the same file and stays the caller's.
 * Nobody else may be using the source. */
static inline void h5fast_source_borrow(h5fast_source *source, int descriptor) {
  if (!source->is_borrowed) h5fast_descriptor_close(source->descriptor);
  source->descriptor = descriptor;
  source->is_borrowed = true;
}

/* Gives a new descriptor of a local source's file, for the caller to close. */
h5fast_status h5fast_source_reopen(const h5fast_source *source, int *descriptor, const char *object,
                                   h5fast_error *error);

/* Reads exactly `size` bytes. Unless it is remote, that takes no lock and allocates nothing.
 * `object` is for messages. */
h5fast_status h5fast_source_read(const h5fast_source *source, int64_t offset, size_t size,
                                 void *out, const char *object, h5fast_error *error);
/* The same for each of several, in few system calls if they are short. */
h5fast_status h5fast_source_read_many(const h5fast_source *source, const h5fast_read *reads,
                                      int count, const char *object, h5fast_error *error);

/* H5FAST_E_CHANGED if the file has been rewritten since it was opened. */
h5fast_status h5fast_source_compare(const h5fast_source *source, const char *object,
                                    h5fast_error *error);
/* The same, unless the source ignores changes. Even then a mapped file may not have shrunk. */
h5fast_status h5fast_source_verify(const h5fast_source *source, const char *object,
                                   h5fast_error *error);

/* Whether `bytes` vanish if the file shrinks. Touching them then kills the process: verify first.
 */
static inline bool h5fast_source_is_volatile(const h5fast_source *source) {
  return source->bytes != source->memory;
}

/* Whether a read may have to wait for a transport. See remote/. */
static inline bool h5fast_source_is_remote(const h5fast_source *source) {
  return source->remote && !source->memory;
}

/* The address of a byte, or else its position in the file: either tells its place in a page. */
static inline uintptr_t h5fast_source_position(const h5fast_source *source, int64_t offset) {
  return (source->bytes ? (uintptr_t)source->bytes : (uintptr_t)source->base) + (uintptr_t)offset;
}

/* The descriptor of the local file that it reads or watches, or -1, and where its bytes begin
 * there. */
static inline int h5fast_source_descriptor(const h5fast_source *source) {
  return source->descriptor;
}

static inline int64_t h5fast_source_base(const h5fast_source *source) {
  return source->base;
}

#endif
