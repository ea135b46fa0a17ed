/* Threads that share a file, a close while they read, and a fork. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/expect.h"
#include "support/fixtures.h"

enum { THREADS = 4, DATASETS = 5, WIDTH = 256, ROUNDS = 30 };

static fixture all[DATASETS];
static atomic_int rounds_done;

typedef struct {
  h5fast_file *file; /* its own reference */
  uint64_t seed;
  pthread_t thread;
} reader;

static void read_rows(h5fast_file *file, const fixture *data, int64_t first, int64_t rows) {
  float *out = malloc(rows * WIDTH * sizeof *out);
  OK(h5fast_load_slab(file, data->name, &(h5fast_slice){.start = first, .count = rows}, 1,
                      &TENSOR(out, H5FAST_F32, rows, WIDTH), NULL, &error));
  for (int64_t row = 0; row < rows; row += 1 + rows / 50)
    EXPECT(fixture_matches(data, (first + row) * WIDTH, WIDTH, out + row * WIDTH));
  free(out);
}

static int count_nodes(const h5fast_node *node, void *count) {
  *(int *)count += node->info.kind == H5FAST_DATASET;
  return 0;
}

static void ask_about(h5fast_file *file) {
  int count = 0;
  h5fast_strings names;
  OK(h5fast_tree(file, "/", 0, count_nodes, &count, &error));
  OK(h5fast_attribute_names(file, "/", &names, &error));
  EXPECT(count == DATASETS && names.count == 1);
  h5fast_strings_free(&names);
  FAILS(H5FAST_E_NOT_FOUND, "absent", h5fast_describe(file, "absent", NULL, &error));
}

static void *do_everything(void *context) {
  reader *self = context;
  h5fast_stream *stream;
  OK(h5fast_stream_open(self->file, all[0].name, H5FAST_F32, NULL, &stream, &error));
  for (int round = 0; round < ROUNDS; round++, rounds_done++) {
    const fixture *data = &all[draw(&self->seed, DATASETS)];
    if (round % 6 == 0) read_rows(self->file, data, 0, data->shape[0]);
    read_rows(self->file, data, draw(&self->seed, data->shape[0] - 3), 3);
    if (round % 4 == 0) ask_about(self->file);
    if (round % 5 == 0) h5fast_set_cache_bytes(draw(&self->seed, 1 << 20));
  }
  h5fast_close(self->file);

  float out[WIDTH];
  for (int64_t row = 0; row < all[0].shape[0]; row += 16) {
    OK(h5fast_stream_read(stream, row, &TENSOR(out, H5FAST_F32, 1, WIDTH), NULL, &error));
    EXPECT(fixture_matches(&all[0], row * WIDTH, WIDTH, out));
  }
  h5fast_stream_close(stream);
  return NULL;
}

static void read_in_a_child(h5fast_file *file) {
  pid_t child = fork();
  if (child == 0) {
    alarm(120);
    for (int i = 0; i < DATASETS; i++) read_rows(file, &all[i], 0, all[i].shape[0]);
    _exit(0);
  }
  int status;
  EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

static void share(const h5fast_open_options *options) {
  h5fast_file *file;
  OK(h5fast_open("threads.h5", options, &file, &error));
  reader readers[THREADS];
  rounds_done = 0;
  for (int i = 0; i < THREADS; i++) {
    readers[i] = (reader){.file = h5fast_retain(file), .seed = i};
    EXPECT(!pthread_create(&readers[i].thread, NULL, do_everything, &readers[i]));
  }
  while (rounds_done < THREADS) usleep(100);
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  (void)read_in_a_child; /* a fork may leave the sanitizer's own allocator locked */
#else
  /* qemu-user aborts if a child that was forked among threads starts one of its own. */
  if (!getenv("QEMU_LD_PREFIX")) read_in_a_child(file);
#endif
  h5fast_close(file);
  for (int i = 0; i < THREADS; i++) EXPECT(!pthread_join(readers[i].thread, NULL));
  EXPECT(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE) == 0);
}

/* ---- The only reference is closed in the middle of a call ---- */

static _Atomic(h5fast_file *) doomed;

static void *close_file(void *file) {
  h5fast_close(file);
  return NULL;
}

/* The linker sends the library's reads here. */
ssize_t __real_pread64(int descriptor, void *out, size_t size, off_t offset);
ssize_t __wrap_pread64(int descriptor, void *out, size_t size, off_t offset) {
  h5fast_file *file = atomic_exchange(&doomed, NULL);
  pthread_t closer;
  if (file) EXPECT(!pthread_create(&closer, NULL, close_file, file) && !pthread_join(closer, NULL));
  return __real_pread64(descriptor, out, size, offset);
}

/* A call whose metadata was all read at open would make no read to be closed in. */
static void displace_cached_metadata(void) {
  for (int i = 0; i < 32; i++) {
    h5fast_file *other;
    OK(h5fast_open("threads.h5", NULL, &other, &error));
    h5fast_close(other);
  }
}

static void close_during_a_call(void) {
  for (int call = 0; call < DATASETS + 4; call++) {
    h5fast_file *file;
    h5fast_stream *stream = NULL;
    OK(h5fast_open("threads.h5", OPENING(.threads = 3), &file, &error));
    displace_cached_metadata();
    doomed = file;
    if (call < DATASETS) read_rows(file, &all[call], 0, all[call].shape[0]);
    if (call == DATASETS) OK(h5fast_stream_open(file, "gzip", H5FAST_F32, NULL, &stream, &error));
    if (call == DATASETS + 1) OK(h5fast_tree(file, "/", 0, count_nodes, &(int){0}, &error));
    if (call == DATASETS + 2) OK(h5fast_describe(file, "gzip", &(h5fast_info){0}, &error));
    if (call == DATASETS + 3)
      FAILS(H5FAST_E_NOT_FOUND, "threads.h5", h5fast_describe(file, "gzip/x", NULL, &error));
    h5fast_stream_close(stream);
    EXPECT(doomed == NULL && H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE) == 0);
  }
}

int main(void) {
  all[0] =
      (fixture){"gzip", H5T_STD_I16LE, 2, {2048, WIDTH}, {64, 128}, .filters = {SHUFFLE, GZIP}};
  all[1] =
      (fixture){"zstd", H5T_IEEE_F32LE, 2, {1500, WIDTH}, {100, WIDTH}, {ZSTD}, .sparse = true};
  all[2] = (fixture){"blosc", H5T_IEEE_F32LE, 2, {1024, WIDTH}, {128, WIDTH}, .filters = {BLOSC}};
  all[3] = (fixture){"plain", H5T_IEEE_F64LE, 2, .shape = {3000, WIDTH}};
  all[4] = (fixture){"compact", H5T_STD_I16LE, 2, {8, WIDTH}, .compact = true};
  hid_t file = fixture_begin("threads.h5");
  for (int i = 0; i < DATASETS; i++) fixture_write(file, &all[i]);
  fixture_attribute(file, "/", "version", H5T_NATIVE_INT, -1, &(int){1});
  fixture_end(file);

  share(OPENING(.threads = 3));
  share(OPENING(.threads = 2, .mmap = 1));
  close_during_a_call();
}
