/* Undoes a chunk's filters. Nothing here touches libhdf5 or a file. */
#ifndef H5FAST_CODEC_H
#define H5FAST_CODEC_H

#include "base/base.h"

#define H5FAST_MAX_FILTERS 32

enum {
  H5FAST_FILTER_DEFLATE = 1,
  H5FAST_FILTER_SHUFFLE = 2,
  H5FAST_FILTER_FLETCHER32 = 3,
  H5FAST_FILTER_SZIP = 4,
  H5FAST_FILTER_NBIT = 5,
  H5FAST_FILTER_SCALE_OFFSET = 6,
  H5FAST_FILTER_BZIP2 = 307,
  H5FAST_FILTER_LZF = 32000,
  H5FAST_FILTER_BLOSC = 32001,
  H5FAST_FILTER_LZ4 = 32004,
  H5FAST_FILTER_BITSHUFFLE = 32008,
  H5FAST_FILTER_ZSTD = 32015
};

typedef struct {
  uint32_t id;
  uint32_t parameter; /* the first of `values`, or 0: shuffle's item size */
  int value_count;
  const uint32_t *values;
  const char *name; /* as the file gives it */
} h5fast_filter;

/* Filters in the order in which the writer applied them. */
typedef struct {
  int count;
  const h5fast_filter *filters;
  size_t chunk_bytes; /* what a chunk must decode to */
  /* Of one chunk: how many of its last bytes lie outside the dataset, so that its writer may have
   * left them out. Those that it did leave out decode as zeros. */
  size_t padding_bytes;
  const struct h5fast_codec *plugins; /* undoes the filters that are not built in, or NULL */
} h5fast_pipeline;

typedef struct {
  const uint8_t *bytes; /* in `out`, in `stored`, or in the decoder until its next use */
  bool in_planes;       /* the last unshuffle was left to h5fast_convert_planes */
  const char *problem;  /* on failure, a static phrase such as "its checksum does not match" */
} h5fast_decoded;

/* One thread's decompressors and buffers. */
typedef struct h5fast_decoder h5fast_decoder;

/* The first filter that is not built in, or NULL. */
const h5fast_filter *h5fast_pipeline_find_plugin(const h5fast_pipeline *pipeline);

static inline bool h5fast_pipeline_is_built_in(const h5fast_pipeline *pipeline) {
  return !h5fast_pipeline_find_plugin(pipeline);
}

/* "gzip", "zstd", "bitshuffle" and so on, plugins' filters too; NULL if we know no name. */
const char *h5fast_filter_name(uint32_t id);
/* True if hdf5plugin, which the `plugins` extra installs, has a plugin for this filter. */
bool h5fast_filter_is_in_hdf5plugin(uint32_t id);
/* True if the filter has the name of a built-in filter and the number of one of hdf5plugin's. One
 * flipped bit does that, and those plugins crash on another filter's data. */
bool h5fast_filter_is_misnumbered(const h5fast_filter *filter);
/* One line of "name version" pairs. */
const char *h5fast_codec_versions(void);

/* The most bytes that undoing any one of the filters can give. */
int64_t h5fast_pipeline_most_bytes(const h5fast_pipeline *pipeline);
/* Roughly how long one chunk takes to decode, in nanoseconds. */
int64_t h5fast_pipeline_cost(const h5fast_pipeline *pipeline);

h5fast_decoder *h5fast_decoder_create(void);
void h5fast_decoder_destroy(h5fast_decoder *decoder);
/* Bytes of buffer that it holds now. */
size_t h5fast_decoder_buffer_bytes(const h5fast_decoder *decoder);
/* Most bytes of buffer that decoding one chunk can take. */
int64_t h5fast_decoder_need(const h5fast_pipeline *pipeline);
/* Afterwards h5fast_decode allocates nothing for this pipeline. H5FAST_E_UNSUPPORTED if that
 * cannot be promised (blosc, bzip2 and szip), or H5FAST_E_MEMORY. */
h5fast_status h5fast_decoder_reserve(h5fast_decoder *decoder, const h5fast_pipeline *pipeline);

/* Decodes one chunk, skipping filter i if bit i of `skip_mask` is set.
 * `out` is NULL, or chunk_bytes bytes that receive the result, with no extra copy where possible.
 * If the last step would unshuffle items of `plane_count` bytes, it is left undone; 0 never is.
 * Returns H5FAST_E_FORMAT, H5FAST_E_UNSUPPORTED or H5FAST_E_MEMORY with `problem` set. */
h5fast_status h5fast_decode(h5fast_decoder *decoder, const h5fast_pipeline *pipeline,
                            uint32_t skip_mask, const void *stored, size_t stored_bytes, void *out,
                            size_t plane_count, h5fast_decoded *decoded);

#endif
