/* Noticing a writer's lock without taking one. libhdf5 empties a file before it asks for its lock,
 * and gives up if it meets another, so even a moment's flock by a reader can cost a writer its
 * file.
 */
#ifndef H5FAST_OS_WRITERS_H
#define H5FAST_OS_WRITERS_H

#include "base/base.h"

/* Whether someone holds an exclusive lock on the file, as far as the system tells. This can take
 * milliseconds. A duplicate's own locks and leases are left as they are. */
bool h5fast_descriptor_is_locked(int descriptor, uint64_t inode, bool is_duplicate);

#endif
