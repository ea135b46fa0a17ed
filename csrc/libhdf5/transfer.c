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

static herr_t select_part(h5fast_transfer *transfer) {
  static const hsize_t corner[H5S_MAX_RANK];
  const h5fast_part *part = transfer->part;
  const hsize_t *count = (const hsize_t *)part->count, length = (hsize_t)part->point_count;
  int rank = transfer->object->rank;
  transfer->memory_space =
      part->points
          ? H5Screate_simple(1, &length, NULL)
          : H5Screate_simple(rank, part->buffer_shape ? (const hsize_t *)part->buffer_shape : count,
                             NULL);
  if (transfer->memory_space < 0 || rank == 0) return transfer->memory_space < 0 ? -1 : 0;
  if (part->points) {
    return H5Sselect_elements(transfer->file_space, H5S_SELECT_SET, length,
                              (const hsize_t *)part->points);
  }
  if (H5Sselect_hyperslab(transfer->memory_space, H5S_SELECT_SET, corner, NULL, count, NULL) < 0) {
    return -1;
  }
  return H5Sselect_hyperslab(transfer->file_space, H5S_SELECT_SET, (const hsize_t *)part->start,
                             (const hsize_t *)part->step, count, NULL);
}

static h5fast_status prepare(h5fast_transfer *transfer, h5fast_error *error) {
  h5fast_object *dataset = transfer->object;
  const h5fast_part *part = transfer->part;
  hid_t id;
  H5FAST_TRY(h5fast_borrow_id(dataset, &id, error));
  transfer->dataset = id;
  if ((transfer->memory_type = h5fast_memory_type(part->type)) < 0) {
    return h5fast_fail_in(dataset, "read its type", error);
  }
  if (transfer->is_whole) return H5FAST_OK;

  if ((transfer->file_space = H5Dget_space(id)) < 0) {
    return h5fast_fail_in(dataset, "read its shape", error);
  }
  if (select_part(transfer) < 0 ||
      (part->type->has_pointers && ((transfer->options = H5Pcreate(H5P_DATASET_XFER)) < 0 ||
                                    H5Pset_vlen_mem_manager(transfer->options, allocate_value,
                                                            part->arena, keep_value, NULL) < 0))) {
    return h5fast_fail_in(dataset, "select a part of it", error);
  }
  return H5FAST_OK;
}

static h5fast_status release(const h5fast_transfer *transfer, h5fast_status status) {
  const hid_t ids[] = {transfer->memory_type, transfer->memory_space, transfer->file_space,
                       transfer->options};
  for (size_t i = 0; i < sizeof ids / sizeof *ids; i++) h5fast_close_id(&ids[i]);
  h5fast_filters_expect(NULL);
  h5fast_unlock();
  return status;
}

h5fast_status h5fast_transfer_begin(h5fast_object *dataset, const h5fast_part *part, void *out,
                                    h5fast_transfer *transfer, h5fast_error *error) {
  const int64_t *buffer_shape = part->buffer_shape ? part->buffer_shape : part->count;
  size_t shape_bytes = (size_t)dataset->rank * sizeof *buffer_shape;
  /* Zero is H5S_ALL and H5P_DEFAULT. */
  *transfer = (h5fast_transfer){
      .object = dataset,
      .part = part,
      .out = out,
      .items =
          part->points ? part->point_count : h5fast_size_of_shape(dataset->rank, buffer_shape, 1),
      .is_whole = !part->points && !part->type->has_pointers &&
                  (!shape_bytes || (memcmp(part->count, dataset->shape, shape_bytes) == 0 &&
                                    memcmp(part->count, buffer_shape, shape_bytes) == 0))};
  /* libhdf5 leaves padding alone, and items that have neither data nor a fill value. */
  if (dataset->storage != H5FAST_STORAGE_CONTIGUOUS || !part->type->as_stored) {
    memset(out, 0, (size_t)transfer->items * part->type->memory_size);
  }
  h5fast_lock();
  h5fast_share_lock();
  h5fast_filters_expect(&dataset->pipeline);
  h5fast_status status = prepare(transfer, error);
  return status ? release(transfer, status) : H5FAST_OK;
}

int h5fast_transfer_run(const h5fast_transfer *transfer, void *out) {
  return H5Dread(transfer->dataset, transfer->memory_type, transfer->memory_space,
                 transfer->file_space, transfer->options, out);
}

h5fast_status h5fast_transfer_end(h5fast_transfer *transfer, int result, h5fast_error *error) {
  const h5fast_object *dataset = transfer->object;
  const h5fast_arena *arena = transfer->part->arena;
  if (result >= 0) {
    h5fast_widen_references(dataset->file, transfer->part->type, transfer->out, transfer->items);
    return release(transfer, h5fast_check_hidden_failure(dataset, error));
  }
  if (arena && arena->limit && arena->used > arena->limit) {
    return release(transfer, H5FAST_OBJECT_FAIL_ARENA(error, dataset, arena));
  }
  char place[128], doing[160];
  snprintf(doing, sizeof doing, "read the %s at %s", dataset->chunk_shape ? "chunk" : "data",
           h5fast_format_shape(place, sizeof place, dataset->rank, transfer->part->start));
  return release(transfer, h5fast_fail_in(dataset, doing, error));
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
