/* Whole datasets and hyperslabs: values, shapes, types, strides and options. */
#include <math.h>

#include "support/expect.h"
#include "support/fixtures.h"

static h5fast_file *file;
static fixture table, line;

static void write_file(void) {
  table = (fixture){"model/table", H5T_IEEE_F32LE, 2, .shape = {4, 6}};
  line = (fixture){"model/line", H5T_STD_I16BE, 1, .shape = {24}};
  hid_t out = fixture_begin("load.h5");
  fixture_write(out, &table);
  fixture_write(out, &line);
  fixture_write(out, &(fixture){"empty", H5T_IEEE_F32LE, 2, .shape = {0, 3}});
  fixture_values(out, "scalar", H5T_NATIVE_DOUBLE, -1, &(double){2.5});
  fixture_values(out, "null", H5T_NATIVE_FLOAT, -1, NULL);
  fixture_values(out, "floats", H5T_NATIVE_DOUBLE, 4, (double[]){-1.9, 1e6, NAN, 7});
  fixture_values(out, "text", fixture_string_type(4, H5T_STR_NULLTERM), -1, "abc");
  hid_t opaque = H5Tcreate(H5T_OPAQUE, 2), pair = H5Tcreate(H5T_COMPOUND, 8);
  fixture_values(out, "opaque", opaque, 3, "\x80\x3f\x00\x40\x60\xc0");
  H5Tinsert(pair, "r", 0, H5T_NATIVE_FLOAT);
  H5Tinsert(pair, "i", 4, H5T_NATIVE_FLOAT);
  fixture_values(out, "complex", pair, 1, (float[]){1, -2});
  fixture_end(out);
}

static void vectors_and_matrices(void) {
  float floats[24];
  double doubles[24];
  OK(h5fast_load_matrix(file, "/model/table", floats, 4, 6, &error));
  EXPECT(fixture_matches(&table, 0, 24, floats));
  OK(h5fast_load_matrix_f64(file, "model/table", doubles, 4, 6, &error));
  for (int i = 0; i < 24; i++) EXPECT(doubles[i] == floats[i]);
  memset(floats, 0, sizeof floats);
  memset(doubles, 0, sizeof doubles);
  OK(h5fast_load_vector(file, "model/line", floats, 24, NULL));
  EXPECT(fixture_matches(&line, 0, 24, floats));
  OK(h5fast_load_vector_f64(file, "model/line", doubles, 24, &error));
  for (int i = 0; i < 24; i++) EXPECT(doubles[i] == floats[i]);

  OK(h5fast_load(file, "scalar", &(h5fast_tensor){.data = floats, H5FAST_F32}, NULL, &error));
  EXPECT(floats[0] == 2.5f);
  OK(h5fast_load(file, "empty", &TENSOR(NULL, H5FAST_F32, 0, 3), NULL, &error));
}

static void refusals_leave_out_untouched(void) {
  float out[32];
  memset(out, UNTOUCHED, sizeof out);
  FAILS(H5FAST_E_NOT_FOUND, "'table'", h5fast_load_vector(file, "model/tabel", out, 24, &error));
  EXPECT(strstr(error.message, "load.h5") && strstr(error.message, "model/tabel"));
  FAILS(H5FAST_E_SHAPE,
        "load.h5: /model/table: the source's shape is (4, 6), but the target's is (6, 4)",
        h5fast_load_matrix(file, "model/table", out, 6, 4, &error));
  FAILS(H5FAST_E_SHAPE, "(24,)", h5fast_load_vector(file, "model/table", out, 24, &error));
  FAILS(H5FAST_E_SHAPE, "(1, 24)", h5fast_load_matrix(file, "model/line", out, 1, 24, &error));
  FAILS(H5FAST_E_SHAPE, "is ()", h5fast_load_vector(file, "scalar", out, 1, &error));
  FAILS(H5FAST_E_SHAPE, "null", h5fast_load_vector(file, "null", out, 0, &error));
  FAILS(H5FAST_E_SHAPE, "(25,)",
        h5fast_load(file, table.name, &TENSOR(out, H5FAST_F32, 25), READING(.reshape = 1), &error));
  FAILS(H5FAST_E_DTYPE, "is a group", h5fast_load_vector(file, "model", out, 2, &error));
  FAILS(H5FAST_E_DTYPE, "string",
        h5fast_load(file, "text", &(h5fast_tensor){.data = out, H5FAST_F32}, NULL, &error));
  FAILS(H5FAST_E_DTYPE, "float32 to int32",
        h5fast_load(file, table.name, &TENSOR(out, H5FAST_I32, 4, 6), NULL, &error));
  FAILS(H5FAST_E_DTYPE, "complex64 to float32",
        h5fast_load_vector(file, "complex", out, 1, &error));
  EXPECT(h5fast_load_vector(file, "absent", out, 1, NULL) == H5FAST_E_NOT_FOUND);
  EXPECT(is_untouched(out, sizeof out));
}

