/* Lets the sources that are open on one unchanged file use one descriptor, watch and serial. */
#include <stdlib.h>

#include "os/locks.h"
#include "os/machine.h"
#include "source/kind.h"

enum { BUCKETS = 1024 };
/* A file may be rewritten within one tick of its file system's clock and keep its stamp. So what
 * was read from it is passed on only if it was read longer than any such tick after its last
 * change.
 */
#define COARSEST_TICK_NS INT64_C(2000000000)

static h5fast_backend *buckets[BUCKETS]; /* by inode */

/* Fails once its last source has left. */
static bool join(h5fast_backend *backend) {
  int count = backend->references;
  while (count > 0 && !atomic_compare_exchange_weak(&backend->references, &count, count + 1)) {
    continue;
  }
  return count > 0;
}

static bool is_same(const h5fast_stamp *a, const h5fast_stamp *b) {
  return a->device == b->device && a->inode == b->inode && h5fast_stamp_is_same_version(a, b) &&
         a->status_changed_ns == b->status_changed_ns;
}

void h5fast_source_share(h5fast_source *source) {
  if (source->descriptor < 0 || source->is_duplicate) return;
  const h5fast_stamp *stamp = &source->stamp;
  bool is_settled =
      !source->ignores_changes && stamp->status_changed_ns < h5fast_date_ns() - COARSEST_TICK_NS;
  h5fast_backend *own = source->backend, **bucket = &buckets[stamp->inode % BUCKETS];
  h5fast_acquire(H5FAST_LOCK_SHARED_SOURCES);
  h5fast_backend *backend = *bucket;
  while (backend && (!is_same(&backend->watch->stamp, stamp) || backend->watch->was_rewritten ||
                     !join(backend))) {
    backend = backend->next;
  }
  if (!backend) {
    own->is_shared = true;
    own->descriptor = source->descriptor;
    own->watch = h5fast_watch_retain(source->watch);
    own->next = *bucket;
    *bucket = backend = own;
  }
  if (is_settled && !backend->serial) backend->serial = source->serial;
  if (is_settled) source->serial = backend->serial;
  h5fast_release(H5FAST_LOCK_SHARED_SOURCES);
  if (backend == own) return;
  h5fast_descriptor_close(source->descriptor);
  free(own);
  h5fast_watch_release(source->watch);
  source->watch = h5fast_watch_retain(backend->watch);
  source->backend = backend;
  source->descriptor = backend->descriptor;
}

void h5fast_backend_free(h5fast_backend *backend) {
  if (backend->is_shared) {
    h5fast_acquire(H5FAST_LOCK_SHARED_SOURCES);
    h5fast_backend **link = &buckets[backend->watch->stamp.inode % BUCKETS];
    while (*link != backend) link = &(*link)->next;
    *link = backend->next;
    h5fast_release(H5FAST_LOCK_SHARED_SOURCES);
    h5fast_watch_release(backend->watch);
  }
  free(backend);
}
