/* Fails the Nth allocation, pread or thread of each call, for every N. The call must give the right
 * values or a status and a message, print nothing, leak nothing, and work when it is tried again.
 *
 * Each trial is a new process, so that no buffer kept from an earlier one hides an allocation. The
 * allocations are ours and the codecs'. libhdf5 and c-blosc do not survive the failure of theirs:
 * `test_faults survey` shows it, by failing those instead and counting how the trials end.
 * Any other argument picks the scenarios whose titles contain it. */
#include <fcntl.h>
#include <libdeflate.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/base.h"
#include "support/expect.h"
#include "support/fixtures.h"
#include "support/intercept.h"

enum { ROWS = 24, WIDTH = 50, SMALL = ROWS * WIDTH, LARGE = 1 << 20, DATASETS = 10 };
enum { NEWEST_NAMES = 100 };
enum { TRIAL_PASSED = 0, NOTHING_LEFT_TO_FAIL = 77 };

static fixture all[DATASETS];
static float out[LARGE];

/* ---- The calls. Each checks its values if it succeeds. ---- */

static const fixture *named(const char *name) {
  for (int i = 0; i < DATASETS; i++)
    if (!strcmp(all[i].name, name)) return &all[i];
  return &all[0]; /* links and views lead there */
}

static h5fast_status load(h5fast_file *file, const char *name) {
  const fixture *data = named(name);
  int64_t count = fixture_count(data), step = count > SMALL ? 4099 : 1;
  for (int64_t i = 0; i < count; i += step) out[i] = 0.5f;
  h5fast_status status =
      h5fast_load(file, name, &TENSOR(out, H5FAST_F32, count), READING(.reshape = 1), &error);
  for (int64_t i = 0; !status && i < count; i += step) EXPECT(out[i] == fixture_value(data, i));
  return status;
}

static h5fast_status load_transposed(h5fast_file *file, const char *name) {
  h5fast_tensor target = {memset(out, 0, 4 * SMALL), H5FAST_F32, 2, LIST(WIDTH, ROWS),
                          LIST(4, 4 * WIDTH)};
  h5fast_status status = h5fast_load(file, name, &target, READING(.reshape = 1), &error);
  for (int i = 0; !status && i < SMALL; i++)
    EXPECT(out[i % ROWS * WIDTH + i / ROWS] == fixture_value(named(name), i));
  return status;
}

static h5fast_status load_batch(h5fast_file *file, const char *name) {
  const int64_t rows[] = {20, 1, 20};
  const h5fast_item items[] = {{file, name, &(h5fast_slice){.count = 3, .indices = rows}, 1},
                               {file, name, &(h5fast_slice){.start = 7, .count = 2}, 1},
                               {file, "plain", &(h5fast_slice){.count = 3, .indices = rows}, 1}};
  float batch[3][3][WIDTH] = {0};
  h5fast_status status = h5fast_load_batch(items, 3, &TENSOR(batch, H5FAST_F32, 3, 3, WIDTH),
                                           &(double){9}, NULL, NULL, &error);
  for (int i = 0; !status && i < 3; i++) {
    EXPECT(fixture_matches(named(name), rows[i] * WIDTH, WIDTH, batch[0][i]));
    EXPECT(fixture_matches(named("plain"), rows[i] * WIDTH, WIDTH, batch[2][i]));
    EXPECT(fixture_matches(named(name), 7 * WIDTH, 2 * WIDTH, (float *)batch[1]));
    EXPECT(batch[1][2][i] == 9);
  }
  return status;
}

static h5fast_status play(h5fast_file *file, const char *name) {
  h5fast_stream *stream;
  h5fast_status first = h5fast_stream_open(file, name, H5FAST_F32, NULL, &stream, &error);
  for (int64_t row = 0; stream && row < ROWS; row += 6) {
    h5fast_status status =
        h5fast_stream_read(stream, row, &TENSOR(out, H5FAST_F32, 6, WIDTH), NULL, &error);
    if (status)
      first = status,
      OK(h5fast_stream_read(stream, row, &TENSOR(out, H5FAST_F32, 6, WIDTH), NULL, &error));
    EXPECT(fixture_matches(named(name), row * WIDTH, 6 * WIDTH, out));
  }
  h5fast_stream_close(stream);
  return first;
}

static int count_node(const h5fast_node *node, void *count) {
  *(int64_t *)count += 1 + (node->target != NULL);
  return 0;
}

