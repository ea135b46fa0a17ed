/* The portable kernels: one plain loop for each pair of types. */
#include <string.h>

#include "convert/half.h"
#include "convert/transpose.h"

#define DEFINE_ACCESS(name, type)                              \
  H5FAST_TEMPLATE type load_##name(const uint8_t *from) {      \
    type value;                                                \
    memcpy(&value, from, sizeof value);                        \
    return value;                                              \
  }                                                            \
  H5FAST_TEMPLATE void store_##name(uint8_t *to, type value) { \
    memcpy(to, &value, sizeof value);                          \
  }

DEFINE_ACCESS(u16, uint16_t)
DEFINE_ACCESS(u32, uint32_t)
DEFINE_ACCESS(u64, uint64_t)
DEFINE_ACCESS(f32, float)
DEFINE_ACCESS(f64, double)

H5FAST_TEMPLATE bool is_signed(h5fast_dtype type) {
  return type >= H5FAST_I8 && type <= H5FAST_I64;
}

H5FAST_TEMPLATE uint64_t highest(h5fast_dtype type) {
  return UINT64_MAX >> (64 - 8 * h5fast_item_size(type) + is_signed(type));
}

H5FAST_TEMPLATE int64_t lowest(h5fast_dtype type) {
  return is_signed(type) ? -(int64_t)highest(type) - 1 : 0;
}

/* Any integer but a uint64, which comes back as its bits. */
H5FAST_TEMPLATE int64_t load_integer(h5fast_dtype type, const uint8_t *from) {
  switch (type) {
    case H5FAST_BOOL:
      return *from != 0;
    case H5FAST_I8:
      return (int8_t)*from;
    case H5FAST_U8:
      return *from;
    case H5FAST_I16:
      return (int16_t)load_u16(from);
    case H5FAST_U16:
      return load_u16(from);
    case H5FAST_I32:
      return (int32_t)load_u32(from);
    case H5FAST_U32:
      return load_u32(from);
    default:
      return (int64_t)load_u64(from);
  }
}

H5FAST_TEMPLATE void store_integer(h5fast_dtype type, uint8_t *to, uint64_t bits) {
  size_t size = h5fast_item_size(type);
  if (size == 1) *to = (uint8_t)bits;
  if (size == 2) store_u16(to, (uint16_t)bits);
  if (size == 4) store_u32(to, (uint32_t)bits);
  if (size == 8) store_u64(to, bits);
}

H5FAST_TEMPLATE float load_as_float(h5fast_dtype type, const uint8_t *from) {
  if (type == H5FAST_F16) return h5fast_f16_to_float(load_u16(from));
  if (type == H5FAST_BF16) return h5fast_bf16_to_float(load_u16(from));
  if (type == H5FAST_F32) return load_f32(from);
  if (type == H5FAST_F64) return (float)load_f64(from);
  if (type == H5FAST_U64) return (float)load_u64(from);
  return (float)load_integer(type, from);
}

H5FAST_TEMPLATE double load_as_double(h5fast_dtype type, const uint8_t *from) {
  if (type == H5FAST_F16) return h5fast_f16_to_double(load_u16(from));
  if (type == H5FAST_F64) return load_f64(from);
  if (h5fast_is_float(type)) return load_as_float(type, from);
  if (type == H5FAST_U64) return (double)load_u64(from);
  return (double)load_integer(type, from);
}

H5FAST_TEMPLATE float load_for_half(h5fast_dtype type, const uint8_t *from) {
  if (type == H5FAST_U64) return h5fast_integer_for_half(load_u64(from));
  if (type == H5FAST_I64) {
    uint64_t bits = load_u64(from);
    return bits >> 63 ? -h5fast_integer_for_half(-bits) : h5fast_integer_for_half(bits);
  }
  if (type == H5FAST_F64 || type == H5FAST_I32 || type == H5FAST_U32) {
    return h5fast_double_for_half(load_as_double(type, from));
  }
  return load_as_float(type, from);
}

/* By bits, so that a subnormal is true even where the FPU is set to flush it. */
H5FAST_TEMPLATE bool load_as_bool(h5fast_dtype type, const uint8_t *from) {
  if (type == H5FAST_F16 || type == H5FAST_BF16) return (load_u16(from) & 0x7fff) != 0;
  if (type == H5FAST_F32) return load_u32(from) << 1 != 0;
  if (type == H5FAST_F64) return load_u64(from) << 1 != 0;
  return load_integer(type, from) != 0;
}

