/* The conversions that both vector sets speed up: all that pass through float32. */
#ifndef H5FAST_VECTOR_H
#define H5FAST_VECTOR_H

#include "convert/half.h"

/* clang-format off */
#define H5FAST_EACH_VECTOR_SOURCE(X, target)                              \
  X(I8, target) X(U8, target) X(I16, target) X(U16, target) X(I32, target) \
  X(F16, target) X(BF16, target) X(F32, target) X(F64, target)
#define H5FAST_EACH_VECTOR_PAIR(X)  \
  H5FAST_EACH_VECTOR_SOURCE(X, F16) \
  H5FAST_EACH_VECTOR_SOURCE(X, BF16) \
  H5FAST_EACH_VECTOR_SOURCE(X, F32)
/* clang-format on */

typedef h5fast_kernel h5fast_kernel_table[H5FAST_C128 + 1][H5FAST_C128 + 1];

static inline h5fast_kernel h5fast_vector_find(const h5fast_kernel_table kernels,
                                               const h5fast_conversion *conversion) {
  /* By way of float32, this one would round twice. */
  if (conversion->from == H5FAST_I32 && conversion->to == H5FAST_BF16 &&
      !h5fast_is_scaled(conversion)) {
    return NULL;
  }
  return kernels[conversion->from][conversion->to];
}

#endif
