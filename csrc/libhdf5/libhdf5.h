/* What the catalog asks of libhdf5. Every function takes the lock itself. Identifiers are int64_t
 * here, so that only this folder includes hdf5.h.
 *
 * Nothing may wait for a remote file under the lock. Opening and h5fast_hdf5_metadata see to that
 * themselves. Any other call that reads the file belongs inside H5FAST_UNTIL_FETCHED. */
#ifndef H5FAST_LIBHDF5_H
#define H5FAST_LIBHDF5_H

#include "model/metadata.h"

/* ---- The library ---- */

H5FAST_PRIVATE void h5fast_hdf5_version(unsigned version[3]);
/* A folder to search for filter plugins, once a dataset needs one. The first call counts. */
H5FAST_PRIVATE void h5fast_hdf5_add_plugin_folder(const char *folder);
/* For hosts whose threads may be ended inside libhdf5, where its exit handler would hang. */
H5FAST_PRIVATE void h5fast_hdf5_skip_exit_handler(void);

/* Whether libhdf5 can now undo this filter, after registering ours or loading a plugin. */
bool h5fast_hdf5_provide_filter(uint32_t id);
/* Explains why it cannot. */
h5fast_status h5fast_hdf5_fail_filter(const h5fast_object *dataset, uint32_t id,
                                      h5fast_error *error);
/* Before 2.2 it accepts a chunk that decodes to too few bytes, and gives its own heap for the rest.
 */
bool h5fast_hdf5_checks_chunk_sizes(void);

/* ---- Files and objects ---- */

/* Sets the file's `hdf5`, and its `root` unless we have parsed that. `object` is for messages. */
h5fast_status h5fast_hdf5_open(h5fast_file *file, const char *object, h5fast_error *error);
/* Opens the object's file if libhdf5 has not needed it so far. H5FAST_E_CLOSED if that is closed.
 */
h5fast_status h5fast_hdf5_ensure_open(const h5fast_object *object, h5fast_error *error);
void h5fast_hdf5_close(h5fast_file *file);

/* `describe` leaves out a virtual dataset's shape, which may depend on its sources. */
extern const h5fast_metadata h5fast_hdf5_metadata;
h5fast_status h5fast_hdf5_describe_shape(h5fast_object *dataset, h5fast_error *error);

/* Runs through a whole path, from the root if `group` is NULL, far quicker than a link at a time.
 * False unless it stays in the file and ends in a hard link. */
bool h5fast_hdf5_find_path(h5fast_file *file, h5fast_object *group, const char *path,
                           uint64_t *address);

/* A chunk's stored size. libhdf5 fails alike for one that was never written and for a damaged
 * index, so both give 0, and reading the data tells them apart. */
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

/* The folder in which libhdf5 will look for the dataset's raw files, or "". Only it knows: it read
 * HDF5_EXTFILE_PREFIX when it started, and the variable may have changed since. */
h5fast_status h5fast_hdf5_raw_file_prefix(h5fast_object *dataset, h5fast_arena *arena,
                                          const char **prefix, h5fast_error *error);

/* ---- Reading data ---- */

/* The arguments for one H5Dread. */
typedef struct {
  h5fast_object *object;
  const h5fast_part *part;
  void *out;
  int64_t items; /* in `out` */
  int64_t dataset, memory_type, memory_space, file_space, options;
  bool is_whole; /* so H5LTread_dataset will do */
} h5fast_transfer;

/* If it succeeds it keeps the lock, and the caller reads and then calls h5fast_transfer_end. Use
 * h5fast_dataset_begin_transfer, which first checks that libhdf5 can be trusted with the read. */
h5fast_status h5fast_transfer_begin(h5fast_object *dataset, const h5fast_part *part, void *out,
                                    h5fast_transfer *transfer, h5fast_error *error);
/* H5Dread, for callers that cannot include hdf5.h. */
int h5fast_transfer_run(const h5fast_transfer *transfer, void *out);
/* `result` is what the read returned. */
H5FAST_PRIVATE h5fast_status h5fast_transfer_end(h5fast_transfer *transfer, int result,
                                                 h5fast_error *error);

#endif