static h5fast_status list_tree(h5fast_file *file, const char *name) {
  int64_t count = 0;
  h5fast_status status = h5fast_tree(file, name, 0, count_node, &count, &error);
  EXPECT(status || count == 13);
  return status;
}

static h5fast_status check_strings(h5fast_status status, h5fast_strings *list, const char *last) {
  EXPECT(status ? list->count == 0 : list->count == 2 && !strcmp(list->items[1], last));
  h5fast_strings_free(list);
  return status;
}

static h5fast_status read_metadata(h5fast_file *file, const char *name) {
  h5fast_strings list;
  int rate = 0;
  h5fast_tensor scalar = {.data = &rate, .dtype = H5FAST_I32};
  h5fast_status status =
      check_strings(h5fast_attribute_names(file, name, &list, &error), &list, "z");
  if (!status)
    status =
        check_strings(h5fast_attribute_load_strings(file, name, "z", &list, &error), &list, "b");
  if (!status) status = check_strings(h5fast_load_strings(file, name, &list, &error), &list, "b");
  if (!status) status = h5fast_attribute_load(file, name, "rate", &scalar, NULL, &error);
  EXPECT(status || rate == 8000);
  return status;
}

/* Keras's mark decides what the bits mean, so failing to read it must not pass for its absence. */
static h5fast_status describe_bfloat16(h5fast_file *file, const char *name) {
  h5fast_info info;
  h5fast_status status = h5fast_describe(file, name, &info, &error);
  EXPECT(status || info.dtype == H5FAST_BF16);
  return status;
}

/* Dense links and attributes, and the chunk indexes of the newest format. */
static h5fast_status read_newest(h5fast_file *file, const char *name) {
  int64_t count = 0;
  h5fast_strings list;
  H5FAST_TRY(h5fast_tree(file, "/", 0, count_node, &count, &error));
  EXPECT(count == NEWEST_NAMES + 3);
  H5FAST_TRY(h5fast_attribute_names(file, name, &list, &error));
  EXPECT(list.count == NEWEST_NAMES);
  h5fast_strings_free(&list);
  H5FAST_TRY(
      h5fast_attribute_load(file, name, "n70", &(h5fast_tensor){out, H5FAST_F32}, NULL, &error));
  EXPECT(out[0] == 70);
  for (int unlimited = 0; unlimited < 3; unlimited++) {
    const char dataset[] = {(char)('0' + unlimited), 0};
    memset(out, 0, 4 * SMALL);
    H5FAST_TRY(h5fast_load_matrix(file, dataset, out, ROWS, WIDTH, &error));
    for (int i = 0; i < SMALL; i++) EXPECT(out[i] == i);
  }
  return H5FAST_OK;
}

static h5fast_status miss(h5fast_file *file, const char *name) {
  h5fast_status status = h5fast_describe(file, name, NULL, &error);
  EXPECT(status != H5FAST_OK);
  return status == H5FAST_E_NOT_FOUND ? H5FAST_OK : status;
}

typedef struct {
  const char *title;
  h5fast_status (*call)(h5fast_file *file, const char *name);
  const char *name;
  const char *path; /* if set, opening it meets the faults too */
  int accelerate;
} scenario;

#define SCENARIO(function, ...) {.title = #function " " #__VA_ARGS__, function, __VA_ARGS__}

/* clang-format off */
static const scenario scenarios[] = {
    SCENARIO(load, "plain", "faults.h5"),
    SCENARIO(load, "gzip", "other.h5.keras"),
    SCENARIO(load, "zstd"),
    SCENARIO(load, "zstd", NULL, H5FAST_OFF),
    SCENARIO(load, "lz4"),
    SCENARIO(load, "lzf"),
    SCENARIO(load, "blosc"),
    SCENARIO(load, "compact"),
    SCENARIO(load, "large"),
    SCENARIO(load, "large_plain"),
    SCENARIO(load, "linked"),
    SCENARIO(load, "virtual"),
    SCENARIO(load_transposed, "lz4"),
    SCENARIO(load_batch, "gzip"),
    SCENARIO(play, "plain"),
    SCENARIO(play, "gzip"),
    SCENARIO(play, "zstd"),
    SCENARIO(play, "unfiltered"),
    SCENARIO(list_tree, "tree"),
    SCENARIO(read_metadata, "words"),
    SCENARIO(read_newest, "n7", "newest.h5"),
    SCENARIO(miss, "tree/a/c"),
    SCENARIO(describe_bfloat16, "bfloat16"),
};
/* clang-format on */

