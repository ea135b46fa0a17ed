/* Opening and closing files. */
#ifndef H5FAST_CATALOG_FILE_H
#define H5FAST_CATALOG_FILE_H

#include "model/file.h"

/* `options` is NULL or complete. After H5FAST_E_IO, errno says why. */
h5fast_status h5fast_file_open_path(const char *path, const h5fast_open_options *options,
                                    h5fast_file **file, h5fast_error *error);
h5fast_status h5fast_file_open_descriptor(int descriptor, int64_t base, int64_t size,
                                          const char *name, const h5fast_open_options *options,
                                          h5fast_file **file, h5fast_error *error);
h5fast_status h5fast_file_open_memory(const void *bytes, int64_t size, const char *name,
                                      const h5fast_open_options *options, h5fast_file **file,
                                      h5fast_error *error);

/* The file takes a reference of its own to `remote`. */
h5fast_status h5fast_file_open_remote(struct h5fast_remote *remote,
                                      const h5fast_open_options *options, h5fast_file **file,
                                      h5fast_error *error);

/* For a file that is one of many, and that nobody has used yet: if descriptors are scarce, or
 * `always`, it does without one between reads. */
void h5fast_file_give_way(h5fast_file *file, bool always);

/* Later calls give H5FAST_E_CLOSED; reads under way keep the bytes until they end. Returns whether
 * none was. References stay valid. */
bool h5fast_file_close(h5fast_file *file);
void h5fast_file_retain(h5fast_file *file);
/* The last release closes the file. */
void h5fast_file_release(h5fast_file *file);

/* H5FAST_E_CHANGED if the file has been rewritten since it was opened. `object` is for messages. */
h5fast_status h5fast_file_verify(h5fast_file *file, const char *object, h5fast_error *error);

#endif
