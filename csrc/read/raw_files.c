#include "read/raw_files.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/engine.h"
#include "libhdf5/libhdf5.h"
#include "remote/source.h"
#include "source/kind.h"

/* The data, as one run of bytes. A file is open only while it is read, since there may be many. */
typedef struct {
  const h5fast_object *dataset;
  const char *folder; /* of the names that are relative, or "" for the working directory */
} joined;

static h5fast_status check_policy(const h5fast_object *dataset, h5fast_error *error) {
  h5fast_external policy = dataset->file->options.external;
  if (h5fast_source_has_url(dataset->file->source)) {
    return H5FAST_OBJECT_FAIL(error, H5FAST_E_EXTERNAL, dataset,
                              "keeps its data in the raw file '%.160s', which a remote file may "
                              "not; download the files to read them together",
                              dataset->raw_files->name);
  }
  if (policy == H5FAST_EXTERNAL_ANY) return H5FAST_OK;
  return H5FAST_OBJECT_FAIL(
      error, H5FAST_E_EXTERNAL, dataset,
      "keeps its data in the raw file '%.160s', which external=\"%s\" forbids; "
      "if you trust it, pass external=\"any\"",
      dataset->raw_files->name, policy == H5FAST_EXTERNAL_NONE ? "none" : "nearby");
}

/* Without a destination, this and the next only check that the bytes are there. */
static h5fast_status read_file(const h5fast_object *dataset, const char *path, h5fast_read read,
                               h5fast_error *error) {
  h5fast_stamp stamp;
  if (h5fast_stat_path(path, &stamp) != H5FAST_REGULAR) {
    return H5FAST_OBJECT_FAIL(error, H5FAST_E_EXTERNAL, dataset,
                              "keeps its data in the file '%.160s', which is missing; "
                              "external=\"any\" looks in HDF5_EXTFILE_PREFIX, or else the working "
                              "directory",
                              path);
  }
  int64_t needed = h5fast_size_add(read.offset, read.size), got = read.size;
  if (read.to && stamp.size >= needed) {
    int descriptor = h5fast_descriptor_open(path);
    got =
        descriptor < 0 ? -1 : h5fast_descriptor_read(descriptor, read.offset, (size_t)got, read.to);
    h5fast_descriptor_close(descriptor);
  }
  if (got < 0) {
    return H5FAST_OBJECT_FAIL(error, H5FAST_E_IO, dataset, "cannot read its raw file '%.160s': %s",
                              path, strerror(errno));
  }
  if (stamp.size >= needed && got == read.size) return H5FAST_OK;
  return H5FAST_OBJECT_FAIL(
      error, H5FAST_E_FORMAT, dataset,
      "keeps its data in the file '%.160s', which has %lld bytes but needs %lld; "
      "it was cut short or never fully written",
      path, (long long)stamp.size, (long long)needed);
}

static h5fast_status read_joined(const joined *files, h5fast_read read, h5fast_error *error) {
  const h5fast_object *dataset = files->dataset;
  const h5fast_raw_file *raw = dataset->raw_files, *end = raw + dataset->raw_file_count;
  for (; read.size > 0 && raw < end; raw++) {
    int64_t length = (int64_t)H5FAST_MIN(raw->size, (uint64_t)INT64_MAX);
    int64_t size = H5FAST_MIN(read.size, length - read.offset), offset = read.offset;
    read.offset = H5FAST_MAX(offset - length, 0);
    if (size <= 0) continue;
    const char *folder = raw->name[0] == '/' ? "" : files->folder;
    char *path;
    if (asprintf(&path, "%s%s%s", folder, folder[0] ? "/" : "", raw->name) < 0)
      return H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
    h5fast_read stretch = {h5fast_size_add(raw->offset, offset), size, read.to};
    h5fast_status status = read_file(dataset, path, stretch, error);
    free(path);
    H5FAST_TRY(status);
    read.size -= size;
    if (read.to) read.to = (char *)read.to + size;
  }
  if (read.size == 0) return H5FAST_OK;
  return H5FAST_OBJECT_FAIL(error, H5FAST_E_FORMAT, dataset,
                            "its raw files have less room than its shape needs; the file is "
                            "damaged, so copy or write it again");
}

static h5fast_status read_source(const h5fast_source *source, const h5fast_read *reads, int count,
                                 const char *object, h5fast_error *error) {
  (void)object;
  for (int i = 0; i < count; i++)
    H5FAST_TRY(read_joined(source->backend->context, reads[i], error));
  return H5FAST_OK;
}

/* HDF5_EXTFILE_PREFIX, in which a leading ${ORIGIN} stands for the HDF5 file's own folder. */
static char *find_folder(const h5fast_file *file) {
  static const char origin[] = "${ORIGIN}";
  const char *prefix = getenv("HDF5_EXTFILE_PREFIX");
  if (!prefix || !file->path || strncmp(prefix, origin, strlen(origin)) != 0)
    return strdup(prefix ? prefix : "");
  char *folder;
  int length = (int)(strrchr(file->path, '/') + 1 - file->path);
  return asprintf(&folder, "%.*s%s", length, file->path, prefix + strlen(origin)) < 0 ? NULL
                                                                                      : folder;
}

h5fast_status h5fast_read_raw_files(const h5fast_request *request, h5fast_call *call,
                                    h5fast_error *error) {
  static const h5fast_source_kind kind = {.read = read_source};
  static const h5fast_source_costs costs = {4000, 32 << 10};
  const h5fast_object *dataset = request->dataset;
  H5FAST_TRY(check_policy(dataset, error));
  h5fast_source *source = h5fast_source_create(&kind, costs, INT64_MAX, dataset->file->name);
  joined *files = malloc(sizeof *files);
  char *folder = find_folder(dataset->file);
  h5fast_status status;
  if (source && files && folder) {
    *files = (joined){dataset, folder};
    source->backend->context = files;
    h5fast_request on_files = *request;
    on_files.source = source;
    status = h5fast_engine_run(&on_files, 1, call, NULL, error);
  } else {
    status = H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
  }
  h5fast_source_free(source);
  free(files);
  free(folder);
  return status;
}

h5fast_status h5fast_guard_raw_files(h5fast_object *dataset, const h5fast_part *part,
                                     h5fast_error *error) {
  H5FAST_TRY(check_policy(dataset, error));
  int64_t first = 0, last = 0, size = (int64_t)dataset->type.size;
  for (int axis = 0; axis < dataset->rank; axis++) {
    first = h5fast_size_add(h5fast_size_multiply(first, dataset->shape[axis]), part->start[axis]);
    last = h5fast_size_add(h5fast_size_multiply(last, dataset->shape[axis]),
                           part->start[axis] + part->count[axis] - 1);
  }
  h5fast_read span = {h5fast_size_multiply(first, size),
                      h5fast_size_multiply(last - first + 1, size), NULL};
  h5fast_arena arena = {0};
  joined files = {dataset, ""};
  h5fast_attempts attempts = {.file = dataset->file, .error = error};
  while (h5fast_attempt(&attempts))
    attempts.status = h5fast_hdf5_raw_file_prefix(dataset, &arena, &files.folder, error);
  h5fast_status status = attempts.status ? attempts.status : read_joined(&files, span, error);
  h5fast_arena_free(&arena);
  return status;
}
