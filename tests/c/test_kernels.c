/* Holds the portable kernels to arithmetic, and every other kernel and layout to the portable
 * ones. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "convert/kernels.h"

static int failures;
static h5fast_conversion under_test;

#define EXPECT(condition)                                                             \
  do {                                                                                \
    if (!(condition) && failures++ < 20) {                                            \
      printf("line %d, %s to %s: %s\n", __LINE__, h5fast_dtype_text(under_test.from), \
             h5fast_dtype_text(under_test.to), #condition);                           \
    }                                                                                 \
  } while (0)

static uint64_t next_random(void) {
  static uint64_t state = 0x9e3779b97f4a7c15;
  state ^= state << 13;
  state ^= state >> 7;
  return state ^= state << 17;
}

static h5fast_converter make(h5fast_conversion conversion, const h5fast_instructions *set) {
  h5fast_converter converter;
  under_test = conversion;
  if (!h5fast_converter_init_with(&converter, &conversion, set)) abort();
  return converter;
}

static void convert_all(const h5fast_instructions *set, h5fast_dtype from, const void *in,
                        h5fast_dtype to, void *out, size_t count) {
  h5fast_converter converter = make((h5fast_conversion){.from = from, .to = to}, set);
  EXPECT(h5fast_convert(&converter, in, converter.from_size, out, converter.to_size, count));
}

/* A half's value from its definition. Infinity's pattern gives the next power of two. */
static double half_value(unsigned bits, int fraction_bits) {
  const int exponent = (int)(bits & 0x7fff) >> fraction_bits,
            bias = (1 << (14 - fraction_bits)) - 1;
  const unsigned fraction = bits & ((1u << fraction_bits) - 1);
  const double value =
      exponent ? ldexp(fraction + (1u << fraction_bits), exponent - bias - fraction_bits)
               : ldexp(fraction, 1 - bias - fraction_bits);
  return bits & 0x8000 ? -value : value;
}

enum { PATTERNS = 65536 };

static void test_every_half_widens(const h5fast_instructions *set, h5fast_dtype half,
                                   int fraction_bits) {
  static uint16_t patterns[PATTERNS];
  static float floats[PATTERNS];
  static double doubles[PATTERNS];
  const unsigned infinity = 0x7fffu >> fraction_bits << fraction_bits;
  for (unsigned i = 0; i < PATTERNS; i++) patterns[i] = (uint16_t)i;
  convert_all(set, half, patterns, H5FAST_F32, floats, PATTERNS);
  convert_all(set, half, patterns, H5FAST_F64, doubles, PATTERNS);
  for (unsigned i = 0; i < PATTERNS; i++) {
    uint32_t bits;
    memcpy(&bits, &floats[i], sizeof bits);
    EXPECT(bits >> 31 == i >> 15 && !signbit(doubles[i]) == !(i >> 15));
    if ((i & 0x7fff) < infinity) {
      EXPECT(floats[i] == half_value(i, fraction_bits) && doubles[i] == floats[i]);
    } else {
      EXPECT((bits & 0x7fffffff) ==
             (0x7f800000 | (i & 0x7fff & ~infinity) << (23 - fraction_bits)));
      EXPECT((i & 0x7fff) == infinity ? isinf(doubles[i]) : isnan(doubles[i]));
    }
  }
}

/* Each half, the midpoint to the next, and the source's nearest values on either side of that,
 * where rounding twice would show. */
static void test_every_half_is_rounded_to(const h5fast_instructions *set, h5fast_dtype half,
                                          int fraction_bits) {
  static float floats[4 * PATTERNS];
  static double doubles[4 * PATTERNS];
  static uint16_t expected[4 * PATTERNS], got[4 * PATTERNS];
  const unsigned infinity = 0x7fffu >> fraction_bits << fraction_bits;
  size_t count = 0;
  for (unsigned i = 0; i < PATTERNS; i++) {
    if ((i & 0x7fff) >= infinity) continue;
    const double low = half_value(i, fraction_bits), high = half_value(i + 1, fraction_bits);
    const double middle = (low + high) / 2, away = copysign(INFINITY, high);
    const double wide[] = {low, nextafter(middle, 0), middle, nextafter(middle, away)};
    const float narrow[] = {(float)low, nextafterf((float)middle, 0), (float)middle,
                            nextafterf((float)middle, (float)away)};
    const uint16_t nearest[] = {(uint16_t)i, (uint16_t)i, (uint16_t)(i + i % 2), (uint16_t)(i + 1)};
    memcpy(doubles + count, wide, sizeof wide);
    memcpy(floats + count, narrow, sizeof narrow);
    memcpy(expected + count, nearest, sizeof nearest);
    count += 4;
  }
  convert_all(set, H5FAST_F32, floats, half, got, count);
  EXPECT(memcmp(got, expected, 2 * count) == 0);
  convert_all(set, H5FAST_F64, doubles, half, got, count);
  EXPECT(memcmp(got, expected, 2 * count) == 0);
}

