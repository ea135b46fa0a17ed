/* The bzip2 filter: one standard stream. libbz2 takes up to 4 MB for itself, whatever the chunk. */
#include <bzlib.h>
#include <limits.h>

#include "codec/step.h"

static h5fast_status decode(h5fast_step *step) {
  unsigned size = (unsigned)H5FAST_MIN(step->capacity, UINT_MAX);
  const int result =
      BZ2_bzBuffToBuffDecompress((char *)step->out, &size, (char *)step->in,
                                 (unsigned)H5FAST_MIN(step->in_bytes, UINT_MAX), false, 0);
  step->out_bytes = size;
  if (result == BZ_MEM_ERROR) return H5FAST_E_MEMORY;
  if (result == BZ_OUTBUFF_FULL) return h5fast_step_overflowed(step);
  return result == BZ_OK ? H5FAST_OK : h5fast_step_damaged(step, "its bzip2 stream is invalid");
}

const h5fast_codec h5fast_bzip2 = {
    .id = H5FAST_FILTER_BZIP2, .decode = decode, .ns_per_byte = 40, .allocates = true};