/* Each of these stores the nearest value, and says whether it had to clamp. */
H5FAST_TEMPLATE bool integer_to_integer(h5fast_dtype source, h5fast_dtype target,
                                        const uint8_t *from, uint8_t *to) {
  int64_t value = load_integer(source, from), clamped = value;
  if (source == H5FAST_U64) {
    clamped = (int64_t)H5FAST_MIN((uint64_t)value, highest(target));
  } else {
    if (lowest(source) < lowest(target)) clamped = H5FAST_MAX(clamped, lowest(target));
    if (highest(source) > highest(target)) clamped = H5FAST_MIN(clamped, (int64_t)highest(target));
  }
  store_integer(target, to, (uint64_t)clamped);
  return clamped != value;
}

H5FAST_TEMPLATE bool float_to_integer(h5fast_dtype source, h5fast_dtype target, const uint8_t *from,
                                      uint8_t *to) {
  double value = load_as_double(source, from);
  /* Both bounds are zero or powers of two, so exact. */
  double least = (double)lowest(target), beyond = 2 * (double)(highest(target) / 2 + 1);
  if (value >= least && value < beyond) {
    store_integer(target, to, target == H5FAST_U64 ? (uint64_t)value : (uint64_t)(int64_t)value);
    return false;
  }
  store_integer(target, to, value > 0 ? highest(target) : value < 0 ? (uint64_t)lowest(target) : 0);
  return !(value < least && value > least - 1); /* which truncates to `least` */
}

H5FAST_TEMPLATE bool cast_one(h5fast_dtype source, h5fast_dtype target, const uint8_t *from,
                              uint8_t *to) {
  switch (target) {
    case H5FAST_BOOL:
      *to = load_as_bool(source, from);
      return false;
    case H5FAST_F16:
      store_u16(to, h5fast_float_to_f16(load_for_half(source, from)));
      return false;
    case H5FAST_BF16:
      store_u16(to, h5fast_float_to_bf16(load_for_half(source, from)));
      return false;
    case H5FAST_F32:
      store_f32(to, load_as_float(source, from));
      return false;
    case H5FAST_F64:
      store_f64(to, load_as_double(source, from));
      return false;
    default:
      return h5fast_is_float(source) ? float_to_integer(source, target, from, to)
                                     : integer_to_integer(source, target, from, to);
  }
}

/* Keeps the low bits of each integer, which vectorises where clamping does not. The values that
 * fit both types span a power of two, so a mask finds any other. */
H5FAST_TEMPLATE bool truncate_all(h5fast_dtype source, h5fast_dtype target,
                                  const uint8_t *restrict from, uint8_t *restrict to,
                                  size_t count) {
  const uint64_t least = (uint64_t)H5FAST_MAX(lowest(source), lowest(target));
  const uint64_t span = H5FAST_MIN(highest(source), highest(target)) - least;
  uint64_t wide = 0;
  uint32_t narrow = 0;
  for (size_t i = 0; i < count; i++) {
    const uint64_t bits = (uint64_t)load_integer(source, from + i * h5fast_item_size(source));
    store_integer(target, to + i * h5fast_item_size(target), bits);
    if (h5fast_item_size(source) == 8) wide |= bits - least;
    if (h5fast_item_size(source) < 8) narrow |= (uint32_t)bits - (uint32_t)least;
  }
  const bool all_fit = lowest(source) >= lowest(target) && highest(source) <= highest(target);
  return all_fit || ((wide | narrow) & ~span) == 0;
}

/* Returns false if a value did not fit the target type. */
H5FAST_TEMPLATE bool cast_all(h5fast_dtype source, h5fast_dtype target,
                              const uint8_t *restrict from, uint8_t *restrict to, size_t count) {
  const bool integers =
      !h5fast_is_float(source) && !h5fast_is_float(target) && target != H5FAST_BOOL;
  if (integers && truncate_all(source, target, from, to, count)) return true;
  unsigned clamped = 0;
  for (size_t i = 0; i < count; i++) {
    clamped |= cast_one(source, target, from + i * h5fast_item_size(source),
                        to + i * h5fast_item_size(target));
  }
  return !clamped;
}

