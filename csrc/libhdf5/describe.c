/* An object's description, from libhdf5's answers. */
#include <limits.h>
#include <string.h>

#include "libhdf5/internal.h"

/* libhdf5 refuses to be asked for more of a filter's values. */
enum { MOST_FILTER_VALUES = 256, MOST_FILTER_NAME_BYTES = 256 };

static h5fast_status describe_filter(h5fast_object *dataset, hid_t creation, unsigned index,
                                     h5fast_filter *filter, h5fast_error *error) {
  unsigned values[MOST_FILTER_VALUES] = {0};
  char name[MOST_FILTER_NAME_BYTES] = "";
  size_t count = MOST_FILTER_VALUES;
  H5Z_filter_t id = H5Pget_filter2(creation, index, NULL, &count, values, sizeof name, name, NULL);
  if (id < 0) return h5fast_fail_in(dataset, "read its filters", error);
  count = H5FAST_MIN(count, MOST_FILTER_VALUES);
  *filter = (h5fast_filter){
      .id = (uint32_t)id,
      .parameter = values[0],
      .value_count = (int)count,
      .values = (uint32_t *)h5fast_arena_copy(&dataset->arena, values, count * sizeof *values),
      .name = h5fast_arena_copy(&dataset->arena, name, strnlen(name, sizeof name))};
  return filter->values && filter->name ? H5FAST_OK : H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
}

static h5fast_status describe_chunks(h5fast_object *dataset, hid_t creation, h5fast_error *error) {
  hsize_t lengths[H5S_MAX_RANK];
  unsigned options;
  int rank = H5Pget_chunk(creation, H5S_MAX_RANK, lengths), count = H5Pget_nfilters(creation);
  if (rank < 0 || count < 0 || count > H5FAST_MAX_FILTERS ||
      H5Pget_chunk_opts(creation, &options) < 0) {
    return h5fast_fail_in(dataset, "read its layout", error);
  }
  h5fast_filter *filters = h5fast_arena_take(&dataset->arena, count, sizeof *filters);
  dataset->chunk_shape =
      (int64_t *)h5fast_arena_copy(&dataset->arena, lengths, (size_t)rank * sizeof *lengths);
  if (!filters || !dataset->chunk_shape) return H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
  bool sound = rank > 0 && rank == dataset->rank;
  for (int axis = 0; axis < rank; axis++) sound &= dataset->chunk_shape[axis] > 0;
  int64_t bytes = h5fast_size_of_shape(rank, dataset->chunk_shape, (int64_t)dataset->type.size);
  if (!sound || bytes == INT64_MAX) {
    return H5FAST_OBJECT_FAIL(error, H5FAST_E_FORMAT, dataset,
                              "its chunk shape is impossible; the file is damaged, so copy or "
                              "write it again");
  }
  for (int i = 0; i < count; i++) {
    H5FAST_TRY(describe_filter(dataset, creation, (unsigned)i, &filters[i], error));
  }
  dataset->pipeline =
      (h5fast_pipeline){.count = count,
                        .filters = filters,
                        .chunk_bytes = dataset->type.has_pointers ? 0 : (size_t)bytes};
  dataset->raw_edge_chunks = count && options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS;
  return H5FAST_OK;
}

static h5fast_status describe_raw_files(h5fast_object *dataset, hid_t creation,
                                        h5fast_error *error) {
  int count = H5Pget_external_count(creation);
  if (count <= 0) return count ? h5fast_fail_in(dataset, "list its raw files", error) : H5FAST_OK;
  h5fast_raw_file *files = h5fast_arena_take(&dataset->arena, count, sizeof *files);
  char *name = h5fast_arena_take(&dataset->arena, PATH_MAX, 1);
  if (!files || !name) return H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
  for (int i = 0; i < count; i++) {
    off_t offset;
    hsize_t size;
    if (H5Pget_external(creation, (unsigned)i, PATH_MAX, name, &offset, &size) < 0) {
      return h5fast_fail_in(dataset, "list its raw files", error);
    }
    files[i] = (h5fast_raw_file){h5fast_arena_copy(&dataset->arena, name, strnlen(name, PATH_MAX)),
                                 offset, size};
    if (!files[i].name) return H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
  }
  dataset->raw_files = files;
  dataset->raw_file_count = count;
  return H5FAST_OK;
}

static h5fast_status read_fill(h5fast_object *dataset, hid_t creation, h5fast_arena *arena,
                               void *out, h5fast_error *error) {
  H5D_fill_value_t state;
  if (H5Pfill_value_defined(creation, &state) < 0) {
    return h5fast_fail_in(dataset, "read its fill value", error);
  }
  if (state != H5D_FILL_VALUE_USER_DEFINED) return H5FAST_E_NOT_FOUND;
  H5FAST_OWNED type = h5fast_memory_type(&dataset->type);
  if (type < 0 || H5Pget_fill_value(creation, type, out) < 0) {
    return h5fast_fail_in(dataset, "read its fill value", error);
  }
  h5fast_widen_references(dataset->file, &dataset->type, out, 1);
  return h5fast_adopt_values(&dataset->type, out, 1, arena)
             ? H5FAST_OK
             : H5FAST_OBJECT_FAIL_ARENA(error, dataset, arena);
}

h5fast_status h5fast_hdf5_read_fill(h5fast_object *dataset, h5fast_arena *arena, void *out,
                                    h5fast_error *error) {
  H5FAST_ENTER(dataset, id, error);
  H5FAST_OWNED creation = H5Dget_create_plist(id);
  return read_fill(dataset, creation, arena, out, error);
}

