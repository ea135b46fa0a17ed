/* Encodes chunks with the codecs' own libraries, in every order, and decodes them whole and
 * damaged. */
#include <blosc.h>
#include <libdeflate.h>
#include <lz4.h>
#include <lzf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "codec/step.h"

enum {
  DEFLATE = 1,
  SHUFFLE = 2,
  FLETCHER = 3,
  LZF = 32000,
  BLOSC = 32001,
  LZ4 = 32004,
  ZSTD = 32015
};
enum { ROOM = 1 << 17, LZ4_BLOCK = 1000 };

static const h5fast_filter filters[] = {{DEFLATE, 4}, {SHUFFLE, 4}, {SHUFFLE, 3}, {FLETCHER, 0},
                                        {LZF, 0},     {BLOSC, 2},   {LZ4, 0},     {ZSTD, 3}};
#define FILTER_COUNT (sizeof filters / sizeof *filters)

static int failures;
static h5fast_decoder *decoder;

#define EXPECT(condition)                                                               \
  do {                                                                                  \
    if (!(condition) && failures++ < 20) printf("line %d: %s\n", __LINE__, #condition); \
  } while (0)

typedef struct {
  size_t size;
  uint8_t bytes[ROOM];
} chunk;

static uint32_t next_random(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (uint32_t)(state >> 33);
}

static void make_plain(chunk *plain, size_t size, bool compressible) {
  plain->size = size;
  for (size_t i = 0; i < size; i++) {
    plain->bytes[i] = (uint8_t)(compressible && i % 16 ? i / 64 : next_random());
  }
}

/* From the definition, a word at a time. */
static uint32_t slow_fletcher32(const uint8_t *bytes, size_t size) {
  uint32_t first = 0, second = 0;
  for (size_t i = 0; i < size; i += 2) {
    first += (uint32_t)bytes[i] << 8 | (i + 1 < size ? bytes[i + 1] : 0);
    if (first > 65535) first -= 65535;
    second += first;
    if (second > 65535) second -= 65535;
  }
  return second << 16 | first;
}

static void put_big_endian(uint8_t *out, uint64_t value, int width) {
  for (int i = 0; i < width; i++) out[i] = (uint8_t)(value >> 8 * (width - 1 - i));
}

static size_t encode_lz4(const uint8_t *in, size_t size, uint8_t *out) {
  size_t at = 12;
  put_big_endian(out, size, 8);
  put_big_endian(out + 8, LZ4_BLOCK, 4);
  for (size_t done = 0; done < size; done += LZ4_BLOCK) {
    const int plain = (int)H5FAST_MIN(LZ4_BLOCK, size - done);
    int stored =
        LZ4_compress_default((const char *)in + done, (char *)out + at + 4, plain, plain - 1);
    if (stored == 0) memcpy(out + at + 4, in + done, (size_t)(stored = plain));
    put_big_endian(out + at, (uint64_t)stored, 4);
    at += 4 + (size_t)stored;
  }
  return at;
}

static size_t encode_one(h5fast_filter filter, const uint8_t *in, size_t size, uint8_t *out) {
  switch (filter.id) {
    case DEFLATE: {
      struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(1);
      size = libdeflate_zlib_compress(compressor, in, size, out, ROOM);
      libdeflate_free_compressor(compressor);
      return size;
    }
    case SHUFFLE: {
      const size_t width = filter.parameter, count = size / width;
      memcpy(out, in, size);
      for (size_t i = 0; i < count * width; i++) out[i % width * count + i / width] = in[i];
      return size;
    }
    case FLETCHER:
      memcpy(out, in, size);
      put_big_endian(out + size, __builtin_bswap32(slow_fletcher32(in, size)), 4);
      return size + 4;
    case LZF:
      return lzf_compress(in, (unsigned)size, out, ROOM);
    case BLOSC:
      return (size_t)blosc_compress_ctx(5, BLOSC_SHUFFLE, 4, size, in, out, ROOM, "lz4", 0, 1);
    case LZ4:
      return encode_lz4(in, size, out);
    default:
      return ZSTD_compress(out, ROOM, in, size, 1);
  }
}

static void encode(const h5fast_pipeline *pipeline, uint32_t skip_mask, const chunk *plain,
                   chunk *stored) {
  static uint8_t spare[ROOM];
  memcpy(stored->bytes, plain->bytes, stored->size = plain->size);
  for (int i = 0; i < pipeline->count; i++) {
    if (skip_mask >> i & 1) continue;
    stored->size = encode_one(pipeline->filters[i], stored->bytes, stored->size, spare);
    memcpy(stored->bytes, spare, stored->size);
  }
}

static h5fast_status decode(const h5fast_pipeline *pipeline, uint32_t skip_mask,
                            const chunk *stored, h5fast_decoded *decoded) {
  return h5fast_decode(decoder, pipeline, skip_mask, stored->bytes, stored->size, NULL, 0, decoded);
}

static bool is_damage(const h5fast_pipeline *pipeline, const chunk *stored, const char *words) {
  h5fast_decoded decoded;
  return decode(pipeline, 0, stored, &decoded) == H5FAST_E_FORMAT && strstr(decoded.problem, words);
}

static chunk plain, stored;

static void test_round_trip(const h5fast_pipeline *pipeline, uint32_t skip_mask) {
  h5fast_decoder *fresh = h5fast_decoder_create();
  const h5fast_status reserved = h5fast_decoder_reserve(fresh, pipeline);
  const size_t held = h5fast_decoder_buffer_bytes(fresh);
  uint8_t *out = malloc(plain.size);
  h5fast_decoded decoded;
  encode(pipeline, skip_mask, &plain, &stored);
  for (int into_out = 0; into_out < 2; into_out++) {
    const h5fast_status status = h5fast_decode(fresh, pipeline, skip_mask, stored.bytes,
                                               stored.size, into_out ? out : NULL, 0, &decoded);
    EXPECT(status == H5FAST_OK && memcmp(decoded.bytes, plain.bytes, plain.size) == 0);
    EXPECT(!decoded.in_planes && (decoded.bytes == out) == into_out);
  }
  bool has_blosc = false;
  for (int i = 0; i < pipeline->count; i++) has_blosc |= pipeline->filters[i].id == BLOSC;
  EXPECT(reserved == (has_blosc ? H5FAST_E_UNSUPPORTED : H5FAST_OK));
  EXPECT(has_blosc || h5fast_decoder_buffer_bytes(fresh) == held);
  EXPECT((int64_t)h5fast_decoder_buffer_bytes(fresh) <= h5fast_decoder_need(pipeline));
  h5fast_decoder_destroy(fresh);
  free(out);
}

static void test_every_order_and_mask(void) {
  for (size_t n = 0; n < FILTER_COUNT * FILTER_COUNT * FILTER_COUNT; n++) {
    const h5fast_filter order[] = {filters[n % FILTER_COUNT],
                                   filters[n / FILTER_COUNT % FILTER_COUNT],
                                   filters[n / FILTER_COUNT / FILTER_COUNT]};
    for (uint32_t mask = 0; mask < 8; mask++) {
      make_plain(&plain, 1 + next_random() % (mask % 2 ? 40 : 5000), next_random() % 2);
      test_round_trip(&(h5fast_pipeline){3, order, plain.size}, mask);
    }
  }
}

static void test_every_shuffle_width(void) {
  for (uint32_t width = 1; width <= 40; width++) {
    make_plain(&plain, width % 7 ? 4001 : 5, false);
    test_round_trip(&(h5fast_pipeline){1, &(h5fast_filter){SHUFFLE, width}, plain.size}, 0);
  }
  EXPECT(is_damage(&(h5fast_pipeline){1, &(h5fast_filter){SHUFFLE, 0}, plain.size}, &plain,
                   "item size"));
}

static void test_the_last_unshuffle_can_be_left(void) {
  static chunk planes;
  const h5fast_filter usual[] = {{SHUFFLE, 4}, {DEFLATE, 0}, {FLETCHER, 0}};
  const h5fast_filter checksum_first[] = {{FLETCHER, 0}, {SHUFFLE, 4}, {DEFLATE, 0}};
  const struct {
    const h5fast_filter *order;
    uint32_t mask;
    size_t plane_count;
    bool left;
  } cases[] = {{usual, 0, 4, true},  {usual, 6, 4, true},           {usual, 1, 4, false},
               {usual, 0, 2, false}, {checksum_first, 0, 4, false}, {checksum_first, 1, 4, true}};
  make_plain(&plain, 4000, true);
  encode_one(usual[0], plain.bytes, plain.size, planes.bytes);
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    const h5fast_pipeline pipeline = {3, cases[i].order, plain.size};
    h5fast_decoded decoded;
    encode(&pipeline, cases[i].mask, &plain, &stored);
    EXPECT(h5fast_decode(decoder, &pipeline, cases[i].mask, stored.bytes, stored.size, NULL,
                         cases[i].plane_count, &decoded) == H5FAST_OK);
    EXPECT(decoded.in_planes == cases[i].left);
    EXPECT(memcmp(decoded.bytes, cases[i].left ? planes.bytes : plain.bytes, plain.size) == 0);
  }
}

