/* Opening, options from other versions of the header, NULL arguments, and the process's calls. */
#include <errno.h>
#include <unistd.h>
#include <utime.h>

#include "support/expect.h"
#include "support/fixtures.h"

static fixture data;
static float out[600];

static void expect_readable(h5fast_file *file, const char *name) {
  memset(out, 0, sizeof out);
  OK(h5fast_load_vector(file, name, out, 600, &error));
  EXPECT(fixture_matches(&data, 0, 600, out));
}

static void from_memory(void) {
  size_t size;
  char *image = fixture_image("open.h5", &size);
  h5fast_file *file;
  OK(h5fast_open_memory(image, size, NULL, &file, &error));
  expect_readable(file, "data");
  FAILS(H5FAST_E_EXTERNAL, "other.h5", h5fast_load_vector(file, "linked", out, 600, &error));
  h5fast_close(file);

  /* Each in a block of its own size, so that a sanitizer sees any read past the end. */
  for (size_t cut = 0; cut < size; cut += cut < 128 ? 1 : 97) {
    void *part = memcpy(malloc(cut + !cut), image, cut);
    FAILS(H5FAST_E_FORMAT, "<memory>", h5fast_open_memory(part, cut, NULL, &file, &error));
    EXPECT(file == NULL);
    free(part);
  }
  FAILS(H5FAST_E_ARGUMENT, "size", h5fast_open_memory(image, SIZE_MAX, NULL, &file, &error));
  free(image);
}

static void other_files(void) {
  h5fast_file *file;
  OK(h5fast_open("open.h5", NULL, &file, &error));
  expect_readable(file, "linked");
  h5fast_close(file);
  OK(h5fast_open("open.h5", OPENING(.external = H5FAST_EXTERNAL_NONE), &file, &error));
  FAILS(H5FAST_E_EXTERNAL, "other.h5", h5fast_load_vector(file, "linked", out, 600, &error));
  h5fast_close(file);
}

static void bad_files(void) {
  h5fast_file *file = (h5fast_file *)out;
  FAILS(H5FAST_E_IO, "absent\\x1b.h5", h5fast_open("absent\x1b.h5", NULL, &file, &error));
  EXPECT(errno == ENOENT && file == NULL);
  FAILS(H5FAST_E_IO, "directory", h5fast_open(".", NULL, &file, &error));

  fixture_file("bad.h5", &data, 1);
  fixture_damage("bad.h5", "data", 2);
  OK(h5fast_open("bad.h5", NULL, &file, &error));
  FAILS(H5FAST_E_FORMAT, "bad.h5: /data: the chunk at (400,)",
        h5fast_load_vector(file, "data", out, 600, &error));
  EXPECT(truncate("bad.h5", 100) == 0);
  FAILS(H5FAST_E_CHANGED, "bad.h5", h5fast_load_vector(file, "data", out, 600, &error));
  h5fast_close(file);
}

static void a_touched_file(void) {
  h5fast_file *strict, *lax;
  fixture_file("touched.h5", &data, 1);
  OK(h5fast_open("touched.h5", NULL, &strict, &error));
  OK(h5fast_open("touched.h5", OPENING(.detect_changes = H5FAST_OFF), &lax, &error));
  EXPECT(utime("touched.h5", &(struct utimbuf){1, 1}) == 0);
  FAILS(H5FAST_E_CHANGED, "detect_changes", h5fast_load_vector(strict, "data", out, 600, &error));
  expect_readable(lax, "data");
  h5fast_stream *stream;
  OK(h5fast_stream_open(lax, "data", H5FAST_F32, NULL, &stream, &error));
  OK(h5fast_stream_read(stream, 100, &TENSOR(out, H5FAST_F32, 500), NULL, &error));
  EXPECT(fixture_matches(&data, 100, 500, out));
  h5fast_stream_close(stream);
  h5fast_close(strict);
  h5fast_close(lax);
}

/* Each copy is exactly as long as it says, so that a sanitizer sees any read past the end. */
static void *sized(const void *options, size_t known, size_t size) {
  char *copy = memcpy(calloc(1, size), options, size < known ? size : known);
  return memcpy(copy, &size, sizeof size);
}