/* ---- The trials ---- */

/* Identifiers of a kind count upward, so any that is still valid between two of ours has leaked. */
static void mark_identifiers(hid_t marks[3]) {
  H5Sclose(marks[0] = H5Screate(H5S_SCALAR));
  H5Tclose(marks[1] = H5Tcopy(H5T_NATIVE_INT));
  H5Pclose(marks[2] = H5Pcreate(H5P_DATASET_XFER));
}

static int open_descriptors(void) {
  int count = 0;
  for (int descriptor = 0; descriptor < 64; descriptor++) count += fcntl(descriptor, F_GETFD) >= 0;
  return count;
}

static void expect_nothing_open(const hid_t before[3], int descriptors) {
  hid_t after[3];
  mark_identifiers(after);
  for (int kind = 0; kind < 3; kind++)
    for (hid_t id = before[kind]; id < after[kind]; id++) EXPECT(H5Iis_valid(id) <= 0);
  EXPECT(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_ALL) == 0 && open_descriptors() == descriptors);
}

static h5fast_status open_file(const scenario *scenario, h5fast_file **file) {
  return h5fast_open(scenario->path ? scenario->path : "faults.h5",
                     OPENING(.threads = 3, .accelerate = scenario->accelerate), file, &error);
}

static int run_trial(const scenario *scenario, event kind, long nth) {
  hid_t marks[3];
  mark_identifiers(marks);
  int descriptors = open_descriptors();
  h5fast_file *file;
  if (scenario->path) intercept_start(kind, nth);
  h5fast_status status = open_file(scenario, &file);
  if (!scenario->path) intercept_start(kind, nth);
  if (!status) status = scenario->call(file, scenario->name);
  intercept_stop();

  bool failed_one = intercept_count(kind) >= nth;
  if (status) {
    bool is_apt = status == (kind == READ ? H5FAST_E_IO : H5FAST_E_MEMORY) && kind != THREAD;
    expect(failed_one && (is_apt || kind == HDF5_ALLOCATION) && error.status == status &&
               strstr(error.message, ".h5"),
           "the fault's status and a file's name", error.message, __FILE__, __LINE__);
    if (!file) OK(open_file(scenario, &file));
    OK(scenario->call(file, scenario->name));
  }
  h5fast_close(file);
  expect_nothing_open(marks, descriptors);
  return failed_one ? TRIAL_PASSED : NOTHING_LEFT_TO_FAIL;
}

