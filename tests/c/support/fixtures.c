#include "support/fixtures.h"

#include <blosc.h>
#include <lz4.h>
#include <lzf.h>
#include <zstd.h>

#include "support/expect.h"

/* ---- Encoders for the filters that libhdf5 lacks. Returning 0 stores the chunk raw. ---- */

static void put_big_endian(char *at, uint64_t value, int bytes) {
  while (bytes-- > 0) at[bytes] = (char)value, value >>= 8;
}

static size_t compress(unsigned id, const void *plain, size_t size, char *out, size_t room) {
  if (id == LZF) return lzf_compress(plain, size, out, size - 1);
  if (id == ZSTD) return ZSTD_compress(out, room, plain, size, 1);
  if (id == BLOSC) return blosc_compress_ctx(5, 1, 4, size, plain, out, room, "lz4", 0, 1);
  size_t packed = LZ4_compress_default(plain, out + 16, size, room - 16);
  if (packed >= size) memcpy(out + 16, plain, packed = size);
  put_big_endian(out, size, 8);
  put_big_endian(out + 8, size, 4);
  put_big_endian(out + 12, packed, 4);
  return packed + 16;
}

/* Every client value is the filter's own number, but for the third: the chunk's size. */
static size_t encode(unsigned flags, size_t count, const unsigned values[], size_t size,
                     size_t *capacity, void **buffer) {
  EXPECT(!(flags & H5Z_FLAG_REVERSE) && count == 3);
  size_t room = 2 * size + 512;
  char *out = H5allocate_memory(room, false);
  size_t packed = compress(values[0], *buffer, size, out, room);
  H5free_memory(packed ? *buffer : out);
  if (packed) *buffer = out, *capacity = room;
  return packed;
}

static const int outside_filters[] = {LZF, BLOSC, LZ4, ZSTD};

hid_t fixture_begin(const char *path) {
  for (int i = 0; i < COUNT(outside_filters); i++) {
    H5Z_class2_t filter = {H5Z_CLASS_T_VERS, outside_filters[i], 1, 1, "test", NULL, NULL, encode};
    EXPECT(H5Zregister(&filter) >= 0);
  }
  remove(path);
  hid_t file = H5Fcreate(path, H5F_ACC_EXCL, H5P_DEFAULT, H5P_DEFAULT);
  EXPECT(file >= 0);
  return file;
}

void fixture_end(hid_t file) {
  EXPECT(H5Fclose(file) >= 0);
  for (int i = 0; i < COUNT(outside_filters); i++) EXPECT(H5Zunregister(outside_filters[i]) >= 0);
}

/* ---- Datasets of known values ---- */

static int64_t product(int rank, const int64_t *lengths) {
  return rank ? lengths[0] * product(rank - 1, lengths + 1) : 1;
}

int64_t fixture_count(const fixture *dataset) {
  return product(dataset->rank, dataset->shape);
}

static int64_t grid(const fixture *dataset, int axis) {
  return (dataset->shape[axis] + dataset->chunks[axis] - 1) / dataset->chunks[axis];
}

static bool is_missing(const fixture *dataset, int64_t position) {
  if (!dataset->sparse || !dataset->chunks[0]) return dataset->sparse;
  int64_t chunk = 0, weight = 1;
  for (int axis = dataset->rank - 1; axis >= 0; position /= dataset->shape[axis--]) {
    chunk += weight * (position % dataset->shape[axis] / dataset->chunks[axis]);
    weight *= grid(dataset, axis);
  }
  return chunk % 3 == 1;
}

double fixture_value(const fixture *dataset, int64_t position) {
  return is_missing(dataset, position) ? FILL : (position * 37 + position / 30011) % 30011 - 15000;
}

bool fixture_matches(const fixture *dataset, int64_t first, int64_t count, const float *values) {
  for (int64_t i = 0; i < count; i++)
    if (values[i] != fixture_value(dataset, first + i)) return false;
  return true;
}

static hid_t creation_list(const fixture *dataset) {
  hid_t list = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_fill_value(list, H5T_NATIVE_INT, &(int){FILL});
  if (dataset->compact) H5Pset_layout(list, H5D_COMPACT);
  if (dataset->chunks[0]) H5Pset_chunk(list, dataset->rank, (const hsize_t *)dataset->chunks);
  unsigned bytes = product(dataset->rank, dataset->chunks) * H5Tget_size(dataset->type);
  for (int i = 0; i < COUNT(dataset->filters); i++) {
    unsigned id = dataset->filters[i];
    if (id == GZIP) H5Pset_deflate(list, 1);
    if (id == SHUFFLE) H5Pset_shuffle(list);
    if (id == FLETCHER) H5Pset_fletcher32(list);
    if (id == SZIP) H5Pset_szip(list, H5_SZIP_NN_OPTION_MASK, 8);
    if (id == SCALED) H5Pset_scaleoffset(list, H5Z_SO_INT, 0);
    if (id >= LZF) H5Pset_filter(list, id, H5Z_FLAG_OPTIONAL, 3, (unsigned[]){id, id, bytes});
  }
  return list;
}

