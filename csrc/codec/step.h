/* One filter undone on one buffer: what each codec's file provides. */
#ifndef H5FAST_STEP_H
#define H5FAST_STEP_H

#include "codec/codec.h"

typedef struct {
  const uint8_t *in;
  size_t in_bytes;
  uint8_t *out;
  size_t capacity;
  uint32_t parameter;
  void *state; /* from the codec's `create` */

  /* Results. */
  size_t out_bytes;
  const char *problem;
  bool overflowed; /* it failed for want of capacity */
} h5fast_step;

typedef struct {
  uint32_t id;
  h5fast_status (*decode)(h5fast_step *step);
  /* The writer chooses the size of its blocks, whose prefixes can make data five times as long. */
  bool has_prefixes;
  /* The rest may be NULL. */
  void *(*create)(void);
  void (*destroy)(void *state);
  /* What the bytes claim to decode to, or 0 if they do not say. */
  uint64_t (*claimed_size)(const uint8_t *in, size_t in_bytes);
} h5fast_codec;

extern const h5fast_codec h5fast_deflate, h5fast_shuffle, h5fast_lzf, h5fast_lz4, h5fast_zstd,
    h5fast_blosc;

/* NULL for fletcher32, which has no output of its own, and for filters that are not built in. */
const h5fast_codec *h5fast_codec_find(uint32_t id);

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

#endif
