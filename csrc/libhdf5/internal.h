/* What the files of this folder share. All of it is used under the lock. */
#ifndef H5FAST_LIBHDF5_INTERNAL_H
#define H5FAST_LIBHDF5_INTERNAL_H

#include "libhdf5/libhdf5.h"
#include "libhdf5/lock.h"
#include "libhdf5/versions.h"

static inline void h5fast_close_id(const hid_t *id) {
  if (*id > 0) H5Idec_ref(*id);
}

/* Declares an identifier that is closed when the enclosing block is left. */
#define H5FAST_OWNED __attribute__((cleanup(h5fast_close_id))) hid_t

/* ---- errors.c ---- */

/* Explains the libhdf5 call that has just failed, under the same hold of the lock and before any
 * other libhdf5 call. `doing` completes "cannot ...". What our driver saw (a changed file, a
 * refused one, an I/O error) wins over libhdf5's words for it. */
h5fast_status h5fast_hdf5_fail(h5fast_error *error, const char *file, const char *object,
                               const char *doing);

static inline h5fast_status h5fast_fail_in(const h5fast_object *object, const char *doing,
                                           h5fast_error *error) {
  return h5fast_hdf5_fail(error, object->file->name, object->name, doing);
}

/* After a call that succeeded: libhdf5 hides some of our driver's failures. */
h5fast_status h5fast_check_hidden_failure(const h5fast_object *object, h5fast_error *error);
h5fast_status h5fast_fail_descriptors(h5fast_error *error, const char *file, const char *object,
                                      const char *doing, int cause);

/* ---- handles.c ---- */

struct h5fast_hdf5_file {
  hid_t id;
  size_t address_bytes; /* 0 until a reference is read */
  bool must_reopen;     /* libhdf5 may have cached a part of an object header as if it were all */
  void *declared_types; /* see field_order.c */
};

/* Opens the object's file if libhdf5 has not needed it so far. H5FAST_E_CLOSED if it is closed. */
h5fast_status h5fast_hdf5_ensure_open(const h5fast_object *object, h5fast_error *error);
/* For a dataset that has just been borrowed, and whose chunks libhdf5 is about to cache. */
void h5fast_limit_chunk_caches(const h5fast_object *dataset);

/* The identifier that we keep for the object, valid until many others have been borrowed. */
h5fast_status h5fast_borrow_id(h5fast_object *object, hid_t *id, h5fast_error *error);

/* Declares `id` as that identifier, or returns. */
#define H5FAST_ENTER(object, id, error) \
  hid_t id;                             \
  H5FAST_TRY(h5fast_borrow_id(object, &id, error))

/* ---- types.c and field_order.c ---- */

/* Takes over `id`: the type of `owner`, or of its `attribute` if that is not NULL. */
h5fast_status h5fast_describe_type(const h5fast_object *owner, const char *attribute, hid_t id,
                                   h5fast_arena *arena, h5fast_type *type, h5fast_error *error);
/* A new identifier for the type's memory form, or an invalid one. */
hid_t h5fast_memory_type(const h5fast_type *type);
/* Completes items that libhdf5 has read: it does not convert references with narrow addresses. */
void h5fast_widen_references(const h5fast_file *file, const h5fast_type *type, void *items,
                             int64_t count);
/* Moves the values that libhdf5 has allocated for these items into the arena. */
bool h5fast_adopt_values(const h5fast_type *type, void *items, int64_t count, h5fast_arena *arena);

/* Takes over `type`, and returns one whose fields are in the order that the file declares. */
int64_t h5fast_type_as_declared(const h5fast_object *owner, const char *attribute, int64_t type);
void h5fast_declared_types_free(h5fast_file *file);

/* ---- links.c ---- */

/* H5FAST_DATASET, H5FAST_DATATYPE or else 0, for an object that could not be described. */
h5fast_kind h5fast_hdf5_kind_of_unopened(const h5fast_object *object);

/* ---- spaces.c ---- */

/* `max_shape` may be NULL. */
h5fast_status h5fast_describe_space(const h5fast_object *owner, hid_t space, h5fast_arena *arena,
                                    int *rank, int64_t **shape, int64_t **max_shape,
                                    h5fast_error *error);

/* ---- filters.c ---- */

/* Registers a decode-only filter of ours; false for ids that we lack, or that are libhdf5's own. */
bool h5fast_filter_register(uint32_t id);
/* Bounds what those filters allocate on this thread, until it is called with NULL. */
void h5fast_filters_expect(const h5fast_pipeline *pipeline);

/* ---- The members of h5fast_hdf5_metadata ---- */

#define H5FAST_DECLARE(question) __typeof__(*h5fast_hdf5_metadata.question) h5fast_hdf5_##question
H5FAST_DECLARE(describe);
H5FAST_DECLARE(find_link);
H5FAST_DECLARE(list_links);
H5FAST_DECLARE(count_links);
H5FAST_DECLARE(find_attribute);
H5FAST_DECLARE(list_attributes);
H5FAST_DECLARE(count_attributes);
H5FAST_DECLARE(read_attribute);
H5FAST_DECLARE(read_fill);
H5FAST_DECLARE(measure_chunks);
H5FAST_DECLARE(list_mappings);
H5FAST_DECLARE(read_region);

#endif
