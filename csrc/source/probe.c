#include "source/probe.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "os/machine.h"
#include "os/writers.h"
#include "source/probe_foreign.h"
#include "source/zip.h"

/* Enough for any superblock, and to tell what else a file is. */
#define WINDOW_BYTES 512
/* A superblock is at 0, or after a user block of this size times a power of two. */
#define LEAST_USER_BLOCK 512
#define LARGE_USER_BLOCK (64 << 10)
#define ZIP_TAIL_BYTES (66 << 10)
#define SIGNATURE_BYTES 8
#define NEWEST_VERSION 3

enum { OPEN_FOR_WRITING = 1, OPEN_FOR_SWMR_WRITING = 4 };

typedef struct {
  int64_t at;
  size_t size;
  uint8_t bytes[WINDOW_BYTES]; /* zeros past the end of the source */
} window;

typedef struct {
  unsigned version, flags;
  size_t width; /* of an address; 0 if it is invalid */
  size_t size;  /* up to the end of the addresses */
  uint64_t base, end, driver;
} superblock;

static h5fast_status look(const h5fast_source *source, int64_t at, window *view,
                          h5fast_error *error) {
  *view = (window){.at = at, .size = (size_t)H5FAST_MIN(source->size - at, WINDOW_BYTES)};
  if (view->size == 0) return H5FAST_OK;
  return h5fast_source_read(source, at, view->size, view->bytes, NULL, error);
}

/* A file that stops within the signature is HDF5 too, cut short. */
static bool has_signature(const window *view) {
  const size_t compared = view->at ? SIGNATURE_BYTES : H5FAST_MIN(view->size, SIGNATURE_BYTES);
  return compared > 0 && memcmp(view->bytes, "\x89HDF\r\n\x1a\n", compared) == 0;
}

static bool starts_as_zip(const window *head) {
  return memcmp(head->bytes, "PK\3\4", 4) == 0 || memcmp(head->bytes, "PK\5\6", 4) == 0;
}

/* Has a remote source cache, in one round trip, every place where a superblock could be, and the
 * end, where an archive has its directory. */
static h5fast_status fetch_places(const h5fast_source *source, h5fast_error *error) {
  struct {
    h5fast_read reads[64];
    uint8_t bytes[ZIP_TAIL_BYTES];
  } *scratch = malloc(sizeof *scratch);
  if (!scratch) return h5fast_fail_memory(error, source->name, NULL);
  int64_t tail = H5FAST_MIN(source->size, ZIP_TAIL_BYTES);
  int count = 0;
  scratch->reads[count++] = (h5fast_read){source->size - tail, tail, scratch->bytes};
  for (int64_t at = LEAST_USER_BLOCK; at < source->size; at = h5fast_size_multiply(at, 2))
    scratch->reads[count++] =
        (h5fast_read){at, H5FAST_MIN(source->size - at, WINDOW_BYTES), scratch->bytes};
  h5fast_status status = h5fast_source_read_many(source, scratch->reads, count, NULL, error);
  free(scratch);
  return status;
}

/* Leaves `view` on the superblock if there is one, and `head` on the first bytes. */
static h5fast_status search(const h5fast_source *source, window *head, window *view,
                            h5fast_error *error) {
  H5FAST_TRY(look(source, 0, head, error));
  *view = *head;
  for (int64_t at = LEAST_USER_BLOCK; !has_signature(view) && at < source->size;
       at = h5fast_size_multiply(at, 2)) {
    if (at == LARGE_USER_BLOCK && h5fast_source_is_remote(source)) {
      H5FAST_TRY(fetch_places(source, error));
    }
    H5FAST_TRY(look(source, at, view, error));
  }
  return H5FAST_OK;
}

static superblock parse(const uint8_t *bytes) {
  const unsigned version = bytes[8];
  const size_t width = bytes[version < 2 ? 13 : 9];
  const size_t first = version == 0 ? 24 : version == 1 ? 28 : 12;
  superblock block = {.version = version, .size = first};
  if (width < 2 || width > 32 || (width & (width - 1)) != 0) return block;
  const size_t used = H5FAST_MIN(width, 8);
  block.width = width;
  block.size += 4 * width;
  block.flags = bytes[version < 2 ? 20 : 11];
  block.base = h5fast_little_endian(bytes + first, used);
  block.end = h5fast_little_endian(bytes + first + 2 * width, used);
  block.driver = version < 2 ? h5fast_little_endian(bytes + first + 3 * width, used) : UINT64_MAX;
  return block;
}

static h5fast_status truncated(const h5fast_source *source, const char *bound, uint64_t needed,
                               h5fast_error *error) {
  return h5fast_fail(error, H5FAST_E_FORMAT, source->name, NULL,
                     "the file is truncated: it has %" PRId64 " bytes and needs %s%" PRIu64
                     "; download or copy it again",
                     source->size, bound, needed);
}

