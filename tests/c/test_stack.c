/* Calls keep within the stack that h5fast.h states. Each case runs on a large painted stack, which
 * shows how deep it went, and then on a thread that has only the stated amount. */
#include <pthread.h>
#include <unistd.h>

#include "support/expect.h"
#include "support/fixtures.h"

enum {
  KIB = 1024,
  PAINTED_BYTES = 1024 * KIB,
  ROWS = 3000,
  WIDTH = 64,
  HIGH_RANK = 20,
  NESTING = 15
};
/* As in h5fast.h. */
enum { CALL_BYTES = 32 * KIB, STREAM_BYTES = 12 * KIB, NESTING_BYTES = 5 * KIB, LINK_BYTES = KIB };

static const struct {
  const char *name;
  int filter;
} codecs[] = {{"gzip", GZIP}, {"lzf", LZF},     {"lz4", LZ4},
              {"zstd", ZSTD}, {"blosc", BLOSC}, {"fletcher32", FLETCHER}};
static fixture plain;
static float out[1 << HIGH_RANK];
static int64_t scattered[ROWS];
static h5fast_file *file;
static const char *name;
static const h5fast_open_options *options;

static void write_virtual(hid_t id, const char *own, const char *source_file, const char *source) {
  hid_t space = H5Screate_simple(2, (hsize_t[]){ROWS, WIDTH}, NULL);
  hid_t list = H5Pcreate(H5P_DATASET_CREATE);
  EXPECT(H5Pset_virtual(list, space, source_file, source, space) >= 0);
  EXPECT(H5Dclose(H5Dcreate2(id, own, H5T_STD_I16LE, space, H5P_DEFAULT, list, H5P_DEFAULT)) >= 0);
  H5Pclose(list);
  H5Sclose(space);
}

static void write_numbers(hid_t id, const char *own, int rank, const hsize_t *shape, hid_t list) {
  hid_t space = H5Screate_simple(rank, shape, NULL);
  hid_t dataset = H5Dcreate2(id, own, H5T_STD_I16BE, space, H5P_DEFAULT, list, H5P_DEFAULT);
  EXPECT(H5Dwrite(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, out) >= 0);
  H5Dclose(dataset);
  H5Sclose(space);
}

static void write_files(void) {
  plain = (fixture){"plain", H5T_STD_I16BE, 2, .shape = {ROWS, WIDTH}};
  fixture_file("other.h5", &plain, 1);
  hid_t id = fixture_begin("stack.h5");
  fixture_write(id, &plain);
  for (int i = 0; i < COUNT(codecs); i++) {
    fixture_write(id, &(fixture){codecs[i].name, H5T_STD_I16BE, 2, .shape = {ROWS, WIDTH},
                                 .chunks = {1000, 4}, .filters = {SHUFFLE, codecs[i].filter}});
  }
  fixture_write(id,
                &(fixture){"narrow", H5T_STD_I16BE, 2, .shape = {ROWS, WIDTH}, .chunks = {20, 4}});
  hsize_t twos[HIGH_RANK];
  for (int axis = 0; axis < HIGH_RANK; axis++) twos[axis] = 2;
  write_numbers(id, "high", HIGH_RANK, twos, H5P_DEFAULT);
  hid_t list = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_external(list, "raw.bin", 0, H5F_UNLIMITED);
  write_numbers(id, "raw", 2, (hsize_t[]){ROWS, WIDTH}, list);
  H5Pclose(list);
  fixture_attribute(id, "plain", "unit", fixture_string_type(H5T_VARIABLE, H5T_STR_NULLTERM), -1,
                    &(const char *){"volt"});
  H5Lcreate_external("other.h5", "plain", id, "linked", H5P_DEFAULT, H5P_DEFAULT);
  H5Lcreate_external("stack.h5", "loop", id, "loop", H5P_DEFAULT, H5P_DEFAULT);
  write_virtual(id, "virtual0", "other.h5", "plain");
  for (int level = 1; level < NESTING; level++) {
    char own[24], source[24];
    snprintf(own, sizeof own, "virtual%d", level);
    snprintf(source, sizeof source, "virtual%d", level - 1);
    write_virtual(id, own, ".", source);
  }
  fixture_end(id);
}

static void open_file(void) {
  h5fast_close(file);
  OK(h5fast_open("stack.h5", options, &file, &error));
}

static void read_whole(void) {
  OK(h5fast_load_matrix(file, name, out, ROWS, WIDTH, &error));
  EXPECT(!strcmp(name, "raw") || fixture_matches(&plain, 0, ROWS * WIDTH, out));
}

/* Each way leads to another of the engine's loops. */
static void read_every_way(void) {
  read_whole();
  h5fast_tensor whole = TENSOR(out, H5FAST_F32, ROWS, WIDTH), transposed = whole;
  transposed.strides = LIST(sizeof *out, ROWS * sizeof *out);
  OK(h5fast_load(file, name, &transposed, READING(.scale = &(double){2}), &error));
  static const double gains[ROWS];
  const h5fast_read_options *by_row = READING(.scale = gains, .scale_count = ROWS);
  OK(h5fast_load(file, name, &transposed, by_row, &error));
  OK(h5fast_load_slab(file, name,
                      (h5fast_slice[]){{.count = ROWS, .indices = scattered}, {.count = 1}}, 2,
                      &TENSOR(out, H5FAST_F32, ROWS, 1), by_row, &error));
  h5fast_slice rows[] = {{.count = ROWS, .indices = scattered}, {.start = 3, .count = 1}};
  OK(h5fast_load_slab(file, name, rows, 1, &whole, NULL, &error));
  OK(h5fast_load_slab(file, name, rows, 2, &TENSOR(out, H5FAST_F32, ROWS, 1), NULL, &error));
  EXPECT(fixture_matches(&plain, scattered[7] * WIDTH + 3, 1, out + 7));
}

