/* Writes a dataset of any shape and storage, reads any selections of it as one plan, and compares
 * every byte of the destinations, gaps included, with what a naive loop gives. */
#include <hdf5.h>

#include "catalog/file.h"
#include "catalog/object.h"
#include "convert/axis_scaling.h"
#include "fuzz.h"
#include "read/read.h"

enum { MOST_RANK = 4, MOST_REQUESTS = 3, FILL = -7, UNTOUCHED = 0xa5 };
enum { MOST_CHUNKS = 400, MOST_INDICES = 40 };
/* Large cases are split among threads, and small ones are quick. */
enum { SMALL_ELEMENTS = 3000, LARGE_ELEMENTS = 300000 };

typedef struct {
  int rank;
  hsize_t shape[MOST_RANK];
  int64_t elements;
  int32_t *values; /* in C order; those outside the box that is written are FILL */
  h5fast_dtype dtype;
  bool swapped;
} dataset;

typedef struct {
  int axis_count;
  h5fast_axis axes[MOST_RANK];
  int64_t indices[MOST_INDICES];
  bool out_of_range;
  int scaled_axis; /* or -1 */
  h5fast_axis_scaling scaling;
  size_t bytes;
  uint8_t *block, *expected;
} selection;

static void choose_shape(choices *input, dataset *data) {
  int64_t room = choose(input, 256) == 255 ? LARGE_ELEMENTS : SMALL_ELEMENTS;
  data->rank = (int)choose(input, MOST_RANK + 1);
  data->elements = 1;
  for (int axis = 0; axis < data->rank; axis++) {
    const int64_t length = 1 + choose(input, choose(input, 4) ? H5FAST_MIN(room, 16) : room);
    data->shape[axis] = (hsize_t)length;
    data->elements *= length;
    room /= length;
  }
}

/* A creation property list. `most` receives the largest shape. */
static hid_t choose_storage(choices *input, const dataset *data, hsize_t *most) {
  const hid_t plist = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_fill_value(plist, H5T_NATIVE_INT, &(int){FILL});
  memcpy(most, data->shape, sizeof data->shape);
  const int64_t layout = choose(input, 8);
  if (layout == 1 && data->elements <= SMALL_ELEMENTS) H5Pset_layout(plist, H5D_COMPACT);
  if (layout < 2 || data->rank == 0) return plist;

  hsize_t chunk[MOST_RANK], room = MOST_CHUNKS;
  for (int axis = 0; axis < data->rank; axis++) {
    const hsize_t length = data->shape[axis], least = (length + room - 1) / room;
    const bool unlimited = choose(input, 4) == 1;
    chunk[axis] = least + (hsize_t)choose(input, (int64_t)(length - least) + (unlimited ? 3 : 1));
    room /= (length + chunk[axis] - 1) / chunk[axis];
    if (unlimited) most[axis] = H5S_UNLIMITED;
  }
  H5Pset_chunk(plist, data->rank, chunk);
  const int64_t filters = choose(input, 32);
  if (filters & 1) H5Pset_fletcher32(plist);
  if (filters & 2) H5Pset_shuffle(plist);
  if (filters & 4) H5Pset_deflate(plist, 1);
  if ((filters & 9) == 8) H5Pset_fletcher32(plist);
  if (filters & 16) H5Pset_chunk_opts(plist, H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS);
  return plist;
}

static void write_values(choices *input, dataset *data, hid_t id, hid_t space) {
  const int64_t extent = choose(input, 8); /* 1: nothing, 2 and 3: a box, else everything */
  hsize_t start[MOST_RANK], count[MOST_RANK];
  for (int axis = 0; axis < data->rank; axis++) {
    const int64_t length = (int64_t)data->shape[axis];
    start[axis] = extent / 2 == 1 ? (hsize_t)choose(input, length) : 0;
    count[axis] = data->shape[axis] - start[axis];
    if (extent / 2 == 1) count[axis] -= (hsize_t)choose(input, (int64_t)count[axis]);
  }
  data->values = malloc((size_t)data->elements * sizeof *data->values);
  for (int64_t i = 0; i < data->elements; i++) {
    bool inside = extent != 1;
    hsize_t rest = (hsize_t)i;
    for (int axis = data->rank - 1; axis >= 0; rest /= data->shape[axis--]) {
      inside &= rest % data->shape[axis] - start[axis] < count[axis];
    }
    data->values[i] = inside ? (int32_t)(i * 257 % 32749) : FILL;
  }
  if (extent == 1) return;
  if (data->rank) H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, count, NULL);
  REQUIRE(H5Dwrite(id, H5T_NATIVE_INT32, space, space, H5P_DEFAULT, data->values) >= 0);
}

