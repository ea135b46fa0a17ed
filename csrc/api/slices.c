#include "api/slices.h"

/* How many positions there are from `start`, which is inside the axis, to its edge. */
static int64_t positions_left(int64_t length, int64_t start, int64_t step) {
  return 1 + (step > 0 ? (length - 1 - start) / step : -(start / step));
}

static h5fast_status resolve(const h5fast_object *dataset, int number, const h5fast_slice *slice,
                             h5fast_axis *axis, h5fast_error *error) {
  const char *file = dataset->file->name;
  if (slice->count < 0)
    return h5fast_fail(error, H5FAST_E_ARGUMENT, file, dataset->name,
                       "slices[%d].count is negative; H5FAST_ALL takes the rest of an axis",
                       number);
  if (slice->indices) {
    if (slice->start || slice->step || slice->count == H5FAST_ALL)
      return h5fast_fail(error, H5FAST_E_ARGUMENT, file, dataset->name,
                         "slices[%d] has indices, so give their count and no start or step",
                         number);
    *axis = (h5fast_axis){.step = 1, .count = slice->count, .indices = slice->indices};
    return H5FAST_OK;
  }

  int64_t length = dataset->shape[number], start = slice->start;
  int64_t step = slice->step ? slice->step : 1;
  int64_t left = start >= 0 && start < length ? positions_left(length, start, step) : 0;
  int64_t count = slice->count == H5FAST_ALL ? left : slice->count;
  bool starts_at_end = start == length && (step > 0 || length == 0 || slice->count == 0);
  if (count > left || (left == 0 && !starts_at_end))
    return h5fast_fail(error, H5FAST_E_RANGE, file, dataset->name,
                       "start %lld, count %lld, step %lld is outside axis %d, of length %lld",
                       (long long)start, (long long)count, (long long)step, number,
                       (long long)length);
  *axis = (h5fast_axis){.start = count ? start : 0, .step = count > 1 ? step : 1, .count = count};
  return H5FAST_OK;
}

h5fast_status h5fast_slices_resolve(const h5fast_object *dataset, const h5fast_slice *slices,
                                    int slice_count, h5fast_axis *axes, h5fast_error *error) {
  const char *file = dataset->file->name;
  if (slice_count < 0 || (slice_count > 0 && !slices))
    return h5fast_fail(error, H5FAST_E_ARGUMENT, file, dataset->name,
                       "`slices` does not hold %d slices", slice_count);
  if (slice_count > dataset->rank)
    return h5fast_fail(error, H5FAST_E_RANGE, file, dataset->name,
                       "has %d axes, but there are %d slices", dataset->rank, slice_count);
  int indexed = 0;
  for (int axis = 0; axis < slice_count; axis++) {
    if (slices[axis].indices && indexed++)
      return h5fast_fail(error, H5FAST_E_ARGUMENT, file, dataset->name,
                         "only one slice may have indices");
    H5FAST_TRY(resolve(dataset, axis, &slices[axis], &axes[axis], error));
  }
  for (int axis = slice_count; axis < dataset->rank; axis++)
    axes[axis] = (h5fast_axis){.step = 1, .count = dataset->shape[axis]};
  return H5FAST_OK;
}