static void bad_tensors(void) {
  float out[32];
  memset(out, UNTOUCHED, sizeof out);
  const struct {
    h5fast_tensor tensor;
    const char *words;
  } cases[] = {
      {{NULL, H5FAST_F32, 2, LIST(4, 6), NULL}, "NULL data"},
      {{out, H5FAST_OTHER, 2, LIST(4, 6), NULL}, "dtype"},
      {{out, (h5fast_dtype)99, 2, LIST(4, 6), NULL}, "dtype"},
      {{out, H5FAST_F32, -1, LIST(4, 6), NULL}, "axes"},
      {{out, H5FAST_F32, 33, LIST(4, 6), NULL}, "axes"},
      {{out, H5FAST_F32, 2, NULL, NULL}, "NULL shape"},
      {{out, H5FAST_F32, 2, LIST(-4, -6), NULL}, "negative"},
      {{out, H5FAST_F32, 2, LIST(4, 6), LIST(6, 1)}, "overlap"},
      {{out, H5FAST_F32, 2, LIST(4, 6), LIST(0, 4)}, "overlap"},
      {{out, H5FAST_F32, 2, LIST(4, 6), LIST(-23, 4)}, "overlap"},
      {{out, H5FAST_F32, 2, LIST(4, 6), LIST(INT64_MIN, 4)}, "larger"},
      {{out, H5FAST_F32, 2, LIST(INT64_MAX, INT64_MAX), NULL}, "larger"},
  };
  for (int i = 0; i < COUNT(cases); i++)
    FAILS(H5FAST_E_ARGUMENT, cases[i].words,
          h5fast_load(file, table.name, &cases[i].tensor, NULL, &error));
  EXPECT(is_untouched(out, sizeof out));
}

/* Rows are sources, from bool to float64. From numpy.can_cast, and ml_dtypes for bfloat16's safe.
 */
static void casting_is_numpys(void) {
  static const h5fast_dtype dtypes[] = {H5FAST_I8,  H5FAST_I16, H5FAST_I32, H5FAST_I64, H5FAST_U8,
                                        H5FAST_U16, H5FAST_U32, H5FAST_U64, H5FAST_F32, H5FAST_F64};
  const hid_t types[] = {H5T_STD_I8LE,   H5T_STD_I16BE, H5T_STD_I32LE, H5T_STD_I64LE,
                         H5T_STD_U8LE,   H5T_STD_U16LE, H5T_STD_U32BE, H5T_STD_U64LE,
                         H5T_IEEE_F32BE, H5T_IEEE_F64LE};
  /* Targets in the enum's order, from bool to float64: = same, s safe, k same kind, - unsafe. */
  static const char *const rules[] = {
      "-=sss----ssss", "-k=ss----kkss", "-kk=s----kkks", "-kkk=----kkks", "-ksss=sssssss",
      "-kkssk=sskkss", "-kkkskk=skkks", "-kkkkkkk=kkks", "---------kk=s", "---------kkk="};
  static const char *const allowed[] = {"=sk", "=", "=", "=s", "=sk-"};
  hid_t out = fixture_begin("types.h5");
  for (int i = 0; i < COUNT(dtypes); i++)
    fixture_values(out, h5fast_dtype_name(dtypes[i]), types[i], 1, &(int64_t){0});
  fixture_end(out);

  h5fast_file *typed;
  OK(h5fast_open("types.h5", NULL, &typed, &error));
  for (int i = 0; i < COUNT(dtypes); i++)
    for (h5fast_dtype to = H5FAST_BOOL; to <= H5FAST_F64; to++)
      for (h5fast_casting casting = 0; casting <= H5FAST_CASTING_UNSAFE; casting++) {
        h5fast_status status = h5fast_load(typed, h5fast_dtype_name(dtypes[i]),
                                           &TENSOR(&(double){0}, to, 1), READING(casting), NULL);
        EXPECT(status == (strchr(allowed[casting], rules[i][to - 1]) ? H5FAST_OK : H5FAST_E_DTYPE));
      }
  h5fast_close(typed);
}

