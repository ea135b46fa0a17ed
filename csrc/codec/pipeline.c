/* Runs a chunk's filters backwards, between two buffers. */
#include <stdlib.h>
#include <string.h>

#include "codec/step.h"

static const h5fast_codec *const codecs[] = {&h5fast_deflate,    &h5fast_shuffle,     &h5fast_lzf,
                                             &h5fast_lz4,        &h5fast_zstd,        &h5fast_blosc,
                                             &h5fast_bitshuffle, &h5fast_bzip2,       &h5fast_szip,
                                             &h5fast_nbit,       &h5fast_scale_offset};
#define CODEC_COUNT (sizeof codecs / sizeof *codecs)

typedef struct {
  uint8_t *bytes;
  size_t size;
} buffer;

struct h5fast_decoder {
  void *states[CODEC_COUNT + 1]; /* plugins have the last, which stays NULL */
  buffer buffers[2], scratch;
};

/* A filter to undo, and the size of what the writer gave it. */
typedef struct {
  const h5fast_filter *filter;
  int64_t size;
  bool exact; /* else only a bound, since a compressor came before */
} stage;

static size_t codec_index(uint32_t id) {
  size_t index = 0;
  while (index < CODEC_COUNT && codecs[index]->id != id) index++;
  return index;
}

const h5fast_codec *h5fast_codec_find(uint32_t id) {
  size_t index = codec_index(id);
  return index < CODEC_COUNT ? codecs[index] : NULL;
}

const h5fast_filter *h5fast_pipeline_find_plugin(const h5fast_pipeline *pipeline) {
  for (int i = 0; i < pipeline->count; i++) {
    uint32_t id = pipeline->filters[i].id;
    if (id != H5FAST_FILTER_FLETCHER32 && !h5fast_codec_find(id)) return &pipeline->filters[i];
  }
  return NULL;
}

/* Lists the filters that did something, in the writer's order, and returns how many. */
static int list_stages(const h5fast_pipeline *pipeline, uint32_t skip_mask, stage *stages) {
  int64_t size = (int64_t)H5FAST_MIN(pipeline->chunk_bytes, (size_t)INT64_MAX);
  bool exact = true;
  int count = 0;
  for (int i = 0; i < H5FAST_MIN(pipeline->count, H5FAST_MAX_FILTERS); i++) {
    const h5fast_filter *filter = &pipeline->filters[i];
    if (skip_mask >> i & 1) continue;
    if (filter->id == H5FAST_FILTER_SHUFFLE && filter->parameter == 1) continue;
    stages[count++] = (stage){filter, size, exact};
    if (filter->id == H5FAST_FILTER_FLETCHER32) {
      size = h5fast_size_add(size, H5FAST_CHECKSUM_BYTES);
    } else if (filter->id != H5FAST_FILTER_SHUFFLE) {
      /* More than any of these compressors adds to data that it cannot shrink. */
      const h5fast_codec *codec = h5fast_codec_find(filter->id);
      const int64_t growth =
          codec && codec->has_prefixes ? h5fast_size_multiply(size, 4) : size / 4;
      size = h5fast_size_add(h5fast_size_add(size, 1024), growth);
      exact = false;
    }
  }
  return count;
}

/* What decoding a chunk can take, whatever its mask. */
typedef struct {
  int buffer_count;
  int64_t buffer_bytes;
  int library_buffers; /* as large, which a library allocates */
  bool needs_scratch, allocates;
  int ns_per_byte;
} needs;

static needs find_needs(const h5fast_pipeline *pipeline) {
  stage stages[H5FAST_MAX_FILTERS];
  const int count = list_stages(pipeline, 0, stages);
  needs found = {0};
  for (const stage *next = stages; next < stages + count; next++) {
    const h5fast_codec *codec = h5fast_codec_find(next->filter->id);
    if (next->filter->id == H5FAST_FILTER_FLETCHER32) continue;
    if (!codec && !(codec = pipeline->plugins)) continue;
    found.buffer_count = H5FAST_MIN(found.buffer_count + 1, 2);
    found.needs_scratch |= codec->needs_scratch;
    found.buffer_bytes = next->size;
    /* c-blosc takes three blocks for itself, and a block can be the whole chunk. */
    if (codec == &h5fast_blosc) found.library_buffers = 3;
    found.allocates |= codec->allocates;
    found.ns_per_byte += codec->ns_per_byte;
  }
  return found;
}