/* clang-format off */
#define EACH_TARGET(X, source)                                               \
  X(source, BOOL) X(source, I8) X(source, I16) X(source, I32) X(source, I64) \
  X(source, U8) X(source, U16) X(source, U32) X(source, U64)                 \
  X(source, F16) X(source, BF16) X(source, F32) X(source, F64)
#define EACH_PAIR(X)                                                                \
  EACH_TARGET(X, BOOL) EACH_TARGET(X, I8) EACH_TARGET(X, I16) EACH_TARGET(X, I32)   \
  EACH_TARGET(X, I64) EACH_TARGET(X, U8) EACH_TARGET(X, U16) EACH_TARGET(X, U32)    \
  EACH_TARGET(X, U64) EACH_TARGET(X, F16) EACH_TARGET(X, BF16) EACH_TARGET(X, F32)  \
  EACH_TARGET(X, F64)
/* clang-format on */

#define DEFINE_CAST(source, target)                                                            \
  static bool cast_##source##_##target(const h5fast_converter *converter, const uint8_t *from, \
                                       uint8_t *to, size_t count, bool stream) {               \
    (void)stream;                                                                              \
    return cast_all(H5FAST_##source, H5FAST_##target, from, to, count) ||                      \
           converter->conversion.saturate;                                                     \
  }
#define LIST_CAST(source, target) [H5FAST_##source][H5FAST_##target] = cast_##source##_##target,

EACH_PAIR(DEFINE_CAST)

static const h5fast_kernel casts[H5FAST_F64 + 1][H5FAST_F64 + 1] = {EACH_PAIR(LIST_CAST)};

static bool cast_complex(const h5fast_converter *converter, const uint8_t *from, uint8_t *to,
                         size_t count, bool stream) {
  h5fast_kernel parts = converter->conversion.to == H5FAST_C64 ? cast_F64_F32 : cast_F32_F64;
  return parts(converter, from, to, 2 * count, stream);
}

/* The product and the sum are separate passes, which no compiler fuses into one rounding. */
#define DEFINE_SCALED(name, type, working)                                                        \
  static bool name(const h5fast_converter *converter, const uint8_t *from, uint8_t *to,           \
                   size_t count, bool stream) {                                                   \
    const h5fast_conversion *conversion = &converter->conversion;                                 \
    const type scale = (type)conversion->scale, bias = (type)conversion->bias;                    \
    type block[256];                                                                              \
    for (size_t done = 0, length; done < count; done += length) {                                 \
      length = H5FAST_MIN(count - done, sizeof block / sizeof *block);                            \
      casts[conversion->from][working](converter, from + done * converter->from_size,             \
                                       (uint8_t *)block, length, stream);                         \
      if (conversion->has_scale) {                                                                \
        for (size_t i = 0; i < length; i++) block[i] *= scale;                                    \
      }                                                                                           \
      __asm__("" : "+m"(block));                                                                  \
      if (conversion->has_bias) {                                                                 \
        for (size_t i = 0; i < length; i++) block[i] += bias;                                     \
      }                                                                                           \
      casts[working][conversion->to](converter, (uint8_t *)block, to + done * converter->to_size, \
                                     length, stream);                                             \
    }                                                                                             \
    return true;                                                                                  \
  }

DEFINE_SCALED(scale_as_float, float, H5FAST_F32)
DEFINE_SCALED(scale_as_double, double, H5FAST_F64)

h5fast_kernel h5fast_portable_find(const h5fast_conversion *conversion) {
  if (h5fast_is_scaled(conversion)) {
    return conversion->to == H5FAST_F64 ? scale_as_double : scale_as_float;
  }
  if (h5fast_is_complex(conversion->from)) return cast_complex;
  return casts[conversion->from][conversion->to];
}

static void unshuffle(size_t size, const uint8_t *const *planes, uint8_t *to, size_t count) {
  h5fast_portable_unshuffle(size, planes, 1, to, 0, count);
}

const h5fast_instructions h5fast_portable = {
    .name = "portable",
    .find = h5fast_portable_find,
    .swap = h5fast_portable_swap,
    .unshuffle = unshuffle,
    .transposers = &h5fast_portable_transposers,
};
