/* The one lock around libhdf5. Run no Python under it, and do not wait for it with the GIL. */
#ifndef H5FAST_LOCK_H
#define H5FAST_LOCK_H

#include "base/base.h"

/* Recursive. Starts libhdf5 on first use and keeps it from printing. */
void h5fast_lock(void);
void h5fast_unlock(void);

static inline void h5fast_unlock_scope(const int *scope) {
  (void)scope;
  h5fast_unlock();
}

/* Holds the lock until the enclosing block is left. */
#define H5FAST_HOLD_LOCK() \
  __attribute__((cleanup(h5fast_unlock_scope), unused)) const int locked_ = (h5fast_lock(), 0)

#endif
