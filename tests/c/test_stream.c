/* Streams: their values, and their promise to allocate nothing, lock nothing and decode once. */
#include <fcntl.h>
#include <sys/stat.h>

#include "codec/codec.h"
#include "support/expect.h"
#include "support/fixtures.h"
#include "support/intercept.h"

static _Atomic int decodes;

/* The linker sends the library's calls of h5fast_decode here. */
typeof(h5fast_decode) __real_h5fast_decode;
h5fast_status __wrap_h5fast_decode(h5fast_decoder *decoder, const h5fast_pipeline *pipeline,
                                   uint32_t skip_mask, const void *stored, size_t stored_bytes,
                                   void *out, size_t plane_count, h5fast_decoded *decoded) {
  decodes++;
  return __real_h5fast_decode(decoder, pipeline, skip_mask, stored, stored_bytes, out, plane_count,
                              decoded);
}

static long allocations(void) {
  return intercept_count(ALLOCATION) + intercept_count(HDF5_ALLOCATION) +
         intercept_count(BLOSC_ALLOCATION) + intercept_count(OTHER_ALLOCATION) +
         intercept_count(RELEASE);
}

static void check_rows(h5fast_stream *stream, const fixture *data, int64_t first, int64_t rows) {
  static float out[70000];
  int64_t width = fixture_count(data) / data->shape[0], left = data->shape[0] - first, got;
  memset(out, UNTOUCHED, (rows * width + 1) * sizeof *out);
  int64_t shape[H5FAST_MAX_NDIM] = {rows};
  for (int axis = 1; axis < data->rank; axis++) shape[axis] = data->shape[axis];
  h5fast_tensor tensor = {out, H5FAST_F32, data->rank, shape, NULL};
  OK(h5fast_stream_read(stream, first, &tensor, &got, &error));
  EXPECT(got == (rows < left ? rows : left));
  EXPECT(fixture_matches(data, first * width, got * width, out));
  EXPECT(is_untouched(out + got * width, ((rows - got) * width + 1) * sizeof *out));
}

/* Reads all of it into a tensor whose first axis is innermost, as planar audio's is. */
static void check_planes(h5fast_stream *stream, const fixture *data) {
  static float out[70000];
  int64_t rows = data->shape[0], width = fixture_count(data) / rows, strides[H5FAST_MAX_NDIM];
  strides[0] = sizeof *out;
  for (int64_t axis = data->rank - 1, pitch = rows * strides[0]; axis > 0; axis--) {
    strides[axis] = pitch;
    pitch *= data->shape[axis];
  }
  h5fast_tensor tensor = {out, H5FAST_F32, data->rank, data->shape, strides};
  OK(h5fast_stream_read(stream, 0, &tensor, NULL, &error));
  for (int64_t i = 0; i < rows * width; i++)
    EXPECT(fixture_matches(data, i, 1, &out[i % width * rows + i / width]));
  FAILS(H5FAST_E_RANGE, data->name, h5fast_stream_read(stream, 1, &tensor, NULL, &error));
}

static int written_chunks(const fixture *data) {
  int count = 1;
  for (int axis = 0; axis < data->rank; axis++)
    count *= (data->shape[axis] - 1) / data->chunks[axis] + 1;
  return data->sparse ? count - (count + 1) / 3 : count;
}

/* Takes over `file`. The very first read counts, so nothing may be set up lazily. */
static void check_stream(h5fast_file *file, const fixture *data) {
  h5fast_stream *stream;
  intercept_start(READ, 0);
  OK(h5fast_stream_open(file, data->name, H5FAST_F32, NULL, &stream, &error));
  EXPECT(allocations() > 0);
  h5fast_close(file);

  intercept_start(READ, 0);
  decodes = 0;
  int64_t total = data->shape[0], hop = 1 + total / 100;
  for (int64_t row = 0; row <= total; row += hop) check_rows(stream, data, row, 2 * hop);
  EXPECT(decodes == (data->filters[0] ? written_chunks(data) : 0));

  uint64_t seed = 3;
  for (int i = 0; i < 20; i++)
    check_rows(stream, data, draw(&seed, total + 1), draw(&seed, total / 4));
  check_rows(stream, data, 0, total + 1);
  check_planes(stream, data);
  intercept_stop();
  /* libhdf5 is only ever entered under our lock. */
  EXPECT(allocations() == 0 && intercept_count(LOCK) == 0 && intercept_count(THREAD) == 0);
  h5fast_stream_close(stream);
}

