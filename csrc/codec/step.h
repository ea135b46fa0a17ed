/* One filter undone on one buffer: what each codec's file provides. */
#ifndef H5FAST_STEP_H
#define H5FAST_STEP_H

#include <string.h>

#include "codec/codec.h"

typedef struct {
  const uint8_t *in;
  size_t in_bytes;
  uint8_t *out;
  size_t capacity;
  const h5fast_filter *filter;
  void *state;      /* from the codec's `create` */
  uint8_t *scratch; /* `capacity` bytes, if the codec `needs_scratch` */

  /* Results. */
  size_t out_bytes;
  const char *problem; /* of any failure but H5FAST_E_MEMORY */
  bool overflowed;     /* it failed for want of capacity */
} h5fast_step;

typedef struct h5fast_codec {
  uint32_t id;
  h5fast_status (*decode)(h5fast_step *step);
  /* The writer chooses the size of its blocks, whose prefixes can make data five times as long. */
  bool has_prefixes;
  bool needs_scratch;
  bool allocates;  /* its library does, for each chunk */
  int ns_per_byte; /* decoded; 0 for one or less */
  /* The rest may be NULL. */
  void *(*create)(void);
  void (*destroy)(void *state);
} h5fast_codec;

extern const h5fast_codec h5fast_deflate, h5fast_shuffle, h5fast_lzf, h5fast_lz4, h5fast_zstd,
    h5fast_blosc, h5fast_bitshuffle, h5fast_bzip2, h5fast_szip, h5fast_nbit, h5fast_scale_offset;

/* NULL for fletcher32, which has no output of its own, and for filters that are not built in. */
const h5fast_codec *h5fast_codec_find(uint32_t id);

/* The parts of codecs that other codecs use. */
void h5fast_unshuffle(size_t size, const uint8_t *in, uint8_t *out, size_t count);
bool h5fast_lz4_block(const uint8_t *in, size_t stored, uint8_t *out, size_t plain);
void *h5fast_zstd_create(void);
void h5fast_zstd_destroy(void *state);

#define H5FAST_CHECKSUM_BYTES 4

uint32_t h5fast_fletcher32(const uint8_t *bytes, size_t size);
/* Whether `size` bytes end in the checksum of the rest. */
bool h5fast_fletcher32_matches(const uint8_t *bytes, size_t size);

static inline h5fast_status h5fast_step_damaged(h5fast_step *step, const char *problem) {
  step->problem = problem;
  return H5FAST_E_FORMAT;
}

static inline h5fast_status h5fast_step_overflowed(h5fast_step *step) {
  step->overflowed = true;
  return h5fast_step_damaged(step, "it decodes to more bytes than a chunk holds");
}

/* One of the filter's values, or 0 if it has fewer. */
static inline uint32_t h5fast_step_value(const h5fast_step *step, int index) {
  return index < step->filter->value_count ? step->filter->values[index] : 0;
}

/* For a filter whose values say that it changed nothing. */
static inline h5fast_status h5fast_step_copy(h5fast_step *step) {
  if (step->in_bytes > step->capacity) return h5fast_step_overflowed(step);
  memcpy(step->out, step->in, step->out_bytes = step->in_bytes);
  return H5FAST_OK;
}

#endif
