/* Holds each set's transposes to their definition, and scaling along an axis to the kernels with
 * one scale. */
#include "convert/axis_scaling.h"
#include "convert/transpose.h"
#include "support/expect.h"

static uint64_t seed = 1;

static size_t below(size_t limit) {
  return (size_t)draw(&seed, (int64_t)limit);
}

/* Heap blocks have their exact size, so that a sanitizer sees any stray. */
static uint8_t *random_bytes(size_t count) {
  uint8_t *bytes = malloc(count);
  for (size_t i = 0; i < count; i++) bytes[i] = (uint8_t)below(256);
  return bytes;
}

static uint8_t *untouched_bytes(size_t count) {
  return memset(malloc(count), UNTOUCHED, count);
}

enum { MOST_ROWS = 130 };

static void test_tile(const h5fast_transposers *kernels, size_t size, size_t rows, size_t columns,
                      bool as_pixels) {
  const size_t pitch = columns * size + (as_pixels ? 0 : below(40));
  const size_t from_lead = below(33), to_lead = below(33), bytes = rows * columns * size;
  uint8_t *from = random_bytes(from_lead + (rows - 1) * pitch + columns * size);
  uint8_t *to = untouched_bytes(to_lead + bytes + 1);
  int64_t offsets[MOST_ROWS];
  for (size_t row = 0; row < rows; row++) {
    offsets[row] = (int64_t)((as_pixels ? row : below(rows)) * pitch);
  }
  if (as_pixels) {
    kernels->deinterleave(size, from + from_lead, rows, columns, to + to_lead);
  } else {
    kernels->transpose(size, from + from_lead, offsets, rows, columns, to + to_lead);
  }
  for (size_t i = 0; i < rows * columns; i++) {
    const uint8_t *item = from + from_lead + offsets[i % rows] + i / rows * size;
    EXPECT(!memcmp(to + to_lead + i * size, item, size));
  }
  EXPECT(is_untouched(to, to_lead) && is_untouched(to + to_lead + bytes, 1));
  free(from), free(to);
}

static void test_every_tile(const h5fast_transposers *kernels) {
  for (size_t size = 1; size <= H5FAST_LARGEST_ITEM; size *= 2) {
    for (size_t rows = 1; rows <= MOST_ROWS; rows += rows < 36 ? 1 : 47) {
      for (size_t columns = 1; columns <= 70; columns += columns < 36 ? 1 : 17) {
        test_tile(kernels, size, rows, columns, false);
        if (columns >= 2 && columns <= H5FAST_MOST_CHANNELS) {
          test_tile(kernels, size, rows, columns, true);
        }
      }
    }
  }
}

enum { RANK = 3, LONGEST_AXIS = 700 };

/* A destination whose axes lie in any order and direction, perhaps with gaps. */
typedef struct {
  int64_t shape[RANK], strides[RANK], elements, first, bytes;
} layout;

static layout choose_layout(int64_t size) {
  layout target = {.elements = 1, .first = (int64_t)below(2) * (int64_t)below(64)};
  const size_t long_axis = below(RANK), turn = below(2) * below(RANK);
  const bool dense = below(2);
  int64_t span = size;
  target.bytes = target.first;
  for (size_t i = RANK; i-- > 0;) {
    const size_t axis = (i + turn) % RANK;
    const int64_t length = 1 + (int64_t)below(axis == long_axis ? LONGEST_AXIS : 5);
    const int64_t stride = span + (dense ? 0 : (int64_t)below(3) * (below(2) ? size : 1));
    target.shape[axis] = length;
    target.strides[axis] = below(4) ? stride : -stride;
    if (target.strides[axis] < 0) target.first += (length - 1) * stride;
    span += (length - 1) * stride;
    target.elements *= length;
  }
  target.bytes += span;
  return target;
}

