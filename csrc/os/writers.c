#include "os/writers.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

/* On NFS, SMB and the BSDs this sees flock's locks too, even from other machines. */
static bool has_record_lock(int descriptor) {
  struct flock wanted = {.l_type = F_RDLCK, .l_whence = SEEK_SET};
#ifdef F_OFD_GETLK
  int command = F_OFD_GETLK; /* which counts this process's locks as well */
#else
  int command = F_GETLK;
#endif
  return fcntl(descriptor, command, &wanted) == 0 && wanted.l_type != F_UNLCK;
}

/* Linux alone hides flock's locks from fcntl, so it needs these even with H5FAST_POSIX_ONLY. */
#ifdef __linux__
/* The file's owner gets a read lease only if nobody has it open for writing. A writer that meets
 * the lease waits for its release, before it empties anything, and its holder is sent a signal: by
 * default a fatal one, so this asks for one that is ignored. */
static bool has_only_readers(int descriptor) {
  if (fcntl(descriptor, F_SETSIG, SIGURG) || fcntl(descriptor, F_SETLEASE, F_RDLCK)) return false;
  fcntl(descriptor, F_SETLEASE, F_UNLCK);
  return true;
}

/* Reading this list waits about 8 ms for the kernel. Its device numbers are not compared, since on
 * btrfs and overlayfs they are not those that stat gives. */
static bool is_listed_as_locked(uint64_t inode) {
  FILE *list = fopen("/proc/locks", "re");
  if (!list) return false;
  bool is_found = false;
  for (char line[256]; !is_found && fgets(line, sizeof line, list);) {
    uint64_t listed;
    is_found =
        sscanf(line, "%*s FLOCK %*s WRITE %*s %*x:%*x:%" SCNu64, &listed) == 1 && listed == inode;
  }
  fclose(list);
  return is_found;
}
#endif

bool h5fast_descriptor_is_locked(int descriptor, uint64_t inode, bool is_duplicate) {
  if (has_record_lock(descriptor)) return true;
#ifdef __linux__
  return (is_duplicate || !has_only_readers(descriptor)) && is_listed_as_locked(inode);
#else
  (void)inode, (void)is_duplicate;
  return false;
#endif
}
