/* A scale and a bias for each position along one axis of a destination.
 *
 * An element's position on that axis is worked out from the address that it goes to. So reads may
 * be cut, sorted, joined and reshaped on the way, with nothing more to keep track of. */
#ifndef H5FAST_AXIS_SCALING_H
#define H5FAST_AXIS_SCALING_H

#include "convert/convert.h"

/* Position i has `values[i * step]`. With no values, the conversion's own number serves for all. */
typedef struct {
  const double *values;
  ptrdiff_t step;
} h5fast_factors;

/* Take an element's distance from `lowest`, and the remainder of that by each of `periods` in turn.
 * What is left, divided by `stride`, is its position. */
typedef struct h5fast_axis_scaling {
  h5fast_factors scale, bias;
  const uint8_t *lowest;
  int64_t length, stride;
  int period_count;
  /* Strides of the axes outside this one, from the largest. Each at least doubles the span. */
  int64_t periods[63];
} h5fast_axis_scaling;

/* `scale` and `bias` are NULL, or have a value for each position on `axis`; they are not copied.
 * The strides must nest, as those of any slice or transpose of a dense array do. */
void h5fast_axis_scaling_init(h5fast_axis_scaling *scaling, const double *scale, const double *bias,
                              const void *destination, int rank, const int64_t *shape,
                              const int64_t *strides, int axis);

/* Whether the scale varies along packed runs of the destination, and in the same way for all runs
 * that are `pitch` bytes apart. */
static inline bool h5fast_runs_scale_alike(const h5fast_converter *converter, int64_t pitch) {
  const h5fast_axis_scaling *scaling = converter->conversion.axis_scaling;
  return scaling && scaling->stride == converter->to_size && scaling->period_count &&
         pitch % scaling->periods[0] == 0;
}

/* A run of elements that are packed on both sides. */
typedef struct {
  const uint8_t *from;
  uint8_t *to;
} h5fast_packed_run;

/* So many repay the lookup, and are few enough for the stack. */
enum { H5FAST_ALIKE_RUNS = 32 };

/* Converts runs of one length that scale alike, and looks up their scales only once. */
void h5fast_convert_alike(const h5fast_converter *converter, size_t plane_size,
                          const h5fast_packed_run *runs, int64_t count, int64_t length);

/* Converts packed elements into a packed buffer, from which the caller will move element i to
 * `destination + places[i] * stride`. */
void h5fast_convert_for_places(const h5fast_converter *converter, const uint8_t *from,
                               uint8_t *buffer, const void *destination, const int64_t *places,
                               int64_t stride, size_t count);

#endif
