/* A long stretch of elements at one position goes to the ordinary kernels, with that position's
 * numbers. Others are converted a block at a time to the working type, multiplied and added to
 * element by element, and converted again. Both ways round alike. */
#include "convert/axis_scaling.h"

#include <stdlib.h>
#include <string.h>

#include "convert/kernels.h"

enum {
  BLOCK_BYTES = 768, /* holds whole cache lines of whole pixels, for up to 4 channels */
  LONG_STRETCH = 32  /* elements; fewer do not repay a kernel's call */
};

typedef union {
  float floats[BLOCK_BYTES / sizeof(float)];
  double doubles[BLOCK_BYTES / sizeof(double)];
} block;

/* How the position changes over the next `count` elements of a run: it stays for `left` of them,
 * and then moves by `direction` after every `repeat`, wrapping round at the axis's ends. */
typedef struct {
  int64_t count, position, left, repeat, direction;
} pattern;

static h5fast_factors make_factors(const double *values, int64_t length, bool reversed) {
  if (!values) return (h5fast_factors){0};
  return reversed ? (h5fast_factors){values + length - 1, -1} : (h5fast_factors){values, 1};
}

void h5fast_axis_scaling_init(h5fast_axis_scaling *scaling, const double *scale, const double *bias,
                              const void *destination, int rank, const int64_t *shape,
                              const int64_t *strides, int axis) {
  const int64_t length = shape[axis];
  const bool reversed = length > 1 && strides[axis] < 0;
  *scaling = (h5fast_axis_scaling){.scale = make_factors(scale, length, reversed),
                                   .bias = make_factors(bias, length, reversed),
                                   .lowest = destination,
                                   .length = length,
                                   .stride = length > 1 ? llabs(strides[axis]) : INT64_MAX};
  if (h5fast_size_of_shape(rank, shape, 1) == 0) return;
  int64_t *periods = scaling->periods;
  int count = 0;
  for (int i = 0; i < rank; i++) {
    if (shape[i] == 1) continue;
    if (strides[i] < 0) scaling->lowest += (shape[i] - 1) * strides[i];
    if (llabs(strides[i]) <= scaling->stride) continue;
    int at = count++;
    for (; at > 0 && periods[at - 1] < llabs(strides[i]); at--) periods[at] = periods[at - 1];
    periods[at] = llabs(strides[i]);
  }
  /* A multiple of the next period changes no remainder, so a dense array keeps only one. */
  for (int i = 0; i < count; i++) {
    if (i + 1 == count || periods[i] % periods[i + 1]) {
      periods[scaling->period_count++] = periods[i];
    }
  }
}

/* How many elements, `stride` apart from `offset` on, stay within [0, end). */
static int64_t count_within(int64_t offset, int64_t end, int64_t stride) {
  return (stride > 0 ? (end - 1 - offset) / stride : offset / -stride) + 1;
}

static pattern find_pattern(const h5fast_axis_scaling *scaling, const uint8_t *to, int64_t stride,
                            int64_t count) {
  int64_t offset = to - scaling->lowest;
  bool stays = count == 1;
  for (int i = 0; i < scaling->period_count; i++) {
    const int64_t period = scaling->periods[i];
    offset %= period;
    stays = stays || stride % period == 0;
    const bool wraps_evenly = period == scaling->length * scaling->stride;
    if (!stays && !wraps_evenly) count = H5FAST_MIN(count, count_within(offset, period, stride));
  }
  pattern next = {count, offset / scaling->stride, count, INT64_MAX, stride < 0 ? -1 : 1};
  if (stays) return next;
  next.left = count_within(offset % scaling->stride, scaling->stride, stride);
  if (next.left >= count) return next;
  if (scaling->stride % stride == 0) {
    next.repeat = scaling->stride / llabs(stride);
  } else {
    next.count = next.left;
  }
  return next;
}

static double factor_at(const h5fast_factors *factors, int64_t position, double otherwise) {
  return factors->values ? factors->values[position * factors->step] : otherwise;
}

