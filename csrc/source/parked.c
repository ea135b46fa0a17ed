/* A parked source has given up its descriptor, and opens its file again for each read. */
#include <errno.h>

#include "source/local.h"

static h5fast_status fail_replaced(const h5fast_source *source, const char *object,
                                   h5fast_error *error) {
  return h5fast_fail(error, H5FAST_E_CHANGED, source->name, object,
                     "the file has changed or gone, and is one of too many to keep open; open it "
                     "again");
}

h5fast_status h5fast_source_reopen(const h5fast_source *source, int *descriptor, const char *object,
                                   h5fast_error *error) {
  *descriptor = source->parked_path ? h5fast_descriptor_open(source->parked_path)
                                    : h5fast_descriptor_duplicate(source->descriptor);
  if (*descriptor < 0) {
    return errno == ENOENT ? fail_replaced(source, object, error)
                           : h5fast_local_fail_system(source->name, object, "open it", error);
  }
  h5fast_stamp now;
  if (h5fast_stat_descriptor(*descriptor, &now) &&
      h5fast_stamp_is_same_file(&source->stamp, &now)) {
    return H5FAST_OK;
  }
  h5fast_descriptor_close(*descriptor);
  return fail_replaced(source, object, error);
}

static h5fast_status read_parked(const h5fast_source *source, const h5fast_read *reads, int count,
                                 const char *object, h5fast_error *error) {
  h5fast_source opened = h5fast_source_copy(source);
  H5FAST_TRY(h5fast_source_reopen(source, &opened.descriptor, object, error));
  h5fast_descriptor_keep_access_time(opened.descriptor);
  h5fast_status status = h5fast_local_read(&opened, reads, count, object, error);
  h5fast_descriptor_close(opened.descriptor);
  return status;
}

static h5fast_status verify_parked(const h5fast_source *source, bool ignores_changes,
                                   const char *object, h5fast_error *error) {
  /* A mapping must not have shrunk, whatever the option says. */
  if (ignores_changes && !h5fast_source_is_volatile(source)) return H5FAST_OK;
  return h5fast_watch_is_at(source->watch, source->parked_path, false)
             ? H5FAST_OK
             : fail_replaced(source, object, error);
}

static const h5fast_source_kind parked_kind = {read_parked, verify_parked, NULL, NULL,
                                               h5fast_local_close};

void h5fast_source_park(h5fast_source *source, const char *path) {
  if (source->descriptor < 0 || !h5fast_local_let_go(source)) return;
  if (source->memory) return; /* inflated from an archive, so the file is no longer needed */
  source->kind = &parked_kind;
  source->parked_path = path;
}
