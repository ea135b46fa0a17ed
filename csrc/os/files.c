#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "os/system.h"

#ifdef H5FAST_LINUX_CALLS
#include <sys/syscall.h>
#endif

#ifdef __APPLE__
#define st_atim st_atimespec
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

static int64_t nanoseconds(struct timespec time) {
  /* Unsigned, so that a date centuries away wraps. */
  return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

static h5fast_file_type describe(const struct stat *status, h5fast_stamp *stamp) {
  *stamp = (h5fast_stamp){.device = status->st_dev,
                          .inode = status->st_ino,
                          .size = status->st_size,
                          .modified_ns = nanoseconds(status->st_mtim),
                          .status_changed_ns = nanoseconds(status->st_ctim),
                          .accessed_ns = nanoseconds(status->st_atim),
                          .access = {status->st_mode, status->st_uid, status->st_gid},
                          .links = (uint32_t)status->st_nlink};
  if (S_ISREG(status->st_mode)) return H5FAST_REGULAR;
  return S_ISDIR(status->st_mode) ? H5FAST_FOLDER : H5FAST_SPECIAL;
}

h5fast_file_type h5fast_stat_path(const char *path, h5fast_stamp *stamp) {
  struct stat status;
  return stat(path, &status) ? H5FAST_NO_FILE : describe(&status, stamp);
}

h5fast_file_type h5fast_stat_descriptor(int descriptor, h5fast_stamp *stamp) {
  struct stat status;
#if defined(H5FAST_LINUX_CALLS) && (defined(__x86_64__) || defined(__aarch64__))
  /* Some C libraries make fstat a lookup of the empty path, and this runs after every read. */
  return syscall(SYS_fstat, descriptor, &status) ? H5FAST_NO_FILE : describe(&status, stamp);
#else
  return fstat(descriptor, &status) ? H5FAST_NO_FILE : describe(&status, stamp);
#endif
}

bool h5fast_is_symlink(const char *path) {
  struct stat status;
  return lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
}

char *h5fast_real_path(const char *path, char *real) {
  return realpath(path, real);
}

char *h5fast_absolute_path(const char *path) {
  if (path[0] == '/') return strdup(path);
  char *folder = getcwd(NULL, 0), *joined;
  if (!folder || asprintf(&joined, "%s%s%s", folder, folder[1] ? "/" : "", path) < 0) joined = NULL;
  free(folder);
  return joined;
}

static int open_for_reading(const char *path, int flags) {
  int descriptor;
  do {
    descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | flags);
  } while (descriptor < 0 && errno == EINTR);
  return descriptor;
}

int h5fast_descriptor_open(const char *path) {
  int descriptor = open_for_reading(path, O_NONBLOCK);
  /* With that flag a regular file fails while someone, such as a Samba or NFS server, has a lease
   * on it. The kernel has now asked for the lease back, and bounds the wait. */
  h5fast_stamp stamp;
  bool is_leased =
      descriptor < 0 && errno == EWOULDBLOCK && h5fast_stat_path(path, &stamp) == H5FAST_REGULAR;
  return is_leased ? open_for_reading(path, 0) : descriptor;
}

int h5fast_descriptor_duplicate(int descriptor) {
  return fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
}

void h5fast_descriptor_close(int descriptor) {
  int saved_errno = errno;
  if (descriptor >= 0) close(descriptor);
  errno = saved_errno;
}

int64_t h5fast_descriptor_read(int descriptor, int64_t position, size_t size, void *out) {
  const size_t most = (size_t)1 << 30; /* macOS refuses a read of 2 GiB, and does not shorten it */
  size_t done = 0;
  while (done < size) {
    size_t wanted = H5FAST_MIN(size - done, most);
    ssize_t got = pread(descriptor, (char *)out + done, wanted, position + (int64_t)done);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) return -1;
    if (got > 0) done += (size_t)got;
  }
  return (int64_t)done;
}

/* POSIX has no call for this. Without an answer, a rename may be taken for a rewrite. */
size_t h5fast_descriptor_name(int descriptor, char *name) {
#ifdef F_GETPATH
  return fcntl(descriptor, F_GETPATH, name) ? 0 : strlen(name);
#else
  char link[32];
  snprintf(link, sizeof link, H5FAST_DESCRIPTOR_FOLDER "/%d", descriptor);
  ssize_t length = readlink(link, name, PATH_MAX);
  return length < 0 ? 0 : (size_t)length;
#endif
}

void h5fast_descriptor_keep_access_time(int descriptor) {
  (void)descriptor;
#ifdef H5FAST_LINUX_CALLS
  fcntl(descriptor, F_SETFL, O_NOATIME);
#endif
}

bool h5fast_descriptor_is_cold(int descriptor, int64_t position) {
#if defined(H5FAST_LINUX_CALLS) && defined(RWF_NOWAIT)
  char byte;
  if (preadv2(descriptor, &(struct iovec){&byte, 1}, 1, position, RWF_NOWAIT) >= 0) return false;
  if (errno == EAGAIN) return true;
  /* Some file systems, such as overlayfs and FUSE, cannot read without waiting. There, read the
   * byte and see whether this thread fetched blocks or slept for it. mincore would not do: it calls
   * every page resident unless the process may write to the file. */
  struct rusage before, after;
  return getrusage(RUSAGE_THREAD, &before) == 0 && pread(descriptor, &byte, 1, position) == 1 &&
         getrusage(RUSAGE_THREAD, &after) == 0 &&
         (after.ru_inblock != before.ru_inblock || after.ru_nvcsw != before.ru_nvcsw);
#else
  (void)descriptor, (void)position;
  return false;
#endif
}

void h5fast_descriptor_advise(int descriptor, int64_t position, int64_t size, bool is_sequential) {
  (void)descriptor, (void)position, (void)size, (void)is_sequential;
#ifdef H5FAST_LINUX_CALLS
  posix_fadvise(descriptor, position, size,
                is_sequential ? POSIX_FADV_SEQUENTIAL : POSIX_FADV_WILLNEED);
#endif
}

const uint8_t *h5fast_map(int descriptor, int64_t position, int64_t size) {
  int64_t slack = position % getpagesize();
  void *pages =
      mmap(NULL, (size_t)(size + slack), PROT_READ, MAP_SHARED, descriptor, position - slack);
  return pages == MAP_FAILED ? NULL : (const uint8_t *)pages + slack;
}

void h5fast_unmap(const uint8_t *bytes, int64_t size) {
  size_t slack = (uintptr_t)bytes % (size_t)getpagesize();
  munmap((void *)(bytes - slack), (size_t)size + slack);
}

int64_t h5fast_descriptor_limit(void) {
  struct rlimit limit;
  return getrlimit(RLIMIT_NOFILE, &limit) ? 0 : (int64_t)H5FAST_MIN(limit.rlim_cur, INT32_MAX);
}

bool h5fast_has_spare_descriptors(void) {
  int ends[2];
  if (pipe(ends)) return false;
  close(ends[0]);
  close(ends[1]);
  return true;
}

bool h5fast_has_spare_memory(size_t bytes) {
  void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  return pages != MAP_FAILED && munmap(pages, bytes) == 0;
}
