/* Everything around an H5Dread: its arguments before, and its failures after. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libhdf5/internal.h"

/* A file can point any number of items at one large value, so these count toward a limit. And
 * libhdf5 would lose the blocks that it had allocated itself if the read failed halfway. */
static void *allocate_value(size_t size, void *arena) {
  return h5fast_arena_take(arena, 1, H5FAST_MIN(size, PTRDIFF_MAX));
}

static void keep_value(void *value, void *arena) {
  (void)value, (void)arena;
}

static herr_t select_part(int rank, const h5fast_part *part, h5fast_transfer *transfer) {
  const hsize_t *count = (const hsize_t *)part->count, length = (hsize_t)part->point_count;
  transfer->memory_space =
      part->points ? H5Screate_simple(1, &length, NULL) : H5Screate_simple(rank, count, NULL);
  if (transfer->memory_space < 0 || rank == 0) return transfer->memory_space < 0 ? -1 : 0;
  return part->points ? H5Sselect_elements(transfer->file_space, H5S_SELECT_SET, length,
                                           (const hsize_t *)part->points)
                      : H5Sselect_hyperslab(transfer->file_space, H5S_SELECT_SET,
                                            (const hsize_t *)part->start, NULL, count, NULL);
}

static h5fast_status prepare(h5fast_object *dataset, const h5fast_part *part,
                             h5fast_transfer *transfer, h5fast_error *error) {
  H5FAST_ENTER(dataset, id, error);
  transfer->dataset = id;
  if (dataset->chunk_shape) h5fast_limit_chunk_caches(dataset);
  if ((transfer->memory_type = h5fast_memory_type(part->type)) < 0) {
    return h5fast_fail_in(dataset, "read its type", error);
  }
  transfer->is_whole = !part->points && !part->type->has_pointers;
  for (int axis = 0; axis < dataset->rank; axis++)
    transfer->is_whole &= part->count[axis] == dataset->shape[axis];
  if (transfer->is_whole) return H5FAST_OK;

  if ((transfer->file_space = H5Dget_space(id)) < 0) {
    return h5fast_fail_in(dataset, "read its shape", error);
  }
  if (select_part(dataset->rank, part, transfer) < 0 ||
      (part->type->has_pointers && ((transfer->options = H5Pcreate(H5P_DATASET_XFER)) < 0 ||
                                    H5Pset_vlen_mem_manager(transfer->options, allocate_value,
                                                            part->arena, keep_value, NULL) < 0))) {
    return h5fast_fail_in(dataset, "select a part of it", error);
  }
  return H5FAST_OK;
}

static int read_by_default(const h5fast_transfer *transfer) {
  return H5Dread(transfer->dataset, transfer->memory_type, transfer->memory_space,
                 transfer->file_space, transfer->options, transfer->out);
}

static h5fast_status explain_failure(const h5fast_object *dataset, const h5fast_part *part,
                                     h5fast_error *error) {
  const h5fast_arena *arena = part->arena;
  if (arena && arena->limit && arena->used > arena->limit)
    return H5FAST_OBJECT_FAIL_ARENA(error, dataset, arena);
  const int64_t *side = dataset->chunk_shape;
  int64_t first[H5FAST_MAX_NDIM];
  for (int axis = 0; axis < dataset->rank; axis++)
    first[axis] = part->start[axis] - (side ? part->start[axis] % side[axis] : 0);
  char place[128], doing[160];
  snprintf(doing, sizeof doing, "read the %s at %s", side ? "chunk" : "data",
           h5fast_format_shape(place, sizeof place, dataset->rank, first));
  return h5fast_fail_in(dataset, doing, error);
}

static h5fast_status attempt(h5fast_object *dataset, const h5fast_part *part, void *out,
                             const h5fast_call *call, h5fast_error *error) {
  int64_t items =
      part->points ? part->point_count : h5fast_size_of_shape(dataset->rank, part->count, 1);
  /* libhdf5 leaves alone the gaps between fields, fields that the dataset lacks, and items that
   * have neither data nor a fill value. */
  if (dataset->storage != H5FAST_STORAGE_CONTIGUOUS || part->type != &dataset->type ||
      !part->type->as_stored) {
    memset(out, 0, (size_t)items * part->type->memory_size);
  }
  h5fast_transfer transfer = {.out = out}; /* zero is H5S_ALL and H5P_DEFAULT */
  h5fast_status status = prepare(dataset, part, &transfer, error);
  if (!status) {
    h5fast_filters_expect(&dataset->pipeline);
    status = (call->transfer ? call->transfer : read_by_default)(&transfer) < 0
                 ? explain_failure(dataset, part, error)
                 : h5fast_check_hidden_failure(dataset, error);
    h5fast_filters_expect(NULL);
  }
  if (!status) h5fast_widen_references(dataset->file, part->type, out, items);
  const hid_t ids[] = {transfer.memory_type, transfer.memory_space, transfer.file_space,
                       transfer.options};
  for (size_t i = 0; i < sizeof ids / sizeof *ids; i++) h5fast_close_id(&ids[i]);
  return status;
}

h5fast_status h5fast_hdf5_read(h5fast_object *dataset, const h5fast_part *part, void *out,
                               const h5fast_call *call, h5fast_error *error) {
  const h5fast_arena earlier = part->arena ? *part->arena : (h5fast_arena){0};
  h5fast_attempts attempts = {.file = dataset->file,
                              .error = error,
                              .lets_data_pass = dataset->storage == H5FAST_STORAGE_CONTIGUOUS &&
                                                !dataset->type.has_pointers};
  while (h5fast_attempt(&attempts)) {
    if (part->arena) h5fast_arena_rewind(part->arena, &earlier);
    attempts.status = attempt(dataset, part, out, call, error);
  }
  return attempts.status;
}

h5fast_status h5fast_hdf5_convert_chunk(h5fast_object *dataset, const h5fast_type *type,
                                        void *items, h5fast_error *error) {
  H5FAST_ENTER(dataset, id, error);
  const size_t count = dataset->pipeline.chunk_bytes / dataset->type.size;
  H5FAST_OWNED from = H5Dget_type(id);
  H5FAST_OWNED to = h5fast_memory_type(type);
  void *background = calloc(count, type->memory_size);
  if (!background) return H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
  const herr_t result = H5Tconvert(from, to, count, items, background, H5P_DEFAULT);
  free(background);
  return result < 0 ? h5fast_fail_in(dataset, "convert a chunk", error) : H5FAST_OK;
}
