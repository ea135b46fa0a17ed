/* Lends our codecs to libhdf5, which lets none of its own be replaced. */
#include <stdlib.h>

#include "codec/step.h"
#include "libhdf5/internal.h"

#define MOST_CHUNK_BYTES ((size_t)UINT32_MAX)

/* libhdf5 does not tell a filter how large a chunk is, so our reads leave the bound here. It is 0
 * where we do not know it, and for others who share our libhdf5. */
static _Thread_local size_t expected_bytes;

void h5fast_filters_expect(const h5fast_pipeline *pipeline) {
  const bool is_known = pipeline && pipeline->chunk_bytes && h5fast_pipeline_is_built_in(pipeline);
  expected_bytes = is_known ? (size_t)h5fast_pipeline_most_bytes(pipeline) : 0;
}

/* Puts the reason on libhdf5's error stack, and returns what a failed filter must. */
static size_t refuse(const char *problem) {
  H5Epush2(H5E_DEFAULT, "filters.c", __func__, __LINE__, H5E_ERR_CLS, H5E_PLINE, H5E_CANTFILTER,
           "a chunk is damaged: %s", problem);
  return 0;
}

/* In libhdf5's own words, by which h5fast_hdf5_fail tells this from damage. */
static size_t refuse_for_memory(void) {
  H5Epush2(H5E_DEFAULT, "filters.c", __func__, __LINE__, H5E_ERR_CLS, H5E_RESOURCE, H5E_NOSPACE,
           "memory allocation failed for the size that a chunk claims");
  return 0;
}

/* Decodes into a buffer from libhdf5, doubling `capacity` as far as `most`. */
static h5fast_status decode_growing(const h5fast_codec *codec, h5fast_step *step, size_t most) {
  for (;;) {
    step->out = H5allocate_memory(step->capacity, false);
    step->scratch = codec->needs_scratch ? malloc(step->capacity) : step->out;
    step->overflowed = false;
    h5fast_status status = step->out && step->scratch ? codec->decode(step) : H5FAST_E_MEMORY;
    if (codec->needs_scratch) free(step->scratch);
    if (status == H5FAST_OK && step->out_bytes == 0) {
      status = h5fast_step_damaged(step, "it decodes to nothing");
    }
    if (status == H5FAST_OK) return status;
    H5free_memory(step->out);
    if (!step->overflowed || step->capacity == most) return status;
    step->capacity = H5FAST_MIN(2 * step->capacity, most);
  }
}

static size_t undo(const h5fast_filter *filter, size_t bytes, size_t *buffer_size, void **buffer) {
  const h5fast_codec *codec = h5fast_codec_find(filter->id);
  const size_t most = expected_bytes ? expected_bytes : MOST_CHUNK_BYTES;
  h5fast_step step = {
      .in = *buffer,
      .in_bytes = bytes,
      .capacity = expected_bytes ? expected_bytes : H5FAST_MIN(4 * bytes + 64, most),
      .filter = filter,
      .state = codec->create ? codec->create() : NULL};
  h5fast_status status =
      codec->create && !step.state ? H5FAST_E_MEMORY : decode_growing(codec, &step, most);
  if (step.state) codec->destroy(step.state);
  if (status == H5FAST_E_MEMORY) return refuse_for_memory();
  if (status != H5FAST_OK) return refuse(step.problem);

  H5free_memory(*buffer);
  *buffer = step.out;
  return *buffer_size = step.out_bytes;
}

/* libhdf5 does not tell a filter its own number, so each needs a function. */
#define DEFINE_FILTER(name)                                                                      \
  static size_t undo_##name(unsigned flags, size_t count, const unsigned values[], size_t bytes, \
                            size_t *buffer_size, void **buffer) {                                \
    const h5fast_filter filter = {                                                               \
        .id = h5fast_##name.id, .value_count = (int)count, .values = values};                    \
    return flags & H5Z_FLAG_REVERSE ? undo(&filter, bytes, buffer_size, buffer) : 0;             \
  }

DEFINE_FILTER(lzf)
DEFINE_FILTER(lz4)
DEFINE_FILTER(zstd)
DEFINE_FILTER(blosc)
DEFINE_FILTER(bitshuffle)
DEFINE_FILTER(bzip2)

bool h5fast_filter_register(uint32_t id) {
  static const struct {
    uint32_t id;
    H5Z_func_t function;
  } lent[] = {{H5FAST_FILTER_LZF, undo_lzf},
              {H5FAST_FILTER_LZ4, undo_lz4},
              {H5FAST_FILTER_ZSTD, undo_zstd},
              {H5FAST_FILTER_BLOSC, undo_blosc},
              {H5FAST_FILTER_BITSHUFFLE, undo_bitshuffle},
              {H5FAST_FILTER_BZIP2, undo_bzip2}};
  H5Z_class2_t filter = {.version = H5Z_CLASS_T_VERS,
                         .id = (H5Z_filter_t)id,
                         .decoder_present = 1,
                         .name = h5fast_filter_name(id)};
  for (size_t i = 0; i < sizeof lent / sizeof *lent; i++) {
    if (lent[i].id == id) filter.filter = lent[i].function;
  }
  return filter.filter && H5Zregister(&filter) >= 0;
}