static void *read_back(const char *path, size_t *size) {
  FILE *stream = fopen(path, "rb");
  REQUIRE(stream && fseek(stream, 0, SEEK_END) == 0);
  void *image = malloc(*size = (size_t)ftell(stream));
  rewind(stream);
  REQUIRE(fread(image, 1, *size, stream) == *size);
  fclose(stream);
  return image;
}

static void write_file(choices *input, dataset *data, const char *path) {
  const hid_t types[] = {H5T_STD_I16LE, H5T_STD_I16BE, H5T_STD_I32LE,
                         H5T_STD_I32BE, H5T_STD_I64LE, H5T_STD_I64BE};
  const h5fast_dtype dtypes[] = {H5FAST_I16, H5FAST_I32, H5FAST_I64};
  const int64_t type = choose(input, 6);
  data->dtype = dtypes[type / 2];
  data->swapped = H5Tget_order(types[type]) != H5Tget_order(H5T_NATIVE_INT);
  choose_shape(input, data);

  const hid_t access = H5Pcreate(H5P_FILE_ACCESS), creation = H5Pcreate(H5P_FILE_CREATE);
  if (choose(input, 2)) H5Pset_libver_bounds(access, H5F_LIBVER_LATEST, H5F_LIBVER_LATEST);
  if (choose(input, 4) == 1) H5Pset_userblock(creation, 512);
  const hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, creation, access);
  hsize_t most[MOST_RANK];
  const hid_t storage = choose_storage(input, data, most);
  const hid_t space = H5Screate_simple(data->rank, data->shape, most);
  const hid_t id = H5Dcreate2(file, "x", types[type], space, H5P_DEFAULT, storage, H5P_DEFAULT);
  REQUIRE(id >= 0);
  write_values(input, data, id, space);
  H5Dclose(id), H5Sclose(space), H5Pclose(storage), H5Pclose(creation), H5Pclose(access);
  REQUIRE(H5Fclose(file) >= 0);
}

static void choose_indices(choices *input, int64_t length, int64_t most, h5fast_axis *axis,
                           selection *wanted) {
  *axis = (h5fast_axis){.step = 1, .count = choose(input, most + 1), .indices = wanted->indices};
  for (int64_t i = 0; i < axis->count; i++) {
    const bool follows = i > 0 && choose(input, 2) == 0;
    wanted->indices[i] = follows ? (wanted->indices[i - 1] + 1) % length : choose(input, length);
  }
  if (axis->count && choose(input, 64) == 63) {
    wanted->indices[choose(input, axis->count)] = choose(input, 2) ? length : INT64_MIN;
    wanted->out_of_range = true;
  }
}

static void choose_slice(choices *input, int64_t length, h5fast_axis *axis, selection *wanted) {
  *axis = (h5fast_axis){.step = 1, .count = length};
  if (choose(input, 3) == 0) return;
  axis->start = choose(input, length);
  const int64_t kind = choose(input, 16);
  const int64_t stride = kind == 15 ? INT64_MAX : kind < 8 ? 1 : 1 + choose(input, length);
  const bool backwards = choose(input, 3) == 1;
  const int64_t most = 1 + (backwards ? axis->start : length - 1 - axis->start) / stride;
  axis->step = backwards ? -stride : stride;
  axis->count = most - choose(input, most + 1);
  if (choose(input, 64) == 63) axis->count = most + 1, wanted->out_of_range = true;
}

