/* The n-bit filter: only the significant bits of each number, one after another. Its values are
 * their own count, whether every bit is significant, the number of items, and then the item's type.
 * A type is its kind and size, followed by:
 *
 *   a number   its byte order, precision and bit offset
 *   an array   the type of its elements
 *   a record   the number of members, and the offset and type of each
 *   others     nothing; they are kept whole */
#include <string.h>

#include "codec/bits.h"
#include "codec/step.h"

enum { VALUE_COUNT, IS_UNCHANGED, ITEM_COUNT, ITEM_KIND, ITEM_SIZE };
enum { NUMBER = 1, ARRAY, RECORD, OTHER };
enum { MOST_DEPTH = 64 };

typedef struct {
  const h5fast_step *step;
  int next; /* of the filter's values */
  h5fast_bit_reader bits;
} unpacker;

static uint64_t take_value(unpacker *in) {
  return h5fast_step_value(in->step, in->next++);
}

static bool unpack_numbers(unpacker *in, uint64_t kind, uint8_t *out, size_t size, size_t count) {
  const uint64_t is_big_endian = kind == NUMBER ? take_value(in) : true;
  const uint64_t precision = kind == NUMBER ? take_value(in) : 8 * size;
  const uint64_t offset = kind == NUMBER ? take_value(in) : 0;
  if (is_big_endian > 1 || precision == 0 || offset + precision > 8 * size) return false;
  h5fast_bit_reader bits = in->bits;
  for (; count--; out += size) {
    for (uint64_t top = offset + precision, bottom; top > offset; top = bottom) {
      const size_t byte = (top - 1) / 8;
      bottom = H5FAST_MAX(8 * byte, offset);
      out[is_big_endian ? size - 1 - byte : byte] =
          (uint8_t)(h5fast_take_bits(&bits, (unsigned)(top - bottom)) << bottom % 8);
    }
  }
  in->bits = bits;
  return bits.taken <= 8 * (uint64_t)bits.size;
}

static bool unpack(unpacker *in, uint8_t *out, size_t room, bool repeats, int depth);

static bool unpack_record(unpacker *in, uint8_t *out, size_t size, int depth) {
  uint64_t members = take_value(in);
  if (members == 0) return false;
  while (members--) {
    const uint64_t offset = take_value(in);
    if (offset >= size || !unpack(in, out + offset, size - offset, false, depth)) return false;
  }
  return true;
}

/* Unpacks one item of the next type into `room` bytes, or all that fit if it `repeats`. */
static bool unpack(unpacker *in, uint8_t *out, size_t room, bool repeats, int depth) {
  const uint64_t kind = take_value(in), size = take_value(in);
  if (size == 0 || size > room || depth == MOST_DEPTH) return false;
  size_t count = repeats ? room / size : 1;
  if (kind == NUMBER || kind == OTHER) return unpack_numbers(in, kind, out, size, count);
  for (const int parts = in->next; count--; out += size) {
    in->next = parts;
    if (kind == ARRAY ? !unpack(in, out, size, true, depth + 1)
                      : kind != RECORD || !unpack_record(in, out, size, depth + 1)) {
      return false;
    }
  }
  return true;
}

static h5fast_status decode(h5fast_step *step) {
  const uint32_t count = h5fast_step_value(step, VALUE_COUNT);
  if (count <= ITEM_COUNT || count != (uint32_t)step->filter->value_count) {
    return h5fast_step_damaged(step, "its n-bit filter has invalid parameters");
  }
  if (h5fast_step_value(step, IS_UNCHANGED)) return h5fast_step_copy(step);
  const uint64_t total =
      (uint64_t)h5fast_step_value(step, ITEM_COUNT) * h5fast_step_value(step, ITEM_SIZE);
  if (total > step->capacity) return h5fast_step_overflowed(step);
  unpacker in = {step, ITEM_KIND, {step->in, step->in_bytes, 0}};
  /* Spare bytes show the types that libhdf5 packs wrongly: an array of records before a member. */
  if (!unpack(&in, memset(step->out, 0, total), total, true, 0) || in.next != (int)count ||
      step->in_bytes > in.bits.taken / 8 + 1) {
    return h5fast_step_damaged(step, "its n-bit data does not match the filter's parameters");
  }
  step->out_bytes = total;
  return H5FAST_OK;
}

const h5fast_codec h5fast_nbit = {.id = H5FAST_FILTER_NBIT, .decode = decode, .ns_per_byte = 2};
