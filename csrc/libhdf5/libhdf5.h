/* What the rest of the core asks of libhdf5. Only this folder includes hdf5.h. */
#ifndef H5FAST_LIBHDF5_H
#define H5FAST_LIBHDF5_H

#include "model/metadata.h"
#include "model/request.h"
#include "remote/misses.h"

/* ---- Attempts ---- */

/* Work that reads a file through libhdf5 is the body of this loop, which holds the lock for it:
 *
 *   h5fast_attempts attempts = {.file = file, .error = error};
 *   while (h5fast_attempt(&attempts)) attempts.status = work();
 *
 * Nothing may wait for a remote file under the lock, so the work is repeated for as long as it
 * misses bytes: see remote/misses.h. It must be safe to repeat even after it has succeeded, since
 * libhdf5 hides some failures. The calls below that are marked "in an attempt" are such work. */
typedef struct {
  const h5fast_file *file;
  h5fast_error *error;
  h5fast_status status;
  /* If true, a read of raw data that is not cached is noted and skipped, so one attempt finds all
   * the missing ranges. That is safe only where libhdf5 will neither cache nor decode them. */
  bool lets_data_pass;
  bool is_under_way;
  h5fast_misses misses;
} h5fast_attempts;

bool h5fast_attempt(h5fast_attempts *attempts);

/* ---- The library ---- */

void h5fast_hdf5_version(unsigned version[3]);
/* A folder to search for filter plugins, once a dataset needs one. The first call counts. */
void h5fast_hdf5_add_plugin_folder(const char *folder);
/* For hosts whose threads may be ended inside libhdf5, where its exit handler would hang. */
void h5fast_hdf5_skip_exit_handler(void);

/* The codec that calls whichever plugin a filter needs, once h5fast_plugins_find has found it. */
extern const struct h5fast_codec h5fast_plugins;
/* Whether there is a plugin for each of the filters that are not built in. */
bool h5fast_plugins_find(const h5fast_pipeline *pipeline);

/* Whether libhdf5 can now undo this filter, after registering ours or loading a plugin. */
bool h5fast_hdf5_provide_filter(uint32_t id);
/* Explains why it cannot. */
h5fast_status h5fast_hdf5_fail_filter(const h5fast_object *dataset, uint32_t id,
                                      h5fast_error *error);
/* Before 2.2 it accepts a chunk that decodes to too few bytes, and gives its own heap for the rest.
 */
bool h5fast_hdf5_checks_chunk_sizes(void);

/* ---- Files and objects ---- */

/* Sets the file's `hdf5`, and its `root` unless we have parsed that. */
h5fast_status h5fast_hdf5_open(h5fast_file *file, h5fast_error *error);
void h5fast_hdf5_close(h5fast_file *file);

/* In an attempt. `describe` leaves out a virtual dataset's shape, which may depend on its sources.
 */
extern const h5fast_metadata h5fast_hdf5_metadata;
h5fast_status h5fast_hdf5_describe_shape(h5fast_object *dataset, h5fast_error *error);

/* Runs through a whole path, from the root if `group` is NULL, far quicker than a link at a time.
 * False unless it stays in the file and ends in a hard link. */
bool h5fast_hdf5_find_path(h5fast_file *file, h5fast_object *group, const char *path,
                           uint64_t *address);

/* These three are in an attempt. A chunk's stored size. libhdf5 fails alike for one that was never
 * written and for a damaged index, so both give 0, and reading the data tells them apart. */
h5fast_status h5fast_hdf5_size_chunk(h5fast_object *dataset, const int64_t *origin, int64_t *size,
                                     h5fast_error *error);
/* Reads that many bytes, as they are stored, and sets the chunk's mask. */
h5fast_status h5fast_hdf5_read_chunk(h5fast_object *dataset, const int64_t *origin,
                                     h5fast_chunk *chunk, void *out, h5fast_error *error);
/* Turns a decoded chunk's items into the memory form of `type`, in place. */
h5fast_status h5fast_hdf5_convert_chunk(h5fast_object *dataset, const h5fast_type *type,
                                        void *items, h5fast_error *error);

/* Has libhdf5 drop what it caches for the object, such as decoded chunks. */
void h5fast_hdf5_close_object(h5fast_object *object);

/* ---- Other files ---- */

/* In an attempt. The folder in which libhdf5 will look for the dataset's raw files, or "". Only it
 * knows: it read HDF5_EXTFILE_PREFIX when it started, and the variable may have changed since. */
h5fast_status h5fast_hdf5_raw_file_prefix(h5fast_object *dataset, h5fast_arena *arena,
                                          const char **prefix, h5fast_error *error);

/* ---- Reading data ---- */

/* One transfer, made by `call->transfer`. read/guard.h says whether libhdf5 can be trusted with it.
 */
h5fast_status h5fast_hdf5_read(h5fast_object *dataset, const h5fast_part *part, void *out,
                               const h5fast_call *call, h5fast_error *error);

#endif