static void every_codec_and_layout(void) {
  const fixture all[] = {
      {"zstd", H5T_IEEE_F32LE, 1, {60000}, {50000}, .filters = {ZSTD}},
      {"gzip", H5T_STD_I16LE, 2, {5000, 2}, {512, 2}, .filters = {SHUFFLE, GZIP, FLETCHER}},
      {"checksum_first", H5T_STD_I32BE, 1, {5000}, {999}, .filters = {FLETCHER, SHUFFLE, GZIP}},
      {"lz4", H5T_IEEE_F64BE, 2, {300, 10}, {64, 3}, .filters = {SHUFFLE, LZ4}},
      {"lzf", H5T_STD_I64LE, 3, {50, 7, 9}, {8, 3, 4}, .filters = {LZF}},
      {"scaled", H5T_STD_I32BE, 2, {300, 10}, {64, 3}, .filters = {SCALED, GZIP}},
      {"lzf_stored_raw", H5T_STD_I16LE, 1, {500}, {16}, .filters = {LZF}},
      {"two_codecs", H5T_IEEE_F32LE, 1, {5000}, {700}, .filters = {GZIP, ZSTD}},
      {"sparse", H5T_STD_I16BE, 4, {20, 3, 4, 5}, {6, 2, 4, 2}, {GZIP}, .sparse = true},
      {"unfiltered", H5T_IEEE_F32LE, 2, {100, 9}, {16, 4}, .sparse = true},
      {"many_chunks", H5T_STD_I32LE, 2, {700, 6}, {2, 2}, .sparse = true},
      {"contiguous", H5T_IEEE_F32LE, 2, .shape = {1000, 3}},
      {"converted", H5T_IEEE_F64BE, 2, .shape = {3000, 7}},
      {"long_rows", H5T_IEEE_F64LE, 3, .shape = {4, 3, 4001}},
      {"compact", H5T_STD_I16BE, 2, {100, 3}, .compact = true},
      {"unwritten", H5T_STD_I32BE, 2, {100, 3}, .sparse = true},
  };
  fixture_file("streams.h5", all, COUNT(all));
  size_t size;
  void *image = fixture_image("streams.h5", &size);
  for (int i = 0; i < COUNT(all); i++) {
    h5fast_file *file;
    OK(h5fast_open_memory(image, size, NULL, &file, &error));
    check_stream(file, &all[i]);
    EXPECT(intercept_count(READ) == 0);
    OK(h5fast_open("streams.h5", OPENING(.mmap = 1), &file, &error));
    check_stream(file, &all[i]);
    EXPECT(intercept_count(READ) == 0);
    OK(h5fast_open("streams.h5", NULL, &file, &error));
    check_stream(file, &all[i]);
  }
  free(image);
}

