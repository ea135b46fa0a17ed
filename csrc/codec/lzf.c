/* h5py's lzf: a bare LZF stream. */
#include <errno.h>
#include <limits.h>
#include <lzf.h>

#include "codec/step.h"

static h5fast_status decode(h5fast_step *step) {
  errno = 0;
  /* liblzf reads a byte before it looks at the length. */
  if (step->in_bytes > 0 && step->in_bytes <= UINT_MAX) {
    step->out_bytes = lzf_decompress(step->in, (unsigned)step->in_bytes, step->out,
                                     (unsigned)H5FAST_MIN(step->capacity, UINT_MAX));
    if (step->out_bytes) return H5FAST_OK;
  }
  if (errno == E2BIG) return h5fast_step_overflowed(step);
  return h5fast_step_damaged(step, "its lzf stream is invalid");
}

const h5fast_codec h5fast_lzf = {.id = H5FAST_FILTER_LZF, .decode = decode};