int64_t h5fast_pipeline_most_bytes(const h5fast_pipeline *pipeline) {
  return find_needs(pipeline).buffer_bytes;
}

int64_t h5fast_pipeline_cost(const h5fast_pipeline *pipeline) {
  const int ns_per_byte = find_needs(pipeline).ns_per_byte;
  return h5fast_size_multiply((int64_t)pipeline->chunk_bytes, H5FAST_MAX(ns_per_byte, 1));
}

static bool grow(buffer *spare, size_t size) {
  if (spare->bytes && spare->size >= size) return true;
  free(spare->bytes);
  spare->bytes = malloc(H5FAST_MAX(size, 1));
  spare->size = spare->bytes ? size : 0;
  return spare->bytes != NULL;
}

static bool create_state(h5fast_decoder *decoder, size_t index) {
  if (index == CODEC_COUNT || !codecs[index]->create) return true;
  if (!decoder->states[index]) decoder->states[index] = codecs[index]->create();
  return decoder->states[index] != NULL;
}

h5fast_decoder *h5fast_decoder_create(void) {
  return calloc(1, sizeof(h5fast_decoder));
}

void h5fast_decoder_destroy(h5fast_decoder *decoder) {
  if (!decoder) return;
  for (size_t i = 0; i < CODEC_COUNT; i++) {
    if (decoder->states[i]) codecs[i]->destroy(decoder->states[i]);
  }
  free(decoder->buffers[0].bytes);
  free(decoder->buffers[1].bytes);
  free(decoder->scratch.bytes);
  free(decoder);
}

size_t h5fast_decoder_buffer_bytes(const h5fast_decoder *decoder) {
  return decoder->buffers[0].size + decoder->buffers[1].size + decoder->scratch.size;
}

int64_t h5fast_decoder_need(const h5fast_pipeline *pipeline) {
  const needs found = find_needs(pipeline);
  return h5fast_size_multiply(found.buffer_bytes,
                              found.buffer_count + found.needs_scratch + found.library_buffers);
}

h5fast_status h5fast_decoder_reserve(h5fast_decoder *decoder, const h5fast_pipeline *pipeline) {
  const needs found = find_needs(pipeline);
  if (found.allocates || !h5fast_pipeline_is_built_in(pipeline)) return H5FAST_E_UNSUPPORTED;
  for (int i = 0; i < pipeline->count; i++) {
    if (!create_state(decoder, codec_index(pipeline->filters[i].id))) return H5FAST_E_MEMORY;
  }
  const size_t size = (size_t)found.buffer_bytes;
  for (int i = 0; i < found.buffer_count; i++) {
    if (!grow(&decoder->buffers[i], size)) return H5FAST_E_MEMORY;
  }
  return !found.needs_scratch || grow(&decoder->scratch, size) ? H5FAST_OK : H5FAST_E_MEMORY;
}

static h5fast_status fail(h5fast_decoded *decoded, h5fast_status status, const char *problem) {
  decoded->bytes = NULL;
  decoded->problem = status == H5FAST_E_MEMORY ? "there is no memory to decode it" : problem;
  return status;
}

static h5fast_status check_size(h5fast_decoded *decoded, size_t size, size_t expected,
                                size_t padding) {
  if (size <= expected && expected - size <= padding) return H5FAST_OK;
  return fail(decoded, H5FAST_E_FORMAT,
              size < expected ? "it decodes to fewer bytes than a chunk holds"
                              : "it decodes to more bytes than a chunk holds");
}

