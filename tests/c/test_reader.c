/* h5fast_open_reader: what the callbacks are asked, on which threads, and their failures. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "support/expect.h"
#include "support/fixtures.h"

enum { ROWS = 1200, COLUMNS = 1000, MIB = 1 << 20 };

static fixture datasets[2];
static uint8_t *image;
static size_t image_size;
static float out[ROWS * COLUMNS], expected[2][ROWS * COLUMNS];

typedef struct {
  atomic_int calls, at_once, most_at_once, elsewhere, closes;
  _Atomic int64_t bytes, longest;
  atomic_int failing_call; /* counted from 1 */
  atomic_int gather;       /* calls wait until there have been this many at once */
  atomic_bool has_changed, is_held;
  pthread_t caller;
} store;

static h5fast_status read_ranges(void *context, const h5fast_range *ranges, size_t count,
                                 h5fast_error *said) {
  store *from = context;
  EXPECT(count > 0 && !from->closes);
  int at_once = ++from->at_once;
  for (int most = from->most_at_once; most < at_once;) {
    atomic_compare_exchange_weak(&from->most_at_once, &most, at_once);
  }
  while (from->most_at_once < from->gather || from->is_held) sched_yield();
  from->elsewhere += !pthread_equal(from->caller, pthread_self());
  bool fails = ++from->calls == from->failing_call;
  for (const h5fast_range *range = ranges; range < ranges + count; range++) {
    EXPECT(range->offset >= 0 && range->size > 0);
    EXPECT((size_t)(range->offset + range->size) <= image_size);
    EXPECT(range == ranges || range->offset >= range[-1].offset + range[-1].size);
    memcpy(range->data, image + range->offset, (size_t)range->size);
    if (fails) memset(range->data, 0xff, (size_t)range->size);
    from->bytes += range->size;
    if (range->size > from->longest) from->longest = range->size;
  }
  from->at_once--;
  if (fails) strcpy(said->message, "the line\nbroke");
  return fails ? H5FAST_E_NOT_FOUND : H5FAST_OK;
}

static h5fast_status verify(void *context, h5fast_error *said) {
  (void)said;
  return ((store *)context)->has_changed ? H5FAST_E_CHANGED : H5FAST_OK;
}

static void close_store(void *context) {
  ((store *)context)->closes++;
}

static h5fast_reader reader_of(store *from, int concurrency) {
  *from = (store){.caller = pthread_self()};
  return (h5fast_reader){.size = sizeof(h5fast_reader),
                         .context = from,
                         .name = "far.h5",
                         .file_size = (int64_t)image_size,
                         .read = read_ranges,
                         .verify = verify,
                         .close = close_store,
                         .concurrency = concurrency};
}

static h5fast_status load(h5fast_file *file, const fixture *dataset) {
  memset(out, 0, sizeof out);
  h5fast_status status = h5fast_load_matrix(file, dataset->name, out, ROWS, COLUMNS, &error);
  EXPECT(status || memcmp(out, expected[dataset - datasets], sizeof out) == 0);
  return status;
}

static void reads(int concurrency, int accelerate) {
  store from;
  h5fast_reader reader = reader_of(&from, concurrency);
  reader.request_bytes = 300000;
  h5fast_file *file;
  OK(h5fast_open_reader(&reader, OPENING(.accelerate = accelerate), &file, &error));
  memset(&reader, 0, sizeof reader);
  for (const fixture *dataset = datasets; dataset < datasets + 2; dataset++) {
    const h5fast_slice row = {.start = 700, .count = 1};
    OK(h5fast_load_slab(file, dataset->name, &row, 1, &TENSOR(out, H5FAST_F32, 1, COLUMNS), NULL,
                        &error));
    EXPECT(fixture_matches(dataset, 700 * COLUMNS, COLUMNS, out));
  }
  EXPECT(from.bytes < MIB);
  from.gather = concurrency;
  OK(load(file, &datasets[0]));
  OK(load(file, &datasets[1]));
  EXPECT(from.most_at_once == (concurrency ? concurrency : 1));
  EXPECT((from.elsewhere > 0) == (concurrency > 1) && from.longest <= 300000);
  FAILS(H5FAST_E_EXTERNAL, "other.h5", h5fast_load_vector(file, "linked", out, 1, &error));
  h5fast_close(file);
  EXPECT(from.closes == 1);
}

static void every_call_fails_in_turn(int concurrency, int accelerate) {
  for (int call = 1;; call++) {
    store from;
    h5fast_reader reader = reader_of(&from, concurrency);
    from.failing_call = call;
    h5fast_file *file;
    h5fast_status status =
        h5fast_open_reader(&reader, OPENING(.accelerate = accelerate), &file, &error);
    if (!status) status = load(file, &datasets[1]);
    EXPECT(from.at_once == 0 && (status == H5FAST_OK) == (from.calls < call));
    if (status) {
      EXPECT(status == H5FAST_E_IO && error.status == status);
      EXPECT(strstr(error.message, "far.h5: ") && strstr(error.message, "the line\\x0abroke"));
    }
    from.failing_call = 0;
    if (file) OK(load(file, &datasets[1]));
    h5fast_close(file);
    EXPECT(from.closes == (file != NULL));
    if (!status) return;
  }
}

static void changes(void) {
  for (int detect = H5FAST_OFF; detect <= 0; detect++) {
    store from;
    h5fast_reader reader = reader_of(&from, 4);
    h5fast_file *file;
    OK(h5fast_open_reader(&reader, OPENING(.detect_changes = detect), &file, &error));
    from.has_changed = true;
    EXPECT(load(file, &datasets[0]) == (detect ? H5FAST_OK : H5FAST_E_CHANGED));
    h5fast_close(file);
  }
}