static void options_from_other_headers(void) {
  h5fast_file *file;
  const h5fast_open_options *opening = OPENING(.external = H5FAST_EXTERNAL_NONE, .max_bytes = -5);
  void *older = sized(opening, sizeof *opening, offsetof(h5fast_open_options, accelerate));
  OK(h5fast_open("open.h5", older, &file, &error));
  FAILS(H5FAST_E_EXTERNAL, "", h5fast_load_vector(file, "linked", out, 600, &error));
  free(older);

  h5fast_tensor reshaped = TENSOR(out, H5FAST_F32, 20, 30);
  const h5fast_read_options *reading = READING(.reshape = 1, .scale = &(double){0});
  older = sized(reading, sizeof *reading, offsetof(h5fast_read_options, scale));
  OK(h5fast_load(file, "data", &reshaped, older, &error));
  EXPECT(fixture_matches(&data, 0, 600, out));
  free(older);

  char *newer = sized(reading, sizeof *reading, sizeof *reading + 8);
  OK(h5fast_load(file, "data", &reshaped, (void *)newer, &error));
  EXPECT(out[0] == 0);
  newer[sizeof *reading + 7] = 1;
  FAILS(H5FAST_E_UNSUPPORTED, "upgrade",
        h5fast_load(file, "data", &reshaped, (void *)newer, &error));
  free(newer);

  const h5fast_read_options *bad_reading[] = {
      &(h5fast_read_options){.reshape = 1}, &(h5fast_read_options){.size = SIZE_MAX},
      READING(.casting = 5), READING(.threads = -1), READING(.stored = H5FAST_F16)};
  for (int i = 0; i < COUNT(bad_reading); i++)
    FAILS(H5FAST_E_ARGUMENT, "options.",
          h5fast_load(file, "data", &reshaped, bad_reading[i], &error));
  h5fast_close(file);
  const h5fast_open_options *bad_opening[] = {&(h5fast_open_options){.mmap = 1},
                                              opening,
                                              OPENING(.external = 3),
                                              OPENING(.threads = -1),
                                              OPENING(.detect_changes = 2),
                                              OPENING(.io_uring = -2),
                                              OPENING(.trusted = 2)};
  for (int i = 0; i < COUNT(bad_opening); i++)
    FAILS(H5FAST_E_ARGUMENT, "options.", h5fast_open("open.h5", bad_opening[i], &file, &error));
  FAILS(H5FAST_E_ARGUMENT, "cannot both be off",
        h5fast_open("open.h5", OPENING(.trusted = H5FAST_OFF, .accelerate = H5FAST_OFF), &file,
                    &error));
}

/* A field put in padding at the end would be garbage from callers built before it. */
_Static_assert(sizeof(h5fast_open_options) == offsetof(h5fast_open_options, trusted) + 8, "");
_Static_assert(sizeof(h5fast_read_options) ==
                   offsetof(h5fast_read_options, scale_axis) + sizeof(int64_t),
               "");

static int visit(const h5fast_node *node, void *context) {
  return !node && !context;
}

#define REFUSED(call) FAILS(H5FAST_E_ARGUMENT, "", call)

