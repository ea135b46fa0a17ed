/* Any bytes through any pipeline. Every way of asking for a chunk must give the same answer. */
#include "codec/codec.h"
#include "fuzz.h"

/* seeds.py writes this order and header too. */
static const uint32_t ids[] = {H5FAST_FILTER_DEFLATE,
                               H5FAST_FILTER_SHUFFLE,
                               H5FAST_FILTER_FLETCHER32,
                               H5FAST_FILTER_LZF,
                               H5FAST_FILTER_BLOSC,
                               H5FAST_FILTER_LZ4,
                               H5FAST_FILTER_ZSTD,
                               H5FAST_FILTER_SZIP,
                               H5FAST_FILTER_NBIT,
                               H5FAST_FILTER_SCALE_OFFSET,
                               H5FAST_FILTER_BZIP2,
                               H5FAST_FILTER_BITSHUFFLE,
                               54321};
enum { MOST_FILTERS = 4, MOST_VALUES = 40 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static h5fast_decoder *decoder; /* kept, so that one chunk's damage could show in the next */
  static uint8_t *stored_region, *out_region;
  if (!decoder) decoder = h5fast_decoder_create();

  choices input = {data, size};
  h5fast_filter filters[MOST_FILTERS];
  uint32_t values[MOST_FILTERS][MOST_VALUES];
  h5fast_pipeline pipeline = {.count = (int)choose(&input, MOST_FILTERS + 1), .filters = filters};
  for (int i = 0; i < pipeline.count; i++) {
    filters[i].id = ids[choose(&input, sizeof ids / sizeof *ids)];
    const int count = filters[i].value_count = (int)choose(&input, MOST_VALUES + 1);
    for (int k = 0; k < count; k++) values[i][k] = (uint32_t)choose(&input, INT64_C(1) << 32);
    filters[i].values = values[i];
    filters[i].parameter = count ? values[i][0] : 0;
  }
  const uint32_t mask = (uint32_t)choose(&input, 256);
  const size_t item = (size_t)1 << choose(&input, 5);
  const size_t bytes = pipeline.chunk_bytes = 1 + (size_t)choose(&input, 65536);
  pipeline.padding_bytes = (size_t)choose(&input, 256) * (bytes - 1) / 255;
  const uint8_t *stored = memcpy(fenced(&stored_region, input.size), input.bytes, input.size);
  uint8_t *out = memset(fenced(&out_region, bytes), 0xa5, bytes);

  h5fast_decoded whole, planes;
  const h5fast_status status =
      h5fast_decode(decoder, &pipeline, mask, stored, input.size, out, 0, &whole);
  REQUIRE(h5fast_decode(decoder, &pipeline, mask, stored, input.size, NULL, item, &planes) ==
          status);
  if (status != H5FAST_OK) {
    REQUIRE(status == H5FAST_E_FORMAT || status == H5FAST_E_UNSUPPORTED);
    REQUIRE(whole.problem && *whole.problem);
    return 0;
  }
  REQUIRE(whole.bytes == out && !whole.in_planes);
  if (!planes.in_planes) REQUIRE(memcmp(planes.bytes, out, bytes) == 0);
  for (size_t i = 0; planes.in_planes && i < bytes; i++) {
    REQUIRE(out[i] == planes.bytes[i % item * (bytes / item) + i / item]);
  }
  return 0;
}
