/* Paths, descriptors and mappings. After a failure, errno says why. */
#ifndef H5FAST_OS_FILES_H
#define H5FAST_OS_FILES_H

#include "base/base.h"

/* Which file it is, and which version of it. */
typedef struct {
  uint64_t device, inode;
  int64_t size, modified_ns, status_changed_ns, accessed_ns;
  struct {
    uint32_t mode, owner, group;
  } access;
  uint32_t links;
} h5fast_stamp;

typedef enum { H5FAST_NO_FILE, H5FAST_REGULAR, H5FAST_FOLDER, H5FAST_SPECIAL } h5fast_file_type;

/* Each sets `*stamp`, unless it gives H5FAST_NO_FILE. */
h5fast_file_type h5fast_stat_path(const char *path, h5fast_stamp *stamp);
h5fast_file_type h5fast_stat_descriptor(int descriptor, h5fast_stamp *stamp);
bool h5fast_is_symlink(const char *path);
/* Resolves links into `real`, of PATH_MAX bytes, or else into memory to free. NULL if it fails. */
char *h5fast_real_path(const char *path, char *real);
/* Puts the working directory before a relative path. Free the result. NULL if it fails. */
char *h5fast_absolute_path(const char *path);

/* Each gives a descriptor that closes on exec, or -1. Opening does not wait on a named pipe. */
int h5fast_descriptor_open(const char *path);
int h5fast_descriptor_duplicate(int descriptor);
/* Keeps errno. */
void h5fast_descriptor_close(int descriptor);
/* Returns `size`, or less at the end of the file, or -1. */
int64_t h5fast_descriptor_read(int descriptor, int64_t position, size_t size, void *out);
/* In this folder a descriptor's number names its file, even one that has no other name left. */
#ifdef __linux__
#define H5FAST_DESCRIPTOR_FOLDER "/proc/self/fd"
#else
#define H5FAST_DESCRIPTOR_FOLDER "/dev/fd"
#endif
/* Writes where the file is now to `name`, of PATH_MAX bytes, and returns the length, or 0. */
size_t h5fast_descriptor_name(int descriptor, char *name);
/* Stops reads from updating the access time, if the file is the user's own. */
void h5fast_descriptor_keep_access_time(int descriptor);
/* True if the byte at `position` is outside the page cache. Finding out may wait for it. */
bool h5fast_descriptor_is_cold(int descriptor, int64_t position);
/* Starts reading a range into the page cache or, with `is_sequential`, widens the read-ahead. */
void h5fast_descriptor_advise(int descriptor, int64_t position, int64_t size, bool is_sequential);

/* Maps a range that may start anywhere in a page, read-only. NULL if it fails. */
const uint8_t *h5fast_map(int descriptor, int64_t position, int64_t size);
void h5fast_unmap(const uint8_t *bytes, int64_t size);

/* How many descriptors the process may have open. */
int64_t h5fast_descriptor_limit(void);
/* True if half of the limit was in use when this descriptor, the lowest free one, was opened. */
static inline bool h5fast_descriptor_is_scarce(int descriptor) {
  return descriptor >= h5fast_descriptor_limit() / 2;
}
/* Whether the process could open two more descriptors, or map that much more memory. */
bool h5fast_has_spare_descriptors(void);
bool h5fast_has_spare_memory(size_t bytes);

#endif
