/* A small read that is one run of bytes, such as a row, costs less to do than to plan. */
#ifndef H5FAST_DIRECT_H
#define H5FAST_DIRECT_H

#include "convert/item_map.h"
#include "engine/tuning.h"
#include "model/request.h"

static inline bool h5fast_copies_stored(const h5fast_conversion *conversion,
                                        const h5fast_type *type) {
  if (conversion->items)
    return conversion->items->copies && conversion->items->from_size == type->size;
  return conversion->from == type->dtype && conversion->from != H5FAST_OTHER && !type->widened &&
         conversion->to == conversion->from && conversion->to != H5FAST_BOOL &&
         conversion->from_swapped == conversion->to_swapped && !conversion->has_scale &&
         !conversion->has_bias;
}

/* Whether the request is sound and copies `size` bytes from `offset` in the source, unchanged. */
static inline bool h5fast_is_direct(const h5fast_request *request, int64_t *offset, size_t *size) {
  const h5fast_object *dataset = request->dataset;
  if (dataset->kind != H5FAST_DATASET || !h5fast_is_one_run(dataset) || dataset->slow_reason ||
      dataset->damage || h5fast_source_is_volatile(dataset->file->source) || request->flat ||
      request->form.type || !h5fast_copies_stored(&request->conversion, &dataset->type)) {
    return false;
  }
  int64_t pitch = (int64_t)dataset->type.size, bytes = pitch;
  *offset = dataset->offset;
  for (int i = dataset->rank - 1; i >= 0; pitch *= dataset->shape[i--]) {
    const h5fast_axis *axis = &request->axes[i];
    if (axis->indices || axis->count < 1 || axis->start < 0 ||
        axis->count > dataset->shape[i] - axis->start ||
        (axis->count > 1 && (axis->step != 1 || axis->stride != bytes || pitch != bytes))) {
      return false;
    }
    *offset += axis->start * pitch;
    bytes *= axis->count;
  }
  *size = (size_t)bytes;
  return bytes <= MOST_DIRECT_BYTES;
}

#endif