/* Where nothing defines a fill value libhdf5 leaves the buffer alone, which h5py shows as zeros. */
static h5fast_status describe_fill(h5fast_object *dataset, hid_t creation, h5fast_error *error) {
  if (dataset->type.dtype == H5FAST_OTHER || dataset->type.widened) return H5FAST_OK;
  uint8_t *fill = h5fast_arena_take(&dataset->arena, 1, dataset->type.size);
  if (!fill) return H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
  dataset->fill = memset(fill, 0, dataset->type.size);
  H5D_fill_time_t time;
  if (H5Pget_fill_time(creation, &time) >= 0 && time == H5D_FILL_TIME_NEVER) return H5FAST_OK;
  h5fast_status status = read_fill(dataset, creation, &dataset->arena, fill, error);
  return status == H5FAST_E_NOT_FOUND ? H5FAST_OK : status;
}

h5fast_status h5fast_hdf5_describe_shape(h5fast_object *dataset, h5fast_error *error) {
  H5FAST_ENTER(dataset, id, error);
  H5FAST_OWNED space = H5Dget_space(id);
  if (space < 0) return h5fast_fail_in(dataset, "read its shape", error);
  H5FAST_TRY(h5fast_check_hidden_failure(dataset, error));
  return h5fast_describe_space(dataset, space, &dataset->arena, &dataset->rank, &dataset->shape,
                               &dataset->max_shape, error);
}

static h5fast_status describe_dataset(h5fast_object *dataset, hid_t id, h5fast_error *error) {
  H5FAST_TRY(
      h5fast_describe_type(dataset, NULL, H5Dget_type(id), &dataset->arena, &dataset->type, error));
  /* An offset alone proves nothing: behind a user block, unwritten data has one too. */
  haddr_t offset = H5Dget_offset(id);
  hsize_t stored_bytes = offset == HADDR_UNDEF ? 0 : H5Dget_storage_size(id);
  bool is_written = stored_bytes > 0;
  if (is_written) {
    dataset->offset = (int64_t)H5FAST_MIN(offset, (haddr_t)INT64_MAX);
    dataset->stored_bytes = (int64_t)H5FAST_MIN(stored_bytes, (hsize_t)INT64_MAX);
    /* The creation list is dear to copy, and matters only if libhdf5 is to read the data. */
    if (dataset->type.dtype != H5FAST_OTHER && !dataset->type.widened &&
        dataset->file->options.accelerate >= 0) {
      return h5fast_hdf5_describe_shape(dataset, error);
    }
  }
  H5FAST_OWNED creation = H5Dget_create_plist(id);
  H5D_layout_t layout = creation < 0 ? H5D_LAYOUT_ERROR : H5Pget_layout(creation);
  if (layout < 0) return h5fast_fail_in(dataset, "read its layout", error);
  if (layout == H5D_VIRTUAL) {
    dataset->storage = H5FAST_STORAGE_VIRTUAL;
    return H5FAST_OK;
  }
  H5FAST_TRY(h5fast_hdf5_describe_shape(dataset, error));
  /* Whatever the layout says: libhdf5 obeys a list of raw files even beside an address. */
  H5FAST_TRY(describe_raw_files(dataset, creation, error));
  if (layout == H5D_CHUNKED) {
    dataset->storage = H5FAST_STORAGE_CHUNKED;
    H5FAST_TRY(describe_chunks(dataset, creation, error));
  } else if (layout == H5D_COMPACT) {
    dataset->storage = H5FAST_STORAGE_COMPACT;
    dataset->stored_bytes = (int64_t)H5Dget_storage_size(id);
  } else if (!is_written) {
    dataset->storage = dataset->raw_file_count ? H5FAST_STORAGE_EXTERNAL : H5FAST_STORAGE_UNWRITTEN;
    dataset->stored_bytes = (int64_t)H5Dget_storage_size(id);
  }
  return describe_fill(dataset, creation, error);
}

/* libhdf5 takes any header that has a type and no dataspace for a named type. */
static h5fast_status describe_named_type(h5fast_object *object, hid_t id, h5fast_error *error) {
  enum { OLD_FILL_VALUE = 1 << 4, FILL_VALUE = 1 << 5, LAYOUT = 1 << 8 }; /* only datasets' */
  if (h5fast_header_messages(id) & (OLD_FILL_VALUE | FILL_VALUE | LAYOUT)) {
    return H5FAST_OBJECT_FAIL(error, H5FAST_E_FORMAT, object,
                              "this dataset has lost its dataspace, which holds its shape; the "
                              "file is damaged, so copy or write it again");
  }
  H5Iinc_ref(id);
  return h5fast_describe_type(object, NULL, id, &object->arena, &object->type, error);
}

static h5fast_status describe_opened(h5fast_object *object, h5fast_error *error) {
  H5FAST_ENTER(object, id, error);
  switch (H5Iget_type(id)) {
    case H5I_GROUP:
      object->kind = H5FAST_GROUP;
      return H5FAST_OK;
    case H5I_DATASET:
      object->kind = H5FAST_DATASET;
      return describe_dataset(object, id, error);
    default:
      object->kind = H5FAST_DATATYPE;
      return describe_named_type(object, id, error);
  }
}

h5fast_status h5fast_hdf5_describe(h5fast_object *object, h5fast_error *error) {
  object->kind = 0;
  h5fast_status status = describe_opened(object, error);
  if (status == H5FAST_E_FORMAT || status == H5FAST_E_UNSUPPORTED)
    object->kind = h5fast_hdf5_kind_of_unopened(object);
  return status;
}