static void conversions(void) {
  int16_t shorts[4];
  OK(h5fast_load(file, "floats", &TENSOR(shorts, H5FAST_I16, 4), READING(H5FAST_CASTING_UNSAFE),
                 &error));
  EXPECT(!memcmp(shorts, (int16_t[]){-1, 32767, 0, 7}, sizeof shorts));
  int8_t bytes[24];
  FAILS(H5FAST_E_DTYPE, "int8",
        h5fast_load(file, line.name, &TENSOR(bytes, H5FAST_I8, 24), NULL, &error));
  double pair[2];
  OK(h5fast_load(file, "complex", &TENSOR(pair, H5FAST_C128, 1), NULL, &error));
  EXPECT(pair[0] == 1 && pair[1] == -2);

  float out[24];
  const h5fast_read_options *bfloat16 = READING(.stored = H5FAST_BF16);
  FAILS(H5FAST_E_DTYPE, "options.stored", h5fast_load_vector(file, "opaque", out, 3, &error));
  OK(h5fast_load(file, "opaque", &TENSOR(out, H5FAST_F32, 3), bfloat16, &error));
  EXPECT(out[0] == 1 && out[1] == 2 && out[2] == -3.5f);
  FAILS(H5FAST_E_DTYPE, "8-byte",
        h5fast_load(file, "floats", &TENSOR(out, H5FAST_F32, 4), bfloat16, &error));
}

static void scale_and_bias(void) {
  float out[24];
  const double half = 0.5, zero = 0, three = 3;
  const double *settings[][2] = {{&half, NULL}, {NULL, &three},  {&half, &three},
                                 {&zero, NULL}, {&zero, &three}, {&half, &zero}};
  for (int s = 0; s < COUNT(settings); s++) {
    const double *scale = settings[s][0], *bias = settings[s][1];
    OK(h5fast_load(file, line.name, &TENSOR(out, H5FAST_F32, 24),
                   READING(.scale = scale, .bias = bias), &error));
    for (int i = 0; i < 24; i++)
      EXPECT(out[i] == fixture_value(&line, i) * (scale ? *scale : 1) + (bias ? *bias : 0));
  }
  FAILS(
      H5FAST_E_DTYPE, "float target",
      h5fast_load(file, line.name, &TENSOR(out, H5FAST_I32, 24), READING(.scale = &half), &error));
}

