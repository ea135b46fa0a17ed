#include "libhdf5/lock.h"

#include <errno.h>
#include <stdlib.h>

#include "libhdf5/driver.h"
#include "libhdf5/internal.h"
#include "os/locks.h"

/* Under the lock. A host that shares our libhdf5 gets its error printer back when we unlock. */
static H5E_auto2_t host_printer;
static void *host_printer_data;
/* libhdf5 has dozens of phrases for a failed allocation or open, so errno tells those from damage.
 * It is cleared on locking, and the caller's is put back on unlocking unless there is a new one. */
static int callers_errno;
static bool exit_is_quiet = H5_VERSION_GE(1, 14, 0);

/* libhdf5 1.10 loses an object header that it fails to read, and its exit handler then complains if
 * there is an error printer. This one is registered later, so it runs first. */
static void silence_exit_handler(void) {
  if (!h5fast_long_lock_try()) return;
  H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
  h5fast_long_lock_release();
}

static void silence_libhdf5(void) {
  callers_errno = errno;
  if (H5Eget_auto2(H5E_DEFAULT, &host_printer, &host_printer_data) < 0) host_printer = NULL;
  if (host_printer) H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
  if (!exit_is_quiet) exit_is_quiet = atexit(silence_exit_handler) == 0;
  h5fast_driver_take_failure(NULL);
  errno = 0;
}

void h5fast_lock(void) {
  h5fast_long_lock_acquire();
  if (h5fast_long_lock_depth() == 1) silence_libhdf5();
}

void h5fast_unlock(void) {
  if (h5fast_long_lock_depth() == 1) {
    if (host_printer) H5Eset_auto2(H5E_DEFAULT, host_printer, host_printer_data);
    if (!errno) errno = callers_errno;
  }
  h5fast_long_lock_release();
}

bool h5fast_attempt(h5fast_attempts *attempts) {
  if (attempts->is_under_way) {
    h5fast_driver_serve(NULL);
    h5fast_unlock();
    if (!h5fast_misses_fetch(&attempts->misses, attempts->file, &attempts->status, attempts->error))
      return false;
  }
  h5fast_long_lock_acquire();
  /* A long job is many attempts, between which it would never let another thread in. */
  if (h5fast_long_lock_is_overdue()) h5fast_long_lock_hand_over();
  silence_libhdf5();
  h5fast_driver_serve(attempts);
  return attempts->is_under_way = true;
}

void h5fast_hdf5_version(unsigned version[3]) {
  h5fast_lock();
  H5get_libversion(&version[0], &version[1], &version[2]);
  h5fast_unlock();
}

void h5fast_hdf5_skip_exit_handler(void) {
  /* H5dont_atexit works only as the very first call, and h5fast_lock makes others. */
  h5fast_long_lock_acquire();
  H5dont_atexit();
  exit_is_quiet = true;
  h5fast_long_lock_release();
}