static void a_file_that_our_parser_declines(void) {
  const fixture all[] = {
      {"gzip", H5T_STD_I16BE, 2, {5000, 2}, {512, 2}, .filters = {SHUFFLE, GZIP}},
      {"unfiltered", H5T_IEEE_F32LE, 2, {100, 9}, {16, 4}, .sparse = true},
      {"compact", H5T_STD_I16LE, 2, {100, 3}, .compact = true},
  };
  hid_t access = H5Pcreate(H5P_FILE_ACCESS);
  H5AC_cache_image_config_t image = {H5AC__CURR_CACHE_IMAGE_CONFIG_VERSION, true, false, -1};
  EXPECT(H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110) >= 0);
  EXPECT(H5Pset_mdc_image_config(access, &image) >= 0);
  hid_t written = H5Fcreate("image.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
  for (int i = 0; i < COUNT(all); i++) fixture_write(written, &all[i]);
  EXPECT(H5Fclose(written) >= 0 && H5Pclose(access) >= 0);

  h5fast_file *file;
  FAILS(H5FAST_E_UNSUPPORTED, "cache image",
        h5fast_open("image.h5", OPENING(.trusted = -1), &file, &error));
  for (int i = 0; i < COUNT(all); i++) {
    h5fast_stream *stream;
    OK(h5fast_open("image.h5", NULL, &file, &error));
    intercept_start(READ, 0);
    OK(h5fast_stream_open(file, all[i].name, H5FAST_F32, NULL, &stream, &error));
    EXPECT(intercept_count(LOCK) > 0); /* which also shows that locks are counted */
    h5fast_close(file);
    intercept_start(READ, 0);
    for (int64_t row = 0; row <= all[i].shape[0]; row += 37) check_rows(stream, &all[i], row, 50);
    intercept_stop();
    EXPECT(allocations() == 0 && intercept_count(LOCK) == 0);
    h5fast_stream_close(stream);
  }
}

static h5fast_stream *open_stream(const char *path, const char *name, h5fast_dtype dtype,
                                  const h5fast_open_options *opening,
                                  const h5fast_read_options *reading, h5fast_status *status) {
  h5fast_file *file;
  h5fast_stream *stream = (h5fast_stream *)&file;
  OK(h5fast_open(path, opening, &file, &error));
  *status = h5fast_stream_open(file, name, dtype, reading, &stream, &error);
  h5fast_close(file);
  EXPECT(!stream == (*status != H5FAST_OK));
  return stream;
}

static void what_cannot_stream(void) {
  const fixture all[] = {
      {"blosc", H5T_IEEE_F32LE, 1, {500}, {200}, .filters = {BLOSC}},
      {"szip", H5T_STD_I16LE, 1, {500}, {200}, .filters = {SZIP}},
      {"scalar", H5T_IEEE_F32LE, .rank = 0},
      {"huge_chunks", H5T_IEEE_F32LE, 1, {100000}, {100000}, .filters = {GZIP}},
  };
  fixture_file("refused.h5", all, COUNT(all));
  const struct {
    const char *name;
    h5fast_dtype dtype;
    h5fast_status status;
    const char *words;
  } cases[] = {
      {"blosc", H5FAST_F32, H5FAST_E_UNSUPPORTED, "since blosc"},
      {"szip", H5FAST_F32, H5FAST_E_UNSUPPORTED, "szip allocate"},
      {"scalar", H5FAST_F32, H5FAST_E_SHAPE, "no rows"},
      {"huge_chunks", H5FAST_F32, H5FAST_E_LIMIT, "max_bytes is 390000"},
      {"huge_chunks", H5FAST_I16, H5FAST_E_DTYPE, "float32 to int16"},
      {"huge_chunks", H5FAST_OTHER, H5FAST_E_ARGUMENT, "dtype"},
      {"absent", H5FAST_F32, H5FAST_E_NOT_FOUND, "absent"},
  };
  h5fast_status status;
  for (int i = 0; i < COUNT(cases); i++)
    FAILS(cases[i].status, cases[i].words,
          (open_stream("refused.h5", cases[i].name, cases[i].dtype, OPENING(.max_bytes = 390000),
                       NULL, &status),
           status));
}

