#include "api/options.h"
#include "catalog/file.h"
#include "remote/source.h"

h5fast_status h5fast_open(const char *path, const h5fast_open_options *options, h5fast_file **file,
                          h5fast_error *error) {
  H5FAST_REQUIRE(file);
  *file = NULL;
  H5FAST_REQUIRE(path);
  h5fast_open_options complete;
  H5FAST_TRY(h5fast_open_options_complete(options, path, &complete, error));
  return h5fast_file_open_path(path, &complete, file, error);
}

h5fast_status h5fast_open_memory(const void *bytes, size_t size, const h5fast_open_options *options,
                                 h5fast_file **file, h5fast_error *error) {
  static const char name[] = "<memory>";
  H5FAST_REQUIRE(file);
  *file = NULL;
  H5FAST_REQUIRE(bytes);
  if (size > PTRDIFF_MAX)
    return h5fast_fail(error, H5FAST_E_ARGUMENT, name, NULL, "`size` cannot be %zu", size);
  h5fast_open_options complete;
  H5FAST_TRY(h5fast_open_options_complete(options, name, &complete, error));
  return h5fast_file_open_memory(bytes, (int64_t)size, name, &complete, file, error);
}

h5fast_status h5fast_open_reader(const h5fast_reader *reader, const h5fast_open_options *options,
                                 h5fast_file **file, h5fast_error *error) {
  H5FAST_REQUIRE(file);
  *file = NULL;
  H5FAST_REQUIRE(reader);
  h5fast_reader checked;
  H5FAST_TRY(h5fast_reader_complete(reader, &checked, error));
  h5fast_open_options complete;
  H5FAST_TRY(h5fast_open_options_complete(options, checked.name, &complete, error));
  if (complete.detect_changes < 0) checked.verify = NULL;
  h5fast_remote *remote = h5fast_remote_from_reader(&checked);
  if (!remote) return h5fast_fail_memory(error, checked.name, NULL);
  h5fast_status status = h5fast_file_open_remote(remote, &complete, file, error);
  if (status != H5FAST_OK) ((h5fast_reader *)remote->context)->close = NULL;
  h5fast_remote_release(remote);
  return status;
}

h5fast_file *h5fast_retain(h5fast_file *file) {
  if (file) h5fast_file_retain(file);
  return file;
}

/* Calls under way and streams hold the file through their objects. */
void h5fast_close(h5fast_file *file) {
  if (file) h5fast_file_release(file);
}
