/* float16 and bfloat16 as bits, since C11 has neither type. All rounding is to nearest, ties to
 * even. */
#ifndef H5FAST_HALF_H
#define H5FAST_HALF_H

#include <string.h>

#include "convert/kernels.h"

H5FAST_TEMPLATE uint32_t h5fast_float_bits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

H5FAST_TEMPLATE float h5fast_bits_float(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* `yes` if `condition`, else `no`, in a form that compilers vectorise. */
H5FAST_TEMPLATE uint32_t h5fast_select(bool condition, uint32_t yes, uint32_t no) {
  uint32_t mask = -(uint32_t)condition;
  return (yes & mask) | (no & ~mask);
}

/* A NaN keeps its payload and its signalling bit, as in NumPy. */
H5FAST_TEMPLATE float h5fast_f16_to_float(uint16_t half) {
  int32_t magnitude = half & 0x7fff;
  uint32_t rebias = h5fast_select(magnitude >= 0x7c00, 224u << 23, 112u << 23);
  uint32_t normal = ((uint32_t)magnitude << 13) + rebias;
  uint32_t subnormal = h5fast_float_bits((float)magnitude * 0x1p-24f);
  uint32_t sign = (uint32_t)(half & 0x8000) << 16;
  return h5fast_bits_float(sign | h5fast_select(magnitude < 0x400, subnormal, normal));
}

/* Widening a float quietens a signalling NaN, so this clears that bit again. */
H5FAST_TEMPLATE double h5fast_f16_to_double(uint16_t half) {
  const bool signalling = ((half & 0x7e00) == 0x7c00) & ((half & 0x1ff) != 0);
  double value = h5fast_f16_to_float(half);
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  bits &= ~((uint64_t)h5fast_select(signalling, 1u << 19, 0) << 32);
  memcpy(&value, &bits, sizeof value);
  return value;
}

H5FAST_TEMPLATE uint16_t h5fast_float_to_f16(float value) {
  uint32_t bits = h5fast_float_bits(value), magnitude = bits & 0x7fffffff;
  /* Adding a half leaves the sum's last place at 2^-24, so the FPU does the rounding. */
  uint32_t subnormal = h5fast_float_bits(h5fast_bits_float(magnitude) + 0.5f) - 0x3f000000;
  uint32_t normal = (magnitude - (112u << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  uint32_t half = h5fast_select((int32_t)magnitude < 113 << 23, subnormal, normal);
  half = h5fast_select((int32_t)magnitude >= 143 << 23, 0x7c00, half);
  half = h5fast_select((int32_t)magnitude > 0x7f800000, 0x7e00 | (magnitude >> 13 & 0x3ff), half);
  return (uint16_t)((bits >> 16 & 0x8000) | half);
}

H5FAST_TEMPLATE float h5fast_bf16_to_float(uint16_t half) {
  return h5fast_bits_float((uint32_t)half << 16);
}

/* A NaN keeps only its sign, as in ml_dtypes. */
H5FAST_TEMPLATE uint16_t h5fast_float_to_bf16(float value) {
  uint32_t bits = h5fast_float_bits(value);
  uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1);
  uint32_t nan = (bits & 0x80000000) | 0x7fc00000;
  return (uint16_t)(h5fast_select((int32_t)(bits & 0x7fffffff) > 0x7f800000, nan, rounded) >> 16);
}

/* Rounding twice to nearest can differ from rounding once. Rounding first "to odd" cannot: it
 * drops the bits under `mask`, and sets the next one if any of them was set. */
H5FAST_TEMPLATE uint64_t h5fast_round_to_odd(uint64_t bits, uint64_t mask) {
  return (bits | ((bits & mask) + mask)) & ~mask;
}

/* Leaves 14 significant bits: enough for either half, and few enough that float holds them exactly
 * even among bfloat16's subnormals. */
#define H5FAST_BELOW_HALVES ((UINT64_C(1) << 39) - 1)

/* A float that rounds to the same float16 or bfloat16 as `value` does. */
H5FAST_TEMPLATE float h5fast_double_for_half(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  bits = h5fast_round_to_odd(bits, H5FAST_BELOW_HALVES);
  memcpy(&value, &bits, sizeof value);
  return (float)value;
}

H5FAST_TEMPLATE float h5fast_integer_for_half(uint64_t magnitude) {
  if (magnitude >> 53) magnitude = h5fast_round_to_odd(magnitude, 0x7ff);
  return h5fast_double_for_half((double)magnitude);
}

#endif