/* The offset of an element, counted in C order, and its position on one axis. */
static int64_t locate(const layout *target, int64_t element, int axis, int64_t *position) {
  int64_t offset = target->first;
  for (int i = RANK - 1; i >= 0; element /= target->shape[i--]) {
    offset += element % target->shape[i] * target->strides[i];
    if (i == axis) *position = element % target->shape[i];
  }
  return offset;
}

/* Any evenly spaced elements are a run, whichever axes it crosses. */
static void test_scaled_run(void) {
  static const h5fast_dtype sources[] = {H5FAST_U8, H5FAST_I8, H5FAST_I16, H5FAST_I64};
  static double scales[LONGEST_AXIS], biases[LONGEST_AXIS];
  const size_t kinds = 1 + below(8); /* in base 3, for scale and bias: none, one or many */
  if (kinds % 3 != 2 && kinds / 3 != 2) return;
  h5fast_conversion conversion = {.from = sources[below(4)],
                                  .to = (h5fast_dtype)(H5FAST_F16 + below(4)),
                                  .from_swapped = !below(4),
                                  .to_swapped = !below(4),
                                  .has_scale = kinds % 3,
                                  .has_bias = kinds / 3,
                                  .streaming = below(2),
                                  .scale = 1.0 / 3,
                                  .bias = -0.1};
  const int64_t from_size = (int64_t)h5fast_dtype_bytes(conversion.from);
  const int64_t to_size = (int64_t)h5fast_dtype_bytes(conversion.to);
  const layout target = choose_layout(to_size);
  const int axis = (int)below(RANK);
  for (int64_t i = 0; i < target.shape[axis]; i++) {
    scales[i] = 1.0 / (double)(3 + below(1000)), biases[i] = (double)below(1000) / 7;
  }
  uint8_t *got = untouched_bytes((size_t)target.bytes);
  uint8_t *expected = untouched_bytes((size_t)target.bytes);
  uint8_t *from = random_bytes((size_t)(target.elements * from_size));
  const bool in_planes = !below(4);

  const int64_t step = below(2) ? 1 : 1 + (int64_t)below(12);
  const int64_t start = (int64_t)below(2) * (int64_t)below((size_t)target.elements);
  int64_t position = 0, count = 0, stride = to_size;
  const int64_t first = locate(&target, start, axis, &position);
  for (int64_t element = start; element < target.elements; element += step, count++) {
    const int64_t offset = locate(&target, element, axis, &position);
    if (count == 1) stride = offset - first;
    if (offset != first + count * stride) break;
    h5fast_conversion one = conversion;
    if (kinds % 3 == 2) one.scale = scales[position];
    if (kinds / 3 == 2) one.bias = biases[position];
    h5fast_converter plain;
    EXPECT(h5fast_converter_init_with(&plain, &one, &h5fast_portable));
    EXPECT(in_planes ? h5fast_convert_planes(&plain, from + count, (size_t)target.elements, 1,
                                             expected + offset, to_size, 1)
                     : h5fast_convert(&plain, from + count * from_size, from_size,
                                      expected + offset, to_size, 1));
  }

  h5fast_axis_scaling scaling;
  h5fast_axis_scaling_init(&scaling, kinds % 3 == 2 ? scales : NULL, kinds / 3 == 2 ? biases : NULL,
                           got + target.first, RANK, target.shape, target.strides, axis);
  conversion.axis_scaling = &scaling;
  h5fast_converter converter;
  EXPECT(h5fast_converter_init(&converter, &conversion));
  converter.streams_short_runs = below(2);
  EXPECT(in_planes
             ? h5fast_convert_planes(&converter, from, (size_t)target.elements, 1, got + first,
                                     stride, (size_t)count)
             : h5fast_convert(&converter, from, from_size, got + first, stride, (size_t)count));
  h5fast_convert_fence();
  EXPECT(!memcmp(got, expected, (size_t)target.bytes));
  free(from), free(got), free(expected);
}

int main(void) {
  test_every_tile(&h5fast_portable_transposers);
  test_every_tile(h5fast_instructions_chosen()->transposers);
  for (int round = 0; round < 12000; round++) test_scaled_run();
}