static void edges_and_faults(void) {
  const fixture all[] = {
      {"clip", H5T_STD_I16LE, 1, {3000}, {1000}, .filters = {SHUFFLE, GZIP}},
      {"plain", H5T_STD_I16LE, 1, .shape = {3000}},
      {"no_rows", H5T_IEEE_F32LE, 2, .shape = {0, 2}},
      {"no_columns", H5T_IEEE_F32LE, 2, .shape = {5, 0}},
      {"tight", H5T_IEEE_F32LE, 1, .shape = {60000}, .chunks = {20000}},
  };
  fixture_file("edges.h5", all, COUNT(all));
  fixture_damage("edges.h5", "clip", 2);
  h5fast_status status;
  float out[4], streamed[18];
  int64_t got;

  h5fast_stream *clip = open_stream("edges.h5", "clip", H5FAST_F32, NULL, NULL, &status);
  FAILS(H5FAST_E_RANGE, "has 3000",
        h5fast_stream_read(clip, 3001, &TENSOR(out, H5FAST_F32, 0), &got, &error));
  FAILS(H5FAST_E_RANGE, "-1",
        h5fast_stream_read(clip, -1, &TENSOR(out, H5FAST_F32, 1), &got, &error));
  FAILS(H5FAST_E_ARGUMENT, "negative",
        h5fast_stream_read(clip, 0, &TENSOR(out, H5FAST_F32, -1), &got, &error));
  FAILS(H5FAST_E_ARGUMENT, "out",
        h5fast_stream_read(clip, 0, &TENSOR(NULL, H5FAST_F32, 1), &got, &error));
  check_rows(clip, &all[0], 0, 10);
  FAILS(H5FAST_E_FORMAT, "edges.h5: /clip: the chunk at (2000,)",
        h5fast_stream_read(clip, 1998, &TENSOR((float[1002]){0}, H5FAST_F32, 1002), &got, &error));
  EXPECT(got == 0);
  check_rows(clip, &all[0], 0, 10); /* whose buffer the damaged chunk wrote on */

  h5fast_stream *other = open_stream("edges.h5", "clip", H5FAST_I8, NULL, NULL, &status);
  FAILS(H5FAST_E_DTYPE, "fit",
        h5fast_stream_read(other, 0, &TENSOR(out, H5FAST_I8, 4), NULL, &error));
  FAILS(H5FAST_E_DTYPE, "opened for int8",
        h5fast_stream_read(other, 0, &TENSOR(out, H5FAST_F32, 4), NULL, &error));
  FAILS(H5FAST_E_SHAPE, "(3000,)",
        h5fast_stream_read(other, 0, &TENSOR(out, H5FAST_I8, 2, 2), NULL, &error));
  h5fast_stream_close(other);
  for (int i = 2; i < 4; i++) {
    other = open_stream("edges.h5", all[i].name, H5FAST_F32, NULL, NULL, &status);
    OK(h5fast_stream_read(other, 0, &TENSOR(streamed, H5FAST_F32, 9, all[i].shape[1]), &got,
                          &error));
    EXPECT(got == all[i].shape[0]);
    h5fast_stream_close(other);
  }
  /* There is room for one chunk, not two. */
  other = open_stream("edges.h5", "tight", H5FAST_F32, OPENING(.max_bytes = 90000), NULL, &status);
  check_rows(other, &all[4], 19000, 30000);
  h5fast_stream_close(other);

  double gain = 0.5;
  other = open_stream("edges.h5", "plain", H5FAST_F32, NULL, READING(.scale = &gain), &status);
  gain = 9;
  OK(h5fast_stream_read(other, 7, &TENSOR(out, H5FAST_F32, 1), NULL, &error));
  EXPECT(out[0] == fixture_value(&all[1], 7) / 2);

  EXPECT(utimensat(AT_FDCWD, "edges.h5", (struct timespec[]){{1, 0}, {1, 0}}, 0) == 0);
  FAILS(H5FAST_E_CHANGED, "rewritten",
        h5fast_stream_read(other, 7, &TENSOR(out, H5FAST_F32, 1), NULL, &error));
  FAILS(H5FAST_E_CHANGED, "rewritten",
        h5fast_stream_read(clip, 2000, &TENSOR(out, H5FAST_F32, 1), NULL, &error));
  h5fast_stream_close(other);
  h5fast_stream_close(clip);
}

