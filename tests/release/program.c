/* A user's program, written for the release. Its argument is the file of support/release.py. */
#include <h5fast.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static h5fast_error error;

#define EXPECT(condition)                                                      \
  if (!(condition)) {                                                          \
    fprintf(stderr, "line %d: %s: %s\n", __LINE__, #condition, error.message); \
    exit(1);                                                                   \
  }

/* Memory that ends at an unreadable page, so that a library which takes a struct to be larger than
 * we do crashes. It is filled with ones, as C does not promise zeros in a struct's padding. */
static void *before_guard_page(size_t size) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(pages != MAP_FAILED && !mprotect(pages + page, page, PROT_NONE));
  return memset(pages + page - size, 0xff, size);
}

static h5fast_open_options *open_options(void) {
  h5fast_open_options *options = before_guard_page(sizeof *options);
  options->size = sizeof *options;
  options->threads = options->mmap = options->accelerate = options->locking = 0;
  options->external = H5FAST_EXTERNAL_NEARBY;
  options->max_bytes = options->rdcc_nbytes = 0;
  return options;
}

/* Asks for x * 2 + 1. `bias` is the release's last field. */
static h5fast_read_options *read_options(void) {
  static const double scale = 2, bias = 1;
  h5fast_read_options *options = before_guard_page(sizeof *options);
  options->size = sizeof *options;
  options->casting = H5FAST_CASTING_SAME_KIND;
  options->stored = H5FAST_OTHER;
  options->reshape = options->threads = 0;
  options->scale = &scale;
  options->bias = &bias;
  return options;
}

static void check_reads(h5fast_file *file) {
  float out[12];
  h5fast_tensor whole = {out, H5FAST_F32, 2, (int64_t[]){4, 3}, NULL};
  EXPECT(!h5fast_load(file, "group/ramp", &whole, read_options(), &error));
  for (int i = 0; i < 12; i++) EXPECT(out[i] == i * 2 + 1);

  h5fast_slice rows[] = {{.start = 3, .count = 1}, {.start = 1, .count = 1}};
  h5fast_item items[] = {{file, "group/ramp", rows, 1}, {file, "group/ramp", rows + 1, 1}};
  h5fast_tensor batch = {out, H5FAST_F32, 3, (int64_t[]){2, 1, 3}, NULL};
  EXPECT(!h5fast_load_batch(items, 2, &batch, NULL, NULL, read_options(), &error));
  EXPECT(out[0] == 19 && out[5] == 11);

  h5fast_stream *stream;
  EXPECT(!h5fast_stream_open(file, "group/ramp", H5FAST_F32, read_options(), &stream, &error));
  h5fast_tensor block = {out, H5FAST_F32, 2, (int64_t[]){2, 3}, NULL};
  EXPECT(!h5fast_stream_read(stream, 2, &block, NULL, &error) && out[0] == 13 && out[5] == 23);
  h5fast_stream_close(stream);
}

static int count_datasets(const h5fast_node *node, void *count) {
  *(int *)count += node->info.kind == H5FAST_DATASET && !strcmp(node->path, "/group/ramp");
  return 0;
}

static void check_descriptions(h5fast_file *file) {
  h5fast_info *info = before_guard_page(sizeof *info);
  EXPECT(!h5fast_describe(file, "group/ramp", info, &error));
  EXPECT(info->dtype == H5FAST_I16 && info->ndim == 2 && info->shape[1] == 3);

  int count = 0;
  EXPECT(!h5fast_tree(file, "/", 0, count_datasets, &count, &error) && count == 1);

  h5fast_strings *title = before_guard_page(sizeof *title);
  EXPECT(!h5fast_attribute_load_strings(file, "/", "title", title, &error));
  EXPECT(title->count == 1 && !strcmp(title->items[0], "sample"));
  h5fast_strings_free(title);

  h5fast_error *failure = before_guard_page(sizeof *failure);
  EXPECT(h5fast_describe(file, "absent", info, failure) == H5FAST_E_NOT_FOUND);
  EXPECT(failure->status == H5FAST_E_NOT_FOUND && strstr(failure->message, "absent"));
}

int main(int argc, char **argv) {
  EXPECT(argc == 2);
  h5fast_open_options *options = open_options();
  h5fast_file *file;
  EXPECT(!h5fast_open(argv[1], options, &file, &error));
  check_reads(file);
  check_descriptions(file);
  h5fast_close(file);

  options->rdcc_nbytes = -2; /* the release's last field is still read */
  EXPECT(h5fast_open(argv[1], options, &file, &error) == H5FAST_E_ARGUMENT);
  EXPECT(strstr(error.message, "rdcc_nbytes"));
  puts("ok");
  return 0;
}
