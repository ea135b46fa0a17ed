/* Comparing stamps. watch.h has the whole test of whether a file was rewritten. */
#ifndef H5FAST_STAMP_H
#define H5FAST_STAMP_H

#include "os/files.h"

/* How each message ends for a change that may be harmless. */
#define H5FAST_IF_ONLY_TOUCHED ". If it is only touched or appended to, pass detect_changes=False"

/* In a stamp from another machine. Linux gives no device this number. */
#define H5FAST_ANY_DEVICE UINT64_C(0)

static inline bool h5fast_stamp_is_same_version(const h5fast_stamp *a, const h5fast_stamp *b) {
  return a->size == b->size && a->modified_ns == b->modified_ns;
}

/* FUSE, SMB and others renumber the inode of a file that nobody has open, so equal sizes and times
 * also count: a file that takes another's place has a new ctime. */
static inline bool h5fast_stamp_is_same_file(const h5fast_stamp *a, const h5fast_stamp *b) {
  return (a->device == b->device || a->device == H5FAST_ANY_DEVICE) &&
         (a->inode == b->inode ||
          (h5fast_stamp_is_same_version(a, b) && a->status_changed_ns == b->status_changed_ns));
}

static inline bool h5fast_stamp_is_unchanged(const h5fast_stamp *a, const h5fast_stamp *b,
                                             bool ignores_changes) {
  return h5fast_stamp_is_same_file(a, b) && (ignores_changes || h5fast_stamp_is_same_version(a, b));
}

#endif
