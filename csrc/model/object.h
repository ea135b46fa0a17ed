/* The description of a group, dataset or named type. It does not change once made, so any thread
 * may use it without a lock. catalog/object.h finds, counts and frees objects. */
#ifndef H5FAST_MODEL_OBJECT_H
#define H5FAST_MODEL_OBJECT_H

#include "codec/codec.h"
#include "model/file.h"
#include "model/selection.h"

typedef enum {
  H5FAST_STORAGE_CONTIGUOUS,
  H5FAST_STORAGE_CHUNKED,
  H5FAST_STORAGE_UNWRITTEN, /* contiguous, but never allocated: all fill */
  H5FAST_STORAGE_COMPACT,
  H5FAST_STORAGE_VIRTUAL,
  H5FAST_STORAGE_EXTERNAL
} h5fast_storage;

/* One stretch of a dataset that is stored outside HDF5. */
typedef struct {
  const char *name;
  int64_t offset;
  uint64_t size;
} h5fast_raw_file;

typedef struct h5fast_object {
  atomic_int references;
  h5fast_file *file;  /* past an external link, not the file in which the lookup began */
  uint64_t address;   /* of its header: its identity within the file */
  char *name;         /* the absolute path by which it was reached */
  h5fast_arena arena; /* holds whatever the description points to */
  h5fast_kind kind;
  const char *declined;           /* the feature for which our parser left it to libhdf5, or NULL */
  h5fast_type type;               /* of a dataset or a named type */
  const h5fast_error *type_error; /* why a named type's `type` could not be read, or NULL */

  /* Datasets only. */
  int rank; /* -1 for a null dataspace */
  int64_t *shape, *max_shape;
  h5fast_storage storage;
  int64_t offset;       /* in the source, of contiguous or compact data */
  int64_t stored_bytes; /* of contiguous or compact data, as the file states it */
  int64_t *chunk_shape;
  h5fast_pipeline pipeline; /* `chunk_bytes` is 0 where the stored size of an item is unknown */
  bool raw_edge_chunks;     /* chunks that cross the dataset's edge skipped every filter */
  const uint8_t *fill;      /* an unwritten item, as stored; NULL for zeros, unless a number */
  bool is_never_filled;     /* libhdf5 leaves a reader's memory as it is for unwritten items */
  int raw_file_count;
  const h5fast_raw_file *raw_files;
  const char *slow_reason; /* what keeps it off the fast path, or NULL */
  const char *damage;      /* why it cannot be read at all, or NULL */

  /* What other folders keep for the object, each for itself. */
  struct h5fast_format_object *format;     /* in `arena`; NULL unless we parsed its header */
  struct h5fast_hdf5_object *_Atomic hdf5; /* NULL until libhdf5 has opened it */
  const struct h5fast_virtual *virtual;    /* NULL unless it is; its file owns this */
  _Atomic uint8_t *_Atomic checked_chunks; /* a bit for each that has passed read/guard.c */
  struct h5fast_shelf *shelf;              /* its decoded chunks, or NULL */
} h5fast_object;

/* Whether a dataset on the fast path has all its items, in C order, at `offset`. */
static inline bool h5fast_is_one_run(const h5fast_object *dataset) {
  return dataset->storage == H5FAST_STORAGE_CONTIGUOUS ||
         dataset->storage == H5FAST_STORAGE_COMPACT;
}

/* Where one chunk is stored. */
typedef struct {
  int64_t offset;     /* in the source */
  int64_t size;       /* 0: never written, so all fill */
  uint32_t skip_mask; /* bit i: the writer skipped filter i */
} h5fast_chunk;

/* h5fast_fail, naming the object and its file. */
#define H5FAST_OBJECT_FAIL(error, status, object, ...) \
  h5fast_fail(error, status, (object)->file->name, (object)->name, __VA_ARGS__)
#define H5FAST_OBJECT_FAIL_MEMORY(error, object) \
  h5fast_fail_memory(error, (object)->file->name, (object)->name)
#define H5FAST_OBJECT_FAIL_ARENA(error, object, arena) \
  h5fast_arena_fail(arena, error, (object)->file->name, (object)->name)

/* Names the chunk whose first element is `origin`, and its `problem`. */
h5fast_status h5fast_chunk_fail(const h5fast_object *dataset, const int64_t *origin,
                                h5fast_status status, const char *problem, h5fast_error *error);

#endif
