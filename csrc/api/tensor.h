/* The caller's memory: checking it, viewing it in another shape, and writing boxes of it. */
#ifndef H5FAST_TENSOR_H
#define H5FAST_TENSOR_H

#include "convert/convert.h"

/* A tensor that was checked, with its strides spelled out. */
typedef struct {
  uint8_t *data;
  h5fast_dtype dtype;
  int rank;
  int64_t shape[H5FAST_MAX_NDIM], strides[H5FAST_MAX_NDIM];
} h5fast_target;

/* `file` and `object` are for messages, here and below. */
h5fast_status h5fast_target_init(h5fast_target *target, const h5fast_tensor *tensor,
                                 const char *file, const char *object, h5fast_error *error);

/* H5FAST_E_SHAPE unless the shapes are equal, or with `reshape` have as many elements. */
h5fast_status h5fast_target_match(const h5fast_target *target, int rank, const int64_t *shape,
                                  bool reshape, const char *file, const char *object,
                                  h5fast_error *error);
/* Gives both shapes, then `remedy`. */
h5fast_status h5fast_target_fail_shape(const h5fast_target *target, int rank, const int64_t *shape,
                                       const char *remedy, const char *file, const char *object,
                                       h5fast_error *error);

/* The strides that walk the target in C order as an array of `shape`, which has as many elements.
 * False if there are none. */
bool h5fast_target_reshape(const h5fast_target *target, int rank, const int64_t *shape,
                           int64_t *strides);

/* Converts C-ordered elements into the whole target. False if an integer does not fit. */
bool h5fast_target_write(const h5fast_target *target, const h5fast_converter *converter,
                         const void *from);
/* Sets every element outside the leading corner `shape` to `element`, of the target's type. */
void h5fast_target_pad(const h5fast_target *target, const int64_t *shape, const void *element);

void h5fast_dense_strides(int rank, const int64_t *shape, int64_t item_size, int64_t *strides);

/* h5fast_convert in any rank. Allocates nothing. */
bool h5fast_convert_box(const h5fast_converter *converter, int rank, const int64_t *shape,
                        const void *from, const int64_t *from_strides, void *to,
                        const int64_t *to_strides);
h5fast_status h5fast_fail_to_fit(const h5fast_converter *converter, const char *file,
                                 const char *object, h5fast_error *error);

#endif