/* Writes a pattern's first `count` factors into a block, from element `at` on. */
static void list_factors(const h5fast_converter *converter, const h5fast_factors *factors,
                         double otherwise, pattern next, block *list, int64_t at, int64_t count) {
  const int64_t length = converter->conversion.axis_scaling->length;
  const bool wide = converter->conversion.to == H5FAST_F64;
  const double *values = factors->values ? factors->values : &otherwise;
  const int64_t start = at, cycle = H5FAST_MIN(count, h5fast_size_multiply(next.repeat, length));
  if (!factors->values) next.left = count;
  for (const int64_t end = at + cycle; at < end;) {
    const double *first = values + next.position * factors->step;
    int64_t now = H5FAST_MIN(end - at, next.left), moves = 1;
    if (next.repeat == 1 && next.direction == 1 && factors->step == 1) {
      moves = now = H5FAST_MIN(end - at, length - next.position);
      for (int64_t i = 0; wide && i < now; i++) list->doubles[at + i] = first[i];
      for (int64_t i = 0; !wide && i < now; i++) list->floats[at + i] = (float)first[i];
    } else {
      for (int64_t i = 0; wide && i < now; i++) list->doubles[at + i] = *first;
      for (int64_t i = 0; !wide && i < now; i++) list->floats[at + i] = (float)*first;
    }
    at += now;
    next.left = next.repeat;
    next.position += moves * next.direction;
    if (next.position == length) next.position = 0;
    if (next.position < 0) next.position = length - 1;
  }
  /* The rest repeats that cycle. */
  const int64_t size = wide ? sizeof(double) : sizeof(float);
  uint8_t *bytes = (uint8_t *)list + start * size;
  for (int64_t listed = cycle; listed < count; listed *= 2) {
    memcpy(bytes + listed * size, bytes, (size_t)(H5FAST_MIN(listed, count - listed) * size));
  }
}

/* What converts a block, each of whose elements has a scale and a bias of its own. */
typedef struct {
  const h5fast_converter *whole;
  h5fast_converter to_working, from_working;
  int64_t capacity; /* elements in a block */
  _Alignas(H5FAST_CACHE_LINE) block values, scales, biases;
} elementwise;

static void elementwise_init(elementwise *work, const h5fast_converter *converter, bool streaming) {
  const h5fast_conversion *conversion = &converter->conversion;
  const h5fast_dtype working = conversion->to == H5FAST_F64 ? H5FAST_F64 : H5FAST_F32;
  const h5fast_conversion first = {
      .from = conversion->from, .from_swapped = conversion->from_swapped, .to = working};
  const h5fast_conversion last = {.from = working,
                                  .to = conversion->to,
                                  .to_swapped = conversion->to_swapped,
                                  .streaming = streaming};
  work->whole = converter;
  h5fast_converter_init_with(&work->to_working, &first, converter->instructions);
  h5fast_converter_init_with(&work->from_working, &last, converter->instructions);
  work->from_working.streams_short_runs = true;
  work->capacity = BLOCK_BYTES / work->to_working.to_size;
}

static void list_pattern(elementwise *work, pattern next, int64_t at, int64_t count) {
  const h5fast_conversion *conversion = &work->whole->conversion;
  const h5fast_axis_scaling *scaling = conversion->axis_scaling;
  if (conversion->has_scale) {
    list_factors(work->whole, &scaling->scale, conversion->scale, next, &work->scales, at, count);
  }
  if (conversion->has_bias) {
    list_factors(work->whole, &scaling->bias, conversion->bias, next, &work->biases, at, count);
  }
}

/* Lists the factors of a run's first `count` elements. `next` is the pattern with which it begins.
 */
static void list_run(elementwise *work, pattern next, const uint8_t *to, int64_t stride,
                     int64_t count) {
  for (int64_t listed = 0;;) {
    const int64_t more = H5FAST_MIN(next.count, count - listed);
    list_pattern(work, next, listed, more);
    if ((listed += more) == count) return;
    next = find_pattern(work->whole->conversion.axis_scaling, to + listed * stride, stride,
                        count - listed);
  }
}

/* The product and the sum are separate passes, which no compiler fuses into one rounding. */
static void convert_block(elementwise *work, const uint8_t *from, size_t plane_size,
                          ptrdiff_t from_stride, uint8_t *to, ptrdiff_t to_stride, int64_t count) {
  const h5fast_conversion *conversion = &work->whole->conversion;
  const bool wide = conversion->to == H5FAST_F64;
  const ptrdiff_t size = work->to_working.to_size;
  block *values = &work->values;
  h5fast_convert_numbers(&work->to_working, from, plane_size, from_stride, values, size,
                         (size_t)count);
  if (conversion->has_scale) {
    for (int64_t i = 0; wide && i < count; i++) values->doubles[i] *= work->scales.doubles[i];
    for (int64_t i = 0; !wide && i < count; i++) values->floats[i] *= work->scales.floats[i];
  }
  __asm__("" : "+m"(*values));
  if (conversion->has_bias) {
    for (int64_t i = 0; wide && i < count; i++) values->doubles[i] += work->biases.doubles[i];
    for (int64_t i = 0; !wide && i < count; i++) values->floats[i] += work->biases.floats[i];
  }
  h5fast_convert_numbers(&work->from_working, values, 0, size, to, to_stride, (size_t)count);
}

