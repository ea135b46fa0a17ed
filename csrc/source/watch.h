/* Tells whether a local file still holds the version that was opened.
 *
 * A new size or modification time settles it. `cp -p` can keep both, and then only the change time
 * moves. But so it does for chmod, chown, link, rename and unlink, which leave the bytes alone. So
 * a new change time is taken for a rewrite unless all of these hold:
 *
 * - Something else explains it: a new mode, owner, count of links or name. Or else the access time
 *   has not moved at all, as after a chmod to the same mode, or a rename away and back.
 * - The access time is one that reading could have left. Whatever sets a file's date sets that too.
 * - Samples of what has been read from the file so far are still there.
 *
 * Any number of threads may share a watch. Only creating one allocates, and nothing takes a lock.
 */
#ifndef H5FAST_WATCH_H
#define H5FAST_WATCH_H

#include <stdatomic.h>

#include "source/stamp.h"

enum { H5FAST_WATCHED_PARTS = 32 };

/* What the harmless events alter, as checksums that fit in one atomic word. */
typedef struct {
  _Alignas(8) uint32_t name;
  uint16_t access, links;
} h5fast_traces;

typedef struct {
  h5fast_stamp stamp; /* at open */
  int part_bits;      /* a position, shifted by this, is the number of its part of the file */

  /* As they were when the file last passed. */
  _Atomic int64_t status_changed_ns, accessed_ns;
  _Atomic h5fast_traces traces;
  atomic_bool was_rewritten; /* for good, since later events may hide the evidence */

  /* The first read that touches a part claims its bit, and leaves a sample. */
  _Atomic uint32_t claimed_parts;
  struct {
    _Atomic int64_t position;
    _Atomic uint32_t checksum, size; /* the size is set last */
  } samples[H5FAST_WATCHED_PARTS];

  atomic_int references;
} h5fast_watch;

/* Each gives a watch with one reference, or NULL if there is no memory. The second takes the bytes
 * of one from another process, whose machine may number its devices otherwise. */
h5fast_watch *h5fast_watch_create(const h5fast_stamp *stamp);
h5fast_watch *h5fast_watch_import(const void *bytes);
/* Call it before the watch is shared. Without `real_path`, it takes microseconds to ask for one. */
void h5fast_watch_note_name(h5fast_watch *watch, int descriptor, const char *real_path);
/* Each accepts NULL. */
h5fast_watch *h5fast_watch_retain(h5fast_watch *watch);
void h5fast_watch_release(h5fast_watch *watch);

void h5fast_watch_take_samples(h5fast_watch *watch, int64_t position, int64_t size,
                               const uint8_t *bytes);

/* Call it with what each read returned, which is at least one byte. */
static inline void h5fast_watch_note_read(h5fast_watch *watch, int64_t position, int64_t size,
                                          const uint8_t *bytes) {
  uint64_t first = UINT64_C(1) << (position >> watch->part_bits);
  uint64_t last = UINT64_C(1) << ((position + size - 1) >> watch->part_bits);
  uint32_t claimed = atomic_load_explicit(&watch->claimed_parts, memory_order_relaxed);
  if ((2 * last - first) & ~claimed) h5fast_watch_take_samples(watch, position, size, bytes);
}

typedef enum { H5FAST_SAME, H5FAST_CHANGED, H5FAST_CANNOT_TELL /* see errno */ } h5fast_verdict;

/* Judges the watched file by a descriptor of it, and sets `*now`. Unless the file's times have
 * moved, that is one system call. */
h5fast_verdict h5fast_watch_judge(h5fast_watch *watch, int descriptor, h5fast_stamp *now);
/* Whether `path` still leads to the watched file and, unless `ignores_changes`, to that version. */
bool h5fast_watch_is_at(h5fast_watch *watch, const char *path, bool ignores_changes);

#endif
