/* The HDF Group's lz4 filter: the total size, the block size, and then each block after its stored
 * size, all big-endian. A block that would not shrink is stored as it is. */
#include <lz4.h>
#include <string.h>

#include "base/bytes.h"
#include "codec/step.h"

#define HEADER_BYTES 12
#define PREFIX_BYTES 4

static const char invalid[] = "its lz4 stream is invalid";

bool h5fast_lz4_block(const uint8_t *in, size_t stored, uint8_t *out, size_t plain) {
  return stored <= INT32_MAX && plain <= LZ4_MAX_INPUT_SIZE &&
         LZ4_decompress_safe((const char *)in, (char *)out, (int)stored, (int)plain) == (int)plain;
}

static h5fast_status decode(h5fast_step *step) {
  if (step->in_bytes < HEADER_BYTES) return h5fast_step_damaged(step, invalid);
  const uint64_t total = h5fast_big_endian(step->in, 8);
  const size_t block = h5fast_big_endian(step->in + 8, 4);
  if (total > step->capacity) return h5fast_step_overflowed(step);
  if (block == 0) return h5fast_step_damaged(step, invalid);

  size_t at = HEADER_BYTES;
  for (size_t done = 0, plain; done < total; done += plain) {
    plain = H5FAST_MIN(block, total - done);
    if (step->in_bytes - at < PREFIX_BYTES) return h5fast_step_damaged(step, invalid);
    const size_t stored = h5fast_big_endian(step->in + at, PREFIX_BYTES);
    at += PREFIX_BYTES;
    if (stored > step->in_bytes - at) return h5fast_step_damaged(step, invalid);
    if (stored == plain) {
      memcpy(step->out + done, step->in + at, plain);
    } else if (!h5fast_lz4_block(step->in + at, stored, step->out + done, plain)) {
      return h5fast_step_damaged(step, invalid);
    }
    at += stored;
  }
  step->out_bytes = total;
  return H5FAST_OK;
}

const h5fast_codec h5fast_lz4 = {.id = H5FAST_FILTER_LZ4, .decode = decode, .has_prefixes = true};
