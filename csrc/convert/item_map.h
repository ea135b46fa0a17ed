/* Converting items that are not single numbers: strings, opaque bytes, arrays and records.
 *
 * A map lists the steps that turn one stored item into one of the destination. They run in order,
 * so a record may be copied whole and then have a member mended. Bytes of the destination that no
 * step names are left alone. To take one field from records of 24 bytes, a map needs one step. */
#ifndef H5FAST_ITEM_MAP_H
#define H5FAST_ITEM_MAP_H

#include "convert/convert.h"

typedef enum {
  H5FAST_STEP_COPY,         /* `size` bytes */
  H5FAST_STEP_NUMBER,       /* one number, by `number.conversion` */
  H5FAST_STEP_ARRAY,        /* `size` packed elements, each by `element` */
  H5FAST_STEP_END_AT_NUL,   /* clears all after the first NUL, in `size` bytes of the destination */
  H5FAST_STEP_STRIP_SPACES, /* or clears the spaces at their end */
  H5FAST_STEP_BITS /* an integer that is `bits` of `size` bytes: widened, and then as a number */
} h5fast_item_step_kind;

typedef struct {
  uint16_t offset, precision;
  bool is_big_endian, is_signed;
} h5fast_bits;

/* Widens an integer of up to 8 bytes, which lie `pitch` apart, to `wide_size` bytes in this
 * machine's order. */
static inline void h5fast_bits_widen(h5fast_bits bits, const uint8_t *from, size_t size,
                                     size_t pitch, size_t wide_size, uint8_t *to) {
  const uint64_t top_bit = UINT64_C(1) << (bits.precision - 1), sign = bits.is_signed ? top_bit : 0;
  uint64_t value = 0;
  for (size_t i = 0; i < size; i++)
    value = value << 8 | from[(bits.is_big_endian ? i : size - 1 - i) * pitch];
  value = ((value >> bits.offset & (2 * top_bit - 1)) ^ sign) - sign;
  for (size_t i = 0; i < wide_size; i++, value >>= 8) {
    to[__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? wide_size - 1 - i : i] = (uint8_t)value;
  }
}

typedef struct {
  h5fast_item_step_kind kind;
  size_t from_offset, to_offset, size;
  h5fast_converter number;
  h5fast_bits bits;
  const struct h5fast_item_map *element;
} h5fast_item_step;

typedef struct h5fast_item_map {
  size_t from_size, to_size;
  int step_count;
  h5fast_item_step *steps;

  /* Set by h5fast_item_map_complete. */
  bool copies;                 /* it is one step, which copies the whole item */
  size_t used_start, used_end; /* the stored bytes that it needs lie between these */
} h5fast_item_map;

/* Chooses the kernels. False if a step reaches outside an item, or has no such conversion. The maps
 * of elements must be complete. */
bool h5fast_item_map_complete(h5fast_item_map *map);

/* Makes `map` copy items of `size` bytes as they are stored. It points to `step`. */
static inline const h5fast_item_map *h5fast_item_map_copying(size_t size, h5fast_item_map *map,
                                                             h5fast_item_step *step) {
  *step = (h5fast_item_step){.kind = H5FAST_STEP_COPY, .size = size};
  *map = (h5fast_item_map){size, size, 1, step, true, 0, size};
  return map;
}

#endif