static void bad_slices(void) {
  float out[24];
  memset(out, UNTOUCHED, sizeof out);
  const struct {
    h5fast_slice slice;
    h5fast_status status;
  } cases[] = {
      {{23, 2, 0, NULL}, H5FAST_E_RANGE},          {{-1, 2, 0, NULL}, H5FAST_E_RANGE},
      {{25, H5FAST_ALL, 0, NULL}, H5FAST_E_RANGE}, {{24, H5FAST_ALL, -1, NULL}, H5FAST_E_RANGE},
      {{0, 2, -1, NULL}, H5FAST_E_RANGE},          {{1, 2, INT64_MAX, NULL}, H5FAST_E_RANGE},
      {{1, 2, INT64_MIN, NULL}, H5FAST_E_RANGE},   {{INT64_MAX, 2, 0, NULL}, H5FAST_E_RANGE},
      {{0, 2, 0, LIST(0, 24)}, H5FAST_E_RANGE},    {{0, 2, 0, LIST(0, -1)}, H5FAST_E_RANGE},
      {{0, -2, 0, NULL}, H5FAST_E_ARGUMENT},       {{1, 2, 0, LIST(0, 1)}, H5FAST_E_ARGUMENT},
  };
  h5fast_tensor two = TENSOR(out, H5FAST_F32, 2);
  for (int i = 0; i < COUNT(cases); i++)
    FAILS(cases[i].status, "/model/line",
          h5fast_load_slab(file, line.name, &cases[i].slice, 1, &two, NULL, &error));
  const h5fast_slice both[] = {{0, 2, 0, LIST(0, 1)}, {0, 2, 0, LIST(0, 1)}};
  FAILS(H5FAST_E_RANGE, "2 slices", h5fast_load_slab(file, line.name, both, 2, &two, NULL, &error));
  FAILS(H5FAST_E_ARGUMENT, "only one",
        h5fast_load_slab(file, table.name, both, 2, &two, NULL, &error));
  FAILS(H5FAST_E_ARGUMENT, "slices",
        h5fast_load_slab(file, line.name, NULL, 1, &two, NULL, &error));
  OK(h5fast_load_slab(file, line.name, &(h5fast_slice){.start = 24, H5FAST_ALL}, 1,
                      &TENSOR(out, H5FAST_F32, 0), NULL, &error));
  EXPECT(is_untouched(out, sizeof out));
}

/* ---- Random slabs into random layouts, against plain loops ---- */

enum { RANK = 3, LONGEST = 12 };

/* Returns its count, and lists its positions. */
static int64_t draw_slice(uint64_t *seed, int64_t length, bool indexed, h5fast_slice *slice,
                          int64_t *positions) {
  if (indexed) {
    *slice = (h5fast_slice){.count = 1 + draw(seed, LONGEST), .indices = positions};
    for (int i = 0; i < slice->count; i++) positions[i] = draw(seed, length);
    return slice->count;
  }
  *slice = (h5fast_slice){draw(seed, length), H5FAST_ALL, draw(seed, 7) - 3, NULL};
  int64_t count = 0;
  for (int64_t at = slice->start; at >= 0 && at < length; at += slice->step ? slice->step : 1)
    positions[count++] = at;
  if (draw(seed, 2)) count = slice->count = draw(seed, 20) ? 1 + draw(seed, count) : 0;
  return count;
}

/* Moves factors between the axes. */
static void draw_reshape(uint64_t *seed, int64_t *shape) {
  for (int i = 0; i < 6; i++) {
    int64_t *from = &shape[draw(seed, RANK)], factor = 2 + draw(seed, 4);
    if (*from % factor == 0) *from /= factor, shape[draw(seed, RANK)] *= factor;
  }
}

/* Any order of axes, with gaps and reversals. Returns the bytes needed, and the first's offset. */
static size_t draw_strides(uint64_t *seed, const int64_t *shape, int64_t *strides, size_t *offset) {
  int64_t size = sizeof(float), first = draw(seed, 2) ? RANK - 1 : draw(seed, RANK);
  *offset = draw(seed, 4);
  for (int i = 0; i < RANK; i++) {
    int axis = (first + RANK - i) % RANK;
    bool reversed = shape[axis] && !draw(seed, 5);
    size += draw(seed, 3) ? 0 : draw(seed, 6);
    strides[axis] = reversed ? -size : size;
    if (reversed) *offset += size * (shape[axis] - 1);
    size *= shape[axis] ? shape[axis] : 1;
  }
  return size + 4;
}

