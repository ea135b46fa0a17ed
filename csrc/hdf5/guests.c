#include "hdf5/guests.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct h5fast_guests {
  void *files;    /* a tree of h5fast_stamp */
  void *verdicts; /* a tree of entry */
};

typedef struct {
  h5fast_verdict verdict;
  uint64_t key[3];
  /* Not the inode: one file, reached through two folders, has two sets of neighbours. */
  const char *holder;
} entry;

static int compare_stamps(const void *a, const void *b) {
  return memcmp(a, b, sizeof(h5fast_stamp));
}

static int compare_entries(const void *a, const void *b) {
  const entry *left = a, *right = b;
  int order = memcmp(left->key, right->key, sizeof left->key);
  return order ? order : strcmp(left->holder, right->holder);
}

static bool stamp_path(const char *path, h5fast_stamp *stamp) {
  struct stat status;
  if (stat(path, &status) != 0) return false;
  *stamp = (h5fast_stamp){status.st_dev, status.st_ino, status.st_size,
                          status.st_mtim.tv_sec * INT64_C(1000000000) + status.st_mtim.tv_nsec};
  return true;
}

static struct h5fast_guests *guests_of(h5fast_file *host) {
  if (!host->guests) host->guests = calloc(1, sizeof *host->guests);
  return host->guests;
}

h5fast_status h5fast_guest_admit(h5fast_file *host, const h5fast_file *guest, h5fast_error *error) {
  struct h5fast_guests *guests = guests_of(host);
  if (guests && tfind(&guest->source.stamp, &guests->files, compare_stamps)) return H5FAST_OK;
  h5fast_stamp *stamp = guests ? malloc(sizeof *stamp) : NULL;
  if (stamp) {
    *stamp = guest->source.stamp;
    if (tsearch(stamp, &guests->files, compare_stamps)) return H5FAST_OK;
  }
  free(stamp);
  return h5fast_fail(error, H5FAST_E_MEMORY, host->name, NULL, "out of memory");
}

bool h5fast_guest_is_admitted(h5fast_file *host, const char *path) {
  h5fast_stamp stamp;
  return host && host->guests && stamp_path(path, &stamp) &&
         tfind(&stamp, &host->guests->files, compare_stamps);
}

h5fast_verdict *h5fast_verdict_of(h5fast_file *host, const h5fast_object *dataset, size_t mapping,
                                  int64_t block) {
  struct h5fast_guests *guests = guests_of(host);
  if (!guests) return NULL;
  entry wanted = {.key = {dataset->address, mapping, (uint64_t)block},
                  .holder = dataset->file == host ? "" : dataset->file->path};
  entry **known = tfind(&wanted, &guests->verdicts, compare_entries);
  if (known) return &(*known)->verdict;

  entry *added = malloc(sizeof *added + strlen(wanted.holder) + 1);
  if (!added) return NULL;
  *added = wanted;
  added->holder = strcpy((char *)(added + 1), wanted.holder);
  if (tsearch(added, &guests->verdicts, compare_entries)) return &added->verdict;
  free(added);
  return NULL;
}

bool h5fast_verdict_is_current(const h5fast_verdict *verdict) {
  h5fast_stamp stamp;
  return !verdict->path ||
         (stamp_path(verdict->path, &stamp) && compare_stamps(&stamp, &verdict->stamp) == 0);
}

void h5fast_guests_free(h5fast_file *host) {
  struct h5fast_guests *guests = host->guests;
  if (!guests) return;
  while (guests->files) {
    h5fast_stamp *stamp = *(h5fast_stamp **)guests->files;
    tdelete(stamp, &guests->files, compare_stamps);
    free(stamp);
  }
  while (guests->verdicts) {
    entry *known = *(entry **)guests->verdicts;
    tdelete(known, &guests->verdicts, compare_entries);
    free(known->verdict.path);
    free(known);
  }
  free(guests);
  host->guests = NULL;
}
