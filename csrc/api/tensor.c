#include "api/tensor.h"

#include <string.h>

enum { SHAPE_TEXT = 160 };

void h5fast_dense_strides(int rank, const int64_t *shape, int64_t item_size, int64_t *strides) {
  for (int axis = rank - 1; axis >= 0; axis--) {
    strides[axis] = item_size;
    item_size = h5fast_size_multiply(item_size, shape[axis]);
  }
}

static int64_t magnitude(int64_t stride) {
  return stride == INT64_MIN ? INT64_MAX : stride < 0 ? -stride : stride;
}

/* The bytes from the lowest element to the end of the highest, or -1 unless each axis steps over
 * everything that the finer ones cover. Any slice or transpose of a dense array does. */
static int64_t nested_span(const h5fast_target *target) {
  int order[H5FAST_MAX_NDIM], count = 0;
  for (int axis = 0; axis < target->rank; axis++) {
    if (target->shape[axis] == 1) continue;
    int at = count++;
    for (; at > 0 && magnitude(target->strides[order[at - 1]]) > magnitude(target->strides[axis]);
         at--)
      order[at] = order[at - 1];
    order[at] = axis;
  }
  int64_t span = (int64_t)h5fast_dtype_bytes(target->dtype);
  for (int i = 0; i < count; i++) {
    int64_t step = magnitude(target->strides[order[i]]);
    if (step < span) return -1;
    span = h5fast_size_add(span, h5fast_size_multiply(step, target->shape[order[i]] - 1));
  }
  return span;
}

static const char *fault_of(h5fast_target *target, const h5fast_tensor *tensor) {
  int64_t item_size = (int64_t)h5fast_dtype_size(tensor->dtype);
  if (!item_size) return "has no valid dtype; give one such as H5FAST_F32";
  if (tensor->ndim < 0 || tensor->ndim > H5FAST_MAX_NDIM) return "must have 0 to 32 axes";
  if (tensor->ndim > 0 && !tensor->shape) return "has a NULL shape";

  target->data = tensor->data;
  target->dtype = tensor->dtype;
  target->rank = tensor->ndim;
  for (int axis = 0; axis < target->rank; axis++) {
    if (tensor->shape[axis] < 0) return "has a negative length";
    target->shape[axis] = tensor->shape[axis];
  }
  if (h5fast_size_of_shape(target->rank, target->shape, 1) == 0) {
    memset(target->strides, 0, sizeof target->strides);
    return NULL;
  }
  if (!tensor->data) return "has NULL data";
  h5fast_dense_strides(target->rank, target->shape, item_size, target->strides);
  for (int axis = 0; tensor->strides && axis < target->rank; axis++)
    if (target->shape[axis] > 1) target->strides[axis] = tensor->strides[axis];

  int64_t span = nested_span(target);
  if (span < 0) return "may overlap itself; its strides count bytes, not elements";
  return span > PTRDIFF_MAX / 2 ? "is larger than any memory" : NULL;
}

h5fast_status h5fast_target_init(h5fast_target *target, const h5fast_tensor *tensor,
                                 const char *file, const char *object, h5fast_error *error) {
  const char *fault = fault_of(target, tensor);
  return fault ? h5fast_fail(error, H5FAST_E_ARGUMENT, file, object, "`out` %s", fault) : H5FAST_OK;
}

h5fast_status h5fast_target_fail_shape(const h5fast_target *target, int rank, const int64_t *shape,
                                       const char *remedy, const char *file, const char *object,
                                       h5fast_error *error) {
  char source[SHAPE_TEXT], wanted[SHAPE_TEXT];
  return h5fast_fail(
      error, H5FAST_E_SHAPE, file, object, "the source's shape is %s, but the target's is %s%s",
      h5fast_format_shape(source, sizeof source, rank, shape),
      h5fast_format_shape(wanted, sizeof wanted, target->rank, target->shape), remedy);
}

static bool has_shape(const h5fast_target *target, int rank, const int64_t *shape) {
  return rank == target->rank && (!rank || !memcmp(shape, target->shape, rank * sizeof *shape));
}

h5fast_status h5fast_target_match(const h5fast_target *target, int rank, const int64_t *shape,
                                  bool reshape, const char *file, const char *object,
                                  h5fast_error *error) {
  if (has_shape(target, rank, shape)) return H5FAST_OK;
  bool as_many =
      h5fast_size_of_shape(rank, shape, 1) == h5fast_size_of_shape(target->rank, target->shape, 1);
  if (as_many && reshape) return H5FAST_OK;
  return h5fast_target_fail_shape(target, rank, shape,
                                  as_many ? "; options.reshape would allow that" : "", file, object,
                                  error);
}

