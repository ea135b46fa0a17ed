/* HDF5's "gzip": a zlib stream. Bytes after its end are ignored, as libhdf5 ignores them. */
#include <libdeflate.h>

#include "codec/step.h"

static void *create(void) {
  return libdeflate_alloc_decompressor();
}

static void destroy(void *state) {
  libdeflate_free_decompressor(state);
}

static h5fast_status decode(h5fast_step *step) {
  size_t consumed;
  enum libdeflate_result result =
      libdeflate_zlib_decompress_ex(step->state, step->in, step->in_bytes, step->out,
                                    step->capacity, &consumed, &step->out_bytes);
  if (result == LIBDEFLATE_SUCCESS) return H5FAST_OK;
  if (result == LIBDEFLATE_INSUFFICIENT_SPACE) return h5fast_step_overflowed(step);
  return h5fast_step_damaged(step, "its gzip stream is invalid");
}

const h5fast_codec h5fast_deflate = {
    .id = H5FAST_FILTER_DEFLATE, .decode = decode, .create = create, .destroy = destroy};
