/* The bitshuffle filter. In each block of items come all their first bits, then all their second
 * bits, and so on. Blocks hold multiples of eight items, and the last few follow unchanged.
 * With compression the chunk begins with its decoded size (8) and a block's (4), and each block
 * with its stored size (4), all big-endian. */
#include <string.h>

#include "base/bytes.h"
#include "codec/step.h"
#include "convert/kernels.h"

enum { ITEM_SIZE = 2, BLOCK_ITEMS, COMPRESSOR };
enum { LZ4 = 2, ZSTD = 3 };
enum { HEADER_BYTES = 12, PREFIX_BYTES = 4, USUAL_BLOCK_BYTES = 8192, FEWEST_USUAL_ITEMS = 128 };
enum { TILE_COLUMNS = 512 };

static const char invalid[] = "its bitshuffle data is invalid";

/* Both SSE2 and NEON have it. */
typedef uint64_t vector __attribute__((vector_size(16)));

/* Each column of eight bytes is a square of bits. This turns `width` of them about the diagonal, by
 * exchanging the corners of squares that are 2, 4 and 8 bits wide. */
H5FAST_TEMPLATE void turn_squares(size_t width, const uint8_t *from, size_t pitch, uint8_t *to) {
  static const uint64_t masks[] = {0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f};
  vector rows[8] = {0};
  for (int row = 0; row < 8; row++) memcpy(&rows[row], from + row * pitch, width);
  for (int level = 0; level < 3; level++) {
    for (int row = 0, side = 1 << level; row < 8; row++) {
      if (row & side) continue;
      const vector difference = (rows[row] >> side ^ rows[row + side]) & masks[level];
      rows[row] ^= difference << side;
      rows[row + side] ^= difference;
    }
  }
  for (int row = 0; row < 8; row++) memcpy(to + row * TILE_COLUMNS, &rows[row], sizeof(vector));
}

/* From eight rows of `columns` bytes, each with one bit of many bytes, to those bytes. It is
 * kept apart so that its tile is not on the stack while zstd runs. */
__attribute__((noinline)) static void gather_bits(const uint8_t *from, size_t columns,
                                                  uint8_t *to) {
  uint8_t tile[8 * TILE_COLUMNS];
  const uint8_t *rows[8];
  for (int row = 0; row < 8; row++) rows[row] = tile + row * TILE_COLUMNS;
  for (size_t first = 0; first < columns; first += TILE_COLUMNS) {
    const size_t width = H5FAST_MIN(columns - first, TILE_COLUMNS);
    size_t at = 0;
    for (; at + sizeof(vector) <= width; at += sizeof(vector)) {
      turn_squares(sizeof(vector), from + first + at, columns, tile + at);
    }
    if (at < width) turn_squares(width - at, from + first + at, columns, tile + at);
    h5fast_instructions_chosen()->unshuffle(8, rows, to + 8 * first, width);
  }
}

/* Decompresses the block at `*at` into exactly `plain` bytes, and moves past it. */
static bool decompress(const h5fast_step *step, size_t *at, uint8_t *out, size_t plain) {
  if (step->in_bytes - *at < PREFIX_BYTES) return false;
  const uint8_t *in = step->in + *at + PREFIX_BYTES;
  const size_t stored = h5fast_big_endian(step->in + *at, PREFIX_BYTES);
  if ((*at += PREFIX_BYTES + stored) > step->in_bytes) return false;
  if (h5fast_step_value(step, COMPRESSOR) == LZ4) return h5fast_lz4_block(in, stored, out, plain);
  h5fast_step block = {
      .in = in, .in_bytes = stored, .out = out, .capacity = plain, .state = step->state};
  return h5fast_zstd.decode(&block) == H5FAST_OK && block.out_bytes == plain;
}

static h5fast_status decode(h5fast_step *step) {
  const size_t size = h5fast_step_value(step, ITEM_SIZE);
  const uint32_t compressor = h5fast_step_value(step, COMPRESSOR);
  const bool compressed = compressor == LZ4 || compressor == ZSTD;
  if (compressed && step->in_bytes < HEADER_BYTES) return h5fast_step_damaged(step, invalid);
  const size_t total = compressed ? h5fast_big_endian(step->in, 8) : step->in_bytes;
  if (size == 0 || total % size) return h5fast_step_damaged(step, invalid);
  if (total > step->capacity) return h5fast_step_overflowed(step);
  size_t block =
      compressed ? h5fast_big_endian(step->in + 8, 4) / size : h5fast_step_value(step, BLOCK_ITEMS);
  if (block == 0) block = H5FAST_MAX(USUAL_BLOCK_BYTES / size / 8 * 8, FEWEST_USUAL_ITEMS);
  if (block % 8) return h5fast_step_damaged(step, invalid);

  size_t at = compressed ? HEADER_BYTES : 0, done = 0;
  for (size_t count; (count = H5FAST_MIN(block, (total - done) / size / 8 * 8));
       done += count * size) {
    uint8_t *out = step->out + done;
    if (compressed && !decompress(step, &at, out, count * size)) {
      return h5fast_step_damaged(step, invalid);
    }
    const uint8_t *bits = compressed ? out : step->in + done;
    for (size_t plane = 0; plane < count * size; plane += count) {
      gather_bits(bits + plane, count / 8, step->scratch + plane);
    }
    h5fast_unshuffle(size, step->scratch, out, count);
  }
  if (!compressed) at = done;
  if (step->in_bytes - at < total - done) return h5fast_step_damaged(step, invalid);
  memcpy(step->out + done, step->in + at, total - done);
  step->out_bytes = total;
  return H5FAST_OK;
}

const h5fast_codec h5fast_bitshuffle = {.id = H5FAST_FILTER_BITSHUFFLE,
                                        .decode = decode,
                                        .has_prefixes = true,
                                        .needs_scratch = true,
                                        .create = h5fast_zstd_create,
                                        .destroy = h5fast_zstd_destroy};