/* Returns its wait status, and leaves what it printed in output.txt. */
static int run_in_child(const scenario *scenario, event kind, long nth, bool *printed) {
  fflush(NULL);
  pid_t child = fork();
  if (child == 0) {
    int output = open("output.txt", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    EXPECT(dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0);
    alarm(kind == HDF5_ALLOCATION ? 5 : 60);
    exit(run_trial(scenario, kind, nth));
  }
  int status;
  struct stat output;
  EXPECT(waitpid(child, &status, 0) == child && stat("output.txt", &output) == 0);
  *printed = output.st_size > 0;
  return status;
}

static bool exited_with(int status, int code) {
  return WIFEXITED(status) && WEXITSTATUS(status) == code;
}

static int failures;

/* Returns how many faults there were to make. */
static long fail_each(const scenario *scenario, event kind, const char *what) {
  for (long nth = 1;; nth++) {
    bool printed;
    int status = run_in_child(scenario, kind, nth, &printed);
    if (!printed && exited_with(status, NOTHING_LEFT_TO_FAIL)) return nth - 1;
    if (!printed && exited_with(status, TRIAL_PASSED)) continue;
    size_t size;
    char *output = fixture_image("output.txt", &size);
    printf("FAILED %s: %s %ld: wait status %d\n%.*s\n", scenario->title, what, nth, status,
           (int)size, output);
    free(output);
    failures++;
    return nth;
  }
}

static void survey(const scenario *scenario, event kind, const char *library) {
  long trials = 0, crashes = 0, other_faults = 0;
  for (bool printed; trials < 2000; trials++) {
    int status = run_in_child(scenario, kind, trials + 1, &printed);
    if (exited_with(status, NOTHING_LEFT_TO_FAIL)) break;
    crashes += WIFSIGNALED(status);
    other_faults += WIFEXITED(status) && (printed || status != 0);
  }
  printf("%s, %s: %ld trials: %ld crashed or hung, %ld leaked, printed or could not go on\n",
         library, scenario->title, trials, crashes, other_faults);
}

static void interrupted_and_short_reads_are_no_fault(void) {
  for (int i = 0; i < COUNT(scenarios); i++) {
    h5fast_file *file;
    intercept_start(READ, 0);
    intercept_stutter();
    OK(open_file(&scenarios[i], &file));
    OK(scenarios[i].call(file, scenarios[i].name));
    intercept_stop();
    h5fast_close(file);
  }
}

static void write_references(hid_t file) {
  H5Lcreate_external("other.h5", "gzip", file, "linked", H5P_DEFAULT, H5P_DEFAULT);
  hid_t space = H5Screate_simple(2, (hsize_t[]){ROWS, WIDTH}, NULL);
  hid_t list = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_virtual(list, space, "other.h5", "gzip", space);
  H5Dclose(H5Dcreate2(file, "virtual", H5T_STD_I16LE, space, H5P_DEFAULT, list, H5P_DEFAULT));
  H5Pclose(list);
  H5Sclose(space);

  fixture_group(file, "tree/a/b/c/d/e/f/g/h/i");
  H5Lcreate_hard(file, "tree", file, "tree/a/up", H5P_DEFAULT, H5P_DEFAULT);
  H5Lcreate_soft("/gzip", file, "tree/soft", H5P_DEFAULT, H5P_DEFAULT);
}

static void write_newest(void) {
  hid_t access = H5Pcreate(H5P_FILE_ACCESS), creation = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_libver_bounds(access, H5F_LIBVER_LATEST, H5F_LIBVER_LATEST);
  H5Pset_chunk(creation, 2, (hsize_t[]){1, 25});
  hid_t file = H5Fcreate("newest.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
  for (int i = 0; i < SMALL; i++) out[i] = (float)i;
  for (int unlimited = 0; unlimited < 3; unlimited++) {
    hsize_t most[] = {unlimited ? H5S_UNLIMITED : ROWS, unlimited == 2 ? H5S_UNLIMITED : WIDTH};
    hid_t space = H5Screate_simple(2, (hsize_t[]){ROWS, WIDTH}, most);
    hid_t dataset = H5Dcreate2(file, (char[]){(char)('0' + unlimited), 0}, H5T_NATIVE_FLOAT, space,
                               H5P_DEFAULT, creation, H5P_DEFAULT);
    H5Dwrite(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, out);
    H5Dclose(dataset);
    H5Sclose(space);
  }
  for (int i = 0; i < NEWEST_NAMES; i++) {
    char name[16];
    snprintf(name, sizeof name, "n%d", i);
    H5Lcreate_hard(file, "0", file, name, H5P_DEFAULT, H5P_DEFAULT);
    fixture_attribute(file, "0", name, H5T_NATIVE_INT, -1, &i);
  }
  H5Pclose(creation);
  H5Pclose(access);
  H5Fclose(file);
}

static void put(FILE *zip, uint64_t value, int bytes) {
  for (; bytes > 0; bytes--, value >>= 8) fputc((int)(value & 0xff), zip);
}

/* A zip archive of one deflated member, which takes the most work to open. */
static void write_archive(const char *path, const char *member_path) {
  static const char name[] = "model.weights.h5";
  size_t size;
  void *plain = fixture_image(member_path, &size);
  struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(1);
  size_t packed = libdeflate_deflate_compress(compressor, plain, size, out, sizeof out);
  FILE *zip = fopen(path, "wb");
  long directory = 0;
  for (int central = 0; central < 2; central++) {
    directory = ftell(zip);
    fputs(central ? "PK\1\2\24\3" : "PK\3\4", zip);
    put(zip, 20, 4), put(zip, 8, 6); /* version and flags; method and date */
    put(zip, libdeflate_crc32(0, plain, size), 4), put(zip, packed, 4), put(zip, size, 4);
    put(zip, strlen(name), central ? 18 : 4); /* and fields that stay zero */
    fputs(name, zip);
    if (!central) fwrite(out, 1, packed, zip);
  }
  long end = ftell(zip);
  fputs("PK\5\6", zip);
  put(zip, 0, 4), put(zip, 1, 2), put(zip, 1, 2), put(zip, end - directory, 4),
      put(zip, directory, 6);
  EXPECT(fclose(zip) == 0);
  libdeflate_free_compressor(compressor);
  free(plain);
}

static void write_files(void) {
  const fixture datasets[DATASETS] = {
      {"gzip", H5T_STD_I16LE, 2, {ROWS, WIDTH}, {10, 30}, .filters = {SHUFFLE, GZIP, FLETCHER}},
      {"zstd", H5T_IEEE_F32LE, 2, {ROWS, WIDTH}, {8, WIDTH}, {ZSTD}, .sparse = true},
      {"lz4", H5T_STD_I32BE, 2, {ROWS, WIDTH}, {16, WIDTH}, .filters = {LZ4}},
      {"lzf", H5T_IEEE_F64LE, 2, {ROWS, WIDTH}, {16, WIDTH}, .filters = {LZF}},
      {"blosc", H5T_IEEE_F32LE, 2, {ROWS, WIDTH}, {16, WIDTH}, .filters = {BLOSC}},
      {"unfiltered", H5T_IEEE_F32LE, 2, .shape = {ROWS, WIDTH}, .chunks = {16, 30}},
      {"plain", H5T_IEEE_F64BE, 2, .shape = {ROWS, WIDTH}},
      {"compact", H5T_STD_I16LE, 2, {ROWS, WIDTH}, .compact = true},
      {"large", H5T_STD_I16LE, 1, {LARGE}, {LARGE / 8}, .filters = {SHUFFLE, GZIP}},
      {"large_plain", H5T_STD_I16LE, 1, .shape = {LARGE}},
  };
  memcpy(all, datasets, sizeof all);
  fixture_file("other.h5", all, 1);
  write_archive("other.h5.keras", "other.h5");
  hid_t file = fixture_begin("faults.h5");
  for (int i = 0; i < DATASETS; i++) fixture_write(file, &all[i]);
  write_references(file);

  hid_t text = fixture_string_type(H5T_VARIABLE, H5T_STR_NULLTERM), bits = H5Tcreate(H5T_OPAQUE, 2);
  fixture_values(file, "words", text, 2, (const char *[]){"a", "b"});
  fixture_attribute(file, "words", "z", text, 2, (const char *[]){"a", "b"});
  fixture_attribute(file, "words", "rate", H5T_NATIVE_INT, -1, &(int){8000});
  fixture_values(file, "bfloat16", bits, 1, "\x80\x3f");
  fixture_attribute(file, "bfloat16", "dtype", text, -1, &(const char *){"bfloat16"});
  H5Tclose(text);
  H5Tclose(bits);
  fixture_end(file);
}

/* ThreadSanitizer otherwise waits a second at each exit. */
__attribute__((visibility("default"))) const char *__tsan_default_options(void) {
  return "atexit_sleep_ms=0";
}

#if !H5_VERSION_GE(1, 14, 0)
/* These lose a long object header if they fail to read its second part. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void) {
  return "leak:libhdf5";
}

__attribute__((visibility("default"))) const char *__lsan_default_options(void) {
  return "print_suppressions=0";
}
#endif

int main(int argc, char **argv) {
  write_files();
  write_newest();
  /* The first lookup makes the identifiers that the library keeps for good. */
  h5fast_file *file;
  OK(h5fast_open("faults.h5", OPENING(.accelerate = H5FAST_OFF), &file, &error));
  OK(h5fast_describe(file, "virtual", NULL, &error));
  h5fast_close(file);

  if (argc > 1 && !strcmp(argv[1], "survey")) {
    survey(&(scenario)SCENARIO(load, "blosc"), BLOSC_ALLOCATION, "c-blosc");
    for (int i = 0; i < COUNT(scenarios); i++) survey(&scenarios[i], HDF5_ALLOCATION, "libhdf5");
    return 0;
  }
  for (const scenario *s = scenarios; s < scenarios + COUNT(scenarios); s++) {
    if (argc > 1 && !strstr(s->title, argv[1])) continue;
    long allocations = fail_each(s, ALLOCATION, "allocation"), reads = fail_each(s, READ, "pread");
    bool is_large = strstr(s->name, "large");
    long threads = is_large ? fail_each(s, THREAD, "thread") : 0;
    printf("%-32s %3ld allocations, %3ld preads, %ld threads\n", s->title, allocations, reads,
           threads);
    EXPECT(allocations > 0 && reads > 0 && (threads > 0 || !is_large));
  }
  fflush(stdout);
  interrupted_and_short_reads_are_no_fault();
  return failures != 0;
}