/* Lays the axes out in any order and direction, with gaps. Returns the first element's offset. */
static int64_t choose_strides(choices *input, size_t item, selection *wanted) {
  int order[MOST_RANK] = {0, 1, 2, 3};
  const bool packed = choose(input, 2) == 0;
  int64_t span = (int64_t)item, first = packed ? 0 : choose(input, 8);
  const int64_t lead = first;
  for (int left = wanted->axis_count; left > 0; left--) {
    const int pick = left - 1 - (packed ? 0 : (int)choose(input, left));
    h5fast_axis *axis = &wanted->axes[order[pick]];
    order[pick] = order[left - 1];
    const int64_t stride = span + (packed || choose(input, 2) == 0 ? 0 : choose(input, 9));
    const int64_t reach = stride * H5FAST_MAX(axis->count - 1, 0);
    axis->stride = !packed && choose(input, 3) == 1 ? -stride : stride;
    if (axis->stride < 0) first += reach;
    span += reach;
  }
  wanted->bytes = (size_t)(lead + span);
  return first;
}

static void put(h5fast_dtype dtype, bool swapped, int32_t value, uint8_t *to) {
  const union {
    int16_t i16;
    int32_t i32;
    int64_t i64;
    float f32;
    double f64;
    uint8_t bytes[8];
  } items[] = {[H5FAST_I16] = {.i16 = (int16_t)value},
               [H5FAST_I32] = {.i32 = value},
               [H5FAST_I64] = {.i64 = value},
               [H5FAST_F32] = {.f32 = (float)value},
               [H5FAST_F64] = {.f64 = value}};
  const size_t size = h5fast_dtype_bytes(dtype);
  for (size_t i = 0; i < size; i++) to[i] = items[dtype].bytes[swapped ? size - 1 - i : i];
}

static int32_t scale_at(int64_t position) {
  return (int32_t)(position % 61) + 1;
}

static void read_naively(const dataset *data, const h5fast_request *request, int scaled_axis,
                         int axis, int64_t element, int32_t scale, uint8_t *to) {
  const h5fast_conversion *conversion = &request->conversion;
  if (axis == (request->flat ? 1 : data->rank)) {
    put(conversion->to, conversion->to_swapped,
        data->values[element] * (conversion->has_scale ? scale : 1), to);
    return;
  }
  const h5fast_axis *along = &request->axes[axis];
  for (int64_t i = 0; i < along->count; i++) {
    const int64_t index = along->indices ? along->indices[i] : along->start + i * along->step;
    read_naively(data, request, scaled_axis, axis + 1, element * (int64_t)data->shape[axis] + index,
                 axis == scaled_axis ? scale_at(i) : scale, to + i * along->stride);
  }
}

static void scale_along_axis(selection *wanted, h5fast_request *request) {
  static double scales[LARGE_ELEMENTS + 1];
  int64_t shape[MOST_RANK], strides[MOST_RANK];
  for (int axis = 0; axis < wanted->axis_count; axis++) {
    shape[axis] = wanted->axes[axis].count;
    strides[axis] = wanted->axes[axis].stride;
  }
  for (int64_t i = 0; i < shape[wanted->scaled_axis]; i++) scales[i] = scale_at(i);
  h5fast_axis_scaling_init(&wanted->scaling, scales, NULL, request->destination, wanted->axis_count,
                           shape, strides, wanted->scaled_axis);
  request->conversion.axis_scaling = &wanted->scaling;
}

