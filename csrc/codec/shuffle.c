/* Shuffle: every item's first byte, then every second byte, and so on. Bytes that do not make a
 * whole item follow unchanged. */
#include <string.h>

#include "codec/step.h"
#include "convert/item_map.h"
#include "convert/kernels.h"

void h5fast_unshuffle(size_t size, const uint8_t *in, uint8_t *out, size_t count) {
  if (size <= sizeof(uint64_t) && (size & (size - 1)) == 0) {
    const uint8_t *planes[sizeof(uint64_t)];
    for (size_t byte = 0; byte < size; byte++) planes[byte] = in + byte * count;
    h5fast_instructions_chosen()->unshuffle(size, planes, out, count);
    return;
  }
  h5fast_item_map map;
  h5fast_item_step copy;
  h5fast_convert_items(h5fast_item_map_copying(size, &map, &copy), in, count, 1, out,
                       (ptrdiff_t)size, count);
}

static h5fast_status decode(h5fast_step *step) {
  const size_t size = step->filter->parameter;
  if (size == 0) return h5fast_step_damaged(step, "its shuffle filter has no item size");
  if (step->in_bytes > step->capacity) return h5fast_step_overflowed(step);
  const size_t count = step->in_bytes / size, whole = count * size;
  h5fast_unshuffle(size, step->in, step->out, count);
  memcpy(step->out + whole, step->in + whole, step->in_bytes - whole);
  step->out_bytes = step->in_bytes;
  return H5FAST_OK;
}

const h5fast_codec h5fast_shuffle = {.id = H5FAST_FILTER_SHUFFLE, .decode = decode};
