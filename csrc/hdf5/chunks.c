/* libhdf5's own calls for this will not do: H5Dget_chunk_info and its by-coordinate twin scan the
 * whole index for each chunk, and they and H5Dchunk_iter mislabel chunks when the only unlimited
 * axis is not the first. H5Dread_chunk is right and quick, but reads the bytes instead of saying
 * where they are. So we call it, and our driver notes the read that it asks for. */
#include "hdf5/chunks.h"

#include "hdf5/driver.h"
#include "hdf5/library.h"
#include "hdf5/versions.h"

static atomic_bool defeated;

bool h5fast_chunks_can_be_located(void) {
  return !atomic_load_explicit(&defeated, memory_order_relaxed);
}

h5fast_status h5fast_chunk_fail(const h5fast_object *dataset, const int64_t *origin,
                                h5fast_status status, const char *problem, h5fast_error *error) {
  char place[128];
  h5fast_format_shape(place, sizeof place, dataset->rank, origin);
  if (status != H5FAST_E_FORMAT) {
    return H5FAST_OBJECT_FAIL(error, status, dataset, "cannot decode the chunk at %s: %s", place,
                              problem);
  }
  return H5FAST_OBJECT_FAIL(error, status, dataset,
                            "the chunk at %s is damaged: %s; copy or write the file again", place,
                            problem);
}

static bool crosses_edge(const h5fast_object *dataset, const int64_t *origin) {
  for (int axis = 0; axis < dataset->rank; axis++) {
    if (dataset->chunk_shape[axis] > dataset->shape[axis] - origin[axis]) return true;
  }
  return false;
}

h5fast_status h5fast_chunk_locate(h5fast_object *dataset, const int64_t *origin,
                                  h5fast_chunk *chunk, h5fast_error *error) {
  *chunk = (h5fast_chunk){0};
  if (dataset->never_written) return H5FAST_OK;
  int64_t id;
  H5FAST_TRY(h5fast_object_borrow_id(dataset, &id, error));
  hsize_t coordinates[H5S_MAX_RANK];
  for (int axis = 0; axis < dataset->rank; axis++) coordinates[axis] = (hsize_t)origin[axis];

  char never_written_to;
  h5fast_interception read = {.buffer = &never_written_to};
  h5fast_driver_intercept(&read);
  herr_t result = h5fast_read_stored_chunk(id, coordinates, &chunk->skip_mask, &never_written_to);
  h5fast_driver_intercept(NULL);

  if (read.copied) {
    defeated = true;
    return H5FAST_OBJECT_FAIL(
        error, H5FAST_E_UNSUPPORTED, dataset,
        "this libhdf5 does not show where chunks are; install h5fast's wheel");
  }
  if (result < 0) {
    /* A damaged index fails too, and only the words tell the two apart. */
    if (h5fast_hdf5_said("chunk address isn't defined")) return H5FAST_OK;
    if (h5fast_hdf5_said("storage is not initialized")) {
      dataset->never_written = true;
      return H5FAST_OK;
    }
    return h5fast_hdf5_fail(error, dataset->file->name, dataset->name, "find its chunks");
  }

  uint64_t file_size = (uint64_t)dataset->file->source.size;
  const char *problem = NULL;
  if (!read.seen || read.size == 0) {
    problem = "it has no bytes";
  } else if (read.offset > file_size || read.size > file_size - read.offset) {
    problem = "it lies beyond the end of the file";
  } else if (dataset->pipeline.count == 0 && read.size != dataset->pipeline.chunk_bytes) {
    problem = "it has the wrong size";
  }
  if (problem) return h5fast_chunk_fail(dataset, origin, H5FAST_E_FORMAT, problem, error);
  chunk->offset = (int64_t)read.offset;
  chunk->size = (int64_t)read.size;
  if (dataset->raw_edge_chunks && crosses_edge(dataset, origin)) chunk->skip_mask = UINT32_MAX;
  return H5FAST_OK;
}
