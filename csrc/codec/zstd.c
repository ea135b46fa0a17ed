/* The zstd filter: standard frames, and skippable ones, in which writers keep notes such as a
 * seek table. */
#include <zstd.h>
#include <zstd_errors.h>

#include "base/bytes.h"
#include "codec/step.h"

static const char invalid[] = "its zstd stream is invalid";

void *h5fast_zstd_create(void) {
  return ZSTD_createDCtx();
}

void h5fast_zstd_destroy(void *state) {
  ZSTD_freeDCtx(state);
}

/* Keeps a file away from the library's decoders for formats before 1.0, which allocate. */
static bool is_standard_frame(const uint8_t *in, size_t in_bytes) {
  return in_bytes >= 4 && h5fast_little_endian(in, 4) == ZSTD_MAGICNUMBER;
}

static bool is_skippable_frame(const uint8_t *in, size_t in_bytes) {
  return in_bytes >= 4 &&
         (h5fast_little_endian(in, 4) & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

static h5fast_status decode(h5fast_step *step) {
  /* A writer that streams may leave several frames. */
  for (size_t at = 0, frame; at < step->in_bytes; at += frame) {
    const uint8_t *in = step->in + at;
    size_t left = step->in_bytes - at;
    if (!is_standard_frame(in, left) && !is_skippable_frame(in, left)) {
      return h5fast_step_damaged(step, invalid);
    }
    frame = ZSTD_findFrameCompressedSize(in, left);
    if (ZSTD_isError(frame)) return h5fast_step_damaged(step, invalid);
  }
  size_t result =
      ZSTD_decompressDCtx(step->state, step->out, step->capacity, step->in, step->in_bytes);
  if (ZSTD_getErrorCode(result) == ZSTD_error_dstSize_tooSmall) return h5fast_step_overflowed(step);
  if (ZSTD_isError(result)) return h5fast_step_damaged(step, invalid);
  step->out_bytes = result;
  return H5FAST_OK;
}

const h5fast_codec h5fast_zstd = {.id = H5FAST_FILTER_ZSTD,
                                  .decode = decode,
                                  .create = h5fast_zstd_create,
                                  .destroy = h5fast_zstd_destroy};
