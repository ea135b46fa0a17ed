/* Every lock that the whole process shares, and the order in which they are taken.
 *
 * The *long lock* comes first. It is held for a whole call into libhdf5, which may read and so take
 * a short lock. A *short lock* guards one table: its holder takes no other lock, and never reads.
 *
 * A fork takes them all in that order, so the child inherits each table whole and each lock free.
 */
#ifndef H5FAST_OS_LOCKS_H
#define H5FAST_OS_LOCKS_H

#include "os/threads.h"

typedef enum {
  H5FAST_LOCK_VIRTUAL_SOURCES,
  H5FAST_LOCK_SHARED_SOURCES,
  H5FAST_LOCK_METADATA,
  H5FAST_LOCK_BLOCKS,
  H5FAST_LOCK_CHUNKS,
  H5FAST_LOCK_WORKSPACES,
  H5FAST_LOCK_POOL,
  H5FAST_SHORT_LOCKS
} h5fast_short_lock;

void h5fast_acquire(h5fast_short_lock lock);
void h5fast_release(h5fast_short_lock lock);
/* Releases the lock while it waits. */
void h5fast_wait(h5fast_condition *condition, h5fast_short_lock lock);

/* The long lock is recursive. Trying fails if any thread holds it, this one included. */
void h5fast_long_lock_acquire(void);
bool h5fast_long_lock_try(void);
void h5fast_long_lock_release(void);
/* How many times this thread holds it. */
int h5fast_long_lock_depth(void);
/* For its holder: whether another thread has been kept waiting for long. */
bool h5fast_long_lock_is_overdue(void);
/* Releases it, lets a waiting thread go first, and acquires it again. */
void h5fast_long_lock_hand_over(void);

/* A number that is greater in a forked child than in its parent, whose other threads are gone. */
unsigned h5fast_fork_count(void);

#endif