static void test_sizes_must_be_exact(void) {
  make_plain(&plain, 3000, true);
  for (size_t i = 0; i < FILTER_COUNT; i++) {
    encode(&(h5fast_pipeline){1, &filters[i], plain.size}, 0, &plain, &stored);
    EXPECT(is_damage(&(h5fast_pipeline){1, &filters[i], plain.size + 1}, &stored, "fewer bytes"));
    EXPECT(is_damage(&(h5fast_pipeline){1, &filters[i], plain.size - 1}, &stored, "more bytes"));
    while (stored.size--)
      EXPECT(is_damage(&(h5fast_pipeline){1, &filters[i], plain.size}, &stored, ""));
  }
  EXPECT(is_damage(&(h5fast_pipeline){0, NULL, plain.size + 1}, &plain, "fewer bytes"));
}

static void test_padding_may_be_missing(void) {
  static uint8_t out[4000];
  make_plain(&plain, 3000, true);
  memset(plain.bytes + 3000, 0, 1000);
  for (size_t n = 0; n < FILTER_COUNT * FILTER_COUNT * 2; n++) {
    const h5fast_filter order[] = {filters[n / 2 % FILTER_COUNT], filters[n / 2 / FILTER_COUNT]};
    const h5fast_pipeline pipeline = {2, order, 4000, .padding_bytes = 1000};
    h5fast_decoded decoded;
    encode(&pipeline, 0, &plain, &stored);
    memset(out, 0xff, sizeof out);
    EXPECT(h5fast_decode(decoder, &pipeline, 0, stored.bytes, stored.size, n % 2 ? out : NULL, 4,
                         &decoded) == H5FAST_OK &&
           !decoded.in_planes && memcmp(decoded.bytes, plain.bytes, 4000) == 0);
    EXPECT(is_damage(&(h5fast_pipeline){2, order, 4000, 999}, &stored, "fewer bytes"));
  }
}

