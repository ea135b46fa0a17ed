/* What libhdf5 will tell of a dataset's chunks. It is never asked where they are: H5Dget_chunk_info
 * and its by-coordinate twin scan the whole index for each chunk, and they and H5Dchunk_iter
 * mislabel chunks when the only unlimited axis is not the first. */
#include "libhdf5/internal.h"

h5fast_status h5fast_hdf5_size_chunk(h5fast_object *dataset, const int64_t *origin, int64_t *size,
                                     h5fast_error *error) {
  H5FAST_ENTER(dataset, id, error);
  hsize_t bytes = 0; /* left alone if nothing was ever written */
  bool is_written = H5Dget_chunk_storage_size(id, (const hsize_t *)origin, &bytes) >= 0;
  *size = is_written ? (int64_t)H5FAST_MIN(bytes, (hsize_t)INT64_MAX) : 0;
  return h5fast_check_hidden_failure(dataset, error);
}

h5fast_status h5fast_hdf5_read_chunk(h5fast_object *dataset, const int64_t *origin,
                                     h5fast_chunk *chunk, void *out, h5fast_error *error) {
  H5FAST_ENTER(dataset, id, error);
  return h5fast_read_stored_chunk(id, (const hsize_t *)origin, &chunk->skip_mask, out,
                                  (size_t)chunk->size) < 0
             ? h5fast_fail_in(dataset, "read a chunk", error)
             : H5FAST_OK;
}

h5fast_status h5fast_hdf5_measure_chunks(h5fast_object *dataset, int64_t *bytes,
                                         h5fast_error *error) {
  H5FAST_ENTER(dataset, id, error);
  *bytes = (int64_t)H5Dget_storage_size(id);
  return H5FAST_OK;
}