/* A buffer that does not hold the bytes decoded so far. */
static buffer *find_spare(h5fast_decoder *decoder, const h5fast_decoded *decoded) {
  return &decoder->buffers[decoded->bytes == decoder->buffers[0].bytes];
}

/* Undoes one filter on the `*size` bytes of `decoded`, into `out` or else a spare buffer. */
static h5fast_status undo(h5fast_decoder *decoder, const h5fast_pipeline *pipeline,
                          const stage *next, uint8_t *out, h5fast_decoded *decoded, size_t *size) {
  if (next->filter->id == H5FAST_FILTER_FLETCHER32) {
    if (!h5fast_fletcher32_matches(decoded->bytes, *size)) {
      return fail(decoded, H5FAST_E_FORMAT, "its checksum does not match");
    }
    *size -= H5FAST_CHECKSUM_BYTES;
    return H5FAST_OK;
  }
  const size_t index = codec_index(next->filter->id);
  const h5fast_codec *codec = index < CODEC_COUNT ? codecs[index] : pipeline->plugins;
  if (!codec) return fail(decoded, H5FAST_E_UNSUPPORTED, "it needs a filter that is not built in");
  buffer *spare = find_spare(decoder, decoded);
  if (!create_state(decoder, index) || (!out && !grow(spare, (size_t)next->size)) ||
      (codec->needs_scratch && !grow(&decoder->scratch, (size_t)next->size))) {
    return fail(decoded, H5FAST_E_MEMORY, NULL);
  }
  h5fast_step step = {.in = decoded->bytes,
                      .in_bytes = *size,
                      .out = out ? out : spare->bytes,
                      .capacity = (size_t)next->size,
                      .filter = next->filter,
                      .state = decoder->states[index],
                      .scratch = decoder->scratch.bytes};
  h5fast_status status = codec->decode(&step);
  if (status != H5FAST_OK) return fail(decoded, status, step.problem);
  decoded->bytes = step.out;
  *size = step.out_bytes;
  return H5FAST_OK;
}

h5fast_status h5fast_decode(h5fast_decoder *decoder, const h5fast_pipeline *pipeline,
                            uint32_t skip_mask, const void *stored, size_t stored_bytes, void *out,
                            size_t plane_count, h5fast_decoded *decoded) {
  stage stages[H5FAST_MAX_FILTERS];
  const int count = list_stages(pipeline, skip_mask, stages);
  const bool in_planes = count > 0 && stages[0].filter->id == H5FAST_FILTER_SHUFFLE &&
                         plane_count > 0 && stages[0].filter->parameter == plane_count &&
                         pipeline->chunk_bytes % plane_count == 0;
  const int last = in_planes ? 1 : 0;
  const size_t whole = pipeline->chunk_bytes, padding = pipeline->padding_bytes;

  *decoded = (h5fast_decoded){.bytes = stored, .in_planes = in_planes};
  size_t size = stored_bytes;
  for (int i = count - 1; i >= last; i--) {
    H5FAST_TRY(undo(decoder, pipeline, &stages[i], i == last ? out : NULL, decoded, &size));
    if (stages[i].exact) H5FAST_TRY(check_size(decoded, size, (size_t)stages[i].size, padding));
  }
  H5FAST_TRY(check_size(decoded, size, whole, padding));
  if (size < whole && in_planes) {
    /* The planes of a short chunk are short too, which the caller would not know. */
    decoded->in_planes = false;
    H5FAST_TRY(undo(decoder, pipeline, &stages[0], NULL, decoded, &size));
  }
  if (size < whole && !out) {
    buffer *spare = find_spare(decoder, decoded);
    if (!grow(spare, whole)) return fail(decoded, H5FAST_E_MEMORY, NULL);
    out = spare->bytes;
  }
  if (out && decoded->bytes != out) decoded->bytes = memcpy(out, decoded->bytes, size);
  if (size < whole) memset((uint8_t *)out + size, 0, whole - size);
  return H5FAST_OK;
}
