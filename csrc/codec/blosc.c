/* The blosc filter: one Blosc 1 frame, whose header names its own codec and shuffle. */
#include <blosc.h>
#include <stdlib.h>

#include "base/bytes.h"
#include "codec/step.h"

enum { ITEM_SIZE_AT = 3, BLOCK_SIZE_AT = 8, STORED_SIZE_AT = 12 };
/* What c-blosc returns for a codec that it was built without. */
enum { NO_SUCH_CODEC = -5 };

static const char invalid[] = "its blosc frame is invalid";

/* c-blosc prints and crashes if it cannot allocate its scratch space, so we try that first. Only
 * another thread can still take the memory in between. */
static bool has_room_for_scratch(const uint8_t *in, size_t plain) {
  const size_t block = H5FAST_MIN(h5fast_little_endian(in + BLOCK_SIZE_AT, 4), plain);
  void *volatile scratch = malloc(3 * block + 4 * in[ITEM_SIZE_AT] + 64);
  const bool has_room = scratch != NULL;
  free(scratch);
  return has_room;
}

static h5fast_status decode(h5fast_step *step) {
  if (step->in_bytes < BLOSC_MIN_HEADER_LENGTH) return h5fast_step_damaged(step, invalid);
  /* c-blosc is not told the input's size: it believes the header. */
  const size_t stored = h5fast_little_endian(step->in + STORED_SIZE_AT, 4);
  size_t plain;
  if (stored > step->in_bytes || stored > INT32_MAX ||
      blosc_cbuffer_validate(step->in, stored, &plain) != 0) {
    return h5fast_step_damaged(step, invalid);
  }
  if (plain > step->capacity) return h5fast_step_overflowed(step);
  if (!has_room_for_scratch(step->in, plain)) return H5FAST_E_MEMORY;

  /* The context call shares no state between threads, and reads no environment variable. */
  const int result = blosc_decompress_ctx(step->in, step->out, plain, 1);
  if (result == NO_SUCH_CODEC && blosc_cbuffer_complib(step->in)) {
    step->problem = "it uses a codec that this build of c-blosc lacks";
    return H5FAST_E_UNSUPPORTED;
  }
  if (result < 0 || (size_t)result != plain) return h5fast_step_damaged(step, invalid);
  step->out_bytes = plain;
  return H5FAST_OK;
}

const h5fast_codec h5fast_blosc = {.id = H5FAST_FILTER_BLOSC, .decode = decode, .allocates = true};
