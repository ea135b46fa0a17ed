/* libhdf5's identifiers for our files and objects. */
#include <stdlib.h>

#include "libhdf5/driver.h"
#include "libhdf5/internal.h"

static h5fast_status try_opening(h5fast_file *file, const char *object, h5fast_error *error) {
  file->hdf5 = calloc(1, sizeof(struct h5fast_hdf5_file));
  if (!file->hdf5) return h5fast_fail_memory(error, file->name, object);
  /* Whoever closes the file sets `closed` and then looks at `hdf5`, so one of us sees the other. */
  h5fast_status status = H5FAST_OK;
  if (file->closed) {
    status = h5fast_file_fail_closed(file, object, error);
  } else if ((file->hdf5->id = h5fast_driver_open(file)) < 0 ||
             (!file->format && (file->root = h5fast_id_address(file->hdf5->id)) == HADDR_UNDEF)) {
    status = h5fast_hdf5_fail(error, file->name, object, "open the file");
  }
  if (!status && h5fast_driver_has_missed()) status = h5fast_driver_take_failure(error);
  if (status) h5fast_hdf5_close(file);
  return status;
}

h5fast_status h5fast_hdf5_open(h5fast_file *file, h5fast_error *error) {
  h5fast_attempts attempts = {.file = file, .error = error};
  while (h5fast_attempt(&attempts)) attempts.status = try_opening(file, NULL, error);
  return attempts.status;
}

void h5fast_hdf5_close(h5fast_file *file) {
  H5FAST_HOLD_LOCK();
  if (!file->hdf5) return;
  h5fast_declared_types_free(file);
  if (file->hdf5->id > 0) H5Fclose(file->hdf5->id); /* and with it every object in the file */
  free(file->hdf5);
  file->hdf5 = NULL;
}

/* An open dataset costs libhdf5 over 10 KB, and a program may hold a million objects. So only the
 * latest keep their identifiers, in a ring of slots, and the others reopen by address. */
enum { SLOT_COUNT = 512 };

static struct h5fast_hdf5_object {
  h5fast_object *owner; /* NULL if the slot is free */
  hid_t id;
} slots[SLOT_COUNT];

static bool is_open(const h5fast_object *object) {
  return object->hdf5 && object->hdf5->owner == object;
}

void h5fast_hdf5_close_object(h5fast_object *object) {
  H5FAST_HOLD_LOCK();
  if (!is_open(object)) return;
  if (object->file->hdf5) H5Oclose(object->hdf5->id);
  object->hdf5->owner = NULL;
}

/* libhdf5 keeps up to 8 MiB of chunks for each open dataset, so only the latest few stay open. */
void h5fast_limit_chunk_caches(const h5fast_object *dataset) {
  static struct h5fast_hdf5_object *latest[8];
  static size_t next;
  const size_t count = sizeof latest / sizeof *latest;
  for (size_t i = 0; i < count; i++) {
    if (latest[i] == dataset->hdf5) return;
  }
  if (latest[next] && latest[next]->owner) h5fast_hdf5_close_object(latest[next]->owner);
  latest[next] = dataset->hdf5;
  next = (next + 1) % count;
}

/* The only way to empty libhdf5's cache of metadata. The allowed sources stay. */
static h5fast_status reopen(const h5fast_object *object, h5fast_error *error) {
  h5fast_file *file = object->file;
  for (struct h5fast_hdf5_object *slot = slots; slot < slots + SLOT_COUNT; slot++) {
    if (slot->owner && slot->owner->file == file) h5fast_hdf5_close_object(slot->owner);
  }
  if (file->hdf5->id > 0) H5Fclose(file->hdf5->id);
  file->hdf5->must_reopen = false;
  if ((file->hdf5->id = h5fast_driver_open(file)) >= 0) return H5FAST_OK;
  file->hdf5->must_reopen = true;
  return h5fast_fail_in(object, "open the file", error);
}

h5fast_status h5fast_hdf5_ensure_open(const h5fast_object *object, h5fast_error *error) {
  if (object->file->closed) return h5fast_file_fail_closed(object->file, object->name, error);
  if (!object->file->hdf5) return try_opening(object->file, object->name, error);
  return object->file->hdf5->must_reopen ? reopen(object, error) : H5FAST_OK;
}

h5fast_status h5fast_borrow_id(h5fast_object *object, hid_t *id, h5fast_error *error) {
  static int next_slot;
  H5FAST_TRY(h5fast_hdf5_ensure_open(object, error));
  if (!is_open(object)) {
    struct h5fast_hdf5_object *slot = &slots[next_slot];
    if (slot->owner) h5fast_hdf5_close_object(slot->owner);
    slot->id = h5fast_open_address(object->file->hdf5->id, object->address);
    if (slot->id < 0) return h5fast_fail_in(object, "open it", error);
    slot->owner = object;
    object->hdf5 = slot;
    next_slot = (next_slot + 1) % SLOT_COUNT;
  }
  *id = object->hdf5->id;
  return H5FAST_OK;
}