static void test_zstd_in_several_frames(void) {
  h5fast_decoded decoded;
  make_plain(&plain, 3000, true);
  stored.size = ZSTD_compress(stored.bytes, ROOM, plain.bytes, 1000, 1);
  stored.size += ZSTD_compress(stored.bytes + stored.size, ROOM / 2, plain.bytes + 1000, 2000, 1);
  EXPECT(decode(&(h5fast_pipeline){1, &(h5fast_filter){ZSTD, 0}, 3000}, 0, &stored, &decoded) ==
             H5FAST_OK &&
         memcmp(decoded.bytes, plain.bytes, 3000) == 0);
}

static void append_skippable_frame(uint8_t variant) {
  const uint8_t frame[] = {0x50 | variant, 0x2a, 0x4d, 0x18, 3, 0, 0, 0, 'a', 'b', 'c'};
  memcpy(stored.bytes + stored.size, frame, sizeof frame);
  stored.size += sizeof frame;
}

static void test_zstd_skips_skippable_frames(void) {
  const h5fast_pipeline pipeline = {1, &(h5fast_filter){ZSTD, 0}, 3000};
  make_plain(&plain, 3000, true);
  /* Bit n puts one before the frame of part n, or after the last. */
  for (uint8_t places = 1; places < 16; places++) {
    stored.size = 0;
    for (int part = 0; part < 3; part++) {
      if (places >> part & 1) append_skippable_frame(places);
      stored.size +=
          ZSTD_compress(stored.bytes + stored.size, ROOM / 4, plain.bytes + part * 1000, 1000, 1);
    }
    if (places >> 3) append_skippable_frame(places);
    h5fast_decoded decoded;
    EXPECT(decode(&pipeline, 0, &stored, &decoded) == H5FAST_OK &&
           memcmp(decoded.bytes, plain.bytes, 3000) == 0);
  }
  stored.size--;
  EXPECT(is_damage(&pipeline, &stored, "invalid"));
  stored.size = 0;
  append_skippable_frame(0);
  EXPECT(is_damage(&pipeline, &stored, "fewer bytes"));
}

