#include "virtual/sources.h"

#include <stdlib.h>
#include <string.h>

#include "catalog/external.h"
#include "catalog/object.h"
#include "catalog/virtual_hooks.h"
#include "os/locks.h"

/* A file costs libhdf5 over half a MiB, so fewer of those are kept. */
enum { MOST_KEPT = 1024, MOST_KEPT_IN_LIBHDF5 = 64, MOST_AT_ONCE = 64 };

static h5fast_lru kept;

void h5fast_virtual_lock(void) {
  h5fast_acquire(H5FAST_LOCK_VIRTUAL_SOURCES);
}

void h5fast_virtual_unlock(void) {
  h5fast_release(H5FAST_LOCK_VIRTUAL_SOURCES);
}

static int most_kept(void) {
  return (int)H5FAST_MAX(H5FAST_MIN(h5fast_descriptor_limit() / 4, MOST_KEPT), 1);
}

int h5fast_virtual_sources_at_once(void) {
  return H5FAST_MIN(most_kept() / 4 + 1, MOST_AT_ONCE);
}

/* ---- Keeping them open. Under the lock. ---- */

static h5fast_virtual_source *source_of(h5fast_lru_node *age) {
  return H5FAST_LRU_ENTRY(age, h5fast_virtual_source, age);
}

/* Returns the reference that was kept, to be released with no lock held. */
static h5fast_object *evict(h5fast_virtual_source *source) {
  h5fast_object *object = source->object;
  if (!object) return NULL;
  h5fast_lru_remove(&kept, &source->age);
  source->object = NULL;
  return object;
}

/* ---- Opening ---- */

void h5fast_virtual_source_close(h5fast_virtual_source *source) {
  h5fast_virtual_lock();
  h5fast_object *object = evict(source);
  h5fast_virtual_unlock();
  h5fast_object_release(object);
}

static void trim(int most) {
  for (;;) {
    h5fast_virtual_lock();
    h5fast_object *object = kept.weight > most ? evict(source_of(kept.oldest)) : NULL;
    h5fast_virtual_unlock();
    if (!object) return;
    h5fast_object_release(object);
  }
}

void h5fast_virtual_sources_give_way(void) {
  for (;;) {
    h5fast_virtual_lock();
    h5fast_lru_node *age = kept.oldest;
    while (age && h5fast_source_descriptor(source_of(age)->object->file->source) < 0) {
      age = age->newer;
    }
    h5fast_object *object = age ? evict(source_of(age)) : NULL;
    h5fast_virtual_unlock();
    if (!object) return;
    h5fast_object_release(object);
  }
}

static h5fast_status fail_changed(const h5fast_object *dataset, const h5fast_virtual_source *source,
                                  h5fast_error *error) {
  return H5FAST_OBJECT_FAIL(error, H5FAST_E_CHANGED, dataset,
                            "its virtual source '%.160s' has changed or gone; open the file "
                            "again" H5FAST_IF_ONLY_TOUCHED,
                            source->path ? source->path : source->file_name);
}

h5fast_status h5fast_virtual_source_verify(const h5fast_object *dataset,
                                           const h5fast_virtual_source *source,
                                           h5fast_error *error) {
  bool ignores_changes = dataset->file->source->ignores_changes;
  return !source->path || h5fast_watch_is_at(source->watch, source->path, ignores_changes)
             ? H5FAST_OK
             : fail_changed(dataset, source, error);
}

/* Consecutive sources often share a file, which is then opened once. */
static h5fast_file *borrow_from_neighbour(const h5fast_virtual_source *source) {
  const h5fast_virtual_source *next = source->next;
  if (!next || strcmp(next->file_name, source->file_name) != 0) return NULL;
  h5fast_virtual_lock();
  h5fast_file *file = next->object && next->is_in_named_file ? next->object->file : NULL;
  if (file) h5fast_file_retain(file);
  h5fast_virtual_unlock();
  return file;
}