static void test_integers_round_once(const h5fast_instructions *set) {
  int32_t narrow[32];
  int64_t wide[32];
  uint16_t got[32];
  for (int i = 0; i < 32; i++) {
    narrow[i] = (1 << 30) + (1 << 22) + i % 2;
    wide[i] = -((INT64_C(1) << 62) + (INT64_C(1) << 54) + i % 2);
  }
  convert_all(set, H5FAST_I32, narrow, H5FAST_BF16, got, 32);
  EXPECT(got[0] == 0x4e80 && got[1] == 0x4e81);
  convert_all(set, H5FAST_I64, wide, H5FAST_BF16, got, 32);
  EXPECT(got[0] == 0xde80 && got[1] == 0xde81);
}

/* (1 + e)(1 - e) rounds to 1, so taking 1 away leaves 0. Fused, it would leave -e^2. */
static void test_scale_and_bias_round_apart(const h5fast_instructions *set) {
  float floats[32], got_floats[32];
  double doubles[32], got_doubles[32];
  for (int i = 0; i < 32; i++) floats[i] = 1 + 0x1p-20f, doubles[i] = 1 + 0x1p-40;
  h5fast_conversion conversion = {.from = H5FAST_F32,
                                  .to = H5FAST_F32,
                                  .has_scale = true,
                                  .has_bias = true,
                                  .scale = 1 - 0x1p-20,
                                  .bias = -1};
  h5fast_converter converter = make(conversion, set);
  h5fast_convert(&converter, floats, 4, got_floats, 4, 32);
  conversion.from = conversion.to = H5FAST_F64;
  conversion.scale = 1 - 0x1p-40;
  converter = make(conversion, set);
  h5fast_convert(&converter, doubles, 8, got_doubles, 8, 32);
  for (int i = 0; i < 32; i++) EXPECT(got_floats[i] == 0 && got_doubles[i] == 0);
}

static void test_saturation(void) {
  const double values[] = {NAN, -INFINITY, -0x1p63, -0.9, 255.9, 0x1p63, 0x1p64};
  const int64_t as_i64[] = {0, INT64_MIN, INT64_MIN, 0, 255, INT64_MAX, INT64_MAX};
  const uint64_t as_u64[] = {0, 0, 0, 0, 255, UINT64_C(1) << 63, UINT64_MAX};
  const uint8_t as_u8[] = {0, 0, 0, 0, 255, 255, 255};
  const struct {
    h5fast_dtype to;
    const void *expected;
    const char *fits;
  } cases[] = {{H5FAST_I64, as_i64, "nnyyynn"},
               {H5FAST_U64, as_u64, "nnnyyyn"},
               {H5FAST_U8, as_u8, "nnnyynn"}};
  for (size_t c = 0; c < 3; c++) {
    uint64_t got[7];
    h5fast_converter converter =
        make((h5fast_conversion){.from = H5FAST_F64, .to = cases[c].to, .saturate = true},
             &h5fast_portable);
    EXPECT(h5fast_convert(&converter, values, 8, got, converter.to_size, 7));
    EXPECT(memcmp(got, cases[c].expected, 7u * converter.to_size) == 0);
    converter = make((h5fast_conversion){.from = H5FAST_F64, .to = cases[c].to}, &h5fast_portable);
    for (size_t i = 0; i < 7; i++) {
      EXPECT(h5fast_convert(&converter, values + i, 0, got, 0, 1) == (cases[c].fits[i] == 'y'));
    }
  }
}

static void test_what_is_refused_and_what_is_a_copy(void) {
  const h5fast_conversion refused[] = {
      {.from = H5FAST_C64, .to = H5FAST_F64},
      {.from = H5FAST_F32, .to = H5FAST_C64},
      {.from = H5FAST_OTHER, .to = H5FAST_OTHER},
      {.from = H5FAST_F32, .to = (h5fast_dtype)99},
      {.from = H5FAST_I16, .to = H5FAST_I32, .has_scale = true},
      {.from = H5FAST_C64, .to = H5FAST_C64, .has_bias = true},
  };
  for (size_t i = 0; i < sizeof refused / sizeof *refused; i++) {
    EXPECT(!h5fast_converter_init(&(h5fast_converter){0}, &refused[i]));
  }
  for (h5fast_dtype type = H5FAST_BOOL; type <= H5FAST_C128; type++) {
    for (int swaps = 0; swaps < 4; swaps++) {
      h5fast_conversion conversion = {
          .from = type, .to = type, .from_swapped = swaps & 1, .to_swapped = swaps & 2};
      const bool same_order = swaps == 0 || swaps == 3 || h5fast_dtype_bytes(type) == 1;
      EXPECT(make(conversion, &h5fast_portable).copies == (same_order && type != H5FAST_BOOL));
    }
  }
}

static void reverse_words(uint8_t *item, h5fast_dtype type) {
  const size_t size = h5fast_dtype_bytes(type), width = h5fast_is_complex(type) ? size / 2 : size;
  uint8_t before[H5FAST_LARGEST_ITEM];
  memcpy(before, item, size);
  for (size_t i = 0; i < size; i++) item[i] = before[i / width * width + width - 1 - i % width];
}

