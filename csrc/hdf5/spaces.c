#include "hdf5/spaces.h"

void h5fast_space_close(hid_t space) {
  if (space >= 0) H5Sclose(space);
}

void h5fast_slab_read(hid_t space, h5fast_slab *out) {
  out->axis = -1;
  out->rank = H5Sget_simple_extent_ndims(space);
  if (H5Sget_select_type(space) != H5S_SEL_HYPERSLABS || H5Sis_regular_hyperslab(space) <= 0 ||
      H5Sget_regular_hyperslab(space, out->start, out->stride, out->count, out->block) < 0) {
    return;
  }
  for (int axis = 0; axis < out->rank; axis++) {
    if (out->count[axis] == H5S_UNLIMITED || out->block[axis] == H5S_UNLIMITED) out->axis = axis;
  }
  if (out->axis >= 0 && out->block[out->axis] == H5S_UNLIMITED) { /* blocks of one, with no gaps */
    out->block[out->axis] = out->stride[out->axis] = 1;
  }
  if (out->axis >= 0 && (!out->block[out->axis] || !out->stride[out->axis])) out->axis = -1;
}

hsize_t h5fast_slab_positions_before(const h5fast_slab *shape, hsize_t end) {
  int axis = shape->axis;
  if (end <= shape->start[axis]) return 0;
  hsize_t span = end - shape->start[axis];
  return span / shape->stride[axis] * shape->block[axis] +
         H5FAST_MIN(span % shape->stride[axis], shape->block[axis]);
}

hid_t h5fast_slab_cut(hid_t space, h5fast_slab shape, hsize_t first_block, hsize_t positions) {
  int axis = shape.axis;
  hsize_t whole = positions / shape.block[axis], rest = positions % shape.block[axis];
  hid_t cut = H5Scopy(space);
  shape.start[axis] += first_block * shape.stride[axis];
  shape.count[axis] = whole;
  herr_t result =
      H5Sselect_hyperslab(cut, H5S_SELECT_SET, shape.start, shape.stride, shape.count, shape.block);
  if (result >= 0 && rest) {
    shape.start[axis] += whole * shape.stride[axis];
    shape.count[axis] = 1;
    shape.block[axis] = rest;
    result = H5Sselect_hyperslab(cut, H5S_SELECT_OR, shape.start, shape.stride, shape.count,
                                 shape.block);
  }
  if (result >= 0) return cut;
  h5fast_space_close(cut);
  return H5I_INVALID_HID;
}

bool h5fast_space_project(hid_t part, hid_t source_part, const h5fast_bounds *wanted,
                          h5fast_bounds *taken) {
  int rank = H5Sget_simple_extent_ndims(part);
  hsize_t count[H5S_MAX_RANK];
  for (int axis = 0; axis < rank; axis++)
    count[axis] = wanted->last[axis] - wanted->first[axis] + 1;
  hid_t window = H5Scopy(part), image = H5I_INVALID_HID;
  if (H5Sselect_hyperslab(window, H5S_SELECT_SET, wanted->first, NULL, count, NULL) >= 0) {
    image = H5Sselect_project_intersection(part, source_part, window);
  }
  bool done = image >= 0 && H5Sget_select_bounds(image, taken->first, taken->last) >= 0;
  h5fast_space_close(image);
  h5fast_space_close(window);
  return done;
}