static void test_fletcher32(void) {
  for (int fill = 0; fill < 3; fill++) {
    make_plain(&plain, ROOM, false);
    if (fill) memset(plain.bytes, fill == 1 ? 0 : 0xff, ROOM);
    for (size_t size = 0; size < ROOM - 8; size += 1 + size / 16) {
      const uint8_t *bytes = plain.bytes + size % 7;
      EXPECT(h5fast_fletcher32(bytes, size) == slow_fletcher32(bytes, size));
    }
  }
  const h5fast_pipeline pipeline = {1, &(h5fast_filter){FLETCHER, 0}, 101};
  make_plain(&plain, 101, false);
  encode(&pipeline, 0, &plain, &stored);
  for (size_t bit = 0; bit < 8 * stored.size; bit++) {
    stored.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
    EXPECT(is_damage(&pipeline, &stored, "checksum"));
    stored.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
  }
  const uint8_t *sum = stored.bytes + 101;
  const uint8_t early_form[] = {sum[1], sum[0], sum[3], sum[2]},
                reversed[] = {sum[3], sum[2], sum[1], sum[0]};
  memcpy(stored.bytes + 101, early_form, 4);
  EXPECT(h5fast_fletcher32_matches(stored.bytes, stored.size));
  memcpy(stored.bytes + 101, reversed, 4);
  EXPECT(!h5fast_fletcher32_matches(stored.bytes, stored.size));
}

static void test_other_filters(void) {
  const h5fast_pipeline pipeline = {1, &(h5fast_filter){32026, 0}, 10};
  h5fast_decoded decoded;
  make_plain(&plain, 10, false);
  EXPECT(!h5fast_pipeline_is_built_in(&pipeline) &&
         strcmp(h5fast_filter_name(32026), "blosc2") == 0);
  EXPECT(h5fast_filter_name(54321) == NULL);
  EXPECT(decode(&pipeline, 0, &plain, &decoded) == H5FAST_E_UNSUPPORTED);
  EXPECT(decode(&pipeline, 1, &plain, &decoded) == H5FAST_OK);
}

int main(void) {
  decoder = h5fast_decoder_create();
  test_every_order_and_mask();
  test_every_shuffle_width();
  test_the_last_unshuffle_can_be_left();
  test_sizes_must_be_exact();
  test_padding_may_be_missing();
  test_zstd_in_several_frames();
  test_zstd_skips_skippable_frames();
  test_fletcher32();
  test_other_filters();
  h5fast_decoder_destroy(decoder);
  printf("%s: %d failures\n", h5fast_codec_versions(), failures);
  return failures != 0;
}