/* Items `step` apart, in a heap block of their exact extent so that a sanitizer sees any stray. */
typedef struct {
  uint8_t *block, *first;
  size_t bytes;
  ptrdiff_t stride;
} run;

static run make_run(size_t size, int step, size_t count) {
  const size_t offset = next_random() % 2 ? next_random() % 64 : next_random() % 4 * size;
  const size_t span = count ? (count - 1) * size * (size_t)abs(step) : 0;
  run items = {.bytes = offset + span + size, .stride = (ptrdiff_t)size * step};
  items.block = memset(malloc(items.bytes), 0xa5, items.bytes);
  items.first = items.block + offset + (step < 0 ? span : 0);
  return items;
}

/* Random bits, with many of the zeros and ones that make small integers, ties and NaNs. */
static void fill_randomly(uint8_t *bytes, size_t count) {
  static const uint8_t notable[] = {0, 0, 0, 0x7f, 0x80, 0xff, 0x3f, 0x40};
  for (size_t i = 0; i < count; i++) {
    const uint64_t bits = next_random();
    bytes[i] = bits & 1 ? (uint8_t)(bits >> 8) : notable[bits >> 16 & 7];
  }
}

/* One run in a random layout, against the portable kernel on one native element at a time. */
static void test_run(h5fast_conversion conversion, size_t count) {
  static const int steps[] = {1, 1, 1, 1, 1, 1, 1, -1, 2, -3, 0};
  const h5fast_converter plain = make(conversion, &h5fast_portable);
  conversion.from_swapped = next_random() % 4 == 0;
  conversion.to_swapped = next_random() % 4 == 0;
  conversion.streaming = next_random() % 2;
  const h5fast_converter converter = make(conversion, h5fast_instructions_chosen());
  const size_t size = converter.from_size;
  const bool in_planes = next_random() % 3 == 0;

  const run from = make_run(in_planes ? 1 : size, steps[next_random() % 11], count);
  const run to = make_run(converter.to_size, steps[next_random() % 10], count);
  const size_t source_bytes = from.bytes * (in_planes ? size : 1);
  uint8_t *source = malloc(source_bytes), *expected = memcpy(malloc(to.bytes), to.block, to.bytes);
  const uint8_t *first = source + (from.first - from.block);
  fill_randomly(source, source_bytes);

  bool fits = true;
  for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++) {
    uint8_t item[H5FAST_LARGEST_ITEM];
    uint8_t *result = expected + (to.first - to.block) + i * to.stride;
    for (size_t byte = 0; byte < size; byte++) {
      item[byte] = (first + i * from.stride)[byte * (in_planes ? from.bytes : 1)];
    }
    if (conversion.from_swapped) reverse_words(item, conversion.from);
    fits &= plain.portable(&plain, item, result, 1, false);
    if (conversion.to_swapped) reverse_words(result, conversion.to);
  }
  const bool converted =
      in_planes ? h5fast_convert_planes(&converter, first, from.bytes, from.stride, to.first,
                                        to.stride, count)
                : h5fast_convert(&converter, first, from.stride, to.first, to.stride, count);
  h5fast_convert_fence();
  EXPECT(converted == fits);
  EXPECT(!fits || memcmp(to.block, expected, to.bytes) == 0);
  free(source), free(expected), free(from.block), free(to.block);
}

static void test_every_pair_in_every_layout(void) {
  for (h5fast_dtype from = H5FAST_BOOL; from <= H5FAST_C128; from++) {
    for (h5fast_dtype to = H5FAST_BOOL; to <= H5FAST_C128; to++) {
      if (h5fast_is_complex(from) != h5fast_is_complex(to)) continue;
      const int rounds = h5fast_is_float(to) || from == to ? 400 : 100;
      for (int round = 0; round < rounds; round++) {
        const bool scaled = h5fast_is_float(to) && round % 2;
        const h5fast_conversion conversion = {.from = from,
                                              .to = to,
                                              .saturate = next_random() % 8 != 0,
                                              .has_scale = scaled && next_random() % 3,
                                              .has_bias = scaled && next_random() % 2,
                                              .scale = 1.0 / 3,
                                              .bias = -0.1};
        test_run(conversion, round % 5 ? next_random() % 70 : next_random() % 2500);
      }
    }
  }
}

int main(void) {
  const h5fast_instructions *const sets[] = {&h5fast_portable, h5fast_instructions_chosen()};
  for (size_t i = 0; i < 2; i++) {
    test_every_half_widens(sets[i], H5FAST_F16, 10);
    test_every_half_widens(sets[i], H5FAST_BF16, 7);
    test_every_half_is_rounded_to(sets[i], H5FAST_F16, 10);
    test_every_half_is_rounded_to(sets[i], H5FAST_BF16, 7);
    test_integers_round_once(sets[i]);
    test_scale_and_bias_round_apart(sets[i]);
  }
  test_saturation();
  test_what_is_refused_and_what_is_a_copy();
  test_every_pair_in_every_layout();
  printf("%s: %d failures\n", h5fast_instruction_set(), failures);
  return failures != 0;
}
