#include "catalog/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "catalog/ask.h"
#include "catalog/virtual_hooks.h"
#include "codec/cache.h"
#include "os/machine.h"
#include "remote/source.h"
#include "source/probe.h"

static void destroy(h5fast_file *file) {
  int saved_errno = errno;
  h5fast_format_close(file);
  h5fast_virtuals_free(file);
  free(file->cache);
  h5fast_remote *remote = file->source ? file->source->remote : NULL;
  h5fast_source_free(file->source);
  h5fast_remote_release(remote);
  free(file->name);
  free(file->path);
  free(file->boundary);
  free(file);
  errno = saved_errno;
}

static h5fast_file *create(const char *name, const h5fast_open_options *options) {
  h5fast_file *file = calloc(1, sizeof *file);
  if (!file) return NULL;
  if (!(file->name = strdup(name))) {
    destroy(file);
    return NULL;
  }
  file->references = 1;
  if (options) file->options = *options;
  file->options.size = sizeof file->options;
  if (file->options.threads <= 0) file->options.threads = h5fast_default_threads();
  if (file->options.max_bytes <= 0) file->options.max_bytes = h5fast_default_max_bytes();
  int64_t cache_bytes = file->options.rdcc_nbytes;
  if (cache_bytes >= 0 && !(file->cache = h5fast_cache_create(cache_bytes))) {
    destroy(file);
    return NULL;
  }
  return file;
}

/* Fixed now, because the working directory and the links on the way may change later. */
static h5fast_status note_location(h5fast_file *file, const char *path, h5fast_error *error) {
  h5fast_source *source = file->source;
  if (path) {
    file->path = h5fast_absolute_path(path);
    if (file->path && !source->in_archive) file->boundary = h5fast_real_path(file->path, NULL);
    if ((!file->path || (!source->in_archive && !file->boundary)) && errno == ENOMEM) {
      return h5fast_fail_memory(error, file->name, NULL);
    }
  }
  h5fast_watch_note_name(source->watch, h5fast_source_descriptor(source), file->boundary);
  if (file->boundary) {
    char *slash = strrchr(file->boundary, '/');
    slash[slash == file->boundary] = '\0';
  }
  return H5FAST_OK;
}

static h5fast_status read_source(h5fast_file *file, const char *path, h5fast_error *error) {
  const h5fast_open_options *options = &file->options;
  file->source->ignores_changes = options->detect_changes < 0;
  file->source->avoids_ring = options->io_uring < 0;
  H5FAST_TRY(h5fast_probe(file->source, options->locking >= 0, options->max_bytes,
                          &file->superblock, error));
  if (file->source->watch) H5FAST_TRY(note_location(file, path, error));
  if (options->mmap > 0) H5FAST_TRY(h5fast_source_map(file->source, error));
  h5fast_source_share(file->source);
  if (options->accelerate >= 0) {
    h5fast_status status = h5fast_format_open(file, h5fast_source_is_remote(file->source), error);
    if (!h5fast_file_is_trusted(file) || (status && status != H5FAST_E_UNSUPPORTED)) return status;
    if (status) file->declined = h5fast_format_declined();
    /* libhdf5 can wait until it is needed, unless the file may have outgrown us by then. */
    if (!status && (options->detect_changes >= 0 || file->source->remote)) return H5FAST_OK;
  }
  return h5fast_hdf5_open(file, error);
}

/* `status` is that of opening the source. */
static h5fast_status finish_open(h5fast_file *file, h5fast_status status, const char *path,
                                 h5fast_file **opened, h5fast_error *error) {
  if (status == H5FAST_OK) status = read_source(file, path, error);
  if (status == H5FAST_OK) {
    *opened = file;
  } else {
    destroy(file);
  }
  return status;
}

h5fast_status h5fast_file_open_path(const char *path, const h5fast_open_options *options,
                                    h5fast_file **opened, h5fast_error *error) {
  h5fast_file *file = create(path, options);
  if (!file) return h5fast_fail_memory(error, path, NULL);
  h5fast_status status = h5fast_source_open_path(path, file->name, &file->source, error);
  bool has_run_out = status == H5FAST_E_IO && (errno == EMFILE || errno == ENFILE);
  if (has_run_out ||
      (!status && h5fast_descriptor_is_scarce(h5fast_source_descriptor(file->source)))) {
    h5fast_virtual_sources_give_way();
  }
  if (has_run_out) status = h5fast_source_open_path(path, file->name, &file->source, error);
  return finish_open(file, status, path, opened, error);
}

void h5fast_file_give_way(h5fast_file *file, bool always) {
  bool is_scarce = h5fast_descriptor_is_scarce(h5fast_source_descriptor(file->source));
  if (file->path && (always || is_scarce)) h5fast_source_park(file->source, file->path);
}

h5fast_status h5fast_file_open_descriptor(int descriptor, int64_t base, int64_t size,
                                          const char *name, const h5fast_open_options *options,
                                          h5fast_file **opened, h5fast_error *error) {
  h5fast_file *file = create(name, options);
  if (!file) return h5fast_fail_memory(error, name, NULL);
  h5fast_status status =
      h5fast_source_open_descriptor(descriptor, base, size, file->name, &file->source, error);
  return finish_open(file, status, NULL, opened, error);
}

h5fast_status h5fast_file_open_memory(const void *bytes, int64_t size, const char *name,
                                      const h5fast_open_options *options, h5fast_file **opened,
                                      h5fast_error *error) {
  h5fast_file *file = create(name, options);
  if (!file) return h5fast_fail_memory(error, name, NULL);
  h5fast_status status = h5fast_source_open_memory(bytes, size, file->name, &file->source, error);
  return finish_open(file, status, NULL, opened, error);
}

h5fast_status h5fast_file_open_remote(h5fast_remote *remote, const h5fast_open_options *options,
                                      h5fast_file **opened, h5fast_error *error) {
  h5fast_file *file = create(remote->name, options);
  if (!file) return h5fast_fail_memory(error, remote->name, NULL);
  h5fast_status status = h5fast_source_open_remote(remote, file->name, &file->source, error);
  return finish_open(file, status, NULL, opened, error);
}

bool h5fast_file_close(h5fast_file *file) {
  if (atomic_exchange(&file->closed, true)) return !file->source || file->source->users == 0;
  if (file->virtuals) h5fast_virtuals_close(file);
  if (file->hdf5) h5fast_hdf5_close(file);
  h5fast_cache_close(file->cache);
  bool is_idle = h5fast_source_close(file->source);
  if (is_idle) h5fast_format_close(file); /* otherwise a call may still be parsing */
  return is_idle;
}

void h5fast_file_retain(h5fast_file *file) {
  atomic_fetch_add_explicit(&file->references, 1, memory_order_relaxed);
}

void h5fast_file_release(h5fast_file *file) {
  if (!file || atomic_fetch_sub(&file->references, 1) != 1) return;
  h5fast_file_close(file);
  destroy(file);
}

h5fast_status h5fast_file_verify(h5fast_file *file, const char *object, h5fast_error *error) {
  h5fast_call_count *calls = file->closed ? NULL : h5fast_source_begin_call(file->source);
  if (!calls) return h5fast_file_fail_closed(file, object, error);
  h5fast_status status = h5fast_source_verify(file->source, object, error);
  h5fast_source_end_call(file->source, calls);
  return status;
}
