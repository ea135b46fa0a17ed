/* libhdf5's errors as ours. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "libhdf5/driver.h"
#include "libhdf5/internal.h"

typedef struct {
  bool lacks_memory, lacks_filter, lacks_version, lacks_feature, lacks_conversion;
  char cause[200];
} report;

static herr_t read_frame(unsigned index, const H5E_error2_t *frame, void *data) {
  report *found = data;
  const char *text = frame->desc ? frame->desc : "";
  if (index == 0) snprintf(found->cause, sizeof found->cause, "%s", text);
  if (index == 0 && strstr(text, "memory allocation failed")) found->lacks_memory = true;
  if (strstr(text, "required filter")) {
    found->lacks_filter = true;
    snprintf(found->cause, sizeof found->cause, "%s", text);
  }
  if (index == 0 && strstr(text, "currently")) found->lacks_feature = strstr(text, "supported");
  if (strstr(text, "unable to convert between src and dest")) found->lacks_conversion = true;
  /* These are the messages to which HDF5 2 added versions; any other bad version is damage. */
  if (!H5_VERSION_GE(2, 0, 0) && strstr(text, "bad version number") &&
      (strstr(text, "layout message") || strstr(text, "datatype message"))) {
    found->lacks_version = true;
  }
  return 0;
}

h5fast_status h5fast_fail_descriptors(h5fast_error *error, const char *file, const char *object,
                                      const char *doing, int cause) {
  return h5fast_fail(error, H5FAST_E_IO, file, object,
                     "cannot %s: %s; close some, or raise the limit with `ulimit -n`", doing,
                     strerror(cause));
}

h5fast_status h5fast_hdf5_fail(h5fast_error *error, const char *file, const char *object,
                               const char *doing) {
  int cause = errno;
  report found = {.cause = "no reason given"};
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, read_frame, &found);
  h5fast_error seen;
  if (h5fast_driver_take_failure(&seen) != H5FAST_OK) {
    return h5fast_fail(error, seen.status, file, object, "%s", seen.message);
  }
  if (cause == EMFILE || cause == ENFILE) {
    return h5fast_fail_descriptors(error, file, object, doing, cause);
  }
  if (found.lacks_memory || cause == ENOMEM) {
    return h5fast_fail(error, H5FAST_E_MEMORY, file, object, "cannot %s: out of memory (%s)", doing,
                       found.cause);
  }
  if (found.lacks_filter) {
    return h5fast_fail(error, H5FAST_E_UNSUPPORTED, file, object,
                       "cannot %s: %s; put the filter's plugin in a folder on HDF5_PLUGIN_PATH",
                       doing, found.cause);
  }
  if (found.lacks_conversion) {
    return h5fast_fail(error, H5FAST_E_UNSUPPORTED, file, object,
                       "cannot %s: its type does not convert to the one wanted; if it is a virtual "
                       "dataset's source, read it directly",
                       doing);
  }
  if (found.lacks_feature) {
    return h5fast_fail(error, H5FAST_E_UNSUPPORTED, file, object,
                       "cannot %s: %s; write it in another way", doing, found.cause);
  }
  if (found.lacks_version) {
    return h5fast_fail(error, H5FAST_E_UNSUPPORTED, file, object,
                       "cannot %s: its format version is newer than libhdf5 %d.%d.%d (%s); install "
                       "an h5fast built on libhdf5 2.x, as the wheel is",
                       doing, H5_VERS_MAJOR, H5_VERS_MINOR, H5_VERS_RELEASE, found.cause);
  }
  return h5fast_fail(error, H5FAST_E_FORMAT, file, object,
                     "cannot %s: %s; the file is probably damaged, so copy or write it again",
                     doing, found.cause);
}

h5fast_status h5fast_check_hidden_failure(const h5fast_object *object, h5fast_error *error) {
  h5fast_error hidden;
  if (h5fast_driver_take_failure(&hidden) == H5FAST_OK) return H5FAST_OK;
  return H5FAST_OBJECT_FAIL(error, hidden.status, object, "%s", hidden.message);
}
