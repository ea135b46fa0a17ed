/* The szip filter: the decoded size (4, little-endian), and then a CCSDS 121 stream of lines, each
 * padded to whole blocks. Pixels of 32 or 64 bits are shuffled, and coded as bytes.
 *
 * libaec's szlib layer would see to the lines and the shuffle, but it takes a padded stream that
 * ends early for a whole one, and returns uninitialised memory for the rest. */
#include <szlib.h>

#include "base/bytes.h"
#include "codec/step.h"

enum { OPTIONS, BLOCK_PIXELS, PIXEL_BITS, LINE_PIXELS, VALUES };
enum { HEADER_BYTES = 4 };

static const char invalid[] = "its szip stream is invalid";

static bool take(struct aec_stream *stream, uint8_t *out, size_t bytes) {
  stream->next_out = out;
  stream->avail_out = bytes;
  return aec_decode(stream, AEC_NO_FLUSH) == AEC_OK && stream->avail_out == 0;
}

static bool take_lines(struct aec_stream *stream, size_t pixels, uint8_t *out, size_t total) {
  uint8_t padding[4 * SZ_MAX_PIXELS_PER_BLOCK];
  const size_t size = stream->bits_per_sample > 16 ? 4 : stream->bits_per_sample > 8 ? 2 : 1;
  const size_t line = pixels * size, padded = stream->rsi * stream->block_size * size;
  for (; padded > line && total > line; out += line, total -= line) {
    if (!take(stream, out, line) || !take(stream, padding, padded - line)) return false;
  }
  return take(stream, out, total);
}

static h5fast_status decode(h5fast_step *step) {
  const uint32_t options = h5fast_step_value(step, OPTIONS);
  const uint32_t block = h5fast_step_value(step, BLOCK_PIXELS);
  const uint32_t bits = h5fast_step_value(step, PIXEL_BITS);
  const uint32_t line = h5fast_step_value(step, LINE_PIXELS);
  const size_t planes = bits == 32 || bits == 64 ? bits / 8 : 1;
  if (step->filter->value_count != VALUES || bits == 0 || bits / planes > 32 || block == 0 ||
      block % 2 || block > SZ_MAX_PIXELS_PER_BLOCK || line < block ||
      line > SZ_MAX_PIXELS_PER_SCANLINE) {
    return h5fast_step_damaged(step, "its szip filter has invalid parameters");
  }
  if (step->in_bytes < HEADER_BYTES) return h5fast_step_damaged(step, invalid);
  const size_t total = step->out_bytes = h5fast_little_endian(step->in, HEADER_BYTES);
  if (total > step->capacity) return h5fast_step_overflowed(step);
  if (total % planes) return h5fast_step_damaged(step, invalid);

  struct aec_stream stream = {.next_in = step->in + HEADER_BYTES,
                              .avail_in = step->in_bytes - HEADER_BYTES,
                              .bits_per_sample = bits / (unsigned)planes,
                              .block_size = block,
                              .rsi = (line + block - 1) / block,
                              .flags = (options & SZ_MSB_OPTION_MASK ? AEC_DATA_MSB : 0) |
                                       (options & SZ_NN_OPTION_MASK ? AEC_DATA_PREPROCESS : 0)};
  if (aec_decode_init(&stream) != AEC_OK) return H5FAST_E_MEMORY;
  const bool is_whole = take_lines(&stream, line, planes > 1 ? step->scratch : step->out, total);
  aec_decode_end(&stream);
  if (!is_whole) return h5fast_step_damaged(step, invalid);
  if (planes > 1) h5fast_unshuffle(planes, step->scratch, step->out, total / planes);
  return H5FAST_OK;
}

const h5fast_codec h5fast_szip = {.id = H5FAST_FILTER_SZIP,
                                  .decode = decode,
                                  .ns_per_byte = 5,
                                  .needs_scratch = true,
                                  .allocates = true};
