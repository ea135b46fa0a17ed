/* Element conversion: type, byte order, scale and bias, in one pass. */
#ifndef H5FAST_CONVERT_H
#define H5FAST_CONVERT_H

#include "base/base.h"

typedef struct {
  h5fast_dtype from, to;
  bool from_swapped, to_swapped; /* not in this machine's byte order */
  bool saturate;                 /* "unsafe": clamp integers that do not fit, rather than fail */
  bool has_scale, has_bias;
  bool streaming; /* a hint: the destination is far larger than the CPU's caches */
  double scale, bias;
  /* If set, these vary along an axis of the destination. Then convert only into that destination:
   * see axis_scaling.h. It must outlive the converter. */
  const struct h5fast_axis_scaling *axis_scaling;
  /* If set, this says all that is done, and `from` and `to` serve only for messages: see
   * item_map.h. It must outlive the converter. */
  const struct h5fast_item_map *items;
} h5fast_conversion;

typedef struct h5fast_converter h5fast_converter;

/* Converts packed elements in this machine's byte order. With `stream`, `to` is whole cache lines,
 * which may be written past the caches. */
typedef bool (*h5fast_kernel)(const h5fast_converter *converter, const uint8_t *from, uint8_t *to,
                              size_t count, bool stream);

/* Plain data: it may be copied, and shared between threads. */
struct h5fast_converter {
  h5fast_conversion conversion;
  uint32_t from_size, to_size;
  bool copies; /* the bytes do not change, so they may be read straight into the destination */
  /* Set this where neighbouring cache lines will not be written soon, as in a transpose. */
  bool streams_short_runs;

  /* Private. */
  uint8_t from_swap, to_swap; /* the width of the words to reverse, or 0 */
  bool same_values;           /* only the byte order can change */
  h5fast_kernel kernel, portable;
  const struct h5fast_instructions *instructions;
};

size_t h5fast_dtype_bytes(h5fast_dtype dtype);
/* NumPy's name, such as "float32". */
const char *h5fast_dtype_text(h5fast_dtype dtype);

/* Chooses the kernels; cheap enough to call for every read. False if there is no such conversion:
 * between complex and real, or a scale or bias for a target that is not a real float. */
bool h5fast_converter_init(h5fast_converter *converter, const h5fast_conversion *conversion);

/* The three levels of conversion, each built on those before it: numbers, numbers whose scale
 * varies along an axis, and other items. Their arguments are those of h5fast_convert_planes. */
bool h5fast_convert_numbers(const h5fast_converter *converter, const void *from, size_t plane_size,
                            ptrdiff_t from_stride, void *to, ptrdiff_t to_stride, size_t count);
void h5fast_convert_along_axis(const h5fast_converter *converter, const uint8_t *from,
                               size_t plane_size, ptrdiff_t from_stride, uint8_t *to,
                               ptrdiff_t to_stride, size_t count);
bool h5fast_convert_items(const struct h5fast_item_map *map, const uint8_t *from, size_t plane_size,
                          ptrdiff_t from_stride, uint8_t *to, ptrdiff_t to_stride, size_t count);

/* Chooses between the first two levels. */
static inline bool h5fast_convert_scaled(const h5fast_converter *converter, const void *from,
                                         size_t plane_size, ptrdiff_t from_stride, void *to,
                                         ptrdiff_t to_stride, size_t count) {
  if (!converter->conversion.axis_scaling)
    return h5fast_convert_numbers(converter, from, plane_size, from_stride, to, to_stride, count);
  h5fast_convert_along_axis(converter, from, plane_size, from_stride, to, to_stride, count);
  return true;
}

/* As h5fast_convert, but unless `plane_size` is 0 from byte planes, as the shuffle filter leaves
 * them: byte b of element i is at from[b * plane_size + i * from_step]. */
static inline bool h5fast_convert_planes(const h5fast_converter *converter, const void *from,
                                         size_t plane_size, ptrdiff_t from_step, void *to,
                                         ptrdiff_t to_stride, size_t count) {
  const struct h5fast_item_map *map = converter->conversion.items;
  if (count == 0) return true;
  return map ? h5fast_convert_items(map, from, plane_size, from_step, to, to_stride, count)
             : h5fast_convert_scaled(converter, from, plane_size, from_step, to, to_stride, count);
}

/* Converts `count` elements. Strides are in bytes, of any sign, and `from_stride` may be 0.
 * Nothing need be aligned, and the two ranges may not overlap. Allocates nothing.
 * False if an integer does not fit its target and `saturate` is off. */
static inline bool h5fast_convert(const h5fast_converter *converter, const void *from,
                                  ptrdiff_t from_stride, void *to, ptrdiff_t to_stride,
                                  size_t count) {
  return h5fast_convert_planes(converter, from, 0, from_stride, to, to_stride, count);
}

/* Orders this thread's `streaming` stores; call it before another thread reads the result. */
void h5fast_convert_fence(void);

/* "avx2", "neon" or "portable". H5FAST_PORTABLE=1 in the environment forces the last. */
const char *h5fast_instruction_set(void);

#endif