/* The family and multi drivers spread one file over several, so each part looks cut short. */
static bool is_one_part(const h5fast_source *source, int64_t at, const superblock *block) {
  window driver;
  return block->driver < (uint64_t)(source->size - at) &&
         look(source, at + (int64_t)block->driver, &driver, NULL) == H5FAST_OK &&
         (memcmp(driver.bytes + 8, "NCSAfami", 8) == 0 ||
          memcmp(driver.bytes + 8, "NCSAmult", 8) == 0);
}

/* Asking is slow, so it waits for a sign of a writer: the superblock's flag, or no sound
 * superblock. A writer sets the flag when it opens the file, so one that is older than a day is
 * taken as stale. */
static h5fast_status refuse_if_locked(const h5fast_source *source, h5fast_error *error) {
  const h5fast_stamp *stamp = &source->stamp;
  if (source->descriptor < 0 || stamp->status_changed_ns < h5fast_date_ns() - H5FAST_DAY_NS ||
      !h5fast_descriptor_is_locked(source->descriptor, stamp->inode, source->is_duplicate)) {
    return H5FAST_OK;
  }
  return h5fast_fail(error, H5FAST_E_CHANGED, source->name, NULL,
                     "the file is being written: a writer holds its lock; wait until the writer "
                     "closes it, or pass locking=False");
}

static h5fast_status check(const h5fast_source *source, const window *view, bool refuse_writers,
                           h5fast_error *error) {
  const superblock block = parse(view->bytes);
  if (block.version > NEWEST_VERSION) {
    return h5fast_fail(error, H5FAST_E_UNSUPPORTED, source->name, NULL,
                       "its superblock has version %u, and only 0 to %d are known; upgrade h5fast, "
                       "or copy the file again if it may be damaged",
                       block.version, NEWEST_VERSION);
  }
  if (view->size < block.size) {
    return truncated(source, "more than ", (uint64_t)view->at + block.size, error);
  }
  if (!block.width || block.end < block.base || block.end - block.base > INT64_MAX) {
    return h5fast_fail(error, H5FAST_E_FORMAT, source->name, NULL,
                       "its superblock is damaged; download or copy the file again");
  }
  if (refuse_writers && (block.flags & (OPEN_FOR_WRITING | OPEN_FOR_SWMR_WRITING))) {
    /* Some releases of libhdf5 left the flag set in finished files of the older versions. */
    if (block.version >= 3) {
      return h5fast_fail(error, H5FAST_E_CHANGED, source->name, NULL,
                         "the file is being written, or its writer never closed it; wait for the "
                         "writer, run `h5clear -s` if it has died, or pass locking=False");
    }
    H5FAST_TRY(refuse_if_locked(source, error));
  }
  /* `base` is where the writer put the superblock. A header added since has moved everything. */
  const uint64_t needed = block.end - block.base + (uint64_t)view->at;
  if (needed <= (uint64_t)source->size) return H5FAST_OK;
  if (is_one_part(source, view->at, &block)) {
    return h5fast_fail(error, H5FAST_E_UNSUPPORTED, source->name, NULL,
                       "this is one part of a file written by the family or multi driver; join the "
                       "parts with `h5repart` or `h5repack`");
  }
  return truncated(source, "", needed, error);
}

static h5fast_status refuse_foreign(const h5fast_source *source, const window *head,
                                    h5fast_error *error) {
  const char *subject = source->in_archive ? "the file in this zip archive" : "this";
  const char *what = h5fast_describe_foreign(head->bytes, head->size, source->size);
  if (source->size == 0) {
    what = "an empty file (0 bytes), not HDF5; download or write it again";
  } else if (!what) {
    what = "not an HDF5 file: it has no HDF5 signature; check the path, and how the file was made";
  }
  return h5fast_fail(error, H5FAST_E_FORMAT, source->name, NULL, "%s is %s", subject, what);
}

static h5fast_status probe(h5fast_source *source, bool refuse_writers, int64_t max_bytes,
                           int64_t *superblock_at, h5fast_error *error) {
  window head, view;
  H5FAST_TRY(search(source, &head, &view, error));
  /* A member can lie where a user block would end, but then its superblock does not say so. */
  if (starts_as_zip(&head) &&
      !(has_signature(&view) && parse(view.bytes).base == (uint64_t)view.at)) {
    H5FAST_TRY(h5fast_zip_narrow(source, max_bytes, error));
    H5FAST_TRY(search(source, &head, &view, error));
  }
  if (!has_signature(&view)) return refuse_foreign(source, &head, error);
  /* These reads have set the access time. Asking whether to set it again costs a tenth of a short
   * read. A duplicate's flags are its owner's. */
  if (source->descriptor >= 0 && !source->is_duplicate)
    h5fast_descriptor_keep_access_time(source->descriptor);
  *superblock_at = view.at;
  return check(source, &view, refuse_writers, error);
}

h5fast_status h5fast_probe(h5fast_source *source, bool refuse_writers, int64_t max_bytes,
                           int64_t *superblock_at, h5fast_error *error) {
  h5fast_status status = probe(source, refuse_writers, max_bytes, superblock_at, error);
  if (status == H5FAST_E_FORMAT && refuse_writers) H5FAST_TRY(refuse_if_locked(source, error));
  return status;
}