static void one_batch_from_readers_and_a_path(void) {
  store from[2];
  h5fast_reader readers[] = {reader_of(&from[0], 0), reader_of(&from[1], 3)};
  h5fast_file *files[3];
  for (int i = 0; i < 2; i++) OK(h5fast_open_reader(&readers[i], NULL, &files[i], &error));
  OK(h5fast_open("reader.h5", NULL, &files[2], &error));
  h5fast_item items[3];
  h5fast_slice thirds[3];
  for (int i = 0; i < 3; i++) {
    thirds[i] = (h5fast_slice){.start = i * ROWS / 3, .count = ROWS / 3};
    items[i] = (h5fast_item){files[i], "raw", &thirds[i], 1};
  }
  OK(h5fast_load_batch(items, 3, &TENSOR(out, H5FAST_F32, 3, ROWS / 3, COLUMNS), NULL, NULL, NULL,
                       &error));
  EXPECT(fixture_matches(&datasets[0], 0, ROWS * COLUMNS, out) && !from[0].elsewhere);
  for (int i = 0; i < 3; i++) h5fast_close(files[i]);
}

static void a_stream_keeps_the_reader(void) {
  store from;
  h5fast_reader reader = reader_of(&from, 0);
  h5fast_file *file;
  h5fast_stream *stream;
  OK(h5fast_open_reader(&reader, NULL, &file, &error));
  OK(h5fast_stream_open(file, "packed", H5FAST_F32, NULL, &stream, &error));
  h5fast_close(file);
  OK(h5fast_stream_read(stream, 900, &TENSOR(out, H5FAST_F32, 10, COLUMNS), NULL, &error));
  EXPECT(fixture_matches(&datasets[1], 900 * COLUMNS, 10 * COLUMNS, out) && !from.closes);
  h5fast_stream_close(stream);
  EXPECT(from.closes == 1);
}

static void *load_slowly(void *file) {
  static float rows[ROWS * COLUMNS];
  OK(h5fast_load_matrix(file, "packed", rows, ROWS, COLUMNS, &error));
  return NULL;
}

static void a_slow_reader_holds_up_nobody(int accelerate) {
  store from;
  h5fast_reader reader = reader_of(&from, 4);
  h5fast_file *slow, *local;
  OK(h5fast_open_reader(&reader, OPENING(.accelerate = accelerate), &slow, &error));
  from.is_held = true;
  pthread_t thread;
  EXPECT(pthread_create(&thread, NULL, load_slowly, slow) == 0);
  while (!from.at_once) sched_yield();
  OK(h5fast_open("reader.h5", OPENING(.accelerate = H5FAST_OFF), &local, &error));
  OK(load(local, &datasets[1]));
  from.is_held = false;
  pthread_join(thread, NULL);
  h5fast_close(local);
  h5fast_close(slow);
}

static void bad_readers(void) {
  store from;
  h5fast_file *file;
  h5fast_reader reader;
  FAILS(H5FAST_E_ARGUMENT, "reader", h5fast_open_reader(NULL, NULL, &file, &error));
#define REFUSED(status, words, change)                                    \
  reader = reader_of(&from, 0);                                           \
  change;                                                                 \
  FAILS(status, words, h5fast_open_reader(&reader, NULL, &file, &error)); \
  EXPECT(!file && !from.closes)
  REFUSED(H5FAST_E_ARGUMENT, "reader.size", reader.size = 0);
  REFUSED(H5FAST_E_ARGUMENT, "reader.read", reader.read = NULL);
  REFUSED(H5FAST_E_ARGUMENT, "reader.file_size", reader.file_size = -1);
  REFUSED(H5FAST_E_ARGUMENT, "reader.concurrency", reader.concurrency = 257);
  REFUSED(H5FAST_E_ARGUMENT, "reader.request_bytes", reader.request_bytes = -1);
  REFUSED(H5FAST_E_FORMAT, "empty", reader.file_size = 0);
  REFUSED(H5FAST_E_FORMAT, "<reader>: the file is truncated",
          (reader.file_size--, reader.name = 0));

  /* What lies past `size` is taken for zero. */
  reader = reader_of(&from, 257);
  reader.size = offsetof(h5fast_reader, verify);
  OK(h5fast_open_reader(&reader, NULL, &file, &error));
  h5fast_close(file);
  EXPECT(!from.closes);
}

int main(void) {
  datasets[0] = (fixture){"raw", H5T_IEEE_F32LE, 2, {ROWS, COLUMNS}};
  datasets[1] = (fixture){"packed", H5T_STD_I32LE, 2, {ROWS, COLUMNS}, {4, 500}, {FLETCHER}};
  hid_t written = fixture_begin("reader.h5");
  for (int i = 0; i < 2; i++) fixture_write(written, &datasets[i]);
  H5Lcreate_external("other.h5", "x", written, "linked", H5P_DEFAULT, H5P_DEFAULT);
  fixture_end(written);
  for (int i = 0; i < 2; i++) {
    for (int at = 0; at < ROWS * COLUMNS; at++) {
      expected[i][at] = (float)fixture_value(&datasets[i], at);
    }
  }
  image = fixture_image("reader.h5", &image_size);

  for (int accelerate = H5FAST_OFF; accelerate <= 0; accelerate++) {
    for (int concurrency = 0; concurrency <= 4; concurrency += 4) {
      reads(concurrency, accelerate);
      every_call_fails_in_turn(concurrency, accelerate);
    }
    a_slow_reader_holds_up_nobody(accelerate);
  }
  changes();
  one_batch_from_readers_and_a_path();
  a_stream_keeps_the_reader();
  bad_readers();
  free(image);
  return 0;
}
