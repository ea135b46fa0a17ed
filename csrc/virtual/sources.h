/* The datasets that virtual ones draw on. Each is opened when a read first touches it. The process
 * keeps the latest open, up to a quarter of its limit on descriptors. */
#ifndef H5FAST_VIRTUAL_SOURCES_H
#define H5FAST_VIRTUAL_SOURCES_H

#include "base/lru.h"
#include "model/object.h"

typedef struct h5fast_virtual_source {
  const char *file_name, *name;
  bool was_missing; /* when the virtual dataset's shape was worked out from its sources */
  struct h5fast_virtual_source *next; /* of the same virtual dataset */

  /* Set once, when it is first opened. */
  bool is_known;
  char *path; /* of its file, if that is another local one */
  h5fast_stamp stamp;
  h5fast_watch *watch; /* a reference, if its file is local */
  /* In the virtual dataset's own file it is found again by these: kept open, it would keep that
   * file alive for ever. */
  char *own_name;
  uint64_t address;

  /* While it is kept open. */
  h5fast_object *object;
  bool is_in_named_file; /* rather than behind a link in it */
  h5fast_lru_node age;
} h5fast_virtual_source;

/* Guards all sources, and each file's table of virtual datasets. Nothing waits under it. */
void h5fast_virtual_lock(void);
void h5fast_virtual_unlock(void);

/* How many sources one read may hold open at a time. */
int h5fast_virtual_sources_at_once(void);

/* Gives a reference to a source of `dataset`. A missing one is H5FAST_E_EXTERNAL without `exists`.
 */
h5fast_status h5fast_virtual_source_open(h5fast_object *dataset, h5fast_virtual_source *source,
                                         h5fast_object **object, bool *exists, h5fast_error *error);
/* For one that has been opened: H5FAST_E_CHANGED unless its path still leads to the same bytes. */
h5fast_status h5fast_virtual_source_verify(const h5fast_object *dataset,
                                           const h5fast_virtual_source *source,
                                           h5fast_error *error);
/* Stops keeping it open. */
void h5fast_virtual_source_close(h5fast_virtual_source *source);

#endif