/* Reversed strides keep every axis apart, and the engine recurses once for each. */
static void read_high_rank(void) {
  int64_t shape[HIGH_RANK], strides[HIGH_RANK];
  for (int axis = 0; axis < HIGH_RANK; axis++) {
    shape[axis] = 2;
    strides[axis] = (int64_t)sizeof *out << axis;
  }
  const h5fast_tensor reversed = {out, H5FAST_F32, HIGH_RANK, shape, strides};
  OK(h5fast_load(file, "high", &reversed, NULL, &error));
  OK(h5fast_load(file, "high", &reversed, READING(.scale = (double[]){1, 2}, .scale_count = 2),
                 &error));
}

static h5fast_stream *stream;

static void read_stream(void) {
  OK(h5fast_stream_read(stream, 0, &TENSOR(out, H5FAST_F32, ROWS, WIDTH), NULL, &error));
  EXPECT(fixture_matches(&plain, 0, ROWS * WIDTH, out));
}

static int visit(const h5fast_node *node, void *context) {
  (void)node, (void)context;
  return 0;
}

static void inspect(void) {
  h5fast_strings strings;
  OK(h5fast_tree(file, "/", 0, visit, NULL, &error));
  OK(h5fast_attribute_load_strings(file, "plain", "unit", &strings, &error));
  h5fast_strings_free(&strings);
  FAILS(H5FAST_E_NOT_FOUND, "plane", h5fast_describe(file, "plane", NULL, &error));
}

static void follow_loop(void) {
  FAILS(H5FAST_E_NOT_FOUND, "loop", h5fast_describe(file, "loop", NULL, &error));
}

typedef struct {
  void (*call)(void);
  const char *top; /* of the stack, below what the C library keeps there */
} trial;

static void *begin(void *context) {
  trial *run = context;
  run->top = __builtin_frame_address(0);
  run->call();
  return NULL;
}

/* Takes over the attributes. */
static void run_thread(pthread_attr_t *attributes, trial *run) {
  pthread_t thread;
  EXPECT(!pthread_create(&thread, attributes, begin, run) && !pthread_join(thread, NULL));
  pthread_attr_destroy(attributes);
}

static void expect_within(long limit, const char *what, void (*call)(void)) {
  char *stack = aligned_alloc(64 * KIB, PAINTED_BYTES);
  memset(stack, UNTOUCHED, PAINTED_BYTES);
  pthread_attr_t attributes;
  trial run = {.call = call};
  EXPECT(!pthread_attr_init(&attributes) &&
         !pthread_attr_setstack(&attributes, stack, PAINTED_BYTES));
  run_thread(&attributes, &run);
  const char *deepest = stack;
  while (*deepest == UNTOUCHED) deepest++;
  long used = run.top - deepest, reserved = stack + PAINTED_BYTES - run.top;
  free(stack);
  printf("%5.1f KiB of %2ld: %s %s\n", used / (double)KIB, limit / KIB, what, name ? name : "");
  fflush(stdout);
  EXPECT(used <= limit);

  long least = sysconf(_SC_THREAD_STACK_MIN), page = getpagesize();
  long size = (limit + reserved + page - 1) / page * page;
  EXPECT(!pthread_attr_init(&attributes) &&
         !pthread_attr_setstacksize(&attributes, (size_t)(size > least ? size : least)));
  run_thread(&attributes, &run);
}

int main(void) {
  write_files();
  uint64_t seed = 1;
  for (int row = 0; row < ROWS; row++) scattered[row] = draw(&seed, ROWS);

  options = OPENING(.threads = 1, .external = H5FAST_EXTERNAL_ANY, .rdcc_nbytes = H5FAST_OFF);
  expect_within(CALL_BYTES, "open", open_file);
  expect_within(CALL_BYTES, "rank 20", read_high_rank);
  for (int i = -2; i < COUNT(codecs); i++) {
    name = i == -2 ? "plain" : i == -1 ? "narrow" : codecs[i].name;
    expect_within(CALL_BYTES, "read", read_every_way);
    if (i >= 0 && codecs[i].filter == BLOSC) continue;
    OK(h5fast_stream_open(file, name, H5FAST_F32, NULL, &stream, &error));
    expect_within(STREAM_BYTES, "stream", read_stream);
    h5fast_stream_close(stream);
  }
  name = "raw";
  expect_within(CALL_BYTES, "read", read_whole);

  options = OPENING(.threads = 4);
  open_file();
  name = "gzip";
  expect_within(CALL_BYTES, "read on threads", read_every_way);
  name = "linked";
  expect_within(CALL_BYTES, "read", read_whole);
  name = "virtual0";
  expect_within(CALL_BYTES, "read", read_whole);
  name = "virtual14";
  expect_within(CALL_BYTES + (NESTING - 1) * NESTING_BYTES, "read", read_whole);
  name = NULL;
  expect_within(CALL_BYTES, "tree, attributes, a wrong name", inspect);
  expect_within(CALL_BYTES + 16 * LINK_BYTES, "16 external links", follow_loop);

  options = OPENING(.accelerate = H5FAST_OFF);
  open_file();
  for (int i = -1; i < COUNT(codecs); i++) {
    name = i < 0 ? "plain" : codecs[i].name;
    expect_within(CALL_BYTES, "read through libhdf5", read_every_way);
  }
  h5fast_close(file);
}
