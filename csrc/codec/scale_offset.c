/* The scale-offset filter: each number's distance from the chunk's least, as a code of few bits.
 * Floats were first multiplied by a power of ten. The greatest code stands for the fill value, if
 * there is one. The codes follow a little-endian header:
 *
 *   4   bits in a code; as many as in a number means that the numbers themselves follow
 *   1   size of the least number
 *   16  room for that number */
#include <math.h>

#include "codec/bits.h"
#include "codec/step.h"
#include "convert/kernels.h"

/* The filter's values. FACTOR is the power of ten, or the bits that the writer set for integers. */
enum { METHOD, FACTOR, ITEM_COUNT, CLASS, ITEM_SIZE, SIGN, ORDER, HAS_FILL, FILL, VALUES = 20 };
enum { INTEGER, FLOAT };
enum { DECIMAL_METHOD = 0, INTEGER_METHOD = 2 };
enum { LEAST_SIZE_AT = 4, LEAST_AT = 5, HEADER_BYTES = 21 };

typedef union {
  uint32_t bits;
  float value;
} float32;

typedef union {
  uint64_t bits;
  double value;
} float64;

/* Floats are worked out in their own precision, as libhdf5 does, so that they round alike. */
H5FAST_TEMPLATE uint64_t unscale(size_t size, int64_t code, double scale, uint64_t least) {
  if (size == 8) return (float64){.value = (double)code / scale + (float64){least}.value}.bits;
  return (float32){.value = (float)code / (float)scale + (float32){(uint32_t)least}.value}.bits;
}

H5FAST_TEMPLATE void restore(size_t size, const h5fast_step *step, unsigned width) {
  const uint32_t *values = step->filter->values;
  const bool is_float = values[CLASS] == FLOAT, is_big_endian = values[ORDER];
  const int32_t digits = (int32_t)values[FACTOR];
  const double scale = size == 8 ? pow(10, digits) : powf(10, (float)digits);
  const uint64_t least =
      h5fast_little_endian(step->in + LEAST_AT, H5FAST_MIN(step->in[LEAST_SIZE_AT], 8));
  const uint64_t fill = (uint64_t)values[FILL + 1] << 32 | values[FILL];
  const uint64_t fill_code = values[HAS_FILL] ? (UINT64_C(1) << width) - 1 : UINT64_MAX;
  h5fast_bit_reader codes = {step->in + HEADER_BYTES, step->in_bytes - HEADER_BYTES, 0};

  for (uint8_t *out = step->out, *end = out + step->out_bytes; out < end; out += size) {
    uint64_t number = size == 8 && width > 32 ? h5fast_take_bits(&codes, width - 32) << 32 : 0;
    number |= h5fast_take_bits(&codes, H5FAST_MIN(width, 32));
    if (number == fill_code) {
      number = fill;
    } else {
      number =
          size >= 4 && is_float ? unscale(size, (int64_t)number, scale, least) : number + least;
    }
    if (is_big_endian) number = __builtin_bswap64(number) >> (64 - 8 * size);
    for (size_t byte = 0; byte < size; byte++) out[byte] = (uint8_t)(number >> 8 * byte);
  }
}

static bool are_valid(const uint32_t *values) {
  const uint32_t size = values[ITEM_SIZE];
  if (values[SIGN] > 1 || values[ORDER] > 1 || values[HAS_FILL] > 1) return false;
  if (values[CLASS] == FLOAT) return values[METHOD] == DECIMAL_METHOD && (size == 4 || size == 8);
  return values[CLASS] == INTEGER && values[METHOD] == INTEGER_METHOD &&
         (size == 1 || size == 2 || size == 4 || size == 8) &&
         (int32_t)values[FACTOR] <= (int32_t)(8 * size);
}

static h5fast_status decode(h5fast_step *step) {
  const uint32_t *values = step->filter->values;
  if (step->filter->value_count != VALUES || !are_valid(values)) {
    return h5fast_step_damaged(step, "its scale-offset filter has invalid parameters");
  }
  const uint64_t size = values[ITEM_SIZE], count = values[ITEM_COUNT];
  if (values[CLASS] == INTEGER && values[FACTOR] == 8 * size) return h5fast_step_copy(step);
  if (count * size > step->capacity) return h5fast_step_overflowed(step);
  const uint64_t width =
      step->in_bytes < HEADER_BYTES ? UINT32_MAX : h5fast_little_endian(step->in, 4);
  if (width > 8 * size || (count * width + 7) / 8 > step->in_bytes - HEADER_BYTES) {
    return h5fast_step_damaged(step, "its scale-offset data is invalid");
  }
  step->out_bytes = count * size;
  if (width == 8 * size && size > 1 && values[ORDER]) {
    h5fast_instructions_chosen()->swap(size, step->in + HEADER_BYTES, step->out, count);
  } else if (width == 8 * size) {
    memcpy(step->out, step->in + HEADER_BYTES, count * size);
  } else {
    if (size == 1) restore(1, step, (unsigned)width);
    if (size == 2) restore(2, step, (unsigned)width);
    if (size == 4) restore(4, step, (unsigned)width);
    if (size == 8) restore(8, step, (unsigned)width);
  }
  return H5FAST_OK;
}

const h5fast_codec h5fast_scale_offset = {.id = H5FAST_FILTER_SCALE_OFFSET, .decode = decode};
