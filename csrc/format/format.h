/* h5fast's own parser of HDF5 metadata, after version 4.0 of the file format specification.
 *
 * Every call has one of three results, besides the failures of memory and of the source:
 *
 *   parsed    H5FAST_OK
 *   damaged   H5FAST_E_FORMAT, naming the structure and its address
 *   declined  H5FAST_E_UNSUPPORTED: valid but rare, so left to libhdf5
 *
 * A call on a closed file gives H5FAST_E_CLOSED. Any number of threads may call at once.
 *
 * reader.h is how the parser sees a file, and the place to start. Each other file parses one
 * structure of the specification, and opens with its layout. In those tables O stands for the
 * file's size of offsets, and L for its size of lengths. */
#ifndef H5FAST_FORMAT_H
#define H5FAST_FORMAT_H

#include "base/address_set.h"
#include "model/metadata.h"
#include "source/hints.h"

/* Parses the superblock at `file->superblock`, and sets `file->format` and `file->root`. Ask for
 * `batch_reads` if each read of the source is a round trip: the parser then spends time on finding
 * out all that it needs from one level of an index, and reads that at once. */
h5fast_status h5fast_format_open(h5fast_file *file, bool batch_reads, h5fast_error *error);
/* No call on the file may be under way. Does nothing if `file->format` is NULL. */
void h5fast_format_close(h5fast_file *file);

/* The parser's answers. They take objects that this table's own `describe` has completed. */
extern const h5fast_metadata h5fast_format_metadata;

/* The address at the end of `path`, from `group` or, if that is NULL, the
 * root. Unless all its links are hard, and there, H5FAST_E_NOT_FOUND with no message. The path has
 * a slash before each name, and no ".". */
h5fast_status h5fast_format_find_path(const h5fast_file *file, const h5fast_object *group,
                                      const char *path, uint64_t *address, h5fast_error *error);

/* `origins` has a row for each chunk: the coordinates of its first element. */
h5fast_status h5fast_format_locate_chunks(h5fast_object *dataset, const int64_t *origins,
                                          size_t count, h5fast_chunk *chunks, h5fast_error *error);

/* ---- For a file whose reads are batched. Damage is left for whoever then asks. ---- */

enum { H5FAST_PREFETCH_BYTES = 32 << 20 };

/* Caches the links and headers below the group at `address`, a level of the tree at a time, down to
 * `levels` (negative for all), or until it has read `budget` bytes. Each group whose members have
 * been dealt with goes in `done`. */
h5fast_status h5fast_format_prefetch_tree(const h5fast_file *file, uint64_t address, int levels,
                                          int64_t budget, h5fast_address_set *done,
                                          h5fast_error *error);

/* `get` gives each chunk's dataset, and its first element. */
typedef struct {
  const h5fast_object *(*get)(void *context, size_t number, const int64_t **origin);
  void *context;
  size_t count;
} h5fast_chunk_list;

/* Caches the next level of what locating these chunks of the file will read. With `hints`, it reads
 * nothing, and tells them what it would read. */
h5fast_status h5fast_format_prefetch_chunks(const h5fast_file *file, h5fast_chunk_list chunks,
                                            h5fast_hints *hints, h5fast_error *error);

/* ---- Declining ---- */

/* The feature that this thread's last call declined, as a static phrase such as "a cache image". */
const char *h5fast_format_declined(void);

#endif
