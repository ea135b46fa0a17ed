/* HDF5's Fletcher checksum: two running sums, modulo 65535, of big-endian 16-bit words. */
#include <string.h>

#include "base/bytes.h"
#include "codec/step.h"

#define IS_LITTLE_ENDIAN (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
#define MODULUS 65535u
/* Words are summed in columns, with no carry from one to the next, so that vectors can do it. */
#define COLUMNS 16
/* 65535 * (1 + 2 + ... + 360) just fits in 32 bits. */
#define MOST_ROWS 360

typedef struct {
  uint64_t first, second;
} sums;

/* Four pairs of neighbouring words. Both SSE2 and NEON have it, and it outruns memory. */
typedef uint32_t vector __attribute__((vector_size(16)));

static void add_rows(sums *total, const uint8_t *bytes, size_t rows) {
  vector first[4] = {0}, second[4] = {0};
  for (size_t row = 0; row < rows; row++, bytes += 2 * COLUMNS) {
    vector left, right;
    memcpy(&left, bytes, sizeof left);
    memcpy(&right, bytes + sizeof left, sizeof right);
    second[0] += first[0] += left & 0xffff;
    second[1] += first[1] += left >> 16;
    second[2] += first[2] += right & 0xffff;
    second[3] += first[3] += right >> 16;
  }
  total->second += rows * COLUMNS * total->first;
#pragma GCC unroll 16
  for (uint64_t column = 0; column < COLUMNS; column++) {
    const size_t which = column / 8 * 2 + (column % 2 == IS_LITTLE_ENDIAN), lane = column / 2 % 4;
    total->first += first[which][lane];
    total->second += COLUMNS * (uint64_t)second[which][lane] - column * first[which][lane];
  }
}

/* As in ones' complement, only a sum of nothing but zeros is 0; other multiples are 65535. */
static uint64_t reduce(uint64_t sum) {
  return sum ? (sum - 1) % MODULUS + 1 : 0;
}

static uint32_t swap_within_halves(uint32_t value) {
  return (value & 0x00ff00ff) << 8 | (value >> 8 & 0x00ff00ff);
}

uint32_t h5fast_fletcher32(const uint8_t *bytes, size_t size) {
  sums total = {0, 0};
  for (size_t rows; (rows = H5FAST_MIN(size / (2 * COLUMNS), MOST_ROWS));) {
    add_rows(&total, bytes, rows);
    total = (sums){reduce(total.first), reduce(total.second)};
    bytes += rows * 2 * COLUMNS;
    size -= rows * 2 * COLUMNS;
  }
  for (size_t at = 0; at < size; at += 2) {
    uint16_t word = 0;
    memcpy(&word, bytes + at, H5FAST_MIN(size - at, sizeof word));
    total.first += word;
    total.second += total.first;
  }
  /* Swapping a word multiplies it by 256, modulo 65535, so it can wait until the end. */
  uint32_t checksum = (uint32_t)(reduce(total.second) << 16 | reduce(total.first));
  return IS_LITTLE_ENDIAN ? swap_within_halves(checksum) : checksum;
}

bool h5fast_fletcher32_matches(const uint8_t *bytes, size_t size) {
  if (size < H5FAST_CHECKSUM_BYTES) return false;
  size -= H5FAST_CHECKSUM_BYTES;
  uint64_t stored = h5fast_little_endian(bytes + size, H5FAST_CHECKSUM_BYTES);
  uint32_t checksum = h5fast_fletcher32(bytes, size);
  /* Early versions of libhdf5 wrote the second form, and it still accepts both. */
  return stored == checksum || stored == swap_within_halves(checksum);
}