static void check_random_slab(h5fast_file *from, const fixture *cube, uint64_t *seed) {
  h5fast_slice slices[RANK];
  int64_t at[RANK][LONGEST], counts[RANK], shape[RANK], strides[RANK];
  int64_t given = draw(seed, 4) ? RANK : draw(seed, RANK), indexed = draw(seed, 2 * RANK);
  for (int axis = 0; axis < RANK; axis++) {
    for (counts[axis] = 0; counts[axis] < cube->shape[axis]; counts[axis]++)
      at[axis][counts[axis]] = counts[axis];
    if (axis < given)
      counts[axis] = draw_slice(seed, cube->shape[axis], axis == indexed, &slices[axis], at[axis]);
    shape[axis] = counts[axis];
  }
  int reshape = draw(seed, 2);
  if (reshape) draw_reshape(seed, shape);
  size_t offset, size = draw_strides(seed, shape, strides, &offset);
  char *memory = memset(malloc(size), UNTOUCHED, size);
  h5fast_tensor out = {memory + offset, H5FAST_F32, RANK, shape, strides};
  OK(h5fast_load_slab(from, cube->name, slices, given, &out, READING(.reshape = reshape), &error));

  for (int64_t n = 0; n < counts[0] * counts[1] * counts[2]; n++) {
    int64_t position = 0, weight = 1, selected = n, placed = n;
    char *element = out.data;
    for (int axis = RANK - 1; axis >= 0; axis--) {
      position += weight * at[axis][selected % counts[axis]];
      element += strides[axis] * (placed % shape[axis]);
      weight *= cube->shape[axis], selected /= counts[axis], placed /= shape[axis];
    }
    EXPECT(!memcmp(element, &(float){fixture_value(cube, position)}, sizeof(float)));
    memset(element, UNTOUCHED, sizeof(float));
  }
  EXPECT(is_untouched(memory, size));
  free(memory);
}

static void random_slabs(void) {
  const fixture cubes[] = {
      {"plain", H5T_IEEE_F32LE, RANK, .shape = {8, 12, 10}},
      {"swapped", H5T_IEEE_F64BE, RANK, .shape = {8, 12, 10}},
      {"compact", H5T_STD_I32LE, RANK, {8, 12, 10}, .compact = true},
      {"gzip", H5T_STD_I16LE, RANK, {8, 12, 10}, {3, 5, 4}, .filters = {SHUFFLE, GZIP}},
      {"sparse", H5T_STD_I32BE, RANK, {8, 12, 10}, {4, 7, 10}, {ZSTD}, .sparse = true},
      {"blosc", H5T_IEEE_F32LE, RANK, {8, 12, 10}, {5, 12, 9}, .filters = {BLOSC}},
  };
  fixture_file("cubes.h5", cubes, COUNT(cubes));
  const h5fast_open_options *ways[] = {NULL, OPENING(.mmap = 1, .rdcc_nbytes = H5FAST_OFF),
                                       OPENING(.accelerate = H5FAST_OFF)};
  uint64_t seed = 1;
  for (int way = 0; way < COUNT(ways); way++) {
    h5fast_file *from;
    OK(h5fast_open("cubes.h5", ways[way], &from, &error));
    for (int i = 0; i < 900; i++) check_random_slab(from, &cubes[i % COUNT(cubes)], &seed);
    h5fast_close(from);
  }
}

static void a_reshape_that_needs_a_copy_obeys_max_bytes(void) {
  h5fast_file *limited;
  OK(h5fast_open("load.h5", OPENING(.max_bytes = 90), &limited, &error));
  float out[24];
  h5fast_tensor transposed = {out, H5FAST_F32, 2, LIST(6, 4), LIST(4, 24)};
  FAILS(H5FAST_E_LIMIT, "96 bytes",
        h5fast_load(limited, line.name, &transposed, READING(.reshape = 1), &error));
  h5fast_close(limited);
}

int main(void) {
  write_file();
  OK(h5fast_open("load.h5", NULL, &file, &error));
  vectors_and_matrices();
  refusals_leave_out_untouched();
  bad_tensors();
  casting_is_numpys();
  conversions();
  scale_and_bias();
  bad_slices();
  random_slabs();
  a_reshape_that_needs_a_copy_obeys_max_bytes();
  h5fast_close(file);
}
