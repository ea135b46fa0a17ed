/* Any bytes through the zip and superblock probes. */
#include "fuzz.h"
#include "source/probe.h"

enum { MAX_BYTES = 1 << 20 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  h5fast_source *source;
  int64_t superblock;
  h5fast_error error = {0};
  REQUIRE(h5fast_source_open_memory(data, (int64_t)size, "input", &source, NULL) == H5FAST_OK);
  const h5fast_status status = h5fast_probe(source, size % 2, MAX_BYTES, &superblock, &error);

  if (status != H5FAST_OK) {
    REQUIRE(status == H5FAST_E_FORMAT || status == H5FAST_E_UNSUPPORTED ||
            status == H5FAST_E_CHANGED || status == H5FAST_E_LIMIT);
    REQUIRE(error.status == status && strncmp(error.message, "input: ", 7) == 0);
    for (const char *text = error.message; *text; text++) REQUIRE((uint8_t)*text >= ' ');
  } else {
    if (source->in_archive && !source->crc) {
      REQUIRE(source->size <= MAX_BYTES);
    } else {
      REQUIRE(source->bytes >= data && source->size <= data + size - source->bytes);
    }
    REQUIRE(memcmp(source->bytes + superblock, "\x89HDF\r\n\x1a\n", 8) == 0);
  }
  h5fast_source_free(source);
  return 0;
}