/* Not inlined, so that long stretches do without its stack. */
__attribute__((noinline)) static void convert_in_blocks(const h5fast_converter *converter,
                                                        const uint8_t *from, size_t plane_size,
                                                        ptrdiff_t from_stride, uint8_t *to,
                                                        ptrdiff_t to_stride, int64_t count) {
  const h5fast_axis_scaling *scaling = converter->conversion.axis_scaling;
  elementwise work;
  elementwise_init(
      &work, converter,
      converter->conversion.streaming && (converter->streams_short_runs || count >= BLOCK_BYTES));
  /* A first block ends at a cache line, so that the others stream whole lines. */
  const bool aligns = to_stride == converter->to_size && count > work.capacity;
  const int64_t lead = aligns ? (int64_t)(-(uintptr_t)to % H5FAST_CACHE_LINE) / to_stride : 0;
  /* Where the positions come round within a block, as channels do, one list serves many blocks. */
  int64_t reusable_end = 0, now = 0;
  for (int64_t done = 0; done < count; done += now) {
    if (done + now > reusable_end || done == 0) {
      now = done == 0 && lead ? lead : H5FAST_MIN(work.capacity, count - done);
      pattern next = find_pattern(scaling, to + done * to_stride, to_stride, count - done);
      const int64_t cycle = h5fast_size_multiply(next.repeat, scaling->length);
      if (now == work.capacity && cycle <= now && next.count > now) {
        now -= now % cycle;
        reusable_end = done + next.count;
      }
      list_run(&work, next, to + done * to_stride, to_stride, now);
    }
    convert_block(&work, from + done * from_stride, plane_size, from_stride, to + done * to_stride,
                  to_stride, now);
  }
}

void h5fast_convert_along_axis(const h5fast_converter *converter, const uint8_t *from,
                               size_t plane_size, ptrdiff_t from_stride, uint8_t *to,
                               ptrdiff_t to_stride, size_t count) {
  const h5fast_conversion *conversion = &converter->conversion;
  const h5fast_axis_scaling *scaling = conversion->axis_scaling;
  h5fast_converter uniform = *converter;
  for (int64_t done = 0, now; done < (int64_t)count; done += now) {
    const int64_t rest = (int64_t)count - done;
    const uint8_t *source = from + done * from_stride;
    uint8_t *target = to + done * to_stride;
    const pattern next = find_pattern(scaling, target, to_stride, rest);
    now = H5FAST_MIN(next.count, next.left);
    if (now < rest && scaling->stride / LONG_STRETCH < llabs(to_stride)) {
      convert_in_blocks(converter, source, plane_size, from_stride, target, to_stride, rest);
      return;
    }
    uniform.conversion.scale = factor_at(&scaling->scale, next.position, conversion->scale);
    uniform.conversion.bias = factor_at(&scaling->bias, next.position, conversion->bias);
    h5fast_convert_numbers(&uniform, source, plane_size, from_stride, target, to_stride,
                           (size_t)now);
  }
}

void h5fast_convert_alike(const h5fast_converter *converter, size_t plane_size,
                          const h5fast_packed_run *runs, int64_t count, int64_t length) {
  const ptrdiff_t from_size = plane_size ? 1 : converter->from_size, to_size = converter->to_size;
  elementwise work;
  elementwise_init(&work, converter,
                   converter->conversion.streaming && converter->streams_short_runs);
  for (int64_t done = 0, now; done < length; done += now) {
    const uint8_t *target = runs->to + done * to_size;
    now = H5FAST_MIN(work.capacity, length - done);
    list_run(&work, find_pattern(converter->conversion.axis_scaling, target, to_size, now), target,
             to_size, now);
    for (const h5fast_packed_run *run = runs; run < runs + count; run++) {
      convert_block(&work, run->from + done * from_size, plane_size, from_size,
                    run->to + done * to_size, to_size, now);
    }
  }
}

void h5fast_convert_for_places(const h5fast_converter *converter, const uint8_t *from,
                               uint8_t *buffer, const void *destination, const int64_t *places,
                               int64_t stride, size_t count) {
  const ptrdiff_t from_size = converter->from_size, to_size = converter->to_size;
  elementwise work;
  elementwise_init(&work, converter, false);
  for (int64_t done = 0, now; done < (int64_t)count; done += now) {
    now = H5FAST_MIN(work.capacity, (int64_t)count - done);
    for (int64_t i = 0; i < now; i++) {
      const uint8_t *place = (const uint8_t *)destination + places[done + i] * stride;
      list_pattern(&work, find_pattern(converter->conversion.axis_scaling, place, stride, 1), i, 1);
    }
    convert_block(&work, from + done * from_size, 0, from_size, buffer + done * to_size, to_size,
                  now);
  }
}