static void null_arguments(void) {
  h5fast_file *file, *unused;
  h5fast_stream *stream;
  h5fast_strings strings;
  h5fast_tensor tensor = TENSOR(out, H5FAST_F32, 600);
  OK(h5fast_open("open.h5", NULL, &file, &error));
  for (int missing = 0; missing < 3; missing++) {
    h5fast_file *f = missing == 0 ? NULL : file;
    const char *name = missing == 1 ? NULL : "data";
    const char *attribute = missing == 2 ? NULL : "rate";
    bool last = missing == 2;
    REFUSED(h5fast_load(f, name, last ? NULL : &tensor, NULL, &error));
    REFUSED(h5fast_load_slab(f, name, NULL, 0, last ? NULL : &tensor, NULL, &error));
    REFUSED(h5fast_load_vector(f, name, last ? NULL : out, 600, &error));
    REFUSED(h5fast_load_matrix(f, name, last ? NULL : out, 20, 30, &error));
    REFUSED(h5fast_load_strings(f, name, last ? NULL : &strings, &error));
    REFUSED(h5fast_attribute_names(f, name, last ? NULL : &strings, &error));
    REFUSED(h5fast_attribute_describe(f, name, attribute, NULL, &error));
    REFUSED(h5fast_attribute_load(f, name, attribute, &tensor, NULL, &error));
    REFUSED(h5fast_attribute_load_strings(f, name, attribute, &strings, &error));
    REFUSED(h5fast_stream_open(f, name, H5FAST_F32, NULL, last ? NULL : &stream, &error));
    REFUSED(h5fast_tree(f, name, 0, last ? NULL : visit, NULL, &error));
    if (!last) REFUSED(h5fast_describe(f, name, NULL, &error));
  }
  h5fast_item item = {.file = file, .name = "data"};
  REFUSED(h5fast_load_many(NULL, 1, &tensor, NULL, &error));
  REFUSED(h5fast_load_many(&item, 1, NULL, NULL, &error));
  REFUSED(h5fast_load_batch(NULL, 1, &tensor, NULL, NULL, NULL, &error));
  REFUSED(h5fast_load_batch(&item, 1, NULL, NULL, NULL, NULL, &error));
  REFUSED(h5fast_attribute_load(file, "data", "rate", NULL, NULL, &error));
  REFUSED(h5fast_attribute_load_strings(file, "data", "rate", NULL, &error));
  REFUSED(h5fast_stream_read(NULL, 0, &tensor, NULL, &error));
  REFUSED(h5fast_open("open.h5", NULL, NULL, &error));
  REFUSED(h5fast_open_memory(NULL, 1, NULL, &unused, &error));
  REFUSED(h5fast_open_memory(out, 1, NULL, NULL, &error));
  FAILS(H5FAST_E_ARGUMENT, "h5fast_open: `path` is NULL", h5fast_open(NULL, NULL, &unused, &error));
  h5fast_close(file);

  EXPECT(h5fast_retain(NULL) == NULL);
  h5fast_close(NULL);
  h5fast_stream_close(NULL);
  h5fast_strings_free(NULL);
  h5fast_free(NULL);
}

static void the_process(void) {
  for (size_t align = 0; align <= 1 << 16; align = align ? align * 4 : 1) {
    char *memory = h5fast_allocate(align, align);
    EXPECT(memory && (uintptr_t)memory % (align ? align : 64) == 0);
    memset(memory, 0, align);
    h5fast_free(memory);
  }
  EXPECT(!h5fast_allocate(8, 48) && !h5fast_allocate(SIZE_MAX, 0));
  EXPECT(h5fast_dtype_size(H5FAST_C128) == 16 && h5fast_dtype_size((h5fast_dtype)-1) == 0);
  EXPECT(!strcmp(h5fast_dtype_name(H5FAST_BF16), "bfloat16"));
  EXPECT(!strcmp(h5fast_dtype_name((h5fast_dtype)16), "other"));

  char version[32];
  snprintf(version, sizeof version, "%d.%d.%d", H5FAST_VERSION_MAJOR, H5FAST_VERSION_MINOR,
           H5FAST_VERSION_PATCH);
  EXPECT(!strcmp(h5fast_version(), version));
}

int main(void) {
  data = (fixture){"data", H5T_IEEE_F32LE, 1, {600}, {200}, .filters = {GZIP}};
  fixture_file("other.h5", &data, 1);
  hid_t file = fixture_begin("open.h5");
  fixture_write(file, &data);
  H5Lcreate_external("other.h5", "data", file, "linked", H5P_DEFAULT, H5P_DEFAULT);
  fixture_end(file);

  from_memory();
  other_files();
  bad_files();
  a_touched_file();
  options_from_other_headers();
  null_arguments();
  the_process();
  EXPECT(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE) == 0);
}