static h5fast_status find(h5fast_object *dataset, const h5fast_virtual_source *source,
                          h5fast_object **object, bool *is_in_named_file, bool *exists,
                          h5fast_error *error) {
  h5fast_file *file = dataset->file;
  if (strcmp(source->file_name, ".") == 0) {
    h5fast_file_retain(file);
  } else if (!(file = borrow_from_neighbour(source))) {
    H5FAST_TRY(h5fast_external_open(dataset->file, dataset->name, H5FAST_ROUTE_VIRTUAL,
                                    source->file_name, &file, exists, error));
  }
  h5fast_status status = file != dataset->file && file->source->in_archive
                             ? h5fast_fail(error, H5FAST_E_EXTERNAL, file->name, NULL,
                                           "an archive cannot be a virtual source; extract it")
                             : h5fast_object_find(file, NULL, source->name, object, error);
  *is_in_named_file = !status && (*object)->file == file;
  h5fast_file_release(file);
  if (status == H5FAST_OK && (*object)->kind != H5FAST_DATASET) {
    status = H5FAST_OBJECT_FAIL(error, H5FAST_E_NOT_FOUND, *object, "it is not a dataset");
    h5fast_object_release(*object);
  }
  if ((*exists = status != H5FAST_E_NOT_FOUND)) return status;
  /* Only the lookup's own message names what is missing, which may lie behind a link. */
  return H5FAST_OBJECT_FAIL(
      error, status, dataset,
      "a virtual source is missing; restore it, or read only the other parts (%s)",
      error ? error->message : "");
}

static h5fast_status keep(const h5fast_object *dataset, h5fast_virtual_source *source,
                          h5fast_object *object, bool is_in_named_file, h5fast_error *error) {
  const h5fast_file *file = object->file;
  bool is_own = file == dataset->file;
  const char *original = is_own ? object->name : file->path;
  char *text = original ? strdup(original) : NULL;
  if (original && !text) return H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
  int most = most_kept();
  h5fast_virtual_lock();
  if (!source->is_known) {
    source->is_known = true;
    *(is_own ? &source->own_name : &source->path) = text;
    source->address = object->address;
    source->stamp = file->source->stamp;
    source->watch = h5fast_watch_retain(file->source->watch);
    text = NULL;
  }
  bool is_same = h5fast_stamp_is_unchanged(&source->stamp, &file->source->stamp,
                                           dataset->file->source->ignores_changes);
  if (is_same && !is_own && !source->object && !dataset->file->closed) {
    h5fast_object_retain(source->object = object);
    source->is_in_named_file = is_in_named_file;
    int weight = file->hdf5 || object->slow_reason ? most / MOST_KEPT_IN_LIBHDF5 + 1 : 1;
    h5fast_lru_add(&kept, &source->age, weight);
  }
  h5fast_virtual_unlock();
  free(text);
  trim(most);
  return is_same ? H5FAST_OK : fail_changed(dataset, source, error);
}

h5fast_status h5fast_virtual_source_open(h5fast_object *dataset, h5fast_virtual_source *source,
                                         h5fast_object **object, bool *exists,
                                         h5fast_error *error) {
  *exists = true;
  h5fast_virtual_lock();
  bool is_known = source->is_known, is_in_named_file;
  if ((*object = source->object)) {
    h5fast_object_retain(*object);
    h5fast_lru_touch(&kept, &source->age, 0);
  }
  h5fast_virtual_unlock();
  if (*object) return H5FAST_OK;
  if (is_known && source->own_name) {
    return h5fast_object_at(dataset->file, source->address, source->own_name, object, error);
  }
  if (is_known) H5FAST_TRY(h5fast_virtual_source_verify(dataset, source, error));
  h5fast_object *found;
  h5fast_status status = find(dataset, source, &found, &is_in_named_file, exists, error);
  if (status == H5FAST_E_NOT_FOUND) {
    status = H5FAST_E_EXTERNAL;
    if (error) error->status = status;
  }
  H5FAST_TRY(status);
  if ((status = keep(dataset, source, found, is_in_named_file, error))) {
    h5fast_object_release(found);
  } else {
    *object = found;
  }
  return status;
}
