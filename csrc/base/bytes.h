/* Integers of up to 8 bytes, as file formats store them. */
#ifndef H5FAST_BYTES_H
#define H5FAST_BYTES_H

#include "base/base.h"

static inline uint64_t h5fast_little_endian(const uint8_t *bytes, size_t width) {
  uint64_t value = 0;
  while (width--) value = value << 8 | bytes[width];
  return value;
}

static inline uint64_t h5fast_big_endian(const uint8_t *bytes, size_t width) {
  uint64_t value = 0;
  while (width--) value = value << 8 | *bytes++;
  return value;
}

#endif