bool h5fast_target_reshape(const h5fast_target *target, int rank, const int64_t *shape,
                           int64_t *strides) {
  if (h5fast_size_of_shape(rank, shape, 1) == 0) {
    h5fast_dense_strides(rank, shape, 0, strides);
    return true;
  }
  /* From the last axis on, the new axes divide up a run of evenly spaced elements, which takes in
   * another of the target's axes whenever it is too short. */
  int64_t run = 1, step = (int64_t)h5fast_dtype_bytes(target->dtype);
  int next = target->rank - 1;
  for (int axis = rank - 1; axis >= 0; axis--) {
    for (; run % shape[axis]; next--) {
      if (target->shape[next] == 1) continue;
      if (run == 1) step = target->strides[next];
      if (target->strides[next] != step * run) return false;
      run *= target->shape[next];
    }
    strides[axis] = step;
    step *= shape[axis];
    run /= shape[axis];
  }
  return true;
}

bool h5fast_convert_box(const h5fast_converter *converter, int rank, const int64_t *shape,
                        const void *from, const int64_t *from_strides, void *to,
                        const int64_t *to_strides) {
  if (h5fast_size_of_shape(rank, shape, 1) == 0) return true;

  /* The last axes make one run for as long as both sides stay evenly spaced. */
  int64_t run = 1, from_step = converter->from_size, to_step = converter->to_size;
  for (; rank > 0; rank--) {
    int axis = rank - 1;
    if (shape[axis] == 1) continue;
    if (run == 1) from_step = from_strides[axis], to_step = to_strides[axis];
    if (from_strides[axis] != from_step * run || to_strides[axis] != to_step * run) break;
    run *= shape[axis];
  }
  if (rank == 0) return h5fast_convert(converter, from, from_step, to, to_step, (size_t)run);

  int64_t index[H5FAST_MAX_NDIM] = {0}, from_offset = 0, to_offset = 0;
  for (;;) {
    if (!h5fast_convert(converter, (const uint8_t *)from + from_offset, from_step,
                        (uint8_t *)to + to_offset, to_step, (size_t)run))
      return false;
    int axis = rank - 1;
    for (; axis >= 0 && index[axis] == shape[axis] - 1; axis--) {
      from_offset -= index[axis] * from_strides[axis];
      to_offset -= index[axis] * to_strides[axis];
      index[axis] = 0;
    }
    if (axis < 0) return true;
    index[axis]++;
    from_offset += from_strides[axis];
    to_offset += to_strides[axis];
  }
}

h5fast_status h5fast_fail_to_fit(const h5fast_converter *converter, const char *file,
                                 const char *object, h5fast_error *error) {
  return h5fast_fail(error, H5FAST_E_DTYPE, file, object,
                     "a value of type %s does not fit in %s; use a wider type, or "
                     "H5FAST_CASTING_UNSAFE to saturate",
                     h5fast_dtype_text(converter->conversion.from),
                     h5fast_dtype_text(converter->conversion.to));
}

bool h5fast_target_write(const h5fast_target *target, const h5fast_converter *converter,
                         const void *from) {
  int64_t dense[H5FAST_MAX_NDIM];
  h5fast_dense_strides(target->rank, target->shape, converter->from_size, dense);
  return h5fast_convert_box(converter, target->rank, target->shape, from, dense, target->data,
                            target->strides);
}

void h5fast_target_pad(const h5fast_target *target, const int64_t *shape, const void *element) {
  static const int64_t stay[H5FAST_MAX_NDIM];
  if (h5fast_size_of_shape(target->rank, target->shape, 1) == 0) return;
  h5fast_converter copy;
  h5fast_converter_init(&copy, &(h5fast_conversion){.from = target->dtype, .to = target->dtype});

  /* One box for each axis: beyond the corner on that axis, and within it on the earlier ones. */
  int64_t box[H5FAST_MAX_NDIM];
  memcpy(box, target->shape, target->rank * sizeof *box);
  for (int axis = 0; axis < target->rank; axis++) {
    box[axis] -= shape[axis];
    if (box[axis])
      h5fast_convert_box(&copy, target->rank, box, element, stay,
                         target->data + shape[axis] * target->strides[axis], target->strides);
    box[axis] = shape[axis];
  }
}