static void select_written_chunks(const fixture *dataset, hid_t space) {
  H5Sselect_none(space);
  for (int64_t chunk = 0; dataset->chunks[0]; chunk++) {
    hsize_t start[MOST_AXES], count[MOST_AXES];
    int64_t rest = chunk;
    for (int axis = dataset->rank - 1; axis >= 0; rest /= grid(dataset, axis--)) {
      start[axis] = rest % grid(dataset, axis) * dataset->chunks[axis];
      count[axis] = dataset->shape[axis] - start[axis];
      if (count[axis] > (hsize_t)dataset->chunks[axis]) count[axis] = dataset->chunks[axis];
    }
    if (rest) return;
    if (chunk % 3 != 1) H5Sselect_hyperslab(space, H5S_SELECT_OR, start, NULL, count, NULL);
  }
}

static hid_t with_parents(void) {
  static hid_t list;
  if (!list) H5Pset_create_intermediate_group(list = H5Pcreate(H5P_LINK_CREATE), 1);
  return list;
}

void fixture_write(hid_t file, const fixture *dataset) {
  hid_t space = H5Screate_simple(dataset->rank, (const hsize_t *)dataset->shape, NULL);
  hid_t list = creation_list(dataset);
  hid_t id =
      H5Dcreate2(file, dataset->name, dataset->type, space, with_parents(), list, H5P_DEFAULT);
  EXPECT(id >= 0);
  int64_t count = fixture_count(dataset);
  double *values = calloc(count + 1, sizeof *values);
  for (int64_t i = 0; i < count; i++) values[i] = fixture_value(dataset, i);
  if (dataset->sparse) select_written_chunks(dataset, space);
  if (H5Sget_select_npoints(space) > 0)
    EXPECT(H5Dwrite(id, H5T_NATIVE_DOUBLE, space, space, H5P_DEFAULT, values) >= 0);
  free(values);
  EXPECT(H5Dclose(id) >= 0);
  H5Pclose(list);
  H5Sclose(space);
}

void fixture_file(const char *path, const fixture *datasets, int count) {
  hid_t file = fixture_begin(path);
  for (int i = 0; i < count; i++) fixture_write(file, &datasets[i]);
  fixture_end(file);
}

/* ---- Everything else ---- */

static hid_t space_of(int length) {
  return length < 0 ? H5Screate(H5S_SCALAR) : H5Screate_simple(1, &(hsize_t){length}, NULL);
}

void fixture_values(hid_t file, const char *name, hid_t type, int length, const void *values) {
  hid_t space = values ? space_of(length) : H5Screate(H5S_NULL);
  hid_t id = H5Dcreate2(file, name, type, space, with_parents(), H5P_DEFAULT, H5P_DEFAULT);
  EXPECT(id >= 0 && (!values || H5Dwrite(id, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0));
  H5Dclose(id);
  H5Sclose(space);
}

void fixture_attribute(hid_t file, const char *object, const char *name, hid_t type, int length,
                       const void *values) {
  hid_t owner = H5Oopen(file, object, H5P_DEFAULT);
  hid_t space = values ? space_of(length) : H5Screate(H5S_NULL);
  hid_t id = H5Acreate2(owner, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
  EXPECT(id >= 0 && (!values || H5Awrite(id, type, values) >= 0));
  H5Aclose(id);
  H5Sclose(space);
  H5Oclose(owner);
}

void fixture_group(hid_t file, const char *name) {
  EXPECT(H5Gclose(H5Gcreate2(file, name, with_parents(), H5P_DEFAULT, H5P_DEFAULT)) >= 0);
}

hid_t fixture_string_type(size_t size, H5T_str_t padding) {
  hid_t type = H5Tcopy(H5T_C_S1);
  H5Tset_size(type, size);
  H5Tset_strpad(type, padding);
  H5Tset_cset(type, H5T_CSET_UTF8);
  return type;
}

void *fixture_image(const char *path, size_t *size) {
  FILE *file = fopen(path, "rb");
  EXPECT(file && !fseek(file, 0, SEEK_END));
  *size = (size_t)ftell(file);
  rewind(file);
  void *image = malloc(*size);
  EXPECT(fread(image, 1, *size, file) == *size);
  fclose(file);
  return image;
}

void fixture_damage(const char *path, const char *name, int chunk) {
  hid_t file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT), id = H5Dopen2(file, name, H5P_DEFAULT);
  hid_t space = H5Dget_space(id);
  haddr_t address;
  hsize_t size;
  EXPECT(H5Dget_chunk_info(id, space, chunk, NULL, NULL, &address, &size) >= 0);
  H5Sclose(space);
  H5Dclose(id);
  H5Fclose(file);
  FILE *bytes = fopen(path, "r+b");
  EXPECT(bytes && !fseek(bytes, (long)(address + size / 2), SEEK_SET) && fputs("ruin", bytes) >= 0);
  fclose(bytes);
}
