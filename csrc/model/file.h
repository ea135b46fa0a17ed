/* An open file. catalog/file.h opens and closes one. */
#ifndef H5FAST_MODEL_FILE_H
#define H5FAST_MODEL_FILE_H

#include "source/source.h"

struct h5fast_file {
  atomic_int references; /* the opener's, and one for each object */
  char padding[64]; /* so that counting those does not take the rest from other cores' caches */
  atomic_bool closed;
  struct h5fast_cache *cache;  /* of decoded chunks, or NULL */
  h5fast_source *source;       /* readable until the last of its users has left */
  h5fast_open_options options; /* `threads` and `max_bytes` hold their defaults, not 0 */
  char *name;                  /* as given, for messages */
  char *path;                  /* absolute, or NULL if it was not opened by path */
  char *boundary;              /* the real folder that "nearby" means, or NULL */
  int64_t superblock;          /* its offset, from which addresses count */
  uint64_t root;               /* the root group's address */
  const char *declined;        /* the feature for which our parser left the whole file to libhdf5 */

  /* What other folders keep for the file, each for itself. */
  struct h5fast_format_file *format;        /* NULL unless we parse its metadata ourselves */
  struct h5fast_hdf5_file *_Atomic hdf5;    /* NULL unless libhdf5 has it open */
  struct h5fast_virtuals *_Atomic virtuals; /* NULL until a virtual dataset is found */
};

/* Only a trusted file is ever shown to libhdf5 or to a plugin. */
static inline bool h5fast_file_is_trusted(const h5fast_file *file) {
  return file->options.trusted >= 0;
}

h5fast_status h5fast_file_fail_closed(const h5fast_file *file, const char *object,
                                      h5fast_error *error);

#endif
