/* Fields of bits, packed with the most significant first, as n-bit and scale-offset store them. */
#ifndef H5FAST_CODEC_BITS_H
#define H5FAST_CODEC_BITS_H

#include "base/bytes.h"

typedef struct {
  const uint8_t *bytes;
  size_t size;
  uint64_t taken; /* in bits */
} h5fast_bit_reader;

/* The next field, of up to 57 bits. Zeros follow the last byte. */
static inline uint64_t h5fast_take_bits(h5fast_bit_reader *reader, unsigned count) {
  const size_t first = reader->taken / 8, skipped = reader->taken % 8;
  uint64_t word = 0;
  if (first + 8 <= reader->size) {
    word = h5fast_big_endian(reader->bytes + first, 8);
  } else if (first < reader->size) {
    const size_t left = reader->size - first;
    word = h5fast_big_endian(reader->bytes + first, left) << 8 * (8 - left);
  }
  reader->taken += count;
  return word << skipped >> 1 >> (63 - count);
}

#endif