/* Slabs share the process's cache, where streams have their own buffers. */
static void the_cache_budget(void) {
  h5fast_file *file;
  OK(h5fast_open("streams.h5", NULL, &file, &error));
  float out[2];
  for (int cached = 1; cached >= 0; cached--) {
    h5fast_set_cache_bytes(cached ? SIZE_MAX : 0);
    decodes = 0;
    for (int row = 0; row < 5; row++)
      OK(h5fast_load_slab(file, "gzip", &(h5fast_slice){.start = row, .count = 1}, 1,
                          &TENSOR(out, H5FAST_F32, 1, 2), NULL, &error));
    EXPECT(cached ? decodes < 3 : decodes == 5);
  }
  h5fast_close(file);
}

/* Two sources interleave in blocks of 3 rows, a third mapping overlaps them, and the rest is fill.
 */
static void a_virtual_dataset(void) {
  enum { LENGTH = 30000, TOTAL = 2 * LENGTH + 10 };
  static int32_t values[2 * LENGTH];
  static float whole[2 * TOTAL], streamed[2 * TOTAL];
  for (int i = 0; i < 2 * LENGTH; i++) values[i] = i;
  hid_t id = H5Fcreate("virtual.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  hid_t space = H5Screate_simple(2, (hsize_t[]){TOTAL, 2}, NULL);
  hid_t mappings = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_fill_value(mappings, H5T_NATIVE_INT, &(int){-1});
  for (int i = 0; i < 3; i++) {
    const char *name = (const char *[]){"a", "b", "c"}[i];
    hid_t part = i == 1 ? H5Screate_simple(1, (hsize_t[]){2 * LENGTH}, NULL)
                        : H5Screate_simple(2, (hsize_t[]){i ? 3 : LENGTH, 2}, NULL);
    hid_t source = H5Dcreate2(id, name, H5T_STD_I32BE, part, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    EXPECT(H5Dwrite(source, H5T_NATIVE_INT32, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0);
    H5Sselect_hyperslab(space, H5S_SELECT_SET,
                        (hsize_t[]){i == 2 ? 2
                                    : i    ? 3
                                           : 0,
                                    0},
                        (hsize_t[]){6, 1}, (hsize_t[]){i == 2 ? 1 : LENGTH / 3, 1},
                        (hsize_t[]){3, 2});
    EXPECT(H5Pset_virtual(mappings, space, ".", name, part) >= 0);
    H5Dclose(source);
    H5Sclose(part);
  }
  EXPECT(H5Dclose(H5Dcreate2(id, "x", H5T_STD_I16LE, space, H5P_DEFAULT, mappings, H5P_DEFAULT)) >=
         0);
  H5Pclose(mappings);
  H5Sclose(space);
  H5Fclose(id);

  h5fast_file *file;
  h5fast_stream *stream;
  OK(h5fast_open("virtual.h5", NULL, &file, &error));
  OK(h5fast_load_matrix(file, "x", whole, TOTAL, 2, &error));
  OK(h5fast_stream_open(file, "x", H5FAST_F32, NULL, &stream, &error));
  h5fast_close(file);
  for (int64_t row = 0, rows; row < TOTAL; row += rows)
    OK(h5fast_stream_read(stream, row, &TENSOR(streamed + 2 * row, H5FAST_F32, row + 7, 2), &rows,
                          &error));
  float mono[8];
  memset(mono, UNTOUCHED, sizeof mono);
  FAILS(H5FAST_E_SHAPE, "virtual.h5: /x",
        h5fast_stream_read(stream, 0, &TENSOR(mono, H5FAST_F32, 4, 1), NULL, &error));
  EXPECT(is_untouched(mono, sizeof mono));
  h5fast_stream_close(stream);
  EXPECT(memcmp(whole, streamed, sizeof whole) == 0);
  EXPECT(whole[3] == 3 && whole[4] == 0 && whole[10] == 4 && whole[12] == 6);
  EXPECT(whole[4 * LENGTH - 1] == INT16_MAX && whole[4 * LENGTH] == -1);
}

int main(void) {
  a_virtual_dataset();
  every_codec_and_layout();
  a_file_that_our_parser_declines();
  what_cannot_stream();
  edges_and_faults();
  the_cache_budget();
  EXPECT(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE) == 0);
}