static void choose_request(choices *input, const dataset *data, selection *wanted,
                           h5fast_request *request) {
  const h5fast_dtype targets[] = {data->dtype, H5FAST_F32, H5FAST_F64, H5FAST_I16, H5FAST_I64};
  h5fast_conversion *conversion = &request->conversion;
  *conversion = (h5fast_conversion){.from = data->dtype, .from_swapped = data->swapped, .scale = 2};
  conversion->to = targets[choose(input, 5)];
  conversion->to_swapped = choose(input, 4) == 1;
  conversion->has_scale = conversion->to >= H5FAST_F32 && choose(input, 2);

  request->flat = data->rank > 0 && choose(input, 8) == 1;
  request->axes = wanted->axes;
  wanted->axis_count = request->flat ? 1 : data->rank;
  const int64_t indexed = request->flat ? 0 : choose(input, 2 * MOST_RANK) - 1;
  bool empty = false;
  for (int axis = 0; axis < wanted->axis_count; axis++) {
    const int64_t length = request->flat ? data->elements : (int64_t)data->shape[axis];
    if (axis == indexed) {
      /* Repeats must not make the result much larger than a large dataset. */
      const int64_t most = 2 * LARGE_ELEMENTS / (data->elements / length);
      choose_indices(input, length, H5FAST_MIN(most, MOST_INDICES), &wanted->axes[axis], wanted);
    } else {
      choose_slice(input, length, &wanted->axes[axis], wanted);
    }
    empty |= wanted->axes[axis].count == 0;
  }
  /* Whether an empty selection can be out of range is left open. */
  for (int axis = 0; empty && wanted->out_of_range && axis < wanted->axis_count; axis++) {
    wanted->axes[axis].count = 0;
  }
  wanted->out_of_range &= !empty;

  const int64_t first = choose_strides(input, h5fast_dtype_bytes(conversion->to), wanted);
  wanted->block = memset(malloc(wanted->bytes), UNTOUCHED, wanted->bytes);
  wanted->expected = memset(malloc(wanted->bytes), UNTOUCHED, wanted->bytes);
  request->destination = wanted->block + first;
  wanted->scaled_axis = conversion->has_scale ? (int)choose(input, wanted->axis_count + 1) - 1 : -1;
  if (wanted->scaled_axis >= 0) scale_along_axis(wanted, request);
}

static void read_and_compare(choices *input, const dataset *data, h5fast_object *object) {
  selection wanted[MOST_REQUESTS] = {0};
  h5fast_request requests[MOST_REQUESTS] = {0};
  const size_t count = 1 + (size_t)choose(input, MOST_REQUESTS);
  bool out_of_range = false;
  for (size_t i = 0; i < count; i++) {
    requests[i].dataset = object;
    choose_request(input, data, &wanted[i], &requests[i]);
    out_of_range |= wanted[i].out_of_range;
  }
  h5fast_error error = {0};
  const h5fast_status status = h5fast_read_requests(requests, count, &(h5fast_call){0}, &error);
  if (status != H5FAST_OK && !out_of_range) fprintf(stderr, "%s\n", error.message);
  REQUIRE(status == (out_of_range ? H5FAST_E_RANGE : H5FAST_OK));
  for (size_t i = 0; i < count; i++) {
    const ptrdiff_t first = (uint8_t *)requests[i].destination - wanted[i].block;
    if (!out_of_range)
      read_naively(data, &requests[i], wanted[i].scaled_axis, 0, 0, 2, wanted[i].expected + first);
    REQUIRE(memcmp(wanted[i].block, wanted[i].expected, wanted[i].bytes) == 0);
    free(wanted[i].block), free(wanted[i].expected);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  static const char path[] = "select.h5"; /* in the working directory */
  choices input = {bytes, size};
  dataset data = {0};
  remove(path);
  write_file(&input, &data, path);

  h5fast_open_options options = {.size = sizeof options};
  options.threads = 1 + (int)choose(&input, 3);
  options.accelerate = choose(&input, 4) == 1 ? H5FAST_OFF : 0;
  options.rdcc_nbytes = choose(&input, 2) ? H5FAST_OFF : 0;
  const int64_t source = choose(&input, 3); /* a descriptor, a mapping or memory */
  options.mmap = source == 1;
  size_t image_size = 0;
  void *image = source == 2 ? read_back(path, &image_size) : NULL;

  h5fast_file *file;
  h5fast_object *object;
  h5fast_error error;
  REQUIRE((image
               ? h5fast_file_open_memory(image, (int64_t)image_size, path, &options, &file, &error)
               : h5fast_file_open_path(path, &options, &file, &error)) == H5FAST_OK);
  REQUIRE(h5fast_object_find(file, NULL, "x", &object, &error) == H5FAST_OK);
  /* Later reads meet the chunks that earlier ones cached. */
  int turns = data.elements > SMALL_ELEMENTS ? 2 : 8;
  do {
    read_and_compare(&input, &data, object);
  } while (input.size && --turns);
  h5fast_object_release(object);
  h5fast_file_close(file);
  h5fast_file_release(file);
  free(image), free(data.values);
  return 0;
}
